//! One connection, as the rank's own thread sees it.

use super::frame::{Frame, GETS_MAX};
use super::inbox::Inbox;
use super::outbox::{Lender, Outbox};
use super::registry::Registry;
use super::shared::Connection;
use crate::Region;
use rendez_model::Rank;
use rendez_protocols::Rights;
use rendez_protocols::link::{Arrival, Key, LinkError, Sent, Token};
use std::collections::VecDeque;
use std::net::TcpStream;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Bytes up to this length are copied in beside their frame; longer ones are written from where they lie.
const COPY_BYTES_MAX: usize = 8 << 10;
/// Sends that follow each other this closely, with no look at the sockets between them, form a burst.
const BURST_GAP: Duration = Duration::from_micros(4);
/// So many sends of a burst are written at once, and the rest are gathered.
const UNGATHERED_SENDS: u32 = 2;
/// The most bytes that are gathered: what one loopback segment holds.
const GATHER_BYTES: usize = 56 << 10;

/// What [`Peer::next`] found.
pub(super) enum Next {
    Arrival(Arrival),
    /// A packet that is not wanted now.
    Declined,
    /// Nothing, until more is read.
    NeedsBytes,
}

/// The operation whose bytes are being read straight into their destination.
#[derive(Clone, Copy, Debug)]
enum DirectRead {
    Put(Key),
    Get(Token),
}

#[derive(Clone, Copy, Debug)]
struct Burst {
    sends: u32,
    last: Instant,
    scan: u64,
}

#[derive(Debug)]
pub(super) struct Peer {
    pub(super) connection: Arc<Connection>,
    inbox: Inbox,
    direct: Option<DirectRead>,
    /// Where the last packet's payload is in the inbox.
    payload: Range<usize>,
    /// This rank's unanswered gets, oldest first.
    gets: VecDeque<(Region, Token)>,
    burst: Burst,
    /// Whether the peer has said that the job is over.
    pub(super) left: bool,
    /// Whether it is in the link's queue of peers with something read.
    pub(super) queued: bool,
    /// Whether its outbox may hold bytes or finished tokens.
    pub(super) writing: bool,
}

impl Peer {
    pub(super) fn new(connection: Arc<Connection>) -> Peer {
        Peer {
            connection,
            inbox: Inbox::default(),
            direct: None,
            payload: 0..0,
            gets: VecDeque::new(),
            burst: Burst { sends: 0, last: Instant::now(), scan: 0 },
            left: false,
            queued: false,
            writing: false,
        }
    }

    #[inline]
    pub(super) fn rank(&self) -> Rank {
        self.connection.rank
    }

    /// The socket of a peer that the background thread has reported as connected.
    #[inline]
    pub(super) fn socket(&self) -> &TcpStream {
        self.connection.socket.get().expect("the background sets a socket before it reports it")
    }

    #[inline]
    fn flush(&self, outbox: &mut Outbox) {
        if let Some(socket) = self.connection.socket.get() {
            outbox.flush(socket);
        }
        outbox.written_by_rank |= !outbox.is_empty();
    }

    /// Takes a frame and its bytes. `scan` counts the link's looks at its sockets.
    #[inline]
    pub(super) fn order(&mut self, frame: &Frame, bytes: Region, token: Option<Token>, scan: u64) -> Sent {
        let mut outbox = self.connection.outbox();
        if outbox.is_full() {
            return Sent::Refused;
        }
        let now =
            (self.burst.scan == scan).then(Instant::now).filter(|now| *now - self.burst.last < BURST_GAP);
        let sends = if now.is_some() { self.burst.sends.saturating_add(1) } else { 1 };
        let copied = bytes.len() <= COPY_BYTES_MAX;
        if copied {
            outbox.copy(frame, bytes)
        } else {
            outbox.lend(frame, bytes, Lender::Call)
        }
        let gather = copied && sends > UNGATHERED_SENDS && outbox.copied() < GATHER_BYTES;
        if gather {
            outbox.written_by_rank = true
        } else {
            self.flush(&mut outbox)
        }
        self.burst = Burst { sends, last: now.filter(|_| gather).unwrap_or_else(Instant::now), scan };
        let kept = outbox.settle_call_loan(token);
        self.writing |= !outbox.is_empty();
        if kept { Sent::Later } else { Sent::Done }
    }

    /// Sends `request`, whose answer will fill `into`.
    pub(super) fn get(&mut self, request: &Frame, into: Region, token: Token, scan: u64) -> Sent {
        if self.gets.len() == GETS_MAX || self.order(request, Region::EMPTY, None, scan) == Sent::Refused {
            return Sent::Refused;
        }
        self.gets.push_back((into, token));
        Sent::Later
    }

    /// Writes what is waiting, and hands over the tokens that have finished.
    pub(super) fn write(&mut self, finished: &mut VecDeque<Arrival>) {
        // The background thread holds the lock only to write, and wakes this thread when it has.
        let Some(mut outbox) = self.connection.try_outbox() else { return };
        self.flush(&mut outbox);
        finished
            .extend(outbox.finished.drain(..).map(|token| Arrival::Finished { peer: self.rank(), token }));
        self.writing = !outbox.is_empty();
    }

    /// Tells the peer that the connection is about to end on purpose.
    pub(super) fn send_bye(&self) {
        let mut outbox = self.connection.outbox();
        outbox.copy(&Frame::Bye, Region::EMPTY);
        self.flush(&mut outbox);
    }

    /// Reads once, and says whether anything came.
    #[inline]
    pub(super) fn read(&mut self, registry: &Registry) -> Result<bool, LinkError> {
        if matches!(self.direct, Some(DirectRead::Put(key)) if !registry.has(key)) {
            return Err(self.protocol_error("was still writing to memory when its registration ended"));
        }
        let socket = self.connection.socket.get().expect("only connected peers are read");
        self.inbox.fill(socket, !registry.is_empty() || !self.gets.is_empty()).map_err(|error| {
            let (rank, outbox) = (self.connection.rank, self.connection.outbox());
            let error = outbox.failure.as_ref().unwrap_or(&error);
            LinkError { peer: Some(rank), cause: format!("lost rank {rank}: {error}") }
        })
    }

    /// Whether [`Peer::next`] has nothing to look at.
    #[inline]
    pub(super) fn is_drained(&self) -> bool {
        self.inbox.is_empty()
    }

    /// Handles what has been read, up to the next arrival.
    #[inline]
    pub(super) fn next(
        &mut self,
        registry: &Registry,
        wanted: &impl Fn(Rank, u64) -> bool,
    ) -> Result<Next, LinkError> {
        let from = self.rank();
        while !self.inbox.is_reading_direct() {
            if let Some(DirectRead::Get(token)) = self.direct.take() {
                return Ok(Next::Arrival(Arrival::Finished { peer: from, token }));
            }
            match self.inbox.peek().map_err(|what| self.protocol_error(&what))? {
                None => break,
                Some((Frame::Packet { len, .. }, _)) if !wanted(from, len as u64) => {
                    return Ok(Next::Declined);
                }
                Some((Frame::Packet { header, len }, head)) => {
                    self.inbox.take(head);
                    self.payload = self.inbox.take(len);
                    return Ok(Next::Arrival(Arrival::Packet { from, header, len: len as u64, offer: None }));
                }
                Some((frame, head)) => {
                    self.inbox.take(head);
                    self.serve(frame, registry).map_err(|what| self.protocol_error(&what))?;
                }
            }
        }
        Ok(Next::NeedsBytes)
    }

    /// The last packet's payload.
    #[inline]
    pub(super) fn payload(&self) -> &[u8] {
        self.inbox.at(self.payload.clone())
    }

    /// Carries out a frame that the engine does not see.
    fn serve(&mut self, frame: Frame, registry: &Registry) -> Result<(), String> {
        match frame {
            Frame::Put { into, len } => {
                self.inbox.read_direct(registry.resolve(into, len, Rights::Write)?);
                self.direct = Some(DirectRead::Put(into.key));
            }
            Frame::Get { from, len } => {
                let mut outbox = self.connection.outbox();
                if outbox.gets().count() == GETS_MAX {
                    return Err(format!("has more than {GETS_MAX} gets unanswered"));
                }
                outbox.lend(
                    &Frame::Answer { len },
                    registry.resolve(from, len, Rights::Read)?,
                    Lender::Get(from.key),
                );
                self.flush(&mut outbox);
                self.writing |= !outbox.is_empty();
            }
            Frame::Answer { len } => {
                let get = self.gets.pop_front().filter(|(into, _)| into.len() == len);
                let (into, token) = get.ok_or_else(|| format!("sent {len} bytes that no get asked for"))?;
                self.inbox.read_direct(into);
                self.direct = Some(DirectRead::Get(token));
            }
            Frame::Bye => self.left = true,
            Frame::Packet { .. } => unreachable!("packets go to the engine"),
        }
        Ok(())
    }

    /// Ends the connection if an answer that is still being written reads this registration.
    pub(super) fn revoke(&self, key: Key) {
        let mut outbox = self.connection.outbox();
        if outbox.gets().any(|read| read == key) {
            let error = std::io::Error::other("it was still reading memory when its registration ended");
            outbox.fail(self.socket(), error);
        }
    }

    #[cold]
    fn protocol_error(&self, what: &str) -> LinkError {
        LinkError { peer: Some(self.rank()), cause: format!("rank {} {what}", self.rank()) }
    }
}

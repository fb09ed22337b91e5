//! The thread that does what cannot wait for the rank's next call: it makes and accepts connections, and
//! writes the bytes that a rank left behind when it went off to compute.

use super::handshake::{Credentials, Handshake, HandshakeStep};
use super::shared::{Connection, Shared};
use super::socket;
use crate::wake::{is_ready, wait};
use rendez_model::Rank;
use rendez_protocols::link::LinkError;
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// How often the outboxes are flushed while any is in use.
const FLUSH_PERIOD: Duration = Duration::from_millis(1);
/// Periodic flushing stops after so many rounds that find nothing.
const IDLE_FLUSHES_MAX: u32 = 4;
/// The most connections that have proved nothing yet. One more pushes the oldest out.
pub(super) const CALLERS_MAX: usize = 128;
/// How long a caller has to prove itself.
const CALLER_TIME: Duration = Duration::from_secs(10);
/// How long a peer has to take a connection. A dial that is pushed out is repeated until then.
const DIAL_TIME: Duration = Duration::from_secs(60);
const REDIALS_MAX: u32 = 100;

/// An accepted connection that has not yet proved the job's secret.
struct Caller {
    handshake: Handshake,
    deadline: Instant,
}

/// A peer that is being dialed.
#[derive(Clone, Copy)]
struct Target {
    peer: Rank,
    address: SocketAddr,
    deadline: Instant,
    redials: u32,
}

pub(super) struct Background {
    me: Credentials,
    shared: Arc<Shared>,
    listener: TcpListener,
    callers: VecDeque<Caller>,
    dials: Vec<(Target, Handshake)>,
    /// Connections with a full socket, which the rank's own thread is not writing.
    blocked: Vec<Arc<Connection>>,
    next_flush: Option<Instant>,
    idle_flushes: u32,
}

impl Background {
    pub(super) fn new(me: Credentials, shared: Arc<Shared>, listener: TcpListener) -> Background {
        let (callers, dials, blocked) = Default::default();
        Background { me, shared, listener, callers, dials, blocked, next_flush: None, idle_flushes: 0 }
    }

    pub(super) fn run(mut self) {
        if let Err(error) = self.serve() {
            self.fail(None, format!("rank {} cannot take TCP connections: {error}", self.me.rank));
        }
    }

    fn serve(&mut self) -> io::Result<()> {
        loop {
            let mut ready = self.wait()?.into_iter();
            let mut next = || ready.next() == Some(true);
            let (woken, called) = (next(), next());
            // A caller can end a dial, so the dials are matched with their readiness first.
            for (target, handshake) in std::mem::take(&mut self.dials) {
                self.advance_dial(target, handshake, next());
            }
            for caller in std::mem::take(&mut self.callers) {
                self.advance_caller(caller, next());
            }
            for connection in std::mem::take(&mut self.blocked) {
                if next() { _ = self.flush(&connection) } else { self.blocked.push(connection) }
            }
            if called {
                self.accept()?;
            }
            if woken && !self.take_updates() {
                return Ok(());
            }
            self.flush_if_due();
        }
    }

    /// Says which are ready: the waker, the listener, each dial, each caller, each blocked connection.
    fn wait(&self) -> io::Result<Vec<bool>> {
        let dials = self.dials.iter().map(|(target, handshake)| (handshake, target.deadline));
        let handshakes = dials.chain(self.callers.iter().map(|caller| (&caller.handshake, caller.deadline)));
        let blocked = self.blocked.iter().filter_map(|connection| connection.socket.get());
        let mut watched =
            vec![self.shared.background_waker.poll_fd(), PollFd::new(&self.listener, PollFlags::IN)];
        watched.extend(handshakes.clone().map(|(it, _)| PollFd::new(&it.socket, PollFlags::IN)));
        watched.extend(blocked.map(|socket| PollFd::new(socket, PollFlags::OUT)));
        let until = handshakes.map(|(_, deadline)| deadline).chain(self.next_flush).min();
        wait(&mut watched, until.map(|until| until.saturating_duration_since(Instant::now())))?;
        Ok(watched.iter().map(is_ready).collect())
    }

    /// Dials the peers that the rank has asked for. Returns false once the link has been dropped.
    fn take_updates(&mut self) -> bool {
        self.shared.background_waker.reset();
        let to_dial = std::mem::take(&mut self.shared.state().to_dial);
        for (peer, address) in to_dial {
            self.dial(Target { peer, address, deadline: Instant::now() + DIAL_TIME, redials: 0 });
        }
        !self.shared.state().stopping
    }

    fn fail(&self, peer: Option<Rank>, cause: String) {
        self.shared.tell_rank(|state| _ = state.failure.get_or_insert(LinkError { peer, cause }));
    }

    fn is_connected(&self, peer: Rank) -> bool {
        self.shared.connection(peer).socket.get().is_some()
    }

    fn dial(&mut self, target: Target) {
        if !self.is_connected(target.peer) {
            match socket::dial(target.address) {
                Ok(socket) => self.dials.push((target, Handshake::dialed(socket, target.peer))),
                Err(error) => self.give_up(target, &error),
            }
        }
    }

    fn give_up(&self, Target { peer, address, .. }: Target, error: &io::Error) {
        self.fail(Some(peer), format!("cannot connect to rank {peer} at {address}: {error}"));
    }

    fn advance_dial(&mut self, target: Target, mut handshake: Handshake, ready: bool) {
        let dropped = |error: &io::Error| {
            matches!(
                error.kind(),
                ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe
            )
        };
        match if ready { handshake.advance(&self.me) } else { Ok(HandshakeStep::Unfinished) } {
            Ok(HandshakeStep::Accepted(peer)) => self.connect(peer, handshake.socket),
            Ok(_) if Instant::now() < target.deadline => self.dials.push((target, handshake)),
            Ok(_) => self.give_up(target, &io::Error::other(format!("no answer in {DIAL_TIME:?}"))),
            Err(error) if dropped(&error) && target.redials < REDIALS_MAX => {
                self.dial(Target { redials: target.redials + 1, ..target });
            }
            Err(error) => self.give_up(target, &error),
        }
    }

    /// Takes one connection, so that those already taken get their turn before they can be pushed out.
    fn accept(&mut self) -> io::Result<()> {
        match socket::accept(&self.listener) {
            Ok(Some(socket)) => {
                if self.callers.len() == CALLERS_MAX {
                    self.callers.pop_front();
                }
                let deadline = Instant::now() + CALLER_TIME;
                self.callers
                    .extend(Handshake::accepted(socket).map(|handshake| Caller { handshake, deadline }));
            }
            Err(error @ (Errno::MFILE | Errno::NFILE | Errno::NOBUFS | Errno::NOMEM)) => {
                self.callers.pop_front().ok_or(error)?;
            }
            // Any other error belongs to the one connection.
            Ok(None) | Err(_) => {}
        }
        Ok(())
    }

    fn advance_caller(&mut self, mut caller: Caller, ready: bool) {
        match if ready { caller.handshake.advance(&self.me) } else { Ok(HandshakeStep::Unfinished) } {
            Ok(HandshakeStep::Caller(peer, proof)) if !self.has_precedence_over(peer) => {
                if caller.handshake.confirm(&proof).is_ok() {
                    self.dials.retain(|(target, _)| target.peer != peer);
                    self.connect(peer, caller.handshake.socket);
                }
            }
            // The loser of a simultaneous connect also waits here, until its dialer takes the winner.
            Ok(_) if Instant::now() < caller.deadline => self.callers.push_back(caller),
            Ok(_) | Err(_) => {}
        }
    }

    /// Of two connections dialed at once, the lower rank's is kept.
    fn has_precedence_over(&self, peer: Rank) -> bool {
        self.is_connected(peer) || (self.me.rank < peer && self.dials.iter().any(|(it, _)| it.peer == peer))
    }

    fn connect(&mut self, peer: Rank, socket: TcpStream) {
        let connection = self.shared.connection(peer);
        if connection.socket.set(socket).is_ok() {
            self.shared.tell_rank(|state| state.connected.push(peer));
            if self.flush(&connection) {
                self.shared.flushes_periodically.store(true, Relaxed);
            }
        }
    }

    /// Writes what is waiting for a peer, and says whether anything may have been.
    fn flush(&mut self, connection: &Arc<Connection>) -> bool {
        let Some(socket) = connection.socket.get() else { return false };
        let Some(mut outbox) = connection.try_outbox() else { return true };
        if outbox.is_empty() {
            return std::mem::take(&mut outbox.written_by_rank);
        }
        outbox.flush(socket);
        if !std::mem::take(&mut outbox.written_by_rank) && !outbox.is_empty() {
            self.blocked.push(connection.clone());
        }
        drop(outbox);
        self.shared.rank_waker.wake();
        true
    }

    /// Flushes every outbox, if periodic flushing is on and its time has come.
    fn flush_if_due(&mut self) {
        if !self.shared.flushes_periodically.load(Relaxed) {
            return;
        }
        let now = Instant::now();
        if now < *self.next_flush.get_or_insert(now + FLUSH_PERIOD) {
            return;
        }
        let last = self.idle_flushes == IDLE_FLUSHES_MAX;
        if last {
            self.shared.flushes_periodically.store(false, Relaxed);
        }
        self.blocked.clear();
        let connections: Vec<_> = self.shared.state().connections.values().cloned().collect();
        let busy = connections.iter().filter(|connection| self.flush(connection)).count() > 0;
        if busy {
            self.shared.flushes_periodically.store(true, Relaxed);
        }
        self.idle_flushes = if busy || last { 0 } else { self.idle_flushes + 1 };
        self.next_flush = (busy || !last).then(|| now + FLUSH_PERIOD);
    }
}

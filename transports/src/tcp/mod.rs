//! The TCP link: one connection for each pair of ranks that talk, made on first use.
//!
//! The rank's own thread reads and writes the sockets. A background thread makes connections and
//! writes whatever the rank leaves behind, so nothing that was accepted waits for the rank's next call.
//!
//! Gets and puts are frames whose bytes go between a socket and registered memory with no copy. The peer
//! serves them when it polls. A put is over once its bytes are in the stream, ahead of any later packet.

mod address;
mod background;
mod frame;
mod handshake;
mod inbox;
mod outbox;
mod peer;
mod readers;
mod registry;
mod shared;
mod socket;
#[cfg(test)]
mod tests;

pub(crate) use address::listening;
pub(crate) use registry::Registry;
pub(crate) use socket::tune;

use crate::wake::{self, Waker};
use crate::{Device, Directory, Region};
use frame::{Frame, PAYLOAD_BYTES_MAX, RDMA_BYTES_MAX};
use peer::{Next, Peer};
use rendez_model::{FastMap, Rank};
use rendez_protocols::link::{Abilities, Arrival, Header, Key, Link, LinkError, Remote, Route, Sent, Token};
use rustix::event::{PollFd, PollFlags};
use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::Duration;

/// While packets that were already read remain, the sockets are looked at only once in so many polls.
const POLLS_PER_SCAN: u32 = 8;

/// How a [`Tcp`] link is set up.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TcpOptions {
    /// The interface to listen on when the job spans hosts, by name or by address. The default is the one
    /// with the default route. A job on one host always uses loopback.
    pub interface: Option<String>,
}

impl TcpOptions {
    /// The defaults, with the interface from `RENDEZ_TCP_INTERFACE`.
    pub fn from_env() -> TcpOptions {
        TcpOptions { interface: std::env::var("RENDEZ_TCP_INTERFACE").ok().filter(|name| !name.is_empty()) }
    }
}

/// One rank's end of the TCP link.
pub struct Tcp {
    directory: Arc<dyn Directory>,
    /// The directory's key for this link's addresses.
    key: &'static str,
    shared: Arc<shared::Shared>,
    background: Option<JoinHandle<()>>,
    peers: Vec<Peer>,
    /// Each peer's place in `peers`, by which the lists below name it.
    places: FastMap<Rank, usize>,
    readers: readers::Readers,
    candidates: Vec<usize>,
    /// Peers with something read, in the order in which they will be served.
    queue: VecDeque<usize>,
    /// Peers whose outboxes may hold bytes or finished tokens.
    writers: Vec<usize>,
    finished: VecDeque<Arrival>,
    registry: registry::Registry,
    /// The sender of the last packet.
    current: usize,
    scans: u64,
    polls_since_scan: u32,
    closing: bool,
}

/// Whether this host can listen as the options ask, or why not. It sends nothing.
pub fn probe(options: &TcpOptions) -> Result<(), LinkError> {
    Tcp::open_as(crate::LocalDirectory::job(1).remove(0), options, "tcp").map(drop)
}

impl Tcp {
    /// Listens, and publishes the address.
    ///
    /// # Safety
    /// The link trusts its caller, as the runtime and the conformance kit deserve: see [`Device`].
    #[allow(unsafe_code)]
    pub unsafe fn open(directory: Arc<dyn Directory>, options: TcpOptions) -> Result<Tcp, LinkError> {
        Tcp::open_as(directory, &options, "tcp")
    }

    pub(crate) fn open_as(
        directory: Arc<dyn Directory>,
        options: &TcpOptions,
        key: &'static str,
    ) -> Result<Tcp, LinkError> {
        let ip = address::listening(directory.spans_hosts(), options).map_err(|cause| LinkError {
            peer: None,
            cause: format!("TCP: {cause} (RENDEZ_TCP_INTERFACE names the interface)"),
        })?;
        let failed =
            |error| LinkError { peer: None, cause: format!("cannot listen for TCP on {ip}: {error}") };
        let listener = socket::listen(ip).map_err(failed)?;
        directory.publish(key, listener.local_addr().map_err(failed)?.to_string().as_bytes())?;
        let me = handshake::Credentials {
            rank: directory.rank(),
            ranks: directory.ranks(),
            secret: directory.secret(),
        };
        let shared = Arc::new(shared::Shared::new().map_err(failed)?);
        let background = background::Background::new(me, shared.clone(), listener);
        Ok(Tcp {
            readers: readers::Readers::new().map_err(failed)?,
            background: Some(wake::spawn("rendez-tcp", || background.run()).map_err(failed)?),
            directory,
            key,
            shared,
            peers: Vec::new(),
            places: FastMap::default(),
            candidates: Vec::new(),
            queue: VecDeque::new(),
            writers: Vec::new(),
            finished: VecDeque::new(),
            registry: registry::Registry::default(),
            current: 0,
            scans: 0,
            polls_since_scan: 0,
            closing: false,
        })
    }

    /// Ends [`Tcp::sleep_or`] from another thread.
    pub(crate) fn waker(&self) -> Arc<Waker> {
        self.shared.rank_waker.clone()
    }

    /// As [`Device::sleep`], but it also ends when `other` can be read.
    pub(crate) fn sleep_or(
        &mut self,
        other: Option<BorrowedFd<'_>>,
        at_most: Duration,
    ) -> Result<(), LinkError> {
        if self.write() || !self.queue.is_empty() {
            return Ok(());
        }
        let mut watched = vec![self.shared.rank_waker.poll_fd()];
        watched.extend(other.iter().map(|other| PollFd::new(other, PollFlags::IN)));
        watched.extend(self.readers.watch(|place| self.peers[place].socket()));
        let blocked = self.writers.iter().filter_map(|place| self.peers[*place].connection.socket.get());
        watched.extend(blocked.map(|socket| PollFd::new(socket, PollFlags::OUT)));
        wake::wait(&mut watched, Some(at_most)).map_err(cannot_poll)?;
        if wake::is_ready(&watched[0]) {
            self.shared.rank_waker.reset();
        }
        self.polls_since_scan = POLLS_PER_SCAN;
        Ok(())
    }

    fn place(&mut self, rank: Rank) -> usize {
        *self.places.entry(rank).or_insert_with(|| {
            self.peers.push(Peer::new(self.shared.connection(rank)));
            self.peers.len() - 1
        })
    }

    #[cold]
    fn dial(&mut self, rank: Rank) -> Result<usize, LinkError> {
        let refuse = |what: &str| LinkError { peer: Some(rank), cause: format!("rank {rank} {what}") };
        if rank == self.directory.rank() || rank.0 >= self.directory.ranks() {
            return Err(refuse("is not a peer on this link"));
        }
        let published = self.directory.lookup(rank, self.key)?;
        let address = str::from_utf8(&published).ok().and_then(|text| text.parse::<SocketAddr>().ok());
        let address = address.ok_or_else(|| refuse("published a malformed TCP address"))?;
        self.shared.tell_background(|state| state.to_dial.push((rank, address)));
        Ok(self.place(rank))
    }

    /// Gives a peer an order for `len` bytes, connecting first if need be.
    #[inline]
    fn order(
        &mut self,
        to: Route,
        (len, len_max): (usize, usize),
        give: impl FnOnce(&mut Peer, u64) -> Sent,
    ) -> Result<Sent, LinkError> {
        if len > len_max {
            let cause = format!("{len} bytes at once are more than TCP's limit of {len_max}");
            return Err(LinkError { peer: Some(to.peer), cause });
        }
        let place = match self.places.get(&to.peer) {
            Some(place) => *place,
            None => self.dial(to.peer)?,
        };
        let scans = self.scans;
        Ok(self.with_peer(place, |peer, _| give(peer, scans)))
    }

    /// Uses a peer, and sees to it that whatever this leaves in its outbox gets written.
    #[inline]
    fn with_peer<R>(&mut self, place: usize, work: impl FnOnce(&mut Peer, &registry::Registry) -> R) -> R {
        let peer = &mut self.peers[place];
        let listed = peer.writing;
        let result = work(peer, &self.registry);
        if peer.writing {
            self.shared.ask_for_flush();
            if !listed {
                self.writers.push(place);
            }
        }
        result
    }

    /// Writes what is waiting, and says whether that finished a token or emptied an outbox.
    #[inline]
    fn write(&mut self) -> bool {
        let before = self.writers.len();
        self.writers.retain(|place| {
            self.peers[*place].write(&mut self.finished);
            self.peers[*place].writing
        });
        self.writers.len() < before || !self.finished.is_empty()
    }

    /// Takes over the connections that the background thread has made, or reports its failure.
    #[cold]
    fn take_updates(&mut self) -> Result<(), LinkError> {
        let mut state = self.shared.state();
        if let Some(failure) = state.failure.clone().filter(|_| !self.closing) {
            return Err(failure);
        }
        self.shared.has_updates.store(false, Relaxed);
        let connected = std::mem::take(&mut state.connected);
        drop(state);
        for rank in connected {
            let place = self.place(rank);
            self.readers.add(place, |place| self.peers[place].socket()).map_err(cannot_poll)?;
        }
        Ok(())
    }

    /// Reads once from each connection that has nothing queued.
    #[inline]
    fn scan(&mut self) -> Result<(), LinkError> {
        self.scans += 1;
        self.polls_since_scan = 0;
        if self.shared.has_updates.load(Relaxed) {
            self.take_updates()?;
        }
        self.readers.candidates(&mut self.candidates).map_err(cannot_poll)?;
        for &place in &self.candidates {
            let peer = &mut self.peers[place];
            match if peer.queued { Ok(false) } else { peer.read(&self.registry) } {
                Ok(false) => {}
                Ok(true) => {
                    peer.queued = true;
                    self.queue.push_back(place);
                }
                Err(_) if peer.left || self.closing => self.readers.remove(place, peer.socket()),
                Err(lost) => return Err(lost),
            }
        }
        Ok(())
    }

    /// The next arrival among what has been read, taking peers in turn.
    #[inline]
    fn serve(&mut self, wanted: &impl Fn(Rank, u64) -> bool) -> Result<Option<Arrival>, LinkError> {
        for _ in 0..self.queue.len() {
            let Some(place) = self.queue.pop_front() else { break };
            let next = self.with_peer(place, |peer, registry| peer.next(registry, wanted))?;
            let peer = &mut self.peers[place];
            peer.queued = !matches!(next, Next::NeedsBytes) && !peer.is_drained();
            if peer.queued {
                self.queue.push_back(place);
            }
            if let Next::Arrival(arrival) = next {
                self.current = place;
                return Ok(Some(arrival));
            }
        }
        Ok(None)
    }
}

fn cannot_poll(error: io::Error) -> LinkError {
    LinkError { peer: None, cause: format!("cannot poll the TCP connections: {error}") }
}

impl Link<Region> for Tcp {
    fn abilities(&self) -> Abilities {
        Abilities {
            send_bytes_max: PAYLOAD_BYTES_MAX as u64,
            rdma_bytes_max: RDMA_BYTES_MAX as u64,
            in_place: true,
            get: true,
            put: true,
            ..Abilities::default()
        }
    }

    #[inline]
    fn send(
        &mut self,
        to: Route,
        header: &Header,
        payload: Region,
        lend: Option<Token>,
    ) -> Result<Sent, LinkError> {
        let frame = Frame::Packet { header: *header, len: payload.len() };
        self.order(to, (payload.len(), PAYLOAD_BYTES_MAX), |peer, scan| {
            peer.order(&frame, payload, lend, scan)
        })
    }

    fn poll(&mut self, wanted: impl Fn(Rank, u64) -> bool) -> Result<Option<Arrival>, LinkError> {
        if let Some(finished) = self.finished.pop_front() {
            return Ok(Some(finished));
        }
        if !self.queue.is_empty() && self.polls_since_scan < POLLS_PER_SCAN {
            self.polls_since_scan += 1;
            if let Some(arrival) = self.serve(&wanted)? {
                return Ok(Some(arrival));
            }
        }
        self.write();
        self.scan()?;
        Ok(self.serve(&wanted)?.or_else(|| self.finished.pop_front()))
    }

    #[inline]
    fn read(&mut self, into: Region) {
        into.fill_from(&self.peers[self.current].payload()[..into.len()]);
    }

    fn register(&mut self, memory: Region) -> Option<Key> {
        Some(self.registry.insert(memory))
    }

    fn deregister(&mut self, key: Key) {
        self.registry.remove(key);
        self.writers.iter().for_each(|place| self.peers[*place].revoke(key));
    }

    fn get(
        &mut self,
        to: Route,
        into: Region,
        _: Key,
        from: Remote,
        token: Token,
    ) -> Result<Sent, LinkError> {
        let frame = Frame::Get { from, len: into.len() };
        self.order(to, (into.len(), RDMA_BYTES_MAX), |peer, scan| peer.get(&frame, into, token, scan))
    }

    fn put(
        &mut self,
        to: Route,
        from: Region,
        _: Key,
        into: Remote,
        token: Token,
    ) -> Result<Sent, LinkError> {
        let frame = Frame::Put { into, len: from.len() };
        self.order(to, (from.len(), RDMA_BYTES_MAX), |peer, scan| peer.order(&frame, from, Some(token), scan))
    }
}

impl Device for Tcp {
    fn sleep(&mut self, at_most: Duration) -> Result<(), LinkError> {
        self.sleep_or(None, at_most)
    }

    fn flushed(&self) -> bool {
        self.writers.iter().all(|place| self.peers[*place].connection.outbox().is_empty())
    }

    fn closing(&mut self) {
        self.closing = true;
    }
}

impl Drop for Tcp {
    fn drop(&mut self) {
        self.shared.tell_background(|state| state.stopping = true);
        if let Some(background) = self.background.take() {
            // A panic there has already been printed, and there is nobody left to tell.
            let _ = background.join();
        }
        if self.closing && self.take_updates().is_ok() {
            self.peers.iter().for_each(Peer::send_bye);
        }
    }
}

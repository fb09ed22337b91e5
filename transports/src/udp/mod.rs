//! The UDP link: one socket for each rank, under a [reliability layer](rendez_protocols::reliability) for each peer.
//!
//! The rank's own thread runs the layers when it sends and polls. A background thread runs them at other times, so
//! what the link has accepted arrives even if both ranks go off to compute.

mod peer;
mod stream;
#[cfg(test)]
mod tests;
mod wire;

use crate::tcp::{self, TcpOptions};
use crate::wake::{self, Waker};
use crate::{Device, Directory, Region};
use peer::{Peer, Port};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::SeedableRng;
use rendez_model::{FastMap, Rank};
use rendez_protocols::link::{Abilities, Arrival, Header, Link, LinkError, Route, Sent, Token};
use rendez_protocols::profile::LinkProfile;
use rendez_protocols::reliability::Unreliability;
use rustix::event::{PollFd, PollFlags};
use std::collections::VecDeque;
use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, UdpSocket};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use stream::{Malformed, PAYLOAD_BYTES_MAX};
use wire::{DATAGRAM_BYTES_MAX, Stamp};

const KEY: &str = "udp";
/// With so many bytes waiting for a peer's layer, a send to that peer is refused.
const OUTGOING_BYTES_MAX: usize = 256 << 10;
/// What the socket's buffers are asked to hold. The kernel may give less, and what overflows is lost.
const SOCKET_BUFFER_BYTES: usize = 4 << 20;
/// The most datagrams that are read before the timers and the rank get their turn.
const DATAGRAMS_AT_ONCE: usize = 64;

/// What one rank's end of the link has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// The datagrams that its reliability layers transmitted.
    pub transmitted: u64,
    /// How many of those it dropped, as the profile's `loss` asks.
    pub dropped: u64,
    /// The datagrams that it read and did not show to a layer.
    pub discarded: u64,
    /// How often a layer's timer fired.
    pub timeouts: u64,
}

/// One rank's end of the UDP link.
pub struct Udp {
    directory: Arc<dyn Directory>,
    shared: Arc<Shared>,
    background: Option<JoinHandle<()>>,
    /// The payload of the last packet.
    payload: Vec<u8>,
}

/// What the rank's thread and the background thread share.
struct Shared {
    state: Mutex<State>,
    socket: Arc<UdpSocket>,
    /// Wakes the background thread.
    waker: Waker,
    /// Wakes the rank.
    news: Condvar,
}

struct State {
    port: Port,
    ranks: u32,
    peers: FastMap<Rank, Peer>,
    /// The peers that may have a whole packet, in the order in which they will be served.
    queue: VecDeque<Rank>,
    start: Instant,
    /// No peer has anything due before this.
    due_ns: u64,
    /// When the background thread wakes by itself.
    background_due_ns: u64,
    /// Whether a peer that had no room for a send may have got some since the rank last slept.
    has_new_room: bool,
    /// What stopped the link.
    error: Option<LinkError>,
    is_dropped: bool,
    buffer: Box<[u8]>,
}

fn failure(peer: Rank, cause: impl Display) -> LinkError {
    LinkError { peer: Some(peer), cause: format!("the UDP link to rank {peer} failed: {cause}") }
}

fn system_failure(error: io::Error) -> LinkError {
    LinkError { peer: None, cause: format!("UDP: {error}") }
}

/// Whether this host can open the link, or why not. It sends nothing.
pub fn probe() -> Result<(), LinkError> {
    Udp::open(crate::LocalDirectory::job(1).remove(0), &LinkProfile::default()).map(drop)
}

impl Udp {
    /// Binds a socket and publishes its address. The profile names the reliability layer, and says what share of its
    /// own datagrams this end drops, duplicates and reorders.
    pub fn open(directory: Arc<dyn Directory>, profile: &LinkProfile) -> Result<Udp, LinkError> {
        let ip =
            tcp::listening(directory.spans_hosts(), &TcpOptions::from_env()).map_err(|cause| LinkError {
                peer: None,
                cause: format!("UDP: {cause} (RENDEZ_TCP_INTERFACE names the interface)"),
            })?;
        let (socket, address) = bind((ip, 0).into()).map_err(system_failure)?;
        directory.publish(KEY, address.to_string().as_bytes())?;
        let (rank, socket) = (directory.rank(), Arc::new(socket));
        let port = Port {
            rank,
            secret: directory.secret(),
            socket: socket.clone(),
            profile: *profile,
            allowed: Unreliability::of(profile),
            random: ChaCha8Rng::seed_from_u64(rank.0.into()),
            counts: Counts::default(),
            scratch: Vec::new(),
        };
        let state = State {
            port,
            ranks: directory.ranks(),
            peers: FastMap::default(),
            queue: VecDeque::new(),
            start: Instant::now(),
            due_ns: u64::MAX,
            background_due_ns: u64::MAX,
            has_new_room: false,
            error: None,
            is_dropped: false,
            buffer: vec![0; DATAGRAM_BYTES_MAX].into(),
        };
        let waker = Waker::new().map_err(system_failure)?;
        let shared = Arc::new(Shared { state: Mutex::new(state), socket, waker, news: Condvar::new() });
        let theirs = shared.clone();
        let background = wake::spawn("rendez-udp", move || theirs.serve()).map_err(system_failure)?;
        Ok(Udp { directory, shared, background: Some(background), payload: Vec::new() })
    }

    /// What this end has done so far.
    pub fn counts(&self) -> Counts {
        self.shared.lock().port.counts
    }

    fn address_of(&self, peer: Rank) -> Result<SocketAddr, LinkError> {
        let published = self.directory.lookup(peer, KEY)?;
        String::from_utf8_lossy(&published).parse().map_err(|error| failure(peer, error))
    }
}

fn bind(address: SocketAddr) -> io::Result<(UdpSocket, SocketAddr)> {
    let socket = UdpSocket::bind(address)?;
    socket.set_nonblocking(true)?;
    rustix::net::sockopt::set_socket_recv_buffer_size(&socket, SOCKET_BUFFER_BYTES)?;
    rustix::net::sockopt::set_socket_send_buffer_size(&socket, SOCKET_BUFFER_BYTES)?;
    let address = socket.local_addr()?;
    Ok((socket, address))
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Does some of the rank's work on the link, unless the link has failed.
    fn with_state<T>(&self, work: impl FnOnce(&mut State) -> Result<T, LinkError>) -> Result<T, LinkError> {
        let mut state = self.lock();
        let result = state.unless_failed(work);
        if state.due_ns < state.background_due_ns {
            state.background_due_ns = state.due_ns;
            self.waker.wake();
        }
        result
    }

    /// The background thread.
    fn serve(&self) {
        loop {
            self.waker.reset();
            let mut state = self.lock();
            if state.is_dropped || state.unless_failed(State::advance).is_err() {
                return self.news.notify_one();
            }
            state.background_due_ns = state.due_ns;
            let (at_most, has_news) = (state.due_ns.saturating_sub(state.now_ns()), state.has_news());
            drop(state);
            if has_news {
                self.news.notify_one();
            }
            let watched = &mut [PollFd::new(&self.socket, PollFlags::IN), self.waker.poll_fd()];
            if let Err(error) = wake::wait(watched, Some(Duration::from_nanos(at_most))) {
                self.lock().error.get_or_insert(system_failure(error));
            }
        }
    }
}

impl State {
    fn now_ns(&self) -> u64 {
        self.start.elapsed().as_nanos() as u64
    }

    fn has_news(&self) -> bool {
        self.has_new_room || !self.queue.is_empty() || self.error.is_some()
    }

    fn unless_failed<T>(
        &mut self,
        work: impl FnOnce(&mut State) -> Result<T, LinkError>,
    ) -> Result<T, LinkError> {
        self.error.clone().map_or(Ok(()), Err)?;
        work(self).inspect_err(|error| self.error = Some(error.clone()))
    }

    /// Makes a peer's state if it has none.
    fn meet(&mut self, rank: Rank, address: SocketAddr) {
        let now_ns = self.now_ns();
        self.peers.entry(rank).or_insert_with(|| Peer::new(rank, address, &self.port.profile, now_ns));
    }

    /// Lets a peer's layer work, and notes what that changes for the rank and for the timers.
    fn with_peer(
        &mut self,
        rank: Rank,
        work: impl FnOnce(&mut Peer, &mut Port, u64) -> Result<(), LinkError>,
    ) -> Result<(), LinkError> {
        let now_ns = self.now_ns();
        let peer = self.peers.get_mut(&rank).expect("the peer has been met");
        let was_full = peer.outgoing.len() >= OUTGOING_BYTES_MAX;
        work(peer, &mut self.port, now_ns)?;
        self.has_new_room |= was_full && peer.outgoing.len() < OUTGOING_BYTES_MAX;
        self.due_ns = self.due_ns.min(peer.due_ns());
        if !peer.is_queued && peer.incoming.peek_packet() != Ok(None) {
            peer.is_queued = true;
            self.queue.push_back(rank);
        }
        Ok(())
    }

    /// Reads the socket, and then fires the timers that are due.
    fn advance(&mut self) -> Result<(), LinkError> {
        for _ in 0..DATAGRAMS_AT_ONCE {
            let (len, address) = match self.port.socket.recv_from(&mut self.buffer) {
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => break,
                received => received.map_err(system_failure)?,
            };
            match wire::open(&self.port.secret, &self.buffer[..len]) {
                Some((Stamp { from, to, serial }, datagram))
                    if to == self.port.rank && from.0 < self.ranks =>
                {
                    self.meet(from, address);
                    self.with_peer(from, |peer, port, now_ns| {
                        peer.on_datagram(serial, datagram, port, now_ns)
                    })?;
                }
                _ => self.port.counts.discarded += 1,
            }
        }
        if self.due_ns <= self.now_ns() {
            self.due_ns = u64::MAX;
            let ranks: Vec<Rank> = self.peers.keys().copied().collect();
            ranks.into_iter().try_for_each(|rank| self.with_peer(rank, Peer::on_time))?;
        }
        Ok(())
    }

    /// The first wanted packet of the queued peers. Each peer that is looked at goes to the back.
    fn next_packet(
        &mut self,
        wanted: &impl Fn(Rank, u64) -> bool,
        payload: &mut Vec<u8>,
    ) -> Result<Option<Arrival>, LinkError> {
        for _ in 0..self.queue.len() {
            let from = self.queue[0];
            let peer = self.peers.get_mut(&from).expect("a queued peer has been met");
            let lengths = peer.incoming.peek_packet();
            let lengths = lengths
                .map_err(|Malformed| failure(from, "its reliability layer delivered bytes out of place"))?;
            let lengths = lengths.filter(|lengths| wanted(from, lengths.payload as u64));
            let header = lengths.map(|lengths| peer.incoming.pop_packet(lengths, payload));
            peer.is_queued = peer.incoming.peek_packet() != Ok(None);
            self.queue.pop_front();
            self.queue.extend(peer.is_queued.then_some(from));
            if let Some(header) = header {
                return Ok(Some(Arrival::Packet { from, header, len: payload.len() as u64, offer: None }));
            }
        }
        Ok(None)
    }
}

impl Link<Region> for Udp {
    fn abilities(&self) -> Abilities {
        Abilities { send_bytes_max: PAYLOAD_BYTES_MAX as u64, ..Abilities::default() }
    }

    fn send(
        &mut self,
        to: Route,
        header: &Header,
        payload: Region,
        _: Option<Token>,
    ) -> Result<Sent, LinkError> {
        self.shared.with_state(|state| {
            match state.peers.get(&to.peer) {
                Some(peer) if peer.outgoing.len() >= OUTGOING_BYTES_MAX => return Ok(Sent::Refused),
                Some(_) => {}
                None => state.meet(to.peer, self.address_of(to.peer)?),
            }
            state.with_peer(to.peer, |peer, port, now_ns| {
                payload.with_bytes(|bytes| peer.outgoing.push_packet(header, bytes));
                peer.fill_window(port, now_ns)
            })?;
            Ok(Sent::Done)
        })
    }

    fn poll(&mut self, wanted: impl Fn(Rank, u64) -> bool) -> Result<Option<Arrival>, LinkError> {
        self.shared.with_state(|state| match state.next_packet(&wanted, &mut self.payload)? {
            None => state.advance().and_then(|()| state.next_packet(&wanted, &mut self.payload)),
            arrival => Ok(arrival),
        })
    }

    fn read(&mut self, into: Region) {
        into.fill_from(&self.payload[..into.len()]);
    }
}

impl Device for Udp {
    fn sleep(&mut self, at_most: Duration) -> Result<(), LinkError> {
        let waited =
            self.shared.news.wait_timeout_while(self.shared.lock(), at_most, |state| !state.has_news());
        waited.unwrap_or_else(PoisonError::into_inner).0.has_new_room = false;
        Ok(())
    }
}

impl Drop for Udp {
    fn drop(&mut self) {
        self.shared.lock().is_dropped = true;
        self.shared.waker.wake();
        // The thread has nothing to report that the rank has not had.
        _ = self.background.take().map(JoinHandle::join);
    }
}

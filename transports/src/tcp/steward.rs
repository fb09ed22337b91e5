//! The thread that does what cannot wait for the rank's next call: it makes and accepts connections, and
//! writes the bytes that a rank left behind when it went off to compute.

use super::handshake::{Handshake, Identity, Outcome};
use super::shared::{Shared, Wire};
use super::socket;
use crate::wake::{stirred, wait};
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

/// How often the outboxes are looked into while any is in use.
const PATROL: Duration = Duration::from_millis(1);
/// After so many patrols that find nothing, they stop.
const IDLE_PATROLS_MAX: u32 = 4;
/// The most connections that have proved nothing yet. One more pushes the oldest out.
pub(super) const CALLERS_MAX: usize = 128;
/// How long a caller has to prove itself.
const CALLER_TIME: Duration = Duration::from_secs(10);
/// How long a peer has to take a connection. A dial that is pushed out is repeated until then.
const DIAL_TIME: Duration = Duration::from_secs(60);
const REDIALS_MAX: u32 = 100;

struct Caller {
    handshake: Handshake,
    deadline: Instant,
}

#[derive(Clone, Copy)]
struct Target {
    peer: Rank,
    address: SocketAddr,
    deadline: Instant,
    redials: u32,
}

pub(super) struct Steward {
    me: Identity,
    shared: Arc<Shared>,
    listener: TcpListener,
    callers: VecDeque<Caller>,
    dials: Vec<(Target, Handshake)>,
    /// Wires with a full socket, to which the rank is not attending.
    blocked: Vec<Arc<Wire>>,
    next_patrol: Option<Instant>,
    idle_patrols: u32,
}

impl Steward {
    pub(super) fn new(me: Identity, shared: Arc<Shared>, listener: TcpListener) -> Steward {
        let (callers, dials, blocked) = Default::default();
        Steward { me, shared, listener, callers, dials, blocked, next_patrol: None, idle_patrols: 0 }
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
            let (rung, called) = (next(), next());
            // A caller can end a dial, so the dials are matched with their readiness first.
            for (target, handshake) in std::mem::take(&mut self.dials) {
                self.advance_dial(target, handshake, next());
            }
            for caller in std::mem::take(&mut self.callers) {
                self.advance_caller(caller, next());
            }
            for wire in std::mem::take(&mut self.blocked) {
                if next() { _ = self.relieve(&wire) } else { self.blocked.push(wire) }
            }
            if called {
                self.accept()?;
            }
            if rung && !self.read_desk() {
                return Ok(());
            }
            self.patrol();
        }
    }

    /// Says which are ready: the bell, the listener, each dial, each caller, each blocked wire.
    fn wait(&self) -> io::Result<Vec<bool>> {
        let dials = self.dials.iter().map(|(target, handshake)| (handshake, target.deadline));
        let handshakes = dials.chain(self.callers.iter().map(|caller| (&caller.handshake, caller.deadline)));
        let blocked = self.blocked.iter().filter_map(|wire| wire.socket.get());
        let mut watched = vec![self.shared.steward_bell.watch(), PollFd::new(&self.listener, PollFlags::IN)];
        watched.extend(handshakes.clone().map(|(it, _)| PollFd::new(&it.socket, PollFlags::IN)));
        watched.extend(blocked.map(|socket| PollFd::new(socket, PollFlags::OUT)));
        let until = handshakes.map(|(_, deadline)| deadline).chain(self.next_patrol).min();
        wait(&mut watched, until.map(|until| until.saturating_duration_since(Instant::now())))?;
        Ok(watched.iter().map(stirred).collect())
    }

    /// Returns whether to go on.
    fn read_desk(&mut self) -> bool {
        self.shared.steward_bell.silence();
        let to_dial = std::mem::take(&mut self.shared.desk().to_dial);
        for (peer, address) in to_dial {
            self.dial(Target { peer, address, deadline: Instant::now() + DIAL_TIME, redials: 0 });
        }
        !self.shared.desk().dismissed
    }

    fn fail(&self, peer: Option<Rank>, cause: String) {
        self.shared.tell_rank(|desk| _ = desk.failure.get_or_insert(LinkError { peer, cause }));
    }

    fn is_connected(&self, peer: Rank) -> bool {
        self.shared.wire(peer).socket.get().is_some()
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
        match if ready { handshake.advance(&self.me) } else { Ok(Outcome::Unfinished) } {
            Ok(Outcome::Welcomed(peer)) => self.connect(peer, handshake.socket),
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
        match if ready { caller.handshake.advance(&self.me) } else { Ok(Outcome::Unfinished) } {
            Ok(Outcome::Caller(peer, proof)) if !self.has_precedence_over(peer) => {
                if caller.handshake.welcome(&proof).is_ok() {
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
        let wire = self.shared.wire(peer);
        if wire.socket.set(socket).is_ok() {
            self.shared.tell_rank(|desk| desk.connected.push(peer));
            if self.relieve(&wire) {
                self.shared.patrolling.store(true, Relaxed);
            }
        }
    }

    /// Writes what is waiting for a peer, and says whether anything may have been.
    fn relieve(&mut self, wire: &Arc<Wire>) -> bool {
        let Some(socket) = wire.socket.get() else { return false };
        let Some(mut outbox) = wire.idle_outbox() else { return true };
        if outbox.is_empty() {
            return std::mem::take(&mut outbox.attended);
        }
        outbox.flush(socket);
        if !std::mem::take(&mut outbox.attended) && !outbox.is_empty() {
            self.blocked.push(wire.clone());
        }
        drop(outbox);
        self.shared.rank_bell.ring();
        true
    }

    fn patrol(&mut self) {
        if !self.shared.patrolling.load(Relaxed) {
            return;
        }
        let now = Instant::now();
        if now < *self.next_patrol.get_or_insert(now + PATROL) {
            return;
        }
        let last = self.idle_patrols == IDLE_PATROLS_MAX;
        if last {
            self.shared.patrolling.store(false, Relaxed);
        }
        self.blocked.clear();
        let wires: Vec<_> = self.shared.desk().wires.values().cloned().collect();
        let busy = wires.iter().filter(|wire| self.relieve(wire)).count() > 0;
        if busy {
            self.shared.patrolling.store(true, Relaxed);
        }
        self.idle_patrols = if busy || last { 0 } else { self.idle_patrols + 1 };
        self.next_patrol = (busy || !last).then(|| now + PATROL);
    }
}

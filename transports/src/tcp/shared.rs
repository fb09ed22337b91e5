//! What a rank's own thread and its steward share.

use super::outbox::Outbox;
use crate::wake::Bell;
use rendez_model::{FastMap, Rank};
use rendez_protocols::link::LinkError;
use std::io;
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

/// The way to one peer.
#[derive(Debug)]
pub(super) struct Wire {
    pub(super) rank: Rank,
    /// Set by the steward once the peer has proved itself.
    pub(super) socket: OnceLock<TcpStream>,
    outbox: Mutex<Outbox>,
}

impl Wire {
    #[inline]
    pub(super) fn outbox(&self) -> MutexGuard<'_, Outbox> {
        self.outbox.lock().expect("neither thread panics while it holds an outbox")
    }

    /// The outbox, unless the other thread is using it.
    pub(super) fn idle_outbox(&self) -> Option<MutexGuard<'_, Outbox>> {
        self.outbox.try_lock().ok()
    }
}

/// What the two threads leave for each other.
#[derive(Debug, Default)]
pub(super) struct Desk {
    pub(super) wires: FastMap<Rank, Arc<Wire>>,
    /// For the steward: peers to connect to.
    pub(super) to_dial: Vec<(Rank, SocketAddr)>,
    /// For the steward: the link has been dropped.
    pub(super) dismissed: bool,
    /// For the rank: peers whose wires now have sockets.
    pub(super) connected: Vec<Rank>,
    /// For the rank: what has ended the job.
    pub(super) failure: Option<LinkError>,
}

#[derive(Debug)]
pub(super) struct Shared {
    desk: Mutex<Desk>,
    /// Whether the desk has something for the rank. The desk's lock orders the contents.
    pub(super) news: AtomicBool,
    /// Whether the steward is looking into the outboxes at intervals.
    pub(super) patrolling: AtomicBool,
    pub(super) steward_bell: Bell,
    pub(super) rank_bell: Arc<Bell>,
}

impl Shared {
    pub(super) fn new() -> io::Result<Shared> {
        Ok(Shared {
            desk: Mutex::default(),
            news: AtomicBool::new(false),
            patrolling: AtomicBool::new(false),
            steward_bell: Bell::new()?,
            rank_bell: Arc::new(Bell::new()?),
        })
    }

    pub(super) fn desk(&self) -> MutexGuard<'_, Desk> {
        self.desk.lock().expect("neither thread panics while it holds the desk")
    }

    pub(super) fn wire(&self, rank: Rank) -> Arc<Wire> {
        let new = || Arc::new(Wire { rank, socket: OnceLock::new(), outbox: Mutex::default() });
        self.desk().wires.entry(rank).or_insert_with(new).clone()
    }

    pub(super) fn tell_steward(&self, write: impl FnOnce(&mut Desk)) {
        write(&mut self.desk());
        self.steward_bell.ring();
    }

    pub(super) fn tell_rank(&self, write: impl FnOnce(&mut Desk)) {
        write(&mut self.desk());
        self.news.store(true, Relaxed);
        self.rank_bell.ring();
    }

    /// Call after leaving bytes in an outbox. The steward clears the flag and then locks every outbox
    /// once more, so either it sees the bytes or this sees the cleared flag.
    #[inline]
    pub(super) fn ask_for_patrol(&self) {
        if !self.patrolling.load(Relaxed) {
            self.patrolling.store(true, Relaxed);
            self.steward_bell.ring();
        }
    }
}

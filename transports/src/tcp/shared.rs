//! What a rank's own thread and its background thread share.

use super::outbox::Outbox;
use crate::wake::Waker;
use rendez_model::{FastMap, Rank};
use rendez_protocols::link::LinkError;
use std::io;
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

/// The connection to one peer, which has no socket until the handshake is over.
#[derive(Debug)]
pub(super) struct Connection {
    pub(super) rank: Rank,
    /// Set by the background thread once the peer has proved itself.
    pub(super) socket: OnceLock<TcpStream>,
    outbox: Mutex<Outbox>,
}

impl Connection {
    #[inline]
    pub(super) fn outbox(&self) -> MutexGuard<'_, Outbox> {
        self.outbox.lock().expect("neither thread panics while it holds an outbox")
    }

    /// The outbox, unless the other thread is using it.
    pub(super) fn try_outbox(&self) -> Option<MutexGuard<'_, Outbox>> {
        self.outbox.try_lock().ok()
    }
}

/// What the two threads leave for each other.
#[derive(Debug, Default)]
pub(super) struct SharedState {
    pub(super) connections: FastMap<Rank, Arc<Connection>>,
    /// For the background thread: peers to connect to.
    pub(super) to_dial: Vec<(Rank, SocketAddr)>,
    /// For the background thread: the link has been dropped.
    pub(super) stopping: bool,
    /// For the rank: peers whose connections now have sockets.
    pub(super) connected: Vec<Rank>,
    /// For the rank: what has ended the job.
    pub(super) failure: Option<LinkError>,
}

#[derive(Debug)]
pub(super) struct Shared {
    state: Mutex<SharedState>,
    /// Whether `state` has something for the rank. Its lock orders the contents.
    pub(super) has_updates: AtomicBool,
    /// Whether the background thread is flushing the outboxes at intervals.
    pub(super) flushes_periodically: AtomicBool,
    pub(super) background_waker: Waker,
    pub(super) rank_waker: Arc<Waker>,
}

impl Shared {
    pub(super) fn new() -> io::Result<Shared> {
        Ok(Shared {
            state: Mutex::default(),
            has_updates: AtomicBool::new(false),
            flushes_periodically: AtomicBool::new(false),
            background_waker: Waker::new()?,
            rank_waker: Arc::new(Waker::new()?),
        })
    }

    pub(super) fn state(&self) -> MutexGuard<'_, SharedState> {
        self.state.lock().expect("neither thread panics while it holds the shared state")
    }

    pub(super) fn connection(&self, rank: Rank) -> Arc<Connection> {
        let new = || Arc::new(Connection { rank, socket: OnceLock::new(), outbox: Mutex::default() });
        self.state().connections.entry(rank).or_insert_with(new).clone()
    }

    pub(super) fn tell_background(&self, write: impl FnOnce(&mut SharedState)) {
        write(&mut self.state());
        self.background_waker.wake();
    }

    pub(super) fn tell_rank(&self, write: impl FnOnce(&mut SharedState)) {
        write(&mut self.state());
        self.has_updates.store(true, Relaxed);
        self.rank_waker.wake();
    }

    /// Call after leaving bytes in an outbox. The background thread clears the flag and then locks every outbox
    /// once more, so either it sees the bytes or this sees the cleared flag.
    #[inline]
    pub(super) fn ask_for_flush(&self) {
        if !self.flushes_periodically.load(Relaxed) {
            self.flushes_periodically.store(true, Relaxed);
            self.background_waker.wake();
        }
    }
}

//! The library's state: [`LIBRARY`], for one thread at a time, and [`SHARED`], for the calls that are thread-safe.

use crate::backend::{SharedChecked, SharedLive, Slot};
use crate::buffer::Pool;
use crate::calls::plan_cache::PlanCache;
use crate::datatype::Datatype;
use crate::error::{Codes, Result};
use crate::files::Files;
use crate::interface::*;
use crate::objects::contexts::Creations;
use crate::objects::{Communicator, Group, Handler, HandlerAction, InfoObject, Keyval, Op, Session};
use crate::origin::Unfreed;
use crate::request::Requests;
use crate::table::{Slab, Table};
use rendez_model::Rank;
use rendez_protocols::SuspendedCall;
use rendez_transports::Monitor;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Unstarted,
    Running,
    Finalized,
    /// Every session is over and `MPI_Init` is not in force, but the rank stays in its job, as it may start again.
    Idle,
}

/// What the first `MPI_Init` or `MPI_Session_init` settles.
pub(crate) struct Initialization {
    pub thread_level: ThreadLevel,
    pub main_thread: libc::pthread_t,
    pub world_rank: Rank,
    pub world_size: u32,
}

/// This process's place in its job. `MPI_COMM_WORLD` may not exist to say so.
pub(crate) fn world() -> &'static Initialization {
    SHARED.initialization.get().expect("the rank has joined its job")
}

/// All that a thread-safe call may use. No lock is held while the program's code runs.
pub(crate) struct Shared {
    phase: AtomicU8,
    world_phase: AtomicU8,
    pub initialization: OnceLock<Initialization>,
    pub infos: Mutex<Slab<InfoId, InfoObject>>,
    pub codes: Mutex<Codes>,
    /// What takes the errors that belong to no communicator, unless they are fatal.
    pub default_handler: Mutex<Option<(CommId, HandlerAction)>>,
}

pub(crate) static SHARED: Shared = Shared {
    phase: AtomicU8::new(Phase::Unstarted as u8),
    world_phase: AtomicU8::new(Phase::Unstarted as u8),
    initialization: OnceLock::new(),
    infos: Mutex::new(Slab::new()),
    codes: Mutex::new(Codes { added: Vec::new(), latest: None }),
    default_handler: Mutex::new(None),
};

impl Phase {
    #[inline(always)]
    fn load(stored: &AtomicU8) -> Phase {
        match stored.load(Ordering::Acquire) {
            0 => Phase::Unstarted,
            1 => Phase::Running,
            2 => Phase::Finalized,
            _ => Phase::Idle,
        }
    }
}

impl Shared {
    /// The library's phase. A thread that sees one also sees all that was done before [`Shared::enter_phase`].
    #[inline(always)]
    pub fn phase(&self) -> Phase {
        Phase::load(&self.phase)
    }

    pub fn enter_phase(&self, phase: Phase) {
        self.phase.store(phase as u8, Ordering::Release);
    }

    /// Where the program stands with `MPI_Init` and `MPI_Finalize`, whatever its sessions do.
    pub fn world_phase(&self) -> Phase {
        Phase::load(&self.world_phase)
    }

    pub fn enter_world_phase(&self, phase: Phase) {
        self.world_phase.store(phase as u8, Ordering::Release);
    }
}

/// Locks a part of [`SHARED`]. None is ever poisoned, since a panic in a C function ends the process.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Each part is borrowed on its own and briefly, since the program's callbacks may call MPI, and so may other threads
/// while one waits.
pub(crate) struct Library {
    pub call: Cell<&'static &'static str>,
    pub backend: RefCell<Slot>,
    /// In a real run under `MPI_THREAD_MULTIPLE`: the lock on all the rest, and the backend.
    pub monitor: Monitor<SuspendedCall>,
    pub shared_live: SharedLive,
    /// The backend, while the checker schedules the threads and none is using it.
    pub shared_checked: SharedChecked,
    pub requests: Requests,
    pub comms: Table<CommId, Communicator>,
    pub groups: Table<GroupId, Group>,
    pub types: Table<TypeId, Datatype>,
    pub ops: Table<OpId, Op>,
    pub keyvals: Table<KeyvalId, Keyval>,
    pub handlers: Table<HandlerId, Handler>,
    pub sessions: Table<SessionId, Session>,
    /// Under the checker, the contexts of the communicators whose sessions have ended, in ascending order.
    pub ended_contexts: RefCell<Vec<rendez_model::Comm>>,
    /// The calls that have made communicators from groups alone.
    pub creations: Creations,
    pub files: Files,
    pub pool: Pool,
    /// The backend packs longer messages itself.
    pub packed_bytes_max: Cell<u64>,
    pub plan_cache: PlanCache,
    /// How many contexts this rank has proposed, in a real run.
    pub proposals: Cell<u32>,
    /// Whether the result of a reduction has depended on its order, so that no later one need be tried in several.
    pub has_observed_reduction_order: Cell<bool>,
    /// The buffer of `MPI_Buffer_attach`, and its size.
    pub attached: Cell<Option<(Address, i64)>>,
}

// SAFETY: One thread at a time uses it, in one of the ways that `threads` lists. The calls that MPI makes thread-safe at
// every level use only `SHARED`.
#[allow(unsafe_code)]
unsafe impl Sync for Library {}

pub(crate) static LIBRARY: Library = Library {
    call: Cell::new(&"MPI_Init"),
    backend: RefCell::new(Slot::Empty),
    monitor: Monitor::new(),
    shared_live: SharedLive::new(),
    shared_checked: SharedChecked::new(),
    requests: Requests::new(),
    comms: Table::new(),
    groups: Table::new(),
    types: Table::new(),
    ops: Table::new(),
    keyvals: Table::new(),
    handlers: Table::new(),
    sessions: Table::new(),
    ended_contexts: RefCell::new(Vec::new()),
    creations: Creations::new(),
    files: Files::new(),
    pool: Pool::new(),
    packed_bytes_max: Cell::new(u64::MAX),
    plan_cache: PlanCache::new(),
    proposals: Cell::new(0),
    has_observed_reduction_order: Cell::new(false),
    attached: Cell::new(None),
};

impl Library {
    /// The name of the function that the program is in.
    pub fn call(&self) -> &'static str {
        self.call.get()
    }

    /// The handles that the program has made and not freed. Those that were made at one place are given once.
    pub fn unfreed(&self) -> Vec<Unfreed> {
        let mut all: Vec<_> =
            lock(&SHARED.infos).values().filter_map(|info| info.origin).map(Unfreed::new::<InfoId>).collect();
        all.extend(self.requests.unfreed());
        all.extend(self.comms.unfreed());
        all.extend(self.groups.unfreed());
        all.extend(self.types.unfreed());
        all.extend(self.ops.unfreed());
        all.extend(self.keyvals.unfreed());
        all.extend(self.handlers.unfreed());
        all.extend(self.sessions.unfreed());
        all.extend(self.files.open.unfreed());
        all.sort_unstable();
        all.dedup();
        all
    }
}

macro_rules! lookups {
    ($($handle:ident => $table:ident: $object:ty,)*) => {$(
        impl $handle {
            /// The object that it names.
            #[inline(always)]
            pub fn get(self) -> Result<Rc<$object>> {
                LIBRARY.$table.get(self)
            }
        }
    )*};
}

lookups! {
    CommId => comms: Communicator,
    GroupId => groups: Group,
    TypeId => types: Datatype,
    OpId => ops: Op,
    KeyvalId => keyvals: Keyval,
    HandlerId => handlers: Handler,
    SessionId => sessions: Session,
}

//! Starting, ending, time and memory.
#![allow(unsafe_code)]

use crate::backend;
use crate::datatype::Datatype;
use crate::error::{Result, out_of_phase};
use crate::interface::*;
use crate::library::{Initialization, LIBRARY, Phase, SHARED, lock, world};
use crate::objects::{Communicator, Group, Handler, InfoObject, Op, contexts};
use crate::origin::Unfreed;
use crate::threads::this_thread;
use rendez_model::{Comm, Rank};
use std::rc::Rc;

/// Makes the library ready for calls. The first time, it joins the job and settles the thread level.
pub(super) fn join(thread_level: ThreadLevel) -> Result<()> {
    ensure!(
        SHARED.phase() != Phase::Finalized,
        ERR_UNSUPPORTED_OPERATION,
        "Rendez cannot start again after MPI_Finalize"
    );
    if SHARED.phase() != Phase::Unstarted {
        SHARED.enter_phase(Phase::Running);
        return Ok(());
    }
    *LIBRARY.backend.borrow_mut() = backend::join()?;
    let (rank, ranks) = with_backend!(|backend| backend.place());
    LIBRARY.requests.define()?;
    Datatype::define_all();
    Op::define_all();
    Handler::define_all();
    lock(&SHARED.infos).define(InfoId::ENV, InfoObject::default());
    LIBRARY.groups.define(GroupId::EMPTY, Group::new(Vec::new(), rank));
    SHARED.initialization.get_or_init(|| Initialization {
        thread_level,
        main_thread: this_thread(),
        world_rank: rank,
        world_size: ranks,
    });
    if thread_level == ThreadLevel::Multiple {
        backend::share_among_threads();
    }
    SHARED.enter_phase(Phase::Running);
    Ok(())
}

/// Ends this rank's part in the job.
pub(super) fn leave() {
    // SAFETY: Null asks for every stream. If the job ends in a deadlock, this rank's output is not lost.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    if crate::agent::get().is_some() {
        LIBRARY.unfreed().iter().for_each(Unfreed::warn);
    }
    with_backend!(|backend| backend.finalize());
    SHARED.enter_phase(Phase::Finalized);
}

pub(crate) fn init() -> Result<()> {
    init_thread(ThreadLevel::Single, &Discard)
}

pub(crate) fn init_thread(required: ThreadLevel, provided: Out<ThreadLevel>) -> Result<()> {
    ensure!(SHARED.world_phase() == Phase::Unstarted, ERR_OTHER, "MPI has been initialized before");
    let provided = provided.check()?;
    join(required)?;
    let &Initialization { world_rank: rank, world_size: ranks, thread_level, .. } = world();
    let all = (CommId::WORLD, "MPI_COMM_WORLD", Comm(0), (0..ranks).map(Rank).collect());
    for (handle, name, context, members) in [all, (CommId::SELF, "MPI_COMM_SELF", contexts::SELF, vec![rank])]
    {
        let comm =
            Communicator::new(context, Group::new(members, rank), None, HandlerId::ERRORS_ARE_FATAL.get()?);
        comm.handle.set(handle);
        comm.name.replace(name.into());
        LIBRARY.comms.define(handle, Rc::new(comm));
    }
    SHARED.enter_world_phase(Phase::Running);
    provided.set(thread_level)
}

pub(crate) fn finalize() -> Result<()> {
    if SHARED.world_phase() != Phase::Running {
        return Err(out_of_phase());
    }
    let call = LIBRARY.call.get();
    for comm in [CommId::SELF, CommId::WORLD] {
        comm.get()?.attributes.clear(Holder::Communicator(comm))?;
    }
    // The attributes' callbacks may have made calls of their own.
    LIBRARY.call.set(call);
    if LIBRARY.sessions.is_empty() {
        leave();
    } else {
        // The sessions go on, and the rank leaves when it exits.
        [CommId::SELF, CommId::WORLD].into_iter().for_each(|comm| LIBRARY.comms.undefine(comm));
        crate::error::update_default_handler();
    }
    SHARED.enter_world_phase(Phase::Finalized);
    Ok(())
}

pub(crate) fn abort(code: i32) -> Result<()> {
    backend::abort(code, &format!("MPI_Abort was called with the code {code}"))
}

pub(crate) fn initialized(flag: Out<bool>) -> Result<()> {
    flag.set(SHARED.world_phase() != Phase::Unstarted)
}

pub(crate) fn finalized(flag: Out<bool>) -> Result<()> {
    flag.set(SHARED.world_phase() == Phase::Finalized)
}

fn initialization() -> Result<&'static Initialization> {
    let running = SHARED.phase() == Phase::Running;
    SHARED.initialization.get().filter(|_| running).ok_or_else(out_of_phase)
}

pub(crate) fn query_thread(provided: Out<ThreadLevel>) -> Result<()> {
    provided.set(initialization()?.thread_level)
}

pub(crate) fn is_thread_main(flag: Out<bool>) -> Result<()> {
    flag.set(initialization()?.main_thread == this_thread())
}

pub(crate) fn get_version(version: Out<u32>, subversion: Out<u32>) -> Result<()> {
    version.set(MPI_VERSION[0])?;
    subversion.set(MPI_VERSION[1])
}

pub(crate) fn get_library_version(version: Out<u8>, len: Out<usize>, room: usize, abi: &str) -> Result<()> {
    len.set(version.text(room, format!("Rendez {}, with {abi}", env!("CARGO_PKG_VERSION")).as_bytes())?)
}

pub(crate) fn get_processor_name(name: Out<u8>, len: Out<usize>, room: usize) -> Result<()> {
    let mut host = [0u8; 256];
    // SAFETY: It writes no more bytes than it is given. The checker replaces this function, and not the system call.
    unsafe { libc::gethostname(host.as_mut_ptr().cast(), host.len()) };
    len.set(name.text(room, host.split(|&byte| byte == 0).next().unwrap_or_default())?)
}

pub(crate) fn alloc_mem(size: i64, info: InfoId, base: Out<Address>) -> Result<()> {
    super::info::check_hints(info)?;
    let base = base.check()?;
    let len = usize::try_from(size).map_err(|_| error!(ERR_ARG, "the size {size} is negative"))?;
    // SAFETY: It takes no pointer.
    let ordinary = || unsafe { libc::malloc(len.max(1)).cast() };
    let start = with_backend!(|backend| backend.allocate(len)).unwrap_or_else(ordinary);
    ensure!(!start.is_null(), ERR_NO_MEM, "there is no memory for {len} bytes");
    base.set(Address(start as usize))
}

pub(crate) fn free_mem(base: Address) -> Result<()> {
    if !with_backend!(|backend| backend.free(base.0 as *mut u8)) {
        // SAFETY: The program got it from `MPI_Alloc_mem`, which then got it from `malloc`.
        unsafe { libc::free(base.0 as *mut libc::c_void) };
    }
    Ok(())
}

pub(crate) fn wtime() -> f64 {
    backend::clock()
}

pub(crate) fn wtick() -> f64 {
    1e-9
}

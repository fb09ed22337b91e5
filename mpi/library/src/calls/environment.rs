//! Starting, ending, time and memory.
#![allow(unsafe_code)]

use crate::abi::*;
use crate::backend;
use crate::datatype::Datatype;
use crate::error::Result;
use crate::library::{LIBRARY, Phase};
use crate::objects::{Communicator, Group, Handler, Info, Op};
use rendez_model::{Comm, Rank, Tag};
use std::rc::Rc;

fn this_thread() -> libc::pthread_t {
    // SAFETY: It takes no pointer.
    unsafe { libc::pthread_self() }
}

fn init(level: i32) -> Result<()> {
    ensure!(LIBRARY.phase.get() == Phase::Unstarted, ERR_OTHER, "MPI has been initialized before");
    *LIBRARY.backend.borrow_mut() = backend::join()?;
    let (rank, ranks) = with_backend!(|backend| backend.place());
    LIBRARY.requests.define()?;
    Datatype::define_all();
    Op::define_all();
    LIBRARY.infos.define(INFO_ENV.0, Info::default().into());
    LIBRARY.groups.define(GROUP_EMPTY.0, Group::new(Vec::new(), rank));
    [ERRORS_ARE_FATAL, ERRORS_RETURN, ERRORS_ABORT].into_iter().for_each(Handler::define);
    let world = (COMM_WORLD, "MPI_COMM_WORLD", Comm(0), (0..ranks).map(Rank).collect());
    for (handle, name, context, members) in [world, (COMM_SELF, "MPI_COMM_SELF", Comm(2), vec![rank])] {
        let comm = Communicator::new(context, Group::new(members, rank), None, ERRORS_ARE_FATAL.get()?);
        comm.handle.set(handle);
        comm.name.replace(name.into());
        LIBRARY.comms.define(handle.0, Rc::new(comm));
    }
    // In the order of their keys, from `MPI_TAG_UB`.
    let values = [Tag::MAX.0 as i32, PROC_NULL, ANY_SOURCE, 0, ranks as i32, ERR_LASTCODE, 0];
    LIBRARY.predefined.iter().zip(values).for_each(|(cell, value)| cell.set(value));
    LIBRARY.threads.set((level, this_thread()));
    LIBRARY.phase.set(Phase::Running);
    backend::initialised();
    Ok(())
}

calls! {
    #[anytime]
    fn MPI_Init(_argc: Out<i32>, _argv: Arguments) {
        init(THREAD_SINGLE)
    }

    #[anytime]
    fn MPI_Init_thread(_argc: Out<i32>, _argv: Arguments, required: i32, provided: Out<i32>) {
        ensure!((THREAD_SINGLE..=THREAD_MULTIPLE).contains(&required), ERR_ARG, "{required} is no thread level");
        provided.set(required.min(THREAD_SERIALIZED))?;
        init(required.min(THREAD_SERIALIZED))
    }

    fn MPI_Finalize() {
        [COMM_SELF, COMM_WORLD].into_iter().try_for_each(|comm| comm.get()?.attributes.clear(comm.0))?;
        LIBRARY.call.set(&"MPI_Finalize");
        // SAFETY: Null asks for every stream. If the job ends in a deadlock, this rank's output is not lost.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        let leaks = LIBRARY.leaks();
        with_backend!(|backend| backend.finalize(&leaks));
        LIBRARY.phase.set(Phase::Finalized);
        Ok(())
    }

    #[anytime]
    fn MPI_Abort(_comm: CommId, code: i32) {
        backend::abort(code, &format!("MPI_Abort was called with the code {code}"))
    }

    #[anytime]
    fn MPI_Initialized(flag: Out<i32>) {
        flag.flag(LIBRARY.phase.get() != Phase::Unstarted)
    }

    #[anytime]
    fn MPI_Finalized(flag: Out<i32>) {
        flag.flag(LIBRARY.phase.get() == Phase::Finalized)
    }

    fn MPI_Query_thread(provided: Out<i32>) {
        provided.set(LIBRARY.threads.get().0)
    }

    fn MPI_Is_thread_main(flag: Out<i32>) {
        flag.flag(LIBRARY.threads.get().1 == this_thread())
    }

    #[anytime]
    fn MPI_Get_version(version: Out<i32>, subversion: Out<i32>) {
        version.set(VERSION)?;
        subversion.set(SUBVERSION)
    }

    #[anytime]
    fn MPI_Get_library_version(version: Out<u8>, len: Out<i32>) {
        let text = concat!("Rendez ", env!("CARGO_PKG_VERSION"), ", with the ABI of MPICH");
        len.set(version.text(MAX_LIBRARY_VERSION_STRING, text.as_bytes())?)
    }

    fn MPI_Get_processor_name(name: Out<u8>, len: Out<i32>) {
        let mut host = [0_u8; MAX_PROCESSOR_NAME as usize];
        // SAFETY: It writes no more than it is told. Unlike reading a file, this leaves a checked rank's images valid.
        unsafe { libc::gethostname(host.as_mut_ptr().cast(), host.len() - 1) };
        len.set(name.text(MAX_PROCESSOR_NAME, host.split(|&byte| byte == 0).next().unwrap_or_default())?)
    }

    fn MPI_Alloc_mem(size: Aint, info: InfoId, base: AddressOut) {
        super::info::hints(info)?;
        let base = base.0.check()?;
        let len = usize::try_from(size.0).map_err(|_| error!(ERR_ARG, "the size {} is negative", size.0))?;
        // SAFETY: It takes no pointer.
        let ordinary = || unsafe { libc::malloc(len.max(1)).cast() };
        let start = with_backend!(|backend| backend.allocate(len)).unwrap_or_else(ordinary);
        ensure!(!start.is_null(), ERR_NO_MEM, "there is no memory for {len} bytes");
        base.set(Address(start as usize))
    }

    fn MPI_Free_mem(base: Address) {
        if !with_backend!(|backend| backend.free(base.0 as *mut u8)) {
            // SAFETY: The program got it from `MPI_Alloc_mem`, which then got it from `malloc`.
            unsafe { libc::free(base.0 as *mut libc::c_void) };
        }
        Ok(())
    }
}

fn time() -> f64 {
    LIBRARY.call.set(&"MPI_Wtime");
    match LIBRARY.backend.try_borrow_mut().as_deref_mut() {
        Ok(backend::Slot::Other(backend)) => backend.time(),
        _ => backend::clock(),
    }
}

// These do not return an error code, or take no fixed list of arguments.
export!(MPI_Wtime() -> f64 { time() });
export!(MPI_Wtick() -> f64 { 1e-9 });
export!(MPI_Pcontrol(_level: i32) -> i32 { SUCCESS });
export!(MPI_Aint_add(base: i64, displacement: i64) -> i64 { base.wrapping_add(displacement) });
export!(MPI_Aint_diff(first: i64, second: i64) -> i64 { first.wrapping_sub(second) });

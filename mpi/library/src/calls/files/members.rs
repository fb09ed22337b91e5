//! The collectives among a file's members, and what the checker is told of a file's use.

use crate::agent;
use crate::arguments::Arguments;
use crate::buffer::Typed;
use crate::calls::collectives;
use crate::datatype::BasicType;
use crate::error::Result;
use crate::files::{self, File};
use crate::interface::Buffer;
use crate::library::LIBRARY;
use crate::objects::Communicator;
use crate::plan::{Blocks, Plan, Spec};
use rendez_control::FileEvent;
use rendez_model::CollectiveKind;
use rustix::io::Errno;
use std::cell::Cell;
use std::rc::Rc;

/// Whether the members wait for each other in a [`meeting`]. They do in a real run, as in other libraries, and in a
/// simulation of one. MPI does not promise it, so a search tries both ways.
pub(super) fn meetings_synchronise() -> bool {
    agent::get().is_none_or(|agent| agent.launch().timed)
}

/// The collective of a call in which the members need nothing of each other.
pub(super) fn meeting(comm: &Communicator, arguments: Arguments) -> Result<Rc<Plan>> {
    let kind = if meetings_synchronise() { CollectiveKind::Barrier } else { CollectiveKind::Neighbours };
    Plan::new(Spec { arguments, ..Spec::new(LIBRARY.call(), comm, kind) })
}

/// Makes a blocking [`meeting`].
pub(super) fn meet(file: &File, arguments: Arguments) -> Result<()> {
    collectives::run(&meeting(&file.comm, arguments)?)
}

/// Gives each member the two numbers of every member, by rank.
pub(super) fn exchange(comm: &Communicator, own: [u64; 2], arguments: Arguments) -> Result<Vec<[u64; 2]>> {
    let rows = vec![Cell::new(own); comm.members.len() as usize];
    let block =
        |row: &Cell<[u64; 2]>| Typed::new(Buffer::At(row.as_ptr().addr()), 2, BasicType::MPI_UINT64_T.id());
    collectives::run(&Plan::new(Spec {
        inputs: [block(&rows[comm.rank() as usize])?].into(),
        outputs: rows.iter().map(block).collect::<Result<Blocks>>()?,
        in_place: true,
        arguments,
        ..Spec::new(LIBRARY.call(), comm, CollectiveKind::Allgather)
    })?)?;
    Ok(rows.into_iter().map(Cell::into_inner).collect())
}

/// The outcome of a system call that each member has made: the first failure, or else the first member's number.
pub(super) fn agree(
    comm: &Communicator,
    own: rustix::io::Result<u64>,
    arguments: Arguments,
) -> Result<rustix::io::Result<u64>> {
    let own = own.map_or_else(|errno| [errno.raw_os_error() as u64, 0], |number| [0, number]);
    let all = exchange(comm, own, arguments)?;
    let failed = all.iter().map(|&[errno, _]| errno).find(|&errno| errno != 0);
    Ok(failed.map_or(Ok(all[0][1]), |errno| Err(Errno::from_raw_os_error(errno as i32))))
}

/// Has the first member do something to the file once all have entered the call, and before any leaves it.
pub(super) fn by_first(
    file: &File,
    arguments: Arguments,
    action: impl FnOnce() -> rustix::io::Result<u64>,
) -> Result<u64> {
    let barrier = Spec { arguments, ..Spec::new(LIBRARY.call(), &file.comm, CollectiveKind::Barrier) };
    collectives::run(&Plan::new(barrier)?)?;
    let own = if file.comm.rank() == 0 { action() } else { Ok(0) };
    agree(&file.comm, own, None)?.map_err(|errno| file.storage.failure(errno))
}

/// Tells the checker, if there is one, what this rank is about to do with a file.
pub(super) fn announce(event: impl FnOnce() -> FileEvent) {
    if agent::get().is_some() {
        let event = event();
        with_backend!(|backend| backend.use_file(event));
    }
}

/// Tells the checker that this thread has just used a file pointer, if the rank's other threads could have gone first.
pub(super) fn announce_pointer_use(file: &File) {
    if agent::get().is_some_and(|agent| agent.schedules_threads()) {
        announce(|| FileEvent::PointerUsed(file.comm.context.get()));
    }
}

/// Reports a call that MPI allows only when all of the rank's accesses through the handle are complete.
pub(super) fn expect_no_pending_access(file: &File) {
    if file.pending_accesses.get() > 0 {
        files::report_misuse("a non-blocking or split access to the file is not complete");
    }
}

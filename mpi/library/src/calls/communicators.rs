//! Looking at, naming and freeing communicators.

use crate::error::Result;
use crate::interface::*;
use crate::library::LIBRARY;
use crate::objects::{Communicator, Hints};
use std::rc::Rc;

#[inline(always)]
pub(crate) fn size(comm: CommId, size: Out<u32>) -> Result<()> {
    size.set(comm.get()?.group.len())
}

#[inline(always)]
pub(crate) fn rank(comm: CommId, rank: Out<u32>) -> Result<()> {
    rank.set(comm.get()?.rank())
}

pub(crate) fn group(comm: CommId, group: Out<GroupId>) -> Result<()> {
    super::groups::publish(comm.get()?.group.clone(), group)
}

pub(crate) fn test_inter(comm: CommId, flag: Out<bool>) -> Result<()> {
    flag.set(comm.get()?.is_inter())
}

pub(crate) fn remote_size(comm: CommId, size: Out<u32>) -> Result<()> {
    comm.get()?.require_inter()?;
    size.set(comm.get()?.peers.len())
}

pub(crate) fn remote_group(comm: CommId, group: Out<GroupId>) -> Result<()> {
    comm.get()?.require_inter()?;
    super::groups::publish(comm.get()?.peers.clone(), group)
}

pub(crate) fn compare(first: CommId, second: CommId, result: Out<Comparison>) -> Result<()> {
    let (first, second) = (first.get()?, second.get()?);
    let groups = first.group.compare(&second.group).max(first.peers.compare(&second.peers));
    result.set(if Rc::ptr_eq(&first, &second) {
        Comparison::Identical
    } else {
        groups.max(Comparison::Congruent)
    })
}

pub(crate) fn free(comm: InOut<CommId>) -> Result<()> {
    let (handle, call) = (comm.get()?, LIBRARY.call.get());
    let freed = LIBRARY.comms.get_made(handle)?;
    freed.attributes.clear(Holder::Communicator(handle)).map_err(|error| error.on(Some(freed.clone())))?;
    // The attributes' callbacks may have made calls of their own.
    LIBRARY.call.set(call);
    with_backend!(|backend| backend.empty_collective(&freed))?;
    if freed.is_defined.get() {
        with_backend!(|backend| backend.define(freed.context.get(), None));
    }
    LIBRARY.comms.remove(handle)?;
    comm.set(CommId::NULL)
}

pub(crate) fn disconnect(comm: InOut<CommId>) -> Result<()> {
    let disconnected = comm.get()?.get()?;
    free(comm)?;
    if let Some(session) = disconnected.group.session() {
        session.disconnect(&disconnected);
    }
    Ok(())
}

pub(crate) fn get_parent(parent: Out<CommId>) -> Result<()> {
    parent.set(CommId::NULL)
}

pub(crate) fn set_name(comm: CommId, name: In<u8>) -> Result<()> {
    comm.get()?.name.replace(name.text()?.trim_ascii_end().into());
    Ok(())
}

pub(crate) fn get_name(comm: CommId, name: Out<u8>, len: Out<usize>, room: usize) -> Result<()> {
    len.set(name.text(room, &comm.get()?.name.borrow())?)
}

/// Replaces a communicator's hints.
pub(super) fn set_hints(comm: &Communicator, hints: Hints) {
    if (comm.hints.replace(hints) ^ hints).contains(Hints::ALLOW_OVERTAKING) {
        let allow = hints.contains(Hints::ALLOW_OVERTAKING);
        with_backend!(|backend| backend.allow_overtaking(comm.context.get(), allow));
    }
}

pub(crate) fn set_info(comm: CommId, info: InfoId) -> Result<()> {
    let comm = comm.get()?;
    let hints = super::info::hints(info, comm.hints.get())?;
    with_backend!(|backend| backend.empty_collective(&comm))?;
    set_hints(&comm, hints);
    Ok(())
}

pub(crate) fn get_info(comm: CommId, used: Out<InfoId>) -> Result<()> {
    let hints = comm.get()?.hints.get();
    let asserted = Hints::KEYS.into_iter().filter(|&(_, hint)| hints.contains(hint));
    super::info::publish(LIBRARY.call(), asserted.map(|(key, _)| (key.into(), "true".into())).collect(), used)
}

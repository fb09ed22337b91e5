//! Looking at, naming and freeing communicators.

use crate::abi::*;
use crate::error::Result;
use crate::library::LIBRARY;
use crate::objects::Info;
use std::cell::RefCell;
use std::rc::Rc;

pub(super) fn set_name(name: &RefCell<Vec<u8>>, text: In<u8>) -> Result<()> {
    name.replace(text.text()?.trim_ascii_end().into());
    Ok(())
}

calls! {
    fn MPI_Comm_size(comm: CommId, size: Out<i32>) {
        size.set(comm.get()?.group.len() as i32)
    }

    fn MPI_Comm_rank(comm: CommId, rank: Out<i32>) {
        rank.set(comm.get()?.rank() as i32)
    }

    fn MPI_Comm_group(comm: CommId, group: Out<GroupId>) {
        super::groups::publish(comm.get()?.group.clone(), group)
    }

    fn MPI_Comm_test_inter(comm: CommId, flag: Out<i32>) {
        flag.flag(comm.get()?.is_inter())
    }

    fn MPI_Comm_remote_size(comm: CommId, size: Out<i32>) {
        comm.get()?.require_inter()?;
        size.set(comm.get()?.peers.len() as i32)
    }

    fn MPI_Comm_remote_group(comm: CommId, group: Out<GroupId>) {
        comm.get()?.require_inter()?;
        super::groups::publish(comm.get()?.peers.clone(), group)
    }

    fn MPI_Comm_compare(comm1: CommId, comm2: CommId, result: Out<i32>) {
        let (first, second) = (comm1.get()?, comm2.get()?);
        let groups = first.group.compare(&second.group).max(first.peers.compare(&second.peers));
        result.set(if Rc::ptr_eq(&first, &second) { IDENT } else { groups.max(CONGRUENT) })
    }

    fn MPI_Comm_free | MPI_Comm_disconnect(comm: Out<CommId>) {
        let handle = comm.get()?.0;
        let freed = LIBRARY.comms.get_made(handle)?;
        freed.attributes.clear(handle).map_err(|error| error.on(Some(freed.clone())))?;
        with_backend!(|backend| backend.leave(&freed))?;
        LIBRARY.comms.remove(handle).and_then(|()| comm.set(COMM_NULL))
    }

    fn MPI_Comm_get_parent(parent: Out<CommId>) {
        parent.set(COMM_NULL)
    }

    fn MPI_Comm_set_name(comm: CommId, name: In<u8>) {
        set_name(&comm.get()?.name, name)
    }

    fn MPI_Comm_get_name(comm: CommId, name: Out<u8>, len: Out<i32>) {
        len.set(name.text(MAX_OBJECT_NAME, &comm.get()?.name.borrow())?)
    }

    fn MPI_Comm_set_info(comm: CommId, info: InfoId) {
        comm.get().and_then(|_| super::info::hints(info))
    }

    fn MPI_Comm_get_info(comm: CommId, info_used: Out<InfoId>) {
        comm.get().and_then(|_| super::info::publish(Info::default(), info_used))
    }
}

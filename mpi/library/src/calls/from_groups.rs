//! Making communicators from groups alone, as a program that uses sessions does.

use super::creation::{self, Settings};
use super::{info, integers};
use crate::error::Result;
use crate::interface::*;
use crate::objects::{Communicator, Handler, Hints};

/// Runs the `body` of a call on a stand-in for the group, with the hints and the tag. The call's errors go to the
/// handler that its new communicator is to have. An empty group gives no communicator.
fn among(
    group: GroupId,
    (tag, tag_bytes_max): (In<u8>, usize),
    info: InfoId,
    handler: HandlerId,
    out: Out<CommId>,
    body: impl FnOnce(&Communicator, Hints, &[u8]) -> Result<()>,
) -> Result<()> {
    let handler = Handler::for_communicator(handler)?;
    let make = || {
        let (group, tag, hints) = (group.get()?, tag.text()?, info::hints(info, Hints::empty())?);
        ensure!(tag.len() <= tag_bytes_max, ERR_ARG, "a string tag has at most {tag_bytes_max} bytes");
        if group.len() == 0 {
            return out.set(CommId::NULL);
        }
        ensure!(group.own.is_some(), ERR_GROUP, "this process is not in the group");
        body(&Communicator::of_group(group, &tag, handler.clone()), hints, &tag)
    };
    make().map_err(|error| error.to(handler.action.clone().on_communicator(CommId::NULL)))
}

pub(crate) fn comm_create(
    group: GroupId,
    tag: In<u8>,
    info: InfoId,
    handler: HandlerId,
    out: Out<CommId>,
    tag_bytes_max: usize,
) -> Result<()> {
    among(group, (tag, tag_bytes_max), info, handler, out, |comm, hints, _| {
        creation::create_with(comm, comm.group.clone(), Settings { hints, ..Settings::default() }, out)
    })
}

/// Only the local leader looks at the remote group and its leader.
pub(crate) fn intercomm_create(
    local_group: GroupId,
    local_leader: i32,
    remote_group: GroupId,
    remote_leader: i32,
    tag: In<u8>,
    info: InfoId,
    handler: HandlerId,
    out: Out<CommId>,
    tag_bytes_max: usize,
) -> Result<()> {
    let local_group = if remote_group == GroupId::EMPTY { remote_group } else { local_group };
    among(local_group, (tag, tag_bytes_max), info, handler, out, |comm, hints, tag| {
        creation::join_groups(comm, local_leader, hints, out, |ours, theirs| {
            let remote = remote_group.get()?;
            let is_apart = remote.ranks().iter().all(|&rank| comm.group.place(rank).is_none());
            ensure!(is_apart, ERR_GROUP, "the two groups are not apart");
            let mut leaders = vec![comm.world_rank(), remote.at(remote_leader)?];
            leaders.sort();
            let bridge =
                Communicator::of_group(comm.group.derive(leaders), tag, comm.handler.borrow().clone());
            let other = 1 - bridge.rank();
            let taken = integers::shift(&bridge, ours, other, theirs.len(), other)?;
            let ranks = taken[2..].iter().take(taken[1] as usize).map(|&rank| rank as u32);
            let agrees = ranks.eq(remote.ranks().iter().map(|rank| rank.0));
            ensure!(
                agrees,
                ERR_GROUP,
                "the remote group is not the one that the remote leader has given as its own"
            );
            theirs.iter().zip(taken).for_each(|(cell, number)| cell.set(number));
            Ok(())
        })
    })
}

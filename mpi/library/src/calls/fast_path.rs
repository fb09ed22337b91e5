//! Fast paths for the commonest calls of a real run: those with a predefined datatype and nothing wrong.
//!
//! Each gives up before it has any effect, and the call then goes the general way, which finds any error. They
//! keep their few values in registers: copying a struct that was just written stalls the processor for longer
//! than the engine takes over a message.

use super::point_to_point::Items;
use crate::backend::{Live, Slot};
use crate::buffer::predefined;
use crate::error::Result;
use crate::interface::*;
use crate::library::LIBRARY;
use crate::objects::Communicator;
use crate::request::{self, Role, State};
use rendez_model::{Pattern, Source, Tag};
use rendez_transports::Region;
use std::rc::Rc;

/// Runs `body` if the buffer and the communicator are valid, and the rank is on real links.
#[inline(always)]
fn with_live<T>(
    Items { buffer, count, datatype }: Items,
    comm: CommId,
    body: impl FnOnce(&mut Live, &Rc<Communicator>, Region) -> Option<T>,
) -> Option<T> {
    let bytes = predefined(buffer, count, datatype)?;
    let Slot::Live(live) = &mut *LIBRARY.backend.borrow_mut() else { return None };
    LIBRARY.comms.with(
        comm,
        #[inline(always)]
        |comm| body(live, comm, bytes),
    )
}

#[inline(always)]
fn pattern(comm: &Communicator, source: Peer, tag: TagPattern) -> Option<Pattern> {
    let from = match source {
        Peer::Rank(rank) => Source::Rank(*comm.peers.ranks().get(rank as usize)?),
        Peer::Any if comm.is_defined.get() => Source::Any,
        Peer::Any | Peer::Null => return None,
    };
    let tag = if let TagPattern::Exactly(tag) = tag { Some(Tag(tag.try_into().ok()?)) } else { None };
    Some(Pattern { from, comm: comm.context.get(), tag })
}

/// Makes a whole standard send.
#[inline(always)]
pub(super) fn send(items: Items, dest: Peer, tag: i32, comm: CommId) -> bool {
    let sent = with_live(
        items,
        comm,
        #[inline(always)]
        |live, comm, bytes| send_now(live, comm, bytes, dest, tag),
    );
    sent.is_some()
}

#[inline(always)]
fn send_now(live: &mut Live, comm: &Communicator, bytes: Region, dest: Peer, tag: i32) -> Option<()> {
    let Peer::Rank(dest) = dest else { return None };
    let (to, tag) = (*comm.peers.ranks().get(dest as usize)?, Tag(tag.try_into().ok()?));
    live.send_now(to, comm.context.get(), tag, bytes).then_some(())
}

/// The sending half of an `MPI_Sendrecv`.
pub(super) struct SendFirst {
    pub items: Items,
    pub dest: Peer,
    pub tag: i32,
}

/// Makes a blocking receive, after a whole send if one is given.
#[inline(always)]
pub(super) fn receive(
    send: Option<SendFirst>,
    items: Items,
    source: Peer,
    tag: TagPattern,
    comm: CommId,
    out: StatusOut,
) -> Option<Result<()>> {
    with_live(
        items,
        comm,
        #[inline(always)]
        |live, comm, bytes| {
            let pattern = pattern(comm, source, tag).filter(|_| out.is_given())?;
            if let Some(SendFirst { items: Items { buffer, count, datatype }, dest, tag }) = send {
                send_now(live, comm, predefined(buffer, count, datatype)?, dest, tag)?;
            }
            let (message, room) = (live.receive_now(pattern, bytes), bytes.len() as u64);
            let status = comm.status(Some(&message), room);
            out.put(0, &status);
            Some(if message.size <= room {
                Ok(())
            } else {
                Err(request::truncated(status.source, message.size, room))
            })
        },
    )
}

#[inline(always)]
pub(super) fn start_receive(
    items: Items,
    source: Peer,
    tag: TagPattern,
    comm: CommId,
    out: Out<RequestId>,
) -> bool {
    let started = with_live(
        items,
        comm,
        #[inline(always)]
        |live, comm, bytes| {
            let (pattern, out) = (pattern(comm, source, tag)?, out.check().ok()?);
            let request = LIBRARY.requests.reserve().ok()?;
            LIBRARY.requests.set(
                request,
                State::Active,
                Role::Receive(bytes.len() as u64),
                Some(comm.clone()),
            );
            live.post(request, pattern, bytes);
            out.set(request::handle(request)).ok()
        },
    );
    started.is_some()
}

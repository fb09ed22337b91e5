//! What a monitor remembers of messages, requests and the call in progress.

use super::queue::{Key, Keyed};
use super::{Monitor, Unstored};
use crate::{Comm, Envelope, ProbeCall, Quorum, Rank, Request, Site, Status, Tag};
use serde::{Deserialize, Serialize};

/// How many sends have gone each way between this rank and a peer. Both wrap.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts {
    pub sent: u32,
    pub announced: u32,
}

/// A message to this rank, as its sender announced it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Message {
    pub envelope: Envelope,
    pub ordinal: u32,
    pub value: i64,
    /// The sender's request, while it must not complete.
    pub synchronous: Option<Request>,
    /// Whether the overtaking hint frees it from the rules of order.
    pub exempt: bool,
    /// Whether a wildcard probe has reported it, so that it is no longer new. Only for bypasses.
    pub probed: bool,
    pub site: Unstored<Site>,
}

impl Keyed<2> for Message {
    #[inline]
    fn keys(&self) -> [Key; 2] {
        let [exact, any_tag, ..] = Key::accepting(&self.envelope);
        [exact, any_tag]
    }
}

/// A receive that has no message yet.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Posted {
    pub request: Request,
    pub key: Key,
    pub room: u64,
    pub exempt: bool,
    /// Its place in the outcome.
    pub place: u32,
}

impl Keyed<1> for Posted {
    #[inline]
    fn keys(&self) -> [Key; 1] {
        [self.key]
    }
}

/// How far a request has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[repr(u8)]
pub(super) enum Phase {
    #[default]
    Free,
    /// Free, but a matched probe of `MPI_PROC_NULL` named it, so its matched receive is legal.
    ClaimedNothing,
    /// A send or a receive with `MPI_PROC_NULL`.
    Null,
    Sending {
        to: Rank,
        ordinal: u32,
        /// Whether it is synchronous and its receive has not started.
        awaits_receive: bool,
        what: Unstored<(Comm, Tag, u64)>,
    },
    /// In this slot of the posted queue.
    Posted(#[serde(skip)] u32),
    /// A matched probe has set this message aside.
    Claimed(Message),
    Receiving(Message),
    Joined {
        runs_schedule: bool,
    },
    /// A detach, which may wait for buffered sends.
    Detaching,
    /// The engine is done, and the program has yet to be told.
    Complete {
        status: Status,
        probed: bool,
    },
}

impl Phase {
    #[inline]
    pub fn is_free(&self) -> bool {
        matches!(self, Phase::Free | Phase::ClaimedNothing)
    }
}

/// What is known of one request number.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct RequestRecord {
    pub phase: Phase,
    /// Whether the program has asked to cancel it, and it is not complete.
    pub cancelling: bool,
    /// Set only while a call's list is searched for repeats.
    #[serde(skip)]
    pub listed: bool,
    pub site: Unstored<Site>,
}

/// What a call waits or looks for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[repr(u8)]
pub(super) enum Awaited {
    Nothing,
    Requests { quorum: Quorum, blocking: bool },
    Message(ProbeCall),
    Signal(u32),
    Finished,
}

impl Monitor {
    /// The phase of any request number, even one that was never used.
    #[inline]
    pub(super) fn phase(&self, request: Request) -> &Phase {
        self.requests.get(request.index()).map_or(&Phase::Free, |open| &open.phase)
    }

    /// The record of a request number below [`crate::REQUESTS_MAX`].
    #[inline(always)]
    pub(super) fn record_mut(&mut self, request: Request) -> &mut RequestRecord {
        if self.requests.len() <= request.index() {
            self.make_room(request);
        }
        &mut self.requests[request.index()]
    }

    #[cold]
    fn make_room(&mut self, request: Request) {
        self.requests.resize(request.index() + 1, RequestRecord::default());
    }

    /// Where a request was started.
    pub(super) fn start_site(&self, request: Request) -> Option<Site> {
        self.requests.get(request.index())?.site.0
    }

    /// Every message to this rank that no receive has finished with.
    pub(super) fn outstanding(&self) -> impl Iterator<Item = &Message> {
        let taken = self.requests.iter().filter_map(|open| match &open.phase {
            Phase::Claimed(message) | Phase::Receiving(message) => Some(message),
            _ => None,
        });
        self.unmatched.iter().map(|(_, message)| message).chain(taken)
    }
}

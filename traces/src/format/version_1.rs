//! Reads what version 1 lays out differently: the call of a barrier, a broadcast or an allreduce, and the ending.
//!
//! Each enum here has the variants of its namesake in version 1, in their order, as far as the one that leads to a
//! collective. Any other record fails to decode as these, and has the layout of the current version.

use super::{Ending, Record};
use rendez_model::{self as model, CollectiveKind, Comm, Execution, Group, Rank, Reduction, Request, Site};
use serde::Deserialize;
use std::borrow::Cow;

/// Version 1 has a caveat where the current one has [`Ending::waits_guessed`].
pub(super) fn migrate_ending(ending: Ending) -> Ending {
    let is_guess = |caveat: &String| caveat.starts_with("the library gave several sends one handle");
    Ending { waits_guessed: ending.caveats.iter().any(is_guess), ..ending }
}

#[derive(Deserialize)]
pub(super) enum CollectiveRecord {
    Event(Event),
}

#[derive(Deserialize)]
pub(super) enum Event {
    Called(Call, Site),
}

#[derive(Deserialize)]
pub(super) enum Call {
    Start(Operation),
    Block(Operation),
}

#[derive(Deserialize)]
pub(super) enum Operation {
    Send(Unchanged),
    Recv(Unchanged),
    RecvClaimed(Unchanged),
    Collective(CollectiveCall),
}

#[derive(Deserialize)]
pub(super) enum Unchanged {}

/// Every rank of the job was a member.
#[derive(Deserialize)]
pub(super) struct CollectiveCall {
    request: Request,
    comm: Comm,
    kind: Collective,
    value: i64,
}

#[derive(Deserialize)]
enum Collective {
    Barrier,
    Bcast { root: Rank, size: u64 },
    Allreduce { op: Reduction, size: u64 },
}

/// A line of the JSON Lines form that has such a record.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum CollectiveLine {
    Entry { rank: Rank, at_ns: u64, record: CollectiveRecord },
}

impl CollectiveRecord {
    /// The same record in the current version, for a job of so many ranks.
    pub fn migrate(self, ranks: u32) -> Record<'static> {
        let CollectiveRecord::Event(Event::Called(call, site)) = self;
        let blocking = matches!(call, Call::Block(_));
        let (Call::Start(Operation::Collective(call)) | Call::Block(Operation::Collective(call))) = call;
        let CollectiveCall { request, comm, kind, value } = call;
        let (kind, root, op, size) = match kind {
            Collective::Barrier => (CollectiveKind::Barrier, None, None, 0),
            Collective::Bcast { root, size } => (CollectiveKind::Bcast, Some(root.0), None, size),
            Collective::Allreduce { op, size } => (CollectiveKind::Allreduce, None, Some(op), size),
        };
        let collective =
            model::Collective { root, op, ..model::Collective::new(kind, comm, Group::world(ranks)) };
        let (collective, execution) = (collective.with_equal_blocks(size).into(), Execution::Schedule);
        let call = model::CollectiveCall { request, blocking, value, execution, collective };
        Record::Event(model::Event::Called(model::Call::Collective(Cow::Owned(call)), site))
    }
}

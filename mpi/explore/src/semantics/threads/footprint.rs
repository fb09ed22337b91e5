//! Which steps of two threads of one rank are *dependent*, so that their order can matter.

use crate::ranks::Entry;
use crate::semantics::Learnt;
use rendez_control::{FileEvent, LockUse, Query};
use rendez_model::{Call, Comm, Operation, Pattern, Rank, Source, Tag};
use smallvec::SmallVec;

/// One thing that a step does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Effect {
    Send {
        to: Rank,
        comm: Comm,
        tag: Tag,
    },
    /// It posts a receive, or claims a message.
    Take(Pattern),
    Probe(Pattern),
    Collective {
        comm: Comm,
        series: u32,
    },
    Lock(LockUse),
    /// It reads or moves a file pointer of the handle that has this context.
    FilePointer(Comm),
    /// It runs code that may use any lock or file pointer.
    UnknownCode,
}

/// All that a step does which another thread's could depend on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Footprint(SmallVec<[Effect; 2]>);

fn overlap(one: &Pattern, other: &Pattern) -> bool {
    one.comm == other.comm
        && (one.from == other.from || one.from == Source::Any || other.from == Source::Any)
        && one.tag.zip(other.tag).is_none_or(|(one, other)| one == other)
}

impl Effect {
    fn depends_on(self, other: Effect, learnt: &Learnt) -> bool {
        use Effect::*;
        match (self, other) {
            // Only a receive of any tag can tell in which order messages with different tags were sent.
            (Send { to, comm, tag }, Send { to: other_to, comm: other_comm, tag: other_tag }) => {
                (to, comm) == (other_to, other_comm)
                    && (tag == other_tag || learnt.takes_any_tag.contains(&(to, comm)))
            }
            (Take(one), Take(other) | Probe(other)) | (Probe(one), Take(other)) => overlap(&one, &other),
            (Collective { .. }, Collective { .. }) | (FilePointer(_), FilePointer(_)) => self == other,
            (Lock(one), Lock(other)) => one.competes_with(&other),
            (UnknownCode, Lock(_) | FilePointer(_)) | (Lock(_) | FilePointer(_), UnknownCode) => true,
            _ => false,
        }
    }
}

impl Footprint {
    /// Of making a call. A probe has no effect until it returns.
    pub fn of_call(entry: &Entry) -> Footprint {
        let effect = |operation| match operation {
            Operation::Send(send) => Some(Effect::Send { to: send.to?, comm: send.comm, tag: send.tag }),
            Operation::Recv(receive) if receive.pattern.from != Source::Null => {
                Some(Effect::Take(receive.pattern))
            }
            _ => None,
        };
        Footprint(match entry.call() {
            Some(Call::Collective(call)) => {
                [Effect::Collective { comm: call.collective.comm, series: call.collective.series }]
                    .into_iter()
                    .collect()
            }
            call => call.into_iter().flat_map(Call::operations).filter_map(effect).collect(),
        })
    }

    /// Of a call's result.
    pub fn of_result(entry: &Entry) -> Footprint {
        let Some(Call::Probe(probe)) = entry.call() else { return Footprint::default() };
        let effect = if probe.claim.is_some() { Effect::Take } else { Effect::Probe };
        Footprint([effect(probe.pattern)].into_iter().collect())
    }

    /// Of the program's code, up to this query.
    pub fn of_code_before(entry: &Entry) -> Footprint {
        let locks = entry.turn.iter().flat_map(|turn| &turn.locks).copied().map(Effect::Lock);
        let pointer = match entry.query {
            Query::File(FileEvent::PointerUsed(context)) => Some(Effect::FilePointer(context)),
            _ => None,
        };
        Footprint(locks.chain(pointer).collect())
    }

    /// Of code that has not been run.
    pub fn of_unknown_code() -> Footprint {
        Footprint([Effect::UnknownCode].into_iter().collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn depends_on(&self, other: &Footprint, learnt: &Learnt) -> bool {
        self.0.iter().any(|one| other.0.iter().any(|&other| one.depends_on(other, learnt)))
    }
}

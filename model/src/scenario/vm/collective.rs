//! Calls of collectives, and the values that they gather.

use super::call::{payload, refuse, size};
use super::{Ran, memory::Memory};
use crate::scenario::FIRST_SPLIT_COMM;
use crate::scenario::builtins::{REDUCTIONS, Verb};
use crate::scenario::code::{CallOp, Code};
use crate::{
    Call, Collective, CollectiveCall, CollectiveKind, CollectiveNames, Comm, Execution, Group,
    MESSAGE_BYTES_MAX, Reduction, Reply, Request, units,
};
use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

/// How many different calls a rank keeps for reuse.
const RECENT_MAX: usize = 4;

/// What a rank needs only once it has called a collective.
#[derive(Clone, Debug, Default)]
pub struct CollectiveState {
    /// The members of the communicators that `split` has given this rank. This alone is stored.
    pub communicators: BTreeMap<Comm, Group>,
    /// The values that the requests of the current reply gathered. It is empty whenever the rank pauses.
    pub results: BTreeMap<Request, Vec<i64>>,
    /// The last few different calls, oldest first, so that a loop of collectives allocates nothing.
    recent: Vec<(Arguments, CollectiveCall)>,
}

impl CollectiveState {
    /// Replaces the communicators with those of a stored state, in which a number may stand for other members.
    pub fn restore(&mut self, communicators: BTreeMap<Comm, Group>) {
        if self.communicators != communicators {
            self.recent.retain(|(arguments, _)| arguments.comm < FIRST_SPLIT_COMM);
            self.communicators = communicators;
        }
    }

    pub fn prefetch(&self) {
        crate::prefetch(&self.recent[..]);
    }
}

/// The arguments that decide a call's [`Collective`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Arguments {
    kind: CollectiveKind,
    is_split: bool,
    comm: Comm,
    root: Option<u32>,
    op: Option<Reduction>,
    block_len: u64,
}

impl Arguments {
    #[cold]
    fn describe(self, code: &Code, members: Group) -> Ran<Collective> {
        let Arguments { kind, is_split, comm, root, op, block_len } = self;
        let block_max = MESSAGE_BYTES_MAX / u64::from(members.len());
        if (kind.gathers() || kind.scatters()) && block_len > block_max {
            let (count, max) = (members.len(), units::format_count(block_max));
            return Err(refuse(
                "size",
                block_len as i64,
                &format!("each of {count} blocks can have at most {max}"),
            ));
        }
        // A split is an allgather, and only their names keep the two from matching.
        let names = (code.job_splits && kind == CollectiveKind::Allgather).then(|| {
            let function = if is_split { "MPI_Comm_split" } else { "MPI_Allgather" }.into();
            Box::new(CollectiveNames { function, ..CollectiveNames::default() })
        });
        Ok(Collective { root, op, names, ..Collective::new(kind, comm, members) }
            .with_equal_blocks(block_len))
    }
}

impl Memory {
    /// A collective's call, or the allgather of a `split`.
    pub(super) fn collective(&mut self, code: &Code, op: &CallOp) -> Ran<Call<'_>> {
        let (last, others) = op.arguments.split_last().expect("`comm` is a collective's last argument");
        let communicator = self.communicator(code, op, self.get(*last))?;
        let mut others = others.iter().map(|&operand| self.get(operand));
        let mut next = || others.next().expect("a call has an operand for each parameter");
        let kind = if let Verb::Collective(kind) = op.kind.verb { kind } else { CollectiveKind::Allgather };
        let is_split = op.kind.verb == Verb::Split;
        let mut arguments =
            Arguments { kind, is_split, comm: communicator.comm, root: None, op: None, block_len: 8 };
        let value = match kind {
            _ if is_split => self.contribution(next(), next())?,
            CollectiveKind::Barrier => 0,
            _ => {
                arguments.root = kind.has_root().then(|| communicator.place("root", next())).transpose()?;
                let value = first_value(next(), if kind.scatters() { communicator.size } else { 1 })?;
                arguments.op = kind.reduces().then(|| REDUCTIONS[next() as usize].1);
                arguments.block_len = block_len(next())?;
                value
            }
        };
        let recent = self.collectives.as_ref().map_or(&[][..], |state| &state.recent);
        let index = match recent.iter().position(|(known, _)| *known == arguments) {
            Some(index) => index,
            None => self.remember(arguments, arguments.describe(code, communicator.group())?),
        };
        let request = self.request(op)?;
        let (_, call) = &mut self.collectives.get_or_insert_default().recent[index];
        (call.request, call.blocking, call.value) = (request, op.kind.blocking, value);
        Ok(Call::Collective(Cow::Borrowed(call)))
    }

    /// Adds a call to the recent ones, and gives its position.
    #[cold]
    fn remember(&mut self, arguments: Arguments, collective: Collective) -> usize {
        let recent = &mut self.collectives.get_or_insert_default().recent;
        if recent.len() == RECENT_MAX {
            recent.remove(0);
        }
        let (collective, execution) = (Arc::new(collective), Execution::Schedule);
        // Most ranks of a large job only ever make one call.
        recent.reserve_exact(1);
        recent.push((
            arguments,
            CollectiveCall { request: Request::NULL, blocking: true, value: 0, execution, collective },
        ));
        recent.len() - 1
    }

    /// The values that a request of the current reply gathered, by rank.
    #[inline]
    pub(super) fn results_of(&self, request: Request) -> &[i64] {
        self.collectives.as_ref().and_then(|state| state.results.get(&request)).map_or(&[], Vec::as_slice)
    }

    /// The values that the one request of a reply gathered.
    pub(super) fn gathered(&self, reply: &Reply<'_>) -> &[i64] {
        let Reply::Done(completed) = reply else { return &[] };
        completed.last().map_or(&[], |done| self.results_of(done.request))
    }
}

/// The value in the first of so many blocks, each of which holds one more than the one before.
#[inline]
fn first_value(value: i64, blocks: u32) -> Ran<i64> {
    match value.checked_add(i64::from(blocks) - 1) {
        Some(_) => payload(value, 8),
        None => Err(refuse(
            "value",
            value,
            &format!("the last of {blocks} blocks would overflow a 64-bit integer"),
        )),
    }
}

#[inline]
fn block_len(value: i64) -> Ran<u64> {
    if value < 8 {
        Err(refuse("size", value, "a collective carries at least 8 bytes"))
    } else {
        size("size", value)
    }
}

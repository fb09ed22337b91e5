//! Collectives: one description for every kind, on any communicator.
//!
//! `flow` has MPI's definition of who gives what to whom. The engine's schedules, which get the data there, do not
//! use it, so the monitor can judge them by it.

mod blocks;
mod flow;
mod names;

pub use blocks::Blocks;
pub use flow::Edge;
pub use names::{CollectiveNames, CommonArgument};

use crate::{Comm, Group, Request};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::sync::Arc;

/// How data moves in a collective. Each kind says which blocks of input and output a member has.
///
/// Traces store a kind by its position, so a new one goes at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum CollectiveKind {
    /// No blocks. No member leaves before all of its peers have entered.
    Barrier,
    /// One input at the root, and one output elsewhere.
    Bcast,
    /// One input, and one output at the root.
    Reduce,
    /// One input and one output.
    Allreduce,
    /// One input, and at the root an output for each peer.
    Gather,
    /// At the root an input for each peer, and one output.
    Scatter,
    /// One input, and an output for each peer.
    Allgather,
    /// An input and an output for each peer.
    Alltoall,
    /// One input and one output.
    Scan,
    /// One input and one output, which the first member leaves alone.
    Exscan,
    /// An input for each peer, and one output.
    ReduceScatter,
    /// The blocks that [`Collective::neighbours`] names.
    Neighbours,
}

impl CollectiveKind {
    /// Whether one member is special.
    #[inline]
    pub fn has_root(self) -> bool {
        matches!(self, Self::Bcast | Self::Reduce | Self::Gather | Self::Scatter)
    }

    /// Whether its output combines the inputs by an operation.
    #[inline]
    pub fn reduces(self) -> bool {
        matches!(self, Self::Reduce | Self::Allreduce | Self::Scan | Self::Exscan | Self::ReduceScatter)
    }

    /// Whether a member can have an output for each of several peers.
    #[inline]
    pub fn gathers(self) -> bool {
        matches!(self, Self::Gather | Self::Allgather | Self::Alltoall | Self::Neighbours)
    }

    /// Whether a member can have an input for each peer.
    #[inline]
    pub fn scatters(self) -> bool {
        matches!(self, Self::Scatter | Self::Alltoall | Self::ReduceScatter)
    }

    /// Its name in a sentence, without an article.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Barrier => "barrier",
            Self::Bcast => "broadcast",
            Self::Reduce => "reduce",
            Self::Allreduce => "allreduce",
            Self::Gather => "gather",
            Self::Scatter => "scatter",
            Self::Allgather => "allgather",
            Self::Alltoall => "alltoall",
            Self::Scan => "scan",
            Self::Exscan => "exclusive scan",
            Self::ReduceScatter => "reduce-scatter",
            Self::Neighbours => "exchange with neighbours",
        }
    }
}

/// How a reduction combines two values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Reduction {
    /// Their wrapping sum.
    Sum,
    /// The smaller.
    Min,
    /// The larger.
    Max,
    /// An operation that only the program can apply to its bytes.
    Other {
        /// Whether it may take its operands in any order.
        commutes: bool,
    },
}

impl Reduction {
    /// Combines two values. An [`Other`](Reduction::Other) operation is stood in for by one with the same laws.
    pub fn apply(self, first: i64, second: i64) -> i64 {
        match self {
            Reduction::Sum | Reduction::Other { commutes: true } => first.wrapping_add(second),
            Reduction::Min => first.min(second),
            Reduction::Max => first.max(second),
            // A product in which an odd value negates all that follows it: associative, but not commutative.
            Reduction::Other { commutes: false } if first % 2 == 0 => first.wrapping_add(second),
            Reduction::Other { commutes: false } => first.wrapping_sub(second),
        }
    }

    /// Whether it may take its operands in any order.
    #[inline]
    pub fn commutes(self) -> bool {
        self != Reduction::Other { commutes: false }
    }
}

/// A member's neighbours in a topology. Between two members, blocks match in the order of these lists.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Neighbours {
    /// Each destination, with its block of input.
    pub destinations: Vec<Edge>,
    /// Each source, with its block of output.
    pub sources: Vec<Edge>,
}

/// One member's arguments of a collective. Members are named by their places in [`Collective::members`].
///
/// The member's buffer, as the engine and its drivers see it, is its inputs followed by its outputs: see
/// [`Collective::input`] and [`Collective::output`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Collective {
    /// How data moves.
    pub kind: CollectiveKind,
    /// The communicator.
    pub comm: Comm,
    /// Members must start the collectives of one series in one order. It is 0 but for those that have an order
    /// of their own, as a persistent one has, and is below [`Collective::SERIES_END`].
    pub series: u32,
    /// Who takes part: both groups of an intercommunicator, in one order for all.
    pub members: Group,
    /// Those with whom this member trades data: all of them, or the other group of an intercommunicator.
    pub peers: Range<u32>,
    /// The root. `None` if there is none, or if this member only stands by in the root's group.
    pub root: Option<u32>,
    /// The operation, if this member has a part in a reduction.
    pub op: Option<Reduction>,
    /// The length of an item, which a reduction cannot split.
    pub item_len: u64,
    /// What this member gives.
    pub inputs: Blocks,
    /// What this member takes.
    pub outputs: Blocks,
    /// Whether the output starts in the program's memory where the input does.
    pub in_place: bool,
    /// In a reduce-scatter between two groups, neither knows the other's shares. So a member has one input,
    /// reduces the other group's whole, and keeps the part that starts at this byte.
    pub share: Option<u64>,
    /// For [`CollectiveKind::Neighbours`]; `None` stands for no neighbours.
    pub neighbours: Option<Box<Neighbours>>,
    /// For a compiled program that is being judged.
    pub names: Option<Box<CollectiveNames>>,
}

impl Collective {
    /// The bound on [`Collective::series`].
    pub const SERIES_END: u32 = 1 << 27;

    /// A collective of one group, with no root, operation or blocks yet.
    pub fn new(kind: CollectiveKind, comm: Comm, members: Group) -> Collective {
        Collective {
            kind,
            comm,
            series: 0,
            peers: 0..members.len(),
            members,
            root: None,
            op: None,
            item_len: 8,
            inputs: Blocks::default(),
            outputs: Blocks::default(),
            in_place: false,
            share: None,
            neighbours: None,
            names: None,
        }
    }

    /// Gives it blocks that all have `len` bytes. Every member gets those of the root, so that all make the same
    /// call. A broadcast and an allreduce work in place.
    pub fn with_equal_blocks(self, len: u64) -> Collective {
        let count = |one_for_each| match self.kind {
            CollectiveKind::Barrier => 0,
            _ if one_for_each => self.peers.len() as u32,
            _ => 1,
        };
        Collective {
            inputs: Blocks::equal(count(self.kind.scatters()), len),
            outputs: Blocks::equal(count(self.kind.gathers()), len),
            in_place: matches!(self.kind, CollectiveKind::Bcast | CollectiveKind::Allreduce),
            ..self
        }
    }

    /// Where the outputs start in the member's buffer: over its one input if it works in place.
    #[inline(always)]
    fn outputs_start(&self) -> u64 {
        let len = self.inputs.bytes();
        if self.in_place && self.outputs.bytes() == len { 0 } else { len }
    }

    /// Where a block of input lies in the member's buffer.
    #[inline(always)]
    pub fn input(&self, index: u32) -> Range<u64> {
        self.inputs.range(index)
    }

    /// Where a block of output lies in the member's buffer.
    #[inline(always)]
    pub fn output(&self, index: u32) -> Range<u64> {
        let (start, range) = (self.outputs_start(), self.outputs.range(index));
        start + range.start..start + range.end
    }

    /// The length of the member's buffer.
    #[inline]
    pub fn buffer_len(&self) -> u64 {
        self.outputs_start() + self.outputs.bytes()
    }

    /// Whether every member that it names exists, and every number is within its limit. The members themselves
    /// are judged by [`Group::is_within`].
    #[inline]
    pub fn is_well_formed(&self) -> bool {
        let count = self.members.len();
        let has_neighbours =
            |ends: &Neighbours| ends.sources.iter().chain(&ends.destinations).all(|edge| edge.peer < count);
        let has_share = |start: u64| start.saturating_add(self.outputs.len(0)) <= self.inputs.len(0);
        self.comm <= Comm::MAX
            && self.series < Collective::SERIES_END
            && (self.peers.start < self.peers.end && self.peers.end <= count)
            && self.root.is_none_or(|root| root < count)
            && self.item_len > 0
            && (self.inputs.fit() && self.outputs.fit())
            && self.share.is_none_or(has_share)
            && self.neighbours.as_deref().is_none_or(has_neighbours)
    }
}

/// How a call of a collective is carried out, and what the program is told of it through
/// [`Program::set_results`](crate::Program::set_results).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Execution {
    /// The engine runs its schedule. If the kind [gathers](CollectiveKind::gathers), the program is told the
    /// value in each block that it took.
    #[default]
    Schedule,
    /// The engine runs its schedule, but the program moves its own bytes: it is told the `value` that the source
    /// of each block called with. Only the simulator can do this.
    ScheduleWithSources,
    /// No message is sent. The driver ends the collective in one step, when MPI allows that, and the program is
    /// told the sources' values as above. A search of a program does this, and leaves the schedules to be checked
    /// as protocols.
    OneStep,
}

/// One member's call of a collective.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CollectiveCall {
    /// Names the operation and its buffer. A blocking call has one too.
    pub request: Request,
    /// Whether the call waits for it. MPI does not match one that does with one that does not.
    pub blocking: bool,
    /// The number in the first block of input. Each further block holds one more.
    pub value: i64,
    /// How it is carried out.
    pub execution: Execution,
    /// The arguments, which a program that makes the same call again can share.
    pub collective: Arc<Collective>,
}

impl CollectiveCall {
    /// The number in a block of input.
    #[inline]
    pub fn input_value(&self, index: u32) -> i64 {
        self.value.wrapping_add(index.into())
    }
}

//! Collectives as schedules of sends, receives, copies and reductions.
//!
//! A schedule names ranges of buffers and places among the members, and never touches a byte. The MPI
//! library runs schedules on real memory, and the replay of a recording takes only their messages.

mod flat;
mod pattern;
#[cfg(test)]
mod tests;
mod tree;

pub(crate) use pattern::round;

use std::ops::Range;

/// Which collective. Each says which blocks of input and output a member has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// No blocks.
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
    /// An input for each peer, and one output.
    ReduceScatter,
    /// One input and one output.
    Scan,
    /// One input and one output, which the first member leaves alone.
    Exscan,
}

/// How a collective is carried out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// In one round, in which a member hears from exactly those whose data it needs.
    Flat,
    /// By the algorithm that is fastest for its size.
    Tree,
}

/// One member's call of a collective.
#[derive(Clone, Debug)]
pub struct Shape<'a> {
    /// Which collective.
    pub kind: Kind,
    /// This member's place.
    pub place: u32,
    /// How many members there are.
    pub count: u32,
    /// Those with whom it trades data: all of them, or the other group of an intercommunicator.
    pub peers: Range<u32>,
    /// The root's place. `None` if there is none, or if this member only stands by.
    pub root: Option<u32>,
    /// The length of each block of input.
    pub inputs: &'a [u64],
    /// The length of each block of output.
    pub outputs: &'a [u64],
    /// The length of what a reduction cannot split.
    pub unit: u64,
    /// Whether a reduction may take its operands in any order.
    pub commutes: bool,
    /// Whether a reduction's output starts where its input does.
    pub in_place: bool,
    /// In a reduce-scatter between two groups, neither knows the other's shares. So a member has one input,
    /// reduces the other group's whole, and keeps the part that starts at this byte.
    pub share: Option<u64>,
}

/// One of a member's buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Block {
    /// The input with this index.
    Input(u32),
    /// The output with this index.
    Output(u32),
    /// Working space of [`Schedule::scratch`] bytes.
    Scratch,
}

/// A range of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    /// The block.
    pub block: Block,
    /// The first byte.
    pub offset: u64,
    /// How many bytes.
    pub len: u64,
}

impl Part {
    const NOTHING: Part = Part { block: Block::Scratch, offset: 0, len: 0 };

    fn within(self, bytes: Range<u64>) -> Part {
        Part { offset: self.offset + bytes.start, len: bytes.end - bytes.start, ..self }
    }
}

/// One step. Messages between two members match in the order of their steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Starts a send to the member at this place.
    Send(u32, Part),
    /// Starts a receive from the member at this place.
    Recv(u32, Part),
    /// Ends a round, by waiting for all that has been started.
    Wait,
    /// Copies the first range to the second, which it may overlap.
    Copy(Part, Part),
    /// Replaces the second range with `first op second`.
    Reduce(Part, Part),
}

/// All that one member does in a collective.
#[derive(Clone, Debug, Default)]
pub struct Schedule {
    /// The steps, in order.
    pub steps: Vec<Step>,
    /// How much working space they use.
    pub scratch: u64,
}

impl Schedule {
    /// Replaces the schedule with that of a call.
    pub fn plan(&mut self, shape: &Shape<'_>, style: Style) {
        self.clear();
        let one_group = shape.peers == (0..shape.count);
        let trees = style == Style::Tree && shape.count > 1 && (one_group || shape.kind == Kind::Barrier);
        if !(trees && self.tree(shape)) {
            self.flat(shape);
        }
    }

    /// Replaces the schedule with one round of these sends and receives, by the member at `place`.
    pub fn plan_exchange(
        &mut self,
        place: u32,
        sends: impl Iterator<Item = (u32, Part)> + Clone,
        receives: impl Iterator<Item = (u32, Part)> + Clone,
    ) {
        self.clear();
        self.exchange(place, sends, receives);
    }

    fn clear(&mut self) {
        self.steps.clear();
        self.scratch = 0;
    }

    /// Takes working space, aligned for any type.
    fn reserve(&mut self, len: u64) -> Part {
        let offset = self.scratch.next_multiple_of(64);
        self.scratch = offset + len;
        Part { block: Block::Scratch, offset, len }
    }
}

impl Shape<'_> {
    /// The whole of an input.
    #[inline]
    pub fn input(&self, index: u32) -> Part {
        Part { block: Block::Input(index), offset: 0, len: self.inputs[index as usize] }
    }

    /// The whole of an output.
    #[inline]
    pub fn output(&self, index: u32) -> Part {
        Part { block: Block::Output(index), offset: 0, len: self.outputs[index as usize] }
    }
}

/// A send or a receive of a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message {
    /// False for a receive.
    pub sends: bool,
    /// The other member's place.
    pub peer: u32,
    /// Its length.
    pub bytes: u64,
}

/// The messages of the member at `place` among `count`, round by round, when every block has `bytes`.
pub fn rounds(kind: Kind, place: u32, root: u32, count: u32, bytes: u64, style: Style) -> Vec<Vec<Message>> {
    let blocks = vec![bytes; count as usize];
    let (inputs, outputs, root) = (&blocks[..], &blocks[..], Some(root));
    let (peers, unit, commutes, in_place, share) = (0..count, 1, true, false, None);
    let mut schedule = Schedule::default();
    schedule.plan(
        &Shape { kind, place, count, peers, root, inputs, outputs, unit, commutes, in_place, share },
        style,
    );
    let message = |step: &Step| match *step {
        Step::Send(peer, part) => Some(Message { sends: true, peer, bytes: part.len }),
        Step::Recv(peer, part) => Some(Message { sends: false, peer, bytes: part.len }),
        _ => None,
    };
    let rounds = schedule.steps.split_inclusive(|step| *step == Step::Wait);
    let ended = rounds.filter(|steps| steps.last() == Some(&Step::Wait));
    ended.map(|steps| steps.iter().filter_map(message).collect()).collect()
}

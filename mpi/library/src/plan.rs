//! A collective: its description as a whole, and its schedule on real memory.

use crate::buffer::{self, Payload, Space, Typed};
use crate::error::{Error, Result};
use crate::interface::Peer;
use crate::library::LIBRARY;
use crate::objects::{Communicator, Group, Reducer};
use rendez_model::{Comm, Rank, Tag};
use rendez_protocols::schedule::{Block, Kind, Part, Schedule, Shape, Step, Style};
use rendez_transports::Region;
use smallvec::SmallVec;
use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

pub(crate) type Blocks = SmallVec<[Typed; 1]>;

/// The tags of collectives over a whole communicator are below this one.
pub(crate) const SUBGROUP_TAGS: u32 = 1 << 30;

/// Who gets what.
#[derive(Clone)]
pub(crate) enum Route {
    /// A collective of this kind, with the members at these places.
    Standard(Kind, Range<u32>),
    /// Each destination with the index of its input, and each source with that of its output.
    Neighbours(Rc<[Vec<(u32, u32)>; 2]>),
}

/// One rank's call of a collective.
#[derive(Clone)]
pub(crate) struct Spec {
    /// The blocking function that it is a form of, or the function that makes a communicator.
    pub name: &'static str,
    /// The context of the communicator's collectives.
    pub context: Comm,
    pub tag: Tag,
    /// Whether it is started again and again with that tag.
    pub persistent: bool,
    pub members: Rc<Group>,
    pub route: Route,
    pub root: Option<Rank>,
    pub reducer: Option<Reducer>,
    pub inputs: Blocks,
    pub outputs: Blocks,
    /// Whether the inputs must be copied, as the outputs take their place.
    pub overwrites: bool,
    /// Whether the program has said `MPI_IN_PLACE`, so that the inputs may lie among the outputs.
    pub in_place: bool,
    /// See [`Shape::share`].
    pub share: Option<u64>,
}

impl Spec {
    /// A collective with no data yet. It takes the communicator's next tag.
    #[inline]
    pub fn new(name: &'static str, comm: &Communicator, kind: Kind) -> Spec {
        Spec {
            name,
            context: Comm(comm.context.get().0 + 1),
            tag: comm.next_tag(),
            persistent: false,
            members: comm.members.clone(),
            route: Route::Standard(kind, comm.peer_places()),
            root: None,
            reducer: None,
            inputs: Blocks::new(),
            outputs: Blocks::new(),
            overwrites: false,
            in_place: false,
            share: None,
        }
    }
}

/// A send or a receive of a collective.
#[derive(Clone, Copy)]
pub(crate) struct Transfer {
    pub sends: bool,
    pub peer: Rank,
    pub bytes: Region,
    block: Block,
}

/// The lists of a plan, which are used again so that a collective allocates nothing.
#[derive(Default)]
struct Lists {
    schedule: Schedule,
    round: Vec<Transfer>,
    /// Those of the inputs, and then those of the outputs.
    payloads: Vec<Payload>,
    lengths: Vec<u64>,
}

#[allow(clippy::vec_box)]
pub(crate) struct Spares(RefCell<Vec<Box<Lists>>>);

impl Spares {
    pub const fn new() -> Spares {
        Spares(RefCell::new(Vec::new()))
    }
}

/// A collective under way.
pub(crate) struct Plan {
    pub spec: Spec,
    /// What to do once the outputs are there.
    pub then: Option<Box<dyn FnOnce()>>,
    lists: Box<Lists>,
    next: usize,
    scratch: Space,
    error: Option<Error>,
}

impl Plan {
    #[inline]
    pub fn new(spec: Spec) -> Result<Plan> {
        let mut lists = LIBRARY.spares.0.borrow_mut().pop().unwrap_or_default();
        for input in &spec.inputs {
            lists.payloads.push(if spec.overwrites {
                Payload::copy_of(input)
            } else {
                Payload::outgoing(input)
            }?);
        }
        for output in &spec.outputs {
            lists.payloads.push(Payload::incoming(output)?);
        }
        lists.lengths.extend(lists.payloads.iter().map(|payload| payload.bytes.len() as u64));
        Ok(Plan { spec, then: None, lists, next: 0, scratch: Space::NONE, error: None })
    }

    /// Chooses the algorithm, which must come before the first round.
    pub fn schedule(&mut self, style: Style) -> Result<()> {
        let (spec, Lists { schedule, payloads, lengths, .. }) = (&self.spec, &mut *self.lists);
        let (inputs, outputs) = lengths.split_at(spec.inputs.len());
        let place = spec.members.own.expect("a rank is a member of its own collective");
        match &spec.route {
            Route::Standard(kind, peers) => {
                let start = |index: usize| payloads.get(index).map(|payload| payload.bytes.as_ptr());
                let shape = Shape {
                    kind: *kind,
                    place,
                    count: spec.members.len(),
                    peers: peers.clone(),
                    root: spec.root.and_then(|root| spec.members.place(root)),
                    inputs,
                    outputs,
                    unit: spec.reducer.as_ref().map_or(1, |reducer| reducer.datatype.map.size.max(1)),
                    commutes: spec.reducer.as_ref().is_none_or(|reducer| reducer.op.commutes()),
                    in_place: !inputs.is_empty() && start(0) == start(inputs.len()),
                    share: spec.share,
                };
                schedule.plan(&shape, style);
            }
            Route::Neighbours(ends) => {
                let whole = |block, len| Part { block, offset: 0, len };
                let sends =
                    ends[0].iter().map(|&(to, at)| (to, whole(Block::Input(at), inputs[at as usize])));
                let receives =
                    ends[1].iter().map(|&(from, at)| (from, whole(Block::Output(at), outputs[at as usize])));
                schedule.plan_exchange(place, sends, receives);
            }
        }
        self.scratch = Space::new(schedule.scratch)?;
        Ok(())
    }

    #[inline]
    fn region(&self, part: Part) -> Region {
        let whole = match part.block {
            Block::Input(index) => self.lists.payloads[index as usize].bytes,
            Block::Output(index) => self.lists.payloads[self.spec.inputs.len() + index as usize].bytes,
            Block::Scratch => self.scratch.region(),
        };
        whole.part(part.offset as usize, part.len as usize)
    }

    /// What a transfer of a flat schedule holds. Nothing, if it is a barrier's.
    pub fn typed(&self, transfer: &Transfer) -> Option<&Typed> {
        match transfer.block {
            Block::Input(index) => self.spec.inputs.get(index as usize),
            Block::Output(index) => self.spec.outputs.get(index as usize),
            // It is an operand of a reduction, and so like the result unless that is only a share.
            Block::Scratch if self.spec.share.is_some() => self.spec.inputs.first(),
            Block::Scratch => self.spec.outputs.first(),
        }
    }

    /// The inputs that a flat schedule copies straight to outputs, each with its output.
    pub fn kept(&self) -> impl Iterator<Item = [&Typed; 2]> {
        self.lists.schedule.steps.iter().filter_map(|step| match *step {
            Step::Copy(Part { block: Block::Input(from), .. }, Part { block: Block::Output(into), .. }) => {
                Some([&self.spec.inputs[from as usize], &self.spec.outputs[into as usize]])
            }
            _ => None,
        })
    }

    /// Once the last round's transfers are over, does the work that follows them and gives the next round's.
    /// `None` once the outputs are in the program's memory.
    pub fn round(&mut self) -> Option<&[Transfer]> {
        self.lists.round.clear();
        while let Some(&step) = self.lists.schedule.steps.get(self.next) {
            self.next += 1;
            match step {
                Step::Wait => return Some(&self.lists.round),
                Step::Send(place, part) | Step::Recv(place, part) => {
                    let (sends, peer) =
                        (matches!(step, Step::Send(..)), self.spec.members.ranks()[place as usize]);
                    let transfer = Transfer { sends, peer, bytes: self.region(part), block: part.block };
                    self.lists.round.push(transfer);
                }
                Step::Copy(from, into) => {
                    self.received(None, from.len, into.len);
                    buffer::copy(self.region(from), self.region(into));
                }
                Step::Reduce(first, second) => {
                    let reducer = self.spec.reducer.as_ref().expect("a reduction has an operation");
                    let reduced = reducer.apply(self.region(first), self.region(second));
                    self.error = self.error.take().or(reduced.err());
                }
            }
        }
        let outputs = &self.lists.payloads[self.spec.inputs.len()..];
        outputs.iter().for_each(|output| output.deliver(output.bytes.len() as u64));
        self.then.take().into_iter().for_each(|then| then());
        None
    }

    /// The current round's transfers again.
    #[inline]
    pub fn transfers(&self) -> &[Transfer] {
        &self.lists.round
    }

    /// Notes that `size` bytes came for `room`, from a rank of the world or from this one.
    #[inline]
    pub fn received(&mut self, from: Option<Rank>, size: u64, room: u64) {
        if size > room {
            let place = from.map_or(self.spec.members.own, |from| self.spec.members.place(from));
            self.error.get_or_insert(crate::request::truncated(
                Peer::Rank(place.unwrap_or(0) as i32),
                size,
                room,
            ));
        }
    }

    /// Whether it can be run again as it is, and holds little while it waits for that.
    pub fn can_repeat(&self) -> bool {
        const SCRATCH_BYTES_MAX: u64 = 1 << 16;
        self.lists.schedule.scratch <= SCRATCH_BYTES_MAX
            && self.lists.payloads.iter().all(|payload| payload.staged.is_none())
    }

    /// Goes back to the first round.
    #[inline]
    pub fn rewind(&mut self, tag: Tag) {
        (self.spec.tag, self.next) = (tag, 0);
    }

    /// How it has gone so far.
    #[inline]
    pub fn take_error(&mut self) -> Result<()> {
        self.error.take().map_or(Ok(()), Err)
    }

    /// How it went, after its last round.
    #[inline]
    pub fn outcome(mut self) -> Result<()> {
        self.lists.payloads.clear();
        self.lists.lengths.clear();
        LIBRARY.spares.0.borrow_mut().push(self.lists);
        self.error.map_or(Ok(()), Err)
    }
}

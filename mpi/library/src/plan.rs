//! A collective on the program's memory: its arguments as the program gave them, and as the engine takes them.

use crate::arguments::{self, Arguments};
use crate::buffer::{Payload, Space, Typed};
use crate::error::{Error, Result};
use crate::objects::{Communicator, Group, Op, Reducer};
use crate::request::BLOCKING;
use rendez_model::{
    self as model, Collective, CollectiveCall, CollectiveKind, CollectiveNames, Comm, Envelope, Execution,
    Neighbours, Rank, Signature,
};
use rendez_transports::{CollectiveMemory, Region};
use smallvec::SmallVec;
use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

pub(crate) type Blocks = SmallVec<[Typed; 1]>;

/// One rank's call of a collective. The fields that [`Collective`] has too mean the same.
#[derive(Clone)]
pub(crate) struct Spec {
    /// The blocking function that it is a form of, or the function that makes a communicator.
    pub name: &'static str,
    pub kind: CollectiveKind,
    pub context: Comm,
    pub series: u32,
    pub members: Rc<Group>,
    pub peers: Range<u32>,
    pub neighbours: Option<Box<Neighbours>>,
    pub root: Option<Rank>,
    pub reducer: Option<Reducer>,
    pub inputs: Blocks,
    pub outputs: Blocks,
    /// Whether the inputs must be copied, as the outputs take their place.
    pub overwrites: bool,
    /// Whether the program has said `MPI_IN_PLACE`, so that the inputs may lie among the outputs.
    pub in_place: bool,
    pub share: Option<u64>,
    /// What else the members must agree on.
    pub arguments: Arguments,
    /// Memory that the call may overwrite although it has no result for it.
    pub undefined: Option<Box<Typed>>,
}

impl Spec {
    /// A collective with no data yet.
    #[inline]
    pub fn new(name: &'static str, comm: &Communicator, kind: CollectiveKind) -> Spec {
        Spec {
            name,
            kind,
            context: comm.context.get(),
            series: comm.series,
            members: comm.members.clone(),
            peers: comm.peer_places(),
            neighbours: None,
            root: None,
            reducer: None,
            inputs: Blocks::new(),
            outputs: Blocks::new(),
            overwrites: false,
            in_place: false,
            share: None,
            arguments: None,
            undefined: None,
        }
    }

    /// This rank's place among the members.
    #[inline]
    pub fn place(&self) -> u32 {
        self.members.own.expect("a rank is a member of its own collective")
    }

    /// The checker's description of it, with all that the members must agree on.
    pub fn judged(&self) -> Collective {
        let op = self.reducer.as_ref().map(|reducer| reducer.op.name().into());
        let mut arguments = self.arguments.as_deref().unwrap_or_default().to_vec();
        if let Some(Op::User { identity, .. }) = self.reducer.as_ref().map(|reducer| &*reducer.op) {
            arguments.extend(identity.as_deref().cloned());
        }
        if self.must_agree_on_in_place() {
            let buffer = if self.in_place { "MPI_IN_PLACE" } else { "a buffer of its own" };
            arguments.push(arguments::value("the send buffer", buffer));
        }
        let names = CollectiveNames { function: self.name.into(), op, arguments };
        Collective { names: Some(Box::new(names)), ..self.collective(Typed::types) }
    }

    /// Whether MPI asks for `MPI_IN_PLACE` at all members or at none. It does not in the scans, in the collectives that
    /// have a root, or in `MPI_Reduce_scatter`, where a member may have no receive buffer.
    fn must_agree_on_in_place(&self) -> bool {
        ["MPI_Allreduce", "MPI_Allgather", "MPI_Alltoall", "MPI_Reduce_scatter_block"]
            .iter()
            .any(|family| self.name.starts_with(family))
    }

    /// The engine's description of it, in which each block has the types that `signature` gives.
    fn collective(&self, signature: impl Fn(&Typed) -> Signature) -> Collective {
        let blocks = |all: &[Typed]| {
            let mut blocks = model::Blocks::default();
            for equal in all.chunk_by(|a, b| a.count == b.count && Rc::ptr_eq(&a.datatype, &b.datatype)) {
                blocks.push(equal.len() as u32, equal[0].len(), signature(&equal[0]));
            }
            blocks
        };
        let reducer = self.reducer.as_ref();
        Collective {
            series: self.series,
            peers: self.peers.clone(),
            root: self.root.and_then(|root| self.members.place(root)),
            op: reducer.map(|reducer| model::Reduction::Other { commutes: reducer.op.commutes() }),
            item_len: reducer.map_or(1, |reducer| reducer.datatype.map.size.max(1)),
            inputs: blocks(&self.inputs),
            outputs: blocks(&self.outputs),
            share: self.share,
            neighbours: self.neighbours.clone(),
            ..Collective::new(self.kind, self.context, self.members.compact().clone())
        }
    }
}

/// A block's packed bytes, and where it ends in the buffer that [`Collective`] lays out.
struct PackedBlock {
    payload: Payload,
    end: u64,
}

/// A collective whose inputs are packed, and whose outputs have room.
pub(crate) struct Plan {
    pub spec: Spec,
    pub collective: Arc<Collective>,
    /// The engine's call for it in a real run. Making one takes an atomic instruction, which a repeat is spared.
    pub blocking_call: CollectiveCall,
    /// What to do once the outputs are there.
    pub then: Cell<Option<Box<dyn FnOnce()>>>,
    /// The inputs, and then the outputs.
    blocks: SmallVec<[PackedBlock; 2]>,
    /// The bytes of the first two of those.
    pub first_blocks: [Region; 2],
    scratch: RefCell<Space>,
    /// The first failure of a reduction.
    error: Cell<Option<Error>>,
    /// Whether what this member gives to itself is known to fit.
    own_block_fits: Cell<bool>,
}

impl Plan {
    pub fn new(spec: Spec) -> Result<Rc<Plan>> {
        let pack = if spec.overwrites { Payload::copy_of } else { Payload::outgoing };
        let (mut blocks, mut end) = (SmallVec::<[PackedBlock; 2]>::new(), 0);
        for payload in spec.inputs.iter().map(pack).chain(spec.outputs.iter().map(Payload::incoming)) {
            let payload = payload?;
            end += payload.bytes.len() as u64;
            blocks.push(PackedBlock { payload, end });
        }
        let mut collective = spec.collective(|_| Signature::default());
        ensure!(
            collective.is_well_formed(),
            ERR_COUNT,
            "its blocks are together over the limit of a message"
        );
        let start = |index: usize| blocks.get(index).map(|block| block.payload.bytes.as_ptr());
        collective.in_place =
            spec.kind.reduces() && !spec.inputs.is_empty() && start(0) == start(spec.inputs.len());
        let first_blocks =
            [0, 1].map(|index| blocks.get(index).map_or(Region::EMPTY, |block| block.payload.bytes));
        let fill = |result: Box<Typed>| Box::new(move || crate::freedoms::fill_undefined(&result)) as _;
        let (then, error, scratch) =
            (Cell::new(spec.undefined.clone().map(fill)), Cell::new(None), RefCell::new(Space::NONE));
        let own_block_fits = Cell::new(!spec.kind.gathers() && spec.kind != CollectiveKind::Scatter);
        let collective = Arc::new(collective);
        let blocking_call = CollectiveCall {
            request: BLOCKING[0],
            blocking: true,
            value: 0,
            execution: Execution::Schedule,
            collective: collective.clone(),
        };
        Ok(Rc::new(Plan {
            spec,
            collective,
            blocking_call,
            then,
            blocks,
            first_blocks,
            scratch,
            error,
            own_block_fits,
        }))
    }

    /// The packed bytes of a block of input.
    pub fn input(&self, index: u32) -> Region {
        self.blocks[index as usize].payload.bytes
    }

    /// The room for a block of output.
    pub fn output(&self, index: u32) -> Region {
        self.blocks[self.spec.inputs.len() + index as usize].payload.bytes
    }

    fn reducer(&self) -> &Reducer {
        self.spec.reducer.as_ref().expect("a reduction has an operation")
    }

    /// Makes the call fail when it completes, unless it is to fail already.
    pub fn fail(&self, error: Error) {
        self.error.set(self.error.take().or(Some(error)));
    }

    /// Whether it can be run again as it is, and holds little while it waits for that.
    pub fn can_repeat(&self) -> bool {
        const SCRATCH_BYTES_MAX: usize = 1 << 16;
        self.scratch.borrow().region().len() <= SCRATCH_BYTES_MAX
            && self.blocks.iter().all(|block| block.payload.staged.is_none())
    }

    /// Once the collective is complete, puts its outputs in the program's memory. `truncated` is the first message
    /// that was too long for its block.
    #[inline]
    pub fn conclude(&self, truncated: Option<Envelope>) -> Result<()> {
        for PackedBlock { payload, .. } in &self.blocks[self.spec.inputs.len()..] {
            payload.deliver(payload.bytes.len() as u64);
        }
        self.then.take().into_iter().for_each(|then| then());
        self.error.take().map_or(Ok(()), Err)?;
        match truncated {
            Some(message) => Err(self.too_long(message)),
            None if self.own_block_fits.get() => Ok(()),
            None => self.check_own_block(),
        }
    }

    #[cold]
    fn too_long(&self, Envelope { source, size, .. }: Envelope) -> Error {
        let source = self.spec.members.place(source).expect("only members send in a collective");
        error!(ERR_TRUNCATE, "rank {source}'s {size} bytes do not fit in their block")
    }

    /// Fails if what this member gives to itself, which is no message, was cut short.
    fn check_own_block(&self) -> Result<()> {
        let (collective, place) = (&self.collective, self.spec.place());
        let size = collective.given_to(place, place).next().map_or(0, |block| collective.inputs.len(block));
        let room =
            collective.taken_from(place, place).next().map_or(0, |block| collective.outputs.len(block));
        let source = self.spec.members.ranks()[place as usize];
        self.own_block_fits.set(size <= room);
        if size <= room {
            Ok(())
        } else {
            Err(self.too_long(Envelope { source, size, ..Envelope::default() }))
        }
    }
}

impl CollectiveMemory for Plan {
    #[inline]
    fn blocks(&self, offset: u64, len: u64) -> Region {
        let PackedBlock { payload, end } =
            &self.blocks[self.blocks.partition_point(|block| block.end <= offset)];
        payload.bytes.part(payload.bytes.len() - (end - offset) as usize, len as usize)
    }

    fn scratch(&self, len: u64) -> Region {
        let mut scratch = self.scratch.borrow_mut();
        if (scratch.region().len() as u64) < len {
            // The other members have been counting on this one, so the collective cannot fail here alone.
            *scratch = Space::new(len).unwrap_or_else(|error| crate::backend::abort(1, &error.message));
        }
        scratch.region()
    }

    fn reduce(&self, first: Region, second: Region) {
        if let Err(error) = self.reducer().apply(first, second) {
            self.fail(error);
        }
    }

    fn reduces_pieces(&self) -> bool {
        self.reducer().kernel.is_some() && 64u64.is_multiple_of(self.collective.item_len)
    }

    fn reduce_into(&self, first: Region, second: Region, into: Region) {
        self.reducer().kernel.expect("only a predefined operation reduces pieces")(first, second, into);
    }
}

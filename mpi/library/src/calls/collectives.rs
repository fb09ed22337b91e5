//! The collectives, each in its blocking, immediate and persistent form.

use crate::buffer::Typed;
use crate::error::Result;
use crate::freedoms;
use crate::interface::*;
use crate::library::LIBRARY;
use crate::objects::{Communicator, Reducer};
use crate::plan::{Blocks, Plan, Spec};
use crate::request::{Role, State};
use rendez_model::{CollectiveKind, Request};
use std::rc::Rc;

/// Which of a collective's three functions was called, with the arguments that only it has.
#[derive(Clone, Copy)]
pub(crate) enum Form<'a> {
    Blocking,
    Immediate(Out<'a, RequestId>),
    Persistent(InfoId, Out<'a, RequestId>),
}

/// Defines collectives. Each body describes one with the help of a [`Call`], and each function also takes a
/// communicator and a [`Form`].
macro_rules! collectives {
    ($(fn $function:ident = $name:ident($($argument:ident: $kind:ty),* $(,)?) as $family:ident |$call:ident| $body:block)*) => {$(
        #[inline(always)]
        pub(crate) fn $function($($argument: $kind,)* comm: CommId, form: Form) -> Result<()> {
            fn describe($($argument: $kind,)* comm: CommId) -> Result<Call> {
                let mut call = Call::new(stringify!($name), comm.get()?, rendez_model::CollectiveKind::$family);
                let $call = &mut call;
                let described: Result<()> = $body;
                described.map(|()| call)
            }
            match form {
                Form::Blocking => {
                    let words = || Some([$(super::plan_cache::KeyPart::word(&$argument)?),*]);
                    let words = words();
                    let words = words.as_ref().map(|words| &words[..]);
                    super::plan_cache::run(stringify!($name), comm, words, || describe($($argument,)* comm))
                }
                Form::Immediate(request) => describe($($argument,)* comm)?.start(request),
                Form::Persistent(info, request) => describe($($argument,)* comm)?.persist(info, request),
            }
        }
    )*};
}

pub(super) use collectives;

/// Where a buffer keeps its block for each peer.
#[derive(Clone, Copy)]
pub(super) enum BlockLayout<'a> {
    /// One block for all.
    Single(Buffer, Count, TypeId),
    /// Equal blocks, one after another.
    Even(Buffer, Count, TypeId),
    /// Each with its count, and its displacement in items.
    Varying(Buffer, In<'a, usize>, In<'a, i64>, TypeId),
    /// Each with its count, its displacement in bytes, and its type.
    Mixed(Buffer, In<'a, usize>, In<'a, i64>, In<'a, TypeId>),
}

use BlockLayout::*;

impl BlockLayout<'_> {
    fn in_place(self) -> bool {
        let (Single(base, ..) | Even(base, ..) | Varying(base, ..) | Mixed(base, ..)) = self;
        base == Buffer::InPlace
    }

    #[inline]
    pub fn blocks(self, peers: u32) -> Result<Blocks> {
        let in_items = |base, count: usize, offset: i64, datatype: TypeId| {
            let datatype = datatype.get()?;
            Typed::displaced(base, offset.wrapping_mul(datatype.map.extent()), count as u64, datatype)
        };
        let block = |peer: usize| match self {
            Single(base, count, datatype) => Typed::new(base, count.get()?, datatype),
            Even(base, count, datatype) => {
                in_items(base, count.get()?, count.0.wrapping_mul(peer as i64), datatype)
            }
            Varying(base, counts, offsets, datatype) => {
                in_items(base, counts.read(peer)?, offsets.read(peer)?, datatype)
            }
            Mixed(base, counts, offsets, types) => {
                match (counts.read(peer)?, offsets.read(peer)?, types.read(peer)?) {
                    // An empty block's type is never looked at, and programs leave it null.
                    (0, ..) => Typed::new(base, 0, TypeId::NULL),
                    (count, offset, datatype) => {
                        Typed::displaced(base, offset, count as u64, datatype.get()?)
                    }
                }
            }
        };
        (0..if let Single(..) = self { 1 } else { peers as usize }).map(block).collect()
    }
}

/// This rank's part in a collective with a root.
#[derive(Clone, Copy)]
struct RootedRole {
    is_root: bool,
    /// Whether it has data for the root, or from it.
    is_leaf: bool,
}

/// A collective on its way from arguments to a description.
pub(super) struct Call {
    pub comm: Rc<Communicator>,
    pub spec: Spec,
}

impl Call {
    #[inline]
    pub fn new(name: &'static str, comm: Rc<Communicator>, kind: CollectiveKind) -> Call {
        Call { spec: Spec::new(name, &comm, kind), comm }
    }

    pub fn start(self, out: Out<RequestId>) -> Result<()> {
        LIBRARY.requests.open(out, |request| start(request, self.comm, Plan::new(self.spec)?))
    }

    pub fn persist(mut self, info: InfoId, out: Out<RequestId>) -> Result<()> {
        super::info::check_hints(info)?;
        with_backend!(|backend| backend.empty_collective(&self.comm))?;
        self.spec.series = self.comm.next_persistent_series();
        let again = |comm| move |request| start(request, Rc::clone(&comm), Plan::new(self.spec.clone())?);
        LIBRARY.requests.open_persistent(out, self.comm.clone(), None, again(self.comm))
    }

    fn rooted(&mut self, root: Root) -> Result<RootedRole> {
        let comm = &self.comm;
        self.spec.root = match root {
            Root::Rank(rank) => Some(
                comm.peers.at(rank).map_err(|cause| error!(ERR_ROOT, "{} to be the root", cause.message))?,
            ),
            _ if !comm.is_inter() => {
                return Err(error!(
                    ERR_ROOT,
                    "only an intercommunicator takes MPI_ROOT or MPI_PROC_NULL as the root"
                ));
            }
            Root::This => Some(comm.world_rank()),
            Root::Other => None,
        };
        Ok(RootedRole {
            is_root: self.spec.root == Some(comm.world_rank()),
            is_leaf: matches!(root, Root::Rank(_)),
        })
    }

    fn blocks(&self, layout: BlockLayout) -> Result<Blocks> {
        layout.blocks(self.comm.peers.len())
    }

    /// Whether a buffer is `MPI_IN_PLACE` where that may be allowed. Elsewhere it is refused as a buffer.
    fn in_place(&self, layout: BlockLayout) -> bool {
        layout.in_place() && !self.comm.is_inter()
    }

    /// The blocks of the leaves' side and of the root's, in a gather or a scatter.
    fn rooted_blocks(
        &mut self,
        leaf: BlockLayout,
        whole: BlockLayout,
        root: Root,
    ) -> Result<(Blocks, Blocks)> {
        let part = self.rooted(root)?;
        let mut whole = if part.is_root { self.blocks(whole)? } else { Blocks::new() };
        if part.is_root && self.in_place(leaf) {
            let own = self.comm.rank() as usize;
            whole[own].count = 0;
            return Ok((Blocks::from([whole[own].clone()]), whole));
        }
        Ok((if part.is_leaf { self.blocks(leaf)? } else { Blocks::new() }, whole))
    }

    fn gather(&mut self, from: BlockLayout, into: BlockLayout, root: Root) -> Result<()> {
        (self.spec.inputs, self.spec.outputs) = self.rooted_blocks(from, into, root)?;
        self.refuse_aliasing()
    }

    fn scatter(&mut self, from: BlockLayout, into: BlockLayout, root: Root) -> Result<()> {
        (self.spec.outputs, self.spec.inputs) = self.rooted_blocks(into, from, root)?;
        self.refuse_aliasing()
    }

    /// An allgather or an alltoall.
    fn exchange(&mut self, from: BlockLayout, into: BlockLayout) -> Result<()> {
        self.spec.outputs = self.blocks(into)?;
        self.spec.in_place = self.in_place(from);
        match (self.spec.in_place, from) {
            (true, Single(..)) => self.spec.inputs.push(self.spec.outputs[self.comm.rank() as usize].clone()),
            (true, _) => (self.spec.inputs, self.spec.overwrites) = (self.spec.outputs.clone(), true),
            (false, _) => {
                self.spec.inputs = self.blocks(from)?;
                self.refuse_aliasing()?;
            }
        }
        Ok(())
    }

    /// Refuses the commonest way to give one buffer as both input and output.
    #[inline]
    fn refuse_aliasing(&self) -> Result<()> {
        let same = |(from, into): (&Typed, &Typed)| {
            from.address == into.address
                && from.len().min(into.len()) > 0
                && Rc::ptr_eq(&from.datatype, &into.datatype)
        };
        let aliased =
            !self.spec.in_place && self.spec.inputs.first().zip(self.spec.outputs.first()).is_some_and(same);
        ensure!(!aliased, ERR_BUFFER, "one buffer is both input and output, which takes MPI_IN_PLACE");
        Ok(())
    }

    /// A reduction to which this rank `gives` an operand, and of which it `takes` the result.
    #[inline]
    fn reduce(
        &mut self,
        buffers: (Buffer, Buffer),
        items: (Count, TypeId, OpId),
        gives: bool,
        takes: bool,
    ) -> Result<()> {
        let ((from, into), (count, datatype, op)) = (buffers, items);
        if gives || takes {
            self.spec.reducer = Some(Reducer::new(op.get()?, datatype.get()?)?);
        }
        let in_place =
            from == Buffer::InPlace && !self.comm.is_inter() && (takes || self.spec.root.is_none());
        if gives {
            self.spec.inputs.push(Typed::new(if in_place { into } else { from }, count.get()?, datatype)?);
        }
        if takes {
            self.spec.outputs.push(Typed::new(into, count.get()?, datatype)?);
        }
        self.spec.in_place = in_place;
        self.refuse_aliasing()
    }

    /// `counts` has the share of each rank of this group.
    fn reduce_scatter(
        &mut self,
        (from, into): (Buffer, Buffer),
        counts: &[usize],
        datatype: TypeId,
        op: OpId,
    ) -> Result<()> {
        self.reduce(
            (Buffer::At(0), into),
            (Count(counts[self.comm.rank() as usize] as i64), datatype, op),
            false,
            true,
        )?;
        let in_place = from == Buffer::InPlace && !self.comm.is_inter();
        let (base, datatype, mut offset) = (if in_place { into } else { from }, datatype.get()?, 0i64);
        let mut shares: Vec<u64> = counts.iter().map(|&count| count as u64).collect();
        if self.comm.is_inter() {
            self.spec.share =
                Some(shares[..self.comm.rank() as usize].iter().sum::<u64>() * datatype.map.size);
            shares = vec![shares.iter().sum()];
        }
        for count in shares {
            self.spec.inputs.push(Typed::displaced(base, offset, count, datatype.clone())?);
            offset = offset.wrapping_add(datatype.map.extent().wrapping_mul(count as i64));
        }
        self.spec.in_place = in_place;
        self.refuse_aliasing()
    }
}

/// Makes a blocking collective.
#[inline(never)]
pub(super) fn run(plan: &Rc<Plan>) -> Result<()> {
    plan.conclude(with_backend!(|backend| backend.run_collective(plan)))
}

/// Starts a collective under a request.
pub(super) fn start(request: Request, comm: Rc<Communicator>, plan: Rc<Plan>) -> Result<()> {
    with_backend!(|backend| backend.start_collective(request, &plan));
    LIBRARY.requests.set(request, State::Active, Role::Collective, Some(comm)).plan = Some(plan);
    Ok(())
}

collectives! {
    fn barrier = MPI_Barrier() as Barrier |_call| {
        Ok(())
    }

    fn bcast = MPI_Bcast(buffer: Buffer, count: Count, datatype: TypeId, root: Root)
    as Bcast |call| {
        match call.rooted(root)? {
            RootedRole { is_root: true, .. } => call.spec.inputs.push(Typed::new(buffer, count.get()?, datatype)?),
            RootedRole { is_leaf: true, .. } => call.spec.outputs.push(Typed::new(buffer, count.get()?, datatype)?),
            _ => {}
        }
        Ok(())
    }

    fn gather = MPI_Gather(
        sendbuf: Buffer, sendcount: Count, sendtype: TypeId, recvbuf: Buffer, recvcount: Count, recvtype: TypeId,
        root: Root,
    ) as Gather |call| {
        call.gather(Single(sendbuf, sendcount, sendtype), Even(recvbuf, recvcount, recvtype), root)
    }

    fn gatherv = MPI_Gatherv(
        sendbuf: Buffer, sendcount: Count, sendtype: TypeId, recvbuf: Buffer, recvcounts: In<usize>,
        displs: In<i64>, recvtype: TypeId, root: Root,
    ) as Gather |call| {
        let into = Varying(recvbuf, recvcounts, displs, recvtype);
        call.gather(Single(sendbuf, sendcount, sendtype), into, root)
    }

    fn scatter = MPI_Scatter(
        sendbuf: Buffer, sendcount: Count, sendtype: TypeId, recvbuf: Buffer, recvcount: Count, recvtype: TypeId,
        root: Root,
    ) as Scatter |call| {
        call.scatter(Even(sendbuf, sendcount, sendtype), Single(recvbuf, recvcount, recvtype), root)
    }

    fn scatterv = MPI_Scatterv(
        sendbuf: Buffer, sendcounts: In<usize>, displs: In<i64>, sendtype: TypeId, recvbuf: Buffer,
        recvcount: Count, recvtype: TypeId, root: Root,
    ) as Scatter |call| {
        let from = Varying(sendbuf, sendcounts, displs, sendtype);
        call.scatter(from, Single(recvbuf, recvcount, recvtype), root)
    }

    fn allgather = MPI_Allgather(
        sendbuf: Buffer, sendcount: Count, sendtype: TypeId, recvbuf: Buffer, recvcount: Count, recvtype: TypeId,
    ) as Allgather |call| {
        call.exchange(Single(sendbuf, sendcount, sendtype), Even(recvbuf, recvcount, recvtype))
    }

    fn allgatherv = MPI_Allgatherv(
        sendbuf: Buffer, sendcount: Count, sendtype: TypeId, recvbuf: Buffer, recvcounts: In<usize>,
        displs: In<i64>, recvtype: TypeId,
    ) as Allgather |call| {
        call.exchange(Single(sendbuf, sendcount, sendtype), Varying(recvbuf, recvcounts, displs, recvtype))
    }

    fn alltoall = MPI_Alltoall(
        sendbuf: Buffer, sendcount: Count, sendtype: TypeId, recvbuf: Buffer, recvcount: Count, recvtype: TypeId,
    ) as Alltoall |call| {
        call.exchange(Even(sendbuf, sendcount, sendtype), Even(recvbuf, recvcount, recvtype))
    }

    fn alltoallv = MPI_Alltoallv(
        sendbuf: Buffer, sendcounts: In<usize>, sdispls: In<i64>, sendtype: TypeId, recvbuf: Buffer,
        recvcounts: In<usize>, rdispls: In<i64>, recvtype: TypeId,
    ) as Alltoall |call| {
        let from = Varying(sendbuf, sendcounts, sdispls, sendtype);
        call.exchange(from, Varying(recvbuf, recvcounts, rdispls, recvtype))
    }

    fn alltoallw = MPI_Alltoallw(
        sendbuf: Buffer, sendcounts: In<usize>, sdispls: In<i64>, sendtypes: In<TypeId>, recvbuf: Buffer,
        recvcounts: In<usize>, rdispls: In<i64>, recvtypes: In<TypeId>,
    ) as Alltoall |call| {
        let from = Mixed(sendbuf, sendcounts, sdispls, sendtypes);
        call.exchange(from, Mixed(recvbuf, recvcounts, rdispls, recvtypes))
    }

    fn reduce = MPI_Reduce(
        sendbuf: Buffer, recvbuf: Buffer, count: Count, datatype: TypeId, op: OpId, root: Root,
    ) as Reduce |call| {
        let part = call.rooted(root)?;
        call.reduce((sendbuf, recvbuf), (count, datatype, op), part.is_leaf, part.is_root)
    }

    fn allreduce = MPI_Allreduce(
        sendbuf: Buffer, recvbuf: Buffer, count: Count, datatype: TypeId, op: OpId,
    ) as Allreduce |call| {
        call.reduce((sendbuf, recvbuf), (count, datatype, op), true, true)
    }

    fn scan = MPI_Scan(sendbuf: Buffer, recvbuf: Buffer, count: Count, datatype: TypeId, op: OpId)
    as Scan |call| {
        call.comm.require_intra()?;
        call.reduce((sendbuf, recvbuf), (count, datatype, op), true, true)
    }

    fn exscan = MPI_Exscan(
        sendbuf: Buffer, recvbuf: Buffer, count: Count, datatype: TypeId, op: OpId,
    ) as Exscan |call| {
        call.comm.require_intra()?;
        call.reduce((sendbuf, recvbuf), (count, datatype, op), true, call.comm.rank() > 0)?;
        // The first member's result is undefined, unless it works in place. Its buffer is not significant either, and may
        // be null or a stand-in that is too short, so only its first item is touched.
        if call.comm.rank() == 0 && !call.spec.in_place && recvbuf != sendbuf && freedoms::are_explored() {
            let first = Typed::new(recvbuf, count.get()?.min(1), datatype).ok();
            call.spec.undefined = first.filter(|first| first.len() > 0).map(Box::new);
        }
        Ok(())
    }

    fn reduce_scatter = MPI_Reduce_scatter(
        sendbuf: Buffer, recvbuf: Buffer, recvcounts: In<usize>, datatype: TypeId, op: OpId,
    ) as ReduceScatter |call| {
        call.reduce_scatter((sendbuf, recvbuf), &recvcounts.to_vec(call.comm.group.len() as usize)?, datatype, op)
    }

    fn reduce_scatter_block = MPI_Reduce_scatter_block(
        sendbuf: Buffer, recvbuf: Buffer, recvcount: Count, datatype: TypeId, op: OpId,
    ) as ReduceScatter |call| {
        call.reduce_scatter((sendbuf, recvbuf), &vec![recvcount.get()?; call.comm.group.len() as usize], datatype, op)
    }
}

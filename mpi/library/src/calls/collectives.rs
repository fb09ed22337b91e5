//! The collectives, each in its blocking, immediate and persistent form.

use crate::abi::*;
use crate::buffer::{Payload, Typed};
use crate::error::Result;
use crate::library::LIBRARY;
use crate::objects::{Communicator, Op, Reducer};
use crate::plan::{Blocks, Plan, Spec};
use crate::request::{Role, State};
use rendez_model::Request;
use rendez_protocols::schedule::Kind;
use std::rc::Rc;

/// Defines the three forms of each collective, from a body that describes it with the help of a [`Call`].
macro_rules! collectives {
    (
        $(fn $blocking:ident | $immediate:ident | $persistent:ident ($($argument:ident: $kind:ty),* $(,)?)
            as $family:ident |$call:ident| $body:block)*
        ; $($others:tt)*
    ) => {
        $(
            #[allow(non_snake_case, clippy::too_many_arguments)]
            fn $blocking($($argument: $kind,)* comm: CommId) -> Result<Call> {
                let mut call = Call::new(stringify!($blocking), comm.get()?, Kind::$family);
                let $call = &mut call;
                let described: Result<()> = $body;
                described.map(|()| call)
            }
        )*

        calls! {
            $(
                fn $blocking($($argument: $kind,)* comm: CommId) {
                    let words = || Some([$($argument.word()?),*]);
                    let (name, words) = (stringify!($blocking), words());
                    let words = words.as_ref().map(|words| &words[..]);
                    super::repeats::run(name, comm, words, || $blocking($($argument,)* comm))
                }

                fn $immediate($($argument: $kind,)* comm: CommId, request: Out<RequestId>) {
                    $blocking($($argument,)* comm)?.start(request)
                }

                fn $persistent($($argument: $kind,)* comm: CommId, info: InfoId, request: Out<RequestId>) {
                    $blocking($($argument,)* comm)?.persist(info, request)
                }
            )*
            $($others)*
        }
    };
}

pub(super) use collectives;

/// Where a buffer keeps its block for each peer.
#[derive(Clone, Copy)]
pub(super) enum Spread {
    /// One block for all.
    Single(usize, i32, TypeId),
    /// Equal blocks, one after another.
    Even(usize, i32, TypeId),
    /// Each with its count, and its displacement in items.
    Varying(usize, In<i32>, In<i32>, TypeId),
    /// Each with its count, its displacement in bytes, and its type.
    Mixed(usize, In<i32>, In<i32>, In<TypeId>),
    /// The same, with wide displacements.
    MixedWide(usize, In<i32>, In<Aint>, In<TypeId>),
}

use Spread::*;

impl Spread {
    fn in_place(self) -> bool {
        let (Single(base, ..) | Even(base, ..) | Varying(base, ..) | Mixed(base, ..) | MixedWide(base, ..)) =
            self;
        base == IN_PLACE
    }

    #[inline]
    pub fn blocks(self, peers: u32) -> Result<Blocks> {
        let peers = peers as usize;
        let in_items = |base, count: i32, offset: i64, datatype: TypeId| {
            let datatype = datatype.get()?;
            Typed::displaced(
                base,
                offset.wrapping_mul(datatype.map.extent()),
                length(count)? as u64,
                datatype,
            )
        };
        // An empty block's type is never looked at, and programs leave it null.
        let in_bytes = |base, count: i32, offset: i64, datatype: TypeId| match count {
            0 => Typed::new(base, 0, DATATYPE_NULL),
            _ => Typed::displaced(base, offset, length(count)? as u64, datatype.get()?),
        };
        let block = |peer: usize| match self {
            Single(base, count, datatype) => Typed::new(base, count, datatype),
            Even(base, count, datatype) => in_items(base, count, peer as i64 * i64::from(count), datatype),
            Varying(base, counts, offsets, datatype) => {
                in_items(base, counts.slice(peers)?[peer], offsets.slice(peers)?[peer].into(), datatype)
            }
            Mixed(base, counts, offsets, types) => in_bytes(
                base,
                counts.slice(peers)?[peer],
                offsets.slice(peers)?[peer].into(),
                types.slice(peers)?[peer],
            ),
            MixedWide(base, counts, offsets, types) => in_bytes(
                base,
                counts.slice(peers)?[peer],
                offsets.slice(peers)?[peer].0,
                types.slice(peers)?[peer],
            ),
        };
        (0..if let Single(..) = self { 1 } else { peers }).map(block).collect()
    }
}

/// This rank's part in a collective with a root.
#[derive(Clone, Copy)]
struct Part {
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
    pub fn new(name: &'static str, comm: Rc<Communicator>, kind: Kind) -> Call {
        Call { spec: Spec::new(name, &comm, kind), comm }
    }

    #[inline]
    pub fn run(self) -> Result<()> {
        let plan = Plan::new(self.spec)?;
        with_backend!(|backend| backend.collective(None, plan))
    }

    pub fn start(self, out: Out<RequestId>) -> Result<()> {
        LIBRARY.requests.open(out, |request| start(request, self.comm, Plan::new(self.spec)?))
    }

    pub fn persist(mut self, info: InfoId, out: Out<RequestId>) -> Result<()> {
        super::info::hints(info)?;
        self.spec.persistent = true;
        let again = |comm| move |request| start(request, Rc::clone(&comm), Plan::new(self.spec.clone())?);
        LIBRARY.requests.open_persistent(out, self.comm.clone(), again(self.comm))
    }

    fn rooted(&mut self, root: i32) -> Result<Part> {
        let (comm, inter) = (&self.comm, self.comm.is_inter());
        self.spec.root = match root {
            ROOT if inter => Some(comm.world_rank()),
            PROC_NULL if inter => None,
            _ => Some(
                comm.peers.at(root).map_err(|cause| error!(ERR_ROOT, "{} to be the root", cause.message))?,
            ),
        };
        Ok(Part { is_root: self.spec.root == Some(comm.world_rank()), is_leaf: root >= 0 })
    }

    fn blocks(&self, spread: Spread) -> Result<Blocks> {
        spread.blocks(self.comm.peers.len())
    }

    /// Whether a buffer is `MPI_IN_PLACE` where that may be allowed. Elsewhere it is refused as a buffer.
    fn in_place(&self, spread: Spread) -> bool {
        spread.in_place() && !self.comm.is_inter()
    }

    /// The blocks of the leaves' side and of the root's, in a gather or a scatter.
    fn fan(&mut self, leaf: Spread, whole: Spread, root: i32) -> Result<(Blocks, Blocks)> {
        let part = self.rooted(root)?;
        let mut whole = if part.is_root { self.blocks(whole)? } else { Blocks::new() };
        if part.is_root && self.in_place(leaf) {
            whole[root as usize].count = 0;
            return Ok((Blocks::from([whole[root as usize].clone()]), whole));
        }
        Ok((if part.is_leaf { self.blocks(leaf)? } else { Blocks::new() }, whole))
    }

    fn gather(&mut self, from: Spread, into: Spread, root: i32) -> Result<()> {
        (self.spec.inputs, self.spec.outputs) = self.fan(from, into, root)?;
        self.apart()
    }

    fn scatter(&mut self, from: Spread, into: Spread, root: i32) -> Result<()> {
        (self.spec.outputs, self.spec.inputs) = self.fan(into, from, root)?;
        self.apart()
    }

    /// An allgather or an alltoall.
    fn trade(&mut self, from: Spread, into: Spread) -> Result<()> {
        self.spec.outputs = self.blocks(into)?;
        self.spec.in_place = self.in_place(from);
        match (self.spec.in_place, from) {
            (true, Single(..)) => self.spec.inputs.push(self.spec.outputs[self.comm.rank() as usize].clone()),
            (true, _) => (self.spec.inputs, self.spec.overwrites) = (self.spec.outputs.clone(), true),
            (false, _) => {
                self.spec.inputs = self.blocks(from)?;
                self.apart()?;
            }
        }
        Ok(())
    }

    /// Refuses the commonest way to give one buffer as both input and output.
    #[inline]
    fn apart(&self) -> Result<()> {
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
        buffers: (Source, Address),
        items: (i32, TypeId, OpId),
        gives: bool,
        takes: bool,
    ) -> Result<()> {
        let ((from, into), (count, datatype, op)) = (buffers, items);
        if gives || takes {
            self.spec.reducer = Some(Reducer::new(op.get()?, datatype.get()?)?);
        }
        let in_place = from.0 == IN_PLACE && !self.comm.is_inter() && (takes || self.spec.root.is_none());
        if gives {
            self.spec.inputs.push(Typed::new(if in_place { into.0 } else { from.0 }, count, datatype)?);
        }
        if takes {
            self.spec.outputs.push(Typed::new(into.0, count, datatype)?);
        }
        self.spec.in_place = in_place;
        self.apart()
    }

    /// `counts` has the share of each rank of this group.
    fn reduce_scatter(
        &mut self,
        (from, into): (Source, Address),
        counts: &[i32],
        datatype: TypeId,
        op: OpId,
    ) -> Result<()> {
        self.reduce((Source(0), into), (counts[self.comm.rank() as usize], datatype, op), false, true)?;
        let in_place = from.0 == IN_PLACE && !self.comm.is_inter();
        let (base, datatype, mut offset) = (if in_place { into.0 } else { from.0 }, datatype.get()?, 0i64);
        let mut shares: Vec<u64> =
            counts.iter().map(|&count| Ok(length(count)? as u64)).collect::<Result<_>>()?;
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
        self.apart()
    }
}

/// Starts a collective under a request.
pub(super) fn start(request: Request, comm: Rc<Communicator>, plan: Plan) -> Result<()> {
    // It may be over before the backend returns.
    LIBRARY.requests.set(request, State::Active, Role::Collective, Some(comm));
    with_backend!(|backend| backend.collective(Some(request), plan))
        .inspect_err(|_| LIBRARY.requests.slot(request).state = State::Inactive)
}

collectives! {
    fn MPI_Barrier | MPI_Ibarrier | MPI_Barrier_init() as Barrier |_call| {
        Ok(())
    }

    fn MPI_Bcast | MPI_Ibcast | MPI_Bcast_init(buffer: Address, count: i32, datatype: TypeId, root: i32)
    as Bcast |call| {
        match call.rooted(root)? {
            Part { is_root: true, .. } => call.spec.inputs.push(Typed::new(buffer.0, count, datatype)?),
            Part { is_leaf: true, .. } => call.spec.outputs.push(Typed::new(buffer.0, count, datatype)?),
            _ => {}
        }
        Ok(())
    }

    fn MPI_Gather | MPI_Igather | MPI_Gather_init(
        sendbuf: Source, sendcount: i32, sendtype: TypeId, recvbuf: Address, recvcount: i32, recvtype: TypeId,
        root: i32,
    ) as Gather |call| {
        call.gather(Single(sendbuf.0, sendcount, sendtype), Even(recvbuf.0, recvcount, recvtype), root)
    }

    fn MPI_Gatherv | MPI_Igatherv | MPI_Gatherv_init(
        sendbuf: Source, sendcount: i32, sendtype: TypeId, recvbuf: Address, recvcounts: In<i32>,
        displs: In<i32>, recvtype: TypeId, root: i32,
    ) as Gather |call| {
        let into = Varying(recvbuf.0, recvcounts, displs, recvtype);
        call.gather(Single(sendbuf.0, sendcount, sendtype), into, root)
    }

    fn MPI_Scatter | MPI_Iscatter | MPI_Scatter_init(
        sendbuf: Source, sendcount: i32, sendtype: TypeId, recvbuf: Address, recvcount: i32, recvtype: TypeId,
        root: i32,
    ) as Scatter |call| {
        call.scatter(Even(sendbuf.0, sendcount, sendtype), Single(recvbuf.0, recvcount, recvtype), root)
    }

    fn MPI_Scatterv | MPI_Iscatterv | MPI_Scatterv_init(
        sendbuf: Source, sendcounts: In<i32>, displs: In<i32>, sendtype: TypeId, recvbuf: Address,
        recvcount: i32, recvtype: TypeId, root: i32,
    ) as Scatter |call| {
        let from = Varying(sendbuf.0, sendcounts, displs, sendtype);
        call.scatter(from, Single(recvbuf.0, recvcount, recvtype), root)
    }

    fn MPI_Allgather | MPI_Iallgather | MPI_Allgather_init(
        sendbuf: Source, sendcount: i32, sendtype: TypeId, recvbuf: Address, recvcount: i32, recvtype: TypeId,
    ) as Allgather |call| {
        call.trade(Single(sendbuf.0, sendcount, sendtype), Even(recvbuf.0, recvcount, recvtype))
    }

    fn MPI_Allgatherv | MPI_Iallgatherv | MPI_Allgatherv_init(
        sendbuf: Source, sendcount: i32, sendtype: TypeId, recvbuf: Address, recvcounts: In<i32>,
        displs: In<i32>, recvtype: TypeId,
    ) as Allgather |call| {
        call.trade(Single(sendbuf.0, sendcount, sendtype), Varying(recvbuf.0, recvcounts, displs, recvtype))
    }

    fn MPI_Alltoall | MPI_Ialltoall | MPI_Alltoall_init(
        sendbuf: Source, sendcount: i32, sendtype: TypeId, recvbuf: Address, recvcount: i32, recvtype: TypeId,
    ) as Alltoall |call| {
        call.trade(Even(sendbuf.0, sendcount, sendtype), Even(recvbuf.0, recvcount, recvtype))
    }

    fn MPI_Alltoallv | MPI_Ialltoallv | MPI_Alltoallv_init(
        sendbuf: Source, sendcounts: In<i32>, sdispls: In<i32>, sendtype: TypeId, recvbuf: Address,
        recvcounts: In<i32>, rdispls: In<i32>, recvtype: TypeId,
    ) as Alltoall |call| {
        let from = Varying(sendbuf.0, sendcounts, sdispls, sendtype);
        call.trade(from, Varying(recvbuf.0, recvcounts, rdispls, recvtype))
    }

    fn MPI_Alltoallw | MPI_Ialltoallw | MPI_Alltoallw_init(
        sendbuf: Source, sendcounts: In<i32>, sdispls: In<i32>, sendtypes: In<TypeId>, recvbuf: Address,
        recvcounts: In<i32>, rdispls: In<i32>, recvtypes: In<TypeId>,
    ) as Alltoall |call| {
        let from = Mixed(sendbuf.0, sendcounts, sdispls, sendtypes);
        call.trade(from, Mixed(recvbuf.0, recvcounts, rdispls, recvtypes))
    }

    fn MPI_Reduce | MPI_Ireduce | MPI_Reduce_init(
        sendbuf: Source, recvbuf: Address, count: i32, datatype: TypeId, op: OpId, root: i32,
    ) as Reduce |call| {
        let part = call.rooted(root)?;
        call.reduce((sendbuf, recvbuf), (count, datatype, op), part.is_leaf, part.is_root)
    }

    fn MPI_Allreduce | MPI_Iallreduce | MPI_Allreduce_init(
        sendbuf: Source, recvbuf: Address, count: i32, datatype: TypeId, op: OpId,
    ) as Allreduce |call| {
        call.reduce((sendbuf, recvbuf), (count, datatype, op), true, true)
    }

    fn MPI_Scan | MPI_Iscan | MPI_Scan_init(sendbuf: Source, recvbuf: Address, count: i32, datatype: TypeId, op: OpId)
    as Scan |call| {
        call.comm.require_intra()?;
        call.reduce((sendbuf, recvbuf), (count, datatype, op), true, true)
    }

    fn MPI_Exscan | MPI_Iexscan | MPI_Exscan_init(
        sendbuf: Source, recvbuf: Address, count: i32, datatype: TypeId, op: OpId,
    ) as Exscan |call| {
        call.comm.require_intra()?;
        call.reduce((sendbuf, recvbuf), (count, datatype, op), true, call.comm.rank() > 0)
    }

    fn MPI_Reduce_scatter | MPI_Ireduce_scatter | MPI_Reduce_scatter_init(
        sendbuf: Source, recvbuf: Address, recvcounts: In<i32>, datatype: TypeId, op: OpId,
    ) as ReduceScatter |call| {
        call.reduce_scatter((sendbuf, recvbuf), recvcounts.slice(call.comm.group.len() as usize)?, datatype, op)
    }

    fn MPI_Reduce_scatter_block | MPI_Ireduce_scatter_block | MPI_Reduce_scatter_block_init(
        sendbuf: Source, recvbuf: Address, recvcount: i32, datatype: TypeId, op: OpId,
    ) as ReduceScatter |call| {
        call.reduce_scatter((sendbuf, recvbuf), &vec![recvcount; call.comm.group.len() as usize], datatype, op)
    }
    ;

    fn MPI_Reduce_local(inbuf: Source, inoutbuf: Address, count: i32, datatype: TypeId, op: OpId) {
        let (first, second) = (Typed::new(inbuf.0, count, datatype)?, Typed::new(inoutbuf.0, count, datatype)?);
        let (reducer, total) = (Reducer::new(op.get()?, datatype.get()?)?, Payload::outgoing(&second)?);
        reducer.apply(Payload::outgoing(&first)?.bytes, total.bytes).map(|()| total.deliver(second.len()))
    }

    fn MPI_Op_create(function: UserFunction, commute: i32, op: Out<OpId>) {
        ensure!(function.is_some(), ERR_ARG, "the function is a null pointer");
        op.check()?.set(OpId(LIBRARY.ops.insert(Op::User { function, commutes: commute != 0 })?))
    }

    fn MPI_Op_commutative(op: OpId, commute: Out<i32>) {
        commute.flag(op.get()?.commutes())
    }

    fn MPI_Op_free(op: Out<OpId>) {
        LIBRARY.ops.remove(op.get()?.0).and_then(|()| op.set(OP_NULL))
    }
}

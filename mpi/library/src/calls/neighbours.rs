//! The collectives among a rank's neighbours in a topology.

use super::collectives::{BlockLayout, BlockLayout::*, Call, Form, collectives};
use crate::error::Result;
use crate::interface::*;
use crate::objects::Topology;
use rendez_model::{Edge, Neighbours};

fn exchange(call: &mut Call, from: BlockLayout, into: BlockLayout) -> Result<()> {
    let topology = super::topologies::of(&call.comm)?;
    let [sources, destinations] = topology.neighbours(call.comm.rank() as i32);
    (call.spec.inputs, call.spec.outputs) =
        (from.blocks(destinations.len() as u32)?, into.blocks(sources.len() as u32)?);
    let real = |(&rank, block): (&Option<i32>, u32)| Some(Edge { peer: rank? as u32, block });
    let mut sends: Vec<_> = destinations.iter().zip(0..).filter_map(real).collect();
    // Both ways along a short ring lead to one rank, which expects first what was sent upwards.
    if let Topology::Cartesian(_) = *topology {
        sends.sort_by_key(|send| send.block ^ 1);
    }
    if let Single(..) = from {
        sends.iter_mut().for_each(|send| send.block = 0);
    }
    let sources = sources.iter().zip(0..).filter_map(real).collect();
    call.spec.neighbours = Some(Box::new(Neighbours { destinations: sends, sources }));
    Ok(())
}

collectives! {
    fn allgather = MPI_Neighbor_allgather(
        sendbuf: Buffer, sendcount: Count, sendtype: TypeId, recvbuf: Buffer, recvcount: Count, recvtype: TypeId,
    ) as Neighbours |call| {
        exchange(call, Single(sendbuf, sendcount, sendtype), Even(recvbuf, recvcount, recvtype))
    }

    fn allgatherv = MPI_Neighbor_allgatherv(
        sendbuf: Buffer, sendcount: Count, sendtype: TypeId, recvbuf: Buffer, recvcounts: In<usize>,
        displs: In<i64>, recvtype: TypeId,
    ) as Neighbours |call| {
        exchange(call, Single(sendbuf, sendcount, sendtype), Varying(recvbuf, recvcounts, displs, recvtype))
    }

    fn alltoall = MPI_Neighbor_alltoall(
        sendbuf: Buffer, sendcount: Count, sendtype: TypeId, recvbuf: Buffer, recvcount: Count, recvtype: TypeId,
    ) as Neighbours |call| {
        exchange(call, Even(sendbuf, sendcount, sendtype), Even(recvbuf, recvcount, recvtype))
    }

    fn alltoallv = MPI_Neighbor_alltoallv(
        sendbuf: Buffer, sendcounts: In<usize>, sdispls: In<i64>, sendtype: TypeId, recvbuf: Buffer,
        recvcounts: In<usize>, rdispls: In<i64>, recvtype: TypeId,
    ) as Neighbours |call| {
        let from = Varying(sendbuf, sendcounts, sdispls, sendtype);
        exchange(call, from, Varying(recvbuf, recvcounts, rdispls, recvtype))
    }

    fn alltoallw = MPI_Neighbor_alltoallw(
        sendbuf: Buffer, sendcounts: In<usize>, sdispls: In<i64>, sendtypes: In<TypeId>, recvbuf: Buffer,
        recvcounts: In<usize>, rdispls: In<i64>, recvtypes: In<TypeId>,
    ) as Neighbours |call| {
        let from = Mixed(sendbuf, sendcounts, sdispls, sendtypes);
        exchange(call, from, Mixed(recvbuf, recvcounts, rdispls, recvtypes))
    }
}

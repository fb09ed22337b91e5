//! The collectives among a rank's neighbours in a topology.

use super::collectives::{Call, Spread, Spread::*, collectives};
use crate::abi::*;
use crate::error::Result;
use crate::objects::Topology;
use crate::plan::Route;
use rendez_protocols::schedule::Kind;

fn trade(call: &mut Call, from: Spread, into: Spread) -> Result<()> {
    let topology = super::topologies::of(&call.comm)?;
    let [sources, destinations] = topology.neighbours(call.comm.rank() as i32);
    (call.spec.inputs, call.spec.outputs) =
        (from.blocks(destinations.len() as u32)?, into.blocks(sources.len() as u32)?);
    let real = |(&rank, block): (&i32, u32)| (rank != PROC_NULL).then_some((rank as u32, block));
    let mut sends: Vec<_> = destinations.iter().zip(0..).filter_map(real).collect();
    // Both ways along a short ring lead to one rank, which expects first what was sent upwards.
    if let Topology::Cartesian(_) = *topology {
        sends.sort_by_key(|&(_, block)| block ^ 1);
    }
    if let Single(..) = from {
        sends.iter_mut().for_each(|send| send.1 = 0);
    }
    call.spec.route = Route::Neighbours([sends, sources.iter().zip(0..).filter_map(real).collect()].into());
    Ok(())
}

collectives! {
    fn MPI_Neighbor_allgather | MPI_Ineighbor_allgather | MPI_Neighbor_allgather_init(
        sendbuf: Source, sendcount: i32, sendtype: TypeId, recvbuf: Address, recvcount: i32, recvtype: TypeId,
    ) as Allgather |call| {
        trade(call, Single(sendbuf.0, sendcount, sendtype), Even(recvbuf.0, recvcount, recvtype))
    }

    fn MPI_Neighbor_allgatherv | MPI_Ineighbor_allgatherv | MPI_Neighbor_allgatherv_init(
        sendbuf: Source, sendcount: i32, sendtype: TypeId, recvbuf: Address, recvcounts: In<i32>,
        displs: In<i32>, recvtype: TypeId,
    ) as Allgather |call| {
        trade(call, Single(sendbuf.0, sendcount, sendtype), Varying(recvbuf.0, recvcounts, displs, recvtype))
    }

    fn MPI_Neighbor_alltoall | MPI_Ineighbor_alltoall | MPI_Neighbor_alltoall_init(
        sendbuf: Source, sendcount: i32, sendtype: TypeId, recvbuf: Address, recvcount: i32, recvtype: TypeId,
    ) as Alltoall |call| {
        trade(call, Even(sendbuf.0, sendcount, sendtype), Even(recvbuf.0, recvcount, recvtype))
    }

    fn MPI_Neighbor_alltoallv | MPI_Ineighbor_alltoallv | MPI_Neighbor_alltoallv_init(
        sendbuf: Source, sendcounts: In<i32>, sdispls: In<i32>, sendtype: TypeId, recvbuf: Address,
        recvcounts: In<i32>, rdispls: In<i32>, recvtype: TypeId,
    ) as Alltoall |call| {
        let from = Varying(sendbuf.0, sendcounts, sdispls, sendtype);
        trade(call, from, Varying(recvbuf.0, recvcounts, rdispls, recvtype))
    }

    fn MPI_Neighbor_alltoallw | MPI_Ineighbor_alltoallw | MPI_Neighbor_alltoallw_init(
        sendbuf: Source, sendcounts: In<i32>, sdispls: In<Aint>, sendtypes: In<TypeId>, recvbuf: Address,
        recvcounts: In<i32>, rdispls: In<Aint>, recvtypes: In<TypeId>,
    ) as Alltoall |call| {
        let from = MixedWide(sendbuf.0, sendcounts, sdispls, sendtypes);
        trade(call, from, MixedWide(recvbuf.0, recvcounts, rdispls, recvtypes))
    }
    ;
}

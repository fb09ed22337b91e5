//! Grids and graphs of ranks. None is ever reordered.

use super::creation::split;
use crate::abi::*;
use crate::error::Result;
use crate::objects::{Communicator, Grid, Topology};
use std::rc::Rc;

pub(super) fn of(comm: &Communicator) -> Result<Rc<Topology>> {
    comm.topology.clone().ok_or_else(|| error!(ERR_TOPOLOGY, "the communicator has no topology"))
}

fn with_grid(comm: CommId, body: impl FnOnce(&Communicator, &Grid) -> Result<()>) -> Result<()> {
    let comm = comm.get()?;
    let Topology::Cartesian(grid) = &*of(&comm)? else {
        return Err(error!(ERR_TOPOLOGY, "the topology is no grid"));
    };
    body(&comm, grid)
}

fn graph(comm: CommId) -> Result<Vec<Vec<i32>>> {
    let Topology::Graph(nodes) = &*of(&*comm.get()?)? else {
        return Err(error!(ERR_TOPOLOGY, "the topology is no graph"));
    };
    Ok(nodes.clone())
}

fn graph_neighbours(comm: CommId, rank: i32) -> Result<Vec<i32>> {
    comm.get()?.group.at(rank)?;
    Ok(graph(comm)?.swap_remove(rank as usize))
}

fn dimensions(count: i32) -> Result<usize> {
    usize::try_from(count).map_err(|_| error!(ERR_DIMS, "there cannot be {count} dimensions"))
}

/// A grid, and how many ranks it takes.
fn grid(count: i32, sizes: In<i32>, periods: In<i32>) -> Result<(Grid, i64)> {
    let (sizes, periods) = (sizes.slice(dimensions(count)?)?, periods.slice(dimensions(count)?)?);
    ensure!(sizes.iter().all(|&size| size > 0), ERR_DIMS, "the sizes {sizes:?} are not all positive");
    let ranks = sizes.iter().fold(1, |product: i64, &size| product.saturating_mul(size.into()));
    Ok((Grid(sizes.iter().zip(periods).map(|(&size, &wraps)| (size, wraps != 0)).collect()), ranks))
}

/// This rank's place in a topology of the first `size` ranks, or `MPI_UNDEFINED`.
fn place_among(comm: &Communicator, size: i64) -> Result<i32> {
    comm.require_intra()?;
    let ranks = comm.group.len();
    ensure!(
        (0..=ranks.into()).contains(&size),
        ERR_ARG,
        "the topology takes {size} ranks, and there are {ranks}"
    );
    Ok(if i64::from(comm.rank()) < size { comm.rank() as i32 } else { UNDEFINED })
}

fn create(comm: CommId, topology: Topology, size: i64, out: Out<CommId>) -> Result<()> {
    let comm = comm.get()?;
    split(&comm, (place_among(&comm, size)?.min(0), 0), Some(topology.into()), out)
}

/// `count` factors of `product`, none over `most`, from the greatest down and as even as can be.
fn factors(product: i32, count: usize, most: i32) -> Option<Vec<i32>> {
    if product == 1 {
        return Some(vec![1; count]);
    }
    let small = (1..=product.isqrt()).filter(|divisor| product % divisor == 0);
    let divisors = small.clone().chain(small.rev().map(|divisor| product / divisor));
    let enough =
        |first: &i32| *first <= most && i64::from(*first).saturating_pow(count as u32) >= product.into();
    divisors
        .filter(enough)
        .find_map(|first| Some([vec![first], factors(product / first, count - 1, first)?].concat()))
}

calls! {
    fn MPI_Topo_test(comm: CommId, kind: Out<i32>) {
        kind.set(match comm.get()?.topology.as_deref() {
            Some(Topology::Cartesian(_)) => CART,
            Some(Topology::Graph(_)) => GRAPH,
            Some(Topology::Distributed { .. }) => DIST_GRAPH,
            None => UNDEFINED,
        })
    }

    fn MPI_Dims_create(nnodes: i32, ndims: i32, dims: Out<i32>) {
        let dims = dims.cells(dimensions(ndims)?)?;
        let (free, fixed): (Vec<_>, Vec<_>) = dims.iter().partition(|size| size.get() == 0);
        let divide = |rest: i32, size: &&std::cell::Cell<i32>| (size.get() > 0 && rest % size.get() == 0).then(|| rest / size.get());
        let sizes = fixed.iter().try_fold(nnodes, divide).filter(|&rest| rest > 0).and_then(|rest| factors(rest, free.len(), rest));
        let sizes = sizes.ok_or_else(|| error!(ERR_DIMS, "no grid of {nnodes} ranks has the given sizes"))?;
        free.iter().zip(sizes).for_each(|(cell, size)| cell.set(size));
        Ok(())
    }

    fn MPI_Cart_create(comm: CommId, ndims: i32, dims: In<i32>, periods: In<i32>, _reorder: i32, newcomm: Out<CommId>) {
        let (grid, size) = grid(ndims, dims, periods)?;
        create(comm, Topology::Cartesian(grid), size, newcomm)
    }

    fn MPI_Cart_map(comm: CommId, ndims: i32, dims: In<i32>, periods: In<i32>, newrank: Out<i32>) {
        newrank.set(place_among(&*comm.get()?, grid(ndims, dims, periods)?.1)?)
    }

    fn MPI_Cartdim_get(comm: CommId, ndims: Out<i32>) {
        with_grid(comm, |_, grid| ndims.set(grid.0.len() as i32))
    }

    fn MPI_Cart_get(comm: CommId, maxdims: i32, dims: Out<i32>, periods: Out<i32>, coords: Out<i32>) {
        with_grid(comm, |comm, grid| {
            let (sizes, wraps): (Vec<_>, Vec<_>) = grid.0.iter().map(|&(size, wraps)| (size, i32::from(wraps))).unzip();
            dims.fill(dimensions(maxdims)?, &sizes)?;
            periods.fill(dimensions(maxdims)?, &wraps)?;
            coords.fill(dimensions(maxdims)?, &grid.coordinates(comm.rank() as i32))
        })
    }

    fn MPI_Cart_rank(comm: CommId, coords: In<i32>, rank: Out<i32>) {
        with_grid(comm, |_, grid| {
            let coords = coords.slice(grid.0.len())?;
            let found = grid.rank(coords.iter().map(|&at| at.into()));
            rank.set(found.ok_or_else(|| error!(ERR_ARG, "the coordinates {coords:?} are outside the grid"))?)
        })
    }

    fn MPI_Cart_coords(comm: CommId, rank: i32, maxdims: i32, coords: Out<i32>) {
        with_grid(comm, |comm, grid| {
            comm.group.at(rank)?;
            coords.fill(dimensions(maxdims)?, &grid.coordinates(rank))
        })
    }

    fn MPI_Cart_shift(comm: CommId, direction: i32, disp: i32, source: Out<i32>, dest: Out<i32>) {
        with_grid(comm, |comm, grid| {
            ensure!((direction as usize) < grid.0.len(), ERR_DIMS, "the grid has no dimension {direction}");
            source.set(grid.step(comm.rank() as i32, direction as usize, -i64::from(disp)))?;
            dest.set(grid.step(comm.rank() as i32, direction as usize, disp.into()))
        })
    }

    fn MPI_Cart_sub(comm: CommId, remain_dims: In<i32>, newcomm: Out<CommId>) {
        with_grid(comm, |comm, grid| {
            let remains = remain_dims.slice(grid.0.len())?;
            let kept = grid.0.iter().zip(remains).filter(|(_, remains)| **remains != 0).map(|(&kept, _)| kept);
            let own = grid.coordinates(comm.rank() as i32).into_iter().zip(remains);
            let corner = grid.rank(own.map(|(at, &remains)| if remains == 0 { at.into() } else { 0 }));
            let topology = Topology::Cartesian(Grid(kept.collect()));
            split(comm, (corner.expect("a corner is in its grid"), 0), Some(topology.into()), newcomm)
        })
    }

    fn MPI_Graph_create(comm: CommId, nnodes: i32, index: In<i32>, edges: In<i32>, _reorder: i32, newcomm: Out<CommId>) {
        let (mut nodes, mut start) = (Vec::new(), 0);
        for &end in index.slice(length(nnodes)?)? {
            let own = edges.slice(length(end)?)?.get(start..).filter(|own| own.iter().all(|to| (0..nnodes).contains(to)));
            nodes.push(own.ok_or_else(|| error!(ERR_ARG, "the edges up to {end} are not those of a node"))?.to_vec());
            start = end as usize;
        }
        create(comm, Topology::Graph(nodes), nnodes.into(), newcomm)
    }

    fn MPI_Graph_map(comm: CommId, nnodes: i32, _index: In<i32>, _edges: In<i32>, newrank: Out<i32>) {
        newrank.set(place_among(&*comm.get()?, nnodes.into())?)
    }

    fn MPI_Graphdims_get(comm: CommId, nnodes: Out<i32>, nedges: Out<i32>) {
        nnodes.set(graph(comm)?.len() as i32)?;
        nedges.set(graph(comm)?.concat().len() as i32)
    }

    fn MPI_Graph_get(comm: CommId, maxindex: i32, maxedges: i32, index: Out<i32>, edges: Out<i32>) {
        let (nodes, mut end) = (graph(comm)?, 0);
        let ends = nodes.iter().map(|node| {
            end += node.len() as i32;
            end
        });
        index.fill(length(maxindex)?, &ends.collect::<Vec<_>>())?;
        edges.fill(length(maxedges)?, &nodes.concat())
    }

    fn MPI_Graph_neighbors_count(comm: CommId, rank: i32, nneighbors: Out<i32>) {
        nneighbors.set(graph_neighbours(comm, rank)?.len() as i32)
    }

    fn MPI_Graph_neighbors(comm: CommId, rank: i32, maxneighbors: i32, neighbors: Out<i32>) {
        neighbors.fill(length(maxneighbors)?, &graph_neighbours(comm, rank)?)
    }

    fn MPI_Dist_graph_create_adjacent(
        comm: CommId, indegree: i32, sources: In<i32>, sourceweights: In<i32>, outdegree: i32,
        destinations: In<i32>, destweights: In<i32>, info: InfoId, _reorder: i32, newcomm: Out<CommId>,
    ) {
        super::info::hints(info)?;
        let read = |first: In<i32>, second: In<i32>| -> Result<_> {
            Ok([first.slice(length(indegree)?)?.to_vec(), second.slice(length(outdegree)?)?.to_vec()])
        };
        let (ends, group) = (read(sources, destinations)?, comm.get()?.group.clone());
        ends.iter().flatten().try_for_each(|&rank| group.at(rank).map(drop))?;
        let weights = (!is_no_weights(sourceweights)).then(|| read(sourceweights, destweights)).transpose()?;
        create(comm, Topology::Distributed { ends, weights }, group.len().into(), newcomm)
    }

    fn MPI_Dist_graph_neighbors_count(comm: CommId, indegree: Out<i32>, outdegree: Out<i32>, weighted: Out<i32>) {
        let Topology::Distributed { ends, weights } = &*of(&*comm.get()?)? else {
            return Err(error!(ERR_TOPOLOGY, "the topology is no distributed graph"));
        };
        indegree.set(ends[0].len() as i32)?;
        outdegree.set(ends[1].len() as i32)?;
        weighted.flag(weights.is_some())
    }

    fn MPI_Dist_graph_neighbors(
        comm: CommId, maxindegree: i32, sources: Out<i32>, sourceweights: Out<i32>, maxoutdegree: i32,
        destinations: Out<i32>, destweights: Out<i32>,
    ) {
        let Topology::Distributed { ends, weights } = &*of(&*comm.get()?)? else {
            return Err(error!(ERR_TOPOLOGY, "the topology is no distributed graph"));
        };
        let sides = [(maxindegree, sources, sourceweights), (maxoutdegree, destinations, destweights)];
        for (side, (room, ranks, weighed)) in sides.into_iter().enumerate() {
            ranks.fill(length(room)?, &ends[side])?;
            if let Some(weights) = weights.as_ref().filter(|_| !is_no_weights(weighed.input())) {
                weighed.fill(length(room)?, &weights[side])?;
            }
        }
        Ok(())
    }
}

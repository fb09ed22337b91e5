//! Grids and graphs of ranks. Only the checker ever reorders them.

use super::creation::{self, Settings};
use super::integers;
use crate::arguments::{self, Arguments};
use crate::error::Result;
use crate::freedoms::Reordering;
use crate::interface::*;
use crate::objects::{Communicator, Grid, Group, Hints, Topology};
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
fn grid(count: i32, sizes: In<i32>, periods: In<bool>) -> Result<(Grid, i64)> {
    let (sizes, periods) = (sizes.to_vec(dimensions(count)?)?, periods.to_vec(dimensions(count)?)?);
    ensure!(sizes.iter().all(|&size| size > 0), ERR_DIMS, "the sizes {sizes:?} are not all positive");
    let ranks = sizes.iter().fold(1, |product: i64, &size| product.saturating_mul(size.into()));
    Ok((Grid(sizes.into_iter().zip(periods).collect()), ranks))
}

/// The order of the ranks in a topology that takes `size` of them.
fn reordering(comm: &Communicator, size: i64, may_reorder: bool) -> Result<Reordering> {
    comm.require_intra()?;
    let ranks = comm.group.len();
    ensure!(
        (0..=ranks.into()).contains(&size),
        ERR_ARG,
        "the topology takes {size} ranks, and there are {ranks}"
    );
    Ok(Reordering::new(ranks, may_reorder && size > 0))
}

/// This process's rank in a topology of `size` ranks that may be reordered, if it is among them.
fn rank_among(comm: &Communicator, size: i64) -> Result<Option<u32>> {
    Ok(Some(reordering(comm, size, true)?.new_rank(comm.rank())).filter(|&rank| i64::from(rank) < size))
}

/// The group of these ranks of a communicator.
fn group_of(comm: &Communicator, ranks: impl Iterator<Item = u32>) -> Rc<Group> {
    comm.group.derive(ranks.map(|rank| comm.group.ranks()[rank as usize]).collect())
}

fn create(comm: CommId, size: i64, may_reorder: bool, settings: Settings, out: Out<CommId>) -> Result<()> {
    let comm = comm.get()?;
    let order = reordering(&comm, size, may_reorder)?;
    creation::create_with(
        &comm,
        group_of(&comm, (0..size as u32).map(|rank| order.old_rank(rank))),
        settings,
        out,
    )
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

pub(crate) fn topo_test(comm: CommId, kind: Out<TopologyKind>) -> Result<()> {
    kind.set(match comm.get()?.topology.as_deref() {
        Some(Topology::Cartesian(_)) => TopologyKind::Cartesian,
        Some(Topology::Graph(_)) => TopologyKind::Graph,
        Some(Topology::Distributed { .. }) => TopologyKind::DistributedGraph,
        None => TopologyKind::None,
    })
}

pub(crate) fn dims_create(nodes: i32, count: i32, dims: InOut<i32>) -> Result<()> {
    let given = (dims as In<i32>).to_vec(dimensions(count)?)?;
    let free: Vec<usize> = (0..given.len()).filter(|&dimension| given[dimension] == 0).collect();
    let divide = |rest: i32, &size: &i32| (size > 0 && rest % size == 0).then(|| rest / size);
    let rest = given.iter().filter(|&&size| size != 0).try_fold(nodes, divide).filter(|&rest| rest > 0);
    let sizes = rest.and_then(|rest| factors(rest, free.len(), rest));
    let sizes = sizes.ok_or_else(|| error!(ERR_DIMS, "no grid of {nodes} ranks has the given sizes"))?;
    free.into_iter().zip(sizes).try_for_each(|(dimension, size)| dims.write(dimension, size))
}

pub(crate) fn cart_create(
    comm: CommId,
    count: i32,
    dims: In<i32>,
    periods: In<bool>,
    reorder: bool,
    out: Out<CommId>,
) -> Result<()> {
    let (grid, size) = grid(count, dims, periods)?;
    let arguments = arguments::common(|| {
        let (dims, periods): (Vec<_>, Vec<_>) = grid.0.iter().copied().unzip();
        [
            arguments::list("`dims`", &dims),
            arguments::list("`periods`", &periods),
            arguments::value("`reorder`", reorder),
        ]
    });
    let topology = Some(Topology::Cartesian(grid).into());
    create(comm, size, reorder, Settings { topology, arguments, ..Settings::default() }, out)
}

pub(crate) fn cart_map(
    comm: CommId,
    count: i32,
    dims: In<i32>,
    periods: In<bool>,
    rank: Out<Option<u32>>,
) -> Result<()> {
    rank.set(rank_among(&*comm.get()?, grid(count, dims, periods)?.1)?)
}

pub(crate) fn cartdim_get(comm: CommId, count: Out<usize>) -> Result<()> {
    with_grid(comm, |_, grid| count.set(grid.0.len()))
}

pub(crate) fn cart_get(
    comm: CommId,
    room: i32,
    dims: Out<i32>,
    periods: Out<bool>,
    coords: Out<i32>,
) -> Result<()> {
    with_grid(comm, |comm, grid| {
        let room = dimensions(room)?;
        dims.fill(room, grid.0.iter().map(|&(size, _)| size))?;
        periods.fill(room, grid.0.iter().map(|&(_, wraps)| wraps))?;
        coords.fill(room, grid.coordinates(comm.rank() as i32))
    })
}

pub(crate) fn cart_rank(comm: CommId, coords: In<i64>, rank: Out<i32>) -> Result<()> {
    with_grid(comm, |_, grid| {
        let coords = coords.to_vec(grid.0.len())?;
        let found = grid.rank(coords.iter().copied());
        rank.set(found.ok_or_else(|| error!(ERR_ARG, "the coordinates {coords:?} are outside the grid"))?)
    })
}

pub(crate) fn cart_coords(comm: CommId, rank: i32, room: i32, coords: Out<i32>) -> Result<()> {
    with_grid(comm, |comm, grid| {
        comm.group.at(rank)?;
        coords.fill(dimensions(room)?, grid.coordinates(rank))
    })
}

pub(crate) fn cart_shift(
    comm: CommId,
    direction: i32,
    steps: i64,
    source: Out<Peer>,
    dest: Out<Peer>,
) -> Result<()> {
    with_grid(comm, |comm, grid| {
        ensure!((direction as usize) < grid.0.len(), ERR_DIMS, "the grid has no dimension {direction}");
        let neighbour =
            |steps| grid.step(comm.rank() as i32, direction as usize, steps).map_or(Peer::Null, Peer::Rank);
        source.set(neighbour(-steps))?;
        dest.set(neighbour(steps))
    })
}

pub(crate) fn cart_sub(comm: CommId, remains: In<bool>, out: Out<CommId>) -> Result<()> {
    with_grid(comm, |comm, grid| {
        let remains = remains.to_vec(grid.0.len())?;
        let kept = grid.0.iter().zip(&remains).filter(|(_, remains)| **remains).map(|(&kept, _)| kept);
        let (part, own) = (Grid(kept.collect()), grid.coordinates(comm.rank() as i32));
        let rank_in_whole = |rank| {
            let mut within = part.coordinates(rank).into_iter();
            let whole = own
                .iter()
                .zip(&remains)
                .filter_map(|(&at, &remains)| if remains { within.next() } else { Some(at) });
            grid.rank(whole.map(i64::from)).expect("the part lies within the grid") as u32
        };
        let group = group_of(comm, (0..part.0.iter().map(|&(size, _)| size).product()).map(rank_in_whole));
        let arguments = arguments::common(|| [arguments::list("`remain_dims`", &remains)]);
        let topology = Some(Topology::Cartesian(part).into());
        creation::create_with(comm, group, Settings { topology, arguments, ..Settings::default() }, out)
    })
}

pub(crate) fn graph_create(
    comm: CommId,
    count: usize,
    ends: In<usize>,
    edges: In<i32>,
    reorder: bool,
    out: Out<CommId>,
) -> Result<()> {
    let (ends, mut nodes, mut start) = (ends.to_vec(count)?, Vec::new(), 0);
    for &end in &ends {
        let own = (start..end).map(|edge| edges.read(edge)).collect::<Result<Vec<_>>>()?;
        let valid = start <= end && own.iter().all(|&to| (to as usize) < count);
        ensure!(valid, ERR_ARG, "the edges up to {end} are not those of a node");
        nodes.push(own);
        start = end;
    }
    let arguments = arguments::common(|| {
        [
            arguments::list("`index`", &ends),
            arguments::list("`edges`", &nodes.concat()),
            arguments::value("`reorder`", reorder),
        ]
    });
    let topology = Some(Topology::Graph(nodes).into());
    create(comm, count as i64, reorder, Settings { topology, arguments, ..Settings::default() }, out)
}

pub(crate) fn graph_map(comm: CommId, nodes: i64, rank: Out<Option<u32>>) -> Result<()> {
    rank.set(rank_among(&*comm.get()?, nodes)?)
}

pub(crate) fn graphdims_get(comm: CommId, nodes: Out<usize>, edges: Out<usize>) -> Result<()> {
    let graph = graph(comm)?;
    nodes.set(graph.len())?;
    edges.set(graph.iter().map(Vec::len).sum())
}

pub(crate) fn graph_get(
    comm: CommId,
    ends_max: usize,
    edges_max: usize,
    ends: Out<usize>,
    edges: Out<i32>,
) -> Result<()> {
    let (nodes, mut end) = (graph(comm)?, 0);
    ends.fill(
        ends_max,
        nodes.iter().map(|node| {
            end += node.len();
            end
        }),
    )?;
    edges.fill(edges_max, nodes.concat())
}

pub(crate) fn graph_neighbors_count(comm: CommId, rank: i32, count: Out<usize>) -> Result<()> {
    count.set(graph_neighbours(comm, rank)?.len())
}

pub(crate) fn graph_neighbors(comm: CommId, rank: i32, room: usize, neighbours: Out<i32>) -> Result<()> {
    neighbours.fill(room, graph_neighbours(comm, rank)?)
}

/// What all who make a distributed graph must agree on.
fn distributed_arguments(reorder: bool, weighted: bool) -> Arguments {
    arguments::common(|| {
        let weights = if weighted { "weighted" } else { "unweighted" };
        [arguments::value("`reorder`", reorder), arguments::value("the graph", weights)]
    })
}

/// A node's edges are in the order of the ranks that gave them. The weights are read only if the graph is `weighted`.
pub(crate) fn dist_graph_create(
    comm: CommId,
    count: usize,
    sources: In<i32>,
    degrees: In<usize>,
    destinations: In<i32>,
    weights: In<i32>,
    info: InfoId,
    reorder: bool,
    out: Out<CommId>,
    weighted: bool,
) -> Result<()> {
    let (hints, parent, out) = (super::info::hints(info, Hints::empty())?, comm.get()?, out.check()?);
    let size = parent.group.len();
    let (order, mut lists) = (reordering(&parent, size.into(), reorder)?, vec![Vec::new(); size as usize]);
    let nodes = sources.to_vec(count)?.into_iter().zip(degrees.to_vec(count)?);
    for (edge, source) in nodes.flat_map(|(source, degree)| std::iter::repeat_n(source, degree)).enumerate() {
        let (destination, weight) =
            (destinations.read(edge)?, if weighted { weights.read(edge)? } else { 0 });
        ensure!(weight >= 0, ERR_ARG, "the weight {weight} is negative");
        // The process that is given an end's rank is told which of its two lists has the edge, the other end, and the
        // weight.
        for (node, side, other) in [(destination, 0, source), (source, 1, destination)] {
            parent.group.at(node)?;
            lists[order.old_rank(node as u32) as usize].extend([side, other, weight]);
        }
    }
    let own = integers::all_to_all(&parent, &lists, distributed_arguments(reorder, weighted))?;
    let mut edges: Vec<&[i32]> = own.chunks(3).collect();
    if crate::freedoms::reverses_edges() {
        edges.reverse();
    }
    let column = |index: usize| {
        [0, 1].map(|side| edges.iter().filter(|edge| edge[0] == side).map(|edge| edge[index]).collect())
    };
    let topology =
        Some(Topology::Distributed { ends: column(1), weights: weighted.then(|| column(2)) }.into());
    create(comm, size.into(), reorder, Settings { topology, hints, arguments: None }, out)
}

/// The weights are read only if the graph is `weighted`.
pub(crate) fn dist_graph_create_adjacent(
    comm: CommId,
    indegree: usize,
    sources: In<i32>,
    source_weights: In<i32>,
    outdegree: usize,
    destinations: In<i32>,
    destination_weights: In<i32>,
    info: InfoId,
    reorder: bool,
    out: Out<CommId>,
    weighted: bool,
) -> Result<()> {
    let (hints, parent) = (super::info::hints(info, Hints::empty())?, comm.get()?);
    let read = |first: In<i32>, second: In<i32>| -> Result<_> {
        Ok([first.to_vec(indegree)?, second.to_vec(outdegree)?])
    };
    let (mut ends, size) = (read(sources, destinations)?, parent.group.len().into());
    ends.iter().flatten().try_for_each(|&rank| parent.group.at(rank).map(drop))?;
    let mut weights = weighted.then(|| read(source_weights, destination_weights)).transpose()?;
    let order = reordering(&parent, size, reorder)?;
    if !order.keeps_ranks() {
        // A node keeps its edges, so they go to the process that is given its rank.
        let (to, from) = (order.old_rank(parent.rank()), order.new_rank(parent.rank()));
        let degrees = integers::shift(&parent, &[indegree as i32, outdegree as i32], to, 2, from)?;
        for lists in [Some(&mut ends), weights.as_mut()].into_iter().flatten() {
            for (list, &degree) in lists.iter_mut().zip(&degrees) {
                *list = integers::shift(&parent, list, to, degree as usize, from)?;
            }
        }
    }
    let arguments = distributed_arguments(reorder, weighted);
    let topology = Some(Topology::Distributed { ends, weights }.into());
    create(comm, size, reorder, Settings { topology, hints, arguments }, out)
}

pub(crate) fn dist_graph_neighbors_count(
    comm: CommId,
    indegree: Out<usize>,
    outdegree: Out<usize>,
    weighted: Out<bool>,
) -> Result<()> {
    let Topology::Distributed { ends, weights } = &*of(&*comm.get()?)? else {
        return Err(error!(ERR_TOPOLOGY, "the topology is no distributed graph"));
    };
    indegree.set(ends[0].len())?;
    outdegree.set(ends[1].len())?;
    weighted.set(weights.is_some())
}

/// `wants_weights` says for the sources and for the destinations whether the caller has room for them.
pub(crate) fn dist_graph_neighbors(
    comm: CommId,
    indegree_max: usize,
    sources: Out<i32>,
    source_weights: Out<i32>,
    outdegree_max: usize,
    destinations: Out<i32>,
    destination_weights: Out<i32>,
    wants_weights: [bool; 2],
) -> Result<()> {
    let Topology::Distributed { ends, weights } = &*of(&*comm.get()?)? else {
        return Err(error!(ERR_TOPOLOGY, "the topology is no distributed graph"));
    };
    let sides = [(indegree_max, sources, source_weights), (outdegree_max, destinations, destination_weights)];
    for (side, (room, ranks_out, weights_out)) in sides.into_iter().enumerate() {
        ranks_out.fill(room, ends[side].iter().copied())?;
        if let Some(weights) = weights.as_ref().filter(|_| wants_weights[side]) {
            weights_out.fill(room, weights[side].iter().copied())?;
        }
    }
    Ok(())
}

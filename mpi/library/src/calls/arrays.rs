//! The constructors of datatypes for parts of arrays.

use super::constructors::{contents, make};
use crate::abi::*;
use crate::datatype::Map;
use crate::error::Result;

/// Builds an array from its fastest dimension outwards. `select` takes this rank's part of one dimension.
fn array(
    sizes: &[i32],
    order: i32,
    item: TypeId,
    select: impl Fn(usize, &Map) -> Result<Map>,
) -> Result<Map> {
    ensure!(
        !sizes.is_empty() && sizes.iter().all(|&size| size > 0),
        ERR_ARG,
        "no array has the sizes {sizes:?}"
    );
    ensure!(order == ORDER_C || order == ORDER_FORTRAN, ERR_ARG, "{order} is no order of an array");
    (0..sizes.len()).try_fold(item.get()?.map.clone(), |row, step| {
        let dimension = if order == ORDER_C { sizes.len() - 1 - step } else { step };
        Ok(select(dimension, &row)?.resized(0, row.extent().saturating_mul(sizes[dimension].into())))
    })
}

/// The rows of `size` that process `place` among `count` gets when they are dealt out `block` at a time.
fn dealt(row: &Map, [size, block, place, count]: [i64; 4]) -> Map {
    let (rest, cycle) = ((size - place * block).max(0), block * count);
    let (whole, last) =
        if rest % cycle >= block { (rest / cycle + 1, 0) } else { (rest / cycle, rest % cycle) };
    let rows = |count: i64| row.extent().saturating_mul(count);
    let blocks = row.times(block as u64).repeated(whole as u64, rows(cycle));
    Map::joined([blocks, row.times(last as u64).shifted(rows(whole * cycle))]).shifted(rows(place * block))
}

calls! {
    fn MPI_Type_create_subarray(
        ndims: i32, sizes: In<i32>, subsizes: In<i32>, starts: In<i32>, order: i32, oldtype: TypeId,
        newtype: Out<TypeId>,
    ) {
        let count = length(ndims)?;
        let (sizes, lens, starts) = (sizes.slice(count)?, subsizes.slice(count)?, starts.slice(count)?);
        let map = array(sizes, order, oldtype, |at, row| {
            let (size, len, start) = (sizes[at], lens[at], starts[at]);
            ensure!(len >= 0 && (0..=size - len).contains(&start), ERR_ARG, "{len} from {start} are not within {size}");
            Ok(row.times(len as u64).shifted(row.extent().saturating_mul(start.into())))
        })?;
        make(map, contents(COMBINER_SUBARRAY, &[&[ndims], sizes, lens, starts, &[order]], &[], &[oldtype])?, newtype)
    }

    fn MPI_Type_create_darray(
        size: i32, rank: i32, ndims: i32, gsizes: In<i32>, distribs: In<i32>, dargs: In<i32>, psizes: In<i32>,
        order: i32, oldtype: TypeId, newtype: Out<TypeId>,
    ) {
        let count = length(ndims)?;
        let (sizes, ways) = (gsizes.slice(count)?, distribs.slice(count)?);
        let (blocks, grid) = (dargs.slice(count)?, psizes.slice(count)?);
        let processes = grid.iter().try_fold(1, |product: i32, &side| product.checked_mul(side.max(0)));
        ensure!(processes == Some(size), ERR_ARG, "a grid of {grid:?} does not have {size} processes");
        ensure!((0..size).contains(&rank), ERR_RANK, "there is no rank {rank} among {size}");
        let map = array(sizes, order, oldtype, |at, row| {
            let (rows, side) = (sizes[at], grid[at]);
            let least = (rows - 1) / side + 1;
            let block = match (ways[at], blocks[at]) {
                (DISTRIBUTE_NONE, _) | (DISTRIBUTE_BLOCK, DISTRIBUTE_DFLT_DARG) => least,
                (DISTRIBUTE_CYCLIC, DISTRIBUTE_DFLT_DARG) => 1,
                (DISTRIBUTE_CYCLIC, block @ 1..) => block,
                (DISTRIBUTE_BLOCK, block) if block >= least => block,
                (way, block) => return Err(error!(ERR_ARG, "distribution {way} cannot deal {rows} in blocks of {block}")),
            };
            let place = rank / grid[at + 1..].iter().product::<i32>() % side;
            Ok(dealt(row, [rows, block, place, side].map(i64::from)))
        })?;
        let integers = [&[size, rank, ndims], sizes, ways, blocks, grid, &[order]];
        make(map, contents(COMBINER_DARRAY, &integers, &[], &[oldtype])?, newtype)
    }
}

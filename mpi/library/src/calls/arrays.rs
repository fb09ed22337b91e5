//! The constructors of datatypes for parts of arrays.

use super::constructors::make;
use crate::datatype::{Contents, Map};
use crate::error::Result;
use crate::interface::*;

/// Builds an array from its fastest dimension outwards. `select` takes this rank's part of one dimension.
fn array(
    sizes: &[i64],
    order: Order,
    item: &Map,
    select: impl Fn(usize, &Map) -> Result<Map>,
) -> Result<Map> {
    ensure!(
        !sizes.is_empty() && sizes.iter().all(|&size| size > 0),
        ERR_ARG,
        "no array has the sizes {sizes:?}"
    );
    (0..sizes.len()).try_fold(item.clone(), |row, step| {
        let dimension = if order == Order::C { sizes.len() - 1 - step } else { step };
        Ok(select(dimension, &row)?.resized(0, row.extent().saturating_mul(sizes[dimension])))
    })
}

/// The rows of `size` that process `place` among `count` gets in a block-cyclic distribution.
fn block_cyclic(row: &Map, [size, block, place, count]: [i64; 4]) -> Map {
    let (rest, cycle) = ((size - place * block).max(0), block * count);
    let (whole, last) =
        if rest % cycle >= block { (rest / cycle + 1, 0) } else { (rest / cycle, rest % cycle) };
    let rows = |count: i64| row.extent().saturating_mul(count);
    let blocks = row.times(block as u64).repeated(whole as u64, rows(cycle));
    Map::joined([blocks, row.times(last as u64).shifted(rows(whole * cycle))]).shifted(rows(place * block))
}

fn contents(
    combiner: Combiner,
    integers: impl Iterator<Item = Integer>,
    order: Order,
    old: TypeId,
) -> Result<Contents> {
    let integers = integers.chain([Integer::Order(order)]).collect();
    Ok(Contents::new(combiner, integers, vec![old.get()?]))
}

pub(crate) fn subarray(
    count: usize,
    sizes: In<i64>,
    lens: In<i64>,
    starts: In<i64>,
    order: Order,
    old: TypeId,
    out: Out<TypeId>,
    width: Width,
) -> Result<()> {
    let (sizes, lens, starts) = (sizes.to_vec(count)?, lens.to_vec(count)?, starts.to_vec(count)?);
    let integers = [count as i64].into_iter().chain([&sizes, &lens, &starts].into_iter().flatten().copied());
    let contents = contents(Combiner::Subarray, integers.map(Integer::Number), order, old)?;
    let shape = sizes.clone();
    let select = move |dimension: usize, row: &Map| {
        let (size, len, start) = (sizes[dimension], lens[dimension], starts[dimension]);
        ensure!(
            len >= 0 && (0..=size - len).contains(&start),
            ERR_ARG,
            "{len} from {start} are not within {size}"
        );
        Ok(row.times(len as u64).shifted(row.extent().saturating_mul(start)))
    };
    make(contents.in_width(width, 1..1 + 3 * count), out, move |old| array(&shape, order, &old[0], &select))
}

pub(crate) fn darray(
    size: i64,
    rank: i64,
    count: usize,
    sizes: In<i64>,
    distributions: In<Distribution>,
    blocks: In<BlockSize>,
    grid: In<i64>,
    order: Order,
    old: TypeId,
    out: Out<TypeId>,
    width: Width,
) -> Result<()> {
    let (sizes, distributions) = (sizes.to_vec(count)?, distributions.to_vec(count)?);
    let (blocks, grid) = (blocks.to_vec(count)?, grid.to_vec(count)?);
    let processes = grid.iter().try_fold(1, |product: i64, &side| product.checked_mul(side.max(0)));
    ensure!(processes == Some(size), ERR_ARG, "a grid of {grid:?} does not have {size} processes");
    ensure!((0..size).contains(&rank), ERR_RANK, "there is no rank {rank} among {size}");
    let integers = ([size, rank, count as i64].into_iter().chain(sizes.iter().copied()).map(Integer::Number))
        .chain(distributions.iter().copied().map(Integer::Distribution))
        .chain(blocks.iter().copied().map(Integer::BlockSize))
        .chain(grid.iter().copied().map(Integer::Number));
    let contents = contents(Combiner::Darray, integers, order, old)?;
    let shape = sizes.clone();
    let select = move |dimension: usize, row: &Map| {
        let (rows, side) = (sizes[dimension], grid[dimension]);
        let least = (rows - 1) / side + 1;
        let block = match (distributions[dimension], blocks[dimension]) {
            (Distribution::None, _) | (Distribution::Block, BlockSize::Default) => least,
            (Distribution::Cyclic, BlockSize::Default) => 1,
            (Distribution::Cyclic, BlockSize::Of(block @ 1..)) => block.into(),
            (Distribution::Block, BlockSize::Of(block)) if i64::from(block) >= least => block.into(),
            (_, BlockSize::Of(block)) => {
                return Err(error!(
                    ERR_ARG,
                    "{rows} items cannot be distributed over {side} in blocks of {block}"
                ));
            }
        };
        let place = rank / grid[dimension + 1..].iter().product::<i64>() % side;
        Ok(block_cyclic(row, [rows, block, place, side]))
    };
    make(contents.in_width(width, 3..3 + count), out, move |old| array(&shape, order, &old[0], &select))
}

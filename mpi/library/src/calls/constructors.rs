//! The constructors of datatypes from blocks.

use crate::datatype::{Contents, Datatype, Map};
use crate::error::Result;
use crate::interface::*;
use std::iter::repeat;

/// The arguments of a constructor whose integers are all plain numbers.
fn contents(
    combiner: Combiner,
    numbers: &[&[i64]],
    addresses: &[i64],
    types: &[TypeId],
    width: Width,
) -> Result<Contents> {
    let integers = numbers.iter().copied().flatten().copied().map(Integer::Number).collect();
    let datatypes = types.iter().map(|datatype| datatype.get()).collect::<Result<_>>()?;
    Ok(Contents { addresses: addresses.into(), ..Contents::new(combiner, integers, datatypes) }
        .in_width(width, ..))
}

pub(super) fn make(map: Map, contents: Contents, out: Out<TypeId>) -> Result<()> {
    out.check()?.set(Datatype::new(map, contents).publish()?)
}

fn block(datatype: &Datatype, len: i64) -> Result<Map> {
    ensure!(len >= 0, ERR_ARG, "the block length {len} is negative");
    Ok(datatype.map.times(len as u64))
}

/// Joins blocks, each with its length and its offset in bytes. They have one type, or each its own.
fn blocks(
    contents: &Contents,
    lens: impl IntoIterator<Item = i64>,
    offsets: impl IntoIterator<Item = i64>,
) -> Result<Map> {
    let parts = offsets.into_iter().zip(lens).zip(contents.datatypes.iter().cycle());
    let mut failure = Ok(());
    let map = Map::joined(parts.map_while(|((offset, len), datatype)| {
        block(datatype, len).map(|block| block.shifted(offset)).map_err(|error| failure = Err(error)).ok()
    }));
    failure.map(|()| map)
}

/// Converts offsets from items of a datatype to bytes.
fn to_bytes(offsets: Vec<i64>, datatype: TypeId) -> Result<impl Iterator<Item = i64>> {
    let extent = datatype.get()?.map.extent();
    Ok(offsets.into_iter().map(move |offset| extent.saturating_mul(offset)))
}

pub(crate) fn contiguous(count: usize, old: TypeId, out: Out<TypeId>, width: Width) -> Result<()> {
    let contents = contents(Combiner::Contiguous, &[&[count as i64]], &[], &[old], width)?;
    make(old.get()?.map.times(count as u64), contents, out)
}

pub(crate) fn vector(
    count: usize,
    len: i64,
    stride: i64,
    old: TypeId,
    out: Out<TypeId>,
    width: Width,
) -> Result<()> {
    let contents = contents(Combiner::Vector, &[&[count as i64, len, stride]], &[], &[old], width)?;
    let old = old.get()?;
    make(block(&old, len)?.repeated(count as u64, old.map.extent().saturating_mul(stride)), contents, out)
}

pub(crate) fn hvector(
    count: usize,
    len: i64,
    stride: i64,
    old: TypeId,
    out: Out<TypeId>,
    width: Width,
) -> Result<()> {
    let contents = contents(Combiner::Hvector, &[&[count as i64, len]], &[stride], &[old], width)?;
    make(block(&*old.get()?, len)?.repeated(count as u64, stride), contents, out)
}

pub(crate) fn indexed(
    count: usize,
    lens: In<i64>,
    offsets: In<i64>,
    old: TypeId,
    out: Out<TypeId>,
    width: Width,
) -> Result<()> {
    let (lens, offsets) = (lens.to_vec(count)?, offsets.to_vec(count)?);
    let contents = contents(Combiner::Indexed, &[&[count as i64], &lens, &offsets], &[], &[old], width)?;
    make(blocks(&contents, lens, to_bytes(offsets, old)?)?, contents, out)
}

pub(crate) fn hindexed(
    count: usize,
    lens: In<i64>,
    offsets: In<i64>,
    old: TypeId,
    out: Out<TypeId>,
    width: Width,
) -> Result<()> {
    let (lens, offsets) = (lens.to_vec(count)?, offsets.to_vec(count)?);
    let contents = contents(Combiner::Hindexed, &[&[count as i64], &lens], &offsets, &[old], width)?;
    make(blocks(&contents, lens, offsets)?, contents, out)
}

pub(crate) fn indexed_block(
    count: usize,
    len: i64,
    offsets: In<i64>,
    old: TypeId,
    out: Out<TypeId>,
    width: Width,
) -> Result<()> {
    let offsets = offsets.to_vec(count)?;
    let contents = contents(Combiner::IndexedBlock, &[&[count as i64, len], &offsets], &[], &[old], width)?;
    make(blocks(&contents, repeat(len), to_bytes(offsets, old)?)?, contents, out)
}

pub(crate) fn hindexed_block(
    count: usize,
    len: i64,
    offsets: In<i64>,
    old: TypeId,
    out: Out<TypeId>,
    width: Width,
) -> Result<()> {
    let offsets = offsets.to_vec(count)?;
    let contents = contents(Combiner::HindexedBlock, &[&[count as i64, len]], &offsets, &[old], width)?;
    make(blocks(&contents, repeat(len), offsets)?, contents, out)
}

pub(crate) fn structure(
    count: usize,
    lens: In<i64>,
    offsets: In<i64>,
    types: In<TypeId>,
    out: Out<TypeId>,
    width: Width,
) -> Result<()> {
    let (lens, offsets) = (lens.to_vec(count)?, offsets.to_vec(count)?);
    let contents =
        contents(Combiner::Struct, &[&[count as i64], &lens], &offsets, &types.to_vec(count)?, width)?;
    make(blocks(&contents, lens, offsets)?.padded(), contents, out)
}

pub(crate) fn resized(old: TypeId, lower: i64, extent: i64, out: Out<TypeId>, width: Width) -> Result<()> {
    let contents = contents(Combiner::Resized, &[], &[lower, extent], &[old], width)?;
    make(old.get()?.map.clone().resized(lower, extent), contents, out)
}

pub(crate) fn dup(handle: TypeId, out: Out<TypeId>) -> Result<()> {
    let (old, out) = (handle.get()?, out.check()?);
    let new = old.equal(contents(Combiner::Dup, &[], &[], &[handle], Width::Int)?);
    out.set(TypeId::NULL)?;
    old.attributes.copy_to(Holder::Datatype(handle), &new.attributes)?;
    out.set(new.publish()?)
}

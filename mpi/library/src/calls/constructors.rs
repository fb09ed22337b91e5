//! The constructors of datatypes from blocks.

use crate::datatype::{Contents, Datatype, Map};
use crate::error::Result;
use crate::interface::*;
use std::iter::repeat;
use std::rc::Rc;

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

/// Gives the program the datatype whose map `lay_out` makes from those of the datatypes in `contents`.
pub(super) fn make(
    contents: Contents,
    out: Out<TypeId>,
    lay_out: impl Fn(&[Map]) -> Result<Map> + 'static,
) -> Result<()> {
    let map = lay_out(&contents.datatypes.iter().map(|part| part.map.clone()).collect::<Vec<_>>())?;
    out.check()?.set(Datatype::new(map, Contents { lay_out: Some(Rc::new(lay_out)), ..contents }).publish()?)
}

fn block(item: &Map, len: i64) -> Result<Map> {
    ensure!(len >= 0, ERR_ARG, "the block length {len} is negative");
    Ok(item.times(len as u64))
}

/// Joins blocks, each with its length and its offset in bytes. They have one type, or each its own.
fn blocks(
    items: &[Map],
    lens: impl IntoIterator<Item = i64>,
    offsets: impl IntoIterator<Item = i64>,
) -> Result<Map> {
    let parts = offsets.into_iter().zip(lens).zip(items.iter().cycle());
    let mut failure = Ok(());
    let map = Map::joined(parts.map_while(|((offset, len), item)| {
        block(item, len).map(|block| block.shifted(offset)).map_err(|error| failure = Err(error)).ok()
    }));
    failure.map(|()| map)
}

/// Converts offsets from items of a datatype to bytes.
fn to_bytes(offsets: &[i64], item: &Map) -> impl Iterator<Item = i64> {
    let extent = item.extent();
    offsets.iter().map(move |&offset| extent.saturating_mul(offset))
}

pub(crate) fn contiguous(count: usize, old: TypeId, out: Out<TypeId>, width: Width) -> Result<()> {
    let contents = contents(Combiner::Contiguous, &[&[count as i64]], &[], &[old], width)?;
    make(contents, out, move |old| Ok(old[0].times(count as u64)))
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
    make(contents, out, move |old| {
        Ok(block(&old[0], len)?.repeated(count as u64, old[0].extent().saturating_mul(stride)))
    })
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
    make(contents, out, move |old| Ok(block(&old[0], len)?.repeated(count as u64, stride)))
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
    make(contents, out, move |old| blocks(old, lens.iter().copied(), to_bytes(&offsets, &old[0])))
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
    make(contents, out, move |old| blocks(old, lens.iter().copied(), offsets.iter().copied()))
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
    make(contents, out, move |old| blocks(old, repeat(len), to_bytes(&offsets, &old[0])))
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
    make(contents, out, move |old| blocks(old, repeat(len), offsets.iter().copied()))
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
    make(contents, out, move |old| Ok(blocks(old, lens.iter().copied(), offsets.iter().copied())?.padded()))
}

pub(crate) fn resized(old: TypeId, lower: i64, extent: i64, out: Out<TypeId>, width: Width) -> Result<()> {
    let contents = contents(Combiner::Resized, &[], &[lower, extent], &[old], width)?;
    make(contents, out, move |old| Ok(old[0].clone().resized(lower, extent)))
}

pub(crate) fn dup(handle: TypeId, out: Out<TypeId>) -> Result<()> {
    let (old, out) = (handle.get()?, out.check()?);
    let new = old.equal(contents(Combiner::Dup, &[], &[], &[handle], Width::Int)?);
    out.set(TypeId::NULL)?;
    old.attributes.copy_to(Holder::Datatype(handle), &new.attributes)?;
    out.set(new.publish()?)
}

//! The constructors of datatypes from blocks.

use crate::abi::*;
use crate::datatype::{Contents, Datatype, Map};
use crate::error::Result;
use std::iter::repeat;

/// The arguments of a constructor.
pub(super) fn contents(
    combiner: i32,
    integers: &[&[i32]],
    addresses: &[Aint],
    types: &[TypeId],
) -> Result<Contents> {
    let datatypes = types.iter().map(|datatype| datatype.get()).collect::<Result<_>>()?;
    Ok(Contents { combiner, integers: integers.concat(), addresses: addresses.into(), datatypes })
}

pub(super) fn make(map: Map, contents: Contents, out: Out<TypeId>) -> Result<()> {
    out.check()?.set(Datatype::new(map, contents).publish()?)
}

fn block(datatype: &Datatype, len: i32) -> Result<Map> {
    ensure!(len >= 0, ERR_ARG, "the block length {len} is negative");
    Ok(datatype.map.times(len as u64))
}

fn vector(contents: Contents, count: i32, len: i32, stride: i64, out: Out<TypeId>) -> Result<()> {
    make(block(&contents.datatypes[0], len)?.repeated(length(count)? as u64, stride), contents, out)
}

/// Joins blocks, each with its length and its offset in bytes. They have one type, or each its own.
fn blocks(
    contents: &Contents,
    lens: impl Iterator<Item = i32>,
    offsets: impl Iterator<Item = i64>,
) -> Result<Map> {
    let parts = offsets.zip(lens).zip(contents.datatypes.iter().cycle());
    let mut failure = Ok(());
    let map = Map::joined(parts.map_while(|((offset, len), datatype)| {
        block(datatype, len).map(|block| block.shifted(offset)).map_err(|error| failure = Err(error)).ok()
    }));
    failure.map(|()| map)
}

fn in_bytes(offsets: &[Aint]) -> impl Iterator<Item = i64> {
    offsets.iter().map(|offset| offset.0)
}

fn in_items(offsets: &[i32], datatype: TypeId) -> Result<impl Iterator<Item = i64>> {
    let extent = datatype.get()?.map.extent();
    Ok(offsets.iter().map(move |&offset| extent.saturating_mul(offset.into())))
}

calls! {
    fn MPI_Type_contiguous(count: i32, oldtype: TypeId, newtype: Out<TypeId>) {
        let contents = contents(COMBINER_CONTIGUOUS, &[&[count]], &[], &[oldtype])?;
        make(oldtype.get()?.map.times(length(count)? as u64), contents, newtype)
    }

    fn MPI_Type_vector(count: i32, blocklength: i32, stride: i32, oldtype: TypeId, newtype: Out<TypeId>) {
        let contents = contents(COMBINER_VECTOR, &[&[count, blocklength, stride]], &[], &[oldtype])?;
        vector(contents, count, blocklength, oldtype.get()?.map.extent().saturating_mul(stride.into()), newtype)
    }

    fn MPI_Type_create_hvector | MPI_Type_hvector(
        count: i32, blocklength: i32, stride: Aint, oldtype: TypeId, newtype: Out<TypeId>,
    ) {
        let contents = contents(COMBINER_HVECTOR, &[&[count, blocklength]], &[stride], &[oldtype])?;
        vector(contents, count, blocklength, stride.0, newtype)
    }

    fn MPI_Type_indexed(count: i32, blocklengths: In<i32>, displs: In<i32>, oldtype: TypeId, newtype: Out<TypeId>) {
        let (lens, offsets) = (blocklengths.slice(length(count)?)?, displs.slice(length(count)?)?);
        let contents = contents(COMBINER_INDEXED, &[&[count], lens, offsets], &[], &[oldtype])?;
        make(blocks(&contents, lens.iter().copied(), in_items(offsets, oldtype)?)?, contents, newtype)
    }

    fn MPI_Type_create_hindexed | MPI_Type_hindexed(
        count: i32, blocklengths: In<i32>, displs: In<Aint>, oldtype: TypeId, newtype: Out<TypeId>,
    ) {
        let (lens, offsets) = (blocklengths.slice(length(count)?)?, displs.slice(length(count)?)?);
        let contents = contents(COMBINER_HINDEXED, &[&[count], lens], offsets, &[oldtype])?;
        make(blocks(&contents, lens.iter().copied(), in_bytes(offsets))?, contents, newtype)
    }

    fn MPI_Type_create_indexed_block(
        count: i32, blocklength: i32, displs: In<i32>, oldtype: TypeId, newtype: Out<TypeId>,
    ) {
        let offsets = displs.slice(length(count)?)?;
        let contents = contents(COMBINER_INDEXED_BLOCK, &[&[count, blocklength], offsets], &[], &[oldtype])?;
        make(blocks(&contents, repeat(blocklength), in_items(offsets, oldtype)?)?, contents, newtype)
    }

    fn MPI_Type_create_hindexed_block(
        count: i32, blocklength: i32, displs: In<Aint>, oldtype: TypeId, newtype: Out<TypeId>,
    ) {
        let offsets = displs.slice(length(count)?)?;
        let contents = contents(COMBINER_HINDEXED_BLOCK, &[&[count, blocklength]], offsets, &[oldtype])?;
        make(blocks(&contents, repeat(blocklength), in_bytes(offsets))?, contents, newtype)
    }

    fn MPI_Type_create_struct | MPI_Type_struct(
        count: i32, blocklengths: In<i32>, displs: In<Aint>, types: In<TypeId>, newtype: Out<TypeId>,
    ) {
        let (lens, offsets) = (blocklengths.slice(length(count)?)?, displs.slice(length(count)?)?);
        let contents = contents(COMBINER_STRUCT, &[&[count], lens], offsets, types.slice(length(count)?)?)?;
        make(blocks(&contents, lens.iter().copied(), in_bytes(offsets))?.padded(), contents, newtype)
    }

    fn MPI_Type_create_resized(oldtype: TypeId, lb: Aint, extent: Aint, newtype: Out<TypeId>) {
        let contents = contents(COMBINER_RESIZED, &[], &[lb, extent], &[oldtype])?;
        make(oldtype.get()?.map.clone().resized(lb.0, extent.0), contents, newtype)
    }

    fn MPI_Type_dup(oldtype: TypeId, newtype: Out<TypeId>) {
        let (old, out) = (oldtype.get()?, newtype.check()?);
        let new = old.equal(contents(COMBINER_DUP, &[], &[], &[oldtype])?);
        out.set(DATATYPE_NULL)?;
        old.attributes.copy_to(oldtype.0, &new.attributes)?;
        out.set(new.publish()?)
    }
}

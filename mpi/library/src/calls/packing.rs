//! Packing by the program: as the library does, or in the portable form `external32`.

use crate::buffer::{Payload, Space, Typed};
use crate::datatype::{BasicType, Datatype};
use crate::error::Result;
use crate::external32;
use crate::interface::*;
use rendez_transports::Region;

/// The `len` bytes at a position in a buffer of packed data.
fn window(buffer: Buffer, size: i64, position: i64, len: u64) -> Result<Region> {
    ensure!((0..=size).contains(&position), ERR_ARG, "the position {position} is not within {size} bytes");
    let left = (size - position) as u64;
    ensure!(len <= left, ERR_TRUNCATE, "the data takes {len} bytes, and the buffer has {left} left");
    Ok(Typed::displaced(buffer, position, len, BasicType::MPI_BYTE.id().get()?)?
        .packed()
        .expect("bytes are packed"))
}

fn portable_size(representation: In<u8>, count: u64, datatype: &Datatype) -> Result<u64> {
    ensure!(representation.text()? == b"external32", ERR_UNSUPPORTED_DATAREP, "only external32 is supported");
    Ok(count.saturating_mul(datatype.map.signature.total(external32::size)))
}

pub(crate) fn pack(
    from: Buffer,
    count: usize,
    datatype: TypeId,
    into: Buffer,
    size: i64,
    position: InOut<i64>,
    comm: CommId,
) -> Result<()> {
    let (_, typed, at) = (comm.get()?, Typed::new(from, count, datatype)?, position.get()?);
    typed.pack(window(into, size, at, typed.len())?);
    position.set(at + typed.len() as i64)
}

pub(crate) fn unpack(
    from: Buffer,
    size: i64,
    position: InOut<i64>,
    into: Buffer,
    count: usize,
    datatype: TypeId,
    comm: CommId,
) -> Result<()> {
    let (_, typed, at) = (comm.get()?, Typed::new(into, count, datatype)?, position.get()?);
    typed.unpack(window(from, size, at, typed.len())?);
    position.set(at + typed.len() as i64)
}

pub(crate) fn pack_size(count: usize, datatype: TypeId, comm: CommId, size: Out<Option<u64>>) -> Result<()> {
    comm.get()?;
    size.set(datatype.get()?.map.size.checked_mul(count as u64))
}

pub(crate) fn pack_external(
    representation: In<u8>,
    from: Buffer,
    count: usize,
    datatype: TypeId,
    into: Buffer,
    size: i64,
    position: InOut<i64>,
) -> Result<()> {
    let (typed, at) = (Typed::new(from, count, datatype)?, position.get()?);
    let len = portable_size(representation, typed.count, &typed.datatype)?;
    external32::convert(&typed, Payload::outgoing(&typed)?.bytes, window(into, size, at, len)?, true);
    position.set(at + len as i64)
}

pub(crate) fn unpack_external(
    representation: In<u8>,
    from: Buffer,
    size: i64,
    position: InOut<i64>,
    into: Buffer,
    count: usize,
    datatype: TypeId,
) -> Result<()> {
    let (typed, at) = (Typed::new(into, count, datatype)?, position.get()?);
    let (len, native) =
        (portable_size(representation, typed.count, &typed.datatype)?, Space::new(typed.len())?);
    external32::convert(&typed, window(from, size, at, len)?, native.region(), false);
    typed.unpack(native.region());
    position.set(at + len as i64)
}

pub(crate) fn pack_external_size(
    representation: In<u8>,
    count: usize,
    datatype: TypeId,
    size: Out<u64>,
) -> Result<()> {
    size.set(portable_size(representation, count as u64, &*datatype.get()?)?)
}

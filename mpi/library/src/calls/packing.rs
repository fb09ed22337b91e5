//! Packing by the program: as the library does, or in the portable form `external32`.

use crate::buffer::{Payload, Space, Typed};
use crate::datatype::{Basic, BasicType, Class, Datatype};
use crate::error::Result;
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

/// The size of each of a type's numbers in `external32`.
fn portable_number(basic: &Basic) -> u64 {
    match basic.which {
        BasicType::MPI_LONG | BasicType::MPI_UNSIGNED_LONG => 4,
        BasicType::MPI_WCHAR => 2,
        _ => basic.number_size(),
    }
}

fn portable_size(representation: In<u8>, count: u64, datatype: &Datatype) -> Result<u64> {
    ensure!(representation.text()? == b"external32", ERR_UNSUPPORTED_DATAREP, "only external32 is supported");
    Ok(count.saturating_mul(
        datatype
            .map
            .signature
            .total(|basic| basic.size() / basic.number_size().max(1) * portable_number(basic)),
    ))
}

/// Converts packed data to `external32` if it `exports`, and otherwise from it.
fn convert(typed: &Typed, from: Region, into: Region, exports: bool) {
    let (mut read, mut written) = (0, 0);
    typed.signature(|basic, count| {
        let (native, portable) = (basic.number_size() as usize, portable_number(basic) as usize);
        let (from_len, into_len) = if exports { (native, portable) } else { (portable, native) };
        let is_x87 =
            cfg!(target_arch = "x86_64") && matches!(basic.class, Class::Extended | Class::ExtendedComplex);
        for _ in 0..count * basic.size() / basic.number_size() {
            let mut bytes = [0; 16];
            from.part(read, from_len).with_bytes(|number| bytes[..from_len].copy_from_slice(number));
            let spare = 128 - 8 * portable;
            bytes = if exports {
                let number = u128::from_le_bytes(bytes);
                (if is_x87 { quadruple(number) } else { number } << spare).to_be_bytes()
            } else if basic.class == Class::Signed {
                (i128::from_be_bytes(bytes) >> spare).to_le_bytes()
            } else {
                let number = u128::from_be_bytes(bytes) >> spare;
                if is_x87 { extended(number) } else { number }.to_le_bytes()
            };
            into.part(written, into_len).fill_from(&bytes[..into_len]);
            (read, written) = (read + from_len, written + into_len);
        }
    });
}

const FRACTION: u128 = (1 << 63) - 1;

/// The x87's numbers have the same sign and exponent as IEEE's 128-bit ones, and spell out the leading bit.
fn quadruple(extended: u128) -> u128 {
    (extended >> 64) << 112 | (extended & FRACTION) << 49
}

fn extended(quadruple: u128) -> u128 {
    let top = quadruple >> 112;
    top << 64 | u128::from(top & 0x7fff != 0) << 63 | (quadruple >> 49) & FRACTION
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
    convert(&typed, Payload::outgoing(&typed)?.bytes, window(into, size, at, len)?, true);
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
    convert(&typed, window(from, size, at, len)?, native.region(), false);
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

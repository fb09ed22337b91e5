//! The portable data representation `external32`, of packed data and of files.

use crate::buffer::Typed;
use crate::datatype::{Basic, BasicType, Class};
use rendez_transports::Region;

/// The size of each of a type's numbers in `external32`.
fn portable_number(basic: &Basic) -> u64 {
    match basic.which {
        BasicType::MPI_LONG | BasicType::MPI_UNSIGNED_LONG => 4,
        BasicType::MPI_WCHAR => 2,
        _ => basic.number_size(),
    }
}

/// The size of a value in `external32`.
pub(crate) fn size(basic: &Basic) -> u64 {
    basic.size() / basic.number_size().max(1) * portable_number(basic)
}

/// Converts packed data to `external32` if it `exports`, and otherwise from it, until `into` is full.
pub(crate) fn convert(typed: &Typed, from: Region, into: Region, exports: bool) {
    let (mut read, mut written) = (0, 0);
    typed.signature(|basic, count| {
        let (native, portable) = (basic.number_size() as usize, portable_number(basic) as usize);
        let (from_len, into_len) = if exports { (native, portable) } else { (portable, native) };
        let is_x87 =
            cfg!(target_arch = "x86_64") && matches!(basic.class, Class::Extended | Class::ExtendedComplex);
        for _ in 0..count * basic.size() / basic.number_size() {
            if written == into.len() {
                return;
            }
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

//! The predefined datatypes.

use crate::abi::TypeId;
use Class::*;

/// What a predefined type holds, which decides the operations that apply to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Signed,
    Unsigned,
    Real,
    /// C's `long double`.
    Extended,
    Complex,
    ExtendedComplex,
    Logical,
    Byte,
    /// Data that no operation takes.
    Opaque,
    /// A value and an index, as the types with these names.
    Pair(&'static str, &'static str),
}

/// A predefined datatype.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Basic {
    pub name: &'static str,
    pub handle: i32,
    pub class: Class,
}

impl Basic {
    /// The size of any but a pair is in its handle.
    pub fn size(&self) -> u64 {
        u64::from((self.handle >> 8) as u8)
    }

    /// The size of each of its numbers, which is also its alignment.
    pub fn number_size(&self) -> u64 {
        if matches!(self.class, Complex | ExtendedComplex) { self.size() / 2 } else { self.size() }
    }

    pub fn named(name: &str) -> &'static Basic {
        BASICS.iter().find(|basic| basic.name == name).expect("the library names only types in its table")
    }
}

/// `MPI_BYTE`.
pub(crate) const BYTE: TypeId = TypeId(0x4c00_010d);

macro_rules! basics {
    ($($class:expr => { $($name:ident = $handle:expr),* })*) => {
        pub(crate) static BASICS: &[Basic] =
            &[$($(Basic { name: stringify!($name), handle: $handle as u32 as i32, class: $class },)*)*];
    };
}

basics! {
    Signed => {
        MPI_CHAR = 0x4c00_0101, MPI_SIGNED_CHAR = 0x4c00_0118, MPI_SHORT = 0x4c00_0203, MPI_INT = 0x4c00_0405,
        MPI_LONG = 0x4c00_0807, MPI_LONG_LONG_INT = 0x4c00_0809, MPI_INT8_T = 0x4c00_0137,
        MPI_INT16_T = 0x4c00_0238, MPI_INT32_T = 0x4c00_0439, MPI_INT64_T = 0x4c00_083a,
        MPI_AINT = 0x4c00_0843, MPI_OFFSET = 0x4c00_0844, MPI_COUNT = 0x4c00_0845, MPI_INTEGER = 0x4c00_041b,
        MPI_INTEGER1 = 0x4c00_012d, MPI_INTEGER2 = 0x4c00_022f, MPI_INTEGER4 = 0x4c00_0430,
        MPI_INTEGER8 = 0x4c00_0831
    }
    Unsigned => {
        MPI_UNSIGNED_CHAR = 0x4c00_0102, MPI_UNSIGNED_SHORT = 0x4c00_0204, MPI_UNSIGNED = 0x4c00_0406,
        MPI_UNSIGNED_LONG = 0x4c00_0808, MPI_UNSIGNED_LONG_LONG = 0x4c00_0819, MPI_UINT8_T = 0x4c00_013b,
        MPI_UINT16_T = 0x4c00_023c, MPI_UINT32_T = 0x4c00_043d, MPI_UINT64_T = 0x4c00_083e
    }
    Real => {
        MPI_FLOAT = 0x4c00_040a, MPI_DOUBLE = 0x4c00_080b, MPI_REAL = 0x4c00_041c,
        MPI_DOUBLE_PRECISION = 0x4c00_081f, MPI_REAL4 = 0x4c00_0427, MPI_REAL8 = 0x4c00_0829,
        MPI_REAL16 = 0x4c00_102b
    }
    Extended => { MPI_LONG_DOUBLE = 0x4c00_100c }
    Complex => {
        MPI_C_COMPLEX = 0x4c00_0840, MPI_C_DOUBLE_COMPLEX = 0x4c00_1041, MPI_COMPLEX = 0x4c00_081e,
        MPI_DOUBLE_COMPLEX = 0x4c00_1022, MPI_COMPLEX8 = 0x4c00_0828, MPI_COMPLEX16 = 0x4c00_102a,
        MPI_COMPLEX32 = 0x4c00_202c, MPI_CXX_FLOAT_COMPLEX = 0x4c00_0834, MPI_CXX_DOUBLE_COMPLEX = 0x4c00_1035
    }
    ExtendedComplex => { MPI_C_LONG_DOUBLE_COMPLEX = 0x4c00_2042, MPI_CXX_LONG_DOUBLE_COMPLEX = 0x4c00_2036 }
    Logical => { MPI_C_BOOL = 0x4c00_013f, MPI_CXX_BOOL = 0x4c00_0133, MPI_LOGICAL = 0x4c00_041d }
    Byte => { MPI_BYTE = BYTE.0 }
    Opaque => {
        MPI_PACKED = 0x4c00_010f, MPI_WCHAR = 0x4c00_040e, MPI_CHARACTER = 0x4c00_011a, MPI_LB = 0x4c00_0010,
        MPI_UB = 0x4c00_0011
    }
    Pair("MPI_INT", "MPI_INT") => { MPI_2INT = 0x4c00_0816 }
    Pair("MPI_INTEGER", "MPI_INTEGER") => { MPI_2INTEGER = 0x4c00_0820 }
    Pair("MPI_REAL", "MPI_REAL") => { MPI_2REAL = 0x4c00_0821 }
    Pair("MPI_DOUBLE_PRECISION", "MPI_DOUBLE_PRECISION") => { MPI_2DOUBLE_PRECISION = 0x4c00_1023 }
    Pair("MPI_FLOAT", "MPI_INT") => { MPI_FLOAT_INT = 0x8c00_0000 }
    Pair("MPI_DOUBLE", "MPI_INT") => { MPI_DOUBLE_INT = 0x8c00_0001 }
    Pair("MPI_LONG", "MPI_INT") => { MPI_LONG_INT = 0x8c00_0002 }
    Pair("MPI_SHORT", "MPI_INT") => { MPI_SHORT_INT = 0x8c00_0003 }
    Pair("MPI_LONG_DOUBLE", "MPI_INT") => { MPI_LONG_DOUBLE_INT = 0x8c00_0004 }
}

//! The predefined datatypes.

use crate::interface::TypeId;
use BasicType::*;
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
    /// A value and an index, of these types.
    Pair(BasicType, BasicType),
}

/// A predefined datatype.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Basic {
    pub name: &'static str,
    pub which: BasicType,
    pub class: Class,
    bytes: u8,
}

impl Basic {
    /// How many bytes of data it has.
    pub const fn size(&self) -> u64 {
        self.bytes as u64
    }

    /// The size of each of its numbers, which is also its alignment.
    pub fn number_size(&self) -> u64 {
        if matches!(self.class, Complex | ExtendedComplex) { self.size() / 2 } else { self.size() }
    }
}

impl BasicType {
    pub const fn describe(self) -> &'static Basic {
        &BASICS[self as usize]
    }

    pub const fn id(self) -> TypeId {
        TypeId(self as u32)
    }
}

/// The size of a predefined type whose items lie side by side with no padding.
#[inline(always)]
pub(crate) fn dense_size(datatype: TypeId) -> Option<usize> {
    /// Zero for the others.
    static SIZES: [u8; BASICS.len()] = {
        let (mut sizes, mut index) = ([0; BASICS.len()], 0);
        while index < sizes.len() {
            sizes[index] = match BASICS[index].class {
                Pair(value, place) if value.describe().bytes != place.describe().bytes => 0,
                _ => BASICS[index].bytes,
            };
            index += 1;
        }
        sizes
    };
    SIZES.get(datatype.0 as usize).filter(|&&size| size > 0).map(|&size| size.into())
}

macro_rules! basics {
    ($($class:expr => { $($name:ident: $bytes:literal),* })*) => {
        /// Names a predefined datatype.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(non_camel_case_types, reason = "they are the standard's names")]
        pub(crate) enum BasicType {
            $($($name,)*)*
        }

        /// In the order of [`BasicType`].
        pub(crate) const BASICS: &[Basic] =
            &[$($(Basic { name: stringify!($name), which: $name, class: $class, bytes: $bytes },)*)*];
    };
}

basics! {
    Signed => {
        MPI_CHAR: 1, MPI_SIGNED_CHAR: 1, MPI_SHORT: 2, MPI_INT: 4, MPI_LONG: 8, MPI_LONG_LONG_INT: 8,
        MPI_INT8_T: 1, MPI_INT16_T: 2, MPI_INT32_T: 4, MPI_INT64_T: 8, MPI_AINT: 8, MPI_OFFSET: 8,
        MPI_COUNT: 8, MPI_INTEGER: 4, MPI_INTEGER1: 1, MPI_INTEGER2: 2, MPI_INTEGER4: 4, MPI_INTEGER8: 8,
        MPI_INTEGER16: 16
    }
    Unsigned => {
        MPI_UNSIGNED_CHAR: 1, MPI_UNSIGNED_SHORT: 2, MPI_UNSIGNED: 4, MPI_UNSIGNED_LONG: 8,
        MPI_UNSIGNED_LONG_LONG: 8, MPI_UINT8_T: 1, MPI_UINT16_T: 2, MPI_UINT32_T: 4, MPI_UINT64_T: 8
    }
    Real => {
        MPI_FLOAT: 4, MPI_DOUBLE: 8, MPI_REAL: 4, MPI_DOUBLE_PRECISION: 8, MPI_REAL4: 4, MPI_REAL8: 8,
        MPI_REAL16: 16, MPI_REAL2: 2, MPIX_C_FLOAT16: 2, MPIX_BFLOAT16: 2
    }
    Extended => { MPI_LONG_DOUBLE: 16 }
    Complex => {
        MPI_C_COMPLEX: 8, MPI_C_DOUBLE_COMPLEX: 16, MPI_COMPLEX: 8, MPI_DOUBLE_COMPLEX: 16, MPI_COMPLEX8: 8,
        MPI_COMPLEX16: 16, MPI_COMPLEX32: 32, MPI_CXX_FLOAT_COMPLEX: 8, MPI_CXX_DOUBLE_COMPLEX: 16,
        MPI_COMPLEX4: 4
    }
    ExtendedComplex => { MPI_C_LONG_DOUBLE_COMPLEX: 32, MPI_CXX_LONG_DOUBLE_COMPLEX: 32 }
    Logical => {
        MPI_C_BOOL: 1, MPI_CXX_BOOL: 1, MPI_LOGICAL: 4, MPI_LOGICAL1: 1, MPI_LOGICAL2: 2, MPI_LOGICAL4: 4,
        MPI_LOGICAL8: 8, MPI_LOGICAL16: 16
    }
    Byte => { MPI_BYTE: 1 }
    Opaque => {
        MPI_PACKED: 1, MPI_WCHAR: 4, MPI_CHARACTER: 1, MPI_LB: 0, MPI_UB: 0
    }
    Pair(MPI_INT, MPI_INT) => { MPI_2INT: 8 }
    Pair(MPI_INTEGER, MPI_INTEGER) => { MPI_2INTEGER: 8 }
    Pair(MPI_REAL, MPI_REAL) => { MPI_2REAL: 8 }
    Pair(MPI_DOUBLE_PRECISION, MPI_DOUBLE_PRECISION) => { MPI_2DOUBLE_PRECISION: 16 }
    Pair(MPI_FLOAT, MPI_INT) => { MPI_FLOAT_INT: 8 }
    Pair(MPI_DOUBLE, MPI_INT) => { MPI_DOUBLE_INT: 12 }
    Pair(MPI_LONG, MPI_INT) => { MPI_LONG_INT: 12 }
    Pair(MPI_SHORT, MPI_INT) => { MPI_SHORT_INT: 6 }
    Pair(MPI_LONG_DOUBLE, MPI_INT) => { MPI_LONG_DOUBLE_INT: 20 }
}

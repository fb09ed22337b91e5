//! How an ABI numbers its constants and its objects.
//!
//! In every ABI a handle stands for a 32-bit *number*, which Fortran uses as it is. A predefined object has the number
//! that the ABI fixes, and one that the program makes has its index under bits that say its kind.

use crate::interface::{FIRST_MADE, HANDLES_MAX, Handle};
use std::hint::cold_path;

/// Defines an ABI's integers and the numbers of its predefined handles, in groups by their C type.
macro_rules! constants {
    ($($in_c:ident { $($name:ident = $value:expr,)* })*) => {
        $($(#[allow(dead_code)] pub(in crate::abi) const $name: i32 = $value;)*)*

        /// Each constant's C type, name and value.
        #[cfg(test)]
        #[allow(dead_code)]
        pub(super) const CONSTANTS: &[(&str, &str, i32)] = &[$($((stringify!($in_c), stringify!($name), $value),)*)*];
    };
}

/// Lists the variants of one of the core's enums, each with its number in an ABI.
macro_rules! numbers {
    ($table:ident: $kind:ident { $($variant:ident = $value:literal,)* }) => {
        pub(in crate::abi) const $table: &[($kind, i32)] =
            &[$(($kind::$variant, { let bits: u32 = $value; bits as i32 }),)*];
    };
}

/// A kind of object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Comm,
    Group,
    Datatype,
    Op,
    Info,
    Errhandler,
    Request,
    Message,
    Win,
    File,
    Session,
    Keyval,
}

/// A number that no object has.
pub(super) const NO_NUMBER: i32 = -1;

/// The bit that [`made`] always sets.
pub(super) const MADE: i32 = 1 << 30;

/// The top bits of the number of an object that the program has made, in an ABI whose own numbers are small.
pub(super) const fn made(kind: Kind, _null: i32) -> i32 {
    MADE | (kind as i32 * HANDLES_MAX as i32)
}

/// The numbers of one kind of object.
pub(super) struct Numbering {
    pub null: i32,
    /// The top bits of those that the program makes.
    pub made: i32,
    /// Those of the predefined objects, by the core's index. One that the ABI lacks has the null number.
    pub predefined: &'static [i32],
}

impl Numbering {
    #[inline(always)]
    pub fn decode<H: Handle>(&self, number: i32) -> H {
        match self.predefined.iter().position(|&known| known == number && known != self.null) {
            Some(index) => H::from_index(index as u32),
            None => self.decode_made(number).unwrap_or_else(|| {
                cold_path();
                if number == self.null { H::NULL } else { H::INVALID }
            }),
        }
    }

    #[inline(always)]
    fn decode_made<H: Handle>(&self, number: i32) -> Option<H> {
        let index = (number ^ self.made) as u32;
        (FIRST_MADE..HANDLES_MAX).contains(&index).then(|| H::from_index(index))
    }

    pub fn encode<H: Handle>(&self, handle: H) -> i32 {
        match self.predefined.get(handle.index()) {
            Some(&known) => known,
            None if handle == H::NULL => self.null,
            None => self.made | (handle.index() as u32 % HANDLES_MAX) as i32,
        }
    }
}

/// The number and the index of predefined objects, by the number's low byte. It spares a search where a kind has many.
pub(super) struct LowByteIndex([(i32, u32); 256]);

impl LowByteIndex {
    pub const fn of(numbering: &Numbering) -> LowByteIndex {
        // An empty slot holds a number with another low byte.
        let mut slots = [(0, 0); 256];
        slots[0] = (1, 0);
        let mut index = 0;
        while index < numbering.predefined.len() {
            let number = numbering.predefined[index];
            // MPICH's padded pairs have negative numbers, and share their low bytes with other types.
            if number >= 0 && number != numbering.null {
                slots[number as u8 as usize] = (number, index as u32);
            }
            index += 1;
        }
        LowByteIndex(slots)
    }

    #[inline(always)]
    pub fn decode<H: Handle>(&self, numbering: &Numbering, number: i32) -> H {
        #[inline(never)]
        fn other<H: Handle>(numbering: &Numbering, number: i32) -> H {
            numbering.decode_made(number).unwrap_or_else(|| numbering.decode(number))
        }
        let (known, index) = self.0[number as u8 as usize];
        if known == number { H::from_index(index) } else { other(numbering, number) }
    }
}

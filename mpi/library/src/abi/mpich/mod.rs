//! MPICH's ABI.

/// Implements `Decode` for each line before the `;`, and `Encode` for each after it.
macro_rules! conversions {
    (
        $($from_c:ty => $to_core:ty: |$raw:ident| $decoded:expr,)*
        ;
        $($from_core:ty => $to_c:ty: |$value:ident| $encoded:expr,)*
    ) => {
        $(impl Decode<$from_c, $to_core> for Mpich {
            #[inline(always)]
            fn decode($raw: $from_c) -> Result<$to_core> {
                Ok($decoded)
            }
        })*

        $(impl Encode<$from_core, $to_c> for Mpich {
            #[inline(always)]
            fn encode($value: $from_core) -> $to_c {
                $encoded
            }
        })*
    };
}

mod bindings;
mod callbacks;
mod constants;
mod files;
mod handles;
#[cfg(test)]
mod header;
mod status;
mod symbols;
mod types;
mod values;

/// Selects this ABI's conversions.
struct Mpich;

/// The functions, and all that the table's expressions may name.
#[allow(unused_variables, clippy::too_many_arguments)]
mod exports {
    use super::Mpich as Abi;
    use super::constants::*;
    use super::status::{get_field, set_field, status_from_fortran, status_to_fortran};
    use super::symbols::is_weighted;
    use super::types::*;
    use crate::abi::pointer::{ConstPointer, MutPointer};
    use crate::abi::{Decode, Ignored, VoidPointer, When, enter, refuse};
    use crate::calls::files::{Coordination::*, Direction::*};
    use crate::calls::{collectives::Form, *};
    use crate::interface::{InfoLimits, Language, Width};
    use crate::objects::Owner;
    use rendez_model::Mode;

    const ABI_NAME: &str = "the ABI of MPICH";
    const INFO_LIMITS: InfoLimits =
        InfoLimits { key_bytes: MAX_INFO_KEY as usize, value_bytes: MAX_INFO_VAL as usize };

    include!(concat!(env!("OUT_DIR"), "/exports.rs"));
}

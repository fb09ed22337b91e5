//! What every ABI has. It is compiled once for each, with that ABI's `constants` and `representation`.

use super::{Abi, constants, representation};

pub(super) mod callbacks;
mod files;
mod handles;
pub(super) mod status;
pub(super) mod types;
pub(super) mod values;

/// The functions, and all that the table's expressions may name.
#[allow(unused_variables, clippy::too_many_arguments)]
mod exports {
    use super::Abi;
    use super::constants::*;
    use super::status::{get_field, set_field, status_from_fortran, status_to_fortran};
    use super::types::*;
    use super::values::is_weighted;
    use crate::abi::pointer::{ConstPointer, MutPointer};
    use crate::abi::{Decode, Ignored, VoidPointer, When, enter};
    use crate::calls::files::{Coordination::*, Direction::*};
    use crate::calls::{collectives::Form, *};
    use crate::interface::{Language, Width};
    use crate::objects::Owner;
    use rendez_model::Mode;

    generated_functions!();
}

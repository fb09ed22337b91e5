//! What the core takes and gives. An ABI converts its own constants, handles and structs to and from these.

mod codes;
mod files;
mod handles;
mod pointers;
mod values;

pub(crate) use codes::Code;
pub(crate) use files::*;
pub(crate) use handles::*;
pub(crate) use pointers::*;
pub(crate) use values::*;

//! The MPI library that this crate carries, and commands that run or build a program with it.

mod compiler;
mod executable;
mod fortran;
mod front;
mod install;
mod linking;
mod wrappers;

pub use compiler::{BuildFlags, compiler, plain_path};
pub(crate) use executable::Executable;
pub use executable::{command, command_on, is_bare, refuse_source};
pub use fortran::FortranBindings;
pub use install::{cache_dir, install, prefix};
pub use linking::library_of;
pub use wrappers::install_with_wrappers;

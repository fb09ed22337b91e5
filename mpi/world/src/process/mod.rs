//! Starting a contained process, ending its descendants, and cleaning up after the checker.

mod scratch;
mod stage;
mod start;
mod tree;

pub use scratch::{Scratch, remove_folder};
pub use stage::{PROGRAM_DESCRIPTOR, Stage};
pub use start::{Launch, Restrictions, START_COOKIE};
pub use tree::{Tag, Tree, folder_number, set_folder_number};

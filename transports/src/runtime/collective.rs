//! The program's side of a collective that runs on its own memory.

use crate::Region;

/// The blocks of one member of a collective, its working space and its operation.
pub trait CollectiveMemory {
    /// A range of the member's buffer, as [`rendez_model::Collective`] lays that out. It lies within one block.
    fn blocks(&self, offset: u64, len: u64) -> Region;

    /// Working space of at least `len` bytes, which lasts until the collective completes.
    fn scratch(&self, len: u64) -> Region;

    /// Replaces the items of `second` with `first op second`.
    fn reduce(&self, first: Region, second: Region);
}

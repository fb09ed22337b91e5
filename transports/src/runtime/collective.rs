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

    /// Whether [`Self::reduce_into`] works on any piece of an operand that starts at a multiple of 64 bytes.
    fn reduces_pieces(&self) -> bool;

    /// Fills `into`, which may be `second`, with `first op second`.
    fn reduce_into(&self, first: Region, second: Region, into: Region);
}

/// A reduction that has been announced, and whose start may be done as its message arrives.
#[derive(Clone, Copy)]
pub(super) struct EarlyReduction {
    pub first: Region,
    pub second: Region,
    /// So many bytes of `second` have their result.
    pub done: usize,
}

impl EarlyReduction {
    /// Reduces a payload in place of copying it `into` an operand, if it has that operand's next bytes and if `show` works.
    /// That is as [`Device::show_payload`](crate::Device::show_payload).
    #[allow(unsafe_code)]
    pub fn absorb(
        &mut self,
        into: Region,
        memory: &dyn CollectiveMemory,
        show: impl FnOnce(&mut dyn FnMut(usize, &[u8])) -> bool,
    ) -> bool {
        let (done, end) = (self.done, self.done + into.len());
        let ends_an_item = end == self.second.len() || end < self.second.len() && end.is_multiple_of(64);
        let is_next_in = |operand: Region| operand.part(done, 0).as_ptr() == into.as_ptr();
        let is_first = is_next_in(self.first);
        let is_absorbed = ends_an_item
            && (is_first || is_next_in(self.second))
            && show(&mut |offset, piece| {
                let [first, second] =
                    [self.first, self.second].map(|operand| operand.part(done + offset, piece.len()));
                // SAFETY: The piece outlives the region, which is only read.
                let piece = unsafe { Region::new(piece.as_ptr(), piece.len()) };
                match is_first {
                    true => memory.reduce_into(piece, second, second),
                    false => memory.reduce_into(first, piece, second),
                }
            });
        if is_absorbed {
            self.done = end;
        }
        is_absorbed
    }
}

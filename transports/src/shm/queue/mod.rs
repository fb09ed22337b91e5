//! The lock-free queues and their wake-up, written against traits so that loom runs this very code.
//!
//! A *channel* carries one sender's records to one receiver, through a ring of cache lines. The receiver
//! polls only the channels that it *watches*. A sender that finds its channel unwatched pushes it onto the
//! receiver's [`Doorbell`], which is also the word that the receiver sleeps on.
//!
//! Nothing in this folder uses the rest of the crate, so the mutants' test can build it alone.

mod delta;
mod doorbell;
mod inbox;
#[cfg(test)]
pub(crate) mod model;
mod ring;
mod sender;

pub use delta::Delta;
pub use doorbell::{Channel, Doorbell};
pub use inbox::Inbox;
pub use ring::{DELTA_LINES_MAX, LINE, Place, WORDS_MAX, lines_for};
pub use sender::ChannelSender;

use std::sync::atomic::Ordering;

/// An atomic 32-bit word that can be slept on.
pub trait Word: 'static {
    fn load(&self, order: Ordering) -> u32;
    fn store(&self, value: u32, order: Ordering);
    fn swap(&self, value: u32, order: Ordering) -> u32;
    /// A strong compare-and-exchange, relaxed when it fails.
    fn exchange(&self, old: u32, new: u32, order: Ordering) -> Result<u32, u32>;
    /// Blocks if the word still holds `value`. It may return early.
    fn wait(&self, value: u32, at_most: std::time::Duration);
    fn wake(&self);
    /// A sequentially consistent fence.
    fn fence();
    /// Acts as [`Word::fence`] towards a thread that calls [`Segments::heavy_fence`], and costs nothing.
    fn light_fence();
}

/// A ring's memory: a power of two of cache lines. Positions count lines and wrap round it.
pub trait Lines: Copy {
    /// How many lines.
    fn count(self) -> u32;
    /// Reads a line's first word.
    fn stamp(self, position: u32, order: Ordering) -> u64;
    /// Writes a line's first word.
    fn set_stamp(self, position: u32, stamp: u64, order: Ordering);
    /// Reads one of the seven words after the stamp.
    fn word(self, position: u32, index: usize) -> u64;
    /// Writes one of the seven words after the stamp.
    fn set_word(self, position: u32, index: usize, word: u64);
    /// Starts to bring a line into this processor's cache.
    fn prefetch(self, _position: u32) {}
    /// Copies out, from an offset within a line. Only bytes from offset 0 go on past it.
    fn read(self, position: u32, offset: usize, into: &mut [u8]);
    /// Copies in, from an offset within a line. Only bytes from offset 0 go on past it.
    fn write(self, position: u32, offset: usize, bytes: &[u8]);
}

/// How a receiver reaches the memory that senders name. Every name may be corrupt.
pub trait Segments {
    type Word: Word;
    type Lines: Lines;
    type Error;

    /// A channel that was pushed onto this receiver's doorbell.
    fn channel(&mut self, id: u32) -> Result<&'static Channel<Self::Word>, Self::Error>;
    /// One of a sender's rings, or the start of one of its bases.
    fn ring(&mut self, sender: u32, place: Place) -> Result<Self::Lines, Self::Error>;
    /// A sender's own doorbell.
    fn doorbell(&mut self, sender: u32) -> Result<&'static Doorbell<Self::Word>, Self::Error>;
    /// A fence here and in every sender that relies on [`Word::light_fence`].
    fn heavy_fence(&self) -> Result<(), Self::Error>;
    /// The error for a sender whose channel makes no sense.
    fn corrupt(&self, sender: u32) -> Self::Error;
}

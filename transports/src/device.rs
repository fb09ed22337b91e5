//! What a real link does besides moving packets.

use crate::Region;
use rendez_protocols::Footprint;
use rendez_protocols::link::{Link, LinkError, Offer};
use std::time::Duration;

/// A link on real bytes. Dropping it releases everything that it made.
///
/// A link that is written in safe code cannot misuse the memory that Rendez lends it: see [`Region`]. Rendez's
/// own links hand addresses to the kernel, to a device or to a peer with no such check, so opening one is
/// `unsafe`. Its caller promises that each region stays valid for as long as the link may keep it, and that
/// each get and put names memory that the peer has registered.
pub trait Device: Link<Region> {
    /// As [`Link::offer`], for a receive whose buffer is known. The link may put the payload of the packet that
    /// takes the offer, or as much as fits, straight at the start of `buffer`. [`Link::read`] must still work, for
    /// at most the buffer's length, and has nothing to do when it is given that same place. The buffer is lent until
    /// the offer is withdrawn, or until the poll after the one that returns its packet.
    fn offer_into(&mut self, offer: Offer, _buffer: Region) {
        self.offer(offer);
    }

    /// In place of [`Link::read`], shows the first `len` bytes of a payload of over 64 where they lie. Each piece comes
    /// with its offset, a multiple of 64, and no two overlap. False if the link shows nothing, and must be read.
    fn show_payload(&mut self, _len: usize, _look: &mut dyn FnMut(usize, &[u8])) -> bool {
        false
    }

    /// Gives up the processor until a poll may find something, a refused order may be accepted, or the
    /// time is up. It may return early.
    fn sleep(&mut self, _at_most: Duration) -> Result<(), LinkError> {
        std::thread::yield_now();
        Ok(())
    }

    /// Whether everything that it accepted has left, so that it needs no more polls to deliver it.
    fn flushed(&self) -> bool {
        true
    }

    /// Every rank has finished, so a peer's going away is no longer an error.
    fn closing(&mut self) {}

    /// The most bytes that cached registrations may keep pinned on this host. The answer never changes.
    fn pinned_bytes_max(&self) -> u64 {
        u64::MAX
    }

    /// The shared memory that it has taken so far, if it uses any. The caller fills in `start_ns`.
    fn footprint(&self) -> Option<Footprint> {
        None
    }
}

//! The sender's end of a channel.

use super::ring::Writer;
use super::{Channel, Delta, Doorbell, Lines, Place, Word};
use std::sync::atomic::Ordering::{Acquire, Relaxed};

/// The first record's position. It wraps at once, so that every test crosses the wrap.
pub const START: u32 = u32::MAX - 1;

/// Writes records, and sees to it that the receiver notices them.
pub struct ChannelSender<W: Word, L> {
    writer: Writer<L>,
    channel: &'static Channel<W>,
    id: u32,
    doorbell: &'static Doorbell<W>,
    /// Whether the receiver's heavy fence reaches this thread.
    light: bool,
}

impl<W: Word, L: Lines> ChannelSender<W, L> {
    /// Sets up a zeroed channel and ring. The receiver learns of them with the first record.
    pub fn new(
        sender: u32,
        (id, channel): (u32, &'static Channel<W>),
        (place, lines): (Place, L),
        doorbell: &'static Doorbell<W>,
        light: bool,
    ) -> Self {
        channel.describe(sender, place, START);
        ChannelSender { writer: Writer::new(lines, START), channel, id, doorbell, light }
    }

    /// The present ring's size in lines.
    pub fn count(&self) -> u32 {
        self.writer.count()
    }

    /// Whether a record of so many lines may be sent, as far as is known without asking the receiver.
    #[inline]
    pub fn fits(&self, lines: u32) -> bool {
        lines <= self.writer.count() / 2 && self.writer.fits(lines)
    }

    /// Reads how far the receiver has got, and says whether that is further than was known.
    #[inline]
    pub fn refresh(&mut self) -> bool {
        self.writer.refresh(&self.channel.room.head)
    }

    /// The position that the next record will have.
    pub fn next_position(&self) -> u32 {
        self.writer.tail()
    }

    /// Whether the receiver has said that it is done with the record at a position, in whichever ring.
    pub fn has_been_read(&self, position: u32) -> bool {
        // Pairs with the store in `Reader::publish`: the reader's copy from a base is over before we rewrite it.
        let head = self.channel.room.head.load(Acquire);
        position.wrapping_sub(head) >= self.writer.tail().wrapping_sub(head)
    }

    /// Replaces the handle on the present ring's memory with another on the same memory.
    pub fn adjust(&mut self, adjust: impl FnOnce(L) -> L) {
        self.writer.adjust(adjust);
    }

    /// As [`Self::fits`], after reading how far the receiver has got.
    pub fn fits_now(&mut self, lines: u32) -> bool {
        self.refresh();
        self.fits(lines)
    }

    /// As [`Self::fits_now`]. If the record does not fit, the receiver will notify the sender's doorbell when it makes room.
    pub fn fits_or_subscribe(&mut self, lines: u32) -> bool {
        self.channel.room.awaited.store(1, Relaxed);
        // Pairs with the fence in `Inbox::make_room`: we see the new head, or it sees `awaited`.
        W::fence();
        self.fits_now(lines)
    }

    /// Sends a record that fits.
    #[inline(always)]
    pub fn send(&mut self, words: &[u64], payload: &[u8]) {
        self.writer.push(words, payload);
        self.make_noticed();
    }

    /// Sends a delta record that fits. Its base must not be rewritten until it [has been read](Self::has_been_read).
    pub fn send_delta(&mut self, words: &[u64], payload: &[u8], delta: Delta) {
        self.writer.push_delta(words, payload, delta);
        self.make_noticed();
    }

    #[inline(always)]
    fn make_noticed(&self) {
        // Pairs with the heavy fence in `Inbox::unwatch`: it sees the record, or we see `watched` cleared.
        if self.light {
            W::light_fence()
        } else {
            W::fence()
        }
        if self.channel.watched.load(Relaxed) == 0 {
            self.announce();
        }
    }

    #[cold]
    fn announce(&self) {
        if self.channel.claim() {
            self.doorbell.ring(self.id, self.channel);
        }
    }

    /// Goes on in a zeroed ring. A record must follow, or the receiver may not notice.
    pub fn jump(&mut self, (place, lines): (Place, L)) {
        self.writer.jump(lines, place);
    }

    /// Whether the receiver has reached the first ring.
    pub fn accepted(&self) -> bool {
        self.channel.accepted.load(Acquire) != 0
    }
}

//! The words that a sender and a receiver share besides the ring.

use super::{Place, Word};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::time::Duration;

// The values of a doorbell whose stack is empty.
const QUIET: u32 = 0;
const ASLEEP: u32 = 1;
const NOTIFIED: u32 = 2;
/// Any greater value of a doorbell is a channel's id.
const STATES: u32 = NOTIFIED;

/// A rank's stack of channels that want to be watched, and the word that it sleeps on.
#[repr(transparent)]
pub struct Doorbell<W>(pub(super) W);

impl<W: Word> Doorbell<W> {
    /// Pushes a channel, whose id is above 2, and wakes the owner.
    pub(super) fn ring(&self, id: u32, channel: &Channel<W>) {
        let mut top = self.0.load(Relaxed);
        loop {
            channel.next.store(top, Relaxed);
            // Pairs with the swap in `take_pushed`.
            match self.0.exchange(top, id, Release) {
                Ok(ASLEEP) => return self.0.wake(),
                Ok(_) => return,
                Err(now) => top = now,
            }
        }
    }

    /// Ends the owner's sleep, or keeps its next one from starting.
    pub(super) fn notify(&self) {
        let mut state = QUIET;
        loop {
            // A channel on the stack already has that effect, and stays there.
            match self.0.exchange(state, state.max(NOTIFIED), Release) {
                Ok(ASLEEP) => return self.0.wake(),
                Ok(_) => return,
                Err(now) => state = now,
            }
        }
    }

    /// Whether a channel has been pushed, or the owner notified.
    #[inline]
    pub(super) fn rung(&self) -> bool {
        self.0.load(Relaxed) != QUIET
    }

    /// Empties the stack, and returns the channel that was on top.
    pub(super) fn take_pushed(&self) -> Option<u32> {
        Some(self.0.swap(QUIET, Acquire)).filter(|&top| top > STATES)
    }

    /// Sleeps, unless the doorbell has rung since its stack was last taken.
    pub(super) fn sleep(&self, at_most: Duration) {
        if self.0.exchange(QUIET, ASLEEP, Relaxed).is_ok() {
            self.0.wait(ASLEEP, at_most);
            // Failing means that it rang, which the next poll sees.
            let _ = self.0.exchange(ASLEEP, QUIET, Relaxed);
        }
    }
}

/// One sender's connection to one receiver, in the receiver's segment. It starts as zeros.
#[repr(C, align(64))]
pub struct Channel<W> {
    /// It comes first, because a processor that reads `watched` also fetches the line after it. The sender times its
    /// load of the head to learn how far away the receiver is.
    pub(super) room: Room<W>,
    /// 1 if the receiver polls the ring or the channel is on its way to the doorbell. Only the receiver
    /// clears it, and whoever sets it again is responsible for the channel's being polled.
    pub(super) watched: W,
    /// What the doorbell held before this channel was pushed.
    pub(super) next: W,
    pub(super) sender: W,
    /// The first ring: its start, its count and the position of its first record.
    pub(super) first: [W; 3],
    /// 1 once the receiver has reached the first ring.
    pub(super) accepted: W,
}

/// How much room the ring has. It has a cache line to itself, since the sender reads `watched` after every record.
#[repr(C, align(64))]
pub(super) struct Room<W> {
    pub head: W,
    /// 1 if the sender may be asleep until the head moves.
    pub awaited: W,
}

impl<W: Word> Channel<W> {
    pub(super) fn describe(&self, sender: u32, ring: Place, start: u32) {
        self.sender.store(sender, Relaxed);
        self.room.head.store(start, Relaxed);
        for (word, value) in self.first.iter().zip([ring.start, ring.count, start]) {
            word.store(value, Relaxed);
        }
    }

    /// The sender, its first ring and the first position.
    pub(super) fn description(&self) -> (u32, Place, u32) {
        let [start, count, position] = self.first.each_ref().map(|word| word.load(Relaxed));
        (self.sender.load(Relaxed), Place { start, count }, position)
    }

    /// The channel below this one on the doorbell.
    pub(super) fn below(&self) -> Option<u32> {
        Some(self.next.load(Relaxed)).filter(|&id| id > STATES)
    }

    /// Sets `watched`. Of a sender and a receiver that both try, exactly one succeeds.
    pub(super) fn claim(&self) -> bool {
        // Pairs with the store in `Inbox::unwatch`, so `next` is not rewritten while it is being read.
        self.watched.exchange(0, 1, AcqRel).is_ok()
    }
}

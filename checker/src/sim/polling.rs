//! Recognises a program's loop that only polls and finds nothing, so that its rank need not run until something arrives.

use super::Spent;
use super::clock::Activity;
use rendez_model::{State, Writer};

/// Watches one rank's unbroken run of failed polls for a repeated state, by Brent's method: the state is
/// saved at every power of two, and compared with each that follows.
#[derive(Debug, Default)]
pub(super) struct PollingLoop {
    /// How many polls the run has.
    pub polls: u64,
    saved: Writer,
    current: Writer,
    /// The rank's time when `saved` was taken.
    spent_at_start: Spent,
    /// Once the loop is closed, what one round of it spends on each of [`Activity::ALL`].
    pub round: [u64; Activity::ALL.len()],
    /// Whether the program is back in the saved state.
    pub closed: bool,
}

impl PollingLoop {
    /// Something happened that may let a poll succeed.
    #[inline]
    pub fn reset(&mut self) {
        (self.polls, self.closed) = (0, false);
    }

    /// The program has made another poll, and nothing but computing since the last.
    pub fn polled(&mut self, program: &impl State, mut spent: Spent) {
        self.polls += 1;
        if self.polls == 1 {
            return;
        }
        self.current.clear();
        program.encode(&mut self.current);
        self.closed = self.polls > 2 && self.current.bytes() == self.saved.bytes();
        if self.closed {
            self.round = Activity::ALL.map(|it| *it.of(&mut spent) - *it.of(&mut self.spent_at_start));
        } else if self.polls.is_power_of_two() {
            std::mem::swap(&mut self.saved, &mut self.current);
            self.spent_at_start = spent;
        }
    }
}

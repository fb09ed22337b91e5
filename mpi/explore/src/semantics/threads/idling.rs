//! Threads that poll or sleep in a loop.
//!
//! A rank whose threads are scheduled has no snapshots, so nothing shows that a loop repeats. Instead a thread is *idle* once
//! it fails a poll or sleeps again with no other call in between, and an idle thread goes on ever more reluctantly until
//! something else happens in its rank. It is part of a deadlock only once it has been seen not to give up.

use crate::semantics::Urgency;
use rendez_control::{Answer, ReadyThread};

/// An idle thread makes so many rounds one by one, and then so many polls or sleeps at a stroke.
const ROUNDS_STEPPED: u32 = 3;
const POLLS_FOLLOWED: u32 = 2000;

/// A loop that has failed so many polls is taken to wait for ever. One that keeps being interrupted is tried so often.
const POLLS_ENDLESS: u32 = 2_000_000;
const ATTEMPTS_MAX: u32 = 4;

/// What stands for a sleep, among the digests of polls.
pub(super) const SLEEP: u128 = 0;

#[derive(Clone, Debug, Default, Hash)]
pub(super) struct Idling {
    /// The polls that failed when the thread last made them.
    missed: Vec<u128>,
    /// The distinct polls and sleeps since it last did anything else: one round of its loop.
    round: Vec<u128>,
    pub is_idle: bool,
    /// Since anything else happened in its rank: its polls and sleeps, and how often it has been told to go on failing.
    steps: u32,
    attempts: u32,
    is_endless: bool,
}

impl Idling {
    pub fn has_missed(&self, poll: u128) -> bool {
        self.missed.contains(&poll)
    }

    /// The thread makes a call that is no poll.
    pub fn act(&mut self) {
        (self.round, self.is_idle) = Default::default();
    }

    /// One of its polls succeeds.
    pub fn hit(&mut self, poll: u128) {
        self.missed.retain(|&other| other != poll);
        self.act();
    }

    /// It fails a poll or sleeps, with this answer.
    pub fn miss(&mut self, poll: u128, answer: &Answer) {
        self.is_idle = self.round.contains(&poll);
        self.round.extend((!self.is_idle).then_some(poll));
        self.missed.extend((!self.has_missed(poll)).then_some(poll));
        self.steps += 1;
        self.attempts += u32::from(*answer != Answer::Nothing);
    }

    /// It has failed for as long as it was told to.
    pub fn persisted(&mut self) {
        self.is_endless = self.attempts > 1;
    }

    /// Something has happened that may end its loop.
    pub fn stir(&mut self) {
        (self.steps, self.attempts, self.is_endless) = Default::default();
    }

    /// Another idle thread has made many rounds, and may have set a flag in any of them.
    pub fn allow_another_round(&mut self) {
        self.steps = self.steps.min((ROUNDS_STEPPED - 1) * self.round_len());
    }

    /// An idle thread has begun to wait for another. It may have left its loop, and have set a flag for this one's.
    pub fn doubt_end(&mut self) {
        self.is_endless = false;
    }

    fn round_len(&self) -> u32 {
        self.round.len().max(1) as u32
    }

    /// The answer under which it fails its poll, or sleeps for so long, and how urgent that is. `None` if it is stuck.
    pub fn next(&self, sleep_ns: u64) -> Option<(Answer, Urgency)> {
        let fail =
            |most, leaps| Answer::FailPolls { polls: Vec::new(), most, leaps, expires_long_timers: false };
        let is_long = sleep_ns >= ReadyThread::LONG_SLEEP_NS;
        Some(match self.steps / self.round_len() {
            0 if !is_long => (Answer::Nothing, Urgency::Miss),
            ..ROUNDS_STEPPED => {
                (Answer::Nothing, if is_long { Urgency::LastResort } else { Urgency::GiveUp })
            }
            _ if self.is_endless || self.attempts > ATTEMPTS_MAX => return None,
            _ if self.attempts == 0 && !is_long => (fail(POLLS_FOLLOWED, false), Urgency::GiveUp),
            _ => (fail(POLLS_ENDLESS, true), Urgency::LastResort),
        })
    }

    /// Whether it has been seen not to give up.
    pub fn is_endless(&self) -> bool {
        self.is_endless
    }
}

//! Tells the checker of calls, and reads its answers.

use crate::agent;
use rendez_control::agent::{Agent, TimeSpent};
use rendez_control::{Answer, Launch, Pace, Poll, Query, Resumption};
use rendez_model::finding::StopReason;
use rendez_model::{Done, ProbeCall, Request, StopKind};
use std::time::Duration;

/// The clock's first leap at such a poll. Each is twice the one before, up to about a year.
const LEAP_NS: u64 = 1_000_000;
const LEAPS_MAX: u32 = 35;

/// At so many of the polls that follow, a long timer may be made to expire.
const EXPIRIES_MAX: u32 = 16;

/// A loop that fails its polls looks at the time after so many. Once it has used one of so many shares of its time, it stops
/// if it is so many times too slow to fail them all.
const POLLS_BETWEEN_TIMES: u32 = 64;
const TIME_SHARE_FOR_FORECAST: u32 = 16;
const FORECAST_MARGIN: u32 = 3;

pub(super) fn the_agent() -> &'static dyn Agent {
    agent::get().expect("a checked rank has an agent")
}

/// Tells the checker why the rank cannot go on.
pub(super) fn stop(kind: StopKind, reason: impl Into<StopReason>) -> ! {
    finish(&Query::Stop(kind, reason.into()))
}

fn finish(query: &Query) -> ! {
    the_agent().post(query, agent::caller(), &[], &[]);
    the_agent().pause();
    unreachable!("the checker answers no last query")
}

/// How much the library needs from the checker before it can return from a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    /// Nothing: the call does not block.
    Nothing,
    /// Only to know that the call returns.
    Return,
    /// The call's result.
    Result,
}

/// The checker's answer. The payloads are valid until the next query.
pub(super) struct Response {
    pub answer: Answer,
    pub ended: Vec<Done>,
    pub payloads: std::vec::IntoIter<&'static [u8]>,
}

/// Polls that fail without a word to the checker.
#[derive(Default)]
struct Failing {
    polls: Vec<Poll>,
    failed: u32,
    most: u32,
    leaps: bool,
    expires_long_timers: bool,
}

pub(super) struct Link {
    pub launch: Launch,
    failing: Failing,
}

impl Link {
    pub fn new(launch: Launch) -> Link {
        Link { launch, failing: Failing::default() }
    }

    /// Makes a query, and says whether the rank must pause for its answer.
    pub fn post(&mut self, query: &Query, payloads: &[&[u8]], withheld: &[Request], need: Need) -> bool {
        let agent = the_agent();
        agent.post(query, agent::caller(), payloads, withheld);
        let goes_on = match self.launch.pace {
            Pace::EveryCall => false,
            Pace::BlockingCalls => need == Need::Nothing,
            Pace::Results => need != Need::Result,
        };
        !goes_on || agent.is_full() || self.is_scheduled()
    }

    /// Whether the rank has threads that the checker is scheduling now.
    pub fn is_scheduled(&self) -> bool {
        self.launch.schedules_threads && the_agent().schedules_threads()
    }

    /// Takes in what a pause has returned.
    pub fn read(&mut self, resumption: &'static [u8]) -> Response {
        let (Resumption { ended, answer, .. }, payloads): (_, Vec<&[u8]>) =
            postcard::from_bytes(resumption).expect("the checker is of the same build");
        match answer {
            // The agent keeps count for a thread.
            Answer::FailPolls { .. } if self.is_scheduled() => {}
            Answer::FailPolls { ref polls, most, leaps, expires_long_timers } => {
                self.failing = Failing { polls: polls.clone(), failed: 0, most, leaps, expires_long_timers };
                self.count_failed_poll();
            }
            Answer::TimeOut => the_agent().clock().leap(Answer::TIME_OUT_NS),
            _ => {}
        }
        Response { answer, ended, payloads: payloads.into_iter() }
    }

    /// Whether the poll that the program is making fails, because the checker has said that those of its loop do.
    pub fn fails_poll(&mut self, probe: Option<ProbeCall>) -> bool {
        let Failing { polls, most, .. } = &self.failing;
        let fails = *most > 0 && (polls.is_empty() || polls.contains(&Poll { at: agent::caller(), probe }));
        if fails {
            self.count_failed_poll()
        } else {
            self.stop_failing()
        }
        fails
    }

    fn count_failed_poll(&mut self) {
        let Failing { failed, most, leaps, expires_long_timers, .. } = self.failing;
        let time_max = Duration::from_millis(self.launch.failing_ms_max.into());
        let is_late = |time: TimeSpent| {
            let foreseen = || time.processor.mul_f64(f64::from(most) / f64::from(failed.max(1)));
            time.real > time_max
                || (time.processor > time_max / TIME_SHARE_FOR_FORECAST
                    && foreseen() > time_max * FORECAST_MARGIN)
        };
        if failed == most
            || (failed.is_multiple_of(POLLS_BETWEEN_TIMES) && is_late(the_agent().time_since_pause()))
        {
            finish(&Query::StillPolling { failed_all: failed == most });
        }
        if leaps && failed < LEAPS_MAX {
            the_agent().clock().leap(LEAP_NS << failed);
        } else if expires_long_timers && failed < LEAPS_MAX + EXPIRIES_MAX {
            the_agent().clock().expire_long_timer();
        }
        self.failing.failed += 1;
    }

    /// The same for a poll of a thread that the checker schedules.
    pub fn fails_threads_poll(&self) -> bool {
        self.is_scheduled() && the_agent().fails_threads_poll()
    }

    /// The program makes a call that is no poll of the loop.
    pub fn stop_failing(&mut self) {
        self.failing = Failing::default();
    }
}

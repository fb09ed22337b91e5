//! Runs the timers of users' protocols by the real clock.

use super::{Observer, Runtime};
use crate::Device;
use rendez_protocols::{Deadlines, Fault, Input};
use std::time::{Duration, Instant};

/// The deadlines of a rank's engine.
pub(super) struct Timers {
    start: Instant,
    deadlines: Deadlines,
}

impl Timers {
    pub fn new() -> Timers {
        Timers { start: Instant::now(), deadlines: Deadlines::default() }
    }

    fn now_ns(&self) -> u64 {
        self.start.elapsed().as_nanos() as u64
    }

    /// How long it is until a timer fires, if any is running.
    pub fn time_left(&self) -> Option<Duration> {
        self.deadlines.due_ns().map(|due| Duration::from_nanos(due.saturating_sub(self.now_ns())))
    }
}

impl<L: Device, R: Device, O: Observer> Runtime<L, R, O> {
    /// Starts and stops timers as the engine now asks, and fires those that are due.
    pub(super) fn fire_timers(&mut self) -> Result<(), Fault> {
        if !self.engine.setup().has_plug_ins() {
            return Ok(());
        }
        let now_ns = self.timers.now_ns();
        loop {
            self.timers.deadlines.update(now_ns, self.engine.timers());
            let Some(timer) = self.timers.deadlines.expired(now_ns) else { return Ok(()) };
            self.sink.traffic.moves += 1;
            self.engine.apply(Input::Timeout(timer), &mut self.sink)?;
        }
    }
}

//! When a layer's timer is due. Layers have no clock: each only says whether its timer runs, and for how long.

use crate::Timer;
use std::collections::BTreeMap;

/// One timer on a driver's clock, which counts nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Deadline(Option<u64>);

impl Deadline {
    /// Follows what the layer asks for after a step. A timer that is running is never put off.
    pub fn update(&mut self, now_ns: u64, timer_ns: Option<u64>) {
        // A timer of no length would keep a virtual clock from moving.
        let due = |after: u64| now_ns.saturating_add(after.max(1));
        self.0 = timer_ns.map(|after| due(after).min(self.0.unwrap_or(u64::MAX)));
    }

    /// When the timer fires, if it is running.
    pub fn due_ns(self) -> Option<u64> {
        self.0
    }

    /// Stops the timer if it is due, and says whether it was.
    pub fn expires(&mut self, now_ns: u64) -> bool {
        self.0.take_if(|due| *due <= now_ns).is_some()
    }
}

/// The timers of one engine's layers.
#[derive(Clone, Debug, Default)]
pub struct Deadlines(BTreeMap<Timer, Deadline>);

impl Deadlines {
    /// Follows what [`Engine::timers`](crate::Engine::timers) lists after a step.
    pub fn update(&mut self, now_ns: u64, running: impl Iterator<Item = (Timer, u64)>) {
        let before = std::mem::take(&mut self.0);
        for (timer, period_ns) in running {
            let deadline = self.0.entry(timer).or_insert(before.get(&timer).copied().unwrap_or_default());
            deadline.update(now_ns, Some(period_ns));
        }
    }

    /// When the first timer fires, if any is running.
    pub fn due_ns(&self) -> Option<u64> {
        self.0.values().filter_map(|deadline| deadline.due_ns()).min()
    }

    /// Stops the first timer if it is due, and returns it.
    pub fn expired(&mut self, now_ns: u64) -> Option<Timer> {
        let first = self.due_ns().filter(|&due| due <= now_ns)?;
        self.0.iter_mut().find_map(|(&timer, deadline)| deadline.expires(first).then_some(timer))
    }
}

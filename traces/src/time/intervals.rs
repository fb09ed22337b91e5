//! Intervals of time that do not overlap, with running sums.

use std::ops::Range;

/// How many intervals [`Intervals::sample`] returns, so that its cost is bounded.
const SAMPLE: usize = 16;

#[derive(Clone, Copy, Debug)]
pub(super) struct Interval<T> {
    pub from_ns: u64,
    pub to_ns: u64,
    /// The total length of all earlier intervals.
    before_ns: u64,
    pub value: T,
}

impl<T> Interval<T> {
    pub fn ns(&self) -> u64 {
        self.to_ns - self.from_ns
    }

    pub fn times(&self) -> Range<u64> {
        self.from_ns..self.to_ns
    }

    pub fn overlap_ns(&self, times: &Range<u64>) -> u64 {
        self.to_ns.min(times.end).saturating_sub(self.from_ns.max(times.start))
    }
}

/// Intervals in the order of time.
#[derive(Clone, Debug)]
pub(super) struct Intervals<T>(Vec<Interval<T>>);

impl<T> Default for Intervals<T> {
    fn default() -> Self {
        Intervals(Vec::new())
    }
}

impl<T> std::ops::Deref for Intervals<T> {
    type Target = [Interval<T>];

    fn deref(&self) -> &[Interval<T>] {
        &self.0
    }
}

impl<T> Intervals<T> {
    /// Adds an interval, without any part of it that lies before the end of the last.
    pub fn push(&mut self, times: Range<u64>, value: T) {
        let from_ns = times.start.max(self.end_ns());
        self.0.push(Interval { from_ns, to_ns: times.end.max(from_ns), before_ns: self.total_ns(), value });
    }

    pub fn end_ns(&self) -> u64 {
        self.last().map_or(0, |last| last.to_ns)
    }

    pub fn total_ns(&self) -> u64 {
        self.last().map_or(0, |last| last.before_ns + last.ns())
    }

    /// The indices of those that overlap a range of time.
    pub fn overlapping(&self, times: &Range<u64>) -> Range<usize> {
        let first = self.partition_point(|interval| interval.to_ns <= times.start);
        first..self.partition_point(|interval| interval.from_ns < times.end).max(first)
    }

    /// How much of a range of time they cover.
    pub fn covered_ns(&self, times: &Range<u64>) -> u64 {
        match &self[self.overlapping(times)] {
            [] => 0,
            [only] => only.overlap_ns(times),
            [first, .., last] => {
                first.overlap_ns(times)
                    + (last.before_ns - first.before_ns - first.ns())
                    + last.overlap_ns(times)
            }
        }
    }

    /// The indices of those that overlap a range of time; or, if many do, of an even sample of them.
    pub fn sample(&self, times: &Range<u64>) -> impl Iterator<Item = usize> + Clone + use<T> {
        let overlapping = self.overlapping(times);
        // An odd step meets both calls of a loop that has two.
        let step = overlapping.len().div_ceil(SAMPLE) | 1;
        overlapping.step_by(step)
    }

    /// The value of the longest within a range of time, if together they cover one part in `parts` of that.
    pub fn prevailing(&self, times: &Range<u64>, parts: u64) -> Option<&T> {
        if self.covered_ns(times) < (times.end - times.start).div_ceil(parts) {
            return None;
        }
        self.sample(times).max_by_key(|&at| self[at].overlap_ns(times)).map(|at| &self[at].value)
    }
}

//! Intervals of time that do not overlap, with running sums.

use std::ops::Range;

/// The most parts that [`Intervals::parts`] returns, so that its cost is bounded.
const PARTS_MAX: usize = 16;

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

    /// Divides a range of time among the intervals that overlap it, each given by its index. If many do, the parts are
    /// equal, and each goes to the interval at its middle.
    pub fn parts(&self, times: &Range<u64>) -> impl Iterator<Item = (usize, Range<u64>)> + use<'_, T> {
        let (Range { start: first, end }, from_ns, to_ns) = (self.overlapping(times), times.start, times.end);
        let edge_ns = move |part: usize| {
            from_ns + (u128::from(to_ns - from_ns) * part as u128 / PARTS_MAX as u128) as u64
        };
        (0..PARTS_MAX.min(end - first)).map(move |part| {
            if end - first <= PARTS_MAX {
                let interval = &self[first + part];
                return (first + part, interval.from_ns.max(from_ns)..interval.to_ns.min(to_ns));
            }
            let times = edge_ns(part)..edge_ns(part + 1);
            let at = self.partition_point(|interval| interval.to_ns <= times.start.midpoint(times.end));
            (at.min(end - 1), times)
        })
    }

    /// The value of the longest within a range of time, if together they cover one part in `parts` of that.
    pub fn prevailing(&self, times: &Range<u64>, parts: u64) -> Option<&T> {
        if self.covered_ns(times) < (times.end - times.start).div_ceil(parts) {
            return None;
        }
        self.parts(times).max_by_key(|(_, part)| self.covered_ns(part)).map(|(at, _)| &self[at].value)
    }
}

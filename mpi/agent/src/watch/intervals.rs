//! Finds the intervals that meet a given one.

use std::collections::BTreeSet;
use std::ops::Range;

/// Intervals, which may overlap, by order of magnitude and then by start. Those of one magnitude that meet an address
/// start within a known distance of it, so a search looks at few that do not.
pub(super) struct Intervals<T> {
    by_magnitude: [BTreeSet<Interval<T>>; 32],
    /// A bit for each magnitude that has any.
    occupied: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Interval<T> {
    start: usize,
    end: usize,
    /// `None` only in the bounds of a search.
    value: Option<T>,
}

/// An interval of this magnitude is shorter than four to the power of one more.
fn magnitude(range: &Range<usize>) -> usize {
    range.len().ilog2() as usize / 2
}

impl<T> Default for Intervals<T> {
    fn default() -> Self {
        Intervals { by_magnitude: Default::default(), occupied: 0 }
    }
}

impl<T: Copy + Ord> Intervals<T> {
    pub fn insert(&mut self, range: &Range<usize>, value: T) {
        self.by_magnitude[magnitude(range)].insert(Interval {
            start: range.start,
            end: range.end,
            value: Some(value),
        });
        self.occupied |= 1 << magnitude(range);
    }

    pub fn remove(&mut self, range: &Range<usize>, value: T) {
        let intervals = &mut self.by_magnitude[magnitude(range)];
        intervals.remove(&Interval { start: range.start, end: range.end, value: Some(value) });
        self.occupied &= !(u32::from(intervals.is_empty()) << magnitude(range));
    }

    /// The intervals that meet a range, each cut down to it.
    pub fn meeting(&self, Range { start, end }: Range<usize>) -> impl Iterator<Item = (Range<usize>, T)> {
        let lowest_first = |bits: &u32| Some(bits & (bits - 1)).filter(|&rest| rest != 0);
        let magnitudes = std::iter::successors(Some(self.occupied).filter(|&bits| bits != 0), lowest_first);
        let bound = |start| Interval { start, end: 0, value: None };
        magnitudes
            .map(u32::trailing_zeros)
            .flat_map(move |magnitude| {
                let reach = usize::MAX >> (62 - 2 * magnitude);
                self.by_magnitude[magnitude as usize].range(bound(start.saturating_sub(reach))..bound(end))
            })
            .filter(move |interval| start < interval.end)
            .filter_map(move |interval| {
                Some((interval.start.max(start)..interval.end.min(end), interval.value?))
            })
    }
}

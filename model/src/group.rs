//! Ordered sets of ranks: the members of a communicator.

use crate::Rank;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// Distinct ranks of the job, in an order. A member's *place* is its position, which MPI calls its rank in the
/// group. Evenly spaced ranks are stored as one run, so the usual groups take constant space.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Group(SmallVec<[Run; 1]>);

/// Members whose ranks are `first`, `first + step` and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
struct Run {
    first: u32,
    step: i32,
    /// The place after its last member's.
    end: u32,
}

impl Run {
    #[inline]
    fn rank_after(&self, steps: u32) -> i64 {
        i64::from(self.first) + i64::from(self.step) * i64::from(steps)
    }
}

impl Group {
    /// Every rank of a job of `ranks`, in order.
    pub fn world(ranks: u32) -> Group {
        Group((ranks > 0).then_some(Run { first: 0, step: 1, end: ranks }).into_iter().collect())
    }

    /// How many members there are.
    #[inline]
    pub fn len(&self) -> u32 {
        self.0.last().map_or(0, |run| run.end)
    }

    /// Whether there is no member.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The member at a place. Panics unless the place is below [`Group::len`].
    #[inline(always)]
    pub fn rank_at(&self, place: u32) -> Rank {
        match &self.0[..] {
            [only] if place < only.end => Rank(only.rank_after(place) as u32),
            _ => self.search_runs(place),
        }
    }

    fn search_runs(&self, place: u32) -> Rank {
        let index = self.0.partition_point(|run| run.end <= place);
        let start = index.checked_sub(1).map_or(0, |before| self.0[before].end);
        assert!(place < self.0[index].end, "the group has a member at this place");
        Rank(self.0[index].rank_after(place - start) as u32)
    }

    /// A member's place, or `None` for any other rank.
    #[inline]
    pub fn place_of(&self, rank: Rank) -> Option<u32> {
        let mut start = 0;
        for run in &self.0 {
            let distance = i64::from(rank.0) - i64::from(run.first);
            let steps = if run.step == 1 { distance } else { distance / i64::from(run.step) };
            if (0..i64::from(run.end - start)).contains(&steps)
                && run.rank_after(steps as u32) == rank.0.into()
            {
                return Some(start + steps as u32);
            }
            start = run.end;
        }
        None
    }

    /// The members, by place.
    pub fn iter(&self) -> impl Iterator<Item = Rank> {
        (0..self.len()).map(|place| self.rank_at(place))
    }

    /// Whether places are in the order of the ranks, as far as that shows at a glance.
    pub fn is_ascending(&self) -> bool {
        matches!(self.0[..], [Run { step: 1.., .. }])
    }

    /// Whether it is a well-formed group, not empty, within a job of `ranks`. A group from a file must pass this
    /// before any other use.
    pub fn is_within(&self, ranks: u32) -> bool {
        let mut start = 0;
        let run_fits = |run: &Run| {
            let len = run.end.saturating_sub(std::mem::replace(&mut start, run.end));
            let is_rank = |steps| (0..ranks.into()).contains(&run.rank_after(steps));
            len > 0 && run.step != 0 && is_rank(0) && is_rank(len - 1)
        };
        let is_distinct =
            || self.iter().collect::<std::collections::BTreeSet<_>>().len() == self.len() as usize;
        (1..=ranks).contains(&self.len())
            && self.0.iter().all(run_fits)
            && (self.0.len() == 1 || is_distinct())
    }
}

impl FromIterator<Rank> for Group {
    /// Equal lists of ranks give equal groups.
    fn from_iter<I: IntoIterator<Item = Rank>>(ranks: I) -> Group {
        let (mut runs, mut start) = (SmallVec::<[Run; 1]>::new(), 0);
        for (place, Rank(rank)) in (0..).zip(ranks) {
            match runs.last_mut() {
                Some(run) if place == start + 1 => {
                    (run.step, run.end) = (rank.wrapping_sub(run.first).cast_signed(), place + 1);
                }
                Some(run) if run.rank_after(place - start) == rank.into() => run.end = place + 1,
                _ => {
                    start = place;
                    runs.push(Run { first: rank, step: 1, end: place + 1 });
                }
            }
        }
        Group(runs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(ranks: &[u32]) -> Group {
        ranks.iter().copied().map(Rank).collect()
    }

    #[test]
    fn places_and_ranks_translate_both_ways() {
        for ranks in [&[3][..], &[0, 1, 2], &[9, 6, 3, 0], &[4, 0, 1, 2, 8, 6, 5], &[1, 3, 5, 2]] {
            let group = of(ranks);
            assert_eq!(group.iter().map(|rank| rank.0).collect::<Vec<_>>(), ranks);
            for rank in 0..12 {
                let place = ranks.iter().position(|&member| member == rank).map(|place| place as u32);
                assert_eq!(group.place_of(Rank(rank)), place, "rank {rank} in {ranks:?}");
            }
            assert!(group.is_within(10));
        }
    }

    #[test]
    fn evenly_spaced_ranks_are_one_run() {
        assert_eq!(of(&[0, 1, 2, 3]), Group::world(4));
        assert_eq!((0..1000).rev().step_by(3).map(Rank).collect::<Group>().0.len(), 1);
    }

    #[test]
    fn a_group_with_a_stranger_a_repeat_or_nobody_is_refused() {
        for ranks in [&[0, 4][..], &[1, 1], &[0, 1, 3, 0], &[]] {
            assert!(!of(ranks).is_within(4), "{ranks:?}");
        }
    }
}

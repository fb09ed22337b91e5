//! A short schedule with all its rounds worked out, for a collective that is made again and again.

use super::{Round, Schedule, Step};

/// A collective of more members has so many steps, or waits so long for them, that keeping them gains little.
const MEMBERS_MAX: u32 = 64;

/// All the steps of one member.
#[derive(Clone, Debug)]
pub(crate) struct Unrolled {
    steps: Vec<Step>,
    /// Where each round's steps start, and where the last one's end.
    bounds: Vec<usize>,
    /// As [`Schedule::scratch_len`].
    pub scratch_len: u64,
}

impl Unrolled {
    #[inline(never)]
    pub fn of(schedule: &Schedule<'_>) -> Option<Box<Unrolled>> {
        if schedule.count() > MEMBERS_MAX {
            return None;
        }
        let (mut all, mut bounds) = (Round::default(), vec![0]);
        let mut has_next = true;
        while has_next {
            has_next = schedule.round(bounds.len() as u32 - 1, &mut all);
            bounds.push(all.0.len());
        }
        Some(Box::new(Unrolled { steps: all.0.into_vec(), bounds, scratch_len: schedule.scratch_len() }))
    }

    /// The steps of a round, and whether another follows.
    #[inline(always)]
    pub fn round(&self, index: u32) -> (&[Step], bool) {
        let index = index as usize;
        (&self.steps[self.bounds[index]..self.bounds[index + 1]], index + 2 < self.bounds.len())
    }
}

//! Single deep runs. Breadth-first search sees only shallow states of a large space; a dive shows whether a
//! queue grows without end, and finds what goes wrong in nearly every run.

use super::finding::{Finding, Path, Wrong};
use super::space::{Space, Successors, changed};
use rendez_model::{FastMap, Workload};
use std::collections::HashSet;

/// A dive's most steps for each entry that a queue may hold, and for each rank.
const STEPS_PER_ENTRY: usize = 24;
const STEPS_PER_RANK: usize = 16;

/// The most fields that a dive keeps, over all of its states.
const FIELDS_MAX: usize = 1 << 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Aim {
    /// Takes only steps that can be relied on, in turn.
    Finish,
    /// Takes whichever step leaves the most queued.
    Grow,
}

impl<W: Workload> Space<'_, W> {
    /// Whether some queue has been seen longer than the limit.
    pub fn overgrown(&self) -> bool {
        self.longest().is_some_and(|queue| queue.len > self.options.max_queue)
    }

    pub fn dive(&mut self, aim: Aim) -> Option<Finding> {
        let steps = STEPS_PER_ENTRY * self.options.max_queue.min(1 << 12) as usize
            + STEPS_PER_RANK * self.locals.len();
        let (mut fields, mut prefix, mut next) = (vec![0; self.fields()], Path::new(), Successors::default());
        let (mut seen, mut last_taken) = (HashSet::new(), FastMap::default());
        for step in 1..=steps {
            self.expand(&fields, &mut next);
            if let Some((transition, failure)) = next.failure.take() {
                prefix.push((fields, transition));
                return Some(Finding { prefix, cycle: Path::new(), wrong: Wrong::Step(failure) });
            }
            if !next.moves() {
                return self.at_rest(&fields).err().map(|wrong| Finding {
                    prefix,
                    cycle: Path::new(),
                    wrong,
                });
            }
            if step * fields.len() > FIELDS_MAX || (aim == Aim::Grow && self.overgrown()) {
                break;
            }
            fields.resize(self.fields(), 0);
            let allowed =
                next.transitions.iter().filter(|transition| aim == Aim::Grow || !transition.optional);
            let fresh = allowed
                .map(|it| (it, changed(&fields, next.changes(it))))
                .filter(|(_, to)| !seen.contains(to));
            let (transition, to) = fresh.min_by_key(|(transition, to)| {
                let queued = if aim == Aim::Grow { self.queued(to) } else { 0 };
                (std::cmp::Reverse(queued), last_taken.get(&(transition.rank, transition.action)).copied())
            })?;
            last_taken.insert((transition.rank, transition.action), step);
            seen.insert(to.clone());
            prefix.push((std::mem::replace(&mut fields, to), transition.clone()));
        }
        None
    }
}

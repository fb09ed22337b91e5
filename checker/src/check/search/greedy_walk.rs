//! Greedy walks: single long runs from the initial state, with no backtracking.
//!
//! Breadth-first search sees only the shallow states of a large space. A walk finds what goes wrong in nearly every run.
//! One that fills the queues may also take one past its limit, which the caller then checks. A walk can find a violation,
//! but never rules one out.

use super::finding::{Finding, Path};
use crate::check::states::space::{StateSpace, Successors, Transition};
use crate::check::states::vector::field;
use rendez_model::FastMap;
use std::collections::HashSet;

/// A walk takes at most this many steps for each entry that a queue may hold, and `STEPS_PER_RANK` more for each
/// rank.
const STEPS_PER_ENTRY: usize = 24;
const STEPS_PER_RANK: usize = 16;

/// The most fields that a walk keeps, over all of its states.
const FIELDS_MAX: usize = 1 << 23;

/// How a walk picks its next step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WalkGoal {
    /// Take only reliable steps, which are those that are bound to happen, the least recently taken first, so as to reach the end of the job.
    Finish,
    /// Take whichever step leaves the most queued.
    Grow,
}

impl StateSpace<'_> {
    /// Makes one run that never revisits a state, and returns the finding at its end if there is one.
    pub fn greedy_walk(&mut self, goal: WalkGoal) -> Option<Finding> {
        let (tables, ranks) = (self.tables, self.endpoints.len());
        let steps =
            STEPS_PER_ENTRY * self.system.options.max_queue.min(1 << 12) as usize + STEPS_PER_RANK * ranks;
        let first_channel_field = tables.channel_field(0) as usize;
        let (mut fields, mut next) = (vec![0; first_channel_field], Successors::default());
        let mut path: Vec<(Vec<u32>, Transition<'_>)> = Vec::new();
        let (mut visited, mut last_taken) = (HashSet::new(), FastMap::default());
        for step in 1..=steps.min(FIELDS_MAX / (4 * ranks)) {
            self.system.budget.checkpoint();
            self.expand(&fields, self.system.ranks(), &mut next);
            if !next.failures.is_empty() || !next.has_reliable_step() {
                let mut finding = self.defect_after(Path { moves: Vec::new(), fields })?;
                finding.prefix.splice(..0, path.iter().map(|(fields, step)| self.name(fields, step)));
                return Some(finding);
            }
            if goal == WalkGoal::Grow && step % STEPS_PER_ENTRY == 0 && self.queue_exceeds_limit() {
                break;
            }
            let shrinkage = |transition: &Transition<'_>| -> i64 {
                let queued = |field, value| i64::from(tables.queued(field, value));
                let changes = next.changes(transition).iter().filter(|_| goal == WalkGoal::Grow);
                changes
                    .map(|it| queued(it.field, field(&fields, it.field)) - queued(it.field, it.value))
                    .sum()
            };
            let mut allowed: Vec<_> =
                next.transitions.iter().filter(|it| goal == WalkGoal::Grow || !it.optional).collect();
            allowed.sort_by_cached_key(|it| (shrinkage(it), last_taken.get(&(it.rank, it.action)).copied()));
            let (transition, to) = allowed.into_iter().find_map(|transition| {
                let mut to = fields.clone();
                next.apply(transition, &mut to);
                // Trailing empty channels are cut off, so that equal states have equal vectors.
                to.truncate(
                    to.iter()
                        .rposition(|&value| value != 0)
                        .map_or(0, |last| last + 1)
                        .max(first_channel_field),
                );
                visited.insert(to.clone()).then_some((transition, to))
            })?;
            last_taken.insert((transition.rank, transition.action), step);
            path.push((std::mem::replace(&mut fields, to), transition.clone()));
        }
        None
    }
}

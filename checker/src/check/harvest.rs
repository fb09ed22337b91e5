//! A run of stored states, and all that expanding them gives.

use super::effect::Failure;
use super::expander::{Expander, Notes, Traits};
use super::plan::Plan;
use super::space::{Change, Seen};
use super::store::{Layout, Records, Word};
use super::tables::field;
use rendez_model::Outcome;
use std::sync::{Arc, atomic::Ordering::Relaxed};

/// What a state counts for in [`Notes::work`], before its queues.
const WORK_PER_STATE: u64 = 32;

pub(super) struct Task {
    pub plan: Arc<Plan>,
    pub layout: Arc<Layout>,
    /// The number of the first state.
    pub first: u32,
    pub records: Vec<Word>,
}

#[derive(Default)]
pub(super) struct Harvest {
    /// For each state that was expanded, how many of the successors are its.
    pub counts: Vec<u32>,
    pub successors: Records,
    /// For each successor, unless the plan is plain.
    pub traits: Vec<Traits>,
    /// Values that the layout has no room for. If there are any, the successors are wrong.
    pub misfits: Vec<Change>,
    /// The states in which the job has ended well, if outcomes are watched.
    pub ends: Vec<(u32, Outcome)>,
    /// The first state that fails or has a failing step. No later one was expanded, unless outcomes are listed.
    pub wrong: Option<u32>,
    /// Whether that is a mistake in the program itself, after which nothing more is expanded.
    pub mistaken: bool,
    pub seen: Seen,
    pub notes: Notes,
}

impl Expander<'_> {
    pub fn reap(&mut self, Task { plan, layout, first, records }: &Task) -> Harvest {
        let (tables, stride) = (self.space.tables, layout.stride());
        let successors = Records::with_capacity(stride, 6 * records.len() / stride);
        let (mut harvest, mut fields) = (Harvest { successors, ..Harvest::default() }, Vec::new());
        (self.space.seen, self.notes) = Default::default();
        let mut work = None;
        for (state, record) in (*first..).zip(records.chunks_exact(stride)) {
            layout.unpack(record, tables.fields(), &mut fields);
            // Neighbours in the store are much alike, so the first is weighed for all.
            let queued = || {
                (0..).zip(&fields).map(|(field, &value)| u64::from(tables.queued(field, value))).sum::<u64>()
            };
            self.notes.work += WORK_PER_STATE + *work.get_or_insert_with(queued);
            self.choose(plan, &fields);
            harvest.counts.push(self.next.transitions.len() as u32);
            for nth in 0..self.next.transitions.len() {
                if !plan.is_plain() {
                    harvest.traits.push(self.follow(plan, &fields, nth, &mut |_, _| {}));
                }
                let successor = harvest.successors.push(record);
                let mut set = |change: Change| {
                    if !layout.change(successor, change) {
                        harvest.misfits.push(change);
                    }
                };
                if plan.is_plain() {
                    self.next.changes(&self.next.transitions[nth]).iter().for_each(|&change| set(change));
                } else {
                    let changed = (0..).zip(&self.target).filter(|&(at, &value)| value != field(&fields, at));
                    changed.for_each(|(field, &value)| set(Change { field, value }));
                }
            }
            if (!self.next.failures.is_empty() || !self.next.moves())
                && !self.judge(state, &fields, &mut harvest)
            {
                break;
            }
        }
        harvest.successors.seal();
        tables.bytes.fetch_add(self.space.runner.meter.take(), Relaxed);
        Harvest { seen: self.space.seen, notes: std::mem::take(&mut self.notes), ..harvest }
    }

    /// Judges the state just expanded, which has a failing step or is at rest. False if that ends the task.
    #[cold]
    fn judge(&mut self, state: u32, fields: &[u32], harvest: &mut Harvest) -> bool {
        if self.next.failures.iter().any(|(_, failure)| matches!(failure, Failure::Error(_))) {
            (harvest.wrong, harvest.mistaken) = (Some(state), true);
            return false;
        }
        let end = (!self.next.moves()).then(|| self.space.at_rest(fields));
        let fine = self.next.failures.is_empty() && !matches!(end, Some(Err(_)));
        if let Some(Ok(outcome)) = end.filter(|_| self.space.subject.watch().outcomes) {
            harvest.ends.push((state, outcome));
        }
        harvest.wrong = harvest.wrong.or((!fine).then_some(state));
        fine || self.space.subject.options.outcomes
    }
}

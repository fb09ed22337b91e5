//! The unit of work of a thread: a *batch* of consecutive stored states, and the result of expanding them.

use crate::check::reductions::expander::{EdgeFlags, Expander, ExpansionLog};
use crate::check::reductions::plan::Plan;
use crate::check::states::effect::Failure;
use crate::check::states::space::Coverage;
use crate::check::states::vector::{Change, field};
use crate::check::states::visited::{Layout, Records, Word};
use rendez_model::Outcome;
use std::sync::Arc;

/// What a state counts for in [`ExpansionLog::work`], before its queues.
const WORK_PER_STATE: u64 = 32;

/// Consecutive states of the visited set, copied so that a worker need not touch the set.
pub(crate) struct Batch {
    pub plan: Arc<Plan>,
    pub layout: Arc<Layout>,
    /// The number of the first state.
    pub first: u32,
    pub records: Vec<Word>,
}

/// The successors of a batch's states, and all else that expanding them showed.
#[derive(Default)]
pub(crate) struct BatchResult {
    /// For each state that was expanded, how many of `successors` belong to it.
    pub counts: Vec<u32>,
    pub successors: Records,
    /// For each successor, if the pass is reduced.
    pub edge_flags: Vec<EdgeFlags>,
    /// The values that did not fit the layout. If there are any, the layout is widened and the batch is expanded
    /// again.
    pub oversized: Vec<Change>,
    /// The states in which the job has ended well, each with its outcome, if outcomes are needed.
    pub ends: Vec<(u32, Outcome)>,
    /// The first state that is a deadlock, ends badly or has a failing step. No later one was expanded, unless
    /// outcomes are listed.
    pub failing_state: Option<u32>,
    /// Whether that failure is a mistake in the program itself, after which nothing more is expanded.
    pub program_error: bool,
    pub coverage: Coverage,
    pub log: ExpansionLog,
}

impl Expander<'_> {
    /// Expands each state of a batch, in order.
    pub fn expand_batch(&mut self, Batch { plan, layout, first, records }: &Batch) -> BatchResult {
        let (tables, stride) = (self.space.tables, layout.stride());
        let successors = Records::with_capacity(stride, 6 * records.len() / stride);
        let (mut result, mut fields) = (BatchResult { successors, ..BatchResult::default() }, Vec::new());
        (self.space.coverage, self.log) = Default::default();
        let (mut work, budget) = (None, self.space.system.budget);
        for (state, record) in (*first..).zip(records.chunks_exact(stride)) {
            layout.unpack(record, tables.fields(), &mut fields);
            // Neighbouring states are much alike, so the first one's queues are counted for all.
            let queued = || {
                (0..).zip(&fields).map(|(field, &value)| u64::from(tables.queued(field, value))).sum::<u64>()
            };
            self.log.work += WORK_PER_STATE + *work.get_or_insert_with(queued);
            self.choose(plan, &fields);
            result.counts.push(self.next.transitions.len() as u32);
            for nth in 0..self.next.transitions.len() {
                budget.checkpoint();
                if !plan.stores_real_steps() {
                    result.edge_flags.push(self.follow(plan, &fields, nth, &mut |_, _| {}));
                }
                let successor = result.successors.push(record);
                let mut set = |change: Change| {
                    if !layout.change(successor, change) {
                        result.oversized.push(change);
                    }
                };
                if plan.stores_real_steps() {
                    self.next.changes(&self.next.transitions[nth]).iter().for_each(|&change| set(change));
                } else {
                    let changed = (0..).zip(&self.target).filter(|&(at, &value)| value != field(&fields, at));
                    changed.for_each(|(field, &value)| set(Change { field, value }));
                }
            }
            if (!self.next.failures.is_empty() || !self.next.has_reliable_step())
                && !self.judge(state, &fields, &mut result)
            {
                break;
            }
        }
        result.successors.seal();

        BatchResult { coverage: self.space.coverage, log: std::mem::take(&mut self.log), ..result }
    }

    /// Judges the state just expanded, which has a failing step or is at rest. Returns false if that ends the batch.
    #[cold]
    fn judge(&mut self, state: u32, fields: &[u32], result: &mut BatchResult) -> bool {
        if self.next.failures.iter().any(|(_, failure)| matches!(failure, Failure::Error(_))) {
            (result.failing_state, result.program_error) = (Some(state), true);
            return false;
        }
        let end = (!self.next.has_reliable_step()).then(|| self.space.at_rest(fields));
        let fine = self.next.failures.is_empty() && !matches!(end, Some(Err(_)));
        if let Some(Ok(outcome)) = end.filter(|_| self.space.system.tracking().outcomes) {
            result.ends.push((state, outcome));
        }
        result.failing_state = result.failing_state.or((!fine).then_some(state));
        fine || self.space.system.options.outcomes
    }
}

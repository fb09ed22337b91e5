//! Applies a plan to one state: chooses the transitions to take, and follows each to the state that will be stored.
//!
//! A reduced pass stores no state in which it would take only one step. It takes such steps straight away, as a *chain*
//! on the end of the transition before them, as SPIN's statement merging does. Symmetry is applied at the end of the chain.

use super::ample;
use super::ample::AmpleSets;
use super::mpi_rules;
use super::plan::{Plan, Strategy};
use super::symmetry::Canonicalizer;
use crate::check::states::effect::StepFlags;
use crate::check::states::interaction::Interaction;
use crate::check::states::space::{EnabledStep, StateSpace, Successors};
use crate::check::states::vector::Change;
use rendez_model::Rank;
use std::collections::{BTreeSet, VecDeque};

/// A program may run for ever, so a chain is cut after this many steps, and `CHAIN_STEPS_PER_RANK` more for each
/// rank.
const CHAIN_STEPS: u32 = 32;
const CHAIN_STEPS_PER_RANK: u32 = 8;

bitflags::bitflags! {
    /// What matters about a stored transition of a reduced pass when its cycles are judged.
    #[derive(Clone, Copy, Debug, Default)]
    pub(crate) struct EdgeFlags: u8 {
        /// MPI allows it but does not promise it, so no run can rely on it.
        const OPTIONAL = 1;
        /// It does more than a poll that finds nothing.
        const MAKES_PROGRESS = 1 << 1;
    }
}

/// What a thread has learnt while expanding a batch, beside the successors.
#[derive(Debug, Default)]
pub(crate) struct ExpansionLog {
    /// The interactions that the plan had assumed not to exist.
    pub interactions: BTreeSet<Interaction>,
    /// An estimate of the work done, from the sizes of the states. Unlike time or memory, it is the same however the
    /// threads ran.
    pub work: u64,
    /// The most entries that one component of a state has had queued.
    pub most_queued: u32,
    /// Whether a reduction left out any step.
    pub left_out: bool,
}

/// Expands states under a plan. Each thread has one.
pub(crate) struct Expander<'a> {
    pub space: StateSpace<'a>,
    /// The transitions that [`Expander::choose`] chose.
    pub next: Successors<'a>,
    /// The state at which [`Expander::follow`] arrived.
    pub target: Vec<u32>,
    pub canonicalizer: Canonicalizer,
    pub log: ExpansionLog,
    ample: AmpleSets,
    enabled_steps: Vec<EnabledStep>,
    chain_step: Successors<'a>,
    /// The ranks that may be able to continue the chain.
    pending: VecDeque<Rank>,
}

impl<'a> Expander<'a> {
    pub fn new(space: StateSpace<'a>) -> Self {
        Expander {
            space,
            next: Successors::default(),
            target: Vec::new(),
            canonicalizer: Canonicalizer::default(),
            log: ExpansionLog::default(),
            ample: AmpleSets::default(),
            enabled_steps: Vec::new(),
            chain_step: Successors::default(),
            pending: VecDeque::new(),
        }
    }

    /// Puts into `next` the transitions that a plan takes from a state. `fields` must cover every channel that the
    /// plan knows.
    #[inline]
    pub fn choose(&mut self, plan: &Plan, fields: &[u32]) {
        let Expander { space, next, enabled_steps, log, .. } = self;
        space.add_new_channels(fields);
        match plan.strategy {
            Strategy::Full | Strategy::ReliableOnly => {
                enabled_steps.clear();
                space.system.ranks().for_each(|rank| space.enabled_steps(fields, rank, enabled_steps));
                next.clear();
                enabled_steps.iter().for_each(|enabled| space.take(fields, enabled, next));
                if plan.strategy == Strategy::ReliableOnly {
                    next.transitions.retain(|transition| !transition.optional);
                }
            }
            Strategy::AmpleByRank | Strategy::AmpleByPeer => {
                log.left_out |= self.ample.expand(space, plan, fields, next)
            }
            Strategy::SingleRun | Strategy::Stubborn => mpi_rules::expand(space, plan, fields, next),
        }
    }

    /// Takes the `nth` transition of `next` and then its chain, and leaves the result in `target`. `visit` is shown
    /// each step, before any renaming.
    pub fn follow(
        &mut self,
        plan: &Plan,
        fields: &[u32],
        nth: usize,
        visit: &mut dyn FnMut(Rank, &[Change]),
    ) -> EdgeFlags {
        let Expander { space, next, target, log, ample, chain_step, pending, .. } = self;
        let mut edge_flags = EdgeFlags::empty();
        edge_flags.set(EdgeFlags::OPTIONAL, next.transitions[nth].optional);
        let (mut steps, mut nth) = (&*next, nth);
        target.clear();
        target.extend_from_slice(fields);
        pending.clear();
        for left in (0..=CHAIN_STEPS + CHAIN_STEPS_PER_RANK * space.system.setup.ranks()).rev() {
            let (step, effect) = (&steps.transitions[nth], steps.transitions[nth].effect);
            space.system.budget.checkpoint();
            steps.apply(step, target);
            space.add_new_channels(target);
            visit(step.rank, steps.changes(step));
            log.take(space, plan, target, step.rank, steps.changes(step));
            if plan.strategy == Strategy::Stubborn {
                log.interactions.extend(
                    effect.interactions.iter().filter(|interaction| !plan.known_calls.expects(interaction)),
                );
            }
            let traffic = !effect.outputs.is_empty() || step.action.peer().is_some();
            if effect.productive
                || traffic
                || !effect.shared_ops.is_empty()
                || effect.flags.contains(StepFlags::BYPASSES_SENDER)
            {
                edge_flags |= EdgeFlags::MAKES_PROGRESS;
            }
            for rank in effect.outputs.iter().map(|interned| interned.peer).chain([step.rank]) {
                if !pending.contains(&rank) {
                    pending.push_back(rank);
                }
            }
            let mut goes_on = |rank| {
                let sole_step = match plan.strategy {
                    Strategy::Full | Strategy::ReliableOnly => false,
                    Strategy::AmpleByRank | Strategy::AmpleByPeer => {
                        ample.sole_step(space, plan, target, rank, chain_step)
                    }
                    Strategy::SingleRun | Strategy::Stubborn => {
                        mpi_rules::sole_step(space, plan, target, rank, chain_step)
                    }
                };
                sole_step && chain_step.transitions.len() == 1 && chain_step.failures.is_empty()
            };
            if left == 0 || !std::iter::from_fn(|| pending.pop_front()).any(&mut goes_on) {
                break;
            }
            log.left_out = true;
            (steps, nth) = (&*chain_step, 0);
        }
        if plan.symmetric {
            self.canonicalizer.canonicalize(space, target);
        }
        edge_flags
    }
}

impl ExpansionLog {
    /// Notes the work and the unexpected interactions in the state that a step of `rank` has just made.
    #[inline]
    fn take(&mut self, space: &StateSpace<'_>, plan: &Plan, fields: &[u32], rank: Rank, changes: &[Change]) {
        for queued in changes.iter().map(|it| space.tables.queued(it.field, it.value)) {
            self.work += u64::from(queued);
            self.most_queued = queued.max(self.most_queued);
        }
        if !plan.uses_ample_sets() {
            return;
        }
        let inspect =
            |channel| ample::note_unexpected_input(space, plan, fields, channel, &mut self.interactions);
        if space.status(fields, rank).finished {
            space.endpoints[rank.index()].iter().map(|endpoint| endpoint.number).for_each(inspect);
        } else {
            changes
                .iter()
                .filter_map(|it| it.field.checked_sub(space.tables.channel_field(0)))
                .for_each(inspect);
        }
    }
}

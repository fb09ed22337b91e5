//! One thread's expansion of states under a plan.
//!
//! A reduced pass stores no state in which it has only one step to take. It takes such steps straight away, as a
//! *chain* on the end of the transition before them, and then renames the result if ranks are alike.

use super::ample::{self, Ample};
use super::effect::Marks;
use super::plan::{Lesson, Order, Plan};
use super::quiet;
use super::space::{Change, Offer, Space, Successors};
use super::symmetry::Renamer;
use rendez_model::Rank;
use std::collections::{BTreeSet, VecDeque};

/// A chain ends after so many steps, and so many more for each rank, since a program may run for ever.
const CHAIN_STEPS: u32 = 32;
const CHAIN_STEPS_PER_RANK: u32 = 8;

/// What matters about a stored transition when cycles are judged.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Traits {
    /// Nothing can rely on it.
    pub optional: bool,
    /// It does more than poll in vain.
    pub eventful: bool,
}

/// What a thread has found out, beside states.
#[derive(Debug, Default)]
pub(super) struct Notes {
    /// What the plan did not expect.
    pub lessons: BTreeSet<Lesson>,
    /// A measure of the memory that was needed, which is the same however the threads ran.
    pub work: u64,
    /// Whether a step was left out.
    pub left_out: bool,
}

pub(super) struct Expander<'a> {
    pub space: Space<'a>,
    /// What [`Expander::choose`] chose.
    pub next: Successors<'a>,
    /// Where [`Expander::follow`] arrived.
    pub target: Vec<u32>,
    pub renamer: Renamer,
    pub notes: Notes,
    ample: Ample,
    offers: Vec<Offer>,
    link: Successors<'a>,
    /// The ranks that may be able to continue the chain.
    pending: VecDeque<Rank>,
}

impl<'a> Expander<'a> {
    pub fn new(space: Space<'a>) -> Self {
        let (next, target, renamer, notes, ample, offers, link, pending) = Default::default();
        Expander { space, next, target, renamer, notes, ample, offers, link, pending }
    }

    /// Finds the transitions that a plan takes from a state, which has a field for every channel that the plan knows.
    #[inline]
    pub fn choose(&mut self, plan: &Plan, fields: &[u32]) {
        let Expander { space, next, offers, notes, .. } = self;
        space.catch_up(fields);
        match plan.order {
            Order::Every | Order::Reliable => {
                offers.clear();
                space.subject.ranks().for_each(|rank| space.offers(fields, rank, offers));
                next.clear();
                offers.iter().for_each(|offer| space.take(fields, offer, next));
                if plan.order == Order::Reliable {
                    next.transitions.retain(|transition| !transition.optional);
                }
            }
            Order::Independent | Order::Focused => {
                notes.left_out |= self.ample.expand(space, plan, fields, next)
            }
            Order::Determinate | Order::Portable => quiet::expand(space, plan, fields, next),
        }
    }

    /// Takes one of the chosen transitions, and its chain. `visit` is shown each step, before any renaming.
    pub fn follow(
        &mut self,
        plan: &Plan,
        fields: &[u32],
        nth: usize,
        visit: &mut dyn FnMut(Rank, &[Change]),
    ) -> Traits {
        let Expander { space, next, target, notes, ample, link, pending, .. } = self;
        let mut traits = Traits { optional: next.transitions[nth].optional, eventful: false };
        let (mut steps, mut nth) = (&*next, nth);
        target.clear();
        target.extend_from_slice(fields);
        pending.clear();
        for left in (0..=CHAIN_STEPS + CHAIN_STEPS_PER_RANK * space.subject.setup.ranks()).rev() {
            let (step, effect) = (&steps.transitions[nth], steps.transitions[nth].effect);
            steps.apply(step, target);
            space.catch_up(target);
            visit(step.rank, steps.changes(step));
            notes.take(space, plan, target, step.rank, steps.changes(step));
            if plan.order == Order::Portable {
                notes.lessons.extend(effect.lessons.iter().filter(|lesson| !plan.beliefs.expects(lesson)));
            }
            let traffic = !effect.batches.is_empty() || step.action.peer().is_some();
            traits.eventful |= effect.productive
                || traffic
                || !effect.globals.is_empty()
                || effect.marks.has(Marks::BYPASSES);
            for rank in effect.batches.iter().map(|posting| posting.peer).chain([step.rank]) {
                if !pending.contains(&rank) {
                    pending.push_back(rank);
                }
            }
            let mut goes_on = |rank| {
                let lone = match plan.order {
                    Order::Every | Order::Reliable => false,
                    Order::Independent | Order::Focused => ample.lone(space, plan, target, rank, link),
                    Order::Determinate | Order::Portable => quiet::lone(space, plan, target, rank, link),
                };
                lone && link.transitions.len() == 1 && link.failures.is_empty()
            };
            if left == 0 || !std::iter::from_fn(|| pending.pop_front()).any(&mut goes_on) {
                break;
            }
            notes.left_out = true;
            (steps, nth) = (&*link, 0);
        }
        if plan.symmetric {
            self.renamer.sort(space, target);
        }
        traits
    }
}

impl Notes {
    /// Looks at the state that a rank's step has just made.
    #[inline]
    fn take(&mut self, space: &Space<'_>, plan: &Plan, fields: &[u32], rank: Rank, changes: &[Change]) {
        self.work += changes.iter().map(|it| u64::from(space.tables.queued(it.field, it.value))).sum::<u64>();
        if !plan.knows_inlets() {
            return;
        }
        let inspect = |channel| ample::inspect(space, plan, fields, channel, &mut self.lessons);
        if space.stance(fields, rank).finished {
            space.ports[rank.index()].iter().map(|port| port.number).for_each(inspect);
        } else {
            changes
                .iter()
                .filter_map(|it| it.field.checked_sub(space.tables.channel_field(0)))
                .for_each(inspect);
        }
    }
}

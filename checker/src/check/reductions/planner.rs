//! Picks the plan of each pass, from the profile and from how the earlier passes ended.
//!
//! A pass assumes that the [`Interaction`]s seen so far are all there are, and counts only if it meets no other. No pass
//! can miss one: the first step that shows a new interaction is reached for the same reason that any failing step is.

use super::assumptions::InputQueues;
use super::plan::{Plan, Strategy};
use crate::check::states::effect::StepFlags;
use crate::check::states::input_queue::LANES_MAX;
use crate::check::states::interaction::Interaction;
use crate::check::states::rank_set::RankSet;
use crate::check::states::space::StateSpace;
use crate::check::states::symmetry_classes::SymmetryClasses;
use crate::check::states::system::System;
use rendez_protocols::profile::{
    Buffering, Collectives, Completion, Distance, LinkProfile, Matching, ProgressMode,
};
use std::collections::BTreeSet;

/// Knows which reductions still apply, and every interaction that any pass has seen.
pub(crate) struct Planner {
    ample_by_rank: bool,
    pub symmetric: bool,
    /// The strategies that trust the engine and have not been ruled out. The strongest, which is tried first, is
    /// last.
    trusts: Vec<Strategy>,
    /// Whether the search has switched to those strategies.
    pub trusting: bool,
    /// Whether a pass has shown a cycle, or a queue that grows without end, which ruled out reductions.
    pub has_met_cycles: bool,
    interactions: BTreeSet<Interaction>,
}

/// Whether a link is one queue that is never full, so that no protocol depends on when packets arrive.
fn is_simple(link: &LinkProfile) -> bool {
    let limits = (link.credits, link.window, link.descriptors, link.registration_cache);
    limits == (0, 0, 0, 0) && link.rails == 1 && !link.offload
}

/// Whether a search of this system starts with [`Strategy::Stubborn`] among its strategies.
pub(crate) fn allows_stubborn_sets(system: System<'_>) -> bool {
    Planner::new(system, &SymmetryClasses::default()).trusts.contains(&Strategy::Stubborn)
}

impl Planner {
    pub fn new(system: System<'_>, symmetry: &SymmetryClasses) -> Planner {
        let System { setup, options, properties, .. } = system;
        let (profile, faults) = (setup.profile(), setup.profile().faults);
        let links = || Distance::ALL.into_iter().filter(|&via| setup.has(via)).map(|via| profile.link(via));
        // A user's link may let a later packet overtake, so the head of a queue is not all that it offers.
        // A lossy link's retransmissions make cycles, which only the unreduced graph can judge.
        let reduces = options.reduce && options.link.is_none() && !setup.is_lossy();
        let single_run = reduces
            && !setup.has_plug_ins()
            && options.trust_after.is_some()
            && links().all(is_simple)
            && (faults.link_full, faults.failed_registration, faults.late_completion) == (0, 0, false)
            && !setup.has_own_policy();
        let stubborn = single_run
            && (profile.matching, profile.completion) == (Matching::Any, Completion::Any)
            && profile.progress != ProgressMode::Calls
            && (properties.max_bypass.is_none() || !options.outcomes)
            && !properties.starvation_free;
        let ample_by_rank =
            reduces && setup.ranks() <= RankSet::BITS && links().all(|link| link.rails <= LANES_MAX);
        // These make steps of their own while a call is blocked, or remember the order of completions.
        let defers = profile.matching == Matching::Any
            || profile.buffering == Buffering::Any
            || profile.collectives == Collectives::Any;
        let ample_by_peer =
            single_run && ample_by_rank && !defers && profile.completion != Completion::Oldest;
        let trusts = [
            (Strategy::AmpleByPeer, ample_by_peer),
            (Strategy::Stubborn, stubborn),
            (Strategy::SingleRun, single_run),
        ];
        Planner {
            ample_by_rank,
            symmetric: symmetry.any(),
            trusts: trusts.into_iter().filter_map(|(strategy, fits)| fits.then_some(strategy)).collect(),
            trusting: single_run && options.trust_after == Some(0),
            has_met_cycles: false,
            interactions: BTreeSet::new(),
        }
    }

    /// Whether the profile and the options let one run decide a program that cannot tell runs apart.
    pub fn allows_single_run(&self) -> bool {
        self.trusts.contains(&Strategy::SingleRun)
    }

    /// The plan for the next pass.
    pub fn plan(&self, space: &StateSpace<'_>) -> Plan {
        let untrusting = if self.ample_by_rank { Strategy::AmpleByRank } else { Strategy::Full };
        let strategy = self.trusts.last().copied().filter(|_| self.trusting).unwrap_or(untrusting);
        let mut plan = Plan { symmetric: self.symmetric, ..Plan::plain(strategy) };
        for interaction in &self.interactions {
            match strategy {
                Strategy::AmpleByRank | Strategy::AmpleByPeer => {
                    InputQueues::learn(&mut plan.input_queues, interaction, space)
                }
                Strategy::Stubborn => plan.known_calls.learn(interaction),
                _ => {}
            }
        }
        plan
    }

    /// Records an interaction, and with it the same one between any ranks that are interchangeable with its own.
    pub fn learn(&mut self, interaction: Interaction, symmetry: &SymmetryClasses) {
        if self.interactions.contains(&interaction) {
            return;
        }
        for rank in symmetry.class_of(interaction.rank) {
            let peers = symmetry.class_of(interaction.peer).into_iter();
            let peers = peers.filter(|&peer| (peer == rank) == (interaction.peer == interaction.rank));
            self.interactions.extend(peers.map(|peer| Interaction { rank, peer, ..interaction }));
        }
    }

    /// Switches to the strategies that trust the engine. Returns false if none is left, or if it has switched
    /// already.
    pub fn trust(&mut self) -> bool {
        !self.trusts.is_empty() && !std::mem::replace(&mut self.trusting, true)
    }

    /// Rules out the strongest remaining strategy that trusts the engine.
    pub fn drop_trusting_strategy(&mut self) {
        self.trusts.pop();
    }

    /// Rules out ample sets, which could postpone a step for ever, and symmetry, which hides which rank takes it, so
    /// that cycles can be judged.
    pub fn preserve_cycles(&mut self) {
        (self.ample_by_rank, self.symmetric, self.has_met_cycles) = (false, false, true);
        self.trusts.retain(|&strategy| strategy != Strategy::AmpleByPeer);
    }

    /// Rules out every reduction.
    pub fn disable_reductions(&mut self) {
        self.preserve_cycles();
        self.trusts.clear();
    }

    /// Rules out any part of the plan whose argument does not cover steps with these flags. Returns true if it did,
    /// and the pass must then start again.
    pub fn rule_out_by(&mut self, plan: &Plan, flags: StepFlags) -> bool {
        // A collective's schedule depends on the ranks' numbers.
        if plan.symmetric && flags.contains(StepFlags::USES_COMMUNICATOR) {
            self.symmetric = false;
            return true;
        }
        match plan.strategy {
            // A ready send is judged by the state of another rank.
            Strategy::AmpleByRank if flags.contains(StepFlags::READY_SEND) => self.ample_by_rank = false,
            Strategy::Stubborn if flags.contains(StepFlags::SEES_TRANSFER_PROGRESS) => {
                self.drop_trusting_strategy()
            }
            Strategy::SingleRun if flags.intersects(StepFlags::BEYOND_SINGLE_RUN) => {
                self.drop_trusting_strategy()
            }
            Strategy::Stubborn | Strategy::AmpleByPeer
                if flags.intersects(StepFlags::BEYOND_MPI_ORDERING) =>
            {
                self.drop_trusting_strategy()
            }
            _ => return false,
        }
        true
    }
}

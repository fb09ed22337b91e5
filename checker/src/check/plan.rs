//! Which reductions a pass of the search uses, and what it takes for granted.
//!
//! A pass rests on *lessons*, such as "rank 3 gets packets from rank 2", and counts only if it meets nothing
//! that they leave out. The first step that would is reached like any failure, so no pass can miss it.

use super::ample::Inlets;
use super::effect::Marks;
use super::ranks::Set;
use super::space::Space;
use super::stubborn::Beliefs;
use super::subject::Subject;
use super::symmetry::Alike;
use rendez_model::{Comm, Rank, Tag};
use rendez_protocols::profile::{
    Buffering, Collectives, Completion, Distance, LinkProfile, Matching, ProgressMode,
};
use serde::Serialize;
use std::collections::BTreeSet;

/// Which of a state's steps a pass takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Order {
    /// All.
    Every,
    /// All that can be relied on.
    Reliable,
    /// Those of some ranks that no other can disturb: see `ample`.
    Independent,
    /// The same, but of a blocked rank only those that it needs: see `ample`.
    Focused,
    /// One, since no program can tell the orders apart: see `quiet`.
    Determinate,
    /// Enough for every result that MPI allows: see `quiet`. It can find a bypass, but not rule one out.
    Portable,
}

/// Something that can happen to a rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Lesson {
    pub rank: Rank,
    pub peer: Rank,
    pub what: Fact,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) enum Fact {
    /// Something from the peer waits for it at these inlets.
    Inlets(u32),
    /// The same, when its program has finished.
    LateInlets(u32),
    /// The peer sends it a message that this pattern accepts.
    Message(Comm, Option<Tag>),
    /// It cancels a receive.
    Cancels,
}

#[derive(Debug)]
pub(super) struct Plan {
    pub order: Order,
    pub symmetric: bool,
    /// By channel and end, if it [knows them](Plan::knows_inlets).
    pub inlets: Vec<[Inlets; 2]>,
    /// Under [`Order::Portable`].
    pub beliefs: Beliefs,
}

impl Plan {
    /// With no symmetry, and nothing taken for granted.
    pub fn plain(order: Order) -> Plan {
        Plan { order, symmetric: false, inlets: Vec::new(), beliefs: Beliefs::default() }
    }

    /// Whether each stored transition is one real step between real states.
    #[inline]
    pub fn is_plain(&self) -> bool {
        matches!(self.order, Order::Every | Order::Reliable) && !self.symmetric
    }

    #[inline]
    pub fn knows_inlets(&self) -> bool {
        matches!(self.order, Order::Independent | Order::Focused)
    }

    /// Whether it assumes anything of the engine.
    pub fn trusts(&self) -> bool {
        self.is_quiet() || self.order == Order::Focused
    }

    /// Whether it handles every packet at once.
    pub fn is_quiet(&self) -> bool {
        matches!(self.order, Order::Determinate | Order::Portable)
    }
}

/// Decides each pass from how the last one ended.
pub(super) struct Planner {
    independent: bool,
    pub symmetric: bool,
    /// The orders that trust the engine and have not been ruled out, the next last.
    trusts: Vec<Order>,
    trusting: bool,
    lessons: BTreeSet<Lesson>,
}

/// Whether a link is one queue that is never full, so that no protocol depends on when packets arrive.
fn is_simple(link: &LinkProfile) -> bool {
    let limits = (link.credits, link.window, link.descriptors, link.registration_cache);
    limits == (0, 0, 0, 0) && link.rails == 1 && !link.offload
}

impl Planner {
    pub fn new(subject: Subject<'_>, alike: &Alike) -> Planner {
        let Subject { setup, options, properties, .. } = subject;
        let (profile, faults) = (setup.profile(), setup.profile().faults);
        let links = || Distance::ALL.into_iter().filter(|&via| setup.has(via)).map(|via| profile.link(via));
        // A user's link may let a later packet overtake, so the head of a queue is not all that it offers.
        let reduces = options.reduce && options.link.is_none();
        let determinate = reduces
            && options.trust_after.is_some()
            && links().all(is_simple)
            && (faults.link_full, faults.failed_registration, faults.late_completion) == (0, 0, false)
            && !setup.has_own_policy();
        let portable = determinate
            && (profile.matching, profile.completion) == (Matching::Any, Completion::Any)
            && profile.progress != ProgressMode::Calls
            && (properties.max_bypass.is_none() || !options.outcomes)
            && !properties.starvation_free;
        let independent =
            reduces && setup.ranks() <= Set::BITS && links().all(|link| link.rails <= Inlets::LANES);
        // These make steps of their own while a call is blocked, or remember the order of completions.
        let defers = profile.matching == Matching::Any
            || profile.buffering == Buffering::Any
            || profile.collectives == Collectives::Any;
        let focused = determinate && independent && !defers && profile.completion != Completion::Oldest;
        let trusts =
            [(Order::Focused, focused), (Order::Portable, portable), (Order::Determinate, determinate)];
        Planner {
            independent,
            symmetric: alike.any(),
            trusts: trusts.into_iter().filter_map(|(order, fits)| fits.then_some(order)).collect(),
            trusting: determinate && options.trust_after == Some(0),
            lessons: BTreeSet::new(),
        }
    }

    pub fn plan(&self, space: &Space<'_>) -> Plan {
        let untrusting = if self.independent { Order::Independent } else { Order::Every };
        let order = self.trusts.last().copied().filter(|_| self.trusting).unwrap_or(untrusting);
        let mut plan = Plan { symmetric: self.symmetric, ..Plan::plain(order) };
        for lesson in &self.lessons {
            match order {
                Order::Independent | Order::Focused => Inlets::learn(&mut plan.inlets, lesson, space),
                Order::Portable => plan.beliefs.learn(lesson),
                _ => {}
            }
        }
        plan
    }

    /// Takes in a lesson, which under symmetry holds of every exchange of its ranks.
    pub fn learn(&mut self, lesson: Lesson, alike: &Alike) {
        if self.lessons.contains(&lesson) {
            return;
        }
        for rank in alike.class_of(lesson.rank) {
            let peers = alike.class_of(lesson.peer).into_iter();
            let peers = peers.filter(|&peer| (peer == rank) == (lesson.peer == lesson.rank));
            self.lessons.extend(peers.map(|peer| Lesson { rank, peer, ..lesson }));
        }
    }

    /// Turns to the orders that trust the engine. False if there is none, or it has turned already.
    pub fn trust(&mut self) -> bool {
        !self.trusts.is_empty() && !std::mem::replace(&mut self.trusting, true)
    }

    /// Rules out the current order that trusts the engine.
    pub fn distrust(&mut self) {
        self.trusts.pop();
    }

    /// Rules out the reductions that could put a step off for ever, or hide who takes it.
    pub fn keep_cycles(&mut self) {
        (self.independent, self.symmetric) = (false, false);
        self.trusts.retain(|&order| order != Order::Focused);
    }

    /// Rules out every reduction.
    pub fn give_up(&mut self) {
        self.keep_cycles();
        self.trusts.clear();
    }

    /// Whether the program has done something that the plan's argument does not cover. If so, the part of the
    /// plan that rests on it is ruled out.
    pub fn objects(&mut self, plan: &Plan, seen: Marks) -> bool {
        // A collective's schedule depends on the ranks' numbers.
        if plan.symmetric && seen.has(Marks::ATTENDS) {
            self.symmetric = false;
            return true;
        }
        match plan.order {
            // A ready send is judged by the state of another rank.
            Order::Independent if seen.has(Marks::READY_SEND) => self.independent = false,
            Order::Determinate | Order::Portable if seen.has(Marks::RATIONS) => self.distrust(),
            Order::Determinate if seen.has(Marks::STRANGE) || seen.has(Marks::OBSERVES) => self.distrust(),
            Order::Portable | Order::Focused if seen.has(Marks::STRANGE) => self.distrust(),
            _ => return false,
        }
        true
    }
}

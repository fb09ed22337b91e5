//! Breadth-first search of the state space, in passes: each that turns out to rest on something false is
//! followed by another.

use super::budget::Budget;
use super::crew::Crew;
use super::dive::Aim;
use super::effect::Marks;
use super::expander::Expander;
use super::finding::Finding;
use super::harvest::Harvest;
use super::pass::Pass;
use super::plan::{Order, Planner};
use super::space::Seen;
use super::trial::BRANCHES_MAX;
use super::{Limit, Progress};
use rendez_model::Outcome;
use std::collections::btree_map::Entry;
use std::sync::atomic::Ordering::Relaxed;

/// A level is cut into about so many tasks, of at least and at most so many states. The most is less in a job of
/// many ranks, whose states have many successors.
const TASKS_PER_LEVEL: u32 = 64;
const TASK_STATES_MIN: u32 = 4;
const TASK_STATES_TIMES_RANKS_MAX: u32 = 4096;

/// Helpers are started for the first level with so many states.
const CROWDED_LEVEL: u32 = 128;

/// A pass dives when it has done this much [work](super::expander::Notes::work), and at every fourfold growth.
const DIVE_WORK: u64 = 8 << 20;

/// Why a pass ended early.
#[derive(Debug)]
pub(super) enum Ending {
    Found(Box<Finding>),
    Limit(Limit),
    /// The planner has changed its mind.
    Again,
}

impl From<Finding> for Ending {
    fn from(finding: Finding) -> Ending {
        Ending::Found(Box::new(finding))
    }
}

pub(super) struct Search<'a> {
    pub expander: Expander<'a>,
    pub crew: Crew<'a>,
    pub planner: Planner,
    pub pass: Pass,
    pub budget: Budget<'a>,
    /// Over all passes.
    pub seen: Seen,
    /// Whether the pass has met every outcome.
    pub whole: bool,
    /// The first violation, while the search goes on to list the outcomes.
    first: Option<Finding>,
}

impl<'a> Search<'a> {
    pub fn new(mut expander: Expander<'a>, crew: Crew<'a>) -> Self {
        let space = &mut expander.space;
        space.runner.store_starts();
        let (planner, budget) =
            (Planner::new(space.subject, &space.tables.alike), Budget::new(space.subject.options));
        let pass = Pass::new(planner.plan(space), &[], Vec::new());
        Search { expander, crew, planner, pass, budget, seen: Seen::default(), whole: false, first: None }
    }

    /// Searches until there is a verdict. The error is never [`Ending::Again`].
    pub fn run(&mut self) -> Result<(), Ending> {
        loop {
            let explored = self.explore().and_then(|()| self.judge_traps());
            self.whole = explored.is_ok();
            match self.judge(explored) {
                Err(Ending::Again) => {
                    self.pass = Pass::new(self.planner.plan(&self.expander.space), &[], Vec::new())
                }
                ending => return ending,
            }
        }
    }

    /// Judges what no single state shows.
    fn judge(&mut self, explored: Result<(), Ending>) -> Result<(), Ending> {
        if matches!(explored, Err(Ending::Again | Ending::Found(_))) {
            return explored;
        }
        if let Some(finding) = self.first.take() {
            return Err(finding.into());
        }
        // What is found in part of the space is real, and worth a look if there is time for one.
        let partial = matches!(explored, Err(Ending::Limit(Limit::Queue(_) | Limit::States(_))));
        let may_cycle = self.pass.returns && self.pass.plan.is_plain();
        if may_cycle && (self.whole || partial) && self.expander.space.tables.can_repeat() {
            self.judge_cycles()?;
        }
        self.judge_race().and(explored)?;
        if self.pass.plan.order == Order::Portable
            && self.expander.space.subject.properties.max_bypass.is_some()
        {
            self.planner.distrust();
            return Err(Ending::Again);
        }
        Ok(())
    }

    /// Expands every state of the pass.
    pub fn explore(&mut self) -> Result<(), Ending> {
        let mut dive_at = DIVE_WORK;
        while self.pass.expanded < self.pass.store.len() {
            if self.pass.work >= dive_at {
                dive_at = 4 * self.pass.work;
                self.look_deep()?;
            }
            let level = self.expand_level();
            self.crew.drain();
            level?;
            self.pass.depth += 1;
        }
        if self.pass.stale_at.is_some() { Err(Ending::Again) } else { Ok(()) }
    }

    /// Expands the states that are stored now. How they are cut into tasks does not depend on the threads.
    fn expand_level(&mut self) -> Result<(), Ending> {
        let (start, end) = (self.pass.expanded, self.pass.store.len());
        let most = TASK_STATES_TIMES_RANKS_MAX / self.expander.space.subject.setup.ranks();
        let size = ((end - start) / TASKS_PER_LEVEL).min(most).max(TASK_STATES_MIN);
        if end - start >= CROWDED_LEVEL {
            self.crew.muster();
        }
        let states = |first: u32| first..end.min(first + size);
        let mut firsts = (start..end).step_by(size as usize);
        while self.pass.expanded < end {
            self.take_stock()?;
            let Search { expander, crew, pass, .. } = self;
            let mut tasks = firsts.by_ref().map(|first| pass.task(states(first)));
            // Handing over the only task of a level would just mean waiting for it.
            let only = (end - start <= size).then(|| tasks.next()).flatten();
            let mut harvest = match only {
                Some(task) => expander.reap(&task),
                None => crew.next(expander, tasks),
            };
            while !pass.fits(&harvest) {
                pass.store.widen(&harvest.misfits);
                harvest = expander.reap(&pass.task(states(pass.expanded)));
            }
            self.take_in(harvest)?;
        }
        Ok(())
    }

    fn take_in(&mut self, harvest: Harvest) -> Result<(), Ending> {
        let space = &self.expander.space;
        let (alike, options) = (&space.tables.alike, space.subject.options);
        self.seen.steps |= harvest.seen.steps;
        self.seen.marks |= harvest.seen.marks;
        if self.planner.objects(&self.pass.plan, harvest.seen.marks) {
            return Err(Ending::Again);
        }
        self.pass.add(&harvest);
        harvest.notes.lessons.iter().for_each(|&lesson| self.planner.learn(lesson, alike));
        for (state, outcome) in harvest.ends {
            self.add_outcome(state, outcome)?;
            if !options.outcomes {
                self.judge_race()?;
            }
        }
        if let Some(state) = harvest.wrong {
            if harvest.mistaken || !options.outcomes {
                return Err(self.find_wrong(state)?.into());
            }
            if self.first.is_none() {
                self.first = Some(self.find_wrong(state)?);
            }
            // A run may end well only because a send was buffered.
            if self.pass.plan.order == Order::Determinate {
                self.planner.distrust();
                return Err(Ending::Again);
            }
        }
        if harvest.seen.marks.has(Marks::OVERFLOWS) {
            Err(Ending::Limit(Limit::Branches(BRANCHES_MAX)))
        } else {
            Ok(())
        }
    }

    /// Adds an outcome, and under symmetry all of its exchanges.
    fn add_outcome(&mut self, state: u32, outcome: Outcome) -> Result<(), Ending> {
        let (alike, mut pending) = (&self.expander.space.tables.alike, vec![outcome]);
        while let Some(outcome) = pending.pop() {
            let Entry::Vacant(entry) = self.pass.outcomes.entry(outcome) else { continue };
            if self.pass.plan.symmetric {
                pending.extend(alike.exchanges(entry.key()));
            }
            entry.insert(state);
            if self.pass.outcomes.len().is_multiple_of(1024) {
                self.spend((size_of_val(&pending[..]) * self.expander.space.ports.len()) as u64)?;
            }
        }
        Ok(())
    }

    pub fn progress(&self) -> Progress {
        let (own, tables) = (self.pass.progress(), self.expander.space.tables.bytes.load(Relaxed));
        Progress { bytes: own.bytes + tables as u64, elapsed: self.budget.elapsed(), ..own }
    }

    /// Checks the budgets of time and memory, with so many bytes in use beside the search's own.
    pub fn spend(&mut self, bytes: u64) -> Result<(), Ending> {
        let progress = self.progress();
        self.budget.spend(&Progress { bytes: progress.bytes + bytes, ..progress }).map_err(Ending::Limit)
    }

    /// Whether the planner has just turned to trusting the engine.
    fn turns_to_trust(&mut self) -> bool {
        self.pass.plan.order != Order::Reliable && self.planner.trust()
    }

    /// Decides whether to go on.
    fn take_stock(&mut self) -> Result<(), Ending> {
        self.spend(0)?;
        let (states, most) = (u64::from(self.pass.store.len()), self.budget.states_max());
        let trust_after = self.expander.space.subject.options.trust_after;
        // Starting again only once the learning has died down keeps the wasted passes short.
        let stale = self.pass.stale_at.is_some_and(|then| states > (2 * u64::from(then) + 1000).min(most));
        if (trust_after.is_some_and(|after| states > after.min(most)) && self.turns_to_trust()) || stale {
            return Err(Ending::Again);
        }
        if states > most { Err(Ending::Limit(Limit::States(most))) } else { Ok(()) }
    }

    /// Looks beyond the levels that a large search has reached.
    fn look_deep(&mut self) -> Result<(), Ending> {
        if self.turns_to_trust() {
            return Err(Ending::Again);
        }
        let space = &mut self.expander.space;
        if self.first.is_none()
            && !matches!(self.pass.plan.order, Order::Determinate | Order::Reliable)
            && let Some(finding) = space.dive(Aim::Finish).or_else(|| space.dive(Aim::Grow))
        {
            return Err(finding.into());
        }
        if !space.overgrown() {
            Ok(())
        } else if self.pass.plan.is_plain() || self.first.is_some() {
            Err(Ending::Limit(Limit::Queue(space.subject.options.max_queue)))
        } else {
            // The reduction may have let one rank run on for ever, and ignored the others.
            self.planner.give_up();
            Err(Ending::Again)
        }
    }

    pub fn fields_of(&self, state: u32) -> Vec<u32> {
        let (store, mut fields) = (&self.pass.store, Vec::new());
        store.layout.unpack(
            store.records(state..state + 1),
            self.expander.space.tables.fields(),
            &mut fields,
        );
        fields
    }
}

//! The system under check: the programs, the engine's setup, the properties and the options. The programs' type is
//! erased here, so the search is compiled once, in this crate.

use super::live_rank::{DynProgram, LiveRank};
use crate::budget::Budget;
use crate::check::options::Options;
use rendez_model::monitor::{Monitor, Tracking};
use rendez_model::{Properties, Rank, Termination, Workload};
use rendez_protocols::Setup;
use std::sync::Arc;

trait Programs: Sync {
    fn start(&self, rank: Rank) -> DynProgram<'_>;
    fn classes(&self) -> Vec<Vec<Rank>>;
    fn ending(&self) -> Termination;
}

impl<W: Workload> Programs for W {
    fn start(&self, rank: Rank) -> DynProgram<'_> {
        Box::new(self.program(rank))
    }

    fn classes(&self) -> Vec<Vec<Rank>> {
        self.alike()
    }

    fn ending(&self) -> Termination {
        self.termination()
    }
}

/// All that defines one search.
#[derive(Clone, Copy)]
pub(crate) struct System<'a> {
    programs: &'a dyn Programs,
    pub properties: Properties,
    pub setup: &'a Arc<Setup>,
    pub options: &'a Options,
    /// That of the options, or else no limit.
    pub budget: &'a Budget,
    /// See [`Monitor::judge_bypass_by_history`].
    pub judges_bypass_by_history: bool,
}

impl<'a> System<'a> {
    pub fn new(workload: &'a impl Workload, setup: &'a Arc<Setup>, options: &'a Options) -> Self {
        assert_eq!(workload.ranks(), setup.ranks(), "the setup is for this workload");
        let budget = options.budget.as_ref().unwrap_or(Budget::unlimited());
        let properties = workload.properties();
        System { programs: workload, properties, setup, options, budget, judges_bypass_by_history: false }
    }

    /// The same system, with monitors that [judge by history](Monitor::judge_bypass_by_history).
    pub fn judging_bypass_by_history(self) -> Self {
        System { judges_bypass_by_history: true, ..self }
    }

    /// The same programs and budget, under another setup and other options.
    pub fn with(self, setup: &'a Arc<Setup>, options: &'a Options) -> Self {
        System { setup, options, ..self }
    }

    /// The same system, with no limit on time or memory.
    pub fn without_budget(self) -> Self {
        System { budget: Budget::unlimited(), ..self }
    }

    pub fn ranks(&self) -> impl Iterator<Item = Rank> + use<> {
        (0..self.setup.ranks()).map(Rank)
    }

    /// The groups of ranks whose programs are interchangeable: see [`Workload::alike`].
    pub fn alike(&self) -> Vec<Vec<Rank>> {
        self.programs.classes()
    }

    /// Whether the job is meant to finish: see [`Workload::termination`].
    pub fn termination(&self) -> Termination {
        self.programs.ending()
    }

    /// What the monitors must keep track of.
    pub fn tracking(&self) -> Tracking {
        let tracking = Tracking::from(self.properties);
        Tracking { outcomes: tracking.outcomes || self.options.outcomes, ..tracking }
    }

    /// A rank, at its start.
    pub fn live_rank(&self, rank: Rank) -> LiveRank<'a> {
        let mut live =
            LiveRank::new(rank, self.programs.start(rank), self.setup, self.options.link.is_some());
        live.outbox.budget = self.budget.clone();
        live
    }

    /// A rank's monitor, at its start.
    pub fn monitor(&self, rank: Rank) -> Monitor {
        let mut monitor = Monitor::new(rank, self.setup.ranks(), self.tracking());
        if self.judges_bypass_by_history {
            monitor.judge_bypass_by_history();
        }
        monitor
    }
}

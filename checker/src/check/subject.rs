//! What is searched. The program's type is erased here, so the search is compiled once, in this crate.

use super::Options;
use super::stepper::Stepper;
use rendez_model::monitor::{Monitor, Watch};
use rendez_model::{Program, Properties, Rank, Workload};
use rendez_protocols::Setup;
use std::sync::Arc;

/// Any workload's program.
pub(super) type Erased<'a> = Box<dyn Program + Send + 'a>;

trait Programs: Sync {
    fn start(&self, rank: Rank) -> Erased<'_>;
    fn classes(&self) -> Vec<Vec<Rank>>;
}

impl<W: Workload> Programs for W {
    fn start(&self, rank: Rank) -> Erased<'_> {
        Box::new(self.program(rank))
    }

    fn classes(&self) -> Vec<Vec<Rank>> {
        self.alike()
    }
}

#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    programs: &'a dyn Programs,
    pub properties: Properties,
    pub setup: &'a Arc<Setup>,
    pub options: &'a Options,
}

impl<'a> Subject<'a> {
    pub fn new(workload: &'a impl Workload, setup: &'a Arc<Setup>, options: &'a Options) -> Self {
        assert_eq!(workload.ranks(), setup.ranks(), "the setup is for this workload");
        Subject { programs: workload, properties: workload.properties(), setup, options }
    }

    pub fn ranks(&self) -> impl Iterator<Item = Rank> + use<> {
        (0..self.setup.ranks()).map(Rank)
    }

    /// As [`Workload::alike`].
    pub fn alike(&self) -> Vec<Vec<Rank>> {
        self.programs.classes()
    }

    /// What the monitors must keep track of.
    pub fn watch(&self) -> Watch {
        let watch = Watch::from(self.properties);
        Watch { outcomes: watch.outcomes || self.options.outcomes, ..watch }
    }

    /// A rank, at its start.
    pub fn stepper(&self, rank: Rank) -> Stepper<'a> {
        Stepper::new(rank, self.programs.start(rank), self.setup, self.options.link.is_some())
    }

    /// A rank's monitor, at its start.
    pub fn monitor(&self, rank: Rank) -> Monitor {
        Monitor::new(rank, self.setup.ranks(), self.watch())
    }
}

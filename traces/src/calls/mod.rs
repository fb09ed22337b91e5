//! A trace as a [`Workload`]: each rank makes the calls that it made before, read from the file as it goes.

mod collectives;
mod lookahead;
mod program;
mod recorded_results;

pub use program::{Held, TraceProgram};
pub use recorded_results::RecordedResults;
pub(crate) use {lookahead::Lookahead, program::MATCHES_NOTHING};

use crate::Trace;
use collectives::TakenBlocks;
use rendez_model::{Execution, Frame, InputError, Location, Properties, Rank, Site, Workload};
use std::sync::{Arc, OnceLock};

/// How closely the calls are held to what they returned before.
///
/// A trace has one path through its program. So unless the calls are verbatim, a test, a `waitany` or a
/// `waitsome` waits for the requests that it was given then: the later calls make sense only for those.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fidelity {
    /// Each call is as it was. This suits only a run that is steered to give the same replies.
    Verbatim,
    /// Each wildcard names the source and the tag that it matched.
    Forced,
    /// Wildcards stay wild.
    Free,
}

/// The calls of a trace.
#[derive(Clone, Debug)]
pub struct Calls {
    /// The trace.
    pub trace: Trace,
    /// How they are made.
    pub fidelity: Fidelity,
    /// Whether the time between calls is spent again. A search has no use for it.
    pub timed: bool,
    /// How a real program's collectives are carried out.
    pub execution: Execution,
    /// With [`Fidelity::Forced`], makes every other result the recorded one too, whatever the timing.
    pub recorded_results: Option<Arc<RecordedResults>>,
    /// What is asked of them.
    pub properties: Properties,
    /// Read when a collective first needs it.
    pub(crate) taken_blocks: Arc<OnceLock<Result<TakenBlocks, InputError>>>,
}

impl Calls {
    /// With the time between them, and the properties that the trace was made under.
    pub fn new(trace: &Trace, fidelity: Fidelity) -> Calls {
        Calls {
            trace: trace.clone(),
            fidelity,
            timed: true,
            execution: Execution::Schedule,
            recorded_results: None,
            properties: trace.header().properties,
            taken_blocks: Arc::default(),
        }
    }

    fn taken_blocks(&self) -> Result<&TakenBlocks, InputError> {
        self.taken_blocks.get_or_init(|| TakenBlocks::of(&self.trace)).as_ref().map_err(Clone::clone)
    }
}

impl Workload for Calls {
    type Program = TraceProgram;

    fn ranks(&self) -> u32 {
        self.trace.header().ranks
    }

    fn program(&self, rank: Rank) -> TraceProgram {
        TraceProgram::new(self.clone(), rank)
    }

    fn role(&self, rank: Rank) -> Option<&str> {
        self.trace.role(rank)
    }

    fn locate(&self, site: Site) -> Location {
        self.trace.locate(site)
    }

    fn stack(&self, site: Site) -> Vec<Frame> {
        self.trace.stack(site).into()
    }

    fn properties(&self) -> Properties {
        self.properties
    }
}

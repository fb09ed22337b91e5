//! Proves `max_bypass` for a job that stubborn sets have shown to be otherwise correct.
//!
//! Stubborn sets keep each rank's calls and replies, but not the moments at which messages arrive, on which bypasses
//! depend. So the job is searched once more, under monitors that [judge by those calls and replies
//! alone](rendez_model::monitor::Monitor::judge_bypass_by_history). They accept only what keeps the bound whenever messages arrive.

use super::breadth_first::{PassEnd, Search};
use super::workers::WorkerPool;
use crate::check::options::Options;
use crate::check::reductions::expander::Expander;
use crate::check::states::space::StateSpace;
use crate::check::states::system::System;
use crate::check::states::tables::Tables;

/// Whether the bound is proved. If not, it may hold all the same.
pub(super) fn proves_max_bypass(system: System<'_>) -> Result<bool, PassEnd> {
    let options = Options { trust_after: Some(0), progress: None, ..system.options.clone() };
    let system = system.judging_bypass_by_history(&options);
    let tables = Tables::new(system, 1);
    let expander = Expander::new(StateSpace::new(system, &tables));
    let end = Search::new(expander, WorkerPool::new(1, &|| None)).run();
    system.budget.free(tables);
    match end {
        Err(PassEnd::Limit(limit)) => Err(PassEnd::Limit(limit)),
        end => Ok(end.is_ok()),
    }
}

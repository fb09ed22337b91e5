//! Short searches of a job on lossy links that have only a few faults.
//!
//! The orders in which old datagrams can come back multiply a job's states, so a search of them all may never get as
//! deep as a bug lies. Most bugs need one or two faults. These searches leave out only steps that nothing can rely on, so
//! whatever they find is real, cycles included. They rule nothing out.

use crate::check::options::Options;
use crate::check::report::SearchResult;
use crate::check::states::system::System;
use rendez_model::Stop;
use std::sync::Arc;

/// The most faults on each link in the last of these searches.
const FAULTS_MAX: u8 = 3;
/// Each ends at so many states. It still looks for a bad cycle among them.
const STATES_MAX: u64 = 200_000;

/// The first violation that `search` finds with no fault on each link, then one, and so on.
pub(crate) fn violation_with_few_faults(
    system: System<'_>,
    search: impl Fn(System<'_>) -> Result<SearchResult, Stop>,
) -> Result<Option<SearchResult>, Stop> {
    // A list of outcomes must be of every run.
    if !system.setup.is_lossy() || !system.options.reduce || system.options.outcomes {
        return Ok(None);
    }
    let max_states = Some(system.options.max_states.unwrap_or(u64::MAX).min(STATES_MAX));
    let options = &Options { max_states, ..system.options.clone() };
    for faults in 0..=FAULTS_MAX {
        let setup = &Arc::new((**system.setup).clone().with_link_faults_max(faults));
        let found = search(system.with(setup, options))?;
        if found.verdict.property().is_some() {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

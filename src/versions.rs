//! Searching a job under each version of a library, where the profile's versions differ in their eager limit.

use crate::InputError;
use crate::case::Loaded;
use rendez_checker::check::{self, Options, SearchResult, Verdict};
use rendez_protocols::{Step, profile::Distance};

impl Loaded {
    fn search(&self, options: &Options) -> Result<SearchResult, InputError> {
        let found =
            check::check(&self.job, &self.setup(), options).map_err(|stop| self.program_error(&stop))?;
        self.policy_result().map(|()| found)
    }

    /// Searches under the lower eager limits, and again under the higher if the job sends a size between them:
    /// a send that is not buffered can deadlock, and one that is can let a wildcard take another message.
    /// Returns the case that the verdict is about.
    pub fn search_each_version(self, options: &Options) -> Result<(Loaded, SearchResult), InputError> {
        let lower = self.search(options)?;
        if lower.unreached.contains(&Step::EagerInOtherVersions)
            || (lower.verdict != Verdict::Holds && !options.outcomes)
        {
            return Ok((self, lower));
        }
        let mut case = self.case.clone();
        for via in [Distance::Local, Distance::Remote, Distance::Own] {
            let limit = self.profile.link(via).higher_eager_limit;
            if limit != 0 && self.setup().has(via) {
                case = case.set(&format!("profile.{via}.eager_limit"), limit);
            }
        }
        let case = case.load("portable")?;
        let higher = case.search(options)?;
        Ok(if severity(&higher.verdict) > severity(&lower.verdict) {
            (case, joined(higher, lower))
        } else {
            (self, joined(lower, higher))
        })
    }
}

fn severity(verdict: &Verdict) -> u8 {
    match verdict {
        Verdict::Holds => 0,
        Verdict::Incomplete { .. } => 1,
        Verdict::Violated(_) => 2,
    }
}

/// The first search's verdict, with what both covered.
fn joined(mut first: SearchResult, second: SearchResult) -> SearchResult {
    first.covered.states += second.covered.states;
    first.covered.transitions += second.covered.transitions;
    first.unreached.retain(|step| second.unreached.contains(step));
    first.vacuous.retain(|property| second.vacuous.contains(property));
    if first.verdict.property().is_none() {
        first.never_finishes = first.never_finishes.or(second.never_finishes);
    }
    first.outcomes_whole &= second.outcomes_whole;
    if let (Some(outcomes), Some(more)) = (&mut first.outcomes, second.outcomes) {
        outcomes.extend(more);
        outcomes.sort_unstable();
        outcomes.dedup();
    }
    for reduction in second.reductions {
        if !first.reductions.contains(&reduction) {
            first.reductions.push(reduction);
        }
    }
    first
}

//! How much of a program's runs a search covered, and where they branch.

use crate::report::counted;
use indexmap::IndexMap;
use rendez_model::{Location, units::format_count};
use serde::{Deserialize, Serialize};
use std::{cmp::Reverse, fmt};

/// The most call sites that the text lists; JSON has them all.
const SITES_SHOWN_MAX: usize = 8;

/// What the search of a program covered.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coverage {
    /// How many runs it made.
    pub runs: u64,
    /// How many MPI calls they made in all.
    #[serde(default)]
    pub calls: u64,
    /// Every run with at most so many departures from the natural schedule was covered. It is `None` if not even one
    /// run was.
    pub departures: Option<u32>,
    /// The call sites at which runs part.
    pub branching: Vec<Branching>,
}

/// A call site at which a run can go more than one way.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Branching {
    /// The call.
    pub at: Location,
    /// How many choices were met there.
    pub choices: u64,
    /// How many alternatives they had in all.
    pub alternatives: u64,
}

impl Coverage {
    /// Adds what the search of another share of the same runs covered.
    pub fn unite(&mut self, other: Coverage) {
        self.runs = self.runs.saturating_add(other.runs);
        self.calls = self.calls.saturating_add(other.calls);
        self.departures = self.departures.min(other.departures);
        self.add_branching(other.branching);
    }

    /// Adds to the counts of call sites. A call that is reached by several stacks is one site.
    pub(crate) fn add_branching(&mut self, branching: impl IntoIterator<Item = Branching>) {
        let mut sites: IndexMap<Location, Branching> = IndexMap::new();
        for site in self.branching.drain(..).chain(branching) {
            let none = Branching { choices: 0, alternatives: 0, ..site.clone() };
            let sum = sites.entry(site.at).or_insert(none);
            sum.choices = sum.choices.saturating_add(site.choices);
            sum.alternatives = sum.alternatives.saturating_add(site.alternatives);
        }
        self.branching.extend(sites.into_values());
    }
}

/// A sentence on what was covered completely, and a table of the sites that branch most.
impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs = counted(self.runs, "run");
        match self.departures {
            None => writeln!(f, "Covered: not even the natural schedule, in {runs}")?,
            Some(0) => writeln!(f, "Covered: the natural schedule, in {runs}")?,
            Some(most) => {
                let most = counted(most.into(), "departure");
                writeln!(f, "Covered: every run with at most {most} from the natural schedule, in {runs}")?;
            }
        }
        let mut sites: Vec<&Branching> = self.branching.iter().collect();
        sites.sort_by_key(|site| Reverse(site.alternatives));
        if !sites.is_empty() {
            writeln!(f, "  {:>9}  {:>12}  call", "choices", "alternatives")?;
        }
        for Branching { at, choices, alternatives } in sites.iter().take(SITES_SHOWN_MAX) {
            writeln!(f, "  {:>9}  {:>12}  {at}", format_count(*choices), format_count(*alternatives))?;
        }
        if let more @ 1.. = sites.len().saturating_sub(SITES_SHOWN_MAX) {
            writeln!(f, "  … and {}; --json lists them all", counted(more as u64, "more call"))?;
        }
        if sites.is_empty() {
            return Ok(());
        }
        writeln!(
            f,
            "  To shrink it, use fewer ranks or steps, or have these calls name their sources or wait for all."
        )
    }
}

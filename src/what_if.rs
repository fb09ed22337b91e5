//! What another eager limit or matching policy would change: simulations of a trace's calls, one for each.

use crate::{Case, ReplayOptions};
use rendez_checker::sim;
use rendez_model::units::format_size;
use rendez_traces::time::{CauseKind, TimeReport, WhatIf};
use rendez_traces::{Totals, Trace};
use std::time::Duration;

/// A longer trace is simulated only on request, by `replay`.
pub(crate) const RECORDS_MAX: u64 = 2_000_000;
/// A simulation that takes longer is given up, as one of very long messages may.
const TIME_MAX: Duration = Duration::from_secs(10);
const MATCHING_POLICIES: [&str; 2] = ["fair", "arrival"];

impl Case {
    /// Simulates the calls as they are, and then under each setting that could matter to them. The list is empty if
    /// none could, or if the calls cannot be simulated.
    pub(crate) fn what_if(&self, trace: &Trace, recorded: Totals, time: &TimeReport) -> Vec<WhatIf> {
        let is_flooded = time.causes.iter().any(|cause| cause.kind == CauseKind::Flood);
        // The limit counts a header too.
        let higher = time.largest_blocked_send.map(|size| (size + 1024).next_power_of_two());
        let limits = higher.into_iter().chain(is_flooded.then_some(0));
        let limits: Vec<String> = limits.map(|limit| format_size(limit).replace([' ', ','], "")).collect();
        let has_choices = recorded.wildcards > 0 && recorded.worst_bypass > 0;
        if limits.is_empty() && !has_choices {
            return Vec::new();
        }
        let simulate = |setting: Option<(&str, &str)>, forced: bool| {
            // Without jitter, the recorded times of computing are kept, and only the setting tells two runs apart.
            let mut case = self.clone().set("properties.max_bypass", "none").set("profile.jitter_percent", 0);
            if let Some((key, value)) = setting {
                case = case.set(&format!("profile.{key}"), value);
            }
            case.wants_totals = true;
            let sim = sim::Options { max_time: Some(TIME_MAX), ..sim::Options::default() };
            let report =
                case.make_calls(trace, forced, &ReplayOptions { sim, ..ReplayOptions::default() }).ok()?;
            let fails = report.violated().is_some() || report.possibility.is_some();
            let totals = report.totals.filter(|totals| totals.received >= recorded.received);
            // A simulation that was only given up says nothing about the setting.
            (fails || totals.is_some()).then(|| WhatIf {
                profile: report.profile,
                set: setting.map(|(key, value)| format!("{key}={value}")),
                totals: totals.filter(|_| !fails),
            })
        };
        // If the later calls depend on what a wildcard took, as a server's replies do, only the recorded matches fit.
        let finishes = |forced| Some((simulate(None, forced).filter(|it| it.totals.is_some())?, forced));
        let Some((unchanged, forced)) = finishes(false).or_else(|| finishes(true)) else { return Vec::new() };
        let limits = limits.iter().map(|limit| ("eager_limit", limit.as_str()));
        let policies = MATCHING_POLICIES.into_iter().filter(|_| has_choices && !forced);
        // A library may hold an eager send back too, so this is the most that any limit could gain.
        let unlimited = higher.map(|_| ("buffering", "all"));
        let settings = limits.chain(unlimited).chain(policies.map(|policy| ("matching", policy)));
        let changed: Vec<WhatIf> = settings.filter_map(|setting| simulate(Some(setting), forced)).collect();
        if changed.is_empty() { changed } else { [vec![unchanged], changed].concat() }
    }
}

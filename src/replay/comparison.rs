//! Replays a trace's calls under other protocols or on real links, and compares that run with the recorded one.

use super::{ReplayKind, ReplayOptions, messages_and_matches};
use crate::explain::has_times;
use crate::report::{Figures, Report};
use crate::{Case, InputError};
use rendez_traces::{Analysis, Origin, Trace, terminal};

impl Case {
    pub(super) fn compare_with_recorded(
        &self,
        trace: &Trace,
        options: &ReplayOptions,
    ) -> Result<Report, InputError> {
        // SimGrid keeps no run to compare with.
        let wants_totals = trace.header().origin != Origin::Simgrid;
        let mut case = self.clone();
        case.wants_totals = wants_totals;
        let mut report = case.make_calls(trace, options.force_matches, options)?;
        let recorded =
            wants_totals.then(|| Analysis::of(trace, ())).transpose()?.map(|analysis| analysis.totals());
        if let Some((recorded, replayed)) = recorded.zip(report.totals) {
            let heading = options.run.map_or("simulated".into(), |run| format!("on {}", run.transport));
            let runs = [("recorded", recorded, has_times(trace)), (&*heading, replayed, true)];
            let (before, now) = (&trace.header().carrier, &report.profile);
            let from_send =
                if trace.header().origin.is_engine() { "" } else { "; a message waits from its send" };
            let title = format!("The same calls, from {before} to {now}{from_send}");
            report.text.before.push(format!("{title}\n{}", terminal::comparison(&runs)));
        }
        let (messages, matches) = messages_and_matches(&report);
        let replay = ReplayKind::Comparison;
        report.figures =
            Figures::Replay { replay, exact: false, divergence: None, messages, matches, recorded };
        Ok(report)
    }
}

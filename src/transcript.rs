//! A run packet by packet: when a report has that, and how the steps of a simulated run are got for it.

use crate::case::Loaded;
use crate::{InputError, LinkModel, Property, Report};
use rendez_checker::check::{self, Move, MoveSequence};
use rendez_checker::sim::{self, Shard};
use rendez_model::finding::render::{self, TranscriptLines};
use rendez_protocols::profile::Distance;
use std::sync::Arc;

/// How many of a run's last steps are shown if they were asked for, and if not.
pub(crate) const ASKED_STEPS_MAX: usize = 10_000;
const UNASKED_STEPS_MAX: usize = 8;

/// A simulated run is made again for its explanation only if it has at most so many events, and ranks.
const REPEATED_EVENTS_MAX: u64 = 200_000;
const REPEATED_RANKS_MAX: u32 = check::RANKS_MAX;

/// Whether a violation of this property is usually a fault of the protocols, which only the packets show.
fn blames_protocols(property: Property) -> bool {
    matches!(property, Property::Ordering | Property::Integrity | Property::Livelock | Property::Invariant)
}

/// Keeps the steps of a simulated run.
#[derive(Default)]
struct MoveLog(Vec<Move>);

impl sim::Observer for MoveLog {
    fn wants_steps(&self) -> bool {
        true
    }

    fn step(&mut self, step: &Move) {
        self.0.push(step.clone());
    }
}

impl Loaded {
    /// How many steps the report shows, if any. A compiled program breaks these properties by itself.
    fn transcript_len(&self, report: &Report) -> Option<usize> {
        let is_due = self.case.environment.is_none() && report.violated().is_some_and(blames_protocols);
        if self.case.shows_packets { Some(ASKED_STEPS_MAX) } else { is_due.then_some(UNASKED_STEPS_MAX) }
    }

    /// Adds a run's transcript to its report, if it was asked for or the violation calls for it.
    pub fn add_transcript(&self, run: &MoveSequence, link: Option<&Arc<dyn LinkModel>>, report: &mut Report) {
        let Some(len) = self.transcript_len(report) else { return };
        let transcript = (report.ranks <= REPEATED_RANKS_MAX)
            .then(|| check::transcript(&self.job, &self.setup(), link, run, len).ok())
            .flatten();
        match transcript {
            Some(transcript) => report.transcript = Some(TranscriptLines::of(&self.job, &transcript)),
            None => self.note_missing_transcript("its steps cannot be taken one by one", report),
        }
    }

    fn note_missing_transcript(&self, why: &str, report: &mut Report) {
        if self.case.shows_packets {
            report.caveats.push(format!("this run is not shown packet by packet: {why}"));
        }
    }

    /// Whether a packet can be held back, or a send lose its credit.
    fn limits_flow(&self) -> bool {
        let setup = self.setup();
        let mut links =
            Distance::ALL.into_iter().filter(|&via| setup.has(via)).map(|via| setup.profile().link(via));
        setup.has_plug_ins()
            || links.any(|link| {
                link.credits > 0 || link.window > 0 || link.descriptors > 0 || link.connect_handshake
            })
    }

    /// Explains a simulated run that was not shrunk, by making it again: its transcript, and the causes of a deadlock
    /// that lie in the protocols.
    pub fn explain_simulated(
        &self,
        run: &sim::SimResult,
        options: &sim::Options,
        report: &mut Report,
    ) -> Result<(), InputError> {
        let needs_causes = report.violated() == Some(Property::Deadlock) && self.limits_flow();
        if !needs_causes && self.transcript_len(report).is_none() {
            return Ok(());
        }
        if run.events > REPEATED_EVENTS_MAX || report.ranks > REPEATED_RANKS_MAX || run.runs == 0 {
            self.note_missing_transcript("it is too large", report);
            return Ok(());
        }
        let (seed, schedule, shard) = (run.seed, Some(run.schedule), Shard::WHOLE);
        let again = sim::Options { seed, schedule, shard, runs: 1, ..options.clone() };
        let mut moves = MoveLog::default();
        let repeated = sim::simulate(&self.job, &self.setup(), &again, &mut moves)
            .map_err(|stop| self.program_error(&stop))?;
        if repeated.events != run.events {
            self.note_missing_transcript("the budget ran out", report);
            return Ok(());
        }
        let (moves, link) = (MoveSequence { prefix: moves.0, cycle: Vec::new() }, options.link.as_ref());
        if needs_causes
            && let Ok(causes) = check::causes_of_deadlock(&self.job, &self.setup(), link, &moves.prefix)
        {
            report.steps = render::lines(&self.job, &causes);
            report.text.after.push(render::story("How it happens", &report.steps));
        }
        self.add_transcript(&moves, link, report);
        Ok(())
    }
}

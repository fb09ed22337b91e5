//! The checker's schedules, on their way into a trace and out of one.

use crate::{InputError, LinkModel, Report, case::Loaded, watch::Watch};
use rendez_checker::check::{Action, Counterexample, Move};
use rendez_checker::sim;
use rendez_traces::{Ending, Origin, Step, StepKind};
use std::sync::Arc;

/// How often a trace goes round an endless run's loop: enough to see that it is one.
const ROUNDS: usize = 3;

pub(crate) fn step_of(Move { rank, action, choices }: &Move) -> Step {
    let kind = match *action {
        Action::Advance => StepKind::Advance,
        Action::Retry => StepKind::Retry,
        Action::Deferred => StepKind::Deferred,
        Action::Collective { request } => StepKind::Collective(request),
        Action::Packet { from, lane, overtakes } => StepKind::Packet(from, lane, overtakes),
        Action::Finished { peer, lane } => StepKind::Finished(peer, lane),
        Action::Serve { from, lane } => StepKind::Serve(from, lane),
        Action::Offload { from, lane } => StepKind::Offload(from, lane),
        Action::Link { peer, step } => StepKind::Link(peer, step),
    };
    Step { rank: *rank, kind, choices: choices[..].into() }
}

pub(crate) fn move_of(Step { rank, kind, choices }: Step) -> Move {
    let action = match kind {
        StepKind::Advance => Action::Advance,
        StepKind::Retry => Action::Retry,
        StepKind::Deferred => Action::Deferred,
        StepKind::Collective(request) => Action::Collective { request },
        StepKind::Packet(from, lane, overtakes) => Action::Packet { from, lane, overtakes },
        StepKind::Finished(peer, lane) => Action::Finished { peer, lane },
        StepKind::Serve(from, lane) => Action::Serve { from, lane },
        StepKind::Offload(from, lane) => Action::Offload { from, lane },
        StepKind::Link(peer, step) => Action::Link { peer, step },
    };
    Move { rank, action, choices: choices.into_vec() }
}

impl Loaded {
    /// Runs a counterexample once more, if anything is to follow it.
    pub fn follow_counterexample(
        &self,
        origin: Origin,
        Counterexample { violation, story, repeats, schedule }: Counterexample,
        link: Option<&Arc<dyn LinkModel>>,
        report: &mut Report,
    ) -> Result<(), InputError> {
        self.add_transcript(&schedule, link, report);
        let mut watch = Watch::default();
        // The output and the files of a program are those of its latest run.
        if !watch.follow(self, origin, true)? && self.case.environment.is_none() {
            return Ok(());
        }
        let (prefix, cycle) = (&schedule.prefix, &schedule.cycle);
        let mut steps = prefix.iter().chain(cycle.iter().cycle().take(ROUNDS * cycle.len())).cloned();
        let run = sim::repeat(&self.job, &self.setup(), link, false, &mut steps, &mut watch);
        let run = run.map_err(|stop| self.program_error(&stop))?;
        if let Some(step) = run.refused {
            let (number, rank) = (run.steps + 1, step.rank);
            return Err(InputError::new(format!(
                "{}, but rank {rank} cannot take step {number} of that run again",
                report.verdict
            )));
        }
        let endless = |steps: &[Move]| (!cycle.is_empty()).then_some(steps.len() as u64);
        let (loop_from, loop_steps) = (endless(prefix), endless(cycle));
        let ending =
            Ending { violation: Some(violation), story, repeats, loop_from, loop_steps, ..Ending::default() };
        watch.conclude(self, ending, report)
    }
}

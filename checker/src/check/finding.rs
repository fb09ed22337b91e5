//! A bad run as the search knows it, and how it becomes a counterexample.

use super::effect::Failure;
use super::replay::Replay;
use super::space::{Space, Transition};
use super::{Counterexample, Move, Schedule};
use rendez_model::monitor::explain_deadlock;
use rendez_model::{Outcome, Rank, Stop, Violation, Workload};
use rendez_protocols::profile::Buffering;

/// Transitions, each with the state that it leaves.
pub(super) type Path = Vec<(Vec<u32>, Transition)>;

/// What is wrong with a run.
#[derive(Debug)]
pub(super) enum Wrong {
    /// Its last step fails.
    Step(Failure),
    /// These ranks can never get anywhere.
    Stuck(Vec<Rank>),
    /// It ends with something left over.
    End(Violation),
    /// Something that no single monitor can see.
    Whole(Violation),
}

#[derive(Debug)]
pub(super) struct Finding {
    pub prefix: Path,
    pub cycle: Path,
    pub wrong: Wrong,
}

impl<W: Workload> Space<'_, W> {
    /// Judges a state from which no step can be relied on.
    pub fn at_rest(&mut self, fields: &[u32]) -> Result<Outcome, Wrong> {
        let stuck: Vec<Rank> = self.ranks().filter(|&rank| !self.stance(fields, rank).finished).collect();
        if stuck.is_empty() { self.conclude(fields).map_err(Wrong::End) } else { Err(Wrong::Stuck(stuck)) }
    }

    fn moves(&mut self, path: &Path) -> Vec<Move> {
        path.iter().map(|(fields, transition)| self.name(fields, transition)).collect()
    }

    /// Replays a finding. Stored monitors know no places in the program; the live ones here do.
    pub fn tell(&mut self, Finding { prefix, cycle, wrong }: Finding) -> Result<Counterexample, Stop> {
        let schedule = Schedule { prefix: self.moves(&prefix), cycle: self.moves(&cycle) };
        let mut replay = Replay::new(self.workload, self.setup, self.options);
        schedule.prefix.iter().try_for_each(|step| replay.play(step))?;
        if let (Wrong::Stuck(stuck), Buffering::Any) = (&wrong, self.setup.profile().buffering) {
            replay.story.blame_buffering(|rank| stuck.contains(&rank));
        }
        let story = replay.story.take();
        schedule.cycle.iter().try_for_each(|step| replay.play(step))?;
        let (repeats, job) = (replay.story.take(), &replay.job);
        let violation = match wrong {
            Wrong::Step(Failure::Error(stop)) => return Err(stop),
            Wrong::Step(Failure::Violation(stored)) => replay.violation.unwrap_or(stored),
            Wrong::Stuck(stuck) => {
                explain_deadlock(&job.monitors, &job.agreement, |rank| stuck.contains(&rank))
            }
            Wrong::End(stored) => replay.violation.or(job.conclude().err()).unwrap_or(stored),
            Wrong::Whole(violation) => violation,
        };
        Ok(Counterexample { violation, story, repeats, schedule })
    }
}

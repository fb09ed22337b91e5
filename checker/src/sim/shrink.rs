//! Shrinks a failing run, by delta debugging: steps are deleted, the fair schedule stands in for them, and any shorter run
//! that breaks the same property is kept.

use super::Verdict;
use super::simulation::{RunInputs, RunLimits, RunResult, Simulation};

use super::untimed::{PriorityChange, UntimedScheduler};
use crate::check::Move;
use rendez_model::{Property, Rank, Workload};
use std::collections::BTreeSet;

/// The most steps in all attempts together. It is not a time, so that the result repeats.
const EFFORT_STEPS: u64 = 500_000;

/// What an attempt does about a recorded step that is not legal when its turn comes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Gaps {
    Skip,
    /// The fair schedule runs until the step is legal.
    Fill,
}

struct Shrinker<'s, 'a, W> {
    inputs: &'s RunInputs<'a, W>,
    limits: RunLimits<'a>,
    property: Property,
    best: RunResult,
    effort: u64,
}

/// The shortest run that it can find which breaks `property`, as the recorded run `failed` does.
pub(super) fn shrink<'a, W: Workload<Program: 'static>>(
    inputs: &RunInputs<'a, W>,
    limits: RunLimits<'a>,
    property: Property,
    failed: RunResult,
) -> RunResult {
    let mut shrinker = Shrinker { inputs, limits, property, best: failed, effort: 0 };
    // A timed run takes steps that the untimed schedules would not, such as polls in vain.
    shrinker.attempt(&shrinker.best.moves.clone(), Gaps::Skip);
    shrinker.attempt(&[], Gaps::Skip);
    loop {
        let before = weight(&shrinker.best);
        shrinker.delete_ranks();
        shrinker.delete_runs();
        shrinker.undo_choices();
        if weight(&shrinker.best) == before {
            return shrinker.best;
        }
    }
}

/// Fewer steps are better, and then fewer choices that are not the default.
fn weight(run: &RunResult) -> (usize, usize) {
    (run.moves.len(), run.moves.iter().flat_map(|step| &step.choices).filter(|&&choice| choice != 0).count())
}

impl<W: Workload<Program: 'static>> Shrinker<'_, '_, W> {
    fn out_of_effort(&self) -> bool {
        self.effort >= EFFORT_STEPS || self.inputs.budget.exhausted().is_some()
    }

    /// Keeps the run that these steps lead to, if it is better.
    fn attempt(&mut self, moves: &[Move], gaps: Gaps) -> bool {
        let (limits, mut nobody) = (RunLimits { steps: self.best.moves.len() as u64, ..self.limits }, ());
        let mut simulation = Simulation::new(self.inputs, 0, false, limits, &mut nobody);
        simulation.record();
        simulation.world.random.choices.given = Some(Vec::new());
        simulation.world.stops_at_bypass = self.property == Property::Bypass;
        simulation.drive(|simulation| {
            let mut scheduler = UntimedScheduler::new(simulation, None);
            for step in moves {
                while scheduler.live() && !scheduler.repeat(step) && gaps == Gaps::Fill {
                    scheduler.step(PriorityChange::Demote);
                }
            }
            scheduler.finish();
        });
        self.effort += simulation.steps + (moves.len() + simulation.nodes.len()) as u64;
        let result = simulation.conclude();
        simulation.free(false);
        let better = result.ok().filter(|run| {
            matches!(&run.verdict, Verdict::Violated(violation) if violation.property == self.property)
                && weight(run) < weight(&self.best)
        });
        better.map(|run| self.best = run).is_some()
    }

    fn delete_ranks(&mut self) {
        for rank in self.best.moves.iter().map(|step| step.rank).collect::<BTreeSet<Rank>>() {
            if self.out_of_effort() {
                return;
            }
            let others: Vec<Move> =
                self.best.moves.iter().filter(|step| step.rank != rank).cloned().collect();
            self.attempt(&others, Gaps::Skip);
        }
    }

    /// Tries without each half of the steps, then each quarter, and so on down to single steps.
    fn delete_runs(&mut self) {
        let mut len = self.best.moves.len().next_power_of_two() / 2;
        while len > 0 {
            let mut start = 0;
            while start < self.best.moves.len() && !self.out_of_effort() {
                let mut rest = self.best.moves.clone();
                rest.drain(start..rest.len().min(start + len));
                if !self.attempt(&rest, Gaps::Skip) && !self.attempt(&rest, Gaps::Fill) {
                    start += len;
                }
            }
            len /= 2;
        }
    }

    fn undo_choices(&mut self) {
        let mut at = 0;
        while at < self.best.moves.len() && !self.out_of_effort() {
            if self.best.moves[at].choices.iter().any(|&choice| choice != 0) {
                let mut plainer = self.best.moves.clone();
                plainer[at].choices.clear();
                self.attempt(&plainer, Gaps::Skip);
            }
            at += 1;
        }
    }
}

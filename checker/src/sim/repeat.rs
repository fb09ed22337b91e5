//! Repeats a schedule step for step, with no seed and no regard for time.

use super::simulation::{RunInputs, RunLimits, Simulation};
use super::untimed::UntimedScheduler;
use super::{Limit, Observer, Verdict};
use crate::budget::Budget;
use crate::check::Move;
use crate::node::{CollectiveExit, LinkModel};
use rendez_model::{Outcome, Rank, Stop, Workload};
use rendez_protocols::Setup;
use std::sync::Arc;

/// The result of [`repeat`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repeated {
    /// How the run stood when the steps ended; `None` if it had broken nothing and could have gone on.
    pub verdict: Option<Verdict>,
    /// How many steps were taken.
    pub steps: u64,
    /// The first step that could not be taken, if there was one.
    pub refused: Option<Move>,
    /// The point-to-point messages that the programs sent.
    pub messages: u64,
    /// Calls made plus packets handled.
    pub events: u64,
    /// The sources that the receives matched, if that was asked for and the run finished.
    pub outcome: Option<Outcome>,
}

/// Takes the steps of a counterexample, or those that an [`Observer`] was shown. Its times count steps.
pub fn repeat<W: Workload>(
    workload: &W,
    setup: &Arc<Setup>,
    link: Option<&Arc<dyn LinkModel>>,
    outcomes: bool,
    steps: &mut dyn Iterator<Item = Move>,
    observer: &mut impl Observer,
) -> Result<Repeated, Stop> {
    let budget = Budget::default();
    let limits = RunLimits { events: u64::MAX, steps: u64::MAX, backlog: u64::MAX, abandoned: &|| false };
    let mut simulation = Simulation::new(
        &RunInputs { workload, setup, link, outcomes, budget: &budget },
        0,
        false,
        limits,
        observer,
    );
    simulation.world.random.choices.exact = true;
    let mut scheduler = UntimedScheduler::new(&mut simulation, None);
    let mut refused = None;
    for step in steps {
        // A schedule may go round a polling loop more often than the simulator would.
        scheduler.simulation.loops.get_mut(step.rank.index()).map(Option::take);
        let known = step.rank.0 < setup.ranks();
        if !known || scheduler.simulation.stopped || !scheduler.repeat(&step) {
            refused = Some(step);
            break;
        }
    }
    let mut exits = (0..setup.ranks()).flat_map(|rank| scheduler.simulation.collective_exits(Rank(rank)));
    let can_go_on = !scheduler.simulation.stopped && exits.any(|(_, exit)| exit == CollectiveExit::Certain);
    drop(exits);
    if can_go_on || scheduler.live() {
        simulation.stop(Limit::Interrupt);
    }
    let run = simulation.conclude()?;
    let verdict = Some(run.verdict).filter(|verdict| !matches!(verdict, Verdict::Incomplete(_)));
    let (steps, messages, events, outcome) = (run.steps, run.messages, run.events, run.outcome);
    Ok(Repeated { verdict, steps, refused, messages, events, outcome })
}

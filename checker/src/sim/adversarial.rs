//! Adversarial schedules, after PCT (Burckhardt and others, ASPLOS 2010): actors get random priorities, and
//! at a few random steps the one that is running is demoted.
//!
//! Unlike PCT, channels and deferred steps are actors too, a quarter of the runs draw a new priority at
//! every step, and a run that lasts too long ends with a fair phase, so that only a real deadlock stops it.

use super::Observer;
use super::simulation::Simulation;

use super::untimed::{OptionalSteps, PriorityChange, UntimedScheduler};
use rendez_model::Program;

const DEMOTIONS_MAX: u64 = 8;

/// The unfair phase lasts for at most so many times the expected length of a run.
const UNFAIR_LENGTHS: u64 = 4;

/// Runs the job, which is expected to take about `length` steps.
pub(super) fn run<P: Program, O: Observer>(simulation: &mut Simulation<'_, P, O>, length: u64) {
    let random = &mut simulation.world.random.schedule;
    let optional_steps = OptionalSteps { buffering: !random.one_in(4), progress: random.one_in(2) };
    let usually = if random.one_in(4) { PriorityChange::Redraw } else { PriorityChange::Stay };
    let mut demotions: Vec<u64> =
        (0..random.below(DEMOTIONS_MAX + 1)).map(|_| random.below(length)).collect();
    demotions.sort_unstable();
    simulation.world.overlook_odds = [0, 2, 8][random.below(3) as usize];

    let mut scheduler = UntimedScheduler::new(simulation, Some(optional_steps));
    while scheduler.live() && scheduler.simulation.steps < length.saturating_mul(UNFAIR_LENGTHS) {
        let demoted = demotions.binary_search(&scheduler.simulation.steps).is_ok();
        scheduler.step(if demoted { PriorityChange::Demote } else { usually });
    }
    scheduler.simulation.world.overlook_odds = 0;
    scheduler.finish();
}

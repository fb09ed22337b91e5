//! Adversarial schedules, after PCT (Burckhardt and others, ASPLOS 2010): actors get random priorities, and
//! at a few random steps the one that is running is demoted.
//!
//! Unlike PCT, channels and deferred steps are actors too, a quarter of the runs draw a new priority at
//! every step, and a run that lasts too long ends with a fair phase, so that only a real deadlock stops it.

use super::Observer;
use super::job::Job;

use super::stepper::{Liberties, Stepper, Then};
use rendez_model::Program;

const DEMOTIONS_MAX: u64 = 8;

/// The unfair phase lasts for at most so many times the expected length of a run.
const UNFAIR_LENGTHS: u64 = 4;

/// Runs the job, which is expected to take about `length` steps.
pub(super) fn run<P: Program, O: Observer>(job: &mut Job<'_, P, O>, length: u64) {
    let dice = &mut job.scene.dice.schedule;
    let liberties = Liberties { buffering: !dice.one_in(4), progress: dice.one_in(2) };
    let usually = if dice.one_in(4) { Then::Redraw } else { Then::Stay };
    let mut demotions: Vec<u64> = (0..dice.below(DEMOTIONS_MAX + 1)).map(|_| dice.below(length)).collect();
    demotions.sort_unstable();
    job.scene.overlook_odds = [0, 2, 8][dice.below(3) as usize];

    let mut stepper = Stepper::new(job, Some(liberties));
    while stepper.live() && stepper.job.steps < length.saturating_mul(UNFAIR_LENGTHS) {
        let demoted = demotions.binary_search(&stepper.job.steps).is_ok();
        stepper.step(if demoted { Then::Demote } else { usually });
    }
    stepper.job.scene.overlook_odds = 0;
    stepper.finish();
}

//! Picks the next script: from a sweep of all sizes, or the one of several that takes the engine's rarest steps.

use crate::installed::script::{Corners, Dice, Script};
use crate::watch::Watch;
use crate::{InputError, Profile};
use rendez_checker::budget::Budget;
use rendez_checker::sim;
use rendez_model::AnyWorkload;
use rendez_protocols::profile::Distance;
use rendez_protocols::{Setup, Step};
use std::sync::Arc;

/// Of so many scripts, one belongs to the sweep, and one is the best of several. The others are as they were drawn,
/// since a library has paths that the engine lacks.
const PERIOD: u64 = 3;
const CANDIDATES: usize = 3;
/// A script of the sweep has so many sizes, unless their messages would pass so many bytes.
const SWEEP_SIZES_MAX: u64 = 200;
const SWEEP_BYTES_MAX: u64 = 8 << 20;
/// Where the sweep starts again.
const SWEEP_END: u64 = 1 << 20;

pub(super) struct Aim {
    corners: Corners,
    profile: Profile,
    ranks: u32,
    dice: Dice,
    budget: Budget,
    drawn: u64,
    /// By step, how many of the simulated scripts that were picked take it.
    counts: Vec<u64>,
    /// How many sizes the sweep has sent.
    swept: u64,
}

impl Aim {
    pub fn new(profile: Profile, distances: &[Distance], ranks: u32, seed: u64) -> Aim {
        let corners = Corners::of(&profile, distances);
        // Queues are bounded in the real library, whether or not a scenario can tell.
        let profile = Profile { bounded_links: true, ..profile };
        let (dice, budget) = (Dice::new(seed), Budget::start(None, None, None));
        Aim { corners, profile, ranks, dice, budget, drawn: 0, counts: vec![0; Step::ALL.len()], swept: 0 }
    }

    /// A script, and the ranks of the world that are to run it.
    pub fn next(&mut self) -> Result<(Script, Vec<usize>), InputError> {
        self.drawn += 1;
        let script = match self.drawn % PERIOD {
            0 => self.sweep(),
            1 => self.rarest()?,
            _ => self.corners.draw(self.ranks, &mut self.dice),
        };
        let mut members = Vec::from_iter(0..self.ranks as usize);
        self.dice.shuffle(&mut members);
        members.truncate(script.ranks as usize);
        members.sort_unstable();
        Ok((script, members))
    }

    fn sweep(&mut self) -> Script {
        let first = self.swept % SWEEP_END;
        let count = (SWEEP_BYTES_MAX / (2 * first + 1)).clamp(1, SWEEP_SIZES_MAX).min(SWEEP_END - first);
        self.swept += count;
        Script::sweep(first..first + count)
    }

    fn rarest(&mut self) -> Result<Script, InputError> {
        let mut candidates = Vec::new();
        for _ in 0..CANDIDATES {
            let script = self.corners.draw(self.ranks, &mut self.dice);
            candidates.push((self.steps_of(&script)?, script));
        }
        let rarity = |steps: &[Step]| {
            steps.iter().map(|&step| (1 << 40) / (1 + self.counts[step as usize])).sum::<u64>()
        };
        let (steps, script) =
            candidates.into_iter().max_by_key(|(steps, _)| rarity(steps)).expect("there are candidates");
        steps.iter().for_each(|&step| self.counts[step as usize] += 1);
        Ok(script)
    }

    /// The steps that the engine takes in one simulated run of a script.
    fn steps_of(&self, script: &Script) -> Result<Vec<Step>, InputError> {
        let (setup, mut watch) = (Arc::new(Setup::new(self.profile.clone(), script.ranks)), Watch::default());
        // A sender that finds a queue full tries again and again, which shows no further step.
        let max_events = Some(2000 + 10 * script.actions.len() as u64);
        let options =
            sim::Options { max_events, budget: Some(self.budget.clone()), ..sim::Options::default() };
        sim::simulate(&AnyWorkload::new(script.job()?), &setup, &options, &mut watch)
            .map_err(|stop| InputError::new(stop.reason.to_string()))?;
        Ok(watch.reached_steps().collect())
    }

    /// The steps of the engine's protocols that the scripts so far were seen to take.
    pub fn reached(&self) -> Vec<&'static str> {
        Step::ALL.iter().filter(|&&step| self.counts[step as usize] > 0).map(|step| step.describe()).collect()
    }

    /// Every size below this has been given out.
    pub fn swept_bytes(&self) -> u64 {
        self.swept.min(SWEEP_END)
    }
}

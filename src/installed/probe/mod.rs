//! Measures an installed library, and writes its profile.

mod comparison;
mod limits;
mod pair;
mod policies;
mod setting;
mod timing;

pub use setting::{PROBED_MARK, ProbedProfile, Setting, Timing};

use super::launch::{InstalledLibrary, Runner};
use super::script::Dice;
use crate::InputError;
use rendez_protocols::profile::Distance;
use std::sync::{Arc, atomic::AtomicBool};

/// The settings of [`InstalledLibrary::probe`].
#[derive(Clone, Debug)]
pub struct ProbeOptions {
    /// How many random scenarios to run, and to compare with `check` under the profile.
    pub scenarios: u32,
    /// Decides those scenarios.
    pub seed: u64,
    /// The sizes and windows to [time](Timing).
    pub timed: Vec<(u64, u64)>,
    /// Ends the probe when it is set, as by a handler of Ctrl-C.
    pub interrupt: Option<Arc<AtomicBool>>,
}

impl Default for ProbeOptions {
    fn default() -> Self {
        ProbeOptions { scenarios: 50, seed: 0, timed: Vec::new(), interrupt: None }
    }
}

impl InstalledLibrary {
    /// Measures the library's limits and policies. It is an error if its faults prevent that.
    pub fn probe(&self, options: &ProbeOptions) -> Result<ProbedProfile, InputError> {
        let (mut runner, mut dice) = (Runner::new(self, options.interrupt.clone())?, Dice::new(options.seed));
        let mut found = measure_limits(&mut runner)?;
        found.launcher = rendez_model::shell::join(&self.launcher);
        policies::measure(&mut runner, &mut dice, &mut found)?;
        for distance in [Distance::Local, Distance::Remote] {
            if let Some(mut pair) = pair::Pair::at(&mut runner, distance) {
                timing::measure(&mut pair, &options.timed, &mut found)?;
            }
        }
        comparison::compare(&mut runner, &mut dice, options.scenarios, &mut found)?;
        Ok(found)
    }
}

/// What a job that has just been launched says of itself, and the sizes and counts at which its sends wait.
pub(super) fn measure_limits(runner: &mut Runner) -> Result<ProbedProfile, InputError> {
    let mut found = ProbedProfile { library: runner.version(), ..ProbedProfile::default() };
    found.measure("library_versions", runner.version(), "From MPI_Get_library_version.");
    found.measure("tag_max", runner.greetings[0].tag_max.clamp(32_767, i32::MAX as u32), "MPI_TAG_UB.");
    let hosts: Vec<usize> = runner.greetings.chunk_by(|a, b| a.host == b.host).map(<[_]>::len).collect();
    let per_host = if hosts.len() == 1 { 0 } else { hosts[0] };
    found.measure("ranks_per_host", per_host, "As the launcher placed these ranks; 0 puts all on one host.");
    limits::measure(runner, &mut found)?;
    Ok(found)
}

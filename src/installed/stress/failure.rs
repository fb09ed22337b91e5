//! Cuts a failure down, and tries its C file.

use crate::InputError;
use crate::installed::judge::judge;
use crate::installed::launch::{Executable, HANG_PATIENCE, InstalledLibrary, Runner, Trouble};
use crate::installed::script::Script;
use rendez_model::{Outcome, Violation};
use serde::Serialize;
use std::time::{Duration, Instant};

/// The time that is spent on making a failure small.
const SHRINK_TIME: Duration = Duration::from_secs(30);
/// A smaller script is taken to hang after this long. The last is then given the whole [`HANG_PATIENCE`].
const SHRINK_PATIENCE: Duration = Duration::from_millis(200);
/// A failure may depend on timing, so each script is run so often, unless that takes so long.
const REPEATS: u32 = 30;
const REPEAT_TIME: Duration = Duration::from_millis(150);
/// The C file gives up by itself, once it has hung for ten seconds.
const REPRODUCER_TIME_MAX: Duration = Duration::from_secs(30);

/// A program that failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct StressFailure {
    /// Its number among the programs of the seed, from 1.
    pub program: u64,
    /// How many calls it had before it was cut down.
    pub calls_before: usize,
    /// And after.
    pub calls: usize,
    /// The ranks of the launch that ran it.
    pub launched_ranks: Vec<usize>,
    /// It, as a scenario.
    pub scenario: String,
    /// It, as a C file that needs only MPI.
    pub c_program: String,
    /// Whether that file failed when it was tried. If not, the failure needs rare timing, or what came before it.
    pub c_program_fails: bool,
}

/// A script, where it ran, and what went wrong.
#[derive(Clone)]
pub(super) struct Failing {
    pub script: Script,
    pub members: Vec<usize>,
    pub violation: Violation,
}

/// Runs a script once, and judges it. After a failure the job is ended, since the library may be damaged.
pub(super) fn attempt(
    runner: &mut Runner,
    script: &Script,
    members: &[usize],
    patience: Duration,
) -> Result<Result<Outcome, Failing>, InputError> {
    let members = &members[..script.ranks as usize];
    let run = runner.run(script, members, patience)?;
    let verdict = judge(&script.job()?, &run);
    if verdict.is_err() && run.trouble != Some(Trouble::Stalled) {
        runner.abandon();
    }
    Ok(verdict.map_err(|violation| Failing { script: script.clone(), members: members.into(), violation }))
}

impl Failing {
    /// How a script fails on these ranks, if it does within some repeats.
    fn retry(
        &self,
        runner: &mut Runner,
        script: &Script,
        patience: Duration,
    ) -> Result<Option<Failing>, InputError> {
        runner.session()?;
        let start = Instant::now();
        for _ in (0..REPEATS).take_while(|&done| done < 2 || start.elapsed() < REPEAT_TIME) {
            if let Err(failing) = attempt(runner, script, &self.members, patience)? {
                return Ok(Some(failing));
            }
        }
        Ok(None)
    }

    /// The smallest script that is found to fail. An error, such as Ctrl-C, only ends the search for it.
    /// It is `None` for a hang that does not come again, which on a very busy machine may have been only slowness.
    pub fn shrunk(&self, runner: &mut Runner) -> Option<Failing> {
        let (start, mut smallest) = (Instant::now(), self.clone());
        self.script.clone().shrunk(|script| {
            let failing =
                self.retry(runner, script, SHRINK_PATIENCE).ok().filter(|_| start.elapsed() < SHRINK_TIME)?;
            Some(failing.map(|failing| smallest = failing).is_some())
        });
        let is_hang = |failing: &Failing| failing.violation.property == crate::Property::Deadlock;
        if !is_hang(&smallest) {
            return Some(smallest);
        }
        let scripts = [&smallest.script; 10].into_iter().chain([&self.script; 3]);
        let confirmed =
            scripts.into_iter().find_map(|script| self.retry(runner, script, HANG_PATIENCE).ok().flatten());
        confirmed.or_else(|| (!is_hang(self)).then(|| self.clone()))
    }

    /// Whether the C file fails on the library.
    pub fn reproduces(&self, library: &InstalledLibrary, c_program: &str) -> Result<bool, InputError> {
        let executable = Executable::build(library, &[("failure.c", c_program)])?;
        let status = executable.launch(self.script.ranks)?.wait(REPRODUCER_TIME_MAX);
        Ok(status.is_some_and(|status| !status.success()))
    }
}

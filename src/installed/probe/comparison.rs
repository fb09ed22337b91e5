//! Sets real runs of small scenarios beside all that `check` allows them under a profile.

use super::ProbedProfile;
use crate::installed::judge::judge;
use crate::installed::launch::{HANG_PATIENCE, Runner, Trouble};
use crate::installed::script::{Corners, Dice, Script};
use crate::{Case, CheckOptions, Figures, InputError, Profile, Property, Verdict};
use rendez_model::Outcome;
use std::time::Duration;

/// The most states in the search of one scenario.
const STATES_MAX: u64 = 200_000;
/// A probe gives up on a library that has broken a rule in so many runs.
const FAULTS_MAX: usize = 10;
/// How long a run is given if it is allowed to hang.
const SHORT_PATIENCE: Duration = Duration::from_millis(150);

/// How a real run ended.
pub(super) enum Observed {
    /// It finished, with these matches.
    Finished(Outcome),
    Hung,
    /// It broke a rule of MPI's, and so shows nothing of the library's policies.
    Faulty,
}

/// What a search found.
pub(super) struct Allowed {
    outcomes: Vec<Outcome>,
    deadlocks: bool,
    is_complete: bool,
}

impl Allowed {
    pub fn has(&self, observed: &Observed) -> bool {
        match observed {
            Observed::Finished(outcome) => self.outcomes.contains(outcome),
            Observed::Hung => self.deadlocks,
            Observed::Faulty => false,
        }
    }
}

pub(super) fn allows(profile: &Profile, script: &Script) -> Result<Allowed, InputError> {
    let options =
        CheckOptions { outcomes: true, max_states: Some(STATES_MAX), threads: 1, ..CheckOptions::default() };
    let report = Case::from_text("scenario", &script.scenario())?
        .with_profile(profile.clone())
        .check_with(&options)?;
    let (deadlocks, has_verdict) = (
        report.violated() == Some(Property::Deadlock),
        !matches!(report.verdict, Verdict::Incomplete { .. }),
    );
    let Figures::Check { outcomes, outcomes_complete, .. } = report.figures else {
        unreachable!("it was checked")
    };
    Ok(Allowed {
        outcomes: outcomes.unwrap_or_default(),
        deadlocks,
        is_complete: has_verdict && outcomes_complete == Some(true),
    })
}

/// Runs a script on the first ranks of the world. If the run breaks a rule of MPI's, that is noted.
pub(super) fn observe(
    runner: &mut Runner,
    script: &Script,
    patience: Duration,
    found: &mut ProbedProfile,
) -> Result<Observed, InputError> {
    let run = runner.run(script, &Vec::from_iter(0..script.ranks as usize), patience)?;
    if run.trouble == Some(Trouble::Stalled) {
        return Ok(Observed::Hung);
    }
    let violation = match judge(&script.job()?, &run) {
        Ok(outcome) => return Ok(Observed::Finished(outcome)),
        Err(violation) => violation,
    };
    runner.abandon();
    found.faults.push(commented(&violation.summary(), script));
    if found.faults.len() < FAULTS_MAX {
        return Ok(Observed::Faulty);
    }
    Err(InputError::new(format!(
        "the library cannot be measured, since it keeps breaking MPI's rules\n{}",
        found.faults[0]
    ))
    .with_help("`rendez stress` looks for a small program that fails"))
}

/// A script's scenario, under a comment.
fn commented(comment: &str, script: &Script) -> String {
    let lines: String = comment.lines().map(|line| format!("# {line}\n")).collect();
    lines + script.scenario().split_once('\n').unwrap_or_default().1
}

/// Tries so many random scenarios. If the profile rules a run out, the policies that would allow it are left open.
pub(super) fn compare(
    runner: &mut Runner,
    dice: &mut Dice,
    count: u32,
    found: &mut ProbedProfile,
) -> Result<(), InputError> {
    let mut profile = found.profile()?;
    let corners = Corners::of(&profile, &runner.distances());
    while found.scenarios < count {
        let script = corners.draw_unsafe(runner.ranks(), dice);
        let allowed = allows(&profile, &script)?;
        if !allowed.is_complete {
            continue;
        }
        let patience = if allowed.deadlocks { SHORT_PATIENCE } else { HANG_PATIENCE };
        let observed = observe(runner, &script, patience, found)?;
        if matches!(observed, Observed::Faulty) {
            continue;
        }
        if !allowed.has(&observed) {
            leave_open(&script, &observed, found)?;
            profile = found.profile()?;
        }
        found.scenarios += 1;
        found.hangs += u32::from(matches!(observed, Observed::Hung));
    }
    Ok(())
}

/// Opens the fewest policies under which the run is allowed.
fn leave_open(script: &Script, observed: &Observed, found: &mut ProbedProfile) -> Result<(), InputError> {
    const POLICIES: [&str; 5] = ["matching", "buffering", "completion", "progress", "cancel_send"];
    let run = match observed {
        Observed::Finished(outcome) => format!("Its receives matched {outcome:?}."),
        _ => "It hung.".into(),
    };
    let scenario = commented(&run, script);
    found.contradictions.push(scenario.clone());
    for keys in POLICIES.chunks(1).chain([&POLICIES[..]]) {
        let mut wider = found.clone();
        keys.iter()
            .for_each(|key| wider.assume(key, "any", "a random scenario contradicted what was measured."));
        if allows(&wider.profile()?, script)?.has(observed) {
            *found = wider;
            return Ok(());
        }
    }
    Err(InputError::new(format!("the library ran this scenario as no MPI may\n{scenario}")))
}

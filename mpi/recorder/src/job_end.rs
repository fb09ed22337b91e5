//! Whether a recorded job succeeded, failed by itself, or was ended from outside.

use rendez_model::finding::Kind;
use rendez_model::{Property, Rank, Site, Violation};
use rendez_traces::Ending;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

/// The signals with which a program crashes, as Linux numbers them.
const CRASHES: [(i32, &str); 5] =
    [(4, "SIGILL"), (6, "SIGABRT"), (7, "SIGBUS"), (8, "SIGFPE"), (11, "SIGSEGV")];

/// What a launcher returns if its job is killed: SIGKILL and SIGTERM as Hydra passes them on, the status of
/// `timeout`, and 128 more than SIGHUP, SIGINT, SIGKILL and SIGTERM.
const KILLED: [i32; 7] = [9, 15, 124, 129, 130, 137, 143];

/// How the launcher ended.
#[derive(Clone, Copy, Debug)]
pub struct LauncherEnd {
    /// Its status.
    pub status: ExitStatus,
    /// Whether it had been asked to end.
    pub interrupted: bool,
}

/// How the ranks ended, as their logs tell it.
#[derive(Debug, Default)]
pub(crate) struct RankEnds {
    /// How many called `MPI_Finalize`.
    pub finalized: u32,
    /// How many exited with status 0.
    succeeded: u32,
    statuses: Vec<i32>,
    /// The earliest call of `MPI_Abort` or exit with another status, and its time.
    first_failure: Option<(u64, Violation)>,
}

impl RankEnds {
    /// A rank exited, in or after its call at `site`.
    pub fn exited(&mut self, rank: Rank, at_ns: u64, site: Option<Site>, status: u8) {
        if status == 0 {
            return self.succeeded += 1;
        }
        self.statuses.push(status.into());
        self.failed(rank, at_ns, site, format!("exited with status {status} in the recorded run"));
    }

    pub fn failed(&mut self, rank: Rank, at_ns: u64, site: Option<Site>, reason: String) {
        if self.first_failure.as_ref().is_none_or(|&(first_ns, _)| at_ns < first_ns) {
            let violation = Violation::stopped(rank, Property::Assertion, site, reason.into());
            self.first_failure = Some((at_ns, violation));
        }
    }

    /// Adds to an ending how a job of so many ranks ended, unless it succeeded. A violation that is there stays.
    pub fn conclude(self, ranks: u32, launcher: Option<LauncherEnd>, ending: &mut Ending) {
        let is_killed = |status: ExitStatus| {
            status.code().is_none_or(|code| KILLED.contains(&code) && !self.statuses.contains(&code))
        };
        let crash = |status: ExitStatus| {
            let signal = status.signal().or(status.code().map(|code| code % 128))?;
            CRASHES.iter().find(|&&(number, _)| number == signal).map(|&(_, name)| name)
        };
        let stored = |summary| Violation::new(Kind::Stored { property: Property::Assertion, summary });
        let own_failure = self.first_failure.map(|(_, violation)| violation);
        let (how, failure) = match launcher {
            // A rank that loses its peers may fail by itself, so that says nothing of the program.
            Some(LauncherEnd { status, interrupted })
                if interrupted || (is_killed(status) && crash(status).is_none()) =>
            {
                ("was ended from outside".into(), None)
            }
            Some(LauncherEnd { status, .. }) if !status.success() => {
                let finalized = (self.finalized == ranks && self.succeeded < ranks)
                    .then_some("after every rank had called MPI_Finalize");
                let detail = crash(status)
                    .map(|name| format!("which a launcher gives for {name}"))
                    .or(finalized.map(String::from));
                let failure =
                    detail.map(|detail| stored(format!("the recorded job failed with {status}, {detail}")));
                (format!("failed with {status}"), own_failure.or(failure))
            }
            _ if own_failure.is_some() => ("failed".into(), own_failure),
            None if self.succeeded < ranks => ("was not seen to end".into(), None),
            _ => return,
        };
        ending.unsuccessful = Some(format!("the recorded job {how}"));
        ending.violation = ending.violation.take().or(failure);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of two ranks: whether the job is known to have succeeded, and its violation.
    fn concluded(finalized: u32, exits: &[u8], launcher: Option<(i32, bool)>) -> (bool, Option<String>) {
        let (mut ends, mut ending) = (RankEnds { finalized, ..RankEnds::default() }, Ending::default());
        (0..).zip(exits).for_each(|(rank, &status)| ends.exited(Rank(rank), 0, None, status));
        let launcher = launcher
            .map(|(code, interrupted)| LauncherEnd { status: ExitStatus::from_raw(code << 8), interrupted });
        ends.conclude(2, launcher, &mut ending);
        (ending.unsuccessful.is_none(), ending.violation.map(|violation| violation.summary()))
    }

    #[test]
    fn a_job_is_blamed_only_for_a_failure_of_its_own() {
        assert_eq!(concluded(2, &[], Some((0, false))), (true, None));
        assert_eq!(concluded(2, &[0, 0], None), (true, None));
        for launcher in [None, Some((0, true)), Some((9, false)), Some((143, false))] {
            assert_eq!(concluded(2, &[0], launcher), (false, None), "{launcher:?}");
        }
        assert_eq!(concluded(0, &[1], Some((1, true))), (false, None));
        assert_eq!(concluded(0, &[], Some((1, false))), (false, None));
        assert_eq!(concluded(2, &[0, 0], Some((1, false))), (false, None));
        for (finalized, exits, code, words) in [
            (2, &[0, 9][..], 9, "exited with status 9"),
            (2, &[3], 0, "exited with status 3"),
            (0, &[], 139, "SIGSEGV"),
            (0, &[], 6, "SIGABRT"),
            (2, &[], 3, "after every rank had called MPI_Finalize"),
        ] {
            let (succeeded, violation) = concluded(finalized, exits, Some((code, false)));
            assert!(!succeeded && violation.unwrap().contains(words), "{words}");
        }
    }
}

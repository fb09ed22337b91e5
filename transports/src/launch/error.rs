//! Why a job did not run to a verdict.

use super::wire::Failure;
use rendez_model::{Rank, Stop, Violation};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

/// Why a job ended early. Every rank has been ended by the time it is returned.
#[derive(Debug, thiserror::Error)]
pub enum JobError {
    /// The job could not be started.
    #[error("{0}")]
    Environment(String),
    /// A rank's process ended before the job did, or ended badly.
    #[error("rank {rank} {}", ending(*status))]
    Died {
        /// The first to be noticed.
        rank: Rank,
        /// How it ended, if that is known.
        status: Option<ExitStatus>,
    },
    /// Every rank's process succeeded without joining the job.
    #[error("rank 0 exited before the job was over")]
    Unjoined,
    /// A rank's program ended the job, as `MPI_Abort` does.
    #[error("rank {rank} aborted the job with the code {code}")]
    Aborted {
        /// The first to do so.
        rank: Rank,
        /// The status that it asked for.
        code: i32,
    },
    /// A link or the system failed a rank.
    #[error("rank {rank}: {cause}")]
    Failed {
        /// The first to fail.
        rank: Rank,
        /// What happened.
        cause: String,
    },
    /// A rank's program is wrong, as in a division by zero. The stop has the place.
    #[error("rank {rank}: {}", stop.reason)]
    Program {
        /// Whose program.
        rank: Rank,
        /// What is wrong, and where.
        stop: Stop,
    },
    /// An application deadlocked or misused MPI. For a workload this is a verdict instead.
    #[error("{0}")]
    Violated(Violation),
    /// An application was still running at [`Job::max_time`](crate::Job::max_time).
    #[error("the job ran out of time")]
    OutOfTime,
    /// The launcher was told to stop.
    #[error("the job was interrupted by {}", name(*signal))]
    Interrupted {
        /// The signal's number.
        signal: i32,
    },
}

impl JobError {
    pub(crate) fn system(what: &str, error: std::io::Error) -> JobError {
        JobError::Environment(format!("{what}: {error}"))
    }
}

impl Failure {
    /// The violation that a rank's failure amounts to, or else the error.
    pub(super) fn verdict(self, rank: Rank) -> Result<Violation, JobError> {
        let (property, site, reason) = match self {
            Failure::Environment(cause) => return Err(JobError::Failed { rank, cause }),
            Failure::Ended => return Err(JobError::Died { rank, status: None }),
            Failure::Fault(property, site, message) => (property, site, message.into()),
            Failure::Stop(stop) => match stop.kind.property() {
                None => return Err(JobError::Program { rank, stop }),
                Some(property) => (property, Some(stop.site), stop.reason),
            },
        };
        Ok(Violation::stopped(rank, property, site, reason))
    }
}

fn ending(status: Option<ExitStatus>) -> String {
    match status.map(|status| (status.signal(), status.code())) {
        Some((Some(signal), _)) => format!("was killed by {}", name(signal)),
        Some((_, Some(0))) => "exited before the job was over".into(),
        Some((_, Some(code))) => format!("exited with status {code}"),
        _ => "lost its connection to the launcher".into(),
    }
}

fn name(signal: i32) -> String {
    // The standard library knows the signals' names, and shows one as "signal: 9 (SIGKILL)".
    ExitStatus::from_raw(signal).to_string().replace(':', "")
}

//! Jobs whose ranks are somebody else's program, which joins through an [`Endpoint`](crate::Endpoint).

use super::{Control, Introduction, Job, JobEnd, JobError};
use rendez_protocols::{Footprint, Profile};
use std::sync::{Arc, mpsc};

impl Job {
    /// Runs [`Job::command`] in each of `ranks` processes, until all have exited with status 0. Returns each rank's
    /// shared memory and time to start.
    pub fn run_program(&self, ranks: u32) -> Result<Vec<Footprint>, JobError> {
        outcome(self.launch(ranks, &mut ())?)
    }
}

fn outcome(ending: JobEnd) -> Result<Vec<Footprint>, JobError> {
    match ending {
        JobEnd::Finished(results) => Ok(results.iter().map(|result| result.footprint).collect()),
        JobEnd::OutOfTime | JobEnd::StoppedByLog => Err(JobError::OutOfTime),
        JobEnd::Violated(violation) => Err(JobError::Violated(violation)),
    }
}

impl Control {
    /// Makes this process a job of one rank, which a thread of its own supervises.
    pub(crate) fn alone() -> Result<Arc<Control>, JobError> {
        if let Some(ranks) = Introduction::connect()?.map(|it| it.processes()) {
            let how =
                format!("have the launcher start `rendez run -n {ranks} -- PROGRAM`, and not the program");
            return Err(JobError::Environment(how));
        }
        let profile = Profile::builtin("native").expect("the built-in profiles are valid");
        let (give, take) = mpsc::channel();
        let supervise = move || {
            let job = Job { bind: false, ..Job::new(profile) };
            match job.launch_threads(1, &mut (), |control| drop(give.send(control))).and_then(outcome) {
                // The rank ends the process itself, with its own status.
                Ok(_) | Err(JobError::Aborted { .. }) => {}
                Err(error) => super::system::exit_now(Some(&format!("rendez: {error}\n"))),
            }
        };
        crate::wake::spawn("rendez-launch", supervise)
            .map_err(|error| JobError::system("cannot start a thread", error))?;
        take.recv().map_err(|_| JobError::Environment("the job's supervisor has ended".into()))
    }
}

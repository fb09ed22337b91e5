//! Clients of the process managers behind `mpiexec`, `mpirun` and `srun`.

mod pmi;
mod pmix;

use super::JobError;
use super::environment::{ManagerServer, Startup};

/// A process's connection to the launcher that started it, and to the job's key-value store there.
pub(super) trait ProcessManager {
    /// This process's number among those that the launcher started.
    fn rank(&self) -> u32;

    /// How many it started.
    fn size(&self) -> u32;

    /// Publishes a value, which has neither spaces nor `=`. The others can get it after the next barrier.
    fn put(&mut self, key: &str, value: &str) -> Result<(), JobError>;

    /// What the process `owner` has published under a key.
    fn get(&mut self, owner: u32, key: &str) -> Result<String, JobError>;

    /// Waits until every process has called it.
    fn barrier(&mut self) -> Result<(), JobError>;

    /// A number for each process's machine, if the launcher gives them.
    fn machines(&mut self) -> Option<Vec<u32>>;

    /// Tells the launcher that this process ends in order. If it exits without that, the launcher ends the others.
    fn finalize(&mut self);
}

/// Connects to the launcher, if the environment leads to one.
pub(super) fn connect() -> Result<Option<Box<dyn ProcessManager>>, JobError> {
    Ok(match Startup::find().server()? {
        None => None,
        Some(ManagerServer::Pmi(server)) => Some(Box::new(pmi::Pmi::connect(server)?)),
        Some(ManagerServer::Pmix { rank }) => Some(Box::new(pmix::Pmix::connect(rank)?)),
    })
}

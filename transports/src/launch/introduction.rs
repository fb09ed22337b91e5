//! Introduces the processes that `mpiexec`, `mpirun` or `srun` started to each other.
//!
//! The first becomes the supervisor and publishes its address. Each process, that one included, then runs its
//! rank as a child, so that ranks are the same however the job was started.

use super::manager::{self, ProcessManager};
use super::system::Interrupts;
use super::wire::{self, ToSupervisor};
use super::{JobError, connections, numbered, ranks};
use rendez_model::Rank;
use std::io;
use std::net::Ipv4Addr;
use std::os::unix::{net::UnixStream, process::ExitStatusExt};
use std::process::Command;

/// This process as one of several that a launcher started.
pub(super) struct Introduction {
    manager: Box<dyn ProcessManager>,
    /// Whether others may be waiting for this process. If it fails then, it leaves the launcher to end them.
    is_awaited: bool,
}

impl Introduction {
    /// Connects, if a launcher started this process as one of several.
    pub fn connect() -> Result<Option<Introduction>, JobError> {
        let new =
            |manager: Box<dyn ProcessManager>| Introduction { is_awaited: manager.rank() != 0, manager };
        Ok(manager::connect()?.map(new).filter(|introduction| introduction.processes() > 1))
    }

    /// How many processes the launcher started.
    pub fn processes(&self) -> u32 {
        self.manager.size()
    }

    /// As [`Introduction::connect`], for a job that needs a process for each of its ranks.
    pub fn join(ranks: u32) -> Result<Option<Introduction>, JobError> {
        match Introduction::connect()? {
            Some(mut introduction) if introduction.processes() != ranks => {
                if introduction.manager.rank() != 0 {
                    introduction.finalize_and_exit();
                }
                let processes = introduction.processes();
                Err(JobError::Environment(format!(
                    "the launcher started {processes} processes, but the job has {ranks} ranks"
                )))
            }
            introduction => Ok(introduction),
        }
    }

    /// In the first process, returns each rank's machine and a connection from every later rank. A later
    /// process runs its rank to the end, and exits.
    pub fn connect_ranks(
        &mut self,
        command: &Command,
        secret: [u8; 16],
    ) -> Result<(Vec<u32>, Vec<UnixStream>), JobError> {
        self.is_awaited = true;
        let (rank, host) =
            (self.manager.rank(), std::fs::read("/proc/sys/kernel/hostname").unwrap_or_default());
        self.manager.put(&format!("rendez-host-{rank}"), &hex(&host))?;
        self.manager.barrier()?;
        if rank != 0 {
            self.manager.barrier()?;
            self.run_own_rank(command)?;
            self.finalize_and_exit();
        }
        let machines = self.machines()?;
        let address = match machines.iter().all(|&machine| machine == 0) {
            true => Ipv4Addr::LOCALHOST.into(),
            false => crate::links::public_address().map_err(JobError::Environment)?,
        };
        let failed = |error| JobError::system(&format!("cannot accept the ranks at {address}"), error);
        let listener = connections::listen(address).map_err(failed)?;
        let password = hex(&secret);
        self.manager.put("rendez-address", &listener.local_addr().map_err(failed)?.to_string())?;
        self.manager.put("rendez-password", &password)?;
        self.manager.put("rendez-version", &hex(wire::VERSION.as_bytes()))?;
        self.manager.barrier()?;
        self.is_awaited = false;
        Ok((machines, connections::accept_all(&listener, &password, self.processes()).map_err(failed)?))
    }

    /// Runs this process's rank as a child, and tells the supervisor how it ended.
    fn run_own_rank(&mut self, command: &Command) -> Result<(), JobError> {
        let manager = &mut self.manager;
        if manager.get(0, "rendez-version")? != hex(wire::VERSION.as_bytes()) {
            return Err(JobError::Environment(format!("rank 0 does not run {}", wire::VERSION)));
        }
        let (address, password) = (manager.get(0, "rendez-address")?, manager.get(0, "rendez-password")?);
        let rank = manager.rank();
        let connect = || connections::connect(address.parse().map_err(io::Error::other)?, &password, rank);
        let unreachable = format!("rank {rank} cannot reach rank 0 at {address}");
        let socket = connect().map_err(|error| JobError::system(&unreachable, error))?;
        // Dying of an interrupt would have the launcher kill rank 0 before it has named the cause.
        let interrupts = Interrupts::catch();
        let mut child = ranks::spawn(command, Rank(rank), &socket)?;
        let status = ranks::wait_while(&mut child, || interrupts.caught().is_none());
        let _ = child.kill().and_then(|()| child.wait());
        if let Some(status) = status.map(ExitStatusExt::into_raw).or(interrupts.caught()) {
            let _ = wire::send(&socket, &ToSupervisor::Exited(status));
        }
        Ok(())
    }

    /// Exits with success: the verdict is rank 0's, and a failure here would have it killed before it reports.
    fn finalize_and_exit(&mut self) -> ! {
        self.manager.finalize();
        std::process::exit(0)
    }

    /// Each rank's machine: by the launcher's own map, or else by host name.
    fn machines(&mut self) -> Result<Vec<u32>, JobError> {
        if let Some(machines) = self.manager.machines() {
            return Ok(numbered(machines.into_iter()));
        }
        let names = (0..self.processes()).map(|rank| self.manager.get(rank, &format!("rendez-host-{rank}")));
        Ok(numbered(names.collect::<Result<Vec<_>, _>>()?.into_iter()))
    }
}

impl Drop for Introduction {
    fn drop(&mut self) {
        if !self.is_awaited {
            self.manager.finalize();
        }
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

//! Jobs started by `mpiexec` (Hydra) or `srun --mpi=pmi2`, which both speak PMI-1.
//!
//! Their first process becomes the supervisor and publishes its address. Each process, that one included,
//! then runs its rank as a child, so that ranks are the same however the job was started.

use super::gather::{call, gather};
use super::system::Interrupts;
use super::wire::{self, Report};
use super::{JobError, crew, numbered, system};
use rendez_model::Rank;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::{net::UnixStream, process::ExitStatusExt};
use std::process::Command;

/// This process's rank and the number of processes, if a PMI launcher started several.
pub(super) fn started_as() -> Option<(u32, u32)> {
    std::env::var_os("PMI_FD")?;
    number("PMI_RANK").zip(number("PMI_SIZE")).filter(|&(rank, size)| size > 1 && rank < size)
}

fn number(variable: &str) -> Option<u32> {
    std::env::var(variable).ok()?.parse().ok()
}

/// A connection to the launcher's PMI server. Dropping it tells the server that this process ends in order.
pub(super) struct Pmi {
    server: UnixStream,
    space: String,
    rank: u32,
    ranks: u32,
}

impl Pmi {
    /// Connects, if a PMI launcher started this process as one of several.
    pub fn join(ranks: u32) -> Result<Option<Pmi>, JobError> {
        let Some((rank, size)) = started_as() else {
            // Each of that launcher's processes would otherwise run the whole job by itself.
            let several = |variable| number(variable).is_some_and(|size| size > 1);
            if several("OMPI_COMM_WORLD_SIZE") || several("SLURM_STEP_NUM_TASKS") {
                let cure = "this launcher offers no PMI-1: use MPICH's mpiexec, or srun --mpi=pmi2";
                return Err(JobError::Environment(cure.into()));
            }
            return Ok(None);
        };
        let Some(server) = system::inherited_socket("PMI_FD")? else { return Ok(None) };
        let mut pmi = Pmi { server, space: String::new(), rank, ranks };
        pmi.ask("cmd=init pmi_version=1 pmi_subversion=1")?;
        pmi.space = field(&pmi.ask("cmd=get_my_kvsname")?, "kvsname").unwrap_or_default().into();
        if size != ranks {
            if rank != 0 {
                pmi.leave();
            }
            let mismatch = format!("the launcher started {size} processes, but the job has {ranks} ranks");
            return Err(JobError::Environment(mismatch));
        }
        Ok(Some(pmi))
    }

    /// In the first process, returns each rank's machine and a connection from every later rank. A later
    /// process runs its rank to the end, and exits.
    pub fn introduce(
        &self,
        command: &Command,
        secret: [u8; 16],
    ) -> Result<(Vec<u32>, Vec<UnixStream>), JobError> {
        let host = std::fs::read("/proc/sys/kernel/hostname").unwrap_or_default();
        self.put(&format!("rendez-host-{}", self.rank), &hex(&host))?;
        self.ask("cmd=barrier_in")?;
        if self.rank != 0 {
            self.ask("cmd=barrier_in")?;
            self.shepherd(command)?;
            self.leave();
        }
        let machines = self.machines()?;
        let address = match machines.iter().all(|&machine| machine == 0) {
            true => Ipv4Addr::LOCALHOST.into(),
            false => crate::links::public_address().map_err(JobError::Environment)?,
        };
        let failed = |error| JobError::system(&format!("cannot gather the ranks at {address}"), error);
        let listener = TcpListener::bind((address, 0)).map_err(failed)?;
        let password = hex(&secret);
        self.put("rendez-address", &listener.local_addr().map_err(failed)?.to_string())?;
        self.put("rendez-password", &password)?;
        self.put("rendez-version", &hex(wire::VERSION.as_bytes()))?;
        self.ask("cmd=barrier_in")?;
        Ok((machines, gather(&listener, &password, self.ranks).map_err(failed)?))
    }

    /// Runs this process's rank as a child, and tells the supervisor how it ended.
    fn shepherd(&self, command: &Command) -> Result<(), JobError> {
        if self.get("rendez-version")? != hex(wire::VERSION.as_bytes()) {
            return Err(JobError::Environment(format!("rank 0 does not run {}", wire::VERSION)));
        }
        let (address, password) = (self.get("rendez-address")?, self.get("rendez-password")?);
        let connect = || call(address.parse().map_err(io::Error::other)?, &password, self.rank);
        let unreachable = format!("rank {} cannot reach rank 0 at {address}", self.rank);
        let socket = connect().map_err(|error| JobError::system(&unreachable, error))?;
        // Dying of an interrupt would have the launcher kill rank 0 before it has named the cause.
        let interrupts = Interrupts::catch();
        let mut child = crew::spawn(command, Rank(self.rank), &socket)?;
        let status = crew::wait_while(&mut child, || interrupts.caught().is_none());
        let _ = child.kill().and_then(|()| child.wait());
        if let Some(status) = status.map(ExitStatusExt::into_raw).or(interrupts.caught()) {
            let _ = wire::send(&socket, &Report::Exited(status));
        }
        Ok(())
    }

    /// Exits with success: the verdict is rank 0's, and a failure here would have it killed before it reports.
    fn leave(&self) -> ! {
        let _ = self.ask("cmd=finalize");
        std::process::exit(0)
    }

    /// Each rank's machine: by the launcher's own map, or else by host name.
    fn machines(&self) -> Result<Vec<u32>, JobError> {
        if let Some(machines) = self.get("PMI_process_mapping").ok().and_then(|map| expand(&map, self.ranks))
        {
            return Ok(numbered(machines.into_iter()));
        }
        let names = (0..self.ranks).map(|rank| self.get(&format!("rendez-host-{rank}")));
        Ok(numbered(names.collect::<Result<Vec<_>, _>>()?.into_iter()))
    }

    fn put(&self, key: &str, value: &str) -> Result<String, JobError> {
        self.ask(&format!("cmd=put kvsname={} key={key} value={value}", self.space))
    }

    fn get(&self, key: &str) -> Result<String, JobError> {
        let answer = self.ask(&format!("cmd=get kvsname={} key={key}", self.space))?;
        Ok(field(&answer, "value").unwrap_or_default().into())
    }

    /// One request and its answer, each a line of `name=value` fields.
    fn ask(&self, request: &str) -> Result<String, JobError> {
        let mut answer = String::new();
        (&self.server)
            .write_all(format!("{request}\n").as_bytes())
            .and_then(|()| BufReader::new((&self.server).take(1 << 16)).read_line(&mut answer))
            .map_err(|error| JobError::system("cannot reach the PMI server", error))?;
        if answer.is_empty() || field(&answer, "rc").is_some_and(|code| code != "0") {
            let (command, answer) = (field(request, "cmd").unwrap_or_default(), answer.trim());
            return Err(JobError::Environment(format!(
                "the PMI server answered {command} with \"{answer}\""
            )));
        }
        Ok(answer)
    }
}

impl Drop for Pmi {
    fn drop(&mut self) {
        // A process that fails before it has reached the supervisor leaves the launcher to end the others.
        if self.rank == 0 {
            let _ = self.ask("cmd=finalize");
        }
    }
}

fn field<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    line.split_whitespace().find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Reads `(vector,(first machine,machines,ranks on each),…)`, which repeats until every rank is placed.
fn expand(map: &str, ranks: u32) -> Option<Vec<u32>> {
    let numbers = map.strip_prefix("(vector,")?.split(['(', ')', ',']).filter(|number| !number.is_empty());
    let numbers: Vec<u32> = numbers.map(|number| number.parse().ok()).collect::<Option<_>>()?;
    let (blocks @ [_, ..], []) = numbers.as_chunks() else { return None };
    let placed = blocks.iter().flat_map(|&[first, machines, each]| {
        (first..first.saturating_add(machines.min(ranks)))
            .flat_map(move |m| std::iter::repeat_n(m, each as usize))
    });
    let machines: Vec<u32> = placed.cycle().take(ranks as usize).collect();
    (machines.len() == ranks as usize).then_some(machines)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_mapping_repeats_until_every_rank_is_placed() {
        assert_eq!(expand("(vector,(0,2,2))", 4), Some(vec![0, 0, 1, 1]));
        assert_eq!(expand("(vector,(0,2,1))", 5), Some(vec![0, 1, 0, 1, 0]));
        assert_eq!(expand("(vector,(0,1,2),(1,1,1))", 3), Some(vec![0, 0, 1]));
        for bad in ["", "(vector,)", "(vector,(0,2))", "(vector,(0,0,0))", "(vector,(0,x,1))"] {
            assert_eq!(expand(bad, 2), None, "{bad}");
        }
    }
}

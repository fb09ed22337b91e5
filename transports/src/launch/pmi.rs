//! Jobs started by `mpiexec` (Hydra) or `srun --mpi=pmi2`, which both speak PMI-1.
//!
//! Their first process becomes the supervisor and publishes its address. Each process, that one included,
//! then runs its rank as a child, so that ranks are the same however the job was started.

use super::connections;
use super::environment::{PmiServer, Startup};
use super::system::Interrupts;
use super::wire::{self, ToSupervisor};
use super::{JobError, numbered, ranks, system};
use rendez_model::Rank;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::{net::UnixStream, process::ExitStatusExt};
use std::process::Command;

/// The variables that lead to a PMI server. A rank is not given them, since its parent is the server's client.
pub(super) const VARIABLES: [&str; 2] = ["PMI_FD", "PMI_PORT"];

/// The longest line that a PMI server may send.
const LINE_BYTES_MAX: u64 = 1 << 16;

/// A connection to the launcher's PMI server. Dropping it tells the server that this process ends in order.
pub(super) struct Pmi {
    server: BufReader<UnixStream>,
    /// The name of the job's key-value space.
    space: String,
    rank: u32,
    /// How many processes the launcher started.
    pub ranks: u32,
}

impl Pmi {
    /// Connects, if a launcher started this process as one of several.
    pub fn connect() -> Result<Option<Pmi>, JobError> {
        let new =
            |server, rank, ranks| Pmi { server: BufReader::new(server), space: String::new(), rank, ranks };
        let mut pmi = match Startup::find().server()? {
            None => return Ok(None),
            Some(PmiServer::Inherited { rank, size }) => {
                new(system::inherited_socket("PMI_FD")?.expect("the variable has been seen"), rank, size)
            }
            Some(PmiServer::Listening { address, id }) => {
                let unreachable = format!("cannot reach the PMI server at {address}");
                let stream =
                    TcpStream::connect(&address).map_err(|error| JobError::system(&unreachable, error))?;
                let mut pmi = new(OwnedFd::from(stream).into(), id, 0);
                pmi.request(&format!("cmd=initack pmiid={id}"))?;
                (pmi.ranks, pmi.rank, _) =
                    (pmi.setting("size")?, pmi.setting("rank")?, pmi.setting("debug")?);
                pmi
            }
        };
        pmi.request("cmd=init pmi_version=1 pmi_subversion=1")?;
        pmi.space = field(&pmi.request("cmd=get_my_kvsname")?, "kvsname").unwrap_or_default().into();
        Ok(Some(pmi).filter(|pmi| pmi.ranks > 1))
    }

    /// As [`Pmi::connect`], for a job that needs a process for each of its ranks.
    pub fn join(ranks: u32) -> Result<Option<Pmi>, JobError> {
        match Pmi::connect()? {
            Some(mut pmi) if pmi.ranks != ranks => {
                let mismatch =
                    format!("the launcher started {} processes, but the job has {ranks} ranks", pmi.ranks);
                if pmi.rank != 0 {
                    pmi.finalize_and_exit();
                }
                Err(JobError::Environment(mismatch))
            }
            pmi => Ok(pmi),
        }
    }

    /// In the first process, returns each rank's machine and a connection from every later rank. A later
    /// process runs its rank to the end, and exits.
    pub fn connect_ranks(
        &mut self,
        command: &Command,
        secret: [u8; 16],
    ) -> Result<(Vec<u32>, Vec<UnixStream>), JobError> {
        let host = std::fs::read("/proc/sys/kernel/hostname").unwrap_or_default();
        self.put(&format!("rendez-host-{}", self.rank), &hex(&host))?;
        self.request("cmd=barrier_in")?;
        if self.rank != 0 {
            self.request("cmd=barrier_in")?;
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
        self.put("rendez-address", &listener.local_addr().map_err(failed)?.to_string())?;
        self.put("rendez-password", &password)?;
        self.put("rendez-version", &hex(wire::VERSION.as_bytes()))?;
        self.request("cmd=barrier_in")?;
        Ok((machines, connections::accept_all(&listener, &password, self.ranks).map_err(failed)?))
    }

    /// Runs this process's rank as a child, and tells the supervisor how it ended.
    fn run_own_rank(&mut self, command: &Command) -> Result<(), JobError> {
        if self.get("rendez-version")? != hex(wire::VERSION.as_bytes()) {
            return Err(JobError::Environment(format!("rank 0 does not run {}", wire::VERSION)));
        }
        let (address, password) = (self.get("rendez-address")?, self.get("rendez-password")?);
        let connect =
            || connections::connect(address.parse().map_err(io::Error::other)?, &password, self.rank);
        let unreachable = format!("rank {} cannot reach rank 0 at {address}", self.rank);
        let socket = connect().map_err(|error| JobError::system(&unreachable, error))?;
        // Dying of an interrupt would have the launcher kill rank 0 before it has named the cause.
        let interrupts = Interrupts::catch();
        let mut child = ranks::spawn(command, Rank(self.rank), &socket)?;
        let status = ranks::wait_while(&mut child, || interrupts.caught().is_none());
        let _ = child.kill().and_then(|()| child.wait());
        if let Some(status) = status.map(ExitStatusExt::into_raw).or(interrupts.caught()) {
            let _ = wire::send(&socket, &ToSupervisor::Exited(status));
        }
        Ok(())
    }

    /// Exits with success: the verdict is rank 0's, and a failure here would have it killed before it reports.
    fn finalize_and_exit(&mut self) -> ! {
        let _ = self.request("cmd=finalize");
        std::process::exit(0)
    }

    /// Each rank's machine: by the launcher's own map, or else by host name.
    fn machines(&mut self) -> Result<Vec<u32>, JobError> {
        let map = self.get("PMI_process_mapping").ok();
        if let Some(machines) = map.and_then(|map| parse_process_mapping(&map, self.ranks)) {
            return Ok(numbered(machines.into_iter()));
        }
        let names = (0..self.ranks).map(|rank| self.get(&format!("rendez-host-{rank}")));
        Ok(numbered(names.collect::<Result<Vec<_>, _>>()?.into_iter()))
    }

    fn put(&mut self, key: &str, value: &str) -> Result<String, JobError> {
        self.request(&format!("cmd=put kvsname={} key={key} value={value}", self.space))
    }

    fn get(&mut self, key: &str) -> Result<String, JobError> {
        let answer = self.request(&format!("cmd=get kvsname={} key={key}", self.space))?;
        Ok(field(&answer, "value").unwrap_or_default().into())
    }

    /// One request and its answer, each a line of `name=value` fields.
    fn request(&mut self, request: &str) -> Result<String, JobError> {
        let sent = self.server.get_ref().write_all(format!("{request}\n").as_bytes());
        sent.map_err(|error| JobError::system("cannot reach the PMI server", error))?;
        let answer = self.read_line()?;
        if answer.is_empty() || field(&answer, "rc").is_some_and(|code| code != "0") {
            let (command, answer) = (field(request, "cmd").unwrap_or_default(), answer.trim());
            return Err(JobError::Environment(format!(
                "the PMI server answered {command} with \"{answer}\""
            )));
        }
        Ok(answer)
    }

    /// Reads one of the `cmd=set` lines that follow the answer to `initack`.
    fn setting(&mut self, name: &str) -> Result<u32, JobError> {
        let line = self.read_line()?;
        field(&line, name).and_then(|value| value.parse().ok()).ok_or_else(|| {
            JobError::Environment(format!("the PMI server sent \"{}\" in place of the {name}", line.trim()))
        })
    }

    fn read_line(&mut self) -> Result<String, JobError> {
        let mut line = String::new();
        let read = (&mut self.server).take(LINE_BYTES_MAX).read_line(&mut line);
        read.map(|_| line).map_err(|error| JobError::system("cannot reach the PMI server", error))
    }
}

impl Drop for Pmi {
    fn drop(&mut self) {
        // A process that fails before it has reached the supervisor leaves the launcher to end the others.
        if self.rank == 0 {
            let _ = self.request("cmd=finalize");
        } else {
            // Hydra kills the job as soon as the connection closes, so it stays open until the error has been printed.
            std::mem::forget(self.server.get_ref().try_clone());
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
fn parse_process_mapping(map: &str, ranks: u32) -> Option<Vec<u32>> {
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
        assert_eq!(parse_process_mapping("(vector,(0,2,2))", 4), Some(vec![0, 0, 1, 1]));
        assert_eq!(parse_process_mapping("(vector,(0,2,1))", 5), Some(vec![0, 1, 0, 1, 0]));
        assert_eq!(parse_process_mapping("(vector,(0,1,2),(1,1,1))", 3), Some(vec![0, 0, 1]));
        for bad in ["", "(vector,)", "(vector,(0,2))", "(vector,(0,0,0))", "(vector,(0,x,1))"] {
            assert_eq!(parse_process_mapping(bad, 2), None, "{bad}");
        }
    }
}

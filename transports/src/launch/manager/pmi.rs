//! A client of PMI-1, which MPICH's `mpiexec` (Hydra) and `srun --mpi=pmi2` both speak.

use super::{JobError, ProcessManager};
use crate::launch::environment::PmiServer;
use crate::launch::system;
use std::io::{BufRead, BufReader, Read, Write};
use std::mem::ManuallyDrop;
use std::net::TcpStream;
use std::os::{fd::OwnedFd, unix::net::UnixStream};

/// The longest line that a PMI server may send.
const LINE_BYTES_MAX: u64 = 1 << 16;

/// A connection to the launcher's PMI server.
pub(super) struct Pmi {
    /// Hydra kills the job as soon as this closes, so it stays open until the process has printed its error and exits.
    server: ManuallyDrop<BufReader<UnixStream>>,
    /// The name of the job's key-value space.
    space: String,
    rank: u32,
    size: u32,
}

impl Pmi {
    pub fn connect(server: PmiServer) -> Result<Pmi, JobError> {
        let new = |server, rank, size| Pmi {
            server: ManuallyDrop::new(BufReader::new(server)),
            space: String::new(),
            rank,
            size,
        };
        let mut pmi = match server {
            PmiServer::Inherited { rank, size } => {
                new(system::inherited_socket("PMI_FD")?.expect("the variable has been seen"), rank, size)
            }
            PmiServer::Listening { address, id } => {
                let unreachable = format!("cannot reach the PMI server at {address}");
                let stream =
                    TcpStream::connect(&address).map_err(|error| JobError::system(&unreachable, error))?;
                let mut pmi = new(OwnedFd::from(stream).into(), id, 0);
                pmi.request(&format!("cmd=initack pmiid={id}"))?;
                (pmi.size, pmi.rank, _) = (pmi.setting("size")?, pmi.setting("rank")?, pmi.setting("debug")?);
                pmi
            }
        };
        pmi.request("cmd=init pmi_version=1 pmi_subversion=1")?;
        pmi.space = field(&pmi.request("cmd=get_my_kvsname")?, "kvsname").unwrap_or_default().into();
        Ok(pmi)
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
        let read = (&mut *self.server).take(LINE_BYTES_MAX).read_line(&mut line);
        read.map(|_| line).map_err(|error| JobError::system("cannot reach the PMI server", error))
    }
}

impl ProcessManager for Pmi {
    fn rank(&self) -> u32 {
        self.rank
    }

    fn size(&self) -> u32 {
        self.size
    }

    fn put(&mut self, key: &str, value: &str) -> Result<(), JobError> {
        self.request(&format!("cmd=put kvsname={} key={key} value={value}", self.space)).map(drop)
    }

    /// All processes share one space of keys, so the owner does not matter.
    fn get(&mut self, _owner: u32, key: &str) -> Result<String, JobError> {
        let answer = self.request(&format!("cmd=get kvsname={} key={key}", self.space))?;
        Ok(field(&answer, "value").unwrap_or_default().into())
    }

    fn barrier(&mut self) -> Result<(), JobError> {
        self.request("cmd=barrier_in").map(drop)
    }

    fn machines(&mut self) -> Option<Vec<u32>> {
        parse_process_mapping(&self.get(0, "PMI_process_mapping").ok()?, self.size)
    }

    fn finalize(&mut self) {
        let _ = self.request("cmd=finalize");
    }
}

fn field<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    line.split_whitespace().find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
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

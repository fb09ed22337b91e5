//! Turns the ranks' raw logs into one trace.

mod calls;
mod collectives;
mod scenario;

use crate::job_end::{LauncherEnd, RankEnds};
use crate::log::{self, Log, Op, Raw};
use crate::requests::Requests;
use crate::sites::{Located, LoggedFrame, Sites};
use rendez_model::{Comm, Event, FastMap, Group, InputError, RANKS_MAX, Rank, Site};
use rendez_traces::{Ending, Header, Origin, Record, TraceWriter};
use scenario::Scenario;
use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

/// The trace that is being written, and what its ranks share.
struct Conversion {
    out: TraceWriter,
    ranks: u32,
    start_ns: u64,
    sites: Sites,
    scenario: Scenario,
    /// A context is known by its source, and by how many were made from that before it: every member takes part in
    /// making each, so they all count alike.
    contexts: FastMap<(ContextSource, u32), Comm>,
    rank_ends: RankEnds,
    ending: Ending,
    caveats: BTreeSet<&'static str>,
}

/// What a context is made from.
#[derive(Clone, PartialEq, Eq, Hash)]
enum ContextSource {
    /// A communicator's groups, in ascending order.
    Groups(Vec<Vec<Rank>>),
    /// The communicator of a persistent collective. Members may start those in different orders, so each has a context
    /// of its own.
    Persistent(Comm),
}

/// A communicator, as one rank sees it.
struct Communicator {
    comm: Comm,
    /// The job's rank for each rank that a call can name: the remote group, if it is an intercommunicator.
    peers: Vec<Rank>,
    /// Both groups, if it has two.
    members: Group,
    inter: bool,
}

/// Converts one rank's log.
struct RankConverter<'a> {
    conversion: &'a mut Conversion,
    log: Log,
    rank: Rank,
    sites: FastMap<u32, Site>,
    communicators: FastMap<i32, Communicator>,
    /// How many contexts it has made from each source.
    made: FastMap<ContextSource, u32>,
    last_site: Option<Site>,
    requests: Requests,
    /// The value of the next message sent.
    value: i64,
}

/// Writes the logs at `paths`, which are in `folder`, as a trace of the command `source`.
pub(crate) fn gather(
    folder: &Path,
    paths: &[PathBuf],
    source: &str,
    launcher: Option<LauncherEnd>,
    create: impl FnOnce(&Header) -> Result<TraceWriter, InputError>,
) -> Result<File, InputError> {
    let unreadable = |path: &Path, error| InputError::new(format!("cannot read {}: {error}", path.display()));
    // A large job has more logs than a process may have open, so each is opened twice.
    let logs = || paths.iter().filter_map(|path| Some((path, Log::open(path).transpose()?)));
    let (mut first, mut start_ns) = (None, u64::MAX);
    let mut scenario = Scenario::default();
    for (path, log) in logs() {
        let mut log = log.map_err(|error| unreadable(path, error))?;
        if log.rank == 0 {
            scenario.read_description(&mut log).map_err(|error| unreadable(path, error))?;
        }
        start_ns = start_ns.min(log.start_ns);
        let (ranks, _) = first.get_or_insert((log.ranks, log.library));
        if log.ranks != *ranks || log.rank >= log.ranks || log.ranks > RANKS_MAX.into() {
            return Err(InputError::new(format!(
                "the logs in {} are not those of one job",
                folder.display()
            )));
        }
    }
    let (ranks, library) = first.ok_or_else(|| {
        let help =
            "the program must be linked dynamically to MPI, and every host must see the trace's folder";
        InputError::new("no rank was recorded: none got through MPI_Init with the recorder loaded")
            .with_help(help)
    })?;
    let header = scenario.describe(Header::new(Origin::Record, source, ranks as u32));
    let mut conversion = Conversion {
        out: create(&Header { carrier: library_name(&library), ..header })?,
        ranks: ranks as u32,
        start_ns,
        sites: Sites::default(),
        scenario,
        contexts: FastMap::default(),
        rank_ends: RankEnds::default(),
        ending: Ending::default(),
        caveats: BTreeSet::new(),
    };
    let mut absent = ranks;
    for (path, log) in logs() {
        log.and_then(|log| RankConverter::new(&mut conversion, log).run())
            .map_err(|error| unreadable(path, error))?;
        absent = absent.saturating_sub(1);
    }
    conversion.ending.holes |= absent > 0;
    conversion
        .ending
        .caveats
        .extend((absent > 0).then(|| format!("{absent} of the {ranks} ranks left no log")));
    conversion.ending.caveats.extend(conversion.caveats.into_iter().map(String::from));
    conversion.ending.violation = conversion.scenario.violation.map(|(_, violation)| violation);
    conversion.rank_ends.conclude(conversion.ranks, launcher, &mut conversion.ending);
    for Located { site, location, stack } in conversion.sites.locate() {
        let statement = conversion.scenario.locations.remove(&site);
        if statement.is_none() && !stack.is_empty() {
            conversion.ending.stacks.insert(site.0, stack);
        }
        conversion.out.site(site, statement.unwrap_or(location));
    }
    conversion.out.finish(Some(conversion.ending))
}

/// "Open MPI v4.1.4" or "MPICH 4.0.2", from all that a library says of itself.
fn library_name(version: &str) -> String {
    let first = version.split([',', '\n']).next().unwrap_or_default();
    first.split_whitespace().filter(|&word| word != "Version:").collect::<Vec<_>>().join(" ")
}

impl<'a> RankConverter<'a> {
    fn new(conversion: &'a mut Conversion, log: Log) -> RankConverter<'a> {
        let (sites, communicators, made, requests) = Default::default();
        RankConverter {
            conversion,
            rank: Rank(log.rank as u32),
            log,
            sites,
            communicators,
            made,
            last_site: None,
            requests,
            value: 0,
        }
    }

    fn run(mut self) -> io::Result<()> {
        let mut finished = false;
        while let Some(raw) = self.log.take_if(|_| true)? {
            match raw.op {
                Op::Site => {
                    let (call, frames) = log::text(&raw.fields);
                    let site = self.site(call, LoggedFrame::all(frames));
                    self.sites.insert(raw.site, site);
                }
                Op::Members => _ = self.define(&raw),
                Op::Note => self.note(&raw),
                Op::Value => self.value = raw.field(0) as i64,
                _ => {
                    finished |= raw.op == Op::Finalize;
                    let made = self.log.take_if(|op| op == Op::Members)?;
                    let made = made.map(|made| self.define(&made));
                    let exit = self.log.take_if(|op| op == Op::Return)?;
                    self.call(&raw, made, exit.as_ref())?;
                }
            }
        }
        self.conversion.rank_ends.finalized += u32::from(finished);
        if let Some(status) = self.log.exit_status {
            self.conversion.rank_ends.exited(self.rank, self.log.alive_ns, self.last_site, status);
        }
        self.conversion.ending.waits_guessed |= self.requests.guessed;
        let caveats = [
            (self.log.full, "a rank ran out of disk space, and its later calls are missing"),
            (
                self.log.lost > 0,
                "a rank's threads were in MPI at the same time, and the overlapping calls are missing",
            ),
            (
                self.requests.guessed,
                "the library gave several sends one handle, so a wait may be put down to the wrong one",
            ),
        ];
        self.conversion
            .caveats
            .extend(caveats.into_iter().filter_map(|(applies, caveat)| applies.then_some(caveat)));
        let holes = self.log.full || self.log.lost > 0;
        self.conversion.ending.holes |= holes;
        // A log with holes cannot show that its rank was stuck.
        if !finished && !holes {
            self.write(self.log.alive_ns, &Record::Gone);
        }
        Ok(())
    }

    /// Takes in a record of a communicator's members, and returns its handle.
    fn define(&mut self, raw: &Raw) -> i32 {
        let (handle, size) = log::pair(raw.field(0));
        match self.communicator(raw.rest(1), size as usize) {
            Some(communicator) => self.communicators.insert(handle, communicator),
            // One that reaches outside the job stays unknown, and its calls are unmodelled.
            None => self.communicators.remove(&handle),
        };
        handle
    }

    /// The next communicator with these members, of whom the first so many are its local group.
    fn communicator(&mut self, members: &[u64], local_size: usize) -> Option<Communicator> {
        let member = |&word: &u64| (word < self.conversion.ranks.into()).then_some(Rank(word as u32));
        let members = members.iter().map(member).collect::<Option<Vec<Rank>>>()?;
        let (local, remote) = members.split_at_checked(local_size).filter(|_| local_size > 0)?;
        let mut groups = vec![local.to_vec(), remote.to_vec()];
        groups.sort();
        let (members, inter) = (members.iter().copied().collect(), !remote.is_empty());
        let comm = self.next_context(ContextSource::Groups(groups), &members);
        Some(Communicator { comm, peers: if inter { remote } else { local }.into(), members, inter })
    }

    fn next_context(&mut self, source: ContextSource, members: &Group) -> Comm {
        let made = self.made.entry(source.clone()).or_default();
        let fresh = Comm(self.conversion.contexts.len() as u32);
        let comm =
            *self.conversion.contexts.entry((source, std::mem::replace(made, *made + 1))).or_insert(fresh);
        if comm == fresh && !(members.len() == self.conversion.ranks && members.is_ascending()) {
            self.conversion.out.members(comm, members.iter().collect());
        }
        comm
    }

    fn write(&mut self, at_ns: u64, record: &Record<'_>) {
        self.conversion.out.record(self.rank, at_ns.saturating_sub(self.conversion.start_ns), record);
    }

    fn event(&mut self, at_ns: u64, event: Event<'_>) {
        self.write(at_ns, &Record::Event(event));
    }
}

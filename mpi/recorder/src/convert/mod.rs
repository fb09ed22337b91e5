//! Turns the ranks' raw logs into one trace.

mod calls;
mod scenario;

use crate::log::{self, Log, Op, Raw};
use crate::requests::Requests;
use crate::sites::Sites;
use rendez_model::{Comm, Event, FastMap, InputError, RANKS_MAX, Rank, Site};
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
    /// A communicator is known by its groups, and by how many with those groups were made before it: every
    /// member takes part in making each, so they all count alike.
    contexts: FastMap<(Vec<Vec<Rank>>, u32), Comm>,
    ending: Ending,
    caveats: BTreeSet<&'static str>,
}

/// A communicator, as one rank sees it.
struct Communicator {
    comm: Comm,
    /// The job's rank for each rank that a call can name: the remote group, if it is an intercommunicator.
    peers: Vec<Rank>,
    inter: bool,
}

/// Converts one rank's log.
struct RankConverter<'a> {
    conversion: &'a mut Conversion,
    log: Log,
    rank: Rank,
    sites: FastMap<u32, Site>,
    communicators: FastMap<i32, Communicator>,
    /// How many communicators it has made with each pair of groups.
    made: FastMap<Vec<Vec<Rank>>, u32>,
    requests: Requests,
    /// The value of the next message sent.
    value: i64,
}

/// Writes the logs at `paths`, which are in `folder`, as a trace of the command `source`.
pub(crate) fn gather(
    folder: &Path,
    paths: &[PathBuf],
    source: &str,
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
    for (site, location) in conversion.sites.locate() {
        conversion.out.site(site, conversion.scenario.locations.remove(&site).unwrap_or(location));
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
            requests,
            value: 0,
        }
    }

    fn run(mut self) -> io::Result<()> {
        let mut finished = false;
        while let Some(raw) = self.log.take_if(|_| true)? {
            match raw.op {
                Op::Site => {
                    let (call, rest) = log::text(raw.rest(1));
                    let site = self.site(log::text(rest).0, raw.field(0), call);
                    self.sites.insert(raw.site, site);
                }
                Op::Members => self.define(&raw),
                Op::Note => self.note(&raw),
                Op::Value => self.value = raw.field(0) as i64,
                _ => {
                    finished |= raw.op == Op::Finalize;
                    let made = self.log.take_if(|op| op == Op::Members)?;
                    let exit = self.log.take_if(|op| op == Op::Return)?;
                    self.call(&raw, exit.as_ref())?;
                    made.inspect(|made| self.define(made));
                }
            }
        }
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

    fn define(&mut self, raw: &Raw) {
        let (handle, size) = log::pair(raw.field(0));
        self.communicators.remove(&handle);
        let member = |&word: &u64| (word < self.conversion.ranks.into()).then_some(Rank(word as u32));
        // One that reaches outside the job stays unknown, and its calls are unmodelled.
        let Some(members) = raw.rest(1).iter().map(member).collect::<Option<Vec<Rank>>>() else { return };
        let Some((local @ [_, ..], remote)) = members.split_at_checked(size as usize) else { return };
        let mut groups = vec![local.to_vec(), remote.to_vec()];
        groups.sort();
        let made = self.made.entry(groups.clone()).or_default();
        let fresh = Comm(self.conversion.contexts.len() as u32);
        let comm =
            *self.conversion.contexts.entry((groups, std::mem::replace(made, *made + 1))).or_insert(fresh);
        if comm == fresh && !members.iter().copied().eq((0..self.conversion.ranks).map(Rank)) {
            self.conversion.out.members(comm, members.clone());
        }
        let inter = !remote.is_empty();
        self.communicators
            .insert(handle, Communicator { comm, peers: if inter { remote } else { local }.into(), inter });
    }

    fn write(&mut self, at_ns: u64, record: &Record<'_>) {
        self.conversion.out.record(self.rank, at_ns.saturating_sub(self.conversion.start_ns), record);
    }

    fn event(&mut self, at_ns: u64, event: Event<'_>) {
        self.write(at_ns, &Record::Event(event));
    }
}

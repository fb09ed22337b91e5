//! Opens a trace in either form.

use super::block::{Frame, LINES, MAGIC, PAYLOAD_BYTES_MAX, STEPS};
use super::cursor::{Cursor, Extent, Steps, TraceFile};
use super::version_1::{CollectiveLine, migrate_ending};
use super::{Ending, Entry, Header, Line, TraceWriter, VERSION};
use crate::line_feeds::LineFeeds;
use rendez_model::{Comm, FastMap, Group, InputError, Location, RANKS_MAX, Rank, Site};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
/// How far into a file its form must show.
const START_BYTES: u64 = 64;

/// A job of more ranks than this must have a byte of trace for each, so that a few bytes cannot ask for
/// gigabytes.
const RANKS_IN_ANY_FILE: u64 = 4096;

/// An open trace. Its records stay in the file until a [`Cursor`] reads them.
#[derive(Clone, Debug)]
pub struct Trace {
    store: Arc<TraceFile>,
    metadata: Arc<Metadata>,
}

#[derive(Debug)]
struct Metadata {
    version: u32,
    header: Header,
    sites: BTreeMap<Site, Location>,
    members: BTreeMap<Comm, Group>,
    world: Group,
    ending: Option<Ending>,
}

impl Trace {
    /// The site of the `Finish` that stands in for whatever a rank did after its trace ends.
    pub const END: Site = Site(u32::MAX);

    /// Whether a file starts as a trace does.
    pub fn is_at(path: &Path) -> bool {
        let start = path.is_file().then(|| File::open(path).ok()).flatten().map(|file| first_bytes(&file));
        start.is_some_and(|start| start.starts_with(MAGIC) || is_json(&start))
    }

    /// Opens a trace and verifies its checksums. One that was cut short opens up to the cut.
    pub fn open(path: &Path) -> Result<Trace, InputError> {
        let name = path.display().to_string();
        let file =
            File::open(path).map_err(|error| InputError::new(format!("cannot read {name}: {error}")))?;
        match is_json(&first_bytes(&file)) {
            true => Trace::of(from_json(&file, &name)?, name),
            false => Trace::of(file, name),
        }
    }

    /// Opens the binary form in a file that errors are to call `name`.
    pub fn of(file: File, name: String) -> Result<Trace, InputError> {
        let (metadata, streams) = scan(&file).map_err(|fault| InputError::new(format!("{name} {fault}")))?;
        let store =
            TraceFile { name, file, version: metadata.version, ranks: metadata.header.ranks, streams };
        Ok(Trace { store: Arc::new(store), metadata: Arc::new(metadata) })
    }

    /// The file's name.
    pub fn name(&self) -> &str {
        &self.store.name
    }

    /// What was known at the start.
    pub fn header(&self) -> &Header {
        &self.metadata.header
    }

    /// `None` if the file was cut short.
    pub fn ending(&self) -> Option<&Ending> {
        self.metadata.ending.as_ref()
    }

    /// What it lacks, as sentences.
    pub fn gaps(&self) -> Vec<String> {
        let Some(ending) = self.ending() else {
            return vec!["the file was cut short, and is read up to the cut".into()];
        };
        let calls: Vec<String> =
            ending.unmodelled.iter().map(|(name, count)| format!("{name} ×{count}")).collect();
        let unmodelled =
            (!calls.is_empty()).then(|| format!("not modelled, and so left out: {}", calls.join(", ")));
        unmodelled.into_iter().chain(ending.caveats.iter().cloned()).collect()
    }

    /// Who is in a communicator: everybody, unless the trace lists its members.
    pub fn group(&self, comm: Comm) -> &Group {
        self.metadata.members.get(&comm).unwrap_or(&self.metadata.world)
    }

    /// Every communicator whose members the trace lists.
    pub fn communicators(&self) -> impl Iterator<Item = (Comm, &Group)> {
        self.metadata.members.iter().map(|(&comm, members)| (comm, members))
    }

    /// Where a call was made. The line is 0 if it is not known.
    pub fn locate(&self, site: Site) -> Location {
        self.metadata.sites.get(&site).cloned().unwrap_or_else(|| {
            let text = if site == Trace::END { "the end of the trace" } else { "an unknown call" };
            Location { file: self.name().into(), line: 0, column: 0, text: text.into() }
        })
    }

    /// The program's frames at a site, innermost first. There are none if they are not known.
    pub fn stack(&self, site: Site) -> &[rendez_model::Frame] {
        self.ending().and_then(|ending| ending.stacks.get(&site.0)).map_or(&[], Vec::as_slice)
    }

    /// A rank's role.
    pub fn role(&self, rank: Rank) -> Option<&str> {
        let roles = &self.header().roles;
        let (ranks, role) = roles.get(roles.partition_point(|(ranks, _)| ranks.end <= rank.0))?;
        ranks.contains(&rank.0).then_some(role)
    }

    /// One rank's records, from its first.
    pub fn cursor(&self, rank: Rank) -> Cursor {
        Cursor::new(self.store.clone(), rank.0)
    }

    /// Whether every rank's records go as far as the end of its program.
    pub fn is_whole(&self) -> Result<bool, InputError> {
        (0..self.header().ranks)
            .try_fold(true, |whole, rank| Ok(whole && self.cursor(Rank(rank)).finishes()?))
    }

    /// The schedule, if the trace has one.
    pub fn steps(&self) -> Option<Steps> {
        self.store.streams.contains_key(&STEPS).then(|| Steps(Cursor::new(self.store.clone(), STEPS)))
    }

    /// Visits all ranks' records in the order of time.
    pub fn each(&self, mut visit: impl FnMut(Rank, &Entry)) -> Result<(), InputError> {
        let mut cursors: Vec<_> =
            (0..self.header().ranks).map(|rank| (self.cursor(Rank(rank)), None)).collect();
        let mut due: BinaryHeap<_> = (0..self.header().ranks).map(|rank| Reverse((0, rank))).collect();
        while let Some(mut first) = due.peek_mut() {
            let Reverse((_, rank)) = *first;
            let (cursor, held) = &mut cursors[rank as usize];
            held.iter().for_each(|entry| visit(Rank(rank), entry));
            *held = cursor.read()?;
            match held {
                Some(entry) => *first = Reverse((entry.at_ns, rank)),
                None => _ = std::collections::binary_heap::PeekMut::pop(first),
            }
        }
        Ok(())
    }

    /// Fails if writing to `path` would destroy this trace's own file.
    pub fn refuse_overwriting(&self, path: &Path) -> Result<(), InputError> {
        let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
        match identity(path).is_some_and(|file| Some(file) == identity(self.name().as_ref())) {
            true => Err(InputError::new(format!("{} is the input, so it is not written", path.display()))),
            false => Ok(()),
        }
    }

    /// Writes it all again, in the form that the name asks for.
    pub fn save(&self, path: &Path) -> Result<(), InputError> {
        self.refuse_overwriting(path)?;
        let mut out = TraceWriter::create(path, self.header())?;
        self.metadata.sites.iter().for_each(|(&site, location)| out.site(site, location.clone()));
        self.communicators().for_each(|(comm, members)| out.members(comm, members.iter().collect()));
        self.each(|rank, entry| out.record(rank, entry.at_ns, &entry.record))?;
        self.steps().into_iter().flatten().try_for_each(|step| step.map(|step| out.step(&step)))?;
        out.finish(self.ending().cloned()).map(drop)
    }
}

fn first_bytes(mut file: &File) -> Vec<u8> {
    let mut start = Vec::new();
    // A file that cannot be read is no trace, and whoever opens it next says why.
    let _ = file.take(START_BYTES).read_to_end(&mut start).and_then(|_| file.rewind());
    start
}

fn is_json(start: &[u8]) -> bool {
    let object = start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(start).trim_ascii_start().strip_prefix(b"{");
    object.is_some_and(|keys| keys.trim_ascii_start().starts_with(b"\"rendez_trace\""))
}

/// The errors here and below complete a sentence that starts with the file's name.
fn require_known_version(version: u32) -> Result<u32, String> {
    match version {
        1..=VERSION => Ok(version),
        0 => Err("is damaged: its version is 0".into()),
        _ => Err(format!(
            "is a trace of version {version}, and this release reads up to {VERSION}; use a newer Rendez"
        )),
    }
}

fn require_plausible_header(header: &Header, file_bytes: u64) -> Result<(), String> {
    match header.ranks {
        1..=RANKS_MAX if u64::from(header.ranks) <= file_bytes.max(RANKS_IN_ANY_FILE) => Ok(()),
        ranks => Err(format!("is damaged or cut short: it claims {ranks} ranks in {file_bytes} bytes")),
    }
}

fn scan(mut file: &File) -> Result<(Metadata, FastMap<u32, Vec<Extent>>), String> {
    let unreadable = |error: std::io::Error| format!("cannot be read: {error}");
    let file_bytes = file.rewind().and_then(|()| file.metadata()).map_err(unreadable)?.len();
    if file_bytes == 0 {
        return Err("is empty".into());
    }
    let mut input = BufReader::with_capacity(1 << 16, file);
    let mut start = Vec::new();
    input.by_ref().take(12).read_to_end(&mut start).map_err(unreadable)?;
    let version = match start.strip_prefix(MAGIC).map(<[u8; 4]>::try_from) {
        Some(Ok(version)) => require_known_version(u32::from_le_bytes(version))?,
        _ if !MAGIC.starts_with(&start[..start.len().min(MAGIC.len())]) => {
            return Err("is not a trace".into());
        }
        _ => VERSION,
    };
    let (mut metadata, mut streams) = (None::<Metadata>, FastMap::<u32, Vec<Extent>>::default());
    let (mut at, mut payload) = (start.len() as u64, Vec::new());
    while at + Frame::BYTES as u64 <= file_bytes {
        let damaged = move |how: &str| format!("is damaged at byte {at}: {how}");
        let mut bytes = [0; Frame::BYTES];
        input.read_exact(&mut bytes).map_err(unreadable)?;
        let frame = Frame::parse(&bytes).ok_or_else(|| damaged("a block's frame fails its checksum"))?;
        let extent = Extent { offset: at + Frame::BYTES as u64, len: frame.len };
        at = extent.offset + u64::from(frame.len);
        if at > file_bytes {
            break;
        }
        payload.resize(frame.len as usize, 0);
        input.read_exact(&mut payload).map_err(unreadable)?;
        if crc32fast::hash(&payload) != frame.checksum {
            return Err(damaged("a block fails its checksum"));
        }
        let line = (frame.stream == LINES).then(|| serde_json::from_slice(&payload)).transpose();
        match (line.map_err(|error| damaged(&error.to_string()))?, &mut metadata) {
            (Some(Line::Header(header)), None) => {
                require_plausible_header(&header, file_bytes)?;
                let (world, (sites, members, ending)) = (Group::world(header.ranks), Default::default());
                metadata = Some(Metadata { version, header, sites, members, world, ending });
            }
            (Some(line), Some(metadata)) => metadata.add(line).map_err(damaged)?,
            (None, Some(metadata)) if frame.stream == STEPS || frame.stream < metadata.header.ranks => {
                streams.entry(frame.stream).or_default().push(extent);
            }
            _ => return Err(damaged("a block is out of place")),
        }
    }
    Ok((metadata.ok_or("was cut short before the end of its header")?, streams))
}

impl Metadata {
    fn add(&mut self, line: Line<'_>) -> Result<(), &'static str> {
        let in_job = |rank: &Rank| rank.0 < self.header.ranks;
        match line {
            Line::Site(site, location) => _ = self.sites.insert(site, location),
            Line::Members(comm, members) => {
                let group = members.iter().all(in_job).then(|| Group::from_iter(members));
                let group = group.filter(|group| group.is_within(self.header.ranks));
                self.members.insert(
                    comm,
                    group.ok_or("a communicator is empty, or has a member twice or outside the job")?,
                );
            }
            Line::End(ending) if self.version == 1 => self.ending = Some(migrate_ending(ending)),
            Line::End(ending) => self.ending = Some(ending),
            _ => return Err("a block is out of place"),
        }
        Ok(())
    }
}

/// Copies the JSON Lines form into a temporary file in the binary form.
fn from_json(file: &File, name: &str) -> Result<File, InputError> {
    let file_bytes = file.metadata().map_or(0, |metadata| metadata.len());
    let (mut input, mut text) = (BufReader::new(LineFeeds::new(file)), Vec::new());
    let (mut out, mut ending) = (None::<(TraceWriter, u32)>, None);
    let mut version = VERSION;
    for number in 1.. {
        let fault = |how: &str| InputError::new(format!("{name}:{number}: {how}"));
        text.clear();
        let read = input.by_ref().take(PAYLOAD_BYTES_MAX.into()).read_until(b'\n', &mut text);
        read.map_err(|error| fault(&error.to_string()))?;
        let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&text);
        let migrated = out.as_ref().filter(|_| version == 1).and_then(|&(_, ranks)| {
            let CollectiveLine::Entry { rank, at_ns, record } = serde_json::from_slice(text).ok()?;
            Some(Line::Entry { rank, at_ns, record: record.migrate(ranks) })
        });
        let line = match migrated.map_or_else(|| serde_json::from_slice(text), Ok) {
            Ok(line) => line,
            Err(_) if !text.ends_with(b"\n") && text.len() < PAYLOAD_BYTES_MAX as usize => break,
            Err(_) if text.trim_ascii().is_empty() => continue,
            Err(error) => return Err(fault(&error.to_string().replace(" at line 1 ", " at "))),
        };
        let whole = |how: String| InputError::new(format!("{name} {how}"));
        match (line, &mut out) {
            (Line::RendezTrace(stated), None) => version = require_known_version(stated).map_err(whole)?,
            (Line::Header(header), None) => {
                require_plausible_header(&header, file_bytes).map_err(whole)?;
                out = Some((TraceWriter::temporary(&header)?, header.ranks));
            }
            (Line::Site(site, location), Some((out, _))) => out.site(site, location),
            (Line::Members(comm, members), Some((out, _))) => out.members(comm, members),
            (Line::Entry { rank, at_ns, record }, Some((out, ranks))) if rank.0 < *ranks => {
                out.record(rank, at_ns, &record);
            }
            (Line::Entry { rank, .. }, Some(_)) => return Err(fault(&format!("there is no rank {rank}"))),
            (Line::Step(step), Some((out, _))) => out.step(&step),
            (Line::End(end), Some(_)) => ending = Some(if version == 1 { migrate_ending(end) } else { end }),
            _ => return Err(fault("the version comes first, then the header, and each only once")),
        }
    }
    let (out, _) =
        out.ok_or_else(|| InputError::new(format!("{name} was cut short before the end of its header")))?;
    out.finish(ending)
}

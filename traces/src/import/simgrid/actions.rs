//! SimGrid's time-independent traces: a line for each action, which starts with its rank.

use super::Draft;
use crate::{Gathering, Header, Origin, Record, Shape};
use rendez_model::{
    Call, Comm, Event, FastMap, InputError, MESSAGE_BYTES_MAX, Mode, Operation, Pattern, Quorum, RANKS_MAX,
    REQUESTS_MAX, Rank, RecvCall, Request, SendCall, Site, Slots, Source, Tag,
};
use smallvec::SmallVec;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

/// Written for a wildcard source, and for a send to `MPI_PROC_NULL`.
const NO_RANK: i64 = -333;
const ANY_TAG: i64 = -444;
/// The trace does not say how fast its hosts were, so they do 10⁹ operations a second.
const FLOP_NS: f64 = 1.0;
/// Room for an `alltoallv` over the most ranks.
const LINE_BYTES_MAX: u64 = 32 << 20;
/// Whole lines are read, this much at once.
const BATCH_BYTES: u64 = 32 << 10;
/// The sizes of SimGrid's datatypes, by their numbers.
const TYPE_BYTES: [u8; 51] = [
    8, 4, 1, 2, 8, 4, 1, 8, 1, 1, 2, 4, 8, 8, 16, 4, 1, 1, 2, 4, 8, 1, 2, 4, 8, 8, 16, 32, 8, 8, 8, 16, 16,
    8, 8, 8, 16, 16, 4, 4, 8, 16, 8, 16, 32, 1, 2, 4, 8, 16, 32,
];
const PACKED: i64 = 57;

/// Visits each line that is neither blank nor a comment, until `visit` says to stop or finds fault with one.
fn each_line(path: &Path, mut visit: impl FnMut(&str) -> Result<bool, String>) -> Result<(), InputError> {
    let file = File::open(path)
        .map_err(|error| InputError::new(format!("cannot read {}: {error}", path.display())))?;
    let (mut input, mut lines, mut number) = (BufReader::new(file), Vec::new(), 1u64);
    let fault = |number: u64, how: &str| InputError::new(format!("{}:{number}: {how}", path.display()));
    loop {
        lines.clear();
        let read = input.by_ref().take(BATCH_BYTES).read_to_end(&mut lines);
        let read = read.and_then(|_| input.by_ref().take(LINE_BYTES_MAX).read_until(b'\n', &mut lines));
        read.map_err(|error| fault(number, &error.to_string()))?;
        if lines.is_empty() {
            return Ok(());
        }
        // A byte that is not UTF-8 spoils only its own word.
        let lines = str::from_utf8(&lines).map_or_else(|_| String::from_utf8_lossy(&lines), Cow::Borrowed);
        for line in lines.split_terminator('\n') {
            let text = line.strip_prefix('\u{feff}').unwrap_or(line).trim_ascii();
            if !text.is_empty()
                && !text.starts_with('#')
                && !visit(text).map_err(|how| fault(number, &how))?
            {
                return Ok(());
            }
            number += 1;
        }
    }
}

fn first_line(path: &Path) -> Option<String> {
    let mut first = None;
    path.is_file().then(|| each_line(path, |line| Ok(first.replace(line.into()).is_some())));
    first
}

fn has_actions(path: &Path) -> bool {
    let line = first_line(path).unwrap_or_default();
    line.split_once([' ', '\t'])
        .is_some_and(|(rank, rest)| rank.parse::<u32>().is_ok() && rest.trim_start().starts_with("init"))
}

/// An index names its files from wherever `smpirun` was started, and may since have been moved with them.
fn beside(index: &Path, name: &str) -> PathBuf {
    let (folder, name) = (index.parent().unwrap_or(Path::new("")), Path::new(name));
    let tail = name.iter().skip(name.iter().count().saturating_sub(2)).collect::<PathBuf>();
    [folder.join(name), folder.join(tail)].into_iter().find(|path| path.is_file()).unwrap_or(name.into())
}

pub(super) fn is_at(path: &Path) -> bool {
    has_actions(path) || first_line(path).is_some_and(|name| has_actions(&beside(path, &name)))
}

pub(super) fn import(path: &Path) -> Result<Draft, InputError> {
    let mut files = Vec::new();
    if has_actions(path) {
        files.push(path.into());
    } else {
        each_line(path, |name| {
            files.push(beside(path, name));
            Ok(true)
        })?;
    }
    let mut ranks = files.len();
    if let [only] = &files[..] {
        ranks = 0;
        each_line(only, |line| {
            ranks += usize::from(line.split_ascii_whitespace().nth(1) == Some("init"));
            Ok(true)
        })?;
    }
    if !(1..=RANKS_MAX as usize).contains(&ranks) {
        return Err(InputError::new(format!(
            "{} has {ranks} ranks, and must have 1 to {RANKS_MAX}",
            path.display()
        )));
    }
    let header = Header {
        carrier: "SimGrid".into(),
        ..Header::new(Origin::Simgrid, path.display().to_string(), ranks as u32)
    };
    let mut importer = Importer {
        draft: Draft::new(&header)?,
        ranks: (0..ranks).map(|_| Member::default()).collect(),
        sites: FastMap::default(),
    };
    for file in &files {
        each_line(file, |line| importer.line(line).map(|()| true))?;
    }
    Ok(importer.draft)
}

#[derive(Default)]
struct Member {
    numbers: Slots<()>,
    /// The open requests, by source, destination, tag and age: all that a `wait` says of one.
    open: BTreeMap<([i64; 3], u64), Request>,
    /// Those that have started since the last `wait`, and are not filed yet. A `waitall` needs no filing.
    fresh: Vec<(([i64; 3], u64), Request)>,
    started: u64,
    /// The size of the datatype that an action leaves out.
    unit_bytes: u64,
}

struct Importer {
    draft: Draft,
    ranks: Vec<Member>,
    sites: FastMap<u64, Site>,
}

/// One line.
struct Action<'a> {
    rank: Rank,
    name: &'a str,
    site: Site,
    words: SmallVec<[&'a str; 6]>,
}

impl Action<'_> {
    #[inline(always)]
    fn word(&self, at: usize) -> Result<&str, String> {
        self.words
            .get(at)
            .copied()
            .ok_or_else(|| format!("`{}` needs at least {} numbers", self.name, at + 1))
    }

    #[inline(always)]
    fn integer(&self, at: usize) -> Result<i64, String> {
        self.word(at)?.parse().map_err(|_| format!("`{}` is not a whole number", self.words[at]))
    }

    /// Counts and amounts of work may be written as `1e6`.
    fn amount(&self, at: usize) -> Result<f64, String> {
        let word = self.word(at)?;
        let amount = word
            .parse::<u32>()
            .map(f64::from)
            .or_else(|_| word.parse())
            .ok()
            .filter(|amount: &f64| amount.is_finite() && *amount >= 0.0);
        amount.ok_or_else(|| format!("`{}` is not an amount", self.words[at]))
    }

    /// The tag at a place, whose number has been read.
    #[inline]
    fn tag(&self, at: usize, number: i64) -> Result<Tag, String> {
        let tag = u32::try_from(number).ok().filter(|&tag| tag <= Tag::MAX.0);
        tag.map(Tag).ok_or_else(|| format!("`{}` is not a tag", self.words[at]))
    }
}

impl Importer {
    fn line(&mut self, line: &str) -> Result<(), String> {
        let mut words = line.split_ascii_whitespace();
        let (rank, name) = words.next().zip(words.next()).ok_or("expected a rank and an action")?;
        let rank = self.rank(rank.parse().map_err(|_| format!("`{rank}` is not a rank"))?)?;
        let mut action = Action { rank, name, site: self.site(name), words: SmallVec::new() };
        words.for_each(|word| action.words.push(word));
        match name {
            "init" => self.ranks[rank.index()].unit_bytes = if action.words.is_empty() { 1 } else { 8 },
            "compute" => self.call(&action, Call::Compute((action.amount(0)? * FLOP_NS) as u64)),
            "sleep" => self.call(&action, Call::Compute((action.amount(0)? * 1e9) as u64)),
            "send" | "isend" | "recv" | "irecv" | "Ssend" | "ISsend" | "bsend" | "ibsend" => {
                self.message(&action)?
            }
            "sendRecv" => self.exchange(&action)?,
            "wait" => {
                let key = [action.integer(0)?, action.integer(1)?, action.integer(2)?];
                let Member { open, fresh, .. } = &mut self.ranks[rank.index()];
                open.extend(fresh.drain(..));
                let oldest = open.range((key, 0)..=(key, u64::MAX)).next().map(|(&key, _)| key);
                let request = oldest.and_then(|key| open.remove(&key));
                self.wait(&action, request.as_slice());
            }
            "waitall" | "finalize" => {
                let Member { open, fresh, .. } = &mut self.ranks[rank.index()];
                let open = std::mem::take(open).into_iter().chain(fresh.drain(..));
                let open: SmallVec<[Request; 16]> = open.map(|(_, request)| request).collect();
                if action.integer(0).is_ok_and(|listed| listed < open.len() as i64) {
                    self.draft
                        .caveat("a waitall does not name its requests, so it waits for all that are open");
                }
                self.wait(&action, &open);
                if name == "finalize" {
                    self.call(&action, Call::Finish);
                }
            }
            "comm_size" | "location" => {}
            _ => self.collective(&action)?,
        }
        Ok(())
    }

    /// As [`Draft::site`]. A name that is short enough is found as one number.
    #[inline]
    fn site(&mut self, name: &str) -> Site {
        if name.len() >= size_of::<u64>() {
            return self.draft.site(name);
        }
        let key = name.bytes().fold(1, |key, byte| key << 8 | u64::from(byte));
        *self.sites.entry(key).or_insert_with(|| self.draft.site(name))
    }

    #[inline]
    fn rank(&self, number: i64) -> Result<Rank, String> {
        let rank = usize::try_from(number).ok().filter(|&rank| rank < self.ranks.len());
        rank.map(|rank| Rank(rank as u32))
            .ok_or_else(|| format!("there is no rank {number} among {}", self.ranks.len()))
    }

    #[inline]
    fn peer(&self, number: i64) -> Result<Option<Rank>, String> {
        Some(number).filter(|&peer| peer != NO_RANK).map(|peer| self.rank(peer)).transpose()
    }

    /// The bytes in the count at one place, of the datatype at another.
    fn size(&mut self, action: &Action<'_>, count: usize, datatype: usize) -> Result<u64, String> {
        let each = match action.words.get(datatype).map(|_| action.integer(datatype)).transpose()? {
            None => self.ranks[action.rank.index()].unit_bytes,
            Some(PACKED) => 1,
            Some(number) => TYPE_BYTES.get(number as usize).map_or(0, |&bytes| bytes.into()),
        };
        if each == 0 {
            self.draft
                .caveat("a derived datatype's size is not kept, so each of its elements counts as a byte");
        }
        let size = (action.amount(count)? as u64).saturating_mul(each.max(1));
        if size <= MESSAGE_BYTES_MAX {
            Ok(size)
        } else {
            Err(format!("a message of {size} bytes is too large"))
        }
    }

    #[inline(always)]
    fn call(&mut self, action: &Action<'_>, call: Call<'_>) {
        self.draft.out.record(action.rank, 0, &Record::Event(Event::Called(call, action.site)));
    }

    fn open(&mut self, rank: Rank) -> Result<Request, String> {
        let request =
            Some(self.ranks[rank.index()].numbers.insert(())).filter(|&number| number < REQUESTS_MAX);
        request.map(Request).ok_or_else(|| format!("more than {REQUESTS_MAX} requests are open"))
    }

    fn close(&mut self, rank: Rank, requests: &[Request]) {
        requests.iter().for_each(|request| _ = self.ranks[rank.index()].numbers.remove(request.0));
    }

    fn wait(&mut self, action: &Action<'_>, requests: &[Request]) {
        if !requests.is_empty() {
            self.call(action, Call::Wait { requests: requests.into(), quorum: Quorum::All, blocking: true });
            self.close(action.rank, requests);
        }
    }

    fn message(&mut self, action: &Action<'_>) -> Result<(), String> {
        let (own, other, label) = (action.rank.0.into(), action.integer(0)?, action.integer(1)?);
        let (peer, request) = (self.peer(other)?, self.open(action.rank)?);
        let (operation, key) = if action.name.ends_with("recv") {
            let tag = (label != ANY_TAG).then(|| action.tag(1, label)).transpose()?;
            (Operation::Recv(receive(request, peer, tag)), [other, own, label])
        } else {
            let mode = match action.name {
                "Ssend" | "ISsend" => Mode::Synchronous,
                "bsend" | "ibsend" => Mode::Buffered,
                _ => Mode::Standard,
            };
            let (tag, size) = (action.tag(1, label)?, self.size(action, 2, 3)?);
            (
                Operation::Send(SendCall { request, mode, to: peer, tag, size, ..SendCall::default() }),
                [own, other, label],
            )
        };
        if action.name.starts_with(['i', 'I']) {
            let member = &mut self.ranks[action.rank.index()];
            member.started += 1;
            member.fresh.push(((key, member.started), request));
            self.call(action, Call::Start(operation));
        } else {
            self.call(action, Call::Block(operation));
            self.close(action.rank, &[request]);
        }
        Ok(())
    }

    fn exchange(&mut self, action: &Action<'_>) -> Result<(), String> {
        self.draft.caveat("a sendRecv keeps no tags, so it has tag 0");
        let requests = [self.open(action.rank)?, self.open(action.rank)?];
        let (to, size) = (self.peer(action.integer(1)?)?, self.size(action, 0, 4)?);
        let send = SendCall { request: requests[0], to, size, ..SendCall::default() };
        self.call(
            action,
            Call::SendRecv(send, receive(requests[1], self.peer(action.integer(3)?)?, Some(Tag(0)))),
        );
        self.close(action.rank, &requests);
        Ok(())
    }

    fn collective(&mut self, action: &Action<'_>) -> Result<(), String> {
        let n = self.ranks.len();
        // The places of the counts that this rank sends, of the root, and of their datatype.
        let (shape, counts, root, datatype) = match action.name {
            "barrier" => (Shape::Barrier, 0..0, None, 0),
            "bcast" => (Shape::Bcast, 0..1, Some(1), 2),
            "reduce" => (Shape::Reduce, 0..1, Some(2), 3),
            "allreduce" => (Shape::Allreduce, 0..1, None, 2),
            "scan" | "exscan" => (Shape::Scan, 0..1, None, 2),
            "gather" => (Shape::Gather, 0..1, Some(2), 3),
            "gatherv" => (Shape::Gather, 0..1, Some(n + 1), n + 2),
            "scatter" => (Shape::Scatter, 0..1, Some(2), 3),
            "scatterv" => (Shape::Scatter, 0..n, Some(n + 1), n + 2),
            "allgather" => (Shape::Allgather, 0..1, None, 2),
            "allgatherv" => (Shape::Allgather, 0..1, None, n + 1),
            "alltoall" => (Shape::Alltoall, 0..1, None, 2),
            "alltoallv" => (Shape::Alltoall, 1..n + 1, None, 2 * n + 2),
            "reducescatter" => (Shape::Alltoall, 0..n, None, n + 1),
            name => {
                self.draft.unmodelled(name);
                return Ok(());
            }
        };
        let root = root
            .filter(|&at| at < action.words.len())
            .map_or(Ok(Rank(0)), |at| self.rank(action.integer(at)?))?;
        let sizes = counts.map(|count| self.size(action, count, datatype)).collect::<Result<_, _>>()?;
        let call = Gathering { shape, comm: Comm(0), root: root.0, sizes, request: None };
        self.draft.out.record(action.rank, 0, &Record::Gathering(Box::new(call), action.site));
        Ok(())
    }
}

fn receive(request: Request, from: Option<Rank>, tag: Option<Tag>) -> RecvCall {
    let pattern = Pattern { from: from.map_or(Source::Any, Source::Rank), comm: Comm(0), tag };
    RecvCall { request, pattern, room: RecvCall::ENOUGH, area: None }
}

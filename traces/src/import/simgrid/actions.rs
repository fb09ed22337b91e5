//! Converts SimGrid's actions into calls.

use super::lines::Word;
use crate::import::ImportedTrace;
use crate::{Record, RecordedCollective};
use rendez_model::{
    Call, CollectiveKind, Comm, Event, FastMap, MESSAGE_BYTES_MAX, Mode, Operation, Pattern, Quorum,
    REQUESTS_MAX, Rank, RecvCall, Request, SendCall, Site, Slots, Source, Tag,
};
use smallvec::SmallVec;
use std::collections::BTreeMap;

/// Written both for `MPI_ANY_SOURCE` and for `MPI_PROC_NULL`.
const NO_RANK: i64 = -333;
const ANY_TAG: i64 = -444;
/// The trace does not say how fast its hosts were, so they do 10⁹ operations a second.
const FLOP_NS: f64 = 1.0;
/// The sizes of SimGrid's datatypes, by their numbers.
const TYPE_BYTES: [u8; 51] = [
    8, 4, 1, 2, 8, 4, 1, 8, 1, 1, 2, 4, 8, 8, 16, 4, 1, 1, 2, 4, 8, 1, 2, 4, 8, 8, 16, 32, 8, 8, 8, 16, 16,
    8, 8, 8, 16, 16, 4, 4, 8, 16, 8, 16, 32, 1, 2, 4, 8, 16, 32,
];
const PACKED: i64 = 57;

/// All that a `wait` says of a request: its source, destination and tag.
type Label = [i64; 3];

#[derive(Default)]
struct RankState {
    numbers: Slots<()>,
    /// The open requests, by label and age.
    open: BTreeMap<(Label, u64), Request>,
    /// Those that have started since the last `wait`, and are not in `open` yet. A `waitall` needs no sorting.
    unsorted: Vec<((Label, u64), Request)>,
    started: u64,
    /// How many more requests the last `waitall`s were taken to complete than they listed.
    completed_early: u64,
    /// The size of the datatype that an action leaves out.
    unit_bytes: u64,
    /// How many messages are sent to it, and how many receives it makes.
    messages: u64,
    receives: u64,
    /// How many of those receives are an `irecv` from [`NO_RANK`].
    unnamed_irecvs: u64,
    /// Whether those are from `MPI_PROC_NULL`, and not wildcards.
    receives_from_null: bool,
    finalized: bool,
}

pub(super) struct Importer {
    pub imported: ImportedTrace,
    ranks: Vec<RankState>,
    /// The sites of actions with short names, by those names as numbers.
    sites: FastMap<u64, Site>,
}

/// One line.
struct Action<'a> {
    rank: Rank,
    name: &'a str,
    site: Site,
    /// Those after the name.
    words: &'a [Word<'a>],
}

impl Action<'_> {
    #[inline(always)]
    fn integer(&self, at: usize) -> Result<i64, String> {
        self.words.get(at).and_then(Word::parse).ok_or_else(|| self.expected(at, "a whole number"))
    }

    /// Counts and amounts of work may be written as `1e6`.
    #[inline(always)]
    fn amount(&self, at: usize) -> Result<f64, String> {
        let amount = self.words.get(at).and_then(Word::parse);
        amount
            .filter(|amount| (0.0..f64::INFINITY).contains(amount))
            .ok_or_else(|| self.expected(at, "an amount"))
    }

    /// Says that the word at a place is missing, or is not what it should be.
    #[cold]
    fn expected(&self, at: usize, what: &str) -> String {
        match self.words.get(at) {
            Some(word) => format!("`{}` is not {what}", word.text),
            None => format!("`{}` needs at least {} numbers", self.name, at + 1),
        }
    }

    /// The tag at a place, whose number has been read.
    #[inline]
    fn tag(&self, at: usize, number: i64) -> Result<Tag, String> {
        let tag = u32::try_from(number).ok().filter(|&tag| tag <= Tag::MAX.0);
        tag.map(Tag).ok_or_else(|| self.expected(at, "a tag"))
    }
}

impl Importer {
    /// For a job of so many ranks. `null_receivers` is what [`Importer::null_receivers`] said of an earlier reading.
    pub fn new(imported: ImportedTrace, ranks: usize, null_receivers: Vec<Rank>) -> Importer {
        let ranks = (0..ranks).map(|_| RankState::default()).collect();
        let mut importer = Importer { imported, ranks, sites: FastMap::default() };
        for rank in null_receivers {
            importer.ranks[rank.index()].receives_from_null = true;
            importer.imported.lost(
                "an irecv from MPI_PROC_NULL is written as a wildcard; those that no message could match are taken as null",
            );
        }
        importer
    }

    /// The ranks of a finished job whose other receives take every message, leaving none for an `irecv` from [`NO_RANK`].
    pub fn null_receivers(&self) -> Vec<Rank> {
        let finished = self.ranks.iter().all(|state| state.finalized);
        let is_null = |state: &RankState| {
            finished && state.unnamed_irecvs > 0 && state.receives - state.unnamed_irecvs == state.messages
        };
        (0..).map(Rank).zip(&self.ranks).filter(|(_, state)| is_null(state)).map(|(rank, _)| rank).collect()
    }

    /// Converts one line. The error says what is wrong with it.
    pub fn line(&mut self, words: &[Word<'_>]) -> Result<(), String> {
        let [rank, Word { text: name, .. }, ref words @ ..] = *words else {
            return Err("expected a rank and an action".into());
        };
        let rank = self.rank(rank.parse().ok_or_else(|| format!("`{}` is not a rank", rank.text))?)?;
        let action = Action { rank, name, site: self.site(name), words };
        let state = &mut self.ranks[rank.index()];
        // Waiting too early for a request changes nothing, unless the rank communicates before its true wait.
        if state.completed_early > 0 && !matches!(name, "wait" | "waitall" | "compute" | "sleep" | "finalize")
        {
            state.completed_early = 0;
            self.imported.lost("a waitall does not name its requests, so it waits for all that are open");
        }
        match name {
            "init" => state.unit_bytes = if action.words.is_empty() { 1 } else { 8 },
            "compute" => self.call(&action, Call::Compute((action.amount(0)? * FLOP_NS) as u64)),
            "sleep" => self.call(&action, Call::Compute((action.amount(0)? * 1e9) as u64)),
            "send" | "isend" | "recv" | "irecv" | "Ssend" | "ISsend" | "bsend" | "ibsend" => {
                self.message(&action)?
            }
            "sendRecv" => self.exchange(&action)?,
            "wait" => {
                let label = [action.integer(0)?, action.integer(1)?, action.integer(2)?];
                state.open.extend(state.unsorted.drain(..));
                let oldest = state.open.range((label, 0)..=(label, u64::MAX)).next().map(|(&key, _)| key);
                let request = oldest.and_then(|key| state.open.remove(&key));
                state.completed_early = state.completed_early.saturating_sub(request.is_none().into());
                self.wait(&action, request.as_slice());
            }
            "waitall" => {
                let open = state.take_open();
                let listed = action.integer(0).map_or(open.len() as u64, i64::unsigned_abs);
                state.completed_early = (state.completed_early + open.len() as u64).saturating_sub(listed);
                self.wait(&action, &open);
            }
            "finalize" => {
                let open = state.take_open();
                state.finalized = true;
                if !open.is_empty() {
                    self.imported.lost("some requests have no wait, so finalize waits for them; a test or a waitsome may have ended them");
                }
                self.wait(&action, &open);
                self.call(&action, Call::Finish);
            }
            "comm_size" | "location" => {}
            // A test does not block. If one ends a request, that request has no wait.
            "test" | "testany" | "testall" | "testsome" => self.imported.unmodelled(name),
            _ => self.collective(&action)?,
        }
        Ok(())
    }

    /// As [`ImportedTrace::site`]. A name that is short enough is found as one number.
    #[inline]
    fn site(&mut self, name: &str) -> Site {
        if name.len() >= size_of::<u64>() {
            return self.imported.site(name);
        }
        let key = name.bytes().fold(1, |key, byte| key << 8 | u64::from(byte));
        match self.sites.get(&key) {
            Some(&site) => site,
            None => *self.sites.entry(key).or_insert(self.imported.site(name)),
        }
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
    #[inline(always)]
    fn size(&mut self, action: &Action<'_>, count: usize, datatype: usize) -> Result<u64, String> {
        let each = match action.words.get(datatype).map(|_| action.integer(datatype)).transpose()? {
            None => self.ranks[action.rank.index()].unit_bytes,
            Some(PACKED) => 1,
            Some(number) => TYPE_BYTES.get(number as usize).map_or(0, |&bytes| bytes.into()),
        };
        let count = action.amount(count)? as u64;
        if each == 0 && count > 0 {
            self.imported.ending.sizes_unknown = true;
            self.imported
                .caveat("a derived datatype's size is not kept, so each of its elements counts as a byte");
        }
        let size = count.saturating_mul(each.max(1));
        if size <= MESSAGE_BYTES_MAX {
            Ok(size)
        } else {
            Err(format!("a message of {size} bytes is too large"))
        }
    }

    #[inline(always)]
    fn call(&mut self, action: &Action<'_>, call: Call<'_>) {
        self.imported.out.record(action.rank, 0, &Record::Event(Event::Called(call, action.site)));
    }

    #[inline(always)]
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
        let (own, other, tag_number) = (action.rank.0.into(), action.integer(0)?, action.integer(1)?);
        let (peer, request) = (self.peer(other)?, self.open(action.rank)?);
        let (operation, label) = if matches!(action.name, "recv" | "irecv") {
            let tag = (tag_number != ANY_TAG).then(|| action.tag(1, tag_number)).transpose()?;
            (Operation::Recv(self.receive(action, request, peer, tag)), [other, own, tag_number])
        } else {
            let mode = match action.name {
                "Ssend" | "ISsend" => Mode::Synchronous,
                "bsend" | "ibsend" => Mode::Buffered,
                _ => Mode::Standard,
            };
            let (tag, size) = (action.tag(1, tag_number)?, self.size(action, 2, 3)?);
            (
                Operation::Send(SendCall { mode, tag, ..self.send(request, peer, size) }),
                [own, other, tag_number],
            )
        };
        if matches!(action.name.as_bytes(), [b'i' | b'I', ..]) {
            let state = &mut self.ranks[action.rank.index()];
            state.started += 1;
            state.unsorted.push(((label, state.started), request));
            self.call(action, Call::Start(operation));
        } else {
            self.call(action, Call::Block(operation));
            self.close(action.rank, &[request]);
        }
        Ok(())
    }

    fn exchange(&mut self, action: &Action<'_>) -> Result<(), String> {
        self.imported.caveat("a sendRecv keeps no tags, so it has tag 0");
        let requests = [self.open(action.rank)?, self.open(action.rank)?];
        let (to, size) = (self.peer(action.integer(1)?)?, self.size(action, 0, 4)?);
        let (send, from) = (self.send(requests[0], to, size), self.peer(action.integer(3)?)?);
        let recv = self.receive(action, requests[1], from, Some(Tag(0)));
        self.call(action, Call::SendRecv(send, recv));
        self.close(action.rank, &requests);
        Ok(())
    }

    fn collective(&mut self, action: &Action<'_>) -> Result<(), String> {
        let (n, words) = (self.ranks.len(), action.words.len());
        // SimGrid leaves out a receive count of 0, and whatever follows it then comes one place earlier.
        let after_counts = |full_words: usize| if words == full_words - 1 { 1 } else { 2 };
        let layout = |shape, counts, root, datatype| Layout { shape, counts, root, datatype, words: None };
        let listing = |words, layout| Layout { words: Some(words), ..layout };
        let layout = match action.name {
            "barrier" => layout(CollectiveKind::Barrier, 0..0, None, 0),
            "bcast" => layout(CollectiveKind::Bcast, 0..1, Some(1), 2),
            "reduce" => layout(CollectiveKind::Reduce, 0..1, Some(2), 3),
            "allreduce" => layout(CollectiveKind::Allreduce, 0..1, None, 2),
            "scan" | "exscan" => layout(CollectiveKind::Scan, 0..1, None, 2),
            "gather" => layout(CollectiveKind::Gather, 0..1, Some(after_counts(5)), after_counts(5) + 1),
            "scatter" => layout(CollectiveKind::Scatter, 0..1, Some(after_counts(5)), after_counts(5) + 1),
            "allgather" => layout(CollectiveKind::Allgather, 0..1, None, after_counts(4)),
            "alltoall" => layout(CollectiveKind::Alltoall, 0..1, None, after_counts(4)),
            "gatherv" => listing(n + 4, layout(CollectiveKind::Gather, 0..1, Some(n + 1), n + 2)),
            "scatterv" => listing(n + 4, layout(CollectiveKind::Scatter, 0..n, Some(n + 1), n + 2)),
            "allgatherv" => listing(n + 3, layout(CollectiveKind::Allgather, 0..1, None, n + 1)),
            "alltoallv" => listing(2 * n + 4, layout(CollectiveKind::Alltoall, 1..n + 1, None, 2 * n + 2)),
            "reducescatter" => listing(n + 2, layout(CollectiveKind::Alltoall, 0..n, None, n + 1)),
            name => {
                self.imported.unmodelled(name);
                self.imported.lost("a call that is left out may have made its rank wait");
                return Ok(());
            }
        };
        if layout.words.is_some_and(|expected| words != expected) {
            self.imported.unmodelled(action.name);
            self.imported.lost("a collective has no count for each rank of the job, so its communicator or its sizes are not known");
            return Ok(());
        }
        let root =
            layout.root.filter(|&at| at < words).map_or(Ok(Rank(0)), |at| self.rank(action.integer(at)?))?;
        let sizes =
            layout.counts.map(|count| self.size(action, count, layout.datatype)).collect::<Result<_, _>>()?;
        let call =
            RecordedCollective { shape: layout.shape, comm: Comm(0), root: root.0, sizes, request: None };
        self.imported.out.record(action.rank, 0, &Record::Collective(Box::new(call), action.site));
        Ok(())
    }

    fn send(&mut self, request: Request, to: Option<Rank>, size: u64) -> SendCall {
        if let Some(to) = to {
            self.ranks[to.index()].messages += 1;
        }
        SendCall { request, to, size, ..SendCall::default() }
    }

    #[inline(always)]
    fn receive(
        &mut self,
        action: &Action<'_>,
        request: Request,
        from: Option<Rank>,
        tag: Option<Tag>,
    ) -> RecvCall {
        let state = &mut self.ranks[action.rank.index()];
        state.receives += 1;
        let from = match from {
            Some(from) => Source::Rank(from),
            // SimGrid writes no other kind of receive from `MPI_PROC_NULL`.
            None if action.name == "irecv" => {
                state.unnamed_irecvs += 1;
                if state.receives_from_null { Source::Null } else { Source::Any }
            }
            None => Source::Any,
        };
        RecvCall {
            request,
            pattern: Pattern { from, comm: Comm(0), tag },
            room: RecvCall::ENOUGH,
            area: None,
        }
    }
}

/// Where a collective's arguments are among the words of its line.
struct Layout {
    shape: CollectiveKind,
    /// The counts that this rank sends.
    counts: std::ops::Range<usize>,
    root: Option<usize>,
    datatype: usize,
    /// How many words there are in all, if they list a count for each member and the members are the whole job.
    words: Option<usize>,
}

impl RankState {
    fn take_open(&mut self) -> SmallVec<[Request; 16]> {
        let mut requests = SmallVec::new();
        while let Some((_, request)) = self.open.pop_first() {
            requests.push(request);
        }
        requests.extend(self.unsorted.drain(..).map(|(_, request)| request));
        requests
    }
}

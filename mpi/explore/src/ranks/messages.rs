//! What a rank has said and what it is told, as the checker keeps them.

use rendez_control::agent::{RankFinding, StackId};
use rendez_control::{Answer, Poll, Query, Resumption, ThreadTurn};
use rendez_model::{Call, Request};
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, OnceLock};
use twox_hash::XxHash3_128;

/// Collects what a value hashes, for a digest of 128 bits.
#[derive(Default)]
pub(crate) struct Digester(smallvec::SmallVec<[u8; 512]>);

impl Digester {
    pub fn of(value: &impl Hash) -> u128 {
        let mut digester = Digester::default();
        value.hash(&mut digester);
        digester.digest()
    }

    pub fn digest(&self) -> u128 {
        XxHash3_128::oneshot(&self.0)
    }
}

impl Hasher for Digester {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        self.digest() as u64
    }
}

/// The bytes of a message or of a block. They are hashed only if two runs are compared.
#[derive(Clone, Debug, Default)]
pub(crate) struct Payload(Arc<Bytes>);

#[derive(Debug, Default)]
struct Bytes {
    bytes: Vec<u8>,
    hash: OnceLock<u128>,
}

/// The allocator gives the memory of a payload of this size back to the system, and the next then faults on each page. So
/// a few are kept for use again.
const LARGE_BYTES: std::ops::Range<usize> = 64 << 10..16 << 20;
const SPARES_MAX: usize = 16;
static SPARES: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

impl From<&[u8]> for Payload {
    fn from(source: &[u8]) -> Payload {
        let fits = |spare: &mut Vec<u8>| (source.len()..2 * source.len()).contains(&spare.capacity());
        let take_spare = || SPARES.lock().expect("no panic").extract_if(.., fits).next();
        let mut bytes = LARGE_BYTES.contains(&source.len()).then(take_spare).flatten().unwrap_or_default();
        bytes.clear();
        bytes.reserve_exact(source.len());
        bytes.extend_from_slice(source);
        Payload(Arc::new(Bytes { bytes, hash: OnceLock::new() }))
    }
}

impl Drop for Bytes {
    fn drop(&mut self) {
        if LARGE_BYTES.contains(&self.bytes.len()) {
            let mut spares = SPARES.lock().expect("no panic");
            spares.insert(0, std::mem::take(&mut self.bytes));
            spares.truncate(SPARES_MAX);
        }
    }
}

impl AsRef<[u8]> for Payload {
    fn as_ref(&self) -> &[u8] {
        &self.0.bytes
    }
}

impl Hash for Payload {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.hash.get_or_init(|| XxHash3_128::oneshot(self.as_ref())).hash(hasher);
    }
}

/// One query of a rank's, with all that came with it.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub query: Query,
    pub at: StackId,
    pub payloads: Vec<Payload>,
    /// The complete requests that the library has yet to give to the program.
    pub withheld: Vec<Request>,
    pub slept_ns: u64,
    pub computed_ns: u64,
    /// What the rank found wrong since its previous query.
    pub findings: Vec<RankFinding>,
    /// While the rank's threads are scheduled, the turn that it ends.
    pub turn: Option<Box<ThreadTurn>>,
    pub(super) digest: OnceLock<u128>,
}

impl Entry {
    pub fn new(query: Query, at: StackId) -> Entry {
        let (payloads, withheld, slept_ns, computed_ns, findings, turn, digest) = Default::default();
        Entry { query, at, payloads, withheld, slept_ns, computed_ns, findings, turn, digest }
    }

    pub fn call(&self) -> Option<&Call<'static>> {
        if let Query::Call { call, .. } = &self.query { Some(call) } else { None }
    }

    /// What must be the same whenever the rank is run again.
    pub fn identity(&self) -> impl PartialEq {
        (&self.query, self.at, self.turn.as_ref().map(|turn| (turn.thread, &turn.ready)))
    }

    /// What identifies it as a poll.
    pub fn as_poll(&self) -> Poll {
        let probe = if let Some(&Call::Probe(probe)) = self.call() { Some(probe) } else { None };
        Poll { at: self.at, probe }
    }

    /// Whether it cancels, frees or leaks a request that the library is withholding. The program then acts on an
    /// operation that need not be complete, as a local choice assumes.
    pub fn abandons_withheld(&self) -> bool {
        match &self.query {
            Query::Finalize => !self.withheld.is_empty(),
            Query::Free(request) | Query::Call { call: Call::Cancel(request), .. } => {
                self.withheld.contains(request)
            }
            _ => false,
        }
    }

    /// A hash of all that other ranks can notice of it.
    pub fn digest(&self) -> u128 {
        *self.digest.get_or_init(|| Digester::of(&(&self.query, self.at, &self.payloads)))
    }
}

impl Hash for Entry {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.digest().hash(hasher);
    }
}

/// An answer with its payloads.
#[derive(Clone, Debug, Default, Hash)]
pub(crate) struct Response {
    pub resumption: Resumption,
    pub payloads: Vec<Payload>,
}

impl From<Answer> for Response {
    fn from(answer: Answer) -> Response {
        Response { resumption: Resumption { answer, ..Resumption::default() }, payloads: Vec::new() }
    }
}

/// What a rank does from one answer until it needs the next.
#[derive(Clone, Debug, Default)]
pub(crate) struct Segment {
    /// There is at least one, and the last awaits an answer.
    pub entries: Vec<Arc<Entry>>,
    /// What it prints.
    pub output: Vec<u8>,
    /// Whether it reads a clock, or has a timer running.
    pub is_timed: bool,
    /// Whether it enters the handler of a long timer that was made to expire, and does not return from that.
    pub ends_in_handler: bool,
    /// How it uses files.
    pub accesses: Vec<rendez_world::Access>,
}

impl Segment {
    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        let payloads =
            self.entries.iter().flat_map(|entry| &entry.payloads).map(|payload| payload.as_ref().len());
        payloads.sum::<usize>() + self.output.len() + self.entries.len() * 2 * size_of::<Entry>()
    }

    /// A long timer whose handler ends the rank is a watchdog against a hang, which the search finds by itself. A handler
    /// that jumps back into the program does not return either, but calls follow, or else a clean end.
    pub fn is_ended_by_watchdog(&self) -> bool {
        let fails = match &self.entries[..] {
            [first, last] if first.query == Query::Finalize => {
                last.query.is_last() && last.query != Query::Exit(0)
            }
            entries => entries[0].query.is_last(),
        };
        self.ends_in_handler && fails
    }

    pub fn last(&self) -> &Arc<Entry> {
        self.entries.last().expect("a segment ends in a query")
    }
}

//! The link within a host: rings in shared memory, and single copy by CMA or through a shared heap.
//!
//! Each rank owns one segment. A pair's channel is made by the sender's first packet, with a small ring that
//! is replaced by larger ones as its traffic calls for them. How bytes move is decided while the job runs: `distance`
//! picks the stores that write a ring, `resent` spares a payload that has not changed, and `mechanism` picks between the
//! ring and CMA.

mod cma;
mod copying;
mod distance;
mod heap;
mod mapping;
mod mechanism;
mod peers;
mod primitives;
mod queue;
mod resent;
mod segment;
#[cfg(test)]
mod tests;

pub(crate) use queue::Word;
#[cfg(test)]
pub(crate) use queue::model::Futex as LoomFutex;

pub use heap::SharedBuffer;
pub use mechanism::MESSAGE_BYTES_MIN as MEASURED_CMA_BYTES_MIN;

use crate::{Device, Directory, Region};
use cma::Direction;
use distance::Distance;
use peers::{Peers, failure, unreachable};
use primitives::Mapped;
use queue::{ChannelSender, DELTA_LINES_MAX, Inbox, LINE, Place, lines_for};
use rendez_model::Rank;
use rendez_protocols::Footprint;
use rendez_protocols::link::{Abilities, Arrival, Header, Key, Link, LinkError, Remote, Route, Sent, Token};
use resent::Resent;
use segment::{RING_LINES_MIN, Segment};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

const _: () = assert!(Header::WORDS_MAX == queue::WORDS_MAX);

/// Each ring is so many times the size of the one that it replaces.
const GROWTH: u32 = 4;
/// A ring grows once its sender has gone round it about so many times.
const LAPS_BEFORE_GROWTH: u32 = 8;
/// A ring that holds so many records need not grow, since its sender seldom has to read the head.
const RECORDS_ENOUGH: u32 = 256;
/// Once a segment has handed out so many lines (64 MiB), rings grow only for packets that need it.
const GROWTH_LINES_MAX: u64 = 1 << 20;
/// A segment has address space for the largest rings of so many peers.
const PEERS_MAX: u32 = 4096;

/// In whose segment a ring lies, and so on whose memory node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Placement {
    /// The receiver polls local memory.
    #[default]
    Receiver,
    /// The sender writes local memory.
    Sender,
}

/// How a [`Shm`] is set up. Only `ring_bytes_max` must be the same on every rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Options {
    /// Where the rings that this rank writes lie.
    pub rings: Placement,
    /// The size that a busy ring grows to: a power of two from 2 KiB to 16 MiB. A packet fills at most half.
    pub ring_bytes_max: usize,
    /// Whether a busy ring grows even if it is never full. Turn it off where ranks share processors, and so
    /// each other's caches.
    pub grows_when_busy: bool,
    /// Whether ordinary memory is offered for single copy, where the system allows it.
    pub cma: bool,
    /// Less ordinary memory than this is offered only where the link `adapts`. The shared heap always is.
    pub cma_bytes_min: usize,
    /// Whether a rank pays for a `membarrier` as it falls asleep, to spare senders a fence on every packet.
    /// Turn it off where ranks outnumber processors, and so sleep often.
    pub membarrier: bool,
    /// Whether the link measures its peers and its payloads, and moves bytes in the way that suits them.
    /// Turn it off where ranks share processors, and so each other's caches.
    pub adapts: bool,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            rings: Placement::Receiver,
            ring_bytes_max: 512 << 10,
            grows_when_busy: true,
            cma: true,
            cma_bytes_min: 0,
            membarrier: true,
            adapts: true,
        }
    }
}

/// What this machine allows: each mechanism works, or has the reason why not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Support {
    /// Segments, and so the link itself.
    pub segments: Result<(), String>,
    /// Single copy of ordinary memory.
    pub cma: Result<(), String>,
    /// Single copy of [`SharedBuffer`]s.
    pub heap: Result<(), String>,
    /// Sending without a fence.
    pub membarrier: Result<(), String>,
}

impl Support {
    /// Tries each mechanism within this process.
    pub fn probe() -> Support {
        let segments = Segment::create(RING_LINES_MIN)
            .map_err(|error| format!("cannot make a memfd: {error}"))
            .and_then(|own| match Segment::open(own.mapping().locator()) {
                Ok(_) => Ok(()),
                Err(error) => Err(format!("cannot open a memfd through /proc: {error}")),
            });
        let heap = SharedBuffer::new(1).map(drop).map_err(|error| format!("cannot map the heap: {error}"));
        Support {
            heap: segments.clone().and(heap),
            segments,
            cma: cma::available(),
            membarrier: primitives::join_barriers(),
        }
    }
}

/// This rank's channel to one receiver.
struct Outbound {
    sender: ChannelSender<AtomicU32, Mapped>,
    /// How many times the present ring has seemed full, which is about once a lap.
    laps: u32,
    /// The lines of the last packet that was refused, while the peer is in `Shm::blocked`; otherwise 0.
    refused: u32,
    distance: Distance,
    resent: Resent,
}

/// A channel as [`Resent`] sees it.
struct BaseChannel<'a> {
    rank: Rank,
    sender: &'a ChannelSender<AtomicU32, Mapped>,
    is_far: bool,
    peers: &'a mut Peers,
}

impl resent::Channel for BaseChannel<'_> {
    fn next_position(&self) -> u32 {
        self.sender.next_position()
    }

    fn has_been_read(&self, position: u32) -> bool {
        self.sender.has_been_read(position)
    }

    fn allocate(&mut self, lines: u32) -> Option<(Place, Mapped)> {
        let home = self.peers.home_of_rings(self.rank).ok().filter(|home| home.used() <= GROWTH_LINES_MAX)?;
        home.new_ring(lines).ok()
    }

    fn is_far(&self) -> bool {
        self.is_far
    }
}

/// One rank's end of the shared-memory link.
pub struct Shm {
    inbox: Inbox<Peers>,
    /// By rank, as far as the highest that has been sent to.
    outbound: Vec<Option<Box<Outbound>>>,
    /// The peers whose rings have refused a packet since the last sleep.
    blocked: Vec<Rank>,
    ring_lines_max: u32,
    grows_when_busy: bool,
    adapts: bool,
    closing: bool,
    /// How many channels and rings this rank has made.
    allocations: u64,
    peers: Peers,
}

impl Shm {
    /// Makes this rank's segment and publishes it. Bind the rank first: the segment's memory comes from
    /// the node that it is running on.
    ///
    /// # Safety
    /// The link trusts its caller, as the runtime and the conformance kit deserve: see [`Device`].
    #[allow(unsafe_code)]
    pub unsafe fn open(directory: Arc<dyn Directory>, options: Options) -> Result<Shm, LinkError> {
        let failed = |cause| LinkError { peer: None, cause };
        let bytes = options.ring_bytes_max;
        if !bytes.is_power_of_two() || !(RING_LINES_MIN as usize * LINE..=16 << 20).contains(&bytes) {
            return Err(failed(format!(
                "a ring of {bytes} bytes is not a power of two from 2 KiB to 16 MiB"
            )));
        }
        let ring_lines_max = (bytes / LINE) as u32;
        // A pair's rings add up to less than twice its largest.
        let peers = directory.ranks().min(PEERS_MAX);
        let bases =
            if options.adapts { (peers * resent::LINES_MAX).min(2 * GROWTH_LINES_MAX as u32) } else { 0 };
        let lines = peers * (2 * ring_lines_max + RING_LINES_MIN) + bases;
        let own = Segment::create(lines)
            .map_err(|error| failed(format!("cannot make a shared segment: {error}")))?;
        let inbox = Inbox::new(own.doorbell());
        let peers = Peers::new(directory, own, &options)?;
        Ok(Shm {
            inbox,
            outbound: Vec::new(),
            blocked: Vec::new(),
            ring_lines_max,
            grows_when_busy: options.grows_when_busy,
            adapts: options.adapts,
            closing: false,
            allocations: 0,
            peers,
        })
    }

    /// How much memory this rank's segment takes.
    pub fn segment_bytes(&self) -> u64 {
        self.peers.own.mapping().reserved_bytes()
    }

    fn send_bytes_max(&self) -> usize {
        (self.ring_lines_max as usize / 2 - 1) * LINE
    }

    /// The smallest ring, of at least `least` lines, that takes a record.
    fn ring_for(&self, lines: u32, least: u32) -> u32 {
        (2 * lines).next_power_of_two().max(least).min(self.ring_lines_max)
    }

    fn connect(&mut self, rank: Rank, lines: u32) -> Result<(), LinkError> {
        let (count, sender, info) =
            (self.ring_for(lines, RING_LINES_MIN), self.peers.rank(), self.peers.info);
        let (peer, own) = self.peers.reach(rank)?;
        let no_room = |error| unreachable(rank, "allocate a ring", &error);
        let channel = peer.segment.new_channel().map_err(no_room)?;
        let home = if info.rings == Placement::Receiver { &peer.segment } else { own };
        let ring = home.new_ring(count).map_err(no_room)?;
        let sender = ChannelSender::new(
            sender.0,
            channel,
            ring,
            peer.segment.doorbell(),
            info.barriers && peer.info.barriers,
        );
        self.allocations += 2;
        let index = rank.0 as usize;
        self.outbound.resize_with(self.outbound.len().max(index + 1), || None);
        self.outbound[index] = Some(Box::new(Outbound {
            sender,
            laps: 0,
            refused: 0,
            distance: Distance::default(),
            resent: Resent::default(),
        }));
        Ok(())
    }

    /// Sends a payload as a delta record, if it has been sent before.
    #[inline(never)]
    fn resend(&mut self, rank: Rank, header: Header, payload: Region) -> bool {
        let Some(Some(out)) = self.outbound.get_mut(rank.index()) else { return false };
        let Outbound { sender, resent, distance, .. } = &mut **out;
        let fits = sender.fits(DELTA_LINES_MAX) || sender.fits_now(DELTA_LINES_MAX);
        fits && payload.with_bytes(|bytes| {
            let mut channel = BaseChannel { rank, sender, is_far: distance.is_far(), peers: &mut self.peers };
            let delta = resent.delta(bytes, &mut channel);
            delta.map(|delta| sender.send_delta(header.used(), bytes, delta)).is_some()
        })
    }

    #[cold]
    fn send_slow(&mut self, rank: Rank, header: Header, payload: Region) -> Result<Sent, LinkError> {
        match self.find_room(rank, header.used().len(), payload.len()) {
            Ok(true) => {
                payload.with_bytes(|bytes| {
                    connected(&mut self.outbound, rank).sender.send(header.used(), bytes)
                });
                Ok(Sent::Done)
            }
            Ok(false) => Ok(Sent::Refused),
            Err(error) => self.unless_closing(error, Sent::Done),
        }
    }

    /// Finds room for a record that is not known to fit: in a new channel, behind the reader, or in a
    /// larger ring. False if there is none yet.
    fn find_room(&mut self, rank: Rank, words: usize, len: usize) -> Result<bool, LinkError> {
        if len > self.send_bytes_max() {
            return Err(failure(
                rank,
                format_args!("a packet of {len} bytes is over {}", self.send_bytes_max()),
            ));
        }
        let lines = lines_for(words, len);
        let Some(out) = self.outbound.get_mut(rank.0 as usize).and_then(Option::as_mut) else {
            return self.connect(rank, lines).map(|()| true);
        };
        if self.adapts {
            out.distance.measure(|| out.sender.refresh());
            out.sender.adjust(|ring| ring.streaming(out.distance.is_far()));
        }
        let (fits, count) = (out.sender.fits_now(lines), out.sender.count());
        out.laps = out.laps.saturating_add(1);
        let is_busy = self.grows_when_busy && out.laps > LAPS_BEFORE_GROWTH && count / lines < RECORDS_ENOUGH;
        if count < self.ring_lines_max && (!fits || is_busy) && self.grow(rank, lines, count)? {
            return Ok(true);
        }
        if !fits && std::mem::replace(&mut connected(&mut self.outbound, rank).refused, lines) == 0 {
            self.blocked.push(rank);
        }
        Ok(fits)
    }

    /// Replaces a ring of `count` lines, unless memory is short and the record can do without.
    fn grow(&mut self, rank: Rank, lines: u32, count: u32) -> Result<bool, LinkError> {
        let (needed, larger) = (lines > count / 2, self.ring_for(lines, count * GROWTH));
        let home = self.peers.home_of_rings(rank)?;
        let out = connected(&mut self.outbound, rank);
        if !needed && home.used() > GROWTH_LINES_MAX {
            return Ok(false);
        }
        let (place, ring) =
            home.new_ring(larger).map_err(|error| unreachable(rank, "allocate a ring", &error))?;
        out.sender.jump((place, ring.streaming(out.distance.is_far())));
        out.laps = 0;
        self.allocations += 1;
        Ok(true)
    }

    /// Once every rank has finished, a peer that has gone is no error.
    #[cold]
    fn unless_closing<T>(&self, error: LinkError, instead: T) -> Result<T, LinkError> {
        if self.closing { Ok(instead) } else { Err(error) }
    }
}

fn connected(outbound: &mut [Option<Box<Outbound>>], rank: Rank) -> &mut Outbound {
    outbound[rank.0 as usize].as_mut().expect("the peer has been connected")
}

impl Link<Region> for Shm {
    fn abilities(&self) -> Abilities {
        // The shared heap needs no permission, so `register` is what tells whether CMA is allowed.
        let send_bytes_max = self.send_bytes_max() as u64;
        Abilities {
            send_bytes_max,
            rdma_bytes_max: isize::MAX as u64,
            get: true,
            put: true,
            ..Abilities::default()
        }
    }

    #[inline(always)]
    fn send(
        &mut self,
        to: Route,
        header: &Header,
        payload: Region,
        _: Option<Token>,
    ) -> Result<Sent, LinkError> {
        let (words, len) = (header.used(), payload.len());
        if Resent::may_take(len)
            && self.adapts
            && self.resend(to.peer, Header { words: header.words, len: header.len }, payload)
        {
            return Ok(Sent::Done);
        }
        match self.outbound.get_mut(to.peer.index()) {
            Some(Some(out)) if len <= u32::MAX as usize && out.sender.fits(lines_for(words.len(), len)) => {
                // SAFETY: `open` was promised that a region is valid during its call.
                #[allow(unsafe_code)]
                out.sender.send(words, unsafe { payload.as_slice() });
                Ok(Sent::Done)
            }
            // Built anew, so that the usual header never leaves its registers.
            _ => self.send_slow(to.peer, Header { words: header.words, len: header.len }, payload),
        }
    }

    #[inline(always)]
    fn poll(&mut self, wanted: impl Fn(Rank, u64) -> bool) -> Result<Option<Arrival>, LinkError> {
        match self.inbox.poll(&mut self.peers, |sender, len| wanted(Rank(sender), len as u64)) {
            Ok(record) => Ok(record.map(|record| Arrival::Packet {
                from: Rank(record.sender),
                header: Header { words: record.header, len: record.words as u8 },
                len: record.len as u64,
                offer: None,
            })),
            Err(error) => self.unless_closing(error, None),
        }
    }

    #[inline(always)]
    #[allow(unsafe_code)]
    fn read(&mut self, into: Region) {
        // SAFETY: The region's maker promised that it is writable and that nothing else uses it.
        let into = unsafe { std::slice::from_raw_parts_mut(into.as_ptr(), into.len()) };
        self.peers.mechanisms.read(
            into.len(),
            #[inline(always)]
            || self.inbox.read(into),
        );
    }

    fn register(&mut self, memory: Region) -> Option<Key> {
        self.peers.register(memory)
    }

    fn deregister(&mut self, key: Key) {
        self.peers.deregister(key);
    }

    fn get(&mut self, to: Route, into: Region, _: Key, from: Remote, _: Token) -> Result<Sent, LinkError> {
        self.peers.copy(Direction::Get, to.peer, into, from).map(|()| Sent::Done)
    }

    fn put(&mut self, to: Route, from: Region, _: Key, into: Remote, _: Token) -> Result<Sent, LinkError> {
        self.peers.copy(Direction::Put, to.peer, from, into).map(|()| Sent::Done)
    }
}

impl Device for Shm {
    fn show_payload(&mut self, len: usize, look: &mut dyn FnMut(usize, &[u8])) -> bool {
        let show = || {
            self.inbox.for_each_piece(len, |lines, position, bytes| {
                // SAFETY: The sender wrote these bytes before their stamp, and leaves them alone until the head is
                // published past that, which only the next poll does.
                #[allow(unsafe_code)]
                let [first, rest] = unsafe { lines.bytes(position, bytes.len()) };
                look(bytes.start, first);
                if !rest.is_empty() {
                    look(bytes.start + first.len(), rest);
                }
            });
        };
        self.peers.mechanisms.read(len, show);
        true
    }

    fn sleep(&mut self, at_most: Duration) -> Result<(), LinkError> {
        let mut room = false;
        self.blocked.retain(|&rank| {
            let out = connected(&mut self.outbound, rank);
            if out.sender.fits_or_subscribe(out.refused) {
                (room, out.refused) = (true, 0);
            }
            out.refused != 0
        });
        if room { Ok(()) } else { self.inbox.sleep(&mut self.peers, at_most) }
    }

    fn flushed(&self) -> bool {
        // A receiver can open this rank's segment only while this rank has it open.
        self.closing
            || self.peers.info.rings == Placement::Receiver
            || self.outbound.iter().flatten().all(|out| out.sender.accepted())
    }

    fn closing(&mut self) {
        self.closing = true;
    }

    fn footprint(&self) -> Option<Footprint> {
        let (mapped_bytes, touched_bytes) = (self.peers.mapped_bytes(), self.segment_bytes());
        Some(Footprint { mapped_bytes, touched_bytes, allocations: self.allocations, start_ns: 0 })
    }
}

//! This rank's view of the others: their segments, mapped on first use, and their memory.
#![allow(unsafe_code)]

use super::cma::{self, Direction};
use super::distance::timed;
use super::mapping::{Locator, Mapping};
use super::mechanism::{self, Mechanisms};
use super::primitives::{self, Mapped};
use super::queue::{Channel, Doorbell, Place, Segments, Word};
use super::segment::Segment;
use super::{Options, Placement, heap};
use crate::{Directory, Region};
use rendez_model::{FastMap, Rank};
use rendez_protocols::Rights;
use rendez_protocols::link::{Key, LinkError, Remote};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use std::collections::hash_map::Entry;
use std::fmt::Display;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

const DIRECTORY_KEY: &str = "shm";
const ORDINARY: Key = Key(1);
const IN_HEAP: Key = Key(2);
/// Ordinary memory that peers may only read.
const ORDINARY_SOURCE: Key = Key(3);

/// What a rank publishes.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct PeerInfo {
    segment: Locator,
    /// Where the rings that it writes lie.
    pub rings: Placement,
    /// Whether it runs `membarrier` before it stops watching a channel, and is reached by others'.
    pub barriers: bool,
    /// If it offers ordinary memory for CMA, a word to try that on.
    probe: Option<u64>,
}

pub struct Peer {
    pub info: PeerInfo,
    pub segment: Segment,
    /// The address of the peer's heap in the peer's own process, and this rank's mapping of it.
    heap: Option<(u64, Mapping)>,
}

pub struct Peers {
    directory: Arc<dyn Directory>,
    pub info: PeerInfo,
    pub own: Segment,
    known: FastMap<Rank, Peer>,
    cma_bytes_min: usize,
    /// Whether less ordinary memory than that goes by CMA where `mechanisms` says so.
    adapts: bool,
    pub mechanisms: Mechanisms,
    /// How many unfinished sends offer ordinary memory.
    offers: u32,
    /// Peers on which CMA has not been tried yet.
    untried: Vec<Rank>,
    /// Whether a peer that offers CMA cannot be reached by it.
    unreachable: bool,
}

pub fn failure(peer: Rank, what: impl Display) -> LinkError {
    LinkError { peer: Some(peer), cause: format!("shared memory with rank {peer}: {what}") }
}

/// Explains an error from opening or using something of a peer's.
pub fn unreachable(peer: Rank, doing: &str, error: &io::Error) -> LinkError {
    if error.kind() == io::ErrorKind::NotFound || Errno::from_io_error(error) == Some(Errno::SRCH) {
        failure(peer, format_args!("cannot {doing}: it has gone, or is not in this host's /proc"))
    } else {
        failure(peer, format_args!("cannot {doing}: {error}"))
    }
}

impl Peers {
    /// Publishes this rank's segment.
    pub fn new(directory: Arc<dyn Directory>, own: Segment, options: &Options) -> Result<Peers, LinkError> {
        let cma = options.cma && cma::available().is_ok();
        if cma {
            cma::admit_siblings();
        }
        let info = PeerInfo {
            segment: own.mapping().locator(),
            rings: options.rings,
            barriers: options.membarrier && primitives::join_barriers().is_ok(),
            probe: cma.then(cma::probe_address),
        };
        directory.publish(
            DIRECTORY_KEY,
            &postcard::to_stdvec(&info).expect("what a rank publishes is plain data"),
        )?;
        let (known, untried, cma_bytes_min) = (FastMap::default(), Vec::new(), options.cma_bytes_min);
        let (adapts, mechanisms) = (options.adapts, Mechanisms::new());
        Ok(Peers {
            directory,
            info,
            own,
            known,
            cma_bytes_min,
            adapts,
            mechanisms,
            offers: 0,
            untried,
            unreachable: false,
        })
    }

    pub fn rank(&self) -> Rank {
        self.directory.rank()
    }

    /// The address space of this rank's segment, and of those that it has mapped.
    pub fn mapped_bytes(&self) -> u64 {
        let segments = self.known.values().map(|peer| &peer.segment).chain([&self.own]);
        segments.map(|segment| segment.mapping().mapped_bytes()).sum()
    }

    /// A peer, whose segment is mapped on first use, and this rank's own segment.
    pub fn reach(&mut self, rank: Rank) -> Result<(&mut Peer, &Segment), LinkError> {
        let peer = match self.known.entry(rank) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let info = look_up(&*self.directory, rank)?;
                let segment = Segment::open(info.segment);
                let segment = segment.map_err(|error| unreachable(rank, "open its segment", &error))?;
                self.untried.push(rank);
                unknown.insert(Peer { info, segment, heap: None })
            }
        };
        Ok((peer, &self.own))
    }

    /// The segment that has the rings which this rank writes to a peer.
    pub fn home_of_rings(&mut self, rank: Rank) -> Result<&Segment, LinkError> {
        let rings = self.info.rings;
        let (peer, own) = self.reach(rank)?;
        Ok(if rings == Placement::Receiver { &peer.segment } else { own })
    }

    /// Says how peers can reach this memory, if they can.
    pub fn register(&mut self, memory: Region) -> Option<Key> {
        let heap = heap::holding(memory);
        if heap.is_none() && !self.takes_cma(memory) {
            return None;
        }
        // A registration names no peer, so one that cannot be reached turns single copy off for all. Whoever
        // gets or puts has heard from the other side by the time that it registers.
        while let Some(rank) = self.untried.pop() {
            if let Ok(PeerInfo { segment, probe: Some(address), .. }) = look_up(&*self.directory, rank)
                && let Err(error) = cma::probe(segment.pid, address)
                && Errno::from_io_error(&error) != Some(Errno::SRCH)
            {
                self.unreachable = true;
            }
        }
        heap.inspect(|heap| self.own.set_heap(heap));
        match (heap, memory.rights()) {
            _ if self.unreachable => None,
            (Some(_), _) => Some(IN_HEAP),
            (None, Rights::Write) => Some(ORDINARY),
            (None, Rights::Read) => {
                self.offers += 1;
                Some(ORDINARY_SOURCE)
            }
        }
    }

    /// Ends a registration.
    pub fn deregister(&mut self, key: Key) {
        self.offers = self.offers.saturating_sub((key == ORDINARY_SOURCE).into());
    }

    fn takes_cma(&mut self, memory: Region) -> bool {
        if self.info.probe.is_none() || self.unreachable {
            return false;
        }
        if memory.len() >= self.cma_bytes_min {
            return true;
        }
        let can_reach = || cma::can_reach(memory);
        self.adapts
            && memory.len() >= mechanism::MESSAGE_BYTES_MIN
            && match memory.rights() {
                Rights::Read => memory.with_bytes(|bytes| self.mechanisms.offers(bytes, can_reach)),
                Rights::Write => self.mechanisms.accepts(memory.len(), self.offers > 0) && can_reach(),
            }
    }

    /// Copies between `local` and a peer's registered memory.
    pub fn copy(
        &mut self,
        way: Direction,
        rank: Rank,
        local: Region,
        remote: Remote,
    ) -> Result<(), LinkError> {
        let (peer, _) = self.reach(rank)?;
        if [ORDINARY, ORDINARY_SOURCE].contains(&remote.key) {
            let (copied, took) = timed(|| cma::copy(way, peer.info.segment.pid, local, remote.address));
            if way == Direction::Get {
                self.mechanisms.on_get(local.len(), took);
            }
            return copied.map_err(|error| unreachable(rank, "copy by CMA", &error));
        }
        let unregistered = || failure(rank, "it named memory that it has not registered");
        if peer.heap.is_none() {
            let (address, file) = peer.segment.heap().ok_or_else(unregistered)?;
            let heap = Mapping::open(file).map_err(|error| unreachable(rank, "open its heap", &error))?;
            peer.heap = Some((address, heap));
        }
        let (address, heap) =
            peer.heap.as_ref().filter(|_| remote.key == IN_HEAP).ok_or_else(unregistered)?;
        let there = heap
            .range(remote.address.wrapping_sub(*address) as usize, local.len())
            .ok_or_else(unregistered)?;
        let (here, there) = (local.as_ptr(), there.as_ptr());
        let (from, to) = if way == Direction::Get { (there, here) } else { (here, there) };
        // SAFETY: The region's maker promised it for this use. The other range is inside our mapping of the
        // peer's heap, in which no region lies, and the peer lent it with a packet that we have acquired.
        unsafe { to.copy_from_nonoverlapping(from, local.len()) };
        Ok(())
    }
}

fn look_up(directory: &dyn Directory, rank: Rank) -> Result<PeerInfo, LinkError> {
    if rank.0 >= directory.ranks() {
        return Err(failure(rank, "the job has no such rank"));
    }
    postcard::from_bytes(&directory.lookup(rank, DIRECTORY_KEY)?)
        .map_err(|_| failure(rank, "its address is garbled"))
}

impl Segments for Peers {
    type Word = AtomicU32;
    type Lines = Mapped;
    type Error = LinkError;

    fn channel(&mut self, id: u32) -> Result<&'static Channel<AtomicU32>, LinkError> {
        let corrupt = || LinkError { peer: None, cause: "a peer has corrupted this rank's segment".into() };
        self.own.channel(id).ok_or_else(corrupt)
    }

    fn ring(&mut self, sender: u32, place: Place) -> Result<Mapped, LinkError> {
        let rank = Rank(sender);
        // A ring at the receiver can be read even if its sender has gone.
        let segment = match self
            .known
            .get(&rank)
            .map_or_else(|| look_up(&*self.directory, rank), |peer| Ok(peer.info))?
            .rings
        {
            Placement::Sender => &self.reach(rank)?.0.segment,
            Placement::Receiver => {
                if !self.known.contains_key(&rank) && !self.untried.contains(&rank) {
                    self.untried.push(rank);
                }
                &self.own
            }
        };
        segment.ring(place).ok_or_else(|| self.corrupt(sender))
    }

    fn doorbell(&mut self, sender: u32) -> Result<&'static Doorbell<AtomicU32>, LinkError> {
        Ok(self.reach(Rank(sender))?.0.segment.doorbell())
    }

    fn heavy_fence(&self) -> Result<(), LinkError> {
        AtomicU32::fence();
        let failed = |error| LinkError { peer: None, cause: format!("membarrier failed: {error}") };
        if self.info.barriers { primitives::barrier().map_err(failed) } else { Ok(()) }
    }

    #[cold]
    fn corrupt(&self, sender: u32) -> LinkError {
        failure(Rank(sender), "its ring is corrupt")
    }
}

//! The shared memory behind the link within a host: who allocates each ring, from which pool, and at what cost.
//!
//! Each ordered pair of a host's ranks has a ring and some control blocks. The control blocks lie at the receiver, and
//! the ring at its *home*, which is the receiver or the sender.

use super::clock::END_OF_TIME;
use super::cores::HostCores;
use super::link::PAGE_BYTES;
use foldhash::fast::FixedState;
use rendez_model::Rank;
use rendez_protocols::profile::{Connect, Distance, Pool, RingsAt, SharedMemory};
use rendez_protocols::{Footprint, Setup};
use std::collections::HashSet;

/// The sum of some allocations.
#[derive(Clone, Copy, Debug, Default)]
struct Allocations {
    count: u64,
    padded_bytes: u64,
    /// The pages that they would touch if none shared one.
    separate_pages: u64,
}

impl Allocations {
    fn of(count: u64, size: u64, padding: u64) -> Allocations {
        let (padded_bytes, separate_pages) = (size.next_multiple_of(padding), size.div_ceil(PAGE_BYTES));
        Allocations { count: 1, padded_bytes, separate_pages }.times(count)
    }

    fn times(self, times: u64) -> Allocations {
        Allocations {
            count: self.count * times,
            padded_bytes: self.padded_bytes.saturating_mul(times),
            separate_pages: self.separate_pages * times,
        }
    }

    fn plus(self, other: Allocations) -> Allocations {
        Allocations {
            count: self.count + other.count,
            padded_bytes: self.padded_bytes.saturating_add(other.padded_bytes),
            separate_pages: self.separate_pages + other.separate_pages,
        }
    }

    /// The pages that they touch. Padding beyond a page is never touched.
    fn pages(self) -> u64 {
        self.separate_pages.min(self.padded_bytes.div_ceil(PAGE_BYTES))
    }
}

#[derive(Clone, Debug, Default)]
struct PoolState {
    /// It has room for a ring between each of its members and every other rank of the host.
    bytes: u64,
    /// How many ranks' memory lies in it. With more than one it has a lock.
    members: u64,
    /// When the last rank to ask for its lock is done with it.
    unlocked_at: u64,
}

#[derive(Clone, Debug, Default)]
struct RankMemory {
    pool: usize,
    socket: u64,
    /// What lies at this rank.
    held: Allocations,
    /// All but `touched_bytes`, which follows from `held`.
    footprint: Footprint,
}

/// The time that a packet takes from a rank, beyond the link's own costs.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct RingCosts {
    /// Mapping, allocating, waiting for locks and touching new pages.
    pub setup_ns: u64,
    /// Reaching a ring on another socket.
    pub far_ns: u64,
}

/// The pools of all hosts.
pub(super) struct Pools {
    layout: SharedMemory,
    ring: Allocations,
    control: Allocations,
    pools: Vec<PoolState>,
    ranks: Vec<RankMemory>,
    /// Unless all are made at the start: the pairs that have a ring, sender first, and the pools besides its own that
    /// each rank has mapped.
    rings: HashSet<(Rank, Rank), FixedState>,
    mappings: HashSet<(Rank, usize), FixedState>,
}

impl Pools {
    /// The pools once every rank has started. `None` if the profile has none, or no two ranks share a host.
    pub fn new(setup: &Setup) -> Option<Pools> {
        let layout = setup.profile().shared_memory;
        if layout.pool == Pool::None || !setup.has(Distance::Local) {
            return None;
        }
        let mut all = Pools {
            layout,
            ring: Allocations::of(1, layout.ring_size, layout.padding),
            control: Allocations::of(layout.control_blocks.into(), layout.control_size, layout.padding),
            pools: Vec::new(),
            ranks: vec![RankMemory::default(); setup.ranks() as usize],
            rings: HashSet::default(),
            mappings: HashSet::default(),
        };
        for ranks in setup.ranks_by_host().iter().filter(|ranks| ranks.len() > 1) {
            let first_pool = all.pools.len();
            all.place(ranks, setup.profile().processors.sockets.into());
            all.start(ranks, first_pool, HostCores::of(setup, ranks.len()).count);
        }
        Some(all)
    }

    /// Gives one host's ranks their sockets and pools.
    fn place(&mut self, ranks: &[Rank], sockets: u64) {
        let rank_bytes = self.ring.plus(self.control).times(ranks.len() as u64 - 1).padded_bytes;
        let rank_bytes = rank_bytes.div_ceil(PAGE_BYTES).saturating_mul(PAGE_BYTES);
        let mut last_socket = None;
        for (place, rank) in (0..).zip(ranks) {
            let socket = place * sockets / ranks.len() as u64;
            let opens_pool = match self.layout.pool {
                Pool::PerHost => place == 0,
                Pool::PerSocket => last_socket.replace(socket) != Some(socket),
                Pool::PerProcess | Pool::None => true,
            };
            self.pools.extend(opens_pool.then(PoolState::default));
            let pool = self.pools.len() - 1;
            self.pools[pool].members += 1;
            self.pools[pool].bytes = self.pools[pool].bytes.saturating_add(rank_bytes);
            self.ranks[rank.index()] = RankMemory { pool, socket, ..RankMemory::default() };
        }
    }

    /// Does what a host's ranks do before their first calls, which wait for the slowest. They all do the same, so the
    /// time is that of the busier resource: a core, or a pool's lock.
    fn start(&mut self, ranks: &[Rank], first_pool: usize, cores: usize) {
        let (layout, pools) = (self.layout, &self.pools[first_pool..]);
        let connects = layout.connect == Connect::AtStart;
        let made = self.ring.plus(self.control).times(if connects { ranks.len() as u64 - 1 } else { 0 });
        let mapping_ns = layout.map_ns.saturating_mul(if connects { pools.len() as u64 } else { 1 });
        let largest = pools.iter().max_by_key(|pool| pool.members).expect("a host has a pool");
        let allocating_ns = made.count.saturating_mul(self.allocation_ns(largest));
        let own_ns = made
            .pages()
            .saturating_mul(layout.page_ns)
            .saturating_add(allocating_ns)
            .saturating_add(mapping_ns);
        let core_ns = own_ns.saturating_mul(ranks.len().div_ceil(cores) as u64);
        let lock_ns = allocating_ns.saturating_mul(largest.members).saturating_add(mapping_ns);
        let host_bytes = pools.iter().map(|pool| pool.bytes).fold(0, u64::saturating_add);
        for rank in ranks {
            let memory = &mut self.ranks[rank.index()];
            memory.held = made;
            memory.footprint = Footprint {
                mapped_bytes: if connects { host_bytes } else { self.pools[memory.pool].bytes },
                touched_bytes: 0,
                allocations: made.count,
                start_ns: core_ns.max(lock_ns).min(END_OF_TIME),
            };
        }
    }

    fn allocation_ns(&self, pool: &PoolState) -> u64 {
        self.layout.allocate_ns + if pool.members > 1 { self.layout.lock_ns } else { 0 }
    }

    /// Whether a send may wait for a lock, so that its time depends on how far the other ranks have come.
    pub fn locks_in_sends(&self) -> bool {
        self.layout.connect == Connect::FirstUse && self.pools.iter().any(|pool| pool.members > 1)
    }

    /// Writes a packet into a pair's ring at this time, and first makes the ring if there is none.
    pub fn write(&mut self, from: Rank, to: Rank, now: u64) -> RingCosts {
        let (home, mut done) = (self.home(from, to), now);
        if self.layout.connect == Connect::FirstUse && self.rings.insert((from, to)) {
            done = done.saturating_add(self.map(from, to));
            done = self.allocate(from, to, self.control, done);
            done = self.allocate(from, home, self.ring, done);
        }
        RingCosts { setup_ns: done - now, far_ns: self.if_far(from, home, self.layout.far_write_ns) }
    }

    /// Reads a packet from a pair's ring.
    pub fn read(&mut self, from: Rank, to: Rank) -> RingCosts {
        let home = self.home(from, to);
        let setup_ns = if self.layout.connect == Connect::FirstUse { self.map(to, home) } else { 0 };
        RingCosts { setup_ns, far_ns: self.if_far(to, home, self.layout.far_read_ns) }
    }

    fn home(&self, from: Rank, to: Rank) -> Rank {
        if self.layout.rings_at == RingsAt::Sender { from } else { to }
    }

    /// `ns` if the rings of `home` are on another socket than `user`. Memory lies on the socket of its home, unless the
    /// ranks of several sockets share its pages: those lie on the first.
    fn if_far(&self, user: Rank, home: Rank, ns: u64) -> u64 {
        let shares_pages = self.layout.pool == Pool::PerHost && self.layout.padding < PAGE_BYTES;
        let socket = if shares_pages { 0 } else { self.ranks[home.index()].socket };
        if self.ranks[user.index()].socket == socket { 0 } else { ns }
    }

    /// Has `rank` map the pool of `owner`, and returns the time that this takes.
    fn map(&mut self, rank: Rank, owner: Rank) -> u64 {
        let pool = self.ranks[owner.index()].pool;
        let memory = &mut self.ranks[rank.index()];
        if pool == memory.pool || !self.mappings.insert((rank, pool)) {
            return 0;
        }
        memory.footprint.mapped_bytes = memory.footprint.mapped_bytes.saturating_add(self.pools[pool].bytes);
        self.layout.map_ns
    }

    /// Has `rank` make allocations that lie at `owner`, from this time. Returns when it is done.
    fn allocate(&mut self, rank: Rank, owner: Rank, made: Allocations, at: u64) -> u64 {
        self.ranks[rank.index()].footprint.allocations += made.count;
        let RankMemory { pool, held, .. } = self.ranks[owner.index()];
        self.ranks[owner.index()].held = held.plus(made);
        let allocating_ns = made.count * self.allocation_ns(&self.pools[pool]);
        let pool = &mut self.pools[pool];
        let start = if pool.members > 1 && made.count > 0 { at.max(pool.unlocked_at) } else { at };
        let done = start.saturating_add(allocating_ns);
        pool.unlocked_at = pool.unlocked_at.max(done);
        done.saturating_add((held.plus(made).pages() - held.pages()).saturating_mul(self.layout.page_ns))
    }

    /// What a rank has taken so far.
    pub fn footprint(&self, rank: Rank) -> Footprint {
        let RankMemory { held, footprint, .. } = self.ranks[rank.index()];
        Footprint { touched_bytes: held.pages().saturating_mul(PAGE_BYTES), ..footprint }
    }
}

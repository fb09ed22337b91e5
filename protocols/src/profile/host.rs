//! What a profile says of a host: how its ranks share the cores, and how they lay out their shared memory.

use serde::{Deserialize, Serialize};
use std::fmt;

option! {
    /// What a rank does with its core while it waits in MPI.
    WhileWaiting {
        /// It polls until its time slice is over.
        Spin,
        /// It gives the core up after each turn of progress that finds nothing, and stays runnable.
        Yield,
        /// It leaves the run queue until a packet arrives.
        Sleep,
    }
}

option! {
    /// Where a process that is no rank and always wants to run, such as a profiler's daemon, runs on each host.
    DaemonCore {
        /// There is no such process.
        None,
        /// It takes turns with whatever ranks its core has.
        Shared,
        /// It has a core to itself, and the ranks share the others.
        Own,
    }
}

/// A host's cores, and the operating system's scheduler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Processors {
    /// How many cores a host has; 0 is one for each of its ranks.
    pub cores: u32,
    /// How many sockets a host has; at least 1. Consecutive ranks share one.
    pub sockets: u32,
    /// How long a process keeps a core that another wants; at least 1.
    pub slice_ns: u64,
    /// The time for a core to go from one process to another.
    pub switch_ns: u64,
    /// Where the daemon runs.
    pub daemon: DaemonCore,
}

impl Default for Processors {
    fn default() -> Self {
        Processors { cores: 0, sockets: 1, slice_ns: 4_000_000, switch_ns: 1500, daemon: DaemonCore::None }
    }
}

option! {
    /// Which of a host's ranks allocate from the same pool of shared memory.
    Pool {
        /// Shared memory takes no space and no time to set up.
        None,
        /// All of them, behind one lock.
        PerHost,
        /// Those of a socket, behind one lock.
        PerSocket,
        /// Each has a segment of its own, with no lock.
        PerProcess,
    }
}

option! {
    /// When the ring from one rank to another is made.
    Connect {
        /// For every pair, before the first call.
        AtStart,
        /// By the pair's first packet.
        FirstUse,
    }
}

option! {
    /// In whose memory a ring lies.
    RingsAt {
        /// That of the rank which reads it.
        Receiver,
        /// That of the rank which writes it.
        Sender,
    }
}

/// How the ranks of a host allocate the rings between them, and what that costs. The default sizes are those of
/// Rendez's own link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SharedMemory {
    /// Who shares a pool.
    pub pool: Pool,
    /// When a ring is made.
    pub connect: Connect,
    /// Where a ring lies. Its control blocks lie at the receiver.
    pub rings_at: RingsAt,
    /// Each allocation is rounded up to a multiple of this; at least 1.
    pub padding: u64,
    /// The bytes of a ring; at least 1.
    pub ring_size: u64,
    /// How many control blocks, such as a head and a tail, are allocated beside each ring.
    pub control_blocks: u32,
    /// The bytes of each; at least 1.
    pub control_size: u64,
    /// The processor's time for an allocation, during which it holds the pool's lock.
    pub allocate_ns: u64,
    /// What it adds to take a lock that other ranks use.
    pub lock_ns: u64,
    /// The processor's time to touch a 4 KiB page for the first time.
    pub page_ns: u64,
    /// The processor's time to map a pool.
    pub map_ns: u64,
    /// What it adds to write a packet into a ring on another socket.
    pub far_write_ns: u64,
    /// What it adds to read a packet from such a ring.
    pub far_read_ns: u64,
}

impl Default for SharedMemory {
    fn default() -> Self {
        SharedMemory {
            pool: Pool::None,
            connect: Connect::FirstUse,
            rings_at: RingsAt::Receiver,
            padding: 64,
            ring_size: 2 << 10,
            control_blocks: 1,
            control_size: 128,
            allocate_ns: 50,
            lock_ns: 200,
            page_ns: 2000,
            map_ns: 20_000,
            far_write_ns: 50,
            far_read_ns: 150,
        }
    }
}

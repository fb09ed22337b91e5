//! The ways in which a long message can be made to move.

use super::plan::Row;
use clap::ValueEnum;
use rendez::Profile;
use rendez::protocols::profile::Rendezvous;
use rendez::transports::Transport;
use rendez::transports::shm::Support;
use serde::Serialize;
use std::fmt;

/// A forced mechanism carries every message longer than this.
pub const FORCED_ABOVE: u64 = 1 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Mechanism {
    /// Whatever the profile picks by size, on ordinary buffers
    Auto,
    /// The same on buffers from the shared heap
    AutoHeap,
    /// Eager up to the profile's limit and in fragments above it, and never in place
    AutoCopy,
    /// Fragments, copied in and out of the link
    Copy,
    /// The receiver reads the sender's memory (within a host, by CMA)
    Get,
    /// The sender writes the receiver's memory
    Put,
    /// The receiver reads one half while the sender writes the other
    Both,
    /// As get, on buffers from the shared heap
    GetHeap,
    /// As both, on buffers from the shared heap
    BothHeap,
}

use Mechanism::*;

impl Mechanism {
    /// Those that are timed unless others are asked for.
    pub fn usual(transport: Transport) -> &'static [Mechanism] {
        match transport {
            Transport::Shm => &[Auto, AutoHeap, Copy, Get, Both, GetHeap, BothHeap],
            Transport::Tcp | Transport::Udp => &[Auto],
            Transport::Ofi => &[Auto, Copy, Get],
            Transport::Verbs => &[Auto, AutoHeap, Copy, Get, Put],
        }
    }

    pub fn uses_heap(self) -> bool {
        matches!(self, AutoHeap | GetHeap | BothHeap)
    }

    /// The protocol that it forces on long messages, if it does not leave that to the profile and the link.
    pub fn forced(self) -> Option<Rendezvous> {
        match self {
            Auto | AutoHeap | AutoCopy => None,
            Copy => Some(Rendezvous::Copy),
            Get | GetHeap => Some(Rendezvous::Get),
            Put => Some(Rendezvous::Put),
            Both | BothHeap => Some(Rendezvous::Both),
        }
    }

    /// Whether it has any bearing on a row.
    pub fn affects(self, row: &Row) -> bool {
        self.forced().is_none() || (!row.metric.by_depth() && row.size as u64 > FORCED_ABOVE)
    }

    /// Why its figures would be those of another mechanism, if they would.
    pub fn available(self, transport: Transport, support: &Support) -> Result<(), String> {
        match (transport, self) {
            _ if self.uses_heap() => support.heap.clone(),
            (Transport::Shm, Get | Put | Both) => support.cma.clone(),
            (Transport::Ofi, Put | Both) => Err("the libfabric link has no puts".into()),
            _ => Ok(()),
        }
    }

    /// The profile that makes the engine use it.
    pub fn profile(self, base: &Profile) -> Profile {
        let mut profile = base.clone();
        for link in [&mut profile.local, &mut profile.remote] {
            if self == AutoCopy {
                (link.rendezvous, link.in_place_min) = (Rendezvous::Copy, 0);
            }
            if let Some(rendezvous) = self.forced() {
                (link.rendezvous, link.rdma_min, link.heap_min) = (rendezvous, 0, 0);
                link.eager_limit = link.eager_limit.min(FORCED_ABOVE + link.header_size);
                link.first_fragment = link.first_fragment.min(FORCED_ABOVE);
            }
        }
        profile
    }
}

impl fmt::Display for Mechanism {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

//! What a rank writes down for the monitor.

use crate::launch::Control;
use crate::launch::wire::ToSupervisor;
use rendez_model::{Event, Rank, Writer};
use rendez_protocols::link::Header;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Instant;

/// A log is passed on once it is this long, or this old.
const BATCH_BYTES: usize = 48 << 10;
const BATCH_NS: u64 = 50_000_000;

/// One entry, so many nanoseconds after the one before. Packets are noted so that logs can be merged without trusting any clock.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Record<'a> {
    Event(u64, Event<'a>),
    Sent(u64, Rank, Mark),
    /// The last field is the payload's length.
    Handling(u64, Rank, Header, u64),
}

/// Tells a packet from the others that are in flight between the same two ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Mark([u8; 4]);

impl Mark {
    pub fn of(header: &Header) -> Mark {
        let hash = header.used().iter().fold(0, |hash, word| super::pattern::mix(hash ^ word));
        Mark((hash as u32).to_le_bytes())
    }
}

pub(super) struct Log {
    control: Arc<Control>,
    batch: Writer,
    /// A moment, and how long after the job's launch it was.
    origin: (Instant, u64),
    last_ns: u64,
    flushed_ns: u64,
}

impl Log {
    pub fn new(control: Arc<Control>) -> Log {
        let origin =
            (Instant::now(), control.assignment.launched.elapsed().unwrap_or_default().as_nanos() as u64);
        Log { control, batch: Writer::default(), origin, last_ns: 0, flushed_ns: origin.1 }
    }

    pub fn event(&mut self, event: &Event<'_>) {
        let later_ns = self.advance();
        // The same bytes as a `Record::Event`, which would have to own the event.
        self.batch.put(&(0u8, later_ns, event));
        self.flush_if_due();
    }

    pub fn packet(&mut self, record: impl FnOnce(u64) -> Record<'static>) {
        let later_ns = self.advance();
        self.batch.put(&record(later_ns));
        self.flush_if_due();
    }

    /// The time since the last entry.
    fn advance(&mut self) -> u64 {
        let now_ns = self.origin.1 + self.origin.0.elapsed().as_nanos() as u64;
        now_ns - std::mem::replace(&mut self.last_ns, now_ns)
    }

    fn flush_if_due(&mut self) {
        if self.batch.bytes().len() >= BATCH_BYTES || self.last_ns >= self.flushed_ns + BATCH_NS {
            self.flush();
        }
    }

    /// Passes the log on. This blocks while the supervisor is behind, which bounds the memory of both.
    pub fn flush(&mut self) {
        if !self.batch.bytes().is_empty() {
            // It fails only once the job is over, which the rank notices by itself.
            let _ = self.control.send(&ToSupervisor::Log(self.batch.bytes()));
            self.batch.clear();
        }
        self.flushed_ns = self.last_ns.max(self.origin.1);
    }
}

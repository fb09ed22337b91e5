//! What an analysis produces: a timeline as it goes, and totals at its end.

use super::MessageHistory;
use crate::Packet;
use rendez_model::{Call, LinkActivity, Operation, Rank, Site};
use serde::Serialize;

/// Takes the calls, messages and packets of a run, with their times. `()` ignores them.
pub trait Timeline {
    /// A rank was in a call. One that never returned lasts until the rank was last seen.
    fn call(&mut self, _rank: Rank, _site: Site, _ns: [u64; 2], _kind: CallKind) {}

    /// A message was given to its receiver, or the run ended without that.
    fn message(&mut self, _passage: &MessageHistory) {}

    /// A rank handled a packet.
    fn packet(&mut self, _rank: Rank, _at_ns: u64, _packet: &Packet) {}

    /// Something happened at a rank's end of a lossy link.
    fn link(&mut self, _rank: Rank, _activity: &LinkActivity) {}

    /// A rank now has so many messages that no receive has taken, and so many receives without a message.
    fn queues(&mut self, _rank: Rank, _at_ns: u64, _depths: [u32; 2]) {}
}

impl Timeline for () {}

/// What a call is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum CallKind {
    Send,
    Receive,
    Wait,
    Collective,
    Work,
    Other,
}

/// A run's overall figures, by which two runs are compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Totals {
    /// The records.
    pub events: u64,
    /// The point-to-point messages sent.
    pub messages: u64,
    /// The receives that returned a message.
    #[serde(skip)]
    pub received: u64,
    /// From the first record to the last.
    pub elapsed_ns: u64,
    /// The time in MPI's calls, over all ranks.
    pub in_calls_ns: u64,
    /// The mean time for which a message waited before the program was given it.
    pub mean_wait_ns: u64,
    /// The longest such time.
    pub longest_wait_ns: u64,
    /// The most times in a row that a waiting sender was passed over.
    pub worst_bypass: u32,
    /// The most payload that one rank held for messages that had no receive. Only packets tell this.
    pub unexpected_bytes: Option<u64>,
    /// The receives and probes with a wildcard.
    pub wildcards: u64,
    /// The tests, probes and waits whose result depends on timing.
    pub timing_calls: u64,
}

pub(super) fn kind_of(call: &Call<'_>) -> CallKind {
    match call {
        Call::Start(operation) | Call::Block(operation) => match operation {
            Operation::Send(_) => CallKind::Send,
            Operation::Recv(_) | Operation::RecvClaimed { .. } => CallKind::Receive,
            Operation::Detach(_) => CallKind::Wait,
        },
        Call::Collective(_) => CallKind::Collective,
        Call::SendRecv(..) | Call::Probe(_) => CallKind::Receive,
        Call::Wait { .. } => CallKind::Wait,
        Call::Compute(_) | Call::Await(_) => CallKind::Work,
        _ => CallKind::Other,
    }
}

//! The sending side: send buffers, room in the send queues, and selective signalling.

use super::adapter::{Adapter, SIGNALLED_MAX, Slots};
use super::meter::{Count, Meter};
use super::queue_pair::{DEPTH, QueuePair, Work};
use crate::Region;
use rendez_protocols::link::{Header, Sent, Token};
use std::collections::VecDeque;
use std::sync::Arc;

/// One send in so many asks for a completion, which also vouches for those before it.
const SIGNAL_EVERY: usize = 16;
/// The send buffers of all peers take about this much memory, unless that would be too few.
const POOL_BYTES: usize = 3 << 19;
/// The most send buffers that one peer may hold.
const SLOTS_PER_PEER: usize = 32;

/// A work request that is not yet known to be over.
#[derive(Clone, Copy, Default)]
struct Posted {
    slot: Option<u16>,
    token: Option<Token>,
    signalled: bool,
}

/// One peer's send queue.
pub(super) struct SendQueue {
    pub(super) pair: Arc<QueuePair>,
    posted: VecDeque<Posted>,
    slots: usize,
    /// How many at the back of `posted` follow the last signalled one.
    unsignalled: usize,
}

impl SendQueue {
    pub(super) fn new(pair: Arc<QueuePair>) -> SendQueue {
        SendQueue { pair, posted: VecDeque::new(), slots: 0, unsignalled: 0 }
    }

    /// Whether nothing waits for the queue pair to open.
    pub(super) fn is_flushed(&self) -> bool {
        self.posted.is_empty() || self.pair.is_open()
    }
}

pub(super) struct Sender {
    slots: Slots,
    free: Vec<u16>,
    /// Signalled work requests in flight.
    signalled: usize,
    meter: Meter,
}

impl Sender {
    pub(super) fn new(adapter: &Arc<Adapter>, slot_bytes: usize, meter: Meter) -> Result<Sender, String> {
        let count = (POOL_BYTES / slot_bytes).clamp(SLOTS_PER_PEER + SIGNAL_EVERY, 256) as u16;
        Ok(Sender {
            slots: Slots::new(adapter, count.into(), slot_bytes)?,
            free: (0..count).collect(),
            signalled: 0,
            meter,
        })
    }

    /// How many bytes the send buffers pin.
    pub(super) fn pinned_bytes(&self) -> usize {
        self.slots.bytes()
    }

    /// A queue that has no room always has a completion to come.
    #[inline]
    fn has_room(&self, queue: &SendQueue) -> bool {
        queue.posted.len() < DEPTH && self.signalled < SIGNALLED_MAX
    }

    #[inline]
    fn note(&mut self, queue: &mut SendQueue, posted: Posted) {
        queue.posted.push_back(posted);
        queue.slots += usize::from(posted.slot.is_some());
        queue.unsignalled = if posted.signalled { 0 } else { queue.unsignalled + 1 };
        self.signalled += usize::from(posted.signalled);
        self.meter.add(Count::WorkRequests, 1);
        self.meter.add(Count::Signalled, posted.signalled.into());
    }

    /// Sends a packet in one work request: inline if it fits, and otherwise from a send buffer.
    #[inline]
    pub(super) fn send(
        &mut self,
        queue: &mut SendQueue,
        header: &Header,
        payload: Region,
    ) -> Result<Sent, String> {
        if !self.has_room(queue) {
            return Ok(Sent::Refused);
        }
        let head = 8 * usize::from(header.len);
        let mut posted = Posted { signalled: queue.unsignalled + 1 == SIGNAL_EVERY, ..Posted::default() };
        if queue.pair.takes_inline(head + payload.len()) {
            queue.pair.send_inline(header, payload, posted.signalled)?;
            self.meter.add(Count::Inline, 1);
        } else {
            let Some(slot) = self.free.pop_if(|_| queue.slots < SLOTS_PER_PEER) else {
                return Ok(Sent::Refused);
            };
            let packet = self.slots.slot(slot.into()).part(0, head + payload.len());
            packet.part(0, head).fill_from(&header.words.map(u64::to_le_bytes).as_flattened()[..head]);
            payload.with_bytes(|bytes| packet.part(head, bytes.len()).fill_from(bytes));
            queue
                .pair
                .submit(Work::Send { packet, key: self.slots.key(), words: header.len }, posted.signalled)?;
            posted.slot = Some(slot);
        }
        self.meter.add(Count::CopiedBytes, payload.len());
        self.note(queue, posted);
        Ok(Sent::Done)
    }

    /// Posts signalled work, whose completion finishes the token.
    pub(super) fn start(
        &mut self,
        queue: &mut SendQueue,
        work: Work,
        token: Option<Token>,
    ) -> Result<Sent, String> {
        if !self.has_room(queue) {
            return Ok(Sent::Refused);
        }
        queue.pair.submit(work, true)?;
        self.note(queue, Posted { slot: None, token, signalled: true });
        self.meter.add(Count::Reads, matches!(work, Work::Read { .. }).into());
        self.meter.add(Count::Writes, matches!(work, Work::Write { .. }).into());
        Ok(Sent::Later)
    }

    #[inline]
    pub(super) fn is_out_of_buffers(&self) -> bool {
        self.free.is_empty()
    }

    /// Gets back the buffers of a peer that went quiet before its next signalled send.
    pub(super) fn reclaim(&mut self, queue: &mut SendQueue) -> Result<(), String> {
        if queue.posted.iter().rev().take(queue.unsignalled).any(|posted| posted.slot.is_some()) {
            self.start(queue, Work::Flush, None)?;
        }
        Ok(())
    }

    /// The queue's oldest signalled work request is over, and so is everything before it.
    #[inline]
    pub(super) fn complete(&mut self, queue: &mut SendQueue) -> Option<Token> {
        while let Some(posted) = queue.posted.pop_front() {
            self.free.extend(posted.slot);
            queue.slots -= usize::from(posted.slot.is_some());
            if posted.signalled {
                self.signalled -= 1;
                return posted.token;
            }
        }
        None
    }
}

//! The receiving side: the shared receive queue's descriptors, and the packets that wait in them.

use super::abi::ibv_wc;
use super::adapter::{Adapter, BATCH, Slots, gather};
use super::budget::{DESCRIPTORS_PER_PEER, Descriptors};
use super::meter::{Count, Meter};
use crate::Region;
use rendez_model::Rank;
use rendez_protocols::link::{Arrival, Header, Key};
use std::collections::VecDeque;
use std::sync::Arc;

#[derive(Clone, Copy)]
struct Packet {
    from: Rank,
    slot: u16,
    words: u8,
    len: usize,
}

/// A receive descriptor's buffer.
#[derive(Clone, Copy)]
struct Descriptor {
    buffer: Region,
    key: Key,
}

pub(super) struct Receiver {
    adapter: Arc<Adapter>,
    /// The memory of the descriptors, in the blocks in which they were added.
    blocks: Vec<Slots>,
    /// By number.
    descriptors: Vec<Descriptor>,
    descriptors_max: usize,
    slot_bytes: usize,
    /// By the peer's place in the link's list.
    waiting: Vec<VecDeque<Packet>>,
    /// Peers with packets waiting, in the order in which they will be served.
    turns: VecDeque<usize>,
    /// The last packet's descriptor and payload.
    current: Option<(u16, Region)>,
    /// Descriptors to post again, once there are `batch` of them.
    spent: Vec<u16>,
    batch: usize,
    meter: Meter,
}

impl Receiver {
    pub(super) fn new(adapter: &Arc<Adapter>, slot_bytes: usize, meter: Meter) -> Result<Receiver, String> {
        let Descriptors { initial, most } = adapter.descriptors;
        let mut receiver = Receiver {
            adapter: adapter.clone(),
            blocks: Vec::new(),
            descriptors: Vec::new(),
            descriptors_max: most,
            slot_bytes,
            waiting: Vec::new(),
            turns: VecDeque::new(),
            current: None,
            spent: Vec::new(),
            batch: (initial / 8).clamp(1, BATCH),
            meter,
        };
        receiver.add(Slots::new(adapter, initial, slot_bytes)?)?;
        Ok(receiver)
    }

    /// Doubles the descriptors if they are too few for so many peers to send at once.
    pub(super) fn grow_for(&mut self, peers: usize) -> Result<(), String> {
        let count = self.descriptors.len();
        if count >= (DESCRIPTORS_PER_PEER * peers).min(self.descriptors_max) {
            return Ok(());
        }
        match Slots::new(&self.adapter, count.min(self.descriptors_max - count), self.slot_bytes) {
            Ok(block) => self.add(block),
            // The link works with those that it has: a sender that finds none free is retried by its device.
            Err(_) => {
                self.descriptors_max = count;
                Ok(())
            }
        }
    }

    /// Posts a block of buffers as new descriptors.
    fn add(&mut self, block: Slots) -> Result<(), String> {
        let (first, count) = (self.descriptors.len(), block.bytes() / self.slot_bytes);
        self.descriptors
            .extend((0..count).map(|slot| Descriptor { buffer: block.slot(slot), key: block.key() }));
        self.blocks.push(block);
        self.meter.add(Count::Descriptors, count);
        let numbers: Vec<u16> = (first..first + count).map(|number| number as u16).collect();
        numbers.chunks(BATCH).try_for_each(|batch| self.post(batch))
    }

    #[inline]
    fn post(&self, numbers: &[u16]) -> Result<(), String> {
        self.adapter.post_receives(numbers, |number| {
            let Descriptor { buffer, key } = self.descriptors[usize::from(number)];
            gather(buffer, key)
        })
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.turns.is_empty()
    }

    /// Queues the packet of a receive's completion.
    #[inline]
    pub(super) fn arrive(&mut self, from: Rank, place: usize, completion: &ibv_wc) -> Result<(), String> {
        let (words, bytes) = (u32::from_be(completion.imm_data) as usize, completion.byte_len as usize);
        if !(1..=Header::WORDS_MAX).contains(&words) || !(8 * words..=self.slot_bytes).contains(&bytes) {
            return Err(format!("it sent a malformed packet ({bytes} bytes, a header of {words} words)"));
        }
        if self.waiting.len() <= place {
            self.waiting.resize_with(place + 1, VecDeque::new);
        }
        if self.waiting[place].is_empty() {
            self.turns.push_back(place);
        }
        let packet =
            Packet { from, slot: completion.wr_id as u16, words: words as u8, len: bytes - 8 * words };
        self.waiting[place].push_back(packet);
        Ok(())
    }

    /// Gives up the last packet's descriptor.
    #[inline]
    pub(super) fn release(&mut self) -> Result<(), String> {
        self.spent.extend(self.current.take().map(|(slot, _)| slot));
        if self.spent.len() >= self.batch {
            self.post(&self.spent)?;
            self.spent.clear();
        }
        Ok(())
    }

    /// The next packet that is wanted, taking peers in turn.
    #[inline]
    pub(super) fn next(&mut self, wanted: &impl Fn(Rank, u64) -> bool) -> Option<Arrival> {
        for _ in 0..self.turns.len() {
            let place = self.turns.pop_front()?;
            let packet = self.waiting[place].pop_front_if(|packet| wanted(packet.from, packet.len as u64));
            if !self.waiting[place].is_empty() {
                self.turns.push_back(place);
            }
            if let Some(packet) = packet {
                return Some(self.unpack(packet));
            }
        }
        None
    }

    #[inline]
    fn unpack(&mut self, Packet { from, slot, words, len }: Packet) -> Arrival {
        let (bytes, head) = (self.descriptors[usize::from(slot)].buffer, 8 * usize::from(words));
        let mut header = Header { len: words, ..Header::default() };
        bytes.part(0, head).with_bytes(|bytes| {
            for (word, bytes) in header.words.iter_mut().zip(bytes.as_chunks().0) {
                *word = u64::from_le_bytes(*bytes);
            }
        });
        self.current = Some((slot, bytes.part(head, len)));
        Arrival::Packet { from, header, len: len as u64, offer: None }
    }

    /// The last packet's payload.
    #[inline]
    pub(super) fn payload(&self) -> Region {
        self.current.map_or(Region::EMPTY, |(_, payload)| payload)
    }
}

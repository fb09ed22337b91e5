//! The receiving side: the shared receive queue's descriptors, and the packets that wait in them.

use super::VerbsOptions;
use super::abi::ibv_wc;
use super::adapter::{Adapter, BATCH, Slots};
use crate::Region;
use rendez_model::Rank;
use rendez_protocols::link::{Arrival, Header};
use std::collections::VecDeque;
use std::sync::Arc;

#[derive(Clone, Copy)]
struct Packet {
    from: Rank,
    slot: u16,
    words: u8,
    len: usize,
}

pub(super) struct Receiver {
    slots: Slots,
    /// By the peer's place in the link's list.
    waiting: Vec<VecDeque<Packet>>,
    /// Peers with packets waiting, in the order in which they will be served.
    turns: VecDeque<usize>,
    /// The last packet's slot and payload.
    current: Option<(u16, Region)>,
    /// Descriptors to post again, once there are `batch` of them.
    spent: Vec<u16>,
    batch: usize,
}

impl Receiver {
    pub(super) fn new(adapter: &Arc<Adapter>, options: &VerbsOptions) -> Result<Receiver, String> {
        let descriptors = options.descriptor_count();
        let slots = Slots::new(adapter, descriptors, options.slot_bytes())?;
        (0..descriptors)
            .collect::<Vec<_>>()
            .chunks(BATCH)
            .try_for_each(|batch| slots.post_receives(batch))?;
        let batch = usize::from(descriptors / 8).clamp(1, BATCH);
        let (waiting, turns, current, spent) = Default::default();
        Ok(Receiver { slots, waiting, turns, current, spent, batch })
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.turns.is_empty()
    }

    /// Queues the packet of a receive's completion.
    #[inline]
    pub(super) fn arrive(&mut self, from: Rank, place: usize, completion: &ibv_wc) -> Result<(), String> {
        let (words, bytes) = (u32::from_be(completion.imm_data) as usize, completion.byte_len as usize);
        if !(1..=Header::WORDS_MAX).contains(&words)
            || !(8 * words..=self.slots.slot(0).len()).contains(&bytes)
        {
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
            self.slots.post_receives(&self.spent)?;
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
        let (bytes, head) = (self.slots.slot(slot), 8 * usize::from(words));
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

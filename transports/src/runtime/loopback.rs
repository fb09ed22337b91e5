//! A rank's link to itself.

use crate::{Device, Region};
use rendez_model::{MESSAGE_BYTES_MAX, Rank};
use rendez_protocols::link::{Abilities, Arrival, Header, Link, LinkError, Route, Sent, Token};
use std::collections::VecDeque;

/// Past this many queued bytes it refuses payloads, so that a long message is not held twice.
const QUEUED_BYTES_MAX: usize = 1 << 20;

#[derive(Debug)]
pub(super) struct Loopback {
    rank: Rank,
    /// Each header, with its payload's length.
    packets: VecDeque<(Header, usize)>,
    /// The payloads in order, starting with that of the packet last polled.
    bytes: VecDeque<u8>,
    polled_len: usize,
}

impl Loopback {
    pub fn new(rank: Rank) -> Loopback {
        Loopback { rank, packets: VecDeque::new(), bytes: VecDeque::new(), polled_len: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.packets.is_empty()
    }
}

impl Link<Region> for Loopback {
    fn abilities(&self) -> Abilities {
        Abilities { send_bytes_max: MESSAGE_BYTES_MAX, ..Abilities::default() }
    }

    fn send(
        &mut self,
        _: Route,
        header: &Header,
        payload: Region,
        _: Option<Token>,
    ) -> Result<Sent, LinkError> {
        if !payload.is_empty() && self.bytes.len() - self.polled_len > QUEUED_BYTES_MAX {
            return Ok(Sent::Refused);
        }
        self.packets.push_back((*header, payload.len()));
        payload.with_bytes(|bytes| self.bytes.extend(bytes));
        Ok(Sent::Done)
    }

    fn poll(&mut self, wanted: impl Fn(Rank, u64) -> bool) -> Result<Option<Arrival>, LinkError> {
        self.bytes.drain(..std::mem::take(&mut self.polled_len));
        let packet = self.packets.pop_front_if(|(_, len)| wanted(self.rank, *len as u64));
        Ok(packet.map(|(header, len)| {
            self.polled_len = len;
            Arrival::Packet { from: self.rank, header, len: len as u64, offer: None }
        }))
    }

    fn read(&mut self, into: Region) {
        let (front, back) = self.bytes.as_slices();
        let split = front.len().min(into.len());
        into.part(0, split).fill_from(&front[..split]);
        into.part(split, into.len() - split).fill_from(&back[..into.len() - split]);
    }
}

impl Device for Loopback {}

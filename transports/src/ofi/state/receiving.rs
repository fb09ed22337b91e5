//! Puts packets together from frames and tagged messages, and hands them on in order, a peer at a time.

use super::super::endpoint::{Received, Unsuccessful};
use super::super::peer::{Incoming, Path, Payload};
use super::super::unavailable;
use super::super::wire::{Frame, Stamp, only_label};
use super::{FRAME_RECEIVES, Purpose, State, misbehaved};
use crate::Region;
use crate::runtime::Block;
use rendez_model::Rank;
use rendez_protocols::link::{Arrival, LinkError};

/// While packets are waiting, the completion queue is read only once in so many polls.
const POLLS_PER_PROGRESS: u32 = 8;
/// A payload up to this long is copied out of a block that could hold the longest, so that it occupies little.
const COPIED_BYTES_MAX: usize = 2048;

impl State {
    pub(super) fn post_frame_receives(&mut self) -> Result<(), LinkError> {
        while self.frame_receives < FRAME_RECEIVES {
            let block = self.pool.take(self.frame_bytes());
            let into = block.region().part(0, self.frame_bytes());
            if self.endpoint.receive(into, None, Purpose::Frame(block)).map_err(unavailable)?.is_err() {
                break;
            }
            self.frame_receives += 1;
        }
        Ok(())
    }

    pub(super) fn on_frame(
        &mut self,
        block: Block,
        result: Result<Received, Unsuccessful>,
    ) -> Result<(), LinkError> {
        self.frame_receives -= 1;
        let len = match result {
            Ok(received) => received.len,
            Err(why) => {
                self.on_failed(None, "a receive", why);
                return Ok(());
            }
        };
        let message = (len <= self.frame_bytes()).then(|| block.region().part(0, len));
        let decoded = message.and_then(|message| message.with_bytes(Frame::decode));
        let (stamp, frame, start) = decoded.ok_or_else(|| unavailable("a malformed message arrived"))?;
        self.ensure_peer(stamp.from)?;
        if let (Frame::Packet(header), false) = (frame, stamp.is_split) {
            let payload = self.in_block(block.region().part(start, len - start), block, Path::Frame);
            return self.on_parts(stamp, Incoming { header: Some(header), payload: Some(payload) });
        }
        self.pool.put(block);
        match frame {
            Frame::Packet(header) => self.on_parts(stamp, Incoming { header: Some(header), payload: None }),
            Frame::Credit(units) => (self.peers.entry(stamp.from).or_default().on_credit(units))
                .map_err(|what| misbehaved(stamp.from, what)),
            Frame::Get { number, from, len } => self.serve(stamp.from, number, from, len),
            Frame::Hello => {
                self.peers.entry(stamp.from).or_default().has_greeted = true;
                self.address(stamp.from).map(drop)
            }
            Frame::Leaving(_) | Frame::MayLeave => {
                self.on_leaving(stamp.from, frame);
                Ok(())
            }
        }
    }

    /// The payload that is at `bytes`, inside a block.
    fn in_block(&mut self, bytes: Region, block: Block, path: Path) -> Payload {
        let len = bytes.len();
        if len > COPIED_BYTES_MAX {
            return Payload { len, bytes, block: Some(block), path };
        }
        let small = self.pool.take(len);
        let copy = small.region().part(0, len);
        bytes.with_bytes(|bytes| copy.fill_from(bytes));
        self.pool.put(block);
        Payload { len, bytes: copy, block: Some(small), path }
    }

    /// Takes in a tagged message, which is in a block or else in its offer's buffer.
    pub(super) fn on_tagged(
        &mut self,
        Received { len, tagging }: Received,
        (block, buffer): (Option<Block>, Region),
        path: Path,
    ) -> Result<(), LinkError> {
        let stamp = Stamp::decode(tagging.data);
        self.ensure_peer(stamp.from)?;
        if len > self.payload_bytes {
            return Err(misbehaved(stamp.from, "sent a packet that is longer than the limit"));
        }
        let payload = match block {
            Some(block) => self.in_block(block.region().part(0, len), block, path),
            None => Payload { len, bytes: buffer.part(0, len.min(buffer.len())), block: None, path },
        };
        let header = (!stamp.is_split).then(|| only_label(self.layout.label(tagging.tag)));
        self.on_parts(stamp, Incoming { header, payload: Some(payload) })
    }

    fn on_parts(&mut self, stamp: Stamp, parts: Incoming) -> Result<(), LinkError> {
        let peer = self.peers.entry(stamp.from).or_default();
        let has_turn = peer.has_incoming();
        peer.on_arrival(stamp.sequence, parts).map_err(|what| misbehaved(stamp.from, what))?;
        if !has_turn {
            self.turns.push_back(stamp.from);
        }
        Ok(())
    }

    pub fn poll(&mut self, wanted: &dyn Fn(Rank, u64) -> bool) -> Result<Option<Arrival>, LinkError> {
        if let Some(block) = self.current.take().and_then(|payload| payload.block) {
            self.pool.put(block);
        }
        self.catch_all.on_poll();
        if self.polls_since_progress < POLLS_PER_PROGRESS
            && let Some(arrival) = self.next_arrival(wanted)?
        {
            self.polls_since_progress += 1;
            return Ok(Some(arrival));
        }
        self.progress();
        self.health()?;
        self.next_arrival(wanted)
    }

    fn next_arrival(&mut self, wanted: &dyn Fn(Rank, u64) -> bool) -> Result<Option<Arrival>, LinkError> {
        if let Some(finished) = self.finished.pop_front() {
            return Ok(Some(finished));
        }
        for _ in 0..self.turns.len() {
            self.turns.rotate_left(1);
            let from = self.turns[self.turns.len() - 1];
            let Some((&header, &Payload { len, path, .. })) = self.peers[&from].next() else {
                // The part that is missing may be among the provider's unexpected messages.
                self.catch_all.hurry();
                continue;
            };
            if !wanted(from, len as u64) {
                continue;
            }
            let Some(offer) = self.settle_match(from, &header, path)? else { continue };
            let peer = self.peers.get_mut(&from).expect("a peer that has a turn is known");
            let (payload, credit) = peer.take_next();
            self.current = Some(payload);
            if !peer.has_incoming() {
                self.turns.pop_back();
            }
            if let Some(units) = credit {
                self.send_unnumbered(from, Frame::Credit(units))?;
            }
            return Ok(Some(Arrival::Packet { from, header, len: len as u64, offer: offer.0 }));
        }
        Ok(None)
    }

    /// Whether a poll may return something with no more help from the provider.
    pub fn has_arrivals(&self) -> bool {
        !self.finished.is_empty() || self.turns.iter().any(|from| self.peers[from].next().is_some())
    }

    /// Fills `into` from the last packet's payload, and says whether that took a copy.
    pub fn read(&self, into: Region) -> bool {
        let bytes = self.current.as_ref().expect("a read follows a packet").bytes;
        let is_elsewhere = bytes.as_ptr() != into.as_ptr();
        if is_elsewhere {
            bytes.part(0, into.len()).with_bytes(|bytes| into.fill_from(bytes));
        }
        is_elsewhere
    }
}

//! Turns a packet into one or two messages, and keeps those that the provider cannot take yet.

use super::super::endpoint::Tagging;
use super::super::peer::{Outgoing, Source};
use super::super::wire::{FRAME_BYTES_MAX, Frame, Stamp, only_label};
use super::{Purpose, State, broken};
use crate::Region;
use rendez_model::Rank;
use rendez_protocols::link::{Arrival, Header, LinkError, Sent, Token};

const KNOWN: &str = "a peer has been looked up before anything is sent to it";

impl State {
    /// Sends a packet, unless the peer's window is full.
    ///
    /// A labelled packet's payload is a tagged message with nothing added, so that it can land in a receive's buffer.
    /// If its header holds more than the label, a frame goes ahead with that. Any other packet is one frame.
    pub fn send(
        &mut self,
        to: Rank,
        header: &Header,
        payload: Region,
        lend: Option<Token>,
    ) -> Result<Sent, LinkError> {
        if payload.len() > self.payload_bytes {
            let (len, most) = (payload.len(), self.payload_bytes);
            return Err(broken(to)(format!("{len} bytes at once are more than the limit of {most}")));
        }
        let address = self.address(to)?;
        let peer = self.peers.get_mut(&to).expect(KNOWN);
        let Some(sequence) = peer.admit(payload.len()) else { return Ok(Sent::Refused) };
        let mut stamp = Stamp { from: self.rank, sequence, is_split: false };
        let label = header.label().filter(|_| self.abilities.matches);
        let Some((label, tag)) = label.and_then(|label| Some((label, self.layout.tag(self.rank, label)?)))
        else {
            return self.send_frame(to, stamp, Frame::Packet(*header), payload).map(|()| Sent::Done);
        };
        stamp.is_split = *header != only_label(label);
        if stamp.is_split {
            self.send_frame(to, stamp, Frame::Packet(*header), Region::EMPTY)?;
        }
        let tagging = Some(Tagging { tag, data: stamp.encode() });
        let is_short = payload.len() <= self.endpoint.domain.inject_bytes_max;
        let peer = &self.peers[&to];
        if is_short
            && peer.backlog.is_empty()
            && (peer.has_greeted || !self.layout.is_directed())
            && self.endpoint.inject(address, payload, tagging).map_err(broken(to))?
        {
            return Ok(Sent::Done);
        }
        if let Some(token) = lend {
            self.submit(to, Outgoing { bytes: payload, tagging, source: Source::Lent(token) })?;
            return Ok(Sent::Later);
        }
        let block = self.pool.take(payload.len());
        let bytes = block.region().part(0, payload.len());
        payload.with_bytes(|payload| bytes.fill_from(payload));
        self.submit(to, Outgoing { bytes, tagging, source: Source::Copy(block) }).map(|()| Sent::Done)
    }

    /// Sends a frame that belongs to no packet.
    pub(super) fn send_unnumbered(&mut self, to: Rank, frame: Frame) -> Result<(), LinkError> {
        self.send_frame(to, Stamp { from: self.rank, sequence: 0, is_split: false }, frame, Region::EMPTY)
    }

    fn send_frame(&mut self, to: Rank, stamp: Stamp, frame: Frame, payload: Region) -> Result<(), LinkError> {
        let mut start = [0; FRAME_BYTES_MAX];
        let len = frame.encode(stamp, &mut start);
        let block = self.pool.take(len + payload.len());
        let bytes = block.region().part(0, len + payload.len());
        bytes.part(0, len).fill_from(&start[..len]);
        payload.with_bytes(|payload| bytes.part(len, payload.len()).fill_from(payload));
        let source = if let Frame::Credit(_) | Frame::Hello | Frame::MayLeave = frame {
            Source::Answer(block)
        } else {
            Source::Copy(block)
        };
        self.submit(to, Outgoing { bytes, tagging: None, source })
    }

    /// Gives a message to the provider, now or once it has taken the earlier ones to that peer.
    pub(super) fn submit(&mut self, to: Rank, message: Outgoing) -> Result<(), LinkError> {
        self.address(to)?;
        self.unsent += usize::from(!matches!(message.source, Source::Answer(_)));
        let backlog = &mut self.peers.get_mut(&to).expect(KNOWN).backlog;
        backlog.push_back(message);
        if backlog.len() == 1 && !self.send_backlog(to)? {
            self.backlogged.push(to);
        }
        Ok(())
    }

    pub(super) fn send_backlogs(&mut self) -> Result<(), LinkError> {
        for index in (0..self.backlogged.len()).rev() {
            if self.send_backlog(self.backlogged[index])? {
                self.backlogged.swap_remove(index);
            }
        }
        Ok(())
    }

    /// Returns whether the provider took all of it.
    fn send_backlog(&mut self, to: Rank) -> Result<bool, LinkError> {
        loop {
            let peer = self.peers.get_mut(&to).expect(KNOWN);
            let Some(Outgoing { bytes, tagging, source }) = peer.backlog.pop_front() else { return Ok(true) };
            let (address, is_answer) = (peer.address.expect(KNOWN), matches!(source, Source::Answer(_)));
            let refused = if tagging.is_some() && self.layout.is_directed() && !peer.has_greeted {
                source
            } else if bytes.len() > self.endpoint.domain.inject_bytes_max {
                let started = self.endpoint.send(address, bytes, tagging, Purpose::Send(to, source));
                match started.map_err(broken(to))? {
                    Err(Purpose::Send(_, source)) => source,
                    _ => continue,
                }
            } else {
                match self.endpoint.inject(address, bytes, tagging) {
                    Ok(false) => source,
                    Err(why) if !is_answer => return Err(broken(to)(why)),
                    _ => {
                        self.on_sent(to, source);
                        continue;
                    }
                }
            };
            peer.backlog.push_front(Outgoing { bytes, tagging, source: refused });
            return Ok(false);
        }
    }

    /// The provider is done with a message's memory.
    pub(super) fn on_sent(&mut self, peer: Rank, source: Source) {
        self.unsent -= usize::from(!matches!(source, Source::Answer(_)));
        match source {
            Source::Copy(block) | Source::Answer(block) => self.pool.put(block),
            Source::Lent(token) => self.finished.push_back(Arrival::Finished { peer, token }),
            Source::Registered(key) => self.on_served(key),
        }
    }
}

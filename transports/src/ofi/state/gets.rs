//! Gets, as tagged messages: the receiver posts its buffer under a tag of its own, and then asks for the bytes.
//!
//! The provider moves them by its own protocol for long messages, and always finds the receive posted. The link
//! registers nothing with it, so no provider's rules for keys, offsets or endpoints apply.

use super::super::endpoint::{Filter, Received, Tagging, Unsuccessful};
use super::super::peer::{Outgoing, Source};
use super::super::wire::{Frame, tag_of_get};
use super::{GETS_MAX, Purpose, State, broken, misbehaved};
use crate::Region;
use rendez_model::Rank;
use rendez_protocols::Rights;
use rendez_protocols::link::{Arrival, Key, LinkError, Remote, Sent, Token};

impl State {
    pub fn register(&mut self, memory: Region) -> Key {
        self.registry.insert(memory)
    }

    /// A peer can have had the bytes, and have said so, before the provider reports their send as complete.
    pub fn deregister(&mut self, key: Key) {
        self.registry.remove(key);
        if self.serving.contains_key(&key) {
            self.wait_for("the end of a send that has arrived", |state| !state.serving.contains_key(&key));
        }
    }

    pub fn get(&mut self, peer: Rank, into: Region, from: Remote, token: Token) -> Result<Sent, LinkError> {
        self.address(peer)?;
        if self.gets == GETS_MAX {
            return Ok(Sent::Refused);
        }
        let (number, len) = (self.next_get, into.len());
        let filter = Some(Filter { from: None, tag: tag_of_get(number), ignore: 0 });
        if self
            .endpoint
            .receive(into, filter, Purpose::Get { peer, token, len })
            .map_err(broken(peer))?
            .is_err()
        {
            return Ok(Sent::Refused);
        }
        (self.gets, self.next_get) = (self.gets + 1, number.wrapping_add(1));
        self.send_unnumbered(peer, Frame::Get { number, from, len: len as u64 }).map(|()| Sent::Later)
    }

    pub(super) fn on_got(
        &mut self,
        peer: Rank,
        token: Token,
        len: usize,
        result: Result<Received, Unsuccessful>,
    ) -> Result<(), LinkError> {
        self.gets -= 1;
        match result {
            Ok(received) if received.len == len => self.finished.push_back(Arrival::Finished { peer, token }),
            Ok(received) => return Err(misbehaved(peer, &format!("sent {} bytes, not {len}", received.len))),
            Err(why) => self.on_failed(Some(peer), "the receive of a long message", why),
        }
        Ok(())
    }

    /// Sends the bytes that a peer's get asks for.
    pub(super) fn serve(&mut self, peer: Rank, number: u32, from: Remote, len: u64) -> Result<(), LinkError> {
        let bytes =
            self.registry.resolve(from, len as usize, Rights::Read).map_err(|why| misbehaved(peer, &why))?;
        *self.serving.entry(from.key).or_default() += 1;
        let tagging = Some(Tagging { tag: tag_of_get(number), data: 0 });
        self.submit(peer, Outgoing { bytes, tagging, source: Source::Registered(from.key) })
    }

    pub(super) fn on_served(&mut self, key: Key) {
        if let Some(others @ 1..) = self.serving.remove(&key).map(|sends| sends - 1) {
            self.serving.insert(key, others);
        }
    }
}

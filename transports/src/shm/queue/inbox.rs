//! The receiver's end of all its channels.

use super::ring::{Next, Payload, Reader, Shape};
use super::{Bell, Channel, Host, WORDS_MAX, Word};
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Duration;

/// So few channels are watched even when they are idle: polling them costs less than the bell does.
const WATCHED_FREELY: usize = 4;
/// Beyond that, a channel that has been idle for so many polls is left to the bell.
const POLLS_PER_SWEEP: u32 = 2048;

struct Inlet<H: Host> {
    reader: Reader<H::Lines>,
    channel: &'static Channel<H::Word>,
    id: u32,
    sender: u32,
    /// The reader's head at the last sweep.
    swept_at: u32,
}

/// A record, without its payload.
pub struct Received {
    pub sender: u32,
    pub header: [u64; WORDS_MAX],
    pub words: usize,
    pub len: usize,
}

/// Takes records from each sender in turn.
pub struct Inbox<H: Host> {
    bell: &'static Bell<H::Word>,
    watched: Vec<Inlet<H>>,
    unwatched: BTreeMap<u32, Inlet<H>>,
    /// The watched channel that was served last.
    served: usize,
    /// Whether that channel's head is due to be published, once the payload is no longer needed.
    due: bool,
    payload: Option<Payload<H::Lines>>,
    polls: u32,
}

impl<H: Host> Inbox<H> {
    /// The inbox behind a bell.
    pub fn new(bell: &'static Bell<H::Word>) -> Self {
        let (watched, unwatched) = Default::default();
        Inbox { bell, watched, unwatched, served: 0, due: false, payload: None, polls: 0 }
    }

    /// The next record that is `wanted`, given its sender and its payload's length.
    #[inline(always)]
    pub fn poll(
        &mut self,
        host: &mut H,
        wanted: impl Fn(u32, usize) -> bool,
    ) -> Result<Option<Received>, H::Error> {
        if self.due || self.bell.rung() || self.watched.len() > WATCHED_FREELY {
            self.tend(host)?;
        }
        let (watched, mut index) = (&mut self.watched[..], self.served);
        let mut left = watched.len();
        while left > 0 {
            index = if index + 1 < watched.len() { index + 1 } else { 0 };
            let Some(inlet) = watched.get_mut(index) else { break };
            match inlet.reader.peek() {
                Next::Record(shape) if wanted(inlet.sender, shape.len) => {
                    let (header, payload) = inlet.reader.take(shape);
                    (self.served, self.due, self.payload) = (index, inlet.reader.due(), Some(payload));
                    let (sender, Shape { words, len, .. }) = (inlet.sender, shape);
                    return Ok(Some(Received { sender, header, words, len }));
                }
                Next::Nothing | Next::Record(_) => left -= 1,
                Next::Jump(place) => {
                    inlet.follow(host, place)?;
                    // The same channel again.
                    index = index.checked_sub(1).unwrap_or(watched.len());
                }
                Next::Corrupt => return Err(host.corrupt(inlet.sender)),
            }
        }
        Ok(None)
    }

    /// Copies out the start of the payload that the last poll found.
    #[inline(always)]
    pub fn read(&self, into: &mut [u8]) {
        self.payload.as_ref().expect("a payload is read after its packet is polled").read(into);
    }

    /// Sleeps until a poll may find something, the bell is nudged, or the time is up.
    pub fn sleep(&mut self, host: &mut H, at_most: Duration) -> Result<(), H::Error> {
        // A sender may be waiting for the room that only the next poll can give back.
        if self.due || self.bell.rung() || self.watched.iter().any(Inlet::has_mail) {
            return Ok(());
        }
        self.unwatch(host, 0)?;
        if self.watched.is_empty() {
            self.bell.sleep(at_most);
        }
        Ok(())
    }

    /// How many channels a poll looks at.
    #[cfg(test)]
    pub fn watching(&self) -> usize {
        self.watched.len()
    }

    #[inline(never)]
    fn tend(&mut self, host: &mut H) -> Result<(), H::Error> {
        if std::mem::take(&mut self.due) {
            self.make_room(host)?;
        }
        if self.bell.rung() {
            self.answer(host)?;
        }
        self.polls += 1;
        if self.polls >= POLLS_PER_SWEEP {
            self.polls = 0;
            self.sweep(host)?;
        }
        Ok(())
    }

    fn make_room(&mut self, host: &mut H) -> Result<(), H::Error> {
        let inlet = &mut self.watched[self.served];
        let room = &inlet.channel.room;
        inlet.reader.publish(&room.head);
        // Pairs with the fence in `Outlet::fits_or_subscribe`.
        H::Word::fence();
        if room.awaited.load(Relaxed) != 0 && room.awaited.swap(0, Relaxed) != 0 {
            host.bell(inlet.sender)?.nudge();
        }
        Ok(())
    }

    /// Watches the channels on the bell, in the order in which they rang.
    fn answer(&mut self, host: &mut H) -> Result<(), H::Error> {
        let known = self.watched.len();
        let mut next = self.bell.answer();
        while let Some(id) = next {
            let inlet = match self.unwatched.remove(&id) {
                Some(inlet) => inlet,
                None => self.accept(host, id)?,
            };
            next = inlet.channel.below();
            self.watched.push(Inlet { swept_at: inlet.reader.head().wrapping_sub(1), ..inlet });
        }
        self.watched[known..].reverse();
        if known == 0 {
            self.served = self.watched.len();
        }
        Ok(())
    }

    fn accept(&self, host: &mut H, id: u32) -> Result<Inlet<H>, H::Error> {
        let channel = host.channel(id)?;
        let (sender, place, start) = channel.description();
        // This also ends a stack that has been bent into a loop.
        if channel.accepted.load(Relaxed) != 0 || self.watched.iter().any(|inlet| inlet.id == id) {
            return Err(host.corrupt(sender));
        }
        let reader = Reader::new(host.ring(sender, place)?, start);
        channel.accepted.store(1, Release);
        Ok(Inlet { reader, channel, id, sender, swept_at: start })
    }

    /// Stops watching the channels that have been idle since the last sweep, if they are many.
    fn sweep(&mut self, host: &mut H) -> Result<(), H::Error> {
        let idle = |inlet: &Inlet<H>| inlet.reader.head() == inlet.swept_at;
        let busy = self.watched.iter().filter(|inlet| !idle(inlet)).count();
        if self.watched.len() > WATCHED_FREELY && self.watched.len() - busy > busy / 4 {
            // Whoever's turn was next stays first.
            let turn = (self.served + 1).min(self.watched.len());
            self.watched.rotate_left(turn);
            self.watched.sort_by_key(idle);
            self.unwatch(host, busy)?;
        }
        self.watched.iter_mut().for_each(|inlet| inlet.swept_at = inlet.reader.head());
        Ok(())
    }

    /// Leaves the watched channels from `first` on to the bell, except those that turn out to have mail.
    fn unwatch(&mut self, host: &mut H, first: usize) -> Result<(), H::Error> {
        if first == self.watched.len() {
            return Ok(());
        }
        self.watched[first..].iter().for_each(|inlet| inlet.channel.watched.store(0, Release));
        // Pairs with the fence in `Outlet::send`.
        host.heavy_fence()?;
        let leaves = |inlet: &mut Inlet<H>| !(inlet.has_mail() && inlet.channel.claim());
        self.unwatched.extend(self.watched.extract_if(first.., leaves).map(|inlet| (inlet.id, inlet)));
        self.served = self.watched.len().saturating_sub(1);
        Ok(())
    }
}

impl<H: Host> Inlet<H> {
    fn has_mail(&self) -> bool {
        !matches!(self.reader.peek(), Next::Nothing)
    }

    #[cold]
    fn follow(&mut self, host: &mut H, place: super::Place) -> Result<(), H::Error> {
        // Rings only grow, so jumps cannot go round in a circle.
        if place.count <= self.reader.count() {
            return Err(host.corrupt(self.sender));
        }
        self.reader = Reader::new(host.ring(self.sender, place)?, self.reader.head());
        Ok(())
    }
}

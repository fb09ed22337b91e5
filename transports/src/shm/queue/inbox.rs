//! The receiver's end of all its channels.

use super::ring::{Next, Payload, Reader, Shape};
use super::{Channel, Doorbell, Segments, WORDS_MAX, Word};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Duration;

/// So few channels are watched even when they are idle: polling them costs less than the doorbell does.
const WATCHED_FREELY: usize = 4;
/// Beyond that, a channel that has been idle for so many polls is left to the doorbell.
const POLLS_PER_SWEEP: u32 = 2048;

/// The receiver's end of a channel.
struct ChannelReceiver<H: Segments> {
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
pub struct Inbox<H: Segments> {
    doorbell: &'static Doorbell<H::Word>,
    watched: Vec<ChannelReceiver<H>>,
    unwatched: BTreeMap<u32, ChannelReceiver<H>>,
    /// The watched channel that was served last.
    served: usize,
    /// Whether that channel's head is due to be published, once the payload is no longer needed.
    due: bool,
    payload: Option<Payload<H::Lines>>,
    /// The base of the last delta record.
    base: Option<H::Lines>,
    polls: u32,
}

impl<H: Segments> Inbox<H> {
    /// The inbox behind a doorbell.
    pub fn new(doorbell: &'static Doorbell<H::Word>) -> Self {
        let (watched, unwatched) = Default::default();
        Inbox { doorbell, watched, unwatched, served: 0, due: false, payload: None, base: None, polls: 0 }
    }

    /// The next record that is `wanted`, given its sender and its payload's length.
    #[inline(always)]
    pub fn poll(
        &mut self,
        segments: &mut H,
        wanted: impl Fn(u32, usize) -> bool,
    ) -> Result<Option<Received>, H::Error> {
        if self.due || self.doorbell.rung() || self.watched.len() > WATCHED_FREELY {
            self.maintain(segments)?;
        }
        let (watched, mut index) = (&mut self.watched[..], self.served);
        let mut left = watched.len();
        while left > 0 {
            index = if index + 1 < watched.len() { index + 1 } else { 0 };
            let Some(receiver) = watched.get_mut(index) else { break };
            match receiver.reader.peek() {
                Next::Record(shape) if wanted(receiver.sender, shape.len) => {
                    let (header, payload) = receiver.reader.take(shape);
                    (self.served, self.due, self.payload) = (index, receiver.reader.due(), Some(payload));
                    let (sender, Shape { words, len, .. }) = (receiver.sender, shape);
                    if shape.is_delta() {
                        self.find_base(segments, sender)?;
                    }
                    return Ok(Some(Received { sender, header, words, len }));
                }
                Next::Nothing | Next::Record(_) => left -= 1,
                Next::Jump(place) => {
                    receiver.follow(segments, place)?;
                    // The same channel again.
                    index = index.checked_sub(1).unwrap_or(watched.len());
                }
                Next::Corrupt => return Err(segments.corrupt(receiver.sender)),
            }
        }
        Ok(None)
    }

    /// Copies out the start of the payload that the last poll found.
    #[inline(always)]
    pub fn read(&self, into: &mut [u8]) {
        self.payload().read(into, &self.base);
    }

    /// As [`Payload::for_each_piece`], for the same payload.
    pub fn for_each_piece(&self, len: usize, visit: impl FnMut(H::Lines, u32, Range<usize>)) {
        self.payload().for_each_piece(len, &self.base, visit);
    }

    #[inline(always)]
    fn payload(&self) -> &Payload<H::Lines> {
        self.payload.as_ref().expect("a payload is read after its packet is polled")
    }

    #[inline(never)]
    fn find_base(&mut self, segments: &mut H, sender: u32) -> Result<(), H::Error> {
        self.base = self.payload.map(|payload| segments.ring(sender, payload.base())).transpose()?;
        Ok(())
    }

    /// Sleeps until a poll may find something, the doorbell is notified, or the time is up.
    pub fn sleep(&mut self, segments: &mut H, at_most: Duration) -> Result<(), H::Error> {
        // A sender may be waiting for the room that only the next poll can give back.
        if self.due || self.doorbell.rung() || self.watched.iter().any(ChannelReceiver::has_records) {
            return Ok(());
        }
        self.unwatch(segments, 0)?;
        if self.watched.is_empty() {
            self.doorbell.sleep(at_most);
        }
        Ok(())
    }

    /// How many channels a poll looks at.
    #[cfg(test)]
    pub fn watching(&self) -> usize {
        self.watched.len()
    }

    /// What a poll does only now and then: publishing a head, taking new channels, and dropping idle ones.
    #[inline(never)]
    fn maintain(&mut self, segments: &mut H) -> Result<(), H::Error> {
        if std::mem::take(&mut self.due) {
            self.make_room(segments)?;
        }
        if self.doorbell.rung() {
            self.take_pushed(segments)?;
        }
        self.polls += 1;
        if self.polls >= POLLS_PER_SWEEP {
            self.polls = 0;
            self.sweep(segments)?;
        }
        Ok(())
    }

    /// Publishes the head of the channel that was served last, and wakes its sender if it waits for room.
    fn make_room(&mut self, segments: &mut H) -> Result<(), H::Error> {
        let receiver = &mut self.watched[self.served];
        let room = &receiver.channel.room;
        receiver.reader.publish(&room.head);
        // Pairs with the fence in `ChannelSender::fits_or_subscribe`.
        H::Word::fence();
        if room.awaited.load(Relaxed) != 0 && room.awaited.swap(0, Relaxed) != 0 {
            segments.doorbell(receiver.sender)?.notify();
        }
        Ok(())
    }

    /// Watches the channels on the doorbell, in the order in which they rang.
    fn take_pushed(&mut self, segments: &mut H) -> Result<(), H::Error> {
        let known = self.watched.len();
        let mut next = self.doorbell.take_pushed();
        while let Some(id) = next {
            let receiver = match self.unwatched.remove(&id) {
                Some(receiver) => receiver,
                None => self.accept(segments, id)?,
            };
            next = receiver.channel.below();
            self.watched
                .push(ChannelReceiver { swept_at: receiver.reader.head().wrapping_sub(1), ..receiver });
        }
        self.watched[known..].reverse();
        if known == 0 {
            self.served = self.watched.len();
        }
        Ok(())
    }

    fn accept(&self, segments: &mut H, id: u32) -> Result<ChannelReceiver<H>, H::Error> {
        let channel = segments.channel(id)?;
        let (sender, place, start) = channel.description();
        // This also ends a corrupt stack that loops.
        if channel.accepted.load(Relaxed) != 0 || self.watched.iter().any(|receiver| receiver.id == id) {
            return Err(segments.corrupt(sender));
        }
        let reader = Reader::new(segments.ring(sender, place)?, start);
        channel.accepted.store(1, Release);
        Ok(ChannelReceiver { reader, channel, id, sender, swept_at: start })
    }

    /// Stops watching the channels that have been idle since the last sweep, if they are many.
    fn sweep(&mut self, segments: &mut H) -> Result<(), H::Error> {
        let idle = |receiver: &ChannelReceiver<H>| receiver.reader.head() == receiver.swept_at;
        let busy = self.watched.iter().filter(|receiver| !idle(receiver)).count();
        if self.watched.len() > WATCHED_FREELY && self.watched.len() - busy > busy / 4 {
            // Whoever's turn was next stays first.
            let turn = (self.served + 1).min(self.watched.len());
            self.watched.rotate_left(turn);
            self.watched.sort_by_key(idle);
            self.unwatch(segments, busy)?;
        }
        self.watched.iter_mut().for_each(|receiver| receiver.swept_at = receiver.reader.head());
        Ok(())
    }

    /// Leaves the watched channels from `first` on to the doorbell, except those that turn out to have records.
    fn unwatch(&mut self, segments: &mut H, first: usize) -> Result<(), H::Error> {
        if first == self.watched.len() {
            return Ok(());
        }
        self.watched[first..].iter().for_each(|receiver| receiver.channel.watched.store(0, Release));
        // Pairs with the fence in `ChannelSender::send`.
        segments.heavy_fence()?;
        let leaves =
            |receiver: &mut ChannelReceiver<H>| !(receiver.has_records() && receiver.channel.claim());
        self.unwatched
            .extend(self.watched.extract_if(first.., leaves).map(|receiver| (receiver.id, receiver)));
        self.served = self.watched.len().saturating_sub(1);
        Ok(())
    }
}

impl<H: Segments> ChannelReceiver<H> {
    fn has_records(&self) -> bool {
        !matches!(self.reader.peek(), Next::Nothing)
    }

    #[cold]
    fn follow(&mut self, segments: &mut H, place: super::Place) -> Result<(), H::Error> {
        // Rings only grow, so jumps cannot go round in a circle.
        if place.count <= self.reader.count() {
            return Err(segments.corrupt(self.sender));
        }
        self.reader = Reader::new(segments.ring(self.sender, place)?, self.reader.head());
        Ok(())
    }
}

//! The unexpected queue. Every way of looking into it notes the senders on whose messages the answer depends.

use super::queue::{Handle, Queue};
use super::{Message, accepts};
use rendez_model::{Consulted, Pattern, Rank, Source};

pub(crate) struct Unexpected<H> {
    queue: Queue<Message<H>, 4>,
    pub consulted: Consulted,
}

impl<H> Default for Unexpected<H> {
    fn default() -> Self {
        Unexpected { queue: Queue::default(), consulted: Consulted::default() }
    }
}

impl<H> Unexpected<H> {
    #[inline(always)]
    fn consult(&self, pattern: &Pattern) {
        match pattern.from {
            Source::Rank(sender) => self.consulted.note(sender),
            Source::Any | Source::Null => self.consulted.note_all(),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.consulted.note_all();
        self.queue.len()
    }

    /// A quick test before [`Unexpected::has`]: false only if the pattern accepts no message.
    #[inline(always)]
    pub fn may_have(&self, pattern: &Pattern) -> bool {
        self.queue.len() > 0 || {
            self.consult(pattern);
            false
        }
    }

    #[inline(always)]
    fn find(&mut self, pattern: &Pattern) -> Option<Handle> {
        self.queue.find(|| [*pattern], |message| accepts(pattern, &message.envelope))
    }

    /// Whether a pattern accepts some message. If so, that message alone decides.
    #[inline(always)]
    pub fn has(&mut self, pattern: &Pattern) -> bool {
        let found = self.find(pattern);
        match found {
            Some(handle) => self.consulted.note(self.get(handle).envelope.source),
            None => self.consult(pattern),
        }
        found.is_some()
    }

    /// The oldest message that a pattern accepts.
    #[inline(always)]
    pub fn oldest(&mut self, pattern: &Pattern) -> Option<Handle> {
        self.consult(pattern);
        self.find(pattern)
    }

    /// The same, but slow unless the queue has been [settled](Unexpected::settle_sources).
    pub fn oldest_settled(&self, pattern: &Pattern) -> Option<Handle> {
        self.consult(pattern);
        self.queue.find_settled(|| [*pattern], |message| accepts(pattern, &message.envelope))
    }

    pub fn settle_sources(&mut self) {
        self.queue.settle_sources();
    }

    /// The lowest sender, from `lowest` up, with a message that a wildcard accepts. The queue must have been settled.
    pub fn sender_from(&self, wildcard: &Pattern, lowest: Rank) -> Option<Rank> {
        let sender =
            |message: &Message<H>| accepts(wildcard, &message.envelope).then_some(message.envelope.source);
        let found = self.queue.source_from(wildcard, lowest, sender);
        self.consulted.note_range(lowest..=found.unwrap_or(Rank(u32::MAX)));
        found
    }

    /// Every message, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (Handle, &Message<H>)> {
        self.consulted.note_all();
        self.queue.iter()
    }

    /// The payloads, in no order, for a driver to renumber.
    pub fn held_mut(&mut self) -> impl Iterator<Item = &mut H> {
        self.queue.items_mut().filter_map(|message| message.held.as_mut())
    }

    #[inline]
    pub fn get(&self, handle: Handle) -> &Message<H> {
        self.queue.get(handle)
    }

    #[inline(always)]
    pub fn push(&mut self, message: Message<H>) {
        self.consulted.note(message.envelope.source);
        self.queue.push(message);
    }

    #[inline(always)]
    pub fn remove(&mut self, handle: Handle) -> Message<H> {
        self.queue.remove(handle)
    }

    pub fn clear(&mut self) {
        self.queue.clear();
    }

    #[inline]
    pub fn prefetch(&self) {
        self.queue.prefetch();
    }
}

//! The rule for ready sends: the receive that will take the message must already be posted.

use super::queue::Key;
use super::{Monitor, ReadySend};
use crate::finding::{Fact, Kind, Usage};
use crate::{FastMap, Tag, Violation};
use std::collections::VecDeque;

impl Monitor {
    /// Judges another rank's ready send to this one, at the moment of its call. The sender's notices should
    /// have been heard by then, this send's included: those that are missing make the check weaker.
    pub fn check_ready_send(&self, send: &ReadySend) -> Result<(), Violation> {
        let receiver = match self.posted.first(Key::accepting(&send.envelope), |_| true) {
            None => Fact::NoReceivePosted,
            Some(_) if self.has_no_receive_left(send) => Fact::ReceivesAllTaken,
            Some(_) => return Ok(()),
        };
        let sender = send.envelope.source;
        Err(Violation::new(Kind::Usage(sender, Usage::ReadySendEarly { receiver: self.rank }))
            .note(sender, send.site.0, Fact::SentReady(send.envelope))
            .note(self.rank, None, receiver))
    }

    /// Whether the sender's earlier messages, by the rules of order, leave no posted receive for this one.
    fn has_no_receive_left(&self, send: &ReadySend) -> bool {
        let from_sender = Key { tag: Key::ANY_TAG, ..Key::of(&send.envelope) };
        let mut tags = Vec::new();
        self.unmatched.first([from_sender], |message| {
            tags.push(message.envelope.tag);
            false
        });
        if tags.last() != Some(&send.envelope.tag) {
            tags.push(send.envelope.tag);
        }
        if tags.len() == 1 || self.exempt != 0 || self.posted.iter().any(|(_, posted)| posted.exempt) {
            return false;
        }
        // The receives that listen to the sender, by tag, as places in the order of posting.
        let mut receives = FastMap::<Tag, VecDeque<usize>>::default();
        for (place, key) in self.posted.iter().map(|(_, posted)| posted.key).enumerate() {
            if key.comm == from_sender.comm && [from_sender.source, Key::ANY_SOURCE].contains(&key.source) {
                receives.entry(key.tag).or_default().push_back(place);
            }
        }
        let mut last_found = false;
        for tag in tags {
            let first = |tag| Some((*receives.get(&tag)?.front()?, tag));
            let taker = [tag, Key::ANY_TAG].into_iter().filter_map(first).min();
            last_found = taker.and_then(|(_, tag)| receives.get_mut(&tag)?.pop_front()).is_some();
        }
        !last_found
    }
}

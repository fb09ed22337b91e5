//! Who was served when, and how long each sender waited.

use rendez_model::{Comm, Envelope, FastMap, Rank, Tag};
use serde::Serialize;
use std::collections::BTreeMap;

/// A receiver's history is a histogram with this many buckets of equal time. They double in length as the run goes on.
pub(crate) const BUCKETS: usize = 128;

/// How one receiver has served one sender.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct SenderService {
    /// The receiver.
    pub receiver: Rank,
    /// The sender.
    pub sender: Rank,
    /// The messages that the program was given.
    pub messages: u64,
    /// Their mean wait, from when the engine handled them.
    pub mean_wait_ns: u64,
    /// The longest wait. One that has not ended counts up to the last message that the receiver handled or took.
    pub longest_wait_ns: u64,
    /// The most times in a row that the sender was passed over.
    pub worst_bypass: u32,
}

/// How one receiver has served one sender over time.
#[derive(Clone, Debug)]
pub(crate) struct SenderHistory {
    messages: u64,
    total_wait_ns: u128,
    longest_wait_ns: u64,
    worst_bypass: u32,
    /// How many messages are waiting, by communicator, tag and time of arrival. Those of one tag are served oldest first.
    waiting: BTreeMap<(Comm, Tag, u64), u32>,
    /// Messages served in each bucket.
    pub served: [u32; BUCKETS],
    /// A bit for each bucket in which a message that has since left was waiting.
    waited: u128,
}

/// How one receiver has served all its senders over time.
#[derive(Clone, Debug, Default)]
pub(crate) struct ReceiverHistory {
    pub start_ns: u64,
    pub end_ns: u64,
    /// A bucket lasts 2 to this power nanoseconds.
    bucket_log2_ns: u32,
    pub senders: BTreeMap<Rank, Box<SenderHistory>>,
}

/// Gathers the service of senders from one run.
///
/// Each receiver's observations must come in the order of time. Memory grows with the messages that wait
/// at once, not with the run's length, and only the first [`ServiceLog::PAIRS_MAX`] pairs of ranks are followed.
#[derive(Clone, Debug, Default)]
pub struct ServiceLog {
    pub(crate) receivers: FastMap<Rank, ReceiverHistory>,
    pairs: usize,
    partial: bool,
}

impl ServiceLog {
    /// The most pairs of a sender and a receiver that are followed.
    pub const PAIRS_MAX: usize = 1 << 14;

    /// The receiver's engine handled a message, which now waits.
    pub fn arrived(&mut self, receiver: Rank, message: Envelope, at_ns: u64) {
        if self.sender(receiver, message.source).is_none() {
            self.partial |= self.pairs == ServiceLog::PAIRS_MAX;
            if self.partial {
                return;
            }
            self.pairs += 1;
        }
        let receiver = self
            .receivers
            .entry(receiver)
            .or_insert(ReceiverHistory { start_ns: at_ns, ..ReceiverHistory::default() });
        receiver.extend_to(at_ns);
        let sender = receiver.senders.entry(message.source).or_insert_with(SenderHistory::new);
        *sender.waiting.entry((message.comm, message.tag, at_ns)).or_default() += 1;
    }

    /// The receiver's program was given a message.
    pub fn served(&mut self, receiver: Rank, message: Envelope, at_ns: u64) {
        if let Some((sender, bucket, wait_ns)) = self.end_wait(receiver, message, at_ns) {
            sender.messages += 1;
            sender.total_wait_ns += u128::from(wait_ns);
            sender.longest_wait_ns = sender.longest_wait_ns.max(wait_ns);
            sender.served[bucket] = sender.served[bucket].saturating_add(1);
        }
    }

    /// A waiting message was cancelled by its sender.
    pub fn revoked(&mut self, receiver: Rank, message: Envelope, at_ns: u64) {
        self.end_wait(receiver, message, at_ns);
    }

    /// A waiting sender has now been passed over so many times in a row.
    pub fn bypassed(&mut self, receiver: Rank, sender: Rank, in_a_row: u32) {
        if let Some(sender) = self.sender(receiver, sender) {
            sender.worst_bypass = sender.worst_bypass.max(in_a_row);
        }
    }

    /// Every pair that was followed, by receiver and then by sender.
    pub fn by_sender(&self) -> Vec<SenderService> {
        let mut by_sender: Vec<SenderService> =
            self.receivers.iter().flat_map(|(&rank, at)| at.by_sender(rank)).collect();
        by_sender.sort_by_key(|served| (served.receiver, served.sender));
        by_sender
    }

    /// How many of a sender's messages are still waiting, and since when the oldest has been; `None` if none is.
    pub(crate) fn waiting(&self, receiver: Rank, sender: Rank) -> Option<(u64, u64)> {
        let sender = self.receivers.get(&receiver)?.senders.get(&sender)?;
        Some((sender.waiting.values().copied().map(u64::from).sum(), sender.waiting_since_ns()?))
    }

    /// Whether some pairs were left out.
    pub fn is_partial(&self) -> bool {
        self.partial
    }

    fn sender(&mut self, receiver: Rank, sender: Rank) -> Option<&mut SenderHistory> {
        Some(self.receivers.get_mut(&receiver)?.senders.get_mut(&sender)?)
    }

    /// Ends a message's wait, and returns its sender, the bucket of `at_ns`, and how long it waited.
    fn end_wait(
        &mut self,
        receiver: Rank,
        message: Envelope,
        at_ns: u64,
    ) -> Option<(&mut SenderHistory, usize, u64)> {
        let Envelope { source, comm, tag, .. } = message;
        let receiver = self.receivers.get_mut(&receiver)?;
        receiver.extend_to(at_ns);
        let (start_ns, bucket_log2_ns) = (receiver.start_ns, receiver.bucket_log2_ns);
        let sender = receiver.senders.get_mut(&source)?;
        let (&key, count) = sender.waiting.range_mut((comm, tag, 0)..=(comm, tag, u64::MAX)).next()?;
        *count -= 1;
        if *count == 0 {
            sender.waiting.remove(&key);
        }
        let [first, last] = [key.2, at_ns].map(|ns| bucket(ns, start_ns, bucket_log2_ns));
        sender.waited |= bucket_mask(first, last);
        Some((sender, last, at_ns.saturating_sub(key.2)))
    }
}

fn bucket(at_ns: u64, start_ns: u64, bucket_log2_ns: u32) -> usize {
    (at_ns.saturating_sub(start_ns) >> bucket_log2_ns) as usize
}

fn bucket_mask(first: usize, last: usize) -> u128 {
    (u128::MAX << first) & (u128::MAX >> (BUCKETS - 1 - last))
}

impl SenderHistory {
    fn new() -> Box<SenderHistory> {
        Box::new(SenderHistory {
            messages: 0,
            total_wait_ns: 0,
            longest_wait_ns: 0,
            worst_bypass: 0,
            waiting: BTreeMap::new(),
            served: [0; BUCKETS],
            waited: 0,
        })
    }

    /// When the oldest of the messages that are waiting arrived.
    fn waiting_since_ns(&self) -> Option<u64> {
        self.waiting.keys().map(|key| key.2).min()
    }

    /// Joins each two neighbouring buckets into one.
    fn merge_buckets(&mut self) {
        let (served, waited) =
            (std::mem::replace(&mut self.served, [0; BUCKETS]), std::mem::take(&mut self.waited));
        for (bucket, count) in served.into_iter().enumerate() {
            self.served[bucket / 2] = self.served[bucket / 2].saturating_add(count);
            self.waited |= (waited >> bucket & 1) << (bucket / 2);
        }
    }
}

impl ReceiverHistory {
    /// Widens the buckets until they cover this time.
    fn extend_to(&mut self, at_ns: u64) {
        self.end_ns = self.end_ns.max(at_ns);
        while self.buckets() > BUCKETS {
            self.bucket_log2_ns += 1;
            self.senders.values_mut().for_each(|sender| sender.merge_buckets());
        }
    }

    /// How many buckets are in use.
    pub fn buckets(&self) -> usize {
        bucket(self.end_ns, self.start_ns, self.bucket_log2_ns).saturating_add(1)
    }

    /// A bit for each bucket in which the sender had a message waiting.
    pub fn waited(&self, sender: &SenderHistory) -> u128 {
        sender.waited
            | sender.waiting_since_ns().map_or(0, |ns| {
                bucket_mask(bucket(ns, self.start_ns, self.bucket_log2_ns), self.buckets() - 1)
            })
    }

    pub fn by_sender(&self, receiver: Rank) -> impl Iterator<Item = SenderService> {
        self.senders.iter().map(move |(&sender, seen)| SenderService {
            receiver,
            sender,
            messages: seen.messages,
            mean_wait_ns: (seen.total_wait_ns / u128::from(seen.messages.max(1))) as u64,
            longest_wait_ns: (seen.waiting_since_ns().map_or(0, |ns| self.end_ns - ns))
                .max(seen.longest_wait_ns),
            worst_bypass: seen.worst_bypass,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn from(source: u32, tag: u32) -> Envelope {
        Envelope { source: Rank(source), tag: Tag(tag), ..Envelope::default() }
    }

    #[test]
    fn a_wait_runs_from_the_oldest_arrival_with_the_same_tag() {
        let mut service = ServiceLog::default();
        for (tag, at_ns) in [(1, 0), (2, 10), (2, 20), (3, 20)] {
            service.arrived(Rank(0), from(1, tag), at_ns);
        }
        service.revoked(Rank(0), from(1, 3), 25);
        for (tag, at_ns) in [(2, 30), (2, 30), (1, 9000)] {
            service.served(Rank(0), from(1, tag), at_ns);
        }
        let [served] = service.by_sender()[..] else { panic!("there is one pair") };
        assert_eq!((served.messages, served.mean_wait_ns, served.longest_wait_ns), (3, 3010, 9000));
    }

    #[test]
    fn a_wait_that_never_ends_is_the_longest() {
        let mut service = ServiceLog::default();
        service.arrived(Rank(0), from(1, 0), 5);
        service.arrived(Rank(0), from(2, 0), 10);
        service.served(Rank(0), from(2, 0), 50);
        let longest: Vec<u64> = service.by_sender().iter().map(|served| served.longest_wait_ns).collect();
        assert_eq!((longest, service.waiting(Rank(0), Rank(1))), (vec![45, 40], Some((1, 5))));
    }

    #[test]
    fn pairs_past_the_limit_are_left_out_and_the_others_still_count() {
        let mut service = ServiceLog::default();
        for source in (0..=ServiceLog::PAIRS_MAX as u32).chain([0]) {
            service.arrived(Rank(0), from(source, 0), 0);
            service.served(Rank(0), from(source, 0), 0);
        }
        assert!(service.is_partial());
        assert_eq!((service.by_sender().len(), service.by_sender()[0].messages), (ServiceLog::PAIRS_MAX, 2));
    }
}

//! The messages that have been sent to one rank and not yet given to its program.

use rendez_model::{Comm, Envelope, FastMap, Pattern, Rank, Site, Source, Tag};
use std::collections::{BTreeMap, VecDeque};

/// When one message was sent, arrived, and was given to its receiver's program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MessageHistory {
    /// The receiver.
    pub to: Rank,
    /// The message.
    pub message: Envelope,
    /// The send.
    pub site: Site,
    /// When that was called.
    pub sent_ns: u64,
    /// When the receiver's engine handled the envelope, if the trace says.
    pub arrived_ns: Option<u64>,
    /// When the program was given it, and by which receive.
    pub given: Option<(u64, Site)>,
    /// How many times in a row its sender had been passed over by then.
    pub bypassed: u32,
    /// Its number among all messages, from 1; or 0 for one inside a stored collective.
    pub(super) id: u64,
    held_bytes: u64,
}

impl MessageHistory {
    pub(super) fn new(id: u64, to: Rank, message: Envelope, site: Site, sent_ns: u64) -> MessageHistory {
        MessageHistory {
            to,
            message,
            site,
            sent_ns,
            arrived_ns: None,
            given: None,
            bypassed: 0,
            id,
            held_bytes: 0,
        }
    }

    pub(super) fn waiting_since(&self, from_arrival: bool) -> Option<u64> {
        if from_arrival { self.arrived_ns } else { Some(self.sent_ns) }
    }
}

type Key = (Rank, Comm, Tag);

fn key(message: &Envelope) -> Key {
    (message.source, message.comm, message.tag)
}

pub(crate) fn accepts(pattern: &Pattern, message: &Envelope) -> bool {
    let source = pattern.from == Source::Any || pattern.from == Source::Rank(message.source);
    source && pattern.comm == message.comm && pattern.tag.is_none_or(|tag| tag == message.tag)
}

/// The messages of one sender, communicator and tag. They arrive, match and are delivered in the order sent.
#[derive(Clone, Debug, Default)]
struct Channel {
    histories: VecDeque<MessageHistory>,
    /// How many of the first have arrived, and how many of those are matched.
    arrived: usize,
    matched: usize,
    /// Receives that returned before their sends were seen, as when two hosts' clocks disagree.
    early: VecDeque<(u64, Site)>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Inbox {
    channels: BTreeMap<Key, Channel>,
    bypasses: FastMap<Rank, u32>,
    undelivered: u32,
    unmatched: u32,
    pub last_packet_bytes: u64,
    pub held_bytes: u64,
}

/// The senders that a pattern accepts and that have a channel. It takes a step for each, however many tags they use.
fn senders(channels: &BTreeMap<Key, Channel>, from: Source) -> impl Iterator<Item = Rank> {
    let at_or_after = move |source| Some(channels.range((Rank(source), Comm(0), Tag(0))..).next()?.0.0);
    let first = if let Source::Rank(source) = from { Some(source) } else { at_or_after(0) };
    std::iter::successors(first, move |last| (from == Source::Any).then(|| at_or_after(last.0 + 1))?)
}

/// The oldest message of each key of one sender that a pattern accepts.
fn accepted_from(
    channels: &BTreeMap<Key, Channel>,
    pattern: Pattern,
    source: Rank,
) -> impl Iterator<Item = &MessageHistory> {
    let (first, last) = pattern.tag.map_or((Tag(0), Tag(u32::MAX)), |tag| (tag, tag));
    let channels = channels.range((source, pattern.comm, first)..=(source, pattern.comm, last));
    channels
        .filter_map(|(_, channel)| channel.histories.front())
        .filter(move |sent| accepts(&pattern, &sent.message))
}

impl Inbox {
    pub fn depth(&self, from_arrival: bool) -> u32 {
        if from_arrival { self.unmatched } else { self.undelivered }
    }

    pub fn histories(&self) -> impl Iterator<Item = &MessageHistory> {
        self.channels.values().flat_map(|channel| &channel.histories)
    }

    pub fn has(&self, message: &Envelope, id: u64) -> bool {
        self.channels
            .get(&key(message))
            .is_some_and(|channel| channel.histories.iter().any(|sent| sent.id == id))
    }

    /// The oldest message of each key that a pattern accepts.
    pub fn accepted(&self, pattern: &Pattern) -> impl Iterator<Item = &MessageHistory> {
        senders(&self.channels, pattern.from)
            .flat_map(|source| accepted_from(&self.channels, *pattern, source))
    }

    /// Adds a message. Returns its history if its receive has already been seen to return.
    pub fn send(&mut self, history: MessageHistory) -> Option<MessageHistory> {
        let channel = self.channels.entry(key(&history.message)).or_default();
        if let Some(given) = channel.early.pop_front() {
            self.remove_if_empty(&history.message);
            return Some(MessageHistory { given: Some(given), ..history });
        }
        channel.histories.push_back(history);
        self.undelivered += 1;
        None
    }

    pub fn arrive(&mut self, message: &Envelope, at_ns: u64) {
        let Some(channel) = self.channels.get_mut(&key(message)) else { return };
        let Some(history) = channel.histories.get_mut(channel.arrived) else { return };
        (history.arrived_ns, history.held_bytes) = (Some(at_ns), std::mem::take(&mut self.last_packet_bytes));
        channel.arrived += 1;
        self.unmatched += 1;
        self.held_bytes = self.held_bytes.saturating_add(history.held_bytes);
    }

    pub fn mark_matched(&mut self, message: &Envelope) {
        if let Some(channel) =
            self.channels.get_mut(&key(message)).filter(|channel| channel.matched < channel.arrived)
        {
            self.held_bytes = self.held_bytes.saturating_sub(channel.histories[channel.matched].held_bytes);
            channel.matched += 1;
            self.unmatched -= 1;
        }
    }

    pub fn deliver(&mut self, message: &Envelope, site: Site, at_ns: u64) -> Option<MessageHistory> {
        let bypassed = self.bypasses.remove(&message.source).unwrap_or(0);
        let history = self.remove(message, 0);
        if history.is_none() {
            self.channels.entry(key(message)).or_default().early.push_back((at_ns, site));
        }
        Some(MessageHistory { given: Some((at_ns, site)), bypassed, ..history? })
    }

    pub fn cancel(&mut self, message: &Envelope, id: u64) {
        let place = self
            .channels
            .get(&key(message))
            .and_then(|at| at.histories.iter().position(|sent| sent.id == id));
        place.and_then(|place| self.remove(message, place));
    }

    fn remove(&mut self, message: &Envelope, place: usize) -> Option<MessageHistory> {
        let channel = self.channels.get_mut(&key(message))?;
        let history = channel.histories.remove(place)?;
        if (channel.matched..channel.arrived).contains(&place) {
            self.unmatched -= 1;
            self.held_bytes = self.held_bytes.saturating_sub(history.held_bytes);
        }
        channel.arrived -= usize::from(place < channel.arrived);
        channel.matched -= usize::from(place < channel.matched);
        self.undelivered -= 1;
        self.remove_if_empty(message);
        Some(history)
    }

    fn remove_if_empty(&mut self, message: &Envelope) {
        if self.channels.get(&key(message)).is_some_and(|at| at.histories.is_empty() && at.early.is_empty()) {
            self.channels.remove(&key(message));
        }
    }

    /// Counts a bypass against each sender but `taken` that has a message waiting for one of the patterns.
    pub fn count_bypasses(
        &mut self,
        patterns: &[Pattern],
        taken: Rank,
        at_ns: u64,
        from_arrival: bool,
        mut report: impl FnMut(&MessageHistory, u32),
    ) {
        let (channels, mut passed_over) = (&self.channels, Vec::<&MessageHistory>::new());
        let is_waiting = |sent: &&MessageHistory| {
            sent.waiting_since(from_arrival).is_some_and(|since_ns| since_ns <= at_ns)
        };
        for &pattern in patterns {
            let others = senders(channels, pattern.from).filter(|&source| source != taken);
            passed_over.extend(
                others.filter_map(|source| accepted_from(channels, pattern, source).find(is_waiting)),
            );
        }
        passed_over.sort_unstable_by_key(|sent| sent.message.source);
        passed_over.dedup_by_key(|sent| sent.message.source);
        for sent in passed_over {
            let in_a_row = self.bypasses.entry(sent.message.source).or_default();
            *in_a_row = in_a_row.saturating_add(1);
            report(sent, *in_a_row);
        }
    }
}

//! Gathers the things to draw, in one pass over a trace.

use super::Picture;
use super::requests::{Requests, Settled};
use super::rows::*;
use super::table::columns;
use crate::{CallKind, Entry, MessageHistory, Packet, Record, Timeline};
use indexmap::IndexSet;
use rendez_model::{Comm, Envelope, Event, FastMap, LinkActivity, Rank, Site};
use serde::Serialize;
use std::ops::RangeInclusive;

/// Everything that a picture draws within one window of time.
#[derive(Default, Serialize)]
pub(super) struct Marks {
    /// By rank, and then in the order of time.
    #[serde(serialize_with = "columns")]
    pub calls: Vec<CallMark>,
    /// In the order sent.
    #[serde(serialize_with = "columns")]
    pub messages: Vec<MessageMark>,
    /// In the order posted.
    #[serde(serialize_with = "columns")]
    receives: Vec<ReceiveMark>,
    #[serde(serialize_with = "columns")]
    probes: Vec<ProbeMark>,
    #[serde(serialize_with = "columns")]
    picks: Vec<PickMark>,
    #[serde(serialize_with = "columns")]
    packets: Vec<PacketMark>,
    #[serde(serialize_with = "columns")]
    pub datagrams: Vec<DatagramMark>,
    /// The texts that the rows refer to.
    pub words: IndexSet<String>,
    /// The site of each rank's call that never returned, whether or not it is in the window.
    #[serde(skip)]
    pub unreturned: FastMap<Rank, Site>,
    /// The time of the run's last record.
    #[serde(skip)]
    pub end_ns: u64,
    #[serde(skip)]
    window_ns: [u64; 2],
    /// The earliest time of any mark in the window.
    #[serde(skip)]
    first_ns: Option<u64>,
    #[serde(skip)]
    len: usize,
    #[serde(skip)]
    requests: Requests,
    /// For each rank that is handling a packet, that packet's place in its table.
    #[serde(skip)]
    handling: FastMap<Rank, usize>,
    /// Whether the records are over, so that the calls which come now never returned.
    #[serde(skip)]
    is_ended: bool,
}

impl Marks {
    pub fn new(window_ns: &RangeInclusive<u64>) -> Marks {
        Marks { window_ns: [*window_ns.start(), *window_ns.end()], ..Marks::default() }
    }

    /// Takes in a record. The analysis, which calls the methods of [`Timeline`], must be given it afterwards.
    pub fn record(&mut self, rank: Rank, &Entry { at_ns, ref record }: &Entry) {
        self.end_ns = self.end_ns.max(at_ns);
        let packet = self.handling.remove(&rank);
        let Record::Event(event) = record else { return };
        if let (Event::Arrived(message), Some(packet)) = (event, packet.map(|place| &mut self.packets[place]))
        {
            packet.arrived_ns = (packet.from == message.source).then_some(at_ns);
        }
        match self.requests.event(rank, at_ns, event) {
            Some(Settled::Cancelled(receives)) => {
                receives.into_iter().for_each(|receive| self.receive(receive))
            }
            Some(Settled::Probe(probe)) if self.admit(at_ns, Some(at_ns)) => self.probes.push(probe),
            Some(Settled::Pick { site, taken, others }) if self.admit(at_ns, Some(at_ns)) => {
                let taken = self.intern(&taken);
                let others = (!others.is_empty()).then(|| self.intern(&others.join("\n")));
                self.picks.push(PickMark { rank, at_ns, site, taken, others });
            }
            _ => {}
        }
    }

    /// Says that the records are over. The analysis must be closed afterwards, and then the marks sorted.
    pub fn end(&mut self) {
        self.is_ended = true;
    }

    /// Adds the receives that never got a message, and puts each table in its order.
    pub fn sort(&mut self) {
        std::mem::take(&mut self.requests).into_posted().for_each(|receive| self.receive(receive));
        self.calls.sort_by_key(|call| call.rank);
        self.messages.sort_by_key(|message| message.sent_ns);
        self.receives.sort_unstable_by_key(|receive| receive.order);
        for message in &mut self.messages {
            let place = |order| self.receives.binary_search_by_key(&order, |receive| receive.order).ok();
            message.receive = message.receive.and_then(place).map(|place| place as u64);
        }
    }

    /// How many marks fell in the window, kept or not.
    pub fn len(&self) -> usize {
        self.len
    }

    /// The part of the window that the run fills. It is never empty.
    pub fn span(&self) -> [u64; 2] {
        let first = self.first_ns.unwrap_or(0).max(self.window_ns[0]).min(u64::MAX - 1);
        [first, self.end_ns.min(self.window_ns[1]).max(first + 1)]
    }

    /// Whether the window leaves out the run's start, and its end.
    pub fn cut(&self) -> [bool; 2] {
        [self.window_ns[0] > 0, self.window_ns[1] < self.end_ns]
    }

    pub fn calls_of(&self, rank: Rank) -> &[CallMark] {
        let start = self.calls.partition_point(|call| call.rank < rank);
        &self.calls[start..self.calls.partition_point(|call| call.rank <= rank)]
    }

    /// The site of every mark, many times over.
    pub fn sites(&self) -> impl Iterator<Item = Site> {
        let (calls, messages) = (self.calls.iter().map(|it| it.site), self.messages.iter().map(|it| it.site));
        calls.chain(messages).chain(self.receives.iter().map(|it| it.site))
    }

    fn intern(&mut self, text: &str) -> Words {
        self.words.get_index_of(text).unwrap_or_else(|| self.words.insert_full(text.into()).0)
    }

    fn receive(&mut self, receive: ReceiveMark) {
        if self.admit(receive.posted_ns, receive.until_ns) {
            self.receives.push(receive);
        }
    }

    /// Counts a mark if it shows in the window, and says whether there is room to keep it. With no end it lasts for ever.
    fn admit(&mut self, from_ns: u64, to_ns: Option<u64>) -> bool {
        if !overlaps(&(self.window_ns[0]..=self.window_ns[1]), from_ns, to_ns) {
            return false;
        }
        self.first_ns = Some(self.first_ns.unwrap_or(from_ns).min(from_ns));
        self.len += 1;
        self.len <= Picture::MARKS_MAX
    }
}

/// Whether an interval overlaps a window. With no end it lasts for ever.
pub(super) fn overlaps(window_ns: &RangeInclusive<u64>, from_ns: u64, to_ns: Option<u64>) -> bool {
    from_ns <= *window_ns.end() && to_ns.is_none_or(|to_ns| to_ns >= *window_ns.start())
}

impl Timeline for Marks {
    fn call(&mut self, rank: Rank, site: Site, [start_ns, end_ns]: [u64; 2], kind: CallKind) {
        let end_ns = (!self.is_ended).then_some(end_ns.max(start_ns));
        if self.is_ended {
            self.unreturned.insert(rank, site);
        }
        if self.admit(start_ns, end_ns) {
            self.calls.push(CallMark { rank, start_ns, end_ns, site, kind });
        }
    }

    fn message(&mut self, history: &MessageHistory) {
        let &MessageHistory { to, message, site, sent_ns, arrived_ns, given, bypassed, .. } = history;
        let Envelope { source: from, comm, tag, size } = message;
        let received_ns = given.map(|(given_ns, _)| given_ns.max(sent_ns));
        let taker = self.requests.receive_of(to, &message);
        // A message and its receive are kept together, if either shows in the window.
        let start_ns = taker.map_or(sent_ns, |receive| receive.posted_ns.min(sent_ns));
        if self.admit(start_ns, received_ns) {
            let (tag, receive) = ((comm < Comm::STORED_COLLECTIVES).then_some(tag), taker.map(|it| it.order));
            self.receives.extend(taker);
            self.messages.push(MessageMark {
                from,
                to,
                sent_ns,
                arrived_ns,
                received_ns,
                comm,
                tag,
                size,
                site,
                bypassed,
                receive,
            });
        }
    }

    fn packet(&mut self, to: Rank, at_ns: u64, &Packet { from, kind, len, age_ns }: &Packet) {
        let sent_ns = at_ns.saturating_sub(age_ns);
        if self.admit(sent_ns, Some(at_ns)) {
            let kind = self.intern(kind.as_str());
            self.handling.insert(to, self.packets.len());
            self.packets.push(PacketMark { from, to, sent_ns, at_ns, kind, len, arrived_ns: None });
        }
    }

    fn link(&mut self, to: Rank, &LinkActivity { peer, ref event, sent_ns, at_ns }: &LinkActivity) {
        self.end_ns = self.end_ns.max(at_ns);
        if self.admit(sent_ns.min(at_ns), Some(at_ns)) {
            let header = event.datagram().map(|header| self.intern(header));
            let event = self.intern(event.name());
            self.datagrams.push(DatagramMark { from: peer, to, sent_ns, at_ns, event, header });
        }
    }
}

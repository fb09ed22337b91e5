//! The things to draw, gathered from a survey. Rows are tuples, since the page carries millions.

use super::Picture;
use crate::{CallKind, Packet, PacketKind, Passage, Pen};
use rendez_model::{Rank, Site};
use serde::Serialize;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

/// A call: its start, its length, its site and its [`CallKind`].
#[derive(Serialize)]
pub(super) struct CallMark(pub u64, pub u64, pub Site, pub u8);

/// A message: its sender, its receiver, its [`Times`], its tag, its size, its send's site, and how often its
/// sender had been passed over.
#[derive(Serialize)]
pub(super) struct MessageMark(pub Rank, pub Rank, pub Times, pub u32, pub u64, pub Site, pub u32);

/// When a message was sent, when it arrived and when the program was given it.
#[derive(Clone, Copy, Serialize)]
pub(super) struct Times(pub u64, pub Option<u64>, pub Option<u64>);

/// A packet: its sender, its receiver, when it was handled, its age then, its kind and its payload's length.
#[derive(Serialize)]
pub(super) struct PacketMark(pub Rank, pub Rank, pub u64, pub u64, pub PacketKind, pub u64);

/// From this time on, a rank has so many unexpected messages and so many posted receives.
#[derive(Serialize)]
pub(super) struct DepthMark(pub u64, pub u32, pub u32);

#[derive(Serialize)]
pub(super) struct Marks {
    /// By rank, in the order of time.
    pub calls: Vec<Vec<CallMark>>,
    pub messages: Vec<MessageMark>,
    pub packets: Vec<PacketMark>,
    /// By rank, in the order of time.
    pub depths: Vec<Vec<DepthMark>>,
    #[serde(skip)]
    window_ns: RangeInclusive<u64>,
    #[serde(skip)]
    seen_ns: Option<[u64; 2]>,
    #[serde(skip)]
    len: usize,
}

impl Marks {
    pub fn new(ranks: u32, window_ns: RangeInclusive<u64>) -> Marks {
        Marks {
            calls: (0..ranks).map(|_| Vec::new()).collect(),
            messages: Vec::new(),
            packets: Vec::new(),
            depths: (0..ranks).map(|_| Vec::new()).collect(),
            window_ns,
            seen_ns: None,
            len: 0,
        }
    }

    /// How many marks fell in the window, kept or not.
    pub fn len(&self) -> usize {
        self.len
    }

    /// The part of the window that has marks. It is never empty.
    pub fn span(&self) -> [u64; 2] {
        let [first, last] = self.seen_ns.unwrap_or_default();
        let first = first.max(*self.window_ns.start()).min(u64::MAX - 1);
        [first, last.min(*self.window_ns.end()).max(first + 1)]
    }

    pub fn sites(&self) -> impl Iterator<Item = Site> {
        let calls = self.calls.iter().flatten().map(|call| call.2);
        let sites: BTreeSet<Site> = calls.chain(self.messages.iter().map(|message| message.5)).collect();
        sites.into_iter()
    }

    /// Whether to keep a mark that lasts from the one time to the other, or for ever.
    fn admit(&mut self, from_ns: u64, to_ns: Option<u64>) -> bool {
        if !touches(&self.window_ns, from_ns, to_ns) {
            return false;
        }
        let [first, last] = self.seen_ns.unwrap_or([from_ns; 2]);
        self.seen_ns = Some([first.min(from_ns), last.max(to_ns.unwrap_or(from_ns))]);
        self.len += 1;
        self.len <= Picture::MARKS_MAX
    }
}

/// Whether something that lasts from the one time to the other, or for ever, shows in a window.
pub(super) fn touches(window_ns: &RangeInclusive<u64>, from_ns: u64, to_ns: Option<u64>) -> bool {
    from_ns <= *window_ns.end() && to_ns.is_none_or(|to_ns| to_ns >= *window_ns.start())
}

impl Pen for Marks {
    fn call(&mut self, rank: Rank, site: Site, [from_ns, to_ns]: [u64; 2], kind: CallKind) {
        if self.admit(from_ns, Some(to_ns)) {
            self.calls[rank.index()].push(CallMark(from_ns, to_ns.saturating_sub(from_ns), site, kind as u8));
        }
    }

    fn message(&mut self, passage: &Passage) {
        let &Passage { to, message, site, sent_ns, arrived_ns, given, bypassed, .. } = passage;
        let times = Times(sent_ns, arrived_ns, given.map(|(given_ns, _)| given_ns.max(sent_ns)));
        if self.admit(sent_ns, times.2) {
            self.messages.push(MessageMark(
                message.source,
                to,
                times,
                message.tag.0,
                message.size,
                site,
                bypassed,
            ));
        }
    }

    fn packet(&mut self, rank: Rank, at_ns: u64, packet: &Packet) {
        if self.admit(at_ns.saturating_sub(packet.age_ns), Some(at_ns)) {
            self.packets.push(PacketMark(packet.from, rank, at_ns, packet.age_ns, packet.kind, packet.len));
        }
    }

    fn queues(&mut self, rank: Rank, at_ns: u64, [unexpected, posted]: [u32; 2]) {
        // All that precedes the window becomes one mark at its start. Within an instant, the last word counts.
        let at_ns = at_ns.max(*self.window_ns.start());
        let depths = &mut self.depths[rank.index()];
        if depths.pop_if(|last| last.0 == at_ns).is_some() {
            self.len -= 1;
        }
        let changed = depths.last().map_or((0, 0), |last| (last.1, last.2)) != (unexpected, posted);
        if changed && self.admit(at_ns, Some(at_ns)) {
            self.depths[rank.index()].push(DepthMark(at_ns, unexpected, posted));
        }
    }
}

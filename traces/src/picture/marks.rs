//! The things to draw, gathered in one pass over a trace.

use super::Picture;
use crate::{CallKind, MessageHistory, Packet, PacketKind, Timeline};
use indexmap::IndexSet;
use rendez_model::{Envelope, LinkActivity, Rank, Site, Tag};
use serde::{Serialize, Serializer};
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

/// Defines a struct that serialises as an array of its fields, in order. A page carries millions of these rows, and
/// its script reads them by position.
macro_rules! row {
    ($(#[$doc:meta])* struct $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub(super) struct $name { $($(#[$field_doc])* pub $field: $type,)* }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                ($(self.$field,)*).serialize(serializer)
            }
        }
    };
}

row! {
    /// One call of a rank.
    struct CallMark {
        start_ns: u64,
        length_ns: u64,
        site: Site,
        /// The number of its [`CallKind`].
        kind: u8,
    }
}

row! {
    /// One message.
    struct MessageMark {
        from: Rank,
        to: Rank,
        times: MessageTimes,
        tag: Tag,
        size: u64,
        send_site: Site,
        /// How many times in a row its sender had been passed over.
        bypassed: u32,
    }
}

row! {
    /// When a message was sent, when it arrived, and when the receiver's program was given it.
    struct MessageTimes {
        sent_ns: u64,
        arrived_ns: Option<u64>,
        received_ns: Option<u64>,
    }
}

/// A kind of packet, which a page gets as its name.
#[derive(Clone, Copy)]
pub(super) struct Label(PacketKind);

impl Serialize for Label {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.0.as_str())
    }
}

row! {
    /// One packet.
    struct PacketMark {
        from: Rank,
        to: Rank,
        handled_ns: u64,
        /// How long before that it was sent.
        age_ns: u64,
        kind: Label,
        /// The payload's length.
        len: u64,
    }
}

row! {
    /// A datagram that reaches the end of a lossy link or is lost on its way there, or a timeout at that end.
    struct DatagramMark {
        from: Rank,
        to: Rank,
        sent_ns: u64,
        at_ns: u64,
        /// The [`LinkEvent::name`](rendez_model::LinkEvent::name).
        event: &'static str,
        /// The datagram's place in [`Marks::headers`]; none for a timeout.
        header: Option<usize>,
    }
}

row! {
    /// From this time on, a rank has so many unexpected messages and so many posted receives.
    struct DepthMark {
        from_ns: u64,
        unexpected: u32,
        posted: u32,
    }
}

/// Everything that a picture draws within one window of time.
#[derive(Serialize)]
pub(super) struct Marks {
    /// By rank, in the order of time.
    pub calls: Vec<Vec<CallMark>>,
    pub messages: Vec<MessageMark>,
    pub packets: Vec<PacketMark>,
    pub datagrams: Vec<DatagramMark>,
    /// The datagrams' headers, as their reliability layer prints them.
    pub headers: IndexSet<String>,
    /// By rank, in the order of time.
    pub depths: Vec<Vec<DepthMark>>,
    #[serde(skip)]
    window_ns: RangeInclusive<u64>,
    /// The earliest and the latest time of any mark in the window.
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
            datagrams: Vec::new(),
            headers: IndexSet::new(),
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
        let calls = self.calls.iter().flatten().map(|call| call.site);
        let sites: BTreeSet<Site> =
            calls.chain(self.messages.iter().map(|message| message.send_site)).collect();
        sites.into_iter()
    }

    /// Counts a mark if it shows in the window, and says whether there is room to keep it. With no end it lasts for ever.
    fn admit(&mut self, from_ns: u64, to_ns: Option<u64>) -> bool {
        if !overlaps(&self.window_ns, from_ns, to_ns) {
            return false;
        }
        let [first, last] = self.seen_ns.unwrap_or([from_ns; 2]);
        self.seen_ns = Some([first.min(from_ns), last.max(to_ns.unwrap_or(from_ns))]);
        self.len += 1;
        self.len <= Picture::MARKS_MAX
    }
}

/// Whether an interval overlaps a window. With no end it lasts for ever.
pub(super) fn overlaps(window_ns: &RangeInclusive<u64>, from_ns: u64, to_ns: Option<u64>) -> bool {
    from_ns <= *window_ns.end() && to_ns.is_none_or(|to_ns| to_ns >= *window_ns.start())
}

impl Timeline for Marks {
    fn call(&mut self, rank: Rank, site: Site, [from_ns, to_ns]: [u64; 2], kind: CallKind) {
        if self.admit(from_ns, Some(to_ns)) {
            let length_ns = to_ns.saturating_sub(from_ns);
            self.calls[rank.index()].push(CallMark { start_ns: from_ns, length_ns, site, kind: kind as u8 });
        }
    }

    fn message(&mut self, history: &MessageHistory) {
        let &MessageHistory { to, message, site, sent_ns, arrived_ns, given, bypassed, .. } = history;
        let received_ns = given.map(|(given_ns, _)| given_ns.max(sent_ns));
        if self.admit(sent_ns, received_ns) {
            let Envelope { source: from, tag, size, .. } = message;
            let times = MessageTimes { sent_ns, arrived_ns, received_ns };
            self.messages.push(MessageMark { from, to, times, tag, size, send_site: site, bypassed });
        }
    }

    fn packet(&mut self, rank: Rank, at_ns: u64, packet: &Packet) {
        if self.admit(at_ns.saturating_sub(packet.age_ns), Some(at_ns)) {
            let Packet { from, kind, len, age_ns } = *packet;
            self.packets.push(PacketMark {
                from,
                to: rank,
                handled_ns: at_ns,
                age_ns,
                kind: Label(kind),
                len,
            });
        }
    }

    fn link(&mut self, rank: Rank, &LinkActivity { peer, ref event, sent_ns, at_ns }: &LinkActivity) {
        if self.admit(sent_ns.min(at_ns), Some(at_ns)) {
            let header = event.datagram().map(|header| self.headers.insert_full(header.into()).0);
            self.datagrams.push(DatagramMark {
                from: peer,
                to: rank,
                sent_ns,
                at_ns,
                event: event.name(),
                header,
            });
        }
    }

    fn queues(&mut self, rank: Rank, at_ns: u64, [unexpected, posted]: [u32; 2]) {
        // All that precedes the window becomes one mark at its start. Of several changes at one time, the last is kept.
        let at_ns = at_ns.max(*self.window_ns.start());
        let depths = &mut self.depths[rank.index()];
        if depths.pop_if(|last| last.from_ns == at_ns).is_some() {
            self.len -= 1;
        }
        let changed =
            depths.last().map_or((0, 0), |last| (last.unexpected, last.posted)) != (unexpected, posted);
        if changed && self.admit(at_ns, Some(at_ns)) {
            self.depths[rank.index()].push(DepthMark { from_ns: at_ns, unexpected, posted });
        }
    }
}

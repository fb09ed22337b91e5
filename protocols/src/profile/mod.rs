//! Profiles: an MPI library's limits, protocols, policies and costs, as data.

mod keys;
mod load;
mod registry;
#[cfg(test)]
mod tests;
mod value;

pub(crate) use registry::Registered;
pub use registry::{LayerKind, Selected};

use crate::link::Header;
use crate::packet::{self, Description, Packet};
use rendez_model::{MESSAGE_BYTES_MAX, Rank};
use serde::{Deserialize, Serialize};
use std::fmt;

macro_rules! option {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $name {
            /// Every value, in the order of their discriminants.
            pub const ALL: [$name; [$($name::$variant,)*].len()] = [$($name::$variant,)*];
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    };
}

// It uses the macro above.
mod host;
pub use host::{Connect, DaemonCore, Pool, Processors, RingsAt, SharedMemory, WhileWaiting};

option! {
    /// How far away a peer is, which decides the link.
    Distance {
        /// The rank itself.
        Own,
        /// On the same host.
        Local,
        /// On another host.
        Remote,
    }
}

option! {
    /// Which waiting sender a wildcard takes.
    Matching {
        /// The lowest rank.
        LowestRank,
        /// The next after the last one served, with one cursor per communicator.
        RoundRobin,
        /// The first to arrive.
        Arrival,
        /// Each in turn, whatever the mix of tags.
        Fair,
        /// Any, and at any moment that MPI allows.
        Any,
    }
}

option! {
    /// Which standard sends complete before their receive starts.
    Buffering {
        /// Those within the eager limit.
        Eager,
        /// Any of them, or none.
        Any,
        /// None.
        None,
        /// All.
        All,
    }
}

option! {
    /// Which complete requests a wait or a test reports.
    Completion {
        /// `waitany` returns the first in its list.
        First,
        /// `waitany` returns the one that completed first.
        Oldest,
        /// `waitany` returns any; tests, probes and `waitsome` may overlook what is there for a while.
        Any,
    }
}

option! {
    /// What the cancel of a send does.
    CancelSend {
        /// Nothing.
        Ignore,
        /// It asks the receiver to drop a rendezvous that is still unmatched.
        Attempt,
        /// Either.
        Any,
    }
}

option! {
    /// How collectives are scheduled.
    Collectives {
        /// Trees and recursive doubling.
        Tree,
        /// The data of a collective with a root goes straight to those who need it.
        Flat,
        /// Each rank may leave once it has its result, or stay until all have entered.
        Any,
    }
}

option! {
    /// When a rank handles packets.
    ProgressMode {
        /// Only inside calls that wait, test or probe.
        Calls,
        /// At all times.
        Background,
        /// Inside calls for certain, and perhaps at other times.
        Any,
    }
}

option! {
    /// How the bytes of a long message move once it is matched.
    Rendezvous {
        /// In fragments, copied through the link.
        Copy,
        /// The receiver reads the sender's memory.
        Get,
        /// The sender writes the receiver's memory, fragment by fragment.
        Put,
        /// The receiver reads one half while the sender writes the other.
        Both,
    }
}

option! {
    /// What opens the pipeline for the next fragment.
    Acknowledge {
        /// The link finishing with an earlier one; the receiver acknowledges only the match.
        Once,
        /// The receiver's acknowledgement of an earlier one.
        Fragment,
    }
}

/// A share of a link's datagrams, in millionths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share(pub u32);

impl Share {
    /// No datagram.
    pub const NONE: Share = Share(0);
    /// Every datagram.
    pub const ALL: Share = Share(1_000_000);

    /// Whether a datagram for which this random number was drawn is among them.
    pub fn includes(self, drawn: u64) -> bool {
        drawn % u64::from(Share::ALL.0) < self.0.into()
    }
}

/// One link's protocols and costs. Sizes are bytes; in a limit, 0 means none unless it says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkProfile {
    /// The protocol that moves a message's bytes.
    pub transfer: Selected,
    /// The scheme that says when a packet may leave.
    pub flow_control: Selected,
    /// The layer under the engine on a [lossy](LinkProfile::is_lossy) link.
    pub reliability: Selected,
    /// The longest eager packet, header included; 0 sends nothing eagerly.
    pub eager_limit: u64,
    /// The higher `eager_limit` of other versions of the library; 0 if they all have the same.
    pub higher_eager_limit: u64,
    /// What a header counts for against `eager_limit` and `credits`.
    pub header_size: u64,
    /// The most payload that the first packet of a rendezvous carries; never more than an eager one.
    pub first_fragment: u64,
    /// The most payload in a later fragment; at least 1.
    pub fragment_size: u64,
    /// How long messages move.
    pub rendezvous: Rendezvous,
    /// Shorter messages are copied whatever `rendezvous` says.
    pub rdma_min: u64,
    /// Within a host, takes the place of `rdma_min` for buffers in the shared heap if it is lower; 0 does
    /// not. Only real runs have such buffers.
    pub heap_min: u64,
    /// The most bytes in one get or put; at least 1.
    pub rdma_size: u64,
    /// What opens the pipeline.
    pub acknowledge: Acknowledge,
    /// An eager send of this size or more completes only once the receiver has handled its packet; 0 is none.
    pub acknowledge_min: u64,
    /// The most fragments of one message in flight; at least 1.
    pub pipeline: u32,
    /// The most gets or puts of one message in flight; at least 1.
    pub rdma_pipeline: u32,
    /// Payloads from this size up are lent to the link rather than copied; 0 lends none.
    pub in_place_min: u64,
    /// How many unused registrations are kept; 0 keeps none.
    pub registration_cache: u32,
    /// The most bytes that cached registrations keep pinned.
    pub registration_cache_bytes: u64,
    /// The most eager bytes that one sender may have unmatched at a receiver.
    pub credits: u64,
    /// The most packets that one sender may have unhandled at a receiver, kept by grants of credit.
    pub window: u32,
    /// Receive descriptors per sender. A packet that finds none is refused: receiver not ready.
    pub descriptors: u32,
    /// Under [`Profile::bounded_links`], the slots of the queue that one sender fills and the receiver empties.
    pub queue_slots: u32,
    /// The payload that one such slot holds, beside the one for the header; 0 gives each packet one slot.
    pub queue_slot_size: u64,
    /// Under [`Profile::bounded_links`], whether the first packet to a peer waits for the peer to accept a
    /// connection.
    pub connect_handshake: bool,
    /// How many lanes envelopes and fragments are spread over; at least 1.
    pub rails: u8,
    /// The width of the sequence numbers that put rails back in order; 1 to 16.
    pub sequence_bits: u8,
    /// After so many messages a peer moves from the shared queue to a private ring; 0 is never.
    pub promote_after: u32,
    /// Whether the link matches messages itself. Only the link between hosts can.
    pub offload: bool,
    /// The share of its datagrams that the link loses.
    pub loss: Share,
    /// The share that it duplicates.
    pub duplication: Share,
    /// The share that overtake another.
    pub reordering: Share,
    /// The most packets that one turn of progress takes from the link.
    pub drain: u32,
    /// One turn takes one packet from each peer, and then only so many bytes more from it.
    pub drain_per_peer: u64,
    /// The most turns for which an idle link is skipped; 0 polls it on every turn.
    pub backoff: u32,
    /// Time on the wire.
    pub latency_ns: u64,
    /// The processor's time to send or to handle a packet.
    pub overhead_ns: u64,
    /// Time on the wire per byte, in picoseconds.
    pub wire_byte_ps: u64,
    /// The processor's time to copy a byte into or out of the link, in picoseconds.
    pub copy_byte_ps: u64,
    /// The processor's time to start a get or a put.
    pub rdma_ns: u64,
    /// Time per byte of a get or a put, in picoseconds. Within a host it is the processor's.
    pub rdma_byte_ps: u64,
    /// The processor's time to poll the link.
    pub poll_ns: u64,
    /// The processor's time to register memory.
    pub register_ns: u64,
    /// The same for each 4 KiB page.
    pub register_page_ns: u64,
    /// The wait before a packet that met receiver-not-ready is tried again.
    pub retry_ns: u64,
}

impl LinkProfile {
    /// The engine's protocols on it that are not the built-in ones.
    pub(crate) fn plug_ins(&self) -> impl Iterator<Item = &'static Registered> {
        [self.transfer, self.flow_control].into_iter().filter_map(Selected::registered)
    }

    /// Whether any of its protocols is not the built-in one.
    pub fn has_plug_ins(&self) -> bool {
        self.plug_ins().next().is_some()
    }

    /// A packet on this link, for a reader. `None` if none of the link's protocols could have sent it.
    pub fn describe_packet(&self, header: &Header) -> Option<Description> {
        let (header, piggyback) = packet::split_piggyback(header);
        let of_plug_in = |selected: Selected| {
            Some(Description { is_own: true, ..(selected.registered()?.describe)(&header)? })
        };
        let description = match Packet::decode(&header)? {
            Packet::OwnTransfer(_) => of_plug_in(self.transfer)?,
            Packet::OwnFlow(_) => of_plug_in(self.flow_control)?,
            Packet::Head(turn, head) => Description::of_head(turn, head),
            Packet::Transfer(packet) => Description::of(&packet),
            Packet::Flow(packet) => Description::of(&packet),
            packet => {
                Description { name: packet.name(), text: format!("{packet:?}"), piggyback: 0, is_own: false }
            }
        };
        Some(Description { piggyback, ..description })
    }

    /// The shortest message that is too long to go eagerly.
    #[inline]
    pub fn eager_below(&self) -> u64 {
        self.too_long_for(self.eager_limit)
    }

    /// Whether a message is too long to go eagerly in some versions of the library, and not in others.
    #[inline]
    pub(crate) fn versions_differ_on(&self, size: u64) -> bool {
        (self.eager_below()..self.too_long_for(self.higher_eager_limit)).contains(&size)
    }

    #[inline]
    fn too_long_for(&self, eager_limit: u64) -> u64 {
        if eager_limit == 0 { 0 } else { (eager_limit + 1).saturating_sub(self.header_size) }
    }

    /// The shortest eager message whose send waits for the receiver's acknowledgement.
    #[inline]
    pub(crate) fn acknowledged_from(&self) -> u64 {
        if self.acknowledge_min == 0 { u64::MAX } else { self.acknowledge_min }
    }

    /// How many of the link's `descriptors` a packet with this much payload takes. A payload that is long enough
    /// to be acknowledged waits at its sender, and only its header is queued.
    #[inline]
    pub fn descriptors_for(&self, len: u64) -> u32 {
        if self.queue_slot_size == 0 || len >= self.acknowledged_from() {
            return 1;
        }
        1 + len.div_ceil(self.queue_slot_size).min(self.descriptors.into()) as u32
    }

    /// Whether the link has to register the memory that it uses in place, which it does if that has a cost.
    #[inline]
    pub fn pins(&self) -> bool {
        self.register_ns > 0 || self.register_page_ns > 0
    }

    /// Whether a payload of this length is sent in place from memory that has to be registered for it.
    #[inline]
    pub(crate) fn registers_to_send(&self, len: u64) -> bool {
        self.in_place_min != 0 && len >= self.in_place_min && self.pins()
    }

    /// Whether the link runs under a [reliability layer](crate::reliability): it names one, or it loses, duplicates
    /// or reorders.
    #[inline]
    pub fn is_lossy(&self) -> bool {
        [self.loss, self.duplication, self.reordering] != [Share::NONE; 3]
            || self.reliability.registered().is_some()
    }

    /// The link as the engine may use it. A lossy one carries only packets: no get, no put and no matching of its own.
    pub fn narrowed_if_lossy(self) -> LinkProfile {
        if self.is_lossy() {
            LinkProfile { rendezvous: Rendezvous::Copy, offload: false, ..self }
        } else {
            self
        }
    }

    /// The same link, if it lost nothing and so needed no reliability layer.
    pub fn without_loss(self) -> LinkProfile {
        let (loss, duplication, reordering, reliability) = Default::default();
        LinkProfile { loss, duplication, reordering, reliability, ..self }
    }

    /// The shortest message in the shared heap that is not copied.
    pub fn heap_bytes_min(&self) -> u64 {
        if self.heap_min == 0 { self.rdma_min } else { self.heap_min.min(self.rdma_min) }
    }
}

impl Default for LinkProfile {
    fn default() -> Self {
        LinkProfile {
            transfer: Selected::default(),
            flow_control: Selected::default(),
            reliability: Selected::default(),
            eager_limit: 0,
            higher_eager_limit: 0,
            header_size: 0,
            first_fragment: 0,
            fragment_size: MESSAGE_BYTES_MAX,
            rendezvous: Rendezvous::Copy,
            rdma_min: 0,
            heap_min: 0,
            rdma_size: MESSAGE_BYTES_MAX,
            acknowledge: Acknowledge::Once,
            acknowledge_min: 0,
            pipeline: 3,
            rdma_pipeline: 4,
            in_place_min: 0,
            registration_cache: 0,
            registration_cache_bytes: 0,
            credits: 0,
            window: 0,
            descriptors: 0,
            queue_slots: 0,
            queue_slot_size: 0,
            connect_handshake: false,
            rails: 1,
            sequence_bits: 16,
            promote_after: 0,
            offload: false,
            loss: Share::NONE,
            duplication: Share::NONE,
            reordering: Share::NONE,
            drain: 0,
            drain_per_peer: 0,
            backoff: 0,
            latency_ns: 1000,
            overhead_ns: 100,
            wire_byte_ps: 100,
            copy_byte_ps: 0,
            rdma_ns: 0,
            rdma_byte_ps: 100,
            poll_ns: 0,
            register_ns: 0,
            register_page_ns: 0,
            retry_ns: 0,
        }
    }
}

/// Things that go wrong without breaking the link's contract. `check` explores them and `sim` draws them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Faults {
    /// How many times each rank may find a link full.
    pub link_full: u32,
    /// Whether a link may keep any payload's memory and finish with it later.
    pub late_completion: bool,
    /// How many of each rank's registrations may fail.
    pub failed_registration: u32,
    /// The mean time between a rank's being descheduled; 0 is never.
    pub deschedule_every_ns: u64,
    /// How long it stays descheduled.
    pub deschedule_ns: u64,
    /// The period of each rank's timer interrupt; 0 is none.
    pub timer_every_ns: u64,
    /// How long an interrupt takes.
    pub timer_ns: u64,
}

/// An MPI library on a machine. The default is `portable`: everything that the standard allows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile {
    /// What reports call it.
    pub name: String,
    /// The versions of the library that the profile was held against, separated by commas.
    pub library_versions: String,
    /// Which waiting sender a wildcard takes.
    pub matching: Matching,
    /// Which standard sends are buffered.
    pub buffering: Buffering,
    /// Whether a standard send on a communicator of one member may be buffered like any other.
    pub singleton_buffering: bool,
    /// The largest tag: `MPI_TAG_UB`.
    pub tag_max: u32,
    /// Whether each link's `queue_slots` and `connect_handshake` are in force. They delay a send only until its
    /// receiver next makes progress, so they can hang a job only if a rank waits outside MPI.
    pub bounded_links: bool,
    /// What waits and tests report.
    pub completion: Completion,
    /// What the cancel of a send does.
    pub cancel_send: CancelSend,
    /// How collectives are scheduled.
    pub collectives: Collectives,
    /// When packets are handled.
    pub progress: ProgressMode,
    /// Whether a blocking call takes a turn of progress even if it could return at once.
    pub always_poll: bool,
    /// Whether a turn goes on taking packets from a link once the rank's call could return.
    pub drain_when_ready: bool,
    /// The link that a turn polls first: `local` or `remote`.
    pub poll_first: Distance,
    /// Consecutive ranks share a host; 0 puts them all on one.
    pub ranks_per_host: u32,
    /// A rank's link to itself.
    pub own: LinkProfile,
    /// The link within a host.
    pub local: LinkProfile,
    /// The link between hosts.
    pub remote: LinkProfile,
    /// The processor's time for a call.
    pub call_ns: u64,
    /// How long an idle rank takes to notice a packet, on average.
    pub wake_ns: u64,
    /// What a waiting rank does with its core. One with a `wake_ns` sleeps, whatever this says.
    pub waiting: WhileWaiting,
    /// The processor's time to poll an event library, at the start of every turn of progress.
    pub event_poll_ns: u64,
    /// Each host's cores.
    pub processors: Processors,
    /// The layout of each host's shared memory.
    pub shared_memory: SharedMemory,
    /// By how many percent, at most, the simulator stretches each cost.
    pub jitter_percent: u32,
    /// What goes wrong.
    pub faults: Faults,
}

impl Default for Profile {
    fn default() -> Self {
        Profile {
            name: "portable".into(),
            library_versions: String::new(),
            matching: Matching::Any,
            buffering: Buffering::Any,
            singleton_buffering: true,
            tag_max: rendez_model::Tag::MAX.0,
            bounded_links: false,
            completion: Completion::Any,
            cancel_send: CancelSend::Any,
            collectives: Collectives::Any,
            progress: ProgressMode::Any,
            always_poll: false,
            drain_when_ready: true,
            poll_first: Distance::Local,
            ranks_per_host: 0,
            own: LinkProfile::default(),
            local: LinkProfile::default(),
            remote: LinkProfile::default(),
            call_ns: 20,
            wake_ns: 0,
            waiting: WhileWaiting::Spin,
            event_poll_ns: 0,
            processors: Processors::default(),
            shared_memory: SharedMemory::default(),
            jitter_percent: 10,
            faults: Faults::default(),
        }
    }
}

impl Profile {
    /// The link at a distance.
    #[inline]
    pub fn link(&self, distance: Distance) -> &LinkProfile {
        match distance {
            Distance::Own => &self.own,
            Distance::Local => &self.local,
            Distance::Remote => &self.remote,
        }
    }

    /// Whether any link has a protocol that is not the built-in one.
    pub fn has_plug_ins(&self) -> bool {
        Distance::ALL.into_iter().any(|via| self.link(via).has_plug_ins())
    }

    /// The profile as engines and links read it: `queue_slots` has become `descriptors` if it is in force, and
    /// what is not in force is cleared. A link that sets `descriptors` itself keeps them. A rank's link to itself
    /// is never lossy, a lossy link carries only packets, and a rank that takes time to wake sleeps.
    pub(crate) fn in_force(mut self) -> Profile {
        self.own = self.own.without_loss();
        if self.wake_ns > 0 {
            self.waiting = WhileWaiting::Sleep;
        }
        for link in [&mut self.own, &mut self.local, &mut self.remote] {
            *link = link.narrowed_if_lossy();
            link.connect_handshake &= self.bounded_links;
            if self.bounded_links && [0, link.queue_slots].contains(&link.descriptors) {
                link.descriptors = link.queue_slots;
            } else {
                link.queue_slot_size = 0;
            }
        }
        self
    }

    /// The shortest payload that is lent to a link.
    #[inline]
    pub(crate) fn lent_from(&self, link: &LinkProfile) -> u64 {
        match link.in_place_min {
            _ if self.faults.late_completion => 1,
            0 => u64::MAX,
            from => from,
        }
    }

    /// How far apart `ranks_per_host` puts two ranks.
    pub fn distance(&self, a: Rank, b: Rank) -> Distance {
        if a == b {
            Distance::Own
        } else if a.0.checked_div(self.ranks_per_host) == b.0.checked_div(self.ranks_per_host) {
            Distance::Local
        } else {
            Distance::Remote
        }
    }
}

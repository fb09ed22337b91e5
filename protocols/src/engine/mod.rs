//! The engine: one rank's side of MPI as a state machine.
//!
//! This folder is the MPI layer: calls, requests, collectives and matching. It moves messages through the layers
//! of [`crate::peer`], which it steps in `peers` and feeds with packets in `arrival`.

mod arrival;
mod buffered;
mod calls;
mod collective;
mod deferred;
mod dependence;
mod describe;
mod peers;
mod receive;
mod requests;
mod send;
mod stored;
mod timers;

pub use calls::{Outside, Polls, SuspendedCall};
pub use collective::OneStepCollective;
pub use deferred::Input;
pub use dependence::DependentPackets;
pub use describe::SendStart;
pub use timers::Timer;

use crate::link::Arrival;
use crate::matching::{Matcher, Message, Owner};
use crate::packet::Head;
use crate::peer::PlugInState;
use crate::peer::plugged::FlowSlot;
use crate::profile::Distance;
use crate::registration::Registrations;
use crate::{Setup, Sink};
use peers::{Peer, Peers};
use rendez_model::{Comm, Envelope, Event, Property, Rank, Request, Status};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

/// A call or a packet that the engine cannot accept. The engine must not be used afterwards.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    /// `usage` for a call, `integrity` for a packet.
    pub property: Property,
    /// What was wrong.
    pub message: String,
}

impl Fault {
    #[cold]
    fn usage(message: impl Into<String>) -> Fault {
        Fault { property: Property::Usage, message: message.into() }
    }

    #[cold]
    fn protocol_error(what: &str, from: Rank) -> Fault {
        Fault { property: Property::Integrity, message: format!("{what} from rank {from} fits no transfer") }
    }
}

/// Reports an event that owns no allocation. The event is not dropped, because its drop would force the compiler to
/// build it in memory even for a sink that ignores it.
#[inline(always)]
fn emit(sink: &mut impl Sink, event: Event<'_>) {
    sink.event(&std::mem::ManuallyDrop::new(event));
}

/// How long an engine's queues are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Queues {
    /// Receives that wait for a message.
    pub posted: usize,
    /// Messages that wait for a receive.
    pub unexpected: usize,
    /// Envelopes that wait for their turn.
    pub early: usize,
    /// Orders that wait for a link or for credit.
    pub parked: usize,
    /// Messages on their way in or out, and collectives under way.
    pub transfers: usize,
    /// Requests that the program has not been given back.
    pub requests: usize,
}

/// One rank's side of MPI's point-to-point protocols. `H` is the driver's [`Sink::Held`].
///
/// The engine serves one thread's call at a time; a rank with more threads takes turns by
/// [`suspend`](Engine::suspend) and [`resume`](Engine::resume). A driver repeats these steps, in any order that
/// their conditions allow:
///
/// | step | when |
/// |---|---|
/// | [`reply`](Engine::reply), then [`call`](Engine::call) | it is [`ready`](Engine::ready) |
/// | [`handle`](Engine::handle) | it [`polls`](Engine::polls), and a link has an arrival |
/// | [`retry`](Engine::retry) | it polls, and [`has_parked`](Engine::has_parked) |
/// | [`apply`](Engine::apply) | [`inputs`](Engine::inputs) lists the input |
pub struct Engine<H> {
    rank: Rank,
    setup: Arc<Setup>,
    /// Whether receives are offered to the link between hosts.
    offloads: bool,
    /// As [`Setup::has_plug_ins`]. Only those have timers.
    has_plug_ins: bool,
    /// Whether anything but matching hears of a posted receive: that link, or a user's transfer protocol.
    reports_receives: bool,
    /// Whether [`Engine::handle`] may take its fast path: the engine makes every match itself as the message
    /// arrives, and flow control counts no packets.
    has_fast_path: bool,
    current: calls::Current,
    /// Whether the current call makes progress.
    polling: Polls,
    /// Whether the rank handles packets while its call does not make progress.
    polls_otherwise: Polls,
    requests: requests::Requests,
    matcher: Matcher<H>,
    /// Messages that matched probes have set aside.
    claimed: BTreeMap<Request, Message<H>>,
    /// Ordered packets from this host that wait to learn which message took an offered receive.
    stalled: VecDeque<arrival::Ordered<H>>,
    peers: Peers<H>,
    /// The peers whose link refused an order.
    refused: BTreeSet<Rank>,
    /// Room for the completions of one step, once a step has had more than fit on the stack. It is always empty.
    spare_completions: Vec<crate::peer::transfer::Completion>,
    registrations: Registrations,
    collectives: collective::OpenCollectives,
    /// The communicators that are under the overtaking hint.
    overtaking: BTreeSet<Comm>,
    buffered: buffered::BufferedSends,
}

impl<H> Engine<H> {
    /// A rank's engine before its first call.
    pub fn new(rank: Rank, setup: Arc<Setup>) -> Self {
        let matcher = Matcher::new(setup.policy());
        let offloads = setup.profile().remote.offload && setup.has(Distance::Remote) && !matcher.defers;
        let windowed =
            Distance::ALL.into_iter().any(|via| FlowSlot::counts_packets(setup.profile().link(via)));
        Engine {
            rank,
            offloads,
            has_plug_ins: setup.has_plug_ins(),
            reports_receives: offloads || setup.has_plug_ins(),
            has_fast_path: !(matcher.defers || offloads || windowed),
            current: calls::Current::Unstarted,
            polling: Polls::No,
            polls_otherwise: setup.profile().progress.into(),
            requests: Default::default(),
            matcher,
            claimed: BTreeMap::new(),
            stalled: VecDeque::new(),
            peers: Peers::default(),
            refused: BTreeSet::new(),
            spare_completions: Vec::new(),
            registrations: Default::default(),
            collectives: Default::default(),
            overtaking: BTreeSet::new(),
            buffered: Default::default(),
            setup,
        }
    }

    /// The rank that the engine serves.
    pub fn rank(&self) -> Rank {
        self.rank
    }

    /// The job that the rank is part of.
    pub fn setup(&self) -> &Arc<Setup> {
        &self.setup
    }

    /// Handles what a poll of the link at distance `via` returned.
    #[inline(always)]
    pub fn handle(
        &mut self,
        via: Distance,
        arrival: Arrival,
        sink: &mut impl Sink<Held = H>,
    ) -> Result<(), Fault> {
        let (from, header, len, offer) = match arrival {
            Arrival::Packet { from, header, len, offer } => (from, header, len, offer),
            Arrival::Finished { peer, token } => return self.on_finished(via, peer, token, sink),
        };
        if self.has_fast_path
            && offer.is_none()
            && let Some(Head { comm, tag, overtaking, .. }) = Head::plain(&header)
            && let envelope = (Envelope { source: from, comm, tag, size: len })
            && let Some(posted) = self.matcher.first_receive_for(&envelope)
        {
            self.expected(
                posted,
                Message { envelope, overtaking, rendezvous: None, carried: len, held: None },
                sink,
            );
            return self.after_step(sink);
        }
        self.on_packet((via, from), &header.by_words(), len, offer, sink)
    }

    /// Moves on the collectives and the probe that a step may have unblocked. Doing so here, and not where a
    /// message completes, keeps the engine from recursing.
    #[inline(always)]
    fn after_step(&mut self, sink: &mut impl Sink<Held = H>) -> Result<(), Fault> {
        if self.collectives.has_due() {
            self.run_collectives(sink)?;
        }
        self.refresh_probe();
        Ok(())
    }

    /// Tells a send's or a receive's owner that it is over.
    #[inline(always)]
    fn finish(&mut self, owner: Owner, status: Status, sink: &mut impl Sink<Held = H>) {
        match owner {
            Owner::Request(request) => self.requests.complete(request, status, sink),
            Owner::Collective(id) => self.collectives.part_ended(id),
            Owner::Buffered(id) => self.buffered_send_ended(id, sink),
        }
    }

    /// See [`rendez_model::prefetch`].
    #[inline]
    pub fn prefetch(&self) {
        self.requests.prefetch();
        self.matcher.posted.prefetch();
        self.matcher.unexpected.prefetch();
        self.peers.prefetch();
    }

    /// Visits every pooled buffer that the engine holds.
    pub fn held_mut(&mut self, mut visit: impl FnMut(&mut H)) {
        let early = self.peers.iter_mut().flat_map(|peer| peer.resequencer.envelopes_mut());
        let ordered = early.chain(&mut self.stalled).filter_map(arrival::Ordered::message_mut);
        let messages = self.claimed.values_mut().chain(ordered);
        self.matcher.unexpected.held_mut().for_each(&mut visit);
        messages.filter_map(|message| message.held.as_mut()).for_each(&mut visit);
    }

    /// The states of the users' protocols, by peer, but for those that are as they were before any traffic.
    pub fn describe_plug_ins(&self) -> Vec<PlugInState> {
        let mut states: Vec<PlugInState> = self.peers.iter().flat_map(Peer::plug_in_states).collect();
        states.sort_by_key(|state| state.peer);
        states
    }

    /// How long the engine's queues are. This visits every peer and request.
    pub fn queues(&self) -> Queues {
        let over_peers = |count: fn(&Peer<H>) -> usize| self.peers.iter().map(count).sum::<usize>();
        Queues {
            posted: self.matcher.posted.len(),
            unexpected: self.matcher.unexpected.len(),
            early: over_peers(|peer| peer.resequencer.len()) + self.stalled.len(),
            parked: over_peers(|peer| peer.channel.outbox.len()),
            transfers: over_peers(|peer| peer.transfer.unfinished()) + self.collectives.len(),
            requests: self.requests.open(),
        }
    }
}

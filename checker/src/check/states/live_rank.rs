//! A rank as running objects (program, engine and memory), as opposed to its stored bytes. The executor loads stored
//! states into one to work out a step, and a replay runs one from start to end.
//!
//! Its events are logged, not judged. The monitor reads the log afterwards, so that the engine's step is memoised
//! apart from the monitor's state.

use super::channel::{Finished, LinkOp, Rdma, Stimulus};
use super::outbox::Outbox;
use super::rank_set::{RankSet, members, set_of};
use crate::node::{EventConsumer, Extent, Node};
use rendez_model::{Call, Event, Operation, Program, Rank, Reader, State, Stop, Violation, Writer};
use rendez_protocols::link::{Arrival, Route};
use rendez_protocols::profile::Distance;
use rendez_protocols::{DependentPackets, Input, OneStepCollective, Outside, Polls, Setup};
use smallvec::SmallVec;
use std::{ops::Range, sync::Arc};

/// A rank's program, of whatever workload.
pub(crate) type DynProgram<'a> = Box<dyn Program + Send + 'a>;

/// Takes the monitor's place in a live rank, and only writes the events down.
#[derive(Debug, Default)]
pub(crate) struct EventLog {
    /// Each event, encoded as a `Some`. Adding a final `false` makes this a list for [`rendez_model::Reader::each`].
    pub events: Writer,
    /// How many sends have been started to each peer.
    pub sent: SmallVec<[(Rank, u32); 4]>,
}

impl EventLog {
    #[inline]
    pub fn sent_to(&self, to: Rank) -> u32 {
        self.sent.iter().find(|(peer, _)| *peer == to).map_or(0, |(_, count)| *count)
    }
}

impl EventConsumer<Outbox> for EventLog {
    #[inline]
    fn observe(&mut self, event: &Event<'_>, _: &mut Outbox) {
        self.events.put(&Some(event));
        let Event::Called(call, _) = event else { return };
        if let Call::Start(Operation::Send(send))
        | Call::Block(Operation::Send(send))
        | Call::SendRecv(send, _) = call
            && let Some(to) = send.to
        {
            match self.sent.iter_mut().find(|(peer, _)| *peer == to) {
                Some((_, count)) => *count += 1,
                None => self.sent.push((to, 1)),
            }
        }
    }

    #[inline]
    fn next_ordinal(&self, to: Rank) -> u32 {
        self.sent_to(to)
    }
}

/// What a step did, beyond its events and its outbox.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct StepSummary {
    /// The deferred step that was taken, if this was one.
    pub input: Option<Input>,
    /// What the program was doing outside MPI before the step.
    pub outside_before: Option<Outside>,
    /// What it is doing outside MPI after the step.
    pub outside_after: Option<Outside>,
    /// A mistake in the program.
    pub error: Option<Stop>,
}

/// Which steps a rank's core allows, kept so that the search need not decode the core to ask its engine.
#[derive(Clone, Debug)]
pub(crate) struct RankStatus {
    /// Whether the current call can return.
    pub ready: bool,
    /// Whether what the current call returns may still change.
    pub open: bool,
    /// Whether the current call is a probe that has found a message.
    pub has_probed_message: bool,
    /// Whether the engine must, may or cannot handle packets now.
    pub polls: Polls,
    /// Whether it holds operations that a link has refused.
    pub parked: bool,
    /// Whether it has a *deferred* step: a match or a buffering whose moment the profile leaves open.
    pub defers: bool,
    /// Whether one of the deferred steps is a match whose receive names its sender, and so has no rival.
    pub forced: bool,
    pub finished: bool,
    /// As [`Matcher::next_taken`](crate::node::Matcher::next_taken).
    pub next_taken: Option<u32>,
    /// The current call cannot return before a packet from each of these peers has been handled.
    pub needs: RankSet,
    /// Which packets from different peers do not commute now.
    pub dependent_packets: DependentPackets,
    /// The collectives that the search is to end in one step. Most ranks have none, and pay one word for it.
    pub collectives: Option<Arc<Vec<OneStepCollective>>>,
}

impl RankStatus {
    /// The same status, if every rank `r` were called `names[r]`.
    pub fn renamed(&self, names: &[Rank]) -> RankStatus {
        RankStatus { needs: set_of(members(self.needs).map(|peer| names[peer.index()])), ..self.clone() }
    }
}

/// The names, for reports, of the queues whose lengths [`LiveRank::queues`] gives.
pub(crate) const QUEUES: [&str; 6] = [
    "unexpected queue",
    "queue of posted receives",
    "queue of early arrivals",
    "queue of parked sends",
    "list of transfers",
    "list of open requests",
];

/// A running rank, and what its last step did.
pub(crate) struct LiveRank<'a> {
    pub rank: Rank,
    pub node: Node<DynProgram<'a>, EventLog>,
    pub outbox: Outbox,
    /// The number of the interned core that the rank now equals, if that is known. It saves decoding that core again.
    pub core: Option<u32>,
    inputs: Vec<Input>,
}

impl<'a> LiveRank<'a> {
    /// A rank at its start. `modelled` says that the links are a user's [`LinkModel`](crate::node::LinkModel), which
    /// may refuse any packet.
    pub fn new(rank: Rank, program: DynProgram<'a>, setup: &Arc<Setup>, modelled: bool) -> Self {
        let bounded = Distance::ALL.map(|via| modelled || setup.profile().link(via).descriptors > 0);
        let node = Node::new(rank, program, EventLog::default(), setup);
        LiveRank {
            rank,
            node,
            outbox: Outbox { bounded, ..Outbox::default() },
            core: None,
            inputs: Vec::new(),
        }
    }

    pub fn status(&mut self) -> RankStatus {
        let engine = &mut self.node.process.engine;
        self.inputs.clear();
        engine.inputs(&mut self.inputs, usize::MAX, Rank(0));
        let collectives: Vec<_> = engine.one_step_collectives().collect();
        RankStatus {
            collectives: (!collectives.is_empty()).then(|| Arc::new(collectives)),
            needs: set_of(engine.needed_peers()),
            dependent_packets: engine.dependent_packets(),
            ready: engine.ready(),
            open: engine.reply_is_open(),
            has_probed_message: engine.has_probed_message(),
            polls: engine.polls(),
            parked: engine.has_parked(),
            defers: !self.inputs.is_empty(),
            forced: self.inputs.iter().any(|&input| engine.is_forced(input)),
            finished: engine.finished(),
            next_taken: self.outbox.matcher.next_taken(),
        }
    }

    /// Whether a posted receive can take a waiting message now.
    pub fn has_deferred_match(&mut self) -> bool {
        self.inputs.clear();
        self.node.process.engine.matches(&mut self.inputs, 1, Rank(0));
        !self.inputs.is_empty()
    }

    /// As [`RankStatus::defers`], without listing every step.
    pub fn has_deferred_step(&mut self) -> bool {
        self.inputs.clear();
        self.node.process.engine.inputs(&mut self.inputs, 1, Rank(0));
        !self.inputs.is_empty()
    }

    pub fn queues(&self) -> [u32; QUEUES.len()] {
        let all = self.node.process.engine.queues();
        [all.unexpected, all.posted, all.early, all.parked, all.transfers, all.requests].map(|len| len as u32)
    }

    /// Encodes the core. Returns the range of the output that holds the engine.
    pub fn encode(&self, out: &mut Writer) -> Range<usize> {
        self.node.machine.encode(out);
        self.outbox.matcher.encode(out);
        let start = out.bytes().len();
        self.node.process.engine.encode(out);
        start..out.bytes().len()
    }

    /// Reads what [`LiveRank::encode`] wrote.
    pub fn decode(&mut self, from: &mut Reader<'_>) {
        self.node.machine.decode(from);
        self.outbox.matcher.decode(from);
        self.node.process.engine.decode(from);
        self.core = None;
    }

    /// Takes one step, on the branch that the outbox's script names.
    pub fn take(&mut self, stimulus: &Stimulus) -> StepSummary {
        let LiveRank { rank, node, outbox, core, inputs } = self;
        *core = None;
        outbox.begin();
        let mut summary = StepSummary::default();
        match *stimulus {
            Stimulus::Advance => {
                summary.outside_before = node.process.engine.outside();
                summary.error = node.advance(outbox).err();
                summary.outside_after = node.process.engine.outside();
            }
            Stimulus::Retry => node.retry(outbox),
            Stimulus::Deferred | Stimulus::Forced => {
                let engine = &mut node.process.engine;
                inputs.clear();
                match stimulus {
                    Stimulus::Forced => engine.matches(inputs, usize::MAX, Rank(0)),
                    _ => engine.inputs(inputs, usize::MAX, Rank(0)),
                }
                inputs.sort_unstable();
                summary.input = match stimulus {
                    Stimulus::Forced => inputs.iter().copied().find(|&input| engine.is_forced(input)),
                    _ => inputs.get(outbox.script.ask(None, inputs.len().max(1) as u32) as usize).copied(),
                };
                if let Some(input) = summary.input {
                    node.apply(input, outbox);
                }
            }
            Stimulus::Collective { request, ref sources } => {
                node.end_collective(request, sources.clone(), outbox)
            }
            Stimulus::Packet { from, header, payload, offer, .. } => {
                let setup = node.process.engine.setup();
                let via = setup.distance(*rank, from);
                if via == Distance::Remote && setup.profile().remote.offload {
                    outbox.matcher.polled(&header, offer);
                }
                node.handle(via, Arrival::Packet { from, header, len: payload.len, offer }, payload, outbox);
            }
            Stimulus::Finished { peer, finished: Finished { token, landing } } => {
                if let Some((into, bytes)) = landing {
                    node.land(into, bytes, outbox);
                }
                let via = node.process.engine.setup().distance(*rank, peer);
                node.handle(via, Arrival::Finished { peer, token }, Extent::default(), outbox);
            }
            Stimulus::Serve { from: peer, lane, token, rdma } => {
                let landing = match rdma {
                    Rdma::Get { into, from } => Some((into, node.serve_get(from, into.len, outbox))),
                    Rdma::Put { bytes, into } => {
                        node.serve_put(into, bytes, outbox);
                        None
                    }
                };
                outbox.link_ops.push((Route { peer, lane }, LinkOp::Served(Finished { token, landing })));
            }
            Stimulus::Offload { from: peer, lane, header } => {
                let offer = outbox.matcher.arrive(peer, &header);
                outbox.link_ops.push((Route { peer, lane }, LinkOp::Offloaded(offer)));
            }
            Stimulus::Link(ref link) => {
                let stopped = |(property, message): (_, String)| {
                    Violation::stopped(*rank, property, None, message.into())
                };
                outbox.violation = link.fault.clone().map(stopped);
            }
        }
        summary
    }

    /// Renumbers the messages in the core and the outbox after a step, so that their ordinals are again counted back
    /// from the next one, as the stored monitor's are. `heard` is the peer whose packet was handled, and how many new
    /// sends that packet announced.
    pub fn rebase(&mut self, heard: Option<(Rank, u32)>) {
        let LiveRank { rank, node: Node { process, monitor, machine }, outbox, .. } = self;
        if monitor.sent.is_empty() && heard.is_none_or(|(_, count)| count == 0) {
            return;
        }
        let base = |source, to| match heard {
            _ if source == *rank => monitor.sent_to(to),
            Some((peer, count)) if peer == source => count,
            _ => 0,
        };
        let in_ops = outbox.link_ops.iter_mut().filter_map(|(_, op)| op.extent_mut());
        machine.memory.extents_mut().chain(in_ops).for_each(|extent| extent.rebase(base));
        process.engine.held_mut(|extent| extent.rebase(base));
    }
}

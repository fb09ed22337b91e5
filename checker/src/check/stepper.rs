//! One live rank, taking the steps that the search or a replay asks of it.

use super::outbox::Outbox;
use super::pair::{Finished, Order, Rdma, Stimulus};
use crate::node::{Extent, Judge, Node};
use rendez_model::{Call, Event, Operation, Program, Rank, Stop, Writer};
use rendez_protocols::link::{Arrival, Route};
use rendez_protocols::profile::Distance;
use rendez_protocols::{Input, Outside, Setup};
use smallvec::SmallVec;
use std::sync::Arc;

/// Stands in for the monitor: it writes the events down, to be judged afterwards.
#[derive(Debug, Default)]
pub(super) struct Recorder {
    /// Each event as a `Some`; whoever ends the list makes it fit for [`rendez_model::Reader::each`].
    pub events: Writer,
    /// How many sends have been started to each peer.
    pub sent: SmallVec<[(Rank, u32); 4]>,
}

impl Recorder {
    #[inline]
    pub fn sent_to(&self, to: Rank) -> u32 {
        self.sent.iter().find(|(peer, _)| *peer == to).map_or(0, |(_, count)| *count)
    }
}

impl Judge<Outbox> for Recorder {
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
pub(super) struct Deed {
    /// The deferred step that it took.
    pub input: Option<Input>,
    /// What the program had been doing outside MPI.
    pub outside: Option<Outside>,
    /// A mistake in the program.
    pub error: Option<Stop>,
}

pub(super) struct Stepper<P: Program> {
    pub rank: Rank,
    pub node: Node<P, Recorder>,
    pub outbox: Outbox,
    inputs: Vec<Input>,
}

impl<P: Program> Stepper<P> {
    /// `modelled` says that a user's link may refuse any packet.
    pub fn new(rank: Rank, program: P, setup: &Arc<Setup>, modelled: bool) -> Self {
        let bounded = Distance::ALL.map(|via| modelled || setup.profile().link(via).descriptors > 0);
        let node = Node::new(rank, program, Recorder::default(), setup);
        Stepper { rank, node, outbox: Outbox { bounded, ..Outbox::default() }, inputs: Vec::new() }
    }

    /// Whether the engine has any deferred step.
    pub fn defers(&mut self) -> bool {
        self.inputs.clear();
        self.node.process.engine.inputs(&mut self.inputs, 1, Rank(0));
        !self.inputs.is_empty()
    }

    /// Takes one step, on the branch that the outbox's script names.
    pub fn take(&mut self, stimulus: &Stimulus) -> Deed {
        let Stepper { rank, node, outbox, inputs } = self;
        outbox.begin();
        let mut deed = Deed::default();
        match *stimulus {
            Stimulus::Advance => {
                deed.outside = node.process.engine.outside();
                deed.error = node.advance(outbox).err();
            }
            Stimulus::Retry => node.retry(outbox),
            Stimulus::Deferred => {
                inputs.clear();
                node.process.engine.inputs(inputs, usize::MAX, Rank(0));
                inputs.sort_unstable();
                deed.input =
                    inputs.get(outbox.script.ask(None, inputs.len().max(1) as u32) as usize).copied();
                deed.input.into_iter().for_each(|input| node.apply(input, outbox));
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
                landing.into_iter().for_each(|(into, bytes)| node.land(into, bytes, outbox));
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
                outbox.orders.push((Route { peer, lane }, Order::Served(Finished { token, landing })));
            }
            Stimulus::Offload { from: peer, lane, header } => {
                let offer = outbox.matcher.arrive(peer, &header);
                outbox.orders.push((Route { peer, lane }, Order::Offloaded(offer)));
            }
        }
        deed
    }

    /// Counts every ordinal from where the monitor's stored form will, after a step in which the rank heard
    /// so many sends announced by a peer.
    pub fn rebase(&mut self, heard: Option<(Rank, u32)>) {
        let Stepper { rank, node: Node { process, monitor, machine }, outbox, .. } = self;
        if monitor.sent.is_empty() && heard.is_none_or(|(_, count)| count == 0) {
            return;
        }
        let base = |source, to| match heard {
            _ if source == *rank => monitor.sent_to(to),
            Some((peer, count)) if peer == source => count,
            _ => 0,
        };
        let ordered = outbox.orders.iter_mut().filter_map(|(_, order)| order.extent_mut());
        machine.memory.extents_mut().chain(ordered).for_each(|extent| extent.rebase(base));
        process.engine.held_mut(|extent| extent.rebase(base));
    }
}

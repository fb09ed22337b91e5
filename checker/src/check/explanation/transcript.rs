//! The *transcript* of a run: each step with its packets, and with what it changes in the program's variables, the engine's
//! queues and the layers' states.

use super::story::Story;
use crate::check::states::channel::{LinkOp, Rdma, Stimulus};
use crate::check::states::live_job::{LiveJob, Played};
use crate::check::states::outbox::{JournalEntry, Reported};
use crate::node::Extent;
use rendez_model::finding::{Activity, Decision, Fact, HeldBack, LayerState, PacketText, RemoteAccess};
use rendez_model::{Call, Event, Note, Program, Rank, Reply, Site, Variable};
use rendez_protocols::link::Header;
use rendez_protocols::{Engine, Step};
use std::collections::HashSet;

/// The most variables on one line.
const VARIABLES_MAX: usize = 16;

/// What a rank holds between two steps.
pub(super) struct Holdings {
    variables: Vec<Variable>,
    queues: Vec<(String, usize)>,
    layers: Vec<LayerState>,
    held_back: Vec<HeldBack>,
}

impl Holdings {
    pub fn of(program: &dyn Program, engine: &Engine<Extent>) -> Holdings {
        let all = engine.queues();
        let queues = [("posted", all.posted), ("unexpected", all.unexpected), ("out of order", all.early)];
        Holdings {
            variables: program.variables(),
            queues: queues
                .into_iter()
                .filter(|&(_, len)| len > 0)
                .map(|(name, len)| (name.into(), len))
                .collect(),
            layers: engine.layer_states(),
            held_back: engine.held_back(),
        }
    }
}

/// The lines of one step, or of one rank at the end.
struct Lines {
    rank: Rank,
    notes: Vec<Note>,
}

impl Lines {
    fn add(&mut self, site: Option<Site>, activity: Activity) {
        self.notes.push(Note { rank: self.rank, site, fact: Fact::Does(Box::new(activity)) });
    }

    fn decide(&mut self, site: Option<Site>, decision: Decision) {
        self.notes.push(Note {
            rank: self.rank,
            site,
            fact: Fact::Decided { decision, times: 1, omitted: 0 },
        });
    }

    fn add_variables(&mut self, variables: impl Iterator<Item = Variable>) {
        let variables: Vec<Variable> = variables.take(VARIABLES_MAX).collect();
        if !variables.is_empty() {
            self.add(None, Activity::Variables(variables));
        }
    }

    fn add_link_ops(&mut self, played: &Played<'_>, range: std::ops::Range<usize>) {
        for &(route, op) in &played.outbox.link_ops[range] {
            let peer = route.peer;
            match op {
                LinkOp::Send { header, payload, accepted, .. } => {
                    let packet = packet_text(played.engine, peer, route.lane, &header, payload.len);
                    self.add(None, Activity::Sends { to: peer, packet, accepted });
                }
                LinkOp::Rdma(_, rdma) => self.add(None, Activity::Accesses { peer, access: access(rdma) }),
                _ => {}
            }
        }
    }

    /// Adds what differs between two holdings, but for the variables.
    fn add_changes(&mut self, before: Holdings, after: Holdings) {
        if after.queues != before.queues {
            self.add(None, Activity::QueueLengths(after.queues));
        }
        let same_layer = |a: &LayerState, b: &LayerState| (a.peer, &a.layer) == (b.peer, &b.layer);
        let reset = before.layers.iter().filter(|old| !after.layers.iter().any(|new| same_layer(old, new)));
        let reset = reset.map(|old| LayerState { text: "its initial state".into(), ..old.clone() });
        let changed = after.layers.iter().filter(|new| !before.layers.contains(new)).cloned();
        changed.chain(reset).for_each(|state| self.add(None, Activity::Layer(state)));
        for held in after.held_back.into_iter().filter(|held| !before.held_back.contains(held)) {
            self.decide(None, Decision::HeldBack(held));
        }
    }
}

fn access(rdma: Rdma) -> RemoteAccess {
    match rdma {
        Rdma::Get { into, .. } => RemoteAccess::Get(into.len),
        Rdma::Put { bytes, .. } => RemoteAccess::Put(bytes.len),
    }
}

fn packet_text(engine: &Engine<Extent>, peer: Rank, lane: u8, header: &Header, payload: u64) -> PacketText {
    let setup = engine.setup();
    let Some(described) = setup.profile().link(setup.distance(engine.rank(), peer)).describe_packet(header)
    else {
        return PacketText {
            name: "an unknown packet".into(),
            fields: String::new(),
            payload,
            piggyback: 0,
            lane,
        };
    };
    PacketText {
        name: described.name.into(),
        fields: described.fields().into(),
        payload,
        piggyback: described.piggyback,
        lane,
    }
}

/// Whether a step of the protocols says something that no other line does.
fn is_news(step: Step) -> bool {
    use Step::*;
    matches!(
        step,
        Staged
            | PipelineFull
            | InPlace
            | Registered
            | RegistrationReused
            | RegistrationEvicted
            | RegistrationInvalidated
            | Early
            | SequenceWrapped
            | Promoted
            | LinkMatched
            | Stalled
    )
}

/// What sets a step off, unless the lines of its events say that.
fn cause(played: &Played<'_>, lane: u8) -> Option<Activity> {
    Some(match *played.stimulus {
        Stimulus::Packet { from, ref header, payload, .. } => {
            Activity::Handles { from, packet: packet_text(played.engine, from, lane, header, payload.len) }
        }
        Stimulus::Finished { peer, .. } => Activity::LinkFinishes(peer),
        Stimulus::Serve { from, rdma, .. } => Activity::Serves { peer: from, access: access(rdma) },
        Stimulus::Offload { from, .. } => Activity::LinkExamines(from),
        Stimulus::Retry => Activity::Retries,
        Stimulus::Collective { .. } => Activity::EndsCollective,
        _ => return None,
    })
}

/// The lines of a step that `story` has not been told of yet, and then is. `lane` is that of the packet that it handles.
pub(super) fn step(played: &Played<'_>, lane: u8, before: Holdings, story: &mut Story) -> Vec<Note> {
    let (rank, after) = (played.rank, Holdings::of(played.program, played.engine));
    let mut lines = Lines { rank, notes: Vec::new() };
    cause(played, lane).into_iter().for_each(|activity| lines.add(None, activity));
    // A request may be started in this step, or have ended in it, so its site is looked up both before and after.
    let (mut call_site, mut started) = (story.call_site(rank), Vec::new());
    let (mut events, mut protocols) = (played.events.iter().peekable(), played.outbox.send_protocols());
    let mut link_ops_told = 0;
    for JournalEntry { link_ops_before, reported } in played.outbox.journal.iter().flatten() {
        lines.add_link_ops(played, link_ops_told..*link_ops_before);
        link_ops_told = *link_ops_before;
        let event = match reported {
            Reported::Send(_) => {
                protocols.next().into_iter().for_each(|(_, sent)| lines.decide(None, Decision::Sent(sent)));
                continue;
            }
            &Reported::Step(step) if is_news(step) => {
                lines.add(None, Activity::Step(step.describe().into()));
                continue;
            }
            Reported::Step(_) => continue,
            Reported::Event => events.next(),
        };
        let site_of =
            |request| if started.contains(&request) { call_site } else { story.start_site(rank, request) };
        match event {
            Some(Event::Returned(reply)) => {
                let messages: Vec<_> = match reply {
                    Reply::Done(done) => done.iter().filter_map(|done| done.status.message).collect(),
                    Reply::Found(found) => found.iter().copied().collect(),
                    _ => continue,
                };
                lines.add(call_site, Activity::Returns(messages));
            }
            Some(Event::Called(call, site)) => {
                let known: HashSet<&Variable> = before.variables.iter().collect();
                lines.add_variables(after.variables.iter().filter(|new| !known.contains(new)).cloned());
                (call_site, started) = (Some(*site), call.operations().map(|it| it.request()).collect());
                match call {
                    Call::Finish => lines.add(None, Activity::Finishes),
                    _ => lines.add(call_site, Activity::Calls),
                }
            }
            Some(Event::Arrived(message)) => {
                if !matches!(events.peek(), Some(Event::Matched(_, matched)) if matched == message) {
                    lines.add(None, Activity::Queues(*message));
                }
            }
            Some(Event::Revoked(message, _)) => lines.add(None, Activity::Drops(*message)),
            Some(Event::Matched(request, message)) => {
                lines.add(site_of(*request), Activity::Matches(*message))
            }
            Some(Event::Completed(request, ..)) => lines.add(site_of(*request), Activity::Completes),
            Some(Event::Misused(_)) | None => {}
        }
    }
    lines.add_link_ops(played, link_ops_told..played.outbox.link_ops.len());
    for (site, decision) in story.add(played) {
        // The lines above tell these.
        if !matches!(
            decision,
            Decision::WildcardMatched(_) | Decision::ProbeFound(_) | Decision::Given(_) | Decision::LinkFull
        ) {
            lines.decide(site, decision.clone());
        }
    }
    lines.add_changes(before, after);
    lines.notes
}

/// All that a rank holds, and what it has in flight.
pub(super) fn end(live: &LiveJob<'_>, story: &Story, rank: Rank) -> Vec<Note> {
    let process = &live.ranks[rank.index()].node.process;
    let (engine, mut lines) = (&process.engine, Lines { rank, notes: Vec::new() });
    let Holdings { variables, layers, held_back, .. } = Holdings::of(&process.program, engine);
    lines.add_variables(variables.into_iter());
    let (posted, unexpected) = (engine.posted_receives(), engine.unexpected_messages());
    if !posted.is_empty() {
        lines.add(None, Activity::Posted(posted));
    }
    if !unexpected.is_empty() {
        lines.add(None, Activity::Unexpected(unexpected));
    }
    let uncollected = story.uncollected(rank);
    if !uncollected.is_empty() {
        lines.add(None, Activity::Uncollected(uncollected));
    }
    layers.into_iter().for_each(|state| lines.add(None, Activity::Layer(state)));
    held_back.into_iter().for_each(|held| lines.decide(None, Decision::HeldBack(held)));
    for to in (0..engine.setup().ranks()).map(Rank) {
        let in_flight = live.in_flight(rank, to).into_iter();
        let packets: Vec<_> =
            in_flight.map(|(lane, header, len)| packet_text(engine, to, lane, &header, len)).collect();
        if !packets.is_empty() {
            lines.add(None, Activity::InFlight { to, packets });
        }
    }
    lines.notes
}

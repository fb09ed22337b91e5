//! Puts all the time that was not spent computing down to causes.
//!
//! A rank that is waited for may itself be waiting. So the waits are taken from the last to the first, and each
//! passes its cost on to the waits that its peer was in meanwhile. The rest stays with it if the peer was computing,
//! and goes to the peer's call if that was moving data. This follows Scalasca's delay analysis, but looks at the peer
//! only during the wait, and not since the two last met, which makes each wait a few binary searches.

use super::intervals::{Interval, Intervals};
use super::queues::Queues;
use super::report::CauseKind;
use super::run::{CallId, Run};
use super::waits::{Wait, WaitKind};
use rendez_model::{FastMap, Rank, Site};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// An eager send that waits behind this many unexpected messages is held back by them.
const FULL_QUEUE_MIN: u32 = 16;

/// A cause as one wait or call shows it.
#[derive(Clone, Copy, Debug)]
struct Label {
    kind: CauseKind,
    /// The line that the cause is known by.
    site: Site,
    /// The message that starved, or one of a flood.
    message: Option<usize>,
}

/// All that is put down to one kind of cause at one site.
#[derive(Debug, Default)]
pub(super) struct Blame {
    /// Over all ranks, with the waiting that it led to.
    pub cost_ns: f64,
    /// The time in its own waits or calls, and how many those are.
    pub own_ns: u64,
    pub count: u64,
    /// The ranks that were in those.
    pub ranks: BTreeSet<Rank>,
    /// The cost by the rank that was waited for.
    pub culprits: BTreeMap<Rank, f64>,
    pub worst: Option<Example>,
}

/// The wait or call that shows a cause best.
#[derive(Clone, Copy, Debug)]
pub(super) struct Example {
    /// How long the peer was busy during the wait, or how long the call took without waiting.
    ns: u64,
    pub call: CallId,
    pub wait: Option<Interval<Wait>>,
    pub message: Option<usize>,
}

impl Blame {
    fn add_own(&mut self, own_ns: u64, example: Example) {
        (self.own_ns, self.count) = (self.own_ns + own_ns, self.count + 1);
        self.ranks.insert(example.call.rank);
        if self.worst.is_none_or(|worst| example.ns > worst.ns) {
            self.worst = Some(example);
        }
    }
}

pub(super) type Blames = BTreeMap<(CauseKind, Site), Blame>;

/// The costs add up to the time that all ranks spent in calls.
pub(super) fn assign(run: &Run, waits: &[Intervals<Wait>], queues: &Queues) -> Blames {
    let mut blames = Blames::new();
    blame_calls(run, waits, queues, &mut blames);
    let mut labelled = label_waits(run, waits, queues);
    labelled.sort_by_key(|(wait, _)| (wait.to_ns, wait.value.call.index));
    let concurrent = Concurrent::of(run, &labelled);
    let mut inherited: Vec<Inherited> = waits.iter().map(|waits| Inherited::new(waits.len())).collect();
    for &(wait, own) in labelled.iter().rev() {
        let (Wait { call, peer, .. }, times) = (wait.value, wait.times());
        let cost_ns = wait.ns() as f64 + inherited[call.rank.index()].take_last(wait.ns());
        let cost_per_ns = cost_ns / wait.ns() as f64;
        let (peers_calls, peers_waits) = (&run.calls[peer.rank.index()], &waits[peer.rank.index()]);
        let passed_ns = inherited[peer.rank.index()].add(peers_waits, &times, cost_per_ns);
        let label = concurrent.most_specific(peer.rank, &times, own);
        let mut kept_ns = wait.ns() - passed_ns;
        if let Some(busy) = peers_calls.longest_within(&times).filter(|_| label.kind > CauseKind::Flood) {
            let moving_ns = peers_calls.covered_ns(&times).saturating_sub(passed_ns);
            let blame = blames.entry((CauseKind::Communication, busy.value.site)).or_default();
            blame.cost_ns += moving_ns as f64 * cost_per_ns;
            kept_ns -= moving_ns;
        }
        let blame = blames.entry((label.kind, label.site)).or_default();
        blame.cost_ns += kept_ns as f64 * cost_per_ns;
        *blame.culprits.entry(peer.rank).or_default() += kept_ns as f64 * cost_per_ns;
        let example = Example { ns: kept_ns, call, wait: Some(*wait), message: own.message };
        blames.entry((own.kind, own.site)).or_default().add_own(wait.ns(), example);
    }
    blames
}

/// Blames each call for its time without waiting; or a flood, if the call adds to that or searches through it.
fn blame_calls(run: &Run, waits: &[Intervals<Wait>], queues: &Queues, blames: &mut Blames) {
    let mut in_floods: FastMap<CallId, usize> = FastMap::default();
    for message in &run.messages {
        let posted = message.receipt.map(|receipt| message.at_receiver(receipt.posted));
        for call in [message.send()].into_iter().chain(posted) {
            let flood = queues.floods[message.to.index()].at(run.call(call).from_ns);
            in_floods.extend(flood.map(|flood| (call, flood.value)));
        }
    }
    for rank in run.ranks() {
        let mut waits = waits[rank.index()].iter().peekable();
        for call in run.calls_of(rank) {
            let ns = run.call(call).ns() - waits.next_if(|it| it.value.call == call).map_or(0, |it| it.ns());
            let label = match in_floods.get(&call) {
                Some(&message) => flood_of(run, message),
                None => Label { kind: CauseKind::Communication, site: run.site(call), message: None },
            };
            let blame = blames.entry((label.kind, label.site)).or_default();
            blame.cost_ns += ns as f64;
            blame.add_own(ns, Example { ns, call, wait: None, message: label.message });
        }
    }
}

fn flood_of(run: &Run, message: usize) -> Label {
    Label { kind: CauseKind::Flood, site: run.site(run.messages[message].send()), message: Some(message) }
}

fn label_waits<'a>(
    run: &Run,
    waits: &'a [Intervals<Wait>],
    queues: &Queues,
) -> Vec<(&'a Interval<Wait>, Label)> {
    // For each sender and receiver, the times in which a message of theirs was being passed over.
    let mut starving: FastMap<(Rank, Rank), Intervals<Label>> = FastMap::default();
    let mut starved: Vec<_> = queues.starved.iter().collect();
    starved.sort_by_key(|&(&message, starvation)| (starvation.taken.index, Reverse(message)));
    for (&message, starvation) in starved {
        let (taken, pair) = (run.call(starvation.taken), &run.messages[message]);
        let label = Label { kind: CauseKind::StarvedSender, site: taken.value.site, message: Some(message) };
        let times = starvation.since_ns..taken.from_ns;
        starving.entry((pair.envelope.source, pair.to)).or_default().push(times, label);
    }
    let label = |wait: &Interval<Wait>| {
        let (Wait { kind, call, peer, message }, times) = (wait.value, wait.times());
        // A sender that starves waits in its send, or for the reply.
        let starving = starving.get(&(call.rank, peer.rank)).filter(|_| message.is_some());
        if let Some(&label) = starving.and_then(|starving| starving.prevailing(&times)) {
            return label;
        }
        let lacks_room = |&message: &usize| {
            !run.needs_receive(&run.messages[message]) && queues.lengths[message] >= FULL_QUEUE_MIN
        };
        let flood = queues.floods[peer.rank.index()].prevailing(&times).copied();
        if let Some(message) = flood.or(message.filter(|it| kind == WaitKind::LateReceiver && lacks_room(it)))
        {
            return flood_of(run, message);
        }
        let kind = match kind {
            WaitKind::LateSender => CauseKind::LateSender,
            WaitKind::LateReceiver => CauseKind::LateReceiver,
            WaitKind::Progress => CauseKind::NoProgress,
            WaitKind::Collective | WaitKind::Finished => CauseKind::Imbalance,
        };
        Label { kind, site: run.site(call), message }
    };
    waits.iter().flat_map(|waits| waits.iter()).map(|wait| (wait, label(wait))).collect()
}

/// For each rank, the times in which others waited for it. All who wait for one rank at one time are held up by one
/// thing, which the most specific of their labels names: a starved sender, a flood, or else a wait for one message.
struct Concurrent(Vec<[Intervals<Label>; 3]>);

impl Concurrent {
    fn level(kind: CauseKind) -> usize {
        match kind {
            CauseKind::StarvedSender => 0,
            CauseKind::Flood => 1,
            CauseKind::LateReceiver | CauseKind::NoProgress | CauseKind::LateSender => 2,
            CauseKind::Imbalance | CauseKind::Communication => 3,
        }
    }

    fn of(run: &Run, labelled: &[(&Interval<Wait>, Label)]) -> Concurrent {
        let mut by_start: Vec<_> = labelled.iter().collect();
        by_start.sort_by_key(|(wait, _)| wait.from_ns);
        let mut by_peer: Vec<[Intervals<Label>; 3]> = run.ranks().map(|_| Default::default()).collect();
        for &(wait, label) in by_start {
            let level = by_peer[wait.value.peer.rank.index()].get_mut(Concurrent::level(label.kind));
            if let Some(level) = level.filter(|level| level.end_ns() < wait.to_ns) {
                level.push(wait.times(), label);
            }
        }
        Concurrent(by_peer)
    }

    fn most_specific(&self, peer: Rank, times: &Range<u64>, own: Label) -> Label {
        let levels = &self.0[peer.index()][..Concurrent::level(own.kind)];
        levels.iter().find_map(|level| level.prevailing(times).copied()).unwrap_or(own)
    }
}

/// The cost that one rank's waits have been passed by later ones. They are taken from the last to the first.
struct Inherited {
    /// For each wait that has not been taken, what was passed to it alone.
    single_ns: Vec<f64>,
    /// For each of those, how the cost per nanosecond that was passed to whole runs of waits differs from the next's.
    steps: Vec<f64>,
    /// That cost at the wait that was taken last.
    per_ns: f64,
}

impl Inherited {
    fn new(waits: usize) -> Inherited {
        Inherited { single_ns: vec![0.0; waits], steps: vec![0.0; waits], per_ns: 0.0 }
    }

    /// The cost that was passed to the last wait, which is `ns` long.
    fn take_last(&mut self, ns: u64) -> f64 {
        self.per_ns += self.steps.pop().expect("each wait is taken once");
        (self.single_ns.pop().expect("each wait is taken once") + self.per_ns * ns as f64).max(0.0)
    }

    /// Passes a cost to the waits within a range of time, and returns how much of that they cover.
    fn add(&mut self, waits: &Intervals<Wait>, times: &Range<u64>, per_ns: f64) -> u64 {
        // Where clocks disagree, a wait in the range may have been taken already.
        let untaken_until_ns = self.steps.len().checked_sub(1).map_or(0, |last| waits[last].to_ns);
        let times = times.start..times.end.min(untaken_until_ns);
        let Range { start: first, end } = waits.overlapping(&times);
        if times.is_empty() || first == end {
            return 0;
        }
        let last = end - 1;
        self.single_ns[first] += per_ns * waits[first].overlap_ns(&times) as f64;
        if last > first {
            self.single_ns[last] += per_ns * waits[last].overlap_ns(&times) as f64;
            self.steps[last - 1] += per_ns;
            self.steps[first] -= per_ns;
        }
        waits.covered_ns(&times)
    }
}

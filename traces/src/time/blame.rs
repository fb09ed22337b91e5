//! Puts all the time that was not spent computing down to causes.
//!
//! A rank that is waited for may itself be waiting. So the waits are taken from the last to the first, and each
//! passes its cost on to the waits that its peer was in meanwhile. A wait in a collective also passes on as much as
//! its peer had waited longer than itself since the collective before. The rest stays with it if the peer was
//! computing, and goes to the peer's calls if those were moving data. This follows Scalasca's delay analysis, but
//! compares no profiles of the two ranks, so that each wait takes a few binary searches.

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
    /// Adds another site's to it. The example stays its own if it has one.
    pub fn absorb(&mut self, other: Blame) {
        self.cost_ns += other.cost_ns;
        (self.own_ns, self.count) = (self.own_ns + other.own_ns, self.count + other.count);
        self.ranks.extend(other.ranks);
        other.culprits.into_iter().for_each(|(rank, ns)| *self.culprits.entry(rank).or_default() += ns);
        self.worst = self.worst.or(other.worst);
    }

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
    let mut ledger = Ledger {
        run,
        waits,
        in_floods: calls_in_floods(run, queues),
        collectives_left_ns: collectives_left_ns(run),
        inherited: waits.iter().map(|waits| Inherited::new(waits.len())).collect(),
        blames: Blames::new(),
    };
    run.ranks().for_each(|rank| ledger.blame_calls(rank));
    let mut labelled = label_waits(run, waits, queues);
    labelled.sort_by_key(|(wait, _)| (wait.to_ns, wait.value.call.index));
    let concurrent = Concurrent::of(run, &labelled);
    for &(wait, own) in labelled.iter().rev() {
        ledger.blame_wait(wait, own, concurrent.most_specific(wait.value.peer.rank, &wait.times(), own));
    }
    ledger.blames
}

/// The calls that add to a flood or search through it, each with a message of that flood.
fn calls_in_floods(run: &Run, queues: &Queues) -> FastMap<CallId, usize> {
    let mut calls = FastMap::default();
    for message in &run.messages {
        let receiving = message.receipt.iter().flat_map(|receipt| [receipt.posted, receipt.completed]);
        for call in receiving.map(|index| message.at_receiver(index)).chain([message.send()]) {
            let flood = queues.floods[message.to.index()].prevailing(&run.call(call).times(), 2);
            calls.extend(flood.map(|&flood| (call, flood)));
        }
    }
    calls
}

/// By rank, the times at which it left collectives, in order.
fn collectives_left_ns(run: &Run) -> Vec<Vec<u64>> {
    let mut by_rank = vec![Vec::new(); run.calls.len()];
    for member in run.collectives.iter().flatten() {
        let left_ns = member.completed.map(|index| run.call(CallId { index, ..member.started }).to_ns);
        by_rank[member.started.rank.index()].extend(left_ns);
    }
    by_rank.iter_mut().for_each(|times| times.sort_unstable());
    by_rank
}

struct Ledger<'a> {
    run: &'a Run,
    waits: &'a [Intervals<Wait>],
    in_floods: FastMap<CallId, usize>,
    collectives_left_ns: Vec<Vec<u64>>,
    /// By rank.
    inherited: Vec<Inherited>,
    blames: Blames,
}

impl Ledger<'_> {
    fn of(&mut self, label: Label) -> &mut Blame {
        self.blames.entry((label.kind, label.site)).or_default()
    }

    /// What a call's time without waiting is put down to.
    fn label_of_call(&self, call: CallId) -> Label {
        match self.in_floods.get(&call) {
            Some(&message) => flood_of(self.run, message),
            None => Label { kind: CauseKind::Communication, site: self.run.site(call), message: None },
        }
    }

    fn blame_calls(&mut self, rank: Rank) {
        let mut waits = self.waits[rank.index()].iter().peekable();
        for call in self.run.calls_of(rank) {
            let waited_ns = waits.next_if(|wait| wait.value.call == call).map_or(0, |wait| wait.ns());
            let (ns, label) = (self.run.call(call).ns() - waited_ns, self.label_of_call(call));
            let blame = self.of(label);
            blame.cost_ns += ns as f64;
            blame.add_own(ns, Example { ns, call, wait: None, message: label.message });
        }
    }

    /// Shares out a wait's cost. What stays with the wait goes to `label`, which may be more specific than its `own`.
    fn blame_wait(&mut self, wait: &Interval<Wait>, own: Label, label: Label) {
        let (Wait { call, peer, .. }, times) = (wait.value, wait.times());
        let cost_ns = wait.ns() as f64 + self.inherited[call.rank.index()].take_last(wait.ns());
        let per_ns = cost_ns / wait.ns() as f64;
        let passed_ns = self.inherited[peer.rank.index()].add(&self.waits[peer.rank.index()], &times, per_ns);
        let mut kept_ns = wait.ns() - passed_ns;
        if !label.kind.is_about_a_queue() {
            kept_ns -= self.pass_to_calls(peer.rank, &times, per_ns);
        }
        if label.kind == CauseKind::Imbalance {
            kept_ns -= self.pass_to_earlier_waits(wait, kept_ns, per_ns);
        }
        let blame = self.of(label);
        blame.cost_ns += kept_ns as f64 * per_ns;
        *blame.culprits.entry(peer.rank).or_default() += kept_ns as f64 * per_ns;
        self.of(own)
            .add_own(wait.ns(), Example { ns: kept_ns, call, wait: Some(*wait), message: own.message });
    }

    /// Passes a cost to a rank's time in calls without waiting, within a range of time. Returns how much that is.
    fn pass_to_calls(&mut self, rank: Rank, times: &Range<u64>, per_ns: f64) -> u64 {
        let (calls, waits) = (&self.run.calls[rank.index()], &self.waits[rank.index()]);
        let busy_ns = |times: &Range<u64>| calls.covered_ns(times) - waits.covered_ns(times);
        let mut all_ns = 0;
        for (at, part) in calls.parts(times) {
            let (ns, label) = (busy_ns(&part), self.label_of_call(CallId { rank, index: at as u32 }));
            self.of(label).cost_ns += per_ns * ns as f64;
            all_ns += ns;
        }
        all_ns
    }

    /// A peer that had waited longer since the last collective comes late by as much, even with equal work. Passes up to
    /// `most_ns` of a wait to those waits, and returns how much.
    fn pass_to_earlier_waits(&mut self, wait: &Interval<Wait>, most_ns: u64, per_ns: f64) -> u64 {
        let (own, peer) = (wait.value.call.rank.index(), wait.value.peer.rank.index());
        let left_ns = &self.collectives_left_ns[own];
        let since_ns = left_ns[..left_ns.partition_point(|&ns| ns <= wait.from_ns)].last().copied();
        let earlier = since_ns.unwrap_or(0)..wait.from_ns;
        let peers_ns = self.waits[peer].covered_ns(&earlier);
        let passed_ns = peers_ns.saturating_sub(self.waits[own].covered_ns(&earlier)).min(most_ns);
        if passed_ns > 0 {
            self.inherited[peer].add(
                &self.waits[peer],
                &earlier,
                per_ns * passed_ns as f64 / peers_ns as f64,
            );
        }
        passed_ns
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
        if let Some(message) = message.filter(|_| kind == WaitKind::LateReceiver)
            && !run.needs_receive(&run.messages[message])
            && queues.lengths[message] >= FULL_QUEUE_MIN
        {
            return flood_of(run, queues.peaks[peer.rank.index()].typical);
        }
        // A sender that starves waits in its send, or for the reply.
        let starving = starving.get(&(call.rank, peer.rank)).filter(|_| message.is_some());
        if let Some(&label) = starving.and_then(|starving| starving.prevailing(&times, 2)) {
            return label;
        }
        if let Some(&message) = queues.floods[peer.rank.index()].prevailing(&times, 2) {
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

    /// The most specific label that the peer has for a quarter of a wait, or else the wait's own.
    fn most_specific(&self, peer: Rank, times: &Range<u64>, own: Label) -> Label {
        let levels = &self.0[peer.index()][..Concurrent::level(own.kind)];
        levels.iter().find_map(|level| level.prevailing(times, 4).copied()).unwrap_or(own)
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

//! Finds the part of each call in which its rank waited for another, and for whom.
//!
//! A call waited if a call that it depends on began, at another rank, while it was in progress. It waited until then.
//! These are Scalasca's wait states. Where Scalasca has a pattern for each kind of collective, one rule serves here:
//! a member waited for the last that came before it left. That also covers the ranks that a tree passes data through.

use super::intervals::Intervals;
use super::run::{CallId, Member, Message, Run};
use rendez_model::{FastMap, Rank};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum WaitKind {
    LateSender,
    LateReceiver,
    /// The peer had started its side, and the library needed it to call MPI again.
    Progress,
    Collective,
    /// The rank had finished, and another had not.
    Finished,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Wait {
    pub kind: WaitKind,
    pub call: CallId,
    /// The call whose start ended the wait.
    pub peer: CallId,
    pub message: Option<usize>,
}

/// Each rank's waits, with at most one in a call.
pub(super) fn find(run: &Run) -> Vec<Intervals<Wait>> {
    let mut finder = Finder { run, candidates: vec![Vec::new(); run.calls.len()] };
    for (index, message) in run.messages.iter().enumerate() {
        finder.at_receiver(index, message);
        finder.at_sender(index, message);
    }
    for &(call, message) in &run.probes {
        let peer = run.messages[message].send();
        finder.offer(Wait { kind: WaitKind::LateSender, call, peer, message: Some(message) });
    }
    run.collectives.iter().for_each(|members| finder.in_collective(members));
    let peer = run.last_to_finish();
    for call in run.ranks().map(|rank| run.last_call(rank)) {
        finder.offer(Wait { kind: WaitKind::Finished, call, peer, message: None });
    }
    finder.candidates.into_iter().map(|candidates| choose(run, candidates)).collect()
}

fn waited_ns(run: &Run, wait: &Wait) -> u64 {
    run.call(wait.call).overlap_ns(&(0..run.call(wait.peer).from_ns))
}

/// Keeps one wait for each call. A late sender or member certainly held the call up, while the other kinds may be
/// coincidences, so those must explain twice as much of it.
fn choose(run: &Run, mut candidates: Vec<Wait>) -> Intervals<Wait> {
    candidates.sort_by_key(|wait| wait.call.index);
    let weight = |wait: &&Wait| match wait.kind {
        WaitKind::LateReceiver => waited_ns(run, wait) / 2,
        WaitKind::Progress => waited_ns(run, wait) / 3,
        _ => waited_ns(run, wait),
    };
    let mut waits = Intervals::default();
    for wait in candidates.chunk_by(|a, b| a.call == b.call).filter_map(|it| it.iter().max_by_key(weight)) {
        let from_ns = run.call(wait.call).from_ns;
        waits.push(from_ns..from_ns + waited_ns(run, wait), *wait);
    }
    waits
}

struct Finder<'a> {
    run: &'a Run,
    /// By the rank that waits.
    candidates: Vec<Vec<Wait>>,
}

impl Finder<'_> {
    fn offer(&mut self, wait: Wait) {
        let (from_ns, ns) = (self.run.call(wait.call).from_ns, waited_ns(self.run, &wait));
        // A peer that was in MPI for most of the time was making progress.
        let had_progress =
            || self.run.calls[wait.peer.rank.index()].covered_ns(&(from_ns..from_ns + ns)) > ns / 2;
        if wait.peer.rank != wait.call.rank && ns > 0 && !(wait.kind == WaitKind::Progress && had_progress())
        {
            self.candidates[wait.call.rank.index()].push(wait);
        }
    }

    /// Offers a wait only if the peer's call began before the waiting one returned, since it need not have waited.
    fn offer_if_in_time(&mut self, wait: Wait) {
        if self.run.call(wait.peer).from_ns <= self.run.call(wait.call).to_ns {
            self.offer(wait);
        }
    }

    fn at_receiver(&mut self, index: usize, message: &Message) {
        let Some(receipt) = message.receipt else { return };
        let (call, peer) = (message.at_receiver(receipt.completed), message.send());
        let wait = Wait { kind: WaitKind::LateSender, call, peer, message: Some(index) };
        self.offer(wait);
        if let Some(index) = message.completed.filter(|_| self.run.needs_receive(message)) {
            self.offer_if_in_time(Wait { kind: WaitKind::Progress, peer: CallId { index, ..peer }, ..wait });
        }
    }

    fn at_sender(&mut self, index: usize, message: &Message) {
        let Some(completed) = message.completed else { return };
        let call = CallId { index: completed, ..message.send() };
        let until = |kind, peer| Wait { kind, call, peer: message.at_receiver(peer), message: Some(index) };
        let (sending, receivers_calls) = (self.run.call(call), &self.run.calls[message.to.index()]);
        if let Some(receipt) = message.receipt.filter(|_| self.run.needs_receive(message)) {
            self.offer_if_in_time(until(WaitKind::LateReceiver, receipt.posted));
            self.offer_if_in_time(until(WaitKind::Progress, receipt.completed));
        } else if !sending.value.receives {
            // An eager send needs no receive. It can only lack room, which any call of the receiver's makes.
            let begun = receivers_calls.partition_point(|call| call.from_ns <= sending.to_ns) as u32;
            let Some(last) = begun.checked_sub(1) else { return };
            let was_posted = message
                .receipt
                .is_some_and(|receipt| receivers_calls[receipt.posted as usize].from_ns <= sending.from_ns);
            self.offer(until(if was_posted { WaitKind::Progress } else { WaitKind::LateReceiver }, last));
        }
    }

    fn in_collective(&mut self, members: &[Member]) {
        let run = self.run;
        // A collective that does not block may stand still until a member waits for it.
        let calls = |member: &Member| {
            let (started, completed) = (member.started, member.completed);
            let completed = completed.filter(|&index| index != started.index);
            [started].into_iter().chain(completed.map(|index| CallId { index, ..started }))
        };
        let in_order = |mut calls: Vec<CallId>| {
            calls.sort_by_key(|&call| run.call(call).from_ns);
            calls
        };
        let all = in_order(members.iter().flat_map(calls).collect());
        let mut by_rank: Option<FastMap<Rank, &Member>> = None;
        for member in members {
            let Some(index) = member.completed else { continue };
            let call = CallId { index, ..member.started };
            let of_neighbours = (!member.neighbours.is_empty()).then(|| {
                let by_rank =
                    by_rank.get_or_insert_with(|| members.iter().map(|it| (it.started.rank, it)).collect());
                let neighbours = member.neighbours.iter().filter_map(|rank| by_rank.get(rank).copied());
                in_order(neighbours.flat_map(calls).collect())
            });
            let peers = of_neighbours.as_ref().unwrap_or(&all);
            let in_time = &peers[..peers.partition_point(|&it| run.call(it).from_ns <= run.call(call).to_ns)];
            if let Some(&peer) = in_time.last() {
                self.offer(Wait { kind: WaitKind::Collective, call, peer, message: None });
            }
        }
    }
}

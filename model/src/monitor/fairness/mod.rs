//! Which senders wait at this rank, and how often each is passed over.
//!
//! A wildcard *could return* a message if that message had arrived, and was legal for it, when it made its
//! match. The senders of those messages are its *rivals*, and they are bypassed when the program is given its result.
//! A sender's *run* is how many times in a row it has been bypassed. Rivals are listed and bypassed one by one, unless
//! [`Monitor::count_bypasses_in_bulk`] asks for the faster way in `rivals.rs`. `named.rs` has the rule for receives that name
//! their source.

mod history;
mod named;
mod rivals;

use super::matching::Query;
use super::queue::Key;
use super::records::Phase;
use super::{Monitor, ServiceSink};
use crate::finding::{Fact, Kind, WhichMessage};
use crate::{Envelope, FastMap, Quorum, Rank, Reader, Request, State, Status, Violation, Writer};
use foldhash::fast::FixedState;
use history::History;
use indexmap::IndexMap;
use named::{Batch, NamedReceive};
use rivals::{Change, Contests, Rounds};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::collections::hash_map::Entry;

const HAS_LIMIT: &str = "only a limit can be exceeded";
const IN_BULK: &str = "only a bulk count has contests";

/// A sender with messages that wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Waiter {
    /// Its messages that have arrived and that the program has not been given. Never 0.
    messages: u32,
    /// How many of those are matched.
    matched: u32,
    /// How many of those are in a complete receive that names this sender.
    complete: u32,
    /// How many times in a row it has been bypassed.
    run: u32,
}

/// A sender whose run has just passed the limit, and the sender that was served instead.
#[derive(Clone, Copy, Debug)]
struct Excess {
    victim: Rank,
    winner: Rank,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Fairness {
    limit: Option<u32>,
    waiters: IndexMap<Rank, Waiter, FixedState>,
    /// How many messages have arrived and are unmatched, by source, context and tag. Never 0.
    unmatched: FastMap<Key, u32>,
    /// By request: the senders that its match passed over.
    rivals: Vec<Vec<Rank>>,
    /// Those about to be bypassed. Empty between events.
    victims: Vec<Rank>,
    named: FastMap<Request, NamedReceive>,
    batch: Batch,
    /// If the bound is judged by calls and replies alone.
    history: Option<History>,
    /// If bypasses are counted in bulk. It is not part of the stored form.
    bulk: Option<Box<Bulk>>,
}

#[derive(Clone, Debug, Default)]
struct Bulk {
    contests: Contests,
    rounds: Rounds,
    /// Whether the rivals in `rounds` are about to be bypassed. False between events.
    due: bool,
}

impl Fairness {
    pub fn new(limit: Option<u32>) -> Fairness {
        Fairness { limit, ..Fairness::default() }
    }

    pub fn arrive(&mut self, envelope: &Envelope) {
        *self.unmatched.entry(Key::of(envelope)).or_default() += 1;
        self.add_message(envelope.source);
    }

    pub fn revoke(&mut self, envelope: &Envelope, out: &mut impl ServiceSink) {
        self.unqueue(envelope);
        self.stop_bulk_count(envelope.source, out);
        self.depart(envelope.source);
    }

    fn has_arrived(&self, envelope: &Envelope) -> bool {
        self.unmatched.contains_key(&Key::of(envelope))
    }

    fn add_message(&mut self, sender: Rank) {
        self.waiters.entry(sender).or_default().messages += 1;
        self.touch(sender);
        self.start_bulk_count(sender);
    }

    #[inline]
    fn touch(&mut self, sender: Rank) {
        if let Some(bulk) = &mut self.bulk {
            bulk.contests.touch(sender);
        }
    }

    /// Lets the rounds count for a sender, if it is a waiting rival.
    #[inline]
    fn start_bulk_count(&mut self, sender: Rank) {
        if let Some(bulk) = &mut self.bulk
            && let Some(waiter) = self.waiters.get(&sender)
        {
            bulk.rounds.start(sender, self.limit.and_then(|limit| limit.checked_sub(waiter.run)));
        }
    }

    /// Adds to a sender's run what the rounds have counted. It must come before any other use of the run.
    #[inline]
    fn stop_bulk_count(&mut self, sender: Rank, out: &mut impl ServiceSink) {
        if let Some(bulk) = &mut self.bulk
            && let times @ 1.. = bulk.rounds.stop(sender)
            && let Some(waiter) = self.waiters.get_mut(&sender)
        {
            waiter.run = waiter.run.saturating_add(times);
            out.bypassed(sender, waiter.run);
        }
    }

    /// A message has been matched or revoked.
    fn unqueue(&mut self, envelope: &Envelope) {
        self.touch(envelope.source);
        match self.unmatched.entry(Key::of(envelope)) {
            Entry::Occupied(count) if *count.get() == 1 => _ = count.remove(),
            Entry::Occupied(mut count) => *count.get_mut() -= 1,
            // A link that matches by itself need not report the arrival first.
            Entry::Vacant(_) => self.add_message(envelope.source),
        }
    }

    /// One of a sender's messages no longer waits.
    fn depart(&mut self, sender: Rank) {
        if let indexmap::map::Entry::Occupied(mut waiter) = self.waiters.entry(sender) {
            waiter.get_mut().messages -= 1;
            if waiter.get().messages == 0 {
                waiter.swap_remove();
            }
        }
        self.start_bulk_count(sender);
    }

    fn rivals_of(&mut self, request: Request) -> &mut Vec<Rank> {
        self.rivals.resize_with(self.rivals.len().max(request.index() + 1), Vec::new);
        &mut self.rivals[request.index()]
    }

    /// Makes a request's rivals the next to be bypassed.
    fn select_rivals(&mut self, request: Request, out: &mut impl ServiceSink) {
        if let Some(rivals) = self.rivals.get_mut(request.index()) {
            self.victims.append(rivals);
        }
        while let Some(contest) = self.bulk.as_mut().and_then(|bulk| bulk.contests.take_up_to(request)) {
            for Change { sender, is_rival } in contest.changes {
                self.stop_bulk_count(sender, out);
                let rivals = &mut self.bulk.as_mut().expect(IN_BULK).rounds.rivals;
                if is_rival {
                    rivals.insert(sender)
                } else {
                    rivals.swap_remove(&sender)
                };
                self.start_bulk_count(sender);
            }
            let bulk = self.bulk.as_mut().expect(IN_BULK);
            bulk.due = contest.request == request;
            if !bulk.due {
                // The program takes its results in another order than they were matched, so these rivals need a list.
                let rivals = bulk.rounds.rivals.iter().copied().collect();
                *self.rivals_of(contest.request) = rivals;
            }
        }
    }

    /// Ends a sender's run, and returns its length. The caller must start the bulk count again.
    fn end_run(&mut self, sender: Rank, out: &mut impl ServiceSink) -> u32 {
        self.stop_bulk_count(sender, out);
        self.waiters.get_mut(&sender).map_or(0, |waiter| std::mem::take(&mut waiter.run))
    }

    /// Bypasses a sender so many times, if it still waits. Returns whether that takes its run past the limit.
    fn lengthen_run(&mut self, victim: Rank, times: u32, out: &mut impl ServiceSink) -> bool {
        if times == 0 {
            return false;
        }
        self.stop_bulk_count(victim, out);
        let Some(waiter) = self.waiters.get_mut(&victim) else { return false };
        let before = waiter.run;
        waiter.run = before.saturating_add(times);
        let passes_limit = self.limit.is_some_and(|limit| (before..waiter.run).contains(&limit));
        out.bypassed(victim, waiter.run);
        self.start_bulk_count(victim);
        passes_limit
    }

    /// Bypasses the victims that still wait. Returns the first whose run has just passed the limit.
    fn bypass(&mut self, winner: Rank, out: &mut impl ServiceSink) -> Option<Excess> {
        let mut excess = None;
        if let Some(bulk) = &mut self.bulk
            && std::mem::take(&mut bulk.due)
        {
            if self.victims.is_empty() {
                excess = bulk.rounds.advance().filter(|_| self.limit.is_some());
            } else {
                self.victims.extend(&bulk.rounds.rivals);
            }
        }
        self.victims.sort_unstable();
        self.victims.dedup();
        for index in 0..self.victims.len() {
            let victim = self.victims[index];
            if self.lengthen_run(victim, 1, out) {
                excess = excess.or(Some(victim));
            }
        }
        self.victims.clear();
        excess.map(|victim| Excess { victim, winner })
    }
}

impl Monitor {
    /// Makes a wildcard's cost independent of how many senders wait, as long as it repeats the last one's pattern and
    /// the program takes the results in the order of their matches. It must be called before the first event.
    ///
    /// The [`ServiceSink`] is then told of a sender's run only now and then, at the latest just before the sender is served or
    /// by [`Monitor::report_bypasses`]. Only the first violation of `bypass` is reported, and the monitor cannot be stored.
    pub fn count_bypasses_in_bulk(&mut self) {
        if let Some(fairness) = &mut self.fairness {
            fairness.bulk = Some(Box::default());
        }
    }

    /// Tells the service of the runs that have been counted in bulk and not reported yet.
    pub fn report_bypasses(&mut self, out: &mut impl ServiceSink) {
        let Some(fairness) = self.fairness.as_mut().filter(|fairness| fairness.bulk.is_some()) else {
            return;
        };
        for sender in fairness.waiters.keys().copied().collect::<Vec<_>>() {
            fairness.stop_bulk_count(sender, out);
            fairness.start_bulk_count(sender);
        }
    }

    /// Whether a seeker's pattern alone decides what it could take: no hint is set, and no earlier receive overlaps it.
    fn is_unhindered(&self, query: &Query) -> bool {
        let overlaps = |other: Key| {
            other.comm == query.key.comm
                && (other.tag == query.key.tag || [other.tag, query.key.tag].contains(&Key::ANY_TAG))
        };
        let mut earlier = self.posted.iter().take_while(|&(slot, _)| Some(slot) != query.slot);
        !self.may_overtake(query) && !earlier.any(|(_, posted)| overlaps(posted.key))
    }

    /// Runs `work` with the fairness state lifted out, so that it can also read the rest.
    #[inline]
    fn with_fairness<R>(&mut self, work: impl FnOnce(&mut Monitor, &mut Fairness) -> R) -> Option<R> {
        self.fairness.take().map(|fairness| self.beside(fairness, work))
    }

    /// Out of line, so that a monitor with no fairness to watch pays nothing for it.
    #[inline(never)]
    fn beside<R>(
        &mut self,
        mut fairness: Box<Fairness>,
        work: impl FnOnce(&mut Monitor, &mut Fairness) -> R,
    ) -> R {
        let result = work(self, &mut fairness);
        self.fairness = Some(fairness);
        result
    }

    /// If a wildcard has picked a new message, finds its rivals. They are left in `victims`, or added to the contests.
    fn contest(&mut self, fairness: &mut Fairness, request: Request, query: &Query, slot: u32) {
        let picked = &mut self.unmatched[slot];
        let winner = picked.envelope.source;
        if query.key.source != Key::ANY_SOURCE || picked.probed {
            return;
        }
        picked.probed = query.slot.is_none();
        if let Some(history) = &mut fairness.history {
            history.has_wildcard_picked = true;
        }
        let arrived = |envelope: &Envelope| fairness.unmatched.contains_key(&Key::of(envelope));
        let eligible = |&sender: &Rank| {
            let out_of_turn = || {
                let key = query.key.sent_by(sender);
                self.unmatched.first([key], |m| (query.exempt || m.exempt) && arrived(&m.envelope)).is_some()
            };
            self.due(query, sender).is_some_and(|slot| arrived(&self.unmatched[slot].envelope))
                || (self.may_overtake(query) && out_of_turn())
        };
        let (waiting, is_rival) =
            (fairness.waiters.keys().copied(), |sender| sender != winner && eligible(&sender));
        let Some(bulk) = &mut fairness.bulk else {
            return fairness.victims.extend(waiting.filter(|&sender| is_rival(sender)));
        };
        bulk.contests.touch(winner);
        bulk.contests.add(request, self.is_unhindered(query).then_some(query.key), waiting, is_rival);
        bulk.contests.touch(winner);
    }

    /// A receive or a matched probe is about to take the message in a slot.
    #[inline]
    pub(super) fn note_match(&mut self, request: Request, query: &Query, slot: u32) {
        self.with_fairness(|monitor, fairness| {
            monitor.contest(fairness, request, query, slot);
            let mut victims = std::mem::take(&mut fairness.victims);
            fairness.rivals_of(request).append(&mut victims);
            fairness.victims = victims;
            let message = &monitor.unmatched[slot].envelope;
            fairness.unqueue(message);
            fairness.waiters.entry(message.source).and_modify(|waiter| waiter.matched += 1);
        });
    }

    /// A probe reported the message in a slot.
    pub(super) fn note_probe(
        &mut self,
        query: &Query,
        slot: u32,
        out: &mut impl ServiceSink,
    ) -> Result<(), Violation> {
        let excess = self.with_fairness(|monitor, fairness| {
            monitor.contest(fairness, Request::NULL, query, slot);
            fairness.select_rivals(Request::NULL, out);
            fairness.bypass(monitor.unmatched[slot].envelope.source, out)
        });
        self.judge(excess.flatten())
    }

    /// A matched probe reported the message that it had taken.
    pub(super) fn note_claim(
        &mut self,
        claim: Request,
        message: &Envelope,
        out: &mut impl ServiceSink,
    ) -> Result<(), Violation> {
        let excess = self.fairness.as_mut().and_then(|fairness| {
            fairness.select_rivals(claim, out);
            fairness.bypass(message.source, out)
        });
        self.judge(excess)
    }

    /// The program was given a message. It is `new` unless a wildcard probe has reported it, and `quorum` is
    /// that of the call. [`Monitor::note_reply`] must follow the last message of the reply.
    #[inline]
    pub(super) fn note_delivery(
        &mut self,
        request: Request,
        message: &Envelope,
        new: bool,
        quorum: Quorum,
        out: &mut impl ServiceSink,
    ) -> Result<(), Violation> {
        let sender = message.source;
        let excess = self.with_fairness(|monitor, fairness| {
            let named = fairness.named.remove(&request);
            fairness.select_rivals(request, out);
            if new && quorum == Quorum::Any {
                let others = monitor.listed.iter().filter_map(|&other| match monitor.phase(other) {
                    Phase::Complete { status: Status { message: Some(other), .. }, .. } => Some(other.source),
                    _ => None,
                });
                // The rule for named receives bypasses these, and nobody is bypassed twice for one message.
                let is_ready = |other: &Rank| {
                    named.is_some() && fairness.waiters.get(other).is_some_and(|waiter| waiter.complete > 0)
                };
                fairness.victims.extend(others.filter(|other| *other != sender && !is_ready(other)));
            }
            let in_batch =
                if quorum == Quorum::Some { fairness.bypass_within_batch(sender, out) } else { None };
            fairness.batch.add(sender, named.filter(|_| new));
            let run = fairness.end_run(sender, out);
            fairness.waiters.entry(sender).and_modify(|waiter| {
                waiter.matched = waiter.matched.saturating_sub(1);
                waiter.complete = waiter.complete.saturating_sub(named.is_some().into());
            });
            fairness.depart(sender);
            out.served(message, run);
            in_batch.or(fairness.bypass(sender, out))
        });
        self.judge(excess.flatten())
    }

    #[inline]
    fn judge(&mut self, excess: Option<Excess>) -> Result<(), Violation> {
        excess.map_or(Ok(()), |excess| Err(self.unfair(excess)))
    }

    #[cold]
    fn unfair(&mut self, Excess { victim, winner }: Excess) -> Violation {
        let fairness = self.fairness.as_mut().expect(HAS_LIMIT);
        // Describing a violation takes time in proportion to the senders, so a bulk count reports only the first.
        let limit =
            if fairness.bulk.is_some() { fairness.limit.take() } else { fairness.limit }.expect(HAS_LIMIT);
        let times = u64::from(limit) + 1;
        let kind = Kind::Bypass { receiver: self.rank, sender: victim, times, allowed: limit };
        let violation = self.violation(kind, self.site.0, Fact::ServedInstead(winner));
        match self.outstanding().find(|message| message.envelope.source == victim) {
            Some(message) => violation.note_sender(message, WhichMessage::Bypassed),
            None => violation.note(victim, None, Fact::SentWaitingMessage),
        }
    }
}

impl State for Fairness {
    fn encode(&self, out: &mut Writer) {
        let run_max = self.limit.map_or(0, |limit| limit.saturating_add(1));
        let waiters = self
            .waiters
            .iter()
            .map(|(&rank, waiter)| (rank, Waiter { run: waiter.run.min(run_max), ..*waiter }));
        out.each(sorted(waiters));
        out.each(sorted(self.unmatched.iter()));
        let rivals =
            (0..).zip(&self.rivals).flat_map(|(id, ranks)| ranks.iter().map(move |rank| (Request(id), rank)));
        out.each(sorted(rivals));
        out.each(sorted(self.named.iter()));
        if let Some(history) = &self.history {
            out.put(history);
        }
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        self.waiters.clear();
        self.waiters.extend(from.each::<(Rank, Waiter)>());
        self.unmatched.clear();
        self.unmatched.extend(from.each::<(Key, u32)>());
        self.rivals.iter_mut().for_each(Vec::clear);
        from.each().for_each(|(request, rank)| self.rivals_of(request).push(rank));
        self.named.clear();
        self.named.extend(from.each::<(Request, NamedReceive)>());
        if let Some(history) = &mut self.history {
            *history = from.get();
        }
    }
}

pub(super) fn sorted<T: Ord>(values: impl Iterator<Item = T>) -> SmallVec<[T; 16]> {
    let mut values: SmallVec<_> = values.collect();
    values.sort_unstable();
    values
}

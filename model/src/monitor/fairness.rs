//! Who waits at this rank, and who is passed over.
//!
//! A wildcard *could return* a message if that message had arrived, and was legal for it, when it made its
//! match. Those senders are its rivals, and they are bypassed when the program is given its result.

use super::matching::Seeker;
use super::queue::Key;
use super::records::Phase;
use super::{Monitor, Service};
use crate::finding::{Fact, Kind, WhichMessage};
use crate::{Envelope, FastMap, Rank, Reader, Request, State, Status, Violation, Writer};
use foldhash::fast::FixedState;
use indexmap::IndexMap;
use smallvec::SmallVec;
use std::collections::hash_map::Entry;

#[derive(Clone, Copy, Debug, Default)]
struct Waiter {
    /// Its messages that have arrived and that the program has not been given. Never 0.
    messages: u32,
    /// How many times in a row it has been bypassed.
    run: u32,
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
}

impl Fairness {
    pub fn new(limit: Option<u32>) -> Fairness {
        Fairness { limit, ..Fairness::default() }
    }

    pub fn arrive(&mut self, envelope: &Envelope) {
        if envelope.comm.is_collective() {
            return;
        }
        *self.unmatched.entry(Key::of(envelope)).or_default() += 1;
        self.waiters.entry(envelope.source).or_default().messages += 1;
    }

    pub fn revoke(&mut self, envelope: &Envelope) {
        self.unqueue(envelope);
        self.depart(envelope.source);
    }

    fn unqueue(&mut self, envelope: &Envelope) {
        match self.unmatched.entry(Key::of(envelope)) {
            Entry::Occupied(count) if *count.get() == 1 => _ = count.remove(),
            Entry::Occupied(mut count) => *count.get_mut() -= 1,
            // A link that matches by itself need not report the arrival first.
            Entry::Vacant(_) => self.waiters.entry(envelope.source).or_default().messages += 1,
        }
    }

    fn depart(&mut self, sender: Rank) {
        if let indexmap::map::Entry::Occupied(mut waiter) = self.waiters.entry(sender) {
            waiter.get_mut().messages -= 1;
            if waiter.get().messages == 0 {
                waiter.swap_remove();
            }
        }
    }

    fn rivals_of(&mut self, request: Request) -> &mut Vec<Rank> {
        self.rivals.resize_with(self.rivals.len().max(request.index() + 1), Vec::new);
        &mut self.rivals[request.index()]
    }

    /// Moves a request's rivals to the victims.
    fn indict(&mut self, request: Request) {
        if let Some(rivals) = self.rivals.get_mut(request.index()) {
            self.victims.append(rivals);
        }
    }

    /// Bypasses the victims that still wait. Returns the first whose run has just passed the limit.
    fn bypass(&mut self, out: &mut impl Service) -> Option<(Rank, u32)> {
        self.victims.sort_unstable();
        self.victims.dedup();
        let mut excess = None;
        for victim in self.victims.drain(..) {
            let Some(waiter) = self.waiters.get_mut(&victim) else { continue };
            if Some(waiter.run) == self.limit {
                excess = excess.or(Some((victim, waiter.run)));
            }
            waiter.run = waiter.run.saturating_add(1);
            out.bypassed(victim, waiter.run);
        }
        excess
    }
}

impl Monitor {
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

    /// If a wildcard has picked a new message, makes victims of the other senders that it could have picked.
    fn contest(&mut self, fairness: &mut Fairness, seeker: &Seeker, slot: u32) {
        let picked = &mut self.untaken[slot];
        let winner = picked.envelope.source;
        if seeker.key.source != Key::ANY_SOURCE || picked.probed {
            return;
        }
        picked.probed = seeker.slot.is_none();
        let arrived = |envelope: &Envelope| fairness.unmatched.contains_key(&Key::of(envelope));
        let eligible = |&sender: &Rank| {
            let out_of_turn = || {
                let key = seeker.key.sent_by(sender);
                self.untaken.first([key], |m| (seeker.exempt || m.exempt) && arrived(&m.envelope)).is_some()
            };
            self.due(seeker, sender).is_some_and(|slot| arrived(&self.untaken[slot].envelope))
                || (self.may_overtake(seeker) && out_of_turn())
        };
        fairness.victims.extend(fairness.waiters.keys().copied().filter(|&s| s != winner).filter(eligible));
    }

    /// A receive or a matched probe is about to take the message in a slot.
    #[inline]
    pub(super) fn note_match(&mut self, request: Request, seeker: &Seeker, slot: u32) {
        if seeker.key.comm.is_collective() {
            return;
        }
        self.with_fairness(|monitor, fairness| {
            monitor.contest(fairness, seeker, slot);
            let mut victims = std::mem::take(&mut fairness.victims);
            fairness.rivals_of(request).append(&mut victims);
            fairness.victims = victims;
            fairness.unqueue(&monitor.untaken[slot].envelope);
        });
    }

    /// A probe reported the message in a slot.
    pub(super) fn note_probe(
        &mut self,
        seeker: &Seeker,
        slot: u32,
        out: &mut impl Service,
    ) -> Result<(), Violation> {
        let excess = self.with_fairness(|monitor, fairness| {
            monitor.contest(fairness, seeker, slot);
            fairness.bypass(out)
        });
        self.judge(excess.flatten(), self.untaken[slot].envelope.source)
    }

    /// A matched probe reported the message that it had taken.
    pub(super) fn note_claim(
        &mut self,
        claim: Request,
        message: &Envelope,
        out: &mut impl Service,
    ) -> Result<(), Violation> {
        let excess = self.fairness.as_mut().and_then(|fairness| {
            fairness.indict(claim);
            fairness.bypass(out)
        });
        self.judge(excess, message.source)
    }

    /// The program was given a message. `picked` says that a `waitany` or a `testany` chose it, and it is new.
    #[inline]
    pub(super) fn note_delivery(
        &mut self,
        request: Request,
        message: &Envelope,
        picked: bool,
        out: &mut impl Service,
    ) -> Result<(), Violation> {
        let excess = self.with_fairness(|monitor, fairness| {
            fairness.indict(request);
            let others = monitor.listed.iter().filter_map(|&other| match monitor.phase(other) {
                Phase::Complete { status: Status { message: Some(other), .. }, .. } => Some(other.source),
                _ => None,
            });
            if picked {
                fairness.victims.extend(others.filter(|&sender| sender != message.source));
            }
            let run = fairness.waiters.get_mut(&message.source).map(|waiter| std::mem::take(&mut waiter.run));
            fairness.depart(message.source);
            out.served(message, run.unwrap_or(0));
            fairness.bypass(out)
        });
        self.judge(excess.flatten(), message.source)
    }

    #[inline]
    fn judge(&self, excess: Option<(Rank, u32)>, winner: Rank) -> Result<(), Violation> {
        excess.map_or(Ok(()), |(victim, limit)| Err(self.unfair(victim, limit, winner)))
    }

    #[cold]
    fn unfair(&self, victim: Rank, limit: u32, winner: Rank) -> Violation {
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
        let waiters =
            self.waiters.iter().map(|(&rank, waiter)| (rank, waiter.messages, waiter.run.min(run_max)));
        out.each(sorted(waiters));
        out.each(sorted(self.unmatched.iter()));
        let rivals =
            (0..).zip(&self.rivals).flat_map(|(id, ranks)| ranks.iter().map(move |rank| (Request(id), rank)));
        out.each(sorted(rivals));
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        self.waiters.clear();
        self.waiters
            .extend(from.each().map(|(rank, messages, run): (Rank, _, _)| (rank, Waiter { messages, run })));
        self.unmatched.clear();
        self.unmatched.extend(from.each::<(Key, u32)>());
        self.rivals.iter_mut().for_each(Vec::clear);
        from.each().for_each(|(request, rank)| self.rivals_of(request).push(rank));
    }
}

pub(super) fn sorted<T: Ord>(values: impl Iterator<Item = T>) -> SmallVec<[T; 16]> {
    let mut values: SmallVec<_> = values.collect();
    values.sort_unstable();
    values
}

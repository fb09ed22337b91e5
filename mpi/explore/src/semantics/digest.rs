//! Digests of a job's state, by which the search knows one that it has seen.
//!
//! The numbers of calls are left out, so that different ways to a state meet. What they say about happens-before is put in
//! only for the events that something asks about.

use super::Context;
use super::causality::Stamp;
use super::rivals::{Rival, Watch};
use super::state::{Declined, Job, Message, Phase, Progress, RankState};
use crate::ranks::{Digester, Position};
use rendez_model::Rank;
use std::hash::Hash;

fn add_message(message: &Message, digester: &mut Digester) {
    (&message.entry, message.envelope.source, message.request, message.overtakes).hash(digester);
}

impl RankState {
    fn add_declined(&self, declined: &Declined, digester: &mut Digester) {
        (&declined.requests, declined.the_rest, declined.messages.is_empty()).hash(digester);
        if !declined.messages.is_empty() {
            self.unexpected
                .values()
                .flatten()
                .for_each(|it| declined.messages.contains(&it.id()).hash(digester));
        }
    }

    /// All but the state of the rank's own code.
    fn add_to(&self, digester: &mut Digester) {
        std::mem::discriminant(&self.phase).hash(digester);
        match &self.phase {
            Phase::Ready | Phase::InCall => self.segment.entries[self.next..].hash(digester),
            Phase::Resuming(response) => (self.at(), response).hash(digester),
            Phase::Held(response, waits_for) => (self.at(), response, waits_for).hash(digester),
            Phase::AmongThreads | Phase::Finished | Phase::Stopped => {}
        }
        if let Some(threads) = &self.threads {
            threads.add_to(digester, |declined, digester| self.add_declined(declined, digester));
        }
        for (request, operation) in self.operations.iter().enumerate() {
            let Some(operation) = operation else { continue };
            (request, operation.entry.at, operation.is_freed, std::mem::discriminant(&operation.progress))
                .hash(digester);
            (operation.cancel.as_ref().map(|declined| declined.the_rest), operation.received.is_some())
                .hash(digester);
            match &operation.progress {
                Progress::Posted(receive) => {
                    (&operation.entry, receive.overtakes, receive.outcome_place).hash(digester);
                    self.add_declined(&receive.declined, digester);
                }
                Progress::Claimed(message) => add_message(message, digester),
                Progress::Complete(completion) => (completion.status, &completion.payloads).hash(digester),
                Progress::Sending { .. } | Progress::Joined(_) | Progress::Detaching => {
                    operation.entry.hash(digester)
                }
            }
        }
        (
            usize::MAX,
            &self.posted,
            &self.freed,
            &self.overtaking,
            self.counted_misses,
            self.is_finalized,
            &self.sources,
        )
            .hash(digester);
        self.unexpected.values().flatten().for_each(|message| add_message(message, digester));
        self.add_declined(&self.declined, digester);
        self.attached.bytes.hash(digester);
        self.attached
            .queue
            .iter()
            .for_each(|held| (&held.bytes, held.is_matched, held.received.is_some()).hash(digester));
    }

    fn stamps(&self) -> impl Iterator<Item = &Stamp> {
        let of_operations =
            self.operations.iter().flatten().filter_map(|operation| match &operation.progress {
                Progress::Posted(_) => Some(&operation.started),
                Progress::Claimed(message) => Some(&message.stamp),
                Progress::Complete(completion) => completion.stamp.as_ref(),
                _ => None,
            });
        let withheld = self.withheld.iter().filter_map(|(.., completion)| completion.stamp.as_ref());
        let messages = self.unexpected.values().flatten().map(|message| &message.stamp);
        [&self.clock]
            .into_iter()
            .filter(|_| !self.has_ended())
            .chain(of_operations)
            .chain(withheld)
            .chain(messages)
    }
}

impl Job {
    /// Every event whose knowledge a later one may inherit, in an order that depends only on the state.
    fn stamps(&self) -> impl Iterator<Item = &Stamp> {
        let instances = self.collectives.values().flat_map(|open| &open.instances);
        let members = instances.flat_map(|instance| instance.members.values()).map(|member| &member.stamp);
        self.ranks.iter().flat_map(|rank| rank.stamps()).chain(members)
    }

    /// Adds which of those events follow a rank's call.
    fn add_knowledge(&self, rank: Rank, call: u32, digester: &mut Digester) {
        self.stamps().for_each(|stamp| (stamp.calls_of(rank) >= call).hash(digester));
    }

    /// A digest of all but the ranks' own memory.
    pub fn digest_of_calls(&self, context: &Context) -> u128 {
        let mut digester = Digester::default();
        for (rank, state) in self.all_ranks().zip(&self.ranks) {
            state.add_to(&mut digester);
            if context.learnt.needs_clocks {
                let posted =
                    state.posted.iter().filter_map(|&it| Some((rank, state.operation(it)?.started.calls())));
                let received = state.attached.queue.iter().filter_map(|held| held.received);
                let sends = state.operations.iter().flatten().filter_map(|operation| operation.received);
                posted
                    .chain(received)
                    .chain(sends)
                    .for_each(|(rank, call)| self.add_knowledge(rank, call, &mut digester));
            }
        }
        for instance in self.collectives.values().flat_map(|open| &open.instances) {
            instance.members.len().hash(&mut digester);
            instance
                .members
                .iter()
                .for_each(|(place, member)| (place, &member.entry, member.has_left).hash(&mut digester));
        }
        digester.digest()
    }

    /// A digest of the whole state. `resolve` gives the numbers that stand for a rank's position.
    pub fn digest(&self, context: &Context, resolve: impl Fn(Rank, &Position) -> Position) -> u128 {
        let running = self.all_ranks().filter(|&rank| !self.has_ended(rank));
        let positions: Vec<Position> = running.map(|rank| resolve(rank, self.position(rank))).collect();
        Digester::of(&(self.digest_of_calls(context), positions))
    }

    /// Two watches with one digest, in equal states, find the same rivals.
    pub fn digest_of_watch(&self, watch: &Watch) -> u128 {
        let mut digester = Digester::default();
        (watch.origin, std::mem::discriminant(&watch.rival)).hash(&mut digester);
        if let Rival::Completion(requests) = &watch.rival {
            requests.iter().for_each(|(request, _)| request.hash(&mut digester));
        }
        if let (Ok(call), false) = (watch.first_later_call, self.has_threads) {
            self.add_knowledge(watch.rank, call, &mut digester);
        }
        digester.digest()
    }
}

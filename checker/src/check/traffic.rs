//! The interned states of every pair that has traffic, with their operations memoised.

use super::pair::{Batch, Order, Pair, Stimulus, Wire};
use super::pool::Pool;
use super::{Action, Queue};
use crate::node::LinkModel;
use rendez_model::{FastMap, Rank};
use rendez_protocols::Setup;
use std::collections::BTreeMap;
use std::ops::Range;

/// The stimuli that do not come from a pair, under the numbers that they always have.
pub(super) const OWN: [(Action, Stimulus); 3] = [
    (Action::Advance, Stimulus::Advance),
    (Action::Retry, Stimulus::Retry),
    (Action::Deferred, Stimulus::Deferred),
];

/// A step that a pair's state offers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Exit {
    pub rank: Rank,
    pub action: Action,
    pub stimulus: u32,
    /// The pair's state without what the step consumes.
    pub rest: u32,
}

/// One pair. Its state 0 is empty.
#[derive(Debug)]
pub(super) struct Channel<'a> {
    pub wire: Wire<'a>,
    states: Pool,
    /// By state: how much is queued, and its range of exits once they are known.
    facts: Vec<(u32, Option<Range<u32>>)>,
    /// By state and batch; `None` if the batch guessed wrongly.
    pushes: FastMap<(u32, u32), Option<u32>>,
    /// From each end.
    longest: [u32; 2],
}

impl Channel<'_> {
    fn intern(&mut self, pair: &Pair) -> u32 {
        let (state, new) = self.states.put(pair);
        if new {
            let lengths = pair.lengths();
            self.longest = [0, 1].map(|end| self.longest[end].max(lengths[end]));
            self.facts.push((lengths.iter().sum(), None));
        }
        state
    }

    pub fn pair(&self, state: u32) -> Pair {
        self.states.value(state)
    }

    pub fn queued(&self, state: u32) -> u32 {
        self.facts[state as usize].0
    }
}

pub(super) struct Traffic<'a> {
    setup: &'a Setup,
    model: Option<&'a dyn LinkModel>,
    /// In the order in which they were first used.
    pub channels: Vec<Channel<'a>>,
    places: BTreeMap<[Rank; 2], u32>,
    /// The channels in the order of their ends, which does not depend on how the search went.
    pub order: Vec<u32>,
    pub exits: Vec<Exit>,
    pub stimuli: Pool,
    batches: Pool,
    /// By batch.
    destinations: Vec<u32>,
}

impl<'a> Traffic<'a> {
    pub fn new(setup: &'a Setup, model: Option<&'a dyn LinkModel>) -> Self {
        let (channels, places, order, exits, batches, destinations) = Default::default();
        let mut stimuli = Pool::default();
        for (_, stimulus) in &OWN {
            stimuli.put(stimulus);
        }
        Traffic { setup, model, channels, places, order, exits, stimuli, batches, destinations }
    }

    /// Numbers what a step of `rank` has for `peer`.
    pub fn batch(&mut self, rank: Rank, peer: Rank, batch: &Batch) -> u32 {
        let (number, new) = self.batches.put(&(rank, peer, batch));
        if new {
            let channel = self.channel(rank, peer);
            self.destinations.push(channel);
        }
        number
    }

    fn channel(&mut self, a: Rank, b: Rank) -> u32 {
        let (wire, next) = (Wire::new(a, b, self.setup, self.model), self.channels.len() as u32);
        let place = *self.places.entry(wire.ends).or_insert(next);
        if place == next {
            let (states, facts, pushes, longest) = Default::default();
            self.channels.push(Channel { wire, states, facts, pushes, longest });
            self.channels[next as usize].intern(&Pair::default());
            self.order = self.places.values().copied().collect();
        }
        place
    }

    /// The channel that a batch goes to.
    #[inline]
    pub fn destination(&self, batch: u32) -> u32 {
        self.destinations[batch as usize]
    }

    /// Whether a batch is nothing but refused sends.
    pub fn is_refused(&self, batch: u32) -> bool {
        let (_, _, Batch { notices, orders, .. }): (Rank, Rank, _) = self.batches.value(batch);
        notices.is_empty()
            && orders.iter().all(|(_, order)| matches!(order, Order::Send { accepted: false, .. }))
    }

    /// The state of the batch's channel after it; `None` if it cannot happen in this state.
    #[inline]
    pub fn push(&mut self, state: u32, batch: u32) -> Option<u32> {
        let channel = &self.channels[self.destination(batch) as usize];
        channel.pushes.get(&(state, batch)).copied().unwrap_or_else(|| self.first_push(state, batch))
    }

    #[cold]
    fn first_push(&mut self, state: u32, number: u32) -> Option<u32> {
        let (rank, _, batch): (Rank, Rank, Batch) = self.batches.value(number);
        let channel = &mut self.channels[self.destinations[number as usize] as usize];
        let mut pair = channel.pair(state);
        let next = pair.push(&channel.wire, rank, &batch).then(|| channel.intern(&pair));
        channel.pushes.insert((state, number), next);
        next
    }

    /// The steps that a channel offers in a state.
    #[inline]
    pub fn exits(&mut self, channel: u32, state: u32) -> &[Exit] {
        let known = self.channels[channel as usize].facts[state as usize].1.clone();
        let range = known.unwrap_or_else(|| self.find_exits(channel, state));
        &self.exits[range.start as usize..range.end as usize]
    }

    #[cold]
    fn find_exits(&mut self, channel: u32, state: u32) -> Range<u32> {
        let (channel, start) = (&mut self.channels[channel as usize], self.exits.len() as u32);
        let pair = channel.pair(state);
        for (rank, action) in pair.actions(&channel.wire) {
            let mut rest = pair.clone();
            let stimulus = rest.pop(&channel.wire, rank, action).expect("the pair offered the action");
            let (stimulus, rest) = (self.stimuli.put(&stimulus).0, channel.intern(&rest));
            self.exits.push(Exit { rank, action, stimulus, rest });
        }
        channel.facts[state as usize].1.insert(start..self.exits.len() as u32).clone()
    }

    pub fn longest(&self) -> Option<Queue> {
        let channels = self.order.iter().map(|&channel| &self.channels[channel as usize]);
        let sides =
            channels.flat_map(|channel| [0, 1].map(|end| (channel.longest[end], channel.wire.ends, end)));
        let (len, ends, end) = sides.rev().max_by_key(|(len, ..)| *len)?;
        Some(Queue {
            name: format!("the link's queue from rank {} to rank {}", ends[end], ends[1 - end]),
            len,
        })
    }

    pub fn bytes(&self) -> usize {
        let each =
            |it: &Channel<'_>| it.states.bytes() + size_of_val(&it.facts[..]) + it.pushes.capacity() * 20;
        let tables = size_of_val(&self.exits[..]) + self.stimuli.bytes() + self.batches.bytes();
        self.channels.iter().map(each).sum::<usize>() + tables
    }
}

//! The states of one pair of ranks as far as their channel shows them: its contents, and the history at each end.
//!
//! Each rank tells the pair of its *moves*: "with this history, I can make this exchange with the channel". The pair
//! makes every known move in every state where the real channel allows it, and so learns what each end can be given.

use super::history::{History, Traffic};
use crate::check::report::Action;
use crate::check::states::space::StateSpace;
use crate::check::states::traffic::{Channel, Delivery, InternedOutput};
use foldhash::fast::FixedState;
use indexmap::{IndexMap, IndexSet};

/// What one step of a rank does to one channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Exchange {
    /// The action and the stimulus of the delivery that it takes.
    pub input: Option<(Action, u32)>,
    pub output: Option<InternedOutput>,
    /// What the rank's core [says about the peer](super::parts::Parts::remembered) afterwards.
    pub remembered: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct PairState {
    /// The number of the channel's state.
    pub contents: u32,
    /// The number of the history at each end.
    pub histories: [u32; 2],
}

#[derive(Clone, Copy, Debug)]
struct Move {
    exchange: Exchange,
    /// The number of the history afterwards.
    next: u32,
    /// Whether the channel has allowed it in some state.
    allowed: bool,
}

/// What is known of one end while it has one history.
#[derive(Debug, Default)]
pub(super) struct Known {
    /// The numbers of the pair's states that have this history.
    pub states: Vec<u32>,
    /// What those states can deliver to this end.
    pub deliveries: Vec<Delivery>,
    moves: Vec<Move>,
}

/// A history with which an end can now do more than before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Widened {
    pub end: usize,
    pub history: u32,
}

pub(super) struct Pair<'a> {
    pub channel: &'a Channel,
    pub states: IndexSet<PairState, FixedState>,
    /// The states before this one have been entered in `histories`, and have had every known move made.
    closed: usize,
    /// By end. The empty history has the number 0.
    histories: [IndexMap<History, Known, FixedState>; 2],
    /// It is for the caller to empty.
    pub widened: Vec<Widened>,
}

impl Delivery {
    #[inline]
    pub(super) fn input(&self) -> Option<(Action, u32)> {
        Some((self.action, self.stimulus))
    }

    /// Whether the two are the same step, whatever they leave in the channel.
    #[inline]
    pub(super) fn is_like(&self, other: &Delivery) -> bool {
        self.stimulus == other.stimulus && self.action == other.action
    }
}

impl<'a> Pair<'a> {
    pub fn new(channel: &'a Channel, space: &mut StateSpace<'a>) -> Self {
        let states = IndexSet::from_iter([PairState { contents: 0, histories: [0, 0] }]);
        let histories = [(); 2].map(|()| IndexMap::from_iter([Default::default()]));
        let mut pair = Pair { channel, states, closed: 0, histories, widened: Vec::new() };
        pair.close(space);
        pair
    }

    pub fn known(&self, end: usize, history: u32) -> &Known {
        &self.histories[end][history as usize]
    }

    /// Learns that an end with this history can make an exchange, which has this traffic. Returns its history
    /// afterwards, or `None` if no state so far allows the exchange. If a later one does, the history is
    /// [widened](Pair::widened).
    pub fn offer(
        &mut self,
        space: &mut StateSpace<'a>,
        (end, history): (usize, u32),
        exchange: Exchange,
        traffic: Traffic,
    ) -> Option<u32> {
        let (&before, known) = self.histories[end].get_index(history as usize)?;
        if let Some(known) = known.moves.iter().find(|known| known.exchange == exchange) {
            return known.allowed.then_some(known.next);
        }
        if exchange.input.is_some() && !known.deliveries.iter().any(|it| it.input() == exchange.input) {
            return None;
        }
        let (states, entry) =
            (known.states.len(), self.histories[end].entry(before.after(traffic, exchange.remembered)));
        let mut new = Move { exchange, next: entry.index() as u32, allowed: false };
        entry.or_default();
        for nth in 0..states {
            new.allowed |= self.make(space, self.known(end, history).states[nth], end, new);
        }
        self.histories[end][history as usize].moves.push(new);
        self.close(space);
        new.allowed.then_some(new.next)
    }

    /// Makes a move in a state, and adds the state that it leads to. Returns false if the channel does not allow it.
    fn make(&mut self, space: &mut StateSpace<'a>, state: u32, end: usize, made: Move) -> bool {
        let PairState { contents, mut histories } = self.states[state as usize];
        let (Exchange { input, output, .. }, mut allowed) = (made.exchange, false);
        histories[end] = made.next;
        let deliveries = space.tables.traffic.deliveries(self.channel, contents)[end].all.iter();
        let popped = deliveries.filter(|delivery| delivery.input() == input).map(|delivery| delivery.rest);
        for rest in popped.chain(input.is_none().then_some(contents)) {
            if let Some(contents) = output.map_or(Some(rest), |output| space.push(rest, output)) {
                self.states.insert(PairState { contents, histories });
                allowed = true;
            }
        }
        allowed
    }

    /// Makes every known move in each new state, until there is none.
    fn close(&mut self, space: &mut StateSpace<'a>) {
        while let Some(&PairState { contents, histories }) = self.states.get_index(self.closed) {
            space.system.budget.checkpoint();
            let state = self.closed as u32;
            self.closed += 1;
            for (end, history) in histories.into_iter().enumerate() {
                let (known, mut is_widened) = (&mut self.histories[end][history as usize], false);
                known.states.push(state);
                for delivery in &space.tables.traffic.deliveries(self.channel, contents)[end].all {
                    if !known.deliveries.iter().any(|other| other.is_like(delivery)) {
                        known.deliveries.push(*delivery);
                        is_widened = true;
                    }
                }
                for nth in 0..known.moves.len() {
                    if self.make(space, state, end, self.known(end, history).moves[nth]) {
                        let allowed = &mut self.histories[end][history as usize].moves[nth].allowed;
                        is_widened |= !std::mem::replace(allowed, true);
                    }
                }
                self.widened.extend(is_widened.then_some(Widened { end, history }));
            }
        }
    }
}

//! Finds every state of the two layers, each with a summary of what may be in flight then.

use super::in_flight::InFlight;
use super::layers::{Input, Layers, Pair};
use crate::budget::Budget;
use indexmap::IndexMap;
use std::collections::VecDeque;

/// The proof gives up on layers that have more states than this between them.
const STATES_MAX: usize = 1 << 20;

/// What may be in flight from each end while the layers are in one state.
#[derive(Clone, Default)]
pub(super) struct Summary {
    pub from: [InFlight; 2],
    is_queued: bool,
}

pub(super) type Summaries = IndexMap<Pair, Summary, foldhash::fast::FixedState>;

/// Every step that may be taken in a state, with the end that takes it.
pub(super) fn inputs(layers: &Layers, pair: Pair, summary: &Summary) -> Vec<(usize, Input)> {
    let at = |end: usize| {
        let status = layers.status(pair, end);
        let own = [status.has_room.then_some(Input::Send), status.has_timer.then_some(Input::Timeout)];
        let arrivals = summary.from[1 - end].datagrams().members().map(Input::Arrival);
        own.into_iter().flatten().chain(arrivals).map(move |input| (end, input))
    };
    at(0).chain(at(1)).collect()
}

/// Finds every state and its summary. `None` if a layer may break its contract, or has too many states.
pub(super) fn summarise(layers: &mut Layers, overtaking_max: u8, budget: &Budget) -> Option<Summaries> {
    let mut summaries = Summaries::from_iter([(Pair::default(), Summary::default())]);
    let mut queue = VecDeque::from([0]);
    while let Some(state) = queue.pop_front() {
        budget.checkpoint();
        summaries[state].is_queued = false;
        let (pair, before) = summaries.get_index(state).map(|(&pair, summary)| (pair, summary.clone()))?;
        for (end, input) in inputs(layers, pair, &before) {
            let (step, mut from) = (layers.step(pair, end, input)?, before.from.clone());
            if let Input::Arrival(datagram) = input {
                from[1 - end].arrive(datagram, overtaking_max);
            }
            for sender in (0..2).filter(|_| step.delivered > 0) {
                from[sender]
                    .rename(|datagram| layers.after_delivery(sender, datagram, 1 - end, step.delivered))?;
            }
            step.sent.iter().for_each(|&datagram| from[end].send(datagram));
            let (is_new, entry) = (!summaries.contains_key(&step.next), summaries.entry(step.next));
            let (next, summary) = (entry.index(), entry.or_default());
            let has_grown = summary.from[0].join(&from[0]) | summary.from[1].join(&from[1]);
            if (is_new || has_grown) && !std::mem::replace(&mut summary.is_queued, true) {
                queue.push_back(next);
            }
        }
        if summaries.len() > STATES_MAX {
            return None;
        }
    }
    Some(summaries)
}

//! A matching policy that can do all that `arrival` can, and remembers no order.
//!
//! Under `arrival` a receiver has a state for every order in which messages can come, and few programs are correct only
//! by that order. A job that holds when each wildcard may take any waiting sender holds when it takes the oldest,
//! unless a wildcard picks within a loop, which only another pick may leave. The proof gives up on such a loop.

use rendez_model::{Rank, Reader, State, Writer};
use rendez_protocols::{Policy, Waiting};

pub(super) struct AnySender;

impl Policy for AnySender {
    fn pick(&mut self, waiting: &mut dyn Waiting) -> Rank {
        let senders = waiting.senders();
        senders[waiting.choose(senders.len() as u32) as usize]
    }

    fn reads_arrival_order(&self) -> bool {
        false
    }
}

impl State for AnySender {
    fn encode(&self, _: &mut Writer) {}

    fn decode(&mut self, _: &mut Reader<'_>) {}
}

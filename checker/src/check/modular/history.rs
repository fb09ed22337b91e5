//! A rank's *history* on one channel: a summary of its dealings with that peer so far.
//!
//! Histories are the auxiliary variables of the proof. They say how far a conversation has got, which the contents of
//! the channel do not. Any summary would be sound, so a collision of hashes can only make the proof give up. One that
//! forgets more has fewer values, and is more likely to allow a run that cannot happen. This one keeps which messages
//! were sent each way, but of the packets that carried them only their number and what the engine still remembers.

use crate::check::states::channel::{LinkOp, PeerOutput, Stimulus};
use crate::check::states::interner::{encoded, hash};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct History {
    traffic: Traffic,
    /// A hash of what the rank's core said about the peer after its last step on the channel.
    remembered: u64,
}

/// What some steps have taken from a channel and put into it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Traffic {
    /// How many deliveries, sends, notices and accepted operations. The count is exact, so no history comes back.
    items: u64,
    /// The sum of the hashes of the notices, each with its direction.
    notices: u64,
}

impl Traffic {
    pub fn of(stimulus: Option<Stimulus>, output: Option<PeerOutput>) -> Traffic {
        let PeerOutput { started, notices: sent, link_ops } = output.unwrap_or_default();
        let accepted = link_ops.iter().filter(|(_, op)| !matches!(op, LinkOp::Send { accepted: false, .. }));
        let items =
            (usize::from(stimulus.is_some()) + sent.len() + accepted.count()) as u64 + u64::from(started);
        let heard = if let Some(Stimulus::Packet { notices, .. }) = stimulus { notices } else { Vec::new() };
        let notices =
            heard.iter().map(|notice| (false, notice)).chain(sent.iter().map(|notice| (true, notice)));
        Traffic { items, notices: notices.map(|it| hash(encoded(&it).bytes())).fold(0, u64::wrapping_add) }
    }

    pub fn is_empty(&self) -> bool {
        self.items == 0
    }
}

impl History {
    /// The history after a step with this traffic, after which the core says `remembered` about the peer.
    pub fn after(self, step: Traffic, remembered: u64) -> History {
        let Traffic { items, notices } = self.traffic;
        let traffic = Traffic { items: items + step.items, notices: notices.wrapping_add(step.notices) };
        History { traffic, remembered }
    }
}

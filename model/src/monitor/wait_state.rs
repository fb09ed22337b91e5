//! What a rank still waits for, in MPI's terms. A search reads it to see which ranks can affect which.

use super::Monitor;
use super::queue::Key;
use super::records::{Awaited, Phase};
use crate::{Comm, Quorum, Rank, Request, Tag};

/// A posted receive that has no message yet, or a probe.
#[derive(Clone, Debug)]
pub struct PendingReceive {
    /// The sender that it names; `None` is any.
    pub from: Option<Rank>,
    /// The context.
    pub comm: Comm,
    /// The tag; `None` is any.
    pub tag: Option<Tag>,
    /// The senders of the waiting messages that it accepts, some perhaps more than once.
    pub offered: Vec<Rank>,
}

/// Something that the current call looks for and does not have.
#[derive(Clone, Debug)]
pub enum Awaiting {
    /// The completion of this send, to this rank.
    Send(Request, Rank),
    /// A message.
    Message(PendingReceive),
    /// The end of this collective.
    Collective(Request),
    /// The end of this detach.
    Detach(Request),
}

/// What one rank waits for. It is exact while no packet to or from it is in flight.
#[derive(Clone, Debug, Default)]
pub struct WaitState {
    /// What the current call lacks. A probe is always listed, since more messages may give it more answers.
    pub awaiting: Vec<Awaiting>,
    /// Whether the call's result stays the same until it has all of those.
    pub needs_all: bool,
    /// Whether the call is a test, or a probe that does not block.
    pub polls: bool,
    /// The receives that have no message, in posting order.
    pub posted: Vec<PendingReceive>,
}

impl Monitor {
    /// What the rank waits for. The overtaking hint is left out.
    pub fn wait_state(&self) -> WaitState {
        let pending = |key: Key| {
            let waiting = self.unmatched.iter().map(|(_, message)| &message.envelope);
            let accepted = waiting.filter(|envelope| Key::accepting(envelope).contains(&key));
            PendingReceive {
                from: Some(key.source).filter(|&source| source != Key::ANY_SOURCE),
                comm: key.comm,
                tag: Some(key.tag).filter(|&tag| tag != Key::ANY_TAG),
                offered: accepted.map(|envelope| envelope.source).collect(),
            }
        };
        let lack = |&request: &Request| match *self.phase(request) {
            Phase::Sending { to, .. } => Some(Awaiting::Send(request, to)),
            Phase::Posted(slot) => Some(Awaiting::Message(pending(self.posted[slot].key))),
            Phase::Joined { .. } => Some(Awaiting::Collective(request)),
            Phase::Detaching => Some(Awaiting::Detach(request)),
            _ => None,
        };
        let (awaiting, needs_all, polls) = match self.awaited {
            Awaited::Requests { quorum, blocking } if self.in_call => {
                (self.listed.iter().filter_map(lack).collect(), quorum == Quorum::All, !blocking)
            }
            Awaited::Message(probe) if self.in_call => {
                let message = Key::of_pattern(&probe.pattern).map(|key| Awaiting::Message(pending(key)));
                (message.into_iter().collect(), false, !probe.blocking)
            }
            _ => Default::default(),
        };
        let posted = self.posted.iter().map(|(_, posted)| pending(posted.key)).collect();
        WaitState { awaiting, needs_all, polls, posted }
    }

    /// Whether a request is a receive that waits for a message, or that has one.
    pub fn is_receive(&self, request: Request) -> bool {
        match self.phase(request) {
            Phase::Complete { status, .. } => status.message.is_some(),
            phase => matches!(phase, Phase::Posted(_) | Phase::Receiving(_)),
        }
    }
}

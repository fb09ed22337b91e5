//! What is outstanding in a job, and which of it MPI's rule of progress says must complete. A driver that makes up its
//! own calls reads here which are legal.

use super::queue::Key;
use super::records::{Awaited, Message, Phase};
use super::{JobMonitor, Monitor};
use crate::{Comm, Envelope, Pattern, Quorum, Rank, Request};

/// How far an open request has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// A send that is not complete.
    Sending,
    /// A receive that has no message yet.
    Posted(Pattern),
    /// A matched probe's message, whose receive has not started.
    Claimed,
    /// A receive that has its message, and is not complete.
    Receiving,
    /// Any other operation that is not complete.
    Pending,
    /// Complete, though the program has yet to be told.
    Complete,
}

/// A request whose number is in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpenRequest {
    /// Its number.
    pub request: Request,
    /// How far it has come.
    pub stage: Stage,
    /// Whether the program has asked to cancel it, and it is not complete.
    pub cancelling: bool,
}

/// A message whose send or whose receive is not complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OutstandingMessage {
    /// The sender.
    pub from: Rank,
    /// The receiver.
    pub to: Rank,
    /// How many sends ago it was started, among those of this pair: 1 is the latest.
    age: u32,
    /// The number that it carries, unless it has been received or is empty.
    pub value: Option<i64>,
}

/// Something that must happen, however long all programs put off their next calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Obligation {
    /// Where.
    pub rank: Rank,
    /// The request that must complete. With `None`, the rank's current call must return.
    pub request: Option<Request>,
}

impl Monitor {
    /// The rank's open requests, lowest first.
    pub fn open_requests(&self) -> impl Iterator<Item = OpenRequest> {
        (0..).map(Request).zip(&self.requests).filter_map(|(request, record)| {
            let stage = match record.phase {
                Phase::Free | Phase::ClaimedNothing => return None,
                Phase::Sending { .. } => Stage::Sending,
                Phase::Posted(slot) => Stage::Posted(self.posted[slot].key.pattern()),
                Phase::Claimed(_) => Stage::Claimed,
                Phase::Receiving(_) => Stage::Receiving,
                Phase::Null | Phase::Joined { .. } | Phase::Detaching => Stage::Pending,
                Phase::Complete { .. } => Stage::Complete,
            };
            Some(OpenRequest { request, stage, cancelling: record.cancelling })
        })
    }

    /// The messages to this rank that nothing has matched. Each sender's are in the order sent.
    pub fn unmatched_messages(&self) -> impl Iterator<Item = Envelope> {
        self.unmatched.iter().map(|(_, message)| message.envelope)
    }

    /// Whether the rank has set the overtaking hint on a communicator.
    pub fn allows_overtaking(&self, comm: Comm) -> bool {
        self.overtaking.contains(&comm)
    }

    fn has_message_for(&self, key: Key) -> bool {
        self.unmatched_messages().any(|envelope| Key::accepting(&envelope).contains(&key))
    }

    /// The messages from a sender whose receives have not started.
    fn unreceived(&self, from: Rank) -> impl Iterator<Item = &Message> {
        let claimed = self.requests.iter().filter_map(|record| match &record.phase {
            Phase::Claimed(message) => Some(message),
            _ => None,
        });
        let all = self.unmatched.iter().map(|(_, message)| message).chain(claimed);
        all.filter(move |message| message.envelope.source == from)
    }

    /// Whether the call in progress has all that it waits or looks for.
    fn call_is_answered(&self) -> bool {
        let is_complete = |request: &Request| matches!(self.phase(*request), Phase::Complete { .. });
        self.in_call
            && match self.awaited {
                Awaited::Requests { quorum: Quorum::All, .. } => self.listed.iter().all(is_complete),
                Awaited::Requests { .. } => self.listed.iter().any(is_complete),
                Awaited::Message(probe) => {
                    Key::of_pattern(&probe.pattern).is_none_or(|key| self.has_message_for(key))
                }
                Awaited::Nothing | Awaited::Signal(_) | Awaited::Finished => false,
            }
    }
}

impl JobMonitor {
    /// The outstanding messages, by sender and receiver, and each pair's latest first.
    pub fn outstanding_messages(&self) -> Vec<OutstandingMessage> {
        let mut messages = Vec::new();
        for monitor in &self.monitors {
            messages.extend(monitor.outstanding().chain(&monitor.revoked).map(|message| {
                let Envelope { source: from, size, .. } = message.envelope;
                let age = monitor.next_announced(from).wrapping_sub(message.ordinal);
                OutstandingMessage { from, to: monitor.rank, age, value: (size > 0).then_some(message.value) }
            }));
            messages.extend(monitor.requests.iter().filter_map(|record| {
                let Phase::Sending { to, ordinal, .. } = record.phase else { return None };
                let age = monitor.next_ordinal(to).wrapping_sub(ordinal);
                Some(OutstandingMessage { from: monitor.rank, to, age, value: None })
            }));
        }
        // A message that both ends know of keeps its receiver's entry, which comes first and has the value.
        messages.sort_unstable_by_key(|it| (it.from, it.to, it.age, it.value.is_none()));
        messages.dedup_by_key(|it| (it.from, it.to, it.age));
        messages
    }

    /// Gives each pair's outstanding messages consecutive ordinals, in their old order. Without this, a message that
    /// waits while others pass it would make a new state with each of them.
    ///
    /// An [`Identity`](crate::Identity) from before no longer names its message.
    pub fn renumber_messages(&mut self) {
        let messages = self.outstanding_messages();
        let renumber = |from: Rank, to: Rank, next: u32, ordinal: &mut u32| {
            let age = next.wrapping_sub(*ordinal);
            let as_recent = messages.iter().filter(|it| (it.from, it.to) == (from, to) && it.age <= age);
            *ordinal = next.wrapping_sub(as_recent.count() as u32);
        };
        for Monitor { rank, peers, requests, unmatched, revoked, .. } in &mut self.monitors {
            let counts = |peer| peers.get(peer).unwrap_or_default();
            let incoming = |message: &mut Message| {
                let from = message.envelope.source;
                renumber(from, *rank, counts(from).announced, &mut message.ordinal);
            };
            for record in requests {
                match &mut record.phase {
                    Phase::Sending { to, ordinal, .. } => renumber(*rank, *to, counts(*to).sent, ordinal),
                    Phase::Claimed(message) | Phase::Receiving(message) => incoming(message),
                    _ => {}
                }
            }
            let slots: Vec<u32> = unmatched.iter().map(|(slot, _)| slot).collect();
            slots.into_iter().for_each(|slot| incoming(&mut unmatched[slot]));
            revoked.iter_mut().for_each(incoming);
        }
    }

    /// What MPI promises if all ranks go on making progress, and start nothing more. Of several receives that accept one
    /// message, all are listed, though only one must take it. Collectives are left out.
    pub fn obligations(&self) -> Vec<Obligation> {
        let mut obligations = Vec::new();
        for monitor in &self.monitors {
            let rank = monitor.rank;
            let must_complete = |open: &OpenRequest| match *monitor.phase(open.request) {
                Phase::Posted(slot) => open.cancelling || monitor.has_message_for(monitor.posted[slot].key),
                Phase::Receiving(_) | Phase::Null => true,
                // Under the overtaking hint, any of the messages that are left may be this send's.
                Phase::Sending { to, ordinal, .. } => {
                    let (receiver, age) =
                        (&self.monitors[to.index()], monitor.next_ordinal(to).wrapping_sub(ordinal));
                    let ordinal = receiver.next_announced(rank).wrapping_sub(age);
                    !receiver.unreceived(rank).any(|message| message.ordinal == ordinal || message.exempt)
                }
                Phase::Detaching => self.monitors.iter().all(|peer| peer.unreceived(rank).next().is_none()),
                _ => false,
            };
            let requests = monitor.open_requests().filter(must_complete).map(|open| Some(open.request));
            let all = requests.chain(monitor.call_is_answered().then_some(None));
            obligations.extend(all.map(|request| Obligation { rank, request }));
        }
        obligations
    }
}

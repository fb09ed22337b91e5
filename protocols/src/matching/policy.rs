//! Matching policies: which waiting sender a wildcard takes.

use crate::profile::Matching;
use rendez_model::{Comm, Envelope, Pattern, Rank, Reader, Source, State, Tag, Writer};
use std::collections::BTreeMap;

/// The senders that have a message for a wildcard, by their ranks in its communicator. There is at least one.
pub trait Waiting {
    /// The wildcard receive or probe.
    fn pattern(&self) -> Pattern;

    /// The sender whose message arrived first. Panics if the policy said that it does not read that order.
    fn oldest(&mut self) -> Rank;

    /// The lowest sender from this rank up.
    fn first_from(&mut self, lowest: Rank) -> Option<Rank>;

    /// Any number below `count`: the checker tries each, and the simulator draws one.
    fn choose(&mut self, count: u32) -> u32;

    /// The first sender from this rank up, going round to rank 0 after the last.
    fn next_from(&mut self, lowest: Rank) -> Rank {
        self.first_from(lowest).or_else(|| self.first_from(Rank(0))).expect("a sender is waiting")
    }

    /// Every sender, lowest first.
    fn senders(&mut self) -> Vec<Rank> {
        std::iter::successors(self.first_from(Rank(0)), |last| self.first_from(Rank(last.0 + 1))).collect()
    }
}

/// One rank's rule for wildcards. It picks a sender and the engine takes that sender's first message that
/// fits, so no policy can break MPI's ordering.
///
/// Whatever a policy remembers belongs in its [`State`], or the checker will confuse different states.
pub trait Policy: State + Send {
    /// Picks one of the waiting senders, for a receive or a probe from any source.
    fn pick(&mut self, waiting: &mut dyn Waiting) -> Rank;

    /// A waiting message has left the queue. `waits` tells whether one is still there for a pattern.
    fn taken(&mut self, _message: &Envelope, _waits: &mut dyn FnMut(Pattern) -> bool) {}

    /// Whether it calls [`Waiting::oldest`]. If not, states that differ only in that order are one.
    fn reads_arrival_order(&self) -> bool {
        true
    }

    /// Whether the engine leaves every match to its driver, as [`crate::Input::Match`]. Then `pick` is
    /// asked only about probes.
    fn defers(&self) -> bool {
        false
    }
}

pub(crate) fn builtin_policy(matching: Matching) -> Box<dyn Policy> {
    Box::new(Builtin { matching, cursors: BTreeMap::new() })
}

struct Builtin {
    matching: Matching,
    /// Where the next search starts. Round robin has a cursor per communicator. `fair` has one per wildcard,
    /// so that receives on one tag cannot keep resetting another's, and drops it when nobody waits.
    cursors: BTreeMap<(Comm, Option<Tag>), Rank>,
}

impl Policy for Builtin {
    fn pick(&mut self, waiting: &mut dyn Waiting) -> Rank {
        let Pattern { comm, tag, .. } = waiting.pattern();
        match self.matching {
            Matching::LowestRank => waiting.next_from(Rank(0)),
            Matching::Arrival => waiting.oldest(),
            Matching::RoundRobin => {
                // As in ob1: the search starts after the last sender picked, at first rank 0.
                let cursor = self.cursors.entry((comm, None)).or_insert(Rank(1));
                let sender = waiting.next_from(*cursor);
                *cursor = Rank(sender.0 + 1);
                sender
            }
            Matching::Fair => {
                // The cursor stays on the sender until its message is taken, so a probe skips nobody.
                let cursor = self.cursors.entry((comm, tag)).or_default();
                *cursor = waiting.next_from(*cursor);
                *cursor
            }
            Matching::Any => {
                let senders = waiting.senders();
                senders[waiting.choose(senders.len() as u32) as usize]
            }
        }
    }

    fn taken(&mut self, message: &Envelope, waits: &mut dyn FnMut(Pattern) -> bool) {
        if self.matching != Matching::Fair {
            return;
        }
        for tag in [Some(message.tag), None] {
            let Some(cursor) = self.cursors.get_mut(&(message.comm, tag)) else { continue };
            if !waits(Pattern { from: Source::Any, comm: message.comm, tag }) {
                self.cursors.remove(&(message.comm, tag));
            } else if *cursor == message.source {
                cursor.0 += 1;
            }
        }
    }

    fn reads_arrival_order(&self) -> bool {
        self.matching == Matching::Arrival
    }

    fn defers(&self) -> bool {
        self.matching == Matching::Any
    }
}

impl State for Builtin {
    fn encode(&self, out: &mut Writer) {
        out.each(&self.cursors);
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        self.cursors.clear();
        self.cursors.extend(from.each::<((Comm, Option<Tag>), Rank)>());
    }
}

//! Matching policies: which waiting sender a wildcard takes.

use crate::profile::Matching;
use rendez_model::{Comm, Envelope, Pattern, Rank, Reader, Source, State, Tag, Writer};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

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

    /// Whether the wildcard is a blocking probe for which no message was waiting when it began.
    fn has_waited(&self) -> bool {
        false
    }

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

    /// The rank enters a blocking barrier, as the member at `place` of a communicator with so many `members`.
    fn on_barrier(&mut self, _comm: Comm, _place: u32, _members: u32) {}

    /// A communicator has been freed, and its number may be used again.
    fn on_free(&mut self, _comm: Comm) {}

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
    Box::new(Builtin { matching, cursors: BTreeMap::new(), disturbed: BTreeSet::new() })
}

/// The sizes of communicator at which Open MPI's barrier is linear (`coll_tuned_decision_fixed.c`): its first member
/// receives from any source, which moves the cursor that the program's wildcards use.
const LINEAR_BARRIER_MEMBERS: RangeInclusive<u32> = 4..=7;

struct Builtin {
    matching: Matching,
    /// Where the next search starts. Round robin has a cursor per communicator. `fair` has one per wildcard,
    /// so that receives on one tag cannot keep resetting another's, and drops it when nobody waits.
    cursors: BTreeMap<(Comm, Option<Tag>), Rank>,
    /// The communicators whose round-robin cursor a barrier may have left anywhere.
    disturbed: BTreeSet<Comm>,
}

impl Builtin {
    /// As ob1's `recv_req_match_wild`: the search starts after the last sender picked, at first rank 0.
    fn pick_round_robin(&mut self, waiting: &mut dyn Waiting) -> Rank {
        let comm = waiting.pattern().comm;
        let start = self.cursors.get(&(comm, None)).copied().unwrap_or(Rank(1));
        // A probe that has waited is given the first message to arrive, and makes no search that could move the cursor.
        if waiting.has_waited() {
            return any_from(start, waiting);
        }
        let sender =
            if self.disturbed.remove(&comm) { any_from(start, waiting) } else { waiting.next_from(start) };
        self.cursors.insert((comm, None), Rank(sender.0 + 1));
        sender
    }
}

/// Any waiting sender. The first alternative is the next from `start`.
fn any_from(start: Rank, waiting: &mut dyn Waiting) -> Rank {
    let senders = waiting.senders();
    let skipped = senders.partition_point(|&sender| sender < start);
    senders[(skipped + waiting.choose(senders.len() as u32) as usize) % senders.len()]
}

impl Policy for Builtin {
    fn pick(&mut self, waiting: &mut dyn Waiting) -> Rank {
        let Pattern { comm, tag, .. } = waiting.pattern();
        match self.matching {
            Matching::LowestRank => waiting.next_from(Rank(0)),
            Matching::Arrival => waiting.oldest(),
            Matching::RoundRobin => self.pick_round_robin(waiting),
            Matching::Fair => {
                // The cursor stays on the sender until its message is taken, so a probe skips nobody.
                let cursor = self.cursors.entry((comm, tag)).or_default();
                *cursor = waiting.next_from(*cursor);
                *cursor
            }
            Matching::Any => any_from(Rank(0), waiting),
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

    fn on_barrier(&mut self, comm: Comm, place: u32, members: u32) {
        if self.matching == Matching::RoundRobin && place == 0 && LINEAR_BARRIER_MEMBERS.contains(&members) {
            self.disturbed.insert(comm);
        }
    }

    fn on_free(&mut self, comm: Comm) {
        self.cursors.retain(|&(of, _), _| of != comm);
        self.disturbed.remove(&comm);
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
        if self.matching == Matching::RoundRobin {
            out.each(&self.disturbed);
        }
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        self.cursors.clear();
        self.cursors.extend(from.each::<((Comm, Option<Tag>), Rank)>());
        if self.matching == Matching::RoundRobin {
            self.disturbed = from.each::<Comm>().collect();
        }
    }
}

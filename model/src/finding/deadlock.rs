//! A deadlock, whichever judge finds it: the monitor, the supervisor of a real run, or the survey of a trace.

use super::{Fact, Kind, Note, Violation};
use crate::{
    Collective, Comm, Envelope, FastMap, Operation, Pattern, Quorum, Rank, SendCall, Site, Source, Tag,
};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use std::{hash::Hash, sync::Arc};

/// Up to this many ranks that wait alike get a note each. Beyond that the first stands for them all.
const ALIKE_MAX: usize = 3;

/// What keeps a rank from going on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait {
    /// Whether the rank is in a loop of tests or probes, and not in a call that blocks.
    pub polls: bool,
    /// The MPI function that it is in, where no call site will show that.
    pub function: Option<String>,
    /// What it lacks, as far as that is spelled out.
    pub needs: Vec<Need>,
    /// How many more of its requests are incomplete.
    pub other_requests: usize,
    /// Whether it must have all of those, or any one.
    pub quorum: Quorum,
    /// The rank that it waits for, if that has finished.
    pub finished_peer: Option<Rank>,
}

impl Wait {
    /// A call that blocks until it has all of these.
    pub fn of(needs: impl IntoIterator<Item = Need>) -> Wait {
        let needs = needs.into_iter().collect();
        Wait {
            polls: false,
            function: None,
            needs,
            other_requests: 0,
            quorum: Quorum::All,
            finished_peer: None,
        }
    }
}

/// Nothing is known of what it waits for.
impl Default for Wait {
    fn default() -> Wait {
        Wait::of(None)
    }
}

/// One thing that a rank waits for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)] // The comment on each variant explains its fields.
pub enum Need {
    /// A receive, at the rank it was sent `to`, for its `message`.
    Receive { to: Rank, message: Option<Outgoing> },
    /// The acknowledgement of a `message` that has been matched at the rank it was sent `to`.
    Acknowledgement { to: Rank, message: Option<Outgoing> },
    /// A message that fits a `pattern`. A `near_miss` is one that the user may have expected to.
    Message { pattern: Pattern, near_miss: Option<NearMiss> },
    /// The rest of a message `from` this rank, which it has matched.
    RestOfMessage { from: Rank },
    /// The entry of the `absent` members into a `collective`.
    Members { absent: Vec<Rank>, collective: Arc<Collective> },
    /// The end of a `collective`. `all_entered` if it is known that no member is absent.
    Collective { collective: Arc<Collective>, all_entered: bool },
    /// So many requests, of which only the MPI `functions` that started them are known.
    Requests { count: usize, functions: Vec<String> },
    /// Receives for its buffered sends.
    BufferedSends,
    /// A signal on this job-wide counter, outside MPI.
    Signal(u32),
}

impl Need {
    /// What an operation needs, as far as its arguments say.
    pub fn of(operation: &Operation) -> Option<Need> {
        match *operation {
            Operation::Send(SendCall { to, comm, tag, size, .. }) => {
                Some(Need::Receive { to: to?, message: Some(Outgoing { comm, tag, size }) })
            }
            Operation::Recv(receive) => Some(Need::message(receive.pattern)),
            Operation::RecvClaimed { .. } => None,
            Operation::Detach(_) => Some(Need::BufferedSends),
        }
    }

    /// A message that fits a pattern.
    pub fn message(pattern: Pattern) -> Need {
        Need::Message { pattern, near_miss: None }
    }

    /// The one rank that could meet it, if there is only one.
    pub fn peer(&self) -> Option<Rank> {
        match *self {
            Need::Receive { to: peer, .. }
            | Need::Acknowledgement { to: peer, .. }
            | Need::Message { pattern: Pattern { from: Source::Rank(peer), .. }, .. }
            | Need::RestOfMessage { from: peer } => Some(peer),
            Need::Members { ref absent, .. } if absent.len() == 1 => Some(absent[0]),
            _ => None,
        }
    }
}

/// The envelope of a message that a waiting rank has sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outgoing {
    /// The context.
    pub comm: Comm,
    /// The tag.
    pub tag: Tag,
    /// The length in bytes.
    pub size: u64,
}

/// A message that is pending at a rank which waits for one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NearMiss {
    /// This sender's message fits, but the library does not deliver it.
    Undelivered(Rank),
    /// This message is from a sender that fits, with another tag or communicator.
    Unmatched(Envelope),
}

/// A rank that can never go on.
#[derive(Clone, Copy, Debug)]
pub struct Blocked<C> {
    /// The rank.
    pub rank: Rank,
    /// The call that it is in.
    pub site: Option<Site>,
    /// The one rank that it waits for, if there is only one.
    pub peer: Option<Rank>,
    /// Ranks at one site whose classes are equal wait alike.
    pub class: C,
}

impl Violation {
    /// The deadlock of some ranks, given in ascending order.
    ///
    /// `wait_of` is asked only about the few ranks that get a note, so it may take time in proportion to the job.
    pub fn deadlock<C: Eq + Hash>(
        blocked: &[Blocked<C>],
        mut wait_of: impl FnMut(Rank) -> Wait,
    ) -> Violation {
        let mut groups = IndexMap::<_, Vec<Rank>, foldhash::fast::FixedState>::default();
        for Blocked { rank, site, class, .. } in blocked {
            groups.entry((*site, class)).or_default().push(*rank);
        }
        let mut notes = Vec::new();
        for ((site, _), ranks) in groups {
            let (noted, alike) = ranks.split_at(if ranks.len() <= ALIKE_MAX { ranks.len() } else { 1 });
            for &rank in noted {
                let fact = Fact::Waits { wait: Box::new(wait_of(rank)), alike: alike.into() };
                notes.push(Note { rank, site, fact });
            }
        }
        notes.sort_by_key(|note| note.rank);
        let ranks = blocked.iter().map(|blocked| blocked.rank).collect();
        Violation::new(Kind::Deadlock { ranks, cycle: form_one_cycle(blocked) }).with_notes(notes)
    }
}

/// Whether following each rank to its peer first returns to the start after visiting them all.
fn form_one_cycle<C>(blocked: &[Blocked<C>]) -> bool {
    let peers: FastMap<Rank, Rank> = blocked.iter().filter_map(|it| Some((it.rank, it.peer?))).collect();
    let start = blocked.first().map(|it| it.rank);
    let walk = std::iter::successors(start, |rank| peers.get(rank).copied());
    walk.skip(1)
        .take(blocked.len())
        .position(|rank| Some(rank) == start)
        .is_some_and(|at| at + 1 == blocked.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Rank `n` waits for `peers[n]`, all at one site. Also returns the ranks that were asked what they wait for.
    fn deadlock(peers: &[Option<u32>]) -> (Violation, Vec<Rank>) {
        let blocked = |(rank, peer): (u32, &Option<u32>)| Blocked {
            rank: Rank(rank),
            site: None,
            peer: peer.map(Rank),
            class: (),
        };
        let (blocked, mut asked): (Vec<_>, _) = ((0..).zip(peers).map(blocked).collect(), Vec::new());
        let violation = Violation::deadlock(&blocked, |rank| {
            asked.push(rank);
            Wait::default()
        });
        (violation, asked)
    }

    #[test]
    fn only_one_cycle_through_every_rank_is_called_a_cycle() {
        let is_cycle =
            |peers: &[Option<u32>]| matches!(*deadlock(peers).0.kind, Kind::Deadlock { cycle: true, .. });
        assert!(is_cycle(&[Some(0)]) && is_cycle(&[Some(2), Some(0), Some(1)]));
        let two_cycles = [Some(1), Some(0), Some(3), Some(2)];
        for peers in [&two_cycles[..], &[Some(1), Some(2), Some(1)], &[Some(1), None], &[Some(7)], &[]] {
            assert!(!is_cycle(peers), "{peers:?}");
        }
    }

    #[test]
    fn of_many_ranks_that_wait_alike_only_the_first_is_examined() {
        assert_eq!(deadlock(&[None; ALIKE_MAX]).1.len(), ALIKE_MAX);
        let (violation, asked) = deadlock(&[None; 1000]);
        assert_eq!(asked, [Rank(0)]);
        assert_eq!(violation.notes[0].to_string(), "rank 0 makes no progress; ranks 1-999 wait alike");
    }
}

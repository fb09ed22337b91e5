//! Which steps of a quiet state are enough, by MPI's rules alone. No packet is in flight in such a state, so
//! its steps are returns from calls, matches, and releases of sends.
//!
//! The set is stubborn (Valmari, "Stubborn sets for reduced state space generation", 1989): no run of steps
//! outside it can disable one of its steps, change its result, or enable a rival to it. It is the closure of
//! two kinds of claim:
//!
//! - *Held*: the rank cannot leave its call before some step of the set. So its return is in the set, and
//!   whatever the call lacks is pinned: a send by its release, or by holding its receiver and fixing that
//!   rank's matches; a message by holding its sender, or by fixing this rank's matches.
//! - *Fixed*: the rank's posted receives get no new candidate before some step of the set. So its matches
//!   are in the set, and each sender that could yet offer a wildcard its first message is held. A sender
//!   that has offered one need not be: its later messages cannot overtake.
//!
//! All of this rests on two freedoms of `portable`. Releasing a send and then matching it ends where matching
//! it alone does, and a call may overlook what has happened, so an early match takes no behaviour away.

use super::plan::{Fact, Lesson};
use super::ranks::{Set, members, only, set_of};
use rendez_model::monitor::{Lack, Outlook, Sought};
use rendez_model::{Comm, FastMap, Rank, Request, Tag};
use smallvec::SmallVec;

/// All that the ranks ever do, as far as a pass knows.
#[derive(Debug, Default)]
pub(super) struct Beliefs {
    /// By receiver and wildcard: who sends it a message that the wildcard accepts.
    senders: FastMap<(Rank, Comm, Option<Tag>), Set>,
    /// The ranks that cancel receives. Their returns race with their matches.
    pub cancel: Set,
}

impl Beliefs {
    pub fn learn(&mut self, &Lesson { rank, peer, what }: &Lesson) {
        match what {
            Fact::Message(comm, tag) => *self.senders.entry((rank, comm, tag)).or_default() |= only(peer),
            Fact::Cancels => self.cancel |= only(rank),
            Fact::Inlets(_) | Fact::LateInlets(_) => {}
        }
    }

    /// Whether a lesson is among them already, or concerns a job too large for stubborn sets.
    #[inline]
    pub fn expects(&self, &Lesson { rank, peer, what }: &Lesson) -> bool {
        let believed = match what {
            Fact::Message(comm, tag) => self.senders_to(rank, comm, tag),
            Fact::Cancels => self.cancel,
            Fact::Inlets(_) | Fact::LateInlets(_) => Set::MAX,
        };
        only(peer) & !believed == 0
    }

    fn senders_to(&self, rank: Rank, comm: Comm, tag: Option<Tag>) -> Set {
        self.senders.get(&(rank, comm, tag)).copied().unwrap_or(0)
    }

    /// The senders that could yet offer their first message.
    fn silent(&self, rank: Rank, sought: &Sought) -> Set {
        let possible = sought.from.map_or_else(|| self.senders_to(rank, sought.comm, sought.tag), only);
        possible & !set_of(sought.offered.iter().copied())
    }
}

/// A stubborn set.
#[derive(Clone, Debug, Default)]
pub(super) struct Stubborn {
    /// The ranks whose returns are in it.
    pub held: Set,
    /// The ranks whose matches are in it.
    pub fixed: Set,
    pub releases: SmallVec<[(Rank, Request); 8]>,
}

/// A quiet state.
pub(super) struct Quiet<'a> {
    /// By rank.
    pub outlooks: &'a [&'a Outlook],
    /// The sends that can be released now.
    pub releasable: &'a [(Rank, Request)],
}

impl Quiet<'_> {
    /// The least stubborn set that contains `set`, which has no releases yet. `None` if it would have to hold a
    /// rank in a collective, which any step may bring nearer to its end.
    pub fn close(&self, mut set: Stubborn, beliefs: &Beliefs) -> Option<Stubborn> {
        let (mut held, mut fixed): (Set, Set) = (0, 0);
        loop {
            let cancelling = (set.held | set.fixed) & beliefs.cancel;
            (set.held, set.fixed) = (set.held | cancelling, set.fixed | cancelling);
            if let Some(rank) = members(set.fixed & !fixed).next() {
                fixed |= only(rank);
                self.fix(rank, &mut set, beliefs);
            } else if let Some(rank) = members(set.held & !held).next() {
                held |= only(rank);
                self.hold(rank, &mut set, beliefs)?;
            } else {
                return Some(set);
            }
        }
    }

    fn fix(&self, rank: Rank, set: &mut Stubborn, beliefs: &Beliefs) {
        for sought in &self.outlooks[rank.index()].posted {
            if sought.from.is_none() || beliefs.cancel & only(rank) != 0 {
                set.held |= beliefs.silent(rank, sought);
            }
        }
    }

    fn hold(&self, rank: Rank, set: &mut Stubborn, beliefs: &Beliefs) -> Option<()> {
        let outlook = self.outlooks[rank.index()];
        let releasable = |request| self.releasable.contains(&(rank, request));
        let mut pinned = &outlook.lacking[..];
        if outlook.needs_all {
            // Any one will do, so take the one that is likely to add least.
            let cost = |lack: &Lack| match *lack {
                Lack::Message(Sought { from: Some(from), .. }) if set.held & only(from) != 0 => 0,
                Lack::Send(request, _) if releasable(request) => 2,
                Lack::Collective => 3,
                _ => 1,
            };
            let cheapest = pinned.iter().min_by_key(|lack| cost(lack));
            pinned = cheapest.map_or(&[], std::slice::from_ref);
        }
        for lack in pinned {
            match *lack {
                Lack::Send(request, to) => {
                    set.releases.extend(releasable(request).then_some((rank, request)));
                    // A test must go on failing, and not merely be able to.
                    if outlook.polls || !releasable(request) {
                        (set.held, set.fixed) = (set.held | only(to), set.fixed | only(to));
                    }
                }
                Lack::Message(ref sought) => {
                    set.held |= beliefs.silent(rank, sought);
                    if !sought.offered.is_empty() {
                        set.fixed |= only(rank);
                    }
                }
                Lack::Collective => return None,
            }
        }
        Some(())
    }
}

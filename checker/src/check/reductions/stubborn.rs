//! Which steps of a quiescent state are enough, by MPI's rules alone. Such a state has no urgent step (see `mpi_rules`),
//! and so no packet in flight. Its steps are returns from calls, matches, and *releases*. A release completes a request
//! before MPI requires it: a standard send by buffering it, or a collective without waiting for every member.
//!
//! The set is stubborn (Valmari, "Stubborn sets for reduced state space generation", 1989): no run of steps
//! outside it can disable one of its steps, change its result, or enable a rival to it. It is the closure of
//! two kinds of claim about a rank:
//!
//! - *Held*: the rank cannot leave its call before some step of the set. So its return is in the set, together with a
//!   necessary enabling set for what the call lacks. For a send, that is its release, or else its receiver is held and
//!   fixed. For a message, its sender is held, or this rank is fixed. For a collective, it is its release, or else a
//!   member that has yet to enter is held.
//! - *Fixed*: the rank's posted receives get no new candidate before some step of the set. So its matches
//!   are in the set, and each sender that could yet offer a wildcard its first message is held. A sender
//!   that has offered one need not be: its later messages cannot overtake.
//!
//! All of this rests on two freedoms of the `portable` profile. Releasing a send and then matching it ends where matching
//! it alone does; so a run in which the receiver ends a blocking send can begin with the release, and the receiver need not
//! be held. And a test or a probe may report nothing despite a completion, so an early match takes no behaviour away.

use super::assumptions::KnownCalls;
use crate::check::states::rank_set::{RankSet, members, singleton};
use rendez_model::monitor::{Awaiting, PendingReceive, WaitState};
use rendez_model::{Rank, Request};
use smallvec::SmallVec;

/// A stubborn set.
#[derive(Clone, Debug, Default)]
pub(crate) struct StubbornSet {
    /// The ranks whose returns are in it.
    pub held: RankSet,
    /// The ranks whose matches are in it.
    pub fixed: RankSet,
    /// The requests whose releases are in it.
    pub releases: SmallVec<[(Rank, Request); 8]>,
}

/// A quiescent state, in MPI's terms.
pub(crate) struct QuiescentState<'a> {
    /// By rank: what its call lacks, and which receives it has posted.
    pub wait_states: &'a [&'a WaitState],
    /// The requests that can be released now.
    pub releasable: &'a [(Rank, Request)],
    /// For a collective that is taken in one step: a member that has not entered it, and whose data the rank needs if
    /// there is such a one. `None` for a collective that runs its schedule.
    pub awaited_member: &'a dyn Fn(Rank, Request) -> Option<Rank>,
}

impl QuiescentState<'_> {
    /// A small stubborn set that contains `set`, which has no releases yet. `None` if it would have to hold a
    /// rank in a collective's schedule, or in a detach that cannot be released, which any step may bring nearer to its end.
    pub fn close(&self, mut set: StubbornSet, known_calls: &KnownCalls) -> Option<StubbornSet> {
        let (mut held, mut fixed): (RankSet, RankSet) = (0, 0);
        loop {
            // A cancel, which follows a return, races with the matches of its receive. So neither is taken without the other.
            let cancelling = (set.held | set.fixed) & known_calls.cancel;
            (set.held, set.fixed) = (set.held | cancelling, set.fixed | cancelling);
            if let Some(rank) = members(set.fixed & !fixed).next() {
                fixed |= singleton(rank);
                self.fix(rank, &mut set, known_calls);
            } else if let Some(rank) = members(set.held & !held).next() {
                held |= singleton(rank);
                self.hold(rank, &mut set, known_calls)?;
            } else {
                return Some(set);
            }
        }
    }

    /// Adds what is needed for the rank to be fixed.
    fn fix(&self, rank: Rank, set: &mut StubbornSet, known_calls: &KnownCalls) {
        for receive in &self.wait_states[rank.index()].posted {
            if receive.from.is_none() || known_calls.cancel & singleton(rank) != 0 {
                set.held |= known_calls.senders_yet_to_offer(rank, receive);
            }
        }
    }

    /// Adds what is needed for the rank to be held; `None` if it cannot be.
    fn hold(&self, rank: Rank, set: &mut StubbornSet, known_calls: &KnownCalls) -> Option<()> {
        let wait_state = self.wait_states[rank.index()];
        let releasable = |request| self.releasable.contains(&(rank, request));
        let mut needed = &wait_state.awaiting[..];
        if wait_state.needs_all {
            // The call needs them all, so an enabling set for any one holds it. Take the one that is likely to add least to the
            // set.
            let cost = |awaiting: &Awaiting| match *awaiting {
                Awaiting::Message(PendingReceive { from: Some(from), .. })
                    if set.held & singleton(from) != 0 =>
                {
                    0
                }
                Awaiting::Send(request, _) if releasable(request) => 2,
                Awaiting::Collective(_) | Awaiting::Detach(_) => 3,
                _ => 1,
            };
            let cheapest = needed.iter().min_by_key(|awaiting| cost(awaiting));
            needed = cheapest.map_or(&[], std::slice::from_ref);
        }
        for awaiting in needed {
            match *awaiting {
                Awaiting::Send(request, to) => {
                    set.releases.extend(releasable(request).then_some((rank, request)));
                    // A test can return without the request, so the set must include whatever else could complete it.
                    if wait_state.polls || !releasable(request) {
                        (set.held, set.fixed) = (set.held | singleton(to), set.fixed | singleton(to));
                    }
                }
                Awaiting::Message(ref receive) => {
                    set.held |= known_calls.senders_yet_to_offer(rank, receive);
                    if !receive.offered.is_empty() {
                        set.fixed |= singleton(rank);
                    }
                }
                Awaiting::Collective(request) => {
                    let member = (self.awaited_member)(rank, request)?;
                    set.releases.extend(releasable(request).then_some((rank, request)));
                    if wait_state.polls || !releasable(request) {
                        set.held |= singleton(member);
                    }
                }
                Awaiting::Detach(request) if releasable(request) && !wait_state.polls => {
                    set.releases.push((rank, request))
                }
                Awaiting::Detach(_) => return None,
            }
        }
        Some(())
    }
}

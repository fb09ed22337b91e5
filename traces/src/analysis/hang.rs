//! Where each rank was when a job stopped, and which of them could never have gone on.
//!
//! A rank is called stuck only if all that could release it are stuck or have finished. So one that waits,
//! however indirectly, for a rank that was still working is merely cut off.

use super::inbox::accepts;
use super::{Analysis, OpenOperation, RankState, Timeline};
use crate::Held;
use rendez_model::finding::{Blocked, CutOff, Fact, Need, Outgoing, Wait};
use rendez_model::{
    CollectiveKind, Envelope, FastMap, Mode, Note, Pattern, Quorum, Rank, Request, Site, Source, Violation,
};
use std::collections::BTreeMap;
use std::mem::discriminant;

/// A real rank that was killed sooner than this after entering a call may have been about to leave it: a
/// library can buffer a send, and a collective need not wait for everybody.
const STUCK_AFTER_NS: u64 = 250_000_000;

/// The state of a rank at the end of a trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FinalState {
    /// It can never leave its call.
    Stuck,
    /// It was stopped, in a call or between two, and might have gone on.
    CutOff,
    /// Its program ended.
    Finished,
}

/// The end of a job that did not finish.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hang {
    /// By rank.
    pub final_states: Vec<FinalState>,
    /// The ranks that were cut off, grouped by call site, in the order of each group's first.
    pub cut_off: Vec<CutOffRanks>,
    /// Stuck ranks each of which waits for the next, and the last for the first.
    pub cycle: Vec<Rank>,
    /// A deadlock, or a disagreement on a collective, if there is one.
    pub violation: Option<Violation>,
}

/// Ranks that were cut off at one call site.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CutOffRanks {
    /// In ascending order.
    pub ranks: Vec<Rank>,
    /// What the first of them was doing.
    pub first: Note,
}

/// The ranks on which an operation depends: it can complete once any of them has moved, or once all have.
struct Dependency {
    need: Need,
    ranks: Vec<Rank>,
    all: bool,
}

impl<P: Timeline> Analysis<P> {
    /// Explains the run's end. `quiescent` says that nothing was left to happen, as when a simulation ends.
    pub fn hang(&self, quiescent: bool) -> Hang {
        let settled = |state: &RankState, since_ns| {
            quiescent || (state.gone && state.last_ns.saturating_sub(since_ns) >= STUCK_AFTER_NS)
        };
        let final_state = |state: &RankState| match &state.current_call {
            _ if state.finished => FinalState::Finished,
            Some(current_call) if !current_call.returns && settled(state, current_call.since_ns) => {
                FinalState::Stuck
            }
            _ => FinalState::CutOff,
        };
        let mut final_states: Vec<FinalState> = self.rank_states.iter().map(final_state).collect();
        let needs: Vec<Vec<Option<Dependency>>> = self.ranks().map(|rank| self.needs(rank)).collect();
        // Sweeping both ways frees a chain of waits in two sweeps, whichever way it runs.
        loop {
            let before = final_states.clone();
            for rank in self.ranks().chain(self.ranks().rev()) {
                if final_states[rank.index()] == FinalState::Stuck
                    && self.may_leave(rank, &needs[rank.index()], &final_states)
                {
                    final_states[rank.index()] = FinalState::CutOff;
                }
            }
            if before == final_states {
                break;
            }
        }
        let blocker =
            |rank: Rank| needs[rank.index()].iter().flatten().find(|need| !need.may_be_met(&final_states));
        let mut cut_off = BTreeMap::<Option<Site>, CutOffRanks>::new();
        for rank in self.ranks().filter(|rank| final_states[rank.index()] == FinalState::CutOff) {
            let site = self.rank_states[rank.index()].last_site;
            let group = cut_off.entry(site).or_insert_with(|| {
                let need = blocker(rank).or(needs[rank.index()].iter().flatten().next());
                let fact = Fact::CutOff(self.cut_off(rank, need, &final_states));
                CutOffRanks { ranks: Vec::new(), first: Note { rank, site, fact } }
            });
            group.ranks.push(rank);
        }
        let mut cut_off: Vec<CutOffRanks> = cut_off.into_values().collect();
        cut_off.sort_by_key(|group| group.first.rank);
        let stuck: Vec<Rank> =
            self.ranks().filter(|rank| final_states[rank.index()] == FinalState::Stuck).collect();
        let cycle = cycle(&stuck, |rank| {
            blocker(rank)?.ranks.iter().copied().find(|peer| final_states[peer.index()] == FinalState::Stuck)
        });
        let blocked = |&rank: &Rank| {
            let (site, peer) =
                (self.rank_states[rank.index()].last_site, blocker(rank).and_then(Dependency::peer));
            Blocked { rank, site, peer, class: blocker(rank).map(|need| discriminant(&need.need)) }
        };
        let deadlock = || {
            let blocked: Vec<_> = stuck.iter().map(blocked).collect();
            let wait_of = |rank| blocker(rank).map_or_else(Wait::default, |need| need.wait(&final_states));
            (!stuck.is_empty()).then(|| Violation::deadlock(&blocked, wait_of))
        };
        let violation = self.mismatch.clone().or_else(deadlock).or_else(|| self.omission());
        Hang { final_states, cut_off, cycle, violation }
    }

    /// Puts the program's call in the place of the one in which a rank is held.
    pub(crate) fn widen_call(&mut self, rank: Rank, held: &Held) {
        let RankState { current_call: Some(call), listed, .. } = &mut self.rank_states[rank.index()] else {
            return;
        };
        match held {
            Held::Returns => call.returns = true,
            Held::ForAnyOf(requests) => (call.quorum, *listed) = (Quorum::Any, requests.clone()),
        }
    }

    /// Gives a pending receive another pattern. [`Request::NULL`] stands for the probe that the rank is in.
    pub(crate) fn widen_receive(&mut self, rank: Rank, request: Request, wider: Pattern) {
        let state = &mut self.rank_states[rank.index()];
        let open = match request {
            Request::NULL => state.current_call.as_mut().and_then(|call| call.own.as_mut()),
            _ => state.open.get_mut(&request),
        };
        if let Some(OpenOperation::Receive { pattern, .. }) = open {
            *pattern = wider;
        }
    }

    fn ranks(&self) -> impl DoubleEndedIterator<Item = Rank> + use<P> {
        (0..self.rank_states.len() as u32).map(Rank)
    }

    /// What each operation of the rank's call lacks; `None` for one that may need nobody.
    fn needs(&self, rank: Rank) -> Vec<Option<Dependency>> {
        let state = &self.rank_states[rank.index()];
        let listed = state.listed.iter().filter_map(|request| state.open.get(request));
        let awaited = state
            .current_call
            .iter()
            .flat_map(|current_call| &current_call.own)
            .chain(listed.filter(|_| state.current_call.is_some()));
        awaited.map(|open| self.need(rank, open)).collect()
    }

    fn need(&self, rank: Rank, open: &OpenOperation) -> Option<Dependency> {
        match *open {
            OpenOperation::Send { to, message, mode, id } if mode != Mode::Buffered => {
                let peer = &self.rank_states[to.index()];
                let awaits = |open: &OpenOperation| matches!(open, OpenOperation::Receive { pattern, .. } if accepts(pattern, &message));
                let probe = peer.current_call.iter().flat_map(|current_call| &current_call.own);
                let unwanted = peer.inbox.has(&message, id) && !peer.open.values().chain(probe).any(awaits);
                let Envelope { comm, tag, size, .. } = message;
                let need = Need::Receive { to, message: Some(Outgoing { comm, tag, size }) };
                unwanted.then(|| Dependency { need, ranks: vec![to], all: false })
            }
            OpenOperation::Receive { pattern, matched_ns: None, .. } => {
                let ranks = match pattern.from {
                    Source::Rank(source) => vec![source],
                    Source::Any => self.trace.group(pattern.comm).iter().collect(),
                    Source::Null => return None,
                };
                let unsent = self.rank_states[rank.index()].inbox.accepted(&pattern).next().is_none();
                unsent.then_some(Dependency { need: Need::message(pattern), ranks, all: false })
            }
            OpenOperation::Collective(request) => {
                let need = self.agreement.need(rank, request)?;
                let Need::Members { absent, collective } = &need else { return None };
                use CollectiveKind::{Allgather, Allreduce, Barrier};
                let (ranks, all) =
                    (absent.clone(), matches!(collective.kind, Barrier | Allreduce | Allgather));
                Some(Dependency { need, ranks, all })
            }
            _ => None,
        }
    }

    fn may_leave(&self, rank: Rank, needs: &[Option<Dependency>], final_states: &[FinalState]) -> bool {
        let may_be_met =
            |need: &Option<Dependency>| need.as_ref().is_none_or(|need| need.may_be_met(final_states));
        match self.rank_states[rank.index()].current_call.as_ref().map(|current_call| current_call.quorum) {
            Some(Quorum::Any | Quorum::Some) if !needs.is_empty() => needs.iter().any(may_be_met),
            _ => needs.iter().all(may_be_met),
        }
    }

    fn cut_off(&self, rank: Rank, need: Option<&Dependency>, final_states: &[FinalState]) -> CutOff {
        let state = &self.rank_states[rank.index()];
        match (need, &state.current_call) {
            _ if state.polling
                && state.current_call.as_ref().is_none_or(|current_call| current_call.returns) =>
            {
                CutOff::Polling
            }
            (Some(need), Some(current_call)) if !current_call.returns => {
                CutOff::Waiting(Box::new(need.wait(final_states)))
            }
            (_, Some(_)) => CutOff::InCall,
            _ if state.last_site.is_some() => CutOff::AfterCall,
            _ => CutOff::BeforeAnyCall,
        }
    }

    /// The first collective that a member finished without joining, unless its call may be missing from the trace.
    fn omission(&self) -> Option<Violation> {
        if self.trace.ending().is_some_and(|ending| ending.holes) {
            return None;
        }
        self.agreement.check_joined(|rank| self.rank_states[rank.index()].finished).err()
    }
}

impl Dependency {
    /// The one rank that it depends on, if there is only one.
    fn peer(&self) -> Option<Rank> {
        if let [peer] = self.ranks[..] { Some(peer) } else { None }
    }

    fn wait(&self, final_states: &[FinalState]) -> Wait {
        let finished_peer = self.peer().filter(|peer| final_states[peer.index()] == FinalState::Finished);
        Wait { finished_peer, ..Wait::of(Some(self.need.clone())) }
    }

    fn may_be_met(&self, final_states: &[FinalState]) -> bool {
        let moves = |peer: &Rank| final_states[peer.index()] == FinalState::CutOff;
        if self.all { self.ranks.iter().all(moves) } else { self.ranks.iter().any(moves) }
    }
}

/// The first cycle that is met by following each stuck rank to one that it waits for.
fn cycle(stuck: &[Rank], next: impl Fn(Rank) -> Option<Rank>) -> Vec<Rank> {
    let mut seen = FastMap::default();
    for &start in stuck {
        let mut walk = Vec::new();
        for rank in std::iter::successors(Some(start), |&rank| next(rank)) {
            match seen.insert(rank, (start, walk.len())) {
                Some((during, place)) if during == start => return walk.split_off(place),
                Some(_) => break,
                None => walk.push(rank),
            }
        }
    }
    Vec::new()
}

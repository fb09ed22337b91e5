//! Where each rank was when a job stopped, and which of them could never have gone on.
//!
//! A rank is called stuck only if all that could release it are stuck or have finished. So one that waits,
//! however indirectly, for a rank that was still working is merely cut off.

use super::inbox::accepts;
use super::{Member, Open, Pen, Survey};
use rendez_model::finding::{Blocked, CutOff, Fact, Need, Outgoing, Wait};
use rendez_model::{CollectiveKind, Envelope, FastMap, Mode, Note, Quorum, Rank, Site, Source, Violation};
use std::collections::BTreeMap;
use std::mem::discriminant;

/// A real rank that was killed sooner than this after entering a call may have been about to leave it: a
/// library can buffer a send, and a collective need not wait for everybody.
const SETTLED_NS: u64 = 250_000_000;

/// How a rank stands at the end of a trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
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
    pub standings: Vec<Standing>,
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

impl<P: Pen> Survey<P> {
    /// Explains the run's end. `quiescent` says that nothing was left to happen, as when a simulation ends.
    pub fn hang(&self, quiescent: bool) -> Hang {
        let settled = |member: &Member, since_ns| {
            quiescent || (member.gone && member.last_ns.saturating_sub(since_ns) >= SETTLED_NS)
        };
        let standing = |member: &Member| match &member.inside {
            _ if member.finished => Standing::Finished,
            Some(inside) if !inside.returns && settled(member, inside.since_ns) => Standing::Stuck,
            _ => Standing::CutOff,
        };
        let mut standings: Vec<Standing> = self.members.iter().map(standing).collect();
        let needs: Vec<Vec<Option<Dependency>>> = self.ranks().map(|rank| self.needs(rank)).collect();
        // Sweeping both ways frees a chain of waits in two sweeps, whichever way it runs.
        loop {
            let before = standings.clone();
            for rank in self.ranks().chain(self.ranks().rev()) {
                if standings[rank.index()] == Standing::Stuck
                    && self.may_leave(rank, &needs[rank.index()], &standings)
                {
                    standings[rank.index()] = Standing::CutOff;
                }
            }
            if before == standings {
                break;
            }
        }
        let blocker =
            |rank: Rank| needs[rank.index()].iter().flatten().find(|need| !need.may_be_met(&standings));
        let mut cut_off = BTreeMap::<Option<Site>, CutOffRanks>::new();
        for rank in self.ranks().filter(|rank| standings[rank.index()] == Standing::CutOff) {
            let site = self.members[rank.index()].last_site;
            let group = cut_off.entry(site).or_insert_with(|| {
                let need = blocker(rank).or(needs[rank.index()].iter().flatten().next());
                let fact = Fact::CutOff(self.cut_off(rank, need, &standings));
                CutOffRanks { ranks: Vec::new(), first: Note { rank, site, fact } }
            });
            group.ranks.push(rank);
        }
        let mut cut_off: Vec<CutOffRanks> = cut_off.into_values().collect();
        cut_off.sort_by_key(|group| group.first.rank);
        let stuck: Vec<Rank> =
            self.ranks().filter(|rank| standings[rank.index()] == Standing::Stuck).collect();
        let cycle = cycle(&stuck, |rank| {
            blocker(rank)?.ranks.iter().copied().find(|peer| standings[peer.index()] == Standing::Stuck)
        });
        let blocked = |&rank: &Rank| {
            let (site, peer) =
                (self.members[rank.index()].last_site, blocker(rank).and_then(Dependency::peer));
            Blocked { rank, site, peer, class: blocker(rank).map(|need| discriminant(&need.need)) }
        };
        let deadlock = || {
            let blocked: Vec<_> = stuck.iter().map(blocked).collect();
            let wait_of = |rank| blocker(rank).map_or_else(Wait::default, |need| need.wait(&standings));
            (!stuck.is_empty()).then(|| Violation::deadlock(&blocked, wait_of))
        };
        let violation = self.mismatch.clone().or_else(deadlock).or_else(|| self.omission());
        Hang { standings, cut_off, cycle, violation }
    }

    fn ranks(&self) -> impl DoubleEndedIterator<Item = Rank> + use<P> {
        (0..self.members.len() as u32).map(Rank)
    }

    /// What each operation of the rank's call lacks; `None` for one that may need nobody.
    fn needs(&self, rank: Rank) -> Vec<Option<Dependency>> {
        let member = &self.members[rank.index()];
        let listed = member.listed.iter().filter_map(|request| member.open.get(request));
        let awaited = member
            .inside
            .iter()
            .flat_map(|inside| &inside.own)
            .chain(listed.filter(|_| member.inside.is_some()));
        awaited.map(|open| self.need(rank, open)).collect()
    }

    fn need(&self, rank: Rank, open: &Open) -> Option<Dependency> {
        match *open {
            Open::Send { to, message, mode, id } if mode != Mode::Buffered => {
                let peer = &self.members[to.index()];
                let awaits =
                    |open: &Open| matches!(open, Open::Receive { pattern, .. } if accepts(pattern, &message));
                let probe = peer.inside.iter().flat_map(|inside| &inside.own);
                let unwanted = peer.inbox.has(&message, id) && !peer.open.values().chain(probe).any(awaits);
                let Envelope { comm, tag, size, .. } = message;
                let need = Need::Receive { to, message: Some(Outgoing { comm, tag, size }) };
                unwanted.then(|| Dependency { need, ranks: vec![to], all: false })
            }
            Open::Receive { pattern, matched: false, .. } => {
                let ranks = match pattern.from {
                    Source::Rank(source) => vec![source],
                    Source::Any => self.trace.group(pattern.comm).iter().collect(),
                    Source::Null => return None,
                };
                let unsent = self.members[rank.index()].inbox.accepted(&pattern).next().is_none();
                unsent.then_some(Dependency { need: Need::message(pattern), ranks, all: false })
            }
            Open::Collective(request) => {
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

    fn may_leave(&self, rank: Rank, needs: &[Option<Dependency>], standings: &[Standing]) -> bool {
        let may_be_met =
            |need: &Option<Dependency>| need.as_ref().is_none_or(|need| need.may_be_met(standings));
        match self.members[rank.index()].inside.as_ref().map(|inside| inside.quorum) {
            Some(Quorum::Any | Quorum::Some) if !needs.is_empty() => needs.iter().any(may_be_met),
            _ => needs.iter().all(may_be_met),
        }
    }

    fn cut_off(&self, rank: Rank, need: Option<&Dependency>, standings: &[Standing]) -> CutOff {
        let member = &self.members[rank.index()];
        match (need, &member.inside) {
            _ if member.polling && member.inside.as_ref().is_none_or(|inside| inside.returns) => {
                CutOff::Polling
            }
            (Some(need), Some(inside)) if !inside.returns => CutOff::Waiting(Box::new(need.wait(standings))),
            (_, Some(_)) => CutOff::InCall,
            _ if member.last_site.is_some() => CutOff::AfterCall,
            _ => CutOff::BeforeAnyCall,
        }
    }

    /// The first collective that a member finished without joining, unless its call may be missing from the trace.
    fn omission(&self) -> Option<Violation> {
        if self.trace.ending().is_some_and(|ending| ending.holes) {
            return None;
        }
        self.agreement.check_joined(|rank| self.members[rank.index()].finished).err()
    }
}

impl Dependency {
    /// The one rank that it depends on, if there is only one.
    fn peer(&self) -> Option<Rank> {
        if let [peer] = self.ranks[..] { Some(peer) } else { None }
    }

    fn wait(&self, standings: &[Standing]) -> Wait {
        let finished_peer = self.peer().filter(|peer| standings[peer.index()] == Standing::Finished);
        Wait { finished_peer, ..Wait::of(Some(self.need.clone())) }
    }

    fn may_be_met(&self, standings: &[Standing]) -> bool {
        let moves = |peer: &Rank| standings[peer.index()] == Standing::CutOff;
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

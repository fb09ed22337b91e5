//! Where each rank was when a job stopped, and which of them could never have gone on.
//!
//! A rank is called stuck only if all that could release it are stuck or have finished. So one that waits,
//! however indirectly, for a rank that was still working is merely cut off.

use super::inbox::accepts;
use super::{Member, Open, Pen, Survey};
use crate::Shape;
use rendez_model::monitor::words;
use rendez_model::{Comm, FastMap, Mode, Note, Property, Quorum, Rank, Site, Source, Violation};
use std::collections::BTreeMap;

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
    /// The unfinished ranks, grouped by standing and call site, with what the first of each was doing.
    pub groups: Vec<(Standing, Vec<Rank>, Note)>,
    /// Stuck ranks each of which waits for the next, and the last for the first.
    pub cycle: Vec<Rank>,
    /// A deadlock, or a disagreement on a collective, if there is one.
    pub violation: Option<Violation>,
}

/// What one operation lacks: a move by any of these ranks, or by all of them.
struct Need {
    ranks: Vec<Rank>,
    all: bool,
    text: String,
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
        let mut absences = FastMap::default();
        let needs: Vec<Vec<Option<Need>>> =
            self.ranks().map(|rank| self.needs(rank, &mut absences)).collect();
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
        let mut groups = BTreeMap::<(Standing, Option<Site>), (Vec<Rank>, Note)>::new();
        for rank in self.ranks().filter(|rank| standings[rank.index()] != Standing::Finished) {
            let site = self.members[rank.index()].last_site;
            let need = blocker(rank).or(needs[rank.index()].iter().flatten().next());
            let note = || Note { rank, site, text: self.doing(rank, need, &standings) };
            groups
                .entry((standings[rank.index()], site))
                .or_insert_with(|| (Vec::new(), note()))
                .0
                .push(rank);
        }
        let mut groups: Vec<_> =
            groups.into_iter().map(|((standing, _), (ranks, note))| (standing, ranks, note)).collect();
        groups.sort_by_key(|(standing, _, note)| (*standing, note.rank));
        let stuck: Vec<Rank> =
            self.ranks().filter(|rank| standings[rank.index()] == Standing::Stuck).collect();
        let cycle = cycle(&stuck, |rank| {
            blocker(rank)?.ranks.iter().copied().find(|peer| standings[peer.index()] == Standing::Stuck)
        });
        let violation =
            self.mismatch().or_else(|| deadlock(&stuck, &cycle, &groups)).or_else(|| self.omission());
        Hang { standings, groups, cycle, violation }
    }

    fn ranks(&self) -> impl DoubleEndedIterator<Item = Rank> + use<P> {
        (0..self.members.len() as u32).map(Rank)
    }

    fn group(&self, comm: Comm) -> Vec<Rank> {
        self.trace.members(comm).map_or_else(|| self.ranks().collect(), Vec::from)
    }

    /// What each operation of the rank's call lacks; `None` for one that may need nobody.
    fn needs(&self, rank: Rank, absences: &mut FastMap<(Comm, u64), Vec<Rank>>) -> Vec<Option<Need>> {
        let member = &self.members[rank.index()];
        let listed = member.listed.iter().filter_map(|request| member.open.get(request));
        let awaited = member
            .inside
            .iter()
            .flat_map(|inside| &inside.own)
            .chain(listed.filter(|_| member.inside.is_some()));
        awaited.map(|open| self.need(rank, open, absences)).collect()
    }

    fn need(&self, rank: Rank, open: &Open, absences: &mut FastMap<(Comm, u64), Vec<Rank>>) -> Option<Need> {
        match *open {
            Open::Send { to, message, mode, id } if mode != Mode::Buffered => {
                let peer = &self.members[to.index()];
                let awaits =
                    |open: &Open| matches!(open, Open::Receive { pattern, .. } if accepts(pattern, &message));
                let probe = peer.inside.iter().flat_map(|inside| &inside.own);
                let unwanted = peer.inbox.has(&message, id) && !peer.open.values().chain(probe).any(awaits);
                let text = format!("for rank {to} to receive its message ({})", words::details(&message));
                unwanted.then(|| Need { ranks: vec![to], all: false, text })
            }
            Open::Receive { pattern, matched: false, .. } => {
                let (ranks, source) = match pattern.from {
                    Source::Rank(source) => (vec![source], format!("rank {source}")),
                    Source::Any => (self.group(pattern.comm), "any rank".into()),
                    Source::Null => return None,
                };
                let tag = pattern.tag.map_or("any tag".into(), |tag| format!("tag {tag}"));
                let text = format!("for a message from {source} with {tag}{}", words::context(pattern.comm));
                let unsent = self.members[rank.index()].inbox.accepted(&pattern).next().is_none();
                unsent.then_some(Need { ranks, all: false, text })
            }
            Open::Collective { comm, nth, shape } => {
                let entered = |peer: &Rank| {
                    self.members[peer.index()].entered.get(&comm).is_some_and(|&count| count > nth)
                };
                let absent = absences.entry((comm, nth)).or_insert_with(|| {
                    let mut absent: Vec<Rank> =
                        self.group(comm).into_iter().filter(|peer| !entered(peer)).collect();
                    absent.sort();
                    absent
                });
                let all = matches!(shape, Shape::Barrier | Shape::Allreduce | Shape::Allgather);
                let text =
                    format!("for {} to join the collective{}", words::ranks(absent), words::context(comm));
                (!absent.is_empty()).then(|| Need { ranks: absent.clone(), all, text })
            }
            _ => None,
        }
    }

    fn may_leave(&self, rank: Rank, needs: &[Option<Need>], standings: &[Standing]) -> bool {
        let may_be_met = |need: &Option<Need>| need.as_ref().is_none_or(|need| need.may_be_met(standings));
        match self.members[rank.index()].inside.as_ref().map(|inside| inside.quorum) {
            Some(Quorum::Any | Quorum::Some) if !needs.is_empty() => needs.iter().any(may_be_met),
            _ => needs.iter().all(may_be_met),
        }
    }

    fn doing(&self, rank: Rank, need: Option<&Need>, standings: &[Standing]) -> String {
        let member = &self.members[rank.index()];
        match (need, &member.inside) {
            _ if member.polling && member.inside.as_ref().is_none_or(|inside| inside.returns) => {
                "was polling".into()
            }
            (Some(need), Some(inside)) if !inside.returns => {
                let verb = if standings[rank.index()] == Standing::Stuck { "waits" } else { "was waiting" };
                match need.ranks[..] {
                    [peer] if standings[peer.index()] == Standing::Finished => {
                        format!("{verb} {}; rank {peer} has finished", need.text)
                    }
                    _ => format!("{verb} {}", need.text),
                }
            }
            (_, Some(_)) => "was in this call".into(),
            _ if member.last_site.is_some() => "was outside MPI, after this call".into(),
            _ => "had made no call".into(),
        }
    }

    fn mismatch(&self) -> Option<Violation> {
        let [(first, _), (second, _)] = self.mismatch?;
        let note = |(rank, site)| Note { rank, site: Some(site), text: "made this call".into() };
        let summary =
            format!("ranks {first} and {second} disagree on which collective comes next, or on its root");
        Some(Violation { property: Property::Mismatch, summary, notes: self.mismatch?.map(note).into() })
    }

    /// The first collective that a member finished without joining, unless its call may be missing from the trace.
    fn omission(&self) -> Option<Violation> {
        if self.trace.ending().is_some_and(|ending| ending.holes) {
            return None;
        }
        let omissions = self.meetings.iter().filter_map(|(&(comm, nth), meeting)| {
            let omits = |peer: &Rank| {
                let member = &self.members[peer.index()];
                member.finished && member.entered.get(&comm).is_none_or(|&count| count <= nth)
            };
            Some((nth, comm, self.group(comm).into_iter().find(omits)?, meeting.first))
        });
        let (_, comm, absent, (rank, site)) = omissions.min()?;
        let summary = format!("rank {absent} finished without joining a collective{}", words::context(comm));
        let notes = vec![Note { rank, site: Some(site), text: "made this call".into() }];
        Some(Violation { property: Property::Mismatch, summary, notes })
    }
}

impl Need {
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

fn deadlock(stuck: &[Rank], cycle: &[Rank], groups: &[(Standing, Vec<Rank>, Note)]) -> Option<Violation> {
    let summary = match stuck {
        [] => return None,
        [rank] => format!("rank {rank} waits for ever"),
        [a, b] if cycle.len() == 2 => format!("ranks {a} and {b} wait for each other"),
        _ => format!("{} wait for ever", words::ranks(stuck)),
    };
    let notes =
        groups.iter().filter(|(standing, ..)| *standing == Standing::Stuck).map(|(_, ranks, note)| {
            match &ranks[1..] {
                [] => note.clone(),
                [other] => Note {
                    text: format!("{}; rank {other} waits at the same place", note.text),
                    ..note.clone()
                },
                others => Note {
                    text: format!("{}; {} wait at the same place", note.text, words::ranks(others)),
                    ..note.clone()
                },
            }
        });
    Some(Violation { property: Property::Deadlock, summary, notes: notes.collect() })
}

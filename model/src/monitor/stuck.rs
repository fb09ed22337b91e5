//! Tells who waits for what in a job that cannot go on.

use super::queue::Key;
use super::records::{Awaited, Phase};
use super::{Agreement, Aside, Monitor, words};
use crate::{FastMap, Note, Property, Quorum, Rank, Request, Violation};
use indexmap::IndexMap;
use std::mem::discriminant;

/// Up to this many ranks that wait alike are told one by one.
const ALIKE_MAX: usize = 3;

/// The first thing that a rank lacks.
#[derive(Clone, Copy)]
enum Need {
    Receiver {
        to: Rank,
        request: Request,
    },
    Message(Key),
    Data(Rank),
    Collective(Request),
    /// A rank's entry into a compiled program's collective.
    Member(Rank),
    Signal(u32),
    Unknown,
}

impl Need {
    fn peer(self) -> Option<Rank> {
        match self {
            Need::Receiver { to: peer, .. } | Need::Data(peer) | Need::Member(peer) => Some(peer),
            Need::Message(key) => Some(key.source).filter(|&source| source != Key::ANY_SOURCE),
            _ => None,
        }
    }
}

/// A violation of `deadlock`, told from every rank's monitor, in rank order. It covers the unfinished ranks
/// that `stuck` accepts; one in a polling loop is told by its last test or probe.
pub fn explain_deadlock<'a>(
    monitors: impl IntoIterator<Item = &'a Monitor>,
    agreement: &Agreement,
    stuck: impl Fn(Rank) -> bool,
) -> Violation {
    let job: Vec<&Monitor> = monitors.into_iter().collect();
    let needs: Vec<(&Monitor, Need)> = job
        .iter()
        .filter(|m| !m.finished() && stuck(m.rank))
        .map(|&monitor| (monitor, monitor.need()))
        .collect();
    let mut groups = IndexMap::<_, Vec<_>, foldhash::fast::FixedState>::default();
    for &(monitor, need) in &needs {
        let abandoned = need.peer().is_some_and(|peer| has_finished(&job, peer));
        groups.entry((monitor.site.0, discriminant(&need), abandoned)).or_default().push((monitor, need));
    }
    let mut notes = Vec::new();
    for group in groups.values() {
        let told = if group.len() <= ALIKE_MAX { group.len() } else { 1 };
        notes.extend(group[..told].iter().map(|&(monitor, need)| monitor.tell(need, &job, agreement)));
        let rest: Vec<Rank> = group[told..].iter().map(|(monitor, _)| monitor.rank).collect();
        if let Some(note) = notes.last_mut().filter(|_| !rest.is_empty()) {
            note.text += &format!("; {} wait alike", words::ranks(&rest));
        }
    }
    notes.sort_by_key(|note| note.rank);
    Violation { property: Property::Deadlock, summary: summarise(&needs), notes }
}

fn has_finished(job: &[&Monitor], rank: Rank) -> bool {
    job.get(rank.index()).is_some_and(|monitor| monitor.finished())
}

fn summarise(needs: &[(&Monitor, Need)]) -> String {
    let ranks: Vec<Rank> = needs.iter().map(|(monitor, _)| monitor.rank).collect();
    let peers: FastMap<Rank, Rank> =
        needs.iter().filter_map(|(m, need)| Some((m.rank, need.peer()?))).collect();
    let walk = std::iter::successors(ranks.first(), |rank| peers.get(rank));
    // They form one cycle if the walk first comes home after visiting them all.
    let lap =
        walk.skip(1).take(ranks.len()).position(|rank| Some(rank) == ranks.first()).map(|steps| steps + 1);
    match (&ranks[..], lap == Some(ranks.len())) {
        ([], _) => "every rank has finished, but the job cannot end".into(),
        ([rank], true) => format!("rank {rank} waits for itself"),
        ([rank], false) => format!("rank {rank} waits for ever"),
        ([a, b], true) => format!("ranks {a} and {b} wait for each other"),
        (_, true) => format!("{} wait for each other in a cycle", words::ranks(&ranks)),
        (_, false) => format!("{} wait for ever", words::ranks(&ranks)),
    }
}

impl Monitor {
    fn finished(&self) -> bool {
        self.awaited == Awaited::Finished
    }

    /// What each incomplete request of the last call lacks.
    fn lacking(&self) -> impl Iterator<Item = Need> {
        self.listed.iter().filter_map(|&request| match *self.phase(request) {
            Phase::Sending { to, what: Aside(Some((comm, ..))), .. } if comm.is_collective() => {
                Some(Need::Member(to))
            }
            Phase::Posted(slot) if self.posted[slot].key.comm.is_collective() => {
                Some(Need::Member(self.posted[slot].key.source))
            }
            Phase::Sending { to, .. } => Some(Need::Receiver { to, request }),
            Phase::Posted(slot) => Some(Need::Message(self.posted[slot].key)),
            Phase::Receiving(message) => Some(Need::Data(message.envelope.source)),
            Phase::Joined { .. } => Some(Need::Collective(request)),
            _ => None,
        })
    }

    fn need(&self) -> Need {
        let need = match self.awaited {
            Awaited::Message(probe) => Key::of_pattern(&probe.pattern).map(Need::Message),
            Awaited::Signal(counter) => Some(Need::Signal(counter)),
            _ => self.lacking().next(),
        };
        need.unwrap_or(Need::Unknown)
    }

    fn tell(&self, need: Need, job: &[&Monitor], agreement: &Agreement) -> Note {
        let verb = match self.awaited {
            Awaited::Requests { blocking: false, .. } => "polls",
            Awaited::Message(probe) if !probe.blocking => "polls",
            _ => "waits",
        };
        let mut text = match need {
            Need::Receiver { to, request } => format!("{verb} for {}", self.tell_send(to, request, job)),
            Need::Message(key) => format!("{verb} for {}{}", words::wanted(key), self.near_miss(key)),
            Need::Data(source) => format!("{verb} for the rest of a message from rank {source}"),
            Need::Collective(request) => format!("{verb} {}", self.tell_collective(request, agreement)),
            Need::Member(rank) => format!("{verb} for rank {rank} to enter the collective"),
            Need::Signal(counter) => format!("waits outside MPI for signal {counter}"),
            Need::Unknown => "makes no progress".into(),
        };
        if let (Awaited::Requests { quorum, .. }, more @ 1..) = (self.awaited, self.lacking().skip(1).count())
            && !matches!(need, Need::Member(_))
        {
            let joint = if quorum == Quorum::All { "and" } else { "or" };
            text += &format!(", {joint} for {}", words::count(more as u64, "other request"));
        }
        if let Some(peer) = need.peer().filter(|&peer| has_finished(job, peer)) {
            text += &format!("; rank {peer} has finished");
        }
        Note { rank: self.rank, site: self.site.0, text }
    }

    fn tell_send(&self, to: Rank, request: Request, job: &[&Monitor]) -> String {
        let Phase::Sending { ordinal, what, .. } = *self.phase(request) else { return String::new() };
        let details = what
            .0
            .map_or(String::new(), |(_, tag, size)| format!(" (tag {tag}, {})", words::count(size, "byte")));
        // Counted back from the latest, ordinals agree even if either monitor has been decoded.
        let back = self.next_ordinal(to).wrapping_sub(ordinal);
        let untaken = job.get(to.index()).is_some_and(|peer| {
            let ordinal = peer.heard(self.rank).wrapping_sub(back);
            peer.outstanding()
                .any(|message| (message.envelope.source, message.ordinal) == (self.rank, ordinal))
        });
        if untaken {
            format!("rank {to} to receive its message{details}")
        } else {
            format!("word that rank {to} has received its message{details}")
        }
    }

    fn tell_collective(&self, request: Request, agreement: &Agreement) -> String {
        let Phase::Joined { kind, .. } = *self.phase(request) else { return String::new() };
        match &agreement.absent_from(self.rank, request)[..] {
            [] => format!("in {} that every rank has entered", words::collective(kind)),
            absent => format!("for {} to enter {}", words::ranks(absent), words::collective(kind)),
        }
    }

    /// Points at a message that the user may have expected to match.
    fn near_miss(&self, key: Key) -> String {
        let envelopes = || self.untaken.iter().map(|(_, message)| &message.envelope);
        if let Some(sent) = envelopes().find(|envelope| Key::accepting(envelope).contains(&key)) {
            return format!("; rank {} has sent one, which is not being delivered", sent.source);
        }
        let other = envelopes()
            .filter(|envelope| !envelope.comm.is_collective())
            .find(|envelope| [envelope.source, Key::ANY_SOURCE].contains(&key.source));
        other.map_or(String::new(), |other| format!("; {} does not match", words::message(other)))
    }
}

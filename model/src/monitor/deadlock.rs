//! Works out who waits for what in a job that cannot go on.

use super::queue::Key;
use super::records::{Awaited, Phase};
use super::{Agreement, Monitor};
use crate::finding::{Blocked, NearMiss, Need, Outgoing, Wait};
use crate::{Quorum, Rank, Request, Violation};
use std::mem::discriminant;

/// What a rank is blocked on. Unlike a [`Need`], it is found without searching any queue.
#[derive(Clone, Copy)]
enum Blocker {
    Send { to: Rank, request: Request },
    Message(Key),
    RestOfMessage(Rank),
    Collective(Request),
    Detach,
    Signal(u32),
}

impl Blocker {
    fn peer(self) -> Option<Rank> {
        match self {
            Blocker::Send { to: peer, .. } | Blocker::RestOfMessage(peer) => Some(peer),
            Blocker::Message(key) => Some(key.source).filter(|&source| source != Key::ANY_SOURCE),
            Blocker::Collective(_) | Blocker::Detach | Blocker::Signal(_) => None,
        }
    }
}

/// A violation of `deadlock`, from every rank's monitor, in rank order. It covers the unfinished ranks
/// that `stuck` accepts; one in a polling loop is described by its last test or probe.
pub fn explain_deadlock<'a>(
    monitors: impl IntoIterator<Item = &'a Monitor>,
    agreement: &Agreement,
    stuck: impl Fn(Rank) -> bool,
) -> Violation {
    let job: Vec<&Monitor> = monitors.into_iter().collect();
    let blocked = |monitor: &&Monitor| {
        let blocker = monitor.first_blocker();
        let peer = blocker.and_then(Blocker::peer);
        let class = (blocker.as_ref().map(discriminant), peer.is_some_and(|peer| has_finished(&job, peer)));
        Blocked { rank: monitor.rank, site: monitor.site.0, peer, class }
    };
    let blocked: Vec<_> =
        job.iter().filter(|monitor| !monitor.finished() && stuck(monitor.rank)).map(blocked).collect();
    Violation::deadlock(&blocked, |rank| job[rank.index()].wait(&job, agreement))
}

fn has_finished(job: &[&Monitor], rank: Rank) -> bool {
    job.get(rank.index()).is_some_and(|monitor| monitor.finished())
}

impl Monitor {
    fn finished(&self) -> bool {
        self.awaited == Awaited::Finished
    }

    /// What each incomplete request of the last call is blocked on.
    fn blockers(&self) -> impl Iterator<Item = Blocker> {
        self.listed.iter().filter_map(|&request| match *self.phase(request) {
            Phase::Detaching => Some(Blocker::Detach),
            Phase::Sending { to, .. } => Some(Blocker::Send { to, request }),
            Phase::Posted(slot) => Some(Blocker::Message(self.posted[slot].key)),
            Phase::Receiving(message) => Some(Blocker::RestOfMessage(message.envelope.source)),
            Phase::Joined { .. } => Some(Blocker::Collective(request)),
            _ => None,
        })
    }

    fn first_blocker(&self) -> Option<Blocker> {
        match self.awaited {
            Awaited::Message(probe) => Key::of_pattern(&probe.pattern).map(Blocker::Message),
            Awaited::Signal(counter) => Some(Blocker::Signal(counter)),
            _ => self.blockers().next(),
        }
    }

    fn wait(&self, job: &[&Monitor], agreement: &Agreement) -> Wait {
        let (quorum, blocking) = match self.awaited {
            Awaited::Requests { quorum, blocking } => (quorum, blocking),
            Awaited::Message(probe) => (Quorum::All, probe.blocking),
            _ => (Quorum::All, true),
        };
        let blocker = self.first_blocker();
        let need = blocker.and_then(|blocker| self.need(blocker, job, agreement));
        Wait {
            polls: !blocking,
            quorum,
            other_requests: self.blockers().skip(1).count(),
            finished_peer: need.as_ref().and_then(Need::peer).filter(|&peer| has_finished(job, peer)),
            ..Wait::of(need)
        }
    }

    fn need(&self, blocker: Blocker, job: &[&Monitor], agreement: &Agreement) -> Option<Need> {
        match blocker {
            Blocker::Send { request, .. } => self.need_of_send(request, job),
            Blocker::Message(key) => {
                Some(Need::Message { pattern: key.pattern(), near_miss: self.near_miss(key) })
            }
            Blocker::RestOfMessage(from) => Some(Need::RestOfMessage { from }),
            Blocker::Collective(request) => agreement.need(self.rank, request),
            Blocker::Detach => Some(Need::BufferedSends),
            Blocker::Signal(counter) => Some(Need::Signal(counter)),
        }
    }

    fn need_of_send(&self, request: Request, job: &[&Monitor]) -> Option<Need> {
        let Phase::Sending { to, ordinal, what, .. } = *self.phase(request) else { return None };
        let message = what.0.map(|(comm, tag, size)| Outgoing { comm, tag, size });
        // Counted back from the latest, ordinals agree even if either monitor has been decoded.
        let back = self.next_ordinal(to).wrapping_sub(ordinal);
        let unreceived = job.get(to.index()).is_some_and(|peer| {
            let ordinal = peer.next_announced(self.rank).wrapping_sub(back);
            peer.outstanding()
                .any(|message| (message.envelope.source, message.ordinal) == (self.rank, ordinal))
        });
        Some(if unreceived { Need::Receive { to, message } } else { Need::Acknowledgement { to, message } })
    }

    /// A pending message that the user may have expected to match.
    fn near_miss(&self, key: Key) -> Option<NearMiss> {
        let envelopes = || self.unmatched.iter().map(|(_, message)| message.envelope);
        if let Some(sent) = envelopes().find(|envelope| Key::accepting(envelope).contains(&key)) {
            return Some(NearMiss::Undelivered(sent.source));
        }
        envelopes()
            .find(|envelope| [envelope.source, Key::ANY_SOURCE].contains(&key.source))
            .map(NearMiss::Unmatched)
    }
}

//! How a run ends: a rank fails, the job is deadlocked, or all ranks finish and may leave something over.

use super::Context;
use super::calls::Awaited;
use super::context::key_of;
use super::matching::{accepts, unreceived};
use super::state::{Job, Phase, Progress, Truncation};
use crate::ranks::{Entry, PollingLoop};
use rendez_control::Query;
use rendez_control::agent::StackId;
use rendez_model::finding::{Blocked, Crash, Fact, Kind, Leak, NearMiss, Need, StopReason, Wait};
use rendez_model::{Call, Note, Pattern, Property, Quorum, Rank, Request, Source, StopKind, Violation};
use std::collections::BTreeMap;

/// Why a query after which a rank does not go on is no clean end.
pub(crate) fn stop_of(query: &Query) -> (StopKind, StopReason) {
    let crash = |signal| match signal {
        libc::SIGABRT => Crash::Abort,
        libc::SIGSEGV => Crash::SegmentationFault,
        libc::SIGBUS => Crash::BusError,
        libc::SIGFPE => Crash::ArithmeticFault,
        libc::SIGILL => Crash::IllegalInstruction,
        _ => Crash::Signal(signal),
    };
    match query {
        Query::Stop(kind, reason) => (*kind, reason.clone()),
        Query::Exit(0) => (StopKind::Usage, StopReason::NotFinalized),
        Query::Exit(status) => (StopKind::Assertion, StopReason::Exited(*status)),
        Query::Crash(signal) => (StopKind::Assertion, StopReason::Crashed(crash(*signal))),
        _ => {
            (StopKind::Incomplete, "goes on polling, in a loop that it has given up before".to_owned().into())
        }
    }
}

pub(super) fn report_stop(rank: Rank, entry: &Entry, truncation: Option<Truncation>, context: &mut Context) {
    let (kind, reason) = stop_of(&entry.query);
    match kind.property() {
        Some(property) => context.raise_fatal(("stop", rank, entry.at, property), |shared| {
            let mut violation = Violation::stopped(rank, property, shared.site(entry.at), reason);
            if let (Property::Truncation, Some(Truncation { receive_at, sender, send_at })) =
                (property, truncation)
            {
                if receive_at != entry.at {
                    violation = violation.note(rank, shared.site(receive_at), Fact::PostedReceive);
                }
                violation = violation.note(sender, shared.site(send_at), Fact::StartedSend);
            }
            violation
        }),
        None if context.is_quiet => {}
        None => _ = context.unfollowed.get_or_insert_with(|| (format!("rank {rank} {reason}"), entry.at)),
    }
}

impl Job {
    pub fn is_finished(&self) -> bool {
        self.ranks.iter().all(|rank| matches!(rank.phase, Phase::Finished))
    }

    /// Judges a job whose ranks have all finished, and says whether nothing is left over.
    pub fn conclude(&self, context: &mut Context) -> bool {
        let mut violations = self.never_joined(context);
        for rank in self.all_ranks() {
            let (state, mut by_site) = (self.rank(rank), BTreeMap::new());
            for message in state.unexpected.values().flatten() {
                let entry = by_site.entry((message.entry.at, true));
                entry.or_insert_with(|| (0, message.envelope.source, unreceived(rank, message))).0 += 1;
            }
            for operation in state.operations.iter().flatten() {
                let is_claim = matches!(operation.progress, Progress::Claimed(_));
                let fact = if is_claim { Fact::NeverReceivedClaim } else { Fact::NeverWaited };
                by_site.entry((operation.entry.at, false)).or_insert((0, rank, fact)).0 += 1;
            }
            for ((at, are_messages), (count, subject, fact)) in by_site {
                let leak = if are_messages { Leak::Messages(count) } else { Leak::Requests(count) };
                violations.push(Violation::new(Kind::Leak(rank, leak)).note(subject, context.site(at), fact));
            }
        }
        let is_clean = violations.is_empty();
        violations
            .into_iter()
            .for_each(|violation| context.raise((violation.kind.rank(), key_of(&violation)), |_| violation));
        is_clean
    }

    /// The requests of the rank's call, and of the other polls in its loop.
    fn awaited_requests(&self, rank: Rank, polling: Option<&PollingLoop>) -> Vec<Request> {
        let Phase::InCall = self.rank(rank).phase else {
            let of_thread = |thread| self.focused(rank, thread).awaited_requests(rank, None);
            return self.threads_in_calls(rank).into_iter().flat_map(of_thread).collect();
        };
        let entries = [self.rank(rank).entry()]
            .into_iter()
            .chain(polling.iter().flat_map(|it| &it.polls).map(|(_, poll)| poll));
        entries
            .filter_map(|entry| Awaited::of(entry))
            .flat_map(|awaited| awaited.requests().to_vec())
            .collect()
    }

    /// The operations that a rank waits for and that could complete now, each with the call that started it.
    pub fn releasable(&self, rank: Rank, context: &Context) -> Vec<(Request, StackId)> {
        let requests =
            self.awaited_requests(rank, None).into_iter().filter(|&it| self.can_release(rank, it, context));
        requests.filter_map(|request| Some((request, self.rank(rank).operation(request)?.entry.at))).collect()
    }

    /// Buffers the sends that a rank waits for, and lets it leave the collectives that it can. The notes say which.
    pub fn release_awaited(
        &mut self,
        rank: Rank,
        polling: Option<&PollingLoop>,
        context: &mut Context,
    ) -> Vec<Note> {
        let mut notes = Vec::new();
        for request in self.awaited_requests(rank, polling) {
            let Some(operation) = self.rank(rank).operation(request) else { continue };
            let (at, decision) = (operation.entry.at, operation.progress.when_released());
            if self.release(rank, request, context) {
                notes.push(Note {
                    rank,
                    site: context.site(at),
                    fact: Fact::Decided { decision, times: 1, omitted: 0 },
                });
            }
        }
        notes
    }

    /// The same job, in which every call returns as soon as any MPI could let it.
    pub fn eager(&self) -> Job {
        Job { is_eager: true, ready: self.all_ranks().collect(), ..self.clone() }
    }

    /// The deadlock of a job in which nothing is bound to happen. It is `None` if the ranks disagree on a collective, which
    /// has then been raised instead.
    pub fn deadlock(&self, context: &mut Context) -> Option<Violation> {
        if !self.judge_open_collectives(context) {
            return None;
        }
        // One thread stands for each rank, and the others get notes of their own.
        let in_calls =
            self.all_ranks().map(|rank| (rank, self.threads_in_calls(rank))).filter(|(_, it)| !it.is_empty());
        let in_calls: Vec<_> = in_calls.collect();
        let job = in_calls.iter().fold(self.clone(), |job, (rank, threads)| job.focused(*rank, threads[0]));
        let mut violation = job.deadlock_of_calls(context);
        for (rank, threads) in in_calls {
            let Some(last) = violation.notes.iter().rposition(|note| note.rank == rank) else { continue };
            let note = |&thread| {
                let job = self.focused(rank, thread);
                let fact = Fact::Waits { wait: Box::new(job.wait_of(rank)), alike: Default::default() };
                Note { rank, site: context.site(job.at(rank)), fact }
            };
            violation.notes.splice(last + 1..last + 1, threads[1..].iter().map(note));
        }
        Some(violation)
    }

    fn deadlock_of_calls(&self, context: &Context) -> Violation {
        let waits =
            self.all_ranks().filter(|&rank| !self.has_ended(rank)).map(|rank| (rank, self.wait_of(rank)));
        let waits: BTreeMap<Rank, Wait> = waits.collect();
        let blocked = |(&rank, wait): (&Rank, &Wait)| {
            let need = wait.needs.first();
            let peer = need.filter(|need| !matches!(need, Need::Members { .. })).and_then(Need::peer);
            let class = (need.map(std::mem::discriminant), wait.finished_peer.is_some());
            Blocked { rank, site: context.site(self.at(rank)), peer, class }
        };
        let blocked: Vec<_> = waits.iter().map(blocked).collect();
        let mut violation = Violation::deadlock(&blocked, |rank| waits[&rank].clone());
        // A wait says little by itself, so the call that started what it lacks is named too.
        let noted: Vec<Rank> = violation.notes.iter().map(|note| note.rank).collect();
        for rank in noted {
            let lacking =
                self.awaited_requests(rank, None).into_iter().find(|&it| !self.rank(rank).is_complete(it));
            let started =
                lacking.and_then(|request| self.rank(rank).operation(request)).map(|it| it.entry.at);
            if let Some(at) = started.filter(|&at| at != self.at(rank)) {
                let place =
                    violation.notes.iter().position(|note| note.rank == rank).map_or(0, |place| place + 1);
                violation
                    .notes
                    .insert(place, Note { rank, site: context.site(at), fact: Fact::StartedOperation });
            }
        }
        violation
    }

    /// The ranks that a rank's call is known to wait for.
    pub fn awaited_ranks(&self, rank: Rank) -> Vec<Rank> {
        if let Phase::AmongThreads = self.rank(rank).phase {
            let of_thread = |thread| self.focused(rank, thread).awaited_ranks(rank);
            return self.threads_in_calls(rank).into_iter().flat_map(of_thread).collect();
        }
        match self.wait_of(rank).needs.pop() {
            Some(Need::Members { absent, .. }) => absent,
            need => Vec::from_iter(need.and_then(|need| need.peer())),
        }
    }

    fn wait_of(&self, rank: Rank) -> Wait {
        let (state, entry) = (self.rank(rank), self.rank(rank).entry());
        if let Phase::AmongThreads = state.phase {
            return Wait::default();
        }
        let lacking: Vec<Request> =
            self.awaited_requests(rank, None).into_iter().filter(|&it| !state.is_complete(it)).collect();
        let need = match entry.call() {
            Some(Call::Probe(probe)) => Some(self.need_of_message(rank, probe.pattern)),
            _ => lacking.first().and_then(|&request| self.need_of(rank, request)),
        };
        Wait {
            polls: entry.query.is_poll(),
            quorum: Awaited::of(entry).map_or(Quorum::All, |awaited| awaited.quorum),
            other_requests: lacking.len().saturating_sub(1),
            finished_peer: need.as_ref().and_then(Need::peer).filter(|&peer| self.has_ended(peer)),
            ..Wait::of(need)
        }
    }

    fn need_of(&self, rank: Rank, request: Request) -> Option<Need> {
        let operation = self.rank(rank).operation(request)?;
        match &operation.progress {
            Progress::Posted(receive) => Some(self.need_of_message(rank, receive.pattern)),
            Progress::Joined(membership) => Some(self.absent_members(membership)),
            _ => {
                Need::of(&operation.entry.call()?.operations().find(|started| started.request() == request)?)
            }
        }
    }

    fn need_of_message(&self, rank: Rank, pattern: Pattern) -> Need {
        let mut pending = self.rank(rank).unexpected.values().flatten().map(|message| message.envelope);
        let is_near = |from| [Source::Any, Source::Rank(from)].contains(&pattern.from);
        let near_miss = pending.find(|envelope| is_near(envelope.source) && !accepts(&pattern, envelope));
        Need::Message { pattern, near_miss: near_miss.map(NearMiss::Unmatched) }
    }
}

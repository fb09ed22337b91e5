//! The *story* of a run: the choices in it that MPI leaves open, such as which sender a wildcard matched or which send
//! was buffered.

use crate::check::states::live_job::Played;
use rendez_model::finding::{Decision, Fact, GivenRequest};
use rendez_model::monitor::{Agreement, Presence};
use rendez_model::{Call, Done, Event, FastMap, Note, Operation, Quorum, Rank, Reply, Request, Site, Source};
use rendez_protocols::{Choice, Input};

/// The most lines in a story; earlier ones are summed up.
const LINES_MAX: usize = 12;

/// An operation that has not completed.
#[derive(Clone, Copy, Debug)]
struct Open {
    /// `None` for a collective.
    operation: Option<Operation>,
    site: Site,
}

/// A choice, with the rank and the call that it concerns.
#[derive(Debug, PartialEq, Eq)]
struct Decided {
    rank: Rank,
    site: Option<Site>,
    decision: Decision,
}

#[derive(Debug, Default)]
pub(crate) struct Story {
    decisions: Vec<Decided>,
    open: FastMap<(Rank, Request), Open>,
    /// Each rank's last call.
    calls: FastMap<Rank, (Call<'static>, Site)>,
}

impl Story {
    pub fn add(&mut self, &Played { rank, left_early, summary, events, asked, .. }: &Played<'_>) {
        let released =
            if let Some(Input::Release(request)) = summary.input { Some(request) } else { left_early };
        if let Some(open) = released.and_then(|request| self.open.get(&(rank, request))) {
            let decision = match open.operation {
                None => Decision::CollectiveLeftEarly,
                Some(Operation::Detach(_)) => Decision::DetachedEarly,
                Some(_) => Decision::SendBuffered,
            };
            self.note(rank, Some(open.site), decision);
        }
        let returning = self.calls.get(&rank).map(|(_, site)| *site);
        events.iter().for_each(|event| self.event(rank, event));
        let calling = self.calls.get(&rank).map(|(_, site)| *site);
        for asked in asked {
            let (site, decision) = match (asked.what, asked.answer) {
                (Some(Choice::Overlook), 1..) => (returning, Decision::Overlooked),
                (Some(Choice::Cancel), 1..) => (calling, Decision::CancelIgnored),
                (Some(Choice::LinkFull), 1..) => (calling, Decision::LinkFull),
                (Some(Choice::LateCompletion), 1..) => (calling, Decision::BufferKept),
                (Some(Choice::Registration), 1..) => (calling, Decision::RegistrationFailed),
                _ => continue,
            };
            self.note(rank, site, decision);
        }
    }

    fn event(&mut self, rank: Rank, event: &Event<'_>) {
        match event {
            Event::Called(call, site) => {
                for operation in call.operations() {
                    self.open.insert(
                        (rank, operation.request()),
                        Open { operation: Some(operation), site: *site },
                    );
                }
                if let Call::Collective(call) = call {
                    self.open.insert((rank, call.request), Open { operation: None, site: *site });
                }
                self.calls.insert(rank, (call.clone().into_owned(), *site));
            }
            Event::Matched(request, message) => {
                if let Some(&Open { operation: Some(Operation::Recv(recv)), site }) =
                    self.open.get(&(rank, *request))
                    && recv.pattern.from == Source::Any
                {
                    self.note(rank, Some(site), Decision::WildcardMatched(message.source));
                }
            }
            Event::Completed(request, status, _) => {
                if let Some(open) = self.open.remove(&(rank, *request)).filter(|_| status.cancelled) {
                    self.note(rank, Some(open.site), Decision::Cancelled);
                }
            }
            Event::Returned(reply) => {
                if let Some((call, site)) = self.calls.get(&rank)
                    && let Some(decision) = decision_in(call, reply)
                {
                    self.note(rank, Some(*site), decision);
                }
            }
            _ => {}
        }
    }

    fn note(&mut self, rank: Rank, site: Option<Site>, decision: Decision) {
        self.decisions.push(Decided { rank, site, decision });
    }

    /// Says why each stuck rank is still in a standard send, or in a collective that it has the data of: the send was
    /// not buffered, and the collective synchronises.
    pub fn blame_buffering(&mut self, agreement: &Agreement, stuck: impl Fn(Rank) -> bool) {
        let awaited = |rank: Rank, request: &Request| match self.calls.get(&rank) {
            Some((Call::Wait { requests, .. }, _)) => requests.contains(request),
            Some((Call::Block(operation), _)) => operation.request() == *request,
            Some((Call::SendRecv(send, _), _)) => send.request == *request,
            Some((Call::Collective(call), _)) => call.request == *request,
            _ => false,
        };
        let blamed = |(&(rank, request), open): (&(Rank, Request), &Open)| {
            let could_return = match open.operation {
                Some(Operation::Send(send)) => send.mode == Default::default(),
                Some(_) => false,
                None => agreement.presence(rank, request) == Presence::Sources,
            };
            (could_return && stuck(rank) && awaited(rank, &request)).then_some((
                rank,
                open.site,
                open.operation.is_none(),
            ))
        };
        let blamed: std::collections::BTreeSet<_> = self.open.iter().filter_map(blamed).collect();
        for (rank, site, is_collective) in blamed {
            let decision =
                if is_collective { Decision::CollectiveSynchronises } else { Decision::SendNotBuffered };
            self.note(rank, Some(site), decision);
        }
    }

    /// The lines since the last call of this, with repeats folded.
    pub fn take(&mut self) -> Vec<Note> {
        let decisions = std::mem::take(&mut self.decisions);
        let runs: Vec<&[Decided]> = decisions.chunk_by(|a, b| a == b).collect();
        let cut = runs.len().saturating_sub(LINES_MAX);
        let note = |(nth, same): (usize, &&[Decided])| {
            let Decided { rank, site, ref decision } = same[0];
            let omitted = if nth == 0 { cut } else { 0 };
            Note {
                rank,
                site,
                fact: Fact::Decided { decision: decision.clone(), times: same.len(), omitted },
            }
        };
        runs[cut..].iter().enumerate().map(note).collect()
    }
}

/// The choice that a reply shows, if it shows one.
fn decision_in(call: &Call<'_>, reply: &Reply<'_>) -> Option<Decision> {
    match (call, reply) {
        (Call::Choose(count @ 2..), Reply::Chosen(number)) => {
            Some(Decision::Chose { index: *number, count: *count })
        }
        (Call::Probe(probe), Reply::Found(Some(message))) if probe.pattern.from == Source::Any => {
            Some(Decision::ProbeFound(message.source))
        }
        (Call::Probe(_), Reply::NotYet) => Some(Decision::ProbeMissed),
        (Call::Wait { .. }, Reply::NotYet) => Some(Decision::TestMissed),
        (Call::Wait { requests, quorum: Quorum::Any | Quorum::Some, .. }, Reply::Done(done))
            if requests.len() > 1 && !done.is_empty() =>
        {
            let given = |done: &Done| GivenRequest {
                index: done.index,
                sender: done.status.message.map(|message| message.source),
            };
            Some(Decision::Given(done.iter().map(given).collect()))
        }
        _ => None,
    }
}

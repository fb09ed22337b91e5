//! The *story* of a run: the choices in it that MPI leaves open, such as which sender a wildcard matched or which send
//! was buffered.

use crate::check::states::live_job::{LiveJob, Played};
use rendez_model::finding::{
    Activity, Decision, EagerObstacle, Fact, GivenRequest, ProtocolTaken, SendProtocol,
};
use rendez_model::monitor::{Agreement, Presence};
use rendez_model::{
    Call, Done, Event, FastMap, Mode, Note, Operation, Quorum, Rank, Reply, Request, Site, Source,
};
use rendez_protocols::{Choice, Input, Timer};

/// The most lines in a story; earlier ones are summed up.
const LINES_MAX: usize = 12;

/// The most sends, and the most peers with packets held back, that the story of a deadlock blames.
const BLAMED_MAX: usize = 3;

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
    /// The protocol of each send in `open`.
    protocols: FastMap<(Rank, Request), SendProtocol>,
    /// The requests that are complete and have not been returned, each with the sender of its message.
    complete: FastMap<(Rank, Request), Option<Rank>>,
    /// The lines that end the story of a deadlock.
    causes: Vec<Note>,
    /// Each rank's last call.
    calls: FastMap<Rank, (Call<'static>, Site)>,
}

impl Story {
    /// The site of a rank's last call.
    pub fn call_site(&self, rank: Rank) -> Option<Site> {
        self.calls.get(&rank).map(|(_, site)| *site)
    }

    /// Where an operation that has not completed was started.
    pub fn start_site(&self, rank: Rank, request: Request) -> Option<Site> {
        self.open.get(&(rank, request)).map(|open| open.site)
    }

    /// The sender of each message whose receive is complete at a rank, and has not been returned.
    pub fn uncollected(&self, rank: Rank) -> Vec<Rank> {
        let at_rank = self.complete.iter().filter(|((receiver, _), _)| *receiver == rank);
        let mut senders: Vec<Rank> = at_rank.filter_map(|(_, sender)| *sender).collect();
        senders.sort_unstable();
        senders
    }

    /// Adds a step, and returns the choices in it, each with the call that it concerns.
    pub fn add(&mut self, played: &Played<'_>) -> impl Iterator<Item = (Option<Site>, &Decision)> + use<'_> {
        let (&Played { rank, left_early, summary, events, asked, .. }, known) =
            (played, self.decisions.len());
        if let Some((peer, event)) = played.link_event.clone() {
            self.note(rank, None, Decision::Link { peer, event });
        }
        if let Some(Input::Timeout(Timer { peer, layer })) = summary.input {
            self.note(rank, None, Decision::TimerFired { peer, layer: layer.to_string() });
        }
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
        let overlooks = asked.iter().any(|asked| asked.what == Some(Choice::Overlook) && asked.answer > 0);
        for event in events {
            self.event(rank, event);
            match event {
                Event::Returned(_) if overlooks => self.note_overlooked(rank),
                &Event::Called(Call::Choose(count @ 2..), site) => {
                    let answer = asked.iter().find(|asked| asked.what == Some(Choice::Program));
                    let chosen = played.program.describe_choice(answer.map_or(0, |it| it.answer), count);
                    self.note(rank, Some(site), Decision::Chose(chosen));
                }
                _ => {}
            }
        }
        for (request, protocol) in played.outbox.send_protocols() {
            if let Some(key) =
                request.map(|request| (rank, request)).filter(|key| self.open.contains_key(key))
            {
                self.protocols.insert(key, protocol);
            }
        }
        let calling = self.call_site(rank);
        for asked in asked {
            let (site, decision) = match (asked.what, asked.answer) {
                (Some(Choice::Cancel), 1..) => (calling, Decision::CancelIgnored),
                (Some(Choice::LinkFull), 1..) => (calling, Decision::LinkFull),
                (Some(Choice::LateCompletion), 1..) => (calling, Decision::BufferKept),
                (Some(Choice::Registration), 1..) => (calling, Decision::RegistrationFailed),
                _ => continue,
            };
            self.note(rank, site, decision);
        }
        self.decisions[known..].iter().map(|decided| (decided.site, &decided.decision))
    }

    /// A rank's call has returned without something that was there.
    fn note_overlooked(&mut self, rank: Rank) {
        let listed = match self.calls.get(&rank) {
            Some((Call::Wait { requests, .. }, _)) => &requests[..],
            _ => &[],
        };
        let if_complete =
            |(index, &request)| Some(GivenRequest { index, sender: *self.complete.get(&(rank, request))? });
        let complete = (0..).zip(listed).filter_map(if_complete).collect();
        self.note(rank, self.call_site(rank), Decision::Overlooked(complete));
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
                self.protocols.remove(&(rank, *request));
                self.complete.insert((rank, *request), status.message.map(|message| message.source));
                if let Some(open) = self.open.remove(&(rank, *request)).filter(|_| status.cancelled) {
                    self.note(rank, Some(open.site), Decision::Cancelled);
                }
            }
            Event::Returned(reply) => {
                if let Reply::Done(done) = reply {
                    done.iter().for_each(|done| _ = self.complete.remove(&(rank, done.request)));
                }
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

    /// Whether a rank's last call waits for a request.
    fn awaits(&self, rank: Rank, request: Request) -> bool {
        match self.calls.get(&rank) {
            Some((Call::Wait { requests, .. }, _)) => requests.contains(&request),
            Some((Call::Block(operation), _)) => operation.request() == request,
            Some((Call::SendRecv(send, _), _)) => send.request == request,
            Some((Call::Collective(call), _)) => call.request == request,
            _ => false,
        }
    }

    /// Says why the sends that stuck ranks wait for took protocols that can wait, who has the credit that they lacked,
    /// and what holds packets back.
    pub fn blame_protocols(&mut self, live: &LiveJob<'_>, stuck: impl Fn(Rank) -> bool) {
        let engine = |rank: Rank| &live.ranks[rank.index()].node.process.engine;
        let decided = |rank, site, decision| Note {
            rank,
            site,
            fact: Fact::Decided { decision, times: 1, omitted: 0 },
        };
        let held = |rank, activity| Note { rank, site: None, fact: Fact::Does(Box::new(activity)) };
        let is_blamed = |&(&(rank, request), protocol): &(&(Rank, Request), &SendProtocol)| {
            let operation = self.open[&(rank, request)].operation;
            let is_synchronous =
                matches!(operation, Some(Operation::Send(send)) if send.mode == Mode::Synchronous);
            let is_plain = matches!(
                protocol.taken,
                ProtocolTaken::Eager { is_acknowledged: false, .. }
                    | ProtocolTaken::Rendezvous(EagerObstacle::BufferingOpen)
            );
            stuck(rank) && self.awaits(rank, request) && !is_synchronous && !is_plain
        };
        let mut sends: Vec<_> = self.protocols.iter().filter(is_blamed).collect();
        sends.sort_unstable_by_key(|&(&key, _)| key);
        sends.dedup_by(|(a, of_a), (b, of_b)| (a.0, of_a) == (b.0, of_b));
        let mut causes = Vec::new();
        for (&(rank, request), protocol) in sends.into_iter().take(BLAMED_MAX) {
            causes.push(decided(rank, self.start_site(rank, request), Decision::Sent(protocol.clone())));
            if let ProtocolTaken::Rendezvous(EagerObstacle::NoCredit(flow)) = &protocol.taken {
                let receiver = engine(protocol.to);
                let mut unexpected = receiver.unexpected_messages();
                unexpected.retain(|message| message.source == rank);
                causes.extend(
                    (!unexpected.is_empty()).then(|| held(protocol.to, Activity::Unexpected(unexpected))),
                );
                // Credit that is in no message has been freed, and the receiver has not returned it.
                let states = receiver.layer_states().into_iter();
                let own = states.filter(|state| {
                    (state.peer, &state.layer) == (rank, &flow.layer) && state.text != flow.text
                });
                causes.extend(own.map(|state| held(protocol.to, Activity::Layer(state))));
            }
        }
        let held_back = live.ranks.iter().flat_map(|live| {
            engine(live.rank)
                .held_back()
                .into_iter()
                .map(|held| decided(live.rank, None, Decision::HeldBack(held)))
        });
        causes.extend(held_back.take(BLAMED_MAX));
        self.causes = causes;
    }

    /// Says why each stuck rank is still in a standard send, or in a collective that it has the data of: the send was
    /// not buffered, and the collective synchronises.
    pub fn blame_buffering(&mut self, agreement: &Agreement, stuck: impl Fn(Rank) -> bool) {
        let blamed = |(&(rank, request), open): (&(Rank, Request), &Open)| {
            let could_return = match open.operation {
                Some(Operation::Send(send)) => send.mode == Default::default(),
                Some(_) => false,
                None => agreement.presence(rank, request) == Presence::Sources,
            };
            (could_return && stuck(rank) && self.awaits(rank, request)).then_some((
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
        runs[cut..].iter().enumerate().map(note).chain(self.causes.drain(..)).collect()
    }
}

/// The choice that a reply shows, if it shows one.
fn decision_in(call: &Call<'_>, reply: &Reply<'_>) -> Option<Decision> {
    match (call, reply) {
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

//! Follows each rank's requests, to learn which receive took which message, and where a call had a choice.

use super::rows::{ProbeMark, ReceiveMark};
use rendez_model::{
    Call, Comm, Done, Envelope, Event, FastMap, Operation, Pattern, ProbeCall, Quorum, Rank, Reply, Request,
    Site, Source, Tag,
};
use std::collections::VecDeque;

/// The most requests that are named as a wait's result, or as its alternatives.
const NAMED_MAX: usize = 8;

/// What an event settles, apart from a match.
pub(super) enum Settled {
    Cancelled(Vec<ReceiveMark>),
    Probe(ProbeMark),
    /// A call at this `site` gave the result `taken`, and could have given the `others`.
    Pick {
        site: Site,
        taken: String,
        others: Vec<String>,
    },
}

/// A call that has not returned, and may make a choice.
enum Question {
    Probe(ProbeCall),
    AnyOf(Vec<Request>),
    Below(u32),
}

#[derive(Default)]
struct RankRequests {
    /// The receives that have no message yet.
    posted: FastMap<Request, ReceiveMark>,
    /// The requests that are complete and not yet returned, each with its message if it has one.
    complete: FastMap<Request, Option<Envelope>>,
    question: Option<(Question, Site)>,
}

/// A receiver, and the sender, communicator and tag of some of its messages.
type Channel = (Rank, Rank, Comm, Tag);

fn channel(to: Rank, message: &Envelope) -> Channel {
    (to, message.source, message.comm, message.tag)
}

#[derive(Default)]
pub(super) struct Requests {
    ranks: FastMap<Rank, RankRequests>,
    /// The receives that have taken a message, until [`Requests::receive_of`] is asked about it.
    matched: FastMap<Channel, VecDeque<ReceiveMark>>,
    receives: u64,
}

impl Requests {
    /// Takes in a rank's next event.
    pub fn event(&mut self, rank: Rank, at_ns: u64, event: &Event<'_>) -> Option<Settled> {
        match event {
            Event::Called(call, site) => self.called(rank, at_ns, call, *site),
            Event::Matched(request, message) => self.take(rank, at_ns, *request, message),
            Event::Completed(request, status, _) => {
                self.of(rank).complete.insert(*request, status.message);
            }
            Event::Returned(reply) => return self.returned(rank, at_ns, reply),
            _ => {}
        }
        None
    }

    /// The receive that took a message. Those of one channel must be asked about once each, in the order sent.
    pub fn receive_of(&mut self, to: Rank, message: &Envelope) -> Option<ReceiveMark> {
        let receives = self.matched.get_mut(&channel(to, message))?;
        let receive = receives.pop_front();
        if receives.is_empty() {
            self.matched.remove(&channel(to, message));
        }
        receive
    }

    /// The receives that are still waiting for a message.
    pub fn into_posted(self) -> impl Iterator<Item = ReceiveMark> {
        self.ranks.into_values().flat_map(|requests| requests.posted.into_values())
    }

    fn of(&mut self, rank: Rank) -> &mut RankRequests {
        self.ranks.entry(rank).or_default()
    }

    fn called(&mut self, rank: Rank, at_ns: u64, call: &Call<'_>, site: Site) {
        for operation in call.operations() {
            self.of(rank).complete.remove(&operation.request());
            if let Operation::Recv(recv) = operation {
                self.post(rank, at_ns, recv.request, recv.pattern, site);
            }
        }
        let question = match *call {
            Call::Probe(probe) => {
                if let Some(claim) = probe.claim {
                    self.post(rank, at_ns, claim, probe.pattern, site);
                }
                Some(Question::Probe(probe))
            }
            Call::Wait { ref requests, quorum: Quorum::Any | Quorum::Some, .. } if requests.len() > 1 => {
                Some(Question::AnyOf(requests.to_vec()))
            }
            Call::Choose(count @ 2..) => Some(Question::Below(count)),
            _ => None,
        };
        self.of(rank).question = question.map(|question| (question, site));
    }

    fn post(&mut self, rank: Rank, posted_ns: u64, request: Request, pattern: Pattern, site: Site) {
        let from = match pattern.from {
            Source::Rank(from) => Some(from),
            Source::Any => None,
            Source::Null => return,
        };
        self.receives += 1;
        let (order, Pattern { comm, tag, .. }) = (self.receives, pattern);
        let receive = ReceiveMark { order, rank, posted_ns, until_ns: None, site, comm, from, tag };
        self.of(rank).posted.insert(request, receive);
    }

    fn take(&mut self, rank: Rank, at_ns: u64, request: Request, message: &Envelope) {
        if let Some(receive) = self.of(rank).posted.remove(&request) {
            let receive = ReceiveMark { until_ns: Some(at_ns), ..receive };
            self.matched.entry(channel(rank, message)).or_default().push_back(receive);
        }
    }

    fn returned(&mut self, rank: Rank, at_ns: u64, reply: &Reply<'_>) -> Option<Settled> {
        let question = self.of(rank).question.take();
        let cancelled =
            if let Reply::Done(done) = reply { self.retire(rank, at_ns, done) } else { Vec::new() };
        match (question, reply) {
            _ if !cancelled.is_empty() => Some(Settled::Cancelled(cancelled)),
            (Some((Question::Probe(ProbeCall { claim: Some(claim), .. }), _)), _) => {
                match reply {
                    Reply::Found(Some(message)) => self.take(rank, at_ns, claim, message),
                    _ => _ = self.of(rank).posted.remove(&claim),
                }
                None
            }
            (Some((Question::Probe(ProbeCall { pattern, .. }), site)), Reply::Found(Some(message))) => {
                let Pattern { from, comm, tag } = pattern;
                let probe = ProbeMark { rank, at_ns, site, comm, tag, found: message.source };
                (from == Source::Any).then_some(Settled::Probe(probe))
            }
            (Some((Question::AnyOf(listed), site)), Reply::Done(done)) if !done.is_empty() => {
                let taken = done.iter().map(|done| request_name(done.index, done.status.message));
                let mut taken: Vec<String> = taken.take(NAMED_MAX).collect();
                taken.extend((done.len() > NAMED_MAX).then(|| format!("{} more", done.len() - NAMED_MAX)));
                let complete = &self.of(rank).complete;
                let others = (0..)
                    .zip(&listed)
                    .filter_map(|(index, request)| Some(request_name(index, *complete.get(request)?)));
                Some(Settled::Pick {
                    site,
                    taken: taken.join(", "),
                    others: others.take(NAMED_MAX).collect(),
                })
            }
            (Some((Question::Below(count), site)), &Reply::Chosen(chosen)) => {
                let option = |number: u32| format!("option {} of {count}", u64::from(number) + 1);
                let others = (0..count).filter(|&number| number != chosen).take(NAMED_MAX).map(option);
                Some(Settled::Pick { site, taken: option(chosen), others: others.collect() })
            }
            _ => None,
        }
    }

    /// Forgets the requests that a call returned, and gives the receives among them that took no message.
    fn retire(&mut self, rank: Rank, at_ns: u64, done: &[Done]) -> Vec<ReceiveMark> {
        let mut cancelled = Vec::new();
        for Done { request, status, .. } in done {
            if let Some(message) = &status.message {
                self.take(rank, at_ns, *request, message);
            }
            let requests = self.of(rank);
            requests.complete.remove(request);
            let receive = requests.posted.remove(request);
            cancelled.extend(receive.map(|receive| ReceiveMark { until_ns: Some(at_ns), ..receive }));
        }
        cancelled
    }
}

/// "request 2 (from rank 1)", by its place in a wait's list.
fn request_name(index: u32, message: Option<Envelope>) -> String {
    match message {
        Some(message) => format!("request {index} (from rank {})", message.source),
        None => format!("request {index}"),
    }
}

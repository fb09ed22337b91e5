//! The [`World`] of a rank under search. It collects what one step sends, and answers the step's open choices from a
//! script, so that running the step once for each script enumerates its branches.

use super::channel::{LinkOp, Rdma};
use crate::budget::Budget;
use crate::node::{Bytes, Matcher, World};
use rendez_model::finding::SendProtocol;
use rendez_model::monitor::{Agreement, Attendance};
use rendez_model::{Call, Event, Rank, Request, Violation};
use rendez_protocols::link::{
    Abilities, Arrival, Header, Key, Link, LinkError, Offer, Remote, Route, Sent, Token,
};
use rendez_protocols::profile::Distance;
use rendez_protocols::{Choice, SendStart, Step};

/// An open choice that came up in a step, with the answer given and the number of alternatives.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ChoicePoint {
    /// `None` for the choice among an engine's deferred steps.
    pub what: Option<Choice>,
    pub answer: u32,
    pub count: u32,
}

/// Answers to choices. Running a step once for each script enumerates its branches.
#[derive(Debug, Default)]
pub(crate) struct ChoiceScript {
    /// The answers to the step's first choices. Any later choice gets 0.
    pub answers: Vec<u32>,
    pub asked: Vec<ChoicePoint>,
}

impl ChoiceScript {
    #[inline]
    pub fn ask(&mut self, what: Option<Choice>, count: u32) -> u32 {
        let answer = self.answers.get(self.asked.len()).map_or(0, |&answer| answer.min(count - 1));
        self.asked.push(ChoicePoint { what, answer, count });
        answer
    }

    /// Sets the answers for the branch after the one just run, in depth-first order. After the last branch, it goes
    /// back to the first and returns false.
    #[inline]
    pub fn next_branch(&mut self) -> bool {
        self.answers.clear();
        let Some(open) = self.asked.iter().rposition(|asked| asked.answer + 1 < asked.count) else {
            return false;
        };
        self.answers.extend(self.asked[..=open].iter().map(|asked| asked.answer));
        self.answers[open] += 1;
        true
    }
}

/// Something that the engine reported.
#[derive(Debug)]
pub(crate) enum Reported {
    /// The step's next event.
    Event,
    Step(Step),
    Send(Box<SendStart>),
}

/// A report, with its place among the step's link operations.
#[derive(Debug)]
pub(crate) struct JournalEntry {
    pub link_ops_before: usize,
    pub reported: Reported,
}

/// What the current step has done outside its rank.
#[derive(Debug, Default)]
pub(crate) struct Outbox {
    pub script: ChoiceScript,
    /// It is checked at each step and at each use of a link, since one step can send any number of fragments.
    pub budget: Budget,
    pub link_ops: Vec<(Route, LinkOp)>,
    /// The first violation that the step reported.
    pub violation: Option<Violation>,
    /// One bit for each [`Step`] taken.
    pub steps: u64,
    /// The link's own tag matching. Unlike the other fields, it lasts between steps, as part of the core.
    pub matcher: Matcher,
    /// In a replay: the rank, and the job's collectives as they stand in the middle of its step, which is before the
    /// monitors see it. A collective that the simulator ran needs its sources' values then.
    pub collectives: Option<(Rank, Agreement)>,
    /// By distance: whether the link can refuse a packet.
    pub bounded: [bool; 3],
    /// In a run that is being explained: all that the engine has reported in this step, in order.
    pub journal: Option<Vec<JournalEntry>>,
}

impl Outbox {
    pub fn begin(&mut self) {
        self.budget.checkpoint();
        self.script.asked.clear();
        self.link_ops.clear();
        self.violation = None;
        self.steps = 0;
        self.journal.iter_mut().for_each(Vec::clear);
    }

    #[inline]
    fn record(&mut self, reported: impl FnOnce() -> Reported) {
        if let Some(journal) = &mut self.journal {
            journal.push(JournalEntry { link_ops_before: self.link_ops.len(), reported: reported() });
        }
    }

    /// Each send in the journal, with its request and the protocol that the transfer layer then reported.
    pub fn send_protocols(&self) -> impl Iterator<Item = (Option<Request>, SendProtocol)> {
        let journal = self.journal.as_deref().unwrap_or_default();
        journal.chunk_by(|_, next| !matches!(next.reported, Reported::Send(_))).filter_map(|entries| {
            let Reported::Send(start) = &entries[0].reported else { return None };
            let is_eager = entries.iter().find_map(|entry| match entry.reported {
                Reported::Step(Step::Eager) => Some(true),
                Reported::Step(Step::Rendezvous) => Some(false),
                _ => None,
            });
            Some((start.request, start.protocol(is_eager)))
        })
    }
}

impl World for Outbox {
    #[inline]
    fn link(&mut self, via: Distance) -> impl Link<Bytes> {
        self.budget.checkpoint();
        OutboxLink { bounded: self.bounded[via as usize], outbox: self }
    }

    #[inline]
    fn choose(&mut self, what: Choice, count: u32) -> u32 {
        self.script.ask(Some(what), count)
    }

    #[inline]
    fn event(&mut self, event: &Event<'_>) {
        self.record(|| Reported::Event);
        let Some((rank, agreement)) = &mut self.collectives else { return };
        let attendance = match event {
            Event::Called(Call::Collective(call), _) => {
                Attendance::Enter { call: (**call).clone(), site: Default::default() }
            }
            &Event::Completed(request, ..) => Attendance::leave(request),
            _ => return,
        };
        // The monitors judge the collectives.
        _ = agreement.record(*rank, attendance);
    }

    fn source_values(&self, request: Request) -> Vec<i64> {
        self.collectives
            .as_ref()
            .map_or(Vec::new(), |(rank, agreement)| agreement.source_values(*rank, request))
    }

    fn violated(&mut self, violation: Violation) {
        self.violation.get_or_insert(violation);
    }

    #[inline]
    fn step(&mut self, step: Step) {
        self.steps |= 1 << step as u32;
        self.record(|| Reported::Step(step));
    }

    #[inline]
    fn starts_send(&mut self, describe: impl FnOnce() -> SendStart) {
        self.record(|| Reported::Send(Box::new(describe())));
    }
}

/// The sending half of a link. What arrives is the search's to decide, so there is never anything to poll.
struct OutboxLink<'a> {
    outbox: &'a mut Outbox,
    bounded: bool,
}

impl Link<Bytes> for OutboxLink<'_> {
    fn abilities(&self) -> Abilities {
        let (send_bytes_max, rdma_bytes_max) = (u64::MAX, u64::MAX);
        Abilities {
            send_bytes_max,
            rdma_bytes_max,
            in_place: true,
            get: true,
            put: true,
            pins: true,
            matches: true,
        }
    }

    /// A step must not depend on the channel's contents, or it could not be memoised. So whether the link accepts is
    /// a choice of the step, and [`ChannelContents::push`](super::channel::ChannelContents::push) later rules out the
    /// wrong answer.
    #[inline]
    fn send(
        &mut self,
        to: Route,
        header: &Header,
        bytes: Bytes,
        lend: Option<Token>,
    ) -> Result<Sent, LinkError> {
        let accepted = !self.bounded || self.outbox.choose(Choice::LinkFull, 2) == 0;
        self.outbox
            .link_ops
            .push((to, LinkOp::Send { header: *header, payload: bytes.extent, lend, accepted }));
        Ok(match (accepted, lend) {
            (false, _) => Sent::Refused,
            (true, Some(_)) => Sent::Later,
            (true, None) => Sent::Done,
        })
    }

    fn poll(&mut self, _: impl Fn(Rank, u64) -> bool) -> Result<Option<Arrival>, LinkError> {
        Ok(None)
    }

    fn read(&mut self, _: Bytes) {}

    fn register(&mut self, _: Bytes) -> Option<Key> {
        Some(Key(0))
    }

    fn get(&mut self, to: Route, into: Bytes, _: Key, from: Remote, token: Token) -> Result<Sent, LinkError> {
        let into = into.span.expect("a get has a target");
        self.outbox.link_ops.push((to, LinkOp::Rdma(token, Rdma::Get { into, from })));
        Ok(Sent::Later)
    }

    fn put(&mut self, to: Route, from: Bytes, _: Key, into: Remote, token: Token) -> Result<Sent, LinkError> {
        self.outbox.link_ops.push((to, LinkOp::Rdma(token, Rdma::Put { bytes: from.extent, into })));
        Ok(Sent::Later)
    }

    fn offer(&mut self, offer: Offer) {
        self.outbox.matcher.offer(offer);
    }

    fn withdraw(&mut self, id: u32) -> bool {
        self.outbox.matcher.withdraw(id)
    }
}

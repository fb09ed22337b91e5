//! A rank that makes whatever call the search gives it, and makes progress in between.
//!
//! Between the search's calls the rank is *idle*: it is in a test of its requests, or in a probe that finds nothing.
//! Either handles packets, and can return at any moment. So all that the rank does is a run of an ordinary program.

use super::calls::FILLER;
use super::scope::{Freedoms, Scope};
use crate::budget::Budget;
use crate::check::parts::{ChoicePoint, ChoiceScript, LiveRank, PeerOutput, RankStatus, Stimulus};
use crate::node::{Extent, Origin};
use rendez_model::{
    Area, Call, Comm, Event, Operation, Pattern, ProbeCall, Program, Quorum, Rank, Reader, Reply, Request,
    Site, Source, State, Stop, Tag, Violation, Writer,
};
use rendez_protocols::{Choice, Setup};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

/// No message has this tag.
const IDLE_TAG: Tag = Tag(99);

/// What starts a step of a rank.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Input {
    /// The rank stops being idle, and makes this call.
    Call(Call<'static>),
    /// Anything that `check` would take as a step.
    Step(Stimulus),
}

/// Why a rank is in its current call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Purpose {
    /// The call returns at once, whoever asked for it.
    #[default]
    Passing,
    /// The search asked for a call that waits, tests or probes.
    Asked,
    /// The rank is idle, and collects its requests as they complete.
    Collecting,
    /// The rank is idle, and only makes progress.
    Polling,
}

impl Purpose {
    pub fn is_idle(self) -> bool {
        matches!(self, Purpose::Collecting | Purpose::Polling)
    }
}

/// All that the program remembers.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Variables {
    purpose: Purpose,
    /// The requests to collect while idle.
    active: BTreeSet<Request>,
    /// The requests whose buffers are to be unmapped once they are complete.
    mapped: BTreeSet<Request>,
    /// The areas that are due to be unmapped.
    spent: Vec<Area>,
    is_attached: bool,
    /// The search's next call.
    #[serde(skip)]
    next: Option<Call<'static>>,
}

/// The program of every rank. The search reaches its variables from outside the engine, hence the lock.
struct AnyProgram {
    rank: Rank,
    variables: Arc<Mutex<Variables>>,
    collects: bool,
    unmaps: bool,
    attaches: Option<u64>,
}

fn lock(variables: &Mutex<Variables>) -> MutexGuard<'_, Variables> {
    variables.lock().expect("a panic ends the search")
}

impl AnyProgram {
    fn note(&self, call: &Call<'_>, variables: &mut Variables) {
        for operation in call.operations() {
            let (comm, area) = match operation {
                Operation::Send(send) => (send.comm, send.area),
                Operation::Recv(receive) => (receive.pattern.comm, receive.area),
                Operation::RecvClaimed { .. } | Operation::Detach(_) => (Comm(0), None),
            };
            variables.is_attached &= !matches!(operation, Operation::Detach(_));
            variables.active.extend((self.collects && comm != FILLER).then(|| operation.request()));
            variables.mapped.extend((self.unmaps && area.is_some()).then(|| operation.request()));
        }
    }
}

impl Program for AnyProgram {
    fn resume(&mut self, reply: &Reply<'_>) -> Result<(Call<'_>, Site), Stop> {
        let variables = &mut *lock(&self.variables);
        for done in if let Reply::Done(done) = reply { &done[..] } else { &[] } {
            variables.active.remove(&done.request);
            variables
                .spent
                .extend(variables.mapped.take(&done.request).map(|request| Area(request.0 as u16)));
        }
        let (call, purpose) = if let Some(call) = variables.next.take() {
            self.note(&call, variables);
            let waits =
                matches!(call, Call::Block(_) | Call::SendRecv(..) | Call::Wait { .. } | Call::Probe(_));
            (call, if waits { Purpose::Asked } else { Purpose::Passing })
        } else if let Some(area) = variables.spent.pop() {
            (Call::Unmap(area), Purpose::Passing)
        } else if let Some(bytes) = self.attaches.filter(|_| !variables.is_attached) {
            variables.is_attached = true;
            (Call::Attach(bytes), Purpose::Passing)
        } else if variables.active.is_empty() {
            let pattern = Pattern { from: Source::Rank(self.rank), comm: Comm(0), tag: Some(IDLE_TAG) };
            (Call::Probe(ProbeCall { pattern, blocking: false, claim: None }), Purpose::Polling)
        } else {
            let requests = variables.active.iter().copied().collect();
            (Call::Wait { requests, quorum: Quorum::Some, blocking: false }, Purpose::Collecting)
        };
        variables.purpose = purpose;
        Ok((call, Site(0)))
    }
}

impl State for AnyProgram {
    fn encode(&self, out: &mut Writer) {
        out.put(&*lock(&self.variables));
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        *lock(&self.variables) = from.get();
    }
}

/// The labels that some bytes carry, as a bit for each sender and label. See [`Judge::observe`](super::judge::Judge::observe).
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Labels(u128);

impl Labels {
    /// How many labels each sender has.
    pub const COUNT: u32 = u128::BITS / super::report::RANKS_MAX;

    pub fn insert(&mut self, sender: Rank, label: i64) {
        self.0 |= 1 << (sender.0 * Labels::COUNT + label as u32);
    }

    pub fn note(&mut self, extent: &Extent) {
        if let Origin::Message { identity, value, .. } = extent.origin {
            self.insert(identity.source, value);
        }
    }

    pub fn union(self, other: Labels) -> Labels {
        Labels(self.0 | other.0)
    }

    /// A label that is not in use. It is the number of the send's request if it can be, since a state has as many
    /// copies as there are ways to number its messages.
    pub fn free(self, sender: Rank, request: Request) -> Option<u32> {
        let used = self.0 >> (sender.0 * Labels::COUNT);
        [request.0, used.trailing_ones()]
            .into_iter()
            .find(|&label| label < Labels::COUNT && used >> label & 1 == 0)
    }
}

/// What the search must know of a rank's state without decoding it.
pub(super) struct RankSummary {
    pub status: RankStatus,
    pub purpose: Purpose,
    pub labels: Labels,
    /// The engine's unfinished sends and receives.
    pub transfers: u32,
}

/// One step of `check`'s, of which a step here has one or more.
pub(super) struct Part {
    pub choices: Vec<ChoicePoint>,
    pub events: Vec<Event<'static>>,
    /// The purpose of the rank's call afterwards.
    pub purpose: Purpose,
}

/// What one branch of a step did outside its rank.
#[derive(Default)]
pub(super) struct Outcome {
    /// The rank, its events as a list for [`Reader::each`], and any violation that it reported itself.
    pub log: Writer,
    pub outputs: BTreeMap<Rank, PeerOutput>,
    pub violation: Option<Violation>,
    /// Whether MPI and the links' contract allow the branch but do not promise it.
    pub is_optional: bool,
    /// One bit for each step of the protocols that the engine took.
    pub steps: u64,
}

/// A running rank.
pub(super) struct Runner {
    live: LiveRank<'static>,
    variables: Arc<Mutex<Variables>>,
    setup: Arc<Setup>,
}

impl Runner {
    pub fn new(rank: Rank, scope: &Scope, setup: &Arc<Setup>, budget: &Budget) -> Runner {
        let variables = Arc::<Mutex<Variables>>::default();
        let program = AnyProgram {
            rank,
            variables: variables.clone(),
            collects: !scope.allows(Freedoms::WAITS),
            unmaps: scope.uses_new_buffers(),
            attaches: scope.attached_bytes(),
        };
        let mut live = LiveRank::new(rank, Box::new(program), setup, false);
        live.outbox.budget = budget.clone();
        Runner { live, variables, setup: setup.clone() }
    }

    /// Takes the branch of a step that the script names, and then goes on until the rank is idle or
    /// blocked. The script is told which choices came up, and `parts`, if given, what each part did.
    pub fn take(
        &mut self,
        input: &Input,
        script: &mut ChoiceScript,
        mut parts: Option<&mut Vec<Part>>,
    ) -> Outcome {
        let mut outcome = Outcome::default();
        outcome.log.put(&self.live.rank);
        script.asked.clear();
        let (mut stimulus, mut is_open) = match input {
            Input::Step(stimulus) => (stimulus, true),
            Input::Call(call) => {
                lock(&self.variables).next = Some(call.clone());
                (&Stimulus::Advance, true)
            }
        };
        loop {
            let LiveRank { node, outbox, .. } = &mut self.live;
            node.monitor.events.clear();
            node.monitor.sent.clear();
            outbox.script.answers.clear();
            outbox.script.answers.extend(script.answers.iter().skip(script.asked.len()).filter(|_| is_open));
            let summary = self.live.take(stimulus);
            let LiveRank { node, outbox, .. } = &mut self.live;
            script.asked.extend(outbox.script.asked.iter().filter(|_| is_open));
            let is_unpromised = |choice: &ChoicePoint| {
                choice.answer > 0 && matches!(choice.what, Some(Choice::LinkFull | Choice::Overlook))
            };
            outcome.is_optional |= outbox.script.asked.iter().any(is_unpromised)
                || matches!(summary.input, Some(rendez_protocols::Input::Release(_)));
            outcome.steps |= outbox.steps;
            outcome.violation = outbox.violation.take();
            outcome.log.append(node.monitor.events.bytes());
            for &(to, op) in &outbox.link_ops {
                outcome.outputs.entry(to.peer).or_default().link_ops.push((to.lane, op));
            }
            let purpose = lock(&self.variables).purpose;
            if let Some(parts) = &mut parts {
                node.monitor.events.put(&false);
                let events = Reader::new(node.monitor.events.bytes()).each().collect();
                parts.push(Part { choices: outbox.script.asked.clone(), events, purpose });
            }
            let goes_on = match purpose {
                Purpose::Passing => true,
                Purpose::Asked => node.process.engine.ready(),
                Purpose::Collecting => node.process.engine.answered(),
                Purpose::Polling => false,
            };
            if !goes_on || outcome.violation.is_some() {
                break;
            }
            // An idle rank's test overlooks nothing, so only a reply to the search's own call is open.
            (stimulus, is_open) = (&Stimulus::Advance, purpose == Purpose::Asked);
        }
        self.live.node.machine.renew_faults(&self.setup.profile().faults);
        outcome.log.put(&false);
        outcome.log.put(&outcome.violation);
        outcome
    }

    pub fn summary(&mut self) -> RankSummary {
        let (node, mut labels) = (&mut self.live.node, Labels::default());
        node.machine.memory.extents_mut().for_each(|extent| labels.note(extent));
        node.process.engine.held_mut(|extent| labels.note(extent));
        let transfers = node.process.engine.queues().transfers as u32;
        RankSummary { status: self.live.status(), purpose: lock(&self.variables).purpose, labels, transfers }
    }
}

impl State for Runner {
    fn encode(&self, out: &mut Writer) {
        self.live.encode(out);
        self.live.node.process.program.encode(out);
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        self.live.decode(from);
        self.live.node.process.program.decode(from);
    }
}

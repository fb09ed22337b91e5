//! The states of one search, and the transitions that leave each.
//!
//! A state is a list of numbers: that of the judge's state, of each rank's, and of each channel's. A rank's step, the
//! judge's and a channel's are each worked out once for a state and an input, and then looked up. No transition is left out.

use super::calls::{NextSend, free_requests};
use super::judge::Judge;
use super::rank::{Input, Labels, Part, RankSummary, Runner};
use super::scope::Scope;
use crate::budget::Budget;
use crate::check::parts::{ChannelConfig, ChannelContents, ChoiceScript, PeerOutput, RankStatus, Stimulus};
use crate::check::{Action, Limit};
use indexmap::IndexMap;
use rendez_model::finding::{Kind, Usage};
use rendez_model::monitor::Stage;
use rendez_model::{Call, FastMap, Rank, Reader, Request, State, Violation, Writer};
use rendez_protocols::{Polls, Setup};
use serde::{Serialize, de::DeserializeOwned};
use smallvec::SmallVec;
use std::{ops::Range, rc::Rc, sync::Arc};

/// A state.
pub(super) type Fields = SmallVec<[u32; 4]>;

/// The field of the judge. Those of the ranks follow it, and then those of the channels.
const JUDGE: usize = 0;

/// The steps that take nothing from a channel. Each one's input has its index here as its number.
const LOCAL_STEPS: [(Action, Stimulus); 3] = [
    (Action::Advance, Stimulus::Advance),
    (Action::Retry, Stimulus::Retry),
    (Action::Deferred, Stimulus::Deferred),
];

const START: u32 = 0;
const RETRY: u32 = 1;
const DEFERRED: u32 = 2;

/// Numbers distinct byte strings from 0, and keeps a `T` with each.
struct Table<T = ()>(IndexMap<Box<[u8]>, T, foldhash::fast::FixedState>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Table(IndexMap::default())
    }
}

impl<T> Table<T> {
    fn number(&mut self, bytes: &[u8], make: impl FnOnce() -> T) -> u32 {
        self.0.get_index_of(bytes).unwrap_or_else(|| self.0.insert_full(bytes.into(), make()).0) as u32
    }

    fn read(&self, number: u32) -> Reader<'_> {
        Reader::new(self.0.get_index(number as usize).expect("the table gave this number").0)
    }

    fn get(&self, number: u32) -> &T {
        &self.0[number as usize]
    }

    fn number_of(&mut self, value: &impl Serialize, make: impl FnOnce() -> T) -> u32 {
        let mut out = Writer::default();
        out.put(value);
        self.number(out.bytes(), make)
    }

    fn value<V: DeserializeOwned>(&self, number: u32) -> V {
        self.read(number).get()
    }
}

/// One branch of a rank's step.
struct Branch {
    /// The rank's next state.
    rank: u32,
    log: u32,
    /// Each channel that the step sends into, with the number of its output.
    outputs: SmallVec<[(u32, u32); 1]>,
    is_optional: bool,
}

/// The states of one rank, and its steps so far.
struct RankTable {
    runner: Runner,
    states: Table<RankSummary>,
    /// By the numbers of a state and an input, a range of `branches`.
    steps: FastMap<(u32, u32), Range<u32>>,
    branches: Vec<Branch>,
}

/// A step that a channel's contents offer.
struct Delivery {
    rank: Rank,
    action: Action,
    input: u32,
    /// The channel's state afterwards.
    rest: u32,
    /// On a link that matches, the offer that this packet took. It is polled only in that order.
    taken: Option<Option<u32>>,
}

struct ChannelSummary {
    labels: Labels,
    /// The most that is in flight from one end.
    len: u32,
    deliveries: Option<Rc<[Delivery]>>,
}

/// The states of one channel, and what each becomes with an output.
struct ChannelTable {
    config: ChannelConfig,
    states: Table<ChannelSummary>,
    pushes: FastMap<(u32, u32), Option<u32>>,
}

impl ChannelTable {
    fn number(&mut self, contents: &mut ChannelContents) -> u32 {
        let mut labels = Labels::default();
        contents.extents_mut().for_each(|extent| labels.note(extent));
        let len = contents.lengths().into_iter().max().unwrap_or(0);
        self.states.number_of(contents, || ChannelSummary { labels, len, deliveries: None })
    }
}

/// What the monitors say of one rank.
struct Standing {
    /// The inputs of its calls, but for its sends to other ranks.
    calls: Box<[u32]>,
    may_receive: bool,
    /// Its two lowest free requests, if it may open another.
    free: Option<[Request; 2]>,
    /// How many of its messages are outstanding, and how many it is receiving: all that its engine should be moving.
    transfers: u32,
}

struct JudgeSummary {
    ranks: Box<[Standing]>,
    /// The outstanding messages in the ordinary directions, and in the extra ones.
    messages: [u32; 2],
    labels: Labels,
    has_obligations: bool,
}

/// What the judge makes of a step.
#[derive(Clone)]
enum Judged {
    Next(u32),
    /// No correct program makes this call here.
    Illegal,
    Violated(Rc<Violation>),
}

/// One branch of a step, as a run names it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    pub rank: Rank,
    pub action: Action,
    input: u32,
    branch: u32,
}

pub(super) struct Transition {
    pub step: Step,
    /// Whether it is bound to happen: it is no new call, no fault, and nothing that MPI leaves optional.
    pub is_reliable: bool,
    pub target: Fields,
}

/// Why a search cannot go on from a state.
pub(super) enum Halt {
    Violated(Step, Violation),
    Limit(Limit),
}

/// The state space of a scope.
pub(super) struct Space<'a> {
    pub scope: &'a Scope,
    budget: &'a Budget,
    inputs: Table,
    logs: Table,
    outputs: Table,
    ranks: Vec<RankTable>,
    channels: Vec<ChannelTable>,
    judge: Judge,
    judges: Table<Rc<JudgeSummary>>,
    /// By the numbers of the judge's state and of a log.
    judged: FastMap<(u32, u32), Judged>,
    /// The inputs of the sends in each direction.
    sends: FastMap<(usize, NextSend), Rc<[u32]>>,
    out: Writer,
    /// One bit for each step of the protocols that an engine took.
    pub protocol_steps: u64,
    /// Whether a send was ever put off by [`Space::packets_max`].
    pub limited_packets: bool,
}

impl<'a> Space<'a> {
    /// The space, and its state before any rank has started. Every field of that is 0.
    pub fn new(scope: &'a Scope, setup: &Arc<Setup>, budget: &'a Budget) -> (Self, Fields) {
        let rank_table = |rank| {
            let runner = Runner::new(Rank(rank), scope, setup, budget);
            RankTable { runner, states: Table::default(), steps: FastMap::default(), branches: Vec::new() }
        };
        let mut space = Space {
            scope,
            budget,
            inputs: Table::default(),
            logs: Table::default(),
            outputs: Table::default(),
            ranks: (0..scope.ranks).map(rank_table).collect(),
            channels: Vec::new(),
            judge: Judge::new(scope.ranks),
            judges: Table::default(),
            judged: FastMap::default(),
            sends: FastMap::default(),
            out: Writer::default(),
            protocol_steps: 0,
            limited_packets: false,
        };
        for (_, stimulus) in LOCAL_STEPS {
            space.inputs.number_of(&Input::Step(stimulus), || ());
        }
        for (a, b) in scope.connected_ranks() {
            let config = ChannelConfig::new(a, b, setup, None);
            let mut channel = ChannelTable { config, states: Table::default(), pushes: FastMap::default() };
            channel.number(&mut ChannelContents::default());
            space.channels.push(channel);
        }
        space.ranks.iter_mut().for_each(|table| _ = table.store(&mut space.out));
        space.store_judge();
        let start = SmallVec::from_elem(0, space.channel_field(space.channels.len()));
        (space, start)
    }

    fn channel_field(&self, channel: usize) -> usize {
        JUDGE + 1 + self.ranks.len() + channel
    }

    fn rank_summary(&self, state: &[u32], rank: Rank) -> &RankSummary {
        self.ranks[rank.index()].states.get(state[JUDGE + 1 + rank.index()])
    }

    /// The monitors in a state.
    pub fn judge_in(&mut self, state: &[u32]) -> &mut Judge {
        self.judge.decode(&mut self.judges.read(state[JUDGE]));
        &mut self.judge
    }

    /// Whether MPI says that something must still happen in a state.
    pub fn has_obligations(&self, state: &[u32]) -> bool {
        self.judges.get(state[JUDGE]).has_obligations
    }

    /// A rank starts no send while more than this is in flight between two ranks. No built-in protocol gets there, but
    /// one whose sender need not read what comes back would otherwise have no last state.
    pub fn packets_max(&self) -> u32 {
        16 * self.scope.outstanding
    }

    /// The transition by which a rank starts, or makes a given call, and meets no fault.
    pub fn plain_call(
        &mut self,
        state: &[u32],
        rank: Rank,
        call: Option<Call<'static>>,
    ) -> Result<Transition, Halt> {
        let input = call.map_or(START, |call| self.inputs.number_of_call(call));
        let mut out = Vec::new();
        self.follow(state, Step { rank, action: Action::Advance, input, branch: 0 }, None, false, &mut out)?;
        Ok(out.swap_remove(0))
    }

    /// Replaces `out` by the transitions from a state that are not new calls.
    pub fn progress(&mut self, state: &[u32], out: &mut Vec<Transition>) -> Result<(), Halt> {
        out.clear();
        for rank in (0..self.scope.ranks).map(Rank) {
            let RankStatus { polls, parked, defers, .. } = self.rank_summary(state, rank).status;
            for (input, is_enabled) in [(RETRY, parked), (DEFERRED, defers)] {
                if is_enabled && polls != Polls::No {
                    let step = Step { rank, action: LOCAL_STEPS[input as usize].0, input, branch: 0 };
                    self.follow(state, step, None, polls == Polls::Must, out)?;
                }
            }
        }
        for channel in 0..self.channels.len() {
            let field = self.channel_field(channel);
            for &Delivery { rank, action, input, rest, taken } in &*self.deliveries(channel, state[field]) {
                let status = &self.rank_summary(state, rank).status;
                let polls = if action.needs_polling() { status.polls } else { Polls::Must };
                if polls != Polls::No && taken.is_none_or(|taken| taken == status.next_taken) {
                    let step = Step { rank, action, input, branch: 0 };
                    self.follow(state, step, Some((field, rest)), polls == Polls::Must, out)?;
                }
            }
        }
        Ok(())
    }

    /// Adds the transitions by which idle ranks make calls. A state is *at rest* if it has no reliable transition.
    pub fn calls(&mut self, state: &[u32], is_at_rest: bool, out: &mut Vec<Transition>) -> Result<(), Halt> {
        let (judge, scope) = (self.judges.get(state[JUDGE]).clone(), self.scope);
        let call = |rank, input| Step { rank, action: Action::Advance, input, branch: 0 };
        let (mut labels, mut lingering, mut is_crowded) = (judge.labels, 0, false);
        for (rank, standing) in (0..).map(Rank).zip(&judge.ranks) {
            let summary = self.rank_summary(state, rank);
            labels = labels.union(summary.labels);
            // A buffered send's transfer can outlast both its request and its receive.
            lingering += summary.transfers.saturating_sub(standing.transfers);
            if summary.purpose.is_idle() {
                standing
                    .calls
                    .iter()
                    .try_for_each(|&input| self.follow(state, call(rank, input), None, false, out))?;
            }
        }
        for (channel, table) in self.channels.iter().enumerate() {
            let summary = table.states.get(state[self.channel_field(channel)]);
            (labels, is_crowded) =
                (labels.union(summary.labels), is_crowded || summary.len > self.packets_max());
        }
        // What an engine never finishes must not keep the ranks from sending, or the search would end too soon.
        if is_at_rest && lingering > 2 * scope.outstanding {
            return Err(Halt::Limit(Limit::Queue(2 * scope.outstanding)));
        }
        let lingering = if is_at_rest { 0 } else { lingering };
        for (index, &direction) in scope.directions.iter().enumerate() {
            let (rank, most) = (direction.from, if direction.is_extra { 1 } else { scope.outstanding });
            let has_room = judge.messages[usize::from(direction.is_extra)] + lingering < most;
            let may_call = has_room && self.rank_summary(state, rank).purpose.is_idle();
            let Some([request, receive]) = judge.ranks[rank.index()].free.filter(|_| may_call) else {
                continue;
            };
            if is_crowded && !is_at_rest {
                self.limited_packets = true;
                continue;
            }
            let label = labels.free(rank, request).ok_or(Halt::Limit(Limit::Queue(Labels::COUNT)))?;
            let next = NextSend {
                request,
                receive: judge.ranks[rank.index()].may_receive.then_some(receive),
                label,
            };
            let numbered = || {
                scope
                    .sends(direction, next)
                    .into_iter()
                    .map(|call| self.inputs.number_of_call(call))
                    .collect()
            };
            let sends = self.sends.entry((index, next)).or_insert_with(numbered).clone();
            sends.iter().try_for_each(|&input| self.follow(state, call(rank, input), None, false, out))?;
        }
        Ok(())
    }

    /// Adds each branch of a step that leads to another state. `pop` is a field of a channel, with its value once the
    /// step has taken from it.
    fn follow(
        &mut self,
        state: &[u32],
        step: Step,
        pop: Option<(usize, u32)>,
        is_reliable: bool,
        out: &mut Vec<Transition>,
    ) -> Result<(), Halt> {
        let (rank, field) = (step.rank.index(), JUDGE + 1 + step.rank.index());
        let known = self.ranks[rank].steps.get(&(state[field], step.input)).cloned();
        let branches = known.unwrap_or_else(|| self.execute(step.rank, state[field], step.input));
        'branches: for (branch, index) in (0..).zip(branches) {
            let (step, mut target) = (Step { branch, ..step }, Fields::from_slice(state));
            let Branch { rank: next, log, is_optional, .. } = self.ranks[rank].branches[index as usize];
            target[field] = next;
            if let Some((field, rest)) = pop {
                target[field] = rest;
            }
            for &(channel, output) in &self.ranks[rank].branches[index as usize].outputs {
                let field = self.channel_field(channel as usize);
                let table = &mut self.channels[channel as usize];
                let Some(next) = table.push(target[field], step.rank, output, &self.outputs) else {
                    continue 'branches;
                };
                target[field] = next;
            }
            let known = self.judged.get(&(state[JUDGE], log)).cloned();
            target[JUDGE] = match known.unwrap_or_else(|| self.judge(state[JUDGE], log)) {
                Judged::Next(next) => next,
                Judged::Illegal => continue,
                Judged::Violated(violation) => return Err(Halt::Violated(step, (*violation).clone())),
            };
            if target[..] != *state {
                out.push(Transition { step, is_reliable: is_reliable && !is_optional, target });
            }
        }
        Ok(())
    }

    /// Runs the engine on each branch of a step, and remembers the results.
    #[inline(never)]
    fn execute(&mut self, rank: Rank, state: u32, input: u32) -> Range<u32> {
        let (table, decoded) = (&mut self.ranks[rank.index()], self.inputs.value(input));
        let (first, mut script) = (table.branches.len() as u32, ChoiceScript::default());
        loop {
            table.runner.decode(&mut table.states.read(state));
            let outcome = table.runner.take(&decoded, &mut script, None);
            self.protocol_steps |= outcome.steps;
            let output = |(&peer, output): (&Rank, &PeerOutput)| {
                let ends = [rank.min(peer), rank.max(peer)];
                let channel = self.channels.iter().position(|channel| channel.config.ends == ends);
                let channel = channel.expect("an engine sends only to a peer that it has traffic with");
                (channel as u32, self.outputs.number_of(&(rank, output), || ()))
            };
            let branch = Branch {
                rank: if outcome.violation.is_some() { state } else { table.store(&mut self.out) },
                log: self.logs.number(outcome.log.bytes(), || ()),
                outputs: outcome.outputs.iter().map(output).collect(),
                is_optional: outcome.is_optional,
            };
            table.branches.push(branch);
            if !script.next_branch() {
                let branches = first..table.branches.len() as u32;
                table.steps.insert((state, input), branches.clone());
                return branches;
            }
        }
    }

    /// Takes a step again, to learn what each of its parts did.
    pub fn parts(&mut self, state: &[u32], step: Step) -> Vec<Part> {
        let (table, input) = (&mut self.ranks[step.rank.index()], self.inputs.value(step.input));
        let (mut script, mut parts) = (ChoiceScript::default(), Vec::new());
        for _ in 0..=step.branch {
            parts.clear();
            table.runner.decode(&mut table.states.read(state[JUDGE + 1 + step.rank.index()]));
            table.runner.take(&input, &mut script, Some(&mut parts));
            script.next_branch();
        }
        parts
    }

    /// Shows a log to the monitors, and remembers the result.
    #[inline(never)]
    fn judge(&mut self, state: u32, log: u32) -> Judged {
        self.budget.checkpoint();
        self.judge.decode(&mut self.judges.read(state));
        let mut events = self.logs.read(log);
        let rank = events.get();
        let judged = events.each().try_for_each(|event| self.judge.observe(rank, event));
        // The monitor's violation comes first, since the monitor saw the events that made the engine stop.
        let judged = match judged.err().or_else(|| events.get()) {
            None => Judged::Next(self.store_judge()),
            Some(violation) if matches!(*violation.kind, Kind::Usage(_, Usage::ReadySendEarly { .. })) => {
                Judged::Illegal
            }
            Some(violation) => Judged::Violated(Rc::new(violation)),
        };
        self.judged.insert((state, log), judged.clone());
        judged
    }

    fn store_judge(&mut self) -> u32 {
        self.judge.job.renumber_messages();
        self.out.clear();
        self.judge.encode(&mut self.out);
        self.judges.number(self.out.bytes(), || {
            Rc::new(JudgeSummary::new(&self.judge, self.scope, &mut self.inputs))
        })
    }

    fn deliveries(&mut self, channel: usize, state: u32) -> Rc<[Delivery]> {
        let table = &mut self.channels[channel];
        if let Some(known) = &table.states.get(state).deliveries {
            return known.clone();
        }
        let (contents, config): (ChannelContents, _) = (table.states.value(state), table.config.clone());
        let delivery = |(rank, action)| {
            let mut rest = contents.clone();
            let stimulus = rest.pop(&config, rank, action).expect("the channel offered the action");
            let taken = match &stimulus {
                Stimulus::Packet { header, offer, .. } => config.matches(header).then_some(*offer),
                _ => None,
            };
            let input = self.inputs.number_of(&Input::Step(stimulus), || ());
            Delivery { rank, action, input, rest: table.number(&mut rest), taken }
        };
        let deliveries: Rc<[Delivery]> = contents.actions(&config).into_iter().map(delivery).collect();
        table.states.0[state as usize].deliveries.insert(deliveries).clone()
    }
}

impl Table {
    fn number_of_call(&mut self, call: Call<'static>) -> u32 {
        self.number_of(&Input::Call(call), || ())
    }
}

impl RankTable {
    fn store(&mut self, out: &mut Writer) -> u32 {
        out.clear();
        self.runner.encode(out);
        self.states.number(out.bytes(), || self.runner.summary())
    }
}

impl ChannelTable {
    /// The state after a rank's output; `None` if the step assumed wrongly what the link would accept.
    fn push(&mut self, state: u32, rank: Rank, output: u32, outputs: &Table) -> Option<u32> {
        if let Some(&known) = self.pushes.get(&(state, output)) {
            return known;
        }
        let (mut contents, (_, decoded)): (ChannelContents, (Rank, PeerOutput)) =
            (self.states.value(state), outputs.value(output));
        let next = contents.push(&self.config, rank, &decoded).then(|| self.number(&mut contents));
        self.pushes.insert((state, output), next);
        next
    }
}

impl JudgeSummary {
    fn new(judge: &Judge, scope: &Scope, inputs: &mut Table) -> JudgeSummary {
        let outstanding = judge.job.outstanding_messages();
        let (mut messages, mut labels) = ([0; 2], Labels::default());
        for message in &outstanding {
            if let Some(label) = message.value {
                labels.insert(message.from, label);
            }
            if let Some(direction) =
                scope.directions.iter().find(|it| (it.from, it.to) == (message.from, message.to))
            {
                messages[usize::from(direction.is_extra)] += 1;
            }
        }
        let ranks = judge.job.monitors.iter().map(|monitor| {
            let sending = outstanding.iter().filter(|message| message.from == monitor.rank()).count();
            let receiving = monitor.open_requests().filter(|open| open.stage == Stage::Receiving).count();
            let (mut free, may_receive) =
                (free_requests(monitor), scope.may_receive(&judge.job, monitor.rank()));
            Standing {
                may_receive,
                calls: scope
                    .other_calls(monitor, may_receive)
                    .into_iter()
                    .map(|call| inputs.number_of_call(call))
                    .collect(),
                free: scope
                    .may_open(monitor)
                    .then(|| std::array::from_fn(|_| free.next().expect("numbers do not run out"))),
                transfers: (sending + receiving) as u32,
            }
        });
        JudgeSummary {
            ranks: ranks.collect(),
            messages,
            labels,
            has_obligations: !judge.obligations().is_empty(),
        }
    }
}

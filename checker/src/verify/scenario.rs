//! Writes a bad run as a scenario, and as the steps by which that scenario makes the run.
//!
//! The scenario has each rank's calls in their order. An idle call is left out unless something happened in it, and a
//! test that collected a request becomes a wait.

use super::judge::Judge;
use super::rank::{Part, Purpose};
use super::report::{Flaw, Reproducer};
use super::search::{BadRun, Taken};
use super::space::Space;
use crate::check::parts::{ChoicePoint, Defect, Failure, Finding, Flow, System};
use crate::check::{self, Action, Counterexample, Move};
use crate::sim;
use rendez_model::monitor::{Monitor, Stage};
use rendez_model::{
    Call, Comm, Envelope, Event, Mode, Operation, Pattern, ProbeCall, Quorum, Rank, RecvCall, Reply, Request,
    SendCall, Source, Stop, StopKind, Workload,
};
use rendez_protocols::{Choice, Setup};
use std::collections::BTreeMap;
use std::sync::Arc;

/// One step of the scenario's run.
struct Played {
    rank: Rank,
    action: Action,
    choices: Vec<ChoicePoint>,
    /// The call that it makes, if it is an advance.
    call: Option<Call<'static>>,
    /// Whether that is an idle call, in which nothing has happened yet.
    is_needless: bool,
}

impl Played {
    fn advance(rank: Rank, call: Call<'static>) -> Played {
        Played { rank, action: Action::Advance, choices: Vec::new(), call: Some(call), is_needless: false }
    }
}

/// The run so far.
#[derive(Default)]
struct Run {
    steps: Vec<Played>,
    /// For each rank, the index of the step that made its current call, and that call's purpose.
    current: BTreeMap<Rank, (usize, Purpose)>,
}

impl Run {
    fn add(&mut self, rank: Rank, action: Action, Part { mut choices, events, purpose }: Part) {
        let entered = self.current.get(&rank).copied();
        if action != Action::Advance {
            let needs_call = action.needs_polling() || action == Action::Deferred;
            if let Some((index, _)) = entered.filter(|_| needs_call) {
                self.steps[index].is_needless = false;
            }
            return self.steps.push(Played { rank, action, choices, call: None, is_needless: false });
        }
        let collects = events.iter().any(|event| matches!(event, Event::Returned(Reply::Done(_))));
        if let Some((index, Purpose::Collecting)) = entered.filter(|_| collects)
            && let Played { call: Some(Call::Wait { blocking, .. }), is_needless, .. } =
                &mut self.steps[index]
        {
            (*blocking, *is_needless) = (true, false);
            // A test is first asked whether it overlooks everything, and a wait is not.
            if choices.first().is_some_and(|choice| choice.what == Some(Choice::Overlook)) {
                choices.remove(0);
            }
        }
        let call =
            events.into_iter().find_map(|it| if let Event::Called(call, _) = it { Some(call) } else { None });
        self.push_advance(Played { rank, action, choices, call, is_needless: purpose.is_idle() }, purpose);
    }

    /// Adds a step that makes a call. If the call before it was needless, this one is made in its place.
    fn push_advance(&mut self, mut step: Played, purpose: Purpose) {
        if let Some(&(index, _)) = self.current.get(&step.rank)
            && self.steps[index].is_needless
        {
            // The return from the call before that one moves here too, with its choices.
            step.choices.splice(..0, std::mem::take(&mut self.steps[index].choices));
        }
        self.current.insert(step.rank, (self.steps.len(), purpose));
        self.steps.push(step);
    }

    fn add_all(&mut self, space: &mut Space<'_>, steps: &[Taken]) {
        for Taken { from, step } in steps {
            let actions = [step.action].into_iter().chain(std::iter::repeat(Action::Advance));
            actions
                .zip(space.parts(from, *step))
                .for_each(|(action, part)| self.add(step.rank, action, part));
        }
    }

    /// How often one rank, at most, meets a fault.
    fn faults(&self, fault: Choice) -> u32 {
        let met = |rank: &Rank| {
            let choices = self.steps.iter().filter(|step| step.rank == *rank).flat_map(|step| &step.choices);
            choices.filter(|choice| choice.what == Some(fault) && choice.answer > 0).count() as u32
        };
        self.current.keys().map(met).max().unwrap_or(0)
    }

    /// Drops the choices that do not come up if each rank may meet a fault only so often.
    fn limit(&mut self, fault: Choice, most: u32) {
        let mut met = BTreeMap::<Rank, u32>::new();
        for step in &mut self.steps {
            let met = met.entry(step.rank).or_default();
            step.choices.retain(|choice| {
                let comes_up = choice.what != Some(fault) || *met < most;
                *met += u32::from(choice.what == Some(fault) && choice.answer > 0);
                comes_up
            });
        }
    }
}

fn moves(steps: &[Played]) -> Vec<Move> {
    let taken = steps.iter().filter(|step| !step.is_needless);
    let answers = |step: &Played| step.choices.iter().map(|choice| choice.answer).collect();
    taken.map(|step| Move { rank: step.rank, action: step.action, choices: answers(step) }).collect()
}

fn wait_for_all(requests: Vec<Request>) -> Call<'static> {
    Call::Wait { requests: requests.into(), quorum: Quorum::All, blocking: true }
}

/// The calls with which a rank would end cleanly: it receives what is left for it, cancels the receives that nothing is
/// left for, and waits for all its requests.
fn clean_ending(monitor: &Monitor) -> Vec<Call<'static>> {
    let (mut calls, mut left) = (Vec::new(), monitor.unmatched_messages().collect::<Vec<_>>());
    let mut requests: Vec<Request> = monitor.open_requests().map(|open| open.request).collect();
    for open in monitor.open_requests() {
        match open.stage {
            Stage::Claimed => calls
                .push(Call::Start(Operation::RecvClaimed { request: open.request, room: RecvCall::ENOUGH })),
            Stage::Posted(pattern) => match left.iter().position(|message| accepts(&pattern, message)) {
                Some(taken) => _ = left.remove(taken),
                None => calls.extend((!open.cancelling).then_some(Call::Cancel(open.request))),
            },
            _ => {}
        }
    }
    for (Envelope { source, comm, tag, .. }, request) in
        left.into_iter().zip(super::calls::free_requests(monitor))
    {
        let pattern = Pattern { from: Source::Rank(source), comm, tag: Some(tag) };
        calls.push(Call::Start(Operation::Recv(RecvCall {
            request,
            pattern,
            room: RecvCall::ENOUGH,
            area: None,
        })));
        requests.push(request);
    }
    calls.extend((!requests.is_empty()).then(|| wait_for_all(requests)));
    calls
}

fn accepts(pattern: &Pattern, message: &Envelope) -> bool {
    [Source::Any, Source::Rank(message.source)].contains(&pattern.from)
        && pattern.comm == message.comm
        && pattern.tag.is_none_or(|tag| tag == message.tag)
}

/// One rank's statements.
#[derive(Default)]
struct Listing {
    lines: Vec<String>,
    /// The variable that holds each request, or each message that a probe has claimed.
    variables: BTreeMap<Request, String>,
}

/// ", tag=1", or nothing for a value that is the default.
fn argument(name: &str, value: u64) -> String {
    if value == 0 { String::new() } else { format!(", {name}={value}") }
}

fn peer(rank: Option<Rank>) -> String {
    rank.map_or("null".into(), |rank| rank.to_string())
}

fn pattern_arguments(Pattern { from, comm, tag }: Pattern) -> String {
    let from = match from {
        Source::Any => "any".into(),
        Source::Null => peer(None),
        Source::Rank(rank) => peer(Some(rank)),
    };
    let tag = tag.map_or(", tag=any".into(), |tag| argument("tag", tag.0.into()));
    format!("from={from}{tag}{}", argument("comm", comm.0.into()))
}

fn send_arguments(SendCall { to, comm, tag, size, value, .. }: SendCall) -> String {
    let rest = [("tag", tag.0.into()), ("comm", comm.0.into()), ("value", value as u64)];
    format!("to={}, size={size}{}", peer(to), rest.map(|(name, value)| argument(name, value)).concat())
}

impl Listing {
    /// The start of a statement that keeps a request, or a claimed message, in a new variable.
    fn assign(&mut self, request: Request, prefix: char) -> String {
        let name = format!("{prefix}{}", self.lines.len() + 1);
        self.variables.insert(request, name.clone());
        format!("{name} = ")
    }

    fn operation(&self, operation: Operation) -> String {
        let buffer =
            |area: Option<rendez_model::Area>| area.map_or(String::new(), |it| format!(", buffer={}", it.0));
        match operation {
            Operation::Send(send) => {
                let mode = match send.mode {
                    Mode::Standard => "",
                    Mode::Synchronous => "s",
                    Mode::Buffered => "b",
                    Mode::Ready => "r",
                };
                format!("{mode}send({}{})", send_arguments(send), buffer(send.area))
            }
            Operation::Recv(receive) => {
                format!("recv({}{})", pattern_arguments(receive.pattern), buffer(receive.area))
            }
            Operation::RecvClaimed { request, .. } => format!("mrecv({})", self.variables[&request]),
            Operation::Detach(_) => "detach()".into(),
        }
    }

    fn add(&mut self, call: &Call<'_>) {
        let line = match *call {
            Call::Start(operation) => {
                let statement = self.operation(operation);
                format!("{}i{statement}", self.assign(operation.request(), 'r'))
            }
            Call::Block(operation) => self.operation(operation),
            Call::SendRecv(send, receive) => {
                format!("sendrecv({}, {})", send_arguments(send), pattern_arguments(receive.pattern))
            }
            Call::Wait { ref requests, quorum, blocking } => {
                let kind = match quorum {
                    _ if requests.len() == 1 => "",
                    Quorum::All => "all",
                    Quorum::Any => "any",
                    Quorum::Some => "some",
                };
                let listed: Vec<&str> = requests.iter().map(|request| &*self.variables[request]).collect();
                format!("{}{kind}({})", if blocking { "wait" } else { "test" }, listed.join(", "))
            }
            Call::Probe(ProbeCall { pattern, blocking, claim }) => {
                let assignment = claim.map_or(String::new(), |claim| self.assign(claim, 'm'));
                let (immediate, matched) = (if blocking { "" } else { "i" }, claim.map_or("", |_| "m"));
                format!("{assignment}{immediate}{matched}probe({})", pattern_arguments(pattern))
            }
            Call::Cancel(request) => format!("cancel({})", self.variables[&request]),
            Call::Attach(bytes) => format!("attach({bytes})"),
            Call::Overtaking { comm: Comm(comm), allow } => format!("overtaking(comm={comm}, allow={allow})"),
            Call::Unmap(area) => format!("unmap({})", area.0),
            Call::Finish => return,
            _ => unreachable!("a search makes no other call"),
        };
        self.lines.push(line);
    }
}

impl Reproducer {
    pub(super) fn new(space: &mut Space<'_>, BadRun { prefix, cycle, last, flaw }: BadRun) -> Reproducer {
        let (mut run, scope) = (Run::default(), space.scope);
        run.add_all(space, &prefix);
        let ranks = (0..scope.ranks).map(Rank);
        let last_calls: Vec<_> = match (&flaw, prefix.last()) {
            (Flaw::Step(_), Some(Taken { from, step })) => {
                let events = space.parts(from, *step).into_iter().flat_map(|part| part.events);
                events
                    .filter(|event| matches!(event, Event::Called(..)))
                    .map(|event| (step.rank, event))
                    .collect()
            }
            _ => Vec::new(),
        };
        let judge: &mut Judge = space.judge_in(&last);
        // The ending must know of an operation that the failing step started, and is not judged.
        last_calls.into_iter().for_each(|(rank, event)| _ = judge.observe(rank, event));
        let mut endings: Vec<_> = judge.job.monitors.iter().map(clean_ending).collect();
        if !matches!(flaw, Flaw::Step(_)) {
            // Each idle rank waits for what MPI owes it. The others finish, which keeps them making progress.
            let obligations = judge.obligations();
            for rank in ranks.clone() {
                endings[rank.index()].clear();
                let own = obligations.iter().filter(|obligation| obligation.rank == rank);
                let owed: Vec<Request> = own.filter_map(|obligation| obligation.request).collect();
                if run.current.get(&rank).is_some_and(|(_, purpose)| purpose.is_idle()) {
                    let call = if owed.is_empty() { Call::Finish } else { wait_for_all(owed) };
                    run.push_advance(Played::advance(rank, call), Purpose::Asked);
                }
            }
        }
        let prefix_len = run.steps.len();
        run.add_all(space, &cycle);

        let mut profile = scope.profile.clone();
        (profile.faults.link_full, profile.faults.failed_registration) =
            (run.faults(Choice::LinkFull), run.faults(Choice::Registration));
        run.limit(Choice::LinkFull, profile.faults.link_full);
        run.limit(Choice::Registration, profile.faults.failed_registration);

        let process = |rank: Rank| {
            let mut listing = Listing::default();
            let own = run.steps.iter().filter(|step| step.rank == rank && !step.is_needless);
            own.filter_map(|step| step.call.as_ref())
                .chain(&endings[rank.index()])
                .for_each(|call| listing.add(call));
            let program: String = listing.lines.iter().map(|line| format!("{line}\n")).collect();
            format!("[[process]]\nranks = \"{rank}\"\nprogram = \"\"\"\n{program}\"\"\"\n")
        };
        let processes = ranks.map(process).collect::<Vec<_>>().join("\n");
        let (prefix, cycle) = run.steps.split_at(prefix_len);
        Reproducer { processes, profile, prefix: moves(prefix), cycle: moves(cycle), flaw }
    }

    /// Makes the run again with the scenario itself, on ranks that are never stored, and describes it. `scenario` is
    /// [`Reproducer::processes`], and `setup` has [`Reproducer::profile`].
    ///
    /// It is an error if the run does not end as the search said, which means that a stored state left something out.
    pub fn confirm(&self, scenario: &impl Workload, setup: &Arc<Setup>) -> Result<Counterexample, Stop> {
        let mut steps = self.prefix.iter().chain(&self.cycle).cloned();
        let again = sim::repeat(scenario, setup, None, false, &mut steps, &mut ())?;
        let defect = match (&self.flaw, again.verdict) {
            (Flaw::Step(found), Some(sim::Verdict::Violated(violation)))
                if violation.property == found.property =>
            {
                Some(Defect::Step(Failure::Violation(violation)))
            }
            (Flaw::Stuck, Some(sim::Verdict::Violated(violation))) => match *violation.kind {
                rendez_model::finding::Kind::Deadlock { ranks, .. } => Some(Defect::Stuck(ranks)),
                _ => None,
            },
            (Flaw::Livelock, None) => {
                let flow = |step: &Move| Some(Flow { rank: step.rank, peer: step.action.peer()? });
                Some(Defect::Livelock(self.cycle.iter().filter_map(flow).collect()))
            }
            _ => None,
        };
        let defect = defect.filter(|_| again.refused.is_none()).ok_or_else(|| Stop {
            kind: StopKind::Error,
            site: Default::default(),
            reason:
                "the search found a violation that its run does not repeat; a protocol or a policy probably \
                depends on something that its `State` leaves out"
                    .to_string()
                    .into(),
        })?;
        let options = check::Options::default();
        let finding = Finding { prefix: self.prefix.clone(), cycle: self.cycle.clone(), defect };
        finding.explain(System::new(scenario, setup, &options))
    }
}

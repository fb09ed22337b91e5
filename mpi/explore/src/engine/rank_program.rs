//! One rank as a [`Program`]: each query becomes a call, and its reply becomes the answer.

use super::threads::{Next, Rules, Threads};
use super::{EngineJob, Given, JobState, Processes, Purpose};
use crate::Found;
use crate::ranks::{
    Digester, Entry, Halt, LoopEnd, Position, ROUNDS_FOLLOWED, Response, Segment, Step, StepOptions,
};
use crate::semantics::{
    blocks_taken, collective_call, compare_types, forbidden_overlap, key_of, own_violation, stop_of,
};
use rendez_control::{Answer, Query};
use rendez_model::finding::Kind;
use rendez_model::{
    Call, Done, Execution, Mode, Operation, Program, Rank, Reader, Reply, Request, SendCall, Site, State,
    Stop, StopKind, Violation, Writer,
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

/// What reading the clock costs, at least. A rank that does nothing else is charged this share of the time
/// that it has waited, so that a long timeout takes few readings.
const CLOCK_NS: u64 = 30;
const CLOCK_SHARE: u64 = 100;

/// In a simulation, a polling loop has snapshots taken for so many polls, and is cut short after so many.
const POLLS_COMPARED: u32 = 64;
const POLLS_SIMULATED: u32 = 10_000;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct UnusedSpace {
    bytes: u64,
    /// What a message takes beyond its size.
    overhead: u32,
}

/// How far the current query has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
enum Stage {
    /// The rank has not started.
    #[default]
    Unstarted,
    /// The time before it has yet to pass.
    Due,
    /// Its call has yet to be made.
    Timed,
    /// Its call has been made.
    Called,
    /// It has ended a thread's turn, and the threads go on until one has to run its code.
    AmongThreads,
}

/// The plain part of a [`RankProgram`]'s state.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Variables {
    stage: Stage,
    /// The attached space that is left if none is ever used twice. It is `None` once that has run out, and where the
    /// engine counts the space.
    unused_space: Option<UnusedSpace>,
    is_finalized: bool,
    /// In a search, how many polls in a row have failed in a loop whose memory does not repeat.
    counted_misses: u32,
    /// Once a loop is taken to repeat: the position at which its round starts, and how many of its polls have failed.
    round: Option<(Position, usize)>,
}

/// One rank of an [`EngineJob`].
pub struct RankProgram {
    job: EngineJob,
    rank: Rank,
    /// The rank's queries from its last answer on, the current one of those, and where the rank is after the last.
    segment: Arc<Segment>,
    next: usize,
    position: Position,
    /// The query that started each open receive or collective.
    expecting: BTreeMap<Request, Arc<Entry>>,
    variables: Variables,
    threads: Threads,
    /// The sources' values for each collective that the next reply returns.
    results: BTreeMap<Request, Vec<i64>>,
    /// Its number among the programs made for this rank, until it is moved by [`State::decode`].
    serial: Option<u64>,
    /// How many polls in a row have failed.
    misses: u32,
    now_ns: u64,
    /// The time that has passed before queries that are no calls.
    owed_ns: u64,
    /// When it last did anything but poll or read the clock.
    busy_ns: u64,
}

impl Processes {
    /// The value that stands for what a call gives. It is never 0, which is the value of an empty message.
    fn give(&mut self, entry: &Arc<Entry>, takers: usize, remembers: bool) -> i64 {
        let fresh = self.next_value;
        let value = if remembers { *self.values.entry(entry.digest()).or_insert(fresh) } else { fresh };
        if value == fresh && (remembers || takers > 0) {
            self.given.insert(value, Given { entry: entry.clone(), takers });
        }
        self.next_value += i64::from(value == fresh);
        value
    }

    fn take(&mut self, value: i64, remembers: bool) -> Option<Arc<Entry>> {
        let given = self.given.get_mut(&value)?;
        given.takers = given.takers.saturating_sub(1);
        if remembers || given.takers > 0 {
            Some(given.entry.clone())
        } else {
            self.given.remove(&value).map(|it| it.entry)
        }
    }
}

impl RankProgram {
    pub(super) fn new(job: EngineJob, rank: Rank, serial: u64) -> RankProgram {
        let (segment, next, position, expecting, variables, results, misses, now_ns, owed_ns, busy_ns) =
            Default::default();
        RankProgram {
            job,
            rank,
            segment,
            next,
            position,
            expecting,
            variables,
            threads: Threads::default(),
            results,
            serial: Some(serial),
            misses,
            now_ns,
            owed_ns,
            busy_ns,
        }
    }

    fn remembers(&self) -> bool {
        self.job.options.purpose != Purpose::SingleRuns
    }

    fn site(&self) -> Site {
        let at = self.segment.entries.get(self.next).map(|entry| entry.at).unwrap_or_default();
        let at = if self.variables.stage == Stage::AmongThreads { self.threads.at } else { at };
        self.job.compiled.shared.sites().site(at)
    }

    fn halted(&self, halt: Halt, state: &mut JobState) -> Stop {
        let reason = self.job.compiled.describe_halt(&halt).into();
        state.halt.get_or_insert(halt);
        Stop { kind: StopKind::Incomplete, site: self.site(), reason }
    }

    /// Notes a finding that the rank could go on past, and fails if the run is to stop at it.
    fn raise(&self, violation: Violation, is_warning: bool, state: &mut JobState) -> Result<(), Stop> {
        if let Kind::Stopped { property, reason, .. } = &*violation.kind
            && self.job.options.stops_at_violations
            && !is_warning
            && !(self.job.is_hidden)(&violation)
        {
            let site = violation.notes.first().and_then(|note| note.site).unwrap_or_else(|| self.site());
            let stop = Stop { kind: StopKind::Violation(*property), site, reason: reason.clone() };
            state.stopped_at = Some(violation);
            return Err(stop);
        }
        if state.known.insert(Digester::of(&(key_of(&violation), is_warning))) {
            state.found.push(Found { violation, is_warning, story: Vec::new() });
        }
        Ok(())
    }

    /// Takes a buffered send from the unused space, and says whether it is the first that does not fit there.
    fn exhausts_space(&mut self, size: u64) -> bool {
        let Some(space) = self.variables.unused_space else { return false };
        let left = space.bytes.checked_sub(size + u64::from(space.overhead));
        self.variables.unused_space = left.map(|bytes| UnusedSpace { bytes, ..space });
        left.is_none()
    }

    /// The engine's call for one of the library's, if it has one.
    fn engine_call(&mut self, entry: &Arc<Entry>, state: &mut JobState) -> Option<Call<'static>> {
        let (mut call, remembers) = (entry.call()?.clone(), self.remembers());
        for operation in call.operations() {
            match operation {
                Operation::Recv(_) | Operation::RecvClaimed { .. } => {
                    _ = self.expecting.insert(operation.request(), entry.clone())
                }
                Operation::Send(SendCall { mode: Mode::Buffered, to: Some(_), size, .. }) => {
                    state.reuses_space |= self.exhausts_space(size)
                }
                Operation::Send(_) | Operation::Detach(_) => {}
            }
        }
        let processes = state.processes.as_mut().expect("a rank that makes a call has started");
        match &mut call {
            Call::Start(Operation::Send(send))
            | Call::Block(Operation::Send(send))
            | Call::SendRecv(send, _) => {
                send.value =
                    if send.size == 0 || send.to.is_none() { 0 } else { processes.give(entry, 1, remembers) };
            }
            Call::Collective(call) => {
                let (call, is_search) = (call.to_mut(), self.job.options.purpose == Purpose::Search);
                let (collective, place) = (&call.collective, call.collective.members.place_of(self.rank)?);
                let neighbours = collective.neighbours.iter().flat_map(|ends| &ends.destinations);
                let takers = neighbours.filter(|edge| collective.inputs.len(edge.block) > 0).count()
                    + collective
                        .destinations(place)
                        .map(|to| collective.given_to(place, to).count())
                        .sum::<usize>();
                call.value = processes.give(entry, takers, remembers);
                call.execution = if is_search { Execution::OneStep } else { Execution::ScheduleWithSources };
                self.expecting.insert(call.request, entry.clone());
            }
            // A limit makes every match matter to a search, so the engine hears of none that cannot be reached.
            &mut Call::AttachAnew { bytes, overhead } if !self.job.options.limits_space => {
                self.variables.unused_space = Some(UnusedSpace { bytes, overhead });
                return None;
            }
            _ => {}
        }
        Some(call)
    }

    /// The time that passes before the current query, if that is to be a call of its own.
    fn time_before(&mut self, entry: &Entry) -> Option<u64> {
        let computed_ns = (entry.computed_ns as f64 * self.job.options.compute_scale.unwrap_or(0.0)) as u64;
        self.owed_ns = self.owed_ns.saturating_add(entry.slept_ns).saturating_add(computed_ns);
        // Sleeping and computing are no spinning, so they make no reading of the clock take longer.
        self.busy_ns = self.busy_ns.saturating_add(entry.slept_ns).saturating_add(computed_ns);
        match entry.query {
            Query::Clock => {
                self.owed_ns += CLOCK_NS.max(self.now_ns.saturating_sub(self.busy_ns) / CLOCK_SHARE)
            }
            Query::Free(_) | Query::Flush | Query::Switch | Query::Finalize => return None,
            _ if entry.query.is_poll() => {}
            _ => self.busy_ns = self.now_ns,
        }
        self.now_ns = self.now_ns.saturating_add(self.owed_ns);
        Some(std::mem::take(&mut self.owed_ns)).filter(|&ns| ns > 0)
    }

    /// The call for the current query, if it has one.
    fn make(&mut self, entry: &Arc<Entry>, state: &mut JobState) -> Result<Option<Call<'static>>, Stop> {
        state.course.add(self.rank, entry);
        for finding in &entry.findings {
            self.raise(
                own_violation(&self.job.compiled.shared, self.rank, finding),
                finding.is_warning,
                state,
            )?;
        }
        match &entry.query {
            Query::Finalize => self.variables.is_finalized = true,
            Query::Exit(0) if self.variables.is_finalized => return Ok(Some(Call::Finish)),
            query if query.is_last() => {
                return Err(match stop_of(query) {
                    (StopKind::Incomplete, why) => self.halted(
                        Halt::Unfollowable { rank: self.rank, why: why.to_string(), at: entry.at },
                        state,
                    ),
                    (kind, reason) => Stop { kind, site: self.site(), reason },
                });
            }
            _ => {}
        }
        Ok(self.engine_call(entry, state))
    }

    /// The answer to the current query, whose call has had this reply.
    fn answer(&mut self, entry: &Entry, reply: &Reply<'_>, state: &mut JobState) -> Result<Response, Stop> {
        let (mut done, mut payloads, remembers) = match reply {
            _ if entry.query == Query::Clock => return Ok(Answer::Time(self.now_ns).into()),
            Reply::Found(Some(message)) => return Ok(Answer::Found(*message).into()),
            Reply::Chosen(number) => return Ok(Answer::Chosen(*number).into()),
            Reply::Done(done) => (done.to_vec(), Vec::new(), self.remembers()),
            _ => return Ok(Response::default()),
        };
        for Done { request, status, .. } in &mut done {
            let (value, processes) =
                (std::mem::take(&mut status.value), state.processes.as_mut().expect("the rank has started"));
            let Some(started) = self.expecting.remove(request) else { continue };
            if let Some(values) = self.results.remove(request) {
                let sources = values
                    .into_iter()
                    .map(|value| processes.take(value, remembers).expect("a source has given its blocks"));
                let (sources, collective): (Vec<_>, _) =
                    (sources.collect(), &collective_call(&started).collective);
                let place =
                    collective.members.place_of(self.rank).expect("a rank is a member of its own collective");
                payloads.extend(blocks_taken(collective, place, |index, _| &sources[index]));
            } else if let Some(message) = status.message {
                let send = processes.take(value, remembers);
                payloads.push(send.as_ref().map(|send| send.payloads[0].clone()).unwrap_or_default());
                if let Some((is_warning, violation)) =
                    send.as_ref().and_then(|send| compare_types(self.rank, &started, message.source, send))
                {
                    self.raise(violation(&self.job.compiled.shared), is_warning, state)?;
                }
            }
        }
        Ok(Response { payloads, ..Answer::Done(done).into() })
    }

    /// Moves to the next poll of a loop that is taken to repeat, and says whether the failed poll is in one.
    fn stay_in_loop(&mut self, entry: &Arc<Entry>, state: &mut JobState) -> Result<bool, Halt> {
        let (is_search, shared) = (self.job.options.purpose == Purpose::Search, &self.job.compiled.shared);
        let simulated = shared.options.max_polls.unwrap_or(POLLS_SIMULATED);
        if !is_search && self.misses < simulated {
            return Ok(false);
        }
        let (start, failed) = self.variables.round.clone().unwrap_or((self.position.clone(), 0));
        let ranks = &mut state.processes.as_mut().expect("the rank has started").ranks;
        let Some(polling) = ranks.polling(self.rank, &start, entry)? else { return Ok(false) };
        let rounds = if is_search { shared.options.max_polls.unwrap_or(ROUNDS_FOLLOWED) } else { simulated };
        let is_cut = polling.is_entered
            && (!is_search
                || self.variables.counted_misses >= rounds.saturating_mul(polling.polls.len() as u32));
        if polling.end != LoopEnd::Never && polling.repeats || is_cut && !polling.repeats {
            state.counting_loops.insert((entry.at, self.rank), (rounds, polling.end.clone()));
        }
        if polling.repeats || !is_cut {
            self.variables.counted_misses += u32::from(is_search && !polling.repeats);
            return Ok(false);
        }
        let failed = (failed + 1) % polling.polls.len();
        let (position, poll) = polling.polls[failed].clone();
        (self.segment, self.next, self.position) =
            (Arc::new(Segment { entries: vec![poll], ..Segment::default() }), 0, position);
        self.variables.round = Some((start, failed));
        Ok(true)
    }

    /// Gives the rank's code an answer.
    fn run(
        &mut self,
        entry: Option<&Arc<Entry>>,
        response: Response,
        state: &mut JobState,
    ) -> Result<(), Halt> {
        let failed_poll =
            entry.filter(|entry| entry.query.is_poll() && response.resumption.answer == Answer::Nothing);
        self.misses = if failed_poll.is_some() { self.misses.saturating_add(1) } else { 0 };
        match failed_poll {
            Some(poll) if self.stay_in_loop(poll, state)? => return Ok(()),
            Some(_) => {}
            None => (self.variables.counted_misses, self.variables.round) = (0, None),
        }
        if state.processes.is_none() {
            let mut processes = self.job.start_processes()?;
            state.first_steps = processes.ranks.start_all()?.into_iter().map(Some).collect();
            state.processes = Some(processes);
        }
        let ranks = &mut state.processes.as_mut().expect("they have just been started").ranks;
        let merges = self.job.options.merges && self.job.compiled.shared.options.merge;
        let options =
            StepOptions { captures: merges || (2..POLLS_COMPARED).contains(&self.misses), tries_all: false };
        let Step { segment, to } = match state.first_steps[self.rank.index()].take() {
            Some(step) => step,
            None => {
                ranks.step_all(vec![(self.rank, (&self.position, Arc::new(response), options))])?.remove(0)
            }
        };
        if self.serial == state.instances.get(&self.rank).copied() && !segment.output.is_empty() {
            state.output.push((self.rank, segment.output.clone()));
        }
        self.position = if self.job.options.purpose == Purpose::Search && segment.last().query.is_poll() {
            ranks.identify_all(vec![(self.rank, &to)])?.remove(0)
        } else {
            to
        };
        (self.segment, self.next) = (segment, 0);
        if !self.remembers() && self.misses == 0 {
            ranks.forget_history(self.rank, &mut self.position);
        }
        Ok(())
    }

    /// Takes in a query with which a thread's turn has ended.
    fn end_turn(&mut self, entry: &Arc<Entry>, state: &mut JobState) -> Result<(), Stop> {
        let shared = &self.job.compiled.shared;
        let overlap =
            self.threads.entries().find_map(|other| forbidden_overlap(shared, self.rank, entry, other));
        if let Some(violation) = overlap.filter(|_| entry.query != Query::Switch)
            && let Kind::Stopped { property, reason, .. } = *violation.kind.clone()
        {
            state.stopped_at = Some(violation);
            return Err(Stop { kind: StopKind::Violation(property), site: self.site(), reason });
        }
        self.threads.end_turn(entry);
        if entry.query == Query::Switch { self.make(entry, state).map(drop) } else { Ok(()) }
    }

    /// The next call of the rank's threads. There is none if one of them has run its code instead.
    fn next_thread_call(
        &mut self,
        mut reply: &Reply<'_>,
        state: &mut JobState,
    ) -> Result<Option<Call<'static>>, Stop> {
        let is_timed = self.job.options.purpose != Purpose::Search;
        let rounds = self.job.compiled.shared.options.max_polls;
        let rules = Rules {
            is_timed,
            idle_turns_max: rounds.unwrap_or(if is_timed { POLLS_SIMULATED } else { ROUNDS_FOLLOWED }),
        };
        loop {
            for at in self.threads.held_up(rules) {
                state.counting_loops.insert((at, self.rank), (rules.idle_turns_max, LoopEnd::Unknown));
            }
            match self.threads.next(reply, rules) {
                // Not every schedule has a clock that would say that the time has passed.
                Next::Call(Call::Compute(ns)) => {
                    self.set_clock(self.now_ns.saturating_add(ns));
                    return Ok(Some(Call::Compute(ns)));
                }
                Next::Call(call) => return Ok(Some(call)),
                Next::Begin(thread, entry) => {
                    let call = self.make(&entry, state)?;
                    self.threads.begin(thread, entry, call);
                }
                Next::End(thread, entry) => {
                    let response = self.answer(&entry, reply, state)?;
                    self.threads.answer(thread, entry, response);
                }
                Next::Run(response) => {
                    return self
                        .run(None, response, state)
                        .map(|()| None)
                        .map_err(|halt| self.halted(halt, state));
                }
                Next::Stuck => {
                    let why = "has no thread that can go on: each waits for another, outside MPI".into();
                    return Err(
                        self.halted(Halt::Unfollowable { rank: self.rank, why, at: self.threads.at }, state)
                    );
                }
            }
            reply = &Reply::None;
        }
    }

    fn next_call(&mut self, mut reply: &Reply<'_>, state: &mut JobState) -> Result<Call<'static>, Stop> {
        loop {
            let Some(entry) = self.segment.entries.get(self.next).cloned() else {
                self.run(None, Response::default(), state).map_err(|halt| self.halted(halt, state))?;
                self.variables.stage = Stage::Due;
                continue;
            };
            let (call, stage) = match self.variables.stage {
                Stage::Unstarted | Stage::Due => (self.time_before(&entry).map(Call::Compute), Stage::Timed),
                // The thread that reads the clock keeps its turn.
                Stage::Timed
                    if entry.turn.is_some() && !entry.query.is_last() && entry.query != Query::Clock =>
                {
                    self.end_turn(&entry, state)?;
                    (None, Stage::AmongThreads)
                }
                Stage::AmongThreads => match self.next_thread_call(reply, state)? {
                    None => (None, Stage::Due),
                    call => (call, Stage::AmongThreads),
                },
                Stage::Timed => (self.make(&entry, state)?, Stage::Called),
                Stage::Called if self.next + 1 < self.segment.entries.len() => {
                    self.next += 1;
                    (None, Stage::Due)
                }
                Stage::Called => {
                    let mut response = self.answer(&entry, reply, state)?;
                    response.resumption.thread =
                        entry.turn.as_ref().map(|turn| turn.thread).unwrap_or_default();
                    self.run(Some(&entry), response, state).map_err(|halt| self.halted(halt, state))?;
                    (None, Stage::Due)
                }
            };
            (self.variables.stage, reply) = (stage, &Reply::None);
            if let Some(call) = call {
                return Ok(call);
            }
        }
    }
}

impl Program for RankProgram {
    fn resume(&mut self, reply: &Reply<'_>) -> Result<(Call<'_>, Site), Stop> {
        let job = self.job.clone();
        let call = self.next_call(reply, &mut job.state())?;
        Ok((call, self.site()))
    }

    /// The library itself chooses only the order of `MPI_Startall`.
    fn describe_choice(&self, index: u32, _: u32) -> rendez_model::Chosen {
        match self.threads.chosen(index) {
            Some(thread) => rendez_model::Chosen::Described(format!("let its thread {} go on", thread.0)),
            None => rendez_model::Chosen::StartOrder { ahead_of: index },
        }
    }

    fn set_results(&mut self, request: Request, values: &[i64]) {
        self.results.insert(request, values.to_vec());
    }

    fn set_clock(&mut self, now_ns: u64) {
        self.threads.pass_time(now_ns.saturating_sub(self.now_ns));
        self.now_ns = self.now_ns.max(now_ns);
    }
}

impl State for RankProgram {
    /// Queries are written as their digests.
    fn encode(&self, out: &mut Writer) {
        let place = Digester::of(&(&self.segment.entries[self.next..], &self.position));
        let expecting: Vec<(Request, u128)> =
            self.expecting.iter().map(|(request, entry)| (*request, entry.digest())).collect();
        let threads = self.job.compiled.shared.options.schedules_threads.then(|| Digester::of(&self.threads));
        if let Some(processes) = self.job.state().processes.as_mut().filter(|_| self.remembers()) {
            processes.threads.extend(threads.map(|digest| (digest, self.threads.clone())));
            processes
                .segments
                .entry(place)
                .or_insert_with(|| (self.segment.clone(), self.next, self.position.clone()));
            processes.entries.extend(self.expecting.values().map(|entry| (entry.digest(), entry.clone())));
        }
        out.put(&(place, expecting, &self.variables, threads));
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        let (place, expecting, variables, threads): (u128, Vec<(Request, u128)>, Variables, Option<u128>) =
            from.get();
        let state = self.job.state();
        let processes = state.processes.as_ref().filter(|_| variables.stage != Stage::Unstarted);
        (self.segment, self.next, self.position) =
            processes.map(|it| it.segments[&place].clone()).unwrap_or_default();
        self.threads =
            processes.zip(threads).map(|(it, digest)| it.threads[&digest].clone()).unwrap_or_default();
        let entry = |(request, digest)| Some((request, processes?.entries[&digest].clone()));
        (self.expecting, self.variables, self.serial) =
            (expecting.into_iter().filter_map(entry).collect(), variables, None);
    }
}

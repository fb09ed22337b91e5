//! The cheapest reduction: one run on live ranks, in time that grows only with its steps, and with no state stored.
//!
//! If a program has no wildcard, test or the like, each rank's calls depend only on the messages that it gets, and each
//! receive has one possible message. Then one run in which nothing optional happens decides every run, since buffering
//! can only let more happen. The run is given up at the first step that breaks this argument or offers a choice, and if
//! it seems endless. [`Strategy::SingleRun`](crate::check::reductions::plan::Strategy::SingleRun) makes the same argument
//! over stored states, where it can follow a program's own choices and close cycles.

use super::finding::Defect;
use crate::check::report::{Action, Move};
use crate::check::states::effect::{Effect, Failure, StepFlags};
use crate::check::states::live_job::LiveJob;
use crate::check::states::system::System;
use rendez_model::{Call, Comm, Event, Operation, Outcome, Rank, State, Writer};
use rendez_protocols::Polls;
use std::collections::VecDeque;

/// A run that is still going after so many steps is left to the search, which runs out of memory if nothing else ends it.
const STEPS_MAX: u64 = 1 << 25;

/// So is one in which this many messages are unmatched, since the search can name the queue that grows.
const BACKLOG_MAX: i64 = 500_000;

/// A job is small if its run has at most so many steps, and no rank has more than so many requests and unexpected
/// messages at once. The states of a search multiply with those.
const SMALL_STEPS_MAX: u64 = 256;
const SMALL_OPEN_MAX: usize = 4;

const STEPS_BETWEEN_REPORTS: u64 = 4096;

/// How a single run ended.
pub(crate) enum RunEnd {
    /// Every run ends well, with this outcome.
    Holds(Outcome),
    Fails(Defect),
    /// The program needs a search.
    Undecided,
}

/// The result of [`single_run`].
pub(crate) struct SingleRun {
    pub end: RunEnd,
    pub steps: u64,
    /// Whether the job is small enough to search in a moment without trusting the engine.
    pub is_small: bool,
    /// One bit for each protocol step that the engine took.
    pub protocol_steps: u64,
}

/// Makes the run, which is the same each time. Its steps are added to `moves`, and `report` is told their count now and then.
pub(crate) fn single_run(
    system: System<'_>,
    moves: Option<&mut Vec<Move>>,
    report: &mut dyn FnMut(u64),
) -> SingleRun {
    let ranks = system.setup.ranks() as usize;
    let mut run = Scheduler {
        system,
        live: LiveJob::new(system),
        runnable: system.ranks().collect(),
        is_runnable: vec![true; ranks],
        inboxes: vec![VecDeque::new(); ranks],
        collective_entered: false,
        repetition: Repetition::new(ranks),
        steps: 0,
        is_small: true,
        protocol_steps: 0,
        moves,
        report,
    };
    let end = run.run_to_rest().err().unwrap_or_else(|| run.judge_rest());
    SingleRun { end, steps: run.steps, is_small: run.is_small, protocol_steps: run.protocol_steps }
}

/// Gives the ranks turns, round robin. In a turn a rank handles all that has reached it, and then makes one call.
struct Scheduler<'a, 'm, 'r> {
    system: System<'a>,
    live: LiveJob<'a>,
    /// The ranks that may have a step.
    runnable: VecDeque<Rank>,
    /// By rank: whether it is among them.
    is_runnable: Vec<bool>,
    /// By rank: the peers whose channels may have something for it.
    inboxes: Vec<VecDeque<Rank>>,
    /// Whether a rank has entered a collective since every rank last had a turn.
    collective_entered: bool,
    repetition: Repetition,
    steps: u64,
    is_small: bool,
    protocol_steps: u64,
    moves: Option<&'m mut Vec<Move>>,
    report: &'r mut dyn FnMut(u64),
}

impl Scheduler<'_, '_, '_> {
    /// Takes reliable steps until none is left.
    fn run_to_rest(&mut self) -> Result<(), RunEnd> {
        loop {
            while let Some(rank) = self.runnable.pop_front() {
                self.is_runnable[rank.index()] = false;
                self.take_turn(rank)?;
            }
            if !std::mem::take(&mut self.collective_entered) {
                return Ok(());
            }
            self.system.ranks().for_each(|rank| self.wake(rank));
        }
    }

    fn wake(&mut self, rank: Rank) {
        if !std::mem::replace(&mut self.is_runnable[rank.index()], true) {
            self.runnable.push_back(rank);
        }
    }

    fn take_turn(&mut self, rank: Rank) -> Result<(), RunEnd> {
        // A rank that does not poll is between two calls, and so has a step in any case.
        while self.live.ranks[rank.index()].node.process.engine.polls() != Polls::No {
            if self.live.ranks[rank.index()].has_deferred_match() {
                self.take(rank, Action::Deferred)?;
                continue;
            }
            let Some(&peer) = self.inboxes[rank.index()].front() else { break };
            match self.live.arrival(rank, peer) {
                Some(action) => self.take(rank, action)?,
                None => _ = self.inboxes[rank.index()].pop_front(),
            }
        }
        if self.live.ranks[rank.index()].node.process.engine.ready() {
            self.take(rank, Action::Advance)?;
            self.repetition.note_call(rank, &self.live.ranks[rank.index()].node.process.program);
            return Ok(());
        }
        let exits = self.live.certain_collective_exits(rank);
        exits.into_iter().try_for_each(|request| self.take(rank, Action::Collective { request }))
    }

    /// Takes one step, after which its rank, and every peer that it dealt with, gets another turn.
    fn take(&mut self, rank: Rank, action: Action) -> Result<(), RunEnd> {
        let (step, mut effect, mut error) =
            (Move { rank, action, choices: Vec::new() }, Effect::default(), None);
        // A step that comes to a choice fails here, since the move has no answer for it.
        let played = self.live.play(&step, |played| {
            error.clone_from(&played.summary.error);
            for event in played.events {
                self.repetition.note_event(event);
                if let Event::Called(call, _) = event {
                    effect.note_call(call, played.monitor);
                    self.collective_entered |= matches!(call, Call::Collective(_));
                }
            }
        });
        let outbox = &self.live.ranks[rank.index()].outbox;
        let flags = effect.flags | StepFlags::of_protocol_steps(outbox.steps);
        self.steps += 1;
        if self.is_small {
            let queues = self.live.ranks[rank.index()].node.process.engine.queues();
            self.is_small =
                self.steps <= SMALL_STEPS_MAX && queues.requests + queues.unexpected <= SMALL_OPEN_MAX;
        }
        self.protocol_steps |= outbox.steps;
        if let Some(moves) = &mut self.moves {
            moves.push(step);
        }

        let failure = self.live.violation.take().map(Failure::Violation).or(error.map(Failure::Error));
        if played.is_err() || flags.intersects(StepFlags::BEYOND_SINGLE_RUN) {
            return Err(RunEnd::Undecided);
        } else if let Some(failure) = failure {
            return Err(RunEnd::Fails(Defect::Step(failure)));
        } else if self.steps >= self.system.options.max_states.unwrap_or(STEPS_MAX)
            || self.repetition.seems_endless(self.steps)
        {
            return Err(RunEnd::Undecided);
        }
        for index in 0..outbox.link_ops.len() {
            let peer = self.live.ranks[rank.index()].outbox.link_ops[index].0.peer;
            for (at, from) in [(rank, peer), (peer, rank)] {
                if self.inboxes[at.index()].back() != Some(&from) {
                    self.inboxes[at.index()].push_back(from);
                }
            }
            self.wake(peer);
        }
        self.wake(rank);
        if self.steps.is_multiple_of(STEPS_BETWEEN_REPORTS) {
            (self.report)(self.steps);
        }
        Ok(())
    }

    /// Judges a job that has no reliable step left.
    fn judge_rest(&self) -> RunEnd {
        let engine = |rank: Rank| &self.live.ranks[rank.index()].node.process.engine;
        let stuck: Vec<Rank> = self.system.ranks().filter(|&rank| !engine(rank).finished()).collect();
        // No link that this reduction applies to refuses anything, so there has been no retry.
        if self.system.ranks().any(|rank| engine(rank).has_parked()) {
            RunEnd::Undecided
        } else if stuck.is_empty() {
            let job = &self.live.job;
            job.conclude().map_or_else(
                |violation| RunEnd::Fails(Defect::End(violation)),
                |()| RunEnd::Holds(job.outcome()),
            )
        } else {
            RunEnd::Fails(Defect::Stuck(stuck))
        }
    }
}

/// Guesses whether a run is endless. A wrong guess costs time, and never a verdict.
///
/// As in Brent's method, the run is cut into periods that double in length. It seems endless if in one period every rank
/// that makes a call comes back to the state of its first, and the unmatched messages do not become fewer.
struct Repetition {
    period_end: u64,
    /// How many more bytes may be encoded in this period, so that large programs are compared less often.
    bytes_left: usize,
    /// By rank.
    programs: Vec<Seen>,
    /// The messages that have been sent and not matched, now and when the period began.
    backlog: i64,
    backlog_before: i64,
    scratch: Writer,
}

/// What a rank's program has done in this period.
#[derive(Clone)]
enum Seen {
    NoCall,
    /// It has not come back to this state, its first.
    MovingOn(Vec<u8>),
    Repeated,
}

impl Repetition {
    const FIRST_PERIOD_STEPS: u64 = 64;
    const BYTES_PER_STEP: usize = 2;

    fn new(ranks: usize) -> Repetition {
        Repetition {
            period_end: Repetition::FIRST_PERIOD_STEPS,
            bytes_left: 0,
            programs: vec![Seen::NoCall; ranks],
            backlog: 0,
            backlog_before: 0,
            scratch: Writer::default(),
        }
    }

    fn note_event(&mut self, event: &Event<'_>) {
        match event {
            Event::Called(
                Call::Start(Operation::Send(send))
                | Call::Block(Operation::Send(send))
                | Call::SendRecv(send, _),
                _,
            ) => self.backlog += i64::from(send.to.is_some()),
            Event::Matched(_, message) if message.comm <= Comm::MAX => self.backlog -= 1,
            _ => {}
        }
    }

    fn note_call(&mut self, rank: Rank, program: &impl State) {
        let seen = &mut self.programs[rank.index()];
        self.scratch.clear();
        if self.bytes_left > 0 && !matches!(seen, Seen::Repeated) {
            program.encode(&mut self.scratch);
            self.bytes_left = self.bytes_left.saturating_sub(self.scratch.bytes().len());
        }
        match seen {
            Seen::NoCall => *seen = Seen::MovingOn(self.scratch.bytes().to_vec()),
            Seen::MovingOn(first) if !first.is_empty() && first == self.scratch.bytes() => {
                *seen = Seen::Repeated
            }
            _ => {}
        }
    }

    /// Is asked after each step.
    fn seems_endless(&mut self, steps: u64) -> bool {
        if steps < self.period_end {
            return self.backlog > BACKLOG_MAX;
        }
        let any = |wanted: fn(&Seen) -> bool| self.programs.iter().any(wanted);
        let repeats =
            any(|seen| matches!(seen, Seen::Repeated)) && !any(|seen| matches!(seen, Seen::MovingOn(_)));
        self.programs.fill(Seen::NoCall);
        (self.period_end, self.bytes_left) = (2 * steps, steps as usize * Repetition::BYTES_PER_STEP);
        // A cycle may be cut at any point, so up to a message for each rank is no trend.
        let shrinks = std::mem::replace(&mut self.backlog_before, self.backlog)
            > self.backlog + self.programs.len() as i64;
        repeats && !shrinks
    }
}

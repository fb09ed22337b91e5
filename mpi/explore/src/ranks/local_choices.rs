//! Settles a rank's local choices within the rank, by the subset construction.
//!
//! A local choice is the order in which the program is given requests that are all complete, or a test that overlooks
//! one. Every answer is tried. As long as all lead to the same calls with the same bytes, no other rank can tell them
//! apart, so the job has one state, in which this rank is in any of a *set* of states. Most of those soon become equal.

use super::history::{Edge, History, StateId};
use super::messages::{Digester, Response, Segment};
use super::{Halt, polling};
use rendez_control::{Answer, Capture, Poll, Query};
use smallvec::SmallVec;
use std::collections::HashSet;
use std::sync::Arc;

/// The most states that a rank can be in at once. Each runs all of the rank's code.
const STATES_MAX: usize = 8;

/// The most answers that are tried between two calls that other ranks can notice.
const ANSWERS_MAX: usize = 4096;

/// The most tests in a row that may overlook a request while the rank's memory does not repeat.
const FAILED_POLLS_MAX: usize = 32;

/// How often the states may be of different epochs. Each such step repeats the rank from its start.
const STEPS_ACROSS_EPOCHS_MAX: u32 = 4;

/// The states that a rank can be in. The first is the one in which every local choice had its first answer.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub(crate) struct Position(pub(super) SmallVec<[StateId; 2]>);

impl Default for Position {
    fn default() -> Position {
        Position([StateId::UNSTARTED].into_iter().collect())
    }
}

impl Position {
    pub fn is_single(&self) -> bool {
        self.0.len() == 1
    }
}

/// What a rank does after an answer, whatever its local choices.
#[derive(Clone)]
pub(crate) struct Step {
    pub segment: Arc<Segment>,
    pub to: Position,
}

/// How a step is taken.
#[derive(Clone, Copy, Default)]
pub(crate) struct StepOptions {
    /// Whether the state that it leads to gets a snapshot.
    pub captures: bool,
    /// Whether every answer of a local choice is tried, and not only the first.
    pub tries_all: bool,
}

/// An answer that has yet to be tried, and what the rank did on the way to its state.
struct Untried {
    from: StateId,
    response: Arc<Response>,
    before: Arc<Segment>,
    /// The tests in a row that have found nothing, with this answer.
    failed_polls: Vec<Poll>,
}

fn visible(segment: &Segment) -> u128 {
    Digester::of(&(&segment.entries, &segment.output))
}

/// One segment followed by another, without the local choice that the second may end in.
fn joined(first: &Segment, second: &Segment) -> Segment {
    let mut both = first.clone();
    let is_visible = |entry: &&Arc<super::Entry>| !matches!(entry.query, Query::LocalChoice { .. });
    both.entries.extend(second.entries.iter().filter(is_visible).cloned());
    both.output.extend(&second.output);
    both.accesses.extend(second.accesses.iter().cloned());
    both.is_timed |= second.is_timed;
    both
}

/// Adds to a segment what an equal one knows beside its calls.
fn absorb(segment: &mut Segment, other: &Segment) {
    for (entry, other) in segment.entries.iter_mut().zip(&other.entries) {
        if entry.withheld != other.withheld || !other.findings.is_empty() {
            let entry = Arc::make_mut(entry);
            let withheld: Vec<_> =
                other.withheld.iter().filter(|request| !entry.withheld.contains(request)).collect();
            entry.withheld.extend(withheld);
            entry.findings.extend(other.findings.iter().cloned());
        }
    }
    segment.accesses.extend(other.accesses.iter().cloned());
    segment.is_timed |= other.is_timed;
}

impl History {
    /// Gives the rank an answer. It fails with [`Halt::LocalChoiceShows`] if other ranks could tell its local choices
    /// apart, if there are too many, or if it abandons a request that one has left.
    pub async fn step(
        &mut self,
        from: &Position,
        response: Arc<Response>,
        options: StepOptions,
    ) -> Result<Step, Halt> {
        self.thin_out_snapshots(&from.0);
        let step = self.try_local_choices(from, response, options).await?;
        // Threads cannot be scheduled in several states at once, nor choose among requests.
        let last = step.segment.last();
        let starts_threads = last.turn.is_some() && !(step.to.is_single() && last.withheld.is_empty());
        match starts_threads || step.segment.entries.iter().any(|entry| entry.abandons_withheld()) {
            true => Err(Halt::LocalChoiceShows { rank: self.rank(), only_at_this_rank: false }),
            false => Ok(step),
        }
    }

    async fn try_local_choices(
        &mut self,
        from: &Position,
        response: Arc<Response>,
        options: StepOptions,
    ) -> Result<Step, Halt> {
        let from = if options.tries_all { &from.0[..] } else { &from.0[..1] };
        let mut capture = match options {
            StepOptions { captures: true, .. } => Capture::Always,
            StepOptions { tries_all: true, .. } if from.len() > 1 => Capture::Always,
            StepOptions { tries_all: true, .. } => Capture::AtLocalChoice,
            _ => Capture::Never,
        };
        let mut first = Some(self.follow(from[0], response.clone(), capture).await?);
        if let Some(Edge { segment, to }) = first.take_if(|edge| {
            from.len() == 1 && !matches!(edge.segment.last().query, Query::LocalChoice { .. })
        }) {
            return Ok(Step { segment, to: Position([to].into_iter().collect()) });
        }
        if options.tries_all {
            capture = Capture::Always;
        }
        let start = |&from| Untried {
            from,
            response: response.clone(),
            before: Arc::default(),
            failed_polls: Vec::new(),
        };
        let mut untried: Vec<Untried> = from.iter().rev().map(start).collect();
        let (mut chosen_at, mut findings, mut tried) = (HashSet::new(), Vec::new(), 0);
        let (mut ends, mut natural) = (SmallVec::<[StateId; 2]>::new(), None::<(u128, Segment)>);
        let shows = Halt::LocalChoiceShows { rank: self.rank(), only_at_this_rank: false };
        while let Some(Untried { from, response, before, failed_polls }) = untried.pop() {
            let lets_time_pass = matches!(response.resumption.answer, Answer::FailPolls { .. });
            let Edge { segment, to } = match first.take() {
                Some(edge) => edge,
                None => self.follow(from, response, capture).await?,
            };
            // A loop that gives up may have had several timeouts, and a test can succeed after each.
            let is_polling = matches!(segment.last().query, Query::StillPolling { .. });
            if lets_time_pass && !is_polling && !segment.is_ended_by_watchdog() {
                let response = Arc::new(Answer::TimeOut.into());
                untried.push(Untried { from, response, before: before.clone(), failed_polls: Vec::new() });
            }
            let whole = joined(&before, &segment);
            match segment.last().query {
                Query::LocalChoice { count, polls } => {
                    findings.extend(segment.last().findings.iter().cloned());
                    let (count, before) = (if options.tries_all { count } else { 1 }, Arc::new(whole));
                    let next = |answer: Answer, failed_polls| Untried {
                        from: to,
                        response: Arc::new(answer.into()),
                        before: before.clone(),
                        failed_polls,
                    };
                    let poll = segment.last().as_poll();
                    if options.tries_all && !chosen_at.insert((to, visible(&before))) {
                        // The clock stands still in a polling loop, so a timeout shows only if it is made to leap.
                        if polls && failed_polls.contains(&poll) && before.is_timed {
                            untried.push(next(polling::until_timeout(failed_polls), Vec::new()));
                        }
                        continue;
                    }
                    tried += count as usize;
                    let are_too_many = tried > ANSWERS_MAX || failed_polls.len() > FAILED_POLLS_MAX;
                    if options.tries_all && (are_too_many || self.epoch_of(to).is_none()) {
                        return Err(shows);
                    }
                    let answers = (0..count).rev().map(|chosen| {
                        let fails_poll = polls && chosen > 0 && chosen + 1 == count;
                        next(
                            Answer::Chosen(chosen),
                            if fails_poll { [&failed_polls[..], &[poll]].concat() } else { Vec::new() },
                        )
                    });
                    untried.extend(answers);
                }
                Query::StillPolling { failed_all: true } if natural.is_some() => {}
                _ if natural.is_some() && segment.is_ended_by_watchdog() => {}
                _ => {
                    match &mut natural {
                        None => natural = Some((visible(&whole), whole)),
                        Some((digest, natural)) if *digest == visible(&whole) => absorb(natural, &whole),
                        Some(_) => return Err(shows),
                    }
                    if ends.is_empty() || !(ends.contains(&to) || segment.last().query.is_last()) {
                        ends.push(to);
                    }
                }
            }
        }
        chosen_at.into_iter().for_each(|(state, _)| self.release_snapshot(state));
        let Some((_, mut segment)) = natural.filter(|_| ends.len() <= STATES_MAX) else { return Err(shows) };
        self.steps_across_epochs +=
            u32::from(ends.iter().any(|&end| self.epoch_of(end) != self.epoch_of(ends[0])));
        if self.steps_across_epochs > STEPS_ACROSS_EPOCHS_MAX {
            return Err(Halt::LocalChoiceShows { rank: self.rank(), only_at_this_rank: true });
        }
        if !findings.is_empty() {
            Arc::make_mut(&mut segment.entries[0]).findings.extend(findings);
        }
        Ok(Step { segment: Arc::new(segment), to: Position(ends) })
    }

    /// The same position, by the numbers that stand for its states. One that the process is still in gets a snapshot.
    pub async fn identify(&mut self, position: &Position) -> Result<Position, Halt> {
        let mut states = SmallVec::new();
        for &state in &position.0 {
            let state = self.examine(state).await?;
            states.extend(Some(state).filter(|state| !states.contains(state)));
        }
        Ok(Position(states))
    }

    /// Forgets all that led to a position, and all else.
    pub fn forget_history(&mut self, position: &mut Position) {
        position.0.iter_mut().for_each(|state| *state = self.resolve(*state));
        self.forget_all_but(&position.0);
    }
}

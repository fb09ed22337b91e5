//! One search: breadth first through every state, and then a check that each can come to rest.
//!
//! A state is *at rest* if it has no reliable transition, so that nothing more need happen until a program makes a
//! call. Progress is two conditions: no state at rest has an obligation left, and from every state some reliable
//! transitions lead to one at rest.

use super::report::Flaw;
use super::space::{Fields, Halt, Space, Step, Transition};
use crate::budget::Budget;
use crate::check::Limit;
use indexmap::IndexSet;
use rendez_model::Rank;

/// The watcher is told after so many states.
const STATES_PER_REPORT: usize = 1 << 12;

/// A step, and the state that it is taken from.
pub(super) struct Taken {
    pub from: Fields,
    pub step: Step,
}

/// A run from the start of the job that ends badly.
pub(super) struct BadRun {
    pub prefix: Vec<Taken>,
    /// The steps that then repeat for ever, if any.
    pub cycle: Vec<Taken>,
    /// The last state in which nothing has been violated.
    pub last: Fields,
    pub flaw: Flaw,
}

/// Why a search ended before its space did.
pub(super) enum End {
    Found(BadRun),
    Limit(Limit),
}

/// How far a search has come since it last said so.
pub(super) struct Advance {
    pub states: u64,
    pub frontier: u64,
    pub depth: u64,
}

pub(super) struct Search<'a> {
    pub space: Space<'a>,
    budget: &'a Budget,
    /// The steps that lead to state 0: each rank's start, and the filling of queues.
    preamble: Vec<Taken>,
    /// In the order of discovery.
    pub states: IndexSet<Fields, foldhash::fast::FixedState>,
    /// For each state, the one from which it was first reached.
    parents: Vec<u32>,
    /// The targets of each expanded state's reliable transitions, end to end; and where each state's begin.
    reliable: Vec<u32>,
    reliable_starts: Vec<usize>,
    pub transitions: u64,
}

impl<'a> Search<'a> {
    pub fn new(space: Space<'a>, budget: &'a Budget) -> Self {
        Search {
            space,
            budget,
            preamble: Vec::new(),
            states: IndexSet::default(),
            parents: vec![0],
            reliable: Vec::new(),
            reliable_starts: vec![0],
            transitions: 0,
        }
    }

    /// Searches from the state in which no rank has started. `watch` may end the search with a limit.
    pub fn run(
        &mut self,
        unstarted: Fields,
        max_states: Option<u64>,
        mut watch: impl FnMut(Advance) -> Result<(), Limit>,
    ) -> Result<(), End> {
        let first = self.prepare(unstarted)?;
        self.states.insert(first);
        let max_states = max_states.unwrap_or(u64::MAX).min(u32::MAX.into());
        let (mut next, mut depth, mut level_end) = (Vec::new(), 0, 1);
        for number in 0.. {
            let Some(state) = self.states.get_index(number).cloned() else { break };
            if number == level_end {
                (depth, level_end) = (depth + 1, self.states.len());
            }
            if number % STATES_PER_REPORT == 0 {
                self.budget.checkpoint();
                let frontier = (self.states.len() - number) as u64;
                watch(Advance { states: number.min(STATES_PER_REPORT) as u64, frontier, depth })
                    .map_err(End::Limit)?;
            }
            let is_at_rest =
                self.expand(&state, &mut next).map_err(|halt| self.halted(Some(number), &state, halt))?;
            if is_at_rest && self.space.has_obligations(&state) {
                let prefix = self.run_to(Some(number));
                return Err(End::Found(BadRun { prefix, cycle: Vec::new(), last: state, flaw: Flaw::Stuck }));
            }
            self.transitions += next.len() as u64;
            for Transition { is_reliable, target, .. } in next.drain(..) {
                let (target, is_new) = self.states.insert_full(target);
                self.parents.extend(is_new.then_some(number as u32));
                self.reliable.extend(is_reliable.then_some(target as u32));
            }
            self.reliable_starts.push(self.reliable.len());
            if self.states.len() as u64 > max_states {
                return Err(End::Limit(Limit::States(max_states)));
            }
        }
        self.first_restless().map_or(Ok(()), |state| Err(End::Found(self.livelock(state))))
    }

    /// Starts each rank and fills the queues, and returns the state after that.
    fn prepare(&mut self, mut state: Fields) -> Result<Fields, End> {
        let scope = self.space.scope;
        let starts = (0..scope.ranks).map(|rank| (Rank(rank), None));
        let mut next = Vec::new();
        for (rank, call) in
            starts.chain(scope.filling_calls().into_iter().map(|(rank, call)| (rank, Some(call))))
        {
            let call =
                self.space.plain_call(&state, rank, call).map_err(|halt| self.halted(None, &state, halt))?;
            let mut transition = Some(call);
            // If the links do not come to rest here, the search goes on from where they are, and finds out why.
            for _ in 0..self.space.packets_max() {
                let Some(Transition { step, target, .. }) = transition else { break };
                self.preamble.push(Taken { from: std::mem::replace(&mut state, target), step });
                self.space.progress(&state, &mut next).map_err(|halt| self.halted(None, &state, halt))?;
                transition = next.drain(..).find(|transition| transition.is_reliable);
            }
        }
        Ok(state)
    }

    /// Replaces `next` by every transition from a state, and says whether the state is at rest.
    fn expand(&mut self, state: &[u32], next: &mut Vec<Transition>) -> Result<bool, Halt> {
        self.space.progress(state, next)?;
        let is_at_rest = !next.iter().any(|transition| transition.is_reliable);
        self.space.calls(state, is_at_rest, next).map(|()| is_at_rest)
    }

    /// The end of a search that halts in a state, which has this number unless it is in the preamble.
    fn halted(&mut self, number: Option<usize>, state: &Fields, halt: Halt) -> End {
        match halt {
            Halt::Limit(limit) => End::Limit(limit),
            Halt::Violated(step, violation) => {
                let mut prefix = self.run_to(number);
                prefix.push(Taken { from: state.clone(), step });
                End::Found(BadRun {
                    prefix,
                    cycle: Vec::new(),
                    last: state.clone(),
                    flaw: Flaw::Step(violation),
                })
            }
        }
    }

    /// A shortest run to a state, or else the preamble.
    fn run_to(&mut self, state: Option<usize>) -> Vec<Taken> {
        let parent = |&state: &usize| (state != 0).then(|| self.parents[state] as usize);
        let mut states: Vec<usize> = std::iter::successors(state, parent).collect();
        states.reverse();
        let mut run = std::mem::take(&mut self.preamble);
        run.extend(self.steps_through(&states));
        run
    }

    /// The steps between consecutive states, which have been expanded before. They are reliable where they can be.
    fn steps_through(&mut self, states: &[usize]) -> Vec<Taken> {
        let mut next = Vec::new();
        let step = |pair: &[usize]| {
            let from = self.states[pair[0]].clone();
            assert!(self.expand(&from, &mut next).is_ok(), "the state was expanded before");
            let leading = next.iter().filter(|transition| transition.target == self.states[pair[1]]);
            let transition = leading.min_by_key(|transition| !transition.is_reliable);
            Taken { from, step: transition.expect("the transition was taken before").step }
        };
        states.windows(2).map(step).collect()
    }

    fn reliable_targets(&self, state: usize) -> &[u32] {
        &self.reliable[self.reliable_starts[state]..self.reliable_starts[state + 1]]
    }

    /// The first state from which no reliable transitions lead to rest.
    fn first_restless(&self) -> Option<usize> {
        let mut can_rest = vec![false; self.states.len()];
        // Most transitions lead to later states, so going backwards settles most states in the first round.
        let mut undecided: Vec<usize> = (0..self.states.len()).rev().collect();
        loop {
            self.budget.checkpoint();
            let before = undecided.len();
            undecided.retain(|&state| {
                let targets = self.reliable_targets(state);
                can_rest[state] =
                    targets.is_empty() || targets.iter().any(|&target| can_rest[target as usize]);
                !can_rest[state]
            });
            if undecided.len() == before {
                return undecided.pop();
            }
        }
    }

    /// The run to a state that cannot come to rest, and on from there until a state repeats.
    fn livelock(&mut self, state: usize) -> BadRun {
        let mut walk = IndexSet::<usize>::from([state]);
        let repeated = loop {
            let latest = *walk.last().expect("the walk has a start");
            if let (place, false) = walk.insert_full(self.reliable_targets(latest)[0] as usize) {
                break place;
            }
        };
        let walk: Vec<usize> = walk.iter().copied().chain([walk[repeated]]).collect();
        let mut prefix = self.run_to(Some(state));
        prefix.extend(self.steps_through(&walk[..=repeated]));
        let cycle = self.steps_through(&walk[repeated..]);
        BadRun { prefix, cycle, last: self.states[walk[repeated]].clone(), flaw: Flaw::Livelock }
    }
}

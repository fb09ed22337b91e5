//! Breadth-first search of the state space.

use super::ample::Ample;
use super::budget::Budget;
use super::dive::Aim;
use super::finding::{Finding, Path, Wrong};
use super::space::{Offer, Space, Successors, changed, field};
use super::store::Store;
use super::trial::BRANCHES_MAX;
use super::{Limit, Progress};
use rendez_model::{Note, Outcome, Property, Rank, Violation, Workload};
use std::collections::BTreeMap;

/// How many states are expanded before their successors are looked up together.
const CHUNK: u32 = 32;

/// A search dives when it has this many states or bytes, and again at every fourfold growth.
const DIVE_STATES: u64 = 200_000;
const DIVE_BYTES: u64 = 128 << 20;

/// Why a pass ended early.
#[derive(Debug)]
pub(super) enum Ending {
    Found(Box<Finding>),
    Limit(Limit),
    /// The reduction rested on something that has turned out to be false.
    Again,
}

impl From<Finding> for Ending {
    fn from(finding: Finding) -> Ending {
        Ending::Found(Box::new(finding))
    }
}

/// What one pass has covered.
pub(super) struct Pass {
    pub store: Store,
    /// The states before this one have been expanded.
    pub expanded: u32,
    transitions: u64,
    depth: u64,
    /// The first state that is deeper.
    deeper: u32,
    /// Whether some transition led to a state that is no newer. There is no cycle without one.
    returns: bool,
    /// Whether some steps were left out.
    pub reduced: bool,
    /// If steps were left out before the reduction last learnt something: how many states there were then.
    stale_at: Option<u32>,
    /// By what factor the thresholds of the next dive have grown.
    dives: u64,
    /// Each with the first state that has it.
    pub outcomes: BTreeMap<Outcome, u32>,
}

impl Pass {
    fn new() -> Pass {
        let (expanded, transitions, depth, returns, reduced, stale_at, outcomes) = Default::default();
        let store = Store::new();
        Pass {
            store,
            expanded,
            transitions,
            depth,
            deeper: 1,
            returns,
            reduced,
            stale_at,
            dives: 1,
            outcomes,
        }
    }
}

pub(super) struct Search<'a, W: Workload> {
    pub space: Space<'a, W>,
    pub pass: Pass,
    pub budget: Budget<'a>,
    ample: Option<Ample>,
    fields: Vec<u32>,
    offers: Vec<Offer>,
    next: Successors,
}

impl<'a, W: Workload> Search<'a, W> {
    pub fn new(space: Space<'a, W>) -> Self {
        let (budget, ample) = (Budget::new(space.options), Ample::new(&space));
        let (fields, offers, next) = Default::default();
        Search { space, pass: Pass::new(), budget, ample, fields, offers, next }
    }

    /// Searches until there is a verdict. The error is never [`Ending::Again`].
    pub fn run(&mut self) -> Result<(), Ending> {
        loop {
            let ending = self.explore();
            if let Err(Ending::Again) = ending {
                self.pass = Pass::new();
                continue;
            }
            // What is found in part of the space is real, and worth a look if there is time for one.
            let partial = matches!(ending, Err(Ending::Limit(Limit::Queue(_) | Limit::States(_))));
            if (ending.is_ok() || partial) && !self.pass.reduced && self.may_cycle() {
                self.judge_cycles()?;
            }
            return if matches!(ending, Err(Ending::Found(_))) {
                ending
            } else {
                self.judge_race().and(ending)
            };
        }
    }

    fn may_cycle(&self) -> bool {
        self.pass.returns && self.space.can_repeat()
    }

    fn explore(&mut self) -> Result<(), Ending> {
        while self.pass.expanded < self.pass.store.len() {
            self.take_stock()?;
            let pass = &mut self.pass;
            if pass.expanded == pass.deeper {
                (pass.depth, pass.deeper) = (pass.depth + 1, pass.store.len());
            }
            let end = pass.deeper.min(pass.expanded + CHUNK);
            (pass.expanded..end).try_for_each(|state| self.expand(state))?;
            let Pass { store, returns, expanded, .. } = &mut self.pass;
            store.commit(|parent, state| *returns |= state <= parent);
            *expanded = end;
        }
        self.check_branches()?;
        match self.pass.reduced {
            true if self.space.ready_sends || self.may_cycle() => self.without_reduction(),
            true if self.pass.stale_at.is_some() => Err(Ending::Again),
            _ => Ok(()),
        }
    }

    fn without_reduction(&mut self) -> Result<(), Ending> {
        self.ample = None;
        Err(Ending::Again)
    }

    #[inline]
    fn expand(&mut self, state: u32) -> Result<(), Ending> {
        let Search { space, pass, ample, fields, offers, next, .. } = self;
        fields.resize(space.fields(), 0);
        pass.store.load(state, fields);
        offers.clear();
        space.offers(fields, offers);
        if let Some(ample) = ample {
            if ample.learn(space) && pass.reduced {
                pass.stale_at = Some(pass.store.len());
            }
            pass.reduced |= ample.expand(space, fields, offers, next);
        } else {
            next.clear();
            offers.iter().for_each(|offer| space.take(fields, offer, next));
        }
        pass.transitions += next.transitions.len() as u64;
        next.transitions
            .iter()
            .for_each(|transition| pass.store.stage(state, fields, next.changes(transition)));
        if next.failure.is_some() || !next.moves() { self.judge(state) } else { Ok(()) }
    }

    /// Judges the state just expanded, which fails or is at rest.
    #[cold]
    fn judge(&mut self, state: u32) -> Result<(), Ending> {
        let (last, wrong) = match self.next.failure.take() {
            Some((transition, failure)) => (Some((self.fields.clone(), transition)), Wrong::Step(failure)),
            None => match self.space.at_rest(&self.fields) {
                Err(wrong) => (None, wrong),
                Ok(outcome) => {
                    self.pass.outcomes.entry(outcome).or_insert(state);
                    return if self.space.options.outcomes { Ok(()) } else { self.judge_race() };
                }
            },
        };
        let prefix = self.path_to(state).into_iter().chain(last).collect();
        Err(Finding { prefix, cycle: Path::new(), wrong }.into())
    }

    fn judge_race(&mut self) -> Result<(), Ending> {
        let mut outcomes =
            self.pass.outcomes.iter().filter(|_| self.space.workload.properties().deterministic);
        let Some(((one, _), (other, &state))) = outcomes.next().zip(outcomes.next()) else { return Ok(()) };
        let list = |sources: &[Rank]| match sources {
            [] => "nobody".to_owned(),
            _ => sources.iter().map(Rank::to_string).collect::<Vec<_>>().join(", "),
        };
        let differing = self.space.ranks().zip(one.iter().zip(other)).filter(|(_, (a, b))| a != b);
        let note = |(rank, (a, b)): (Rank, (&Vec<Rank>, &Vec<Rank>))| Note {
            rank,
            site: None,
            text: format!("receives from {} in this run, and from {} in another", list(b), list(a)),
        };
        let summary = "the program can finish in more than one way".into();
        let wrong = Wrong::Whole(Violation {
            property: Property::Race,
            summary,
            notes: differing.map(note).collect(),
        });
        Err(Finding { prefix: self.path_to(state), cycle: Path::new(), wrong }.into())
    }

    pub fn progress(&self) -> Progress {
        let Pass { store, expanded, transitions, depth, outcomes, .. } = &self.pass;
        let outcome =
            |(first, _): (&Outcome, _)| first.iter().map(|sources| 48 + 4 * sources.len()).sum::<usize>();
        let outcomes = outcomes.len() * outcomes.first_key_value().map_or(0, outcome);
        Progress {
            states: store.len().into(),
            transitions: *transitions,
            frontier: (store.len() - expanded).into(),
            depth: *depth,
            bytes: (store.bytes() + self.space.bytes() + outcomes) as u64,
            elapsed: self.budget.elapsed(),
        }
    }

    fn check_branches(&self) -> Result<(), Ending> {
        let overflowed = self.space.locals.iter().any(|local| local.overflowed);
        if overflowed { Err(Ending::Limit(Limit::Branches(BRANCHES_MAX))) } else { Ok(()) }
    }

    /// Decides whether to go on.
    fn take_stock(&mut self) -> Result<(), Ending> {
        let progress = self.progress();
        self.budget.spend(&progress).map_err(Ending::Limit)?;
        self.check_branches()?;
        if progress.states > self.budget.states_max() {
            return Err(Ending::Limit(Limit::States(self.budget.states_max())));
        }
        // Starting again only once the learning has died down keeps the wasted passes short.
        if self.pass.stale_at.is_some_and(|states| progress.states > 2 * u64::from(states) + 1000) {
            return Err(Ending::Again);
        }
        if progress.states < DIVE_STATES * self.pass.dives && progress.bytes < DIVE_BYTES * self.pass.dives {
            return Ok(());
        }
        self.pass.dives *= 4;
        if let Some(finding) = self.space.dive(Aim::Finish).or_else(|| self.space.dive(Aim::Grow)) {
            return Err(finding.into());
        }
        match (self.space.overgrown(), self.pass.reduced) {
            // The reduction may have let one rank run on for ever, and ignored the others.
            (true, true) => self.without_reduction(),
            (true, false) => Err(Ending::Limit(Limit::Queue(self.space.options.max_queue))),
            (false, _) => Ok(()),
        }
    }

    pub fn fields_of(&self, state: u32) -> Vec<u32> {
        let mut fields = vec![0; self.space.fields()];
        self.pass.store.load(state, &mut fields);
        fields
    }

    /// The way by which the search first reached a state. Only parents are stored; the steps are found again.
    pub fn path_to(&mut self, mut state: u32) -> Path {
        let (mut path, mut next) = (Path::new(), Successors::default());
        while state != 0 {
            let parent = self.pass.store.parent(state);
            let (from, to) = (self.fields_of(parent), self.fields_of(state));
            self.space.expand(&from, &mut next);
            let arrives =
                |changes| (0..).zip(changed(&from, changes)).all(|(at, value)| field(&to, at) == value);
            let transition = next.transitions.iter().find(|transition| arrives(next.changes(transition)));
            let transition = transition.expect("a state's parent leads to it").clone();
            path.push((from, transition));
            state = parent;
        }
        path.reverse();
        path
    }
}

//! The rules under which a job runs, and what it reports as it does.

use crate::ranks::{Course, Digester, Shared};
use rendez_control::agent::{RankFinding, StackId};
use rendez_control::{Environment, Poison};
use rendez_model::finding::Kind;
use rendez_model::{Comm, Event, Note, Rank, Site, Violation};
use std::collections::{BTreeSet, HashSet};
use std::hash::Hash;
use std::sync::Arc;

/// Which standard sends complete before their receives start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Buffering {
    /// Any may.
    #[default]
    Any,
    /// None does.
    None,
    /// All do, and no member stays in a collective longer than it must.
    All,
}

/// What a search has learnt about the program. Each is costly to allow for, so a search starts with none, and starts
/// again whenever it meets one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Learnt {
    /// The calls whose results are no local choice: at every rank, or at one.
    pub global_choices: BTreeSet<(StackId, Option<Rank>)>,
    /// The calls whose operations may be cancelled once they could have matched.
    pub cancellable: BTreeSet<StackId>,
    /// Whether ranks use the same files.
    pub shares_files: bool,
    /// The calls after which a rank may race with another on a file.
    pub racing: BTreeSet<StackId>,
    /// Whether it makes ready sends, frees sends or uses attached space twice, which only happens-before can judge.
    pub needs_clocks: bool,
    /// Whether the ranks' states from before the first branch are needed again.
    pub needs_history: bool,
    /// Whether it may loop through choices that have only one alternative.
    pub loops_through_choices: bool,
    /// In a job with threads, the ranks that receive or probe with any tag, and in which communicators.
    pub takes_any_tag: BTreeSet<(Rank, Comm)>,
}

impl Learnt {
    /// A library's test is reached by many call stacks, and starting again for each would take the search's whole time.
    const GLOBAL_SITES_MAX: usize = 8;

    /// Whether the result of a rank's call is a choice of the whole job. It is where ranks share files, since trying a
    /// second answer could not undo what the first has written.
    pub fn is_global_choice(&self, at: StackId, rank: Rank) -> bool {
        self.shares_files
            || self
                .global_choices
                .iter()
                .filter(|(_, whose)| whose.is_none())
                .nth(Learnt::GLOBAL_SITES_MAX)
                .is_some()
            || [None, Some(rank)].iter().any(|&whose| self.global_choices.contains(&(at, whose)))
    }
}

/// A violation or a warning of the current run.
#[derive(Clone, Debug)]
pub(crate) struct Raised {
    pub violation: Violation,
    pub is_warning: bool,
    /// Whether the run cannot go on past it.
    pub ends_run: bool,
    /// Equal for the same finding in any run.
    pub key: u128,
}

pub(crate) struct Context {
    pub shared: Arc<Shared>,
    pub buffering: Buffering,
    pub keeps_outcomes: bool,
    pub learnt: Learnt,
    /// Set when `learnt` grows. The runs so far may then have missed something.
    pub has_learnt: bool,
    /// The findings that the caller has yet to take.
    pub raised: Vec<Raised>,
    /// The keys of all that have been raised.
    pub known: HashSet<u128>,
    /// While it is set, nothing is raised.
    pub is_quiet: bool,
    /// The choices that have turned out to have a rival, by their [origins](super::rivals::Watch::origin).
    pub rivals: Vec<Option<u32>>,
    /// Why a rank could not be followed to its end, and where it was.
    pub unfollowed: Option<(String, StackId)>,
    /// The run's events, if they are wanted.
    pub events: Option<Vec<(Rank, Event<'static>)>>,
    /// How many calls have been made, in all runs.
    pub calls: u64,
    /// Those of the natural run, while that is being made.
    pub course: Option<Course>,
    /// What the ranks poison.
    pub poison: Option<Poison>,
    /// How the run settles its freedoms, among them the order of each rank's threads.
    pub environment: Environment,
}

impl Context {
    pub fn new(shared: &Arc<Shared>, buffering: Buffering, keeps_outcomes: bool, learnt: Learnt) -> Context {
        Context {
            shared: shared.clone(),
            buffering,
            keeps_outcomes,
            learnt,
            has_learnt: false,
            raised: Vec::new(),
            known: HashSet::new(),
            is_quiet: false,
            rivals: Vec::new(),
            unfollowed: None,
            events: None,
            calls: 0,
            course: None,
            poison: None,
            environment: Environment::default(),
        }
    }

    /// Changes what has been learnt.
    pub fn learn(&mut self, change: impl FnOnce(&mut Learnt)) {
        let before = self.learnt.clone();
        change(&mut self.learnt);
        self.has_learnt |= self.learnt != before;
    }

    pub fn site(&self, at: StackId) -> Option<Site> {
        self.shared.site(at)
    }

    fn add(
        &mut self,
        key: &impl Hash,
        [is_warning, ends_run]: [bool; 2],
        make: impl FnOnce(&Shared) -> Violation,
    ) {
        let key = Digester::of(key);
        if !self.is_quiet && self.known.insert(key) {
            self.raised.push(Raised { violation: make(&self.shared), is_warning, ends_run, key });
        }
    }

    /// Raises a violation that the run goes on past, unless one with this key has been raised.
    pub fn raise(&mut self, key: impl Hash, make: impl FnOnce(&Shared) -> Violation) {
        self.add(&key, [false, false], make);
    }

    /// As [`Context::raise`], for a warning if `is_warning`.
    pub fn raise_or_warn(
        &mut self,
        key: impl Hash,
        is_warning: bool,
        make: impl FnOnce(&Shared) -> Violation,
    ) {
        self.add(&(key, is_warning), [is_warning, false], make);
    }

    /// As [`Context::raise`], for a violation that ends the run.
    pub fn raise_fatal(&mut self, key: impl Hash, make: impl FnOnce(&Shared) -> Violation) {
        self.add(&key, [false, true], make);
    }

    /// Raises what a rank has found by itself.
    pub fn raise_own(&mut self, rank: Rank, finding: &RankFinding) {
        let places: Vec<StackId> = finding.places.iter().map(|(at, _)| *at).collect();
        let key = (rank, finding.property, std::mem::discriminant(&finding.reason), places);
        self.raise_or_warn(key, finding.is_warning, |shared| own_violation(shared, rank, finding));
    }

    pub fn record(&mut self, rank: Rank, event: impl FnOnce(&Shared) -> Event<'static>) {
        if let Some(events) = self.events.as_mut().filter(|_| !self.is_quiet) {
            events.push((rank, event(&self.shared)));
        }
    }
}

/// What a rank has found by itself, as a violation.
pub(crate) fn own_violation(shared: &Shared, rank: Rank, finding: &RankFinding) -> Violation {
    let notes =
        finding.places.iter().map(|(at, fact)| Note { rank, site: shared.site(*at), fact: fact.clone() });
    Violation::new(Kind::Stopped { rank, property: finding.property, reason: finding.reason.clone() })
        .with_notes(notes)
}

/// What tells a violation from others: its kind of property, and the ranks and places in its notes.
pub(crate) fn key_of(violation: &Violation) -> impl Hash + use<> {
    (violation.property, violation.notes.iter().map(|note| (note.rank, note.site)).collect::<Vec<_>>())
}

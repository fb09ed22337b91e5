//! Searches the schedules of a job in one environment, by rising numbers of departures from the natural one.
//!
//! This is delay-bounded search (Emmi, Qadeer and Rakamarić, POPL 2011) with stored states. A run takes the first
//! alternative of every choice, until it ends or comes to a state that has been seen. Each other alternative is left for the
//! next level.

use super::discovery::{Discovery, Doubts, Witness};
use super::driver::{Driver, Fork, Next};
use super::graph::{Frontier, Graph, Node, Visit, Work};
use super::limits::Stop;
use super::run::{Branch, Path, Run};
use crate::ranks::{Course, Digester, Halt, Statistics};
use crate::semantics::{Alternative, Choice, Context, Learnt, Rivalry};
use rendez_checker::sim::Shard;
use rendez_control::Observed;
use rendez_control::agent::StackId;
use rendez_model::Outcome;
use rendez_world::Access;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// How many pairs of runs that print differently are kept, since some differ only in their timers.
const OUTPUT_PAIRS_MAX: usize = 2;

/// What searches have found and counted.
#[derive(Default)]
pub(super) struct Results {
    pub discoveries: Vec<Discovery>,
    pub doubts: Doubts,
    pub outcomes: BTreeSet<Outcome>,
    /// Whether some run has finished cleanly.
    pub has_finished: bool,
    /// Pairs of runs that may print differently.
    pub output_pairs: Vec<[Witness; 2]>,
    /// For each call site, its choices and their alternatives.
    pub branching: BTreeMap<StackId, [u64; 2]>,
    pub observed: Observed,
    pub statistics: Statistics,
    pub calls: u64,
    /// The most departures in any of their runs.
    pub deepest: usize,
    /// What the last of them has learnt.
    pub learnt: Learnt,
}

impl Results {
    pub fn merge(&mut self, other: Results) {
        self.discoveries.extend(other.discoveries);
        self.doubts.counting_loops.extend(other.doubts.counting_loops);
        self.doubts.others.extend(other.doubts.others);
        self.outcomes.extend(other.outcomes);
        self.has_finished |= other.has_finished;
        self.output_pairs.extend(other.output_pairs);
        for (at, [choices, alternatives]) in other.branching {
            let counts = self.branching.entry(at).or_default();
            *counts = [counts[0] + choices, counts[1] + alternatives];
        }
        self.observed |= other.observed;
        self.statistics += other.statistics;
        self.calls += other.calls;
        self.deepest = self.deepest.max(other.deepest);
        if other.calls > 0 {
            self.learnt = other.learnt;
        }
    }
}

/// Says whether a discovery is a violation that the user has not suppressed.
pub(super) type Counts<'a> = &'a (dyn Fn(&Discovery) -> bool + Sync);

pub(super) struct Search<'a> {
    pub driver: Driver<'a>,
    counts: Counts<'a>,
    shard: Shard,
    graph: Graph,
    pub frontier: Frontier,
    /// Whether the natural run is still to be made.
    is_at_start: bool,
    /// Whether the ranks' processes have been used by a run.
    has_run: bool,
    /// What the first run that finished has printed.
    printed: Option<(u64, Path)>,
    pub results: Results,
    /// How many of the driver's discoveries have been asked about.
    counted: usize,
    /// The calls that the natural run makes.
    pub natural_course: Course,
}

impl<'a> Search<'a> {
    /// A search of one shard of the runs, or of what follows some paths.
    pub fn new(driver: Driver<'a>, counts: Counts<'a>, shard: Shard, paths: Option<Vec<Path>>) -> Search<'a> {
        let mut frontier = Frontier::default();
        frontier.level = paths.iter().flatten().map(Path::departures).min().unwrap_or(0);
        let is_at_start = paths.is_none();
        paths
            .into_iter()
            .flatten()
            .for_each(|path| frontier.push(Work::Path(path.clone()), path.departures()));
        let (graph, has_run, printed, results, counted, natural_course) = Default::default();
        Search {
            driver,
            counts,
            shard,
            graph,
            frontier,
            is_at_start,
            has_run,
            printed,
            results,
            counted,
            natural_course,
        }
    }

    pub fn is_complete(&self) -> bool {
        !self.is_at_start && self.frontier.len() == 0
    }

    /// The most departures up to which every run of this search has been covered.
    pub fn covered(&self, is_level_done: bool) -> Option<usize> {
        (self.frontier.level + usize::from(is_level_done)).checked_sub(1).filter(|_| !self.is_at_start)
    }

    pub fn observed(&self) -> Observed {
        self.results.observed | self.driver.ranks.observed()
    }

    pub fn into_results(mut self) -> Results {
        self.results.statistics += self.driver.ranks.statistics();
        let Driver { discoveries, doubts, context, ranks, .. } = self.driver;
        let observed = self.results.observed | ranks.observed();
        Results {
            discoveries,
            doubts,
            observed,
            calls: context.calls,
            learnt: context.learnt,
            ..self.results
        }
    }

    /// Makes one run. The result is false if the current level has none left.
    pub fn step(&mut self) -> Result<bool, Stop> {
        let result = if self.is_at_start { self.make_natural_run() } else { self.make_next_run() };
        if self.driver.discoveries[self.counted..].iter().any(self.counts) {
            self.driver.limits.note_violation();
        }
        self.counted = self.driver.discoveries.len();
        match result {
            Err(Stop::Restart) => self.restart().map(|()| true),
            result => result,
        }
    }

    fn make_natural_run(&mut self) -> Result<bool, Stop> {
        let start = self.driver.limits.elapsed();
        self.driver.context.course = Some(Course::default());
        self.explore(Work::Path(Path::default()))?;
        if self.frontier.len() == 0 {
            self.driver.limits.end_plain_run(self.driver.limits.elapsed() - start);
        }
        (self.is_at_start, self.natural_course) =
            (false, self.driver.context.course.take().unwrap_or_default());
        self.frontier.retain_next(|position| self.shard.owns(position));
        // What is learnt later could change this run, and with it which shard has which departure.
        self.shard = Shard::WHOLE;
        Ok(true)
    }

    fn make_next_run(&mut self) -> Result<bool, Stop> {
        match self.frontier.pop() {
            Some(work) => self.explore(work).map(|()| true),
            None if self.frontier.len() == 0 => self.examine_endless_components(),
            None => Ok(false),
        }
    }

    /// Gives the ranks new processes and new files.
    fn renew_ranks(&mut self) -> Result<(), Halt> {
        let Driver {
            limits,
            environment,
            context: Context { shared, buffering, keeps_outcomes, learnt, .. },
            ranks,
            ..
        } = &self.driver;
        self.results.statistics += ranks.statistics();
        self.results.observed |= ranks.observed();
        let context = Context::new(shared, *buffering, *keeps_outcomes, learnt.clone());
        self.driver.ranks = Driver::new(limits, *environment, context, false)?.ranks;
        Ok(())
    }

    fn restart(&mut self) -> Result<(), Stop> {
        let Driver { context, discoveries, doubts, file_races, keeps_history, .. } = &mut self.driver;
        // What ranks did without seeing each other's files cannot really happen.
        if context.learnt.shares_files && discoveries.iter().any(|it| !it.witness.learnt.shares_files) {
            (*discoveries, context.known, self.counted) = Default::default();
        }
        (context.has_learnt, context.rivals, *doubts, *file_races) = Default::default();
        *keeps_history = context.learnt.needs_history;
        self.driver.limits.states.fetch_sub(self.graph.nodes.len() as u64, Relaxed);
        (self.graph, self.frontier, self.printed, self.is_at_start) =
            (Graph::default(), Frontier::default(), None, true);
        (self.results.branching, self.results.outcomes, self.results.output_pairs) = Default::default();
        Ok(())
    }

    /// Makes a run, from a departure to its end or to a state that has been seen.
    fn explore(&mut self, work: Work) -> Result<(), Stop> {
        // Files cannot be put back, so ranks that share them start each run afresh.
        let shares_files = self.driver.context.learnt.shares_files;
        if std::mem::replace(&mut self.has_run, true) && shares_files {
            self.renew_ranks()?;
            self.graph.by_digest.clear();
        }
        let (mut run, script) = match &work {
            Work::Branch(visit, branch) if !shares_files => {
                let mut run = visit.run.clone();
                self.driver.take(&mut run, &visit.fork, Some(branch), Some(visit.node))?;
                (run, Path::default())
            }
            _ => (self.driver.start(), work.path()),
        };
        loop {
            let next = self.driver.next(&mut run)?;
            self.postpone_rivalled();
            self.driver.limits.transitions.fetch_add(1, Relaxed);
            let Next::Fork(fork) = next else {
                self.end_run(&run, matches!(next, Next::Finished));
                break;
            };
            let is_scripted = script.reaches(run.choices);
            if let Some(branch) =
                script.at(run.choices).filter(|branch| !self.driver.can_take(&run, &fork, branch))
            {
                let why =
                    "is not deterministic: given the same results of its MPI calls, it makes other calls"
                        .into();
                return Err(Halt::Unfollowable { rank: branch.rank, why, at: branch.at }.into());
            }
            if !self.is_worth_storing(&fork) {
                let departure = script.at(run.choices);
                self.driver.take(&mut run, &fork, departure, None)?;
                continue;
            }
            let Some(visit) = self.visit(&mut run, fork, is_scripted)? else { break };
            let departure = script.at(run.choices);
            self.driver.take(&mut run, &visit.fork, departure, Some(visit.node))?;
        }
        self.results.deepest = self.results.deepest.max(run.path.departures());
        self.driver.limits.end_run();
        Ok(())
    }

    fn is_worth_storing(&self, fork: &Fork) -> bool {
        let may_have_rival = fork.choice.as_ref().is_some_and(|choice| match choice.rivalry {
            Rivalry::Impossible => false,
            Rivalry::Watched(_) => self.driver.keeps_history,
            Rivalry::OnFiles | Rivalry::Certain => true,
        });
        // Only stored states can end a run that loops for ever.
        self.driver.context.learnt.loops_through_choices
            || (!self.driver.is_hurrying() && (fork.branches.len() > 1 || may_have_rival))
    }

    /// Stores the state that a run has come to, and leaves its other branches for later. It is `None` if the run can show
    /// nothing new. The other branches of a state on the way to a scripted departure are some other search's.
    fn visit(&mut self, run: &mut Run, fork: Fork, is_scripted: bool) -> Result<Option<Arc<Visit>>, Stop> {
        let is_certain =
            fork.choice.as_ref().is_some_and(|choice| matches!(choice.rivalry, Rivalry::Certain));
        let learnt = &self.driver.context.learnt;
        if fork.branches.len() > 1
            || is_certain
            || learnt.loops_through_choices
            || !run.postponed.is_empty()
            || run.path.departures() > 0
        {
            self.driver.identify(&mut run.job)?;
        }
        self.driver.keeps_history = true;
        let state =
            run.job.digest(&self.driver.context, |rank, position| self.driver.ranks.resolve(rank, position));
        let digest = Digester::of(&(state, fork.choice.as_ref().map(|choice| (choice.rank, choice.subject))));
        let fresh = self.graph.nodes.len() as u32;
        let number = *self.graph.by_digest.entry(digest).or_insert(fresh);
        self.graph.edges.extend(run.node.map(|from| (from, number)));
        if number == fresh {
            let (visits, watches, postponement, is_fully_expanded, ends_run) = Default::default();
            self.graph.nodes.push(Node { visits, watches, postponement, is_fully_expanded, ends_run });
            self.driver.limits.states.fetch_add(1, Relaxed);
        } else if let Some(first) = self.graph.nodes[number as usize].visits.first().cloned() {
            self.compare_output(run, (first.run.job.printed(), &first.run.path));
        }
        // A watch that has been here before has seen, or will see, all that follows.
        let digests: Vec<u128> =
            run.job.watches().iter().map(|watch| run.job.digest_of_watch(watch)).collect();
        let (nodes, mut digests) = (&mut self.graph.nodes, digests.into_iter());
        run.job.retain_watches(|watch| {
            let (digest, is_found) =
                (digests.next(), watch.origin.is_some_and(|it| nodes[it as usize].postponement.is_some()));
            !is_found
                && digest.is_some_and(|digest| is_scripted || nodes[number as usize].watches.insert(digest))
        });
        let is_first = self.graph.nodes[number as usize].visits.is_empty();
        if !is_first && !is_scripted && run.job.watches().is_empty() {
            return Ok(None);
        }
        let visit = Arc::new(Visit { node: number, run: run.clone(), fork });
        let node = &mut self.graph.nodes[number as usize];
        if is_first || !is_scripted {
            node.visits.push(visit.clone());
        }
        if !is_scripted {
            let departures = run.path.departures() + 1;
            for branch in visit.fork.branches[1..].iter().chain(&node.postponement) {
                self.frontier.push(Work::Branch(visit.clone(), branch.clone()), departures);
            }
            if is_first && visit.fork.branches.len() > 1 {
                self.count_branching(visit.fork.branches[0].at, 1, visit.fork.branches.len());
            }
            if is_certain {
                self.postpone(number, Arc::default());
            }
        }
        Ok(Some(visit))
    }

    fn count_branching(&mut self, at: StackId, choices: u64, alternatives: usize) {
        let counts = self.results.branching.entry(at).or_default();
        *counts = [counts[0] + choices, counts[1] + alternatives as u64];
    }

    /// Adds the branch that postpones a stored choice.
    fn postpone(&mut self, number: u32, accesses: Arc<[Access]>) {
        let node = &mut self.graph.nodes[number as usize];
        let fork = &node.visits[0].fork;
        let Some(&Choice { rank, subject, at, .. }) =
            fork.choice.as_ref().filter(|_| node.postponement.is_none())
        else {
            return;
        };
        let branch = Branch { rank, subject, at, alternative: Alternative::Postpone(accesses), causes: None };
        let is_new_choice = fork.branches.len() == 1;
        for visit in &node.visits {
            self.frontier.push(Work::Branch(visit.clone(), branch.clone()), visit.run.path.departures() + 1);
        }
        node.postponement = Some(branch);
        self.count_branching(at, is_new_choice.into(), 1 + usize::from(is_new_choice));
    }

    fn postpone_rivalled(&mut self) {
        for origin in std::mem::take(&mut self.driver.context.rivals).into_iter().flatten() {
            self.postpone(origin, Arc::default());
        }
        for (origin, accesses) in std::mem::take(&mut self.driver.file_races) {
            self.postpone(origin, accesses);
        }
    }

    fn compare_output(&mut self, run: &Run, (printed, path): (u64, &Path)) {
        if printed != run.job.printed() && self.results.output_pairs.len() < OUTPUT_PAIRS_MAX {
            self.results.output_pairs.push([&run.path, path].map(|path| self.driver.witness(path)));
        }
    }

    fn end_run(&mut self, run: &Run, is_finished: bool) {
        if let Some(node) = run.node {
            self.graph.nodes[node as usize].ends_run = true;
        }
        if is_finished {
            self.results.has_finished = true;
            let (printed, path) =
                self.printed.get_or_insert_with(|| (run.job.printed(), run.path.clone())).clone();
            self.compare_output(run, (printed, &path));
            if self.driver.context.keeps_outcomes {
                self.results.outcomes.insert(run.job.outcome());
            }
        }
    }

    /// Finds the states from which the job never finishes, and says whether there is more to search first.
    ///
    /// Branching on one choice in each state could put another off for ever round a cycle. So every choice is tried in a
    /// component that no run leaves (Valmari, "Stop it, and be stubborn!", 2017), and only then is it reported.
    fn examine_endless_components(&mut self) -> Result<bool, Stop> {
        let mut has_expanded = false;
        for component in self.graph.endless_components() {
            let visit = |node: &u32| self.graph.nodes[*node as usize].visits[0].clone();
            let first = component.iter().min().map(visit).expect("a component has a state");
            let partial =
                component.iter().filter(|&&node| !self.graph.nodes[node as usize].is_fully_expanded);
            let partial: Vec<Arc<Visit>> = partial.map(visit).collect();
            if partial.is_empty() && first.run.postponed.is_empty() {
                self.driver.report_endless(&first.run)?;
            }
            for visit in partial {
                (self.graph.nodes[visit.node as usize].is_fully_expanded, has_expanded) = (true, true);
                if self.driver.context.learnt.shares_files {
                    let why = "the job may never finish, which is not followed for ranks that share files";
                    self.driver.doubts.others.insert((why.into(), visit.fork.branches[0].at));
                    self.graph.nodes[visit.node as usize].ends_run = true;
                    continue;
                }
                let fork = Fork { branches: self.driver.all_branches(&visit.run.job)?, choice: None };
                let whole = Arc::new(Visit { node: visit.node, run: visit.run.clone(), fork });
                whole
                    .fork
                    .branches
                    .iter()
                    .for_each(|it| self.frontier.push(Work::Branch(whole.clone(), it.clone()), 0));
            }
        }
        Ok(has_expanded)
    }
}

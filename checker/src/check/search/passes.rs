//! The top of the search: runs passes until one gives a verdict, and judges the properties that no single state shows.

use super::breadth_first::{PassEnd, Search};
use super::finding::{Defect, Finding};
use super::pass::Pass;
use super::single_run::{RunEnd, single_run};
use crate::budget::Budget;
use crate::check::reductions::plan::{Plan, Strategy};
use crate::check::report::Limit;
use crate::check::states::effect::Failure;
use rendez_model::{Stop, StopKind};

impl Search<'_> {
    /// Searches until there is a verdict. The error is never [`PassEnd::Restart`].
    pub fn run(&mut self) -> Result<(), PassEnd> {
        let end = Budget::guard(|| self.run_passes())
            .unwrap_or_else(|exhausted| Err(PassEnd::Limit(exhausted.into())));
        match (end, self.first.take().or(self.race.take())) {
            (Err(PassEnd::Limit(_)), Some(finding)) => Err(finding.into()),
            // The limit only ended a test of the engine.
            (Err(PassEnd::Limit(_)), None) if self.decided.is_some() => self.accept_single_run(),
            (end, _) => end,
        }
    }

    /// Starts with the cheapest reduction, a single run. A small job is searched whatever that shows, which tests the
    /// engine under every order of packets and gives the shortest counterexample.
    fn run_passes(&mut self) -> Result<(), PassEnd> {
        let is_small = !self.planner.allows_single_run() || self.try_single_run()?;
        let tests_engine = is_small || self.expander.space.system.options.coverage;
        loop {
            if self.decided.is_some() && (self.planner.trusting || !tests_engine) {
                return self.accept_single_run();
            }
            self.exhaustive = false;
            let explored = self.explore().and_then(|()| self.judge_traps());
            self.exhaustive = explored.is_ok();
            match self.judge(explored) {
                Err(PassEnd::Restart) => {
                    self.pass = Pass::new(self.planner.plan(&self.expander.space), &[], Vec::new())
                }
                ending => return ending,
            }
        }
    }

    /// Makes a single run, which may [decide](Search::decided) the program. Returns whether the job is small.
    fn try_single_run(&mut self) -> Result<bool, PassEnd> {
        let system = self.expander.space.system;
        let first =
            std::mem::replace(&mut self.pass, Pass::new(Plan::plain(Strategy::SingleRun), &[], Vec::new()));
        let run = single_run(system, None, &mut |steps| {
            self.pass.live_steps = steps;
            self.report_progress();
        });
        let is_small = run.is_small;
        (self.pass.live_steps, self.pass.expanded) = (run.steps, 1);
        match run.end {
            RunEnd::Holds(outcome) => {
                self.coverage.steps |= run.protocol_steps;
                self.pass.outcomes.extend(system.tracking().outcomes.then_some((outcome, 0)));
                self.decided = Some(std::mem::replace(&mut self.pass, first));
            }
            // A program that could not be followed once is not run again.
            RunEnd::Fails(defect @ Defect::Step(Failure::Error(Stop { kind: StopKind::Incomplete, .. }))) => {
                return Err(Finding { prefix: Vec::new(), cycle: Vec::new(), defect }.into());
            }
            // Other runs may end well because a send was buffered, so listing the outcomes takes a search.
            RunEnd::Fails(defect) if !is_small && !system.options.outcomes => {
                self.coverage.steps |= run.protocol_steps;
                let mut prefix = Vec::new();
                single_run(system, Some(&mut prefix), &mut |_| self.report_progress());
                return Err(Finding { prefix, cycle: Vec::new(), defect }.into());
            }
            RunEnd::Fails(_) | RunEnd::Undecided => self.pass = first,
        }
        Ok(is_small)
    }

    /// Ends the search with the verdict of the single run.
    fn accept_single_run(&mut self) -> Result<(), PassEnd> {
        (self.pass, self.exhaustive) = (self.decided.take().expect("a single run has decided"), true);
        Ok(())
    }

    /// Judges cycles and races, once a pass has ended as `explored` says.
    fn judge(&mut self, explored: Result<(), PassEnd>) -> Result<(), PassEnd> {
        if matches!(explored, Err(PassEnd::Restart | PassEnd::Found(_) | PassEnd::Proved)) {
            return explored;
        }
        if let Some(finding) = self.first.take() {
            return Err(finding.into());
        }
        // A bad cycle in part of the space is real, so it is looked for unless time or memory has run out.
        let partial = matches!(explored, Err(PassEnd::Limit(Limit::Queue(_) | Limit::States(_))));
        let may_cycle = self.pass.has_back_edge && self.pass.plan.stores_real_steps();
        let space = &self.expander.space;
        let can_repeat = || space.system.setup.is_lossy() || space.tables.can_repeat(self.budget);
        if may_cycle && (self.exhaustive || partial) && can_repeat() {
            self.judge_cycles()?;
        }
        self.judge_race().and(explored)?;
        if self.pass.plan.strategy == Strategy::Stubborn
            && self.expander.space.system.properties.max_bypass.is_some()
            && !self.expander.space.system.judges_bypass_by_history
        {
            self.planner.drop_trusting_strategy();
            return Err(PassEnd::Restart);
        }
        Ok(())
    }
}

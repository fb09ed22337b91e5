//! The top of the search: runs passes until one gives a verdict, and judges the properties that no single state shows.

use super::breadth_first::{PassEnd, Search};
use super::pass::Pass;
use crate::budget::Budget;
use crate::check::reductions::plan::Strategy;
use crate::check::report::Limit;

impl Search<'_> {
    /// Searches until there is a verdict. The error is never [`PassEnd::Restart`].
    pub fn run(&mut self) -> Result<(), PassEnd> {
        let end = Budget::guard(|| self.run_passes())
            .unwrap_or_else(|exhausted| Err(PassEnd::Limit(exhausted.into())));
        match (end, self.first.take().or(self.race.take())) {
            (Err(PassEnd::Limit(_)), Some(finding)) => Err(finding.into()),
            (end, _) => end,
        }
    }

    fn run_passes(&mut self) -> Result<(), PassEnd> {
        loop {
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

    /// Judges cycles and races, once a pass has ended as `explored` says.
    fn judge(&mut self, explored: Result<(), PassEnd>) -> Result<(), PassEnd> {
        if matches!(explored, Err(PassEnd::Restart | PassEnd::Found(_))) {
            return explored;
        }
        if let Some(finding) = self.first.take() {
            return Err(finding.into());
        }
        // A bad cycle in part of the space is real, so it is looked for unless time or memory has run out.
        let partial = matches!(explored, Err(PassEnd::Limit(Limit::Queue(_) | Limit::States(_))));
        let may_cycle = self.pass.has_back_edge && self.pass.plan.stores_real_steps();
        if may_cycle && (self.exhaustive || partial) && self.expander.space.tables.can_repeat(self.budget) {
            self.judge_cycles()?;
        }
        self.judge_race().and(explored)?;
        if self.pass.plan.strategy == Strategy::Stubborn
            && self.expander.space.system.properties.max_bypass.is_some()
        {
            self.planner.drop_trusting_strategy();
            return Err(PassEnd::Restart);
        }
        Ok(())
    }
}

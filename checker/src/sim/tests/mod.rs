//! Whole runs of small scenarios.

mod budgets;
mod bypasses;
mod cores;
mod links;
mod loops;
mod pools;
mod scale;
mod sweeps;
mod times;

use super::*;
use rendez_model::scenario::Scenario;
use rendez_model::source::Source;
use rendez_model::{Property, Workload};
use rendez_protocols::{Profile, Setup};
use std::sync::Arc;

/// A plain library on which nothing costs anything.
const FREE: &str = "matching=arrival buffering=eager completion=first collectives=tree progress=calls \
    eager_limit=1000 call_time=0 latency=0 overhead=0 bandwidth=unlimited rdma_bandwidth=unlimited jitter_percent=0";

struct Case {
    scenario: Scenario,
    profile: Profile,
}

impl Case {
    /// Each process is its ranks and its program. The profile is `portable`.
    fn new(processes: &[(&str, &str)]) -> Case {
        Case::asking("", processes)
    }

    fn asking(properties: &str, processes: &[(&str, &str)]) -> Case {
        let table = |(ranks, program): &(&str, &str)| {
            format!("[[process]]\nranks = '{ranks}'\nprogram = '''{program}'''\n")
        };
        let text = processes.iter().map(table).collect::<String>() + "[properties]\n" + properties;
        let scenario = Scenario::parse(&Source::new("test.toml", text).unwrap(), &[]).unwrap();
        Case { scenario, profile: Profile::default() }
    }

    fn on(self, profile: &str) -> Case {
        Case { profile: Profile::builtin(profile).unwrap(), ..self }
    }

    fn set(mut self, settings: &str) -> Case {
        for (key, value) in settings.split_whitespace().filter_map(|setting| setting.split_once('=')) {
            self.profile.set(key, value).unwrap();
        }
        self.profile.validate().unwrap();
        self
    }

    fn setup(&self) -> Arc<Setup> {
        Arc::new(Setup::new(self.profile.clone(), self.scenario.ranks()))
    }

    fn watch(&self, options: &Options, observer: &mut impl Observer) -> SimResult {
        simulate(&self.scenario, &self.setup(), options, observer).unwrap()
    }

    fn with(&self, options: Options) -> SimResult {
        self.watch(&options, &mut ())
    }

    fn sweep(&self, runs: u64) -> SimResult {
        self.with(Options { runs, ..Options::default() })
    }

    /// One timed run, which must pass and account for all of its time.
    fn passes(&self) -> SimResult {
        let report = self.sweep(1);
        assert_eq!(report.verdict, Verdict::Passed);
        assert_eq!(report.spent.iter().map(Spent::total_ns).max(), Some(report.virtual_ns));
        report
    }
}

fn broken(report: &SimResult) -> Option<Property> {
    if let Verdict::Violated(violation) = &report.verdict { Some(violation.property) } else { None }
}

//! Scenarios, searched.

mod budgets;
mod layers;
mod liveness;
mod modular;
mod posted_receives;
mod properties;
mod reductions;
mod single_run;
mod stored;
mod termination;

use super::check;
use crate::check::options::Options;
use crate::check::reductions::expander::Expander;
use crate::check::report::{Counterexample, SearchResult, Verdict};
use crate::check::search::breadth_first::Search;
use crate::check::search::workers::WorkerPool;
use crate::check::states::space::StateSpace;
use crate::check::states::system::System;
use crate::check::states::tables::Tables;
use rendez_model::scenario::{Override, Scenario};
use rendez_model::{Note, Property, Workload, source::Source};
use rendez_protocols::{Profile, Setup};
use std::sync::Arc;

/// The options with which a modular proof comes first.
fn proving() -> Options {
    Options { modular_after: Some(0), trust_after: None, ..Options::default() }
}

struct Case {
    scenario: Scenario,
    profile: Profile,
}

impl Case {
    fn parse(source: &Source, params: &[(&str, &str)]) -> Case {
        let param =
            |&(name, value): &(&str, &str)| Override::Param { name: name.into(), value: value.into() };
        let scenario = Scenario::parse(source, &params.iter().map(param).collect::<Vec<_>>()).unwrap();
        let profile = scenario.profile().map(|value| Profile::from_value(source, &value).unwrap());
        Case { profile: profile.unwrap_or_default(), scenario }
    }

    /// One of the files under `examples/`.
    fn example(name: &str, params: &[(&str, &str)]) -> Case {
        let path = format!("{}/../examples/{name}.toml", env!("CARGO_MANIFEST_DIR"));
        Case::parse(&Source::read(path).unwrap(), params)
    }

    /// A program for each rank, under `portable`.
    fn of(programs: &[&str]) -> Case {
        Case::asking("", programs)
    }

    fn asking(properties: &str, programs: &[&str]) -> Case {
        let ranks = (0..).map(|rank: u32| rank.to_string());
        Case::of_groups(properties, ranks.zip(programs.iter().copied()))
    }

    /// A server, and so many clients that share a program.
    fn serving(server: &str, clients: u32, client: &str) -> Case {
        Case::of_groups("", [("0".into(), server), (format!("1..={clients}"), client)].into_iter())
    }

    fn of_groups<'a>(properties: &str, groups: impl Iterator<Item = (String, &'a str)>) -> Case {
        let process =
            |(ranks, program)| format!("[[process]]\nranks = \"{ranks}\"\nprogram = \"{program}\"\n");
        let text: String = groups.map(process).collect();
        Case::parse(&Source::new("test.toml", format!("{text}[properties]\n{properties}")).unwrap(), &[])
    }

    fn on(self, profile: &str) -> Case {
        Case { profile: Profile::builtin(profile).unwrap(), ..self }
    }

    /// Applies settings written as `key=value key=value`.
    fn set(mut self, settings: &str) -> Case {
        for (key, value) in settings.split_whitespace().map(|setting| setting.split_once('=').unwrap()) {
            self.profile.set(key, value).unwrap();
        }
        self
    }

    fn setup(&self) -> Arc<Setup> {
        Arc::new(Setup::new(self.profile.clone(), self.scenario.ranks()))
    }

    fn with(&self, options: Options) -> SearchResult {
        check(&self.scenario, &self.setup(), &options).unwrap()
    }

    fn unreduced(&self) -> SearchResult {
        self.with(Options { reduce: false, ..Options::default() })
    }

    /// With the engine trusted from the start.
    fn trusting(&self) -> SearchResult {
        self.with(Options { trust_after: Some(0), ..Options::default() })
    }

    /// The broken property, on which the reduced searches and the full one must agree.
    #[track_caller]
    fn breaks(&self) -> Option<Property> {
        let doubting = self.with(Options { trust_after: None, ..Options::default() });
        let proved = self.with(proving());
        let verdicts = [self.unreduced().verdict, doubting.verdict, self.trusting().verdict, proved.verdict];
        for verdict in &verdicts {
            assert!(!matches!(verdict, Verdict::Incomplete { .. }), "{verdict:?}");
            assert_eq!(verdict.property(), verdicts[0].property());
        }
        verdicts[0].property()
    }

    /// The broken property, by the default search alone.
    #[track_caller]
    fn settled(&self) -> Option<Property> {
        let verdict = self.with(Options::default()).verdict;
        assert!(!matches!(verdict, Verdict::Incomplete { .. }), "{verdict:?}");
        verdict.property()
    }

    /// Runs a test on the inside of an unreduced search, before it has begun.
    fn inside(&self, test: impl FnOnce(Search<'_>)) {
        let (setup, options) = (self.setup(), Options { reduce: false, ..Options::default() });
        let system = System::new(&self.scenario, &setup, &options);
        let tables = Tables::new(system, 1);
        test(Search::new(Expander::new(StateSpace::new(system, &tables)), WorkerPool::new(1, &|| None)));
    }

    #[track_caller]
    fn counterexample(&self) -> Counterexample {
        match self.with(Options::default()).verdict {
            Verdict::Violated(counterexample) => *counterexample,
            other => panic!("{other:?}"),
        }
    }

    /// The counterexample as a user would read it.
    #[track_caller]
    fn told(&self) -> String {
        let Counterexample { violation, story, repeats, .. } = self.counterexample();
        let lines = |heading: &str, notes: &[Note]| -> String {
            let at = |note: &Note| {
                note.site.map_or(String::new(), |site| format!(" [{}]", self.scenario.locate(site).text))
            };
            notes.iter().map(|note| format!("\n{heading}: {note}{}", at(note))).collect()
        };
        let notes =
            [lines("note", &violation.notes), lines("story", &story), lines("repeats", &repeats)].concat();
        format!("{}: {}{notes}", violation.property, violation.kind)
    }
}

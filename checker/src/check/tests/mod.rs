//! Scenarios, searched.

mod budgets;
mod liveness;
mod properties;
mod stored;

use super::{Counterexample, Options, Report, Verdict, check};
use rendez_model::scenario::{Override, Scenario};
use rendez_model::{Note, Property, Workload, source::Source};
use rendez_protocols::{Profile, Setup};
use std::sync::Arc;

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
        let process = |(rank, program)| format!("[[process]]\nranks = \"{rank}\"\nprogram = \"{program}\"\n");
        let text: String = programs.iter().enumerate().map(process).collect();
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

    fn with(&self, options: Options) -> Report {
        check(&self.scenario, &self.setup(), &options).unwrap()
    }

    fn unreduced(&self) -> Report {
        self.with(Options { reduce: false, ..Options::default() })
    }

    /// The broken property, on which the reduced and the full search must agree.
    #[track_caller]
    fn breaks(&self) -> Option<Property> {
        let verdicts = [self.with(Options::default()).verdict, self.unreduced().verdict];
        assert!(
            !verdicts.iter().any(|verdict| matches!(verdict, Verdict::Incomplete { .. })),
            "{verdicts:?}"
        );
        assert_eq!(verdicts[0].property(), verdicts[1].property());
        verdicts[0].property()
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
            notes
                .iter()
                .map(|note| format!("\n{heading}: rank {} {}{}", note.rank, note.text, at(note)))
                .collect()
        };
        let notes =
            [lines("note", &violation.notes), lines("story", &story), lines("repeats", &repeats)].concat();
        format!("{}: {}{notes}", violation.property, violation.summary)
    }
}

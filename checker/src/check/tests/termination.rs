//! Jobs that go on communicating and can never finish.

use super::*;
use rendez_model::{Location, Properties, Rank, Site, Termination, scenario::Vm};

impl Case {
    /// Whether the job holds with a warning. The reduced searches and the full one must agree.
    #[track_caller]
    fn never_finishes(&self) -> bool {
        let doubting = self.with(Options { trust_after: None, ..Options::default() });
        let results = [self.unreduced(), doubting, self.trusting()];
        for result in &results {
            assert_eq!(result.verdict, Verdict::Holds);
            assert_eq!(result.never_finishes.is_some(), results[0].never_finishes.is_some());
        }
        results[0].never_finishes.is_some()
    }
}

/// Ranks 0 and 1 pass a token back and forth until it is 0, which it is only if `last` is.
fn token_passing(last: &str) -> [String; 2] {
    [
        format!("{last}; loop {{ send(to=1, value=v); if v == 0 {{ break }}; recv(from=1) }}"),
        "loop { m = recv(from=0); if m.value == 0 { break }; send(to=0) }".into(),
    ]
}

#[test]
fn a_job_that_only_one_match_keeps_from_finishing_is_found_under_every_reduction() {
    let [first, second] = token_passing("m = recv(from=any, tag=1); recv(from=any, tag=1); v = m.source - 2");
    let programs = [&*first, &second, "send(to=0, tag=1)", "send(to=0, tag=1)"];
    for profile in ["portable", "openmpi-5-sm"] {
        assert!(Case::of(&programs).on(profile).never_finishes(), "{profile}");
    }
    let run = Case::of(&programs).trusting().never_finishes.unwrap();
    assert!(run.violation.summary().ends_with("ranks 0-1 loop for ever"), "{}", run.violation);
    assert!(run.story.iter().any(|note| note.to_string().contains("rank 3's message")), "{run:?}");
}

#[test]
fn a_job_without_choices_and_one_of_like_ranks_are_found_too() {
    let [first, second] = token_passing("v = 1");
    assert!(Case::of(&[&first, &second]).never_finishes());
    let asking = "n = 1; while n > 0 { m = allreduce(value=1); n = m.value }";
    assert!(Case::serving(asking, 2, asking).never_finishes());
}

#[test]
fn a_loop_that_can_always_end_is_no_warning() {
    let first = "loop { v = choose(2); ssend(to=1, value=v); if v == 0 { break } }";
    assert!(!Case::of(&[first, "loop { m = recv(from=0); if m.value == 0 { break } }"]).never_finishes());
}

#[test]
fn a_scenario_that_is_written_to_be_endless_is_no_warning() {
    let server = "loop { m = recv(from=1); if m.tag == 9 { break } }";
    for client in
        ["loop { ssend(to=0) }", "while 1 { ssend(to=0) }", "loop { ssend(to=0); if ranks > 2 { break } }"]
    {
        assert!(!Case::of(&[server, client]).never_finishes(), "{client}");
    }
    // A loop that the parameters leave out does not make it so.
    assert!(
        Case::of(&[server, "if ranks > 2 { loop { ssend(to=0) } }; n = 1; while n > 0 { ssend(to=0) }"])
            .never_finishes()
    );
}

#[test]
fn a_job_that_must_finish_is_violated() {
    struct MustFinish(Scenario);

    impl Workload for MustFinish {
        type Program = Vm;

        fn ranks(&self) -> u32 {
            self.0.ranks()
        }

        fn program(&self, rank: Rank) -> Vm {
            self.0.program(rank)
        }

        fn role(&self, _: Rank) -> Option<&str> {
            None
        }

        fn locate(&self, site: Site) -> Location {
            self.0.locate(site)
        }

        fn properties(&self) -> Properties {
            Properties::default()
        }

        fn termination(&self) -> Termination {
            Termination::Required
        }
    }

    let case = Case::of(&["loop { ssend(to=1) }", "loop { recv(from=0) }"]);
    let result = check(&MustFinish(case.scenario.clone()), &case.setup(), &Options::default()).unwrap();
    assert_eq!((result.verdict.property(), result.never_finishes), (Some(Property::Livelock), None));
}

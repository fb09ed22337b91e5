//! Determinism, sweeps and shrinking.

use super::*;
use rendez_model::{Event, Rank};

const FAN_IN: [(&str, &str); 2] = [
    ("0", "repeat 12 { recv(from=any) }"),
    ("1..5", "repeat 3 { n = choose(1..100); compute(n * 1us); send(to=0, size=n * 1KiB) }"),
];

/// Fails only if rank 2's message beats rank 1's, which is sent long before. Ranks 3 and 4 are bystanders.
const RARE: [(&str, &str); 4] = [
    ("0", "m = recv(from=any); assert m.source == 1; recv(from=any)"),
    ("1", "send(to=0)"),
    ("2", "repeat 6 { compute(1ms) }; send(to=0)"),
    ("3..5", "repeat 100 { sendrecv(to=7 - rank, from=7 - rank) }"),
];

#[derive(Default, PartialEq)]
struct Log(Vec<String>);

impl Observer for Log {
    fn event(&mut self, rank: Rank, at_ns: u64, event: &Event<'_>) {
        self.0.push(format!("{rank} {at_ns} {event:?}"));
    }

    fn packet(&mut self, rank: Rank, at_ns: u64, packet: &Delivery) {
        assert!(packet.sent_ns <= packet.arrived_ns && packet.arrived_ns <= at_ns);
        self.0.push(format!("{rank} {at_ns} {packet:?}"));
    }
}

#[test]
fn a_seed_and_a_schedule_decide_every_event() {
    let case = Case::new(&FAN_IN).set("link_full=2 late_completion=true rails=2");
    for schedule in Schedule::ALL.map(Some) {
        let log = |seed| {
            let mut log = Log::default();
            case.watch(&Options { seed, schedule, ..Options::default() }, &mut log);
            log
        };
        assert!(log(1) == log(1) && log(1) != log(2), "{schedule:?}");
    }
}

/// These figures are not worked out by hand. They show a change of machine, or of the generator.
#[test]
fn a_seed_means_the_same_everywhere() {
    let case = Case::new(&FAN_IN).set(FREE).set("latency=1us bandwidth=1GB/s overhead=100 jitter_percent=10");
    let report = case.with(Options { seed: 42, outcomes: true, ..Options::default() });
    let sources: String = report.outcome.unwrap()[0].iter().map(Rank::to_string).collect();
    assert_eq!((report.virtual_ns, sources.as_str()), (586_775, "244132413231"));
}

#[test]
fn the_programs_choose_alike_whatever_the_profile() {
    let bytes = |profile| {
        let case = Case::new(&FAN_IN).on(profile).set("jitter_percent=0");
        case.passes().spent.iter().map(|spent| spent.compute_ns).collect::<Vec<_>>()
    };
    assert_eq!(bytes("portable"), bytes("openmpi-1.3-tcp"));
}

#[test]
fn a_sweep_reports_its_lowest_failing_seed_on_any_number_of_threads() {
    let case = Case::new(&RARE).on("openmpi-5-sm");
    let sweep =
        |threads| case.with(Options { runs: 500, seed: 10, threads, shrink: false, ..Options::default() });
    let report = sweep(1);
    assert_eq!((broken(&report), report.schedule), (Some(Property::Assertion), Schedule::Adversarial));
    assert!(sweep(2) == report && sweep(7) == report);
    assert_eq!(report.runs, report.seed - 10 + 1);
    assert_eq!(
        case.with(Options { runs: report.runs - 1, seed: 10, ..Options::default() }).verdict,
        Verdict::Passed
    );

    let alone =
        case.with(Options { seed: report.seed, schedule: Some(report.schedule), ..Options::default() });
    assert_eq!(alone, SimResult { runs: 1, ..report });
}

#[test]
fn shards_divide_a_sweep_between_them() {
    let sharded = |case: &Case, runs| {
        ["1/3", "2/3", "3/3"].map(|shard| {
            case.with(Options { runs, shard: shard.parse().unwrap(), shrink: false, ..Options::default() })
        })
    };
    assert_eq!(sharded(&Case::new(&FAN_IN), 10).map(|report| report.runs), [4, 3, 3]);
    assert_eq!(sharded(&Case::new(&FAN_IN), 2).map(|report| report.runs), [1, 1, 0]);
    let case = Case::new(&RARE);
    let failures = sharded(&case, 300).into_iter().filter(|report| broken(report).is_some());
    assert_eq!(failures.map(|report| report.seed).min(), Some(case.sweep(300).seed));
    assert!(["0/3", "4/3", "1", "a/b", "1/0"].iter().all(|text| text.parse::<Shard>().is_err()));
}

#[test]
fn a_ring_of_blocking_sends_hangs_unless_they_are_buffered() {
    let ring = Case::new(&[(
        "0..256",
        "send(to=(rank + 1) % ranks, size=100); recv(from=(rank + ranks - 1) % ranks)",
    )]);
    let report = ring.sweep(10);
    assert_eq!(
        (broken(&report), report.seed, report.schedule),
        (Some(Property::Deadlock), 0, Schedule::Unbuffered)
    );
    assert_eq!(
        ring.with(Options { schedule: Some(Schedule::Buffered), ..Options::default() }).verdict,
        Verdict::Passed
    );
    let ring = ring.set("eager_limit=100");
    ring.passes();
    assert_eq!(broken(&ring.set("eager_limit=99").sweep(1)), Some(Property::Deadlock));
}

#[test]
fn the_second_run_of_a_sweep_finds_what_only_buffering_shows() {
    let case = Case::new(&[
        (
            "0",
            "compute(1ms); iprobe(from=any, tag=9); m = recv(from=any); assert m.source == 2; recv(from=any)",
        ),
        ("1", "recv(from=2); send(to=0)"),
        ("2", "send(to=0); send(to=1)"),
    ]);
    let report = case.set("matching=lowest-rank").sweep(100);
    assert_eq!(
        (broken(&report), report.seed, report.schedule),
        (Some(Property::Assertion), 1, Schedule::Buffered)
    );
}

#[test]
fn shrinking_drops_the_bystanders_and_still_fails() {
    let report = Case::new(&RARE).on("openmpi-5-sm").sweep(500);
    let shrunk = report.shrunk.unwrap();
    assert_eq!(shrunk.violation.property, Property::Assertion);
    assert!(shrunk.schedule.prefix.iter().all(|step| [0, 2].contains(&step.rank.0)), "{:?}", shrunk.schedule);
    // Rank 2's seven calls; rank 0's receive, the packet, and its return.
    assert_eq!(shrunk.steps_after, 10);
    assert!(shrunk.steps_before > 10, "{}", shrunk.steps_before);
    let story: Vec<_> = shrunk.story.iter().map(|note| (note.rank.0, note.fact.to_string())).collect();
    assert_eq!(story, [(0, "matched a wildcard with rank 2's message".into())]);
}

#[test]
fn a_second_outcome_is_a_race() {
    let report = Case::asking("deterministic = true", &FAN_IN).sweep(20);
    assert_eq!(broken(&report), Some(Property::Race));
    let pair = Case::asking("deterministic = true", &[("0", "recv(from=any)"), ("1", "send(to=0)")]);
    assert_eq!((pair.sweep(20).verdict, pair.sweep(20).vacuous), (Verdict::Passed, vec![]));
    assert_eq!(pair.sweep(1).vacuous, [Property::Race]);
}

#[test]
fn a_run_with_nothing_to_compare_leaves_determinism_untested() {
    // The run that others are compared with buffers its sends, so that rank 1's message comes first.
    let case = Case::asking(
        "deterministic = true",
        &[
            (
                "0",
                "compute(1ms); iprobe(from=any, tag=9); m = recv(from=any); assert m.source == 2; recv(from=any)",
            ),
            ("1", "recv(from=2); send(to=0)"),
            ("2", "send(to=0); send(to=1)"),
        ],
    );
    let report = case.set("matching=lowest-rank").with(Options { seed: 5, ..Options::default() });
    assert_eq!((report.verdict, report.vacuous), (Verdict::Passed, vec![Property::Race]));
}

#[test]
fn a_property_that_nothing_tested_is_vacuous() {
    let asked = "max_bypass = 100\nstarvation_free = true";
    let pair = Case::asking(asked, &[("0", "recv(from=any)"), ("1", "send(to=0)")]);
    assert_eq!(pair.sweep(5).vacuous, [Property::Bypass, Property::Starvation]);
    assert_eq!(Case::asking(asked, &FAN_IN).sweep(5).vacuous, [Property::Starvation]);
}

#[test]
fn a_mistake_in_the_program_is_an_error() {
    let case = Case::new(&[("0", "x = choose(0..4); compute(12 / x)")]);
    let options = Options { runs: 100, ..Options::default() };
    assert!(simulate(&case.scenario, &case.setup(), &options, &mut ()).is_err());
}

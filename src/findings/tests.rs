//! Findings of a made-up program, whose sites have the stacks that a test gives them.

use super::Found;
use crate::{Branching, Case, Coverage, Figures, Report, Suppressions, Verdict};
use rendez_model::finding::{Decision, Fact, Kind, StopReason, Usage};
use rendez_model::scenario::Vm;
use rendez_model::{Frame, Location, Note, Properties, Property, Rank, Site, Violation, Workload};

/// Each site's stack, as `FUNCTION@FILE:LINE@OBJECT`, innermost first.
const STACKS: [&[&str]; 7] = [
    &["pack@/home/a b/src/halo.c:10@app", "exchange@src/halo.c:40@app", "main@main.c:7@app"],
    &["pack@/home/a b/src/halo.c:12@app", "main@main.c:8@app"],
    &["main@main.c:20@app"],
    &["make_grid@libgrid.so.2.1+0x1f0:0@libgrid.so.2.1", "main@main.c:5@app"],
    &["@libgrid.so.2.1+0x400:0@libgrid.so.2.1", "main@main.c:6@app"],
    &["Grid<int, 3>::operator[](char const*, \"it's\" #1)@my grid.hpp:3@app", "main@main.c:9@app"],
    &["pack@/home/a b/src/halo.c:10@app", "restart@io.c:4@app", "main@main.c:3@app"],
];

struct Job;

impl Workload for Job {
    type Program = Vm;

    fn ranks(&self) -> u32 {
        4
    }

    fn program(&self, _: Rank) -> Vm {
        unreachable!("nothing is run")
    }

    fn role(&self, _: Rank) -> Option<&str> {
        None
    }

    fn locate(&self, site: Site) -> Location {
        let Frame { file, line, .. } = self.stack(site).remove(0);
        Location { file, line, column: 0, text: "MPI_Send".into() }
    }

    fn stack(&self, site: Site) -> Vec<Frame> {
        let frame = |text: &&str| {
            let parts: Vec<&str> = text.split('@').collect();
            let (file, line) = parts[1].rsplit_once(':').unwrap();
            let function = Some(parts[0].to_owned()).filter(|name| !name.is_empty());
            Frame { function, file: file.into(), line: line.parse().unwrap(), object: parts[2].into() }
        };
        STACKS[site.index()].iter().map(frame).collect()
    }

    fn properties(&self) -> Properties {
        Properties::default()
    }
}

fn found(violation: Violation, is_warning: bool) -> Found {
    Found { violation, is_warning, story: Vec::new(), repeats: Vec::new(), repeat_flags: Vec::new() }
}

fn misuse(rank: u32, site: u32, usage: Usage) -> Found {
    let violation = Violation::new(Kind::Usage(Rank(rank), usage));
    found(violation.note(Rank(rank), Some(Site(site)), Fact::MadeCall), false)
}

fn no_space(rank: u32, site: u32) -> Found {
    misuse(rank, site, Usage::NoSpace { size: 100 + u64::from(rank), overhead: 96, attached: 128 })
}

fn unfreed(rank: u32, site: u32) -> Found {
    let reason = StopReason::Message("never frees a communicator".into());
    found(Violation::stopped(Rank(rank), Property::Leak, Some(Site(site)), reason), true)
}

fn exits(rank: u32, status: i32) -> Found {
    found(Violation::stopped(Rank(rank), Property::Assertion, None, StopReason::Exited(status)), false)
}

fn report(found: &[Found], suppressions: &str) -> Report {
    let mut report =
        Case::from_text("app", "[[process]]\nranks = '0..4'\nprogram = ''").unwrap().check().unwrap();
    report.text.facts.clear();
    report.set_findings(&Job, found, &Suppressions::from_text("known.txt", suppressions).unwrap());
    report
}

/// The sites, of all those at which a buffered send fails, that an entry hides.
fn hidden_by(entry: &str) -> Vec<u32> {
    let suppressions = Suppressions::from_text("known.txt", entry).unwrap();
    (0..STACKS.len() as u32).filter(|&site| suppressions.hides(&Job, &no_space(0, site).violation)).collect()
}

#[test]
fn a_report_tells_each_distinct_finding_once() {
    let decision = Fact::Decided { decision: Decision::RanFirst, times: 1, omitted: 0 };
    let story = vec![Note { rank: Rank(1), site: Some(Site(2)), fact: decision }];
    let reused = Found {
        story,
        repeat_flags: vec!["--seed".into(), "7".into()],
        ..misuse(1, 0, Usage::RequestReused)
    };
    let all = [
        unfreed(0, 3),
        no_space(2, 2),
        no_space(0, 0),
        reused,
        no_space(1, 0),
        no_space(3, 6),
        unfreed(1, 3),
    ];
    let mut report = report(&all, "usage function=main line=20\n\ndeadlock");
    report.assume("all ranks are on one host".into());
    report.assume("all ranks are on one host".into());
    report.set_repeats(|flags| format!("rendez check {}", flags.join(" ")).trim().into());
    insta::assert_snapshot!(report);
}

#[test]
fn warnings_and_suppressed_findings_leave_the_verdict_alone_unless_denied() {
    let mut report = report(&[no_space(0, 0), unfreed(0, 3)], "usage");
    assert_eq!((&report.verdict, report.findings().len()), (&Verdict::Holds, 0));
    assert_eq!((report.warnings.len(), report.suppressed.len()), (1, 1));
    report.deny_warnings();
    assert_eq!(
        (report.violated(), report.findings().len(), report.warnings.len()),
        (Some(Property::Leak), 1, 0)
    );
}

#[test]
fn a_verdict_that_is_withdrawn_has_no_findings() {
    let mut report = report(&[no_space(0, 0), exits(0, 1)], "");
    report.assert_violates(Property::Assertion);
    report.verdict = Verdict::Incomplete { message: "a doubt".into() };
    assert_eq!(serde_json::json!(report)["findings"], serde_json::json!([]));
}

#[test]
fn each_printed_entry_hides_its_own_finding_and_no_other() {
    let mut all: Vec<Found> = (0..6).flat_map(|site| [no_space(0, site), unfreed(1, site)]).collect();
    let warning = Found { is_warning: true, ..misuse(0, 3, Usage::RequestReused) };
    all.extend([no_space(1, 6), exits(0, 1), exits(12, -3), warning]);
    let whole = report(&all, "");
    let told: Vec<_> = whole.findings().into_iter().chain(whole.warnings.clone()).collect();
    assert_eq!(told.len(), 14);
    for finding in &told {
        let text = finding.text("", None);
        let pasted: Vec<&str> = text.lines().filter(|line| line.starts_with("  suppress ")).collect();
        for entry in [finding.suppression.clone().unwrap(), pasted.join("\n")] {
            let after = report(&all, &entry);
            let [hidden] = &after.suppressed[..] else { panic!("{entry}\n{after}") };
            assert_eq!((&hidden.message, &hidden.notes), (&finding.message, &finding.notes));
            assert_eq!(after.findings().len() + after.warnings.len(), told.len() - 1, "{entry}");
            assert!(after.unused_suppressions.is_empty(), "{entry}");
        }
    }
}

#[test]
fn an_entry_matches_any_frame_but_all_its_keys_match_one() {
    for (entry, sites) in [
        ("usage function=pack", &[0, 1, 6][..]),
        ("usage function=exchange", &[0]),
        ("usage function=exchange file=main.c", &[]),
        ("* function=pac", &[]),
        ("* function=p?c*", &[0, 1, 6]),
        ("* function='Grid<*>::operator[]'", &[5]),
        ("usage file=src/halo.c line=12", &[1]),
        ("usage file=alo.c", &[]),
        ("usage file=src/*", &[0, 1, 6]),
        ("usage library=libgrid", &[3, 4]),
        ("usage library=libgrid.so", &[3, 4]),
        ("usage library=libgri", &[]),
        ("usage message='*buffered send*' file=io.c", &[6]),
        ("leak function=pack", &[]),
        ("warning usage", &[]),
    ] {
        assert_eq!(hidden_by(entry), sites, "{entry}");
    }
}

#[test]
fn a_finding_that_is_hidden_under_one_caller_is_still_told_under_another() {
    let report = report(&[no_space(0, 0), no_space(1, 6)], "usage function=exchange");
    assert_eq!((report.suppressed.len(), report.findings()[0].notes[0].rank), (1, Rank(1)));
}

#[test]
fn a_file_reads_alike_however_it_was_typed_or_saved() {
    for text in [
        "\u{feff}# Known.\r\n\r\nusage function=exchange  # ours\r\nusage line=20\r\n",
        "usage function=exchange\rusage line=20",
        "\tUsage\u{a0}Function = “exchange”\n suppress  usage line= 20 ",
        "usage function =\"exchange\"\nusage line='20'",
    ] {
        assert_eq!(hidden_by(text), [0, 2], "{text:?}");
    }
}

#[test]
fn a_mistake_in_an_entry_is_shown_with_its_place() {
    let mistakes = [
        "laek function=f",
        "function=f",
        "leak fucntion=f",
        "leak function=operator new",
        "leak function='f",
        "leak function= file=a.c",
        "leak file=a.c file=b.c",
        "leak line=ten",
    ];
    let error = |line| Suppressions::from_text("known.txt", &format!("# é\n{line}")).unwrap_err().to_string();
    insta::assert_snapshot!(mistakes.map(error).join("\n\n"));
}

#[test]
fn an_incomplete_search_says_what_it_covered() {
    let site = |site, choices| Branching { at: Job.locate(Site(site)), choices, alternatives: 3 * choices };
    let mut report = report(&[], "");
    let Figures::Check { coverage, .. } = &mut report.figures else { panic!("not a search") };
    *coverage = Some(Coverage {
        runs: 5210,
        calls: 0,
        departures: Some(2),
        branching: vec![site(2, 4), site(5, 1200)],
    });
    assert!(!report.to_string().contains("Covered"));
    report.verdict = Verdict::Incomplete { message: "the time ran out".into() };
    insta::assert_snapshot!(report);
}

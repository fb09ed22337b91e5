//! Programs that one run decides.

use super::*;
use crate::check::Reduction;
use crate::check::search::finding::Defect;
use crate::check::search::single_run::{RunEnd, single_run};
use crate::check::states::effect::Failure;

fn flood(messages: u32, receives: u32) -> Case {
    Case::of(&[
        &format!("barrier(); for i in 0..{receives} {{ recv(from=1, tag=i) }}"),
        &format!("for i in 0..{messages} {{ r[i] = isend(to=0, tag=i) }}; barrier(); waitall(r)"),
    ])
}

fn run_once(case: &Case) -> RunEnd {
    let (setup, options) = (case.setup(), Options::default());
    single_run(System::new(&case.scenario, &setup, &options), None, &mut |_| {}).end
}

#[test]
fn a_flood_holds_at_any_size_in_work_that_grows_as_it_does() {
    let bytes_allocated = |messages| {
        let case = flood(messages, messages);
        let options = Options { threads: 1, ..Options::default() };
        allocation_counter::measure(|| assert_eq!(case.with(options).verdict, Verdict::Holds)).bytes_total
    };
    let (third, whole) = (bytes_allocated(1000), bytes_allocated(3000));
    assert!(whole < 4 * third, "{third} and {whole}");
    for messages in [1, 2, 5, 9, 17, 33, 65, 300] {
        assert!(bytes_allocated(messages) < third, "{messages}");
    }
}

#[test]
fn a_long_run_that_fails_is_its_own_counterexample() {
    for receives in [999, 1001] {
        let result = flood(1000, receives).with(Options::default());
        assert_eq!(
            (result.verdict.property(), result.reductions),
            (Some(Property::Deadlock), vec![Reduction::MpiRules])
        );
        assert!(result.covered.states < 10_000);
    }
    assert_eq!(flood(1000, 999).on("openmpi-1.3-sm").settled(), Some(Property::Leak));
    let wrong_value = Case::of(&[
        "for i in 0..500 { m = recv(from=1); assert m.value < 499 }",
        "for i in 0..500 { send(to=0, value=i) }",
    ]);
    assert_eq!(wrong_value.settled(), Some(Property::Assertion));
}

#[test]
fn one_run_agrees_with_the_full_search() {
    let programs: [&[&str]; 7] = [
        &["send(to=1); recv(from=1)", "send(to=0); recv(from=0)"],
        &["send(to=1, size=1MiB); recv(from=1)", "probe(from=0); recv(from=0, size=1MiB); ssend(to=0)"],
        &["bcast(root=0); send(to=1)", "recv(from=0); bcast(root=0)"],
        &["a = ibarrier(); send(to=1); wait(a)", "recv(from=0); a = ibarrier(); wait(a)"],
        &["send(to=1, tag=1); send(to=1, tag=2)", "recv(from=0, tag=2); recv(from=0, tag=1)"],
        &["r = isend(to=0); recv(from=0); wait(r); r = isend(to=1)", "recv(from=0)"],
        &["send(to=1, size=16)", "recv(from=0, size=8)"],
    ];
    for programs in programs {
        for profile in ["portable", "openmpi-1.3-sm", "mpich-ucx"] {
            let case = Case::of(programs).on(profile);
            let property = match run_once(&case) {
                RunEnd::Holds(_) => None,
                RunEnd::Fails(Defect::Stuck(_)) => Some(Property::Deadlock),
                RunEnd::Fails(Defect::End(violation) | Defect::Step(Failure::Violation(violation))) => {
                    Some(violation.property)
                }
                _ => panic!("{programs:?} on {profile} is undecided"),
            };
            assert_eq!(property, case.unreduced().verdict.property(), "{programs:?} on {profile}");
        }
    }
}

#[test]
fn whatever_could_tell_runs_apart_is_left_to_the_search() {
    let receivers = [
        "recv(from=any)",
        "iprobe(from=1); recv(from=1)",
        "r = irecv(from=1); waitany(r)",
        "r = irecv(from=1); cancel(r); wait(r)",
        "x = choose(0..2); recv(from=1)",
        "signal(1); recv(from=1)",
        "attach(8); recv(from=1)",
        "recv(from=1); loop { sendrecv(to=0, from=0) }",
    ];
    for receiver in receivers {
        assert!(matches!(run_once(&Case::of(&[receiver, "send(to=0)"])), RunEnd::Undecided), "{receiver}");
    }
}

#[test]
fn a_server_that_works_through_a_backlog_is_not_taken_for_endless() {
    let server = "barrier(); loop { m = recv(from=1); if m.value { break }; repeat 9 { compute(1) } }";
    let client = "for i in 0..500 { r[i] = isend(to=0, value=i == 499) }; barrier(); waitall(r)";
    assert!(matches!(run_once(&Case::of(&[server, client])), RunEnd::Holds(_)));
}

#[test]
fn coverage_is_judged_by_a_search_even_where_one_run_decides() {
    let reductions = |coverage| {
        flood(5, 5).on("openmpi-1.3-sm").with(Options { coverage, ..Options::default() }).reductions
    };
    assert_eq!([false, true].map(reductions), [[Reduction::MpiRules], [Reduction::PartialOrder]]);
}

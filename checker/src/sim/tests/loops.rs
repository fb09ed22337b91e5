//! Polling loops, and jobs that never end.

use super::*;

const TESTS: &str = "r = irecv(from=1); m = test(r); while !m.found { compute(1us); m = test(r) }";
const PROBES: &str =
    "k = 0; loop { k = (k + 1) % 5; m = iprobe(from=1, tag=k); if m.found { break } }; recv(from=1)";

#[test]
fn a_polling_loop_sleeps_until_its_message_comes() {
    for poller in [TESTS, PROBES] {
        for profile in ["portable", "openmpi-1.3-sm"] {
            let case = Case::new(&[("0", poller), ("1", "compute(10s); send(to=0)")]).on(profile);
            let report = case.passes();
            assert!(report.events < 100, "{} events", report.events);
            assert_eq!(case.sweep(60).verdict, Verdict::Passed);
        }
    }
}

#[test]
fn the_time_of_a_sleeping_loop_goes_where_its_rounds_would_put_it() {
    let case = Case::new(&[("0", TESTS), ("1", "compute(1s); send(to=0)")]).set(FREE).set("call_time=3us");
    let Spent { compute_ns, calls_ns, .. } = case.passes().spent[0];
    assert_eq!([compute_ns / 1_000_000, calls_ns / 1_000_000], [250, 750]);
}

#[test]
fn a_polling_loop_does_not_hide_a_deadlock() {
    for poller in [TESTS, PROBES] {
        for schedule in Schedule::ALL.map(Some) {
            let report = Case::new(&[("0", poller), ("1", "recv(from=0)")])
                .with(Options { schedule, ..Options::default() });
            assert_eq!(broken(&report), Some(Property::Deadlock));
        }
    }
}

#[test]
fn a_loop_that_can_give_up_is_no_deadlock() {
    for poller in
        ["repeat 1000 { iprobe(from=0) }", "loop { iprobe(from=0); x = choose(0..50); if x == 7 { break } }"]
    {
        assert_eq!(Case::new(&[("0", poller)]).sweep(30).verdict, Verdict::Passed);
    }
}

#[test]
fn free_polls_let_time_pass() {
    let counter =
        "n = 0; loop { n = n + 1; m = iprobe(from=1); if m.found { break } }; recv(from=1); assert n > 50";
    Case::new(&[("0", counter), ("1", "compute(100); send(to=0)")]).set(FREE).passes();
}

#[test]
fn an_endless_job_is_incomplete_unless_it_is_already_violated() {
    let processes = [
        ("0", "loop { recv(from=any); compute(20us) }"),
        ("1..4", "loop { r = isend(to=0, size=32KiB); send(to=0, size=32KiB); wait(r) }"),
    ];
    let options = Options { max_events: Some(5000), ..Options::default() };
    let endless = Case::new(&processes).on("openmpi-1.3-sm").with(options.clone());
    assert_eq!(endless.verdict, Verdict::Incomplete(Limit::Events(5000)));
    let unfair = Case::asking("max_bypass = 2", &processes).on("openmpi-1.3-sm").with(options);
    assert_eq!((broken(&unfair), unfair.events), (Some(Property::Bypass), endless.events));
}

#[test]
fn a_job_that_outgrows_its_memory_is_incomplete() {
    for runs in [1, 50] {
        let options = Options { max_memory: Some(1 << 20), runs, ..Options::default() };
        let report = Case::new(&[("0", "loop { bsend(to=0) }")]).with(options);
        assert_eq!(report.verdict, Verdict::Incomplete(Limit::Memory(1 << 20)));
    }
}

#[test]
fn real_and_virtual_time_both_run_out() {
    let max_time = Some(std::time::Duration::ZERO);
    for runs in [1, 50] {
        let report = Case::new(&[("0", "repeat 1 << 20 { compute(1) }")]).with(Options {
            max_time,
            runs,
            ..Options::default()
        });
        assert!(matches!(report.verdict, Verdict::Incomplete(Limit::Time(_))));
    }
    for settings in
        ["", "progress=background", "timer_every=10 timer_time=9 deschedule_every=3 deschedule_time=1s"]
    {
        let case =
            Case::new(&[("0", "repeat 30000 { compute(360000s) }; send(to=1)"), ("1", "recv(from=0)")]);
        assert_eq!(case.set(settings).sweep(1).verdict, Verdict::Incomplete(Limit::VirtualTime));
    }
}

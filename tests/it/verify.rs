//! `rendez verify`: the built-in profiles hold, and a faulty protocol gets a scenario and a trace that show the fault.
//! `protocol_mutants.rs` has the faults of the engine's own.

use crate::support::{Scratch, rendez};
use rendez::plugin::{FlowControl, Layer, LinkProfile, ProtocolError, State, Wire, register_flow_control};
use rendez::{Case, Figures, Profile, Property, Report, VerifyOptions};
use serde_json::Value;

/// Test builds are hardly optimised, so most searches here have one message outstanding, and not the default two.
fn quick() -> VerifyOptions {
    VerifyOptions { outstanding: 1, ..VerifyOptions::default() }
}

fn unreached(report: &Report) -> &[&'static str] {
    let Figures::Verify { unreached, .. } = &report.figures else { panic!("not a verification") };
    unreached
}

#[test]
fn every_built_in_profile_holds() {
    for (name, _) in Profile::BUILTINS {
        Case::of_profile(name).unwrap().verify_with(&quick()).unwrap().assert_ok();
    }
}

#[test]
fn a_lossy_link_holds_under_a_layer_that_is_proved() {
    let report =
        rendez("verify --profile native --set loss=10% --outstanding 1 --only order").exits(0).stdout.clone();
    assert!(
        report.contains("link reliable under any traffic") && report.contains("does not lose for ever"),
        "{report}"
    );
}

#[test]
fn the_mechanisms_of_a_profile_are_all_reached() {
    let only = ["order", "buffers", "sizes"].map(String::from).into();
    let report = Case::of_profile("native").unwrap().verify_with(&VerifyOptions { only, ..quick() }).unwrap();
    let steps = [
        "credit is returned",
        "falls back to rendezvous",
        "reads the sender's",
        "writes the receiver's",
        "evicted",
    ];
    for step in steps.into_iter().chain([
        "used again",
        "unmapping",
        "registration fails",
        "parked",
        "cancel succeeds",
    ]) {
        assert!(
            !unreached(&report).iter().any(|text| text.contains(step)),
            "{step}: {:#?}",
            unreached(&report)
        );
    }
    assert!(unreached(&report).contains(&"a sequence number wraps"));
}

#[test]
fn direct_searches_of_three_and_four_ranks_agree_with_a_pair_and_the_rest() {
    let case =
        Case::of_profile("openmpi-1.3-sm").unwrap().set("ranks_per_host", 2).set("remote.offload", true);
    let pair = case.verify_with(&quick()).unwrap();
    pair.assert_ok();
    for ranks in [3, 4] {
        let direct = case.verify_with(&VerifyOptions { ranks: Some(ranks), ..quick() }).unwrap();
        direct.assert_ok();
        assert!(
            unreached(&pair).iter().all(|step| unreached(&direct).contains(step)),
            "{ranks} ranks do more"
        );
    }
}

#[test]
fn the_report_says_what_was_searched_scaled_and_assumed() {
    let command = "verify --profile openmpi-5-sm --outstanding 1 --only order,rest-order";
    let text = rendez(command).exits(0).stdout;
    for words in
        ["holds: no program that keeps within", "1 + 1", "proves ", "promote_after 16 → 1", "assumes "]
    {
        assert!(text.contains(words), "`{words}` in\n{text}");
    }
    let [one, two] =
        ["1", "2"].map(|threads| rendez(&format!("{command} --json --threads {threads}")).json());
    assert_eq!(one, two);
    assert_eq!((&one["command"], &one["verdict"]), (&Value::from("verify"), &Value::from("holds")));
    assert!(
        one["scaled"].as_array().unwrap().iter().any(|it| it["key"] == "promote_after" && it["from"] == 16)
    );
}

#[test]
fn a_budget_leaves_it_incomplete_and_bad_input_is_refused() {
    let cut_short = rendez("verify --profile native --max-states 100 --json").exits(3).json();
    assert!(cut_short["searches"].as_array().unwrap().iter().any(|search| search["holds"] == false));
    rendez("verify --profile natvie").exits(2).says("native");
    rendez("verify --outstanding 0").exits(2).says("--outstanding");
    rendez("verify --size 1TiB").exits(2).says("a message has at most");
    rendez("verify --only buffers").exits(2).says("no search called buffers");
    rendez("verify --set max_bypass=0").exits(2).says("does not judge");
    rendez("verify --set loss=10% --set reordering=1% --max-time 1ms").exits(3);
}

#[test]
fn keys_at_the_ends_of_their_ranges_get_a_verdict() {
    let verify = "verify --profile native --outstanding 1 --only calls";
    rendez(&format!("{verify} --set own.loss=1%")).exits(0);
    let largest = "--set eager_limit=128GiB --set header_size=0 --set fragment_size=128GiB";
    rendez(&format!("{verify} {largest} --max-states 1000")).exits(3);
}

#[derive(Clone, Copy, Debug, PartialEq, Wire)]
enum Signal {
    Ready,
}

/// One packet at a time, each answered by a `Ready`. It takes a fault from the link's `window`.
#[derive(Debug, Default, PartialEq, State)]
struct StopAndWait {
    is_waiting: bool,
    owes_answer: bool,
    /// Under a fault, how many packets have been handled, up to the first that gets no answer.
    handled: u8,
}

const FORGETS_THE_FIFTH: u32 = 2;
/// The first answer goes back and forth for ever.
const ANSWERS_ANSWERS: u32 = 3;

impl Layer for StopAndWait {}

impl FlowControl for StopAndWait {
    type Packet = Signal;

    fn may_send(&self, _: &LinkProfile) -> bool {
        !self.is_waiting
    }

    fn on_transmitted(&mut self, _: &LinkProfile, _: u64) {
        self.is_waiting = true;
    }

    fn on_handled(&mut self, link: &LinkProfile) {
        let forgets_from = if link.window == ANSWERS_ANSWERS { 2 } else { 5 };
        self.handled = (self.handled + u8::from(link.window != 0)).min(forgets_from);
        self.owes_answer |= self.handled < forgets_from;
    }

    fn due(&self, _: &LinkProfile) -> Option<Signal> {
        self.owes_answer.then_some(Signal::Ready)
    }

    fn on_sent(&mut self, _: &LinkProfile, _: Signal) {
        self.owes_answer = false;
    }

    fn on_packet(&mut self, link: &LinkProfile, _: Signal) -> Result<(), ProtocolError> {
        self.is_waiting = false;
        self.owes_answer |= link.window == ANSWERS_ANSWERS;
        Ok(())
    }
}

fn stop_and_wait(profile: &str, fault: u32) -> Case {
    static REGISTERED: std::sync::Once = std::sync::Once::new();
    REGISTERED.call_once(|| register_flow_control::<StopAndWait>("stop-and-wait").unwrap());
    Case::of_profile(profile).unwrap().set("flow_control", "stop-and-wait").set("window", fault)
}

fn only(search: &str) -> VerifyOptions {
    VerifyOptions { only: vec![search.into()], ..quick() }
}

#[test]
fn a_correct_protocol_of_ones_own_holds() {
    stop_and_wait("openmpi-5-tcp", 0).verify_with(&only("exchange")).unwrap().assert_ok();
}

#[test]
fn a_fault_that_takes_many_messages_gets_a_scenario_and_a_trace() {
    for profile in ["openmpi-5-tcp", "portable"] {
        let scratch = Scratch::new();
        let case = stop_and_wait(profile, FORGETS_THE_FIFTH).trace_to(scratch.path("found.trace"));
        let report = case.verify_with(&only("order")).unwrap();
        report.assert_violates(Property::Deadlock);
        let Figures::Verify { scenario: Some(scenario), .. } = &report.figures else { panic!("{report}") };
        let scenario = Case::from_text("found", scenario).unwrap();
        scenario.check().unwrap().assert_violates(Property::Deadlock);
        let trace = rendez::open_trace(&scratch.path("found.trace")).unwrap();
        assert_eq!(trace.ending().unwrap().violation.as_ref().unwrap().property, Property::Deadlock);
        assert!(report.to_string().contains("found by   order, local link"), "{report}");
    }
}

#[test]
fn packets_that_never_stop_are_a_livelock() {
    let report = stop_and_wait("openmpi-5-tcp", ANSWERS_ANSWERS).verify_with(&only("transfers")).unwrap();
    report.assert_violates(Property::Livelock);
}

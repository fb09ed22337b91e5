//! Links that lose, duplicate and reorder, the reliability layer on them, and timers.

#[path = "../../examples/selective_repeat/protocol.rs"]
mod selective_repeat;

use crate::support::{Scratch, rendez};
use rendez::checker::check::prove_reliability;
use rendez::plugin::*;
use rendez::transports::udp::Udp;
use rendez::transports::{Transport, conformance};
use rendez::{Case, CheckOptions, Profile, Property, Report, RunOptions, SimOptions, Verdict};
use selective_repeat::{Packet, SelectiveRepeat};

const STREAM: &str = "examples/protocols/stream.toml";

const FANIN: &str = "[[process]]\nranks = '0'\nprogram = 'recv(from=any); recv(from=any)'\n[[process]]\nranks = '1..=2'\nprogram = 'send(to=0)'";

fn stream(layer: &str, messages: u32) -> Case {
    Case::read(STREAM).unwrap().set("reliability", layer).set("messages", messages)
}

/// A job of two ranks under `native`.
fn pair(first: &str, second: &str) -> Case {
    let text = format!(
        "[[process]]\nranks = '0'\nprogram = '{first}'\n[[process]]\nranks = '1'\nprogram = '{second}'"
    );
    Case::from_text("pair.toml", &text).unwrap().profile("native")
}

fn found(report: &Report) -> Option<Property> {
    assert!(!matches!(report.verdict, Verdict::Incomplete { .. }), "{report}");
    report.violated()
}

fn sweep(case: &Case, runs: u64) -> Report {
    case.sim_with(&SimOptions { runs, threads: 1, ..SimOptions::default() }).unwrap()
}

const NO_TIMER: u8 = 0;
const ACKNOWLEDGES_ONCE: u8 = 1;
const TIMER_SENDS_NOTHING: u8 = 2;
const ALLOWS_OVERTAKING: u8 = 3;
const PANICS: u8 = 4;

/// Selective repeat, with one mistake.
#[derive(Debug, Default, PartialEq, State)]
struct Mistaken<const MISTAKE: u8> {
    layer: SelectiveRepeat<2, 1>,
    last_data: Option<u8>,
}

impl<const MISTAKE: u8> Layer for Mistaken<MISTAKE> {
    fn timer(&self, link: &LinkProfile) -> Option<u64> {
        self.layer.timer(link).filter(|_| MISTAKE != NO_TIMER)
    }
}

impl<const MISTAKE: u8> Reliability for Mistaken<MISTAKE> {
    type Packet = Packet;
    const OVERTAKING_MAX: u8 = (MISTAKE == ALLOWS_OVERTAKING) as u8;

    fn has_room(&self, link: &LinkProfile) -> bool {
        self.layer.has_room(link)
    }

    fn send(&mut self, parcel: Parcel, cx: &mut LinkContext<'_, Packet>) {
        self.layer.send(parcel, cx);
    }

    fn on_packet(
        &mut self,
        packet: Packet,
        parcel: Option<Parcel>,
        cx: &mut LinkContext<'_, Packet>,
    ) -> Result<(), ProtocolError> {
        match (MISTAKE, packet) {
            (ACKNOWLEDGES_ONCE, Packet::Data(number)) if self.last_data.replace(number) == Some(number) => {
                Ok(())
            }
            (PANICS, Packet::Ack(_)) => panic!("an acknowledgement"),
            _ => self.layer.on_packet(packet, parcel, cx),
        }
    }

    fn on_timer(&mut self, cx: &mut LinkContext<'_, Packet>) {
        if MISTAKE != TIMER_SENDS_NOTHING {
            self.layer.on_timer(cx);
        }
    }
}

#[test]
fn selective_repeat_holds_and_the_report_says_what_it_assumes() {
    let report = rendez(&format!("check {STREAM} --json")).exits(0).json();
    let assumes: Vec<_> =
        report["assumes"].as_array().unwrap().iter().map(|it| it["text"].as_str().unwrap()).collect();
    let expected = [
        "the local link does not lose for ever, and never alters or invents a datagram",
        "on the local link no datagram arrives after more than 1 datagram sent later",
    ];
    assert_eq!((report["verdict"].as_str(), &assumes[..]), (Some("holds"), &expected[..]));
}

#[test]
fn a_window_over_half_the_numbers_delivers_twice_and_its_trace_repeats_and_is_drawn() {
    register_reliability::<SelectiveRepeat<4, 3>>("selective-repeat-buggy").unwrap();
    let (scratch, case) = (Scratch::new(), stream("selective-repeat-buggy", 8));
    let report = case.clone().trace_to(scratch.path("t.trace")).check().unwrap();
    assert_eq!(found(&report), Some(Property::Integrity));
    let text = report.to_string();
    assert!(text.contains("for the second time") && text.contains("got Data(0) from rank 0 again"), "{text}");
    let trace = rendez::open_trace(&scratch.path("t.trace")).unwrap();
    assert_eq!(Case::of_trace(&trace).unwrap().replay().unwrap().violated(), Some(Property::Integrity));
    let picture = rendez::traces::picture::Picture::of(&trace, 0..=u64::MAX).unwrap();
    assert!(rendez::traces::picture::svg(&[picture]).contains("= duplicate, □ timeout"));
    assert_eq!(found(&sweep(&case.set("messages", 30), 200)), Some(Property::Integrity));
}

#[test]
fn each_mistake_of_a_layer_is_found_on_the_link_that_shows_it_and_on_no_better_one() {
    fn try_out<const MISTAKE: u8>(name: &'static str, messages: u32, cause: &str, property: Property) {
        register_reliability::<Mistaken<MISTAKE>>(name).unwrap();
        let case = stream(name, messages).set("duplication", 0).set("reordering", 0);
        assert_eq!(found(&case.clone().set(cause, "1%").check().unwrap()), Some(property), "{name}");
        assert_eq!(found(&case.set(cause, 0).check().unwrap()), None, "{name}");
    }
    try_out::<NO_TIMER>("no-timer", 2, "loss", Property::Deadlock);
    try_out::<ACKNOWLEDGES_ONCE>("acknowledges-once", 4, "loss", Property::Livelock);
    try_out::<TIMER_SENDS_NOTHING>("timer-sends-nothing", 1, "loss", Property::Livelock);
    try_out::<ALLOWS_OVERTAKING>("allows-overtaking", 3, "reordering", Property::Integrity);
}

#[test]
fn a_layer_that_panics_is_named_by_a_search_a_simulation_and_a_real_run() {
    register_reliability::<Mistaken<PANICS>>("panics").unwrap();
    let case = stream("panics", 8);
    for report in [case.check().unwrap(), case.sim().unwrap()] {
        assert_eq!(found(&report), Some(Property::Invariant));
    }
    let error = case
        .set("messages", 20_000)
        .run_with(RunOptions { transport: Transport::Udp, ..RunOptions::default() });
    let error = error.unwrap_err().to_string();
    assert!(error.contains("the reliability layer `panics` panics in `on_packet`"), "{error}");
}

#[test]
fn the_proof_of_a_layer_succeeds_exactly_where_its_numbers_suffice() {
    fn is_proved<const NUMBERS: u8, const WINDOW: u8>(name: &'static str) -> bool {
        register_reliability::<SelectiveRepeat<NUMBERS, WINDOW>>(name).unwrap();
        let mut profile = Profile::default();
        profile.set("reliability", name).unwrap();
        prove_reliability(&profile.local, &Default::default()).is_some()
    }
    assert!(is_proved::<2, 1>("2-1") && is_proved::<4, 2>("4-2") && is_proved::<5, 2>("5-2"));
    assert!(!is_proved::<1, 1>("1-1") && !is_proved::<3, 2>("3-2") && !is_proved::<5, 3>("5-3"));
}

#[test]
fn a_job_has_the_same_verdict_and_outcomes_on_a_proved_link_as_in_the_search_of_every_datagram() {
    register_reliability::<SelectiveRepeat<2, 1>>("alternating-bit").unwrap();
    let cases = [
        pair("ssend(to=1); recv(from=1)", "ssend(to=0); recv(from=0)"),
        pair("send(to=1, tag=1); send(to=1, tag=2)", "recv(from=0, tag=2)"),
        pair("for i in 0..3 { send(to=1) }", "for i in 0..3 { recv(from=0) }").set("rails", 2),
        pair("ssend(to=1, size=0)", "recv(from=any)"),
        Case::from_text("fanin.toml", FANIN).unwrap().profile("native"),
    ];
    for case in cases {
        let case = case.set("loss", "10%").set("duplication", "1%").set("reliability", "alternating-bit");
        let [proved, searched] = [true, false].map(|reduce| {
            let report =
                case.check_with(&CheckOptions { outcomes: true, reduce, ..CheckOptions::default() }).unwrap();
            assert_eq!(report.to_string().contains("reliable under any traffic"), reduce);
            (found(&report), serde_json::json!(report)["outcomes"].clone())
        });
        assert_eq!(proved, searched);
    }
}

#[test]
fn a_simulated_run_repeats_by_its_seed_and_from_its_trace() {
    let scratch = Scratch::new();
    let faults = "--set loss=20% --set duplication=20% --set reordering=20%";
    let command = format!(
        "sim {}/examples/scenarios/compositor.toml --profile native --set frames=12 {faults} --json",
        env!("CARGO_MANIFEST_DIR")
    );
    let [first, again, other] = [1, 1, 2]
        .map(|seed| scratch.rendez(&format!("{command} --seed {seed}")).json()["virtual_ns"].clone());
    assert!(first == again && first != other, "{first} {again} {other}");
    for schedule in ["timed", "adversarial"] {
        let simulated = scratch.rendez(&format!("{command} --schedule {schedule} --trace t.jsonl")).json();
        assert_eq!(scratch.rendez("replay t.jsonl --json").json()["verdict"], simulated["verdict"]);
        let trace = String::from_utf8(scratch.read("t.jsonl")).unwrap();
        assert!(["Lost", "Duplicate", "Timeout"].iter().all(|event| trace.contains(event)), "{schedule}");
    }
    rendez(&format!("sim {STREAM} --set messages=20 --runs 100 {faults}")).exits(0);
}

#[test]
fn a_share_is_a_percentage_and_only_udp_drops_one() {
    rendez(&format!("sim {STREAM} --set loss=0.1")).exits(2).says("`0.1` is not a percentage");
    rendez(&format!("sim {STREAM} --set loss=100%")).exits(2).says("not between 0.0001% and 99%");
    rendez(&format!("run {STREAM} --transport tcp")).exits(2).says("use `--transport udp`");
    rendez(&format!("run {STREAM} --transport udp --set messages=500")).exits(0);
}

#[test]
fn selective_repeat_conforms_on_udp_that_loses_duplicates_and_reorders() {
    register_reliability::<SelectiveRepeat<6, 2>>("selective-repeat").unwrap();
    let mut profile = Profile::default();
    for (key, value) in
        [("reliability", "selective-repeat"), ("loss", "10%"), ("duplication", "5%"), ("reordering", "5%")]
    {
        profile.set(key, value).unwrap();
    }
    let report = conformance::check_with(
        move |directory| Udp::open(directory, &profile.remote),
        crate::links::patient(),
    );
    crate::links::assert_conforms(&report, &["offers", "landing", "races", "get", "put"]);
}

#[test]
#[ignore = "system tier: needs netpipe-mpich2"]
fn netpipe_passes_on_udp_that_drops_a_tenth() {
    crate::mpi::netpipe_passes("udp --set loss=10%");
}

/// Flow control that lets one packet out, and the next only once its timer has fired. Unless it `OPENS`, that does nothing.
#[derive(Debug, Default, PartialEq, State)]
struct Paced<const OPENS: bool> {
    is_closed: bool,
}

impl<const OPENS: bool> Layer for Paced<OPENS> {
    fn timer(&self, _: &LinkProfile) -> Option<u64> {
        self.is_closed.then_some(PACE_NS)
    }
}

const PACE_NS: u64 = 20_000_000;

impl<const OPENS: bool> FlowControl for Paced<OPENS> {
    type Packet = Packet;

    fn may_send(&self, _: &LinkProfile) -> bool {
        !self.is_closed
    }

    fn on_transmitted(&mut self, _: &LinkProfile, _: u64) {
        self.is_closed = true;
    }

    fn on_timer(&mut self, _: &LinkProfile) {
        self.is_closed = !OPENS;
    }

    fn due(&self, _: &LinkProfile) -> Option<Packet> {
        None
    }

    fn on_sent(&mut self, _: &LinkProfile, _: Packet) {}

    fn on_packet(&mut self, _: &LinkProfile, _: Packet) -> Result<(), ProtocolError> {
        Err(ProtocolError)
    }
}

#[test]
fn a_timer_of_flow_control_is_a_choice_in_a_search_and_follows_each_clock() {
    register_flow_control::<Paced<true>>("paced").unwrap();
    register_flow_control::<Paced<false>>("stalled").unwrap();
    let case =
        pair("for i in 0..3 { send(to=1) }", "for i in 0..3 { recv(from=0) }").set("flow_control", "paced");
    for reduce in [true, false] {
        let options = CheckOptions { reduce, ..CheckOptions::default() };
        assert_eq!(case.check_with(&options).unwrap().verdict, Verdict::Holds);
        let stalled = case.clone().set("flow_control", "stalled").check_with(&options).unwrap();
        assert_eq!(found(&stalled), Some(Property::Deadlock));
    }
    assert_eq!(found(&sweep(&case, 20)), None);
    let time = |report: Report, key: &str| {
        serde_json::json!(report)[key].as_u64().filter(|_| found(&report).is_none())
    };
    assert_eq!(time(case.sim().unwrap(), "virtual_ns").map(|ns| ns / PACE_NS), Some(3));
    assert!(time(case.run().unwrap(), "elapsed_ns") >= Some(2 * PACE_NS));
}

//! The page, the SVG and the file for Perfetto.

mod browsers;
mod facts;

use crate::support::{Scratch, rendez};
use quick_xml::events::Event;
use serde_json::Value;
use std::fs;

const MARKUP: &str = "</script><img src=x onerror=alert(1)>&amp;]]><!--";

const RECORDED_RING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/traces/gallery/ring-openmpi.trace");
/// A trace of format 1, whose collectives are sends and receives.
const STORED_COLLECTIVES: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/traces/program-check-assertion.trace");

/// A folder with the traces of these names.
fn traces(names: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    for &name in names {
        let example =
            |command: &str| _ = rendez(&format!("{command} --trace '{}'", scratch.path(name).display()));
        let scenario = |command: &str, head: &str, ranks: u32, program: &str| {
            let text = format!("{head}\nranks = '0..{ranks}'\nprogram = '''\n{program}'''");
            _ = scratch.write("<i>.toml", &text).rendez(&format!("{command} '<i>.toml' --trace {name}"));
        };
        let (compositor, plain) = ("sim examples/scenarios/compositor.toml --set frames=20", "[[process]]");
        match name {
            // The starved servers, on both of 2009's links.
            "sm" => example(compositor),
            "tcp" => example(&format!("{compositor} --profile openmpi-1.3-tcp --set max_bypass=100")),
            "loop" => example("check examples/liveness/wildcard.toml"),
            "lossy" => example("sim examples/protocols/stream.toml --set loss=30% --seed 2"),
            "ack" => example("check examples/faults/queued-ack.toml"),
            "waitany" => example("check examples/faults/waitany-server.toml"),
            "next" => {
                let build = "rendez cc -g \"$ROOT/examples/programs/next_round.c\" -o app";
                scratch.shell(&format!("{build} && rendez check -n 3 --trace next -- ./app")).exits(1);
            }
            "ring" => {
                let head = format!("title = '{MARKUP}'\n[[process]]\nname = '<b>&'");
                scenario("sim", &head, 3, "ssend(to=(rank + 1) % 3, tag=1 < 2)");
            }
            "wide" => {
                let shift = "repeat 3 { sendrecv(to=(rank + 1) % 200, from=(rank + 199) % 200) }";
                scenario("sim", plain, 200, &format!("{shift}\nif rank == 150 {{ recv(from=151, tag=9) }}"));
            }
            "pong" => {
                let round = "if rank == 0 { send(to=1) }; recv(from=1 - rank); if rank == 1 { send(to=0) }";
                scenario("sim", plain, 2, &format!("repeat 2000 {{ {round} }}"));
            }
            "credits" => {
                let head =
                    "profile = { extends = 'openmpi-5-tcp', header_size = 0, credits = 100 }\n[[process]]";
                scenario(
                    "check",
                    head,
                    2,
                    "repeat 3 { send(to=1 - rank, size=40) }\nrepeat 3 { recv(from=1 - rank) }",
                );
            }
            _ => unreachable!("no trace is called {name}"),
        }
        assert!(scratch.path(name).exists(), "{name}");
    }
    scratch
}

fn draw(scratch: &Scratch, arguments: &str, name: &str) -> String {
    scratch.rendez(&format!("report {arguments} -o {name}")).exits(0);
    fs::read_to_string(scratch.path(name)).unwrap()
}

/// The words of a picture, which must be well-formed XML.
fn words(svg: &str) -> Vec<String> {
    let (mut reader, mut words) = (quick_xml::Reader::from_str(svg), Vec::new());
    loop {
        match reader.read_event().unwrap() {
            Event::Start(tag) if tag.name().as_ref() == b"text" => {
                words.push(
                    quick_xml::escape::unescape(&reader.read_text(tag.name()).unwrap()).unwrap().into(),
                );
            }
            Event::Start(tag) | Event::Empty(tag) => {
                assert!([&b"svg"[..], b"marker", b"path", b"rect"].contains(&tag.name().as_ref()), "{tag:?}");
            }
            Event::Eof => return words,
            _ => {}
        }
    }
}

#[test]
fn the_svg_marks_a_cycle_and_a_loop_and_keeps_names_as_text() {
    let scratch = traces(&["ring", "loop", "sm", "tcp"]);
    let ring = draw(&scratch, "ring", "ring.svg");
    assert_eq!(words(&ring)[0], format!("portable: {MARKUP}"));
    assert!(words(&ring).contains(&"<b>& 2".into()));
    assert_eq!(ring.matches("marker-end").count(), 3);
    assert!(words(&draw(&scratch, "loop", "loop.svg")).contains(&"the shaded part repeats for ever".into()));
    let both = words(&draw(&scratch, "sm tcp", "both.svg"));
    assert_eq!(both.iter().filter(|line| line.starts_with("Service at compositor 0")).count(), 2);
}

#[test]
fn the_svg_draws_stuck_calls_only_and_both_ways_of_a_long_exchange() {
    let scratch = traces(&["ack", "pong", "wide", "sm"]);
    let stuck =
        |arguments: &str| draw(&scratch, arguments, "out.svg").matches("<path fill=\"#dc2626\"").count();
    assert_eq!([stuck("ack"), stuck("wide")], [2, 1]);
    assert_eq!([stuck(RECORDED_RING), stuck(&format!("'{RECORDED_RING}' --to 1ms"))], [32, 0]);
    let pong = draw(&scratch, "pong", "out.svg");
    let senders = pong.lines().filter(|line| line.contains("stroke-width=\"0.6\""));
    let arrows: Vec<usize> = senders.map(|path| path.matches('L').count()).collect();
    assert!(arrows.len() == 2 && arrows.iter().all(|count| (900..1100).contains(count)), "{arrows:?}");
    assert!(words(&draw(&scratch, "sm", "out.svg"))[2].starts_with("That is the first breach."));
}

#[test]
fn perfetto_gets_a_flow_for_each_message_and_a_window_cuts_it_down() {
    let scratch = traces(&["sm"]);
    let count = |arguments: &str, phase: &str| {
        let file: Value = serde_json::from_str(&draw(&scratch, arguments, "out.json")).unwrap();
        file["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == phase).count() as u64
    };
    let messages = scratch.rendez("report sm --json").json()["totals"]["messages"].as_u64().unwrap();
    assert_eq!([count("sm", "s"), count("sm", "f")], [messages; 2]);
    assert!(count("sm", "i") > 2 * messages, "each rendezvous has several packets");
    assert!((1..count("sm", "X") / 2).contains(&count("sm --from 20us --to 40us", "X")));
}

#[test]
fn a_bad_request_is_refused_and_harms_no_file() {
    let scratch = traces(&["sm", "tcp"]);
    fs::copy(scratch.path("sm"), scratch.path("kept.json")).unwrap();
    for (arguments, cause) in [
        ("sm -o out.png", "must end in .html, .svg or .json"),
        ("sm tcp -o out.json", "holds one trace"),
        ("sm -o out.svg --from 2ms --to 1ms", "later than"),
        ("sm -o nowhere/out.svg", "its folder does not exist"),
        ("kept.json -o kept.json", "is a trace"),
    ] {
        let ran = scratch.rendez(&format!("report {arguments}")).exits(2);
        assert!(ran.stderr.contains(cause), "{arguments}: {}", ran.stderr);
    }
    scratch.rendez("report kept.json").exits(1);
}

//! The page, the SVG and the file for Perfetto.

use crate::support::{Scratch, rendez};
use quick_xml::events::Event;
use serde_json::{Value, json};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

const MARKUP: &str = "</script><img src=x onerror=alert(1)>&amp;]]><!--";

/// Traces of the starved servers on both of 2009's links, of a deadlock with markup in every name, and of a loop.
fn traces() -> Scratch {
    let scratch = Scratch::new();
    let trace =
        |name: &str, command: &str| rendez(&format!("{command} --trace '{}'", scratch.path(name).display()));
    let compositor = "sim examples/scenarios/compositor.toml --set frames=20";
    trace("sm", compositor).exits(1);
    trace("tcp", &format!("{compositor} --profile openmpi-1.3-tcp --set max_bypass=100")).exits(0);
    trace("loop", "check examples/liveness/wildcard.toml").exits(1);
    let ring = format!(
        "title = '{MARKUP}'\n[[process]]\nname = '<b>&'\nranks = '0..3'\nprogram = 'ssend(to=(rank + 1) % 3, tag=1 < 2)'"
    );
    scratch.write("<i>.toml", &ring).rendez("sim '<i>.toml' --trace ring").exits(1);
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
    let scratch = traces();
    let ring = draw(&scratch, "ring", "ring.svg");
    assert_eq!(words(&ring)[0], format!("portable: {MARKUP}"));
    assert!(words(&ring).contains(&"<b>& 2".into()));
    assert_eq!(ring.matches("marker-end").count(), 3);
    assert!(words(&draw(&scratch, "loop", "loop.svg")).contains(&"the shaded part repeats for ever".into()));
    let both = words(&draw(&scratch, "sm tcp", "both.svg"));
    assert_eq!(both.iter().filter(|line| line.starts_with("Service at compositor 0")).count(), 2);
}

#[test]
fn perfetto_gets_a_flow_for_each_message_and_a_window_cuts_it_down() {
    let scratch = traces();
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
    let scratch = traces();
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

/// Opens a page in Chromium, and gives the value of a script's expression. An error in the page takes its place.
fn browse(scratch: &Scratch, traces: &str, expression: &str) -> Value {
    let page = draw(scratch, traces, "page.html").replacen(
        "<main>",
        "<script>const errors = []; onerror = (error) => errors.push(error)</script><main>",
        1,
    );
    let probe = format!(
        "<script>const all = (selector) => [...document.querySelectorAll(selector)];
        const texts = (selector) => all(selector).map((part) => part.textContent);
        const value = {expression};
        document.write('<p>BYTES' + new TextEncoder().encode(JSON.stringify(errors[0] ?? value)) + '</p>')</script>"
    );
    scratch.write("page.html", &(page + &probe));
    let mut chromium = Command::new("chromium");
    chromium.args(["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]);
    chromium.args(["--disable-component-update", "--disable-sync", "--window-size=1400,1000", "--dump-dom"]);
    // Chromium's sandbox refuses root.
    chromium.args((scratch.path("page.html").metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
    chromium
        .arg(format!("--user-data-dir={}", scratch.path("profile").display()))
        .arg(scratch.path("page.html"));
    let dom = String::from_utf8(chromium.output().expect("chromium is installed").stdout).unwrap();
    let bytes = dom.rsplit_once("<p>BYTES").unwrap().1.split_once("</p>").unwrap().0;
    serde_json::from_slice(&bytes.split(',').map(|byte| byte.parse().unwrap()).collect::<Vec<u8>>()).unwrap()
}

#[test]
#[ignore = "system tier: needs Chromium"]
fn the_page_sets_two_runs_side_by_side_and_zooms_down_to_packets() {
    let seen = browse(
        &traces(),
        "sm tcp",
        "({ tops: all('article').map((run) => run.offsetTop), verdicts: texts('.verdict'), rows: all('tbody tr').length,
            before: texts('.detail')[0], after: (all('.one')[0].click(), texts('.detail')[0]),
            labels: [...new Set(runs[0].plots[0].arrows.map((arrow) => arrow.label))].sort(),
            tip: runs[0].plots[0].tell(...runs[0].plots[0].arrows[0].ends) })",
    );
    assert_eq!(seen["tops"][0], seen["tops"][1], "{seen}");
    assert!(seen["verdicts"][0].as_str().unwrap().starts_with("bypass: "), "{seen}");
    assert_eq!([&seen["verdicts"][1], &seen["rows"]], [&json!("no violation in this run"), &json!(6)]);
    assert_eq!(seen["before"], "Arrows are 60 messages. Zoom in for their packets.");
    assert!(seen["after"].as_str().unwrap().starts_with("Arrows are the engine's"), "{seen}");
    for kind in ["RNDV", "ACK", "FRAG"] {
        assert!(seen["labels"].as_array().unwrap().contains(&kind.into()), "{seen}");
    }
    assert!(seen["tip"].as_str().unwrap().ends_with("B of payload"), "{seen}");
}

#[test]
#[ignore = "system tier: needs Chromium"]
fn the_page_marks_a_cycle_and_a_loop_and_keeps_names_as_text() {
    let seen = browse(
        &traces(),
        "ring loop",
        "({ title: texts('h1')[0], foreign: all('img, b').length, cycle: runs[0].cycle, loops: runs[1].repeats !== null,
            alarms: all('.sequence').map((canvas) => canvas.getContext('2d')
              .getImageData(0, 0, canvas.width, canvas.height).data
              .some((_, at, rgba) => at % 4 == 0 && rgba[at] > 210 && rgba[at + 1] < 50 && rgba[at + 3] > 0)) })",
    );
    assert_eq!(
        seen,
        json!({ "title": MARKUP, "foreign": 0, "cycle": [0, 1, 2], "loops": true, "alarms": [true, true] })
    );
}

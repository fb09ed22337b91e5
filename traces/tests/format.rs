//! The file format: old files, cut files and damaged ones.

use rendez_model::{InputError, Rank};
use rendez_traces::{Entry, Trace, VERSION};
use std::path::{Path, PathBuf};
use tempfile::TempDir;

/// A trace with every kind of record, in both forms.
fn stored(version: u32, extension: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/stored/version-{version}.{extension}"))
}

fn open(bytes: &[u8]) -> Result<Trace, InputError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Trace::open(file.path())
        .map_err(|error| InputError::new(error.to_string().replace(file.path().to_str().unwrap(), "t")))
}

fn entries(trace: &Trace) -> Vec<(Rank, Entry)> {
    let mut entries = Vec::new();
    trace.each(|rank, entry| entries.push((rank, entry.clone()))).unwrap();
    entries
}

#[test]
fn the_stored_trace_of_each_version_reads_the_same_in_both_forms() {
    for version in 1..=VERSION {
        let [binary, lines] = ["trace", "jsonl"].map(|form| Trace::open(&stored(version, form)).unwrap());
        assert!(entries(&binary).len() > 50);
        assert_eq!(entries(&binary), entries(&lines));
        assert_eq!((binary.header(), binary.ending()), (lines.header(), lines.ending()));
        assert!(binary.steps().unwrap().eq(lines.steps().unwrap()));
    }
}

#[test]
fn a_trace_is_the_same_after_a_trip_through_either_form() {
    let (folder, trace) = (TempDir::new().unwrap(), Trace::open(&stored(VERSION, "trace")).unwrap());
    for name in ["copy.trace", "copy.jsonl"] {
        trace.save(&folder.path().join(name)).unwrap();
        let copy = Trace::open(&folder.path().join(name)).unwrap();
        assert_eq!((entries(&copy), copy.ending()), (entries(&trace), trace.ending()));
        assert!(
            copy.save(&folder.path().join(name))
                .unwrap_err()
                .message()
                .ends_with("is the input, so it is not written")
        );
    }
}

#[test]
fn a_file_cut_anywhere_opens_up_to_the_cut_and_says_so() {
    for (form, stride) in [("trace", 1), ("jsonl", 13)] {
        let bytes = std::fs::read(stored(VERSION, form)).unwrap();
        let (whole, mut longest) = (entries(&open(&bytes).unwrap()), 0);
        for len in (0..bytes.len() - 1).step_by(stride) {
            match open(&bytes[..len]) {
                Ok(cut) => {
                    assert!(cut.gaps()[0].contains("cut short") && whole.starts_with(&entries(&cut)));
                    longest = entries(&cut).len();
                }
                Err(error) => assert!(longest == 0 && len < 500, "{len} bytes: {error}"),
            }
        }
        assert_eq!(longest, whole.len());
    }
}

#[test]
fn a_flipped_bit_is_an_error_wherever_it_could_change_what_is_read() {
    let bytes = std::fs::read(stored(VERSION, "trace")).unwrap();
    for at in 0..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[at] ^= 1 << (at % 8);
        if at == 8 {
            // The version has no checksum. This flip gives an older one, whose records are laid out alike.
            assert_eq!(entries(&open(&damaged).unwrap()), entries(&open(&bytes).unwrap()));
            continue;
        }
        let error = open(&damaged).expect_err("the damage is seen").to_string();
        assert!(at < 12 || error.starts_with("t is damaged at byte "), "{at}: {error}");
    }
}

#[test]
fn a_newer_version_and_an_absurd_size_are_refused() {
    let mut newer = std::fs::read(stored(VERSION, "trace")).unwrap();
    newer[8] = 9;
    let huge =
        "{\"rendez_trace\":1}\n{\"header\":{\"origin\":\"record\",\"source\":\"\",\"ranks\":1000000}}\n";
    let errors = [&newer[..], b"{\"rendez_trace\":9}\n", huge.as_bytes(), b"title = 'a scenario'", b""];
    insta::assert_snapshot!(errors.map(|bytes| open(bytes).unwrap_err().to_string()).join("\n"), @r"
    t is a trace of version 9, and this release reads up to 3; use a newer Rendez
    t is a trace of version 9, and this release reads up to 3; use a newer Rendez
    t is damaged or cut short: it claims 1000000 ranks in 78 bytes
    t is not a trace
    t is empty
    ");
}

#[test]
fn json_lines_may_be_saved_as_people_save_them() {
    let text = std::fs::read_to_string(stored(VERSION, "jsonl")).unwrap();
    let edited = format!(
        "\u{feff}{}",
        text.replace('\n', "\r\n\r\n").replacen("{\"rendez_trace\":", "{ \"rendez_trace\": ", 1)
    );
    assert_eq!(entries(&open(edited.as_bytes()).unwrap()), entries(&open(text.as_bytes()).unwrap()));
}

#[test]
fn a_trace_is_settled_unless_a_call_picks_a_sender_or_a_request() {
    use rendez_model::{Call, Comm, Event, Pattern, ProbeCall, Quorum, Rank, Site, Source};
    use rendez_traces::{Ending, Header, Origin, TraceWriter};
    let pattern = |from| Pattern { from, comm: Comm(0), tag: None };
    let probe = |from| Call::Probe(ProbeCall { pattern: pattern(from), blocking: true, claim: None });
    let wait = |quorum| Call::Wait { requests: Vec::new().into(), quorum, blocking: true };
    for (call, settled) in [
        (probe(Source::Rank(Rank(0))), true),
        (probe(Source::Any), false),
        (wait(Quorum::All), true),
        (wait(Quorum::Some), false),
    ] {
        let mut out = TraceWriter::temporary(&Header::new(Origin::Record, "job", 1)).unwrap();
        out.event(Rank(0), 0, &Event::Called(call, Site(0)));
        let trace = Trace::of(out.finish(Some(Ending::default())).unwrap(), "job".into()).unwrap();
        assert_eq!(trace.ending().unwrap().settled, settled);
    }
}

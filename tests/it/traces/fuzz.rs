//! Damaged traces, of the kinds that no checksum catches, are errors or verdicts and never panics.

use super::{ROOT, imports::SIMGRID, recording::shell};
use crate::support::Scratch;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use rendez::{Case, CheckOptions, ReplayOptions, SimOptions};
use std::path::Path;

const NUMBERS: [&str; 9] = ["0", "1", "2", "3", "200", "-1", "4194303", "4294967295", "18446744073709551615"];

/// Tries each of so many seeded lists of three edits: a place, and what to do there.
fn fuzz(cases: u32, attempt: impl Fn(&[(usize, usize)])) {
    let config = Config { cases, failure_persistence: None, max_shrink_iters: 0, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let tried = runner.run(&proptest::collection::vec((any::<usize>(), any::<usize>()), 1..=3), |edits| {
        attempt(&edits);
        Ok(())
    });
    tried.unwrap();
}

/// Drops a line, repeats one, or changes one of its numbers.
fn edited(text: &str, edits: &[(usize, usize)]) -> String {
    let mut lines: Vec<String> = text.lines().map(String::from).collect();
    for &(place, edit) in edits {
        let at = place % lines.len();
        let pieces = lines[at].as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        let mut pieces: Vec<&[u8]> = pieces.collect();
        let numbers: Vec<usize> =
            (0..pieces.len()).filter(|&piece| pieces[piece][0].is_ascii_digit()).collect();
        match edit % 6 {
            0 => drop(lines.remove(at)),
            1 => lines.insert(at, lines[edit / 6 % lines.len()].clone()),
            _ if numbers.is_empty() => {}
            _ => {
                pieces[numbers[(place >> 32) % numbers.len()]] = NUMBERS[edit / 6 % NUMBERS.len()].as_bytes();
                lines[at] = String::from_utf8(pieces.concat()).unwrap();
            }
        }
    }
    lines.join("\n") + "\n"
}

/// Puts a file through everything that reads traces, and says whether it could be explained.
fn exercise(path: &Path) -> bool {
    let Ok(case) = rendez::open_trace(path).and_then(|trace| Case::of_trace(&trace)) else { return false };
    let sim = SimOptions { max_events: Some(2000), ..SimOptions::default() };
    let options = ReplayOptions { sim, ..ReplayOptions::default() };
    let _ = case.replay_with(&options).map(|report| report.to_string());
    let _ = case.clone().profile("openmpi-1.3-sm").replay_with(&options).map(|report| report.to_string());
    let _ = case.check_with(&CheckOptions { threads: 1, max_states: Some(20), ..CheckOptions::default() });
    case.explain().map(|report| report.to_string()).is_ok()
}

fn fuzz_text(text: &str, cases: u32) {
    let (scratch, explained) = (Scratch::new(), std::cell::Cell::new(0));
    fuzz(cases, |edits| {
        explained
            .update(|count| count + u32::from(exercise(&scratch.write("t", &edited(text, edits)).path("t"))))
    });
    assert!((cases / 5..cases).contains(&explained.get()), "{explained:?} of {cases} were explained");
}

fn as_lines(command: &str) -> String {
    let scratch = Scratch::new();
    scratch.rendez(&format!("{command} t.jsonl"));
    std::fs::read_to_string(scratch.path("t.jsonl")).unwrap()
}

#[test]
fn edited_json_lines() {
    fuzz_text(&as_lines(&format!("sim '{ROOT}/tests/guarantees/probes.toml' --trace")), 100);
    fuzz_text(&as_lines(&format!("import '{ROOT}/traces/gallery/tour-mpich.trace' -o")), 150);
    fuzz_text(&as_lines(&format!("import '{ROOT}/traces/tests/stored/version-1.trace' -o")), 100);
}

#[test]
fn edited_simgrid_traces() {
    fuzz_text(SIMGRID, 150);
}

#[test]
fn damaged_blocks_with_good_checksums() {
    let (bytes, scratch) =
        (std::fs::read(format!("{ROOT}/traces/gallery/tour-mpich.trace")).unwrap(), Scratch::new());
    let word = |at: usize| u32::from_le_bytes(bytes[at..at + 4].try_into().unwrap()) as usize;
    let frames = std::iter::successors(Some(12), |&at| {
        Some(at + 16 + word(at + 4)).filter(|&next| next < bytes.len())
    });
    let of_ranks: Vec<usize> = frames.filter(|&at| word(at) < 3).collect();
    let explained = std::cell::Cell::new(0);
    fuzz(200, |edits| {
        let mut damaged = bytes.clone();
        for &(place, byte) in edits {
            let at = of_ranks[place % of_ranks.len()];
            let (frame, rest) = damaged[at..].split_at_mut(16);
            let payload = &mut rest[..word(at + 4)];
            payload[(place >> 32) % payload.len()] =
                if byte & 256 == 0 { byte as u8 } else { byte as u8 % 4 };
            frame[8..12].copy_from_slice(&crc32fast::hash(payload).to_le_bytes());
            let own = crc32fast::hash(&frame[..12]);
            frame[12..].copy_from_slice(&own.to_le_bytes());
        }
        std::fs::write(scratch.path("t"), damaged).unwrap();
        explained.update(|count| count + u32::from(exercise(&scratch.path("t"))));
    });
    assert!((10..200).contains(&explained.get()), "{explained:?} were explained");
}

/// Fuzzes the trace called `name` by damaging one of its files at a time.
fn fuzz_files(scratch: &Scratch, name: &str, files: &[&str], damage: impl Fn(&mut [u8], usize, usize)) {
    let (cases, explained) = (100, std::cell::Cell::new(0));
    fuzz(cases, |edits| {
        let file = scratch.path(files[(edits[0].0 >> 48) % files.len()]);
        let whole = std::fs::read(&file).unwrap();
        let mut damaged = whole.clone();
        edits.iter().for_each(|&(place, edit)| damage(&mut damaged, place, edit));
        std::fs::write(&file, damaged).unwrap();
        explained.update(|count| count + u32::from(exercise(&scratch.path(name))));
        std::fs::write(&file, whole).unwrap();
    });
    assert!((cases / 5..cases).contains(&explained.get()), "{explained:?} of {cases} were explained");
}

#[test]
#[ignore = "system tier: needs the OTF2 library and its headers"]
fn damaged_otf2_archives() {
    let scratch = Scratch::new();
    shell(&scratch, &format!("cc '{ROOT}/tests/recording/archive.c' -o write -lotf2 && ./write ."));
    let files = ["traces.otf2", "traces.def", "traces/3.evt", "traces/7.evt"];
    fuzz_files(&scratch, "traces.otf2", &files, |bytes, place, edit| {
        bytes[place % bytes.len()] = if edit & 256 == 0 { edit as u8 } else { edit as u8 % 4 };
    });
}

#[test]
#[ignore = "system tier: needs MPICH"]
fn damaged_logs_of_the_recorder() {
    /// Where a log's head says how many words follow it, and where those start.
    const COUNT_AT: usize = 24;
    const WORDS_AT: usize = 1 << 16;
    let scratch = Scratch::new();
    shell(&scratch, &format!("mpicc.mpich '{ROOT}/tests/recording/tour.c' -o app"));
    let job = "mpirun.mpich -n 3 ./app && cp -r t.logs kept.logs";
    shell(&scratch, &format!("\"$R\" record --trace t --mpicc mpicc.mpich -- sh -c '{job}' && rm app"));
    let log = std::fs::read(scratch.path("kept.logs/0.log")).unwrap();
    let words = usize::from_ne_bytes(log[COUNT_AT..][..8].try_into().unwrap());
    let files = ["kept.logs/0.log", "kept.logs/1.log", "kept.logs/2.log"];
    fuzz_files(&scratch, "kept", &files, |bytes, place, edit| {
        // A word holds two `int`s. One edit in sixteen is to the numbers in the head.
        let at = if edit % 16 == 0 { 4 * (place % 26) } else { WORDS_AT + 4 * (place % (2 * words)) };
        let number = NUMBERS[(edit >> 8) % NUMBERS.len()].parse::<i128>().unwrap() as u32;
        let number = if edit & 16 == 0 { number } else { (edit >> 32) as u32 % 20 };
        bytes[at..at + 4].copy_from_slice(&number.to_ne_bytes());
    });
}

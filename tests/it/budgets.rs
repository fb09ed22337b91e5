//! `check` and `sim` keep to their limits, whatever a single step does.

use crate::support::{Scratch, command};
use std::process::Stdio;
use std::time::Duration;

const LIMIT_MIB: u64 = 100;

fn scenario(processes: &[(&str, &str)]) -> String {
    processes
        .iter()
        .map(|(ranks, program)| format!("[[process]]\nranks = '{ranks}'\nprogram = '{program}'\n"))
        .collect()
}

/// Runs the command under the limit, and returns what it printed. It fails, and ends the command, a fifth over the limit.
#[track_caller]
fn within_memory(folder: &Scratch, arguments: &str) -> String {
    let output = std::fs::File::create(folder.path("output")).unwrap();
    let mut child = (command().current_dir(folder.path("")).args(arguments.split_whitespace()))
        .arg(format!("--max-memory={LIMIT_MIB}MiB"))
        .stdin(Stdio::null())
        .stdout(output)
        .spawn()
        .unwrap();
    while child.try_wait().unwrap().is_none() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let peak_kib = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<u64>().ok());
        if let Some(kib) = peak_kib.filter(|&kib| kib > (LIMIT_MIB << 10) * 6 / 5) {
            child.kill().unwrap();
            child.wait().unwrap();
            panic!("`{arguments}` took {kib} KiB");
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    std::fs::read_to_string(folder.path("output")).unwrap()
}

#[test]
fn one_step_cannot_take_more_memory_than_is_allowed() {
    let folder = Scratch::new();
    folder.write(
        "huge.toml",
        &scenario(&[("0", "send(to=1, size=128GiB)"), ("1", "recv(from=0, size=128GiB)")]),
    );
    for verb in ["check", "sim"] {
        let settings = "--profile openmpi-5-sm --set rendezvous=copy --set fragment_size=64";
        let said = within_memory(&folder, &format!("{verb} huge.toml {settings}"));
        assert!(said.contains("the memory limit of 100 MiB was reached"), "{said}");
    }
}

#[test]
fn a_job_of_too_many_ranks_stops_within_its_memory() {
    let folder = Scratch::new();
    for (ranks, why) in [("0..1000000", "too many ranks"), ("0..50000", "memory limit")] {
        folder.write(
            "crowd.toml",
            &scenario(&[(ranks, "for i in 0..20 { r[i] = irecv(from=any) }; barrier()")]),
        );
        let said = within_memory(&folder, "sim crowd.toml");
        assert!(said.contains(why), "{said}");
    }
}

#[test]
fn a_case_that_fills_the_memory_leaves_it_to_the_next() {
    let folder = Scratch::new();
    let ring = "x = 0; loop { sendrecv(to=(rank + 1) % ranks, from=any); x = x + 1 }";
    let flood = [
        ("0", "barrier(); for i in 0..3000 { recv(from=1, tag=i) }"),
        ("1", "for i in 0..3000 { r[i] = isend(to=0, tag=i) }; barrier(); waitall(r)"),
    ];
    folder.write("ring.toml", &scenario(&[("0..1000", ring)])).write("flood.toml", &scenario(&flood));
    let said = within_memory(&folder, "check ring.toml flood.toml --json");
    let verdicts: Vec<_> = said
        .lines()
        .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()["verdict"].clone())
        .collect();
    assert_eq!(verdicts, ["incomplete", "holds"]);
}

#[test]
fn a_program_of_too_many_ranks_for_a_search_is_never_started() {
    let folder = Scratch::new();
    let ran = folder.rendez("check -n 2000 --no-reduce -- ./no-such-program").exits(3);
    assert!(ran.stdout.contains("at most 1024 ranks"), "{ran:?}");
    folder.rendez("check -n 5000 -- ./no-such-program").exits(2).says("at most 4096 ranks");
}

//! `rendez probe` and `rendez stress`. Here the installed library is Rendez's own, whose profile is known.

mod libraries;

use crate::support::{Ran, Scratch};
use rendez::Profile;

/// A folder with the library in `mpi`, and a compiler that adds faults to it.
fn installed() -> Scratch {
    let scratch = Scratch::new();
    scratch.rendez("cc --install mpi").exits(0);
    scratch.write("faults.c", include_str!("faults.c"));
    let folder = scratch.path("").display().to_string();
    scratch
        .write("faultycc", &format!("#!/bin/sh\nexec '{folder}/mpi/bin/mpicc' \"$@\" '{folder}/faults.c'\n"));
    scratch.shell("chmod +x faultycc").exits(0);
    scratch
}

fn stress(scratch: &Scratch, fault: &str, options: &str) -> Ran {
    let launcher = format!("env RENDEZ_MPIEXEC=run FAULT={fault} mpi/bin/mpiexec");
    scratch.rendez(&format!("stress --mpicc ./faultycc --profile portable {options} -- {launcher}"))
}

#[test]
fn a_probe_finds_the_profile_that_the_library_runs_under() {
    let scratch = installed();
    let settings =
        "--profile openmpi-5-sm --set matching=lowest-rank --set tag_max=40000 --set local.credits=100KiB";
    scratch.write(
        "mpi/bin/mpirun-set",
        &format!("#!/bin/sh\nRENDEZ_MPIEXEC='run {settings}' exec mpi/bin/mpiexec \"$@\"\n"),
    );
    scratch.shell("chmod +x mpi/bin/mpirun-set").exits(0);
    let found = scratch
        .rendez("probe -o p.toml --scenarios 5 --json --mpicc mpi/bin/mpicc -- mpi/bin/mpirun-set")
        .exits(0)
        .json();
    assert_eq!((&found["scenarios"], &found["contradictions"]), (&5.into(), &serde_json::json!([])));
    let profile = Profile::load(scratch.path("p.toml").to_str().unwrap()).unwrap();
    let keys = [
        "matching",
        "tag_max",
        "completion",
        "local.eager_limit",
        "own.eager_limit",
        "local.acknowledge_min",
    ];
    assert_eq!(
        keys.map(|key| profile.get(key).unwrap()),
        ["lowest-rank", "40000", "first", "4016", "944", "257"]
    );
    assert!((50_000..=102_400).contains(&profile.local.credits), "{}", profile.local.credits);
    assert_eq!(profile.get("remote.eager_limit").unwrap(), "0 or 128GiB");
}

#[test]
fn a_sound_library_passes_and_an_unfair_one_breaks_max_bypass() {
    let scratch = installed();
    let report = stress(&scratch, "none", "--programs 15 --seed 3 --set max_bypass=2 --json").exits(0).json();
    assert_eq!((&report["verdict"], &report["programs"]), (&"passed".into(), &15.into()));
    assert_eq!(report["fairness"][0]["worst_bypass"], 2);
    stress(&scratch, "none", "--programs 0 --set max_bypass=1 --expect bypass").exits(0);
}

#[test]
fn a_fault_at_one_size_is_cut_down_to_one_message_and_a_c_file_that_fails_only_with_it() {
    let scratch = installed();
    let report = stress(&scratch, "damage", "-n 2 --json --junit out.xml").exits(1).json();
    let failure = &report["failure"];
    assert_eq!((&report["property"], &failure["calls"]), (&"integrity".into(), &2.into()));
    assert_eq!(failure["c_program_fails"], true);
    assert!(failure["scenario"].as_str().unwrap().contains("size=157"), "{failure}");
    assert!(String::from_utf8(scratch.read("out.xml")).unwrap().contains("<failure"));
    scratch.rendez("check stress-0.toml").exits(0);
    scratch.shell("mpi/bin/mpicc -Wall -Werror stress-0.c -o alone && RENDEZ_MPIEXEC=run mpi/bin/mpiexec -n 2 ./alone").exits(0);
}

#[test]
fn a_lost_message_is_a_hang() {
    let report = stress(&installed(), "loss", "-n 2 --json").exits(1).json();
    assert_eq!((&report["property"], &report["failure"]["calls"]), (&"deadlock".into(), &2.into()));
}

#[test]
fn a_launcher_or_a_compiler_that_fails_is_named_with_its_output() {
    let scratch = installed();
    scratch
        .rendez("stress --mpicc ./absent -- true")
        .exits(2)
        .says("cannot compile the test program with ./absent");
    scratch
        .rendez("probe -o p.toml --mpicc mpi/bin/mpicc -- ls absent")
        .exits(2)
        .says("`ls absent` did not start the job");
    assert!(!scratch.path("p.toml").exists());
}

#[test]
fn a_tag_above_the_profile_s_bound_is_a_violation() {
    let text = "[[process]]\nranks = '0..2'\nprogram = 'sendrecv(to=1 - rank, from=1 - rank, tag=40001)'";
    let case = rendez::Case::from_text("tag.toml", text).unwrap();
    case.clone().set("tag_max", 40_001).check().unwrap().assert_ok();
    case.set("tag_max", 40_000).check().unwrap().assert_violates(rendez::Property::Usage);
}

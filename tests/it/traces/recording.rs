//! Jobs recorded on Open MPI and MPICH.

use super::ROOT;
use crate::support::{Ran, Scratch, rendez};
use serde_json::Value;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const LIBRARIES: [&str; 2] = ["openmpi", "mpich"];

/// A shell in the folder, where `$R` is Rendez and Open MPI is at ease on a small, busy machine.
fn in_shell(scratch: &Scratch, line: &str) -> Command {
    let mut shell = Command::new("sh");
    shell
        .args(["-c", line])
        .current_dir(scratch.path(""))
        .stdin(Stdio::null())
        .env("R", env!("CARGO_BIN_EXE_rendez"));
    shell
        .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"))
        .env("OMPI_MCA_pml", "ob1")
        .env("OMPI_MCA_btl", "self,vader");
    let switches = [
        "ALLOW_RUN_AS_ROOT",
        "ALLOW_RUN_AS_ROOT_CONFIRM",
        "MCA_rmaps_base_oversubscribe",
        "MCA_mpi_yield_when_idle",
    ];
    shell
        .envs(switches.map(|name| (format!("OMPI_{name}"), "1")))
        .env("OMPI_MCA_hwloc_base_binding_policy", "none");
    shell
}

#[track_caller]
pub fn shell(scratch: &Scratch, line: &str) -> Ran {
    Ran::from(in_shell(scratch, line).output().unwrap()).exits(0)
}

/// Records a job as `t`, and replays it.
#[track_caller]
fn record(scratch: &Scratch, library: &str, job: &str) -> Value {
    shell(scratch, &format!("\"$R\" record --trace t --max-time 5min -- mpirun.{library} {job}"));
    assert!(!scratch.path("t.logs").exists());
    scratch.rendez("replay t --outcomes --json").exits(0).json()
}

pub fn built(compiler: &str, source: &str) -> Scratch {
    let scratch = Scratch::new();
    shell(&scratch, &format!("{compiler} -g '{ROOT}/{source}' -o app"));
    scratch
}

fn lines_of(scratch: &Scratch) -> String {
    scratch.rendez("export t -o t.jsonl").exits(0);
    std::fs::read_to_string(scratch.path("t.jsonl")).unwrap()
}

/// For a trace of three servers that send 40 frames each.
pub fn compositor_starves(trace: &str) {
    assert_eq!(rendez(&format!("replay '{trace}' --json")).exits(0).json()["messages"], 120);
    let bypass = |profile| {
        let replayed = rendez(&format!("replay '{trace}' --profile {profile} --json")).exits(0).json();
        replayed["totals"]["worst_bypass"].as_u64().unwrap()
    };
    let (old, fair) = (bypass("openmpi-1.3-sm"), bypass("openmpi-5-sm"));
    assert!(old >= 20 && fair <= 5, "{trace}: bypasses of {old} and {fair}");
}

#[test]
#[ignore = "system tier: needs Open MPI and MPICH"]
fn the_compositor_is_recorded_on_both_libraries() {
    for library in LIBRARIES {
        let scratch = built(&format!("mpicc.{library}"), "examples/programs/compositor.c");
        // How long its ranks sleep is up to the machine, so the gallery's recordings show the starvation.
        assert_eq!(record(&scratch, library, "-n 4 ./app 40")["messages"], 120);
        scratch.rendez("replay t --profile openmpi-1.3-sm").exits(0);
        assert!(lines_of(&scratch).contains("MPI_Recv in compose"));
    }
}

#[test]
#[ignore = "system tier: needs Open MPI and MPICH"]
fn every_kind_of_call_is_recorded_or_named() {
    for library in LIBRARIES {
        let scratch = built(&format!("mpicc.{library}"), "tests/recording/tour.c");
        let replayed = record(&scratch, library, "-n 3 ./app");
        assert_eq!(
            replayed["caveats"][0],
            "not modelled, and so left out: MPI_Win_allocate ×3, MPI_Win_free ×3"
        );
        assert_eq!(replayed["messages"], 10);
        assert_eq!(replayed["matches"].to_string(), "[[2,2,2,1],[0,0,2],[1,1,0]]");
        scratch.rendez("sim t --runs 20").exits(0);
    }
}

#[test]
#[ignore = "system tier: needs Open MPI and MPICH"]
fn a_recorded_rank_that_skips_a_collective_write_is_reported() {
    for library in LIBRARIES {
        let scratch = built(&format!("mpicc.{library}"), "tests/it/compiled/mpi_io.c");
        let cured = record(&scratch, library, "-n 2 ./app sends_across_write_all cured");
        assert!(cured["caveats"][0].as_str().unwrap().contains("conflicts are not found"), "{cured:#}");
        scratch.rendez("check t").exits(0);
        shell(
            &scratch,
            &format!(
                "\"$R\" record --trace t --max-time 2s -- mpirun.{library} -n 2 ./app skips_write_all || :"
            ),
        );
        let report = scratch.rendez("check --json t").exits(1).json();
        assert!(report["message"].as_str().unwrap().contains("MPI_File_write_at_all"), "{report:#}");
    }
}

#[test]
#[ignore = "system tier: needs Open MPI and MPICH with C++ and Fortran, and mpi4py"]
fn other_languages_are_recorded_with_their_wildcards_and_call_sites() {
    let compilers = [
        ("mpicxx.@", "cpp", 9),
        ("mpifort.@ -DBINDING=mpi", "F90", 10),
        ("mpifort.@ -DBINDING=mpi_f08", "F90", 10),
    ];
    for (library, (compiler, extension, line)) in
        LIBRARIES.into_iter().flat_map(|library| compilers.map(|it| (library, it)))
    {
        let scratch = built(&compiler.replace('@', library), &format!("tests/recording/ping.{extension}"));
        assert_eq!(record(&scratch, library, "-n 2 ./app")["matches"].to_string(), "[[1],[]]");
        let lines = lines_of(&scratch);
        assert!(
            lines.contains("\"Any\"") && lines.contains(&format!("ping.{extension}\",\"line\":{line},")),
            "{lines}"
        );
    }
    let job = format!("-n 2 /usr/bin/python3 '{ROOT}/tests/recording/ping.py'");
    assert_eq!(record(&Scratch::new(), "openmpi", &job)["matches"].to_string(), "[[1],[]]");
}

#[test]
#[ignore = "system tier: needs Open MPI, NetPIPE and ScaLAPACK's tests"]
fn programs_from_debian_are_recorded_and_replayed() {
    let scratch = Scratch::new();
    let netpipe = record(&scratch, "openmpi", "-n 2 NPopenmpi -n 3 -p 0 -u 65536");
    assert!(netpipe["messages"].as_u64().unwrap() > 500, "{netpipe}");
    // One problem on a grid of two by two, without the estimate of its condition, in which Debian's build hangs.
    scratch.write("LU.dat", "'LU'\n'MPI'\n'LU.out'\n6\n1\n13\n13\n1\n3\n1\n3\n1\n3\n1\n2\n2\n1.0\nF\n");
    let lu = record(&scratch, "openmpi", "-n 4 /usr/lib/*/scalapack/openmpi-tests/xdlu");
    assert!(lu["messages"].as_u64().unwrap() > 50, "{}", lu["messages"]);
    scratch.rendez("replay t --profile mpich-ucx").exits(0);
}

/// Starts a job, and returns the first report of it that finds so many ranks in a deadlock. `end` then ends it.
fn hang(scratch: &Scratch, job: &str, stuck: &str, end: &str) -> Option<i32> {
    let mut recorder =
        in_shell(scratch, &format!("exec \"$R\" record --trace t --max-time 5min -- {job} 2>&1"))
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
    let start = Instant::now();
    while !scratch.rendez("report t").stdout.contains(stuck) && start.elapsed() < Duration::from_secs(300) {
        std::thread::sleep(Duration::from_millis(300));
    }
    shell(scratch, &end.replace("RECORDER", &recorder.id().to_string()));
    recorder.wait().unwrap().code()
}

#[test]
#[ignore = "system tier: needs Open MPI and MPICH"]
fn a_job_that_hangs_and_is_killed_leaves_its_trace() {
    let scratch = built("mpicc.mpich", "examples/recording/exchange.c");
    let job = "mpirun.mpich -n 2 sh -c 'echo $$ >> ranks; exec ./app 1000000'";
    let stuck = "violated: deadlock: ranks 0 and 1 wait for each other";
    // The launcher may kill the second rank itself as soon as the first is gone.
    assert_ne!(hang(&scratch, job, stuck, "kill -KILL $(cat ranks) || true"), Some(0));
    assert!(scratch.rendez("replay t").exits(1).stdout.contains(stuck) && !scratch.path("t.logs").exists());

    let scratch = built("mpicc.openmpi", "examples/recording/ring.c");
    hang(&scratch, "mpirun.openmpi -n 64 ./app", "ranks 0-63 wait for ever", "kill -TERM RECORDER");
    let report = scratch.rendez("report t").exits(1).stdout;
    assert!(
        report.contains("Each of these 60 ranks waits for the next") && report.lines().count() < 20,
        "{report}"
    );
}

#[test]
#[ignore = "system tier: needs Open MPI and MPICH"]
fn exported_scenarios_run_on_both_libraries_and_pass_the_monitor() {
    let scenarios = [
        ("collectives", "openmpi"),
        ("cancel", "mpich"),
        ("order", "openmpi"),
        ("probes", "mpich"),
        ("wildcard", "openmpi"),
    ];
    for (name, library) in scenarios {
        let (scratch, file) = (Scratch::new(), format!("'{ROOT}/tests/guarantees/{name}.toml'"));
        let checked = scratch.rendez(&format!("check {file} --outcomes --json")).exits(0).json();
        scratch.rendez(&format!("export {file} -o app.c")).exits(0);
        shell(&scratch, &format!("mpicc.{library} -std=c99 -Wall -Werror app.c -o app"));
        let replayed = record(&scratch, library, &format!("-n {} ./app", checked["ranks"]));
        assert!(checked["outcomes"].as_array().unwrap().contains(&replayed["matches"]), "{name}: {replayed}");
    }
}

#[test]
fn recording_without_a_compiler_says_how_to_name_one() {
    let scratch = Scratch::new();
    let ran =
        Ran::from(in_shell(&scratch, "\"$R\" record --trace t --mpicc ./absent -- true").output().unwrap())
            .exits(2);
    assert!(ran.stderr.contains("--mpicc") && !scratch.path("t.logs").exists(), "{ran:?}");
}

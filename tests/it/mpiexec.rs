//! `mpiexec` checks a job and then runs it, and a suite sees the real run unless the check fails.

use crate::support::{Ran, Scratch};

/// What a shell gives for a command that SIGABRT ends.
const ABORTED: i32 = 134;

fn cases() -> Scratch {
    Scratch::with_app("tests/project/cases.c")
}

fn under(folder: &Scratch, mode: &str, line: &str) -> Ran {
    folder.shell(&format!("RENDEZ_MPIEXEC='{mode}' rendez mpiexec {line}; exit $?"))
}

#[test]
fn the_variable_picks_the_command_and_its_options() {
    let folder = cases();
    for (mode, verdict) in [("", "holds:"), ("sim --seed 3", "passed:"), ("run", "")] {
        let ran = under(&folder, mode, "-np 2 --oversubscribe app echo").exits(0).says(verdict);
        assert_eq!((&*ran.stdout, ran.stderr.is_empty()), ("2 ranks: echo\n", mode == "run"));
    }
    under(&folder, "run", "-n 2 ./app unsafe").exits(0);
    under(&folder, "run --set buffering=none", "-n 2 ./app unsafe").exits(1).says("deadlock");
    under(&folder, "chek", "./app").exits(2).says("did you mean `check`?");
    under(&folder, "check --fast", "./app").exits(2).says("RENDEZ_MPIEXEC: unexpected argument '--fast'");
}

#[test]
fn a_failure_that_a_real_run_would_hide_ends_with_a_signal() {
    let folder = cases();
    let stuck =
        under(&folder, "--artifacts found", "-n 2 ./app unsafe").exits(ABORTED).says("violated: deadlock");
    assert_eq!(stuck.stdout, "");
    under(&folder, "--artifacts found", "-n 2 ./app tags").exits(ABORTED).says("violated: assertion");
    under(&folder, "--artifacts found", "-n 2 ./app echo").exits(0);
    assert_eq!(
        folder.shell("ls found; ls found/*/*.trace").stdout.lines().count(),
        4,
        "a folder for each failure"
    );
    under(&folder, "--profile absent", "-n 2 ./app echo").exits(ABORTED).says("absent");
}

#[test]
fn an_incomplete_search_fails_unless_that_is_allowed() {
    let folder = Scratch::with_app("examples/programs/next_round.c");
    let job = "-n 3 ./app cured";
    under(&folder, "--max-departures 0", job).exits(ABORTED).says("incomplete:");
    let allowed = under(&folder, "--max-departures 0 --allow-incomplete", job).exits(0).says("incomplete:");
    assert_eq!(allowed.stdout.lines().count(), 4, "the real run prints");
}

#[test]
fn a_tests_own_status_is_kept() {
    let folder = cases();
    under(&folder, "", "-n 2 ./app exit 77").exits(77);
    under(&folder, "", "-n 2 sh -c 'exit 77'").exits(77);
    let without_mpi = under(&folder, "", "-n 2 echo a").exits(0).says("nothing was checked");
    assert_eq!((&*without_mpi.stdout, without_mpi.stderr.lines().count()), ("a\na\n", 1));
    under(&folder, "run", "--timeout 1 sleep 60").exits(3);
}

#[test]
fn the_search_and_the_real_run_both_read_the_input() {
    let folder = cases();
    for feed in ["echo WORD | JOB", "printf 'skip\\nWORD' > in; (read line; JOB) < in"] {
        let fed = |word| {
            let job = "TMPDIR=$PWD rendez mpiexec -n 2 ./app";
            folder.shell(&format!("{}; exit $?", feed.replace("WORD", word).replace("JOB", job)))
        };
        assert_eq!(fed("echo").exits(0).says("holds:").stdout, "2 ranks: echo\n");
        let report = fed("unsafe").exits(ABORTED).says("deadlock").stderr;
        let repeat = report.lines().find_map(|line| line.trim().strip_prefix("repeat")).unwrap();
        assert!(folder.shell(repeat).exits(1).stdout.contains("deadlock"), "{repeat}");
    }
}

#[test]
fn each_application_has_its_own_command_variables_and_folder_and_files_are_written_once() {
    let folder = cases();
    folder.shell("mkdir \"it's here\"").exits(0);
    let line = r#"-x WORD=all -wdir "it's here" ../app log '$a' : -n 2 -env WORD 'b "c' -wd "it's here" ../app log d"#;
    under(&folder, "", line).exits(0).says("3 ranks");
    under(&folder, "", r#"-genv WORD e -wdir "it's here" ../app log f"#).exits(0).says("holds:");
    assert_eq!(folder.read("it's here/log"), b"0 0 $a all\n1 1 d b \"c\n2 1 d b \"c\n0 0 f e\n");
}

#[test]
#[ignore = "system tier: needs MPICH and Open MPI"]
fn a_program_that_reaches_another_mpi_does_not_pass_unchecked() {
    let folder = Scratch::new();
    for library in ["mpich", "openmpi"] {
        folder.shell(&format!("mpicc.{library} \"$ROOT/tests/mpi/hello.c\" -o app")).exits(0);
        let ran = under(&folder, "run", "-n 2 env -u LD_LIBRARY_PATH -u LD_PRELOAD ./app");
        assert!(ran.status != Some(0) && !ran.stdout.contains("heard"), "{ran:?}");
    }
}

#[test]
#[ignore = "system tier: needs MPICH and Open MPI"]
fn programs_that_other_mpis_have_built_get_this_library_even_if_they_name_their_folders() {
    let folder = Scratch::new();
    let own_folder = "-Wl,--disable-new-dtags,-rpath,/usr/lib/$(cc -print-multiarch)";
    for library in ["mpich", "openmpi"] {
        folder
            .shell(&format!("mpicc.{library} {own_folder} \"$ROOT/tests/mpi/hello.c\" -o {library}"))
            .exits(0);
    }
    assert_eq!(under(&folder, "run", "./mpich : ./openmpi").exits(0).stdout, "2 ranks heard 1 in all\n");
    under(&folder, "", "./openmpi : ./openmpi").exits(0).says("holds:");
}

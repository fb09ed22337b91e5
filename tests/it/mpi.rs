//! Compiled programs on the MPI library. Those in `tests/mpi` check its calls themselves.

use crate::support::{Ran, Scratch, command, rendez};
use std::io::Write;
use std::process::{Command, Stdio};

/// Builds a program of `tests/mpi`, and gives its path.
pub fn build(scratch: &Scratch, name: &str) -> String {
    let program = scratch.path(name).display().to_string();
    rendez(&format!(
        "cc -pthread -Werror=implicit -Werror=incompatible-pointer-types tests/mpi/{name}.c -o {program}"
    ))
    .exits(0);
    program
}

fn passes(name: &str, runs: &[&str]) {
    let scratch = Scratch::new();
    let program = build(&scratch, name);
    for options in runs {
        assert_eq!(rendez(&format!("run {options} -- {program}")).exits(0).stdout, "ok\n", "{options}");
    }
}

const EVERYWHERE: &[&str] =
    &["-n 3", "-n 5 --transport tcp", "-n 4 --profile portable", "-n 3 --profile openmpi-1.3-sm"];

#[test]
fn messages_arrive() {
    passes("messages", EVERYWHERE);
}

#[test]
fn collectives_and_communicators_give_what_mpi_defines() {
    passes("collectives", &[EVERYWHERE, &["-n 9"]].concat());
}

#[test]
fn repeated_messages_and_reductions_have_their_latest_bytes() {
    passes("repeats", &["-n 2", "-n 2 --set shm_rings_at=sender", "-n 3"]);
}

#[test]
fn datatypes_move_the_bytes_of_their_maps() {
    passes("datatypes", &[EVERYWHERE, &["-n 3 --set buffering=all"]].concat());
}

#[test]
fn an_immediate_exchange_ends_when_both_its_halves_have() {
    passes("exchanges", EVERYWHERE);
}

#[test]
fn large_counts_graphs_and_tools_give_what_mpi_defines() {
    passes("mpi4", &EVERYWHERE[..2]);
}

#[test]
fn freed_receives_still_deliver() {
    passes("freed", EVERYWHERE);
}

#[test]
fn the_programs_that_pass_on_real_links_pass_a_search_and_a_simulation() {
    let scratch = Scratch::new();
    for name in ["messages", "collectives", "datatypes", "mpi4"] {
        let program = build(&scratch, name);
        for command in ["check -n 3", "sim -n 5 --runs 3"] {
            rendez(&format!("{command} --allow-unfreed -- {program}")).exits(0);
        }
    }
}

#[test]
fn a_search_names_what_the_other_programs_do_on_purpose() {
    let scratch = Scratch::new();
    let [errors, freed] = ["errors", "freed"].map(|name| build(&scratch, name));
    let handled = rendez(&format!("check -n 3 -- {errors}")).exits(3);
    for words in
        ["MPI_Send: the buffer is a null pointer, and the program's error handler", "calls MPI_Win_create"]
    {
        assert!(handled.stdout.contains(words), "{handled:?}");
    }
    rendez(&format!("check -n 3 -- {freed}")).exits(0);
}

#[test]
fn wrong_calls_return_their_class_of_error() {
    passes("errors", &EVERYWHERE[..1]);
}

#[test]
fn special_values_and_callbacks_cross_the_abi() {
    passes("objects", &EVERYWHERE[..1]);
}

#[test]
fn thread_safe_calls_can_be_made_while_another_thread_is_in_mpi() {
    passes("threads", &["-n 1"]);
}

#[test]
fn several_threads_can_be_in_calls_at_once() {
    passes("multiple", &["-n 1", "-n 3", "-n 2 --transport tcp", "-n 2 --profile portable"]);
}

#[test]
fn a_run_is_deadlocked_only_once_no_thread_can_make_a_call() {
    let scratch = Scratch::new();
    let program = build(&scratch, "multiple");
    rendez(&format!("run -n 2 -- {program} late")).exits(0);
    let stuck = rendez(&format!("run -n 2 --max-time 60s -- {program} never")).exits(1);
    assert!(stuck.stderr.contains("deadlock") && stuck.stderr.contains("waits in MPI_Recv"), "{stuck:?}");
}

#[test]
fn a_job_ends_with_its_programs_status_and_says_why() {
    let scratch = Scratch::new();
    let program = build(&scratch, "endings");
    let endings = [
        ("-n 3", "status", 5, "rank 1 exited with status 5"),
        ("-n 3", "abort", 42, "rank 2: MPI_Abort was called with the code 42"),
        ("-n 3", "crash", 128 + 9, "rank 2 was killed by signal 9"),
        ("-n 3", "late-crash", 128 + 9, "rank 2 was killed by signal 9"),
        ("-n 2 --max-time 1s", "late", 3, "the job ran out of time"),
        ("-n 3", "leave", 1, "rank 2 exited without calling MPI_Finalize"),
        ("-n 3", "error", 6, "rank 2: MPI_Send: there is no rank 7 among 3 (MPI_ERR_RANK)"),
        ("-n 1", "early", 15, "MPI_Barrier: it is called before MPI_Init"),
        ("-n 2", "send-first", 0, ""),
        ("-n 1", "fair", 0, ""),
        ("-n 1", "oldest", 0, ""),
        ("-n 2", "spawn", 44, "MPI_Comm_spawn: Rendez does not support spawning"),
        ("-n 2", "fence", 44, "MPI_Win_fence: Rendez does not support one-sided"),
        (
            "-n 2 --set buffering=none",
            "send-first",
            1,
            "rank 1 waits in MPI_Send for rank 0 to receive its message (tag 3, 8 bytes)",
        ),
    ];
    for (options, ending, status, complaint) in endings {
        let ran = rendez(&format!("run {options} -- {program} {ending}")).exits(status);
        assert!(ran.stderr.contains(complaint), "{ran:?}");
        assert_eq!(ran.stdout, if ending == "abort" { "last words" } else { "" });
    }
}

/// Runs a script as each of two ranks, with the program `endings` as its `$0`.
fn under_a_shell(script: &str) -> Ran {
    let scratch = Scratch::new();
    let program = build(&scratch, "endings");
    let arguments = ["run", "-n", "2", "--max-time", "60s", "--", "sh", "-c", script, &program];
    command().args(arguments).output().unwrap().into()
}

#[test]
fn a_deadlock_under_a_shell_keeps_the_output_and_does_not_blame_the_launcher() {
    let ran = under_a_shell(r#""$0" stuck; true"#).exits(1);
    assert_eq!(ran.stdout, "got here\ngot here\n");
    assert!(ran.stderr.contains("deadlock") && !ran.stderr.contains("launcher"), "{ran:?}");
}

#[test]
fn a_second_program_in_one_job_is_refused() {
    let ran = under_a_shell(r#""$0" plain && "$0" plain"#).exits(15);
    assert!(ran.stderr.contains("a job runs only one MPI program"), "{ran:?}");
}

#[test]
fn only_the_first_rank_reads_the_input_and_a_program_can_run_alone() {
    let scratch = Scratch::new();
    let program = build(&scratch, "endings");
    let lines = |command: &mut Command| {
        let mut child = command.arg("input").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(b"this\nthat\n").unwrap();
        let ran = Ran::from(child.wait_with_output().unwrap()).exits(0);
        let mut lines: Vec<_> = ran.stdout.lines().map(String::from).collect();
        lines.sort();
        lines
    };
    assert_eq!(
        lines(command().args(["run", "-n", "2", "--", &program])),
        ["0 of 2 at level 3 read this", "1 of 2 at level 3 read nothing"]
    );
    assert_eq!(lines(&mut Command::new(&program)), ["0 of 1 at level 3 read this"]);
}

#[test]
fn a_program_that_cannot_use_the_library_is_recognised() {
    let scratch = Scratch::new();
    scratch.write("other.c", "int MPI_Init(void) { return 0; }");
    scratch.write("app.c", "int MPI_Init(void); int main(void) { return MPI_Init(); }");
    scratch.rendez("cc -shared -fPIC -Wl,-soname,libmpi.so.20 other.c -o other.so").exits(0);
    scratch.rendez("cc app.c other.so -o app").exits(0);
    let refusal = scratch.rendez("run -n 2 -- ./app").exits(2).stderr;
    assert!(refusal.contains("lacks (libmpi.so.20)") && refusal.contains("rendez cc"), "{refusal}");
    let plain = rendez("run -n 2 -- echo hello").exits(0);
    assert!(plain.stdout == "hello\nhello\n" && plain.stderr.contains("never called"), "{plain:?}");
    assert!(rendez("run -n 2 -- ./absent").exits(2).stderr.contains("cannot start ./absent"));
}

#[test]
fn the_library_wins_over_an_mpich_in_the_programs_own_search_path() {
    let scratch = Scratch::new();
    scratch.write("other.c", "int MPI_Init(void) { return 9; } int MPI_Finalize(void) { return 9; }");
    scratch.write("app.c", "int MPI_Init(void *, void *), MPI_Finalize(void); int main(void) { return MPI_Init(0, 0) + MPI_Finalize(); }");
    for arguments in [
        "-shared -fPIC other.c -o libmpich.so.12",
        "app.c -L. -l:libmpich.so.12 -Wl,--disable-new-dtags,-rpath,$ORIGIN",
    ] {
        assert!(
            Command::new("cc")
                .args(arguments.split(' '))
                .current_dir(scratch.path(""))
                .status()
                .unwrap()
                .success()
        );
    }
    for wrapper in ["", "env A=1 ", "timeout 60 "] {
        assert_eq!(scratch.rendez(&format!("run -n 2 -- {wrapper}./a.out")).exits(0).stderr, "");
    }
    scratch.rendez("check -n 2 -- env ./a.out").exits(0);
}

#[test]
fn the_library_can_be_installed_for_a_build_system() {
    let scratch = Scratch::new();
    scratch.rendez("cc --install prefix").exits(0);
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/mpi/ring.c");
    let flags = ["-Iprefix/include", "-Lprefix/lib", "-lmpi", "-Wall", "-Wextra", "-pedantic", "-Werror"];
    assert!(
        Command::new("cc").arg(source).args(flags).current_dir(scratch.path("")).status().unwrap().success()
    );
    assert_eq!(scratch.rendez("run -n 4 -- ./a.out").exits(0).stdout, "4 ranks heard 6 in all\n");
}

#[test]
#[ignore = "system tier: needs MPICH"]
fn programs_built_with_mpich_run_unchanged() {
    let scratch = Scratch::new();
    for name in ["messages", "collectives", "objects", "errors"] {
        let (source, program) =
            (format!("{}/tests/mpi/{name}.c", env!("CARGO_MANIFEST_DIR")), scratch.path(name));
        assert!(
            Command::new("mpicc.mpich").args(["-w", &source, "-o"]).arg(program).status().unwrap().success()
        );
        assert_eq!(scratch.rendez(&format!("run -n 3 -- ./{name}")).exits(0).stdout, "ok\n");
    }
}

#[test]
#[ignore = "system tier: needs MPICH"]
fn every_constant_has_mpichs_value() {
    let header = include_str!("../../mpi/include/mpi.h");
    let names = header
        .lines()
        .filter_map(|line| line.strip_prefix("#define ")?.split_once(' '))
        .map(|(name, _)| name);
    // The header also has the names of later versions of MPI than this MPICH's.
    let theirs =
        Command::new("mpicc.mpich").args(["-E", "-dD", "-include", "mpi.h", "-xc", "/dev/null"]).output();
    let theirs = Ran::from(theirs.unwrap()).exits(0).stdout;
    let known: std::collections::HashSet<_> =
        theirs.split(|it: char| !it.is_alphanumeric() && it != '_').collect();
    let is_value = |name: &&str| {
        name.starts_with("MPI_")
            && !name.contains('(')
            && !name.ends_with("VERSION")
            && !name.ends_with("DUP_FN")
            && known.contains(name)
            // MPICH 4 makes it the null datatype.
            && *name != "MPI_INTEGER16"
    };
    let prints: String =
        names.filter(is_value).map(|name| format!("printf(\"{name} %ld\\n\", (long){name});\n")).collect();
    let scratch = Scratch::new();
    scratch.write("all.c", &format!("#include <mpi.h>\n#include <stdio.h>\nint main(void) {{\n{prints}}}"));
    scratch.rendez("cc all.c -o ours").exits(0);
    assert!(
        Command::new("mpicc.mpich")
            .args(["all.c", "-o", "theirs"])
            .current_dir(scratch.path(""))
            .status()
            .unwrap()
            .success()
    );
    let [ours, theirs] = ["ours", "theirs"]
        .map(|name| Ran::from(Command::new(scratch.path(name)).output().unwrap()).exits(0).stdout);
    assert!(ours.lines().count() > 250);
    ours.lines().zip(theirs.lines()).for_each(|(ours, theirs)| assert_eq!(ours, theirs));
}

#[test]
#[ignore = "system tier: needs MPICH and gfortran"]
fn a_fortran_program_runs_through_mpichs_own_bindings() {
    let scratch = Scratch::new();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mpi/sum.f90");
    assert!(
        Command::new("mpif90.mpich").arg(source).current_dir(scratch.path("")).status().unwrap().success()
    );
    assert_eq!(scratch.rendez("run -n 4 -- ./a.out").exits(0).stdout, "6 2147483647\n");
}

#[test]
#[ignore = "system tier: needs MPICH and gfortran"]
fn fortran_makes_attribute_keys_whose_values_c_can_read() {
    let scratch = Scratch::new();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mpi/attributes.f90");
    assert!(
        Command::new("mpif90.mpich").arg(source).current_dir(scratch.path("")).status().unwrap().success()
    );
    assert_eq!(scratch.rendez("run -n 1 -- ./a.out").exits(0).stdout, "5 5 -7\n");
    scratch.rendez("check -n 2 -- ./a.out").exits(0);
}

/// NetPIPE checks every byte, at sizes on both sides of each protocol's limit.
pub fn netpipe_passes(transport: &str) {
    let (scratch, arguments) =
        (Scratch::new(), format!("run -n 2 --transport {transport} -- NPmpich2 -i -n 2 -u 300000"));
    // In a guest, little but the temporary folder can be written.
    let output = command()
        .args(arguments.split(' '))
        .current_dir(scratch.path(""))
        .env("XDG_CACHE_HOME", scratch.path(""))
        .output();
    let ran = Ran::from(output.unwrap()).exits(0);
    assert!(
        ran.stderr.matches("Integrity check passed").count() > 20 && !ran.stderr.contains("failed"),
        "{ran:?}"
    );
}

#[test]
#[ignore = "system tier: needs netpipe-mpich2"]
fn debians_netpipe_passes_its_integrity_check() {
    ["shm", "tcp"].into_iter().for_each(netpipe_passes);
}

#[test]
#[ignore = "system tier: needs scalapack-mpi-test"]
fn debians_scalapack_factors_a_matrix() {
    let scratch = Scratch::new();
    // One 17 by 17 problem in blocks of 3, on a grid of 2 by 2.
    scratch.write("LU.dat", "'LU'\n'Rendez'\n'LU.out'\n6\n1\n17\n17\n1\n3\n1\n3\n1\n3\n1\n2\n2\n1.0\nT\n");
    let program = format!("/usr/lib/{}-linux-gnu/scalapack/mpich-tests/xdlu", std::env::consts::ARCH);
    let ran = scratch.rendez(&format!("run -n 4 -- {program}")).exits(0);
    assert!(ran.stdout.contains("1 tests completed and passed"), "{ran:?}");
}

//! Programs that use sessions, with and without `MPI_Init`.

use crate::mpi::build;
use crate::support::{Scratch, rendez};

#[test]
fn sessions_work_before_during_and_after_mpi_init() {
    let scratch = Scratch::new();
    let program = build(&scratch, "sessions");
    for options in ["-n 3", "-n 4 --transport tcp --profile portable"] {
        assert_eq!(rendez(&format!("run {options} -- {program} correct")).exits(0).stdout, "ok\n");
    }
    rendez(&format!("run -n 1 -- {program} handlers")).exits(0);
    for command in ["check -n 3", "check -n 2 --profile native", "sim -n 4 --runs 3"] {
        rendez(&format!("{command} -- {program} correct")).exits(0);
    }
}

#[test]
fn wrong_uses_of_sessions_are_found() {
    let scratch = Scratch::new();
    let program = build(&scratch, "sessions");
    for (command, case, status, words) in [
        ("check", "plain", 0, "holds"),
        ("check", "disconnected", 0, "holds"),
        ("check", "crossed", 1, "to enter MPI_Session_finalize"),
        ("check", "tags", 1, "MPI_Comm_create_from_group"),
        ("check", "weights", 1, "unweighted"),
        ("check", "stale", 1, "session has been finalized"),
        ("check", "edges", 1, "reverses its ranks or edges"),
        ("check", "unfinished", 1, "exits without calling it"),
        ("run", "unfinished", 1, "MPI_Session_finalize: the rank exits without calling it"),
        ("run", "world", 5, "exist only between MPI_Init and MPI_Finalize"),
        ("run", "late", 15, "MPI_Type_dup: it is called after MPI_Session_finalize"),
    ] {
        let ran = rendez(&format!("{command} -n 2 -- {program} {case}")).exits(status);
        assert!(ran.stdout.contains(words) || ran.stderr.contains(words), "{case}: {ran:?}");
    }
}

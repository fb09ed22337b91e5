//! MPI-IO under `check`, `sim` and `record`.

use super::{built, expect, result};
use crate::support::Scratch;
use serde_json::{Value, json};

fn cases() -> Scratch {
    built("tests/it/compiled/mpi_io.c")
}

fn check(scratch: &Scratch, arguments: &str) -> Value {
    scratch.rendez(&format!("check --json -n 3 -- {arguments}")).json()
}

/// Each row is a case, the property that it breaks, and part of the message. Its cured form holds with no warning.
#[track_caller]
fn expect_faults(scratch: &Scratch, rows: &[(&str, &str, &str)]) {
    for (case, due, words) in rows {
        expect(scratch, &[(&format!("-n 3 --deny-warnings -- ./mpi_io {case}"), due, words)]);
        let cured = check(scratch, &format!("./mpi_io {case} cured"));
        assert_eq!((result(&cured), &cured["warnings"]), ("holds", &json!([])), "{case}: {cured:#}");
    }
}

#[test]
fn a_files_collectives_are_matched_and_may_or_may_not_wait() {
    expect_faults(
        &cases(),
        &[
            ("skips_write_all", "mismatch", "MPI_File_write_at_all"),
            ("reads_while_others_write", "mismatch", "MPI_File_read_at_all"),
            ("sends_across_write_all", "deadlock", ""),
            ("takes_write_all_for_barrier", "assertion", ""),
            ("gives_other_size", "mismatch", "the size"),
            ("opens_other_names", "mismatch", "the file"),
        ],
    );
}

#[test]
fn accesses_that_share_a_byte_must_keep_the_consistency_rules() {
    let scratch = cases();
    expect_faults(
        &scratch,
        &[
            ("counts_offsets_in_ints", "race", "in no order"),
            ("views_overlap", "race", "bytes 8 to 11 of \"data\""),
            ("overwrites", "race", "without MPI_File_sync"),
            ("reads_through_other_handle", "race", "two handles"),
            ("reopens", "race", "in no order"),
            ("reads_before_wait", "race", "is not complete"),
            ("truncates_alone", "race", "in no order"),
            ("reads_atomically_before_wait", "incomplete", ""),
        ],
    );
    let rows =
        [("sbs", "holds"), ("ab", "holds"), ("b", "race"), ("sb", "race"), ("bs", "race"), ("ss", "race")];
    for (steps, due) in rows.into_iter().chain([("a", "assertion")]) {
        assert_eq!(result(&check(&scratch, &format!("./mpi_io hands_over {steps}"))), due, "{steps}");
    }
    for harmless in ["all_write_header", "overwrites"] {
        let report = check(&scratch, &format!("./mpi_io {harmless}"));
        assert_eq!(
            (result(&report), report["warnings"].as_array().unwrap().len()),
            ("holds", 1),
            "{report:#}"
        );
    }
    let deleted = check(&scratch, "./mpi_io deletes_after_close");
    assert_eq!((result(&deleted), &deleted["warnings"]), ("holds", &json!([])), "{deleted:#}");
    assert_eq!(result(&check(&scratch, "./mpi_io reads_with_stdio")), "assertion");
    assert!(!scratch.path("data").exists());
}

#[test]
fn misused_views_and_requests_are_found() {
    expect_faults(
        &cases(),
        &[
            ("changes_buffer", "integrity", "MPI_File_write_at_all_begin"),
            ("uses_buffer_early", "integrity", "MPI_File_iread_at"),
            ("closes_before_wait", "usage", "is not complete"),
            ("writes_other_type", "mismatch", "the view's etype is 1 MPI_INT"),
            ("writes_read_only", "usage", "open only for reading"),
            ("views_backwards", "usage", "decrease"),
        ],
    );
}

#[test]
fn every_order_of_the_shared_pointers_moves_is_tried() {
    let scratch = cases();
    expect_faults(&scratch, &[("logs", "assertion", ""), ("logs_then_orders", "race", "in no order")]);
    expect(
        &scratch,
        &[
            ("-n 2 -- ./mpi_io logs_twice", "assertion", ""),
            ("-n 2 -- ./mpi_io logs_twice cured", "holds", ""),
            ("-n 2 --keep-files kept -- ./mpi_io logs cured", "holds", ""),
        ],
    );
    scratch.rendez("check -n 2 --trace t -- ./mpi_io logs_twice").exits(1);
    assert_eq!(result(&scratch.rendez("replay --json t -- ./mpi_io logs_twice").json()), "assertion");
    assert_eq!(scratch.shell("ls -A kept").stdout, "data\n");
}

#[test]
fn the_librarys_own_test_of_files_passes_everywhere() {
    let scratch = Scratch::new();
    scratch.shell("cp \"$ROOT\"/tests/mpi/files.c \"$ROOT\"/tests/mpi/check.h .").exits(0);
    scratch.rendez("cc files.c -o files").exits(0);
    let before = scratch.shell("ls -A").stdout;
    for command in ["run -n 3", "run -n 4 --transport tcp", "sim -n 4"] {
        scratch.rendez(&format!("{command} -- ./files")).exits(0);
        assert_eq!(scratch.shell("ls -A").stdout, before, "{command}");
    }
    // The orders of two ranks' accesses by the shared pointer are too many to search here.
    let bounded = scratch.rendez("check -n 2 --max-departures 0 --json -- ./files").exits(3).json();
    assert_eq!(bounded["coverage"]["departures"], 0);
}

#[test]
#[ignore = "system tier: needs MPICH and parallel HDF5"]
fn parallel_hdf5_holds_and_writes_what_mpich_reads() {
    let scratch = Scratch::new();
    let flags = "$(pkg-config --cflags --libs hdf5-mpich)";
    scratch.shell(&format!("mpicc.mpich -g \"$ROOT/tests/it/compiled/hdf5.c\" -o app {flags}")).exits(0);
    assert_eq!(result(&check(&scratch, "./app write")), "holds");
    scratch.rendez("run -n 3 -- ./app write").exits(0);
    scratch.shell("mpirun.mpich -n 2 ./app read").exits(0);
}

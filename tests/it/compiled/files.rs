//! A checked program's files are its own, and races on them are explored.

use super::{built, expect, result};
use crate::support::Scratch;
use std::os::unix::net::UnixListener;

fn with_files() -> Scratch {
    let scratch = built("tests/it/compiled/files.c");
    scratch.write("state", "7\n").write("digits", "1234");
    scratch
}

fn listing(scratch: &Scratch) -> String {
    scratch.shell("ls; cat state digits").stdout
}

#[test]
fn each_run_sees_the_files_as_they_were_and_changes_none() {
    let scratch = with_files();
    let before = listing(&scratch);
    for case in ["rotates", "reads_on", "reads_back", "maps", "shells", "before_init", "hands_over"] {
        // All ranks write one file before `MPI_Init`, and every order of that is tried.
        let ranks = if case == "before_init" { 2 } else { 4 };
        expect(&scratch, &[(&format!("-n {ranks} -- ./files {case}"), "holds", "")]);
        scratch.rendez(&format!("sim -n 4 --runs 5 -- ./files {case}")).exits(0);
        assert_eq!(listing(&scratch), before, "{case}");
    }
    expect(&scratch, &[("-n 4 -- ./files reads_back_mapped", "holds", "")]);
    expect(&scratch, &[("-n 3 --profile openmpi-5-sm -- ./files rotates", "holds", "")]);
}

#[test]
fn the_files_of_the_reported_run_can_be_kept() {
    let scratch = with_files();
    scratch.rendez("check -n 3 --keep-files failed -- ./files logs").exits(1);
    assert_eq!(scratch.read("failed/log"), b"2\n1\n");
    scratch.rendez("check -n 3 --keep-files held -- ./files rotates").exits(0);
    scratch.rendez("sim -n 3 --keep-files simulated -- ./files rotates").exits(0);
    assert_eq!([scratch.read("held/state"), scratch.read("simulated/backup")], [b"9\n", b"8\n"]);
}

#[test]
fn uses_of_a_file_that_mpi_does_not_order_are_tried_in_each_order() {
    let scratch = with_files();
    expect(
        &scratch,
        &[
            ("-n 2 -- ./files hands_over_by_bcast", "assertion", ""),
            ("-n 2 -- ./files reads_too_late", "assertion", ""),
            ("-n 3 -- ./files writes_in_one_order", "assertion", ""),
        ],
    );
    let report = scratch.rendez("check --json -n 5 -- ./files all_make_folder").json();
    assert_eq!(
        (result(&report), &report["warnings"][0]["property"]),
        ("holds", &"race".into()),
        "{report:#}"
    );
    assert!(report["coverage"]["runs"].as_u64() < Some(30), "only the first to come matters: {report:#}");
    assert_eq!(
        scratch.rendez("check --json -n 3 -- ./files hands_over").json()["warnings"],
        serde_json::json!([])
    );
}

#[test]
fn what_cannot_be_undone_stops_the_check_unless_it_is_allowed() {
    let scratch = with_files();
    let server = UnixListener::bind(scratch.path("server")).unwrap();
    server.set_nonblocking(true).unwrap();
    expect(&scratch, &[("-n 1 -- ./files connects", "incomplete", "--allow network")]);
    assert!(server.accept().is_err());
    // The socket has a relative name.
    expect(&scratch, &[("-n 1 --allow network -- ./files connects", "incomplete", "--allow files")]);
    assert!(server.accept().is_err());
    expect(&scratch, &[("-n 1 --allow network,files -- ./files connects", "holds", "")]);
    assert!(server.accept().is_ok());
}

#[test]
fn a_rank_that_is_killed_from_outside_is_not_blamed() {
    let scratch = with_files();
    let check = format!(
        "'{}' check --json --allow files -n 1 -- ./files announces pid",
        env!("CARGO_BIN_EXE_rendez")
    );
    let report = scratch
        .shell(&format!("{check} & until test -s pid; do sleep 0.05; done; kill -9 $(cat pid); wait"))
        .json();
    assert!(
        result(&report) == "incomplete" && report["message"].as_str().unwrap().contains("from outside"),
        "{report:#}"
    );
}

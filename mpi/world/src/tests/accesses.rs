//! Which uses of files conflict, and when the version changes.

use super::*;
use crate::Access;

impl Fixture {
    fn accesses(&self, script: &str) -> Vec<Access> {
        let mut running = self.start(script);
        running.wait();
        let accesses = running.contained.take_accesses();
        assert_eq!(running.contained.take_accesses(), []);
        accesses
    }
}

/// Checks each pair of scripts in both orders.
fn check(expected: bool, pairs: &[[&str; 2]]) {
    let mut fixture = Fixture::new();
    compile_calls(&fixture, "");
    for [first, second] in pairs.iter().flat_map(|&[one, other]| [[one, other], [other, one]]) {
        fixture.world = World::new(&[]).unwrap();
        let (ours, theirs) = (fixture.accesses(first), fixture.accesses(second));
        let pairs = ours.iter().flat_map(|one| theirs.iter().map(move |other| (one, other)));
        let conflicts: Vec<_> = pairs.filter(|(one, other)| one.conflicts_with(other)).collect();
        assert_eq!(!conflicts.is_empty(), expected, "`{first}`, then `{second}`: {conflicts:?}");
        for (one, other) in conflicts {
            assert!(other.conflicts_with(one));
            assert!(one.path.starts_with(&other.path) || other.path.starts_with(&one.path));
        }
    }
}

#[test]
fn accesses_whose_order_matters_conflict() {
    check(
        true,
        &[
            ["echo 1 > new", "cat new"],
            ["echo 1 >> state", "read x < state"],
            ["echo 1 >> state", "echo 2 >> state"],
            ["echo 1 >> state", "test -s state"],
            ["touch data/new", "ls data"],
            ["./calls reopen_output", "cat state"],
            ["mkdir out", "mkdir out"],
            ["mkdir out", "test -e out/deep/file"],
            ["mv data old", "cat folder_link/deep/two"],
            ["rm link", "cat link"],
            ["echo 1 >> data/one", "cat link"],
            ["chmod 0 state", "test -r state"],
            ["rmdir empty", "touch empty/new"],
            ["./calls pwrite new 0", "./calls pwrite new 2"],
            ["./calls pwrite state 100", "./calls pread state 20"],
        ],
    );
}

#[test]
fn accesses_that_commute_do_not_conflict() {
    check(
        false,
        &[
            ["cat state", "cat state; ls"],
            ["echo 1 > out.0", "echo 2 > out.1"],
            ["mkdir data", "mkdir data"],
            ["rm state", "cat state.bak"],
            ["touch data/deep/new", "echo data/*"],
            ["echo 1 > /dev/null", "echo 2 > /dev/null"],
            ["./calls pwrite new 0", "./calls pwrite new 4"],
            ["./calls pwrite calls.c 0", "./calls pread calls.c 4"],
        ],
    );
}

#[test]
fn the_version_changes_with_the_files_and_only_then() {
    let fixture = Fixture::new();
    let changes = |script| {
        let before = fixture.world.version();
        fixture.run(script);
        fixture.world.version() != before
    };
    for script in
        ["echo 1 >> state", "mkdir new", "rm input", "chmod 600 state", "mv new old", "echo 2 >> state"]
    {
        assert!(changes(script), "{script}");
        assert!(!changes("cat state; ls; : >> state.bak; mkdir data; echo > /dev/null"));
    }
}

#[test]
fn a_write_to_a_redirected_stream_is_seen_when_it_happens() {
    let fixture = Fixture::new();
    let mut running =
        fixture.start("exec >> state; echo open >&2; kill -STOP $$; echo 1; echo written >&2; sleep 600");
    running.until("open");
    let (version, process) = (fixture.world.version(), running.contained.id());
    assert!(!running.contained.take_accesses().iter().any(|it| it.writes));
    eventually(|| {
        _ = rustix::process::kill_process(
            rustix::process::Pid::from_raw(process as i32)?,
            rustix::process::Signal::CONT,
        );
        running.printed().contains("written").then_some(())
    });
    assert_ne!(fixture.world.version(), version);
    assert!(running.contained.take_accesses().iter().any(|it| it.writes && it.path.ends_with("state")));
}

#[test]
fn the_version_keeps_changing_while_a_file_is_mapped() {
    let fixture = Fixture::new();
    compile_calls(&fixture, "");
    let mut running = fixture.start("./calls map");
    running.until("mapped");
    for _ in 0..2 {
        assert_ne!(fixture.world.version(), fixture.world.version());
        assert!(running.contained.take_accesses().iter().any(|it| it.writes && it.path.ends_with("state")));
    }
    running.contained.kill();
    fixture.world.version();
    assert_eq!(fixture.world.version(), fixture.world.version());
}

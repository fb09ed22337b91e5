//! `rendez record` where the disk, the cache or the launcher is against it.

use crate::support::Scratch;

const RECORD: &str = "rendez record --trace t --mpicc mpicc.mpich --max-time 5min --";

/// A folder with a program that makes as many sends as its argument says.
fn folder() -> Scratch {
    let source = "#include <mpi.h>\n#include <stdlib.h>\nint main(int count, char **words) {
        MPI_Init(&count, &words);
        for (int i = atoi(words[1]); i > 0; i--) MPI_Send(0, 0, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
        MPI_Barrier(MPI_COMM_WORLD);
        return MPI_Finalize();\n}";
    let folder = Scratch::new();
    folder.write("app.c", source).shell("mpicc.mpich app.c -o app").exits(0);
    folder
}

#[test]
#[ignore = "system tier: needs MPICH, and root for a mount namespace"]
fn a_full_disk_fails_the_recording_and_is_named() {
    let folder = folder();
    let on_disk_of = |size: &str, sends: u32| {
        let script = format!(
            "mount -t tmpfs -o size={size} disk disk && cd disk && {RECORD} mpiexec.mpich -n 2 ../app {sends}
             status=$?; ls -A; exit $status"
        );
        let ran = folder.shell(&format!("mkdir -p disk && unshare --mount sh -c '{script}'")).exits(2);
        assert!(!ran.stderr.contains("Success") && !ran.stderr.contains("dynamically"), "{ran:?}");
        ran
    };
    assert_eq!(on_disk_of("16k", 1).says("none could write its log").stdout, "", "nothing is left");
    on_disk_of("512k", 1).says("No space left on device").says("2 of the 2 ranks ran out of space");
    on_disk_of("3m", 100_000).says("ran out of space");
}

#[test]
#[ignore = "system tier: needs MPICH"]
fn the_shim_is_preloaded_into_the_ranks_and_not_into_the_launcher() {
    let folder = folder();
    // It answers `--version` as Intel MPI's launcher does, which takes the options of MPICH's.
    let launcher = "#!/bin/sh\ntest \"$1\" = --version && exec echo 'Intel(R) MPI Library for Linux* OS'
        test -z \"$LD_PRELOAD\" && exec mpiexec.mpich \"$@\"";
    folder.write("mpiexec", launcher).shell("chmod +x mpiexec").exits(0);
    for launch in ["./mpiexec", "env A=1 ./mpiexec", "mpiexec.mpich -genvnone"] {
        folder.shell(&format!("{RECORD} {launch} -n 2 ./app 1")).exits(0);
        assert_eq!(folder.rendez("report t --json").exits(0).json()["ranks"], 2);
    }
}

#[test]
#[ignore = "system tier: needs MPICH"]
fn a_truncated_shim_is_built_again_and_a_failed_launch_is_named() {
    let folder = folder();
    let record = |launch| format!("XDG_CACHE_HOME=$PWD/cache {RECORD} {launch}");
    folder.shell(&record("sh -c 'exit 5'")).exits(5).says("the job failed (exit status: 5)");
    folder.shell("truncate -s 5000 cache/rendez/recorder-*.so").exits(0);
    folder.shell(&record("mpiexec.mpich -n 2 ./app 1")).exits(0);
}

//! Under a cluster's launcher a process joins the job or refuses. It never runs a job of its own in silence.

use crate::support::Scratch;
use crate::support::conda_prefix;

/// What Open MPI's launcher needs on a small machine, and as root.
pub const OPEN_MPI_FLAGS: &str = "--allow-run-as-root --oversubscribe --bind-to none";

/// The `mpirun` of Debian's Open MPI 4, and of the Open MPI 5 that `.ci/run` installs.
pub fn open_mpi_launchers() -> [String; 2] {
    ["mpirun.openmpi".into(), format!("{}/bin/mpirun", conda_prefix("openmpi", "RENDEZ_TEST_OPENMPI5"))]
}

const HEARD: &str = "2 ranks heard 1 in all\n";

fn hello() -> Scratch {
    Scratch::with_app("tests/mpi/hello.c")
}

#[test]
fn a_process_that_cannot_reach_its_peers_refuses_to_run() {
    let folder = hello();
    for (variables, launcher) in [
        ("OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_RANK=0", "Open MPI"),
        ("PMIX_RANK=0 PMIX_NAMESPACE=job", "PMIx"),
        ("SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=0", "srun"),
        ("SLURM_NTASKS=2 SLURM_PROCID=1", "srun"),
        ("PMI_RANK=1 PMI_SIZE=2", "neither PMI_FD nor PMI_PORT"),
    ] {
        for command in
            ["./app", "rendez run -n 2 -- ./app", "rendez run \"$ROOT/examples/scenarios/fanin.toml\""]
        {
            let ran = folder.shell(&format!("{variables} {command}")).says(launcher);
            assert!(ran.status != Some(0) && ran.stdout.is_empty(), "{variables} {command}: {ran:?}");
        }
    }
}

#[test]
fn a_local_job_runs_in_an_interactive_shell_and_in_a_batch_script() {
    let folder = hello();
    let shell = "SLURM_PTY_PORT=1 SLURM_PROCID=0 SLURM_STEP_ID=0 SLURM_NTASKS=4 SLURM_STEP_NUM_TASKS=4";
    for variables in [
        shell,
        &format!("{shell} PMI_FD=99 PMI_RANK=0 PMI_SIZE=4"),
        &format!("{shell} PMIX_RANK=0"),
        "SLURM_PROCID=0 SLURM_NTASKS=4",
    ] {
        assert_eq!(folder.shell(&format!("{variables} rendez run -n 2 -- ./app")).exits(0).stdout, HEARD);
        assert!(folder.shell(&format!("{variables} ./app")).exits(0).stdout.starts_with("1 ranks"));
    }
}

#[test]
#[ignore = "system tier: needs mpiexec.mpich"]
fn hydras_pmi_port_is_joined() {
    let folder = hello();
    let under =
        |processes, command| folder.shell(&format!("mpiexec.mpich -pmi-port -n {processes} {command}"));
    assert_eq!(under(2, "rendez run -n 2 -- ./app").exits(0).stdout, HEARD);
    assert_eq!(under(1, "rendez run -n 2 -- ./app").exits(0).stdout, HEARD);
    under(4, "rendez run --json \"$ROOT/examples/scenarios/fanin.toml\"").exits(0).json();
    under(3, "rendez run -n 2 -- ./app").exits(2).says("the launcher started 3 processes");
    assert_ne!(under(2, "./app").says("rendez run -n 2 -- PROGRAM").status, Some(0));
    under(1, "./app").exits(0);
}

#[test]
#[ignore = "system tier: needs Open MPI 4 and 5"]
fn open_mpis_launcher_is_joined_through_pmix() {
    let folder = hello();
    for mpirun in open_mpi_launchers() {
        let under = |processes, command| {
            folder.shell(&format!("'{mpirun}' {OPEN_MPI_FLAGS} -n {processes} {command}"))
        };
        assert_eq!(under(2, "rendez run -n 2 -- ./app").exits(0).stdout, HEARD);
        let mismatch = under(3, "rendez run -n 2 -- ./app").exits(2).stderr;
        assert_eq!(mismatch.matches("the launcher started 3 processes").count(), 1, "{mismatch}");
    }
    let under = |rest: &str| folder.shell(&format!("mpirun.openmpi {OPEN_MPI_FLAGS} {rest}"));
    assert_ne!(under("-n 2 ./app").says("rendez run -n 2 -- PROGRAM").status, Some(0));
    assert_eq!(under("-n 1 rendez run -n 2 -- ./app").exits(0).stdout, HEARD);
}

#[test]
#[ignore = "system tier: needs user namespaces and mpiexec.mpich"]
fn ranks_in_separate_namespaces_reach_each_other() {
    let folder = Scratch::with_app("tests/mpi/messages.c");
    // The launcher gives each process its rank, so that only one of them is set apart.
    folder.write("third", "test $PMI_RANK = 2 && exec unshare --map-root-user \"$@\"; exec \"$@\"");
    for command in [
        "rendez run -n 3 -- unshare --map-root-user ./app",
        "rendez run -n 3 -- unshare --pid --fork --mount-proc ./app",
        "mpiexec.mpich -n 3 unshare --map-root-user rendez run -n 3 -- ./app",
        "mpiexec.mpich -n 3 sh third rendez run -n 3 -- ./app",
    ] {
        assert_eq!(folder.shell(command).exits(0).stdout, "ok\n", "{command}");
    }
}

//! Scripts that use mpi4py, under `run` and `check`.

use super::result;
use crate::support::{Ran, Scratch, command};

/// Runs a script with the wheel that `.ci/run` installs, which uses MPICH's ABI.
pub(super) fn python(options: &str, script: &[&str]) -> Ran {
    let mut command = command();
    command.env("PYTHONPATH", concat!(env!("CARGO_MANIFEST_DIR"), "/target/python"));
    command.args(options.split(' ')).args(["--", "/usr/bin/python3"]).args(script);
    Ran::from(command.output().unwrap())
}

#[test]
#[ignore = "system tier: needs mpi4py's wheel"]
fn an_mpi4py_script_sends_receives_and_reduces() {
    for options in ["run -n 4", "run -n 4 --transport tcp"] {
        assert_eq!(python(options, &["tests/mpi/ring.py"]).exits(0).stdout, "Rendez 6 [4.0, 6.0]\n");
    }
    assert_eq!(result(&python("check --json -n 3", &["tests/mpi/ring.py"]).json()), "holds");
}

#[test]
#[ignore = "system tier: needs mpi4py's wheel"]
fn an_order_dependent_bug_in_an_mpi4py_script_is_caught() {
    const SCRIPT: &str = "examples/programs/chapters.py";
    let found = python("check --json -n 3", &[SCRIPT]).exits(1).json();
    assert_eq!(result(&found), "assertion");
    assert!(found["output"][0]["text"].as_str().unwrap().contains("bound as [2, 1]"), "{found:#}");
    assert_eq!(result(&python("check --json -n 3", &[SCRIPT, "cured"]).json()), "holds");
}

#[test]
#[ignore = "system tier: needs mpi4py's wheel"]
fn a_report_names_the_scripts_own_lines() {
    let scratch = Scratch::new();
    let script = "from mpi4py import MPI\n\ndef écoute(comm):\n    comm.recv()\n\nécoute(MPI.COMM_WORLD)\n";
    let path = scratch.write("deaf.py", script).path("deaf.py");
    let report = python("check --json -n 2", &[path.to_str().unwrap()]).exits(1).json();
    let note = &report["notes"][0];
    assert_eq!(note["at"]["text"], "comm.recv()", "{report:#}");
    let frames =
        note["stack"].as_array().unwrap().iter().map(|it| format!("{} {}", it["function"], it["line"]));
    assert_eq!(Vec::from_iter(frames), [r#""écoute" 4"#, r#""<module>" 6"#]);
}

#[test]
#[ignore = "system tier: needs mpi4py's wheel"]
fn ranks_do_not_agree_on_the_order_of_a_set() {
    let scratch = Scratch::new();
    for (order, due) in [("list", "assertion"), ("sorted", "holds")] {
        let script = format!(
            "from mpi4py import MPI\nnames = {order}(set('abcdefgh'))\nassert MPI.COMM_WORLD.bcast(names) == names\n"
        );
        let path = scratch.write("names.py", &script).path("names.py");
        assert_eq!(result(&python("check --json -n 2", &[path.to_str().unwrap()]).json()), due);
    }
}

#[test]
#[ignore = "system tier: needs mpi4py's wheel"]
fn a_pool_that_would_spawn_ends_with_the_calls_name() {
    let script = "from mpi4py.futures import MPIPoolExecutor as P\nif __name__ == '__main__': P(1).submit(abs, 1).result()";
    let ran = python("run -n 1 --max-time 60s", &["-c", script]).exits(44);
    assert!(ran.stderr.contains("MPI_Comm_spawn: Rendez does not support"), "{ran:?}");
}

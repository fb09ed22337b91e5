//! A user's own program is the whole command, and their own library runs an MPI program.

use crate::support::{Ran, Scratch};
use std::path::Path;
use std::process::Command;

#[test]
fn a_users_program_checks_and_runs_scenarios_and_mpi_programs_on_their_protocol() {
    let root = env!("CARGO_MANIFEST_DIR");
    let mut build = Command::new(env!("CARGO"));
    build.args(["build", "--workspace", "--example", "own_protocol", "--example", "own_library"]);
    build.args((!cfg!(debug_assertions)).then_some("--release"));
    Ran::from(build.current_dir(root).output().unwrap()).exits(0);
    let (built, folder) =
        (Path::new(env!("CARGO_BIN_EXE_rendez")).with_file_name("examples"), Scratch::new());
    let own = |arguments: &str| {
        let words = arguments.replace("ROOT", root).replace("BUILT", built.to_str().unwrap());
        let mut command = Command::new(built.join("own_protocol"));
        Ran::from(command.args(words.split(' ')).current_dir(folder.path("")).output().unwrap())
    };
    let ran = own("run ROOT/examples/scenarios/fanin.toml --set transfer=pull").exits(0);
    assert!(ran.stdout.contains("transfer=pull"), "{ran:?}");
    let hangs = "check ROOT/examples/scenarios/head-to-head.toml --profile portable --set transfer=pull";
    assert!(
        own(hangs).exits(1).stdout.contains("own_protocol check"),
        "the command that repeats it is the user's"
    );

    own("cc ROOT/tests/mpi/messages.c -o messages").exits(0);
    let run = |options: &str| own(&format!("run --set transfer=pull {options} -- ./messages"));
    assert_eq!(run("--library BUILT/libown_library.so -n 3").exits(0).stdout, "ok\n");
    let lacking = run("-n 3");
    assert!(lacking.status != Some(0) && lacking.stderr.contains("--library"), "{}", lacking.stderr);
    run("--library nothing.so -n 3").exits(2).says("nothing.so");
}

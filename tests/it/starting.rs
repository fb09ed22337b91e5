//! A program that cannot be started on Rendez's library is refused with the true cause.

use crate::support::Scratch;

fn hello() -> Scratch {
    Scratch::with_app("tests/mpi/hello.c")
}

#[test]
fn a_damaged_cache_is_repaired() {
    let folder = hello();
    let check = "XDG_CACHE_HOME=$PWD/cache rendez check -n 2 -- ./app";
    folder.shell(check).exits(0);
    for damage in [
        "truncate -s 100000 lib/libmpi.so.12",
        "dd if=/dev/zero of=lib/libmpi.so.12 bs=4096 seek=1 count=100 conv=notrunc",
        "rm lib/libmpi.so.12",
    ] {
        folder.shell(&format!("(cd cache/rendez/mpi-* && {damage}) && {check}")).exits(0);
    }
    let compile = "XDG_CACHE_HOME=$PWD/cache rendez cc \"$ROOT/tests/mpi/hello.c\"";
    folder.shell(&format!("truncate -s 300 cache/rendez/mpi-*/include/mpi.h && {compile}")).exits(0);
}

#[test]
fn static_linking_is_blamed_only_when_it_is_the_cause() {
    let folder = hello();
    folder.write("fails.c", "int main(void) { return 7; }").shell("cc -static fails.c -o static").exits(0);
    folder.rendez("check -n 2 -- ./static").exits(2).says("it is linked statically");
    for (command, cause) in [
        ("ulimit -v 2000000; rendez check -n 2 -- ./app", "`ulimit -v` allows"),
        ("rendez sim -n 2 -- sh -c 'exit 7'", "failed (exit status: 7) before"),
    ] {
        assert!(!folder.shell(command).exits(2).says(cause).stderr.contains("dynamically"), "{command}");
    }
}

#[test]
#[ignore = "system tier: needs root, for a mount namespace"]
fn a_cache_that_is_mounted_noexec_is_named() {
    let folder = hello();
    for command in ["check -n 2 -- ./app", "run -n 2 -- ./app", "record --trace t -- ./app"] {
        let script =
            format!("mount -t tmpfs -o noexec cache cache && XDG_CACHE_HOME=$PWD/cache rendez {command}");
        folder
            .shell(&format!("mkdir -p cache && unshare --mount sh -c '{script}'"))
            .exits(2)
            .says("mounted noexec");
    }
}

#[test]
fn the_usual_slips_get_their_obvious_reading_or_a_hint() {
    let folder = hello();
    folder.write("app.c", "int main(void) {}").write("app.py", "import mpi4py").write("app.F90", "end");
    for command in ["check", "sim", "run"] {
        folder.rendez(&format!("{command} -np 2 -- ./app")).exits(0);
        for (arguments, hint) in [
            ("app.c", "rendez cc -g app.c -o ./app"),
            ("-n 2 app.c", "rendez cc -g app.c -o ./app"),
            ("-n 2 -- ./app.c", "rendez cc -g ./app.c -o ./app"),
            ("app.F90", "mpifort"),
            ("-n 2 -- app.py", "-n N -- python3 app.py"),
            ("app", "-n N -- ./app"),
            ("-n 2 -- app", "write ./app"),
            ("-n 2 -- mpirun -n 2 ./app", "is a launcher"),
            ("--max-memory 500 -n 2 -- ./app", "500MiB"),
        ] {
            folder.rendez(&format!("{command} {arguments}")).exits(2).says(hint);
        }
    }
    assert_eq!(folder.rendez("run -np 1 -- echo -np").exits(0).stdout, "-np\n");
}

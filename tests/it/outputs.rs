//! Every option that writes a file: what it may replace, and what it leaves when the disk is full.

use crate::support::Scratch;

/// Each command that writes one file, whose name goes last, and a name that suits it.
const WRITERS: [(&str, &str); 10] = [
    ("export fanin.toml -o", "out.c"),
    ("export t -o", "out.jsonl"),
    ("import t -o", "out.trace"),
    ("sim fanin.toml --trace", "out"),
    ("check fanin.toml --matrix seed=1..9 --junit", "out.xml"),
    ("merge shard --junit", "merged.xml"),
    ("report t -o", "out.html"),
    ("report t -o", "out.svg"),
    ("report t -o", "out.json"),
    ("replay t --trace", "replayed"),
];

fn folder() -> Scratch {
    let folder = Scratch::new();
    let scenario = "params = { seed = 0 }\n[[process]]\nranks = '0..2'\n\
        program = 'repeat 20 { sendrecv(to=1 - rank, from=1 - rank) }'";
    folder.write("fanin.toml", scenario).rendez("sim fanin.toml --trace t").exits(0);
    folder.shell("rendez check fanin.toml --matrix seed=1..9 --json --shard 1/1 > shard").exits(0);
    folder
}

#[test]
fn an_output_replaces_only_an_earlier_one_of_its_kind() {
    let folder = folder();
    let own_work = |name: &str| match name.rsplit('.').next() {
        Some("xml") => "<?xml version=\"1.0\"?>\n<testsuites name=\"pytest\"/>\n",
        Some("html") => "<!doctype html>\n<title>Mine</title>\n",
        Some("svg") => "<svg xmlns=\"http://www.w3.org/2000/svg\"/>\n",
        _ => "int main(void) { return 0; }\n",
    };
    for (command, name) in WRITERS {
        let write = || folder.rendez(&format!("{command} {name}"));
        folder.write(name, own_work(name));
        write().exits(2).says("so it is not replaced");
        assert_eq!(folder.read(name), own_work(name).as_bytes(), "{command}");
        // As `mktemp` leaves it.
        folder.write(name, "");
        write().exits(0);
        write().exits(0);
    }
    folder.write("app.c", own_work("app.c"));
    for command in ["check fanin.toml --junit app.c", "record --trace app.c -- true", "bench --plot app.c"] {
        folder.rendez(command).exits(2).says("so it is not replaced");
    }
    assert_eq!(folder.read("app.c"), own_work("app.c").as_bytes());
}

#[test]
fn files_that_rendez_names_itself_replace_none_of_the_users() {
    let folder = Scratch::new();
    let hangs =
        "rendez check \"$ROOT/examples/scenarios/head-to-head.toml\" --expect deadlock --artifacts out";
    for (command, file) in [
        (hangs, "out/1-head-to-head.txt"),
        (hangs, "out/1-head-to-head.trace"),
        ("rendez man out", "out/rendez.1"),
        ("rendez cc --install out", "out/include/mpi.h"),
        ("rendez cc --install out", "out/lib/libmpi.so.12"),
        ("rendez cc --install out", "out/bin/mpiexec"),
        ("rendez cc --install out", "out/lib/pkgconfig/mpich.pc"),
    ] {
        folder.shell(&format!("{command} && {command}")).exits(0);
        folder.write(file, "mine").shell(command).exits(2).says("so it is not replaced");
        assert_eq!(folder.read(file), b"mine");
        std::fs::remove_file(folder.path(file)).unwrap();
    }
}

#[test]
fn a_name_that_promises_another_format_is_refused() {
    let folder = folder();
    for (command, name) in [
        ("export fanin.toml -o", "x.tla"),
        ("export fanin.toml -o", "x.promela"),
        ("export t -o", "x.otf2"),
        ("import t -o", "x.csv"),
        ("sim fanin.toml --trace", "x.html"),
        ("check fanin.toml --junit", "x.c"),
        ("bench --plot", "x.png"),
    ] {
        folder.rendez(&format!("{command} {name}")).exits(2).says("cannot be written as .");
        assert!(!folder.path(name).exists(), "{name}");
    }
}

#[test]
fn a_full_disk_is_an_error_that_leaves_no_partial_file() {
    let folder = folder();
    let listing = || folder.shell("ls -A").exits(0).stdout;
    for (command, name) in WRITERS {
        let without_space =
            || folder.shell(&format!("ulimit -f 1; rendez {command} {name}")).exits(2).says("cannot write");
        let before = listing();
        without_space();
        assert_eq!(listing(), before, "{command}");
        folder.rendez(&format!("{command} {name}")).exits(0);
        let earlier = folder.read(name);
        without_space();
        assert!(folder.read(name) == earlier, "{command}");
    }
}

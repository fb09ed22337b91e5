//! Files as people type them, and files past the stated limits.

use crate::support::{Ran, Scratch};
use rendez::{Case, Profile, SimOptions};
use std::process::Command;

const CLEAN: &str = r#"profile = "site.toml"
[params]
size = 32768
senders = 2
[[process]]
ranks = "0"
program = """
repeat senders {
  recv(from=any, size=size)  # Whoever is first.
}
"""
[[process]]
ranks = "1..=senders"
program = "send(to=0, size=size, value=1000)"
"#;

const PROFILE: &str = "extends = \"openmpi-5-sm\"\nmatching = \"lowest-rank\"\neager_limit = 65536\n";

#[test]
fn a_file_as_people_type_it_gives_the_clean_files_result() {
    let folder = Scratch::new();
    let result = |name: &str, typed: &dyn Fn(&str) -> String| {
        folder.write(name, &typed(CLEAN)).write("site.toml", &typed(PROFILE));
        let mut report = folder.rendez(&format!("sim '{name}' --outcomes --json")).exits(0).json();
        assert_eq!(report["file"].take(), name);
        report
    };
    let clean = result("clean.toml", &|text| text.into());
    let windows = result("mon scénario 日本.TOML", &|text| {
        format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n"))
    });
    assert_eq!(windows, clean);
    for (plain, typed) in [
        (" ", "\t"),
        ("\n", "  \n\n"),
        ("32768", "\"32 KiB\""),
        ("32768", "'32kib'"),
        ("32768", "32_768"),
        ("32768", "32768.0"),
        ("65536", "\"64 kib\""),
        ("1000", "1_000"),
        ("\"0\"", "0"),
        ("senders = 2", "senders = \"2\""),
        ("=any", "=ANY"),
        ("=any", " = MPI_ANY_SOURCE"),
        ("lowest-rank", "Lowest_Rank"),
        ("Whoever", "Ça, c'est « qui »"),
    ] {
        assert_eq!(result("typed.toml", &|text| text.replace(plain, typed)), clean, "{typed}");
    }
}

#[test]
fn a_doubtful_or_misspelt_file_is_refused_with_its_cause() {
    let folder = Scratch::new();
    for (plain, typed, cause) in [
        ("32768", "\"32K\"", "write KiB"),
        ("32768", "32 KiB", "size = \"32 KiB\""),
        ("\"1..=senders\"", "1..3", "ranks = \"1..3\""),
        ("32768", "32,768", "group digits with `_`"),
        ("size = ", "size =\u{a0}", "U+00A0"),
        ("\"0\"", "“0”", "U+201C"),
        (PROFILE, "", "site.toml is empty"),
        ("65536", "\"65,536\"", "comma"),
        ("[params]", "[parameters]", "`params`"),
        ("program = \"send", "programme = \"send", "did you mean `program`"),
        ("repeat senders", "repeat sender", "did you mean `senders`"),
        ("matching", "matchng", "did you mean `matching`"),
        ("value=1000)\"", "value=1000)\"\n[properties]\nmax_bypas = 1", "did you mean `max_bypass`"),
        ("senders = 2", "senders = 2\nexpect = 'leak'", "at the top of the file"),
    ] {
        folder
            .write("a.toml", &CLEAN.replace(plain, typed))
            .write("site.toml", &PROFILE.replace(plain, typed));
        let ran = folder.rendez("check a.toml").exits(2);
        assert!(ran.stderr.contains(cause), "{typed}: {ran:?}");
    }
}

/// The cap on time counts the processor's, so it holds on a loaded machine.
fn capped(folder: &Scratch, arguments: &str) -> Ran {
    let script = format!("ulimit -d 400000 && ulimit -t 5 && exec \"$0\" {arguments}");
    let mut shell = Command::new("sh");
    shell.current_dir(folder.path("")).args(["-c", &script, env!("CARGO_BIN_EXE_rendez")]);
    Ran::from(shell.output().unwrap())
}

#[test]
fn each_limit_is_refused_within_a_cap_on_memory_and_time() {
    let job = |ranks: &str, program: &str| format!("[[process]]\nranks = '{ranks}'\nprogram = '{program}'");
    let program = |program: &str| job("0..2", program);
    let folder = Scratch::new();
    for (text, cause) in [
        (program(&" ".repeat(1 << 20)), "limit of 1 MiB"),
        (format!("title = {}", "[".repeat(500_000)), "recurs"),
        (program(&"loop {".repeat(100_000)), "more than 64 deep"),
        (program(&format!("x = {}", "(".repeat(500_000))), "more than 64 deep"),
        (program(&format!("x = 1{}", "+rank".repeat(100_000))), "more than 200 operations"),
        (
            program(&(0..50_000).map(|n| format!("x{n} = rank;")).collect::<String>()),
            "more than 1024 variables",
        ),
        (job("0..1_000_000_000_000", ""), "limit of 1,048,576 ranks"),
        (program("a[1 << 40] = 1; compute(a[0])"), "limit"),
        (program("send(to=0, size=1 TiB)"), "to 137,438,953,472"),
        (program("x = 2; loop { x *= x; compute(x % 2); if x == 0 { break } }"), "overflow"),
        (program("x = 1 / (rank - rank)"), "division by zero"),
        (program("x = 0; while x >= 0 { x = 1 - x }"), "never communicates"),
        (program("loop { compute(1us) }"), "never communicates"),
    ] {
        folder.write("a.toml", &text);
        for command in ["check", "sim"] {
            let ran = capped(&folder, &format!("{command} a.toml")).exits(2);
            assert!(ran.stderr.contains(cause) && ran.stderr.len() < 600, "{cause}: {ran:?}");
        }
    }
    assert!(capped(&folder, "check /dev/zero").exits(2).stderr.contains("limit of 1 MiB"));
}

#[test]
fn a_file_that_cannot_be_written_in_full_leaves_the_earlier_one() {
    let folder = Scratch::new();
    folder.write("a.toml", include_str!("../../examples/scenarios/head-to-head.toml"));
    for option in ["--junit", "--trace"] {
        folder.write("out", "");
        folder.rendez(&format!("check a.toml {option} out")).exits(1);
        let earlier = std::fs::read(folder.path("out")).unwrap();
        // With the signal ignored, a write past the limit fails as it does on a full disk.
        let script = format!("trap '' XFSZ; ulimit -f 0 && exec \"$0\" check a.toml {option} out");
        let mut shell = Command::new("sh");
        shell.current_dir(folder.path("")).args(["-c", &script, env!("CARGO_BIN_EXE_rendez")]);
        assert!(Ran::from(shell.output().unwrap()).exits(2).stderr.contains("cannot write"));
        assert!(!earlier.is_empty() && std::fs::read(folder.path("out")).unwrap() == earlier, "{option}");
        assert_eq!(folder.path("").read_dir().unwrap().count(), 2);
    }
}

#[test]
#[ignore = "system tier: needs root, to mount a small disk, and MPICH"]
fn a_full_disk_hides_no_earlier_trace_and_kills_no_benchmark() {
    let script = r#"
        mkdir small && mount -t tmpfs -o size=64k tmpfs small && "$0" sim a.toml --trace small/t || exit
        cat /dev/zero > small/filler
        "$0" record --trace small/t -- mpirun.mpich -n 1 true
        TMPDIR=small "$0" bench --transport shm --size 8
        "$0" replay small/t
    "#;
    let folder = Scratch::new();
    folder.write("a.toml", include_str!("../../examples/scenarios/fanin.toml"));
    let mut shell = Command::new("unshare");
    shell.args(["--mount", "sh", "-c", script, env!("CARGO_BIN_EXE_rendez")]);
    shell.current_dir(folder.path("")).env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    let ran = Ran::from(shell.output().unwrap()).exits(0);
    for cause in ["cannot make small/t.logs: No space", "cannot write a temporary file: No space"] {
        assert!(ran.stderr.contains(cause), "{ran:?}");
    }
}

#[test]
fn an_extreme_value_of_any_profile_key_is_refused_or_breaks_no_correct_program() {
    let program =
        "r = irecv(from=any); send(to=1 - rank, size=40KB); wait(r); sendrecv(to=1 - rank, from=any)";
    let case =
        Case::from_text("a.toml", &format!("[[process]]\nranks = '0..2'\nprogram = '{program}'")).unwrap();
    let options = SimOptions { max_events: Some(500), ..SimOptions::default() };
    let mut accepted = 0;
    for (profile, key) in ["native", "openmpi-1.3-openib"]
        .into_iter()
        .flat_map(|name| Profile::keys().map(move |key| (name, key)))
    {
        for value in
            ["", "-1", "0", "1", "2", "255", "4294967295", "60s", "128GiB", "1MB/s", "9223372036854775807"]
        {
            let Ok(report) = case.clone().profile(profile).set(key, value).sim_with(&options) else {
                continue;
            };
            assert_eq!(report.violated(), None, "{report}");
            accepted += 1;
        }
    }
    assert!(accepted > 300, "{accepted}");
}

//! `rendez conform`: correct links in C pass the kit, and broken ones fail it with their cause.

use crate::support::{Ran, Scratch};

const MEMORY_LINK: &str = "tests/it/links/memory_link.c";

/// A folder with the header, and a C file of the repository built as `link.so`.
fn built(source: &str, flags: &str) -> Scratch {
    let folder = Scratch::new();
    let compile = format!("cc -Wall -Wextra -Werror -shared -fPIC -pthread -I. {flags} \"$ROOT/{source}\"");
    folder.shell(&format!("rendez conform --header > rendez_link.h && {compile} -o link.so")).exits(0);
    folder
}

/// The names of the checks that have this verdict.
fn checks(ran: &Ran, verdict: &str) -> Vec<String> {
    let all = ran.json()["checks"].as_array().unwrap().clone();
    all.iter().filter(|it| it["verdict"] == verdict).map(|it| it["name"].as_str().unwrap().into()).collect()
}

#[test]
fn a_link_with_the_whole_table_passes_every_check() {
    let ran = built(MEMORY_LINK, "").rendez("conform link.so --json --programs 8").exits(0);
    assert_eq!(checks(&ran, "passed").len(), rendez_transports::conformance::rules().count(), "{ran:?}");
}

#[test]
fn the_example_passes_all_that_applies_to_it() {
    let folder = built("examples/links/socket_link.c", "");
    let ran = folder.rendez("conform link.so --json --programs 4 --junit kit.xml").exits(0);
    assert_eq!(checks(&ran, "not_applicable"), ["offers", "landing", "races", "get", "put"]);
    assert!(String::from_utf8(folder.read("kit.xml")).unwrap().contains(r#"tests="17" failures="0""#));
}

#[test]
fn each_fault_fails_its_check_with_its_cause() {
    let folder = built(MEMORY_LINK, "");
    for (fault, options, cause) in [
        ("corrupts", "sizes", "1025 bytes of packet"),
        ("drops", "order", "was next"),
        ("token", "sizes", "which is no open order to rank 1"),
        ("insists", "declining", "that it declined"),
        ("newest", "offers", "took offer Some(3), not Some(2)"),
        ("overruns", "landing", "100 bytes of packet"),
        ("overtakes", "races", "is the oldest that fits"),
        ("matches-once", "races", "took offer None"),
        ("short", "get", "the destination of"),
        ("oversleeps", "sleep --patience 200ms", "slept or waited for 200ms"),
        ("header", "abilities", "`poll` returned a header of 0 words"),
        ("result", "abilities", "`send` returned 7"),
        ("silent", "abilities", "`send` failed, and did not call `fail`"),
        ("open", "abilities", "no <card> & no driver"),
        ("crashes", "sizes", "ended by SIGSEGV"),
        ("loading", "abilities", "ended by SIGABRT"),
        ("exits", "abilities", "exited with status 0 before"),
        ("hangs", "abilities --max-time 100ms", "still running after 100ms"),
    ] {
        let ran =
            folder.shell(&format!("ulimit -c 0; FAULT={fault} rendez conform link.so --only {options}"));
        assert!(ran.stdout.contains(cause), "{fault}: {ran:?}");
        assert!(ran.exits(1).stdout.ends_with("violated: 1 of 1 checks failed\n"));
    }
}

#[test]
fn a_crash_fails_one_check_and_is_reported_with_the_command_that_repeats_it() {
    let folder = built(MEMORY_LINK, "");
    let conform =
        "ulimit -c 0; FAULT=crashes rendez conform link.so --only sizes,get --seed 5 --json --junit kit.xml";
    let ran = folder.shell(conform).exits(1);
    assert_eq!((checks(&ran, "failed"), checks(&ran, "passed")), (vec!["sizes".into()], vec!["get".into()]));
    assert_eq!(ran.json()["checks"][0]["repeat"], "rendez conform link.so --only sizes --seed 5");
    let xml = String::from_utf8(folder.read("kit.xml")).unwrap();
    assert!(
        xml.contains(r#"tests="2" failures="1""#) && xml.contains("<failure message=\"the process"),
        "{xml}"
    );
    assert!(
        folder.rendez("conform link.so --only get --in-process").exits(0).stdout.starts_with("ok      get")
    );
}

#[test]
fn a_library_that_cannot_be_used_is_refused_with_the_reason() {
    let refuses = |folder: &Scratch, file: &str, reason: &str| {
        let ran = folder.rendez(&format!("conform {file}")).exits(2);
        assert!(ran.stdout.is_empty() && ran.stderr.contains(reason), "{ran:?}");
    };
    refuses(&built(MEMORY_LINK, "-DVERSION=2"), "link.so", "its table has version 2, not 1");
    refuses(&built(MEMORY_LINK, "-Drendez_link=other"), "link.so", "it exports no `rendez_link`");
    let folder = built(MEMORY_LINK, "-DWITHDRAW=0 -Wno-unused");
    refuses(&folder, "link.so", "no `withdraw`, which `offer` needs");
    refuses(&folder, "absent.so", "No such file");
    refuses(&folder, "rendez_link.h", "invalid ELF header");
    refuses(&folder, "link.so --junit link.so", "is named twice");
}

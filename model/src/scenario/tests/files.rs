//! Whole files: the examples, input as people type it, overrides and facts.

use super::*;
use crate::scenario::{Facts, Verb};

fn example(name: &str) -> String {
    std::fs::read_to_string(format!("{}/../examples/scenarios/{name}.toml", env!("CARGO_MANIFEST_DIR")))
        .unwrap()
}

fn param(name: &str, value: &str) -> Override {
    Override::Param { name: name.into(), value: value.into() }
}

fn first_call(scenario: &Scenario, rank: u32) -> (Call<'static>, Location) {
    let mut vm = scenario.program(Rank(rank));
    let (call, site) = vm.resume(&Reply::None).unwrap();
    (call.into_owned(), scenario.locate(site))
}

#[test]
fn the_examples_compile_and_locate_their_calls() {
    let lines = ["compositor", "fanin", "head-to-head", "next-round"].map(|name| {
        let scenario = parse(&example(name), &[]).unwrap();
        let Location { line, column, text, .. } = first_call(&scenario, 0).1;
        format!("{name}: {} ranks, {line}:{column} {text}", scenario.ranks())
    });
    insta::assert_snapshot!(lines.join("\n"), @r"
    compositor: 4 ranks, 15:3 recv(from=any, size=size)
    fanin: 4 ranks, 15:40 recv(from=any, size=64KiB)
    head-to-head: 2 ranks, 9:1 send(to=1 - rank, size=size)
    next-round: 3 ranks, 12:5 m = recv(from=any, tag=7)
    ");
}

#[test]
fn windows_line_ends_and_a_mark_change_nothing() {
    let clean = example("compositor");
    let typed = format!("\u{feff}{}", clean.replace('\n', "\r\n").replace("from=any", "from=MPI_ANY_SOURCE"));
    let [clean, typed] = [clean, typed].map(|text| parse(&text, &[]).unwrap());
    assert_eq!(first_call(&clean, 2), first_call(&typed, 2));
    assert_eq!(first_call(&clean, 0).0, first_call(&typed, 0).0);
}

#[test]
fn overrides_reach_ranks_and_properties() {
    let text = example("compositor");
    let race = Override::Property { name: "deterministic".into(), value: "true".into() };
    let scenario =
        parse(&text, &[param("servers", "9"), param("servers", "5"), param("size", "buffers * 1 kib"), race])
            .unwrap();
    assert_eq!(
        scenario.params().collect::<Vec<_>>(),
        [("servers", 5), ("buffers", 2), ("frames", 4), ("size", 2048)]
    );
    assert_eq!(Scenario::param_names(scenario.source()).unwrap(), ["servers", "buffers", "frames", "size"]);
    assert_eq!(
        scenario.properties(),
        Properties { max_bypass: Some(4), starvation_free: false, deterministic: true }
    );
    assert_eq!([0, 5, 6].map(|rank| scenario.role(Rank(rank))), [Some("compositor"), Some("server"), None]);
    assert_eq!(scenario.profile().unwrap().get_ref().as_str(), Some("openmpi-1.3-sm"));
    let off = Override::Property { name: "max_bypass".into(), value: "none".into() };
    assert_eq!(parse(&text, &[off]).unwrap().properties().max_bypass, None);
}

#[test]
fn processes_may_be_numbers_empty_and_in_any_order() {
    let text = "title = 7\nprocess = [{ranks = 1, program = ''}, {ranks = '1..=0', program = ''}, {ranks = 0, program = '', name = 'é'}]";
    let scenario = parse(text, &[]).unwrap();
    assert_eq!(scenario.groups().iter().map(|group| group.ranks.clone()).collect::<Vec<_>>(), [0..1, 1..2]);
    assert_eq!((scenario.title(), scenario.role(Rank(0))), (Some("7"), Some("é")));
}

#[test]
fn facts_leave_out_only_what_cannot_happen() {
    let facts = |program: &str| -> Facts { job(program).unwrap().groups()[0].facts.clone() };
    let plain = facts("send(2); if zero { cancel(null); send(rank) }; recv(0, tag=any)");
    assert!(plain.may(Verb::Recv) && plain.any_tag && !plain.may(Verb::Cancel));
    assert!(!plain.reads_rank && !plain.any_source && !plain.computes_ranks && !plain.reads_source);
    assert_eq!(plain.named_ranks, [Rank(0), Rank(2)].into());
    let ring = facts("for i in 0..rank { recv(i) }");
    assert!(ring.reads_rank && ring.computes_ranks && !ring.any_source);
    assert!(facts("loop { x = a[0]; recv(x); y = rank ? any : 1; a[0] = y }").any_source);
    assert!(facts("sendrecv(0, 0, recv_tag=any)").any_tag);
    let echo = facts("m = iprobe(0); recv(m.source)");
    assert!(echo.reads_source && echo.any_source);
}

#[test]
fn the_manual_s_example_compiles() {
    let manual =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/scenarios.md")).unwrap();
    let example = manual.split("```").find_map(|block| block.strip_prefix("toml")).unwrap();
    assert_eq!(parse(example, &[]).unwrap().ranks(), 4);
}

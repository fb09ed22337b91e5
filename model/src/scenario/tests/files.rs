//! Whole files: the examples, input as people type it, overrides and facts.

use super::*;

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
fn ranks_are_alike_until_some_program_tells_them_apart() {
    let alike = |server: &str, client: &str| -> Vec<u32> {
        let process = |ranks, program| format!("[[process]]\nranks = '{ranks}'\nprogram = '{program}'\n");
        let scenario = parse(&(process("0", server) + &process("1..=3", client)), &[]).unwrap();
        scenario.alike().concat().iter().map(|rank| rank.0).collect()
    };
    let (server, client) = ("recv(any)", "send(0)");
    let cases: [(_, _, &[u32]); 12] = [
        (server, client, &[1, 2, 3]),
        (server, "sendrecv(rank, rank)", &[1, 2, 3]),
        (
            "for i in 0..2 { m = recv(any); who[i] = m.source }; for i in 0..2 { send(who[i]) }",
            client,
            &[1, 2, 3],
        ),
        ("last = null; loop { m = recv(any); assert m.source != last; last = m.source }", client, &[1, 2, 3]),
        ("m = recv(any); assert m.source != 2", client, &[1, 3]),
        ("to = 3; loop { send(to); m = recv(any); to = m.source }", client, &[1, 2]),
        (server, "if rank == 1 { send(0) }", &[2, 3]),
        (server, "send(0, value=rank)", &[]),
        ("for i in 1..ranks { recv(i) }", client, &[]),
        ("m = recv(any); assert m.source < 3", client, &[]),
        ("m = recv(any); seen[m.source] = 1", client, &[]),
        ("m = recv(any); send(m.value)", client, &[]),
    ];
    for (server, client, expected) in cases {
        assert_eq!(alike(server, client), expected, "{server} | {client}");
    }
}

#[test]
fn the_manual_s_example_compiles() {
    let manual =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/scenarios.md")).unwrap();
    let example = manual.split("```").find_map(|block| block.strip_prefix("toml")).unwrap();
    assert_eq!(parse(example, &[]).unwrap().ranks(), 4);
}

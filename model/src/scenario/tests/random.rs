//! Seeded property tests.

use super::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

const PRELUDE: &str = "x = 0; y = 1; a[0] = 0; r = null; rs[0] = null; m = mprobe(any); ms[0] = recv(any); n = waitsome(rs); c = split(); g = allgather()\n";

const STATEMENTS: [&str; 32] = [
    "x = (x + y) % 4",
    "y = choose(x..x + 3)",
    "x = y > 1 ? a[x] : 2",
    "a[y] = x",
    "compute(x + 4 * y + 16 * a[1])",
    "r = isend(x, value=y)",
    "rs[y] = irecv(any)",
    "m = wait(r)",
    "m = test(rs[x])",
    "m = waitany(rs); x = abs(m.index) % 4",
    "n = testsome(rs)",
    "n = waitall(rs)",
    "waitall(r, rs)",
    "m = improbe(any); if m.found { r = imrecv(m) }",
    "m = recv(any)",
    "m = sendrecv(x, any)",
    "ms[x] = recv(any)",
    "recv(m.source, m.tag)",
    "compute(m.size + m.found)",
    "compute(ms[y].value)",
    "compute(n.count + n.indices[x] + 2 + n.statuses[y].size)",
    "if r != null { cancel(r) }",
    "assert x < 3 || y < 3",
    "barrier()",
    "c = split(color=x, key=y, comm=c)",
    "c = split(key=-y)",
    "m = recv(any, comm=c)",
    "send(c.size - 1, value=c.rank, comm=c)",
    "g = allgather(value=x, comm=c)",
    "r = ialltoall(value=y, comm=c)",
    "compute(abs(g.values[y]))",
    "reduce(root=x % c.size, value=y, comm=c)",
];

fn programs() -> impl Strategy<Value = String> {
    let block = |statement| vec(statement, 1..6).prop_map(|lines: Vec<String>| lines.join("\n"));
    let statement = select(&STATEMENTS[..]).prop_map(String::from).prop_recursive(3, 30, 4, move |inner| {
        (0..5, block(inner.clone()), block(inner)).prop_map(|(form, a, b)| match form {
            0 => format!("if x < y {{ {a} }} else {{ {b} }}"),
            1 => format!("repeat y + 1 {{ {a} }}"),
            2 => format!("loop {{ barrier(); {a}; if m.found {{ break }}; {b} }}"),
            3 => format!("while x != 1 {{ barrier(); {a}; if y == 2 {{ continue }}; {b} }}"),
            _ => format!("{a}; {b}"),
        })
    });
    block(statement.boxed()).prop_map(|body| format!("{PRELUDE}for i in 0..y + 2 {{ {body} }}"))
}

/// A legal reply to a call, picked by a number.
fn answer(call: &Call<'_>, pick: u32) -> Reply<'static> {
    match call {
        Call::Block(operation) => done(&[(0, operation.request().0, pick % 4)]),
        Call::SendRecv(send, recv) => done(&[(0, send.request.0, 0), (1, recv.request.0, pick % 4)]),
        Call::Wait { blocking: false, .. } | Call::Probe(ProbeCall { blocking: false, .. }) if pick < 100 => {
            Reply::NotYet
        }
        Call::Wait { requests, quorum, .. } => {
            let open = (0..).zip(requests.iter()).filter(|(_, request)| **request != Request::NULL);
            let open: Vec<_> = open.map(|(index, request)| (index, request.0, (pick + index) % 4)).collect();
            let first = if *quorum == Quorum::All { 0 } else { pick as usize % open.len().max(1) };
            done(&open[first..if *quorum == Quorum::Any { open.len().min(first + 1) } else { open.len() }])
        }
        Call::Collective(call) if call.blocking => done(&[(0, call.request.0, 0)]),
        Call::Probe(_) => Reply::Found(envelope(pick % 4)),
        Call::Choose(count) => Reply::Chosen(pick % count),
        _ => Reply::None,
    }
}

/// What a blocking collective gathers if every member gives this rank's value, or for some one more.
fn gathered(call: &Call<'_>, pick: u32) -> Option<(Request, Vec<i64>)> {
    let Call::Collective(call) = call else { return None };
    let values = (0..call.collective.members.len()).map(|place| call.value + i64::from(pick >> place & 1));
    (call.blocking && call.collective.kind.gathers()).then(|| (call.request, values.collect()))
}

fn play(scenario: &Scenario, picks: &[u32]) -> Vm {
    let (mut vm, mut reply) = (scenario.program(Rank(0)), Reply::None);
    for &pick in picks {
        let Ok((call, _)) = vm.resume(&reply) else { break };
        reply = answer(&call, pick);
        if let Some((request, values)) = gathered(&call, pick) {
            vm.set_results(request, &values);
        }
    }
    vm
}

/// Replaces some of a text's words and punctuation.
fn garble(text: &str, edits: &[(usize, &str)]) -> String {
    let mut pieces: Vec<&str> = text
        .split_inclusive(|c: char| !c.is_alphanumeric())
        .flat_map(|piece| {
            let (word, mark) = piece.split_at(piece.trim_end_matches(|c: char| !c.is_alphanumeric()).len());
            [word, mark]
        })
        .filter(|piece| !piece.is_empty())
        .collect();
    let len = pieces.len();
    edits.iter().for_each(|&(at, junk)| pieces[at % len] = junk);
    pieces.concat()
}

fn edits() -> impl Strategy<Value = Vec<(usize, &'static str)>> {
    let junk = "x|m|ms|n|r|rs|a|any|null|rank|-1|9223372036854775807|1.5|1s|é|\u{0}|\\|\\u00e9|\\\n|\r|\n|\"|'|#|(|)|[|]|{|}|.|..|=|,|;|?|<<||\
                statuses|indices|values|c|split|mrecv|choose|wait|min|else|.tag|[0]";
    vec((any::<usize>(), select(junk.split('|').collect::<Vec<_>>())), 1..3)
}

proptest! {
    #![proptest_config(config(500))]

    /// The twin is refilled at every step over another run's leftovers, so a value wrongly thought dead shows.
    #[test]
    fn a_rank_restored_from_its_bytes_behaves_the_same(program in programs(), picks in vec(0..256u32, 80)) {
        let scenario = job(&program).unwrap();
        let (mut vm, mut reply) = (scenario.program(Rank(0)), Reply::None);
        let stale = play(&scenario, &picks[40..]);
        let mut results: Option<(Request, Vec<i64>)> = None;
        for pick in picks {
            let mut twin = stale.clone();
            twin.decode(&mut Reader::new(&encoded(&vm)));
            if let Some((request, values)) = &results {
                vm.set_results(*request, values);
                twin.set_results(*request, values);
            }
            let step = vm.resume(&reply);
            prop_assert_eq!(&step, &twin.resume(&reply));
            let Ok((call, _)) = step else { break };
            (reply, results) = (answer(&call, pick), gathered(&call, pick));
            prop_assert_eq!(encoded(&vm), encoded(&twin));
        }
    }
}

proptest! {
    #![proptest_config(config(3000))]

    #[test]
    fn a_garbled_file_runs_or_gets_a_short_error(program in programs(), edits in edits()) {
        let text = garble(&format!("[params]\nk = 2\n[[process]]\nranks = \"0..k * 2\"\nprogram = \"\"\"\n{program}\"\"\""), &edits);
        match parse(&text, &[]) {
            Ok(scenario) => prop_assert!(!encoded(&play(&scenario, &[7; 30])).is_empty()),
            Err(error) => prop_assert!(!error.message().is_empty() && error.to_string().len() < 1000, "{}", error),
        }
    }

    #[test]
    fn any_characters_compile_or_get_a_located_error(program in "[ -~\n\té\u{a0}]{0,30}") {
        prop_assert!(job(&program).err().is_none_or(|error| error.location().is_some()));
    }
}

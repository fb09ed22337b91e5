//! What users read when their input is wrong.

use super::*;

fn refusals<T: AsRef<str>>(inputs: &[T], compile: impl Fn(&str) -> Result<Scenario, InputError>) -> String {
    let refusal = |input: &T| compile(input.as_ref()).expect_err(input.as_ref()).to_string();
    inputs.iter().map(refusal).collect::<Vec<_>>().join("\n\n")
}

#[test]
fn bad_syntax() {
    let programs = [
        "send(to=1",
        "send(to=1 tag=2)",
        "send(1) recv(1)",
        "whle rank { }",
        "barrier",
        "if rank = 1 { }",
        "if 0 < rank < 2 { }",
        "repeat 2 {\n send(0)",
        "send(0) }",
        "for i in 4 { }",
        "else { }",
        "x = 32K",
        "x = 99999999999999999999",
        "// note",
        "m = recv(0); m.tag = 1",
    ];
    insta::assert_snapshot!(refusals(&programs, job));
}

#[test]
fn bad_names_and_kinds() {
    let programs = [
        "MPI_Isend(to=0)",
        "recieve(from=0)",
        "send(to=0, sise=4)",
        "send(dest=0)",
        "send(tag=1)",
        "send(0, to=1)",
        "send(to=0, 1)",
        "send(to=rnak)",
        "m = recv(0); x = m.sorce",
        "m = probe(0); x = m.value",
        "m = iprobe(0); if m { }",
        "x = y; y = 1",
        "zero = 1",
        "r = isend(0); s = r",
        "r = isend(0); r = 1",
        "r = isend(0); x = r + 1",
        "m = recv(0); wait(m)",
        "m = recv(0); mrecv(m)",
        "rs[0] = isend(0); wait(rs)",
        "rs[0] = isend(0); rs = isend(0)",
        "rs[0] = isend(0); r = isend(0); waitany(rs, r)",
        "x = compute(1)",
        "x = 1 + choose(0..2)",
        "allreduce(1, op=prod)",
        "for i in 0..2 { i = 0 }",
        "break",
        "c = split(); x = c + 1",
        "c = split(); c = 0",
        "c = split(); x = c.ranks",
        "c = split(); x = c.size.rank",
        "c = split(); wait(c)",
        "c = split(); send(to=c)",
        "barrier(comm=c); c = split()",
        "m = allgather(); x = m.value",
        "m = allgather(); x = m.values",
        "ms[0] = allgather(); x = ms[0].values[1]",
        "detach(8)",
    ];
    insta::assert_snapshot!(refusals(&programs, job));
}

#[test]
fn bad_files() {
    let one = "[[process]]\nranks = 0\nprogram = ''\n";
    let files = [
        String::new(),
        "title = ".into(),
        format!("profil = 'x'\n{one}"),
        format!("{one}profile = 'x'"),
        format!("{one}[properties]\nmax-bypass = 1"),
        format!("{one}[properties]\nmax_bypass = 'ranks - 2'"),
        format!("{one}[properties]\nmax_bypass = true"),
        format!("{one}[properties]\ndeterministic = 2"),
        format!("[params]\nfirst = 'second + 1'\nsecond = 1\n{one}"),
        format!("[params]\nn = '1 / 0'\n{one}"),
        format!("[params]\nn = 1.5\n{one}"),
        format!("[params]\nmy-size = 1\n{one}"),
        format!("[params]\nranks = 2\n{one}"),
        format!("{one}{one}"),
        "[process]\nranks = 0".into(),
        "[[process]]\nranks = 0".into(),
        "[[process]]\nranks = [0, 1]\nprogram = ''".into(),
        "[[process]]\nranks = '1..3'\nprogram = ''".into(),
        "[[process]]\nranks = '0..ranks'\nprogram = ''".into(),
        "[[process]]\nranks = '0..2_000_000'\nprogram = ''".into(),
    ];
    insta::assert_snapshot!(refusals(&files, |text| parse(text, &[])));
}

#[test]
fn bad_overrides() {
    let with = |setting: &str| {
        let (name, value) = setting.split_once('=').map(|(name, value)| (name.into(), value.into())).unwrap();
        let setting = if setting.starts_with('f') {
            Override::Param { name, value }
        } else {
            Override::Property { name, value }
        };
        parse("[params]\nframes = 1\n[[process]]\nranks = 0\nprogram = ''", &[setting])
    };
    insta::assert_snapshot!(refusals(&["frame=2", "frames=2 x", "frames=", "bypass=1"], with));
}

#[test]
fn an_error_is_found_in_every_kind_of_string() {
    let strings = [
        r#""x = 1\n\ty = \u0031 + oops""#,
        "'é = 1; y = oops'",
        "\"\"\"\r\n# \\\\ \\\" \\U0001F600\r\n\tx = 1 + \\\r\n   \r\n  oops\r\n\"\"\"",
        "'''\r\n# \\n é\r\n\tx = oops'''",
        "\"\"\"x = oops\"\"\"",
    ];
    for string in strings {
        let text = format!("\u{feff}[[process]]\r\nranks = 0\r\nprogram = {string}\r\n");
        let error = parse(&text, &[]).unwrap_err();
        let Location { line, column, .. } = *error.location().unwrap();
        let found: String =
            text.lines().nth(line as usize - 1).unwrap().chars().skip(column as usize - 1).take(4).collect();
        assert_eq!(found, "oops", "{error}");
    }
}

#[test]
fn programs_past_a_limit_are_refused() {
    let variables: String = (0..2000).map(|n| format!("x{n} = 1\n")).collect();
    let cases = [
        (format!("x = {}", "(".repeat(100_000)), "nested more than 64 deep"),
        (format!("x = {}1", "-".repeat(100_000)), "nested more than 64 deep"),
        (format!("x = {}1", "1 ? 1 : ".repeat(50_000)), "nested more than 64 deep"),
        (format!("x = {}", "a[min(".repeat(50_000)), "nested more than 64 deep"),
        ("loop {".repeat(50_000), "nested more than 64 deep"),
        (format!("x = 1{}", "+1".repeat(100_000)), "more than 200 operations"),
        (variables, "more than 1024 variables"),
    ];
    for (program, cause) in cases {
        let error = job(&program).unwrap_err();
        assert!(error.message().contains(cause), "{error}");
    }
}

#[test]
fn stops() {
    let programs = [
        "send(rank - 2)",
        "recv(ranks)",
        "send(any)",
        "send(0, tag=any)",
        "send(0, size=-1)",
        "send(0, size=1, value=256)",
        "send(0, size=0, value=-1)",
        "bcast(size=4)",
        "compute(-1)",
        "x = rank / zero",
        "x = 1; loop { x *= 3 }",
        "x = null; x += 1",
        "x = choose(2..2)",
        "repeat rank - 2 { }",
        "while rank > 0 { x = 1 }",
        "x = 0; while x >= 0 { x = 1 - x }",
        "a[rank - 2] = 1",
        "a[1_000_000_000] = 1",
        "r = null; cancel(r)",
        "rs[0] = isend(0); waitall(rs[0], rs[zero])",
        "x = 4; assert x > 0 && x + 1 == rank",
        "x = 4; assert x == 0 || rank == 0",
        "assert false",
        "gather(root=4)",
        "alltoall(size=64 GiB)",
        "scatter(value=9223372036854775806)",
        "split(color=-2)",
        "split(key=1 << 31)",
        "barrier(comm=1_000_000); split()",
        "c = null; barrier(comm=c); c = split()",
        "c = null; x = c.rank; c = split()",
    ];
    let stop = |program: &str| {
        let mut rank = Driver::new(program);
        let stop = (0..5).find_map(|_| rank.resume(Reply::None).err()).expect(program);
        format!("{:?} at `{}`: {}", stop.kind, rank.scenario.locate(stop.site).text, stop.reason)
    };
    insta::assert_snapshot!(programs.map(stop).join("\n"));
}

//! What programs do, given hand-made replies.

use super::*;

const NULL: u32 = Request::NULL.0;

fn listed(call: Call<'_>) -> Vec<u32> {
    let Call::Wait { requests, .. } = call else { panic!("{call:?} is not a wait") };
    requests.iter().map(|request| request.0).collect()
}

fn started(call: Call<'_>) -> u32 {
    let (Call::Start(operation) | Call::Block(operation)) = call else { panic!("{call:?} starts nothing") };
    operation.request().0
}

#[test]
fn expressions_have_the_usual_meanings() {
    let cases = [
        ("1 + 2 * 3 - 4", 3),
        ("(rank - 2) % ranks", 3),
        ("-7 / 2 + 10", 6),
        ("rank ^ 3 | 8 & 12", 10),
        ("rank << 4 >> 1", 8),
        ("rank & 1 == 1", 1),
        ("~rank + 5", 3),
        ("!rank + !zero", 1),
        ("not rank == 2 and true", 1),
        ("zero != 0 && 1 / zero > 0 || rank >= 1", 1),
        ("rank < 1 ? 5 : rank <= 1 ? 6 : 7", 6),
        ("min(rank, 9) + max(rank, 9) + abs(-rank)", 11),
        ("32 KiB + 2kib + 1_000 + 0x10 + 1.5us", 37_332),
        ("ANY == MPI_ANY_SOURCE && null == MPI_PROC_NULL && any != null", 1),
        ("1 +\n 2", 3),
    ];
    for (expression, value) in cases {
        assert_eq!(
            Driver::new(&format!("x = {expression}; compute(x)")).skip(1),
            Call::Compute(value),
            "{expression}"
        );
    }
}

#[test]
fn control_flow_takes_the_expected_path() {
    let program = "
        n = 3
        for i in 0..n { n += 1; seen[i] += i + 1 }  # the bound is read once
        compute(n * 100 + seen[2] * 10 + seen[7])
        for i in 1..=9 {
          if i == 2 { continue } else if i == 4 { break }
          else { repeat 2 { compute(i) } }
        }
        while n > 4 { n -= 1; compute(n) }
        loop { repeat zero { compute(99) }; break }";
    let mut rank = Driver::new(program);
    for ns in [630, 1, 1, 3, 3, 5, 4] {
        assert_eq!(rank.skip(1), Call::Compute(ns));
    }
    assert_eq!([rank.skip(1), rank.skip(1)], [Call::Finish, Call::Finish]);
}

#[test]
fn every_argument_reaches_its_call() {
    let request = Request(0);
    let (comm, tag) = (Comm(5), Tag(3));
    let send = SendCall {
        request,
        mode: Mode::Standard,
        to: Some(Rank(2)),
        comm,
        tag,
        size: 4,
        value: 9,
        area: None,
    };
    let pattern = Pattern { from: crate::Source::Rank(Rank(0)), comm, tag: Some(tag) };
    let recv = RecvCall { request, pattern, room: 64, area: None };
    let wild = Pattern { from: crate::Source::Any, comm: Comm(0), tag: None };
    let collective = |blocking, kind, root, op, size, value| {
        let collective = Collective { root, op, ..Collective::new(kind, comm, crate::Group::world(4)) }
            .with_equal_blocks(size)
            .into();
        Call::Collective(std::borrow::Cow::Owned(CollectiveCall {
            request,
            blocking,
            value,
            execution: Default::default(),
            collective,
        }))
    };
    let cases = [
        ("send(2, 3, 4, 9, 5)", Call::Block(Operation::Send(send))),
        (
            "irsend(comm=5, value=9,\n size=4, tag=3, to=2, buffer=7,)",
            Call::Start(Operation::Send(SendCall { mode: Mode::Ready, area: Some(Area(7)), ..send })),
        ),
        (
            "ssend(null)",
            Call::Block(Operation::Send(SendCall {
                mode: Mode::Synchronous,
                size: 8,
                ..SendCall::default()
            })),
        ),
        ("recv(0, 3, 64, 5, 1)", Call::Block(Operation::Recv(RecvCall { area: Some(Area(1)), ..recv }))),
        (
            "irecv(any, any)",
            Call::Start(Operation::Recv(RecvCall { pattern: wild, room: RecvCall::ENOUGH, ..recv })),
        ),
        (
            "sendrecv(to=2, from=0, tag=3, size=4, room=64, value=9, comm=5)",
            Call::SendRecv(send, RecvCall { request: Request(1), ..recv }),
        ),
        ("iprobe(0, 3, 5)", Call::Probe(ProbeCall { pattern, blocking: false, claim: None })),
        ("mprobe(any, any)", Call::Probe(ProbeCall { pattern: wild, blocking: true, claim: Some(request) })),
        ("ibarrier(5)", collective(false, crate::CollectiveKind::Barrier, None, None, 8, 0)),
        ("bcast(2, 9, 16, 5)", collective(true, crate::CollectiveKind::Bcast, Some(2), None, 16, 9)),
        (
            "allreduce(-9, op=MPI_MAX, comm=5)",
            collective(true, crate::CollectiveKind::Allreduce, None, Some(Reduction::Max), 8, -9),
        ),
        ("attach(1KiB)", Call::Attach(1024)),
        ("overtaking(comm=5, allow=false)", Call::Overtaking { comm, allow: false }),
        ("unmap(3)", Call::Unmap(Area(3))),
        ("signal(2)", Call::Signal(2)),
        ("await(2)", Call::Await(2)),
    ];
    for (program, call) in cases {
        assert_eq!(Driver::new(program).skip(1), call, "{program}");
    }
}

#[test]
fn a_status_tells_of_the_message_and_a_sendrecv_of_its_receive() {
    let mut rank = Driver::new(
        "ms[2] = recv(any); m = sendrecv(0, any); barrier()
         assert ms[2].source == 3 && ms[2].tag == 13 && ms[2].size == 23 && ms[2].value == 33 && ms[0].source == any
         assert m.source == 2 && !m.cancelled
         m = recv(null); assert m.source == null && m.tag == any && m.size == 0",
    );
    rank.skip(1);
    rank.step(done(&[(0, 0, 3)]));
    rank.step(done(&[(0, 0, 0), (1, 1, 2)]));
    rank.skip(1);
    let nothing = Done { index: 0, request: Request(0), status: Status::default() };
    assert_eq!(rank.step(Reply::Done(vec![nothing].into())), Call::Finish);
}

#[test]
fn requests_take_the_lowest_free_number_and_become_null() {
    let mut rank = Driver::new(
        "a = isend(0); b = isend(0); b = isend(0)  # leaks request 1
         wait(a); assert a == null && b != null
         send(0); c = isend(0); d = isend(0)
         m = waitany(a, b, d); assert m.index == 2 && d == null && b != null
         waitall(a, b, c, d)",
    );
    assert_eq!([0; 3].map(|_| started(rank.skip(1))), [0, 1, 2]);
    assert_eq!(listed(rank.skip(1)), [0]);
    assert_eq!(started(rank.step(done(&[(0, 0, 0)]))), 0);
    assert_eq!(started(rank.step(done(&[(0, 0, 0)]))), 0);
    assert_eq!(started(rank.skip(1)), 3);
    assert_eq!(listed(rank.skip(1)), [NULL, 2, 3]);
    assert_eq!(listed(rank.step(done(&[(2, 3, 0)]))), [NULL, 2, 0, NULL]);
}

#[test]
fn waitsome_packs_its_statuses_and_waitall_keeps_their_positions() {
    let mut rank = Driver::new(
        "for i in 1..4 { rs[i] = irecv(i) }
         m = testsome(rs); assert !m.found && m.count == 0
         m = waitsome(rs); assert m.count == 2 && m.indices[1] == 3 && m.statuses[1].value == 33
         m = waitall(rs); assert m.statuses[2].source == 2 && m.statuses[1].source == any
         m = waitsome(rs); assert m.count == undefined
         m = testany(rs); assert m.found && m.index == -1",
    );
    assert_eq!(listed(rank.skip(4)), [NULL, 0, 1, 2]);
    assert_eq!(listed(rank.step(Reply::NotYet)), [NULL, 0, 1, 2]);
    assert_eq!(listed(rank.step(done(&[(1, 0, 1), (3, 2, 3)]))), [NULL, NULL, 1]);
    assert_eq!(listed(rank.step(done(&[(2, 1, 2)]))), []);
    rank.step(done(&[]));
    assert_eq!(rank.step(done(&[])), Call::Finish);
}

#[test]
fn waitall_takes_several_arrays() {
    let mut rank =
        Driver::new("a[1] = isend(0); b[0] = isend(0); r = isend(0); waitall(a, b, r); waitall(a, b, r)");
    assert_eq!(listed(rank.skip(4)), [NULL, 0, 1, 2]);
    assert_eq!(listed(rank.step(done(&[(1, 0, 0), (2, 1, 0), (3, 2, 0)]))), [NULL]);
}

#[test]
fn a_claimed_message_keeps_its_request_and_is_received_once() {
    let mut rank = Driver::new("improbe(any); m = mprobe(any); send(0); r = imrecv(m); wait(r); mrecv(m)");
    rank.skip(1);
    assert!(matches!(rank.step(Reply::NotYet), Call::Probe(ProbeCall { claim: Some(Request(0)), .. })));
    assert_eq!(started(rank.step(Reply::Found(envelope(2)))), 1);
    let claimed = Operation::RecvClaimed { request: Request(0), room: RecvCall::ENOUGH };
    assert_eq!(rank.step(done(&[(0, 1, 0)])), Call::Start(claimed));
    assert_eq!(listed(rank.skip(1)), [0]);
    assert_eq!(rank.resume(done(&[(0, 0, 2)])).unwrap_err().kind, StopKind::Usage);
}

#[test]
fn a_matched_probe_of_null_leads_to_a_null_receive() {
    let mut rank = Driver::new("m = mprobe(null); assert m.source == null; mrecv(m)");
    assert!(matches!(rank.skip(1), Call::Probe(ProbeCall { claim: None, .. })));
    let Call::Block(Operation::Recv(recv)) = rank.step(Reply::Found(None)) else {
        panic!("expected a receive")
    };
    assert_eq!(recv.pattern.from, crate::Source::Null);
}

#[test]
fn a_choice_counts_from_the_start_of_its_range() {
    let mut rank = Driver::new("x = 5; x = choose(x..=x + 2); compute(x)");
    assert_eq!(rank.skip(1), Call::Choose(3));
    assert_eq!(rank.step(Reply::Chosen(2)), Call::Compute(7));
}

#[test]
fn a_branch_that_never_runs_may_divide_by_zero() {
    assert_eq!(Driver::new("if zero > 0 { compute(1 / zero) }").skip(1), Call::Finish);
}

#[test]
fn a_silent_loop_is_an_error_only_if_it_cannot_end() {
    let endless = |program: &str| {
        let mut vm = job(program).unwrap().program(Rank(1));
        let stop = (0..9).find_map(|_| vm.resume(&Reply::Chosen(1)).err());
        stop.is_some_and(|stop| stop.reason.to_string() == "this loop never communicates, and can never end")
    };
    assert!(endless("loop { compute(1) }") && endless("loop { x += 1; compute(x) }"));
    assert!(endless("loop { x = choose(2) }") && endless("while rank > 0 { x = 2; compute(x) }"));
    assert!(!endless("while rank == 0 { compute(1) }") && !endless("loop { signal(); compute(1) }"));
    assert!(!endless("while x < 3 { compute(1); x += 1 }") && !endless("while a[0] < 3 { a[0] += 1 }"));
    assert!(!endless("loop { x = choose(2); if x == 0 { break } }"));
    assert!(!endless("loop { x += 1; assert x < 3 }"));
}

#[test]
fn computing_does_not_count_as_communicating() {
    let stops = |call: &str| {
        let mut vm = job(&format!("repeat 8 {{ repeat 1_000_000 {{ }}; {call} }}")).unwrap().program(Rank(0));
        (0..9).any(|_| vm.resume(&Reply::None).is_err())
    };
    assert!(stops("compute(1us)") && !stops("barrier()"));
}

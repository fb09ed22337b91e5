//! The stored form holds what will be read, and no more.

use super::*;

/// The stored form after these replies, which follow the first call.
fn after(program: &str, replies: &[Reply<'static>]) -> Vec<u8> {
    let mut rank = Driver::new(program);
    rank.skip(1);
    replies.iter().for_each(|reply| _ = rank.step(reply.clone()));
    encoded(&rank.vm)
}

#[test]
fn a_field_is_stored_only_until_its_last_read() {
    let program = "m = recv(any); barrier(); send(m.source); barrier(); m = recv(any); compute(m.tag)";
    let run = |source, steps| after(program, &[done(&[(0, 0, source)]), done(&[(0, 0, 0)])][..steps]);
    assert_ne!(run(2, 1), run(3, 1));
    assert_eq!(run(2, 2), run(3, 2));
}

#[test]
fn polling_loops_return_to_the_same_bytes() {
    for poll in ["test(r)", "iprobe(any)", "improbe(any)", "testsome(r)"] {
        let program = format!("r = irecv(0); loop {{ m = {poll}; if m.found {{ break }} }}; wait(r)");
        let replies = [Reply::None, Reply::NotYet, Reply::NotYet];
        assert_eq!(after(&program, &replies[..1]), after(&program, &replies), "{poll}");
    }
}

#[test]
fn repeats_with_the_same_work_left_are_equal() {
    let program = "n = choose(1..9); repeat n { compute(1) }";
    assert_eq!(
        after(program, &[Reply::Chosen(0)]),
        after(program, &[Reply::Chosen(2), Reply::None, Reply::None])
    );
    assert_ne!(after(program, &[Reply::Chosen(0)]), after(program, &[Reply::Chosen(2), Reply::None]));
}

#[test]
fn an_array_does_not_remember_how_long_it_was() {
    let program = "i = choose(9); a[i] = 1; a[i] = 0; barrier(); compute(a[3])";
    assert_eq!(after(program, &[Reply::Chosen(0)]), after(program, &[Reply::Chosen(7)]));
}

#[test]
fn a_rank_is_small() {
    assert!(size_of::<Vm>() <= 128);
    assert_eq!(after("repeat 50 { m = recv(any); assert m.value > 0 }", &[]).len(), 3);
}

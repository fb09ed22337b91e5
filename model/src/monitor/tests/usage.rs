//! Calls that MPI forbids.

use super::collectives::{collective, joining};
use super::*;

fn barrier(request: u32) -> Call<'static> {
    joining(request, false, collective(CollectiveKind::Barrier, 2, 0), 0)
}

#[test]
fn a_ready_send_needs_its_receive_posted() {
    let ready = SendCall { mode: Mode::Ready, ..send_to(0, 5, 0) };
    Play::new(2).post(0, ANY, ANY).send(1, ready).keeps();
    let mut play = Play::new(2);
    play.post(0, 1, 6).clone().send(1, ready).breaks(
        "usage: rank 1 started a ready send before rank 0 posted its receive
1@1 sent in ready mode (tag 5, 8 bytes)
0 had no receive posted that accepts it",
    );
    (play.live.ready_sends, play.stored.ready_sends) = (false, false);
    play.send(1, ready).keeps();
}

#[test]
fn a_ready_send_cannot_count_on_a_receive_that_an_earlier_message_will_take() {
    let ready = SendCall { mode: Mode::Ready, ..send_to(0, 5, 0) };
    let play = |receives: &[(u32, u32)], earlier_tag| {
        let mut play = Play::new(3);
        (0..).zip(receives).for_each(|(request, &(source, tag))| _ = play.post(request, source, tag));
        play.send(1, send_to(0, earlier_tag, 0)).send(1, ready).clone()
    };
    let owed = "owed every receive that accepts it to an earlier message";
    play(&[(1, 5)], 5).breaks(owed);
    play(&[(ANY, 5), (2, 5)], 5).breaks(owed);
    play(&[(1, ANY), (1, 6)], 6).breaks(owed);
    play(&[(1, 6), (1, ANY)], 6).keeps();
    play(&[(1, 5), (ANY, ANY)], 5).keeps();
    play(&[(1, 5)], 6).keeps();
    Play::new(2).hint(0, true).post(0, 1, 5).send(1, send_to(0, 5, 0)).send(1, ready).keeps();
    Play::new(2).post(0, 1, 5).hint(1, true).send(1, send_to(0, 5, 0)).send(1, ready).keeps();
    let mut play = Play::new(2);
    play.hint(1, true).send(1, send_to(0, 5, 0)).hint(1, false).recv(1, 5, from(1, 5), 0);
    play.post(0, 1, 5).send(1, send_to(0, 5, 0)).send(1, ready).breaks(owed);
}

#[test]
fn an_active_request_cannot_be_reused() {
    let reused =
        "usage: rank 0 reused a request that is still active\n0@2 made the call\n0@1 started the earlier";
    Play::new(2).post(0, 1, 0).post(0, 1, 0).breaks(reused);
    Play::new(2).post(0, 1, 0).start(0, send_to(1, 0, 0)).breaks(reused);
    Play::new(2).post(0, 1, 0).call(0, barrier(0)).breaks(reused);
    Play::new(2).post(0, 1, 0).probe(pattern(1, 0), true, Some(0)).breaks(reused);
    Play::new(2).post(REQUESTS_MAX, 1, 0).breaks("more than 4194304 requests");
}

#[test]
fn waits_cancels_and_matched_receives_need_the_right_kind_of_request() {
    Play::new(2)
        .wait(0, &[3], Quorum::All, true)
        .breaks("usage: rank 0 waited for a request that is not active");
    Play::new(2).post(0, 1, 0).wait(0, &[0, 0], Quorum::Any, true).breaks("listed a request twice");
    Play::new(2).call(0, Call::Cancel(Request(0))).breaks("cancelled a request that is not active");
    Play::new(2).local(0, barrier(0)).call(0, Call::Cancel(Request(0))).breaks("cancelled a collective");
    Play::new(2).post(0, 1, 0).receive_claimed(0, 8).breaks("that no matched probe had claimed");
}

#[test]
fn ranks_tags_and_contexts_must_exist() {
    let send = send_to(1, Tag::MAX.0, 0);
    Play::new(2).send(0, SendCall { comm: Comm::MAX, ..send }).keeps();
    Play::new(1).send(0, send).breaks("usage: rank 0 named rank 1 in a job of 1");
    Play::new(2)
        .send(0, SendCall { comm: Comm(Comm::MAX.0 + 1), ..send })
        .breaks("named communicator 1073741824");
    Play::new(2).post(0, 1, Tag::MAX.0 + 1).breaks("named tag 2147483648");
    Play::new(2).probe(pattern(2, 0), true, None).breaks("named rank 2");
    let rootless = Collective { root: Some(2), ..collective(CollectiveKind::Bcast, 2, 0) };
    Play::new(2).call(0, joining(0, true, rootless, 0)).breaks("root, blocks or neighbours are out of range");
}

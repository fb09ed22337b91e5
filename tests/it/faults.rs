//! Faults that real programs have had, each beside its cure.

use crate::support::Scratch;
use crate::support::rendez;
use insta::assert_snapshot;

/// The fault's report, once its verdict and its cure's have been checked.
fn fault(name: &str, property: &str, settings: &str) -> String {
    let cured = rendez(&format!("check examples/faults/{name}-cured.toml {settings} --json")).exits(0).json();
    assert_eq!(cured["verdict"], "holds");
    rendez(&format!("check examples/faults/{name}.toml {settings} --expect {property}")).exits(0).stdout
}

#[test]
fn a_wildcard_server_starves_a_high_rank() {
    assert_snapshot!(fault("wildcard-server", "starvation", ""));
}

#[test]
fn a_wildcard_server_passes_any_bound_on_bypasses() {
    assert!(fault("wildcard-server", "bypass", "--set max_bypass=5").contains("violated: bypass"));
}

#[test]
fn sending_first_hangs_only_above_the_eager_limit() {
    assert_snapshot!(fault("send-first", "deadlock", ""));
    rendez("check examples/faults/send-first.toml --set size=1KiB --expect none").exits(0);
}

#[test]
fn waitany_starves_all_but_the_first_request() {
    assert_snapshot!(fault("waitany-server", "starvation", ""));
}

#[test]
fn an_ack_left_queued_deadlocks_a_wait_outside_mpi() {
    assert_snapshot!(fault("queued-ack", "deadlock", ""));
    rendez("check examples/faults/queued-ack.toml --set link_full=0 --expect none").exits(0);
}

#[test]
fn a_wildcard_takes_a_message_from_the_next_round() {
    assert_snapshot!(fault("next-round", "assertion", ""));
}

#[test]
fn a_polling_loop_is_a_deadlock_even_if_it_cancels_or_sends_to_nobody() {
    let scratch = Scratch::new();
    for round in [
        "send(to=null); m = iprobe(from=1); if m.found { recv(from=1); break }",
        "r = irecv(from=1); m = test(r); if m.found { break }; cancel(r); m = wait(r); if !m.cancelled { break }",
    ] {
        for (peer, verdict) in [("x = 1", "--expect deadlock"), ("send(to=0)", "")] {
            let process = |rank, program| format!("[[process]]\nranks = {rank}\nprogram = '{program}'\n");
            scratch
                .write("poll.toml", &(process(0, format!("loop {{ {round} }}")) + &process(1, peer.into())));
            scratch.rendez(&format!("check poll.toml {verdict}")).exits(0);
        }
    }
}

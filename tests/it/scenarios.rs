//! The shipped scenarios' verdicts, and their reports as users read them.

use crate::support::rendez;
use insta::assert_snapshot;

const HEAD_TO_HEAD: &str = "examples/scenarios/head-to-head.toml";
const NEXT_ROUND: &str = "examples/scenarios/next-round.toml";

#[test]
fn head_to_head_deadlocks_on_some_mpi() {
    assert_snapshot!(rendez(&format!("check {HEAD_TO_HEAD} --expect deadlock")).exits(0).stdout);
}

#[test]
fn head_to_head_holds_up_to_the_eager_limit_and_not_a_byte_more() {
    let on_sm =
        |command, size| format!("{command} {HEAD_TO_HEAD} --profile openmpi-1.3-sm --set size={size}");
    assert_snapshot!("head_to_head_at_4024", rendez(&on_sm("check", 4024)).exits(0).stdout);
    assert_snapshot!("head_to_head_at_4025", rendez(&on_sm("check", 4025)).exits(1).stdout);
    for command in ["check", "sim", "run"] {
        rendez(&on_sm(command, 4024)).exits(0);
        rendez(&(on_sm(command, 4025) + " --expect deadlock")).exits(0);
    }
}

#[test]
fn a_sweep_finds_the_deadlock_that_a_timed_run_misses() {
    assert_snapshot!(rendez(&format!("sim {HEAD_TO_HEAD} --runs 10 --expect deadlock")).exits(0).stdout);
}

#[test]
fn next_round_fails_its_assertion() {
    assert_snapshot!(rendez(&format!("check {NEXT_ROUND} --expect assertion")).exits(0).stdout);
}

#[test]
fn fanin_can_match_in_every_order_of_its_senders() {
    let ran = rendez("check examples/scenarios/fanin.toml --set senders=2 --outcomes --coverage").exits(0);
    assert!(ran.stdout.contains("6 outcomes\n"), "{ran:?}");
    assert_snapshot!(ran.stdout);
}

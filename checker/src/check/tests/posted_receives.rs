//! Fairness at servers that post a receive for each client.

use super::*;
use crate::check::report::Reduction;

const POST: &str = "for c in 1..ranks { posted[c] = irecv(from=c) }; left = 2 * (ranks - 1)";
const WAITSOME: &str = "m = waitsome(posted); for k in 0..m.count { c = m.indices[k]; SERVE }";
const SERVE: &str = "left -= 1; served[c] += 1; if served[c] < 2 { posted[c] = irecv(from=c) }";

/// A server that repeats `turn`, in which `SERVE` serves client `c`, until each client has been served twice.
fn server(turn: &str, clients: u32, max_bypass: u32) -> Case {
    let program = format!("{POST}; while left > 0 {{ {} }}", turn.replace("SERVE", SERVE));
    let groups = [("0".into(), &*program), (format!("1..={clients}"), "repeat 2 { send(to=0) }")];
    Case::of_groups(&format!("max_bypass = {max_bypass}"), groups.into_iter())
}

/// The server keeps a bound of one turn for each other client, and no lower one.
#[track_caller]
fn assert_takes_turns(turn: &str) {
    let overlooking = |max_bypass| server(turn, 2, max_bypass).on("openmpi-1.3-sm").set("completion=any");
    assert_eq!([overlooking(1).breaks(), overlooking(0).breaks()], [None, Some(Property::Bypass)]);
    let three = |max_bypass| server(turn, 3, max_bypass).on("openmpi-1.3-sm");
    let fair = three(2).with(Options::default());
    assert_eq!((fair.verdict, fair.vacuous), (Verdict::Holds, vec![]));
    assert_eq!(three(1).settled(), Some(Property::Bypass));
}

#[test]
fn serving_all_that_waitsome_reports_is_fair() {
    assert_takes_turns(WAITSOME);
}

#[test]
fn testing_each_client_in_turn_is_fair_though_a_test_may_overlook() {
    assert_takes_turns(
        "for c in 1..ranks { if posted[c] != null { m = test(posted[c]); if m.found { SERVE } } }",
    );
}

#[test]
fn the_messages_of_one_waitall_do_not_bypass_each_other() {
    let rounds = server("waitall(posted); for c in 1..ranks { SERVE }", 3, 0).on("openmpi-1.3-sm");
    assert_eq!((rounds.breaks(), rounds.trusting().vacuous), (None, vec![Property::Bypass]));
}

#[test]
fn mpi_s_rules_prove_the_bound_of_a_server_that_takes_all_that_is_ready() {
    let proof = server(WAITSOME, 4, 3).trusting();
    assert_eq!(
        (proof.verdict, proof.vacuous, proof.reductions),
        (Verdict::Holds, vec![], vec![Reduction::MpiRules])
    );
    assert_eq!(server(WAITSOME, 4, 2).trusting().verdict.property(), Some(Property::Bypass));
}

/// In each server, client 2 is bypassed twice only if its message comes early, which stubborn sets need not try.
#[test]
fn mpi_s_rules_prove_no_bound_that_depends_on_when_messages_arrive() {
    let serve_twice = "repeat 2 { r[0] = irecv(from=1); waitsome(r) }";
    for (before, after) in [
        ("", "recv(from=2)"),
        ("other = irecv(from=2)", "wait(other)"),
        ("r[1] = irecv(from=2, tag=1)", "recv(from=2); send(to=2); waitall(r)"),
    ] {
        let server = format!("{before}\\n{serve_twice}; {after}");
        let late = if before.contains("tag") { "recv(from=0); send(to=0, tag=1)" } else { "" };
        let second = format!("m = iprobe(from=1); send(to=0); {late}");
        let case = Case::asking("max_bypass = 1", &[&server, "repeat 2 { send(to=0) }", &second]);
        assert_eq!(case.breaks(), Some(Property::Bypass), "{server}");
    }
}

#[test]
fn a_server_that_prefers_a_client_is_caught() {
    let turns = [
        "m = waitany(posted); c = m.index; SERVE",
        "for c in 1..ranks { if posted[c] != null { m = test(posted[c]); if m.found { SERVE; break } } }",
        "c = served[1] < 2 ? 1 : 2; wait(posted[c]); SERVE",
    ];
    for turn in turns {
        for profile in ["portable", "openmpi-1.3-sm"] {
            assert_eq!(server(turn, 2, 1).on(profile).breaks(), Some(Property::Bypass), "{profile}: {turn}");
        }
    }
}

#[test]
fn a_server_that_is_slow_to_post_a_receive_is_caught_unless_the_message_is_of_another_kind() {
    let slow = |tag: u32| {
        let server = format!("repeat 2 {{ r = irecv(from=1); wait(r) }}; recv(from=2, tag={tag})");
        let programs = [&*server, "repeat 2 { send(to=0) }", &format!("send(to=0, tag={tag})")];
        Case::asking("max_bypass = 1", &programs).on("openmpi-1.3-sm")
    };
    assert_eq!(slow(0).breaks(), Some(Property::Bypass));
    assert_eq!((slow(1).breaks(), slow(1).unreduced().vacuous), (None, vec![Property::Bypass]));
}

#[test]
fn a_blocking_receive_bypasses_only_a_complete_one() {
    let case = |server| Case::asking("max_bypass = 1", &[server, "repeat 2 { send(to=0) }", "send(to=0)"]);
    assert_eq!(case("repeat 2 { recv(from=1) }; recv(from=2)").breaks(), None);
    assert_eq!(
        case("r = irecv(from=2); repeat 2 { recv(from=1) }; wait(r)").breaks(),
        Some(Property::Bypass)
    );
}

#[test]
fn an_endless_server_starves_a_client_only_if_it_stops_asking_for_it() {
    let endless = |after_serving: &str| {
        let server = format!(
            "{POST}; loop {{ for c in 1..ranks {{ m = test(posted[c]); if m.found {{ posted[c] = irecv(from=c); {after_serving} }} }} }}"
        );
        let case = Case::asking(
            "starvation_free = true",
            &[&server, "loop { ssend(to=0) }", "loop { ssend(to=0) }"],
        );
        let result = case.on("openmpi-1.3-sm").set("completion=any").with(Options::default());
        (result.verdict.property(), result.vacuous)
    };
    assert_eq!(endless(""), (None, vec![]));
    assert_eq!(endless("break").0, Some(Property::Starvation));
}

#[test]
fn the_bound_adds_no_states_to_a_server_that_takes_all_that_is_ready() {
    let program = format!("{POST}; while left > 0 {{ {} }}", WAITSOME.replace("SERVE", SERVE));
    let states = |case: Case| case.on("openmpi-1.3-sm").unreduced().covered.states;
    assert_eq!(states(server(WAITSOME, 2, 1)), states(Case::serving(&program, 2, "repeat 2 { send(to=0) }")));
}

//! Each example is correct, its seeded bug is found, and every command takes it.

use super::own_protocol::Pull;
use super::piggybacked_credits::Piggyback;
use super::receiver_initiated::Invited;
use super::scenario;
use crate::programs::{Dialect, Program, for_programs};
use crate::support::Scratch;
use proptest::prop_assert_eq;
use rendez::plugin::{register_flow_control, register_transfer};
use rendez::transports::Transport;
use rendez::{Case, CheckOptions, Figures, Property, RunOptions, SimOptions};
use std::cell::Cell;

fn register() {
    register_transfer::<Pull>("pull").unwrap();
    register_transfer::<Invited<false>>("invited").unwrap();
    register_transfer::<Invited<true>>("invited-buggy").unwrap();
    register_flow_control::<Piggyback<false>>("piggyback").unwrap();
    register_flow_control::<Piggyback<true>>("piggyback-buggy").unwrap();
}

/// The correct protocols, each on its scenario.
fn correct() -> [Case; 3] {
    register();
    [
        scenario("sizes").set("transfer", "pull"),
        scenario("crossing").set("transfer", "invited"),
        scenario("bursts").set("flow_control", "piggyback"),
    ]
}

#[test]
fn check_finds_each_seeded_bug_and_nothing_without_it() {
    for case in correct() {
        case.check().unwrap().assert_ok();
    }
    let [_, invited, piggyback] = correct();
    invited.clone().set("late_completion", true).check().unwrap().assert_ok();
    for case in [invited, piggyback.set("burst", 2)] {
        case.set("link_full", 1).check().unwrap().assert_ok();
    }
    scenario("crossing")
        .set("transfer", "invited-buggy")
        .check()
        .unwrap()
        .assert_violates(Property::Deadlock);
    scenario("bursts")
        .set("flow_control", "piggyback-buggy")
        .check()
        .unwrap()
        .assert_violates(Property::Deadlock);
}

#[test]
fn they_are_simulated_and_run_on_real_links() {
    for case in correct() {
        case.sim_with(&SimOptions { runs: 20, ..SimOptions::default() }).unwrap().assert_ok();
        for transport in [Transport::Shm, Transport::Tcp] {
            case.run_with(RunOptions { transport, seed: 1, ..RunOptions::default() }).unwrap().assert_ok();
        }
    }
}

#[test]
fn no_reduction_that_trusts_the_engine_applies_to_them() {
    register();
    let clients = "[[process]]\nranks = 0\nprogram = 'repeat 2 { m = recv(from=any) }'\n\
        [[process]]\nranks = '1..3'\nprogram = 'send(to=0)'";
    let case = Case::from_text("clients.toml", clients).unwrap();
    let trusting = CheckOptions { trust_after: Some(0), ..CheckOptions::default() };
    let text = |case: Case| case.check_with(&trusting).unwrap().to_string();
    let (built_in, own) = (text(case.clone()), text(case.set("transfer", "pull")));
    for reduction in ["mpi-rules", "symmetry"] {
        assert!(built_in.contains(reduction) && !own.contains(reduction), "{built_in}\n{own}");
    }
}

#[test]
fn a_trace_names_their_packets_and_is_drawn_without_them_but_replayed_only_with_them() {
    let (folder, [_, invited, _]) = (Scratch::new(), correct());
    invited.trace_to(folder.path("run.trace")).sim().unwrap().assert_ok();
    Case::read(folder.path("run.trace")).unwrap().replay().unwrap().assert_ok();
    for (picture, name) in [("run.html", "\"INVITE\""), ("run.json", "\"DATA\"")] {
        folder.rendez(&format!("report run.trace -o {picture}")).exits(0);
        assert!(String::from_utf8(folder.read(picture)).unwrap().contains(name), "{picture}");
    }
    folder.rendez("replay run.trace").exits(2).says("no transfer protocol called `invited`");
}

#[test]
fn a_profile_that_a_protocol_refuses_or_a_name_that_is_taken_is_an_error() {
    let [_, invited, _] = correct();
    let error = invited.clone().set("rails", 2).check().unwrap_err().to_string();
    assert!(error.contains("the transfer protocol `invited` requires that packets take one lane"), "{error}");
    let error = invited.set("transfer", "invitd").check().unwrap_err().to_string();
    assert!(error.contains("no transfer protocol called `invitd`") && error.contains("`invited`"), "{error}");
    for name in ["invited", "built-in", "two words", ""] {
        assert!(register_transfer::<Pull>(name).is_err(), "{name:?}");
    }
}

fn case_of(program: &Program) -> (Case, String) {
    let process = |(rank, statements): (usize, &Vec<_>)| {
        let lines: String = statements.iter().map(|it| format!("{it}\n")).collect();
        format!("[[process]]\nranks = {rank}\nprogram = '''\n{lines}'''\n")
    };
    let text = "params = { limit = 4024 }\n".to_owned()
        + &program.0.iter().enumerate().map(process).collect::<String>();
    let case = Case::from_text("random.toml", &text).unwrap();
    (case.set("buffering", "none").set("cancel_send", "ignore").set("fragment_size", 3000), text)
}

/// With nothing buffered, a program can tell no two correct protocols apart.
#[test]
fn random_programs_have_the_outcomes_that_they_have_on_the_built_in_protocols() {
    register();
    let options =
        CheckOptions { outcomes: true, max_states: Some(3000), threads: 1, ..CheckOptions::default() };
    let outcomes = |case: Case| match case.check_with(&options).unwrap() {
        report @ rendez::Report { figures: Figures::Check { outcomes_complete: Some(true), .. }, .. } => {
            let Figures::Check { outcomes, .. } = &report.figures else { unreachable!() };
            Some((report.violated().is_some(), outcomes.clone()))
        }
        _ => None,
    };
    let compared = Cell::new(0);
    for_programs(30, Dialect::Full, |program| {
        let (case, text) = case_of(program);
        let Some(expected) = outcomes(case.clone()) else { return Ok(()) };
        for (key, name) in [("transfer", "pull"), ("transfer", "invited"), ("flow_control", "piggyback")] {
            let window = if key == "flow_control" { 2 } else { 0 };
            if let Some(found) = outcomes(case.clone().set(key, name).set("window", window)) {
                prop_assert_eq!(&found, &expected, "{}:\n{}", name, text);
                compared.set(compared.get() + 1);
            }
        }
        Ok(())
    });
    assert!(compared.get() > 30, "only {} searches ended", compared.get());
}

#[test]
fn the_tutorial_shows_the_whole_of_its_example() {
    let page = include_str!("../../../docs/own-protocol.md");
    let blocks = page.split("```rust\n").skip(1).filter_map(|rest| rest.split_once("```"));
    let shown: String = blocks.map(|(block, _)| block.to_owned() + "\n").collect();
    let (_, code) = include_str!("../../../examples/own_protocol.rs").split_once("\n\n").unwrap();
    assert!(shown.starts_with(code), "the page's first blocks of Rust are not the example");
}

#[test]
fn a_transcript_has_their_packets_and_their_states() {
    let [_, invited, _] = correct();
    let text = invited.showing_packets().sim().unwrap().to_string();
    for words in ["→ rank 1: ", "by rendezvous: ", "has transfer protocol `invited` for rank"] {
        assert!(text.contains(words), "{words}\n{text}");
    }
}

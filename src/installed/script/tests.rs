use super::*;
use crate::{Case, Profile, Verdict};
use rendez_protocols::profile::Distance;

fn corners() -> Corners {
    Corners::of(&Profile::builtin("openmpi-5-sm").unwrap(), &[Distance::Own, Distance::Local])
}

/// The search knows nothing of how a script's matches are worked out.
fn holds_on_every_mpi(script: &Script) -> bool {
    Case::from_text("script", &script.scenario()).unwrap().check().unwrap().verdict == Verdict::Holds
}

#[test]
fn every_drawn_script_is_safe_and_a_search_agrees_on_the_small_ones() {
    let (corners, mut dice, mut searched) = (corners(), Dice::new(1), 0);
    for _ in 0..300 {
        let script = corners.draw(4, &mut dice);
        assert!(script.is_safe(), "{}", script.scenario());
        if script.actions.len() <= 14 {
            searched += 1;
            assert!(holds_on_every_mpi(&script), "{}", script.scenario());
        }
    }
    assert!(searched > 50, "only {searched} were searched");
}

#[test]
fn a_script_that_can_deadlock_is_never_called_safe() {
    let (corners, mut dice) = (corners(), Dice::new(2));
    let scripts: Vec<Script> = (0..80).map(|_| corners.draw_unsafe(3, &mut dice)).collect();
    let failing: Vec<_> = scripts.iter().filter(|script| !holds_on_every_mpi(script)).collect();
    assert!(failing.len() > 10, "only {} can deadlock", failing.len());
    failing.iter().for_each(|script| assert!(!script.is_safe(), "{}", script.scenario()));
}

#[test]
fn a_sweep_is_written_as_loops_and_shrinks_to_the_one_size_that_fails() {
    let sweep = Script::sweep(1000..1100);
    assert!(sweep.scenario().lines().count() < 30, "{}", sweep.scenario());
    let has_size = |it: &Action| matches!(it.call, Call::Send(Send { size: 1042, .. }, _));
    let shrunk = sweep.shrunk(|script| Some(script.actions.iter().any(has_size)));
    assert_eq!(shrunk.actions.len(), 2, "{}", shrunk.scenario());
}

#[test]
fn space_is_reused_only_once_a_buffered_message_has_been_answered() {
    let script = |is_answered: bool| {
        let mut script = Script::new(2);
        for _ in 0..10 {
            script.push_message(0, Send { mode: Mode::Buffered, ..Send::plain(1, 0, 744) });
            is_answered.then(|| script.push_message(1, Send::plain(0, 0, 0)));
        }
        script.attached_bytes()
    };
    assert_eq!([script(true), script(false)], [[4 * 1000 + 4096, 0], [4 * 10_000 + 4096, 0]]);
}

//! Checks scenarios from ordinary tests: `cargo test --example in_a_test`.
#![cfg(test)]

use rendez::{Case, InputError, Property, SimOptions};

const RING: &str = r#"
[params]
n = 3

[[process]]
ranks = "0..n"
program = """
sent = isend(to=(rank + 1) % n, size=64KiB, value=rank)
m = recv(from=any)
assert m.value == m.source
wait(sent)
"""
"#;

#[test]
fn the_ring_is_right_on_any_mpi() -> Result<(), InputError> {
    Case::from_text("ring", RING)?.check()?.assert_ok();
    Ok(())
}

#[test]
fn a_ring_too_large_to_search_survives_a_sweep_of_seeds() -> Result<(), InputError> {
    let sweep = SimOptions { runs: 20, ..SimOptions::default() };
    Case::from_text("ring", RING)?.profile("mpich-ucx").set("n", 200).sim_with(&sweep)?.assert_ok();
    Ok(())
}

#[test]
fn a_known_hang_is_still_there() -> Result<(), InputError> {
    Case::read("examples/scenarios/head-to-head.toml")?.check()?.assert_violates(Property::Deadlock);
    Ok(())
}

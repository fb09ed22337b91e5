//! The random scenarios, exported as C, against themselves.

use super::result;
use crate::programs::{Dialect, for_programs};
use crate::support::Scratch;
use proptest::prelude::*;

#[test]
fn exported_scenarios_keep_their_verdicts_and_outcomes() {
    let scratch = Scratch::new();
    for_programs(5, Dialect::Full, |program| {
        scratch.write("s.toml", &program.to_string()).rendez("export s.toml -o s.c").exits(0);
        scratch.rendez("cc s.c -o s").exits(0);
        let scenario = scratch.rendez("check --json --outcomes s.toml").json();
        let compiled =
            scratch.rendez(&format!("check --json --outcomes -n {} -- ./s", program.0.len())).json();
        prop_assert_eq!(&scenario["verdict"], &compiled["verdict"], "{:#}\n{:#}", scenario, compiled);
        // A program with several faults may show any of them first.
        if result(&scenario) == "holds" {
            prop_assert_eq!(&scenario["outcomes"], &compiled["outcomes"]);
        }
        Ok(())
    });
}

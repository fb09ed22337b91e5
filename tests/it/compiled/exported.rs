//! The random scenarios, exported as C, against themselves.

use super::result;
use crate::programs::{Dialect, for_programs};
use crate::support::Scratch;
use proptest::prelude::*;

/// Larger programs are passed over. A ready send or a cancelled one lets the messages of `MPI_Comm_dup` interleave.
const STATES_MAX: u64 = 30_000;

#[test]
fn exported_scenarios_keep_their_verdicts_and_outcomes() {
    let scratch = Scratch::new();
    for_programs(5, Dialect::Full, |program| {
        scratch.write("s.toml", &program.to_string()).rendez("export s.toml -o s.c").exits(0);
        scratch.rendez("cc s.c -o s").exits(0);
        let check = |what: &str| {
            let report =
                scratch.rendez(&format!("check --json --outcomes --max-states {STATES_MAX} {what}")).json();
            prop_assume!(report["states"].as_u64() < Some(STATES_MAX));
            Ok::<_, TestCaseError>(report)
        };
        let (scenario, compiled) = (check("s.toml")?, check(&format!("-n {} -- ./s", program.0.len()))?);
        prop_assert_eq!(&scenario["verdict"], &compiled["verdict"], "{:#}\n{:#}", scenario, compiled);
        // A program with several faults may show any of them first.
        if result(&scenario) == "holds" {
            prop_assert_eq!(&scenario["outcomes"], &compiled["outcomes"]);
        }
        Ok(())
    });
}

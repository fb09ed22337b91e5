//! Random programs in C, against the enumeration of what MPI allows and against the unreduced search of their scenarios.

use crate::oracle::enumerate;
use crate::programs::{Dialect, Program, Statement, Transfer, for_programs};
use crate::support::Scratch;
use proptest::prelude::*;
use serde_json::{Value, json};
use std::cell::Cell;
use std::collections::BTreeSet;

/// Larger programs are passed over.
const ENUMERATED_STATES_MAX: usize = 3000;
const UNREDUCED_STATES_MAX: u64 = 3000;

fn properties(report: &Value) -> BTreeSet<&str> {
    report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| finding["property"].as_str().unwrap())
        .collect()
}

/// The enumeration lets a library ignore the cancel of a send, so that its wait blocks. The standard does not.
fn cancels_send(program: &Program) -> bool {
    program.0.iter().flatten().any(|statement| matches!(statement, Statement::Cancel(_, Transfer::Send(_))))
}

/// Every reduction of a program's search is always on, so this tests them all.
fn is_exact_on(count: u32, dialect: Dialect) {
    let (scratch, racy, unreduced) = (Scratch::new(), Cell::new(0), Cell::new(0));
    for_programs(count, dialect, |program| {
        let allowed =
            enumerate(program, ENUMERATED_STATES_MAX).ok_or_else(|| TestCaseError::reject("too large"))?;
        scratch.write("s.toml", &program.to_string()).rendez("export s.toml -o s.c").exits(0);
        // Every run hashes the attached buffer, which is slow in a test build. These programs need little of it.
        scratch.shell("sed -i 's/^#define ATTACHED [1-9][0-9]*/#define ATTACHED 1048576/' s.c").exits(0);
        scratch.rendez("cc s.c -o s").exits(0);
        let ranks = program.0.len();
        let report =
            scratch.rendez(&format!("check --json --outcomes --max-time 10min -n {ranks} -- ./s")).json();
        let found = properties(&report);
        prop_assert_eq!(&report["outcomes_complete"], true, "{:#}", report);
        prop_assert_eq!(found.contains("usage"), allowed.can_misuse, "{:#}", report);
        // The enumeration ends a run at an early ready send, and the search goes on past it.
        prop_assume!(!allowed.can_misuse);
        prop_assert!(found.is_subset(&["deadlock", "leak"].into()), "{report:#}");
        prop_assert_eq!(found.contains("leak"), allowed.can_leak, "{:#}", report);
        if !cancels_send(program) || !allowed.can_deadlock {
            prop_assert_eq!(found.contains("deadlock"), allowed.can_deadlock, "{:#}", report);
        }
        prop_assert_eq!(&report["outcomes"], &json!(allowed.outcomes), "{:#}", report);
        racy.update(|racy| racy + u32::from(allowed.outcomes.len() > 1));

        let whole = scratch
            .rendez(&format!(
                "check --json --outcomes --no-reduce --max-states {UNREDUCED_STATES_MAX} s.toml"
            ))
            .json();
        if whole["outcomes_complete"] == true && !cancels_send(program) {
            prop_assert_eq!(
                (&report["verdict"], &report["outcomes"]),
                (&whole["verdict"], &whole["outcomes"])
            );
            unreduced.update(|unreduced| unreduced + 1);
        }
        Ok(())
    });
    assert!(
        racy.get() > count / 10 && unreduced.get() > count / 10,
        "only {racy:?} are racy, and {unreduced:?} small"
    );
}

#[test]
fn sends_and_receives_have_exactly_the_behaviours_that_mpi_allows() {
    is_exact_on(30, Dialect::Basic);
}

#[test]
fn every_call_has_exactly_the_behaviours_that_mpi_allows() {
    is_exact_on(70, Dialect::Full);
}

#[test]
fn collectives_have_exactly_the_behaviours_that_mpi_allows() {
    is_exact_on(30, Dialect::Collectives);
}

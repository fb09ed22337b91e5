//! An attempt at a proof from start to end, in slices of about equal work.

use super::any_sender::AnySender;
use super::invariant::Invariant;
use super::rest;
use super::result::{GaveUp, Proof};
use crate::check::options::Options;
use crate::check::states::rank_set::RankSet;
use crate::check::states::space::StateSpace;
use crate::check::states::system::System;
use crate::check::states::tables::Tables;
use rendez_model::Termination;
use rendez_protocols::Setup;
use std::sync::Arc;

/// The work between two pauses, which is a few milliseconds.
const WORK_PER_SLICE: u64 = 50_000;

/// The work of taking a branch of a step, and of storing a new core, where building an edge of a diagram counts as 1.
const WORK_PER_STEP: u64 = 20;
const WORK_PER_CORE: u64 = 300;

/// How local states are kept. The first two are quicker where they fit, and may give up where the last does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Approach {
    /// Without the [parts](super::parts) of their peers.
    Parts,
    /// With one set of tuples for all the monitors of a core and a program.
    Pooled,
    Plain,
}

/// Whether a proof could settle this job. It knows nothing of whole runs' outcomes, and never ends if traffic does not.
pub(crate) fn applies(system: System<'_>) -> bool {
    let is_endless = system.termination() == Termination::NotExpected || system.setup.is_lossy();
    system.options.reduce && !system.tracking().outcomes && !is_endless
}

/// Tries to prove that a job holds. `is_wanted` is asked after each slice of work, and the slices are the same in
/// every run.
pub(crate) fn prove(system: System<'_>, is_wanted: &mut dyn FnMut() -> bool) -> Result<Proof, GaveUp> {
    // The proof has tables of its own, without symmetry, so the search never sees a state that no run reaches.
    let options = Options { reduce: false, ..system.options.clone() };
    let mut prove_by = |setup: &Arc<Setup>, approach| {
        let mut system = system;
        (system.options, system.setup) = (&options, setup);
        let mut tables = Tables::new(system, 1);
        tables.has_parts = approach == Approach::Parts;
        let invariant = Invariant::new(StateSpace::new(system, &tables), approach == Approach::Pooled);
        let proof = prove_in(invariant, is_wanted);
        system.budget.free(tables);
        proof
    };
    let (setup, tracking) = (system.setup, system.tracking());
    let (policy, counts_bypasses) = (setup.policy(), tracking.service || tracking.max_bypass.is_some());
    // A step consults every sender that waits if bypasses are counted, or if matching is deferred or by arrival.
    let can_divide = !counts_bypasses && !policy.defers() && setup.ranks() <= RankSet::BITS;
    let coarse = if counts_bypasses {
        prove_by(setup, Approach::Pooled)
    } else if can_divide && !policy.reads_arrival_order() {
        prove_by(setup, Approach::Parts)
    } else if can_divide && !setup.has_own_policy() {
        prove_by(&Arc::new(Setup::clone(setup).with_policy(|| Box::new(AnySender))), Approach::Parts)
    } else {
        Err(GaveUp::Unsupported)
    };
    match coarse {
        Ok(_) | Err(GaveUp::Stopped) => coarse,
        Err(_) => prove_by(setup, Approach::Plain),
    }
}

fn prove_in(mut invariant: Invariant<'_>, is_wanted: &mut dyn FnMut() -> bool) -> Result<Proof, GaveUp> {
    let (mut paid, mut cores) = (0, 0);
    let mut pause = |invariant: &Invariant<'_>| {
        let StateSpace { system, tables, .. } = invariant.space;
        let work = |cores| invariant.diagrams.work + WORK_PER_STEP * invariant.steps + WORK_PER_CORE * cores;
        while work(cores) >= paid + WORK_PER_SLICE {
            paid += WORK_PER_SLICE;
            cores = system.ranks().map(|rank| u64::from(tables.rank_table(rank).cores.len())).sum();
            let is_too_large =
                system.options.max_states.is_some_and(|most| invariant.summary().states > most);
            if is_too_large || invariant.space.queue_exceeds_limit() || !is_wanted() {
                return Err(GaveUp::Stopped);
            }
        }
        Ok(())
    };
    while invariant.grow()? {
        pause(&invariant)?;
    }
    let proof = invariant.summary();
    rest::judge(&mut invariant, &mut pause)?;
    Ok(proof)
}

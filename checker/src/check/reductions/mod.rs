//! State-space reductions: which of a state's transitions are enough, and which states count as one.
//! `docs/soundness.md` gives the argument for each.
//!
//! The search runs in *passes*, each from the initial state under one `plan`. The `planner` picks the plan, and picks
//! another if the pass meets something that the plan's `assumptions` left out. The `expander` applies a plan to one state,
//! with:
//! - `ample`: partial-order reduction by ample sets;
//! - `mpi_rules` and `stubborn`: reductions that trust the engine to keep MPI's ordering rules;
//! - `symmetry`: one representative for all states that differ by a permutation of ranks.
//!
//! To add a reduction, give it a `Strategy` in `plan.rs` and a file here, and call it from `Expander::choose`. Say in
//! `planner.rs` when it applies and which `StepFlags` rule it out. `tests/it/reduction.rs` compares it with the full search.

pub(super) mod ample;
pub(super) mod assumptions;
pub(super) mod expander;
pub(super) mod mpi_rules;
pub(super) mod plan;
pub(super) mod planner;
pub(super) mod stubborn;
pub(super) mod symmetry;

//! The search: the order in which states are visited, and how a violation is recognised.
//!
//! Start at `passes`, which tries a `single_run`, and then repeats a `pass` until one gives a verdict.
//! Within a pass, `breadth_first` cuts each level into
//! `batch`es, `workers` expand them, and their successors join the visited set. A large pass also makes a depth-first
//! `greedy_walk` now and then, and shares its time with an `attempt` at a modular proof.
//! Once all states are expanded, `ignoring` checks that no reduction postponed a step for ever, and
//! `liveness` looks for bad cycles in the state `graph`. A violation leaves as a `finding`, whose steps `retrace` recovers.
//!
//! On a lossy link whose layer has not been proved, `few_faults` looks for a bug first.

pub(super) mod attempt;
pub(super) mod batch;
pub(super) mod breadth_first;
pub(super) mod few_faults;
pub(super) mod finding;
pub(super) mod graph;
pub(super) mod greedy_walk;
pub(super) mod ignoring;
pub(super) mod liveness;
pub(super) mod pass;
pub(super) mod passes;
pub(super) mod retrace;
pub(super) mod single_run;
pub(super) mod workers;

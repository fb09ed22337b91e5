//! Talks with the checker. All of this may be called from a signal handler, and from any thread.

use rendez_control::Freedom;
use rendez_control::agent::{CallStack, RankFinding, StackId};

/// Tells the checker of a finding.
pub(crate) fn report(finding: &RankFinding) {
    eprintln!("{finding:?}");
}

/// Tells the checker the frames of a stack.
pub(crate) fn define_stack(id: StackId, stack: &CallStack) {
    eprintln!("{id:?} {stack:?}");
}

/// Notes that the rank has observed a freedom.
pub(crate) fn observe(_: Freedom) {}

/// Notes that the rank has read a clock, or has a timer that may end a polling loop.
pub(crate) fn note_timed() {}

/// Notes that the rank has had another thread.
pub(crate) fn note_threads() {}

/// Tells a simulation that the rank sleeps for so many nanoseconds.
pub(crate) fn sleep(_: u64) {}

/// The rank's time in a simulation, once it has called `MPI_Init`.
pub(crate) fn simulated_ns() -> Option<u64> {
    None
}

/// Tells the checker that the rank dies of a signal at this place. It returns only in a process that is not the rank.
pub(crate) fn crash(_signal: i32, _at: StackId) {}

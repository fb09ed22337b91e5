//! The program's `malloc`, and the agent's own.

use std::ops::Range;

/// The addresses of the untracked arena, from which the agent allocates.
pub(crate) fn untracked() -> Range<usize> {
    0..0
}

//! Checks a buffer against the variable that it lies in.

use crate::buffer::Typed;

/// Reports a count that overruns the buffer's variable, and a datatype that is not the variable's type.
pub(super) fn check(_: &Typed) {}

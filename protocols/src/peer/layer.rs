//! What every layer provides: a state that a search can store, and invariants.

use crate::profile::LinkProfile;
use rendez_model::State;

/// One layer's state for one peer. `default` is the state before any traffic.
///
/// A handler must depend on nothing but this state and its arguments: no static, clock or random number.
pub trait Layer: Default + State + PartialEq + std::fmt::Debug + Send + 'static {
    /// What must be true after each handler.
    fn check(&self, _link: &LinkProfile) -> Invariants {
        Ok(())
    }

    /// What it needs of a link. A profile that selects it on any other link is an error.
    fn accepts(_link: &LinkProfile) -> Invariants {
        Ok(())
    }

    /// The period of its timer in nanoseconds, for as long as the state needs one.
    fn timer(&self, _link: &LinkProfile) -> Option<u64> {
        None
    }
}

/// The error states the first invariant that does not hold.
pub type Invariants = Result<(), &'static str>;

/// States one invariant.
#[inline]
pub fn require(holds: bool, invariant: &'static str) -> Invariants {
    if holds { Ok(()) } else { Err(invariant) }
}

/// Panics if an invariant is broken. That is a bug in a layer: no call and no packet can cause it.
#[inline]
#[track_caller]
pub fn assert_holds(invariants: Invariants) {
    if let Err(invariant) = invariants {
        panic!("the engine broke an invariant: {invariant}");
    }
}

/// Checks invariants after a transition, in builds with debug assertions. `check` must take constant time.
#[inline(always)]
#[track_caller]
pub fn debug_assert_holds(check: impl FnOnce() -> Invariants) {
    if cfg!(debug_assertions) {
        assert_holds(check());
    }
}

/// A packet or a link's completion that the layer's state does not allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProtocolError;

//! What every layer provides: a state that a search can store, and invariants.

use crate::profile::LinkProfile;
use rendez_model::State;

/// One layer's state for one peer. `default` is the state before any traffic.
pub trait Layer: Default + State {
    /// Whether it behaves as it did before any traffic. A search does not store such a layer.
    fn is_initial(&self) -> bool;

    /// Returns to the initial state. A layer that owns allocations may keep them.
    fn reset(&mut self) {
        *self = Self::default();
    }

    /// What must be true between steps. A search asserts it of every state that it stores.
    fn check(&self, link: &LinkProfile) -> Invariants;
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

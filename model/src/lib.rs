//! Rendez's vocabulary, scenario language and monitor of MPI's rules.
//!
//! A [`Program`] makes [`Call`]s and is given [`Reply`]s. Whatever runs it reports [`Event`]s, and a run
//! that breaks a [`Property`] ends in a [`Violation`], which [`finding`] defines and puts into words.

mod call;
mod collective;
mod event;
pub mod finding;
mod group;
mod ids;
mod inline_map;
mod lossy;
pub mod monitor;
mod prefetch;
mod program;
mod property;
pub mod scenario;
pub mod shell;
mod signature;
mod slots;
pub mod source;
mod state;
pub mod units;

pub use call::*;
pub use collective::*;
pub use event::*;
pub use finding::{Note, Violation};
pub use group::Group;
pub use ids::*;
pub use inline_map::InlineMap;
pub use lossy::{LinkActivity, LinkEvent, LinkStep};
pub use prefetch::prefetch;
pub use program::*;
pub use property::*;
pub use scenario::{Override, Scenario};
pub use signature::{Signature, TypeDifference, TypeMatch};
pub use slots::Slots;
pub use source::InputError;
pub use state::{Consulted, Mention, Reader, State, Writer};

/// A hash map with a fast hasher and a fixed seed, so that runs repeat.
pub type FastMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::FixedState>;

//! The properties that are checked.

use crate::{Rank, source::InputError};
use serde::{Deserialize, Serialize};
use std::fmt;

/// Something that a run can violate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Property {
    /// Some ranks can never leave their calls or polling loops.
    Deadlock,
    /// Packets flow for ever and no call completes.
    Livelock,
    /// A message or a receive overtook another.
    Ordering,
    /// Bytes were lost, repeated or misplaced, or a buffer was used after its completion.
    Integrity,
    /// A message was never received, or a request never completed.
    Leak,
    /// A program's own check failed.
    Assertion,
    /// A message was longer than its receive's room.
    Truncation,
    /// Ranks disagree on a collective.
    Mismatch,
    /// A call that MPI forbids.
    Usage,
    /// A waiting sender was passed over more often in a row than allowed.
    Bypass,
    /// A waiting sender can be passed over for ever.
    Starvation,
    /// The program has more than one outcome.
    Race,
    /// A user's protocol panicked, broke its own invariant, or broke its contract with the engine.
    Invariant,
}

impl Property {
    /// Every property.
    pub const ALL: [Property; 13] = {
        use Property::*;
        [
            Deadlock, Livelock, Ordering, Integrity, Leak, Assertion, Truncation, Mismatch, Usage, Bypass,
            Starvation, Race, Invariant,
        ]
    };

    /// Reads an expected verdict: the property that is violated, or `none` or `holds` for no violation.
    pub fn expected(text: &str) -> Result<Option<Property>, InputError> {
        let (word, names) = (text.trim().to_lowercase(), Property::ALL.map(|property| property.to_string()));
        match names.iter().position(|name| *name == word) {
            None if !["none", "holds"].contains(&word.as_str()) => {
                let error = InputError::new(format!("`{}` is not a property or `none`", text.escape_debug()));
                Err(error.suggest(&word, names.iter().map(String::as_str)))
            }
            found => Ok(found.map(|at| Property::ALL[at])),
        }
    }
}

impl fmt::Display for Property {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The properties that are checked only when asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Properties {
    /// The most times in a row that a waiting sender may be passed over.
    pub max_bypass: Option<u32>,
    /// Whether no sender may be passed over for ever.
    pub starvation_free: bool,
    /// Whether there must be only one outcome.
    pub deterministic: bool,
}

/// For each rank, the sources that its receives matched, in posting order.
pub type Outcome = Vec<Vec<Rank>>;

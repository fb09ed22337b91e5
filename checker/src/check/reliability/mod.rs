//! Proves, apart from any job, that a reliability layer makes its link reliable under any traffic in both directions.
//! A job can then be searched on a link that loses nothing.
//!
//! A state here is only that of the two layers. Each has one summary of all that may be in flight whenever the layers
//! are so, which grows until nothing adds to it, as in abstract interpretation. The summary allows more than any link
//! does, so the proof either succeeds or says nothing.
//!
//! | file | its job |
//! |---|---|
//! | `layers` | Runs the real layers, and memoises their steps |
//! | `in_flight` | The summary of one direction |
//! | `summaries` | Grows the summary of each state |
//! | `liveness` | Shows that every parcel is delivered in the end, and that the layers then fall silent |

mod in_flight;
mod layers;
mod liveness;
mod summaries;

use crate::budget::Budget;
use layers::Layers;
use rendez_protocols::profile::LinkProfile;
use rendez_protocols::reliability::Unreliability;
use summaries::summarise;

/// Tries to prove that a link's reliability layer delivers every packet once and in order, and then falls silent,
/// whatever the engines send and whatever the link does short of losing for ever. Returns the number of states if it does.
pub fn prove_reliability(link: &LinkProfile, budget: &Budget) -> Option<u64> {
    let prove = || {
        let mut layers = Layers::new(link);
        let summaries = summarise(&mut layers, Unreliability::of(link).overtaking_max, budget)?;
        liveness::holds(&mut layers, &summaries, budget).then_some(summaries.len() as u64)
    };
    Budget::guard(prove).ok()?
}

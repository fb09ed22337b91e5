//! When a rank may leave a collective that is taken in one step. These are MPI's legal ways of synchronising.

use rendez_model::Rank;
use rendez_model::monitor::{Agreement, Presence};
use rendez_protocols::OneStepCollective;

/// How a rank can leave such a collective now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CollectiveExit {
    /// Sooner or later it does.
    Certain,
    /// It has its data, but MPI also lets it block until every member has entered.
    Optional,
}

impl CollectiveExit {
    /// `None` if the rank lacks data, or if its program could not yet tell that it had left early.
    pub fn of(rank: Rank, collective: &OneStepCollective, agreement: &Agreement) -> Option<CollectiveExit> {
        match agreement.presence(rank, collective.request) {
            Presence::All => Some(CollectiveExit::Certain),
            Presence::Sources if collective.early_exit_is_certain => Some(CollectiveExit::Certain),
            Presence::Sources if collective.early_exit_is_observable => Some(CollectiveExit::Optional),
            Presence::Sources | Presence::TooFew => None,
        }
    }
}

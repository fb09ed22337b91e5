//! When a rank may leave a collective that is taken in one step. These are MPI's legal ways of synchronising.

use rendez_model::Rank;
use rendez_model::monitor::{Agreement, Presence};
use rendez_protocols::OneStepCollective;

/// How a rank can leave such a collective now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CollectiveExit {
    /// Sooner or later it does.
    Certain,
    /// It has its data, but may as well wait until every member has entered.
    Optional,
}

impl CollectiveExit {
    /// `None` if the rank cannot leave yet.
    pub fn of(rank: Rank, collective: &OneStepCollective, agreement: &Agreement) -> Option<CollectiveExit> {
        match agreement.presence(rank, collective.request) {
            Presence::All => Some(CollectiveExit::Certain),
            Presence::Sources if collective.leaves_early => Some(CollectiveExit::Certain),
            Presence::Sources if collective.may_leave_early => Some(CollectiveExit::Optional),
            Presence::Sources | Presence::TooFew => None,
        }
    }
}

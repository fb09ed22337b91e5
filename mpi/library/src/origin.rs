//! Where the program made each handle, for the warning that it never freed it.

use crate::agent;
use rendez_control::agent::{RankFinding, StackId};
use rendez_model::Property;
use rendez_model::finding::{Fact, StopReason};

/// The call that made a handle.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Origin {
    pub function: &'static str,
    pub stack: StackId,
}

/// A handle that the program holds.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Unfreed {
    pub origin: Origin,
    pub article: &'static str,
    pub noun: &'static str,
}

impl Origin {
    /// The current call, which is of this function.
    pub fn here(function: &'static str) -> Origin {
        Origin {
            function,
            stack: agent::get().map_or(StackId::default(), |it| it.stacks().of_caller(function)),
        }
    }
}

impl Unfreed {
    pub fn new<H: crate::interface::Handle>(origin: Origin) -> Unfreed {
        Unfreed { origin, article: H::ARTICLE, noun: H::NOUN }
    }

    /// "a communicator from `MPI_Comm_dup`".
    fn describe(&self) -> String {
        format!("{} {} from {}", self.article, self.noun, self.origin.function)
    }

    pub fn warn(&self) {
        let stack = Some(self.origin.stack).filter(|&stack| stack != StackId::default());
        agent::report(&RankFinding {
            property: Property::Leak,
            is_warning: true,
            reason: StopReason::Unfreed(vec![self.describe()]),
            places: vec![(stack.unwrap_or_else(agent::caller), Fact::MadeCall)],
        });
    }
}

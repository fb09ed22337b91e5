//! MPI's objects, other than datatypes and requests.

mod attributes;
mod communicator;
pub(crate) mod contexts;
mod group;
mod handler;
mod kernels;
mod op;
mod session;
mod topology;

pub(crate) use attributes::{Attributes, Keyval, Owner};
pub(crate) use communicator::{Communicator, Hints};
pub(crate) use group::Group;
pub(crate) use handler::{Handler, HandlerAction};
pub(crate) use kernels::PredefinedOp;
pub(crate) use op::{Op, Reducer};
pub(crate) use session::Session;
pub(crate) use topology::{Grid, Topology};

/// An info object's keys and their values, in the order in which they were first set.
pub(crate) type Info = Vec<(Vec<u8>, Vec<u8>)>;

#[derive(Default)]
pub(crate) struct InfoObject {
    pub pairs: Info,
    /// `None` if it is predefined.
    pub origin: Option<crate::origin::Origin>,
}

//! MPI's objects, other than datatypes and requests.

mod attributes;
mod communicator;
mod group;
mod handler;
mod kernels;
mod op;
mod topology;

pub(crate) use attributes::{Attributes, Keyval, Owner};
pub(crate) use communicator::Communicator;
pub(crate) use group::Group;
pub(crate) use handler::{Handler, HandlerAction};
#[cfg(test)]
pub(crate) use kernels::PREDEFINED_OPS;
pub(crate) use kernels::PredefinedOp;
pub(crate) use op::{Op, Reducer};
pub(crate) use topology::{Grid, Topology};

/// An info object: keys and their values, in the order in which they were first set.
pub(crate) type Info = Vec<(Vec<u8>, Vec<u8>)>;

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
pub(crate) use handler::Handler;
#[cfg(test)]
pub(crate) use kernels::PREDEFINED_OPS;
pub(crate) use op::{Op, Reducer};
pub(crate) use topology::{Grid, Topology};

use std::cell::RefCell;

/// Keys and their values, in the order in which they were first set.
#[derive(Clone, Default)]
pub(crate) struct Info(pub RefCell<Vec<(Vec<u8>, Vec<u8>)>>);

impl Info {
    pub fn value(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.0.borrow().iter().find(|entry| entry.0 == key).map(|entry| entry.1.clone())
    }
}

//! Sessions.

use super::{Communicator, Handler};
use crate::agent;
use std::cell::RefCell;
use std::rc::Rc;

pub(crate) struct Session {
    pub handler: RefCell<Rc<Handler>>,
    /// Under the checker, the communicators that derive from it and have not been disconnected. Its end may wait for
    /// their members, even if they have been freed.
    connected: RefCell<Vec<Rc<Communicator>>>,
}

impl Session {
    pub fn new(handler: Rc<Handler>) -> Session {
        Session { handler: handler.into(), connected: RefCell::default() }
    }

    pub fn connect(&self, comm: &Rc<Communicator>) {
        if agent::get().is_some() && comm.members.len() > 1 {
            self.connected.borrow_mut().push(comm.clone());
        }
    }

    pub fn disconnect(&self, comm: &Rc<Communicator>) {
        self.connected.borrow_mut().retain(|known| !Rc::ptr_eq(known, comm));
    }

    pub fn take_connected(&self) -> Vec<Rc<Communicator>> {
        self.connected.take()
    }
}

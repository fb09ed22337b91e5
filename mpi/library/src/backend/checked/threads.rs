//! Passes the backend from thread to thread, while the checker schedules them.
//!
//! Only one thread runs at a time, but others run while it pauses. So a thread takes the backend for a call, and puts it back
//! for the length of each pause.

use super::Checked;
use super::link::{Link, the_agent};
use crate::library::LIBRARY;
use crate::request::BLOCKING;
use crate::threads::{this_thread, unlocked};
use rendez_model::Request;
use std::cell::Cell;

/// Holds the backend while no thread has it.
pub(crate) struct SharedChecked {
    idle: Cell<Option<Box<Checked>>>,
    /// The thread that took it last.
    user: Cell<libc::pthread_t>,
}

impl SharedChecked {
    pub const fn new() -> SharedChecked {
        SharedChecked { idle: Cell::new(None), user: Cell::new(0) }
    }

    pub(in crate::backend) fn put(&self, checked: Checked) {
        self.idle.set(Some(Box::new(checked)));
    }

    /// Another thread can have it now only if that has had to wait within a user's operation.
    fn take(&self) -> Box<Checked> {
        loop {
            if let Some(checked) = self.idle.take() {
                self.user.set(this_thread());
                return checked;
            }
            assert_ne!(self.user.get(), this_thread(), "a user's operation does not communicate");
            unlocked(std::thread::yield_now);
        }
    }
}

/// The backend, for one call.
pub(in crate::backend) struct Borrowed(Option<Box<Checked>>);

impl Borrowed {
    pub fn take() -> Borrowed {
        Borrowed(Some(LIBRARY.shared_checked.take()))
    }

    pub fn get(&mut self) -> &mut Checked {
        self.0.as_mut().expect("it is put back only at the end of the call")
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        LIBRARY.shared_checked.idle.set(self.0.take());
    }
}

impl Checked {
    /// Whether several threads may be in its calls.
    pub fn is_shared(&self) -> bool {
        self.link.launch.schedules_threads
    }

    /// Pauses at the query that was posted last. Other threads may use the backend meanwhile.
    pub(super) fn pause(&mut self) -> &'static [u8] {
        if !self.is_shared() {
            return the_agent().pause();
        }
        let empty = Checked::with(Link::new(self.link.launch), 0);
        LIBRARY.shared_checked.put(std::mem::replace(self, empty));
        let resumption = unlocked(|| the_agent().pause());
        *self = *LIBRARY.shared_checked.take();
        resumption
    }

    /// Makes a blocking call under the numbers of [`BLOCKING`], or under numbers of this thread's own.
    pub(super) fn with_blocking_numbers<const COUNT: usize, T>(
        &mut self,
        call: impl FnOnce(&mut Checked, [Request; COUNT]) -> T,
    ) -> T {
        match self.link.is_scheduled() {
            true => LIBRARY.requests.with_own_numbers(|requests| call(self, requests)),
            false => call(self, std::array::from_fn(|index| BLOCKING[index])),
        }
    }
}

//! The handles of sends that were over within their calls. They all name [`SENT`], and each also has a stamp from a
//! counter, so that a wait for any request can tell which is the oldest.

use super::SENT;
use crate::interface::{RequestId, RequestVariable};
use rendez_model::{REQUESTS_MAX, Request};
use std::cell::Cell;

/// The stamped handles follow those of the slots, and are as many. The counter wraps round.
const STAMPS: u32 = REQUESTS_MAX;

#[inline(always)]
fn is_stamped(handle: RequestId) -> bool {
    handle.0 / STAMPS == 1
}

/// The number that a handle stands for, which may be that of no request.
#[inline(always)]
pub(super) fn request_of(handle: RequestId) -> Request {
    if is_stamped(handle) { SENT } else { Request(handle.0) }
}

pub(crate) struct Stamps {
    count: Cell<u32>,
    /// Whether the profile has a wait for any request return the oldest.
    pub prefers_oldest: Cell<bool>,
}

impl Stamps {
    pub(super) const fn new() -> Stamps {
        Stamps { count: Cell::new(0), prefers_oldest: Cell::new(false) }
    }

    /// The handle for one more such send.
    #[inline(always)]
    pub fn next(&self) -> RequestId {
        RequestId(STAMPS + self.count.replace(self.count.get().wrapping_add(1)) % STAMPS)
    }

    /// Takes all such sends but the oldest out of the `list` that the engine is to choose from.
    pub(super) fn keep_oldest(&self, handles: &[impl RequestVariable], list: &mut [Request]) {
        if !self.prefers_oldest.get() {
            return;
        }
        let places = || (0..handles.len()).filter(|&place| is_stamped(handles[place].get()));
        let oldest =
            places().max_by_key(|&place| self.count.get().wrapping_sub(handles[place].get().0) % STAMPS);
        places().filter(|&place| Some(place) != oldest).for_each(|place| list[place] = Request::NULL);
    }
}

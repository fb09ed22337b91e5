//! A monitor's outputs: notices for other monitors, and what it reports of fairness. Its driver delivers them.

use super::Attendance;
use crate::{Comm, Envelope, Rank, Request, Site, Tag};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::hash::{Hash, Hasher};

/// A value that is needed only to explain a violation, such as a call site. It is left out of a stored state, and any
/// two compare equal, so that it never makes two states differ. It is `None` after `decode`.
#[derive(Clone, Copy, Debug)]
pub struct Unstored<T>(pub Option<T>);

impl<T> Serialize for Unstored<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_unit()
    }
}

impl<'de, T> Deserialize<'de> for Unstored<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <()>::deserialize(deserializer).map(|()| Unstored(None))
    }
}

impl<T> Default for Unstored<T> {
    fn default() -> Self {
        Unstored(None)
    }
}

impl<T> PartialEq for Unstored<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> Eq for Unstored<T> {}

impl<T> Hash for Unstored<T> {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

/// A send, as its sender's monitor describes it. Its ordinal is its place among the pair's notices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Started {
    pub(super) comm: Comm,
    pub(super) tag: Tag,
    pub(super) size: u64,
    pub(super) value: i64,
    pub(super) synchronous: Option<Request>,
    pub(super) exempt: bool,
    pub(super) site: Unstored<Site>,
}

/// What one monitor tells another. It names no rank and no absolute ordinal, so it can be stored as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Notice {
    /// "I started a send to you."
    Started(Started),
    /// "The receive for your synchronous send has started."
    Receiving(Request),
    /// "A send of mine to you was cancelled."
    Cancelled {
        /// Which: 1 is the last that was announced.
        back: u32,
    },
}

/// A ready send, for [`Monitor::check_ready_send`](super::Monitor::check_ready_send) to judge at its receiver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ReadySend {
    /// The receiver.
    pub to: Rank,
    /// The message.
    pub envelope: Envelope,
    /// The call.
    pub site: Unstored<Site>,
}

/// Is told how the observed rank serves its senders, if [`Tracking`](super::Tracking) asks. `()` ignores it.
pub trait ServiceSink {
    /// A waiting sender was passed over, for the `run`th time in a row. This is what puts `max_bypass` and
    /// `starvation_free` to the test: they are vacuous if it never happens.
    ///
    /// Runs survive `decode` only under `max_bypass`, and only up to one more than it allows.
    fn bypassed(&mut self, _victim: Rank, _run: u32) {}

    /// The program was given a message, which ends its sender's `run` of bypasses.
    fn served(&mut self, _message: &Envelope, _run: u32) {}

    /// The program asked for a sender's complete receive, and the library did not report it. That ends the sender's run
    /// as service does, since MPI does not let a library overlook a request for ever.
    fn excused(&mut self, _sender: Rank) {}
}

impl ServiceSink for () {}

/// Takes the facts that one monitor cannot judge alone, to deliver them to whatever can.
pub trait NoticeSink: ServiceSink {
    /// The driver must pass this to [`Monitor::take_notice`](super::Monitor::take_notice) at rank `to`,
    /// which may be the observed rank itself: in order within the pair, before any packet that is sent
    /// there later is handled, and before [`conclude`](super::conclude).
    fn notify(&mut self, to: Rank, notice: Notice);

    /// The driver must pass this to [`Agreement::record`](super::Agreement::record), in an order that
    /// respects causality.
    fn attend(&mut self, attendance: Attendance);

    /// The driver should pass this at once to [`Monitor::check_ready_send`](super::Monitor::check_ready_send) at
    /// the receiver. One that has no order between ranks drops it, and reports the rule as unchecked.
    fn ready_send(&mut self, send: ReadySend);
}

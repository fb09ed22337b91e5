//! All that a protocol of your own needs. `docs/own-protocol.md` is the tutorial.
//!
//! A protocol is a type that holds one rank's state for one peer. It implements [`Layer`], and [`Transfer`],
//! [`FlowControl`] or [`Reliability`], as the built-in ones do. Once it is registered under a name, a link's key in a profile selects it.

#[doc(hidden)]
pub mod derived;

pub use crate::link::{Key, Remote, Sent};
pub use crate::matching::Owner;
pub use crate::packet::{Access, Announcement, Head, TransferId, Wire};
pub use crate::peer::flow::{Flow, FlowControl};
pub use crate::peer::layer::{Invariants, Layer, ProtocolError, require};
pub use crate::peer::outbox::{Accepted, Operation, Piece};
pub use crate::peer::plugged::{contain, register_flow_control, register_transfer};
pub use crate::peer::sequence::Position;
pub use crate::peer::transfer::{
    Completion, Early, Matched, Memory, Posted, SendRequest, Started, Transfer, TransferContext, Transfers,
};
pub use crate::profile::LinkProfile;
pub use crate::reliability::{LinkContext, Parcel, Reliability, register_reliability};
pub use crate::{Rights, Span, Step};
pub use rendez_derive::{State, Wire};
pub use rendez_model::{Comm, Envelope, Rank, Reader, Slots, State, Tag, Writer};

//! The places of a peer's transfer protocol and flow control, each of which holds the built-in one or a user's.
//!
//! The built-in ones are called directly. A user's is behind a trait object, so that only its own handlers are
//! compiled in the user's crate, and is not trusted: `guard` watches its state, and `loans` its use of memory.

mod flow;
mod guard;
mod loans;
mod transfer;

pub use flow::{FlowSlot, register_flow_control};
pub use guard::contain;
pub(crate) use guard::{AnyLayer, Guarded, Identity, blame, register};
pub use transfer::{TransferSlot, register_transfer};

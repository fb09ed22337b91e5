//! Seccomp's user notification, as in `seccomp_unotify(2)`.

mod filter;
mod request;

pub use filter::{Action, Entry, Exemption, NATIVE_ARCH, compile};
pub use request::{Listener, Request};

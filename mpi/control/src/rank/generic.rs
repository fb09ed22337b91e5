//! On other processors no system call is trapped, so there are no images, and every new history costs a fork.

use std::sync::atomic::AtomicU8;

pub(super) fn on_agent_stack(channel: &mut super::agent::Channel) {
    super::agent::serve(0, channel);
}

pub(super) fn start_trapping(_: &AtomicU8) -> bool {
    false
}

pub(super) fn expose_clocks() {}

pub(super) fn may_trap() -> bool {
    false
}

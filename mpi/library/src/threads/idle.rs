//! Whether a rank whose thread waits in a real run may still do something by another thread.

use rendez_control::tasks::{self, BlockingCall};
use rendez_transports::THREAD_NAME_PREFIX;

/// Whether only the calling thread could wake any other of the program's. One that computes, sleeps for a time, or waits
/// for a descriptor, a signal or another process may yet make a call.
pub(crate) fn are_others_waiting_for_this_one() -> bool {
    let Ok(mappings) = std::fs::read_to_string("/proc/self/maps") else { return false };
    let waits = |BlockingCall { number, arguments: [address, _, _, timeout, ..] }| {
        number == libc::SYS_futex
            && timeout == 0
            && mappings.lines().any(|it| has_privately(it, address) == Some(true))
    };
    tasks::are_others_blocked(|name, call| {
        (!name.starts_with(THREAD_NAME_PREFIX)).then(|| call.is_some_and(waits))
    })
}

/// Whether a line of `maps` is of a mapping that has an address, and that no other process shares.
fn has_privately(mapping: &str, address: u64) -> Option<bool> {
    let mut fields = mapping.split(' ');
    let (start, end) = fields.next()?.split_once('-')?;
    let [start, end] = [start, end].map(|bound| u64::from_str_radix(bound, 16).ok());
    Some((start?..end?).contains(&address) && fields.next()?.ends_with('p'))
}

//! The registration cache: memory stays registered after its transfer, until it is evicted or unmapped.

use super::Engine;
use crate::link::Key;
use crate::profile::Distance;
use crate::{Buffer, Sink, Span, Step};
use serde::{Deserialize, Serialize};
use std::ops::Range;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Entry {
    via: Distance,
    key: Key,
    /// Empty if it must not be used again.
    addresses: Range<u64>,
    users: u32,
}

/// Registrations on the links that cache them. Those with no user are in the order of their last use.
pub(super) type Cache = Vec<Entry>;

impl<H> Engine<H> {
    /// Registers memory for one transfer, or finds it registered.
    pub(super) fn register(
        &mut self,
        via: Distance,
        memory: Span,
        sink: &mut impl Sink<Held = H>,
    ) -> Option<Key> {
        let caches = self.setup.profile().link(via).registration_cache > 0;
        // The engine's own buffers are freed without an unmap, so they are never looked up.
        let addresses = if caches && matches!(memory.buffer, Buffer::User(_)) {
            let start = sink.address(memory);
            start..start + memory.len
        } else {
            0..0
        };
        let covers = |entry: &&mut Entry| {
            entry.via == via
                && entry.addresses.start <= addresses.start
                && addresses.end <= entry.addresses.end
        };
        if let Some(entry) =
            self.registrations.iter_mut().rev().find(covers).filter(|_| !addresses.is_empty())
        {
            sink.step(Step::RegistrationReused);
            entry.users += 1;
            return Some(entry.key);
        }
        let key = sink.register(via, memory);
        sink.step(if key.is_some() { Step::Registered } else { Step::RegistrationFailed });
        if caches {
            self.registrations.push(Entry { via, key: key?, addresses, users: 1 });
        }
        key
    }

    /// A transfer is done with its registration.
    pub(super) fn deregister(&mut self, via: Distance, key: Key, sink: &mut impl Sink<Held = H>) {
        let in_use = |entry: &Entry| entry.via == via && entry.key == key && entry.users > 0;
        let Some(position) = self.registrations.iter().position(in_use) else {
            return sink.deregister(via, key);
        };
        let mut entry = self.registrations.remove(position);
        entry.users -= 1;
        if entry.users == 0 && entry.addresses.is_empty() {
            return sink.deregister(via, key);
        }
        self.registrations.push(entry);
        let idle = |entry: &Entry| entry.via == via && entry.users == 0;
        let capacity = self.setup.profile().link(via).registration_cache as usize;
        if self.registrations.iter().filter(|entry| idle(entry)).count() > capacity {
            sink.step(Step::RegistrationEvicted);
            let oldest = self.registrations.iter().position(idle).expect("some are idle");
            sink.deregister(via, self.registrations.remove(oldest).key);
        }
    }

    /// Memory has gone back to the system, so no later transfer may use a registration that touches it.
    pub fn unmapped(&mut self, addresses: Range<u64>, sink: &mut impl Sink<Held = H>) {
        self.registrations.retain_mut(|entry| {
            if entry.addresses.start.max(addresses.start) >= entry.addresses.end.min(addresses.end) {
                return true;
            }
            sink.step(Step::RegistrationInvalidated);
            entry.addresses = 0..0;
            if entry.users == 0 {
                sink.deregister(entry.via, entry.key);
            }
            entry.users > 0
        });
    }
}

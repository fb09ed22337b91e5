//! The registration cache: memory stays registered after its transfer, until it is evicted or unmapped.

use crate::link::Key;
use crate::profile::{Distance, LinkProfile};
use crate::{Buffer, Rights, Sink, Span, Step};
use serde::{Deserialize, Serialize};
use std::ops::Range;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Entry {
    via: Distance,
    key: Key,
    rights: Rights,
    /// The registered addresses. Empty if no later transfer may use the registration.
    addresses: Range<u64>,
    /// How many transfers are using the registration. With none, it is idle.
    users: u32,
}

impl Entry {
    fn is_idle_on(&self, via: Distance) -> bool {
        self.via == via && self.users == 0
    }

    fn len(&self) -> u64 {
        self.addresses.end - self.addresses.start
    }
}

/// Registrations on the links that cache them. The idle ones are in the order of their last use.
#[derive(Default, Serialize, Deserialize)]
pub struct Registrations(Vec<Entry>);

fn contains(outer: &Range<u64>, inner: &Range<u64>) -> bool {
    !inner.is_empty() && outer.start <= inner.start && inner.end <= outer.end
}

impl Registrations {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Registers memory for one transfer, or finds it registered with at least these rights.
    pub fn register(
        &mut self,
        via: Distance,
        link: &LinkProfile,
        memory: Span,
        rights: Rights,
        sink: &mut impl Sink,
    ) -> Option<Key> {
        let caches = link.registration_cache > 0;
        // The engine's own buffers are freed without an unmap, so they are never looked up.
        let addresses = if caches && matches!(memory.buffer, Buffer::User(_) | Buffer::Collective(_)) {
            let start = sink.address(memory);
            start..start + memory.len
        } else {
            0..0
        };
        let entries = &mut self.0;
        let serves = |entry: &&mut Entry| {
            entry.via == via && entry.rights >= rights && contains(&entry.addresses, &addresses)
        };
        if let Some(entry) = entries.iter_mut().rev().find(serves) {
            sink.step(Step::RegistrationReused);
            entry.users += 1;
            return Some(entry.key);
        }
        // A registration that gains rights replaces the old one, so that its pages are not pinned twice.
        let replaced = |entry: &mut Entry| {
            entry.is_idle_on(via) && entry.rights < rights && contains(&addresses, &entry.addresses)
        };
        for entry in entries.extract_if(.., replaced) {
            sink.deregister(via, entry.key);
        }
        let fits = self.make_room(via, link, addresses.end - addresses.start, sink);
        let addresses = if fits { addresses } else { 0..0 };
        let key = sink.register(via, memory, rights);
        sink.step(if key.is_some() { Step::Registered } else { Step::RegistrationFailed });
        if caches {
            self.0.push(Entry { via, key: key?, rights, addresses, users: 1 });
        }
        key
    }

    /// Ends a transfer's use of its registration, and evicts what the cache then has no room for.
    pub fn deregister(&mut self, via: Distance, link: &LinkProfile, key: Key, sink: &mut impl Sink) {
        let entries = &mut self.0;
        let in_use = |entry: &Entry| entry.via == via && entry.key == key && entry.users > 0;
        let Some(position) = entries.iter().position(in_use) else {
            return sink.deregister(via, key);
        };
        let mut entry = entries.remove(position);
        entry.users -= 1;
        if entry.users == 0 && entry.addresses.is_empty() {
            return sink.deregister(via, key);
        }
        entries.push(entry);
        let idle_count = entries.iter().filter(|entry| entry.is_idle_on(via)).count();
        if idle_count > link.registration_cache as usize {
            self.evict_oldest(via, sink);
        }
    }

    /// Evicts idle registrations until `len` more bytes fit in the cache. False if they cannot be made to.
    fn make_room(&mut self, via: Distance, link: &LinkProfile, len: u64, sink: &mut impl Sink) -> bool {
        let bytes_max = link.registration_cache_bytes;
        if bytes_max == 0 {
            return true;
        }
        if len > bytes_max {
            return false;
        }
        let mut bytes: u64 = self.0.iter().filter(|entry| entry.via == via).map(Entry::len).sum();
        while bytes + len > bytes_max {
            let Some(evicted) = self.evict_oldest(via, sink) else { return false };
            bytes -= evicted.len();
        }
        true
    }

    fn evict_oldest(&mut self, via: Distance, sink: &mut impl Sink) -> Option<Entry> {
        let oldest = self.0.iter().position(|entry| entry.is_idle_on(via))?;
        let evicted = self.0.remove(oldest);
        sink.step(Step::RegistrationEvicted);
        sink.deregister(via, evicted.key);
        Some(evicted)
    }

    /// Keeps later transfers from using any registration that touches these addresses.
    pub fn invalidate(&mut self, addresses: Range<u64>, sink: &mut impl Sink) {
        self.0.retain_mut(|entry| {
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

//! A queue in which the first entry under a key is found in constant time at any depth.

use crate::{Comm, Consulted, Envelope, FastMap, Pattern, Rank, Source, Tag};
use serde::{Deserialize, Serialize};
use std::iter::successors;

/// Up to this depth a scan is cheaper than an index.
pub(super) const SCAN_MAX: u32 = 16;

/// The end of a list. No table is this long, so looking it up gives `None`.
const END: u32 = u32::MAX;

/// A pattern in a form that is quick to compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct Key {
    pub source: Rank,
    pub comm: Comm,
    pub tag: Tag,
}

impl Key {
    pub const ANY_SOURCE: Rank = Rank(u32::MAX);
    pub const ANY_TAG: Tag = Tag(u32::MAX);

    /// `None` for `MPI_PROC_NULL`.
    #[inline]
    pub fn of_pattern(pattern: &Pattern) -> Option<Key> {
        let source = match pattern.from {
            Source::Rank(rank) => rank,
            Source::Any => Key::ANY_SOURCE,
            Source::Null => return None,
        };
        Some(Key { source, comm: pattern.comm, tag: pattern.tag.unwrap_or(Key::ANY_TAG) })
    }

    pub fn pattern(self) -> Pattern {
        let from = if self.source == Key::ANY_SOURCE { Source::Any } else { Source::Rank(self.source) };
        Pattern { from, comm: self.comm, tag: Some(self.tag).filter(|&tag| tag != Key::ANY_TAG) }
    }

    #[inline]
    pub fn of(envelope: &Envelope) -> Key {
        Key { source: envelope.source, comm: envelope.comm, tag: envelope.tag }
    }

    /// Every pattern that accepts a message. This is MPI's matching rule.
    #[inline]
    pub fn accepting(envelope: &Envelope) -> [Key; 4] {
        let exact = Key::of(envelope);
        let any_tag = Key { tag: Key::ANY_TAG, ..exact };
        [exact, any_tag, exact.sent_by(Key::ANY_SOURCE), any_tag.sent_by(Key::ANY_SOURCE)]
    }

    #[inline]
    pub fn sent_by(self, source: Rank) -> Key {
        Key { source, ..self }
    }
}

/// An entry that is found under `N` keys, which never change.
pub(super) trait Keyed<const N: usize>: Copy {
    fn keys(&self) -> [Key; N];
}

/// An entry's neighbours, or the last and first entries of a whole list.
#[derive(Clone, Copy, Debug)]
struct Link {
    prev: u32,
    next: u32,
}

impl AsMut<Link> for Link {
    fn as_mut(&mut self) -> &mut Link {
        self
    }
}

impl Link {
    const EMPTY: Link = Link { prev: END, next: END };

    #[inline]
    fn at<'a>(&'a mut self, links: &'a mut [impl AsMut<Link>], id: u32) -> &'a mut Link {
        links.get_mut(id as usize).map_or(self, AsMut::as_mut)
    }

    #[inline]
    fn append(&mut self, links: &mut [impl AsMut<Link>], id: u32) {
        let last = std::mem::replace(&mut self.prev, id);
        *self.at(links, id) = Link { prev: last, next: END };
        self.at(links, last).next = id;
    }

    #[inline]
    fn detach(&mut self, links: &mut [impl AsMut<Link>], id: u32) {
        let Link { prev, next } = *self.at(links, id);
        self.at(links, prev).next = next;
        self.at(links, next).prev = prev;
    }
}

#[derive(Clone, Debug)]
struct Node<T> {
    entry: T,
    link: Link,
}

impl<T> AsMut<Link> for Node<T> {
    fn as_mut(&mut self) -> &mut Link {
        &mut self.link
    }
}

/// A list for each key. An entry's links are at `slot * N` and after.
#[derive(Clone, Debug, Default)]
struct Index<const N: usize> {
    lists: FastMap<Key, Link>,
    links: Vec<Link>,
    /// By slot; it orders entries of different lists.
    stamps: Vec<u64>,
    clock: u64,
}

impl<const N: usize> Index<N> {
    #[inline(never)]
    fn insert(&mut self, slot: u32, keys: [Key; N]) {
        let slots = self.stamps.len().max(slot as usize + 1);
        self.stamps.resize(slots, 0);
        self.links.resize(slots * N, Link::EMPTY);
        self.clock += 1;
        self.stamps[slot as usize] = self.clock;
        for (id, key) in (slot * N as u32..).zip(keys) {
            self.lists.entry(key).or_insert(Link::EMPTY).append(&mut self.links, id);
        }
    }

    #[inline(never)]
    fn remove(&mut self, slot: u32, keys: [Key; N]) {
        for (id, key) in (slot * N as u32..).zip(keys) {
            let list = self.lists.get_mut(&key).expect("an entry is filed under its keys");
            list.detach(&mut self.links, id);
            if list.next == END {
                self.lists.remove(&key);
            }
        }
    }

    fn slots(&self, key: &Key) -> impl Iterator<Item = u32> + use<'_, N> {
        let first = self.lists.get(key).map(|list| list.next);
        successors(first, |&id| Some(self.links[id as usize].next).filter(|&next| next != END))
            .map(|id| id / N as u32)
    }
}

/// Entries in the order pushed, each in a slot that stays its own until it is removed.
#[derive(Clone, Debug)]
pub(super) struct Queue<T, const N: usize> {
    nodes: Vec<Node<T>>,
    order: Link,
    /// The free slots, chained by `link.next`.
    free: u32,
    len: u32,
    /// It holds every entry or none: it is filled when the queue gets deep, and empties with the queue.
    index: Option<Box<Index<N>>>,
    /// The sources of the keys that have been used.
    pub consulted: Consulted,
}

impl<T, const N: usize> Default for Queue<T, N> {
    fn default() -> Self {
        let consulted = Consulted::default();
        Queue { nodes: Vec::new(), order: Link::EMPTY, free: END, len: 0, index: None, consulted }
    }
}

impl<T: Keyed<N>, const N: usize> Queue<T, N> {
    #[inline(always)]
    fn consult(&self, key: &Key) {
        match key.source {
            Key::ANY_SOURCE => self.consulted.note_all(),
            source => self.consulted.note(source),
        }
    }

    #[inline(always)]
    pub fn push(&mut self, entry: T) -> u32 {
        self.consult(&entry.keys()[0]);
        let mut slot = self.free;
        if let Some(node) = self.nodes.get_mut(slot as usize) {
            self.free = node.link.next;
            node.entry = entry;
        } else {
            slot = self.nodes.len() as u32;
            self.nodes.push(Node { entry, link: Link::EMPTY });
        }
        self.order.append(&mut self.nodes, slot);
        self.len += 1;
        if let Some(index) = self.index_mut() {
            index.insert(slot, entry.keys());
        } else if self.len > SCAN_MAX {
            self.index_all();
        }
        slot
    }

    #[cold]
    fn index_all(&mut self) {
        let mut index = self.index.take().unwrap_or_default();
        self.walk().for_each(|(slot, entry)| index.insert(slot, entry.keys()));
        self.index = Some(index);
    }

    /// Takes out the entry in an occupied slot.
    #[inline(always)]
    pub fn remove(&mut self, slot: u32) -> T {
        let entry = self[slot];
        self.order.detach(&mut self.nodes, slot);
        self.nodes[slot as usize].link.next = std::mem::replace(&mut self.free, slot);
        self.len -= 1;
        if let Some(index) = self.index_mut() {
            index.remove(slot, entry.keys());
        }
        entry
    }

    #[inline]
    pub fn prefetch(&self) {
        crate::prefetch(&self.nodes[..]);
    }

    pub fn clear(&mut self) {
        self.nodes.clear();
        (self.order, self.free, self.len) = (Link::EMPTY, END, 0);
        if let Some(index) = self.index_mut() {
            index.lists.clear();
        }
    }

    /// Every slot and entry, oldest first.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        self.consulted.note_all();
        self.walk()
    }

    #[inline]
    fn walk(&self) -> impl Iterator<Item = (u32, &T)> {
        let mut next = self.order.next;
        std::iter::from_fn(move || {
            let node = self.nodes.get(next as usize)?;
            Some((std::mem::replace(&mut next, node.link.next), &node.entry))
        })
    }

    /// The slot of the oldest entry, under any of these keys, that `accept` takes. It is offered the
    /// entries of one key oldest first.
    #[inline(always)]
    pub fn first<const M: usize>(&self, keys: [Key; M], mut accept: impl FnMut(&T) -> bool) -> Option<u32> {
        keys.iter().for_each(|key| self.consult(key));
        if let Some(index) = self.index() {
            return self.first_indexed(index, &keys, accept);
        }
        let has_key = |entry: &T| entry.keys().iter().any(|key| keys.contains(key));
        self.walk().find(|(_, entry)| has_key(entry) && accept(entry)).map(|(slot, _)| slot)
    }

    #[inline(never)]
    fn first_indexed(
        &self,
        index: &Index<N>,
        keys: &[Key],
        mut accept: impl FnMut(&T) -> bool,
    ) -> Option<u32> {
        keys.iter()
            .filter_map(|key| index.slots(key).find(|&slot| accept(&self[slot])))
            .min_by_key(|&slot| index.stamps[slot as usize])
    }

    #[inline]
    fn index(&self) -> Option<&Index<N>> {
        self.index.as_deref().filter(|index| !index.lists.is_empty())
    }

    #[inline]
    fn index_mut(&mut self) -> Option<&mut Index<N>> {
        self.index.as_deref_mut().filter(|index| !index.lists.is_empty())
    }
}

impl<T, const N: usize> std::ops::Index<u32> for Queue<T, N> {
    type Output = T;

    #[inline]
    fn index(&self, slot: u32) -> &T {
        &self.nodes[slot as usize].entry
    }
}

impl<T, const N: usize> std::ops::IndexMut<u32> for Queue<T, N> {
    #[inline]
    fn index_mut(&mut self, slot: u32) -> &mut T {
        &mut self.nodes[slot as usize].entry
    }
}

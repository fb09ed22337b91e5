//! A queue in which the oldest entry under a key is found in constant time at any depth.
//!
//! Entries are indexed lazily. New ones are *fresh*, and are found by a short scan; they enter the hash
//! index only when a search would otherwise have to pass many of them. Traffic that is matched in order
//! therefore never hashes, and each entry is indexed at most once.

use rendez_model::{Comm, FastMap, Pattern, Rank, Source, Tag};
use std::collections::{BTreeSet, hash_map::Entry};

/// An entry's place in its queue. It means nothing in a stored state.
pub(crate) type Handle = u32;

const NONE: Handle = u32::MAX;

/// The most entries of a matching queue that are scanned. Beyond that they are indexed.
pub const SCAN_MAX: usize = 16;

/// Something that is filed under `N` keys.
pub(crate) trait Keyed<const N: usize> {
    fn keys(&self) -> [Pattern; N];
}

/// A pattern as one number, which is hashed in one step: its kind, context, source and tag.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key(u128);

impl Key {
    const NAMES_SOURCE: u32 = 1;
    const NAMES_TAG: u32 = 2;

    #[inline(always)]
    fn of(pattern: &Pattern) -> Key {
        let (names_source, source) = match pattern.from {
            Source::Rank(rank) => (Key::NAMES_SOURCE, rank.0),
            // A pattern with a null source is never queued or looked for.
            Source::Any | Source::Null => (0, 0),
        };
        let (names_tag, tag) = pattern.tag.map_or((0, 0), |tag| (Key::NAMES_TAG, tag.0));
        let parts = [names_source | names_tag, pattern.comm.0, source, tag];
        Key(parts.into_iter().fold(0, |key, part| key << 32 | u128::from(part)))
    }

    /// Which of the four mixes of wildcards it has.
    #[inline(always)]
    fn kind(self) -> u32 {
        (self.0 >> 96) as u32
    }

    fn by_source(self) -> Option<SourceKey> {
        let [comm, source, tag] = [64, 32, 0].map(|shift| (self.0 >> shift) as u32);
        let tag = (self.kind() & Key::NAMES_TAG != 0).then_some(Tag(tag));
        (self.kind() & Key::NAMES_SOURCE != 0).then_some((Comm(comm), tag, Rank(source)))
    }
}

#[derive(Clone, Copy)]
struct Links {
    previous: Handle,
    next: Handle,
}

#[derive(Clone, Copy)]
struct List {
    first: Handle,
    last: Handle,
}

const EMPTY: List = List { first: NONE, last: NONE };

const LIVE: &str = "a handle is used only while its entry is there";

struct Node<T, const N: usize> {
    /// `None` while the node is free. Then `order.next` is the next free one.
    item: Option<T>,
    /// Orders entries filed under different keys. At one a nanosecond it wraps after 584 years.
    stamp: u64,
    order: Links,
    /// `None` while the entry is fresh.
    filed: Option<[Links; N]>,
}

impl<T, const N: usize> Node<T, N> {
    #[inline(always)]
    fn item(&self) -> &T {
        self.item.as_ref().expect(LIVE)
    }
}

// `NONE` is past the end of the nodes, so one comparison serves as the test for it and as the bounds check.
impl List {
    #[inline(always)]
    fn append<T, const N: usize>(
        &mut self,
        nodes: &mut [Node<T, N>],
        handle: Handle,
        links: impl Fn(&mut Node<T, N>) -> &mut Links,
    ) {
        let previous = std::mem::replace(&mut self.last, handle);
        *links(&mut nodes[handle as usize]) = Links { previous, next: NONE };
        match nodes.get_mut(previous as usize) {
            Some(previous) => links(previous).next = handle,
            None => self.first = handle,
        }
    }

    #[inline(always)]
    fn unlink<T, const N: usize>(
        &mut self,
        nodes: &mut [Node<T, N>],
        gone: Links,
        links: impl Fn(&mut Node<T, N>) -> &mut Links,
    ) {
        match nodes.get_mut(gone.previous as usize) {
            Some(previous) => links(previous).next = gone.next,
            None => self.first = gone.next,
        }
        match nodes.get_mut(gone.next as usize) {
            Some(next) => links(next).previous = gone.previous,
            None => self.last = gone.previous,
        }
    }
}

fn filed<T, const N: usize>(node: &mut Node<T, N>, key: usize) -> &mut Links {
    &mut node.filed.as_mut().expect("only indexed entries are on a key's list")[key]
}

/// A key that names its source, in the order that finds the next source under the same tag.
type SourceKey = (Comm, Option<Tag>, Rank);

pub(crate) struct Queue<T, const N: usize> {
    /// Not a library's slab: an entry must be built in its place, since building it elsewhere and copying it
    /// takes longer than the rest of posting a receive.
    nodes: Vec<Node<T, N>>,
    free: Handle,
    len: usize,
    order: List,
    /// The oldest fresh entry. Every later one is fresh too.
    fresh: Handle,
    fresh_count: usize,
    next_stamp: u64,
    index: FastMap<Key, List>,
    /// A bit for each kind of key that the index has had since it was last empty. No other is looked up.
    kinds: u32,
    /// The keys of `index` that name a source; kept only once somebody asks for sources in rank order.
    sources: Option<BTreeSet<SourceKey>>,
}

impl<T, const N: usize> Default for Queue<T, N> {
    fn default() -> Self {
        Queue {
            nodes: Vec::new(),
            free: NONE,
            len: 0,
            order: EMPTY,
            fresh: NONE,
            fresh_count: 0,
            next_stamp: 0,
            index: FastMap::default(),
            kinds: 0,
            sources: None,
        }
    }
}

impl<T: Keyed<N>, const N: usize> Queue<T, N> {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn get(&self, handle: Handle) -> &T {
        self.nodes[handle as usize].item()
    }

    /// The oldest entry.
    #[inline(always)]
    pub fn first(&self) -> Option<(Handle, &T)> {
        Some((self.order.first, self.nodes.get(self.order.first as usize)?.item()))
    }

    /// Every entry, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (Handle, &T)> {
        self.walk(self.order.first)
    }

    /// Every entry, in no order. Its keys must stay as they are.
    pub fn items_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.nodes.iter_mut().filter_map(|node| node.item.as_mut())
    }

    #[inline]
    fn walk(&self, mut handle: Handle) -> impl Iterator<Item = (Handle, &T)> {
        std::iter::from_fn(move || {
            let node = self.nodes.get(handle as usize)?;
            Some((std::mem::replace(&mut handle, node.order.next), node.item()))
        })
    }

    #[inline]
    pub fn prefetch(&self) {
        rendez_model::prefetch(&self.nodes[..]);
    }

    pub fn clear(&mut self) {
        self.nodes.clear();
        self.index.clear();
        (self.free, self.len) = (NONE, 0);
        (self.order, self.fresh, self.fresh_count, self.sources) = (EMPTY, NONE, 0, None);
    }

    #[inline(always)]
    pub fn push(&mut self, item: T) -> Handle {
        if self.free as usize >= self.nodes.len() {
            self.grow();
        }
        let (nodes, handle) = (&mut self.nodes[..], self.free);
        let node = &mut nodes[handle as usize];
        self.free = node.order.next;
        (node.stamp, node.filed) = (self.next_stamp, None);
        node.item = Some(item);
        self.order.append(nodes, handle, |node| &mut node.order);
        self.next_stamp += 1;
        if self.fresh_count == 0 {
            self.fresh = handle;
        }
        self.fresh_count += 1;
        self.len += 1;
        handle
    }

    #[cold]
    fn grow(&mut self) {
        self.free = self.nodes.len() as Handle;
        self.nodes.push(Node {
            item: None,
            stamp: 0,
            order: Links { previous: NONE, next: NONE },
            filed: None,
        });
    }

    #[inline(always)]
    pub fn remove(&mut self, handle: Handle) -> T {
        let node = &self.nodes[handle as usize];
        if node.filed.is_some() {
            self.unfile(handle);
        } else {
            self.fresh_count -= 1;
            if self.fresh == handle {
                self.fresh = node.order.next;
            }
        }
        let nodes = &mut self.nodes[..];
        self.order.unlink(nodes, nodes[handle as usize].order, |node| &mut node.order);
        let node = &mut nodes[handle as usize];
        node.order.next = std::mem::replace(&mut self.free, handle);
        self.len -= 1;
        node.item.take().expect(LIVE)
    }

    #[inline(never)]
    fn unfile(&mut self, handle: Handle) {
        let keys = self.get(handle).keys();
        for (position, key) in keys.iter().map(Key::of).enumerate() {
            let Entry::Occupied(mut list) = self.index.entry(key) else {
                unreachable!("an indexed entry is on the list of each of its keys")
            };
            let links = *filed(&mut self.nodes[handle as usize], position);
            list.get_mut().unlink(&mut self.nodes, links, |node| filed(node, position));
            if list.get().first == NONE {
                list.remove();
                if let (Some(sources), Some(key)) = (&mut self.sources, key.by_source()) {
                    sources.remove(&key);
                }
            }
        }
    }

    /// Indexes the fresh entries if they are too many to scan.
    #[inline]
    pub fn settle(&mut self) {
        if self.fresh_count > SCAN_MAX {
            self.index_fresh();
        }
    }

    #[cold]
    fn index_fresh(&mut self) {
        if self.index.is_empty() {
            self.kinds = 0;
        }
        while let Some(node) = self.nodes.get_mut(self.fresh as usize) {
            let handle = std::mem::replace(&mut self.fresh, node.order.next);
            node.filed = Some([node.order; N]);
            for (position, key) in node.item().keys().map(|key| Key::of(&key)).into_iter().enumerate() {
                self.kinds |= 1 << key.kind();
                let list = self.index.entry(key).or_insert_with(|| {
                    self.sources.iter_mut().for_each(|sources| sources.extend(key.by_source()));
                    EMPTY
                });
                list.append(&mut self.nodes, handle, |node| filed(node, position));
            }
        }
        self.fresh_count = 0;
    }

    /// The oldest entry under any of `keys`, which are exactly the entries that `fits` accepts.
    #[inline(always)]
    pub fn find<const K: usize>(
        &mut self,
        keys: impl Fn() -> [Pattern; K],
        fits: impl Fn(&T) -> bool,
    ) -> Option<Handle> {
        let (first, item) = self.first()?;
        if fits(item) {
            return Some(first);
        }
        self.settle();
        self.find_settled(keys, fits)
    }

    /// As [`Queue::find`], but slow unless the queue has been [settled](Queue::settle).
    #[inline(never)]
    pub fn find_settled<const K: usize>(
        &self,
        keys: impl Fn() -> [Pattern; K],
        fits: impl Fn(&T) -> bool,
    ) -> Option<Handle> {
        let indexed = || {
            let keys = keys().map(|key| Key::of(&key)).into_iter();
            let known = keys.filter(|key| self.kinds & 1 << key.kind() != 0);
            let firsts = known.filter_map(|key| Some(self.index.get(&key)?.first));
            firsts.min_by_key(|&handle| self.nodes[handle as usize].stamp)
        };
        let oldest = if self.index.is_empty() { None } else { indexed() };
        oldest.or_else(|| self.walk(self.fresh).find(|(_, item)| fits(item)).map(|(handle, _)| handle))
    }

    /// Settles the queue for [`Queue::source_from`].
    pub fn settle_sources(&mut self) {
        self.settle();
        self.sources.get_or_insert_with(|| self.index.keys().filter_map(|key| key.by_source()).collect());
    }

    /// The lowest source, from `lowest` up, that has an entry under a wildcard's context and tag. `source`
    /// gives an entry's source if it is such an entry.
    pub fn source_from(
        &self,
        wildcard: &Pattern,
        lowest: Rank,
        source: impl Fn(&T) -> Option<Rank>,
    ) -> Option<Rank> {
        let sources = self.sources.as_ref().expect("the queue was settled for sources");
        let (comm, tag) = (wildcard.comm, wildcard.tag);
        let indexed =
            sources.range((comm, tag, lowest)..=(comm, tag, Rank(u32::MAX))).next().map(|key| key.2);
        let fresh = self.walk(self.fresh).filter_map(|(_, item)| source(item));
        fresh.filter(|&rank| rank >= lowest).chain(indexed).min()
    }
}

//! Copies of pages. A page is known by a hash of its bytes, so it is read once to be compared, and equal pages share a copy.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use twox_hash::XxHash3_128;

/// A page of x86-64, the only processor on which there are snapshots.
pub(super) const PAGE: usize = 4096;

/// Room for copies is allocated for so many at a time.
const BLOCK_PAGES: usize = 256;

static ZEROES: [u8; PAGE] = [0; PAGE];

/// The copies that some snapshot holds.
struct Store {
    by_hash: hashbrown::HashMap<u128, Weak<Copy>, foldhash::fast::FixedState>,
    blocks: Vec<Box<[[u8; PAGE]]>>,
    free_slots: Vec<usize>,
    hash_of_zeroes: u128,
}

impl Store {
    fn bytes(&mut self, slot: usize) -> &mut [u8; PAGE] {
        &mut self.blocks[slot / BLOCK_PAGES][slot % BLOCK_PAGES]
    }

    fn take_slot(&mut self) -> usize {
        if self.free_slots.is_empty() {
            let first = self.blocks.len() * BLOCK_PAGES;
            self.free_slots.extend((first..first + BLOCK_PAGES).rev());
            self.blocks.push(vec![ZEROES; BLOCK_PAGES].into());
        }
        self.free_slots.pop().expect("a new block has room")
    }
}

/// The copy of a page that is not all zeroes.
struct Copy {
    hash: u128,
    slot: usize,
    store: Rc<RefCell<Store>>,
}

impl Drop for Copy {
    fn drop(&mut self) {
        let mut store = self.store.borrow_mut();
        store.by_hash.remove(&self.hash);
        store.free_slots.push(self.slot);
    }
}

/// The copies of some pages, with `None` for each that is all zeroes.
#[derive(Default)]
pub(super) struct Pages {
    copies: Vec<Option<Rc<Copy>>>,
    /// A hash of the addresses and the bytes of those that are not.
    pub hash: u128,
}

impl Pages {
    fn get(&self, index: usize) -> Option<&Rc<Copy>> {
        self.copies.get(index)?.as_ref()
    }

    fn hash_at(&self, index: usize) -> Option<u128> {
        self.get(index).map(|copy| copy.hash)
    }
}

/// The page of the program's at an address.
fn page_at<'a>(address: usize) -> &'a mut [u8; PAGE] {
    // SAFETY: Callers take the address from a mapping that the kernel listed in this epoch, during which no mapping
    // changes. The program is paused or in a fault handler, and no Rust value of the agent's lives there.
    unsafe { &mut *std::ptr::with_exposed_provenance_mut(address) }
}

/// Makes and restores the copies of one epoch.
pub(super) struct Copier(Rc<RefCell<Store>>);

impl Copier {
    /// It must be made before memory is protected, since the first hash notes the processor's features in a static.
    pub fn new() -> Copier {
        let (by_hash, blocks, free_slots) = Default::default();
        let hash_of_zeroes = XxHash3_128::oneshot(&ZEROES);
        Copier(Rc::new(RefCell::new(Store { by_hash, blocks, free_slots, hash_of_zeroes })))
    }

    /// The size of all the copies.
    pub fn bytes(&self) -> u64 {
        (self.0.borrow().by_hash.len() * PAGE) as u64
    }

    /// `None` for a page of zeroes.
    fn hash_of(&self, address: usize) -> Option<u128> {
        Some(XxHash3_128::oneshot(page_at(address))).filter(|&hash| hash != self.0.borrow().hash_of_zeroes)
    }

    fn copy_of(&self, address: usize, hash: u128) -> Rc<Copy> {
        let mut store = self.0.borrow_mut();
        store.by_hash.get(&hash).and_then(Weak::upgrade).unwrap_or_else(|| {
            let copy = Rc::new(Copy { hash, slot: store.take_slot(), store: self.0.clone() });
            store.bytes(copy.slot).copy_from_slice(page_at(address));
            store.by_hash.insert(hash, Rc::downgrade(&copy));
            copy
        })
    }

    /// The copies of the pages at some addresses; `None` if they are as in `earlier`.
    pub fn update(&self, earlier: &Pages, addresses: impl Iterator<Item = usize>) -> Option<Pages> {
        let hashes: smallvec::SmallVec<[_; 8]> =
            addresses.map(|address| (address, self.hash_of(address))).collect();
        if hashes
            .iter()
            .map(|&(_, hash)| hash)
            .eq((0..earlier.copies.len()).map(|index| earlier.hash_at(index)))
        {
            return None;
        }
        let mut pages = Pages { copies: Vec::with_capacity(hashes.len()), hash: 0 };
        for (address, hash) in hashes {
            pages.copies.push(hash.map(|hash| self.copy_of(address, hash)));
            pages.hash ^=
                hash.map_or(0, |hash| XxHash3_128::oneshot_with_seed(address as u64, &hash.to_le_bytes()));
        }
        Some(pages)
    }

    /// Makes the pages at some addresses what they were. `present` has their present bytes, if those are known.
    pub fn restore(&self, wanted: &Pages, present: Option<&Pages>, addresses: impl Iterator<Item = usize>) {
        for (index, address) in addresses.enumerate() {
            let hash = present.map_or_else(|| self.hash_of(address), |present| present.hash_at(index));
            // A page that is never written is never allocated.
            if hash != wanted.hash_at(index) {
                match wanted.get(index) {
                    Some(copy) => page_at(address).copy_from_slice(self.0.borrow_mut().bytes(copy.slot)),
                    None => page_at(address).fill(0),
                }
            }
        }
    }
}

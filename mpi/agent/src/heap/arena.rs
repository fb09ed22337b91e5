//! Divides an arena into blocks. It never touches a block's own bytes.
//!
//! The metadata is a function of the live blocks' addresses and sizes, and so is the address of the next block. A small
//! block takes the first free slot of the first *slab* of its size class that has one; a slab is one page, which is
//! freed with its last block. A large block takes the first run of free pages.

use super::pages::{Descriptor, MARKS, PAGE, Pages};
use std::ops::Range;

/// The bytes after each block that no other block uses. With these, a block has at least the room that glibc gives it.
const SLACK: usize = 8;

/// The size of a slot in each class.
const SLOTS: [usize; LARGE] = [
    32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192, 208, 224, 240, 256, 272, 288, 304, 336, 368, 400, 448,
    512, 576, 672, 816, 1024, 1360, 2048,
];

/// The alignment of every block.
pub const ALIGNMENT: usize = 16;

/// The mark of a large block's first page. A slab with a free slot has its class as its mark.
const LARGE: usize = MARKS - 1;

/// For each multiple of `ALIGNMENT`, the first class whose slots are that large.
static CLASS_OF: [u8; PAGE / 2 / ALIGNMENT + 1] = {
    let (mut table, mut index, mut class) = ([0; _], 0, 0);
    while index < table.len() {
        class += (SLOTS[class] < index * ALIGNMENT) as usize;
        table[index] = class as u8;
        index += 1;
    }
    table
};

/// For each class, the value of `live` in a full slab.
static FULL: [u128; SLOTS.len()] = {
    let (mut table, mut class) = ([0; _], 0);
    while class < table.len() {
        table[class] = u128::MAX >> (128 - PAGE / SLOTS[class]);
        class += 1;
    }
    table
};

const NO_SLAB: usize = usize::MAX;

/// A live block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub start: usize,
    /// The size that was asked for.
    pub size: usize,
    /// The size with the slack.
    pub room: usize,
}

impl Block {
    pub fn bytes(&self) -> Range<usize> {
        self.start..self.start + self.size
    }
}

pub struct Arena {
    pages: Pages,
    /// For each class, the first slab with a free slot. Only the later ones are marked.
    first_slab: [usize; SLOTS.len()],
}

#[inline(always)]
fn class_of(size: usize, alignment: usize) -> Option<usize> {
    let mut class = *CLASS_OF.get((size + SLACK).div_ceil(ALIGNMENT))? as usize;
    while *SLOTS.get(class)? & (alignment - 1) != 0 {
        class += 1;
    }
    Some(class)
}

/// The pages of a large block. They grow in steps of an eighth, so that growing a block bit by bit takes linear time.
fn page_count(size: usize) -> usize {
    let pages = (size + SLACK).div_ceil(PAGE);
    pages.next_multiple_of(1 << pages.ilog2().saturating_sub(3))
}

#[inline(always)]
fn set_size(slab: &mut Descriptor, slot: usize, size: usize) {
    slab.size_low[slot] = size as u8;
    if let Some(high) = slab.size_high.get_mut(slot) {
        *high = (size >> 8) as u8;
    }
}

impl Arena {
    pub fn new(pages: Pages) -> Arena {
        Arena { pages, first_slab: [NO_SLAB; _] }
    }

    /// The address of a new block. `alignment` is a power of two.
    #[inline(always)]
    pub fn allocate(&mut self, size: usize, alignment: usize) -> Option<usize> {
        if size > isize::MAX as usize {
            return None;
        }
        let Some(class) = class_of(size, alignment) else { return self.allocate_large(size, alignment) };
        if self.first_slab[class] == NO_SLAB {
            self.first_slab[class] = self.pages.take(1)?;
        }
        let page = self.first_slab[class];
        let slab = self.pages.descriptor(page);
        let slot = slab.live.trailing_ones() as usize;
        slab.class = class as u32 + 1;
        slab.live |= slab.live + 1;
        set_size(slab, slot, size);
        if slab.live == FULL[class] {
            self.advance(class);
        }
        Some(self.pages.address(page) + slot * SLOTS[class])
    }

    /// Replaces a class's first slab by the next that has a free slot.
    fn advance(&mut self, class: usize) {
        let next = self.pages.first_marked(class);
        if let Some(page) = next {
            self.pages.unmark(page, class);
        }
        self.first_slab[class] = next.unwrap_or(NO_SLAB);
    }

    fn allocate_large(&mut self, size: usize, alignment: usize) -> Option<usize> {
        let (count, spare) = (page_count(size), (alignment - 1) / PAGE);
        let first = self.pages.take(count + spare)?;
        let skipped = (self.pages.address(first).wrapping_neg() & (alignment - 1)) / PAGE;
        let page = first + skipped;
        self.pages.release(page + count, spare - skipped);
        self.pages.release(first, skipped);
        self.pages.descriptor(page).large = size + 1;
        self.pages.mark(page, LARGE);
        Some(self.pages.address(page))
    }

    /// The block that holds an address, in its bytes or its slack.
    #[inline(always)]
    pub fn find(&mut self, address: usize) -> Option<Block> {
        let mut page = self.pages.page_of(address)?;
        let slab = self.pages.descriptor(page);
        if slab.class != 0 {
            let room = SLOTS[slab.class as usize - 1];
            let slot = ((address % PAGE) as u32 / room as u32) as usize;
            let high = if slot < slab.size_high.len() { slab.size_high[slot] } else { 0 };
            let size = (high as usize) << 8 | slab.size_low[slot] as usize;
            let block = Block { start: address / PAGE * PAGE + slot * room, size, room };
            return if slab.live >> slot & 1 != 0 { Some(block) } else { None };
        }
        if slab.large == 0 {
            page = self.pages.last_marked(page, LARGE)?;
        }
        let (start, size) = (self.pages.address(page), self.pages.descriptor(page).large - 1);
        let block = Block { start, size, room: (size + SLACK).next_multiple_of(PAGE) };
        (address - start < page_count(size) * PAGE).then_some(block)
    }

    #[inline(always)]
    fn page_of(&self, block: Block) -> usize {
        self.pages.page_of(block.start).expect("a live block is below the top")
    }

    #[inline(always)]
    pub fn free(&mut self, block: Block) {
        let page = self.page_of(block);
        let slab = self.pages.descriptor(page);
        if slab.class == 0 {
            slab.large = 0;
            self.pages.unmark(page, LARGE);
            return self.pages.release(page, page_count(block.size));
        }
        let class = slab.class as usize - 1;
        let slot = ((block.start % PAGE) as u32 / block.room as u32) as usize;
        let (was_full, first) = (slab.live == FULL[class], self.first_slab[class]);
        slab.live &= !(1 << slot);
        set_size(slab, slot, 0);
        if slab.live == 0 {
            slab.class = 0;
            if page == first {
                self.advance(class)
            } else {
                self.pages.unmark(page, class)
            }
            self.pages.release(page, 1);
        } else if was_full {
            self.first_slab[class] = first.min(page);
            if first != NO_SLAB {
                self.pages.mark(first.max(page), class);
            }
        }
    }

    /// Changes a block's size, if that can be done where it is.
    pub fn resize(&mut self, block: Block, size: usize) -> bool {
        if size > isize::MAX as usize {
            return false;
        }
        let page = self.page_of(block);
        let slab = self.pages.descriptor(page);
        if slab.class != class_of(size, ALIGNMENT).map_or(0, |class| class as u32 + 1) {
            return false;
        }
        if slab.class != 0 {
            set_size(slab, block.start % PAGE / block.room, size);
            return true;
        }
        let (old, new) = (page_count(block.size), page_count(size));
        if new <= old {
            self.pages.release(page + new, old - new);
        } else if !self.pages.take_at(page + old, new - old) {
            return false;
        }
        self.pages.descriptor(page).large = size + 1;
        true
    }
}

//! Hands out an arena's pages, lowest address first, and describes each of them.

/// The unit in which an arena is divided, whatever the system's page size.
pub const PAGE: usize = 4096;

/// What a range of pages has to offer.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Summary {
    /// The length of the longest gap that starts in the range.
    longest_gap: u32,
    /// The union of the pages' marks.
    marks: u32,
}

/// One page's metadata. All of it is zero unless a gap, a slab or a large block starts at the page.
#[repr(C)]
pub struct Descriptor {
    /// For a slab, its slots that hold a block.
    pub live: u128,
    /// For a large block, the size that was asked for, plus one.
    pub large: usize,
    /// For a slab, its size class, plus one.
    pub class: u32,
    /// The length of the gap that ends here.
    gap_before: u32,
    /// The page's leaf of the tree, and the inner node between it and the next leaf.
    nodes: [Summary; 2],
    /// For a slab, the second byte of each block's size. A slab with more slots has only blocks below 256 bytes.
    pub size_high: [u8; 16],
    /// For a slab, the first byte of each block's size.
    pub size_low: [u8; 128],
}

/// The pages from `base` upwards, whose descriptors lie from `descriptors` downwards.
///
/// A *gap* is a maximal run of free pages below `top`. A binary tree of [`Summary`]s finds the first gap that is long
/// enough, and the pages that have a mark. Its nodes are numbered in order, so that a small heap has a small tree.
pub struct Pages {
    base: usize,
    descriptors: *mut Descriptor,
    limit: usize,
    /// The page after the last one in use.
    top: usize,
}

impl Pages {
    /// # Safety
    /// `limit`, a power of two, pages from `base`, and as many descriptors below `descriptors`, must be zeroed memory
    /// that nothing else uses.
    pub unsafe fn new(base: usize, descriptors: *mut Descriptor, limit: usize) -> Pages {
        Pages { base, descriptors, limit, top: 0 }
    }

    /// The addresses outside which all pages and descriptors are zero.
    pub fn extent(&self) -> std::ops::Range<usize> {
        let lowest = self.descriptors as usize - self.leaves() * size_of::<Descriptor>();
        lowest / PAGE * PAGE..self.address(self.top)
    }

    #[inline(always)]
    pub fn address(&self, page: usize) -> usize {
        self.base + page * PAGE
    }

    /// The page of an address, if it is below the top.
    #[inline(always)]
    pub fn page_of(&self, address: usize) -> Option<usize> {
        let page = address.wrapping_sub(self.base) / PAGE;
        if page < self.top { Some(page) } else { None }
    }

    #[inline(always)]
    pub fn descriptor(&mut self, page: usize) -> &mut Descriptor {
        assert!(page < self.limit, "a descriptor is of a page of the arena");
        // SAFETY: `new` was given the memory of `limit` descriptors, for which zero is a valid value.
        unsafe { &mut *self.descriptors.sub(page + 1) }
    }

    #[inline(always)]
    fn node(&mut self, index: usize) -> &mut Summary {
        &mut self.descriptor(index / 2).nodes[index % 2]
    }

    /// The number of the tree's leaves. Its root is the node before that number.
    #[inline(always)]
    fn leaves(&self) -> usize {
        self.top.next_power_of_two()
    }

    #[inline(always)]
    fn update(&mut self, page: usize, change: impl FnOnce(&mut Summary)) {
        let (mut index, mut step, leaves) = (2 * page, 1, self.leaves());
        change(self.node(index));
        let mut summary = *self.node(index);
        while step < leaves {
            let sibling = *self.node(index ^ (2 * step));
            summary.longest_gap = summary.longest_gap.max(sibling.longest_gap);
            summary.marks |= sibling.marks;
            index = (index | step) & !(2 * step);
            if std::mem::replace(self.node(index), summary) == summary {
                break;
            }
            step *= 2;
        }
    }

    /// The first page whose summary is `wanted`.
    #[inline(always)]
    fn first(&mut self, wanted: impl Fn(Summary) -> bool) -> Option<usize> {
        let (mut index, mut step) = (self.leaves() - 1, self.leaves() / 2);
        if !wanted(*self.node(index)) {
            return None;
        }
        while step > 0 {
            index = if wanted(*self.node(index - step)) { index - step } else { index + step };
            step /= 2;
        }
        Some(index / 2)
    }

    pub fn mark(&mut self, page: usize, mark: u32) {
        self.update(page, |summary| summary.marks |= mark);
    }

    pub fn unmark(&mut self, page: usize, mark: u32) {
        self.update(page, |summary| summary.marks &= !mark);
    }

    pub fn first_marked(&mut self, mark: u32) -> Option<usize> {
        self.first(|summary| summary.marks & mark != 0)
    }

    /// The last page up to `page` that has a mark.
    pub fn last_marked(&mut self, page: usize, mark: u32) -> Option<usize> {
        // The pages before `end` are a few whole subtrees, one for each of its bits.
        let mut end = page + 1;
        while end > 0 {
            let width = 1 << end.trailing_zeros();
            let (mut index, mut step) = (2 * end - width - 1, width / 2);
            if self.node(index).marks & mark != 0 {
                while step > 0 {
                    index =
                        if self.node(index + step).marks & mark != 0 { index + step } else { index - step };
                    step /= 2;
                }
                return Some(index / 2);
            }
            end -= width;
        }
        None
    }

    /// Moves the top, over pages that have no gap and no mark.
    fn set_top(&mut self, top: usize) {
        let mut leaves = self.leaves();
        let root = *self.node(leaves - 1);
        self.top = top;
        while leaves < self.leaves() {
            leaves *= 2;
            *self.node(leaves - 1) = root;
        }
        while leaves > self.leaves() {
            *self.node(leaves - 1) = Summary::default();
            leaves /= 2;
        }
    }

    fn add_gap(&mut self, start: usize, length: usize) {
        self.descriptor(start + length).gap_before = length as u32;
        self.update(start, |summary| summary.longest_gap = length as u32);
    }

    /// Removes the gap that starts at a page, and gives its length.
    fn remove_gap(&mut self, start: usize) -> usize {
        let length = self.node(2 * start).longest_gap as usize;
        if length > 0 {
            self.descriptor(start + length).gap_before = 0;
            self.update(start, |summary| summary.longest_gap = 0);
        }
        length
    }

    /// Takes the first run of `count` free pages.
    pub fn take(&mut self, count: usize) -> Option<usize> {
        let start = self.first(|summary| summary.longest_gap as usize >= count).unwrap_or(self.top);
        self.take_at(start, count).then_some(start)
    }

    /// Takes the `count` pages from `start`, which follows a page in use, if they are free.
    pub fn take_at(&mut self, start: usize, count: usize) -> bool {
        if start == self.top {
            let fits = count < self.limit - start;
            if fits {
                self.set_top(start + count);
            }
            return fits;
        }
        let length = self.node(2 * start).longest_gap as usize;
        if length > count {
            // In this order the two updates of the tree end early.
            self.add_gap(start + count, length - count);
            self.update(start, |summary| summary.longest_gap = 0);
        } else if length == count {
            self.remove_gap(start);
        }
        length >= count
    }

    /// Frees pages, which have no mark.
    pub fn release(&mut self, start: usize, count: usize) {
        if count == 0 {
            return;
        }
        let end = start + count;
        let start = start - std::mem::take(&mut self.descriptor(start).gap_before) as usize;
        if end == self.top {
            self.remove_gap(start);
            self.set_top(start);
        } else {
            let after = self.node(2 * end).longest_gap as usize;
            self.add_gap(start, end + after - start);
            self.update(end, |summary| summary.longest_gap = 0);
        }
    }
}

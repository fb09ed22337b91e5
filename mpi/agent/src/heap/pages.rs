//! Hands out an arena's pages, lowest address first, and describes each of them.

/// The unit in which an arena is divided, whatever the system's page size.
pub const PAGE: usize = 4096;

/// How many marks there are, of which a page may have any.
pub const MARKS: usize = 30;

/// The pages in a [`Group`], and the bits in a word.
const WIDTH: usize = 64;

/// The levels of a mark's tree of bits, which are enough for 2^30 pages.
const LEVELS: usize = 5;

/// The metadata of consecutive pages.
#[repr(C)]
pub struct Group {
    /// At level 0, a bit for each page that has the mark; above, for each word of the level below that is not zero. A
    /// word lies in the first group that it covers.
    marks: [[u64; MARKS]; LEVELS],
    descriptors: [Descriptor; WIDTH],
}

impl Group {
    /// The bytes of metadata for so many pages.
    pub const fn bytes_for(pages: usize) -> usize {
        pages.div_ceil(WIDTH) * size_of::<Group>()
    }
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
    /// The page's leaf of the tree of gaps, and the inner node between it and the next leaf.
    nodes: [u32; 2],
    /// For a slab, the second byte of each block's size. A slab with more slots has only blocks below 256 bytes.
    pub size_high: [u8; 16],
    /// For a slab, the first byte of each block's size.
    pub size_low: [u8; 128],
}

/// The pages from `base` upwards, whose metadata lies from `groups` downwards.
///
/// A *gap* is a maximal run of free pages below `top`. Each node of a binary tree holds the length of the longest gap that
/// starts among its pages. The nodes are numbered in order, so that a small heap has a small tree.
pub struct Pages {
    base: usize,
    groups: *mut Group,
    limit: usize,
    /// The page after the last one in use.
    top: usize,
}

#[inline(always)]
const fn pages_per_bit(level: usize) -> usize {
    1 << (WIDTH.ilog2() as usize * level)
}

impl Pages {
    /// # Safety
    /// `limit`, a power of two, pages from `base`, and their metadata below `groups`, must be zeroed memory
    /// that nothing else uses.
    pub unsafe fn new(base: usize, groups: *mut Group, limit: usize) -> Pages {
        Pages { base, groups, limit, top: 0 }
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
    fn group(&mut self, page: usize) -> &mut Group {
        assert!(page < self.limit, "metadata is of a page of the arena");
        // SAFETY: `new` was given the memory of `limit` pages' groups, for which zero is a valid value.
        unsafe { &mut *self.groups.sub(page / WIDTH + 1) }
    }

    #[inline(always)]
    pub fn descriptor(&mut self, page: usize) -> &mut Descriptor {
        &mut self.group(page).descriptors[page % WIDTH]
    }

    #[inline(always)]
    fn node(&mut self, index: usize) -> &mut u32 {
        &mut self.descriptor(index / 2).nodes[index % 2]
    }

    /// The number of the tree's leaves. Its root is the node before that number.
    #[inline(always)]
    fn leaves(&self) -> usize {
        self.top.next_power_of_two()
    }

    /// Records the length of the gap that starts at a page.
    fn set_gap(&mut self, page: usize, length: usize) {
        let (mut index, mut step, mut longest, leaves) = (2 * page, 1, length as u32, self.leaves());
        while std::mem::replace(self.node(index), longest) != longest && step < leaves {
            longest = longest.max(*self.node(index ^ (2 * step)));
            index = (index | step) & !(2 * step);
            step *= 2;
        }
    }

    /// The start of the first gap of at least `count` pages.
    fn first_gap(&mut self, count: usize) -> Option<usize> {
        let (mut index, mut step) = (self.leaves() - 1, self.leaves() / 2);
        if (*self.node(index) as usize) < count {
            return None;
        }
        while step > 0 {
            index = if *self.node(index - step) as usize >= count { index - step } else { index + step };
            step /= 2;
        }
        Some(index / 2)
    }

    /// The word of a level that covers a page, and the page's bit in it.
    #[inline(always)]
    fn word(&mut self, page: usize, mark: usize, level: usize) -> (&mut u64, u64) {
        let first = page & !(WIDTH * pages_per_bit(level) - 1);
        (&mut self.group(first).marks[level][mark], 1 << (page / pages_per_bit(level) % WIDTH))
    }

    pub fn mark(&mut self, page: usize, mark: usize) {
        for level in 0..LEVELS {
            let (word, bit) = self.word(page, mark, level);
            *word |= bit;
        }
    }

    pub fn unmark(&mut self, page: usize, mark: usize) {
        let mut is_empty = true;
        for level in 0..LEVELS {
            let (word, bit) = self.word(page, mark, level);
            *word &= !(bit * is_empty as u64);
            is_empty = *word == 0;
        }
    }

    pub fn first_marked(&mut self, mark: usize) -> Option<usize> {
        (0..LEVELS).rev().try_fold(0, |page, level| {
            let word = *self.word(page, mark, level).0;
            (word != 0).then(|| page + word.trailing_zeros() as usize * pages_per_bit(level))
        })
    }

    /// The last page before `page` that has a mark.
    pub fn last_marked(&mut self, page: usize, mark: usize) -> Option<usize> {
        let (level, earlier) = (0..LEVELS).find_map(|level| {
            let (word, bit) = self.word(page, mark, level);
            Some((level, (*word & (bit - 1)).checked_ilog2()? as usize))
        })?;
        let start = (page & !(WIDTH * pages_per_bit(level) - 1)) + earlier * pages_per_bit(level);
        let last =
            |page, level| page + self.word(page, mark, level).0.ilog2() as usize * pages_per_bit(level);
        Some((0..level).rev().fold(start, last))
    }

    /// Moves the top, over pages that have no gap.
    fn set_top(&mut self, top: usize) {
        let mut leaves = self.leaves();
        let root = *self.node(leaves - 1);
        self.top = top;
        while leaves < self.leaves() {
            leaves *= 2;
            *self.node(leaves - 1) = root;
        }
        while leaves > self.leaves() {
            *self.node(leaves - 1) = 0;
            leaves /= 2;
        }
    }

    fn add_gap(&mut self, start: usize, length: usize) {
        self.descriptor(start + length).gap_before = length as u32;
        self.set_gap(start, length);
    }

    /// Removes the gap that starts at a page, and gives its length.
    fn remove_gap(&mut self, start: usize) -> usize {
        let length = *self.node(2 * start) as usize;
        if length > 0 {
            self.descriptor(start + length).gap_before = 0;
            self.set_gap(start, 0);
        }
        length
    }

    /// Takes the first run of `count` free pages.
    pub fn take(&mut self, count: usize) -> Option<usize> {
        let start = self.first_gap(count).unwrap_or(self.top);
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
        let length = *self.node(2 * start) as usize;
        if length > count {
            // In this order the two updates of the tree end early.
            self.add_gap(start + count, length - count);
            self.set_gap(start, 0);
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
            let after = *self.node(2 * end) as usize;
            self.add_gap(start, end + after - start);
            self.set_gap(end, 0);
        }
    }
}

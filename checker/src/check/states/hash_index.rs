//! The hash index of the visited set. It maps a hash to a state's number; the states themselves are stored elsewhere.
//!
//! A search spends much of its time and memory here. A slot is four bytes and a look-up is one cache miss, which
//! [`HashIndex::touch`] can start early. A general-purpose table needs two misses and cannot be asked to prefetch.

/// Open addressing with linear probing. A slot holds a state's number plus one in its low bits, and part of the hash
/// in the others.
#[derive(Debug)]
pub(crate) struct HashIndex {
    /// Their count is a power of two. A slot of zero is empty.
    slots: Vec<u32>,
    len: u32,
}

impl Default for HashIndex {
    fn default() -> Self {
        HashIndex { slots: vec![0; 16], len: 0 }
    }
}

impl HashIndex {
    /// The most values that an index holds.
    pub const LEN_MAX: u32 = 3 << 30;

    #[inline]
    fn mask(&self) -> usize {
        self.slots.len() - 1
    }

    #[inline]
    fn tag(&self, hash: u64) -> u32 {
        (hash >> 32) as u32 & !(self.mask() as u32)
    }

    /// Reads the slot where a look-up would start. Many of these in a row overlap their cache misses.
    #[inline]
    pub fn touch(&self, hash: u64) -> u32 {
        self.slots[hash as usize & self.mask()]
    }

    /// Finds the number, among those with this hash, that `same` accepts. The error is the empty slot to pass to
    /// [`HashIndex::fill`].
    #[inline]
    pub fn find(&self, hash: u64, same: impl Fn(u32) -> bool) -> Result<u32, usize> {
        let (mask, tag) = (self.mask(), self.tag(hash));
        let mut at = hash as usize & mask;
        loop {
            let slot = self.slots[at];
            if slot == 0 {
                return Err(at);
            }
            if (slot ^ tag) as usize <= mask && same((slot ^ tag) - 1) {
                return Ok((slot ^ tag) - 1);
            }
            at = (at + 1) & mask;
        }
    }

    /// Puts the next number into an empty slot, and returns it. `hash_of` is used if the index grows, and must know
    /// the new value too.
    #[inline]
    pub fn fill(&mut self, at: usize, hash: u64, hash_of: impl Fn(u32) -> u64) -> u32 {
        self.len += 1;
        self.slots[at] = self.tag(hash) | self.len;
        if self.len as usize > self.slots.len() / 4 * 3 {
            self.grow(hash_of);
        }
        self.len - 1
    }

    #[cold]
    fn grow(&mut self, hash_of: impl Fn(u32) -> u64) {
        const BATCH: u32 = 64;
        assert!(self.len <= HashIndex::LEN_MAX, "the search stops before its numbers run out");
        let slots = self.slots.len() * 2;
        // The values are hashed again from their own store, so the old slots need not outlive this line.
        self.slots = Vec::new();
        self.slots = vec![0; slots];
        let mut hashes = Vec::with_capacity(BATCH as usize);
        for first in (0..self.len).step_by(BATCH as usize) {
            hashes.clear();
            hashes.extend((first..self.len.min(first + BATCH)).map(&hash_of));
            // A write, since reading a fresh page first would make the system map it twice.
            for &hash in &hashes {
                self.slots[hash as usize & (slots - 1)] |= std::hint::black_box(0);
            }
            for (number, &hash) in (first + 1..).zip(&hashes) {
                let at = self.find(hash, |_| false).expect_err("nothing is the same");
                self.slots[at] = self.tag(hash) | number;
            }
        }
    }

    /// By how many bytes the index would grow, at least, if it were given so many more values.
    pub fn growth_bytes(&self, more: usize) -> usize {
        if self.len as usize + more > self.slots.len() / 4 * 3 { size_of_val(&self.slots[..]) } else { 0 }
    }
}

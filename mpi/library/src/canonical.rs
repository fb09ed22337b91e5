//! Keeps the library's memory free of its history. The checker takes equal memory for one state, so a trace of the
//! order in which things were freed would multiply the states that it searches.

/// A set of free numbers, from which the lowest is taken. Its memory depends only on the set and on its largest
/// number so far.
pub(crate) struct FreeNumbers {
    words: Vec<u64>,
    /// The first word that is not zero, or else how many there are.
    first: usize,
}

impl FreeNumbers {
    pub const fn new() -> FreeNumbers {
        FreeNumbers { words: Vec::new(), first: 0 }
    }

    /// Makes room for a number that is in use, so that freeing it allocates nothing.
    pub fn admit(&mut self, number: u32) {
        self.words.resize(self.words.len().max(number as usize / 64 + 1), 0);
        self.skip_empty_words();
    }

    /// Frees a number that has been admitted.
    pub fn insert(&mut self, number: u32) {
        self.words[number as usize / 64] |= 1 << (number % 64);
        self.first = self.first.min(number as usize / 64);
    }

    pub fn take_lowest(&mut self) -> Option<u32> {
        let word = self.words.get_mut(self.first)?;
        let number = self.first as u32 * 64 + word.trailing_zeros();
        *word &= *word - 1;
        self.skip_empty_words();
        Some(number)
    }

    fn skip_empty_words(&mut self) {
        self.first += self.words[self.first..].iter().take_while(|&&word| word == 0).count();
    }
}

/// Takes the value out of `place`, and leaves every byte there as it is in `blank`. An assignment would leave the
/// padding and the fields of other variants as they were.
///
/// # Safety
/// `blank` owns nothing, so that it may be copied.
#[allow(unsafe_code, reason = "it copies padding")]
pub(crate) unsafe fn take<T>(place: &mut T, blank: &T) -> T {
    // SAFETY: The value that is read is replaced at once, by a copy that the caller allows. `black_box` keeps the
    // compiler from knowing which bytes it could leave out.
    unsafe {
        let taken = std::ptr::read(place);
        std::ptr::copy_nonoverlapping(std::hint::black_box(blank), place, 1);
        taken
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_number_is_taken_in_whatever_order_they_were_freed() {
        for order in [[3, 70, 200], [200, 3, 70], [70, 200, 3]] {
            let mut free = FreeNumbers::new();
            (0..=200).for_each(|number| free.admit(number));
            assert_eq!(free.take_lowest(), None);
            order.into_iter().for_each(|number| free.insert(number));
            assert_eq!(std::iter::from_fn(|| free.take_lowest()).collect::<Vec<_>>(), [3, 70, 200]);
            assert_eq!((free.words, free.first), (vec![0; 4], 4));
        }
    }
}

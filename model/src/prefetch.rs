//! Prefetching, for a simulated job whose ranks together are larger than the processor's caches.

const LINE_BYTES: usize = 64;

/// Only parts of a larger table are used in one step, so fetching all of it would not pay.
const PREFETCH_BYTES_MAX: usize = 2048;

/// Asks the processor to fetch a value into its cache, so that several cache misses overlap. It has no other effect.
#[inline(always)]
pub fn prefetch<T: ?Sized>(value: &T) {
    if (1..=PREFETCH_BYTES_MAX).contains(&size_of_val(value)) {
        let start = std::ptr::from_ref(value).cast::<u8>();
        // The count depends on the size alone, which the processor predicts better than the alignment.
        for line in 0..size_of_val(value).div_ceil(LINE_BYTES) {
            branches::prefetch_read_data::<_, 1>(start.wrapping_add(line * LINE_BYTES));
        }
        branches::prefetch_read_data::<_, 1>(start.wrapping_add(size_of_val(value) - 1));
    }
}

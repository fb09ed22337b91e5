//! Puts a large job's tables on huge pages. Virtual time visits their entries in no order, so on small pages nearly
//! every visit would miss the TLB.

const HUGE_PAGE_BYTES: usize = 2 << 20;

/// A table of `len` entries, or of fewer if `entries` ends first.
pub(super) fn table<T>(len: usize, entries: impl Iterator<Item = T>) -> Vec<T> {
    let mut table = Vec::with_capacity(len);
    advise(&mut table);
    table.extend(entries.take(len));
    table
}

/// As [`Vec::push`].
#[inline]
pub(super) fn push<T>(table: &mut Vec<T>, entry: T) {
    if table.len() == table.capacity() {
        grow(table);
    }
    table.push(entry);
}

#[cold]
fn grow<T>(table: &mut Vec<T>) {
    table.reserve(1);
    advise(table);
}

/// Asks Linux for huge pages behind whatever part of a large table has not been touched yet.
#[allow(unsafe_code)]
fn advise<T>(table: &mut Vec<T>) {
    let bytes = table.capacity() * size_of::<T>();
    if bytes >= 2 * HUGE_PAGE_BYTES {
        // Advice on only part of the allocator's mapping would split it, and it could then grow only by copying.
        let start = table.as_mut_ptr().addr();
        // SAFETY: `sysconf` takes no pointer. This advice changes neither the contents of memory nor the rights to it,
        // and a kernel that refuses it only leaves the table slower.
        unsafe {
            let before = start % libc::sysconf(libc::_SC_PAGESIZE) as usize;
            libc::madvise(
                table.as_mut_ptr().wrapping_byte_sub(before).cast(),
                before + bytes,
                libc::MADV_HUGEPAGE,
            );
        }
    }
}

//! Watches the memory behind cached registrations, so that none is used after its pages have changed.
//!
//! Only private anonymous memory is watched, because only there does the kernel report every change. A watch
//! covers whole mappings: watching a part would split a mapping, and the program's own `mremap` of it would fail.

mod maps;
#[cfg(test)]
mod tests;
mod userfault;

use maps::{Backing, Mapping};
use rendez_protocols::link::Key;
use rendez_protocols::profile::Distance;
use std::cell::OnceCell;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use userfault::{Cause, Change, Userfault};

/// The pages that are watched for one registration.
#[derive(Debug)]
struct Watch {
    via: Distance,
    key: Key,
    pages: Range<u64>,
    state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// The pages were anonymous just before the watch began. Another thread may have replaced some in between.
    New,
    /// The pages have since been seen to be one anonymous mapping, so buffers among them need no system call.
    Confirmed,
    /// Some of the pages have been unmapped, moved or discarded.
    Changed,
}

/// One rank's watches.
#[derive(Debug)]
pub(crate) struct Watches {
    /// Started when it is first needed, if the system allows it.
    userfault: OnceCell<Option<&'static Userfault>>,
    /// The userfaultfd's flag, or one that is never set. Every MPI call reads it.
    has_changes: &'static AtomicBool,
    watches: Vec<Watch>,
}

impl Default for Watches {
    fn default() -> Watches {
        static NEVER: AtomicBool = AtomicBool::new(false);
        Watches { userfault: OnceCell::new(), has_changes: &NEVER, watches: Vec::new() }
    }
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

fn contains(outer: &Range<u64>, inner: &Range<u64>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

/// The mappings that hold a buffer, if they are all private and anonymous.
fn anonymous_mappings(buffer: &Range<u64>) -> Option<Vec<Mapping>> {
    maps::overlapping(buffer).ok().filter(|all| all.iter().all(|mapping| mapping.backing != Backing::Shared))
}

/// Whether a buffer is in private anonymous memory, and not in a file or in shared memory.
pub(super) fn is_anonymous(buffer: &Range<u64>) -> bool {
    anonymous_mappings(buffer).is_some()
}

impl Watches {
    /// Has every change to a registered buffer reported, until [`Watches::remove`]. False if that cannot be done.
    pub fn add(&mut self, via: Distance, key: Key, buffer: Range<u64>) -> bool {
        let covers = |watch: &&Watch| watch.state == State::Confirmed && contains(&watch.pages, &buffer);
        let watch = match self.watches.iter().find(covers) {
            Some(other) => Some(Watch { via, key, pages: other.pages.clone(), state: State::Confirmed }),
            None => self.watch_mappings(&buffer).map(|pages| Watch { via, key, pages, state: State::New }),
        };
        watch.map(|watch| self.watches.push(watch)).is_some()
    }

    /// Watches the mappings that hold a buffer, and returns their pages.
    fn watch_mappings(&mut self, buffer: &Range<u64>) -> Option<Range<u64>> {
        let userfault = (*self.userfault.get_or_init(Userfault::start))?;
        self.has_changes = &userfault.has_changes;
        let mappings = anonymous_mappings(buffer)?;
        for watch in self.watches.iter_mut().filter(|watch| watch.state == State::New) {
            if mappings.iter().any(|mapping| contains(&mapping.addresses, &watch.pages)) {
                watch.state = State::Confirmed;
            }
        }
        let (first, last) = (mappings.first()?, mappings.last()?);
        // `brk` does not extend a watched mapping but adds another, so the top of the heap is left unwatched.
        let end = match last.backing {
            Backing::Heap => buffer.end.next_multiple_of(rustix::param::page_size() as u64),
            _ => last.addresses.end,
        };
        let pages = first.addresses.start..end;
        userfault.watch(&pages).ok().map(|()| pages)
    }

    /// Ends a registration's watch, if it has one.
    pub fn remove(&mut self, via: Distance, key: Key) {
        if let Some(position) = self.watches.iter().position(|watch| (watch.via, watch.key) == (via, key)) {
            let pages = self.watches.swap_remove(position).pages;
            self.release(&pages);
        }
    }

    /// Stops watching the mappings that overlap these pages, except those that a registration still needs.
    /// The mappings are read anew, because `mremap` grows one without an event.
    fn release(&self, pages: &Range<u64>) {
        let Some(Some(userfault)) = self.userfault.get() else { return };
        if pages.is_empty() || self.watches.iter().any(|watch| contains(&watch.pages, pages)) {
            return;
        }
        for Mapping { addresses, backing } in maps::overlapping(pages).unwrap_or_default() {
            if backing != Backing::Shared
                && !self.watches.iter().any(|watch| overlap(&watch.pages, &addresses))
            {
                userfault.unwatch(&addresses);
            }
        }
    }

    /// Waits until the unmappings that other threads have begun are reported. The memory that the program
    /// hands over may already lie at their addresses.
    pub fn await_unmappings(&self) {
        while self.userfault.get().copied().flatten().is_some_and(Userfault::is_changing) {
            std::thread::yield_now();
        }
    }

    /// Whether [`Watches::take_changed`] has anything to return.
    #[inline(always)]
    pub fn has_changes(&self) -> bool {
        self.has_changes.load(Ordering::Acquire)
    }

    /// The watched addresses whose pages have changed since the last call, and perhaps more.
    pub fn take_changed(&mut self) -> Vec<Range<u64>> {
        let changes = self.userfault.get().copied().flatten().map(Userfault::take).unwrap_or_default();
        for Change { addresses, cause } in &changes {
            for watch in self.watches.iter_mut().filter(|watch| overlap(&watch.pages, addresses)) {
                watch.state = State::Changed;
                if *cause == Cause::Unmapped && contains(addresses, &watch.pages) {
                    watch.pages = 0..0;
                }
            }
        }
        for Change { addresses, cause } in &changes {
            if let Cause::Moved { to } = *cause {
                self.release(&(to..to + (addresses.end - addresses.start)));
            }
        }
        changes.into_iter().map(|change| change.addresses).collect()
    }
}

impl Drop for Watches {
    fn drop(&mut self) {
        while let Some(watch) = self.watches.pop() {
            self.release(&watch.pages);
        }
    }
}

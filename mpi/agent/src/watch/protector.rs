//! Closes the protected pages while the program runs, and opens them for MPI, for the kernel and for single steps.
//!
//! Only the main thread uses the protector, and it takes no lock, so a fault can be got past wherever it happens. The
//! pages must not be opened or closed from the program's stack, which may be among them.

use super::processor;
use crate::snapshot;
use libc::ucontext_t;
use rendez_control::agent::Access;
use rustix::mm::{MprotectFlags, mprotect};
use std::cell::{Cell, RefCell};
use std::ops::Range;

/// Pages to close with `mprotect`, on a processor that has no protection keys.
pub(super) struct Closure {
    pub pages: Range<usize>,
    /// What their operations do with them.
    pub access: Access,
    /// Their protection when they are open.
    pub protection: MprotectFlags,
}

pub(super) struct Protector {
    /// The bits of the key register that belong to the watch's keys.
    key_bits: u32,
    /// Those of them that are set while the pages are closed.
    denied: Cell<u32>,
    closures: RefCell<Vec<Closure>>,
    /// Whether the closures are in force.
    pages_are_closed: Cell<bool>,
    /// Whether the pages are closed, or open only for a single step.
    pub is_active: Cell<bool>,
}

/// Each key has two bits in the key register.
const DENIES_ACCESS: u32 = 1;
const DENIES_WRITES: u32 = 2;

impl Protector {
    pub fn new(keys: &[u32]) -> Protector {
        let key_bits = keys.iter().map(|key| (DENIES_ACCESS | DENIES_WRITES) << (2 * key)).sum();
        let (denied, closures, pages_are_closed, is_active) = Default::default();
        Protector { key_bits, denied, closures, pages_are_closed, is_active }
    }

    pub fn plan_keys(&self, keys: impl Iterator<Item = (u32, Access)>) {
        let bits =
            |access| if access == Access::Write { DENIES_ACCESS | DENIES_WRITES } else { DENIES_WRITES };
        self.denied.set(keys.map(|(key, access)| bits(access) << (2 * key)).sum());
    }

    pub fn plan_pages(&self, closures: impl Iterator<Item = Closure>) {
        let mut planned = self.closures.borrow_mut();
        planned.clear();
        for next in closures {
            match planned.last_mut() {
                Some(last)
                    if (last.pages.end, last.access, last.protection)
                        == (next.pages.start, next.access, next.protection) =>
                {
                    last.pages.end = next.pages.end;
                }
                _ => planned.push(next),
            }
        }
    }

    /// What closing and opening the pages costs, in steps.
    pub fn steps(&self) -> u64 {
        self.closures.borrow().len() as u64
    }

    /// Whether the plan closes anything.
    pub fn is_needed(&self) -> bool {
        self.denied.get() != 0 || self.steps() != 0
    }

    pub fn has_closed(&self, address: usize) -> bool {
        self.pages_are_closed.get()
            && self.closures.borrow().iter().any(|closure| closure.pages.contains(&address))
    }

    /// Whether a signal has interrupted code for which the pages are closed. That is not so of a signal handler, which
    /// the kernel starts with its own rights, and those never include [`DENIES_WRITES`].
    pub fn is_closed_in(&self, context: &mut ucontext_t) -> bool {
        let has_our_rights = |context| *processor::rights_in(context) & self.key_bits & 0xaaaa_aaaa != 0;
        self.is_active.get() && (self.key_bits == 0 || has_our_rights(context))
    }

    /// Opens the pages for the code that a signal has interrupted, or else for the caller.
    pub fn open(&self, context: Option<&mut ucontext_t>) {
        self.set_rights(context, 0);
        snapshot::trap_for_watch(false);
        if self.pages_are_closed.replace(false) {
            self.set_protections(|closure| closure.protection);
        }
    }

    /// The opposite of [`Protector::open`]. A system call would fail on closed pages, so all are trapped.
    pub fn close(&self, context: Option<&mut ucontext_t>) {
        snapshot::trap_for_watch(false);
        if self.steps() != 0 && !self.pages_are_closed.replace(true) {
            for closure in self.closures.borrow().iter() {
                snapshot::will_change(closure.pages.clone());
            }
            self.set_protections(|closure| match closure.access {
                Access::Read => closure.protection - MprotectFlags::WRITE,
                Access::Write => MprotectFlags::empty(),
            });
        }
        snapshot::trap_for_watch(self.is_needed());
        self.set_rights(context, self.denied.get());
    }

    fn set_rights(&self, context: Option<&mut ucontext_t>, denied: u32) {
        match context {
            _ if self.key_bits == 0 => {}
            Some(context) => {
                let rights = processor::rights_in(context);
                *rights = *rights & !self.key_bits | denied;
            }
            None => processor::set_rights(processor::rights() & !self.key_bits | denied),
        }
    }

    fn set_protections(&self, protection: impl Fn(&Closure) -> MprotectFlags) {
        for closure @ Closure { pages, .. } in self.closures.borrow().iter() {
            // SAFETY: An access that this denies is trapped, and then made. It fails on pages that have been unmapped.
            _ = snapshot::untrapped(|| unsafe {
                mprotect(pages.start as *mut _, pages.len(), protection(closure))
            });
        }
    }
}

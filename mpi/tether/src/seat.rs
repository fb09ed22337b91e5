//! Keeps the checker and a rank on one processor while they take turns.
//!
//! They never run at once, and waking another processor takes longer than most turns do.
#![allow(unsafe_code)]

use libc::cpu_set_t;

/// The processors on which a thread may run.
#[derive(Clone, Copy)]
pub(crate) struct Processors(cpu_set_t);

impl Processors {
    /// The calling thread's, unless the machine has more than a set can hold.
    pub fn own() -> Option<Processors> {
        // SAFETY: All zeroes is an empty set, which the call fills in.
        unsafe {
            let mut set = std::mem::zeroed();
            (libc::sched_getaffinity(0, size_of_val(&set), &mut set) == 0).then_some(Processors(set))
        }
    }

    pub fn only(processor: u16) -> Processors {
        // SAFETY: All zeroes is an empty set, and the index is checked.
        unsafe {
            let mut set = std::mem::zeroed();
            libc::CPU_SET(processor.into(), &mut set);
            Processors(set)
        }
    }

    /// Confines the calling thread to these. A refusal costs only time.
    pub fn enter(&self) {
        // SAFETY: The set is read during the call.
        unsafe { libc::sched_setaffinity(0, size_of_val(&self.0), &self.0) };
    }
}

/// Holds the calling thread on its present processor, until it is dropped.
pub struct Seat {
    /// The processor's number.
    pub processor: u16,
    before: Processors,
}

impl Seat {
    /// `None` if the system does not say where the thread is.
    pub fn take() -> Option<Seat> {
        // SAFETY: It takes no argument.
        let (before, processor) = (Processors::own()?, u16::try_from(unsafe { libc::sched_getcpu() }).ok()?);
        Processors::only(processor).enter();
        Some(Seat { processor, before })
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.before.enter();
    }
}

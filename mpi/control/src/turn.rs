//! Passes the turn between a rank and the checker.
//!
//! Sleeping on a socket and being woken costs far more than most turns. So a side that waits first yields the processor a
//! few times, and the other side writes to the socket only if it has gone to sleep.

use rustix::net::SendFlags;
use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU8, AtomicU32};

const NOT_GIVEN: u8 = 0;
const GIVEN: u8 = 1;
const WAITER_SLEEPS: u8 = 2;

/// Among other busy processes, so many yields cost about as much as a sleep and a wake-up.
const YIELDS_MAX: u32 = 12;

/// After so many waits in a row that yielding did not end, only one wait in so many begins by yielding.
const FAILURES_MAX: u32 = 4;
const RETRY_EVERY: u32 = 16;

/// A signal in shared memory from one process to another. It is valid as zeroes.
#[repr(C)]
pub struct TurnSignal {
    state: AtomicU8,
    /// How many waits in a row have ended in sleep. Only the waiter uses it.
    sleeps: AtomicU32,
}

impl TurnSignal {
    /// Gives the waiter its turn. One that has gone is ignored.
    pub fn give(&self, socket: BorrowedFd<'_>) {
        if self.state.swap(GIVEN, AcqRel) == WAITER_SLEEPS {
            _ = rustix::io::retry_on_intr(|| rustix::net::send(socket, &[0], SendFlags::NOSIGNAL));
        }
    }

    /// Takes the turn if it comes soon. If not, the waiter must read a byte from the socket and then call
    /// [`TurnSignal::try_take`], until that is true.
    pub fn take_soon(&self, may_yield: bool) -> bool {
        let sleeps = self.sleeps.load(Relaxed);
        let is_worth_it = may_yield && (sleeps < FAILURES_MAX || sleeps.is_multiple_of(RETRY_EVERY));
        let yields = if is_worth_it { YIELDS_MAX } else { 0 };
        for _ in 0..yields {
            if self.state.load(Relaxed) == GIVEN {
                break;
            }
            std::thread::yield_now();
        }
        let has_turn = self.try_take();
        self.sleeps.store(if has_turn { 0 } else { sleeps.wrapping_add(1) }, Relaxed);
        has_turn
    }

    /// Takes the turn if it has come, and otherwise asks for a byte on the socket when it does.
    pub fn try_take(&self) -> bool {
        let has_turn = self.state.compare_exchange(NOT_GIVEN, WAITER_SLEEPS, AcqRel, Acquire) == Err(GIVEN);
        if has_turn {
            self.state.store(NOT_GIVEN, Relaxed);
        }
        has_turn
    }
}

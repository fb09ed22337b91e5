//! The agent: a shared library that `rendez check` and `rendez sim` preload into each rank, its wrappers and its children.
//!
//! It makes a rank a function of its MPI calls' results, and lets the checker put the rank back into an earlier state.
//!
//! | module | its job |
//! |---|---|
//! | `heap` | The program's `malloc`, and the agent's own |
//! | `system` | Virtual clocks, process numbers and random numbers; signals and threads |
//! | `stacks` | Where the program is, and what its variables are |
//! | `watch` | Finds accesses to the buffers of pending operations |
//! | `snapshot` | Saves, compares and restores the rank's memory |
//! | `channel` | Talks with the checker |
//!
//! # Tracked and untracked memory
//!
//! A rank's state is all of its writable memory, the agent's statics included. Equal memory is one state, so none of it
//! may count or cache anything. The one exception is what the agent allocates, which is *untracked*: no snapshot
//! holds it, and it must not change what the program does.
//!
//! It exists only for x86-64. On other processors the library is empty, and is never loaded.
#![cfg(target_arch = "x86_64")]
#![allow(unsafe_code, reason = "it stands in for the C library, and works on a foreign program's memory")]

mod channel;
mod heap;
mod snapshot;
mod stacks;
mod system;
mod watch;

use rendez_control::agent::{Agent, BufferWatch, Clock, RankFinding, StackId, Stacks, TimeSpent};
use rendez_control::{Freedom, Launch, Observed, Query, Variant};
use rendez_model::Request;
use std::sync::LazyLock;

/// The rank's settings. Reading them allocates nothing, so it can be done before any constructor has run.
static LAUNCH: LazyLock<Launch> = LazyLock::new(|| {
    // SAFETY: The name ends with a zero, and so does any value.
    let text = unsafe {
        libc::getenv(Launch::VARIABLE.as_ptr()).as_ref().map(|text| std::ffi::CStr::from_ptr(text))
    };
    text.and_then(|text| Launch::from_text(text.to_str().ok()?)).unwrap_or_default()
});

/// Runs when the library is loaded.
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn load() {
        heap::load();
        system::load();
        stacks::load();
        watch::load();
    }
    load
};

/// How this run settles a freedom, which the rank has now observed.
fn variant(freedom: Freedom) -> Variant {
    channel::observe(freedom);
    LAUNCH.environment.variant(freedom)
}

/// Clears as much of the stack below the caller as an MPI call uses. What is left there would get into the padding of
/// later frames, and tell equal states apart.
#[inline(never)]
fn clear_stack() {
    const BYTES: usize = if cfg!(debug_assertions) { 24 << 10 } else { 6 << 10 };
    std::hint::black_box(&mut [0_u8; BYTES]);
}

struct Services;

#[unsafe(no_mangle)]
static RENDEZ_AGENT: &dyn Agent = &Services;

impl Agent for Services {
    fn launch(&self) -> Launch {
        *LAUNCH
    }

    fn enter(&self) {
        channel::join();
        stacks::forget_call();
        system::enter();
        watch::enter();
        if LAUNCH.measures_computing {
            channel::measure_computing(true);
        }
        clear_stack();
    }

    fn leave(&self) {
        stacks::forget_call();
        watch::leave();
        system::leave();
        clear_stack();
        if LAUNCH.measures_computing {
            channel::measure_computing(false);
        }
    }

    fn post(&self, query: &Query, at: StackId, payloads: &[&[u8]], withheld: &[Request]) {
        channel::post(query, at, payloads, withheld);
    }

    fn pause(&self) -> &'static [u8] {
        let resumption = system::scheduler::pause();
        clear_stack();
        resumption
    }

    fn is_full(&self) -> bool {
        channel::is_full()
    }

    fn schedules_threads(&self) -> bool {
        system::scheduler::is_active()
    }

    fn fails_threads_poll(&self) -> bool {
        channel::note(Observed::IDLE_THREADS);
        system::scheduler::persists(0)
    }

    fn require_scheduling(&self) {
        if !LAUNCH.schedules_threads {
            channel::note(Observed::NEEDS_SCHEDULING);
            channel::exit(1);
        } else if system::scheduler::is_active() && system::scheduler::current().is_none() {
            system::scheduler::give_up(
                "calls MPI from a thread that the C library has started, which cannot be scheduled",
            );
        }
    }

    fn time_since_pause(&self) -> TimeSpent {
        channel::time_since_pause()
    }

    fn variant(&self, freedom: Freedom) -> Variant {
        variant(freedom)
    }

    fn note(&self, observed: Observed) {
        channel::note(observed);
    }

    fn report(&self, finding: &RankFinding) {
        channel::report(finding);
    }

    fn clock(&self) -> &dyn Clock {
        &system::VirtualClock
    }

    fn buffers(&self) -> &dyn BufferWatch {
        &watch::Watch
    }

    fn stacks(&self) -> &dyn Stacks {
        &stacks::Unwinder
    }
}

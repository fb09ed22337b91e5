//! The rank's end of the tether.
//!
//! Two parties share the process. The *program*, which includes the MPI library, owns all of the memory that an
//! image covers. The *agent* talks to the checker while the program is paused. It has a stack and buffers of its
//! own, in one mapping that images leave out, and it allocates nothing.

mod agent;
mod image;
mod place;
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(not(target_arch = "x86_64"), path = "generic.rs")]
mod processor;

use crate::frame::{self, Header, Launch};
use crate::{Answer, Ask, Pause, Payloads, Place};
use agent::Agent;
use rendez_model::StopKind;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

/// What the program has slept since its last pause.
static SLEPT_NS: AtomicU64 = AtomicU64::new(0);

/// The clock of a run that has no virtual time, and its reading at the last pause.
static CLOCK_NS: AtomicU64 = AtomicU64::new(0);
static CLOCK_AT_PAUSE_NS: AtomicU64 = AtomicU64::new(0);

/// How many more polls fail without a pause.
static FAILING: AtomicU32 = AtomicU32::new(0);

/// How far that clock moves each time that any clock is read.
const TICK_NS: u64 = 1000;

const CRASHES: [i32; 5] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGABRT];

unsafe extern "C" {
    static stdout: *mut libc::FILE;
}

/// A quick hash of some bytes, which goes on from an earlier one.
pub fn hash(bytes: &[u8], seed: u64) -> u64 {
    xxhash_rust::xxh3::xxh3_64_with_seed(bytes, seed)
}

/// What the checker has told this process, if it started it.
pub fn launch() -> Option<Launch> {
    Launch::from_text(&std::env::var(frame::VARIABLE).ok()?)
}

/// Puts this process under the checker, if the checker started it. It may return in a fork.
///
/// Like the rest of this module, it is for one thread at a time.
pub fn join() -> Option<Launch> {
    if let Some(agent) = Agent::get() {
        return Some(agent.launch);
    }
    let launch = launch()?;
    // SAFETY: These calls take plain values and the C library's own stream.
    unsafe {
        // Output that waited in a buffer would be lost with a failing run, and would tell equal states apart.
        libc::fflush(std::ptr::null_mut());
        libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IONBF, 0);
        // An image can follow a heap that grows, but not a new mapping.
        libc::mallopt(libc::M_MMAP_THRESHOLD, image::MEMORY_MAX as i32);
        libc::mallopt(libc::M_TRIM_THRESHOLD, i32::MAX);
        libc::mallopt(libc::M_TOP_PAD, 0);
        libc::fcntl(launch.socket, libc::F_SETFD, libc::FD_CLOEXEC);
    }
    // The unwinder sets itself up on its first use.
    place::of_caller("");
    Agent::install(launch);
    if !launch.debugged {
        CRASHES.into_iter().for_each(catch_crash);
        processor::expose_clocks();
    }
    ask(&Ask::Begin, "MPI_Init", &[]);
    Some(launch)
}

/// Pauses until the checker answers. The payloads of the answer last until the next call.
///
/// Panics unless the process has [joined](join).
pub fn ask<'a>(ask: &Ask, function: &str, payloads: &[&[u8]]) -> (Answer, Vec<&'a [u8]>) {
    let failing = FAILING.load(Relaxed);
    let answer = match failing.checked_sub(1).filter(|_| ask.is_poll()) {
        Some(more) => (Answer::NothingFor(more), Vec::new()),
        None => postcard::from_bytes(pause(ask, place::of_caller(function), payloads))
            .expect("the checker is of the same build"),
    };
    let (more, answer) = match answer {
        (Answer::NothingFor(more), none) => (more, (Answer::Nothing, none)),
        other => (0, other),
    };
    FAILING.store(more, Relaxed);
    answer
}

/// Tells the checker why the rank cannot go on.
pub fn stop(kind: StopKind, function: &str, message: String) -> ! {
    ask(&Ask::Stop(kind, message), function, &[]);
    unreachable!("the checker does not answer a stop")
}

/// Reads the rank's virtual clock.
pub fn clock_ns() -> u64 {
    if Agent::get().is_some_and(|agent| agent.launch.timed)
        && let (Answer::Time(now), _) = ask(&Ask::Clock, "MPI_Wtime", &[])
    {
        return now;
    }
    tick() + SLEPT_NS.load(Relaxed)
}

/// Moves the clock on, and reads it. So no loop that watches the time comes back to the same state.
fn tick() -> u64 {
    CLOCK_NS.fetch_add(TICK_NS, Relaxed) + TICK_NS
}

/// Allocates nothing, so that a signal handler may call it.
fn pause<'a>(ask: &Ask, place: Place<'_>, payloads: &[&[u8]]) -> &'a [u8] {
    const JOINED: &str = "only a rank that has joined pauses";
    let (slept_ns, clock) = (SLEPT_NS.swap(0, Relaxed), CLOCK_NS.load(Relaxed));
    // A clock that nobody reads stands still, so that a loop that sleeps can come back to the same state.
    let now = if clock == 0 { 0 } else { clock.saturating_add(slept_ns) };
    CLOCK_NS.store(now, Relaxed);
    let timed = CLOCK_AT_PAUSE_NS.swap(now, Relaxed) != clock;
    let agent = Agent::get().expect(JOINED);
    let message = &mut agent.outbox[Header::BYTES..][..frame::BYTES_MAX];
    let Ok(written) =
        postcard::to_slice(&Pause { ask, place, payloads: Payloads(payloads), slept_ns, timed }, message)
    else {
        stop(StopKind::Incomplete, place.function, "sends over 2 GiB in one call".into())
    };
    agent.pending = agent::Pending { len: written.len(), last: ask.is_last(), poll: ask.is_poll() };
    if agent.launch.debugged {
        // A debugger can follow the stack only if it is the program's own.
        agent::serve(0);
    } else {
        processor::on_agent_stack();
    }
    let inbox = &Agent::get().expect(JOINED).inbox;
    Header::read(inbox).split(inbox).0
}

/// Has a crash reported with its place, unless the program handles the signal itself.
fn catch_crash(signal: i32) {
    extern "C" fn crashed(signal: i32) {
        let agent = Agent::get().expect("the handler is set after the agent");
        agent.touch();
        if !agent.is_worker() {
            // SAFETY: The handler has been reset, so this ends a process that the program forked.
            unsafe { libc::raise(signal) };
        }
        pause(&Ask::Crash(signal), place::of_caller(""), &[]);
    }
    // SAFETY: All zeroes is a valid `sigaction`, and the handler has the type that its flags imply.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        if action.sa_sigaction == libc::SIG_DFL {
            action.sa_sigaction = crashed as extern "C" fn(i32) as usize;
            action.sa_flags = libc::SA_ONSTACK | libc::SA_NODEFER | libc::SA_RESETHAND;
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}

//! The rank's end of the connection to the checker.
//!
//! Two parties share the process. The *program*, which includes the MPI library, owns all of the memory that an
//! image covers. The *agent* talks to the checker while the program is paused. It has a stack and buffers of its
//! own, in one mapping that images leave out, and it allocates nothing.

mod agent;
mod call_site;
mod image;
mod lock;
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(not(target_arch = "x86_64"), path = "generic.rs")]
mod processor;

use crate::frame::{self, Header, Launch};
use crate::{Answer, CallSite, Pause, Payloads, Query};
use agent::{Agent, Channel};
use lock::Guard;
use rendez_model::StopKind;
use rendez_model::finding::StopReason;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

/// The address space that a rank reserves for its agent, over what its program needs. Little of it is touched.
pub const RESERVED_BYTES: u64 = size_of::<Agent>() as u64;

/// What the program has slept since its last pause.
static SLEPT_NS: AtomicU64 = AtomicU64::new(0);

/// The clock of a run that has no virtual time, and its reading at the last pause.
static CLOCK_NS: AtomicU64 = AtomicU64::new(0);
static CLOCK_AT_PAUSE_NS: AtomicU64 = AtomicU64::new(0);

/// How many more polls fail without a pause.
static FAILING: AtomicU32 = AtomicU32::new(0);

/// How far that clock moves each time that any clock is read.
const TICK_NS: u64 = 1000;

const JOINED: &str = "only a rank that has joined pauses";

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
    call_site::of_caller("");
    Agent::install(launch);
    if !launch.debugged {
        CRASHES.into_iter().for_each(catch_crash);
        processor::expose_clocks();
    }
    query(&Query::Begin, "MPI_Init", &[]);
    Some(launch)
}

/// Whether this process is under the checker.
pub fn has_joined() -> bool {
    Agent::get().is_some()
}

/// The checker's answer, in the agent's buffer. It must be dropped before the next [`query`].
pub struct Response(Option<Guard<'static, Channel>>);

impl Response {
    /// The answer and its payloads.
    pub fn read(&self) -> (Answer, Vec<&[u8]>) {
        let Some(channel) = &self.0 else { return (Answer::Nothing, Vec::new()) };
        let (message, _) = Header::read(&channel.inbox).split(&channel.inbox);
        postcard::from_bytes(message).expect("the checker is of the same build")
    }
}

/// Pauses until the checker answers.
///
/// Panics unless the process has [joined](join), or if this thread still has a [`Response`].
pub fn query(query: &Query, function: &str, payloads: &[&[u8]]) -> Response {
    if query.is_poll() && FAILING.load(Relaxed) > 0 {
        FAILING.fetch_sub(1, Relaxed);
        return Response(None);
    }
    let call_site = call_site::of_caller(function);
    let mut channel = Agent::get().expect(JOINED).channel.lock();
    pause(&mut channel, query, call_site, payloads);
    let response = Response(Some(channel));
    let answer = query.is_poll().then(|| response.read().0);
    let failing = if let Some(Answer::NothingFor(more)) = answer { Some(more) } else { None };
    FAILING.store(failing.unwrap_or(0), Relaxed);
    if failing.is_some() { Response(None) } else { response }
}

/// Tells the checker why the rank cannot go on.
pub fn stop(kind: StopKind, function: &str, reason: StopReason) -> ! {
    pause_for_ever(&Query::Stop(kind, reason), call_site::of_caller(function))
}

/// Reads the rank's virtual clock.
pub fn clock_ns() -> u64 {
    if Agent::get().is_some_and(|agent| agent.launch.timed)
        && let (Answer::Time(now), _) = query(&Query::Clock, "MPI_Wtime", &[]).read()
    {
        return now;
    }
    tick() + SLEPT_NS.load(Relaxed)
}

/// Moves the clock on, and reads it. So no loop that watches the time comes back to the same state.
fn tick() -> u64 {
    CLOCK_NS.fetch_add(TICK_NS, Relaxed) + TICK_NS
}

/// Makes a query that has no answer, whatever the thread was doing. The worker then ends, or becomes an earlier
/// state by taking an image.
fn pause_for_ever(query: &Query, call_site: CallSite<'_>) -> ! {
    // SAFETY: This function does not return, and what it calls aborts where it would unwind.
    let mut channel = unsafe { Agent::get().expect(JOINED).channel.take_over() };
    pause(&mut channel, query, call_site, &[]);
    std::process::abort()
}

/// Sends a query, and leaves the answer in the inbox. It allocates nothing, so that a signal handler may call it.
fn pause(channel: &mut Channel, query: &Query, call_site: CallSite<'_>, payloads: &[&[u8]]) {
    let (slept_ns, clock) = (SLEPT_NS.swap(0, Relaxed), CLOCK_NS.load(Relaxed));
    // A clock that nobody reads stands still, so that a loop that sleeps can come back to the same state.
    let now = if clock == 0 { 0 } else { clock.saturating_add(slept_ns) };
    CLOCK_NS.store(now, Relaxed);
    let timed = CLOCK_AT_PAUSE_NS.swap(now, Relaxed) != clock;
    let agent = Agent::get().expect(JOINED);
    let message = &mut channel.outbox[Header::BYTES..][..frame::BYTES_MAX];
    let Ok(written) = postcard::to_slice(
        &Pause { query, call_site, payloads: Payloads(payloads), slept_ns, timed },
        message,
    ) else {
        stop(StopKind::Incomplete, call_site.function, "sends over 2 GiB in one call".to_owned().into())
    };
    channel.pending = agent::Pending { len: written.len(), last: query.is_last(), poll: query.is_poll() };
    if agent.launch.debugged {
        // A debugger can follow the stack only if it is the program's own.
        agent::serve(0, channel);
    } else {
        processor::on_agent_stack(channel);
    }
}

/// Has a crash reported with its call site, unless the program handles the signal itself.
fn catch_crash(signal: i32) {
    extern "C" fn crashed(signal: i32) {
        let agent = Agent::get().expect("the handler is set after the agent");
        agent.note_side_effect();
        if !agent.is_worker() {
            // SAFETY: The handler has been reset, so this ends a process that the program forked.
            unsafe { libc::raise(signal) };
        }
        pause_for_ever(&Query::Crash(signal), call_site::of_caller(""))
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

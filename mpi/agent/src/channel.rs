//! Talks with the checker. All of this may be called from a signal handler, and from any thread.
//!
//! The rank is the process that first calls MPI. Its wrappers and children have the agent too, but no channel.

use crate::{LAUNCH, snapshot, stacks, system};
use rendez_control::agent::{CallStack, RankFinding, StackId, TimeSpent};
use rendez_control::{
    Action, Answer, Capture, Command, Freedom, Item, Mailbox, Observed, Payloads, Query, Resumption,
    ThreadTurn, Unprotected,
};
use rendez_model::{Request, StopKind};
use rustix::io::retry_on_intr;
use rustix::net::RecvFlags;
use rustix::process::PTracer;
use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};
use std::time::Duration;

/// A rank that needs no answer pauses all the same after so many queries or bytes.
const BATCH_QUERIES_MAX: u32 = 256;
const BATCH_BYTES_MAX: u64 = 4 << 20;

/// The time that a reading of the processor time takes is the least of so many.
const READINGS_TIMED: usize = 32;

type Record<'a> = Item<&'a Query, Payloads<'a, &'a [u8]>>;

/// Null until the process has joined, and again in a process that the program forks.
static CHANNEL: AtomicPtr<Shared> = AtomicPtr::new(std::ptr::null_mut());

/// What the process observed before it joined.
static OBSERVED_EARLY: AtomicU32 = AtomicU32::new(0);

/// The channel, in untracked memory.
struct Shared {
    /// The thread that is using `channel`, or 0.
    holder: AtomicUsize,
    /// The thread that joined.
    main_thread: usize,
    /// A second mapping of the mailbox, for what needs no lock.
    observations: Mailbox,
    slept_ns: AtomicU64,
    channel: std::cell::UnsafeCell<Channel>,
}

/// What an exchange with the checker uses.
pub(crate) struct Channel {
    mailbox: Mailbox,
    /// What has been posted since the last pause.
    queries: u32,
    payload_bytes: u64,
    /// The least [`Capture`] under which the last query comes with a snapshot; `Never` if it never does.
    captured_from: Capture,
    capture: Capture,
    next_epoch: u64,
    /// Where the resumption starts in the command.
    resumption_start: usize,
    resumed_at: Option<TimeSpent>,
    /// The processor time when the program last left MPI, and what it has spent outside since its last query.
    left_at: Option<Duration>,
    computed: Duration,
    time_of_reading: Option<Duration>,
}

pub(crate) fn this_thread() -> usize {
    // SAFETY: It takes no argument.
    unsafe { libc::pthread_self() as usize }
}

fn shared() -> Option<&'static Shared> {
    // SAFETY: The Acquire pairs with the Release in `join`, and the value is never freed.
    unsafe { CHANNEL.load(Acquire).as_ref() }
}

/// Runs `work` with the channel to itself, if the process has joined.
fn with_channel<T>(work: impl FnOnce(&mut Channel) -> T) -> Option<T> {
    let (shared, thread) = (shared()?, this_thread());
    // Only a fatal signal finds the channel held by its own thread, and the code that it interrupted never goes on.
    while shared.holder.compare_exchange(0, thread, Acquire, Relaxed).is_err_and(|holder| holder != thread) {
        std::hint::spin_loop();
    }
    // SAFETY: This thread holds it.
    let result = work(unsafe { &mut *shared.channel.get() });
    shared.holder.store(0, Release);
    Some(result)
}

fn socket() -> BorrowedFd<'static> {
    // SAFETY: The checker opened it for this process, which never closes it.
    unsafe { BorrowedFd::borrow_raw(Mailbox::SOCKET) }
}

/// Makes this process the rank, unless it is already.
pub(crate) fn join() {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    extern "C" fn forked() {
        CHANNEL.store(std::ptr::null_mut(), Relaxed);
    }
    if shared().is_some() {
        return;
    }
    // SAFETY: The descriptor is only mapped, which fails if it is not open.
    let memory = unsafe { BorrowedFd::borrow_raw(Mailbox::MEMORY) };
    let (Ok(mailbox), Ok(observations)) = (Mailbox::map(memory), Mailbox::map(memory)) else {
        eprintln!(
            "rendez: only one process of a rank may call MPI, and it must inherit descriptors 1000 and 1001"
        );
        exit(1)
    };
    // SAFETY: These calls take plain values and the C library's own stream.
    unsafe {
        // Output that waited in a buffer would be lost with a failing run, and would tell equal states apart.
        libc::fflush(stdout);
        libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IONBF, 0);
        libc::fcntl(Mailbox::SOCKET, libc::F_SETFD, libc::FD_CLOEXEC);
        libc::close(Mailbox::MEMORY);
        libc::pthread_atfork(None, None, Some(forked));
    }
    observations.observe(Observed::from_bits_retain(OBSERVED_EARLY.load(Relaxed)));
    snapshot::install([mailbox.addresses(), observations.addresses()]);
    let mut channel = Channel {
        mailbox,
        queries: 0,
        payload_bytes: 0,
        captured_from: Capture::Never,
        capture: Capture::Never,
        next_epoch: 0,
        resumption_start: 0,
        resumed_at: None,
        left_at: None,
        computed: Duration::ZERO,
        time_of_reading: None,
    };
    let process = rustix::process::getpid().as_raw_nonzero().get() as u32;
    channel.append(&Item::Joined(process));
    let (holder, slept_ns, channel) = (0.into(), 0.into(), channel.into());
    let shared = Shared { holder, main_thread: this_thread(), observations, slept_ns, channel };
    CHANNEL.store(Box::into_raw(Box::new(shared)), Release);
    if LAUNCH.debugged {
        // A debugger may attach from anywhere in the same account. The checker announces the process at this pause.
        _ = rustix::process::set_ptracer(PTracer::Any);
        post(&Query::Flush, StackId::default(), &[], &[]);
        pause();
        while !is_traced() {
            _ = rustix::thread::nanosleep(&rustix::thread::Timespec { tv_sec: 0, tv_nsec: 50_000_000 });
        }
    }
}

fn is_traced() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.lines().filter_map(|line| line.strip_prefix("TracerPid:")).any(|tracer| tracer.trim() != "0")
}

pub(crate) fn exit(status: i32) -> ! {
    // SAFETY: It takes no pointer.
    snapshot::untrapped(|| unsafe { libc::_exit(status) })
}

impl Channel {
    fn append(&mut self, record: &Record<'_>) {
        if !self.mailbox.append(record) {
            self.post(
                &Query::Stop(StopKind::Incomplete, "sends over 2 GiB in one call".to_owned().into()),
                StackId::default(),
                &[],
                &[],
            );
            snapshot::on_agent_stack(self);
        }
    }

    fn post(&mut self, query: &Query, at: StackId, payloads: &[&[u8]], withheld: &[Request]) {
        self.queries += 1;
        self.payload_bytes += payloads.iter().map(|bytes| bytes.len() as u64).sum::<u64>();
        self.captured_from = match query {
            Query::LocalChoice { .. } => Capture::AtLocalChoice,
            _ if query.is_last() => Capture::Never,
            _ => Capture::Always,
        };
        let slept_ns = shared().filter(|_| LAUNCH.timed).map_or(0, |shared| shared.slept_ns.swap(0, Relaxed));
        let computed_ns = std::mem::take(&mut self.computed).as_nanos() as u64;
        let (payloads, withheld) = (Payloads(payloads), withheld.into());
        self.append(&Item::Query { query, at, payloads, withheld, slept_ns, computed_ns });
    }

    /// False if the checker has gone.
    fn await_turn(&self) -> bool {
        let signal = self.mailbox.ranks_turn();
        let mut has_turn = signal.take_soon(self.mailbox.may_yield());
        while !has_turn {
            let received = retry_on_intr(|| rustix::net::recv(socket(), &mut [0], RecvFlags::empty()));
            if !matches!(received, Ok((1, _))) {
                return false;
            }
            has_turn = signal.try_take();
        }
        true
    }

    /// Ends the rank's turn with this record, and waits for the checker's command.
    fn exchange(&mut self, last: &Record<'_>) -> Command {
        self.append(last);
        self.mailbox.checkers_turn().give(socket());
        if !self.await_turn() {
            if LAUNCH.debugged && is_traced() {
                // SAFETY: It takes no pointer.
                unsafe { libc::raise(libc::SIGTRAP) };
            }
            exit(0);
        }
        let bytes = self.mailbox.command();
        let (command, rest) =
            postcard::take_from_bytes::<Command>(bytes).expect("the checker is of the same build");
        self.resumption_start = bytes.len() - rest.len();
        (self.capture, self.next_epoch) = (command.capture, command.next_epoch);
        command
    }

    /// Pauses the program, whose stack pointer this is, and returns the one to go on with. `ended` is the status of the
    /// process that this one was the backup of.
    pub fn serve(&mut self, stack: usize, mut ended: Option<i32>) -> usize {
        let mut captures = match self.captured_from {
            Capture::Never => false,
            least => self.capture == least || self.capture == Capture::Always,
        };
        loop {
            let last = match ended.take() {
                Some(status) => Item::Ended(status),
                None => Item::Paused(snapshot::describe(captures.then_some((stack, self.next_epoch)))),
            };
            let command = self.exchange(&last);
            snapshot::release(&command.release);
            match command.action {
                Action::Capture => captures = true,
                Action::Quit => exit(0),
                Action::Resume(from) => {
                    (self.queries, self.payload_bytes, self.resumed_at) = (0, 0, None);
                    return snapshot::resume(from, &command).unwrap_or(stack);
                }
            }
        }
    }
}

/// See [`rendez_control::agent::Agent::post`].
pub(crate) fn post(query: &Query, at: StackId, payloads: &[&[u8]], withheld: &[Request]) {
    if system::scheduler::is_active()
        && let Some(turn) = system::scheduler::end_turn_at_query()
    {
        post_turn(turn);
    }
    // The address of an untracked allocation, left on the program's stack, would tell equal states apart.
    if with_channel(|channel| stacks::untracked(|| channel.post(query, at, payloads, withheld))).is_none() {
        eprintln!("rendez: a process that a rank has forked may not call MPI");
        exit(1);
    }
}

#[inline(never)]
fn post_turn(turn: ThreadTurn) {
    observe(Freedom::ThreadOrder);
    if turn.ready.iter().any(|ready| ready.sleep_ns.is_some()) {
        note(Observed::IDLE_THREADS);
    }
    with_channel(|channel| channel.append(&Item::Turn(turn)));
}

/// Tells the checker of a thread's turn that has ended in no query.
pub(crate) fn post_switch(turn: ThreadTurn) {
    post_turn(turn);
    with_channel(|channel| channel.post(&Query::Switch, StackId::default(), &[], &[]));
}

/// Whether this thread is in an exchange with the checker.
pub(crate) fn is_held_by_this_thread() -> bool {
    shared().is_some_and(|shared| shared.holder.load(Relaxed) == this_thread())
}

/// Whether this process is the rank, and has called MPI.
pub(crate) fn has_joined() -> bool {
    shared().is_some()
}

/// See [`rendez_control::agent::Agent::pause`].
pub(crate) fn pause() -> &'static [u8] {
    with_channel(snapshot::on_agent_stack);
    resumption()
}

/// What the last pause returned.
pub(crate) fn resumption() -> &'static [u8] {
    let resumption =
        with_channel(|channel| std::ptr::from_ref(&channel.mailbox.command()[channel.resumption_start..]));
    // SAFETY: The mailbox is never unmapped, and the checker leaves the command alone until the next pause.
    resumption.map_or(&[], |bytes| unsafe { &*bytes })
}

/// Makes a query that has no answer. The rank may go on from a snapshot, but this returns only if it has not joined.
pub(crate) fn finish(query: &Query, at: StackId) {
    with_channel(|channel| {
        channel.post(query, at, &[], &[]);
        snapshot::on_agent_stack(channel);
        exit(1)
    });
}

/// Tells the checker that this backup has taken over. The rank goes on from a snapshot.
pub(crate) fn take_over(status: i32) -> ! {
    with_channel(|channel| snapshot::take_over_on_agent_stack(channel, status));
    exit(1)
}

/// See [`rendez_control::agent::Agent::is_full`].
pub(crate) fn is_full() -> bool {
    with_channel(|channel| channel.queries >= BATCH_QUERIES_MAX || channel.payload_bytes >= BATCH_BYTES_MAX)
        == Some(true)
}

/// The time since this was first called after the last pause.
pub(crate) fn time_since_pause() -> TimeSpent {
    let [real, processor] = snapshot::untrapped(|| {
        [libc::CLOCK_MONOTONIC, libc::CLOCK_PROCESS_CPUTIME_ID].map(system::real_time)
    });
    let now = TimeSpent { real, processor };
    let then = with_channel(|channel| *channel.resumed_at.get_or_insert(now)).unwrap_or(now);
    TimeSpent { real: real - then.real, processor: processor - then.processor }
}

/// The program enters MPI, or leaves it. The processor time in between is its computing.
pub(crate) fn measure_computing(enters: bool) {
    let read = || snapshot::untrapped(|| system::real_time(libc::CLOCK_THREAD_CPUTIME_ID));
    let now = read();
    with_channel(|channel| match enters {
        true => {
            channel.computed += channel.left_at.take().map_or(Duration::ZERO, |then| now.saturating_sub(then))
        }
        false => {
            // A reading is a system call, and takes longer than much code between two MPI calls.
            let time_of_reading =
                || (0..READINGS_TIMED).map(|_| [read(), read()]).map(|[first, second]| second - first).min();
            channel.time_of_reading = channel.time_of_reading.or_else(time_of_reading);
            channel.left_at = channel.time_of_reading.map(|time| now + time)
        }
    });
}

/// Tells the checker of a finding.
pub(crate) fn report(finding: &RankFinding) {
    with_channel(|channel| stacks::untracked(|| channel.append(&Item::Finding(finding.clone()))));
}

/// Tells the checker that a call's pending buffers are not all protected.
pub(crate) fn report_unprotected(site: StackId, call: Unprotected) {
    with_channel(|channel| channel.append(&Item::Unprotected(site, call)));
}

/// Tells the checker the frames of a stack.
pub(crate) fn define_stack(id: StackId, stack: &CallStack) {
    with_channel(|channel| channel.append(&Item::Stack(id, stack.clone())));
}

/// Notes something that the rank has met.
pub(crate) fn note(observed: Observed) {
    match shared() {
        Some(shared) => shared.observations.observe(observed),
        None => _ = OBSERVED_EARLY.fetch_or(observed.bits(), Relaxed),
    }
}

/// Notes that the rank has observed a freedom.
pub(crate) fn observe(freedom: Freedom) {
    note(freedom.into());
}

/// Notes that the rank has read a clock, or has a timer that may end a polling loop.
pub(crate) fn note_timed() {
    note(Observed::TIMED);
}

/// Notes that the rank has had another thread.
pub(crate) fn note_threads() {
    note(Observed::THREADS);
}

/// The channel, if this thread shares a simulation's clock.
fn on_timed_thread() -> Option<&'static Shared> {
    shared().filter(|shared| shared.main_thread == this_thread() || system::scheduler::current().is_some())
}

/// Tells a simulation that the rank sleeps for so many nanoseconds.
pub(crate) fn sleep(ns: u64) {
    if let Some(shared) = on_timed_thread() {
        shared.slept_ns.store(shared.slept_ns.load(Relaxed).saturating_add(ns), Relaxed);
    }
}

/// The rank's time in a simulation, once it has called `MPI_Init`.
pub(crate) fn simulated_ns() -> Option<u64> {
    // A handler that interrupts a pause cannot make another.
    on_timed_thread().filter(|shared| LAUNCH.timed && shared.holder.load(Relaxed) == 0)?;
    let measures = LAUNCH.measures_computing && with_channel(|channel| channel.left_at.is_some())?;
    if measures {
        measure_computing(true);
    }
    post(&Query::Clock, StackId::default(), &[], &[]);
    let resumption = postcard::from_bytes(system::scheduler::pause());
    if measures {
        measure_computing(false);
    }
    if let Ok(Resumption { answer: Answer::Time(now), .. }) = resumption { Some(now) } else { None }
}

/// Tells the checker that the rank dies of a signal at this place. It returns only in a process that is not the rank.
pub(crate) fn crash(signal: i32, at: StackId) {
    finish(&Query::Crash(signal), at);
}

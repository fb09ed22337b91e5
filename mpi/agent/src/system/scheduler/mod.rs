//! Runs one of the rank's threads at a time, in the order that the checker chooses.
//!
//! It is used only once the checker knows that several threads call MPI, and then from the start of a second thread until
//! the others have all been joined. A thread keeps the *turn* until it makes a query, has to wait for another thread, sleeps
//! or ends. The checker is then told which threads can go on, and its answer names the next.
//!
//! | module | its job |
//! |---|---|
//! | `locks` | Mutexes, semaphores, condition variables and the C library's other locks |
//! | `openmp` | OpenMP's critical sections and simple locks |
//! | `watcher` | Takes the turn from a thread that waits in any other way, or has ended |
//!
//! No snapshot is taken meanwhile, so what is kept here need not repeat itself byte for byte.

pub(super) mod locks;
mod openmp;
pub(super) mod watcher;

use super::process::{self, Role};
use super::{clock, timers};
use crate::{LAUNCH, channel};
use rendez_control::agent::{StackId, TimeSpent};
use rendez_control::{Answer, LockUse, Query, ReadyThread, Resumption, ThreadId, ThreadTurn};
use rendez_model::StopKind;
use rustix::thread::futex;
use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// A thread that has slept for so long in all, and done nothing else, is taken to do so for ever.
const SLEEP_ENDLESS_NS: u64 = 2 * Answer::TIME_OUT_NS;

/// A thread that is told to fail its polls looks at the real time after so many, and has the clock leap at the first few.
const POLLS_BETWEEN_TIMES: u32 = 256;
const LEAP_NS: u64 = 1_000_000;
const LEAPS_MAX: u32 = 35;

// The bits of `Signals::wake`.
const HAS_TURN: u32 = 1;
const LOOK_AGAIN: u32 = 2;

/// What a thread that has not got the turn is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Wait {
    /// Only the turn.
    Turn,
    /// The answer to its query.
    Answer,
    /// Another thread's use of the lock or the condition variable at this address.
    Object(usize),
    /// A change of the word at an address.
    Futex { address: usize, value: u32 },
    /// Nothing but its timeout.
    Time,
}

/// What other threads may use of a thread without the scheduler's lock.
#[derive(Default)]
struct Signals {
    wake: AtomicU32,
    /// The kernel's number for it, once it has started.
    task: AtomicI32,
    is_ending: AtomicBool,
}

struct Thread {
    id: ThreadId,
    signals: Arc<Signals>,
    wait: Wait,
    timeout_ns: Option<u64>,
}

/// The rest of an [`Answer::FailPolls`].
#[derive(Clone, Copy)]
struct Persistence {
    failed: u32,
    most: u32,
    leaps: bool,
    slept_ns: u64,
    /// The threads that could go on when it began.
    runnable: usize,
}

struct Scheduler {
    /// Those that have not ended.
    threads: Vec<Thread>,
    started: u32,
    unjoined: u32,
    /// The thread that has the turn. There is none while the checker chooses.
    running: Option<ThreadId>,
    /// The thread without the turn that watches the one with it.
    watcher: Option<ThreadId>,
    /// Counts the turns.
    turn: u64,
    /// What the running thread has done with locks in this turn.
    lock_uses: Vec<LockUse>,
    persistence: Option<Persistence>,
    has_persisted: bool,
    locks: locks::Queues,
}

impl Scheduler {
    const IDLE: Scheduler = Scheduler {
        threads: Vec::new(),
        started: 0,
        unjoined: 0,
        running: None,
        watcher: None,
        turn: 0,
        lock_uses: Vec::new(),
        persistence: None,
        has_persisted: false,
        locks: locks::Queues::EMPTY,
    };

    fn thread(&mut self, id: ThreadId) -> &mut Thread {
        self.threads.iter_mut().find(|thread| thread.id == id).expect("the thread has not ended")
    }

    fn add_thread(&mut self) -> ThreadId {
        let id = ThreadId(self.started);
        self.started += 1;
        self.threads.push(Thread { id, signals: Arc::default(), wait: Wait::Turn, timeout_ns: None });
        id
    }

    /// The threads that can go on, other than the one with the turn.
    fn ready(&self) -> impl Iterator<Item = ReadyThread> {
        self.threads.iter().filter(|thread| Some(thread.id) != self.running).filter_map(|thread| {
            let sleep_ns = if thread.wait.is_over() { None } else { Some(thread.timeout_ns?) };
            Some(ReadyThread { thread: thread.id, sleep_ns })
        })
    }

    fn runnable(&self) -> usize {
        self.ready().filter(|ready| ready.sleep_ns.is_none()).count()
    }

    /// Ends a thread's turn, and describes that.
    fn end_turn(&mut self, thread: ThreadId) -> ThreadTurn {
        (self.running, self.persistence) = (None, None);
        ThreadTurn {
            thread,
            has_ended: self.threads.iter().all(|other| other.id != thread),
            has_persisted: std::mem::take(&mut self.has_persisted),
            ready: self.ready().collect(),
            can_be_woken: timers::next_can_steer() || process::has_running_child(),
            locks: std::mem::take(&mut self.lock_uses),
        }
    }

    fn end_turn_in_wait(&mut self, id: ThreadId, wait: Wait, timeout_ns: Option<u64>) -> ThreadTurn {
        let thread = self.thread(id);
        (thread.wait, thread.timeout_ns) = (wait, timeout_ns);
        self.end_turn(id)
    }

    /// Gives a thread the turn. `giver` is the thread that does so, which then watches it.
    fn give_turn(&mut self, next: ThreadId, giver: ThreadId, answer: &Answer) {
        (self.running, self.turn) = (Some(next), self.turn + 1);
        if let Answer::FailPolls { most, leaps, .. } = *answer {
            self.persistence =
                Some(Persistence { failed: 0, most, leaps, slept_ns: 0, runnable: self.runnable() });
        }
        if next != giver {
            self.watcher = Some(giver);
        } else if self.watcher.is_none_or(|watcher| watcher == next) {
            self.watcher = self.threads.iter().map(|thread| thread.id).find(|&id| id != next);
            self.watcher.into_iter().for_each(|watcher| self.thread(watcher).signals.set(LOOK_AGAIN));
        }
        self.thread(next).signals.set(HAS_TURN);
    }
}

impl Wait {
    fn is_over(self) -> bool {
        match self {
            Wait::Turn => true,
            Wait::Futex { address, value } => {
                // SAFETY: The thread is waiting on the word, so it exists.
                let word = unsafe { AtomicU32::from_ptr(address as *mut u32) };
                word.load(Relaxed) != value
            }
            Wait::Answer | Wait::Object(_) | Wait::Time => false,
        }
    }
}

impl Signals {
    fn set(&self, bit: u32) {
        // The Release pairs with the swap in `await_turn`, and passes the program's memory on with the turn.
        self.wake.fetch_or(bit, Release);
        _ = futex::wake(&self.wake, futex::Flags::PRIVATE, 1);
    }
}

static SCHEDULER: Mutex<Scheduler> = Mutex::new(Scheduler::IDLE);
static IS_ACTIVE: AtomicBool = AtomicBool::new(false);

thread_local! {
    static OWN_ID: Cell<Option<ThreadId>> = const { Cell::new(None) };
    static IS_IN_SCHEDULER: Cell<bool> = const { Cell::new(false) };
}

/// Marks this thread as being in the scheduler, where the watcher's signal leaves it alone.
struct Inside {
    was_inside: bool,
}

impl Inside {
    fn new() -> Inside {
        let was_inside = IS_IN_SCHEDULER.replace(true);
        std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
        Inside { was_inside }
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
        IS_IN_SCHEDULER.set(self.was_inside);
    }
}

struct Locked {
    guard: MutexGuard<'static, Scheduler>,
    _inside: Inside,
}

impl std::ops::Deref for Locked {
    type Target = Scheduler;

    fn deref(&self) -> &Scheduler {
        &self.guard
    }
}

impl std::ops::DerefMut for Locked {
    fn deref_mut(&mut self) -> &mut Scheduler {
        &mut self.guard
    }
}

fn scheduler() -> Locked {
    let _inside = Inside::new();
    Locked { guard: SCHEDULER.lock().unwrap_or_else(PoisonError::into_inner), _inside }
}

/// Whether the rank's threads are being scheduled. Those of a fork of it are not.
#[inline(always)]
pub(crate) fn is_active() -> bool {
    IS_ACTIVE.load(Relaxed) && process::role() != Role::Fork
}

/// This thread, if it is being scheduled. One that the C library has started for itself is not.
#[inline(always)]
pub(crate) fn current() -> Option<ThreadId> {
    if is_active() { OWN_ID.get() } else { None }
}

fn adopt(id: ThreadId) {
    OWN_ID.set(Some(id));
    clock::keep_on_this_thread();
    scheduler().thread(id).signals.task.store(rustix::thread::gettid().as_raw_nonzero().get(), Relaxed);
}

/// This thread is about to start another. The result is that thread, if it is to be scheduled.
pub(super) fn add_thread() -> Option<ThreadId> {
    if !LAUNCH.schedules_threads || !matches!(process::role(), Role::Rank | Role::Interpreter) {
        return None;
    }
    if !IS_ACTIVE.swap(true, Relaxed) {
        let first = scheduler().add_thread();
        adopt(first);
        scheduler().running = Some(first);
    }
    current()?;
    let mut scheduler = scheduler();
    scheduler.unjoined += 1;
    Some(scheduler.add_thread())
}

/// A thread could not be started after all.
pub(super) fn remove_thread(id: ThreadId) {
    let mut scheduler = scheduler();
    scheduler.threads.retain(|thread| thread.id != id);
    scheduler.unjoined -= 1;
    scheduler.watcher.take_if(|watcher| *watcher == id);
}

/// The first thing that a new thread does.
pub(super) fn begin_thread(id: ThreadId) {
    let _inside = Inside::new();
    adopt(id);
    scheduler().watcher.get_or_insert(id);
    await_turn(id);
}

/// This thread will soon be gone. It keeps the turn until then, since more of the program's destructors may run.
pub(super) fn end_thread() {
    let Some(id) = current() else { return };
    scheduler().thread(id).signals.is_ending.store(true, Relaxed);
    alert_watcher();
}

/// This thread may be about to block or to go, which the watcher would otherwise be slower to notice.
pub(super) fn alert_watcher() {
    let Some(mut scheduler) = current().map(|_| scheduler()) else { return };
    scheduler.watcher.into_iter().for_each(|watcher| scheduler.thread(watcher).signals.set(LOOK_AGAIN));
}

/// This thread has joined another. If that was the last, the rank goes on as one that has no threads.
pub(super) fn count_joined() {
    let Some(id) = current() else { return };
    scheduler().unjoined -= 1;
    if scheduler().unjoined == 0 {
        // The checker has yet to hear of this turn's locks.
        if !scheduler().lock_uses.is_empty() {
            suspend(id, Wait::Turn, None);
        }
        IS_ACTIVE.store(false, Relaxed);
        *scheduler() = Scheduler::IDLE;
    }
}

fn await_turn(id: ThreadId) {
    let (signals, mut watch) = (scheduler().thread(id).signals.clone(), watcher::Watch::default());
    while signals.wake.swap(0, Acquire) & HAS_TURN == 0 {
        let timeout = watch.look(id).and_then(|time| time.try_into().ok());
        _ = futex::wait(&signals.wake, futex::Flags::PRIVATE, 0, timeout.as_ref());
    }
}

/// Ends this thread's turn at the query that is about to be posted, if it is being scheduled.
pub(crate) fn end_turn_at_query() -> Option<ThreadTurn> {
    let id = current()?;
    let mut scheduler = scheduler();
    Some(scheduler.end_turn_in_wait(id, Wait::Answer, None))
}

/// Pauses at the query that was posted last, and passes the turn on as the checker says.
fn pause_and_give_turn(giver: ThreadId) {
    let (Resumption { thread, answer, .. }, _) =
        postcard::take_from_bytes(channel::pause()).expect("the checker is of the same build");
    scheduler().give_turn(thread, giver, &answer);
}

/// Pauses at this thread's query, and lets others run until the checker answers it.
pub(crate) fn pause() -> &'static [u8] {
    let Some(id) = current() else { return channel::pause() };
    let (_inside, errno) = (Inside::new(), super::errno());
    pause_and_give_turn(id);
    await_turn(id);
    super::fail(errno);
    channel::resumption()
}

/// Passes on a turn that has ended in no query.
fn switch(turn: ThreadTurn, giver: ThreadId) {
    if channel::has_joined() {
        channel::post_switch(turn);
        return pause_and_give_turn(giver);
    }
    // Until MPI starts there is no checker to ask, and the threads take turns.
    let order = |ready: &&ReadyThread| {
        let is_long = ready.sleep_ns >= Some(ReadyThread::LONG_SLEEP_NS);
        (is_long, ready.sleep_ns.is_some(), ready.thread <= turn.thread, ready.thread)
    };
    let next = turn.ready.iter().min_by_key(order).map_or(turn.thread, |ready| ready.thread);
    let next = if turn.has_ended && next == turn.thread { giver } else { next };
    scheduler().give_turn(next, giver, &Answer::Nothing);
}

/// Lets other threads run until this one's wait is over, and says whether that is not because its time is up.
fn suspend(id: ThreadId, wait: Wait, timeout_ns: Option<u64>) -> bool {
    if timeout_ns.is_some_and(persists) {
        clock::count_sleep(timeout_ns.unwrap_or(0));
        return false;
    }
    let (_inside, errno) = (Inside::new(), super::errno());
    let turn = scheduler().end_turn_in_wait(id, wait, timeout_ns);
    switch(turn, id);
    await_turn(id);
    let is_woken = scheduler().thread(id).wait.is_over();
    // A simulation lets the threads sleep side by side, and so counts their time itself.
    let is_simulated = LAUNCH.timed && channel::has_joined();
    if !is_woken && !is_simulated {
        clock::count_sleep(timeout_ns.unwrap_or(0));
    }
    super::fail(errno);
    is_woken
}

/// Sleeps, and lets other threads run meanwhile. False if this thread is not being scheduled.
pub(super) fn sleep(ns: u64) -> bool {
    current().inspect(|&id| _ = suspend(id, Wait::Time, Some(ns))).is_some()
}

/// Whether the running thread's poll fails, or its sleep of so many nanoseconds passes, without a word to the checker.
pub(crate) fn persists(sleep_ns: u64) -> bool {
    let mut scheduler = scheduler();
    // Once it has woken another thread, that one must get a turn.
    let Some(mut persistence) = scheduler.persistence.filter(|it| it.runnable == scheduler.runnable()) else {
        return false;
    };
    let Persistence { failed, most, leaps, slept_ns, .. } = persistence;
    if failed == most || slept_ns >= SLEEP_ENDLESS_NS || (!leaps && sleep_ns >= ReadyThread::LONG_SLEEP_NS) {
        (scheduler.persistence, scheduler.has_persisted) = (None, true);
        return false;
    }
    (persistence.failed, persistence.slept_ns) = (failed + 1, slept_ns.saturating_add(sleep_ns));
    scheduler.persistence = Some(persistence);
    drop(scheduler);
    if leaps && failed < LEAPS_MAX {
        clock::add_leap(LEAP_NS << failed);
    }
    let is_late = |time: TimeSpent| time.real.as_millis() > LAUNCH.failing_ms_max.into();
    if failed.is_multiple_of(POLLS_BETWEEN_TIMES) && is_late(channel::time_since_pause()) {
        give_up("has a thread that polls or sleeps in a loop, which is too slow to tell whether it ends");
    }
    true
}

/// Ends the rank with the verdict `incomplete`. `why` is a predicate.
pub(crate) fn give_up(why: &str) {
    channel::finish(&Query::Stop(StopKind::Incomplete, why.to_owned().into()), StackId::default());
}

#[unsafe(no_mangle)]
extern "C-unwind" fn sched_yield() -> libc::c_int {
    // The agent itself yields while it waits for the checker.
    if channel::is_held_by_this_thread() || !sleep(0) {
        rustix::thread::sched_yield();
    }
    0
}

#[unsafe(no_mangle)]
extern "C-unwind" fn pthread_cancel(thread: libc::pthread_t) -> libc::c_int {
    if is_active() {
        give_up("cancels a thread, which is not followed where several threads call MPI");
    }
    super::real::pthread_cancel(thread)
}

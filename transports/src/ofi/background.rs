//! The thread that makes progress while its rank does not.
//!
//! Most providers connect, send and retransmit only inside calls. Without this thread a send that had returned would
//! stay where it was until its rank next called MPI, and a first send would wait for its receiver to do so.
#![allow(unsafe_code)]

use super::state::State;
use crate::wake;
use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, Once};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// The pause between calls while bytes are on the move. It doubles while none are, or while the rank makes its own.
const PAUSE_MIN: Duration = Duration::from_micros(250);
const PAUSE_MAX: Duration = Duration::from_millis(16);
/// How long an exit waits for the threads. In a forked child they are counted, but do not exist.
const EXIT_PATIENCE: Duration = Duration::from_millis(200);

/// Set once the process is exiting, when libfabric's destructor frees what the threads would use.
static EXITING: AtomicBool = AtomicBool::new(false);
/// How many of the threads may be inside libfabric.
static INSIDE: AtomicUsize = AtomicUsize::new(0);

extern "C" fn before_exit() {
    EXITING.store(true, SeqCst);
    let start = Instant::now();
    while INSIDE.load(SeqCst) > 0 && start.elapsed() < EXIT_PATIENCE {
        std::thread::yield_now();
    }
}

/// The thread, which ends when this is dropped.
pub(super) struct Background {
    stop: Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Background {
    pub fn start(state: Arc<Mutex<State>>) -> io::Result<Background> {
        static AT_EXIT: Once = Once::new();
        // SAFETY: The handler only uses atomics. It runs before the destructors of libraries that are loaded by now.
        AT_EXIT.call_once(|| _ = unsafe { libc::atexit(before_exit) });
        let (stop, stopped) = mpsc::channel();
        let thread = wake::spawn("rendez-ofi", move || {
            let mut pause = PAUSE_MIN;
            while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                INSIDE.fetch_add(1, SeqCst);
                let is_needed =
                    !EXITING.load(SeqCst) && state.try_lock().is_ok_and(|mut it| stand_in(&mut it));
                INSIDE.fetch_sub(1, SeqCst);
                pause = if is_needed { PAUSE_MIN } else { PAUSE_MAX.min(2 * pause) };
            }
        })?;
        Ok(Background { stop, thread: Some(thread) })
    }
}

/// Makes progress unless the rank has since the last call. Returns whether more will soon be needed.
fn stand_in(state: &mut State) -> bool {
    if std::mem::take(&mut state.is_attended) {
        return false;
    }
    let before = state.completions;
    state.progress_while_idle();
    state.is_attended = false;
    state.completions != before || state.is_busy()
}

impl Drop for Background {
    fn drop(&mut self) {
        // Either fails only if the thread has panicked, which the lock's poison has told the rank.
        _ = self.stop.send(());
        _ = self.thread.take().map(JoinHandle::join);
    }
}

//! The monitor under loom. Sleeps have no time limit here, so a lost wake-up is a deadlock; and the engine is in one of
//! loom's cells, so two threads in it at once are a data race.

use super::*;
use crate::shm::LoomFutex;
use loom::cell::UnsafeCell;
use loom::thread;

/// Messages are bits. Those that are sent arrive only when the poller makes progress.
#[derive(Default)]
struct Engine {
    sent: u8,
    arrived: u8,
}

struct Library {
    monitor: Monitor<u8, LoomFutex>,
    engine: UnsafeCell<Engine>,
}

#[allow(unsafe_code)]
// SAFETY: The monitor's lock guards the rest, which is what the tests check.
unsafe impl Sync for Library {}

impl Library {
    #[allow(unsafe_code)]
    fn with_engine<T>(&self, work: impl FnOnce(&mut Engine) -> T) -> T {
        // SAFETY: Loom fails the test if another thread could be using it.
        self.engine.with_mut(|engine| work(unsafe { &mut *engine }))
    }

    fn send(&self, messages: u8) {
        self.monitor.lock();
        self.with_engine(|engine| engine.sent |= messages);
        self.monitor.unlock();
    }

    fn receive(&self, message: u8) {
        self.monitor.lock();
        self.monitor.wait(message, &mut &*self);
        assert_ne!(self.with_engine(|engine| engine.arrived) & message, 0);
        self.monitor.unlock();
    }
}

impl Waiting<u8> for &Library {
    fn is_ready(&mut self, message: &mut u8) -> bool {
        self.with_engine(|engine| engine.arrived & *message != 0)
    }

    fn advance(&mut self, _: &mut u8) -> Rest {
        let has_moved =
            self.with_engine(|engine| std::mem::replace(&mut engine.arrived, engine.sent) != engine.sent);
        if has_moved { Rest::No } else { Rest::Sleep(Duration::MAX) }
    }
}

/// Runs each function in a thread of its own.
fn explore(preemptions: usize, threads: &'static [fn(&Library)]) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(preemptions);
    model.check(move || {
        let (lock, entering, waiters) = Default::default();
        let (monitor, engine) = (Monitor { lock, entering, waiters }, UnsafeCell::default());
        let library = Arc::new(Library { monitor, engine });
        let spawn = |&work: &fn(&Library)| {
            let library = library.clone();
            thread::spawn(move || work(&library))
        };
        let others: Vec<_> = threads[1..].iter().map(spawn).collect();
        threads[0](&library);
        others.into_iter().for_each(|other| other.join().unwrap());
    });
}

#[test]
fn a_thread_that_waits_lets_another_send_what_it_waits_for() {
    explore(4, &[|library| library.receive(1), |library| library.send(1)]);
}

#[test]
fn the_poller_wakes_the_others_or_hands_its_work_on() {
    explore(2, &[|library| library.send(3), |library| library.receive(1), |library| library.receive(2)]);
}

#[test]
fn two_threads_that_answer_each_other_both_go_on() {
    explore(
        3,
        &[
            |library| {
                library.send(1);
                library.receive(2);
            },
            |library| {
                library.receive(1);
                library.send(2);
            },
        ],
    );
}

//! Worker threads, which expand batches of states while the main thread adds their successors to the visited set.
//!
//! Results are taken in the order in which the batches were made, so the search numbers its states, and finds its
//! counterexample, exactly as one thread would.

use super::batch::{Batch, BatchResult};
use crate::check::reductions::expander::Expander;
use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender};

/// How many batches a worker is given ahead, so that it never waits for the main thread.
const BATCHES_AHEAD: usize = 4;

/// How many batches the main thread expands itself while it waits for a worker's result.
const OWN_BATCHES_MAX: usize = 8;

const ALIVE: &str = "a worker ends only with the search";

/// The main thread's handle on a worker thread, which answers each batch with its result, in order.
pub(crate) struct Worker {
    pub batches: Sender<Batch>,
    pub results: Receiver<BatchResult>,
    /// How many batches it has been given whose results have not been taken.
    pub given: usize,
}

/// A batch whose result has not been taken: either expanded by the main thread, or given to the worker with this
/// index.
enum Pending {
    Done(Box<BatchResult>),
    With(usize),
}

/// The workers, and the batches that are out with them, oldest first.
pub(crate) struct WorkerPool<'a> {
    /// Starts a worker, if the system has a thread for one.
    spawn: &'a dyn Fn() -> Option<Worker>,
    unstarted: usize,
    workers: Vec<Worker>,
    pending: VecDeque<Pending>,
}

impl<'a> WorkerPool<'a> {
    /// A pool of so many threads, the caller's included. None is started yet.
    pub fn new(threads: usize, spawn: &'a dyn Fn() -> Option<Worker>) -> Self {
        WorkerPool { spawn, unstarted: threads - 1, workers: Vec::new(), pending: VecDeque::new() }
    }

    /// Starts the workers, if that has not been done. A small search never needs them.
    pub fn start(&mut self) {
        let spawned = (0..std::mem::take(&mut self.unstarted)).map_while(|_| (self.spawn)());
        self.workers.extend(spawned);
    }

    /// Hands out more of `batches`, and returns the result of the oldest batch that has not been returned. There must
    /// be one.
    pub fn next(&mut self, own: &mut Expander<'_>, mut batches: impl Iterator<Item = Batch>) -> BatchResult {
        loop {
            // Two at a time, so that the last few batches of a level are shared out.
            for (number, worker) in self.workers.iter_mut().enumerate() {
                for _ in 0..2 {
                    if worker.given < BATCHES_AHEAD
                        && let Some(batch) = batches.next()
                    {
                        worker.batches.send(batch).expect(ALIVE);
                        self.pending.push_back(Pending::With(number));
                        worker.given += 1;
                    }
                }
            }
            let ready = match self.pending.front() {
                Some(Pending::Done(_)) => return self.oldest(None),
                Some(&Pending::With(number)) => self.workers[number].results.try_recv().ok(),
                None => None,
            };
            let may_work =
                ready.is_none() && self.pending.len() < BATCHES_AHEAD * self.workers.len() + OWN_BATCHES_MAX;
            match may_work.then(|| batches.next()).flatten() {
                Some(batch) => self.pending.push_back(Pending::Done(Box::new(own.expand_batch(&batch)))),
                None => return self.oldest(ready),
            }
        }
    }

    /// Takes the oldest pending result, which may have been `received` already.
    fn oldest(&mut self, received: Option<BatchResult>) -> BatchResult {
        match self.pending.pop_front().expect("a task is pending") {
            Pending::Done(result) => *result,
            Pending::With(number) => {
                let worker = &mut self.workers[number];
                worker.given -= 1;
                received.unwrap_or_else(|| worker.results.recv().expect(ALIVE))
            }
        }
    }

    /// Waits for the pending batches, and throws their results away.
    pub fn drain(&mut self) {
        while !self.pending.is_empty() {
            self.oldest(None);
        }
    }
}

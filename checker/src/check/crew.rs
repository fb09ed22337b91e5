//! The threads that help to expand states. Their harvests are taken in the order of their tasks, so the search
//! numbers its states, and finds what it finds, exactly as one thread would.

use super::expander::Expander;
use super::harvest::{Harvest, Task};
use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender};

/// How many tasks a helper is given ahead, so that it never waits for the thread that stores the states.
const TASKS_AHEAD: usize = 4;

/// How many tasks that thread does itself while it waits for a helper's.
const OWN_TASKS_MAX: usize = 8;

const ALIVE: &str = "a helper ends only with the search";

/// A thread that turns tasks into harvests, in order.
pub(super) struct Helper {
    pub tasks: Sender<Task>,
    pub harvests: Receiver<Harvest>,
}

enum Pending {
    Done(Box<Harvest>),
    With(usize),
}

pub(super) struct Crew<'a> {
    /// Starts a helper, if the system has a thread for one.
    hire: &'a dyn Fn() -> Option<Helper>,
    vacancies: usize,
    /// Each with the number of its tasks that are pending.
    helpers: Vec<(Helper, usize)>,
    pending: VecDeque<Pending>,
}

impl<'a> Crew<'a> {
    /// Of so many threads, the caller's included.
    pub fn new(threads: usize, hire: &'a dyn Fn() -> Option<Helper>) -> Self {
        Crew { hire, vacancies: threads - 1, helpers: Vec::new(), pending: VecDeque::new() }
    }

    /// Starts the helpers, if that has not been done. A small search never needs them.
    pub fn muster(&mut self) {
        let hired = (0..std::mem::take(&mut self.vacancies)).map_while(|_| (self.hire)());
        self.helpers.extend(hired.map(|helper| (helper, 0)));
    }

    /// The harvest of the oldest task whose harvest has not been taken. There must be one.
    pub fn next(&mut self, own: &mut Expander<'_>, mut tasks: impl Iterator<Item = Task>) -> Harvest {
        loop {
            // One at a time, so that the last few tasks of a level are shared out.
            for (number, (helper, given)) in self.helpers.iter_mut().enumerate() {
                for _ in 0..2 {
                    if *given < TASKS_AHEAD
                        && let Some(task) = tasks.next()
                    {
                        helper.tasks.send(task).expect(ALIVE);
                        self.pending.push_back(Pending::With(number));
                        *given += 1;
                    }
                }
            }
            let ready = match self.pending.front() {
                Some(Pending::Done(_)) => return self.oldest(None),
                Some(&Pending::With(number)) => self.helpers[number].0.harvests.try_recv().ok(),
                None => None,
            };
            let may_work =
                ready.is_none() && self.pending.len() < TASKS_AHEAD * self.helpers.len() + OWN_TASKS_MAX;
            match may_work.then(|| tasks.next()).flatten() {
                Some(task) => self.pending.push_back(Pending::Done(Box::new(own.reap(&task)))),
                None => return self.oldest(ready),
            }
        }
    }

    /// Takes the oldest pending harvest, which may have been `received` already.
    fn oldest(&mut self, received: Option<Harvest>) -> Harvest {
        match self.pending.pop_front().expect("a task is pending") {
            Pending::Done(harvest) => *harvest,
            Pending::With(number) => {
                let (helper, given) = &mut self.helpers[number];
                *given -= 1;
                received.unwrap_or_else(|| helper.harvests.recv().expect(ALIVE))
            }
        }
    }

    /// Waits for the pending tasks, and throws their harvests away.
    pub fn drain(&mut self) {
        while !self.pending.is_empty() {
            self.oldest(None);
        }
    }
}

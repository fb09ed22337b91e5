//! A rank's threads as the one program that the engine runs.
//!
//! A thread's blocking call becomes the start of its operations and then tests of them, so that the others go on meanwhile.
//! Which thread goes next is a [`Call::Choose`]: a simulation draws it, and a search tries each.

use crate::ranks::{Entry, Response};
use crate::semantics::Halves;
use rendez_control::agent::StackId;
use rendez_control::{Query, ReadyThread, ThreadId};
use rendez_model::{Call, ProbeCall, Reply};
use std::collections::BTreeMap;
use std::sync::Arc;

/// While threads sleep and others wait in calls, those are tested after this share of the time for which nothing has happened.
const TEST_AFTER_SHARE: u64 = 16;
const TEST_AFTER_NS_MIN: u64 = 1_000;

#[derive(Clone, Debug, Hash)]
enum Activity {
    /// It is about to make its query.
    Calling(Arc<Entry>),
    /// It is in its query, whose result this call gives.
    Waiting(Arc<Entry>, Call<'static>),
    /// Its code has to run with the answer to its query.
    Answered(Arc<Entry>, Arc<Response>),
    Runnable,
    /// It can run in so many nanoseconds.
    Sleeping(u64),
    /// It waits for another thread, outside MPI.
    Blocked,
}

#[derive(Clone, Debug, Hash)]
struct Thread {
    activity: Activity,
    /// Where it last called MPI.
    at: StackId,
    /// Whether its call has been tested in this round, in vain.
    is_tested: bool,
    /// How often it has polled in vain or slept since any call of the rank's did anything.
    idle_turns: u32,
}

impl Thread {
    fn entry(&self) -> Option<&Arc<Entry>> {
        match &self.activity {
            Activity::Calling(entry) | Activity::Waiting(entry, _) | Activity::Answered(entry, _) => {
                Some(entry)
            }
            _ => None,
        }
    }
}

/// What the engine's next reply is to.
#[derive(Clone, Debug, Default, Hash)]
enum Asked {
    #[default]
    Nothing,
    /// The choice among these threads.
    Choice(Vec<ThreadId>),
    /// A test of this thread's call.
    Test(ThreadId),
}

/// What the rank does next.
pub(super) enum Next {
    Call(Call<'static>),
    /// A thread makes this query. Its call, if it has one, goes to [`Threads::begin`].
    Begin(ThreadId, Arc<Entry>),
    /// The last reply ends a thread's query. The answer goes to [`Threads::answer`].
    End(ThreadId, Arc<Entry>),
    /// A thread's code runs.
    Run(Response),
    /// Every thread waits for another.
    Stuck,
}

/// How the threads are run.
#[derive(Clone, Copy)]
pub(super) struct Rules {
    /// Whether time passes. A search chooses only among calls, and lets a sleep end when no thread can do anything else.
    pub is_timed: bool,
    /// After so many idle turns a thread is taken to wait for something to happen.
    pub idle_turns_max: u32,
}

#[derive(Clone, Debug, Default, Hash)]
pub(super) struct Threads {
    all: BTreeMap<ThreadId, Thread>,
    asked: Asked,
    /// The calls that a query begins with, and that have yet to be made, last first.
    starts: Vec<Call<'static>>,
    /// Where the thread is whose call is being made.
    pub at: StackId,
    /// For how long threads have slept since any call did anything.
    quiet_ns: u64,
}

fn as_test(call: &Call<'static>) -> Call<'static> {
    match call.clone() {
        Call::Wait { requests, quorum, .. } => Call::Wait { requests, quorum, blocking: false },
        Call::Probe(probe) => Call::Probe(ProbeCall { blocking: false, ..probe }),
        call => call,
    }
}

impl Threads {
    fn thread(&mut self, id: ThreadId) -> &mut Thread {
        let new =
            Thread { activity: Activity::Blocked, at: StackId::default(), is_tested: false, idle_turns: 0 };
        self.all.entry(id).or_insert(new)
    }

    /// The queries that threads are in.
    pub fn entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.all.values().filter_map(Thread::entry)
    }

    /// The thread that an alternative stands for, if the current call is a choice among threads.
    pub fn chosen(&self, index: u32) -> Option<ThreadId> {
        if let Asked::Choice(threads) = &self.asked { threads.get(index as usize).copied() } else { None }
    }

    /// Where the threads are that have been taken to wait, though they might leave their loops or their sleeps.
    pub fn held_up(&self, rules: Rules) -> impl Iterator<Item = StackId> {
        let is_held = move |thread: &&Thread| match thread.activity {
            Activity::Sleeping(ns) if !rules.is_timed && ns >= ReadyThread::LONG_SLEEP_NS => true,
            _ => thread.idle_turns >= rules.idle_turns_max,
        };
        self.all.values().filter(is_held).map(|thread| thread.at)
    }

    /// Takes in a query with which a thread's turn has ended.
    pub fn end_turn(&mut self, entry: &Arc<Entry>) {
        let turn = entry.turn.as_deref().expect("the query ends a turn");
        let thread = self.thread(turn.thread);
        if entry.query != Query::Switch {
            (thread.activity, thread.at) = (Activity::Calling(entry.clone()), entry.at);
        }
        if turn.has_ended {
            self.all.remove(&turn.thread);
            self.stir();
        }
        for ready in &turn.ready {
            let thread = self.thread(ready.thread);
            match (ready.sleep_ns, &thread.activity) {
                (Some(_), Activity::Sleeping(_)) => {}
                (sleep_ns, _) => {
                    thread.activity = sleep_ns.map_or(Activity::Runnable, |ns| Activity::Sleeping(ns.max(1)))
                }
            }
        }
        for (_, thread) in
            self.all.iter_mut().filter(|(id, _)| turn.ready.iter().all(|ready| ready.thread != **id))
        {
            if thread.entry().is_none() {
                thread.activity = Activity::Blocked;
            }
        }
    }

    /// A call has done something.
    fn stir(&mut self) {
        self.quiet_ns = 0;
        self.all.values_mut().for_each(|thread| (thread.is_tested, thread.idle_turns) = (false, 0));
    }

    /// A thread makes its query, which has this call.
    pub fn begin(&mut self, id: ThreadId, entry: Arc<Entry>, call: Option<Call<'static>>) {
        let Halves { starts, end } =
            call.as_ref().map_or(Halves { starts: Vec::new(), end: None }, Halves::of);
        if !entry.query.is_poll() {
            self.stir();
        }
        self.starts = starts.into_iter().rev().collect();
        self.thread(id).is_tested = false;
        self.thread(id).activity = match end {
            Some(end) => Activity::Waiting(entry, end),
            None => Activity::Answered(entry, Arc::default()),
        };
    }

    /// A thread's query has its answer.
    pub fn answer(&mut self, id: ThreadId, entry: Arc<Entry>, response: Response) {
        self.thread(id).activity = Activity::Answered(entry, Arc::new(response));
    }

    /// So much virtual time has passed.
    pub fn pass_time(&mut self, ns: u64) {
        for thread in self.all.values_mut() {
            if let Activity::Sleeping(left) = &mut thread.activity {
                *left = left.saturating_sub(ns);
            }
        }
    }

    /// Takes the reply to the last call.
    pub fn next(&mut self, reply: &Reply<'_>, rules: Rules) -> Next {
        match (std::mem::take(&mut self.asked), reply) {
            (Asked::Choice(threads), &Reply::Chosen(chosen)) => {
                return self.step(threads[chosen as usize], false);
            }
            (Asked::Test(id), reply) => {
                let thread = self.thread(id);
                let entry = thread.entry().expect("it is in a call").clone();
                if *reply != Reply::NotYet {
                    self.stir();
                    return Next::End(id, entry);
                } else if entry.query.is_poll() && thread.idle_turns < rules.idle_turns_max {
                    thread.idle_turns += 1;
                    return Next::End(id, entry);
                }
                thread.is_tested = true;
            }
            _ => {}
        }
        self.starts.pop().map_or_else(|| self.choose(rules), Next::Call)
    }

    fn with(&self, test: impl Fn(&Thread) -> bool) -> Vec<ThreadId> {
        self.all.iter().filter(|(_, thread)| test(thread)).map(|(&id, _)| id).collect()
    }

    fn choose(&mut self, rules: Rules) -> Next {
        let may_wake = |thread: &Thread| thread.idle_turns < rules.idle_turns_max;
        let has_code = |thread: &Thread| match thread.activity {
            Activity::Sleeping(0) => may_wake(thread),
            _ => matches!(thread.activity, Activity::Answered(..) | Activity::Runnable),
        };
        if let Some(&id) = self.with(has_code).first().filter(|_| !rules.is_timed) {
            return self.step(id, false);
        }
        let is_waiting = |thread: &Thread| matches!(thread.activity, Activity::Waiting(..));
        let can_act = |thread: &Thread| has_code(thread) || matches!(thread.activity, Activity::Calling(_));
        let ready = self.with(|thread| can_act(thread) || (is_waiting(thread) && !thread.is_tested));
        // A round of tests has no choice in it, so that it can be seen to repeat.
        if ready.len() > 1 && self.all.values().any(can_act) {
            let count = ready.len() as u32;
            self.asked = Asked::Choice(ready);
            return Next::Call(Call::Choose(count));
        }
        let sleeps =
            self.all.values().filter(|thread| may_wake(thread)).filter_map(|thread| match thread.activity {
                Activity::Sleeping(ns) if rules.is_timed || ns < ReadyThread::LONG_SLEEP_NS => Some(ns),
                _ => None,
            });
        let (shortest, waiting) = (sleeps.min(), self.with(is_waiting));
        if let Some(&id) = ready.first() {
            return self.step(id, shortest.is_none() && waiting.len() == 1);
        }
        self.all.values_mut().for_each(|thread| thread.is_tested = false);
        match shortest {
            Some(ns) if rules.is_timed => {
                let between_tests = (self.quiet_ns / TEST_AFTER_SHARE).max(TEST_AFTER_NS_MIN);
                let ns = if waiting.is_empty() { ns } else { ns.clamp(TEST_AFTER_NS_MIN, between_tests) };
                self.quiet_ns = self.quiet_ns.saturating_add(ns);
                Next::Call(Call::Compute(ns))
            }
            Some(ns) => {
                self.pass_time(ns);
                self.choose(rules)
            }
            None if waiting.is_empty() => Next::Stuck,
            None => self.choose(rules),
        }
    }

    /// Has a thread go on. Its call blocks the rank if it `may_block`.
    fn step(&mut self, id: ThreadId, may_block: bool) -> Next {
        self.at = self.thread(id).at;
        let mut response = match self.thread(id).activity.clone() {
            Activity::Calling(entry) => return Next::Begin(id, entry),
            Activity::Waiting(_, call) => {
                self.asked = Asked::Test(id);
                return Next::Call(if may_block { call } else { as_test(&call) });
            }
            Activity::Answered(_, response) => Response::clone(&response),
            activity => {
                self.thread(id).idle_turns += u32::from(matches!(activity, Activity::Sleeping(_)));
                Response::default()
            }
        };
        (self.thread(id).activity, response.resumption.thread) = (Activity::Blocked, id);
        Next::Run(response)
    }
}

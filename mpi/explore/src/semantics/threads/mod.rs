//! Ranks in which several threads call MPI. `docs/threads.md` says what is explored.
//!
//! Each thread has a current call of its own, and the rank's requests and messages belong to them all. A thread takes three
//! kinds of *step*: it makes a call, a probe or a poll of its gets a result, or its code runs up to its next query. Each step
//! is a choice, and is postponed in another run if a later step of another thread depends on it. That is the dynamic
//! partial-order reduction of [`rivals`](super::rivals), with sleep sets.
//!
//! | file | its job |
//! |---|---|
//! | `steps` | The choices of threads, and taking them |
//! | `footprint` | Which steps are dependent |
//! | `idling` | Threads that poll or sleep in a loop |
//! | `calls` | The calls that may not overlap, and how a thread's call is written in a trace |

mod calls;
mod footprint;
mod idling;
mod steps;

pub(crate) use calls::{Halves, forbidden_overlap};
pub(crate) use footprint::Footprint;

use super::rivals::Rival;
use super::state::{Declined, Job, Phase};
use super::{Context, key_of};
use crate::ranks::{Digester, Entry, Response, Segment};
use idling::Idling;
use rendez_control::agent::StackId;
use rendez_control::{Query, ThreadId};
use rendez_model::Rank;
use std::hash::Hash;
use std::sync::Arc;

#[derive(Clone, Debug, Hash)]
enum Activity {
    /// It is about to make its call.
    Calling,
    InCall,
    /// Its call has returned, and its code has to run with this answer.
    Answered(Arc<Response>),
    /// It is in no call, and its code can run.
    Runnable,
    /// The same once so many nanoseconds have passed.
    Sleeping(u64),
    /// It waits for another thread, outside MPI.
    Blocked,
}

#[derive(Clone, Debug)]
struct Thread {
    id: ThreadId,
    activity: Activity,
    /// Its latest query, alone in a segment; or none.
    call: Arc<Segment>,
    declined: Declined,
    /// If its next step is postponed: it waits for a step of another thread's that depends on this.
    postponed: Option<Footprint>,
    idling: Idling,
}

impl Thread {
    fn entry(&self) -> &Arc<Entry> {
        self.call.last()
    }

    fn at(&self) -> StackId {
        self.call.entries.last().map_or(StackId::default(), |entry| entry.at)
    }

    fn is_in_mpi(&self) -> bool {
        matches!(self.activity, Activity::Calling | Activity::InCall | Activity::Answered(_))
    }

    /// Whether it is in a poll or a sleep.
    fn is_in_loop(&self) -> bool {
        match self.activity {
            Activity::InCall => self.entry().query.is_poll(),
            Activity::Sleeping(_) => true,
            _ => false,
        }
    }
}

/// The threads of one rank.
#[derive(Clone, Debug, Default)]
pub(super) struct Threads {
    /// Those that have been ready or have run, and have not ended.
    all: Vec<Thread>,
    /// The one that took the last step.
    last: ThreadId,
    /// See [`ThreadTurn::can_be_woken`](rendez_control::ThreadTurn::can_be_woken).
    can_be_woken: bool,
}

impl Threads {
    fn get(&self, id: ThreadId) -> &Thread {
        self.all.iter().find(|thread| thread.id == id).expect("the thread has not ended")
    }

    /// A thread, which is added if it is new.
    fn get_mut(&mut self, id: ThreadId) -> &mut Thread {
        let place = self.all.binary_search_by_key(&id, |thread| thread.id).unwrap_or_else(|place| {
            let (call, declined, postponed, idling) = Default::default();
            self.all
                .insert(place, Thread { id, activity: Activity::Blocked, call, declined, postponed, idling });
            place
        });
        &mut self.all[place]
    }

    /// Whether no other thread can do anything before this one's next step.
    fn is_alone(&self, id: ThreadId) -> bool {
        self.all.iter().all(|thread| thread.id == id || matches!(thread.activity, Activity::Blocked))
    }

    /// Something has happened that may end the loops of idle threads.
    pub fn stir(&mut self) {
        self.all.iter_mut().for_each(|thread| thread.idling.stir());
    }

    /// `add_declined` adds what a thread's postponed result has declined.
    pub fn add_to(&self, digester: &mut Digester, add_declined: impl Fn(&Declined, &mut Digester)) {
        self.last.hash(digester);
        for Thread { id, activity, call, declined, postponed, idling } in &self.all {
            (id, activity, &call.entries, postponed, idling).hash(digester);
            add_declined(declined, digester);
        }
    }
}

impl Job {
    fn threads(&self, rank: Rank) -> &Threads {
        self.rank(rank).threads.as_deref().expect("the rank's threads are being scheduled")
    }

    fn threads_mut(&mut self, rank: Rank) -> &mut Threads {
        self.rank_mut(rank).threads.get_or_insert_default()
    }

    /// The threads that are in calls, those that block first. There are none unless the rank is at rest among its threads.
    pub(super) fn threads_in_calls(&self, rank: Rank) -> Vec<ThreadId> {
        let Phase::AmongThreads = self.rank(rank).phase else { return Vec::new() };
        let mut in_calls: Vec<_> =
            self.threads(rank).all.iter().filter(|it| matches!(it.activity, Activity::InCall)).collect();
        in_calls.sort_by_key(|thread| thread.is_in_loop());
        in_calls.into_iter().map(|thread| thread.id).collect()
    }

    /// Makes a thread's call the rank's current one.
    fn focus(&mut self, rank: Rank, id: ThreadId) {
        let thread = self.threads_mut(rank).get_mut(id);
        let (call, declined) = (thread.call.clone(), std::mem::take(&mut thread.declined));
        let state = self.rank_mut(rank);
        (state.phase, state.segment, state.next, state.known_complete, state.declined) =
            (Phase::InCall, call, 0, 0, declined);
    }

    /// The same job, in which a rank seems to have only one of its threads.
    pub(super) fn focused(&self, rank: Rank, id: ThreadId) -> Job {
        let mut job = self.clone();
        job.focus(rank, id);
        job
    }

    /// Does to a thread's call what would be done to a rank's.
    pub(super) fn with_thread<T>(&mut self, rank: Rank, id: ThreadId, work: impl FnOnce(&mut Job) -> T) -> T {
        self.focus(rank, id);
        let result = work(self);
        let state = self.rank_mut(rank);
        let (phase, declined) =
            (std::mem::replace(&mut state.phase, Phase::AmongThreads), std::mem::take(&mut state.declined));
        let thread = self.threads_mut(rank).get_mut(id);
        (thread.declined, thread.activity) = match phase {
            Phase::Held(response, _) => (declined, Activity::Answered(response)),
            _ => (declined, Activity::InCall),
        };
        result
    }

    /// Takes in a query with which a thread's turn has ended.
    pub(super) fn end_turn(&mut self, rank: Rank, entry: &Arc<Entry>, context: &mut Context) {
        let turn = entry.turn.as_deref().expect("the query ends a turn");
        let (id, is_call) = (turn.thread, entry.query != Query::Switch);
        self.rank_mut(rank).phase = Phase::AmongThreads;
        let threads = self.threads_mut(rank);
        let mut others = threads.all.iter().filter(|other| is_call && other.id != id && other.is_in_mpi());
        let overlap = others.find_map(|other| forbidden_overlap(&context.shared, rank, entry, other.entry()));
        let thread = threads.get_mut(id);
        let stays_idle = thread.idling.is_idle && !turn.has_ended && (!is_call || entry.query.is_poll());
        if is_call {
            (thread.activity, thread.call) =
                (Activity::Calling, Arc::new(Segment { entries: vec![entry.clone()], ..Segment::default() }));
        }
        if is_call && !entry.query.is_poll() {
            thread.idling.act();
        }
        if turn.has_persisted {
            thread.idling.persisted();
        }
        threads.all.retain(|thread| thread.id != id || !turn.has_ended);
        for thread in threads.all.iter_mut().filter(|thread| !thread.is_in_mpi()) {
            thread.activity = Activity::Blocked;
        }
        for ready in &turn.ready {
            threads.get_mut(ready.thread).activity =
                ready.sleep_ns.map_or(Activity::Runnable, Activity::Sleeping);
        }
        (threads.last, threads.can_be_woken) = (id, turn.can_be_woken);
        if !stays_idle {
            threads.stir();
        } else if !is_call && turn.ready.iter().all(|ready| ready.thread != id) {
            threads.all.iter_mut().for_each(|thread| thread.idling.doubt_end());
        }
        self.ran(
            rank,
            id,
            if stays_idle { Footprint::default() } else { Footprint::of_code_before(entry) },
            context,
        );
        if entry.query.is_poll() {
            // The thread is in a loop, so the failure of that poll has only delayed it.
            let repeated = Rival::PollNotRepeated { thread: id, poll: entry.digest() };
            self.watches.retain(|watch| watch.rank != rank || watch.rival != repeated);
        } else if is_call || turn.has_ended {
            self.leave_polls(rank, Some(id), context);
        }
        if let Some(violation) = overlap {
            context.raise_fatal(key_of(&violation), |_| violation);
            (self.rank_mut(rank).phase, self.has_failed) = (Phase::Stopped, true);
        }
    }

    /// The rank has joined all its other threads, or has ended.
    pub(super) fn end_threads(&mut self, rank: Rank, context: &mut Context) {
        self.leave_polls(rank, None, context);
        self.watches.retain(|watch| watch.rank != rank || !matches!(watch.rival, Rival::Step { .. }));
        self.rank_mut(rank).threads = None;
        self.join_file_accesses(rank);
    }

    /// A thread, or every one, goes on without making its failed polls again. So their success would have led elsewhere.
    fn leave_polls(&mut self, rank: Rank, id: Option<ThreadId>, context: &mut Context) {
        let left = self.watches.extract_if(.., |watch| {
            watch.rank == rank && matches!(watch.rival, Rival::PollNotRepeated { thread, .. } if id.is_none_or(|id| id == thread))
        });
        context.rivals.extend(left.map(|watch| watch.origin));
    }

    /// Why a rank's threads may go on although none seems able to, as a predicate; and where one of them is.
    pub fn doubt_about_threads(&self, rank: Rank, context: &Context) -> Option<(&'static str, StackId)> {
        let threads = self.rank(rank).threads.as_deref().filter(|_| !self.has_ended(rank))?;
        if let Some(blocked) = threads.all.iter().find(|it| threads.can_be_woken && !it.is_in_mpi()) {
            return Some(("has a thread that a timer or another process may yet wake", blocked.at()));
        }
        // Two loops may pass flags to each other any number of times.
        let idle: Vec<_> = threads.all.iter().filter(|thread| thread.is_in_loop()).collect();
        let is_open = idle.len() > 1 || idle.iter().any(|thread| !thread.idling.is_endless());
        let why =
            "has threads that poll or sleep in loops, which may never end; add --max-polls 3 if they do not";
        (is_open && context.shared.options.max_polls.is_none()).then(|| (why, idle[0].at()))
    }
}

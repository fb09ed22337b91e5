//! The state of a job, in the terms of the MPI standard.

use super::attached::Attached;
use super::causality::Stamp;
use super::choices::Alternative;
use super::collectives::{Membership, Series};
use super::files::Files;
use super::rivals::Watch;
use super::threads::Threads;
use crate::ranks::{Entry, Payload, Position, Response, Segment};
use rendez_control::agent::StackId;
use rendez_model::finding::Decision;
use rendez_model::{Comm, Envelope, Mode, Pattern, Rank, Request, Status};
use rendez_world::Access;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

/// Names a message within one run: its sender, and the number of the call that sent it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct MessageId {
    pub source: Rank,
    pub call: u32,
}

/// A message that no receive has taken.
#[derive(Clone, Debug)]
pub(super) struct Message {
    pub envelope: Envelope,
    pub mode: Mode,
    /// The send.
    pub entry: Arc<Entry>,
    pub stamp: Stamp,
    /// The sender's request, while that waits for the match.
    pub request: Option<Request>,
    /// Whether the overtaking hint exempts it from the rules of order.
    pub overtakes: bool,
    /// Whether its send may yet be cancelled, so that even a receive that names it makes a choice.
    pub is_cancellable: bool,
}

impl Message {
    pub fn id(&self) -> MessageId {
        MessageId { source: self.envelope.source, call: self.stamp.calls() }
    }
}

/// The alternatives of a postponed choice, which other runs take. They are its *sleep set*.
#[derive(Clone, Debug, Default)]
pub(super) struct Declined {
    pub messages: Vec<MessageId>,
    /// Places in a wait's list.
    pub requests: Vec<u32>,
    /// Whether a poll may not fail, nor a cancel be decided.
    pub the_rest: bool,
}

impl Declined {
    pub fn add(&mut self, alternatives: Vec<Alternative>) {
        for alternative in alternatives {
            match alternative {
                Alternative::Take(id) => self.messages.push(id),
                Alternative::Return(places) => self.requests.extend(places),
                _ => self.the_rest = true,
            }
        }
        self.requests.sort_unstable();
        self.requests.dedup();
    }
}

/// A receive that has no message.
#[derive(Clone, Debug)]
pub(super) struct Receive {
    pub pattern: Pattern,
    pub overtakes: bool,
    pub is_cancellable: bool,
    pub declined: Declined,
    /// Its place in the rank's outcome.
    pub outcome_place: usize,
}

/// What a complete operation gives to the program.
#[derive(Clone, Debug, Default)]
pub(super) struct Completion {
    pub status: Status,
    pub payloads: Vec<Payload>,
    /// What the program then knows; `None` if nothing new.
    pub stamp: Option<Stamp>,
    /// The message that a receive has taken.
    pub message: Option<MessageId>,
}

/// How far an operation has got.
#[derive(Clone, Debug)]
pub(super) enum Progress {
    /// A send that waits for its receive.
    Sending {
        mode: Mode,
    },
    Posted(Receive),
    /// A matched probe has set this message aside.
    Claimed(Message),
    Joined(Membership),
    Detaching,
    Complete(Completion),
}

impl Progress {
    /// What it is for the operation to complete now, though it need not.
    pub fn when_released(&self) -> Decision {
        match self {
            Progress::Joined(_) => Decision::CollectiveLeftEarly,
            Progress::Detaching => Decision::DetachedEarly,
            _ => Decision::SendBuffered,
        }
    }
}

/// What a request stands for.
#[derive(Clone, Debug)]
pub(super) struct Operation {
    /// The call that started it.
    pub entry: Arc<Entry>,
    pub started: Stamp,
    pub progress: Progress,
    pub is_freed: bool,
    /// For a send, the receiver and its first call after it was given the message. It is kept only with the clocks.
    pub received: Option<(Rank, u32)>,
    /// Set while a cancel of it is undecided.
    pub cancel: Option<Declined>,
}

/// The two calls of a message that did not fit in its receive.
#[derive(Clone, Copy, Debug)]
pub(super) struct Truncation {
    pub receive_at: StackId,
    pub sender: Rank,
    pub send_at: StackId,
}

/// What a rank is doing.
#[derive(Clone, Debug)]
pub(super) enum Phase {
    /// It is about to make its next query.
    Ready,
    /// It has made the query, which has not returned.
    InCall,
    /// Its code has to run with this answer.
    Resuming(Arc<Response>),
    /// The same, but that code races on a file, so when it runs is a choice. If that has been postponed, it waits for an
    /// access that conflicts with one of these.
    Held(Arc<Response>, Option<Arc<[Access]>>),
    /// None of its threads is running, and each has a phase of its own.
    AmongThreads,
    Finished,
    /// It has failed, or cannot be followed.
    Stopped,
}

#[derive(Clone, Debug)]
pub(super) struct RankState {
    pub phase: Phase,
    /// The rank's queries from its last answer on, the current one of those, and where the rank is after the last.
    pub segment: Arc<Segment>,
    pub next: usize,
    pub position: Position,
    pub clock: Stamp,
    /// By request. Stored states share them, since a step changes few.
    pub operations: Vec<Option<Arc<Operation>>>,
    /// The receives that have no message, in posting order.
    pub posted: VecDeque<Request>,
    /// By communicator and sender, in the order sent. No queue is empty.
    pub unexpected: BTreeMap<(Comm, Rank), VecDeque<Message>>,
    /// The requests that the library has been given as complete, and the program has not.
    pub withheld: Vec<(Request, u32, Completion)>,
    /// The calls whose local choices may have made `position` more than one state.
    pub local_sites: Vec<StackId>,
    /// Requests that are freed, oldest first; and those that have an undecided cancel.
    pub freed: Vec<Request>,
    pub cancelling: Vec<Request>,
    /// The communicators that have the overtaking hint.
    pub overtaking: Vec<Comm>,
    pub attached: Attached,
    /// How many of the requests that the current call needs are known to be complete.
    pub known_complete: usize,
    pub declined: Declined,
    /// How many polls in a row have failed in a loop whose memory does not repeat.
    pub counted_misses: u32,
    pub is_finalized: bool,
    /// The latest match that was too long. The library raises the error, at the call that completes the receive.
    pub truncation: Option<Truncation>,
    /// For each receive, in posting order, the source that it has matched. It is empty unless outcomes are kept.
    pub sources: Vec<Option<Rank>>,
    /// A hash of all that it has printed.
    pub printed: u64,
    /// Its threads, while several may call MPI.
    pub threads: Option<Box<Threads>>,
}

impl RankState {
    fn new(rank: Rank) -> RankState {
        RankState {
            phase: Phase::Ready,
            segment: Arc::default(),
            next: 0,
            position: Position::default(),
            clock: Stamp::start_of(rank),
            operations: Vec::new(),
            posted: VecDeque::new(),
            unexpected: BTreeMap::new(),
            withheld: Vec::new(),
            local_sites: Vec::new(),
            freed: Vec::new(),
            cancelling: Vec::new(),
            overtaking: Vec::new(),
            attached: Attached::default(),
            known_complete: 0,
            declined: Declined::default(),
            counted_misses: 0,
            is_finalized: false,
            truncation: None,
            sources: Vec::new(),
            printed: 0,
            threads: None,
        }
    }

    /// The query that it is making or has made last. The rank must have started.
    pub fn entry(&self) -> &Arc<Entry> {
        &self.segment.entries[self.next]
    }

    /// Where it is.
    pub fn at(&self) -> StackId {
        self.segment.entries.get(self.next).map_or(StackId::default(), |entry| entry.at)
    }

    pub fn operation(&self, request: Request) -> Option<&Operation> {
        self.operations.get(request.index())?.as_deref()
    }

    pub fn operation_mut(&mut self, request: Request) -> &mut Operation {
        Arc::make_mut(self.operations[request.index()].as_mut().expect("the request is active"))
    }

    pub fn receive(&self, request: Request) -> &Receive {
        match self.operation(request).map(|operation| &operation.progress) {
            Some(Progress::Posted(receive)) => receive,
            _ => unreachable!("the request is a posted receive"),
        }
    }

    /// The null request and the mark for a complete one lack nothing either.
    pub fn is_complete(&self, request: Request) -> bool {
        self.operation(request).is_none_or(|operation| matches!(operation.progress, Progress::Complete(_)))
    }

    /// Something has arrived or completed, for which its threads may be polling.
    pub fn stir_threads(&mut self) {
        self.threads.iter_mut().for_each(|threads| threads.stir());
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Finished | Phase::Stopped)
    }
}

/// A whole job. A clone shares every rank that neither has changed.
#[derive(Clone)]
pub(crate) struct Job {
    pub(super) ranks: Vec<Arc<RankState>>,
    pub(super) collectives: Series,
    /// The accesses to files so far. They decide no call, so no digest has them.
    pub(super) files: Arc<Files>,
    /// The ranks that may be able to go on.
    pub(super) ready: VecDeque<Rank>,
    /// The ranks whose code has to run.
    pub(super) resuming: Vec<Rank>,
    /// The choices of this run that may yet turn out to have a rival.
    pub(super) watches: Vec<Watch>,
    /// Whether a call returns as soon as any MPI could let it. This looks ahead for what buffering would allow.
    pub(super) is_eager: bool,
    /// Whether a rank has failed.
    pub(super) has_failed: bool,
    /// Whether the ranks disagree so badly that no call can be answered.
    pub(super) is_broken: bool,
    /// Whether any rank may have threads. A rank's calls then need not follow from its earlier ones.
    pub(super) has_threads: bool,
}

impl Job {
    /// A job whose ranks have yet to start.
    pub fn new(ranks: u32, context: &mut super::Context) -> Job {
        let mut job = Job {
            ranks: (0..ranks).map(|rank| Arc::new(RankState::new(Rank(rank)))).collect(),
            collectives: Series::default(),
            files: Arc::default(),
            ready: VecDeque::new(),
            resuming: Vec::new(),
            watches: Vec::new(),
            is_eager: false,
            has_failed: false,
            is_broken: false,
            has_threads: context.shared.options.schedules_threads,
        };
        (0..ranks).for_each(|rank| job.resume(Rank(rank), Response::default(), context));
        job
    }

    pub(super) fn rank(&self, rank: Rank) -> &RankState {
        &self.ranks[rank.index()]
    }

    pub(super) fn rank_mut(&mut self, rank: Rank) -> &mut RankState {
        Arc::make_mut(&mut self.ranks[rank.index()])
    }

    pub fn all_ranks(&self) -> impl Iterator<Item = Rank> + use<> {
        (0..self.ranks.len() as u32).map(Rank)
    }

    pub fn position(&self, rank: Rank) -> &Position {
        &self.rank(rank).position
    }

    pub fn set_position(&mut self, rank: Rank, position: Position) {
        if self.rank(rank).position != position {
            self.rank_mut(rank).position = position;
        }
    }

    pub fn position_mut(&mut self, rank: Rank) -> &mut Position {
        &mut self.rank_mut(rank).position
    }

    /// Where a rank is.
    pub fn at(&self, rank: Rank) -> StackId {
        self.rank(rank).at()
    }

    pub fn clock(&self, rank: Rank) -> &Stamp {
        &self.rank(rank).clock
    }

    pub fn local_sites(&self, rank: Rank) -> &[StackId] {
        &self.rank(rank).local_sites
    }

    pub fn has_ended(&self, rank: Rank) -> bool {
        self.rank(rank).has_ended()
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    pub fn is_broken(&self) -> bool {
        self.is_broken
    }

    /// A hash of what each rank has printed.
    pub fn printed(&self) -> u64 {
        crate::ranks::Digester::of(&self.ranks.iter().map(|rank| rank.printed).collect::<Vec<_>>()) as u64
    }

    /// The sources that each rank's receives have matched.
    pub fn outcome(&self) -> rendez_model::Outcome {
        self.ranks.iter().map(|rank| rank.sources.iter().flatten().copied().collect()).collect()
    }
}

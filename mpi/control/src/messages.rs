//! The messages in a rank's mailbox.

use crate::agent::{CallStack, RankFinding, StackId};
use crate::{FileEvent, ThreadId, ThreadTurn};
use rendez_model::finding::StopReason;
use rendez_model::{Call, Done, Envelope, ProbeCall, Request, Signature, StopKind};
use serde::{Deserialize, Serialize, Serializer};

/// Something that a rank does, and that the checker must know of.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Query {
    /// A call of the engine. A send has one payload, and a collective one for each block of input that it reads.
    Call {
        /// The call.
        call: Call<'static>,
        /// The types that its send has.
        sent: Signature,
        /// The types that its receive has room for.
        expected: Signature,
    },
    /// The program has freed this active request.
    Free(Request),
    /// A use of a file through MPI, which follows the answer.
    File(FileEvent),
    /// The library chooses among requests that it knows to be complete, which no other rank can notice.
    LocalChoice {
        /// How many answers there are. The first is what most libraries would do.
        count: u32,
        /// Whether the call is a test, so that the last answer is to find nothing.
        polls: bool,
    },
    /// A reading of the clock, in a simulation.
    Clock,
    /// Nothing but a pause, because the mailbox is filling up.
    Flush,
    /// Nothing but a pause, because a thread's turn has ended outside MPI.
    Switch,
    /// `MPI_Finalize`.
    Finalize,
    /// The rank was told to [fail its polls](Answer::FailPolls), and is still polling.
    StillPolling {
        /// Whether it has failed as many as it was told to, and has not run out of time.
        failed_all: bool,
    },
    /// The rank cannot go on, for this reason.
    Stop(StopKind, StopReason),
    /// The process ends with this status.
    Exit(i32),
    /// The process dies of this signal.
    Crash(i32),
}

impl Query {
    /// A call that moves no data.
    pub fn call(call: Call<'static>) -> Query {
        Query::Call { call, sent: Signature::default(), expected: Signature::default() }
    }

    /// Whether the rank takes no answer to it.
    pub fn is_last(&self) -> bool {
        matches!(self, Query::StillPolling { .. } | Query::Stop(..) | Query::Exit(_) | Query::Crash(_))
    }

    /// Whether it is a test, or a probe that does not block.
    pub fn is_poll(&self) -> bool {
        match self {
            Query::Call { call: Call::Wait { blocking, .. }, .. } => !blocking,
            Query::Call { call: Call::Probe(probe), .. } => !probe.blocking,
            _ => false,
        }
    }
}

/// How a paused rank goes on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Answer {
    /// The query has no result, or a test or a probe found nothing.
    #[default]
    Nothing,
    /// The call returns these requests. A receive that took a message has one payload, and a collective has one for each
    /// block that it [takes](rendez_model::Collective::taken).
    Done(Vec<Done>),
    /// Every request of a test, or of a wait for any or some, is complete. The library keeps the payloads, and gives the
    /// requests to the program by [local choices](Query::LocalChoice).
    AllComplete(Vec<Done>),
    /// A probe's message.
    Found(Envelope),
    /// The number that was chosen.
    Chosen(u32),
    /// The rank's virtual time in nanoseconds.
    Time(u64),
    /// This poll finds nothing, and nor do those that follow it, until the program makes another call.
    FailPolls {
        /// The polls of the loop. Any other ends the failing, unless none is listed.
        polls: Vec<Poll>,
        /// After so many, the rank says that it is [still polling](Query::StillPolling).
        most: u32,
        /// Whether the clock leaps ahead at each, so that any timeout passes.
        leaps: bool,
        /// Whether long timers expire too, once the clock has leapt in vain.
        expires_long_timers: bool,
    },
    /// This poll finds nothing, and takes [a day](Answer::TIME_OUT_NS).
    TimeOut,
}

impl Answer {
    /// How far the clock leaps at [`Answer::TimeOut`].
    pub const TIME_OUT_NS: u64 = 24 * 3_600 * 1_000_000_000;
}

/// What tells one poll of a loop from a poll that the loop does not make.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Poll {
    /// Its call stack.
    pub at: StackId,
    /// What it looks for, if it is a probe.
    pub probe: Option<ProbeCall>,
}

/// An answer, and before it the [freed](Query::Free) requests that have ended, whose payloads come first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Resumption {
    /// The freed requests.
    pub ended: Vec<Done>,
    /// The answer.
    pub answer: Answer,
    /// The thread that is given it and goes on, while the checker schedules the rank's threads.
    pub thread: ThreadId,
}

/// One record from a rank. `Q` is a [`Query`], and `P` a list of byte strings.
#[derive(Debug, Serialize, Deserialize)]
pub enum Item<Q, P> {
    /// The process with this number has called MPI for the first time.
    Joined(u32),
    /// The last of these before a pause awaits its answer. The rank has gone on past the others.
    Query {
        /// What the rank does.
        query: Q,
        /// Where.
        at: StackId,
        /// The bytes that it gives.
        payloads: P,
        /// The requests of an [`Answer::AllComplete`] that the program has not yet been given.
        withheld: Vec<Request>,
        /// How long the rank has slept since its last query, in a simulation.
        slept_ns: u64,
        /// The processor time that it has spent outside MPI since then, if it measures that.
        computed_ns: u64,
    },
    /// What a stack's hash stands for.
    Stack(StackId, CallStack),
    /// The next query ends a thread's turn.
    Turn(ThreadTurn),
    /// Something wrong that the rank goes on past.
    Finding(RankFinding),
    /// A buffer that this call stack has given to MPI is not protected for all the time that it is pending.
    Unprotected(StackId, Unprotected),
    /// The rank pauses. This is the last record of its turn.
    Paused(Pause),
    /// The process that was running the rank has ended with this status of `waitpid`, and its backup has taken over.
    Ended(i32),
}

/// A call whose pending buffers the program could touch unnoticed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unprotected {
    /// Its MPI function.
    pub function: String,
    /// Whether the buffer is one that it receives in.
    pub receives: bool,
}

/// The state of a paused rank's process.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Pause {
    /// The [epoch](Command::next_epoch) whose snapshots it can restore, if any.
    pub epoch: Option<u64>,
    /// The epoch whose snapshots its backup can restore: a fork that waits for this process to end.
    pub backup: Option<u64>,
    /// A hash of its memory, if it took a snapshot. Hashes of different epochs cannot be compared.
    pub digest: Option<u128>,
    /// The number of that snapshot.
    pub snapshot: Option<u32>,
    /// Whether its snapshots take more memory than they should.
    pub is_full: bool,
}

/// At which pauses a rank takes a snapshot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Capture {
    /// At none.
    #[default]
    Never,
    /// At a [local choice](Query::LocalChoice).
    AtLocalChoice,
    /// At any from which it can go on.
    Always,
}

/// What a paused rank does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    /// It goes on, from this snapshot if there is one, with the [`Resumption`] and the payloads that follow the command.
    Resume(Option<u32>),
    /// It takes a snapshot, and pauses again.
    Capture,
    /// It ends, so that its backup takes over.
    Quit,
}

/// The checker's turn.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Command {
    /// What to do.
    pub action: Action,
    /// Whether its next pause comes with a snapshot.
    pub capture: Capture,
    /// An *epoch* lasts from a rank's first snapshot until it makes a system call that no snapshot can undo. This is
    /// the number of the next one, should it begin.
    pub next_epoch: u64,
    /// The snapshots that are no longer needed.
    pub release: Vec<u32>,
    /// Whether it ends its epoch now, since no snapshot will be needed for long.
    pub ends_epoch: bool,
    /// Whether it forks a backup before a system call ends its epoch, if it has none.
    pub keeps_backup: bool,
}

bitflags::bitflags! {
    /// What a rank has met since the checker last asked. The lowest bits are the [freedoms](crate::Freedom).
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Observed: u32 {
        /// Its thread level is `MPI_THREAD_MULTIPLE`.
        const THREAD_MULTIPLE = 1 << 16;
        /// It has stopped, since the checker must schedule its threads.
        const NEEDS_SCHEDULING = 1 << 17;
        /// One of its threads has polled or slept, while the checker was scheduling them.
        const IDLE_THREADS = 1 << 18;
        /// It has opened a file with MPI.
        const MPI_IO = 1 << 20;
        /// It has used a file that another rank changes.
        const SHARED_FILES = 1 << 21;
        /// It has given `MPI_UNDEFINED` to a split.
        const UNDEFINED_COLOUR = 1 << 22;
        /// It has asked for the attributes of a file that the run has changed.
        const FILE_TIMES = 1 << 23;
        /// It has started a process.
        const CHILDREN = 1 << 24;
        /// Its code seems to have `rdrand` or `rdseed`.
        const PROCESSOR_RANDOMNESS = 1 << 25;
        /// It has set a timer of `timerfd_create`'s, which runs in real time.
        const REAL_TIMER = 1 << 26;
        /// It has set a timer whose signal would kill it.
        const FATAL_TIMER = 1 << 27;
        /// It has entered the handler of a long timer that was made to expire.
        const ENTERED_HANDLER = 1 << 28;
        /// It has returned from that handler.
        const LEFT_HANDLER = 1 << 29;
        /// It has read a clock, or has a timer running.
        const TIMED = 1 << 30;
        /// It has started a thread.
        const THREADS = 1 << 31;
        const _ = !0;
    }
}

impl Observed {
    /// What a verdict takes for granted of those of these that are no freedoms.
    pub fn assumptions(self) -> impl Iterator<Item = &'static str> {
        let all = [
            (
                Observed::IDLE_THREADS,
                "a thread's rounds of failed polls are all alike, and its timeouts of 4 s or more pass only when nothing \
                 else can happen",
            ),
            (Observed::THREADS, "the threads of each rank run in the one order that they took here"),
            (Observed::CHILDREN, "the processes that ranks start do as they did here, by the real clock"),
            (Observed::SHARED_FILES, "all ranks have the same files, and see each other's writes at once"),
            (
                Observed::MPI_IO,
                "opening or resizing a file, or a collective on its shared pointer, waits for every member; a \
                 non-blocking access reaches its file at once",
            ),
            (Observed::FILE_TIMES, "the times of the files that ranks write, which are real, steer no call"),
            (
                Observed::PROCESSOR_RANDOMNESS,
                "the numbers of rdrand and rdseed, which are real, steer no call",
            ),
            (Observed::REAL_TIMER, "the timers of timerfd_create, which are real, expire when they did here"),
            (Observed::FATAL_TIMER, "no timer kills a rank while it waits for another"),
            (
                Observed::UNDEFINED_COLOUR,
                "a rank that gives MPI_UNDEFINED to a split waits there for the others",
            ),
        ];
        // The order of threads that are scheduled is a freedom.
        let met =
            if self.contains(crate::Freedom::ThreadOrder.into()) { self - Observed::THREADS } else { self };
        all.into_iter().filter(move |&(flag, _)| met.contains(flag)).map(|(_, text)| text)
    }
}

impl From<crate::Freedom> for Observed {
    fn from(freedom: crate::Freedom) -> Observed {
        Observed::from_bits_retain(1 << freedom as u32)
    }
}

/// Byte strings, written whole and not byte by byte. They are read back as a `Vec<&[u8]>`.
pub struct Payloads<'a, B>(pub &'a [B]);

impl<B: AsRef<[u8]>> Serialize for Payloads<'_, B> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|bytes| serde_bytes::Bytes::new(bytes.as_ref())))
    }
}

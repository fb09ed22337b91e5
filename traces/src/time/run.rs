//! A run as the analysis of its time sees it: each rank's calls, and the messages and collectives that join them.

use super::intervals::{Interval, Intervals};
use rendez_model::{Envelope, Mode, Rank, Site};
use std::ops::Range;

/// One MPI call of a rank. The time between two calls is computing.
#[derive(Clone, Copy, Debug)]
pub(super) struct TimedCall {
    pub site: Site,
    /// The last `compute` statement since the previous call, in a scenario.
    pub work: Option<Site>,
    /// Whether it returned a message.
    pub receives: bool,
}

/// A rank's call, by its position among them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct CallId {
    pub rank: Rank,
    pub index: u32,
}

/// The code that runs between two calls. A `compute` statement is both its own ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Region {
    /// `None` at the program's start.
    pub after: Option<Site>,
    pub before: Site,
}

/// A message. Its calls are positions among those of its sender.
#[derive(Clone, Copy, Debug)]
pub(super) struct Message {
    pub envelope: Envelope,
    pub to: Rank,
    pub mode: Mode,
    pub sent_ns: u64,
    pub started: u32,
    pub completed: Option<u32>,
    pub is_cancelled: bool,
    pub receipt: Option<Receipt>,
}

impl Message {
    pub fn send(&self) -> CallId {
        CallId { rank: self.envelope.source, index: self.started }
    }

    pub fn at_receiver(&self, index: u32) -> CallId {
        CallId { rank: self.to, index }
    }
}

/// The calls by which a rank received a message, as positions among its calls.
#[derive(Clone, Copy, Debug)]
pub(super) struct Receipt {
    pub posted: u32,
    pub completed: u32,
    /// The call that chose it over others: a test, `waitany` or `waitsome` if one completed it, or else `posted`.
    pub chosen: u32,
}

/// One member's part in a collective.
#[derive(Clone, Debug)]
pub(super) struct Member {
    pub started: CallId,
    pub completed: Option<u32>,
    /// Those with whom it trades data in a neighbourhood collective. Empty in any other.
    pub neighbours: Box<[Rank]>,
}

#[derive(Debug, Default)]
pub(super) struct Run {
    pub start_ns: u64,
    pub end_ns: u64,
    /// By rank. Each ends with `MPI_Finalize`, which lasts until the run's end, or else with [`Trace::END`](crate::Trace::END).
    pub calls: Vec<Intervals<TimedCall>>,
    /// In the order in which they were sent. Other modules name a message by its index here.
    pub messages: Vec<Message>,
    /// The probes that found a message and left it, each with that message.
    pub probes: Vec<(CallId, usize)>,
    pub collectives: Vec<Vec<Member>>,
    /// The shortest message that does not go eagerly.
    pub eager_below: u64,
    /// Whether the trace has more calls than were read.
    pub is_truncated: bool,
}

impl Run {
    pub fn ranks(&self) -> impl Iterator<Item = Rank> + use<> {
        (0..self.calls.len() as u32).map(Rank)
    }

    pub fn call(&self, id: CallId) -> &Interval<TimedCall> {
        &self.calls[id.rank.index()][id.index as usize]
    }

    pub fn site(&self, id: CallId) -> Site {
        self.call(id).value.site
    }

    pub fn calls_of(&self, rank: Rank) -> impl DoubleEndedIterator<Item = CallId> + use<> {
        (0..self.calls[rank.index()].len() as u32).map(move |index| CallId { rank, index })
    }

    pub fn last_call(&self, rank: Rank) -> CallId {
        self.calls_of(rank).next_back().expect("every rank's calls have an end")
    }

    /// The last call of the rank that got to its own last.
    pub fn last_to_finish(&self) -> CallId {
        let ends = self.ranks().map(|rank| self.last_call(rank));
        ends.max_by_key(|&end| self.call(end).from_ns).expect("a job has a rank")
    }

    /// The computing that leads up to a call.
    pub fn computing_before(&self, id: CallId) -> (Region, Range<u64>) {
        let (call, previous) = (self.call(id), id.index.checked_sub(1));
        let previous = previous.map(|index| self.call(CallId { index, ..id }));
        let region = match call.value.work {
            Some(work) => Region { after: Some(work), before: work },
            None => Region { after: previous.map(|it| it.value.site), before: call.value.site },
        };
        (region, previous.map_or(self.start_ns, |it| it.to_ns)..call.from_ns)
    }

    /// Whether a message's send needs its receive in order to complete.
    pub fn needs_receive(&self, message: &Message) -> bool {
        match message.mode {
            Mode::Synchronous => true,
            Mode::Buffered => false,
            Mode::Standard | Mode::Ready => message.envelope.size >= self.eager_below,
        }
    }
}

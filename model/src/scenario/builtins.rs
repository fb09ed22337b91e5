//! The calls that a program can make: their names, arguments and results.

use super::value::{ANY, NULL, UNDEFINED};
use crate::{CollectiveKind, Mode, Quorum, RecvCall, Reduction};

/// What a call does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Verb {
    /// A send of this mode.
    Send(Mode),
    /// A receive.
    Recv,
    /// The receive of a message that a matched probe claimed.
    RecvClaimed,
    /// `sendrecv`.
    SendRecv,
    /// A probe that leaves its message in place.
    Probe,
    /// A probe that claims its message.
    MatchedProbe,
    /// A wait or a test.
    Wait(Quorum),
    /// `cancel`.
    Cancel,
    /// A collective of any kind but [`CollectiveKind::Neighbours`].
    Collective(CollectiveKind),
    /// The allgather with which `split` starts.
    Split,
    /// The definition of the new communicator, with which `split` ends. No program can name it.
    DefineCommunicator,
    /// `attach`.
    Attach,
    /// `detach`.
    Detach,
    /// `overtaking`.
    Overtaking,
    /// `unmap`.
    Unmap,
    /// `choose`.
    Choose,
    /// `compute`.
    Compute,
    /// `signal`.
    Signal,
    /// `await`.
    Await,
}

/// One of the language's calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallKind {
    /// What it does.
    pub verb: Verb,
    /// False for the calls that start an operation, the tests, `iprobe` and `improbe`.
    pub blocking: bool,
}

/// Each verb's blocking name, and its other one if it has one.
const CALLS: [(Verb, &str, Option<&str>); 34] = [
    (Verb::Send(Mode::Standard), "send", Some("isend")),
    (Verb::Send(Mode::Synchronous), "ssend", Some("issend")),
    (Verb::Send(Mode::Buffered), "bsend", Some("ibsend")),
    (Verb::Send(Mode::Ready), "rsend", Some("irsend")),
    (Verb::Recv, "recv", Some("irecv")),
    (Verb::RecvClaimed, "mrecv", Some("imrecv")),
    (Verb::SendRecv, "sendrecv", None),
    (Verb::Probe, "probe", Some("iprobe")),
    (Verb::MatchedProbe, "mprobe", Some("improbe")),
    (Verb::Wait(Quorum::All), "wait", Some("test")),
    (Verb::Wait(Quorum::All), "waitall", Some("testall")),
    (Verb::Wait(Quorum::Any), "waitany", Some("testany")),
    (Verb::Wait(Quorum::Some), "waitsome", Some("testsome")),
    (Verb::Cancel, "cancel", None),
    (Verb::Collective(CollectiveKind::Barrier), "barrier", Some("ibarrier")),
    (Verb::Collective(CollectiveKind::Bcast), "bcast", Some("ibcast")),
    (Verb::Collective(CollectiveKind::Reduce), "reduce", Some("ireduce")),
    (Verb::Collective(CollectiveKind::Allreduce), "allreduce", Some("iallreduce")),
    (Verb::Collective(CollectiveKind::Gather), "gather", Some("igather")),
    (Verb::Collective(CollectiveKind::Scatter), "scatter", Some("iscatter")),
    (Verb::Collective(CollectiveKind::Allgather), "allgather", Some("iallgather")),
    (Verb::Collective(CollectiveKind::Alltoall), "alltoall", Some("ialltoall")),
    (Verb::Collective(CollectiveKind::Scan), "scan", Some("iscan")),
    (Verb::Collective(CollectiveKind::Exscan), "exscan", Some("iexscan")),
    (Verb::Collective(CollectiveKind::ReduceScatter), "reduce_scatter", Some("ireduce_scatter")),
    (Verb::Split, "split", None),
    (Verb::Attach, "attach", None),
    (Verb::Detach, "detach", None),
    (Verb::Overtaking, "overtaking", None),
    (Verb::Unmap, "unmap", None),
    (Verb::Choose, "choose", None),
    (Verb::Compute, "compute", None),
    (Verb::Signal, "signal", None),
    (Verb::Await, "await", None),
];

pub fn names<'a>() -> impl Iterator<Item = &'a str> {
    CALLS.into_iter().flat_map(|(_, blocking, other)| [blocking].into_iter().chain(other))
}

pub fn find(name: &str) -> Option<CallKind> {
    let (verb, blocking, _) =
        CALLS.into_iter().find(|&(_, blocking, other)| blocking == name || other == Some(name))?;
    Some(CallKind { verb, blocking: blocking == name })
}

/// The first of a verb's blocking names, if a program can call it.
pub fn blocking_name(verb: Verb) -> Option<&'static str> {
    CALLS.into_iter().find(|call| call.0 == verb).map(|(_, blocking, _)| blocking)
}

/// Whether a call takes exactly one request.
pub fn takes_one_request(name: &str) -> bool {
    matches!(name, "wait" | "test" | "cancel")
}

/// An argument's name and its default.
pub type Parameter = (&'static str, Option<i64>);

/// The arguments in order. The machine reads them by these positions.
pub fn parameters(verb: Verb) -> &'static [Parameter] {
    const TO: Parameter = ("to", None);
    const FROM: Parameter = ("from", None);
    const TAG: Parameter = ("tag", Some(0));
    const SIZE: Parameter = ("size", Some(8));
    const ROOM: Parameter = ("size", Some(RecvCall::ENOUGH as i64));
    const VALUE: Parameter = ("value", Some(0));
    const COMM: Parameter = ("comm", Some(0));
    const BUFFER: Parameter = ("buffer", Some(NULL));
    const ROOT: Parameter = ("root", Some(0));
    const OP: Parameter = ("op", Some(0));
    match verb {
        Verb::Send(_) => &[TO, TAG, SIZE, VALUE, COMM, BUFFER],
        Verb::Recv => &[FROM, TAG, ROOM, COMM, BUFFER],
        Verb::RecvClaimed => &[("message", None), ROOM],
        Verb::SendRecv => &[TO, FROM, TAG, ("recv_tag", Some(0)), SIZE, ("room", ROOM.1), VALUE, COMM],
        Verb::Probe | Verb::MatchedProbe => &[FROM, TAG, COMM],
        Verb::Wait(_) | Verb::Cancel | Verb::Detach => &[],
        Verb::Collective(CollectiveKind::Barrier) | Verb::DefineCommunicator => &[COMM],
        Verb::Collective(kind) => match (kind.has_root(), kind.reduces()) {
            (true, true) => &[ROOT, VALUE, OP, SIZE, COMM],
            (true, false) => &[ROOT, VALUE, SIZE, COMM],
            (false, true) => &[VALUE, OP, SIZE, COMM],
            (false, false) => &[VALUE, SIZE, COMM],
        },
        Verb::Split => &[("color", Some(0)), ("key", Some(0)), COMM],
        Verb::Attach => &[("size", None)],
        Verb::Overtaking => &[COMM, ("allow", Some(1))],
        Verb::Unmap => &[("buffer", None)],
        Verb::Choose => &[("range", None)],
        Verb::Compute => &[("time", None)],
        Verb::Signal | Verb::Await => &[("counter", Some(0))],
    }
}

/// The operations of reductions with their names, by their numbers.
pub const REDUCTIONS: [(&str, Reduction); 4] = [
    ("sum", Reduction::Sum),
    ("min", Reduction::Min),
    ("max", Reduction::Max),
    ("ordered", Reduction::Other { commutes: false }),
];

/// What a call gives back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Yield {
    Nothing,
    Number,
    Request,
    Communicator,
    /// A status with these fields.
    Status(&'static [Field]),
}

/// What the call of this name gives back.
pub fn result(name: &str, kind: CallKind) -> Yield {
    use Field::*;
    match kind.verb {
        Verb::Probe => Yield::Status(&[Found, Source, Tag, Size]),
        Verb::MatchedProbe => Yield::Status(&[Found, Source, Tag, Size, Claim]),
        Verb::Wait(Quorum::All) if !takes_one_request(name) => Yield::Status(&[Found, Statuses]),
        Verb::Wait(Quorum::Any) => {
            Yield::Status(&[Found, Source, Tag, Size, Value, Values, Cancelled, Index])
        }
        Verb::Wait(Quorum::Some) => Yield::Status(&[Found, Count, Indices, Statuses]),
        Verb::Wait(Quorum::All) => Yield::Status(&[Found, Source, Tag, Size, Value, Values, Cancelled]),
        _ if !kind.blocking => Yield::Request,
        Verb::Recv | Verb::RecvClaimed | Verb::SendRecv => {
            Yield::Status(&[Found, Source, Tag, Size, Value, Cancelled])
        }
        Verb::Send(_) | Verb::Collective(CollectiveKind::Barrier) => Yield::Status(&[Found, Cancelled]),
        Verb::Collective(kind) if kind.gathers() => Yield::Status(&[Found, Values]),
        Verb::Collective(_) => Yield::Status(&[Found, Value]),
        Verb::Split => Yield::Communicator,
        Verb::Choose => Yield::Number,
        _ => Yield::Nothing,
    }
}

/// A part of a status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Source,
    Tag,
    Size,
    Value,
    Cancelled,
    Found,
    Index,
    Count,
    Indices,
    Statuses,
    /// What a collective gathered, by rank.
    Values,
    /// A matched probe's message, which only `mrecv` reads: its request, [`NO_PROCESS`] or null.
    Claim,
}

/// `MPI_MESSAGE_NO_PROC`: the claim of a matched probe of `null`.
pub const NO_PROCESS: i64 = -1;

impl Field {
    /// The fields that a program can name. The first five are also those of each of `statuses`.
    pub const NAMED: [(&str, Field); 11] = [
        ("source", Field::Source),
        ("tag", Field::Tag),
        ("size", Field::Size),
        ("value", Field::Value),
        ("cancelled", Field::Cancelled),
        ("found", Field::Found),
        ("index", Field::Index),
        ("count", Field::Count),
        ("indices", Field::Indices),
        ("statuses", Field::Statuses),
        ("values", Field::Values),
    ];

    /// Its name, if a program can name it.
    pub fn name(self) -> Option<&'static str> {
        Field::NAMED.into_iter().find(|&(_, field)| field == self).map(|(name, _)| name)
    }

    /// Its value in MPI's empty status.
    pub fn blank(self) -> i64 {
        match self {
            Field::Source | Field::Tag => ANY,
            Field::Index | Field::Count | Field::Indices => UNDEFINED,
            Field::Claim => NULL,
            _ => 0,
        }
    }
}

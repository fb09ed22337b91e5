//! A rank's queries to the checker, and their answers. Payloads travel beside these, in the order named.

use rendez_model::{Call, Comm, Envelope, Rank, Request, Status, StopKind, Tag};
use serde::{Deserialize, Serialize, Serializer};

/// The basic types in a message, by name, as runs. Neighbouring runs differ, and none is empty.
pub type Signature = Vec<(String, u64)>;

/// The arguments of a collective on which its members must agree.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CollectiveArguments {
    /// The blocking form's name, such as `MPI_Bcast`.
    pub name: String,
    /// Whether it blocks. MPI does not match one that does with one that does not.
    pub blocking: bool,
    /// The root, in the whole job's numbering, if there is one and the rank is told of it.
    pub root: Option<Rank>,
    /// The reduction's name, if the rank has a part in one.
    pub op: Option<String>,
}

/// What passes between a rank and one other member in a collective.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PeerData {
    /// The other member.
    pub peer: Rank,
    /// What the rank has for it.
    pub sent: Option<Signature>,
    /// What the rank needs from it, and so must wait for.
    pub expected: Option<Signature>,
}

/// Why a rank has paused. Its requests have the library's own numbers.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Query {
    /// It is in `MPI_Init`.
    Begin,
    /// A point-to-point call. A send has one payload.
    Call {
        /// The call.
        call: Call<'static>,
        /// What it sends.
        sent: Signature,
        /// What its receive has room for.
        expected: Signature,
    },
    /// A collective, with one payload for each peer, which is empty if the rank sends it nothing.
    Collective {
        /// Its request; a blocking one has one too.
        request: Request,
        /// Its communicator's context.
        comm: Comm,
        /// 0, unless it is persistent: members may start those in any order, so each has its own.
        tag: Tag,
        /// What it is.
        arguments: CollectiveArguments,
        /// One for each other member, by rank.
        peers: Vec<PeerData>,
        /// What the rank gives to itself, and what it takes that as.
        own: [Signature; 2],
    },
    /// The program has freed a send that is still active.
    Abandon(Request),
    /// `MPI_Buffer_detach`.
    Detach,
    /// `MPI_Wtime`, in a run that has virtual time.
    Clock,
    /// `MPI_Finalize`, with what the program has not freed.
    Finalize(Vec<String>),
    /// The rank cannot go on, for this reason.
    Stop(StopKind, String),
    /// The process ends with this status.
    Exit(i32),
    /// The process dies of this signal.
    Crash(i32),
}

impl Query {
    /// Whether the rank takes no answer to it.
    pub fn is_last(&self) -> bool {
        matches!(self, Query::Stop(..) | Query::Exit(_) | Query::Crash(_))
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

/// Where a program made a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallSite<'a> {
    /// The MPI function, if it is in one.
    pub function: &'a str,
    /// The shared object that called it; empty for the executable.
    pub object: &'a str,
    /// An address within the calling instruction, as the object's own file counts; 0 if it is unknown.
    pub address: u64,
}

/// All that a rank says when it pauses.
#[derive(Debug, Serialize, Deserialize)]
pub struct Pause<'a, A, P> {
    /// A [`Query`].
    pub query: A,
    /// Where the program is.
    #[serde(borrow)]
    pub call_site: CallSite<'a>,
    /// A list of byte strings.
    pub payloads: P,
    /// How long it has asked to sleep since its last pause.
    pub slept_ns: u64,
    /// Whether it has read the clock since its last pause.
    pub timed: bool,
}

/// Byte strings, written whole and not byte by byte. They are read back as a `Vec<&[u8]>`.
pub struct Payloads<'a>(pub &'a [&'a [u8]]);

impl Serialize for Payloads<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|bytes| serde_bytes::Bytes::new(bytes)))
    }
}

/// How a paused rank goes on.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Answer {
    /// The call has no result, or a test or a probe found nothing.
    Nothing,
    /// These requests are complete. Each receive has one payload, and a collective has one for each peer
    /// from which it expects something.
    Done(Vec<(Request, Status)>),
    /// A probe's message.
    Found(Envelope),
    /// The rank's virtual time in nanoseconds.
    Time(u64),
    /// The result of [`Call::Choose`].
    Chosen(u32),
    /// This poll finds nothing, nor do so many more, for which the rank does not pause.
    NothingFor(u32),
}

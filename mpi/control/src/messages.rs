//! A rank's queries to the checker, and their answers. Payloads travel beside these, in the order named.

use rendez_model::finding::StopReason;
use rendez_model::{Call, Done, Envelope, Signature, StopKind};
use serde::{Deserialize, Serialize, Serializer};

/// Why a rank has paused.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Query {
    /// It is in `MPI_Init`.
    Begin,
    /// A call of the engine. A send has one payload, and a collective one for each block of input that it reads.
    Call {
        /// The call.
        call: Call<'static>,
        /// The types that its send has.
        sent: Signature,
        /// The types that its receive has room for.
        expected: Signature,
    },
    /// `MPI_Wtime`, in a run that has virtual time.
    Clock,
    /// `MPI_Finalize`, with what the program has not freed.
    Finalize(Vec<String>),
    /// The rank cannot go on, for this reason.
    Stop(StopKind, StopReason),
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
    /// These requests are complete. A receive that took a message has one payload, and a collective has one for each
    /// block that it [takes](rendez_model::Collective::taken).
    Done(Vec<Done>),
    /// A probe's message.
    Found(Envelope),
    /// The rank's virtual time in nanoseconds.
    Time(u64),
    /// This poll finds nothing, nor do so many more, for which the rank does not pause.
    NothingFor(u32),
}

//! Arguments and results that C passes as numbers with special values, as structs or as function pointers.

use super::{Code, CommId, KeyvalId, SessionId, TypeId};
use crate::error::Result;
use std::sync::Arc;

/// The version and subversion of the standard that the library reports.
pub(crate) const MPI_VERSION: [u32; 2] = [3, 1];

/// A pointer of the program's that MPI keeps or hands back, and never follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Address(pub usize);

/// Where a call's data starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Buffer {
    /// `MPI_BOTTOM` is 0.
    At(usize),
    InPlace,
}

/// A count that MPI ignores on some ranks of a collective, and that is therefore checked only when it is used.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Count(pub i64);

impl Count {
    #[inline(always)]
    pub fn get(self) -> Result<usize> {
        usize::try_from(self.0).map_err(|_| error!(ERR_COUNT, "the count {} is negative", self.0))
    }
}

/// A source or a destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Peer {
    /// A rank in a communicator, not yet checked against its size.
    Rank(i32),
    /// `MPI_ANY_SOURCE`.
    Any,
    /// `MPI_PROC_NULL`.
    Null,
}

impl std::fmt::Display for Peer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Peer::Rank(rank) => write!(f, "rank {rank}"),
            Peer::Any => f.write_str("MPI_ANY_SOURCE"),
            Peer::Null => f.write_str("MPI_PROC_NULL"),
        }
    }
}

/// The tag of a receive, a probe or a status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TagPattern {
    /// Not yet checked.
    Exactly(i32),
    /// `MPI_ANY_TAG`.
    Any,
}

/// The root of a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Root {
    /// Not yet checked.
    Rank(i32),
    /// `MPI_ROOT`: this rank, between two groups.
    This,
    /// `MPI_PROC_NULL`: another rank of this group, between two groups.
    Other,
}

/// What a status says, other than its error.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Status {
    pub source: Peer,
    pub tag: TagPattern,
    pub bytes: u64,
    pub cancelled: bool,
}

impl Status {
    pub const EMPTY: Status = Status { source: Peer::Any, tag: TagPattern::Any, bytes: 0, cancelled: false };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ThreadLevel {
    Single,
    Funneled,
    Serialized,
    Multiple,
}

/// How two groups or communicators compare, from the closest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Comparison {
    Identical,
    Congruent,
    Similar,
    Unequal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TopologyKind {
    Cartesian,
    Graph,
    DistributedGraph,
    None,
}

/// How `MPI_Comm_split_type` splits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SplitType {
    SharedMemory,
    HardwareGuided,
    HardwareUnguided,
    ResourceGuided,
    Undefined,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TypeClass {
    Real,
    Integer,
    Complex,
}

/// Which dimension of an array varies fastest: the last in C, and the first in Fortran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    C,
    Fortran,
}

/// How one dimension of an array is distributed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Distribution {
    Block,
    Cyclic,
    None,
}

/// The size of a distribution's blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BlockSize {
    Of(i32),
    Default,
}

/// The constructor that made a datatype.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Combiner {
    Named,
    Dup,
    Contiguous,
    Vector,
    Hvector,
    Indexed,
    Hindexed,
    IndexedBlock,
    HindexedBlock,
    Struct,
    Subarray,
    Darray,
    F90Real,
    F90Complex,
    F90Integer,
    Resized,
}

/// Whether a datatype's constructor is the one that takes `int`s, or its `_c` form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Width {
    Int,
    Large,
}

/// An integer argument of a datatype's constructor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Integer {
    Number(i64),
    Order(Order),
    Distribution(Distribution),
    BlockSize(BlockSize),
    Undefined,
}

/// The longest key and value of an info object, which an ABI's header states.
#[derive(Clone, Copy, Debug)]
pub(crate) struct InfoLimits {
    pub key_bytes: usize,
    pub value_bytes: usize,
}

/// An attribute that every communicator has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PredefinedKey {
    TagUpperBound,
    Host,
    Io,
    WtimeIsGlobal,
    UniverseSize,
    LastUsedCode,
    ApplicationNumber,
}

/// The language that sets or reads an attribute. C's attributes are addresses and Fortran's are numbers, so C is given
/// the address of a number that Fortran has set, or that is predefined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Language {
    C,
    Fortran,
}

/// A key by which a communicator's attribute is read.
#[derive(Clone, Copy, Debug)]
pub(crate) enum AttributeKey {
    Made(KeyvalId),
    Predefined(PredefinedKey, Language),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum PredefinedValue {
    Number(u32),
    Peer(Peer),
    /// The last error code, after the program has added so many.
    LastCode(u32),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum AttributeValue {
    Stored(Address),
    Predefined(PredefinedKey, Language, PredefinedValue),
}

/// The object that has an attribute.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Holder {
    Communicator(CommId),
    Datatype(TypeId),
}

/// A reduction of so many items: those at the first address go into those at the second.
pub(crate) struct UserFunction {
    pub call: Box<dyn Fn(Address, Address, u64, TypeId)>,
    /// Where the program's function is, unless a language binding hides it.
    pub address: Option<Address>,
}

/// An error handler. A thread-safe call may run it on any thread.
pub(crate) type HandlerFunction = Arc<dyn Fn(CommId, Code) + Send + Sync>;

/// The same for a session.
pub(crate) type SessionHandlerFunction = Arc<dyn Fn(SessionId, Code) + Send + Sync>;

/// One of the program's functions. A language binding may later ask that it be called in another way.
pub(crate) struct Callback<F: ?Sized> {
    pub call: Box<F>,
    pub address: Address,
}

/// Takes an attribute's holder, its key, the key's state and the value. Gives the duplicate's value, if it has one.
pub(crate) type CopyCall = dyn Fn(Holder, KeyvalId, Address, Address) -> (Code, Option<Address>);
pub(crate) type CopyFunction = Option<Callback<CopyCall>>;

/// Takes the same as a [`CopyCall`].
pub(crate) type DeleteCall = dyn Fn(Holder, KeyvalId, Address, Address) -> Code;
pub(crate) type DeleteFunction = Option<Callback<DeleteCall>>;

/// The callbacks of a generalized request take its state, and the last also whether it is complete.
pub(crate) type QueryFunction = Option<Box<dyn Fn(Address) -> (Code, Status)>>;
pub(crate) type FreeFunction = Option<Box<dyn Fn(Address) -> Code>>;
pub(crate) type CancelFunction = Option<Box<dyn Fn(Address, bool) -> Code>>;

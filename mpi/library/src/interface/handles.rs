//! Handles. Each is an index among the objects of its kind, and may be stale: it is checked when it is used.

use super::Code;

/// The predefined objects of a kind have indices below this, and those that the program makes have the rest.
pub(crate) const FIRST_MADE: u32 = 256;

/// Indices are below this, so that an ABI has bits left for a handle's kind.
pub(crate) const HANDLES_MAX: u32 = 1 << 26;

/// A kind of handle.
pub(crate) trait Handle: Copy + Eq {
    /// What it names, such as "a communicator".
    const ARTICLE: &str;
    const NOUN: &str;
    /// The class of the error that a bad one raises.
    const ERROR: Code;
    const NULL: Self;
    /// Stands for any value that was never a handle of this kind.
    const INVALID: Self;

    fn from_index(index: u32) -> Self;
    fn index(self) -> usize;
}

macro_rules! handles {
    ($($name:ident: $article:literal $noun:literal $error:ident,)*) => {$(
        #[doc = concat!("Names ", $article, " ", $noun, ".")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) struct $name(pub u32);

        impl Handle for $name {
            const ARTICLE: &str = $article;
            const NOUN: &str = $noun;
            const ERROR: Code = Code::$error;
            const NULL: Self = $name(1 << 31);
            const INVALID: Self = $name(u32::MAX);

            #[inline(always)]
            fn from_index(index: u32) -> Self {
                $name(index)
            }

            #[inline(always)]
            fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

handles! {
    CommId: "a" "communicator" ERR_COMM,
    GroupId: "a" "group" ERR_GROUP,
    TypeId: "a" "datatype" ERR_TYPE,
    OpId: "an" "operation" ERR_OP,
    InfoId: "an" "info object" ERR_INFO,
    KeyvalId: "an" "attribute key" ERR_KEYVAL,
    HandlerId: "an" "error handler" ERR_ARG,
    SessionId: "a" "session" ERR_SESSION,
    FileId: "a" "file" ERR_FILE,
    RequestId: "a" "request" ERR_REQUEST,
}

impl CommId {
    pub const WORLD: CommId = CommId(0);
    pub const SELF: CommId = CommId(1);
}

impl GroupId {
    pub const EMPTY: GroupId = GroupId(0);
}

impl InfoId {
    pub const ENV: InfoId = InfoId(0);
}

impl HandlerId {
    pub const ERRORS_ARE_FATAL: HandlerId = HandlerId(0);
    pub const ERRORS_RETURN: HandlerId = HandlerId(1);
    pub const ERRORS_ABORT: HandlerId = HandlerId(2);
}

/// Names the message of a matched probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MessageId {
    /// The request that holds it, which is null for `MPI_MESSAGE_NULL`.
    Held(RequestId),
    /// What a probe of `MPI_PROC_NULL` finds.
    NoProcess,
}

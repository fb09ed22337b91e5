//! MPI's error codes.

macro_rules! codes {
    ($($class:ident $meaning:literal,)*) => {
        /// The result of a call or of a callback. The library's own codes are their classes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(non_camel_case_types, clippy::upper_case_acronyms, reason = "they are the standard's names")]
        pub(crate) enum Code {
            $($class,)*
            /// One of the program's own, counted from 0.
            Added(u32),
            /// A number from the program that is no code.
            Unknown(i32),
        }

        impl Code {
            /// What a predefined class means.
            pub fn meaning(self) -> Option<&'static str> {
                match self {
                    $(Code::$class => Some($meaning),)*
                    Code::Added(_) | Code::Unknown(_) => None,
                }
            }
        }
    };
}

codes! {
    SUCCESS "no error",
    ERR_BUFFER "invalid buffer",
    ERR_COUNT "invalid count",
    ERR_TYPE "invalid datatype",
    ERR_TAG "invalid tag",
    ERR_COMM "invalid communicator",
    ERR_RANK "invalid rank",
    ERR_ROOT "invalid root",
    ERR_GROUP "invalid group",
    ERR_OP "invalid operation",
    ERR_TOPOLOGY "invalid topology",
    ERR_DIMS "invalid dimensions",
    ERR_ARG "invalid argument",
    ERR_UNKNOWN "unknown error",
    ERR_TRUNCATE "message truncated",
    ERR_OTHER "other error",
    ERR_INTERN "internal error",
    ERR_IN_STATUS "the error is in a status",
    ERR_PENDING "pending request",
    ERR_REQUEST "invalid request",
    ERR_ACCESS "access denied",
    ERR_AMODE "invalid access mode",
    ERR_BAD_FILE "invalid file name",
    ERR_CONVERSION "failed data conversion",
    ERR_DUP_DATAREP "the data representation exists",
    ERR_FILE_EXISTS "the file exists",
    ERR_FILE_IN_USE "the file is in use",
    ERR_FILE "invalid file",
    ERR_INFO "invalid info object",
    ERR_INFO_KEY "invalid info key",
    ERR_INFO_VALUE "invalid info value",
    ERR_INFO_NOKEY "no such info key",
    ERR_IO "input or output failed",
    ERR_NAME "no such service name",
    ERR_NO_MEM "out of memory",
    ERR_NOT_SAME "the ranks' arguments differ",
    ERR_NO_SPACE "out of space",
    ERR_NO_SUCH_FILE "no such file",
    ERR_PORT "invalid port",
    ERR_QUOTA "quota exceeded",
    ERR_READ_ONLY "the file is read-only",
    ERR_SERVICE "invalid service",
    ERR_SPAWN "cannot spawn",
    ERR_UNSUPPORTED_DATAREP "unsupported data representation",
    ERR_UNSUPPORTED_OPERATION "unsupported operation",
    ERR_WIN "invalid window",
    ERR_BASE "invalid base address",
    ERR_LOCKTYPE "invalid lock type",
    ERR_KEYVAL "invalid attribute key",
    ERR_RMA_CONFLICT "conflicting accesses to a window",
    ERR_RMA_SYNC "wrong synchronisation of a window",
    ERR_SIZE "invalid size",
    ERR_DISP "invalid displacement",
    ERR_ASSERT "invalid assertion",
    ERR_RMA_RANGE "outside the window",
    ERR_RMA_ATTACH "cannot attach the memory",
    ERR_RMA_SHARED "cannot share the memory",
    ERR_RMA_FLAVOR "wrong flavour of window",
    ERR_SESSION "invalid session",
    ERR_PROC_ABORTED "a peer has aborted",
    ERR_VALUE_TOO_LARGE "the value is too large to store",
    ERR_ERRHANDLER "invalid error handler",
    ERR_ABI "the ABI is used wrongly",
    T_ERR_MEMORY "the tool interface is out of memory",
    T_ERR_NOT_INITIALIZED "the tool interface is not initialized",
    T_ERR_CANNOT_INIT "the tool interface cannot be initialized",
    T_ERR_NOT_ACCESSIBLE "the variable is not accessible",
    T_ERR_NOT_SUPPORTED "the tool interface does not support that",
    T_ERR_INVALID "invalid use of the tool interface",
    T_ERR_INVALID_INDEX "invalid index",
    T_ERR_INVALID_ITEM "invalid item",
    T_ERR_INVALID_NAME "invalid name",
    T_ERR_INVALID_HANDLE "invalid handle",
    T_ERR_INVALID_SESSION "invalid session of performance variables",
    T_ERR_OUT_OF_HANDLES "out of handles",
    T_ERR_OUT_OF_SESSIONS "out of sessions of performance variables",
    T_ERR_CVAR_SET_NOT_NOW "the variable cannot be set now",
    T_ERR_CVAR_SET_NEVER "the variable can never be set",
    T_ERR_PVAR_NO_STARTSTOP "the variable cannot be started or stopped",
    T_ERR_PVAR_NO_WRITE "the variable cannot be written",
    T_ERR_PVAR_NO_ATOMIC "the variable cannot be read and reset at once",
}

impl std::fmt::Display for Code {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Code::Added(index) => write!(f, "user-defined code {}", index + 1),
            Code::Unknown(number) => write!(f, "{number}"),
            class => write!(f, "MPI_{class:?}"),
        }
    }
}

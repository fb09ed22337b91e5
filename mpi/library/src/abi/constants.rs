//! The values of MPICH's constants. Datatypes and operations have theirs in their own tables.

use super::{CommId, GroupId, HandlerId, InfoId, MessageId, OpId, RequestId, TypeId};

macro_rules! constants {
    ($($in_c:literal, $kind:ty = $make:path { $($name:ident = $value:expr,)* })*) => {
        $($(#[allow(dead_code)] pub(crate) const $name: $kind = $make($value);)*)*

        /// Each constant's C type, name and value.
        #[cfg(test)]
        pub(super) const CONSTANTS: &[(&str, &str, i32)] = &[$($(($in_c, stringify!($name), $value),)*)*];
    };
}

constants! {
    "int", i32 = plain {
        VERSION = 3, SUBVERSION = 1, SUCCESS = 0, ERR_LASTCODE = 0x3fff_ffff,
        PROC_NULL = -1, ANY_SOURCE = -2, ROOT = -3, ANY_TAG = -1, UNDEFINED = -32766, BSEND_OVERHEAD = 96,
        IDENT = 0, CONGRUENT = 1, SIMILAR = 2, UNEQUAL = 3,
        THREAD_SINGLE = 0, THREAD_FUNNELED = 1, THREAD_SERIALIZED = 2, THREAD_MULTIPLE = 3,
        GRAPH = 1, CART = 2, DIST_GRAPH = 3, COMM_TYPE_SHARED = 1,
        MAX_PROCESSOR_NAME = 128, MAX_OBJECT_NAME = 128, MAX_ERROR_STRING = 512, MAX_INFO_KEY = 255,
        MAX_INFO_VAL = 1024, MAX_LIBRARY_VERSION_STRING = 8192, MAX_PORT_NAME = 256,
        MAX_DATAREP_STRING = 128,
        KEYVAL_INVALID = 0x2400_0000, TAG_UB = 0x6440_0001, HOST = 0x6440_0003, IO = 0x6440_0005,
        WTIME_IS_GLOBAL = 0x6440_0007, UNIVERSE_SIZE = 0x6440_0009, LASTUSEDCODE = 0x6440_000b,
        APPNUM = 0x6440_000d,
        TYPECLASS_REAL = 1, TYPECLASS_INTEGER = 2, TYPECLASS_COMPLEX = 3, ORDER_C = 56, ORDER_FORTRAN = 57,
        DISTRIBUTE_BLOCK = 121, DISTRIBUTE_CYCLIC = 122, DISTRIBUTE_NONE = 123,
        DISTRIBUTE_DFLT_DARG = -49767,
        COMBINER_NAMED = 1, COMBINER_DUP = 2, COMBINER_CONTIGUOUS = 3, COMBINER_VECTOR = 4,
        COMBINER_HVECTOR_INTEGER = 5, COMBINER_HVECTOR = 6, COMBINER_INDEXED = 7,
        COMBINER_HINDEXED_INTEGER = 8, COMBINER_HINDEXED = 9, COMBINER_INDEXED_BLOCK = 10,
        COMBINER_STRUCT_INTEGER = 11, COMBINER_STRUCT = 12, COMBINER_SUBARRAY = 13, COMBINER_DARRAY = 14,
        COMBINER_F90_REAL = 15, COMBINER_F90_COMPLEX = 16, COMBINER_F90_INTEGER = 17,
        COMBINER_RESIZED = 18, COMBINER_HINDEXED_BLOCK = 19,
        // Those of windows and files are here so that programs which mention them compile.
        WIN_BASE = 0x6600_0001, WIN_SIZE = 0x6600_0003, WIN_DISP_UNIT = 0x6600_0005,
        WIN_CREATE_FLAVOR = 0x6600_0007, WIN_MODEL = 0x6600_0009, WIN_NULL = 0x2000_0000,
        WIN_FLAVOR_CREATE = 1, WIN_FLAVOR_ALLOCATE = 2, WIN_FLAVOR_DYNAMIC = 3, WIN_FLAVOR_SHARED = 4,
        WIN_SEPARATE = 1, WIN_UNIFIED = 2, LOCK_EXCLUSIVE = 234, LOCK_SHARED = 235, MODE_NOCHECK = 1024,
        MODE_NOSTORE = 2048, MODE_NOPUT = 4096, MODE_NOPRECEDE = 8192, MODE_NOSUCCEED = 16384,
        MODE_CREATE = 1, MODE_RDONLY = 2, MODE_WRONLY = 4, MODE_RDWR = 8, MODE_DELETE_ON_CLOSE = 16,
        MODE_UNIQUE_OPEN = 32, MODE_EXCL = 64, MODE_APPEND = 128, MODE_SEQUENTIAL = 256,
        SEEK_SET = 600, SEEK_CUR = 602, SEEK_END = 604, DISPLACEMENT_CURRENT = -54_278_278,
    }
    "MPI_Comm", CommId = CommId {
        COMM_NULL = 0x0400_0000, COMM_WORLD = 0x4400_0000, COMM_SELF = 0x4400_0001,
    }
    "MPI_Group", GroupId = GroupId {
        GROUP_NULL = 0x0800_0000, GROUP_EMPTY = 0x4800_0000,
    }
    "MPI_Datatype", TypeId = TypeId {
        DATATYPE_NULL = 0x0c00_0000,
    }
    "MPI_Op", OpId = OpId {
        OP_NULL = 0x1800_0000,
    }
    "MPI_Info", InfoId = InfoId {
        INFO_NULL = 0x1c00_0000, INFO_ENV = 0x5c00_0001,
    }
    "MPI_Request", RequestId = RequestId {
        REQUEST_NULL = 0x2c00_0000,
    }
    "MPI_Message", MessageId = MessageId {
        MESSAGE_NULL = 0x2c00_0000, MESSAGE_NO_PROC = 0x6c00_0000,
    }
    "MPI_Errhandler", HandlerId = HandlerId {
        ERRHANDLER_NULL = 0x1400_0000, ERRORS_ARE_FATAL = 0x5400_0000, ERRORS_RETURN = 0x5400_0001,
        ERRORS_ABORT = 0x5400_0003,
    }
}

const fn plain(value: i32) -> i32 {
    value
}

/// `MPI_IN_PLACE`.
pub(crate) const IN_PLACE: usize = usize::MAX;

macro_rules! error_classes {
    ($($name:ident = $value:literal $text:literal,)*) => {
        $(#[allow(dead_code)] pub(crate) const $name: i32 = $value;)*

        /// Each class of error, with its name and its meaning.
        pub(crate) const ERROR_CLASSES: &[(i32, &str, &str)] = &[$(($value, stringify!($name), $text),)*];
    };
}

error_classes! {
    ERR_BUFFER = 1 "invalid buffer",
    ERR_COUNT = 2 "invalid count",
    ERR_TYPE = 3 "invalid datatype",
    ERR_TAG = 4 "invalid tag",
    ERR_COMM = 5 "invalid communicator",
    ERR_RANK = 6 "invalid rank",
    ERR_ROOT = 7 "invalid root",
    ERR_GROUP = 8 "invalid group",
    ERR_OP = 9 "invalid operation",
    ERR_TOPOLOGY = 10 "invalid topology",
    ERR_DIMS = 11 "invalid dimensions",
    ERR_ARG = 12 "invalid argument",
    ERR_UNKNOWN = 13 "unknown error",
    ERR_TRUNCATE = 14 "message truncated",
    ERR_OTHER = 15 "other error",
    ERR_INTERN = 16 "internal error",
    ERR_IN_STATUS = 17 "the error is in a status",
    ERR_PENDING = 18 "pending request",
    ERR_REQUEST = 19 "invalid request",
    ERR_ACCESS = 20 "access denied",
    ERR_AMODE = 21 "invalid access mode",
    ERR_BAD_FILE = 22 "invalid file name",
    ERR_CONVERSION = 23 "failed data conversion",
    ERR_DUP_DATAREP = 24 "the data representation exists",
    ERR_FILE_EXISTS = 25 "the file exists",
    ERR_FILE_IN_USE = 26 "the file is in use",
    ERR_FILE = 27 "invalid file",
    ERR_INFO = 28 "invalid info object",
    ERR_INFO_KEY = 29 "invalid info key",
    ERR_INFO_VALUE = 30 "invalid info value",
    ERR_INFO_NOKEY = 31 "no such info key",
    ERR_IO = 32 "input or output failed",
    ERR_NAME = 33 "no such service name",
    ERR_NO_MEM = 34 "out of memory",
    ERR_NOT_SAME = 35 "the ranks' arguments differ",
    ERR_NO_SPACE = 36 "out of space",
    ERR_NO_SUCH_FILE = 37 "no such file",
    ERR_PORT = 38 "invalid port",
    ERR_QUOTA = 39 "quota exceeded",
    ERR_READ_ONLY = 40 "the file is read-only",
    ERR_SERVICE = 41 "invalid service",
    ERR_SPAWN = 42 "cannot spawn",
    ERR_UNSUPPORTED_DATAREP = 43 "unsupported data representation",
    ERR_UNSUPPORTED_OPERATION = 44 "unsupported operation",
    ERR_WIN = 45 "invalid window",
    ERR_BASE = 46 "invalid base address",
    ERR_LOCKTYPE = 47 "invalid lock type",
    ERR_KEYVAL = 48 "invalid attribute key",
    ERR_RMA_CONFLICT = 49 "conflicting accesses to a window",
    ERR_RMA_SYNC = 50 "wrong synchronisation of a window",
    ERR_SIZE = 51 "invalid size",
    ERR_DISP = 52 "invalid displacement",
    ERR_ASSERT = 53 "invalid assertion",
    ERR_RMA_RANGE = 55 "outside the window",
    ERR_RMA_ATTACH = 56 "cannot attach the memory",
    ERR_RMA_SHARED = 57 "cannot share the memory",
    ERR_RMA_FLAVOR = 58 "wrong flavour of window",
}

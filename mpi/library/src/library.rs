//! All that the library knows.

use crate::abi::*;
use crate::backend::Slot;
use crate::buffer::Pool;
use crate::calls::repeats::Repeats;
use crate::datatype::Datatype;
use crate::error::{Codes, Result};
use crate::objects::{Communicator, Group, Handler, Info, Keyval, Op};
use crate::plan::Spares;
use crate::request::Requests;
use crate::table::Table;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Unstarted,
    Running,
    Finalized,
}

/// Each part is borrowed on its own and briefly, since the program's callbacks may call MPI.
pub(crate) struct Library {
    pub phase: Cell<Phase>,
    pub call: Cell<&'static &'static str>,
    pub backend: RefCell<Slot>,
    pub requests: Requests,
    pub comms: Table<Communicator>,
    pub groups: Table<Group>,
    pub types: Table<Datatype>,
    pub ops: Table<Op>,
    pub infos: Table<Info>,
    pub keyvals: Table<Keyval>,
    pub handlers: Table<Handler>,
    pub codes: RefCell<Codes>,
    pub pool: Pool,
    /// The backend packs longer messages itself.
    pub packed_bytes_max: Cell<u64>,
    pub spares: Spares,
    pub repeats: Repeats,
    /// How many contexts this rank has proposed.
    pub proposals: Cell<u32>,
    /// The buffer of `MPI_Buffer_attach`, and its size.
    pub attached: Cell<Option<(Address, i32)>>,
    /// The level of thread support, and the thread that called `MPI_Init`.
    pub threads: Cell<(i32, libc::pthread_t)>,
    /// The values of the predefined attributes, which MPI hands out by address.
    pub predefined: [Cell<i32>; 7],
}

// SAFETY: The library offers no more than `MPI_THREAD_SERIALIZED`, under which the program makes one call at
// a time and orders them itself.
#[allow(unsafe_code)]
unsafe impl Sync for Library {}

pub(crate) static LIBRARY: Library = Library {
    phase: Cell::new(Phase::Unstarted),
    call: Cell::new(&"MPI_Init"),
    backend: RefCell::new(Slot::Empty),
    requests: Requests::new(),
    comms: Table::new("communicator", COMM_NULL.0, ERR_COMM),
    groups: Table::new("group", GROUP_NULL.0, ERR_GROUP),
    types: Table::new("datatype", DATATYPE_NULL.0, ERR_TYPE),
    ops: Table::new("operation", OP_NULL.0, ERR_OP),
    infos: Table::new("info object", INFO_NULL.0, ERR_INFO),
    keyvals: Table::new("attribute key", KEYVAL_INVALID, ERR_KEYVAL),
    handlers: Table::new("error handler", ERRHANDLER_NULL.0, ERR_ARG),
    codes: RefCell::new(Codes { added: Vec::new(), latest: None }),
    pool: Pool::new(),
    packed_bytes_max: Cell::new(u64::MAX),
    spares: Spares::new(),
    repeats: Repeats::new(),
    proposals: Cell::new(0),
    attached: Cell::new(None),
    threads: Cell::new((THREAD_SINGLE, 0)),
    predefined: [const { Cell::new(0) }; 7],
};

impl Library {
    /// The name of the function that the program is in.
    pub fn call(&self) -> &'static str {
        self.call.get()
    }

    /// The objects that the program has made and not freed, in words.
    pub fn leaks(&self) -> Vec<String> {
        [self.requests.leaks(), self.comms.leaks(), self.groups.leaks(), self.types.leaks(), self.ops.leaks()]
            .concat()
    }
}

macro_rules! lookups {
    ($($handle:ident => $table:ident: $object:ty,)*) => {$(
        impl $handle {
            /// The object that it names.
            #[inline(always)]
            pub fn get(self) -> Result<Rc<$object>> {
                LIBRARY.$table.get(self.0)
            }
        }
    )*};
}

lookups! {
    CommId => comms: Communicator,
    GroupId => groups: Group,
    TypeId => types: Datatype,
    OpId => ops: Op,
    InfoId => infos: Info,
    HandlerId => handlers: Handler,
}

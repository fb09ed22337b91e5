//! MPICH's handles. The top two bits say where an object lives, the next four its kind, and the rest which it is.

use super::Mpich;
use super::constants::*;
use super::types::*;
use crate::abi::{Decode, Encode};
use crate::error::Result;
use crate::interface::*;
use std::hint::cold_path;

/// The top bits of a handle that the program has made, and those that hold its index.
const MADE: i32 = 0xc000_0000_u32 as i32;
const INDEX: i32 = HANDLES_MAX as i32 - 1;

/// The handles of one kind.
struct Kind {
    null: i32,
    /// Those of the predefined objects, by the core's index.
    predefined: &'static [i32],
}

impl Kind {
    #[inline(always)]
    fn decode<H: Handle>(&self, raw: i32) -> H {
        match self.predefined.iter().position(|&known| known == raw) {
            Some(index) => H::from_index(index as u32),
            None => self.decode_made(raw),
        }
    }

    #[inline(always)]
    fn decode_made<H: Handle>(&self, raw: i32) -> H {
        match (raw ^ (MADE | self.null)) as u32 {
            index @ FIRST_MADE..HANDLES_MAX => H::from_index(index),
            _ => {
                cold_path();
                if raw == self.null { H::NULL } else { H::INVALID }
            }
        }
    }

    fn encode<H: Handle>(&self, handle: H) -> i32 {
        match self.predefined.get(handle.index()) {
            Some(&known) => known,
            None if handle == H::NULL => self.null,
            None => MADE | self.null | handle.index() as i32 & INDEX,
        }
    }
}

/// Puts a table's handles in the order of the core's enum.
macro_rules! by_index {
    ($table:ident) => {{
        let (mut handles, mut row) = ([0; $table.len()], 0);
        while row < handles.len() {
            handles[$table[row].0 as usize] = $table[row].1;
            row += 1;
        }
        handles
    }};
}

const COMMS: Kind = Kind { null: COMM_NULL.0, predefined: &[COMM_WORLD.0, COMM_SELF.0] };
const GROUPS: Kind = Kind { null: GROUP_NULL.0, predefined: &[GROUP_EMPTY.0] };
const TYPES: Kind = Kind { null: DATATYPE_NULL.0, predefined: &by_index!(DATATYPES) };
const OPERATIONS: Kind = Kind { null: OP_NULL.0, predefined: &by_index!(OPS) };
const INFOS: Kind = Kind { null: INFO_NULL.0, predefined: &[INFO_ENV.0] };
const SESSIONS: Kind = Kind { null: SESSION_NULL.0, predefined: &[] };
const KEYVALS: Kind = Kind { null: KEYVAL_INVALID, predefined: &[] };
const HANDLERS: Kind =
    Kind { null: ERRHANDLER_NULL.0, predefined: &[ERRORS_ARE_FATAL.0, ERRORS_RETURN.0, ERRORS_ABORT.0] };

conversions! {
    MPI_Comm => CommId: |raw| COMMS.decode(raw.0),
    MPI_Group => GroupId: |raw| GROUPS.decode(raw.0),
    MPI_Datatype => TypeId: |raw| datatype(raw.0),
    MPI_Op => OpId: |raw| operation(raw.0),
    MPI_Info => InfoId: |raw| INFOS.decode(raw.0),
    MPI_Session => SessionId: |raw| SESSIONS.decode(raw.0),
    i32 => KeyvalId: |raw| KEYVALS.decode(raw),
    MPI_Errhandler => HandlerId: |raw| HANDLERS.decode(raw.0),
    MPI_Request => RequestId: |raw| RequestId((raw.0 ^ REQUEST_BASE) as u32),
    MPI_Message => MessageId: |raw| match raw {
        MESSAGE_NO_PROC => MessageId::NoProcess,
        _ => MessageId::Held(Mpich::decode(MPI_Request(raw.0))?),
    },
    ;
    CommId => MPI_Comm: |id| MPI_Comm(COMMS.encode(id)),
    GroupId => MPI_Group: |id| MPI_Group(GROUPS.encode(id)),
    TypeId => MPI_Datatype: |id| MPI_Datatype(TYPES.encode(id)),
    OpId => MPI_Op: |id| MPI_Op(OPERATIONS.encode(id)),
    InfoId => MPI_Info: |id| MPI_Info(INFOS.encode(id)),
    SessionId => MPI_Session: |id| MPI_Session(SESSIONS.encode(id)),
    KeyvalId => i32: |id| KEYVALS.encode(id),
    HandlerId => MPI_Errhandler: |id| MPI_Errhandler(HANDLERS.encode(id)),
    RequestId => MPI_Request: |id| MPI_Request(id.0 as i32 ^ REQUEST_BASE),
    MessageId => MPI_Message: |id| match id {
        MessageId::NoProcess => MESSAGE_NO_PROC,
        MessageId::Held(request) => MPI_Message(Mpich::encode(request).0),
    },
    Holder => i32: |holder| match holder {
        Holder::Communicator(comm) => COMMS.encode(comm),
        Holder::Datatype(datatype) => TYPES.encode(datatype),
    },
}

/// The handle of request 0. It is chosen so that the same arithmetic converts the null request.
const REQUEST_BASE: i32 = REQUEST_NULL.0 ^ RequestId::NULL.0 as i32;

#[inline(always)]
fn datatype(raw: i32) -> TypeId {
    /// The predefined types by the low bytes of their handles. A handle of 0 is invalid, as the empty slots say.
    static SLOTS: [(i32, TypeId); 256] = {
        let (mut slots, mut row) = ([(0, TypeId::INVALID); 256], 0);
        while row < DATATYPES.len() {
            let (basic, raw) = DATATYPES[row];
            // The padded pairs have negative handles, and share their low bytes with other types.
            if raw > 0 {
                slots[raw as u8 as usize] = (raw, basic.id());
            }
            row += 1;
        }
        slots
    };
    #[inline(never)]
    fn other(raw: i32) -> TypeId {
        if raw & MADE == MADE { TYPES.decode_made(raw) } else { TYPES.decode(raw) }
    }
    let (known, id) = SLOTS[raw as u8 as usize];
    if known == raw { id } else { other(raw) }
}

/// The predefined operations have consecutive handles, in the core's order.
#[inline(always)]
fn operation(raw: i32) -> OpId {
    let index = raw.wrapping_sub(OPERATIONS.predefined[0]) as u32;
    if (index as usize) < OPS.len() { OpId(index) } else { OPERATIONS.decode_made(raw) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn round_trips<C, H: Handle + std::fmt::Debug>(predefined: usize)
    where
        Mpich: Decode<C, H> + Encode<H, C>,
    {
        let indices = (0..predefined as u32).chain([FIRST_MADE, FIRST_MADE + 5, HANDLES_MAX - 1]);
        for handle in indices.map(H::from_index).chain([H::NULL]) {
            assert_eq!(Mpich::decode(Mpich::encode(handle)).ok(), Some(handle));
        }
    }

    #[test]
    fn every_handle_survives_conversion() {
        round_trips::<MPI_Comm, CommId>(2);
        round_trips::<MPI_Group, GroupId>(1);
        round_trips::<MPI_Datatype, TypeId>(crate::datatype::BASICS.len());
        round_trips::<MPI_Op, OpId>(crate::objects::PREDEFINED_OPS.len());
        round_trips::<MPI_Info, InfoId>(1);
        round_trips::<MPI_Session, SessionId>(0);
        round_trips::<i32, KeyvalId>(0);
        round_trips::<MPI_Errhandler, HandlerId>(3);
        round_trips::<MPI_Request, RequestId>(3);
    }

    #[test]
    fn a_handle_of_another_kind_is_invalid() {
        for raw in [0, -1, COMM_WORLD.0, COMMS.encode(CommId(FIRST_MADE)), MADE | DATATYPE_NULL.0] {
            assert_eq!((datatype(raw), operation(raw)), (TypeId::INVALID, OpId::INVALID), "{raw:#x}");
        }
    }

    #[test]
    fn each_datatype_has_the_size_that_its_handle_says() {
        for &(basic, raw) in DATATYPES.iter().filter(|(_, raw)| *raw > 0) {
            assert_eq!(basic.describe().size(), u64::from((raw >> 8) as u8), "{basic:?}");
        }
    }
}

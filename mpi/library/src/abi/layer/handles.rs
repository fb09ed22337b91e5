//! The numbers of handles, as the core's ids.

use super::Abi;
use super::constants::*;
use super::representation::{RawHandle, made};
use super::types::*;
use crate::abi::numbering::{Kind, LowByteIndex, Numbering};
use crate::abi::{Decode, Encode};
use crate::datatype::BASICS;
use crate::error::Result;
use crate::interface::*;

/// Puts a table's numbers in the order of the core's enum. An object that the ABI lacks has the null number.
macro_rules! by_index {
    ($table:ident, $len:expr, $null:ident) => {{
        let (mut numbers, mut row) = ([$null; $len], 0);
        while row < $table.len() {
            numbers[$table[row].0 as usize] = $table[row].1;
            row += 1;
        }
        numbers
    }};
}

const TYPE_NUMBERS: [i32; BASICS.len()] = by_index!(DATATYPES, BASICS.len(), DATATYPE_NULL);
const OPERATION_NUMBERS: [i32; OPS.len()] = by_index!(OPS, OPS.len(), OP_NULL);

const fn numbering(kind: Kind, null: i32, predefined: &'static [i32]) -> Numbering {
    Numbering { null, made: made(kind, null), predefined }
}

const COMMS: Numbering = numbering(Kind::Comm, COMM_NULL, &[COMM_WORLD, COMM_SELF]);
const GROUPS: Numbering = numbering(Kind::Group, GROUP_NULL, &[GROUP_EMPTY]);
const TYPES: Numbering = numbering(Kind::Datatype, DATATYPE_NULL, &TYPE_NUMBERS);
const OPERATIONS: Numbering = numbering(Kind::Op, OP_NULL, &OPERATION_NUMBERS);
const INFOS: Numbering = numbering(Kind::Info, INFO_NULL, &[INFO_ENV]);
const SESSIONS: Numbering = numbering(Kind::Session, SESSION_NULL, &[]);
const FILES: Numbering = numbering(Kind::File, FILE_NULL, &[]);
const KEYVALS: Numbering = numbering(Kind::Keyval, KEYVAL_INVALID, &[]);
const HANDLERS: Numbering =
    numbering(Kind::Errhandler, ERRHANDLER_NULL, &[ERRORS_ARE_FATAL, ERRORS_RETURN, ERRORS_ABORT]);

static TYPE_INDEX: LowByteIndex = LowByteIndex::of(&TYPES);
static OPERATION_INDEX: LowByteIndex = LowByteIndex::of(&OPERATIONS);

conversions! {
    MPI_Comm => CommId: |raw| COMMS.decode(raw.number()),
    MPI_Group => GroupId: |raw| GROUPS.decode(raw.number()),
    MPI_Datatype => TypeId: |raw| TYPE_INDEX.decode(&TYPES, raw.number()),
    MPI_Op => OpId: |raw| OPERATION_INDEX.decode(&OPERATIONS, raw.number()),
    MPI_Info => InfoId: |raw| INFOS.decode(raw.number()),
    MPI_Session => SessionId: |raw| SESSIONS.decode(raw.number()),
    MPI_File => FileId: |raw| FILES.decode(raw.number()),
    i32 => KeyvalId: |raw| KEYVALS.decode(raw),
    MPI_Errhandler => HandlerId: |raw| HANDLERS.decode(raw.number()),
    MPI_Request => RequestId: |raw| request(raw.number(), REQUEST_NULL),
    MPI_Message => MessageId: |raw| match raw.number() {
        MESSAGE_NO_PROC => MessageId::NoProcess,
        number => MessageId::Held(request(number, MESSAGE_NULL)),
    },
    ;
    CommId => MPI_Comm: |id| MPI_Comm::from_number(COMMS.encode(id)),
    GroupId => MPI_Group: |id| MPI_Group::from_number(GROUPS.encode(id)),
    TypeId => MPI_Datatype: |id| MPI_Datatype::from_number(TYPES.encode(id)),
    OpId => MPI_Op: |id| MPI_Op::from_number(OPERATIONS.encode(id)),
    InfoId => MPI_Info: |id| MPI_Info::from_number(INFOS.encode(id)),
    SessionId => MPI_Session: |id| MPI_Session::from_number(SESSIONS.encode(id)),
    FileId => MPI_File: |id| MPI_File::from_number(FILES.encode(id)),
    KeyvalId => i32: |id| KEYVALS.encode(id),
    HandlerId => MPI_Errhandler: |id| MPI_Errhandler::from_number(HANDLERS.encode(id)),
    RequestId => MPI_Request: |id| MPI_Request::from_number(request_number(id, REQUEST_NULL)),
    MessageId => MPI_Message: |id| MPI_Message::from_number(match id {
        MessageId::NoProcess => MESSAGE_NO_PROC,
        MessageId::Held(request) => request_number(request, MESSAGE_NULL),
    }),
    Holder => RawHandle: |holder| match holder {
        Holder::Communicator(comm) => MPI_Comm::from_number(COMMS.encode(comm)).0,
        Holder::Datatype(datatype) => MPI_Datatype::from_number(TYPES.encode(datatype)).0,
    },
}

/// The number of request 0. A matched probe's message has the number of the request that holds it.
const FIRST_REQUEST: i32 = made(Kind::Request, REQUEST_NULL);

/// The core checks a request's index, so any other number may be given to it.
#[inline(always)]
fn request(number: i32, null: i32) -> RequestId {
    if number == null { RequestId::NULL } else { RequestId((number ^ FIRST_REQUEST) as u32) }
}

#[inline(always)]
fn request_number(request: RequestId, null: i32) -> i32 {
    if request == RequestId::NULL { null } else { request.0 as i32 ^ FIRST_REQUEST }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_number_survives_conversion() {
        for kind in [COMMS, GROUPS, TYPES, OPERATIONS, INFOS, SESSIONS, FILES, KEYVALS, HANDLERS] {
            let predefined = (0..).zip(kind.predefined).filter(|(_, number)| **number != kind.null);
            let indices = predefined.map(|(index, _)| index).chain([FIRST_MADE, HANDLES_MAX - 1]);
            for id in indices.map(TypeId).chain([TypeId::NULL]) {
                assert_eq!(kind.decode::<TypeId>(kind.encode(id)), id);
                assert_eq!(LowByteIndex::of(&kind).decode::<TypeId>(&kind, kind.encode(id)), id);
            }
        }
        for id in [RequestId(0), RequestId(HANDLES_MAX - 1), RequestId::NULL] {
            assert_eq!(request(request_number(id, REQUEST_NULL), REQUEST_NULL), id);
        }
    }

    #[test]
    fn a_made_object_of_another_kind_is_invalid() {
        for number in [-1, COMMS.encode(CommId(FIRST_MADE)), TYPES.made] {
            assert_eq!(TYPE_INDEX.decode::<TypeId>(&TYPES, number), TypeId::INVALID, "{number:#x}");
            assert_eq!(OPERATION_INDEX.decode::<OpId>(&OPERATIONS, number), OpId::INVALID, "{number:#x}");
        }
    }
}

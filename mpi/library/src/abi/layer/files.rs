//! The values and callbacks of the calls on files.

use super::Abi;
use super::constants::*;
use super::types::*;
use super::values::code;
use crate::abi::{Decode, Encode, VoidPointer};
use crate::error::Result;
use crate::interface::*;
use std::sync::Arc;

const MODES: [(AccessMode, i32); 9] = [
    (AccessMode::RDONLY, MODE_RDONLY),
    (AccessMode::WRONLY, MODE_WRONLY),
    (AccessMode::RDWR, MODE_RDWR),
    (AccessMode::CREATE, MODE_CREATE),
    (AccessMode::EXCL, MODE_EXCL),
    (AccessMode::DELETE_ON_CLOSE, MODE_DELETE_ON_CLOSE),
    (AccessMode::UNIQUE_OPEN, MODE_UNIQUE_OPEN),
    (AccessMode::SEQUENTIAL, MODE_SEQUENTIAL),
    (AccessMode::APPEND, MODE_APPEND),
];

/// A conversion function whose count is an `N`.
fn conversion<N: TryFrom<u64> + 'static>(raw: Conversions<N>) -> ConversionFunction {
    let convert = raw?;
    Some(Box::new(move |Conversion { buffer, datatype, elements, stored, state }| {
        let Ok(count) = N::try_from(elements) else { return Code::ERR_COUNT };
        let [buffer, stored, state] = [buffer, stored, state].map(|address| VoidPointer(address.0));
        code(convert(buffer, Abi::encode(datatype), count, stored, 0, state))
    }))
}

conversions! {
    i32 => AccessMode: |raw| {
        let known: AccessMode = MODES.iter().filter(|row| raw & row.1 != 0).map(|row| row.0).collect();
        if raw == Abi::encode(known) { known } else { known | AccessMode::UNKNOWN }
    },
    i32 => Option<Whence>: |raw| match raw {
        SEEK_SET => Some(Whence::Start),
        SEEK_CUR => Some(Whence::Current),
        SEEK_END => Some(Whence::End),
        _ => None,
    },
    i64 => Displacement: |raw| {
        if raw == DISPLACEMENT_CURRENT.into() { Displacement::Current } else { Displacement::Bytes(raw) }
    },
    MPI_File_errhandler_function => FileHandlerFunction: |raw| {
        let handle = super::callbacks::required(raw)?;
        Arc::new(move |file: FileId, raised: Code| {
            let (mut file, mut raised) = (Abi::encode(file), Abi::encode(raised));
            // SAFETY: The program gave it as a handler, which needs no more arguments than these.
            unsafe { handle(&raw mut file, &raw mut raised) }
        })
    },
    MPI_Datarep_conversion_function => ConversionFunction: |raw| conversion(raw),
    MPI_Datarep_conversion_function_c => ConversionFunction: |raw| conversion(raw),
    MPI_Datarep_extent_function => ExtentFunction: |raw| raw.map(|measure| {
        Box::new(move |datatype: TypeId, state: Address| {
            let mut extent = 0;
            (code(measure(Abi::encode(datatype), &mut extent, VoidPointer(state.0))), extent)
        }) as _
    }),
    ;
    AccessMode => i32: |mode| MODES.iter().filter(|row| mode.contains(row.0)).map(|row| row.1).sum(),
}

//! Attributes of communicators and datatypes.

use crate::abi::*;
use crate::error::Result;
use crate::library::LIBRARY;
use crate::objects::{Keyval, Owner};
use std::cell::Cell;

fn create(keyval: Keyval, out: Out<i32>) -> Result<()> {
    out.check()?.set(LIBRARY.keyvals.insert(keyval)?)
}

fn free(owner: Owner, keyval: Out<i32>) -> Result<()> {
    owner.key(keyval.get()?)?;
    LIBRARY.keyvals.remove(keyval.get()?).and_then(|()| keyval.set(KEYVAL_INVALID))
}

fn give(found: Option<Address>, value: AddressOut, flag: Out<i32>) -> Result<()> {
    let value = value.0.check()?;
    flag.flag(found.is_some())?;
    found.map_or(Ok(()), |found| value.set(found))
}

/// C's predefined keys are odd, and ask for an address. Fortran's follow them, and ask for the number itself.
fn get(comm: CommId, keyval: i32, value: AddressOut, flag: Out<i32>) -> Result<()> {
    let (comm, index) = (comm.get()?, keyval.wrapping_sub(TAG_UB) as usize);
    let found = match LIBRARY.predefined.get(index / 2) {
        Some(cell) if index.is_multiple_of(2) => Some(Address(Cell::as_ptr(cell) as usize)),
        Some(cell) => Some(Address(cell.get() as usize)),
        None => comm.attributes.get(&Owner::Communicator.key(keyval)?),
    };
    give(found, value, flag)
}

/// How MPICH's Fortran library reads an attribute.
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
extern "C" fn MPII_Comm_get_attr(comm: CommId, keyval: i32, value: AddressOut, flag: Out<i32>) -> i32 {
    enter(&"MPI_Comm_get_attr", false, Some(comm), || get(comm, keyval, value, flag))
}

calls! {
    fn MPI_Comm_create_keyval | MPI_Keyval_create(
        copy: CopyFunction, delete_fn: DeleteFunction, keyval: Out<i32>, state: Address,
    ) {
        create(Keyval { owner: Owner::Communicator, copy, delete: delete_fn, state }, keyval)
    }

    fn MPI_Comm_free_keyval | MPI_Keyval_free(keyval: Out<i32>) {
        free(Owner::Communicator, keyval)
    }

    fn MPI_Comm_set_attr | MPI_Attr_put(comm: CommId, keyval: i32, value: Address) {
        comm.get()?.attributes.set(comm.0, Owner::Communicator.key(keyval)?, value)
    }

    fn MPI_Comm_get_attr | MPI_Attr_get(comm: CommId, keyval: i32, value: AddressOut, flag: Out<i32>) {
        get(comm, keyval, value, flag)
    }

    fn MPI_Comm_delete_attr | MPI_Attr_delete(comm: CommId, keyval: i32) {
        comm.get()?.attributes.delete(comm.0, &Owner::Communicator.key(keyval)?)
    }

    fn MPI_Type_create_keyval(copy: CopyFunction, delete_fn: DeleteFunction, keyval: Out<i32>, state: Address) {
        create(Keyval { owner: Owner::Datatype, copy, delete: delete_fn, state }, keyval)
    }

    fn MPI_Type_free_keyval(keyval: Out<i32>) {
        free(Owner::Datatype, keyval)
    }

    fn MPI_Type_set_attr(datatype: TypeId, keyval: i32, value: Address) {
        datatype.get()?.attributes.set(datatype.0, Owner::Datatype.key(keyval)?, value)
    }

    fn MPI_Type_get_attr(datatype: TypeId, keyval: i32, value: AddressOut, flag: Out<i32>) {
        give(datatype.get()?.attributes.get(&Owner::Datatype.key(keyval)?), value, flag)
    }

    fn MPI_Type_delete_attr(datatype: TypeId, keyval: i32) {
        datatype.get()?.attributes.delete(datatype.0, &Owner::Datatype.key(keyval)?)
    }
}

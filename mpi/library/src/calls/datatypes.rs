//! Committing, measuring, decoding and freeing datatypes.

use crate::abi::*;
use crate::datatype::{BASICS, Class, Datatype};
use crate::error::Result;
use crate::library::LIBRARY;
use std::rc::Rc;

/// A handle for a type from which another was made. The program frees it, unless it is predefined.
fn lend(datatype: &Rc<Datatype>) -> Result<TypeId> {
    match datatype.contents.combiner {
        COMBINER_NAMED | COMBINER_F90_REAL | COMBINER_F90_COMPLEX | COMBINER_F90_INTEGER => {
            Ok(datatype.handle.get())
        }
        _ => datatype.equal(datatype.contents.clone()).publish(),
    }
}

/// The predefined type for a Fortran kind, of which each size holds so many digits and so great an exponent.
fn kind(name: &str, sizes: &[(u32, i32, i32)], combiner: i32, asked: &[i32], out: Out<TypeId>) -> Result<()> {
    let (digits, range) = (asked[0], asked[asked.len() - 1]);
    let size =
        sizes.iter().find(|size| digits <= size.1 && range <= size.2 && digits.max(range) != UNDEFINED);
    let size = size.ok_or_else(|| error!(ERR_ARG, "no kind of {name} fits {asked:?}"))?.0;
    let contents = super::constructors::contents(combiner, &[asked], &[], &[])?;
    let made = Datatype::named(&format!("MPI_{name}{size}"))?.equal(contents);
    let same = |known: &Datatype| known.contents.combiner == combiner && known.contents.integers == asked;
    let handle = LIBRARY.types.search(same).map_or_else(|| made.publish(), |handle| Ok(TypeId(handle)))?;
    LIBRARY.types.keep(handle.0);
    out.set(handle)
}

calls! {
    fn MPI_Type_create_f90_real(precision: i32, range: i32, newtype: Out<TypeId>) {
        kind("REAL", &[(4, 6, 37), (8, 15, 307)], COMBINER_F90_REAL, &[precision, range], newtype)
    }

    fn MPI_Type_create_f90_complex(precision: i32, range: i32, newtype: Out<TypeId>) {
        kind("COMPLEX", &[(8, 6, 37), (16, 15, 307)], COMBINER_F90_COMPLEX, &[precision, range], newtype)
    }

    fn MPI_Type_create_f90_integer(range: i32, newtype: Out<TypeId>) {
        kind("INTEGER", &[(1, 2, 2), (2, 4, 4), (4, 9, 9), (8, 18, 18)], COMBINER_F90_INTEGER, &[range], newtype)
    }

    fn MPI_Type_commit(datatype: Out<TypeId>) {
        datatype.get()?.get().map(|datatype| datatype.committed.set(true))
    }

    fn MPI_Type_free(datatype: Out<TypeId>) {
        let handle = datatype.get()?.0;
        LIBRARY.types.get_made(handle)?.attributes.clear(handle)?;
        LIBRARY.types.remove(handle).and_then(|()| datatype.set(DATATYPE_NULL))
    }

    fn MPI_Type_size(datatype: TypeId, size: Out<i32>) {
        size.set(super::completion::narrow(Some(datatype.get()?.map.size)))
    }

    fn MPI_Type_size_x(datatype: TypeId, size: Out<i64>) {
        size.set(datatype.get()?.map.size as i64)
    }

    fn MPI_Type_get_extent | MPI_Type_get_extent_x(datatype: TypeId, lb: Out<Aint>, extent: Out<Aint>) {
        let map = &datatype.get()?.map;
        lb.set(Aint(map.lower()))?;
        extent.set(Aint(map.extent()))
    }

    fn MPI_Type_get_true_extent | MPI_Type_get_true_extent_x(datatype: TypeId, lb: Out<Aint>, extent: Out<Aint>) {
        let (start, end) = datatype.get()?.map.data;
        lb.set(Aint(start))?;
        extent.set(Aint(end.saturating_sub(start)))
    }

    fn MPI_Type_extent(datatype: TypeId, extent: Out<Aint>) {
        extent.set(Aint(datatype.get()?.map.extent()))
    }

    fn MPI_Type_lb(datatype: TypeId, displacement: Out<Aint>) {
        displacement.set(Aint(datatype.get()?.map.lower()))
    }

    fn MPI_Type_ub(datatype: TypeId, displacement: Out<Aint>) {
        let map = &datatype.get()?.map;
        displacement.set(Aint(map.lower() + map.extent()))
    }

    fn MPI_Get_address | MPI_Address(location: Source, address: Out<Aint>) {
        address.set(Aint(location.0 as i64))
    }

    fn MPI_Type_get_envelope(
        datatype: TypeId, integers: Out<i32>, addresses: Out<i32>, datatypes: Out<i32>, combiner: Out<i32>,
    ) {
        let contents = &datatype.get()?.contents;
        integers.set(contents.integers.len() as i32)?;
        addresses.set(contents.addresses.len() as i32)?;
        datatypes.set(contents.datatypes.len() as i32)?;
        combiner.set(contents.combiner)
    }

    fn MPI_Type_get_contents(
        datatype: TypeId, max_integers: i32, max_addresses: i32, max_datatypes: i32, integers: Out<i32>,
        addresses: Out<Aint>, datatypes: Out<TypeId>,
    ) {
        let contents = &datatype.get()?.contents;
        ensure!(contents.combiner != COMBINER_NAMED, ERR_TYPE, "a predefined datatype has no contents");
        integers.fill(length(max_integers)?, &contents.integers)?;
        addresses.fill(length(max_addresses)?, &contents.addresses)?;
        let lent = contents.datatypes.iter().take(length(max_datatypes)?).map(lend);
        datatypes.fill(usize::MAX, &lent.collect::<Result<Vec<_>>>()?)
    }

    fn MPI_Type_match_size(typeclass: i32, size: i32, datatype: Out<TypeId>) {
        let (class, prefix) = match typeclass {
            TYPECLASS_REAL => (Class::Real, "MPI_REAL"),
            TYPECLASS_INTEGER => (Class::Signed, "MPI_INTEGER"),
            TYPECLASS_COMPLEX => (Class::Complex, "MPI_COMPLEX"),
            _ => return Err(error!(ERR_ARG, "{typeclass} is no class of types")),
        };
        let name = format!("{prefix}{size}");
        let basic = BASICS.iter().find(|basic| basic.class == class && basic.name == name);
        datatype.set(TypeId(basic.ok_or_else(|| error!(ERR_ARG, "there is no {name}"))?.handle))
    }

    fn MPI_Type_set_name(datatype: TypeId, name: In<u8>) {
        super::communicators::set_name(&datatype.get()?.name, name)
    }

    fn MPI_Type_get_name(datatype: TypeId, name: Out<u8>, len: Out<i32>) {
        len.set(name.text(MAX_OBJECT_NAME, &datatype.get()?.name.borrow())?)
    }
}

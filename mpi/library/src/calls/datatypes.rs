//! Committing, measuring, decoding and freeing datatypes.

use crate::datatype::{BasicType, BasicType::*, Contents, Datatype};
use crate::error::Result;
use crate::interface::*;
use crate::library::LIBRARY;
use std::rc::Rc;

/// A handle for a type from which another was made. The program frees it, unless it is predefined.
pub(super) fn handle_for(datatype: &Rc<Datatype>) -> Result<TypeId> {
    match datatype.contents.combiner {
        Combiner::Named | Combiner::F90Real | Combiner::F90Complex | Combiner::F90Integer => {
            Ok(datatype.handle.get())
        }
        _ => datatype.equal(datatype.contents.clone()).publish(),
    }
}

/// A kind of Fortran number: the type for it, and the decimal digits and the exponent that it holds.
struct FortranKind {
    basic: BasicType,
    precision: i32,
    range: i32,
}

const fn floating([single, double]: [BasicType; 2]) -> [FortranKind; 2] {
    [
        FortranKind { basic: single, precision: 6, range: 37 },
        FortranKind { basic: double, precision: 15, range: 307 },
    ]
}

/// The predefined type for the first kind that has the precision and range in `asked`, or only the range.
fn fortran_kind(
    combiner: Combiner,
    kinds: &[FortranKind],
    asked: &[Option<i32>],
    out: Out<TypeId>,
) -> Result<()> {
    let (precision, range) = (asked[0], asked[asked.len() - 1]);
    ensure!(precision.or(range).is_some(), ERR_ARG, "neither a precision nor a range is given");
    let kind = kinds.iter().find(|kind| precision <= Some(kind.precision) && range <= Some(kind.range));
    let kind = kind.ok_or_else(|| error!(ERR_ARG, "no kind of number has so great a precision or range"))?;
    let integers: Vec<_> =
        asked.iter().map(|it| it.map_or(Integer::Undefined, |it| Integer::Number(it.into()))).collect();
    let known = LIBRARY
        .types
        .search(|known| known.contents.combiner == combiner && known.contents.integers == integers);
    let contents = Contents::new(combiner, integers, Vec::new());
    let handle = known.map_or_else(|| kind.basic.id().get()?.equal(contents).publish(), Ok)?;
    LIBRARY.types.make_predefined(handle)?;
    out.set(handle)
}

pub(crate) fn f90_real(precision: Option<i32>, range: Option<i32>, out: Out<TypeId>) -> Result<()> {
    fortran_kind(Combiner::F90Real, &floating([MPI_REAL4, MPI_REAL8]), &[precision, range], out)
}

pub(crate) fn f90_complex(precision: Option<i32>, range: Option<i32>, out: Out<TypeId>) -> Result<()> {
    fortran_kind(Combiner::F90Complex, &floating([MPI_COMPLEX8, MPI_COMPLEX16]), &[precision, range], out)
}

pub(crate) fn f90_integer(range: Option<i32>, out: Out<TypeId>) -> Result<()> {
    let kinds = [(MPI_INTEGER1, 2), (MPI_INTEGER2, 4), (MPI_INTEGER4, 9), (MPI_INTEGER8, 18)]
        .map(|(basic, digits)| FortranKind { basic, precision: digits, range: digits });
    fortran_kind(Combiner::F90Integer, &kinds, &[range], out)
}

pub(crate) fn commit(datatype: In<TypeId>) -> Result<()> {
    datatype.get()?.get().map(|datatype| datatype.committed.set(true))
}

pub(crate) fn free(datatype: InOut<TypeId>) -> Result<()> {
    let handle = datatype.get()?;
    LIBRARY.types.get_made(handle)?.attributes.clear(Holder::Datatype(handle))?;
    LIBRARY.types.remove(handle)?;
    datatype.set(TypeId::NULL)
}

pub(crate) fn size(datatype: TypeId, size: Out<u64>) -> Result<()> {
    size.set(datatype.get()?.map.size)
}

pub(crate) fn get_extent(datatype: TypeId, lower: Out<i64>, extent: Out<i64>) -> Result<()> {
    let map = &datatype.get()?.map;
    lower.set(map.lower())?;
    extent.set(map.extent())
}

pub(crate) fn get_true_extent(datatype: TypeId, lower: Out<i64>, extent: Out<i64>) -> Result<()> {
    let (start, end) = datatype.get()?.map.data;
    lower.set(start)?;
    extent.set(end.saturating_sub(start))
}

pub(crate) fn extent(datatype: TypeId, extent: Out<i64>) -> Result<()> {
    extent.set(datatype.get()?.map.extent())
}

pub(crate) fn lb(datatype: TypeId, lower: Out<i64>) -> Result<()> {
    lower.set(datatype.get()?.map.lower())
}

pub(crate) fn ub(datatype: TypeId, upper: Out<i64>) -> Result<()> {
    let map = &datatype.get()?.map;
    upper.set(map.lower() + map.extent())
}

pub(crate) fn get_address(location: Address, address: Out<i64>) -> Result<()> {
    address.set(location.0 as i64)
}

/// Fails if only the `_c` forms can decode the type.
fn require_small(datatype: TypeId) -> Result<()> {
    let is_small = datatype.get()?.contents.large_counts.is_empty();
    ensure!(
        is_small,
        ERR_TYPE,
        "the datatype was made with large counts, so it takes this function's `_c` form"
    );
    Ok(())
}

pub(crate) fn get_envelope(
    datatype: TypeId,
    integers: Out<usize>,
    addresses: Out<usize>,
    datatypes: Out<usize>,
    combiner: Out<Combiner>,
) -> Result<()> {
    require_small(datatype)?;
    get_large_envelope(datatype, integers, addresses, &Discard, datatypes, combiner)
}

pub(crate) fn get_large_envelope(
    datatype: TypeId,
    integers: Out<usize>,
    addresses: Out<usize>,
    large_counts: Out<usize>,
    datatypes: Out<usize>,
    combiner: Out<Combiner>,
) -> Result<()> {
    let contents = &datatype.get()?.contents;
    integers.set(contents.integers.len())?;
    addresses.set(contents.addresses.len())?;
    large_counts.set(contents.large_counts.len())?;
    datatypes.set(contents.datatypes.len())?;
    combiner.set(contents.combiner)
}

pub(crate) fn get_contents(
    datatype: TypeId,
    integers_max: usize,
    addresses_max: usize,
    datatypes_max: usize,
    integers: Out<Integer>,
    addresses: Out<i64>,
    datatypes: Out<TypeId>,
) -> Result<()> {
    require_small(datatype)?;
    get_large_contents(
        datatype,
        integers_max,
        addresses_max,
        0,
        datatypes_max,
        integers,
        addresses,
        &Discard,
        datatypes,
    )
}

pub(crate) fn get_large_contents(
    datatype: TypeId,
    integers_max: usize,
    addresses_max: usize,
    large_counts_max: usize,
    datatypes_max: usize,
    integers: Out<Integer>,
    addresses: Out<i64>,
    large_counts: Out<i64>,
    datatypes: Out<TypeId>,
) -> Result<()> {
    let contents = &datatype.get()?.contents;
    ensure!(contents.combiner != Combiner::Named, ERR_TYPE, "a predefined datatype has no contents");
    integers.fill(integers_max, contents.integers.iter().copied())?;
    addresses.fill(addresses_max, contents.addresses.iter().copied())?;
    large_counts.fill(large_counts_max, contents.large_counts.iter().copied())?;
    (0..datatypes_max)
        .zip(&contents.datatypes)
        .try_for_each(|(index, part)| datatypes.write(index, handle_for(part)?))
}

pub(crate) fn match_size(class: TypeClass, size: i64, datatype: Out<TypeId>) -> Result<()> {
    let candidates: &[BasicType] = match class {
        TypeClass::Real => &[MPI_REAL4, MPI_REAL8, MPI_REAL16],
        TypeClass::Integer => &[MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8, MPI_INTEGER16],
        TypeClass::Complex => &[MPI_COMPLEX8, MPI_COMPLEX16, MPI_COMPLEX32],
    };
    let found = candidates.iter().find(|basic| basic.describe().size() as i64 == size);
    datatype.set(found.ok_or_else(|| error!(ERR_ARG, "no type of that class has {size} bytes"))?.id())
}

pub(crate) fn set_name(datatype: TypeId, name: In<u8>) -> Result<()> {
    datatype.get()?.name.replace(name.text()?.trim_ascii_end().into());
    Ok(())
}

pub(crate) fn get_name(datatype: TypeId, name: Out<u8>, len: Out<usize>, room: usize) -> Result<()> {
    len.set(name.text(room, &datatype.get()?.name.borrow())?)
}

//! Views, file pointers and data representations.

use super::manipulation::size_of;
use super::members::{agree, announce, announce_pointer_use, exchange, expect_no_pending_access, meet};
use super::{non_negative, require_random_access, with};
use crate::arguments::{self, Arguments};
use crate::calls::{datatypes, info};
use crate::error::Result;
use crate::files::File;
use crate::files::representation::{Representation, UserRepresentation};
use crate::files::view::View;
use crate::interface::*;
use crate::library::LIBRARY;
use rendez_control::FileEvent;

/// Moves the shared pointer past each member's `amount` of etypes, in the order of their ranks, and gives where this
/// member's begin.
pub(super) fn advance_in_order(file: &File, amount: u64, arguments: Arguments) -> Result<u64> {
    let pointer = &file.shared_pointer;
    let all = exchange(&file.comm, [pointer.moved_here(), amount], arguments)?;
    let start = pointer.base() + all.iter().map(|[moved, _]| moved).sum::<u64>();
    let after = |members: &[[u64; 2]]| start + members.iter().map(|[_, amount]| amount).sum::<u64>();
    pointer.set(after(&all));
    Ok(after(&all[..file.comm.rank() as usize]))
}

/// Moves the shared pointer without the other members, and gives where it was.
pub(super) fn advance_alone(file: &File, amount: u64) -> Result<u64> {
    if file.comm.members.len() > 1 {
        announce(|| FileEvent::SharedPointer { context: file.comm.context.get(), moves: amount > 0 });
    }
    file.shared_pointer.advance(amount).inspect(|_| announce_pointer_use(file))
}

pub(crate) fn set_view(
    handle: FileId,
    displacement: Displacement,
    etype: TypeId,
    filetype: TypeId,
    representation: In<u8>,
    info: InfoId,
) -> Result<()> {
    with(handle, |file| {
        info::check_hints(info)?;
        let (etype, filetype, name) = (etype.get()?, filetype.get()?, representation.text()?);
        let Some(representation) = Representation::named(&name) else {
            return Err(error!(
                ERR_UNSUPPORTED_DATAREP,
                "no representation is named `{}`",
                name.escape_ascii()
            ));
        };
        let is_sequential = file.mode.contains(AccessMode::SEQUENTIAL);
        ensure!(
            is_sequential == (displacement == Displacement::Current),
            ERR_ARG,
            "the displacement is MPI_DISPLACEMENT_CURRENT if, and only if, the file is sequential"
        );
        let displacement = match displacement {
            Displacement::Bytes(bytes) => non_negative("displacement", bytes)?,
            Displacement::Current => file.view().offset_of(advance_in_order(file, 0, None)?)?,
        };
        let etype_extent = representation.map_of(&etype)?.extent();
        let view = View::new(
            displacement,
            etype,
            filetype,
            representation,
            !file.mode.contains(AccessMode::RDONLY),
        )?;
        expect_no_pending_access(file);
        let representation = || arguments::value("the data representation", name.escape_ascii());
        meet(
            file,
            arguments::common(|| [representation(), arguments::value("the etype's extent", etype_extent)]),
        )?;
        file.view.replace(view.into());
        file.position.set(0);
        file.shared_pointer.set(0);
        Ok(())
    })
}

pub(crate) fn get_view(
    handle: FileId,
    displacement: Out<u64>,
    etype: Out<TypeId>,
    filetype: Out<TypeId>,
    representation: Out<u8>,
    room: usize,
) -> Result<()> {
    with(handle, |file| {
        let view = file.view();
        displacement.set(view.displacement)?;
        etype.check()?.set(datatypes::handle_for(&view.etype)?)?;
        filetype.check()?.set(datatypes::handle_for(&view.filetype)?)?;
        representation.text(room, view.representation.name()).map(drop)
    })
}

fn known(whence: Option<Whence>) -> Result<Whence> {
    whence.ok_or_else(|| error!(ERR_ARG, "it takes MPI_SEEK_SET, MPI_SEEK_CUR or MPI_SEEK_END"))
}

fn moved(origin: u64, offset: i64) -> Result<u64> {
    non_negative("position", (origin as i64).saturating_add(offset))
}

pub(crate) fn seek(handle: FileId, offset: i64, whence: Option<Whence>) -> Result<()> {
    with(handle, |file| {
        require_random_access(file)?;
        let origin = match known(whence)? {
            Whence::Start => 0,
            Whence::Current => file.position.get(),
            Whence::End => file.view().end(size_of(file)?),
        };
        file.position.set(moved(origin, offset)?);
        announce_pointer_use(file);
        Ok(())
    })
}

pub(crate) fn seek_shared(handle: FileId, offset: i64, whence: Option<Whence>) -> Result<()> {
    with(handle, |file| {
        require_random_access(file)?;
        let whence = known(whence)?;
        let from = || arguments::value("what the offset counts from", format!("{whence:?}").to_lowercase());
        let current = advance_in_order(
            file,
            0,
            arguments::common(|| [arguments::value("the offset", offset), from()]),
        )?;
        let origin = match whence {
            Whence::Start => 0,
            Whence::Current => current,
            Whence::End => {
                let own = if file.comm.rank() == 0 { file.storage.size() } else { Ok(0) };
                file.view().end(agree(&file.comm, own, None)?.map_err(|errno| file.storage.failure(errno))?)
            }
        };
        moved(origin, offset).map(|position| file.shared_pointer.set(position))
    })
}

pub(crate) fn get_position(handle: FileId, position: Out<u64>) -> Result<()> {
    with(handle, |file| {
        require_random_access(file)?;
        position.set(file.position.get()).map(|()| announce_pointer_use(file))
    })
}

pub(crate) fn get_position_shared(handle: FileId, position: Out<u64>) -> Result<()> {
    with(handle, |file| position.set(advance_alone(file, 0)?))
}

pub(crate) fn get_byte_offset(handle: FileId, position: i64, offset: Out<u64>) -> Result<()> {
    with(handle, |file| offset.set(file.view().offset_of(non_negative("offset", position)?)?))
}

pub(crate) fn get_type_extent(handle: FileId, datatype: TypeId, extent: Out<i64>) -> Result<()> {
    with(handle, |file| extent.set(file.view().representation.map_of(&*datatype.get()?)?.extent()))
}

pub(crate) fn register_datarep(
    name: In<u8>,
    read: ConversionFunction,
    write: ConversionFunction,
    extent: ExtentFunction,
    state: Address,
    room: usize,
) -> Result<()> {
    let register = || {
        let name = name.text()?;
        ensure!((1..room).contains(&name.len()), ERR_ARG, "a name has 1 to {} bytes", room - 1);
        ensure!(extent.is_some(), ERR_ARG, "the extent function is a null pointer");
        ensure!(
            Representation::named(&name).is_none(),
            ERR_DUP_DATAREP,
            "`{}` is taken",
            name.escape_ascii()
        );
        let representation = UserRepresentation { name, read, write, extent, state };
        LIBRARY.files.representations.borrow_mut().push(representation.into());
        Ok(())
    };
    register().map_err(|error| error.on_file(FileId::NULL))
}

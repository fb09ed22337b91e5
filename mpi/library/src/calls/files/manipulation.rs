//! Opening, closing, resizing and flushing files, and their properties.

use super::members::{self, agree, announce, by_first, expect_no_pending_access, meet};
use super::{non_negative, require_random_access, require_writable, with};
use crate::calls::{creation, groups, info};
use crate::error::Result;
use crate::files::File;
use crate::files::shared_pointer::SharedPointer;
use crate::files::storage::{self, Storage};
use crate::files::view::View;
use crate::interface::*;
use crate::library::LIBRARY;
use crate::objects::Communicator;
use crate::{agent, arguments};
use rendez_control::{FileEvent, Observed};
use std::cell::{Cell, RefCell};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

fn check_mode(mode: AccessMode) -> Result<()> {
    use AccessMode as Mode;
    ensure!(!mode.contains(Mode::UNKNOWN), ERR_AMODE, "the access mode has a bit that is no mode of a file");
    let directions = (mode & (Mode::RDONLY | Mode::WRONLY | Mode::RDWR)).iter().count();
    ensure!(directions == 1, ERR_AMODE, "it takes one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR");
    let creates_for_reading = mode.contains(Mode::RDONLY) && mode.intersects(Mode::CREATE | Mode::EXCL);
    ensure!(!creates_for_reading, ERR_AMODE, "a file that is only read cannot be created");
    let reads_back = mode.contains(Mode::RDWR | Mode::SEQUENTIAL);
    ensure!(!reads_back, ERR_AMODE, "a sequential file cannot be both read and written");
    Ok(())
}

/// Where members count the moves of the shared pointer: in memory if they are on one host, and otherwise beside the
/// file. `process` is the number of the first member's process.
fn counters_path(comm: &Communicator, file: &Path, process: u64) -> PathBuf {
    let host = |&rank| with_backend!(|backend| backend.host(rank));
    let ranks = comm.members.ranks();
    let is_one_host = ranks.iter().all(|rank| host(rank) == host(&ranks[0]));
    let folder = file.parent().filter(|_| !is_one_host).unwrap_or(Path::new("/dev/shm"));
    let opening = arguments::digest(&(file.file_name(), process, comm.context.get()));
    folder.join(format!(".rendez-pointer-{opening:016x}"))
}

/// The first member opens the file before the others, so that it alone creates it. If any fails, all do.
fn open_among(parent: &Communicator, name: Vec<u8>, mode: AccessMode) -> Result<File> {
    let shown =
        || mode.iter_names().map(|(name, _)| format!("MPI_MODE_{name}")).collect::<Vec<_>>().join(" | ");
    let arguments = arguments::common(|| [arguments::value("the access mode", shown())]);
    let (comm, path) = (Rc::new(creation::private_duplicate(parent, arguments)?), storage::path_of(&name));
    let failure = |errno| storage::failure(path, errno);
    let first = (comm.rank() == 0).then(|| Storage::open(path, mode)).transpose();
    let own = first.as_ref().map(|_| std::process::id().into()).map_err(|errno| *errno);
    let process = agree(&comm, own, None)?.map_err(failure)?;
    let opened = first.transpose().unwrap_or_else(|| Storage::open(path, mode - AccessMode::EXCL));
    let finds_end = comm.rank() == 0 && mode.contains(AccessMode::APPEND);
    let own =
        opened.as_ref().map_err(|errno| *errno).and_then(|it| if finds_end { it.size() } else { Ok(0) });
    let resolved = opened.as_ref().map_or(path, |opened| &opened.path);
    let counters = (comm.members.len() > 1).then(|| counters_path(&comm, resolved, process));
    let shared_pointer = SharedPointer::new(counters);
    if comm.rank() == 0 {
        // A job that was killed may have left them.
        shared_pointer.remove_counters();
    }
    let arguments = arguments::common(|| [arguments::value("the file", storage::shown(resolved))]);
    let position = agree(&comm, own, arguments)?.map_err(failure)?;
    shared_pointer.set(position);
    Ok(File {
        storage: opened.map_err(failure)?,
        view: RefCell::new(View::of_all_bytes()?.into()),
        position: Cell::new(position),
        shared_pointer,
        is_atomic: Cell::new(false),
        split: Cell::new(None),
        pending_accesses: Cell::new(0),
        handler: RefCell::new(LIBRARY.files.chosen_handler(FileId::NULL)),
        comm,
        name,
        mode,
    })
}

pub(crate) fn open(
    comm: CommId,
    name: In<u8>,
    mode: AccessMode,
    info: InfoId,
    out: Out<FileId>,
) -> Result<()> {
    let open = || {
        out.set(FileId::NULL)?;
        let (comm, name) = (comm.get()?, name.text()?);
        comm.require_intra()?;
        check_mode(mode)?;
        info::check_hints(info)?;
        if let Some(agent) = agent::get().filter(|_| !members::meetings_synchronise()) {
            agent.note(Observed::MPI_IO);
        }
        let file = open_among(&comm, name, mode)?;
        announce(|| FileEvent::Open {
            context: file.comm.context.get(),
            path: file.storage.path.as_os_str().as_bytes().into(),
        });
        out.set(LIBRARY.files.open.insert(file)?)
    };
    open().map_err(|error| error.on_file(FileId::NULL))
}

fn remove(path: &Path) -> rustix::io::Result<()> {
    announce(|| FileEvent::Delete { path: storage::resolve(path).as_os_str().as_bytes().into() });
    rustix::fs::unlink(path)
}

pub(crate) fn close(handle: InOut<FileId>) -> Result<()> {
    let closed = handle.get().map_err(|error| error.on_file(FileId::NULL))?;
    with(closed, |file| {
        expect_no_pending_access(file);
        let published = file.storage.publish_changes().map_err(|errno| file.storage.failure(errno));
        announce(|| FileEvent::Sync(file.comm.context.get()));
        let met = match file.mode.contains(AccessMode::DELETE_ON_CLOSE) {
            true => by_first(file, None, || remove(&file.storage.path).map(|()| 0)).map(drop),
            false => meet(file, None),
        };
        // In a search the others may still be using the counters, which end with the run's private files.
        if file.comm.rank() == 0 && members::meetings_synchronise() {
            file.shared_pointer.remove_counters();
        }
        LIBRARY.files.open.remove(closed)?;
        handle.set(FileId::NULL).and(published).and(met)
    })
}

pub(crate) fn delete(name: In<u8>, info: InfoId) -> Result<()> {
    let delete = || {
        let name = name.text()?;
        info::check_hints(info)?;
        let path = storage::path_of(&name);
        remove(path).map_err(|errno| storage::failure(path, errno))
    };
    delete().map_err(|error| error.on_file(FileId::NULL))
}

/// Has the first member change the size of the file.
fn resize(file: &File, size: i64, change: impl FnOnce(u64) -> rustix::io::Result<()>) -> Result<()> {
    let size = non_negative("size", size)?;
    require_writable(file)?;
    require_random_access(file)?;
    expect_no_pending_access(file);
    let arguments = arguments::common(|| [arguments::value("the size", size)]);
    by_first(file, arguments, || change(size).map(|()| 0)).map(drop)
}

pub(crate) fn set_size(handle: FileId, size: i64) -> Result<()> {
    with(handle, |file| {
        resize(file, size, |size| {
            announce(|| FileEvent::Truncate { context: file.comm.context.get(), size });
            file.storage.set_size(size)
        })
    })
}

pub(crate) fn preallocate(handle: FileId, size: i64) -> Result<()> {
    with(handle, |file| resize(file, size, |size| file.storage.preallocate(size)))
}

/// The size of the file, as this rank finds it by itself.
pub(super) fn size_of(file: &File) -> Result<u64> {
    announce(|| FileEvent::Measure);
    file.storage.size().map_err(|errno| file.storage.failure(errno))
}

pub(crate) fn get_size(handle: FileId, size: Out<u64>) -> Result<()> {
    with(handle, |file| size.set(size_of(file)?))
}

pub(crate) fn sync(handle: FileId) -> Result<()> {
    with(handle, |file| {
        expect_no_pending_access(file);
        let flushed = file.storage.flush().map_err(|errno| file.storage.failure(errno));
        announce(|| FileEvent::Sync(file.comm.context.get()));
        meet(file, None).and(flushed)
    })
}

pub(crate) fn set_atomicity(handle: FileId, is_atomic: bool) -> Result<()> {
    with(handle, |file| {
        meet(file, arguments::common(|| [arguments::value("the flag", is_atomic)]))?;
        file.is_atomic.set(is_atomic);
        Ok(())
    })
}

pub(crate) fn get_atomicity(handle: FileId, is_atomic: Out<bool>) -> Result<()> {
    with(handle, |file| is_atomic.set(file.is_atomic.get()))
}

pub(crate) fn get_group(handle: FileId, group: Out<GroupId>) -> Result<()> {
    with(handle, |file| groups::publish(file.comm.group.clone(), group))
}

pub(crate) fn get_amode(handle: FileId, mode: Out<AccessMode>) -> Result<()> {
    with(handle, |file| mode.set(file.mode))
}

/// The library uses no hint about a file.
pub(crate) fn set_info(handle: FileId, info: InfoId) -> Result<()> {
    with(handle, |file| info::check_hints(info).and_then(|()| meet(file, None)))
}

pub(crate) fn get_info(handle: FileId, used: Out<InfoId>) -> Result<()> {
    with(handle, |file| info::publish(LIBRARY.call(), vec![("filename".into(), file.name.clone())], used))
}

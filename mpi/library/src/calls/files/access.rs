//! Reading and writing. The standard's functions differ in their [`Direction`], their [`Positioning`], their
//! [`Coordination`], and in whether they block, start a request, or are one half of a split collective.
//!
//! Every access moves its bytes within the call that starts it. Under the checker, what a non-blocking read has found
//! reaches the program's buffer only when the program completes the request.

use super::members::{announce, announce_pointer_use, meet, meeting};
use super::views::{advance_alone, advance_in_order};
use super::{non_negative, require_random_access, require_writable, with};
use crate::backend::FileBuffer;
use crate::buffer::{Space, Typed};
use crate::calls::collectives;
use crate::datatype::BasicType;
use crate::error::Result;
use crate::files::view::View;
use crate::files::{File, Split};
use crate::interface::*;
use crate::library::LIBRARY;
use crate::objects::Group;
use crate::plan::{Plan, Spec};
use crate::request::{self, Role};
use crate::{agent, arguments};
use rendez_control::{FileAccess, FileEvent};
use rendez_model::finding::StopReason;
use rendez_model::{CollectiveKind, Comm, Property, Quorum, Request, TypeMatch};
use rendez_transports::Region;
use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Read,
    Write,
}

/// Where in the view an access starts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Positioning {
    /// At so many etypes, which have not been checked.
    Explicit(i64),
    Individual,
    Shared,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Coordination {
    Independent,
    Collective,
}

/// The arguments of an access that say what is moved, and where.
#[derive(Clone, Copy)]
pub(crate) struct Access {
    handle: FileId,
    direction: Direction,
    positioning: Positioning,
    buffer: Buffer,
    count: Count,
    datatype: TypeId,
}

pub(crate) fn at_offset(
    direction: Direction,
    handle: FileId,
    offset: i64,
    buffer: Buffer,
    count: Count,
    datatype: TypeId,
) -> Access {
    Access { handle, direction, positioning: Positioning::Explicit(offset), buffer, count, datatype }
}

pub(crate) fn at_pointer(
    direction: Direction,
    handle: FileId,
    buffer: Buffer,
    count: Count,
    datatype: TypeId,
) -> Access {
    Access { handle, direction, positioning: Positioning::Individual, buffer, count, datatype }
}

pub(crate) fn at_shared_pointer(
    direction: Direction,
    handle: FileId,
    buffer: Buffer,
    count: Count,
    datatype: TypeId,
) -> Access {
    Access { handle, direction, positioning: Positioning::Shared, buffer, count, datatype }
}

/// An access whose arguments have been checked, and whose place in the file is settled.
struct Transfer {
    file: Rc<File>,
    view: Rc<View>,
    typed: Typed,
    writes: bool,
    /// How many bytes of the file its data takes.
    len: u64,
    ranges: Vec<Range<u64>>,
    /// Whether it moves the individual file pointer.
    moves_pointer: bool,
}

/// What a transfer has done.
struct Transferred {
    /// How many bytes of the program's buffer it has moved.
    bytes: u64,
    /// Puts what it has read in the program's buffer, unless that is there already.
    deliver: Box<dyn FnOnce() -> Result<()>>,
}

impl Access {
    /// Checks the arguments and finds the position. A collective access that `waits` meets the other members here.
    fn prepare(self, file: &Rc<File>, coordination: Coordination, waits: bool) -> Result<Transfer> {
        let (writes, view) = (self.direction == Direction::Write, file.view());
        let typed = Typed::new(self.buffer, self.count.get()?, self.datatype)?;
        if writes {
            require_writable(file)?;
        } else {
            ensure!(!file.mode.contains(AccessMode::WRONLY), ERR_ACCESS, "the file is open only for writing");
        }
        if self.positioning != Positioning::Shared {
            require_random_access(file)?;
        }
        if let (Coordination::Collective, Some(Split { function, .. })) = (coordination, file.split.get()) {
            return Err(error!(ERR_IO, "the split collective of {function} has not ended"));
        }
        let (len, unit) = (view.representation.stored_len(&typed)?, view.etype_bytes);
        ensure!(
            len.is_multiple_of(unit),
            ERR_TYPE,
            "its {len} bytes are no whole number of etypes of {unit}"
        );
        check_types(&typed, &view);
        let position = match (self.positioning, coordination) {
            (Positioning::Explicit(offset), _) => non_negative("offset", offset)?,
            (Positioning::Individual, _) => {
                let position = file.position.replace(file.position.get().saturating_add(len / unit));
                announce_pointer_use(file);
                position
            }
            (Positioning::Shared, Coordination::Independent) => advance_alone(file, len / unit)?,
            (Positioning::Shared, Coordination::Collective) => {
                announce(|| FileEvent::OrderedAccess(file.comm.context.get()));
                advance_in_order(file, len / unit, None)?
            }
        };
        if waits && coordination == Coordination::Collective && self.positioning != Positioning::Shared {
            meet(file, None)?;
        }
        let (ranges, moves_pointer) =
            (view.ranges(position, len)?, self.positioning == Positioning::Individual);
        Ok(Transfer { file: file.clone(), view, typed, writes, len, ranges, moves_pointer })
    }
}

/// Reports data whose types are not those of the view's etype. An etype of `MPI_BYTE` takes any.
fn check_types(typed: &Typed, view: &View) {
    let etype = &view.etype.map;
    if agent::get().is_none()
        || etype.signature.only_basic().is_some_and(|it| it.which == BasicType::MPI_BYTE)
    {
        return;
    }
    let (given, expected) = (typed.types(), etype.signature.named(typed.len().div_ceil(etype.size)));
    let is_warning = match given.compare_with_room(&expected) {
        TypeMatch::Equal => return,
        TypeMatch::BytesAgainstTyped => true,
        TypeMatch::Different => false,
    };
    let message = format!("its data is {given}, and the view's etype is {}", etype.signature.named(1));
    let reason = StopReason::MpiError { function: LIBRARY.call().into(), message };
    agent::report_call(LIBRARY.call(), Property::Mismatch, is_warning, reason);
}

impl Transfer {
    /// Moves the bytes. `pending` is the request of an access that the program has yet to complete.
    fn run(self, pending: Option<Request>) -> Result<Transferred> {
        let Transfer { file, view, typed, writes, len, .. } = &self;
        let is_checked = agent::get().is_some();
        if is_checked {
            // Callbacks have filled the buffer before the request is over, so it cannot be watched.
            let pending = pending.filter(|_| !view.representation.has_callbacks());
            with_backend!(|backend| backend.lend(FileBuffer { typed, is_written: !writes, pending }));
        }
        // The checker protects the pages of pending buffers, where the system's calls would fail.
        let direct = typed.packed().filter(|_| view.representation.is_native() && !is_checked);
        let staging = Space::new(if direct.is_some() { 0 } else { *len })?;
        let stored = direct.unwrap_or(staging.region());
        if *writes && direct.is_none() {
            view.representation.store(typed, stored)?;
        }
        announce(|| FileEvent::Access(self.describe(stored, pending)));
        let moved = self.move_bytes(stored).map_err(|errno| file.storage.failure(errno))?;
        if self.moves_pointer {
            // A read that meets the end of the file leaves the pointer there.
            file.position.update(|position| position.saturating_sub((len - moved) / view.etype_bytes));
        }
        let bytes = view.representation.native_len(typed, moved)?;
        let Transfer { view, typed, writes, .. } = self;
        let deliver = move || match writes || direct.is_some() {
            true => Ok(()),
            false => view.representation.load(&typed, staging.region().part(0, moved as usize)),
        };
        Ok(Transferred { bytes, deliver: Box::new(deliver) })
    }

    fn move_bytes(&self, stored: Region) -> rustix::io::Result<u64> {
        let (storage, ranges) = (&self.file.storage, &self.ranges);
        let access =
            || if self.writes { storage.write(ranges, stored) } else { storage.read(ranges, stored) };
        let span =
            ranges.iter().cloned().reduce(|all, next| all.start.min(next.start)..all.end.max(next.end));
        match span.filter(|_| self.file.is_atomic.get()) {
            Some(span) => storage.locked(span, self.writes, access),
            None => access(),
        }
    }

    /// What the checker needs to find the accesses that conflict with this one.
    fn describe(&self, stored: Region, pending: Option<Request>) -> FileAccess {
        FileAccess {
            context: self.file.comm.context.get(),
            ranges: self.ranges.clone(),
            written: self
                .writes
                .then(|| stored.with_bytes(|bytes| arguments::digest(&(&self.ranges, bytes)))),
            is_atomic: self.file.is_atomic.get(),
            request: pending,
        }
    }

    /// Moves the bytes, and starts the collective at whose end the request completes: one among the file's members, or
    /// else one of this rank alone. A failure is raised when the program completes the request.
    fn start(self, handle: FileId, request: Request, coordination: Coordination) -> Result<()> {
        let (file, is_collective) = (self.file.clone(), coordination == Coordination::Collective);
        let plan = if is_collective {
            meeting(&file.comm, None)?
        } else {
            let rank = file.comm.world_rank();
            let alone = file.comm.child(Comm(1), Group::new(vec![rank], rank), None);
            Plan::new(Spec::new(LIBRARY.call(), &alone, CollectiveKind::Neighbours))?
        };
        // A representation's callbacks may call MPI, which they could not do while a request is being completed.
        let delivers_later = agent::get().is_some() && !self.view.representation.has_callbacks();
        let (mut later, mut bytes) = (None, 0);
        let outcome = self.run(Some(request)).and_then(|transferred| {
            bytes = transferred.bytes;
            later = Some(transferred.deliver);
            later.take_if(|_| !delivers_later).map_or(Ok(()), |deliver| deliver())
        });
        if let Err(error) = outcome {
            plan.fail(error.on_file(handle));
        }
        file.pending_accesses.update(|count| count + 1);
        let (comm, ended) = (file.comm.clone(), Rc::downgrade(&plan));
        plan.then.set(Some(Box::new(move || {
            file.pending_accesses.update(|count| count - 1);
            if let (Some(Err(error)), Some(plan)) = (later.map(|deliver| deliver()), ended.upgrade()) {
                plan.fail(error.on_file(handle));
            }
        })));
        collectives::start(request, comm, plan)?;
        LIBRARY.requests.slot(request).role = Role::File { bytes, is_collective };
        Ok(())
    }
}

pub(crate) fn blocking(access: Access, coordination: Coordination, status: StatusOut) -> Result<()> {
    with(access.handle, |file| {
        let status = status.check()?;
        let Transferred { bytes, deliver } = access.prepare(file, coordination, true)?.run(None)?;
        deliver().map(|()| status.put(0, &Status { bytes, ..Status::EMPTY }))
    })
}

pub(crate) fn immediate(access: Access, coordination: Coordination, out: Out<RequestId>) -> Result<()> {
    with(access.handle, |file| {
        let start =
            |request| access.prepare(file, coordination, false)?.start(access.handle, request, coordination);
        LIBRARY.requests.open(out, start)
    })
}

/// MPI lets either half of a split collective wait for the other members.
pub(crate) fn begin(access: Access) -> Result<()> {
    with(access.handle, |file| {
        let transfer = access.prepare(file, Coordination::Collective, true)?;
        let request = LIBRARY
            .requests
            .start(|request| transfer.start(access.handle, request, Coordination::Independent))?;
        file.split.set(Some(Split { function: LIBRARY.call(), request: request::handle(request) }));
        Ok(())
    })
}

pub(crate) fn end(handle: FileId, status: StatusOut) -> Result<()> {
    with(handle, |file| {
        let (status, family) = (status.check()?, LIBRARY.call().trim_end_matches("_end"));
        let Some(split) =
            file.split.get().filter(|split| split.function.strip_suffix("_begin") == Some(family))
        else {
            return Err(error!(ERR_IO, "{family}_begin has not been called on the file"));
        };
        file.split.set(None);
        meet(file, None)?;
        let variable = Cell::new(split.request);
        LIBRARY.requests.progress(std::slice::from_ref(&variable), Quorum::All, true)?;
        LIBRARY.requests.deliver(LIBRARY.requests.find(split.request)?.0, &variable, (status, 0))
    })
}

//! MPI's consistency rules for files (MPI 4.1, section 14.6.1).
//!
//! Two accesses *conflict* if they share a byte and one writes it. MPI then defines the result only if both are in atomic
//! mode on handles that were opened together, or if one is complete before the other starts. Through different handles a
//! write must also be followed by a sync of its handle, and that by a sync of the other handle; opening and closing count.
//!
//! As in a detector of data races, each byte remembers its last write and each handle's last read since then.

use super::Context;
use super::causality::Stamp;
use super::state::Job;
use rendez_control::agent::StackId;
use rendez_control::{FileAccess, FileEvent, Query, ThreadId};
use rendez_model::finding::{ConsistencyFlaw, Fact, Kind};
use rendez_model::{Call, Comm, Event, Rank, Reply, Request, Violation};
use rendez_world::Escape;
use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

/// What stands for a use of a file in a trace, so that a replay makes the uses in the same order.
pub(crate) const FILE_STEP: Call<'static> = Call::Compute(0);

/// What a rank's code does with a file on MPI's behalf, right after its current query.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileStep {
    /// It reads or writes data or a shared file pointer, through a descriptor that is open already. A write of
    /// data has its [hash](FileAccess::written).
    Access(Option<u64>),
    /// It looks up the size, through such a descriptor too.
    Measure,
    Delete,
}

/// One rank's handle of a file.
#[derive(Clone, Debug)]
struct Handle {
    rank: Rank,
    /// The same for the handles that were opened together.
    context: Comm,
    /// An index into [`Files::contents`].
    file: usize,
    /// What the rank knew at its latest sync.
    synced: Stamp,
    /// The rank's calls that were syncs, in ascending order.
    syncs: Vec<u32>,
    /// Its latest independent move of the shared pointer, and its latest ordered access.
    pointer_moves: [Option<PointerMove>; 2],
}

/// A call that moves a shared file pointer.
#[derive(Clone, Copy, Debug)]
struct PointerMove {
    at: StackId,
    call: u32,
}

#[derive(Clone, Copy, Debug)]
struct Access {
    /// An index into [`Files::handles`].
    handle: usize,
    at: StackId,
    /// As in [`FileAccess`].
    written: Option<u64>,
    is_atomic: bool,
    is_blocking: bool,
    /// The rank's call from which on it is complete.
    completed: Option<u32>,
    /// The scheduled thread that made it, until the rank has joined all its threads.
    thread: Option<ThreadId>,
}

/// The call of a rank that uses a file.
struct Caller {
    rank: Rank,
    thread: Option<ThreadId>,
    at: StackId,
    now: Stamp,
}

/// Bytes that have had the same accesses, each of which is an index into [`Files::accesses`].
#[derive(Clone, Debug, Default)]
struct Stretch {
    end: u64,
    write: Option<usize>,
    reads: SmallVec<[usize; 2]>,
}

/// The accesses to one file.
#[derive(Clone, Debug, Default)]
struct Contents {
    path: Vec<u8>,
    /// By their first bytes. They do not overlap.
    stretches: BTreeMap<u64, Stretch>,
}

impl Contents {
    /// Divides the stretch that holds both this byte and the one before it.
    fn split(&mut self, at: u64) {
        if let Some((_, first)) = self.stretches.range_mut(..at).next_back().filter(|(_, it)| it.end > at) {
            let second = first.clone();
            first.end = at;
            self.stretches.insert(at, second);
        }
    }

    /// The stretches that make up a range, after adding those that it lacks.
    fn cover(&mut self, range: Range<u64>) -> impl Iterator<Item = (&u64, &mut Stretch)> {
        self.split(range.start);
        self.split(range.end);
        let mut start = range.start;
        while start < range.end {
            let next = self.stretches.range(start..range.end).next().map_or(range.end, |(&next, _)| next);
            start = self.stretches.entry(start).or_insert(Stretch { end: next, ..Stretch::default() }).end;
        }
        self.stretches.range_mut(range)
    }
}

/// An earlier access that shares these bytes with a new one.
struct Overlap {
    earlier: usize,
    bytes: Range<u64>,
}

/// What the ranks have done to files through MPI.
#[derive(Clone, Debug, Default)]
pub(super) struct Files {
    contents: Vec<Contents>,
    /// The files that have not been deleted.
    by_path: BTreeMap<Vec<u8>, usize>,
    handles: Vec<Handle>,
    by_context: BTreeMap<(Comm, Rank), usize>,
    accesses: Vec<Access>,
    /// The accesses whose requests are about to be started.
    starting: BTreeMap<(Rank, Request), usize>,
    /// The others that are not complete, by their ranks and the calls that started their requests.
    pending: BTreeMap<(Rank, u32), usize>,
}

impl Files {
    pub fn has_accesses(&self) -> bool {
        !self.accesses.is_empty()
    }

    fn open(&mut self, rank: Rank, context: Comm, path: &[u8], now: Stamp) {
        let file = *self.by_path.entry(path.into()).or_insert_with(|| {
            self.contents.push(Contents { path: path.into(), ..Contents::default() });
            self.contents.len() - 1
        });
        self.by_context.insert((context, rank), self.handles.len());
        self.handles.push(Handle {
            rank,
            context,
            file,
            synced: now,
            syncs: Vec::new(),
            pointer_moves: [None; 2],
        });
    }

    /// Notes an access, and gives each earlier one that conflicts with it, with the first bytes that they share.
    fn add(&mut self, access: Access, ranges: &[Range<u64>]) -> Vec<Overlap> {
        let (index, writes) = (self.accesses.len(), access.written.is_some());
        self.accesses.push(access);
        let mut conflicts = BTreeMap::<usize, Range<u64>>::new();
        for range in ranges {
            for (&start, stretch) in self.contents[self.handles[access.handle].file].cover(range.clone()) {
                for &earlier in stretch.write.iter().chain(stretch.reads.iter().filter(|_| writes)) {
                    let shared = conflicts.entry(earlier).or_insert(start..start);
                    if shared.end == start {
                        shared.end = stretch.end;
                    }
                }
                if writes {
                    (stretch.write, stretch.reads) = (Some(index), SmallVec::new());
                } else {
                    // A write that follows this read follows the handle's earlier complete ones too.
                    let is_superseded =
                        |read: &Access| read.handle == access.handle && read.completed.is_some();
                    stretch.reads.retain(|read| !is_superseded(&self.accesses[*read]));
                    stretch.reads.push(index);
                }
            }
        }
        conflicts.remove(&index);
        conflicts.into_iter().map(|(earlier, bytes)| Overlap { earlier, bytes }).collect()
    }

    /// The call from which on an access is complete, if a rank that knows so much can be sure of that.
    fn completion(&self, access: &Access, now: &Stamp) -> Option<u32> {
        access.completed.filter(|&call| now.calls_of(self.handles[access.handle].rank) >= call)
    }

    /// Why two conflicting accesses that break no rule could take effect in an order that no run has, as a predicate.
    fn unexplored_order(&self, earlier: &Access, later: &Access, now: &Stamp) -> Option<&'static str> {
        let is_one_rank = self.handles[earlier.handle].rank == self.handles[later.handle].rank;
        if earlier.written == later.written {
            None
        } else if !earlier.is_blocking && self.completion(earlier, now).is_none() {
            Some(
                "accesses the bytes of a pending non-blocking access in atomic mode, which only ever goes first here",
            )
        } else if is_one_rank && earlier.thread.zip(later.thread).is_some_and(|(one, other)| one != other) {
            Some("has two threads that access the same bytes of a file, whose order is not explored")
        } else {
            None
        }
    }

    /// The rule that two conflicting accesses break, if any. The later one starts `now`.
    fn flaw(&self, earlier: &Access, later: &Access, now: &Stamp) -> Option<ConsistencyFlaw> {
        let [first, second] = [earlier, later].map(|access| &self.handles[access.handle]);
        if earlier.is_atomic && later.is_atomic && first.context == second.context {
            return None;
        }
        let Some(completed) = self.completion(earlier, now) else {
            return Some(ConsistencyFlaw::Concurrent);
        };
        let flushed = first.syncs.get(first.syncs.partition_point(|&sync| sync < completed));
        let is_synced = flushed.is_some_and(|&sync| second.synced.calls_of(first.rank) >= sync);
        // A read that is complete leaves nothing to be flushed.
        (earlier.written.is_some() && earlier.handle != later.handle && !is_synced)
            .then_some(ConsistencyFlaw::Unsynced)
    }

    fn shown_path(&self, handle: usize) -> String {
        shown(Path::new(OsStr::from_bytes(&self.contents[self.handles[handle].file].path)))
    }

    /// Warns of an ordered access that races with another member's independent move of the shared pointer. Here the
    /// ordered one waits for that, and MPICH lets it go first.
    fn move_pointer(
        &mut self,
        opening: Comm,
        is_ordered: bool,
        &Caller { rank, at, ref now, .. }: &Caller,
        context: &mut Context,
    ) {
        let handle = self.by_context[&(opening, rank)];
        self.handles[handle].pointer_moves[usize::from(is_ordered)] =
            Some(PointerMove { at, call: now.calls() });
        for (&(_, other), &theirs) in self.by_context.range((opening, Rank(0))..=(opening, Rank(u32::MAX))) {
            let earlier = self.handles[theirs].pointer_moves[usize::from(!is_ordered)];
            if let Some(earlier) = earlier.filter(|earlier| now.calls_of(other) < earlier.call) {
                context.raise_or_warn(("pointer", earlier.at.min(at), earlier.at.max(at)), true, |shared| {
                    Violation::new(Kind::FileRace { path: self.shown_path(handle), ranks: [other, rank] })
                        .note(other, shared.site(earlier.at), Fact::MadeCall)
                        .note(rank, shared.site(at), Fact::MadeCall)
                });
            }
        }
    }

    fn access(&mut self, made: &FileAccess, caller: &Caller, context: &mut Context) {
        let (&FileAccess { written, is_atomic, request, .. }, &Caller { rank, thread, at, ref now }) =
            (made, caller);
        let (handle, is_blocking) = (self.by_context[&(made.context, rank)], request.is_none());
        let completed = is_blocking.then_some(now.calls());
        let later = Access { handle, at, written, is_atomic, is_blocking, completed, thread };
        if let Some(request) = request {
            self.starting.insert((rank, request), self.accesses.len());
        }
        for overlap in self.add(later, &made.ranges) {
            let earlier = &self.accesses[overlap.earlier];
            if let Some(flaw) = self.flaw(earlier, &later, now) {
                // Equal writes leave the same bytes in any order. And libraries such as HDF5 overwrite each other's bytes
                // after a barrier alone, which only a file system that delays writes could reorder.
                let is_warning =
                    written.is_some() && (written == earlier.written || flaw == ConsistencyFlaw::Unsynced);
                self.report(overlap, caller, written.is_some(), flaw, is_warning, context);
            } else if let Some(why) = self.unexplored_order(earlier, &later, now) {
                context.unfollowed.get_or_insert_with(|| (format!("rank {rank} {why}"), at));
            }
        }
    }

    /// Forgets the bytes from `size` on. A write to them that may not be complete is lost in one order, and kept in the other.
    fn truncate(&mut self, opening: Comm, size: u64, caller: &Caller, context: &mut Context) {
        let contents = &mut self.contents[self.handles[self.by_context[&(opening, caller.rank)]].file];
        contents.split(size);
        for (start, Stretch { end, write, .. }) in contents.stretches.split_off(&size) {
            if let Some(earlier) =
                write.filter(|&write| self.completion(&self.accesses[write], &caller.now).is_none())
            {
                self.report(
                    Overlap { earlier, bytes: start..end },
                    caller,
                    true,
                    ConsistencyFlaw::Concurrent,
                    false,
                    context,
                );
            }
        }
    }

    /// Reports that a call, which `writes` or reads, conflicts with an earlier access.
    fn report(
        &self,
        Overlap { earlier, bytes }: Overlap,
        &Caller { rank, at, .. }: &Caller,
        writes: bool,
        flaw: ConsistencyFlaw,
        is_warning: bool,
        context: &mut Context,
    ) {
        let earlier = &self.accesses[earlier];
        let (other, key) = (
            self.handles[earlier.handle].rank,
            ("conflict", earlier.at.min(at), earlier.at.max(at), flaw as u8),
        );
        context.raise_or_warn(key, is_warning, |shared| {
            let path = self.shown_path(earlier.handle);
            Violation::new(Kind::FileConflict { path, bytes, ranks: [other, rank], flaw })
                .note(
                    other,
                    shared.site(earlier.at),
                    Fact::AccessesFile { writes: earlier.written.is_some() },
                )
                .note(rank, shared.site(at), Fact::AccessesFile { writes })
        });
    }
}

/// A path as a report shows it: from the working directory, if it lies there.
pub(crate) fn shown(path: &Path) -> String {
    path.strip_prefix(std::env::current_dir().unwrap_or_default()).unwrap_or(path).display().to_string()
}

impl Job {
    /// Notes what a rank is about to do with a file. It counts as one of the rank's calls.
    pub(super) fn use_file(&mut self, rank: Rank, event: &FileEvent, context: &mut Context) {
        self.rank_mut(rank).clock.tick();
        let (now, at, state) = (self.clock(rank).clone(), self.at(rank), self.rank(rank));
        let thread =
            state.segment.entries.get(state.next).and_then(|entry| Some(entry.turn.as_ref()?.thread));
        let caller = Caller { rank, thread, at, now };
        context.record(rank, |shared| Event::Called(FILE_STEP, shared.sites().site(at)));
        context.record(rank, |_| Event::Returned(Reply::None));
        let files = Arc::make_mut(&mut self.files);
        match event {
            FileEvent::Open { context, path } => files.open(rank, *context, path, caller.now),
            FileEvent::Sync(context) => {
                let handle = &mut files.handles[files.by_context[&(*context, rank)]];
                handle.syncs.push(caller.now.calls());
                handle.synced = caller.now;
            }
            FileEvent::Access(access) => files.access(access, &caller, context),
            &FileEvent::Truncate { context: opening, size } => {
                files.truncate(opening, size, &caller, context)
            }
            FileEvent::Delete { path } => _ = files.by_path.remove(path),
            FileEvent::SharedPointer { .. } if context.shared.options.allow.contains(&Escape::Files) => {
                let why = "uses a shared file pointer, whose order is not explored with --allow files";
                context.unfollowed.get_or_insert_with(|| (format!("rank {rank} {why}"), at));
            }
            &FileEvent::SharedPointer { context: opening, moves: true } => {
                files.move_pointer(opening, false, &caller, context)
            }
            &FileEvent::OrderedAccess(opening) => files.move_pointer(opening, true, &caller, context),
            FileEvent::SharedPointer { .. } | FileEvent::Measure | FileEvent::PointerUsed(_) => {}
        }
    }

    /// A rank has joined all its threads, so their accesses come before any that it makes later.
    pub(super) fn join_file_accesses(&mut self, rank: Rank) {
        if self.files.has_accesses() {
            let Files { accesses, handles, .. } = Arc::make_mut(&mut self.files);
            for access in accesses.iter_mut().filter(|access| handles[access.handle].rank == rank) {
                access.thread = None;
            }
        }
    }

    /// A rank starts a request, which may be that of an access.
    pub(super) fn start_access(&mut self, rank: Rank, request: Request) {
        if let Some(&access) = self.files.starting.get(&(rank, request)) {
            let (call, files) = (self.clock(rank).calls(), Arc::make_mut(&mut self.files));
            files.starting.remove(&(rank, request));
            files.pending.insert((rank, call), access);
        }
    }

    /// The program is given the request that a call of its rank started, which may be that of an access.
    pub(super) fn complete_access(&mut self, rank: Rank, started_in: u32, next_call: u32) {
        if let Some(&access) = self.files.pending.get(&(rank, started_in)) {
            let files = Arc::make_mut(&mut self.files);
            files.pending.remove(&(rank, started_in));
            files.accesses[access].completed = Some(next_call);
        }
    }

    fn file_event(&self, rank: Rank) -> Option<&FileEvent> {
        let state = self.rank(rank);
        if let Query::File(event) = &state.segment.entries.get(state.next)?.query {
            Some(event)
        } else {
            None
        }
    }

    /// Whether a rank's code next makes an access whose last byte has been written through MPI.
    pub fn reads_up_to_written_byte(&self, rank: Rank) -> bool {
        let Some(FileEvent::Access(FileAccess { context, ranges, .. })) = self.file_event(rank) else {
            return false;
        };
        let files = &self.files;
        let stretches = &files.contents[files.handles[files.by_context[&(*context, rank)]].file].stretches;
        let last = ranges.last().and_then(|range| stretches.range(..range.end).next_back());
        last.is_some_and(|(_, stretch)| stretch.write.is_some())
    }

    /// What the code that a rank runs next begins with, if that is a step of MPI's on a file.
    pub fn file_step(&self, rank: Rank) -> Option<FileStep> {
        match self.file_event(rank)? {
            FileEvent::Access(access) => Some(FileStep::Access(access.written)),
            FileEvent::SharedPointer { .. } => Some(FileStep::Access(None)),
            FileEvent::Measure => Some(FileStep::Measure),
            FileEvent::Delete { .. } => Some(FileStep::Delete),
            _ => None,
        }
    }
}

//! The buffers of operations. This checks each buffer by itself, and the agent keeps the watch.

use crate::agent;
use crate::buffer::Typed;
use crate::library::LIBRARY;
use rendez_control::agent::{self as watch, BufferWatch, HeapPlace, PendingBuffer};
use rendez_model::finding::StopReason;
use rendez_model::{Property, Request};
use smallvec::SmallVec;
use std::ops::Range;

/// What an operation does with a buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    /// It reads it, and may write to any part of it too.
    ReadInPlace,
    Write,
}

type Runs = SmallVec<[Range<usize>; 1]>;

#[derive(Default)]
pub(super) struct Buffers;

fn watch() -> &'static dyn BufferWatch {
    agent::get().expect("a checked rank has the agent").buffers()
}

fn report(reason: impl FnOnce(String) -> StopReason) {
    agent::violation(Property::Integrity, reason(LIBRARY.call().into()));
}

/// Sorts runs and joins those that touch. Says whether any overlapped.
fn normalise(runs: &mut Runs) -> bool {
    let mut overlap = false;
    runs.sort_unstable_by_key(|run| run.start);
    runs.dedup_by(|next, run| {
        overlap |= next.start < run.end;
        let touches = next.start <= run.end;
        if touches {
            run.end = run.end.max(next.end);
        }
        touches
    });
    overlap
}

/// The parts of `runs` that are outside `holes`. Both are normalised.
fn without(runs: &[Range<usize>], holes: &[Range<usize>]) -> Runs {
    let mut parts = Runs::new();
    for run in runs {
        let (mut start, first) = (run.start, holes.partition_point(|hole| hole.end <= run.start));
        for hole in holes[first..].iter().take_while(|hole| hole.start < run.end) {
            parts.extend((start < hole.start).then_some(start..hole.start));
            start = hole.end;
        }
        parts.extend((start < run.end).then_some(start..run.end));
    }
    parts
}

/// Reports a buffer that leaves its heap block, and keeps only the runs before that. One datatype may span several blocks.
fn check_heap_bounds(base: usize, runs: &mut Runs) {
    let mut block = 0..0;
    for (index, run) in runs.iter_mut().enumerate() {
        if !block.contains(&run.start) {
            match watch().heap_place(run.start) {
                HeapPlace::Elsewhere => continue,
                HeapPlace::Block(holder) => block = holder,
                HeapPlace::Freed => match watch().heap_place(base) {
                    HeapPlace::Block(holder) => block = holder,
                    _ => {
                        report(|function| StopReason::BufferFreed { function });
                        return runs.truncate(index);
                    }
                },
            }
        }
        if run.start < block.start || block.end < run.end {
            report(|function| StopReason::HeapBlockOverrun { function, bytes: block.len() as u64 });
            let kept = index + usize::from(block.contains(&run.start));
            run.end = block.end;
            return runs.truncate(kept);
        }
    }
}

fn runs_of(access: Access, typed: &Typed) -> Runs {
    let mut runs = Runs::new();
    typed.blocks(|start, len| runs.extend((len > 0).then_some(start..start.saturating_add(len))));
    if normalise(&mut runs) && access == Access::Write {
        report(|function| StopReason::ReceiveTypeOverlaps { function });
    }
    check_heap_bounds(typed.address, &mut runs);
    runs
}

impl Buffers {
    /// Notes one operation's buffers. `watched` says that the program runs on while they are pending.
    pub fn add<'a>(
        &mut self,
        request: Request,
        buffers: impl IntoIterator<Item = (Access, &'a Typed)>,
        watched: bool,
    ) {
        let (mut read, mut in_place, mut written) = (Runs::new(), Runs::new(), Runs::new());
        for (access, typed) in buffers {
            let all = match access {
                Access::Read => &mut read,
                Access::ReadInPlace => &mut in_place,
                Access::Write => &mut written,
            };
            let runs = runs_of(access, typed);
            if all.is_empty() { *all = runs } else { all.extend(runs) }
        }
        if normalise(&mut written) {
            report(|function| StopReason::BuffersOverlap { function });
        }
        normalise(&mut in_place);
        read.extend(without(&in_place, &written));
        normalise(&mut read);
        if read.is_empty() && written.is_empty() {
            return;
        }
        let (function, site) = (LIBRARY.call(), agent::caller());
        for (access, runs) in [(watch::Access::Read, &read), (watch::Access::Write, &written)] {
            if !runs.is_empty() {
                watch().add(PendingBuffer { request, access, runs, function, site, is_watched: watched });
            }
        }
    }

    /// Removes an operation's buffers, before anything is written to them.
    pub fn remove(&mut self, request: Request) {
        watch().remove(request, &agent::caller);
    }

    /// Removes the buffers that are left at `MPI_Finalize`, after which all memory is the program's again.
    pub fn forget_all(&mut self) {
        watch().forget_all();
    }
}

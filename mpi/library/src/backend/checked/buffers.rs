//! The program's memory that pending operations have been lent, and that it must leave alone.

use super::stop;
use crate::buffer::Typed;
use crate::library::LIBRARY;
use rendez_model::finding::StopReason;
use rendez_model::{Property, Request, StopKind};
use std::hash::BuildHasher;
use std::ops::Range;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    Write,
}

struct Loan {
    request: Request,
    /// The call that started the operation.
    call: &'static str,
    access: Access,
    /// In the order of their addresses, and none empty.
    blocks: Vec<Range<usize>>,
    /// From the first block's start to the furthest end.
    bounds: Range<usize>,
    /// A hash of the bytes, if the program runs on meanwhile.
    digest: Option<u64>,
}

#[derive(Default)]
pub(super) struct Buffers(Vec<Loan>);

fn meet(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}

impl Loan {
    fn digest(&self) -> u64 {
        self.blocks.iter().fold(0, |digest, block| {
            #[allow(unsafe_code)]
            // SAFETY: The program has lent this memory until the operation completes.
            let bytes = unsafe { std::slice::from_raw_parts(block.start as *const u8, block.len()) };
            std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::default().hash_one((bytes, digest))
        })
    }

    fn conflicts_with(&self, other: &Loan) -> bool {
        if !meet(&self.bounds, &other.bounds) || [self.access, other.access] == [Access::Read; 2] {
            return false;
        }
        let (mut ours, mut theirs) = (&self.blocks[..], &other.blocks[..]);
        while let ([a, our_rest @ ..], [b, their_rest @ ..]) = (ours, theirs) {
            if meet(a, b) {
                return true;
            }
            if a.end <= b.start { ours = our_rest } else { theirs = their_rest }
        }
        false
    }
}

impl Buffers {
    /// Notes one operation's buffers, which must be apart. `watched` says that the program runs on while they
    /// are lent.
    pub fn lend<'a>(
        &mut self,
        request: Request,
        buffers: impl IntoIterator<Item = (Access, &'a Typed)>,
        watched: bool,
    ) {
        let call = LIBRARY.call();
        for (access, typed) in buffers {
            let mut blocks = Vec::new();
            typed.blocks(|start, len| blocks.extend((len > 0).then_some(start..start + len)));
            blocks.sort_unstable_by_key(|block| block.start);
            let Some(end) = blocks.iter().map(|block| block.end).max() else { continue };
            let mut loan = Loan { request, call, access, bounds: blocks[0].start..end, blocks, digest: None };
            if let Some(other) = self.0.iter().find(|other| other.conflicts_with(&loan)) {
                let reason = match other.request == request {
                    true => StopReason::BuffersOverlap { function: call.into() },
                    false => StopReason::BufferInUse { function: call.into(), pending: other.call.into() },
                };
                stop(StopKind::Violation(Property::Integrity), reason);
            }
            loan.digest = watched.then(|| loan.digest());
            self.0.push(loan);
        }
    }

    /// Ends an operation's loans, before anything is written to them.
    pub fn give_back(&mut self, request: Request) {
        for loan in self.0.extract_if(.., |loan| loan.request == request) {
            if loan.digest.is_some_and(|digest| digest != loan.digest()) {
                let reason = StopReason::BufferChanged {
                    pending: loan.call.into(),
                    receives: loan.access != Access::Read,
                };
                stop(StopKind::Violation(Property::Integrity), reason);
            }
        }
    }
}

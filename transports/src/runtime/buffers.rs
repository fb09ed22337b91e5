//! Where each of the engine's buffers is in memory.
#![allow(unsafe_code)]

use super::collective::{CollectiveMemory, EarlyReduction};
use super::pool::{Block, Pool};
use super::scattered::ScatteredBuffers;
use super::watch::Watches;
use crate::Region;
use rendez_model::{FastMap, Reduction, Request};
use rendez_protocols::{Buffer, Span};
use std::ops::Range;
use std::rc::{Rc, Weak};

/// Is given the size of the message that a request took, if it took one.
pub(crate) type Callback = Box<dyn FnOnce(Option<u64>)>;

/// What must be done when a request completes.
#[derive(Default)]
pub(super) struct AtCompletion {
    /// Memory whose registration is cached although its unmapping would go unseen.
    pub unwatched: Vec<Range<u64>>,
    pub callback: Option<Callback>,
}

/// A collective on its program's own memory.
struct CollectiveLoan {
    memory: Weak<dyn CollectiveMemory>,
    /// Its first two blocks, which are all that most collectives have.
    first_blocks: [Region; 2],
    scratch: Region,
    early: Option<EarlyReduction>,
}

impl CollectiveLoan {
    #[inline(always)]
    fn blocks(&self, offset: usize, len: usize) -> Region {
        let [first, second] = self.first_blocks;
        match offset.checked_sub(first.len()) {
            None => first.part(offset, len),
            Some(offset) if offset < second.len() => second.part(offset, len),
            Some(_) => self.memory().blocks(offset as u64, len as u64),
        }
    }

    #[inline]
    fn memory(&self) -> Rc<dyn CollectiveMemory> {
        self.memory.upgrade().expect("a program keeps a collective's memory until it completes")
    }
}

#[derive(Default)]
pub(crate) struct Buffers {
    /// By request.
    user: Vec<Region>,
    /// By request. A collective that has none here has one user buffer, and reduces 64-bit integers.
    collectives: Vec<Option<CollectiveLoan>>,
    at_completion: FastMap<Request, AtCompletion>,
    /// The engine's own buffers.
    own: FastMap<Buffer, Block>,
    pub pool: Pool,
    /// The buffers of the requests that were lent an empty region in their place.
    pub scattered: ScatteredBuffers,
    /// The memory behind cached registrations. The engine must hear of changes to it before its next call.
    pub watches: Watches,
    /// Shorter buffers are never registered, so lending one need not ask the watches.
    pub registered_bytes_min: u64,
}

impl Buffers {
    /// Makes a region the buffer of a request, until it completes.
    #[inline(always)]
    pub fn lend(&mut self, request: Request, region: Region) {
        match self.user.get_mut(request.index()) {
            Some(lent) if (region.len() as u64) < self.registered_bytes_min => *lent = region,
            _ => self.lend_slow(request, region),
        }
    }

    #[cold]
    fn lend_slow(&mut self, request: Request, region: Region) {
        self.user.resize(self.user.len().max(request.index() + 1), Region::EMPTY);
        self.user[request.index()] = region;
        self.watches.await_unmappings();
    }

    /// What was lent to a request that has not completed.
    pub fn lent_to(&self, request: Request) -> Region {
        self.user[request.index()]
    }

    /// Gives the collective that is about to start its memory.
    #[inline]
    pub fn lend_collective(
        &mut self,
        request: Request,
        memory: Weak<dyn CollectiveMemory>,
        first_blocks: &[Region; 2],
    ) {
        if self.collectives.len() <= request.index() {
            self.collectives.resize_with(request.index() + 1, || None);
        }
        match &mut self.collectives[request.index()] {
            // Field by field, since copying a struct that was just written stalls the processor.
            Some(loan) => {
                loan.first_blocks = *first_blocks;
                loan.scratch = Region::EMPTY;
                loan.early = None;
                loan.memory = memory;
            }
            none => {
                *none = Some(CollectiveLoan {
                    memory,
                    first_blocks: *first_blocks,
                    scratch: Region::EMPTY,
                    early: None,
                })
            }
        }
        self.watches.await_unmappings();
    }

    #[inline]
    fn collective(&self, request: Request) -> Option<&CollectiveLoan> {
        self.collectives.get(request.index())?.as_ref()
    }

    #[inline]
    fn collective_mut(&mut self, request: Request) -> Option<&mut CollectiveLoan> {
        self.collectives.get_mut(request.index())?.as_mut()
    }

    /// The request for whose duration the program has lent a buffer. `None` if it comes from the pool.
    pub fn borrower(&self, buffer: Buffer) -> Option<Request> {
        match buffer {
            Buffer::User(request) | Buffer::Collective(request) => Some(request),
            Buffer::Scratch(request) => self.collective(request).map(|_| request),
            Buffer::Staged { .. } | Buffer::Attached(_) => None,
        }
    }

    pub(super) fn at_completion(&mut self, request: Request) -> &mut AtCompletion {
        self.at_completion.entry(request).or_default()
    }

    /// Ends a loan, and says what is left to do.
    #[inline(always)]
    pub(super) fn take_back(&mut self, request: Request) -> Option<AtCompletion> {
        // The checker shows that the engine names no buffer after this. Tests make sure.
        if let Some(lent) = self.user.get_mut(request.index()).filter(|_| cfg!(debug_assertions)) {
            *lent = Region::EMPTY;
        }
        if self.at_completion.is_empty() { None } else { self.take_at_completion(request) }
    }

    #[cold]
    fn take_at_completion(&mut self, request: Request) -> Option<AtCompletion> {
        self.at_completion.remove(&request)
    }

    #[inline(always)]
    pub fn region(&self, span: Span) -> Region {
        self.in_one_piece(span).expect("scattered memory is only copied from and to")
    }

    /// A span's bytes, to be read before the next is asked for.
    #[inline(always)]
    pub fn source(&mut self, span: Span) -> Region {
        self.in_one_piece(span).unwrap_or_else(|| self.scattered.gather(span, &mut self.pool))
    }

    /// A span's memory, unless that is scattered.
    #[inline(always)]
    pub fn in_one_piece(&self, span: Span) -> Option<Region> {
        let whole = match span.buffer {
            Buffer::User(request) => self.user[request.index()],
            Buffer::Collective(request) => {
                return Some(self.collective_blocks(request, span.offset, span.len));
            }
            Buffer::Scratch(request) => self.scratch(request),
            buffer => self.own_region(buffer),
        };
        let (offset, len) = (span.offset as usize, span.len as usize);
        (offset <= whole.len() && len <= whole.len() - offset).then(|| whole.part(offset, len))
    }

    #[inline(never)]
    fn collective_blocks(&self, request: Request, offset: u64, len: u64) -> Region {
        match self.collective(request) {
            Some(loan) => loan.blocks(offset as usize, len as usize),
            None => self.user[request.index()].part(offset as usize, len as usize),
        }
    }

    #[inline(never)]
    fn scratch(&self, request: Request) -> Region {
        self.collective(request)
            .map_or_else(|| self.own_region(Buffer::Scratch(request)), |loan| loan.scratch)
    }

    #[inline(never)]
    fn own_region(&self, buffer: Buffer) -> Region {
        self.own.get(&buffer).expect("the engine names only buffers that it has allocated").region()
    }

    #[inline(always)]
    pub fn allocate(&mut self, buffer: Buffer, len: u64) {
        if let Buffer::Scratch(request) = buffer
            && let Some(loan) = self.collective_mut(request)
        {
            loan.scratch = loan.memory().scratch(len);
        } else {
            self.own.insert(buffer, self.pool.take(len as usize));
        }
    }

    #[inline(always)]
    pub fn free(&mut self, buffer: Buffer) {
        if self.borrower(buffer).is_none()
            && let Some(block) = self.own.remove(&buffer)
        {
            self.pool.put(block);
        }
    }

    /// Copies between two ranges of one length, which may overlap.
    #[inline(always)]
    pub fn copy(&mut self, from: Span, into: Span) {
        let (from, into) = (self.source(from), self.region(into));
        assert_eq!(from.len(), into.len(), "a copy's ranges have one length");
        if from.as_ptr() != into.as_ptr() {
            // SAFETY: Both ranges lie inside buffers that the engine has to itself while it copies.
            unsafe { into.as_ptr().copy_from(from.as_ptr(), into.len()) }
        }
    }

    /// Replaces `second` with `first op second`.
    #[inline(always)]
    pub fn reduce(&mut self, request: Request, op: Reduction, first: Span, second: Span) {
        let (first, second) = (self.region(first), self.region(second));
        assert_eq!(first.len(), second.len(), "a reduction's ranges have one length");
        let Some(loan) = self.collective_mut(request) else { return reduce_words(op, first, second) };
        let done = loan.early.take().map_or(0, |early| early.done);
        let left = second.len() - done;
        loan.memory().reduce(first.part(done, left), second.part(done, left));
    }

    /// Notes a collective's next reduction, if its operation can be applied to a message as that arrives.
    #[inline(never)]
    pub fn will_reduce(&mut self, request: Request, first: Span, second: Span) {
        let early = EarlyReduction { first: self.region(first), second: self.region(second), done: 0 };
        if let Some(loan) = self.collective_mut(request) {
            loan.early = loan.memory().reduces_pieces().then_some(early);
        }
    }

    /// As [`EarlyReduction::absorb`], for the collective under a request.
    #[inline(never)]
    pub fn absorb(
        &mut self,
        request: Request,
        into: Region,
        show: impl FnOnce(&mut dyn FnMut(usize, &[u8])) -> bool,
    ) -> bool {
        let Some(loan) = self.collective_mut(request) else { return false };
        let memory = loan.memory();
        loan.early.as_mut().is_some_and(|early| early.absorb(into, &*memory, show))
    }
}

/// Combines two ranges of one length as little-endian 64-bit integers. A shorter tail is left as it is.
fn reduce_words(op: Reduction, first: Region, second: Region) {
    for word in 0..second.len() / 8 {
        // SAFETY: Both words lie inside buffers that the engine has to itself while it reduces them.
        unsafe {
            let [first, second] = [first, second].map(|region| region.as_ptr().cast::<[u8; 8]>().add(word));
            *second = op.apply(i64::from_le_bytes(*first), i64::from_le_bytes(*second)).to_le_bytes();
        }
    }
}

//! Where each of the engine's buffers is in memory.
#![allow(unsafe_code)]

use super::pool::{Block, Pool};
use super::scattered::Scatterings;
use super::watch::Watches;
use crate::Region;
use rendez_model::{FastMap, Reduction, Request};
use rendez_protocols::{Buffer, Span};
use std::collections::BTreeSet;

#[derive(Debug, Default)]
pub(crate) struct Buffers {
    /// By request.
    user: Vec<Region>,
    /// The requests with a registration that is cached although its unmapping would go unseen.
    fleeting: BTreeSet<Request>,
    /// Staged and scratch buffers.
    own: FastMap<Buffer, Block>,
    pub pool: Pool,
    /// The buffers of the requests that were lent an empty region in their place.
    pub scattered: Scatterings,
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
            _ => self.lend_with_care(request, region),
        }
    }

    #[cold]
    fn lend_with_care(&mut self, request: Request, region: Region) {
        self.user.resize(self.user.len().max(request.index() + 1), Region::EMPTY);
        self.user[request.index()] = region;
        self.watches.await_unmappings();
    }

    /// Notes that the request's registrations must end with it.
    pub fn mark_fleeting(&mut self, request: Request) {
        self.fleeting.insert(request);
    }

    /// Ends a loan, and returns its region if it was marked as fleeting.
    #[inline(always)]
    pub fn take_back(&mut self, request: Request) -> Option<Region> {
        let fleeting = if self.fleeting.is_empty() { None } else { self.unmark(request) };
        // The checker shows that the engine names no buffer after this. Tests make sure.
        if let Some(lent) = self.user.get_mut(request.index()).filter(|_| cfg!(debug_assertions)) {
            *lent = Region::EMPTY;
        }
        fleeting
    }

    #[cold]
    fn unmark(&mut self, request: Request) -> Option<Region> {
        self.fleeting.remove(&request).then(|| self.user[request.index()])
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
            buffer => self.own_region(buffer),
        };
        let (offset, len) = (span.offset as usize, span.len as usize);
        (offset <= whole.len() && len <= whole.len() - offset).then(|| whole.part(offset, len))
    }

    #[inline(never)]
    fn own_region(&self, buffer: Buffer) -> Region {
        self.own.get(&buffer).expect("the engine names only buffers that it has allocated").region()
    }

    pub fn allocate(&mut self, buffer: Buffer, len: u64) {
        self.own.insert(buffer, self.pool.take(len as usize));
    }

    pub fn free(&mut self, buffer: Buffer) {
        if let Some(block) = self.own.remove(&buffer) {
            self.pool.put(block);
        }
    }

    /// Combines two ranges as little-endian 64-bit integers; a shorter tail is left as it is.
    pub fn reduce(&self, op: Reduction, from: Span, into: Span) {
        let (from, into) = (self.region(from), self.region(into));
        assert_eq!(from.len(), into.len(), "a reduction's ranges have one length");
        for word in 0..into.len() / 8 {
            // SAFETY: Both words lie inside buffers that the engine has to itself while it reduces them.
            unsafe {
                let [from, into] = [from, into].map(|region| region.as_ptr().cast::<[u8; 8]>().add(word));
                *into = op.apply(i64::from_le_bytes(*into), i64::from_le_bytes(*from)).to_le_bytes();
            }
        }
    }
}

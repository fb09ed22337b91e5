//! Where each of the engine's buffers is in memory.
#![allow(unsafe_code)]

use super::pool::{Block, Pool};
use crate::Region;
use rendez_model::{FastMap, Reduction, Request};
use rendez_protocols::{Buffer, Span};

#[derive(Clone, Copy, Debug)]
struct Lent {
    region: Region,
    /// Whether a registration of it is cached although its unmapping would go unseen.
    fleeting: bool,
}

impl Lent {
    const NOTHING: Lent = Lent { region: Region::EMPTY, fleeting: false };
}

#[derive(Debug, Default)]
pub(crate) struct Buffers {
    /// By request.
    user: Vec<Lent>,
    /// Staged and scratch buffers.
    own: FastMap<Buffer, Block>,
    pub pool: Pool,
}

impl Buffers {
    /// Makes a region the buffer of a request, until it completes.
    #[inline]
    pub fn lend(&mut self, request: Request, region: Region) {
        if request.index() >= self.user.len() {
            self.user.resize(request.index() + 1, Lent::NOTHING);
        }
        self.user[request.index()] = Lent { region, fleeting: false };
    }

    /// Notes that the request's registrations must end with it.
    pub fn mark_fleeting(&mut self, request: Request) {
        self.user[request.index()].fleeting = true;
    }

    /// Ends a loan, and says whether it was marked as fleeting.
    #[inline]
    pub fn take_back(&mut self, request: Request) -> (Region, bool) {
        let lent = self.user.get_mut(request.index()).map(|lent| std::mem::replace(lent, Lent::NOTHING));
        lent.map_or((Region::EMPTY, false), |lent| (lent.region, lent.fleeting))
    }

    #[inline]
    pub fn region(&self, span: Span) -> Region {
        let whole = match span.buffer {
            Buffer::User(request) => self.user[request.index()].region,
            buffer => self.own_region(buffer),
        };
        whole.part(span.offset as usize, span.len as usize)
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

//! Where each of the engine's buffers is in memory.
#![allow(unsafe_code)]

use super::pool::{Block, Pool};
use super::sink::addresses;
use super::unmapping::Unmappings;
use crate::Region;
use rendez_model::{FastMap, Reduction, Request};
use rendez_protocols::{Buffer, Span};
use std::cell::OnceCell;
use std::ops::Range;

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
    /// Started when it is first needed, if the system allows it.
    watcher: OnceCell<Option<&'static Unmappings>>,
    /// Shorter buffers are never registered, so lending one need not ask the watcher.
    pub registered_bytes_min: u64,
    /// Watched memory that has gone. The engine must hear of it before its next call.
    pub gone: Vec<Range<u64>>,
}

impl Buffers {
    /// Makes a region the buffer of a request, until it completes.
    #[inline(always)]
    pub fn lend(&mut self, request: Request, region: Region) {
        if request.index() >= self.user.len() {
            self.grow(request);
        }
        self.user[request.index()] = Lent { region, fleeting: false };
        if let Some(&Some(watcher)) = self.watcher.get()
            && region.len() as u64 >= self.registered_bytes_min
        {
            self.ask(watcher);
        }
    }

    #[cold]
    fn ask(&mut self, watcher: &Unmappings) {
        self.gone.extend(watcher.take());
    }

    /// Has this memory listed in `gone` when it goes away. False if that cannot be done.
    pub fn watch(&self, memory: Region) -> bool {
        self.watcher.get_or_init(Unmappings::start).is_some_and(|watcher| watcher.watch(addresses(memory)))
    }

    #[cold]
    fn grow(&mut self, request: Request) {
        self.user.resize(request.index() + 1, Lent::NOTHING);
    }

    /// Notes that the request's registrations must end with it.
    pub fn mark_fleeting(&mut self, request: Request) {
        self.user[request.index()].fleeting = true;
    }

    /// Ends a loan, and says whether it was marked as fleeting.
    #[inline(always)]
    pub fn take_back(&mut self, request: Request) -> (Region, bool) {
        let lent = self.user.get_mut(request.index()).map(|lent| std::mem::replace(lent, Lent::NOTHING));
        lent.map_or((Region::EMPTY, false), |lent| (lent.region, lent.fleeting))
    }

    #[inline(always)]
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

//! Buffers whose bytes are not side by side, and so pass through a small one a fragment at a time.

use super::pool::{Block, Pool};
use crate::Region;
use rendez_model::FastMap;
use rendez_protocols::{Buffer, Span};

/// A message's memory, in whatever places its owner keeps it.
pub trait Scattered: Send {
    /// Fills a region with the message's bytes from `offset` on.
    fn gather(&self, offset: u64, into: Region);

    /// Stores a region as the message's bytes from `offset` on.
    fn scatter(&self, offset: u64, from: Region);
}

#[derive(Default)]
pub(crate) struct ScatteredBuffers {
    /// An entry outlives its request, and is not looked at until it has been replaced.
    loans: FastMap<Buffer, Box<dyn Scattered>>,
    /// What was gathered last, since a link that refuses it is given it again.
    gathered: Option<(Span, Block)>,
}

impl std::fmt::Debug for ScatteredBuffers {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} scattered buffers", self.loans.len())
    }
}

impl ScatteredBuffers {
    pub fn lend(&mut self, buffer: Buffer, memory: Box<dyn Scattered>, pool: &mut Pool) {
        self.forget(pool);
        self.loans.insert(buffer, memory);
    }

    fn forget(&mut self, pool: &mut Pool) {
        self.gathered.take().into_iter().for_each(|(_, block)| pool.put(block));
    }

    fn memory(&self, span: Span) -> &dyn Scattered {
        &**self.loans.get(&span.buffer).expect("the engine names only ranges that were lent")
    }

    /// A span's bytes, which last until the next call.
    #[cold]
    pub fn gather(&mut self, span: Span, pool: &mut Pool) -> Region {
        if self.gathered.as_ref().is_none_or(|(last, _)| *last != span) {
            self.forget(pool);
            let block = pool.take(span.len as usize);
            self.memory(span).gather(span.offset, block.region().part(0, span.len as usize));
            self.gathered = Some((span, block));
        }
        self.gathered.as_ref().map_or(Region::EMPTY, |(_, block)| block.region().part(0, span.len as usize))
    }

    /// Stores the start of a block as a span's bytes.
    #[cold]
    pub fn scatter(&self, from: &Block, into: Span) {
        self.memory(into).scatter(into.offset, from.region().part(0, into.len as usize));
    }
}

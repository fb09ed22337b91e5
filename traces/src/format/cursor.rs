//! Reads one stream of a trace, a block at a time.

use super::version_1::CollectiveRecord;
use super::{Entry, Record, Step, Trace, common_calls};
use rendez_model::{Call, Event, FastMap, InputError, REQUESTS_MAX};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

/// Where a block's payload is.
#[derive(Clone, Copy, Debug)]
pub(super) struct Extent {
    pub offset: u64,
    pub len: u32,
}

#[derive(Debug)]
pub(super) struct TraceFile {
    pub name: String,
    pub file: File,
    pub version: u32,
    pub ranks: u32,
    pub streams: FastMap<u32, Vec<Extent>>,
}

/// A place in one rank's records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Position {
    block: u32,
    offset: u32,
    at_ns: u64,
}

/// Reads one rank's records. It holds one block, and a clone shares that.
#[derive(Clone, Debug)]
pub struct Cursor {
    store: Arc<TraceFile>,
    stream: u32,
    /// No request has this number. Each is the lowest that is free, so none is above its stream's length.
    requests: u32,
    position: Position,
    /// The block at `position`, once it has been read.
    block: Option<Arc<Vec<u8>>>,
}

impl Cursor {
    pub(super) fn new(store: Arc<TraceFile>, stream: u32) -> Cursor {
        let extents = store.streams.get(&stream).into_iter().flatten();
        let bytes = extents.map(|extent| u64::from(extent.len)).sum::<u64>();
        let requests = bytes.min(REQUESTS_MAX.into()) as u32;
        Cursor { store, stream, requests, position: Position::default(), block: None }
    }

    /// Where the next record is.
    pub fn position(&self) -> Position {
        self.position
    }

    /// Goes to where this rank's cursor has been.
    pub fn seek(&mut self, position: Position) {
        self.block.take_if(|_| position.block != self.position.block);
        self.position = position;
    }

    /// The next record.
    pub fn read(&mut self) -> Result<Option<Entry>, InputError> {
        let mut entry = Entry { at_ns: 0, record: Record::Gone };
        Ok(self.read_into(&mut entry)?.then_some(entry))
    }

    /// As [`Cursor::read`], without copying the entry. Returns whether there was one.
    #[inline(always)]
    pub(crate) fn read_into(&mut self, entry: &mut Entry) -> Result<bool, InputError> {
        let later_ns = if let Some(block) = &self.block
            && self.store.version > 1
            && let Some(bytes) = block.get(self.position.offset as usize..)
            && let Some((later_ns, rest)) = common_calls::decode(bytes, &mut entry.record)
        {
            self.position.offset = (block.len() - rest.len()) as u32;
            later_ns
        } else {
            let Some(later_ns) = self.decode_any(&mut entry.record)? else { return Ok(false) };
            later_ns
        };
        if !entry.record.is_possible(self.store.ranks, self.requests) {
            return Err(self.damaged("it has a rank, a tag, a request or a size that cannot exist"));
        }
        self.position.at_ns = self.position.at_ns.saturating_add(later_ns);
        entry.at_ns = self.position.at_ns;
        Ok(true)
    }

    /// Decodes the next record, of any kind and version. Returns the time since the one before.
    #[inline(never)]
    fn decode_any(&mut self, into: &mut Record<'static>) -> Result<Option<u64>, InputError> {
        let (version, ranks) = (self.store.version, self.store.ranks);
        let taken = self.take(|bytes| {
            if version == 1
                && let Ok(((later_ns, record), rest)) =
                    postcard::take_from_bytes::<(u64, CollectiveRecord)>(bytes)
            {
                return Ok(((later_ns, record.migrate(ranks)), rest));
            }
            postcard::take_from_bytes::<(u64, Record<'static>)>(bytes)
        });
        let Some((later_ns, record)) = taken? else { return Ok(None) };
        *into = record;
        Ok(Some(later_ns))
    }

    /// Whether the rank's last call ended its program. It reads backwards, a block at a time.
    pub(super) fn finishes(mut self) -> Result<bool, InputError> {
        let blocks = self.store.streams.get(&self.stream).map_or(0, Vec::len) as u32;
        for block in (0..blocks).rev() {
            self.seek(Position { block, ..Position::default() });
            let mut last = None;
            while let Some(entry) = self.read()?.filter(|_| self.position.block == block) {
                match entry.record {
                    Record::Event(Event::Called(call, site)) => {
                        last = Some(call == Call::Finish && site != Trace::END)
                    }
                    Record::Collective(..) | Record::Unmodelled(_) => last = Some(false),
                    _ => {}
                }
            }
            if let Some(finishes) = last {
                return Ok(finishes);
            }
        }
        Ok(false)
    }

    #[inline]
    fn take<T>(
        &mut self,
        decode: impl Fn(&[u8]) -> postcard::Result<(T, &[u8])>,
    ) -> Result<Option<T>, InputError> {
        loop {
            let Some(block) = &self.block else {
                if self.load()? {
                    continue;
                }
                return Ok(None);
            };
            if let Some(rest @ [_, ..]) = block.get(self.position.offset as usize..) {
                let (value, rest) = decode(rest).map_err(|_| self.damaged("it cannot be decoded"))?;
                self.position.offset = (block.len() - rest.len()) as u32;
                return Ok(Some(value));
            }
            self.seek(Position { block: self.position.block + 1, offset: 0, ..self.position });
        }
    }

    fn extent(&self) -> Option<Extent> {
        self.store.streams.get(&self.stream)?.get(self.position.block as usize).copied()
    }

    fn load(&mut self) -> Result<bool, InputError> {
        let Some(Extent { offset, len }) = self.extent() else { return Ok(false) };
        let mut block = vec![0; len as usize];
        let read = self.store.file.read_exact_at(&mut block, offset);
        read.map_err(|error| InputError::new(format!("cannot read {}: {error}", self.store.name)))?;
        self.block = Some(Arc::new(block));
        Ok(true)
    }

    #[cold]
    fn damaged(&self, how: &str) -> InputError {
        let whose = if self.stream < self.store.ranks {
            format!("a record of rank {}", self.stream)
        } else {
            "a step".into()
        };
        InputError::new(format!(
            "{} is damaged in {whose}, after {} ns: {how}",
            self.store.name, self.position.at_ns
        ))
    }
}

/// Reads a trace's schedule. It must not be used after an error.
#[derive(Clone, Debug)]
pub struct Steps(pub(super) Cursor);

impl Iterator for Steps {
    type Item = Result<Step, InputError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take(|bytes| postcard::take_from_bytes(bytes)).transpose()
    }
}

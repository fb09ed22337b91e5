//! Reads one rank's raw log, as `shim/log.h` lays it out.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

const MAGIC: u64 = 0x3247_4f4c_5a44_4e52;
const HEAD_BYTES: u64 = 1 << 16;
const HEAD_WORDS: usize = 13;
const LIBRARY_BYTES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Op {
    Site,
    Members,
    Return,
    Send,
    Recv,
    SendRecv,
    Claimed,
    Probe,
    Wait,
    Start,
    Cancel,
    Free,
    Collective,
    Unmodelled,
    Finalize,
    Value,
    Note,
    Attach,
    Detach,
    Abort,
}

impl Op {
    fn of(number: u8) -> Option<Op> {
        use Op::*;
        let all = [
            Site, Members, Return, Send, Recv, SendRecv, Claimed, Probe, Wait, Start, Cancel, Free,
            Collective, Unmodelled, Finalize, Value, Note, Attach, Detach, Abort,
        ];
        all.get(usize::from(number).checked_sub(1)?).copied()
    }
}

/// One record. A field that it lacks reads as 0.
#[derive(Debug)]
pub(crate) struct Raw {
    pub op: Op,
    /// The call's site, or a return's result.
    pub site: u32,
    /// Since 1970.
    pub at_ns: u64,
    pub fields: Vec<u64>,
}

impl Raw {
    pub fn field(&self, index: usize) -> u64 {
        self.fields.get(index).copied().unwrap_or(0)
    }

    pub fn rest(&self, index: usize) -> &[u64] {
        self.fields.get(index..).unwrap_or_default()
    }
}

/// The two `int`s in a word.
pub(crate) fn pair(word: u64) -> (i32, i32) {
    (word as i32, (word >> 32) as i32)
}

/// The text at the start of some fields, and the fields after it.
pub(crate) fn text(fields: &[u64]) -> (String, &[u64]) {
    let split = fields.split_first().and_then(|(&len, rest)| rest.split_at_checked(len as usize));
    let (words, rest) = split.unwrap_or_default();
    (until_nul(&words.iter().flat_map(|word| word.to_ne_bytes()).collect::<Vec<_>>()), rest)
}

fn until_nul(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into()
}

#[derive(Debug)]
pub(crate) struct Log {
    pub rank: u64,
    pub ranks: u64,
    pub library: String,
    /// The calls that other threads made while one was being logged.
    pub lost: u64,
    /// Whether logging stopped early for want of space.
    pub full: bool,
    pub start_ns: u64,
    /// When the rank was last known to be alive.
    pub alive_ns: u64,
    /// The status with which the rank called `exit` or returned from `main`, if it did.
    pub exit_status: Option<u8>,
    start_ticks: u64,
    tick_ns: f64,
    words_left: u64,
    input: BufReader<File>,
    next: Option<Raw>,
}

fn garbled() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "it is not a whole log of this release's recorder")
}

impl Log {
    /// Opens a log. `None` if the rank was killed, or the disk was full, before the first page was written.
    pub fn open(path: &Path) -> io::Result<Option<Log>> {
        let mut input = BufReader::with_capacity(1 << 16, File::open(path)?);
        let (mut head, mut exited) = ([0; HEAD_WORDS * 8 + LIBRARY_BYTES], [0; 8]);
        if input.read_exact(&mut head).and_then(|()| input.read_exact(&mut exited)).is_err()
            || head[..8] == [0; 8]
        {
            return Ok(None);
        }
        let words: [u64; HEAD_WORDS] =
            std::array::from_fn(|index| u64::from_ne_bytes(head.as_chunks().0[index]));
        let [MAGIC, rank, ranks, words_left, lost, full, start_ticks, start_ns, beats, last @ ..] = words
        else {
            return Err(garbled());
        };
        if words_left > input.get_ref().metadata()?.len() / 8 {
            return Err(garbled());
        }
        input.seek(SeekFrom::Start(HEAD_BYTES))?;
        let [alive_ticks, alive_ns] = last.as_chunks().0[beats as usize % 2];
        let tick_ns =
            alive_ns.saturating_sub(start_ns) as f64 / alive_ticks.saturating_sub(start_ticks).max(1) as f64;
        let (library, full) = (until_nul(&head[HEAD_WORDS * 8..]), full != 0);
        let mut log = Log {
            rank,
            ranks,
            library,
            lost,
            full,
            start_ns,
            alive_ns,
            exit_status: u64::from_ne_bytes(exited).checked_sub(1).map(|status| status as u8),
            start_ticks,
            tick_ns,
            words_left,
            input,
            next: None,
        };
        log.next = log.read()?;
        Ok(Some(log))
    }

    /// The next record, if it is one of these.
    pub fn take_if(&mut self, wanted: impl FnOnce(Op) -> bool) -> io::Result<Option<Raw>> {
        let Some(raw) = self.next.take_if(|raw| wanted(raw.op)) else { return Ok(None) };
        self.next = self.read()?;
        Ok(Some(raw))
    }

    fn read(&mut self) -> io::Result<Option<Raw>> {
        if self.words_left == 0 {
            return Ok(None);
        }
        let (first, ticks) = (self.word()?, self.word()?);
        // A rank that is still running writes each failed poll over the last, so the end may have moved back.
        if first >> 32 == 0 {
            self.words_left = 0;
            return Ok(None);
        }
        let len = Some(first >> 32).filter(|len| (2..=self.words_left).contains(len)).ok_or_else(garbled)?;
        self.words_left -= len;
        Ok(Some(Raw {
            op: Op::of(first as u8).ok_or_else(garbled)?,
            site: first as u32 >> 8,
            at_ns: self
                .start_ns
                .saturating_add((ticks.saturating_sub(self.start_ticks) as f64 * self.tick_ns) as u64),
            fields: (2..len).map(|_| self.word()).collect::<io::Result<_>>()?,
        }))
    }

    fn word(&mut self) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.input.read_exact(&mut bytes).map(|()| u64::from_ne_bytes(bytes))
    }
}

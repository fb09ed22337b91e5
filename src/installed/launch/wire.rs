//! What passes between Rendez and a rank of the interpreter. `c/interpreter.c` is the other end.

use crate::installed::script::Instruction;
use std::io::{self, Read, Write};

/// The most bytes in a notice.
const NOTICE_BYTES_MAX: u64 = 1 << 30;

/// What a rank does once it has run its instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::installed) enum Afterwards {
    /// It stays outside MPI.
    Away,
    /// It makes progress.
    Polling,
}

pub(super) enum Order<'a> {
    Run(&'a [Instruction], Afterwards),
    AskStatus,
    AskResults,
}

impl Order<'_> {
    pub fn write(&self, mut to: impl Write) -> io::Result<()> {
        let (kind, instructions) = match *self {
            Order::Run(instructions, afterwards) => (afterwards as i64, instructions),
            Order::AskStatus => (2, &[][..]),
            Order::AskResults => (3, &[][..]),
        };
        let words = [kind, 8 * instructions.len() as i64]
            .into_iter()
            .chain(instructions.iter().flat_map(Instruction::words));
        to.write_all(&words.flat_map(i64::to_ne_bytes).collect::<Vec<u8>>())
    }
}

/// One request that a call completed, or the message that it probed.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::installed) struct CallResult {
    /// How many calls the rank had made before.
    pub call: usize,
    /// The request's position in the call's list.
    pub index: u32,
    /// `None` if there is no message.
    pub source: Option<u32>,
    pub tag: u32,
    pub size: u64,
    pub cancelled: bool,
    pub value: i64,
    /// The first wrong byte of the buffer.
    pub damaged_at: Option<u64>,
}

/// What a rank has done of one list of instructions.
#[derive(Clone, Debug, Default)]
pub(in crate::installed) struct Log {
    /// How many calls have returned.
    pub calls: usize,
    pub results: Vec<CallResult>,
}

/// What a rank says of itself as it starts.
#[derive(Clone, Debug)]
pub(in crate::installed) struct Greeting {
    pub rank: u32,
    pub ranks: u32,
    pub host: String,
    /// From `MPI_Get_library_version`.
    pub version: String,
    pub tag_max: u32,
}

pub(super) enum Notice {
    Greeting(Greeting),
    /// How many calls have returned, and a clock that stands still while the rank pauses or waits for a processor.
    Status {
        calls: i64,
        given_ns: i64,
    },
    Finished(Log),
    Unfinished(Log),
    /// An MPI function returned an error.
    Error {
        function: String,
        message: String,
    },
}

pub(super) fn read_word(mut from: impl Read) -> io::Result<i64> {
    let mut bytes = [0; 8];
    from.read_exact(&mut bytes).map(|()| i64::from_ne_bytes(bytes))
}

impl Notice {
    pub fn read(mut from: impl Read) -> io::Result<Notice> {
        let mut head = [0; 4];
        head.iter_mut().try_for_each(|word| read_word(&mut from).map(|read| *word = read))?;
        let [kind, first, second, length] = head;
        let mut bytes = vec![0; (length as u64).min(NOTICE_BYTES_MAX) as usize];
        from.read_exact(&mut bytes)?;
        let lines = || {
            let text = String::from_utf8_lossy(&bytes);
            let (line, rest) = text.split_once('\n').unwrap_or_default();
            (line.to_owned(), rest.to_owned())
        };
        let log = || Log { calls: first as usize, results: results(&bytes) };
        Ok(match kind {
            0 => {
                let ((host, version), tag_max) = (lines(), second as u32);
                Notice::Greeting(Greeting {
                    rank: first as u32,
                    ranks: (first >> 32) as u32,
                    host,
                    version,
                    tag_max,
                })
            }
            1 => Notice::Status { calls: first, given_ns: second },
            2 => Notice::Finished(log()),
            3 => Notice::Unfinished(log()),
            _ => {
                let (function, message) = lines();
                Notice::Error { function, message }
            }
        })
    }
}

fn results(bytes: &[u8]) -> Vec<CallResult> {
    let words: Vec<i64> = bytes.as_chunks().0.iter().copied().map(i64::from_ne_bytes).collect();
    let result =
        |&[call, index, _receive, _comm, source, tag, size, cancelled, value, damaged_at]: &[i64; 10]| {
            CallResult {
                call: call as usize,
                index: index as u32,
                source: source.try_into().ok(),
                tag: tag as u32,
                size: size as u64,
                cancelled: cancelled != 0,
                value,
                damaged_at: damaged_at.try_into().ok(),
            }
        };
    words.as_chunks().0.iter().map(result).collect()
}

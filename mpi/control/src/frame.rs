//! The frames on a rank's socket: a [`Header`], a message, and an image. The two ends take turns.

use rustix::event::{PollFd, PollFlags, Timespec};
use std::io::{self, Read};
use std::os::fd::BorrowedFd;
use std::time::Duration;

/// The environment variable that puts a rank under the checker. Its value is a [`Launch`].
pub const VARIABLE: &str = "RENDEZ_CHECKED";

/// The longest message or image.
pub const BYTES_MAX: usize = 1 << 31;

/// What a rank is told when it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launch {
    /// The descriptor of its socket.
    pub socket: i32,
    /// Its rank.
    pub rank: u32,
    /// How many there are.
    pub ranks: u32,
    /// Whether the checker keeps its clock.
    pub timed: bool,
    /// Whether it waits for a debugger, and runs as plainly as it can.
    pub debugged: bool,
}

impl Launch {
    /// The value for [`VARIABLE`].
    pub fn to_text(self) -> String {
        let Launch { socket, rank, ranks, timed, debugged } = self;
        format!("{socket} {rank} {ranks} {timed} {debugged}")
    }

    /// Reads what [`Launch::to_text`] wrote.
    pub fn from_text(text: &str) -> Option<Launch> {
        let mut words = text.split(' ');
        Some(Launch {
            socket: words.next()?.parse().ok()?,
            rank: words.next()?.parse().ok()?,
            ranks: words.next()?.parse().ok()?,
            timed: words.next()?.parse().ok()?,
            debugged: words.next()?.parse().ok()?,
        })
    }
}

/// The kinds of frame, and what their `detail` means.
pub mod kind {
    /// From a rank: it is in `MPI_Init`. The message is its executable's path, and the detail its process.
    pub const READY: u32 = 0;
    /// To a rank in `MPI_Init`: fork a worker, which answers [`PAUSED`] and has the socket until it ends.
    pub const FORK: u32 = 1;
    /// To a worker: take the image if there is one, and go on with the answer. The detail is a `Resume`.
    pub const RESUME: u32 = 2;
    /// From a worker: the message is a `Pause`. The detail is its `WorkerFlags`.
    pub const PAUSED: u32 = 3;
    /// To a worker: end.
    pub const QUIT: u32 = 4;
    /// From a rank in `MPI_Init`: its worker has ended. The detail is the status that `waitpid` gave.
    pub const ENDED: u32 = 5;
}

/// At which pauses a worker captures its memory, as an image or a digest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Capture {
    /// Not at its next pause.
    #[default]
    Never,
    /// If its next pause is a poll.
    AtPoll,
    /// At any pause from which it can go on.
    Always,
}

/// The detail of a [`kind::RESUME`] frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resume {
    /// Whether the next pause comes with the worker's memory.
    pub capture: Capture,
    /// The processor on which the checker waits, and to which the worker moves.
    pub cpu: Option<u16>,
}

impl Resume {
    /// The value for [`Header::detail`].
    pub fn to_detail(self) -> u32 {
        self.cpu.map_or(0, |cpu| u32::from(cpu) + 1) << 2 | self.capture as u32
    }

    /// Reads what [`Resume::to_detail`] wrote.
    pub fn from_detail(detail: u32) -> Resume {
        let capture = match detail & 0b11 {
            0 => Capture::Never,
            1 => Capture::AtPoll,
            _ => Capture::Always,
        };
        Resume { capture, cpu: (detail >> 2).checked_sub(1).map(|cpu| cpu as u16) }
    }
}

bitflags::bitflags! {
    /// The detail of a [`kind::PAUSED`] frame: what a worker reports about itself.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct WorkerFlags: u32 {
        /// It has made a system call that an image cannot undo, or cannot tell. It takes and gives no more images.
        const TAINTED = 1;
        /// It has made such a call since its last pause.
        const SIDE_EFFECT = 1 << 1;
        /// In place of an image there is a hash of its memory.
        const DIGEST = 1 << 2;
        /// It is the process that was started, not a fork. Nothing is left when it ends.
        const ORIGINAL = 1 << 3;
        /// It has read the time in whole seconds, which is how programs seed their random numbers.
        const READ_DATE = 1 << 4;
    }
}

/// The start of a frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    /// One of [`kind`].
    pub kind: u32,
    /// As the kind says.
    pub detail: u32,
    /// The message's length.
    pub message: u32,
    /// The image's length; 0 if there is none.
    pub image: u32,
}

impl Header {
    /// Its length on the socket.
    pub const BYTES: usize = 16;

    /// The header of a frame with nothing after it.
    pub fn bare(kind: u32, detail: u32) -> Header {
        Header { kind, detail, ..Header::default() }
    }

    /// Fills in the start of a frame.
    pub fn write(self, frame: &mut [u8]) {
        for (bytes, word) in frame.chunks_exact_mut(4).zip([self.kind, self.detail, self.message, self.image])
        {
            bytes.copy_from_slice(&word.to_ne_bytes());
        }
    }

    /// Reads the start of a frame.
    pub fn read(frame: &[u8]) -> Header {
        let (words, _) = frame.as_chunks();
        let [kind, detail, message, image] = std::array::from_fn(|at| u32::from_ne_bytes(words[at]));
        Header { kind, detail, message, image }
    }

    /// The length of the whole frame.
    pub fn frame_len(self) -> usize {
        Header::BYTES + self.message as usize + self.image as usize
    }

    /// The message and the image in a whole frame.
    pub fn split(self, frame: &[u8]) -> (&[u8], &[u8]) {
        frame[Header::BYTES..self.frame_len()].split_at(self.message as usize)
    }
}

/// Waits until a socket can be read, or says that the time has passed. A wait in `read` itself would also be
/// woken each time that the other end reads.
pub fn is_ready(socket: BorrowedFd<'_>, limit: Option<Duration>) -> bool {
    let limit = limit.and_then(|limit| Timespec::try_from(limit).ok());
    rustix::event::poll(&mut [PollFd::new(&socket, PollFlags::IN)], limit.as_ref())
        .is_ok_and(|ready| ready > 0)
}

/// Reads the one frame that the other end sends in its turn, usually with one system call. `room` gives a
/// buffer of at least so many bytes, and keeps what it holds.
pub fn receive<B: ?Sized>(
    from: &mut impl Read,
    buffer: &mut B,
    room: impl Fn(&mut B, usize) -> &mut [u8],
) -> io::Result<Header> {
    let (mut filled, mut needed) = (0, Header::BYTES);
    loop {
        let bytes = room(buffer, needed);
        match from.read(&mut bytes[filled..]) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(count) => filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        if filled >= Header::BYTES {
            let header = Header::read(bytes);
            needed = header.frame_len();
            if filled >= needed {
                return Ok(header);
            }
        }
    }
}

//! What has been read from a peer's socket and not yet handled.

use super::frame::{Frame, HEAD_BYTES_MAX, PAYLOAD_BYTES_MAX};
use super::socket;
use crate::Region;
use std::io;
use std::net::TcpStream;
use std::ops::Range;

/// The buffer starts small, and doubles whenever a read fills it.
const BYTES_FIRST: usize = 4 << 10;
const BYTES_MAX: usize = PAYLOAD_BYTES_MAX + HEAD_BYTES_MAX + LOOKAHEAD_BYTES;
/// How far a read goes past a long frame: enough to learn where the next one's bytes belong.
const LOOKAHEAD_BYTES: usize = 256;
/// How far a read goes when the next frame may be one whose bytes belong elsewhere.
const SHORT_READ_BYTES: usize = 8 << 10;

#[derive(Debug)]
pub(super) struct Inbox {
    bytes: Vec<u8>,
    unread: Range<usize>,
    /// The whole size of the packet at the front, while only a part of it is here.
    awaited: usize,
    /// Where the next bytes of the stream belong, if not in the buffer.
    direct: Region,
}

impl Default for Inbox {
    fn default() -> Self {
        Inbox { bytes: vec![0; BYTES_FIRST], unread: 0..0, awaited: 0, direct: Region::EMPTY }
    }
}

impl Inbox {
    /// Reads once, and says whether anything came. `expects_direct` if a put or an answer may come.
    #[inline]
    pub(super) fn fill(&mut self, socket: &TcpStream, expects_direct: bool) -> io::Result<bool> {
        let have = self.unread.len();
        if self.unread.start > 0 {
            self.bytes.copy_within(self.unread.clone(), 0);
            self.unread = 0..have;
        }
        let end = if !self.direct.is_empty() || self.awaited > 4 * SHORT_READ_BYTES {
            self.awaited + LOOKAHEAD_BYTES
        } else if expects_direct {
            self.awaited.max(have) + SHORT_READ_BYTES
        } else {
            BYTES_MAX
        };
        let end = end.min(self.bytes.len());
        let Some(count) = socket::read(socket, self.direct, &mut self.bytes[have..end])? else {
            return Ok(false);
        };
        let direct_count = count.min(self.direct.len());
        self.direct = self.direct.part(direct_count, self.direct.len() - direct_count);
        self.unread.end += count - direct_count;
        if self.unread.end == self.bytes.len() {
            self.bytes.resize((2 * self.bytes.len()).min(BYTES_MAX), 0);
        }
        Ok(true)
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.unread.is_empty()
    }

    #[inline]
    pub(super) fn is_reading_direct(&self) -> bool {
        !self.direct.is_empty()
    }

    /// The frame at the front and the size of its words; a packet only once all its payload is here.
    #[inline]
    pub(super) fn peek(&mut self) -> Result<Option<(Frame, usize)>, String> {
        self.awaited = 0;
        match Frame::decode(&self.bytes[self.unread.clone()])? {
            Some((Frame::Packet { len, .. }, head)) if head + len > self.unread.len() => {
                self.awaited = head + len;
                if self.bytes.len() < self.awaited + LOOKAHEAD_BYTES {
                    self.bytes.resize(self.awaited + LOOKAHEAD_BYTES, 0);
                }
                Ok(None)
            }
            other => Ok(other),
        }
    }

    /// Moves past `count` bytes, which stay [`at`](Inbox::at) the returned place until the next fill.
    #[inline]
    pub(super) fn take(&mut self, count: usize) -> Range<usize> {
        self.unread.start += count;
        self.unread.start - count..self.unread.start
    }

    #[inline]
    pub(super) fn at(&self, place: Range<usize>) -> &[u8] {
        &self.bytes[place]
    }

    /// Sends the next bytes of the stream to `into`.
    pub(super) fn read_direct(&mut self, into: Region) {
        let here = into.len().min(self.unread.len());
        let place = self.take(here);
        into.part(0, here).fill_from(self.at(place));
        self.direct = into.part(here, into.len() - here);
    }
}

//! The frames of the binary form.

use std::io::{self, Write};

/// The first bytes of a trace. Its version follows.
pub(super) const MAGIC: &[u8; 8] = b"\x89RENDEZ\n";

/// The longest payload that a reader accepts.
pub(super) const PAYLOAD_BYTES_MAX: u32 = 64 << 20;

/// The stream of steps. Those below it are the ranks'.
pub(super) const STEPS: u32 = u32::MAX - 1;
/// The stream whose blocks are each one line of the JSON form.
pub(super) const LINES: u32 = u32::MAX;

/// What precedes a payload.
#[derive(Clone, Copy)]
pub(super) struct Frame {
    pub stream: u32,
    pub len: u32,
    pub checksum: u32,
}

impl Frame {
    pub const BYTES: usize = 16;

    /// `None` if it fails its own checksum, which is what tells a damaged length from a cut.
    pub fn parse(bytes: &[u8; Frame::BYTES]) -> Option<Frame> {
        let words = bytes.as_chunks::<4>().0;
        let [stream, len, checksum, own] = [0, 1, 2, 3].map(|word| u32::from_le_bytes(words[word]));
        (own == crc32fast::hash(&bytes[..12]) && len <= PAYLOAD_BYTES_MAX).then_some(Frame {
            stream,
            len,
            checksum,
        })
    }
}

pub(super) fn write(out: &mut impl Write, stream: u32, payload: &[u8]) -> io::Result<()> {
    let len = u32::try_from(payload.len()).ok().filter(|&len| len <= PAYLOAD_BYTES_MAX);
    let len = len.ok_or_else(|| io::Error::other("one record is over 64 MiB"))?;
    let fields = [stream, len, crc32fast::hash(payload)].map(u32::to_le_bytes);
    out.write_all(fields.as_flattened())?;
    out.write_all(&crc32fast::hash(fields.as_flattened()).to_le_bytes())?;
    out.write_all(payload)
}

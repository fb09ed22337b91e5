//! What the code that the derives write refers to.

pub use crate::link::Header;
pub use crate::packet::Wire;
pub use rendez_model::{Reader, State, Writer};
pub use serde;

use crate::packet::{DERIVED, KIND};
use postcard::{de_flavors, ser_flavors};

/// The first two bytes of a header are the engine's, and so is the last word, for what flow control adds.
const FIELDS: std::ops::Range<usize> = 2..8 * (Header::WORDS_MAX - 1);

type Serializer<'a> = postcard::Serializer<ser_flavors::Slice<'a>>;
type Deserializer<'a> = postcard::Deserializer<'a, de_flavors::Slice<'a>>;

/// The header of a packet, whose fields `write` writes. Panics if they do not fit.
pub fn to_header(
    packet: &impl Wire,
    write: impl FnOnce(&mut Serializer<'_>) -> postcard::Result<()>,
) -> Header {
    let mut bytes = [[0; 8]; Header::WORDS_MAX];
    let mut to = Serializer { output: ser_flavors::Slice::new(&mut bytes.as_flattened_mut()[FIELDS]) };
    let Ok(written) = write(&mut to).and_then(|()| ser_flavors::Flavor::finalize(to.output)) else {
        panic!("{packet:?} does not fit in the {} bytes of a header", FIELDS.len())
    };
    let len = (FIELDS.start + written.len()).div_ceil(8) as u8;
    let mut words = bytes.map(u64::from_le_bytes);
    words[0] |= DERIVED;
    Header { words, len }
}

/// The packet that `read` finds in a header.
pub fn from_header<P>(
    header: &Header,
    read: impl FnOnce(&mut Deserializer<'_>) -> postcard::Result<P>,
) -> Option<P> {
    let bytes = header.words.map(u64::to_le_bytes);
    let fields = bytes.get(..header.len.into())?.as_flattened().get(FIELDS.start..)?;
    read(&mut Deserializer::from_bytes(fields)).ok().filter(|_| header.words[0] & KIND == DERIVED)
}

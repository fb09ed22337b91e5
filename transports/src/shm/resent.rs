//! Payloads that are sent again with little or no change, and so need not cross between the processors again.
//!
//! When a sender sees the same bytes at the same address for a second time, it copies them to a *base*: shared memory that
//! it then leaves alone. After that it only compares the payload with its base, and sends a delta record. The receiver
//! copies from the base, which has stayed in its own cache. Every byte is compared, so nothing rests on a guess.

use super::primitives::Mapped;
use super::queue::{Delta, LINE, Lines, Place};
use rendez_model::FastMap;

/// For a shorter payload, comparing saves nothing.
const NEAR_PAYLOAD_BYTES_MIN: usize = 8192;
const FAR_PAYLOAD_BYTES_MIN: usize = 2048;
/// A channel has at most so many bases.
const BASES_MAX: usize = 64;
/// The most lines that a channel's bases take.
pub const LINES_MAX: u32 = BASES_MAX as u32 * Delta::BASE_LINES_MAX;
/// The bases in use hold at most so many bytes. More would push the programs' own data out of the caches.
const NEAR_BYTES_MAX: usize = 256 << 10;
const FAR_BYTES_MAX: usize = 768 << 10;
/// A base gives way to another payload once so many bytes have been sent without it.
const IDLE_BYTES: u64 = 4 << 20;
/// The sources that have no base are forgotten when there are so many.
const SOURCES_MAX: usize = 1024;
/// Source memory is compared in pieces of this length, and line by line only where they differ.
const PIECE_BYTES: usize = 16 * LINE;

/// Where some bytes lie in this process.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Extent {
    address: usize,
    len: usize,
}

impl Extent {
    pub fn of(bytes: &[u8]) -> Extent {
        Extent { address: bytes.as_ptr().addr(), len: bytes.len() }
    }
}

/// A few words from within at least 64 bytes. If they have changed, it is not worth comparing the rest.
pub fn sample(bytes: &[u8]) -> u64 {
    let word =
        |at: usize| u64::from_ne_bytes(*bytes[at..].first_chunk().expect("a word lies before the end"));
    word(bytes.len() / 3) ^ word(bytes.len() / 3 * 2).rotate_left(17)
}

/// What is known of the payloads from one extent.
#[derive(Default)]
struct Source {
    sample: u64,
    /// Its index among the bases.
    base: Option<usize>,
    /// How often it has differed from a base although its sample had not changed.
    disappointments: u32,
    /// So many payloads go through the ring before it gets another base.
    pause: u32,
}

struct Base {
    place: Place,
    lines: Mapped,
    /// Whose bytes it holds, unless it is free.
    source: Option<Extent>,
    /// The position of the last record that named it.
    last_record: u32,
    /// [`Resent::bytes_sent`] at that record.
    last_use: u64,
}

/// What a [`Resent`] needs of its channel.
pub trait Channel {
    /// The position that the next record will have.
    fn next_position(&self) -> u32;
    /// Whether the receiver is known to be done with the record at a position.
    fn has_been_read(&self, position: u32) -> bool;
    /// Shared memory of so many lines, if there is some to spare.
    fn allocate(&mut self, lines: u32) -> Option<(Place, Mapped)>;
    /// Whether the receiver shares no cache with the sender.
    fn is_far(&self) -> bool;
}

/// One channel's sources and bases.
#[derive(Default)]
pub struct Resent {
    sources: FastMap<Extent, Source>,
    bases: Vec<Base>,
    bytes_sent: u64,
}

impl Resent {
    /// Whether a payload of this length may go as a delta.
    #[inline(always)]
    pub fn may_take(len: usize) -> bool {
        (FAR_PAYLOAD_BYTES_MIN..=Delta::BASE_LINES_MAX as usize * LINE).contains(&len)
    }

    /// The delta that the channel's next record must have in place of the payload, if there is one.
    pub fn delta(&mut self, payload: &[u8], channel: &mut impl Channel) -> Option<Delta> {
        if payload.len() < NEAR_PAYLOAD_BYTES_MIN && !channel.is_far() {
            return None;
        }
        self.bytes_sent += payload.len() as u64;
        if self.sources.len() >= SOURCES_MAX {
            self.sources.retain(|_, source| source.base.is_some());
        }
        let (extent, sample) = (Extent::of(payload), sample(payload));
        let source = self.sources.entry(extent).or_insert(Source { sample: !sample, ..Source::default() });
        let seems_unchanged = std::mem::replace(&mut source.sample, sample) == sample;
        let (index, delta) = match source.base {
            Some(index) => {
                let base = &mut self.bases[index];
                let Some(delta) = seems_unchanged.then(|| base.compare(payload)).flatten() else {
                    (source.base, base.source) = (None, None);
                    source.disappointments += u32::from(seems_unchanged);
                    source.pause = if seems_unchanged { 4 << source.disappointments.min(10) } else { 0 };
                    return None;
                };
                (index, delta)
            }
            None if !seems_unchanged => return None,
            None if source.pause > 0 => {
                source.pause -= 1;
                return None;
            }
            None => self.keep(payload, channel)?,
        };
        let base = &mut self.bases[index];
        (base.last_record, base.last_use) = (channel.next_position(), self.bytes_sent);
        Some(delta)
    }

    /// Copies a payload to a base, if one can be had.
    #[cold]
    fn keep(&mut self, payload: &[u8], channel: &mut impl Channel) -> Option<(usize, Delta)> {
        let is_spare = |base: &Base| base.source.is_none() || self.bytes_sent - base.last_use > IDLE_BYTES;
        let in_use = self.bases.iter().filter(|base| !is_spare(base)).filter_map(|base| base.source);
        let bytes_max = if channel.is_far() { FAR_BYTES_MAX } else { NEAR_BYTES_MAX };
        if in_use.map(|source| source.len).sum::<usize>() + payload.len() > bytes_max {
            return None;
        }
        let spare =
            self.bases.iter().position(|base| is_spare(base) && channel.has_been_read(base.last_record));
        let index = match spare {
            Some(index) => index,
            None if self.bases.len() == BASES_MAX => return None,
            None => {
                let (place, lines) = channel.allocate(Delta::BASE_LINES_MAX)?;
                self.bases.push(Base { place, lines, source: None, last_record: 0, last_use: 0 });
                self.bases.len() - 1
            }
        };
        let (base, extent) = (&mut self.bases[index], Extent::of(payload));
        if let Some(former) = base.source.replace(extent) {
            self.sources.remove(&former);
        }
        self.sources.entry(extent).or_default().base = Some(index);
        base.lines.streaming(channel.is_far()).write(0, 0, payload);
        Some((index, Delta::new(base.place.start)))
    }
}

impl Base {
    /// How a payload differs from it, unless that is by more lines than a delta holds.
    fn compare(&self, payload: &[u8]) -> Option<Delta> {
        // SAFETY: Only this sender writes a base, and it does not while `self` is borrowed.
        #[allow(unsafe_code)]
        let [kept, _] = unsafe { self.lines.bytes(0, payload.len()) };
        let mut delta = Delta::new(self.place.start);
        for piece in differing(payload, kept, PIECE_BYTES) {
            let bytes = piece * PIECE_BYTES..payload.len().min((piece + 1) * PIECE_BYTES);
            for line in differing(&payload[bytes.clone()], &kept[bytes], LINE) {
                delta = delta.with_change(piece * PIECE_BYTES / LINE + line)?;
            }
        }
        Some(delta)
    }
}

/// The numbers of the pieces of `len` bytes in which two slices differ.
#[inline(always)]
fn differing(one: &[u8], other: &[u8], len: usize) -> impl Iterator<Item = usize> {
    let pairs = one.chunks(len).zip(other.chunks(len)).enumerate();
    pairs.filter(|(_, (one, other))| one != other).map(|(index, _)| index)
}

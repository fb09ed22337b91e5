//! The bytes of a message, such that a receiver can tell from them alone whose they are.
//!
//! Word 0 is the value and word 1 the sender and the ordinal. Each later word depends on those two, on the
//! receiver and on its own offset. A shorter message is the start of that, and words are little-endian.

use rendez_model::{Contents, Identity, Rank};

/// Fills memory that nothing may have written yet.
pub(super) const BLANK: u8 = 0xA5;

/// The finaliser of SplitMix64.
pub(super) fn mix(x: u64) -> u64 {
    let x = (x ^ (x >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ (x >> 31)
}

/// The words from `first` on, each `step` more than the last.
#[derive(Clone, Copy)]
struct Run {
    first: u64,
    step: u64,
}

impl Run {
    fn of_message(identity: u64, receiver: Rank) -> Run {
        let first = mix(mix(identity.wrapping_add(1)) ^ u64::from(receiver.0));
        // An odd step makes all the words differ.
        Run { first, step: mix(first) | 1 }
    }

    fn constant(word: u64) -> Run {
        Run { first: word, step: 0 }
    }

    fn fill(self, bytes: &mut [u8]) {
        let (words, tail) = bytes.as_chunks_mut();
        let mut next = self.first;
        for word in words {
            *word = next.to_le_bytes();
            next = next.wrapping_add(self.step);
        }
        tail.copy_from_slice(&next.to_le_bytes()[..tail.len()]);
    }

    /// The offset of the first byte that differs.
    fn flaw(self, bytes: &[u8]) -> Option<usize> {
        let (words, _) = bytes.as_chunks();
        // A loop with no exit runs in vector registers.
        let (mut next, mut wrong) = (self.first, 0);
        for word in words {
            wrong |= u64::from_le_bytes(*word) ^ next;
            next = next.wrapping_add(self.step);
        }
        let due =
            |at: usize| self.first.wrapping_add(self.step.wrapping_mul(at as u64 / 8)).to_le_bytes()[at % 8];
        (if wrong == 0 { words.len() * 8 } else { 0 }..bytes.len()).find(|&at| bytes[at] != due(at))
    }
}

/// The word at an offset, with zeros past the end.
fn word(bytes: &[u8], offset: usize) -> u64 {
    let mut word = [0; 8];
    word.iter_mut().zip(bytes.iter().skip(offset)).for_each(|(to, from)| *to = *from);
    u64::from_le_bytes(word)
}

pub(super) fn fill_message(bytes: &mut [u8], value: i64, identity: Identity, receiver: Rank) {
    let identity = u64::from(identity.source.0) | u64::from(identity.ordinal) << 32;
    let (head, body) = bytes.split_at_mut(bytes.len().min(16));
    Run { first: value as u64, step: identity.wrapping_sub(value as u64) }.fill(head);
    Run::of_message(identity, receiver).fill(body);
}

/// What a receiver holds. `source` is the engine's claim, which serves only to check the few bytes of a
/// message that is too short to name itself.
pub(super) fn read_message(bytes: &[u8], source: Rank, receiver: Rank) -> Contents {
    let (value, identity, len) = (word(bytes, 0) as i64, word(bytes, 8), bytes.len());
    let flaw = match len {
        0 => return Contents::Untouched,
        1..=8 => None,
        9..16 => Run::constant(source.0.into()).flaw(&bytes[8..len.min(12)]).map(|at| at + 8),
        _ => Run::of_message(identity, receiver).flaw(&bytes[16..]).map(|at| at + 16),
    };
    let identity = Identity { source: Rank(identity as u32), ordinal: (identity >> 32) as u32 };
    contents(flaw, (len >= 16).then_some(identity), value, len)
}

/// A collective's block has the value in every whole word, so a reduction keeps that form.
pub(super) fn fill_block(bytes: &mut [u8], value: i64) {
    let (words, tail) = bytes.split_at_mut(bytes.len() / 8 * 8);
    Run::constant(value as u64).fill(words);
    tail.fill(BLANK);
}

/// The value that fills a block, if one does.
pub(super) fn read_block(bytes: &[u8]) -> Option<i64> {
    let (words, tail) = bytes.split_at(bytes.len() / 8 * 8);
    let value = word(bytes, 0);
    Run::constant(value).flaw(words).or(written(tail)).is_none().then_some(value as i64)
}

/// The offset of the first byte that is no longer blank.
pub(super) fn written(bytes: &[u8]) -> Option<usize> {
    Run::constant(u64::from_le_bytes([BLANK; 8])).flaw(bytes)
}

fn contents(flaw: Option<usize>, identity: Option<Identity>, value: i64, len: usize) -> Contents {
    match flaw {
        Some(offset) => Contents::Damaged { offset: offset as u64 },
        None => Contents::Intact { identity, value, len: len as u64 },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const IDENTITY: Identity = Identity { source: Rank(3), ordinal: 9 };

    fn message(len: usize) -> Vec<u8> {
        let mut bytes = vec![BLANK; len];
        fill_message(&mut bytes, 77, IDENTITY, Rank(5));
        bytes
    }

    #[test]
    fn a_message_names_itself_once_it_has_sixteen_bytes() {
        for len in 1..70 {
            let due =
                Contents::Intact { identity: (len >= 16).then_some(IDENTITY), value: 77, len: len as u64 };
            assert_eq!(read_message(&message(len), Rank(3), Rank(5)), due);
        }
    }

    #[test]
    fn every_flipped_bit_shows() {
        let intact = read_message(&message(45), Rank(3), Rank(5));
        for bit in 0..45 * 8 {
            let mut bytes = message(45);
            bytes[bit / 8] ^= 1 << (bit % 8);
            let found = read_message(&bytes, Rank(3), Rank(5));
            assert_ne!(found, intact);
            assert!(bit < 128 || found == Contents::Damaged { offset: bit as u64 / 8 });
        }
    }

    #[test]
    fn misplaced_bytes_and_the_wrong_receiver_show() {
        let mut bytes = message(8192);
        assert!(matches!(read_message(&bytes, Rank(3), Rank(4)), Contents::Damaged { .. }));
        bytes.copy_within(4096..4104, 2048);
        assert!(matches!(read_message(&bytes, Rank(3), Rank(5)), Contents::Damaged { offset: 2048..2056 }));
    }

    #[test]
    fn a_collective_buffer_must_agree_throughout() {
        let mut bytes = [0; 27];
        fill_block(&mut bytes, -2);
        assert_eq!(read_block(&bytes), Some(-2));
        bytes[17] = 0;
        assert_eq!(read_block(&bytes), None);
    }
}

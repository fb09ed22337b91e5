//! A ring of records with one writer and one reader.
//!
//! A record's first line holds its stamp, its header and, if it fits, its payload; a longer payload fills
//! the lines that follow. The stamp includes the record's position, so the reader polls the line itself and
//! there is no shared tail. The reader's head is published once every quarter of a lap.
//!
//! A *delta record* has a [`Delta`] in the last word of its first line, and then only the lines that have changed.

use super::{Delta, Lines, Word};
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The bytes in a cache line.
pub const LINE: usize = 64;
/// The most words in a header.
pub const WORDS_MAX: usize = 6;

// A stamp is: position (32 bits), payload length (28), header words (3), and a set bit.
const LEN_SHIFT: u32 = 32;
const LEN_MASK: u64 = (1 << 28) - 1;
/// Added to the payload length of a delta record. No ring holds a payload of this length.
const DELTA: usize = 1 << 27;
const WORDS_SHIFT: u32 = 60;
const WRITTEN: u64 = 1 << 63;
/// In place of a count of words: the records go on in another ring.
const JUMP: usize = 7;

/// The most lines that a delta record fills.
pub const DELTA_LINES_MAX: u32 = 1 + Delta::CHANGES_MAX as u32;
/// In place of the offset of a payload: it is given by a delta.
const IN_BASE: usize = 0;

/// Where a ring lies in its segment, in lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub start: u32,
    pub count: u32,
}

#[inline]
pub fn stamp(position: u32, words: usize, len: usize) -> u64 {
    WRITTEN | (words as u64) << WORDS_SHIFT | (len as u64) << LEN_SHIFT | u64::from(position)
}

/// Whether a payload shares the line of its stamp and header.
#[inline(always)]
fn is_short(words: usize, len: usize) -> bool {
    len <= LINE - 8 - 8 * words
}

/// The lines that a record fills.
#[inline(always)]
pub fn lines_for(words: usize, len: usize) -> u32 {
    if is_short(words, len) { 1 } else { 1 + len.div_ceil(LINE) as u32 }
}

/// The writing end. It always owns the line at `tail`, so there is always room for a jump.
pub struct Writer<L> {
    lines: L,
    tail: u32,
    /// The reader is known to be done with every position before this.
    freed: u32,
}

impl<L: Lines> Writer<L> {
    /// The writer of a zeroed ring.
    pub fn new(lines: L, start: u32) -> Self {
        Writer { lines, tail: start, freed: start }
    }

    /// The ring's size in lines.
    pub fn count(&self) -> u32 {
        self.lines.count()
    }

    /// Whether a record of so many lines is known to fit.
    #[inline]
    pub fn fits(&self, lines: u32) -> bool {
        let ahead = self.tail.wrapping_add(lines).wrapping_sub(self.freed);
        ahead < self.lines.count()
    }

    /// The position of the next record.
    pub fn tail(&self) -> u32 {
        self.tail
    }

    /// Replaces the handle on the ring's memory with another on the same memory.
    pub fn adjust(&mut self, adjust: impl FnOnce(L) -> L) {
        self.lines = adjust(self.lines);
    }

    /// Learns how far the reader has got, and says whether that is further.
    #[inline]
    pub fn refresh(&mut self, head: &impl Word) -> bool {
        // Pairs with the store in `Reader::publish`: the reader's copies are over before we overwrite.
        let head = head.load(Acquire);
        // A head that is still in an earlier ring says nothing about this one.
        let has_moved = (1..=self.tail.wrapping_sub(self.freed)).contains(&head.wrapping_sub(self.freed));
        if has_moved {
            self.freed = head;
        }
        has_moved
    }

    /// Appends a record that [fits](Self::fits).
    #[inline(always)]
    pub fn push(&mut self, words: &[u64], payload: &[u8]) {
        let (ring, at) = (self.lines, self.tail);
        // The line that the reader polls is written last and in one burst, so that it changes hands once.
        if is_short(words.len(), payload.len()) {
            self.advance(1);
            ring.write(at, 8 + 8 * words.len(), payload);
        } else {
            self.advance(lines_for(words.len(), payload.len()));
            ring.write(at.wrapping_add(1), 0, payload);
        }
        self.publish(at, words, payload.len());
        if !is_short(words.len(), payload.len()) {
            // `advance` will read this line if the next record is as long.
            ring.prefetch(self.tail.wrapping_add(self.tail.wrapping_sub(at)));
        }
    }

    /// Appends a delta record, if one of [`DELTA_LINES_MAX`] lines [fits](Self::fits).
    pub fn push_delta(&mut self, words: &[u64], payload: &[u8], delta: Delta) {
        let (ring, at) = (self.lines, self.tail);
        self.advance(1 + delta.changes().count() as u32);
        for (bytes, line) in delta.changed_bytes(payload.len()).zip(1..) {
            ring.write(at.wrapping_add(line), 0, &payload[bytes]);
        }
        ring.set_word(at, WORDS_MAX, delta.0);
        self.publish(at, words, DELTA + payload.len());
    }

    #[inline(always)]
    fn publish(&self, at: u32, words: &[u64], len: usize) {
        for (index, &word) in words.iter().enumerate().take(WORDS_MAX) {
            self.lines.set_word(at, index, word);
        }
        self.lines.set_stamp(at, stamp(at, words.len(), len), Release);
    }

    #[inline(always)]
    fn advance(&mut self, lines: u32) {
        self.tail = self.tail.wrapping_add(lines);
        // The reader will look there for the next stamp, which old payload may imitate. Clearing the line
        // every time would take it from a reader that is about to need it.
        if self.lines.stamp(self.tail, Relaxed) as u32 == self.tail {
            self.lines.set_stamp(self.tail, 0, Relaxed);
        }
    }

    /// Moves on to a zeroed ring. The reader follows once it has read everything before the jump.
    pub fn jump(&mut self, lines: L, place: Place) {
        self.lines.set_word(self.tail, 0, place.start.into());
        self.lines.set_word(self.tail, 1, place.count.into());
        self.lines.set_stamp(self.tail, stamp(self.tail, JUMP, 0), Release);
        *self = Writer::new(lines, self.tail);
    }
}

/// How a record is laid out.
#[derive(Clone, Copy)]
pub struct Shape {
    pub words: usize,
    pub len: usize,
    lines: u32,
    /// How far from its start its payload lies.
    offset: usize,
}

impl Shape {
    /// Whether it is that of a delta record.
    #[inline(always)]
    pub fn is_delta(&self) -> bool {
        self.offset == IN_BASE
    }
}

/// What lies at the reader's head.
pub enum Next {
    Nothing,
    Record(Shape),
    Jump(Place),
    Corrupt,
}

/// A payload that is still in its ring.
#[derive(Clone, Copy)]
pub struct Payload<L> {
    lines: L,
    position: u32,
    offset: usize,
    len: usize,
}

impl<L: Lines> Payload<L> {
    /// Copies out its start. Panics if `into` is longer than it. A delta record's needs its [base](Self::base).
    #[inline(always)]
    pub fn read(&self, into: &mut [u8], base: &Option<L>) {
        assert!(into.len() <= self.len, "no more is read than a packet carries");
        match self.offset {
            LINE => self.lines.read(self.position.wrapping_add(1), 0, into),
            IN_BASE => self.read_delta(into, base),
            offset => self.lines.read(self.position, offset, into),
        }
    }

    fn delta(&self) -> Delta {
        Delta(self.lines.word(self.position, WORDS_MAX))
    }

    /// The part of its base that a delta record uses.
    pub fn base(&self) -> Place {
        Place { start: self.delta().base(), count: (self.len.div_ceil(LINE) as u32).next_power_of_two() }
    }

    #[inline(never)]
    fn read_delta(&self, into: &mut [u8], base: &Option<L>) {
        self.for_each_piece(into.len(), base, |lines, position, bytes| {
            lines.read(position, 0, &mut into[bytes])
        });
    }

    /// Says where each piece of its first `len` bytes lies, in order: in which lines, and from which position. It must be
    /// longer than a line.
    #[inline]
    pub fn for_each_piece(&self, len: usize, base: &Option<L>, mut visit: impl FnMut(L, u32, Range<usize>)) {
        assert!(len <= self.len && self.len > LINE, "the bytes lie in a payload that starts a line");
        let after_header = |line: u32| self.position.wrapping_add(line);
        if self.offset != IN_BASE {
            return visit(self.lines, after_header(1), 0..len);
        }
        let (base, delta) = (base.expect("a delta record is read with its base"), self.delta());
        delta.changes().zip(1..).for_each(|(_, line)| self.lines.prefetch(after_header(line)));
        let mut done = 0;
        for (changed, line) in delta.changed_bytes(len).chain(std::iter::once(len..len)).zip(1..) {
            if done < changed.start {
                visit(base, (done / LINE) as u32, done..changed.start);
            }
            done = changed.end;
            if !changed.is_empty() {
                visit(self.lines, after_header(line), changed);
            }
        }
    }
}

/// The reading end.
pub struct Reader<L> {
    lines: L,
    head: u32,
    published: u32,
}

impl<L: Lines> Reader<L> {
    /// The reader of a ring whose first record is at `start`.
    pub fn new(lines: L, start: u32) -> Self {
        Reader { lines, head: start, published: start }
    }

    /// The ring's size in lines.
    pub fn count(&self) -> u32 {
        self.lines.count()
    }

    /// The position of the next record.
    pub fn head(&self) -> u32 {
        self.head
    }

    /// Looks at the head.
    #[inline(always)]
    pub fn peek(&self) -> Next {
        // Pairs with the stamp's store in `Writer::push` or `jump`, which follows the rest of the record.
        let stamp = self.lines.stamp(self.head, Acquire);
        if stamp & (WRITTEN | u64::from(u32::MAX)) != WRITTEN | u64::from(self.head) {
            return Next::Nothing;
        }
        let (words, len) = ((stamp >> WORDS_SHIFT) as usize & 7, (stamp >> LEN_SHIFT & LEN_MASK) as usize);
        if (1..JUMP).contains(&words) && is_short(words, len) {
            Next::Record(Shape { words, len, lines: 1, offset: 8 + 8 * words })
        } else if (1..JUMP).contains(&words) && lines_for(words, len) <= self.count() / 2 {
            Next::Record(Shape { words, len, lines: lines_for(words, len), offset: LINE })
        } else if (1..JUMP).contains(&words) && len > DELTA {
            let changes = Delta(self.lines.word(self.head, WORDS_MAX)).changes().count();
            Next::Record(Shape { words, len: len - DELTA, lines: 1 + changes as u32, offset: IN_BASE })
        } else if words == JUMP {
            let word = |index| self.lines.word(self.head, index) as u32;
            Next::Jump(Place { start: word(0), count: word(1) })
        } else {
            Next::Corrupt
        }
    }

    /// Steps over the record that `peek` found. Its payload stays in place until the next `publish`.
    #[inline(always)]
    pub fn take(&mut self, shape: Shape) -> ([u64; WORDS_MAX], Payload<L>) {
        let (lines, position, Shape { words, len, offset, .. }) = (self.lines, self.head, shape);
        self.head = position.wrapping_add(shape.lines);
        let word = |index| lines.word(position, index);
        let header = match words {
            2 => [word(0), word(1), 0, 0, 0, 0],
            _ => std::array::from_fn(|index| if index < words { word(index) } else { 0 }),
        };
        (header, Payload { lines, position, offset, len })
    }

    /// Whether the head is due to be published. A record fills at most half of the ring, so a writer
    /// never waits for a reader that has read everything and is not due.
    #[inline]
    pub fn due(&self) -> bool {
        self.head.wrapping_sub(self.published) >= self.lines.count() / 4
    }

    /// Gives the writer back everything before the head.
    pub fn publish(&mut self, head: &impl Word) {
        self.published = self.head;
        head.store(self.head, Release);
    }
}

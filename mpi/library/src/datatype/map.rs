//! MPI's type maps. Every constructor is made of four operations: repeat, shift, join and resize.
#![allow(unsafe_code)]

use super::layout::{Form, Layout, Mover, Prefix, Visitor};
use super::signature::Signature;
use super::{Basic, BasicType, Class};
use rendez_transports::Region;

/// One end of a type's extent. Where any part has a marker, only markers count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Bound {
    marked: bool,
    /// The upper bound, or the lower one negated, so that the greater always wins.
    reach: i64,
}

#[derive(Clone, Debug)]
pub(crate) struct Map {
    /// How many bytes of data it has.
    pub size: u64,
    /// The offsets at which the data starts and ends.
    pub data: (i64, i64),
    /// The lower and the upper bound, where an entry sets them. As in MPICH, a marker sets only its own.
    bounds: [Option<Bound>; 2],
    alignment: i64,
    layout: Layout,
    pub signature: Signature,
}

impl Map {
    pub fn of(basic: &'static Basic) -> Map {
        if let Class::Pair(value, index) = basic.class {
            let [value, index] = [value, index].map(|part| Map::of(part.describe()));
            let offset = value.size.max(index.size) as i64;
            return Map::joined([value, index.shifted(offset)]).padded();
        }
        let (size, end) = (basic.size(), basic.size() as i64);
        let lower = Bound { marked: basic.which == BasicType::MPI_LB, reach: 0 };
        let upper = Bound { marked: basic.which == BasicType::MPI_UB, reach: end };
        Map {
            size,
            data: (0, end),
            bounds: [(!upper.marked).then_some(lower), (!lower.marked).then_some(upper)],
            alignment: basic.number_size().max(1) as i64,
            layout: Layout::run(size),
            signature: Signature::of(basic),
        }
    }

    pub fn lower(&self) -> i64 {
        self.bounds[0].map_or(0, |lower| lower.reach.saturating_neg())
    }

    pub fn extent(&self) -> i64 {
        self.bounds.iter().flatten().fold(0, |extent, bound| extent.saturating_add(bound.reach))
    }

    /// Whether no figure has overflowed. The operations saturate, so that only their result need be checked.
    pub fn fits(&self) -> bool {
        let offsets = [self.lower(), self.extent(), self.data.0, self.data.1].map(i64::unsigned_abs);
        offsets.into_iter().chain([self.size]).all(|figure| figure < i64::MAX as u64)
    }

    /// Moves the lower ends by `down` and the upper ones by `up`.
    fn stretched(mut self, down: i64, up: i64) -> Map {
        for (bound, by) in self.bounds.iter_mut().zip([down.saturating_neg(), up]) {
            *bound = bound.map(|bound| Bound { reach: bound.reach.saturating_add(by), ..bound });
        }
        if self.size > 0 {
            self.data = (self.data.0.saturating_add(down), self.data.1.saturating_add(up));
        }
        self
    }

    pub fn shifted(mut self, offset: i64) -> Map {
        self.layout.offset = self.layout.offset.wrapping_add(offset);
        self.stretched(offset, offset)
    }

    /// `count` copies, each `stride` bytes after the last.
    pub fn repeated(&self, count: u64, stride: i64) -> Map {
        if count == 0 {
            return Map::joined([]);
        }
        let last = stride.saturating_mul(count as i64 - 1);
        let (layout, signature) = (self.layout.repeated(count, stride), self.signature.repeated(count));
        Map { size: self.size.saturating_mul(count), layout, signature, ..*self }
            .stretched(last.min(0), last.max(0))
    }

    /// `count` copies, side by side.
    pub fn times(&self, count: u64) -> Map {
        self.repeated(count, self.extent())
    }

    pub fn joined(parts: impl IntoIterator<Item = Map>) -> Map {
        let (mut size, mut data, mut bounds, mut alignment) = (0u64, (0, 0), [None; 2], 1);
        let (mut layouts, mut signatures) = (Vec::new(), Vec::new());
        for part in parts {
            if part.size > 0 {
                data = if size == 0 { part.data } else { (part.data.0.min(data.0), part.data.1.max(data.1)) };
            }
            bounds = [0, 1].map(|end| part.bounds[end].max(bounds[end]));
            (size, alignment) = (size.saturating_add(part.size), part.alignment.max(alignment));
            part.layout.append_to(&mut layouts);
            part.signature.append_to(&mut signatures);
        }
        Map {
            size,
            data,
            bounds,
            alignment,
            layout: Layout::list(layouts),
            signature: Signature::list(signatures),
        }
    }

    /// Rounds the extent up as C does a struct's, unless a marker has set it.
    pub fn padded(mut self) -> Map {
        let padding = self.extent().saturating_neg().rem_euclid(self.alignment);
        if let [Some(Bound { marked: false, .. }), Some(Bound { marked: false, reach })] = &mut self.bounds {
            *reach = reach.saturating_add(padding);
        }
        self
    }

    pub fn resized(self, lower: i64, extent: i64) -> Map {
        let bounds = [lower.saturating_neg(), lower.saturating_add(extent)];
        Map { bounds: bounds.map(|reach| Some(Bound { marked: true, reach })), ..self }
    }

    /// The most items that lie in memory just as they are packed.
    pub fn dense_count_max(&self) -> u64 {
        match self.layout.form {
            Form::Run(len) if len == 0 || len as i64 == self.extent() => u64::MAX,
            Form::Run(_) => 1,
            _ => 0,
        }
    }

    /// Visits the address and the length of each run of bytes in `count` items.
    pub fn blocks(&self, address: usize, count: u64, mut visit: impl FnMut(usize, usize)) {
        let _ = self.layout.repeated(count, self.extent()).walk(address, 1, 0, &mut visit);
    }

    /// Visits the offset and the length of each run of bytes in `len` bytes of items that lie side by side, after their
    /// first `skip` bytes. The type must have data, unless `len` is 0.
    pub fn runs(&self, skip: u64, len: u64, visit: impl FnMut(i64, u64)) {
        if len > 0 {
            self.walk(0, (skip + len).div_ceil(self.size), skip, Prefix { left: len, visit });
        }
    }

    /// Gathers as much of `count` items as fits in `into`, after their first `skip` bytes.
    ///
    /// # Safety
    /// The items are valid memory, apart from the region.
    pub unsafe fn pack(&self, address: usize, count: u64, skip: u64, into: Region) {
        // SAFETY: The walk gives the mover only the items' runs.
        self.walk(address, count, skip, unsafe { Mover::<true>::new(into.as_ptr(), into.len()) });
    }

    /// Scatters `from` over as much of `count` items as it reaches, after their first `skip` bytes.
    ///
    /// # Safety
    /// As for [`Map::pack`].
    pub unsafe fn unpack(&self, address: usize, count: u64, skip: u64, from: Region) {
        // SAFETY: As in `pack`.
        self.walk(address, count, skip, unsafe { Mover::<false>::new(from.as_ptr(), from.len()) });
    }

    fn walk(&self, address: usize, count: u64, skip: u64, mut visitor: impl Visitor) {
        let _ = match self.dense_count_max() {
            u64::MAX => {
                self.layout.repeated(count, self.extent()).walk_from(skip, address, 1, 0, &mut visitor)
            }
            _ => self.layout.walk_from(skip, address, count, self.extent(), &mut visitor),
        };
    }
}

//! A rank's view of a file: copies of its filetype, side by side from its displacement on.

use super::representation::Representation;
use crate::datatype::{BasicType, Datatype, Map};
use crate::error::Result;
use std::ops::Range;
use std::rc::Rc;

/// Positions count etypes within the view, and offsets count bytes within the file.
pub(crate) struct View {
    pub displacement: u64,
    pub etype: Rc<Datatype>,
    pub filetype: Rc<Datatype>,
    pub representation: Representation,
    /// The size of an etype in the file, which is never 0.
    pub etype_bytes: u64,
    /// The filetype as it lies in the file.
    tile: Map,
}

/// Fails unless MPI allows a view to have this type. The error's class is the one that MPICH gives.
fn check_order(which: &'static str, map: &Map, is_writable: bool) -> Result<()> {
    let (mut previous, mut decreases, mut overlaps) = (0..0, false, false);
    map.runs(0, map.size, |offset, len| {
        decreases |= offset < previous.start;
        overlaps |= offset < previous.end;
        previous = offset..offset + len as i64;
    });
    ensure!(!decreases, ERR_IO, "the {which}'s displacements are negative or decrease");
    ensure!(
        !(overlaps && is_writable),
        ERR_IO,
        "the {which}'s entries overlap, and the file is open for writing"
    );
    Ok(())
}

impl View {
    pub fn new(
        displacement: u64,
        etype: Rc<Datatype>,
        filetype: Rc<Datatype>,
        representation: Representation,
        is_writable: bool,
    ) -> Result<View> {
        ensure!(etype.committed.get(), ERR_TYPE, "the etype is not committed");
        ensure!(filetype.committed.get(), ERR_TYPE, "the filetype is not committed");
        check_order("etype", &etype.map, is_writable)?;
        check_order("filetype", &filetype.map, is_writable)?;
        let (etype_bytes, tile) = (representation.map_of(&etype)?.size, representation.map_of(&filetype)?);
        ensure!(etype_bytes > 0, ERR_TYPE, "the etype holds no data");
        ensure!(tile.size.is_multiple_of(etype_bytes), ERR_TYPE, "the filetype is not made of whole etypes");
        Ok(View { displacement, etype, filetype, representation, etype_bytes, tile })
    }

    /// The view with which a file is opened.
    pub fn of_all_bytes() -> Result<View> {
        let byte = BasicType::MPI_BYTE.id().get()?;
        View::new(0, byte.clone(), byte, Representation::Native, true)
    }

    /// The parts of the file that hold `len` bytes of data from a position on. A view with no data has none.
    pub fn ranges(&self, position: u64, len: u64) -> Result<Vec<Range<u64>>> {
        let mut ranges: Vec<Range<u64>> = Vec::new();
        if len == 0 || self.tile.size == 0 {
            return Ok(ranges);
        }
        let skip = u128::from(position) * u128::from(self.etype_bytes);
        let last_tile = ((skip + u128::from(len) - 1) / u128::from(self.tile.size)) as i128;
        let last_start =
            last_tile.saturating_mul(self.tile.extent().into()).saturating_add(self.displacement.into());
        let fits = |offset: i64| (0..i64::MAX.into()).contains(&last_start.saturating_add(offset.into()));
        ensure!(
            skip < i64::MAX as u128 && fits(self.tile.data.0) && fits(self.tile.data.1),
            ERR_ARG,
            "the position {position} of the view is outside any file"
        );
        self.tile.runs(skip as u64, len, |offset, len| {
            let start = self.displacement.wrapping_add_signed(offset);
            match ranges.last_mut() {
                Some(last) if last.end == start => last.end += len,
                _ => ranges.push(start..start + len),
            }
        });
        Ok(ranges)
    }

    /// Where the etype at a position starts.
    pub fn offset_of(&self, position: u64) -> Result<u64> {
        Ok(self.ranges(position, 1)?.first().map_or(self.displacement, |range| range.start))
    }

    /// The first position that lies beyond a file of this size.
    pub fn end(&self, size: u64) -> u64 {
        if self.tile.size == 0 {
            return 0;
        }
        let (mut low, mut high) = (0, i64::MAX as u64);
        while low < high {
            let middle = low.midpoint(high);
            if self.offset_of(middle).is_ok_and(|offset| offset < size) {
                low = middle + 1
            } else {
                high = middle
            }
        }
        low
    }
}

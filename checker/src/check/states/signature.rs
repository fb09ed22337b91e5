//! The *signature* of a stored component: where its bytes name interchangeable ranks, and a summary of what they say
//! about each, which does not depend on the ranks' numbers. Symmetry reduction sorts ranks by these summaries, and then
//! overwrites the names.
//!
//! The offsets of the names must be exact. The hashes only decide which permutation is applied, so a collision costs
//! states and never a verdict.

use super::interner::{MemoryMeter, hash};
use super::rank_set::{RankSet, members, set_of, singleton};
use super::symmetry_classes::SymmetryClasses;
use rendez_model::{Mention, Rank, Writer};
use smallvec::SmallVec;
use std::ops::Range;

/// What a part says about one rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SortKey {
    /// How many others the engine names before it, where that order matters.
    pub place: u8,
    pub hash: u32,
}

impl SortKey {
    pub const NONE: SortKey = SortKey { place: u8::MAX, hash: 0 };

    /// Adds what another part says. `salt` tells that part from others.
    #[inline]
    pub fn absorb(&mut self, other: SortKey, salt: u32) {
        self.place = self.place.min(other.place);
        self.hash = self.hash.wrapping_add(mix(other.hash ^ salt));
    }
}

#[inline]
fn mix(value: u32) -> u32 {
    (u64::from(value ^ value >> 15).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
}

/// It is empty if no ranks are alike.
#[derive(Debug, Default)]
pub(crate) struct Signature(Option<Box<SignatureData>>);

#[derive(Clone, Debug, Default)]
struct SignatureData {
    /// The ranks, alike or not, that it may have written in the order of their names.
    sorted: RankSet,
    /// A hash of the part with the names left out.
    shape: u32,
    /// The ranks that it names, and what it says of each, by rank.
    named: RankSet,
    sort_keys: SmallVec<[SortKey; 10]>,
    /// The bytes that name them.
    name_offsets: SmallVec<[u32; 28]>,
}

impl SignatureData {
    fn bytes(&self) -> usize {
        let spilled = |spilled: bool, bytes: usize| if spilled { 2 * bytes } else { 0 };
        size_of::<SignatureData>()
            + spilled(self.sort_keys.spilled(), size_of_val(&self.sort_keys[..]))
            + spilled(self.name_offsets.spilled(), size_of_val(&self.name_offsets[..]))
    }
}

impl Signature {
    /// Of a part in which the order of records means nothing.
    pub fn of_records(out: &Writer, symmetry: &SymmetryClasses, meter: &MemoryMeter) -> Signature {
        Signature::build(out, symmetry, meter, |_| (0, false))
    }

    /// Of a program, whose variables are known by their places.
    pub fn of_program(out: &Writer, symmetry: &SymmetryClasses, meter: &MemoryMeter) -> Signature {
        Signature::build(out, symmetry, meter, |mention| (mention.at, false))
    }

    /// Of a rank's core, which has its engine at this place.
    pub fn of_core(
        out: &Writer,
        engine: Range<usize>,
        symmetry: &SymmetryClasses,
        meter: &MemoryMeter,
    ) -> Signature {
        let ordered = |it: &Mention| symmetry.by_arrival && !it.grouped && engine.contains(&(it.at as usize));
        Signature::build(out, symmetry, meter, |mention| (0, ordered(mention)))
    }

    /// `classify` gives a salt for a mention's record, and says whether its order among others matters.
    #[inline]
    fn build(
        out: &Writer,
        symmetry: &SymmetryClasses,
        meter: &MemoryMeter,
        classify: impl Fn(&Mention) -> (u32, bool),
    ) -> Signature {
        if !symmetry.any() {
            return Signature(None);
        }
        let name = |mention: &Mention| Rank(out.bytes()[mention.at as usize].into());
        let mentions =
            || out.mentions().iter().filter(|mention| singleton(name(mention)) & symmetry.members != 0);
        let sorted = set_of(out.mentions().iter().filter(|mention| !classify(mention).1).map(name));
        let mut data = Box::new(SignatureData { sorted, ..SignatureData::default() });
        data.sort_keys.resize(symmetry.end(), SortKey::NONE);
        data.name_offsets.extend(mentions().map(|mention| mention.at));
        let mut blank = SmallVec::<[u8; 512]>::from_slice(out.bytes());
        data.name_offsets.iter().for_each(|&offset| blank[offset as usize] = u8::MAX);
        data.shape = hash(&blank) as u32;
        let mut placed = 0;
        for mention in mentions() {
            let (sort_key, (salt, ordered)) = (&mut data.sort_keys[name(mention).index()], classify(mention));
            let hash = hash(&blank[mention.record.start as usize..mention.record.end as usize]) as u32;
            sort_key.absorb(SortKey { hash, ..SortKey::NONE }, salt);
            if ordered && sort_key.place == SortKey::NONE.place {
                (sort_key.place, placed) = (placed, placed + 1);
            }
            data.named |= singleton(name(mention));
        }
        meter.add(data.bytes());
        Signature(Some(data))
    }

    /// Whether [`renamed`] leaves everything in the order in which it would be written.
    pub fn stays_sorted(&self, names: &[Rank]) -> bool {
        self.0.as_ref().is_some_and(|data| members(data.sorted).map(|rank| names[rank.index()]).is_sorted())
    }

    /// The sketch of the renamed part, if that [stays sorted](Signature::stays_sorted).
    pub fn renamed(&self, names: &[Rank], meter: &MemoryMeter) -> Signature {
        let mut copy = self.0.clone();
        if let Some(data) = &mut copy {
            let image = |set| set_of(members(set).map(|rank| names[rank.index()]));
            (data.named, data.sorted) = (image(data.named), image(data.sorted));
            data.sort_keys.fill(SortKey::NONE);
            self.sort_keys()
                .for_each(|(rank, sort_key)| data.sort_keys[names[rank.index()].index()] = sort_key);
            meter.add(data.bytes());
        }
        Signature(copy)
    }

    #[inline]
    pub fn shape(&self) -> u32 {
        self.0.as_ref().map_or(0, |data| data.shape)
    }

    #[inline]
    fn named(&self) -> impl Iterator<Item = Rank> + use<> {
        members(self.0.as_ref().map_or(0, |data| data.named))
    }

    #[inline]
    pub fn sort_keys(&self) -> impl Iterator<Item = (Rank, SortKey)> {
        let sort_keys = self.0.as_ref().map_or(&[][..], |data| &data.sort_keys);
        self.named().map(|rank| (rank, sort_keys[rank.index()]))
    }

    /// Whether any rank that it names gets a new name.
    #[inline]
    pub fn is_moved_by(&self, names: &[Rank]) -> bool {
        self.named().any(|rank| names[rank.index()] != rank)
    }

    /// All that the result of renaming depends on: the new names of its owners and of those that it names,
    /// packed. `None` if they are too many.
    #[inline]
    pub fn images(&self, owners: &[Rank], names: &[Rank]) -> Option<u128> {
        let mut images = owners.iter().copied().chain(self.named().map(|rank| names[rank.index()]));
        images.try_fold(1, |packed: u128, image| {
            (packed >> 121 == 0).then(|| packed << 7 | u128::from(image.0))
        })
    }
}

/// The stored part with every rank under its new name, and otherwise as it was.
pub(crate) fn renamed<'a>(
    bytes: &[u8],
    signature: &Signature,
    names: &[Rank],
    copy: &'a mut Vec<u8>,
) -> &'a [u8] {
    copy.clear();
    copy.extend_from_slice(bytes);
    for &offset in signature.0.iter().flat_map(|data| &data.name_offsets) {
        copy[offset as usize] = names[usize::from(copy[offset as usize])].0 as u8;
    }
    copy
}

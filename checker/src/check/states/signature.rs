//! The *signature* of a stored component: where its bytes name interchangeable ranks, and a summary of what they say
//! about each, which does not depend on the ranks' numbers. Symmetry reduction sorts ranks by these summaries, and then
//! overwrites the names.
//!
//! The offsets of the names must be exact. The hashes only decide which permutation is applied, so a collision costs
//! states and never a verdict.

use super::interner::hash;
use super::rank_set::{RankSet, members, set_of, singleton};
use super::symmetry_classes::SymmetryClasses;
use rendez_model::{Mention, Rank, Writer};
use smallvec::SmallVec;
use std::ops::Range;

/// What a state says about one rank. Interchangeable ranks are sorted by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SortKey {
    /// How many other ranks the engine's queues name before this one, where that order matters.
    pub place: u8,
    pub hash: u32,
}

impl SortKey {
    pub const NONE: SortKey = SortKey { place: u8::MAX, hash: 0 };

    /// Adds what another component says about the rank. `salt` tells that component from others.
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

/// The signature of one interned component. It is empty if no ranks are interchangeable.
#[derive(Debug, Default)]
pub(crate) struct Signature(Option<Box<SignatureData>>);

#[derive(Clone, Debug, Default)]
struct SignatureData {
    /// The ranks, interchangeable or not, whose records the component may have written in the order of their numbers.
    sorted: RankSet,
    /// A hash of the component with the names of interchangeable ranks blanked out.
    shape: u32,
    /// The interchangeable ranks that the component names.
    named: RankSet,
    /// What the component says of each, by rank.
    sort_keys: SmallVec<[SortKey; 10]>,
    /// The offsets of the bytes that hold those names.
    name_offsets: SmallVec<[u32; 28]>,
}

impl Signature {
    /// The signature of a component in which the order of records means nothing.
    pub fn of_records(out: &Writer, symmetry: &SymmetryClasses) -> Signature {
        Signature::build(out, symmetry, |_| (0, false))
    }

    /// The signature of a program, in which a record's offset says which variable it is.
    pub fn of_program(out: &Writer, symmetry: &SymmetryClasses) -> Signature {
        Signature::build(out, symmetry, |mention| (mention.at, false))
    }

    /// The signature of a core, whose engine is encoded in the range `engine`.
    pub fn of_core(out: &Writer, engine: Range<usize>, symmetry: &SymmetryClasses) -> Signature {
        let ordered = |it: &Mention| symmetry.by_arrival && !it.grouped && engine.contains(&(it.at as usize));
        Signature::build(out, symmetry, |mention| (0, ordered(mention)))
    }

    /// Builds the signature of what was written to `out`. For each mention of a rank, `classify` gives a salt for the
    /// hash of its record, and says whether its order among the others matters.
    #[inline]
    fn build(
        out: &Writer,
        symmetry: &SymmetryClasses,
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
        Signature(Some(data))
    }

    /// Whether the bytes that [`renamed`] gives are still in the order in which they would be encoded.
    pub fn stays_sorted(&self, names: &[Rank]) -> bool {
        self.0.as_ref().is_some_and(|data| members(data.sorted).map(|rank| names[rank.index()]).is_sorted())
    }

    /// The signature of the renamed component, which must [stay sorted](Signature::stays_sorted).
    pub fn renamed(&self, names: &[Rank]) -> Signature {
        let mut copy = self.0.clone();
        if let Some(data) = &mut copy {
            let image = |set| set_of(members(set).map(|rank| names[rank.index()]));
            (data.named, data.sorted) = (image(data.named), image(data.sorted));
            data.sort_keys.fill(SortKey::NONE);
            self.sort_keys()
                .for_each(|(rank, sort_key)| data.sort_keys[names[rank.index()].index()] = sort_key);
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

    /// Whether any rank that the component names gets a new name.
    #[inline]
    pub fn is_moved_by(&self, names: &[Rank]) -> bool {
        self.named().any(|rank| names[rank.index()] != rank)
    }

    /// A key for memoising the renaming: the new names of the component's owners and of the ranks that it names,
    /// packed. `None` if they are too many to pack.
    #[inline]
    pub fn images(&self, owners: &[Rank], names: &[Rank]) -> Option<u128> {
        let mut images = owners.iter().copied().chain(self.named().map(|rank| names[rank.index()]));
        images.try_fold(1, |packed: u128, image| {
            (packed >> 121 == 0).then(|| packed << 7 | u128::from(image.0))
        })
    }
}

/// Copies a stored component's bytes, with each rank `r` called `names[r]`.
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

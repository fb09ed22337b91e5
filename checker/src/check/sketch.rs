//! What a stored part of a state says about the ranks that are alike, without regard to their names.
//!
//! The places where it names them must be exact, since they are overwritten to exchange ranks. The hashes only
//! guide which exchange is made, so a poor one costs states and never a verdict.

use super::ranks::{Set, members, only, set_of};
use super::symmetry::Alike;
use super::table::{Meter, hash};
use rendez_model::{Mention, Rank, Writer};
use smallvec::SmallVec;
use std::ops::Range;

/// What a part says about one rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Feature {
    /// How many others the engine names before it, where that order matters.
    pub place: u8,
    pub hash: u32,
}

impl Feature {
    pub const NONE: Feature = Feature { place: u8::MAX, hash: 0 };

    /// Adds what another part says. `salt` tells that part from others.
    #[inline]
    pub fn absorb(&mut self, other: Feature, salt: u32) {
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
pub(super) struct Sketch(Option<Box<Drawn>>);

#[derive(Clone, Debug, Default)]
struct Drawn {
    /// The ranks, alike or not, that it may have written in the order of their names.
    sorted: Set,
    /// A hash of the part with the names left out.
    shape: u32,
    /// The ranks that it names, and what it says of each, by rank.
    named: Set,
    features: SmallVec<[Feature; 10]>,
    /// The bytes that name them.
    spots: SmallVec<[u32; 28]>,
}

impl Drawn {
    fn bytes(&self) -> usize {
        let spilled = |spilled: bool, bytes: usize| if spilled { 2 * bytes } else { 0 };
        size_of::<Drawn>()
            + spilled(self.features.spilled(), size_of_val(&self.features[..]))
            + spilled(self.spots.spilled(), size_of_val(&self.spots[..]))
    }
}

impl Sketch {
    /// Of a part in which the order of records means nothing.
    pub fn of_records(out: &Writer, alike: &Alike, meter: &Meter) -> Sketch {
        Sketch::draw(out, alike, meter, |_| (0, false))
    }

    /// Of a program, whose variables are known by their places.
    pub fn of_program(out: &Writer, alike: &Alike, meter: &Meter) -> Sketch {
        Sketch::draw(out, alike, meter, |mention| (mention.at, false))
    }

    /// Of a rank's core, which has its engine at this place.
    pub fn of_core(out: &Writer, engine: Range<usize>, alike: &Alike, meter: &Meter) -> Sketch {
        let ordered = |it: &Mention| alike.by_arrival && !it.grouped && engine.contains(&(it.at as usize));
        Sketch::draw(out, alike, meter, |mention| (0, ordered(mention)))
    }

    /// `weigh` gives a salt for a mention's record, and says whether its order among others matters.
    #[inline]
    fn draw(out: &Writer, alike: &Alike, meter: &Meter, weigh: impl Fn(&Mention) -> (u32, bool)) -> Sketch {
        if !alike.any() {
            return Sketch(None);
        }
        let name = |mention: &Mention| Rank(out.bytes()[mention.at as usize].into());
        let mentions = || out.mentions().iter().filter(|mention| only(name(mention)) & alike.members != 0);
        let sorted = set_of(out.mentions().iter().filter(|mention| !weigh(mention).1).map(name));
        let mut drawn = Box::new(Drawn { sorted, ..Drawn::default() });
        drawn.features.resize(alike.end(), Feature::NONE);
        drawn.spots.extend(mentions().map(|mention| mention.at));
        let mut blank = SmallVec::<[u8; 512]>::from_slice(out.bytes());
        drawn.spots.iter().for_each(|&spot| blank[spot as usize] = u8::MAX);
        drawn.shape = hash(&blank) as u32;
        let mut placed = 0;
        for mention in mentions() {
            let (feature, (salt, ordered)) = (&mut drawn.features[name(mention).index()], weigh(mention));
            let hash = hash(&blank[mention.record.start as usize..mention.record.end as usize]) as u32;
            feature.absorb(Feature { hash, ..Feature::NONE }, salt);
            if ordered && feature.place == Feature::NONE.place {
                (feature.place, placed) = (placed, placed + 1);
            }
            drawn.named |= only(name(mention));
        }
        meter.add(drawn.bytes());
        Sketch(Some(drawn))
    }

    /// Whether [`renamed`] leaves everything in the order in which it would be written.
    pub fn stays_sorted(&self, names: &[Rank]) -> bool {
        self.0.as_ref().is_some_and(|drawn| members(drawn.sorted).map(|rank| names[rank.index()]).is_sorted())
    }

    /// The sketch of the renamed part, if that [stays sorted](Sketch::stays_sorted).
    pub fn renamed(&self, names: &[Rank], meter: &Meter) -> Sketch {
        let mut copy = self.0.clone();
        if let Some(drawn) = &mut copy {
            let image = |set| set_of(members(set).map(|rank| names[rank.index()]));
            (drawn.named, drawn.sorted) = (image(drawn.named), image(drawn.sorted));
            drawn.features.fill(Feature::NONE);
            self.features().for_each(|(rank, feature)| drawn.features[names[rank.index()].index()] = feature);
            meter.add(drawn.bytes());
        }
        Sketch(copy)
    }

    #[inline]
    pub fn shape(&self) -> u32 {
        self.0.as_ref().map_or(0, |drawn| drawn.shape)
    }

    #[inline]
    fn named(&self) -> impl Iterator<Item = Rank> + use<> {
        members(self.0.as_ref().map_or(0, |drawn| drawn.named))
    }

    #[inline]
    pub fn features(&self) -> impl Iterator<Item = (Rank, Feature)> {
        let features = self.0.as_ref().map_or(&[][..], |drawn| &drawn.features);
        self.named().map(|rank| (rank, features[rank.index()]))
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
pub(super) fn renamed<'a>(bytes: &[u8], sketch: &Sketch, names: &[Rank], copy: &'a mut Vec<u8>) -> &'a [u8] {
    copy.clear();
    copy.extend_from_slice(bytes);
    for &spot in sketch.0.iter().flat_map(|drawn| &drawn.spots) {
        copy[spot as usize] = names[usize::from(copy[spot as usize])].0 as u8;
    }
    copy
}

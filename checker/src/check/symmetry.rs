//! Symmetry: of the states that differ only by exchanging ranks that are alike, the search keeps one.
//!
//! Each state is renamed so that those ranks are sorted by what the state says about them. Whatever order
//! that gives, the result is a real exchange of the state, so nothing is lost (Ip and Dill, 1996).

use super::locals::Part;
use super::ranks::{Set, only, set_of};
use super::sketch::Feature;
use super::space::Space;
use super::subject::Subject;
use super::tables::set_field;
use rendez_model::{ALIKE_RANKS_MAX, FastMap, Outcome, Rank};
use rendez_protocols::profile::{Distance, Matching};

/// The ranks that neither the program nor the profile tells apart.
#[derive(Clone, Debug, Default)]
pub(super) struct Alike {
    /// Each is sorted, and has at least two.
    pub classes: Vec<Vec<Rank>>,
    pub members: Set,
    /// Whether the order of an engine's waiting messages matters.
    pub by_arrival: bool,
}

impl Alike {
    pub fn new(subject: Subject<'_>) -> Alike {
        let Subject { setup, options, properties, .. } = subject;
        let profile = setup.profile();
        // A rank offers refused packets to its peers again in the order of their numbers.
        let refuses = options.link.is_some()
            || profile.faults.link_full > 0
            || Distance::ALL.iter().any(|&via| setup.has(via) && profile.link(via).descriptors > 0);
        let blind = matches!(profile.matching, Matching::Arrival | Matching::Any) && !setup.has_own_policy();
        // A race may be between two outcomes that are each other's exchange.
        if !options.reduce || refuses || !blind || properties.deterministic || setup.ranks() > ALIKE_RANKS_MAX
        {
            return Alike::default();
        }
        let placed_alike = |a: Rank, b: Rank| {
            subject
                .ranks()
                .all(|other| other == a || other == b || setup.distance(a, other) == setup.distance(b, other))
        };
        let mut classes = Vec::new();
        for mut rest in subject.alike() {
            rest.sort_unstable();
            while let Some(&first) = rest.first() {
                let class: Vec<Rank> = rest.extract_if(.., |&mut rank| placed_alike(first, rank)).collect();
                classes.extend((class.len() > 1).then_some(class));
            }
        }
        Alike {
            members: set_of(classes.concat()),
            classes,
            by_arrival: profile.matching == Matching::Arrival,
        }
    }

    #[inline]
    pub fn any(&self) -> bool {
        self.members != 0
    }

    /// One more than the highest member.
    pub fn end(&self) -> usize {
        (Set::BITS - self.members.leading_zeros()) as usize
    }

    /// The ranks that one can be exchanged with, itself included.
    pub fn class_of(&self, rank: Rank) -> Vec<Rank> {
        self.classes.iter().find(|class| class.contains(&rank)).cloned().unwrap_or_else(|| vec![rank])
    }

    /// An outcome under each exchange of two neighbours in a class. Repeating this gives all of its exchanges.
    pub fn exchanges(&self, outcome: &Outcome) -> impl Iterator<Item = Outcome> {
        self.classes.iter().flat_map(|class| class.windows(2)).map(|pair| {
            let mut outcome = outcome.clone();
            outcome.swap(pair[0].index(), pair[1].index());
            for source in outcome.iter_mut().flatten().filter(|source| pair.contains(source)) {
                *source = pair[usize::from(*source == pair[0])];
            }
            outcome
        })
    }
}

/// One thread's means of renaming states.
#[derive(Debug, Default)]
pub(super) struct Renamer {
    /// By rank: its name in the state that [`Renamer::sort`] gave last.
    pub names: Vec<Rank>,
    features: Vec<Feature>,
    order: Vec<(Feature, Rank)>,
    copy: Vec<u32>,
    /// By field, value and new names: the new field and value.
    memo: FastMap<(u32, u32, u128), (u32, u32)>,
}

impl Renamer {
    /// Replaces a state by the one that stands for it.
    pub fn sort(&mut self, space: &mut Space<'_>, fields: &mut Vec<u32>) {
        self.describe(space, fields);
        self.names.clear();
        self.names.extend(space.subject.ranks());
        let mut moved = false;
        for class in &space.tables.alike.classes {
            self.order.clear();
            self.order.extend(class.iter().map(|&rank| (self.features[rank.index()], rank)));
            self.order.sort_unstable();
            for (&(_, rank), &name) in self.order.iter().zip(class) {
                self.names[rank.index()] = name;
                moved |= rank != name;
            }
        }
        if moved {
            let names = std::mem::take(&mut self.names);
            self.rename(space, fields, &names);
            self.names = names;
        }
    }

    /// Gathers what a state says about each rank that has a like.
    fn describe(&mut self, space: &Space<'_>, fields: &[u32]) {
        let (tables, features) = (space.tables, &mut self.features);
        let is_member = |rank: Rank| only(rank) & tables.alike.members != 0;
        let unplaced = |hash| Feature { hash, ..Feature::NONE };
        features.clear();
        features.resize(tables.alike.end(), Feature::NONE);
        for (field, &value) in (0..tables.channel_field(0)).zip(fields).skip(1) {
            let (rank, part) = Part::at(field);
            let sketch = tables.local(rank).sketch(part, value);
            if is_member(rank) {
                features[rank.index()].absorb(unplaced(sketch.shape()), !(part as u32));
            } else {
                sketch.features().for_each(|(named, feature)| features[named.index()].absorb(feature, field));
            }
        }
        let channels = (0..).zip(&fields[tables.channel_field(0) as usize..]);
        for (number, &state) in channels.filter(|&(_, &state)| state != 0) {
            let channel = tables.traffic.channels.get(number);
            let (shape, [a, b]) = (channel.states.get(state).sketch.shape(), channel.wire.ends);
            for (end, other) in [(a, b), (b, a)].into_iter().filter(|&(end, _)| is_member(end)) {
                features[end.index()].absorb(unplaced(shape), if is_member(other) { 0 } else { other.0 + 1 });
            }
        }
    }

    /// Gives every rank in a state its new name.
    pub fn rename(&mut self, space: &mut Space<'_>, fields: &mut Vec<u32>, names: &[Rank]) {
        let (tables, Renamer { copy, memo, .. }) = (space.tables, self);
        let first_channel = tables.channel_field(0);
        copy.clone_from(fields);
        fields[first_channel as usize..].fill(0);
        for (field, &value) in (0u32..).zip(&*copy).skip(1) {
            let channel = field.checked_sub(first_channel).map(|number| tables.traffic.channels.get(number));
            let (rank, part) = Part::at(field);
            let (sketch, owners) = match channel {
                Some(_) if value == 0 => continue,
                Some(channel) => (&channel.states.get(value).sketch, channel.wire.ends),
                None => (tables.local(rank).sketch(part, value), [rank; 2]),
            };
            let images = owners.map(|owner| names[owner.index()]);
            if images == owners && !sketch.is_moved_by(names) {
                fields[field as usize] = value;
                continue;
            }
            let key = sketch.images(&images, names).map(|images| (field, value, images));
            let (field, value) = key.and_then(|key| memo.get(&key).copied()).unwrap_or_else(|| {
                let renamed = match channel {
                    None => (part.field(images[0]), space.runner.rename(rank, part, value, names)),
                    Some(channel) => {
                        let (number, value) =
                            tables.traffic.rename(channel, value, names, &space.runner.meter);
                        (first_channel + number, value)
                    }
                };
                space.runner.meter.add(64);
                memo.extend(key.map(|key| (key, renamed)));
                renamed
            });
            set_field(fields, field, value);
        }
    }
}

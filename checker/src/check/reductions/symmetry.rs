//! Symmetry reduction: of the states that differ only by a permutation of interchangeable ranks, the search keeps one.
//!
//! Each state is renamed so that those ranks are sorted by what the state says about them. The result need not be
//! canonical. Whatever order the sort gives, it is a real permutation of the state, so nothing is lost (Ip and Dill, 1996).

use crate::check::states::interner::make_room;
use crate::check::states::rank_set::singleton;
use crate::check::states::signature::SortKey;
use crate::check::states::space::StateSpace;
use crate::check::states::vector::{Component, set_field};
use rendez_model::{FastMap, Rank};

/// Renames the ranks in states. Each thread has one.
#[derive(Debug, Default)]
pub(crate) struct Canonicalizer {
    /// For each rank: its name in the state that [`Canonicalizer::canonicalize`] made last.
    pub names: Vec<Rank>,
    sort_keys: Vec<SortKey>,
    order: Vec<(SortKey, Rank)>,
    copy: Vec<u32>,
    /// From a field, its value and the [new names](crate::check::states::signature::Signature::images) to the field
    /// and the value after renaming.
    memo: FastMap<(u32, u32, u128), (u32, u32)>,
}

impl Canonicalizer {
    /// Replaces a state by its representative, in which the ranks of each class are in the order of their sort keys.
    pub fn canonicalize(&mut self, space: &mut StateSpace<'_>, fields: &mut Vec<u32>) {
        self.describe(space, fields);
        self.names.clear();
        self.names.extend(space.system.ranks());
        let mut moved = false;
        for class in &space.tables.symmetry.classes {
            self.order.clear();
            self.order.extend(class.iter().map(|&rank| (self.sort_keys[rank.index()], rank)));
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

    /// Works out the sort key of each interchangeable rank, from the signatures of the state's components.
    fn describe(&mut self, space: &StateSpace<'_>, fields: &[u32]) {
        let (tables, sort_keys) = (space.tables, &mut self.sort_keys);
        let is_member = |rank: Rank| singleton(rank) & tables.symmetry.members != 0;
        let unplaced = |hash| SortKey { hash, ..SortKey::NONE };
        sort_keys.clear();
        sort_keys.resize(tables.symmetry.end(), SortKey::NONE);
        for (field, &value) in (0..tables.channel_field(0)).zip(fields).skip(1) {
            let (rank, component) = Component::at(field);
            let signature = tables.rank_table(rank).signature(component, value);
            if is_member(rank) {
                sort_keys[rank.index()].absorb(unplaced(signature.shape()), !(component as u32));
            } else {
                signature
                    .sort_keys()
                    .for_each(|(named, sort_key)| sort_keys[named.index()].absorb(sort_key, field));
            }
        }
        let channels = (0..).zip(&fields[tables.channel_field(0) as usize..]);
        for (number, &state) in channels.filter(|&(_, &state)| state != 0) {
            let channel = tables.traffic.channels.get(number);
            let (shape, [a, b]) = (channel.states.get(state).signature.shape(), channel.config.ends);
            for (end, other) in [(a, b), (b, a)].into_iter().filter(|&(end, _)| is_member(end)) {
                sort_keys[end.index()]
                    .absorb(unplaced(shape), if is_member(other) { 0 } else { other.0 + 1 });
            }
        }
    }

    /// Rewrites a state so that each rank `r` is called `names[r]`.
    pub fn rename(&mut self, space: &mut StateSpace<'_>, fields: &mut Vec<u32>, names: &[Rank]) {
        let (tables, Canonicalizer { copy, memo, .. }) = (space.tables, self);
        let first_channel = tables.channel_field(0);
        copy.clone_from(fields);
        fields[first_channel as usize..].fill(0);
        for (field, &value) in (0u32..).zip(&*copy).skip(1) {
            let channel = field.checked_sub(first_channel).map(|number| tables.traffic.channels.get(number));
            let (rank, component) = Component::at(field);
            let (signature, owners) = match channel {
                Some(_) if value == 0 => continue,
                Some(channel) => (&channel.states.get(value).signature, channel.config.ends),
                None => (tables.rank_table(rank).signature(component, value), [rank; 2]),
            };
            let images = owners.map(|owner| names[owner.index()]);
            if images == owners && !signature.is_moved_by(names) {
                fields[field as usize] = value;
                continue;
            }
            let key = signature.images(&images, names).map(|images| (field, value, images));
            let (field, value) = key.and_then(|key| memo.get(&key).copied()).unwrap_or_else(|| {
                let renamed = match channel {
                    None => {
                        (component.field(images[0]), space.executor.rename(rank, component, value, names))
                    }
                    Some(channel) => {
                        let (number, value) = tables.traffic.rename(channel, value, names);
                        (first_channel + number, value)
                    }
                };
                make_room(memo, space.system.budget).extend(key.map(|key| (key, renamed)));
                renamed
            });
            set_field(fields, field, value);
        }
    }
}

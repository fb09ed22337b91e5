//! Finds the classes of interchangeable ranks: those that neither the programs nor the profile can tell apart.

use super::rank_set::{RankSet, set_of};
use super::system::System;
use rendez_model::{ALIKE_RANKS_MAX, Outcome, Rank};
use rendez_protocols::profile::{Distance, Matching};

/// The classes of interchangeable ranks.
#[derive(Clone, Debug, Default)]
pub(crate) struct SymmetryClasses {
    /// Each class is sorted, and has at least two ranks.
    pub classes: Vec<Vec<Rank>>,
    pub members: RankSet,
    /// Whether wildcards match in order of arrival, so that the order of an engine's waiting messages matters.
    pub by_arrival: bool,
}

impl SymmetryClasses {
    pub fn new(system: System<'_>) -> SymmetryClasses {
        let System { setup, options, properties, .. } = system;
        let profile = setup.profile();
        // A rank offers refused packets to its peers again in the order of their numbers, and the two ends of a lossy link
        // cannot be exchanged.
        let refuses = options.link.is_some()
            || setup.is_lossy()
            || profile.faults.link_full > 0
            || Distance::ALL.iter().any(|&via| setup.has(via) && profile.link(via).descriptors > 0);
        let blind = matches!(profile.matching, Matching::Arrival | Matching::Any) && !setup.has_own_policy();
        // `deterministic` rules symmetry out, since two outcomes of a race may be permutations of each other.
        if !options.reduce || refuses || !blind || properties.deterministic || setup.ranks() > ALIKE_RANKS_MAX
        {
            return SymmetryClasses::default();
        }
        // A user's protocol may tell its peers apart.
        if setup.has_plug_ins() {
            return SymmetryClasses::default();
        }
        let placed_alike = |a: Rank, b: Rank| {
            system
                .ranks()
                .all(|other| other == a || other == b || setup.distance(a, other) == setup.distance(b, other))
        };
        let mut classes = Vec::new();
        for mut rest in system.alike() {
            rest.sort_unstable();
            while let Some(&first) = rest.first() {
                let class: Vec<Rank> = rest.extract_if(.., |&mut rank| placed_alike(first, rank)).collect();
                classes.extend((class.len() > 1).then_some(class));
            }
        }
        SymmetryClasses {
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
        (RankSet::BITS - self.members.leading_zeros()) as usize
    }

    /// The ranks that are interchangeable with this one, itself included.
    pub fn class_of(&self, rank: Rank) -> Vec<Rank> {
        self.classes.iter().find(|class| class.contains(&rank)).cloned().unwrap_or_else(|| vec![rank])
    }

    /// The outcome under each swap of two neighbours in a class. Those swaps generate every permutation.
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

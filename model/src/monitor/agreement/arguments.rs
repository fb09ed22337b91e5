//! Whether the members of a collective give the same groups, topologies and the like.

use super::meeting::Member;
use crate::{CommonArgument, FastMap, Rank};

/// The different arguments that the members of one collective have given.
#[derive(Clone, Debug, Default)]
pub(super) struct Arguments(Vec<Given>);

/// An argument, and the place of a member that gave it.
#[derive(Clone, Debug)]
pub(super) struct Given {
    pub place: u32,
    pub argument: CommonArgument,
}

fn of(member: &Member) -> &[CommonArgument] {
    member.form.collective.names.as_ref().map_or(&[], |names| &names.arguments)
}

fn differ(one: &CommonArgument, other: &CommonArgument) -> bool {
    one.digest != other.digest && one.name == other.name
}

fn binds(argument: &CommonArgument, rank: Rank) -> bool {
    argument.among.as_ref().is_none_or(|among| among.place_of(rank).is_some())
}

impl Arguments {
    /// Notes the arguments of the member at `place`.
    pub fn add(&mut self, place: u32, member: &Member) {
        for argument in of(member) {
            if !self
                .0
                .iter()
                .any(|given| given.argument.digest == argument.digest && given.argument == *argument)
            {
                self.0.push(Given { place, argument: argument.clone() });
            }
        }
    }

    /// Each argument of the member at `place`, which was added last, that conflicts with an earlier member's. The
    /// earlier one comes first.
    pub fn conflicts(&self, place: u32, members: &FastMap<u32, Member>) -> Vec<[Given; 2]> {
        let member = &members[&place];
        let rank_at = |place| member.form.collective.members.rank_at(place);
        let conflict = |own: &CommonArgument| {
            let binding = self
                .0
                .iter()
                .find(|other| differ(&other.argument, own) && binds(&other.argument, rank_at(place)));
            // Those whom this value binds were compared with it before, unless it is new.
            let is_new = self.0.iter().any(|given| given.place == place && given.argument.name == own.name);
            let bound = || {
                let others = members.iter().filter(|&(&other, _)| binds(own, rank_at(other)));
                let others = others.filter_map(|(&other, member)| {
                    Some((other, of(member).iter().find(|it| differ(it, own))?))
                });
                others
                    .min_by_key(|&(place, _)| place)
                    .map(|(place, it)| Given { place, argument: it.clone() })
            };
            let earlier = binding.cloned().or_else(|| is_new.then(bound)?)?;
            Some([earlier, Given { place, argument: own.clone() }])
        };
        of(member).iter().filter_map(conflict).collect()
    }
}

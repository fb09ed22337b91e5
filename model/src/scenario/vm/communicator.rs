//! Communicators: how a call's `comm` turns its ranks into the job's, and how `split` makes a new one.
//!
//! A split is an allgather of each member's [`Contribution`], from which every member works out the same groups.

use super::call::{bounded, refuse};
use super::{Ran, Trap, memory::Memory};
use crate::scenario::code::{CallOp, Code, Operand, Query, RANK};
use crate::scenario::value::{NULL, UNDEFINED};
use crate::scenario::{COLOR_MAX, COMMUNICATORS_MAX, FIRST_SPLIT_COMM};
use crate::units::format_count;
use crate::{Call, Comm, Envelope, Group, RANKS_MAX, Rank, Reply, StopKind};
use std::borrow::Cow;

const _: () = assert!(FIRST_SPLIT_COMM.0 + COMMUNICATORS_MAX * RANKS_MAX <= Comm::MAX.0);

/// The communicator of one call.
#[derive(Clone, Copy)]
pub struct Communicator<'a> {
    pub comm: Comm,
    pub size: u32,
    /// `None` for a plain number, which has every rank of the job in order.
    members: Option<&'a Group>,
}

impl Communicator<'_> {
    pub fn world(code: &Code) -> Communicator<'static> {
        Communicator { comm: Comm(0), size: code.ranks, members: None }
    }

    /// The argument of this name, if it is a rank in the communicator.
    #[inline]
    pub fn place(self, name: &str, value: i64) -> Ran<u32> {
        let place = u32::try_from(value).ok().filter(|&place| place < self.size);
        place.ok_or_else(|| no_such_rank(name, value, self.size, self.members.is_some()))
    }

    /// The rank of the job that the argument of this name stands for.
    #[inline(always)]
    pub fn job_rank(self, name: &str, value: i64) -> Ran<Rank> {
        Ok(self.rank_at(self.place(name, value)?))
    }

    #[inline(always)]
    fn rank_at(self, place: u32) -> Rank {
        self.members.map_or(Rank(place), |members| members.rank_at(place))
    }

    pub fn group(self) -> Group {
        self.members.map_or_else(|| Group::world(self.size), Group::clone)
    }
}

#[cold]
fn no_such_rank(name: &str, value: i64, size: u32, is_split: bool) -> Trap {
    let whose = if is_split { "the communicator's" } else { "the" };
    refuse(name, value, &format!("{whose} ranks are 0 to {}", size - 1))
}

/// What a member tells the others in a split. It travels as one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Contribution {
    /// `None` if it joins no communicator.
    color: Option<u32>,
    key: i32,
    /// How many communicators earlier splits have given it.
    joined: u32,
}

impl Contribution {
    const COLOR_BITS: u32 = (COLOR_MAX + 1).ilog2() + 1;

    fn pack(self) -> i64 {
        let high = self.joined << Self::COLOR_BITS | self.color.map_or(0, |color| color + 1);
        i64::from(high) << 32 | i64::from(self.key.cast_unsigned())
    }

    fn unpack(value: i64) -> Contribution {
        let high = (value >> 32) as u32;
        let color = (high % (1 << Self::COLOR_BITS)).checked_sub(1);
        Contribution { color, key: value as i32, joined: high >> Self::COLOR_BITS }
    }
}

const _: () = assert!(COMMUNICATORS_MAX.ilog2() + 1 + Contribution::COLOR_BITS <= 32);

impl Memory {
    /// The communicator that a call's `comm` names.
    #[inline(always)]
    pub(super) fn communicator(&self, code: &Code, op: &CallOp, value: i64) -> Ran<Communicator<'_>> {
        if op.takes_communicator {
            let (comm, members) = self.split_communicator(value)?;
            return Ok(Communicator { comm, size: members.len(), members: Some(members) });
        }
        let max = if code.job_splits { FIRST_SPLIT_COMM.0 - 1 } else { Comm::MAX.0 };
        Ok(Communicator {
            comm: Comm(bounded("comm", value, max.into())? as u32),
            ..Communicator::world(code)
        })
    }

    /// The communicator in a variable.
    #[inline(never)]
    fn split_communicator(&self, value: i64) -> Ran<(Comm, &Group)> {
        if value == NULL {
            return Err(Trap::new(StopKind::Usage, "uses a communicator that is null"));
        }
        let comm = Comm(value as u32);
        Ok((comm, self.members(comm).expect("a variable holds only a communicator that a split made")))
    }

    #[inline]
    fn members(&self, comm: Comm) -> Option<&Group> {
        self.collectives.as_ref()?.communicators.get(&comm)
    }

    fn own_rank(&self) -> Rank {
        Rank(self.get(Operand::Register(RANK)) as u32)
    }

    /// A message's source, as a rank in its communicator.
    #[inline]
    pub(super) fn source_of(&self, message: &Envelope) -> u32 {
        self.members(message.comm)
            .and_then(|members| members.place_of(message.source))
            .unwrap_or(message.source.0)
    }

    #[inline(never)]
    pub(super) fn query(&self, query: Query, communicator: i64) -> Ran<i64> {
        let (_, members) = self.split_communicator(communicator)?;
        Ok(i64::from(match query {
            Query::Size => members.len(),
            Query::Rank => members.place_of(self.own_rank()).expect("a rank is in its own communicators"),
        }))
    }

    /// The value that this rank gives to the allgather of a split.
    pub(super) fn contribution(&self, color: i64, key: i64) -> Ran<i64> {
        let bad_color = || {
            let max = format_count(COLOR_MAX.into());
            refuse("color", color, &format!("it must be `undefined`, or from 0 to {max}"))
        };
        let valid = u32::try_from(color).ok().filter(|&color| color <= COLOR_MAX);
        let color = if color == UNDEFINED { None } else { Some(valid.ok_or_else(bad_color)?) };
        let key =
            i32::try_from(key).map_err(|_| refuse("key", key, "it must fit a signed 32-bit integer"))?;
        let joined = self.collectives.as_ref().map_or(0, |state| state.communicators.len() as u32);
        if color.is_some() && joined == COMMUNICATORS_MAX {
            let limit = format_count(COMMUNICATORS_MAX.into());
            return Err(Trap::error(format!(
                "this split takes the rank past its limit of {limit} communicators"
            )));
        }
        Ok(Contribution { color, key, joined }.pack())
    }

    /// Makes this rank's communicator from what a split gathered, and gives its number or null.
    ///
    /// The number comes from the first member's rank and from how many communicators that member had. So all members
    /// agree on it, no other communicator of the job has it, and it does not depend on timing.
    #[inline(never)]
    pub(super) fn end_split(&mut self, code: &Code, split: &CallOp, reply: &Reply<'_>) -> Ran<i64> {
        let parent = self.communicator(code, split, self.get(split.arguments[2]))?;
        let gathered = (0..).zip(self.gathered(reply));
        let mut all: Vec<_> =
            gathered.map(|(place, &value)| (parent.rank_at(place), Contribution::unpack(value))).collect();
        let own = all.iter().find(|(rank, _)| *rank == self.own_rank());
        let Some(color) = own.and_then(|(_, own)| own.color) else { return Ok(NULL) };
        all.retain(|(_, contribution)| contribution.color == Some(color));
        // The sort is stable, so equal keys keep the order of the parent, as MPI asks.
        all.sort_by_key(|(_, contribution)| contribution.key);
        let (first, Contribution { joined, .. }) = all[0];
        let comm = Comm(FIRST_SPLIT_COMM.0 + joined * code.ranks + first.0);
        let members = all.into_iter().map(|(rank, _)| rank).collect();
        self.collectives.get_or_insert_default().communicators.insert(comm, members);
        Ok(comm.0.into())
    }

    /// The call that tells the engine of a new communicator.
    pub(super) fn define(&self, communicator: i64) -> Ran<Call<'_>> {
        let (comm, members) = self.split_communicator(communicator)?;
        Ok(Call::Communicator { comm, members: Some(Cow::Borrowed(members)) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_contribution_survives_packing_at_its_limits() {
        for color in [None, Some(0), Some(COLOR_MAX)] {
            for (key, joined) in [(i32::MIN, COMMUNICATORS_MAX), (-1, 0), (i32::MAX, 1)] {
                let contribution = Contribution { color, key, joined };
                assert_eq!(Contribution::unpack(contribution.pack()), contribution);
            }
        }
    }
}

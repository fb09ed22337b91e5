//! Groups.

use crate::error::Result;
use crate::interface::*;
use crate::library::LIBRARY;
use crate::objects::Group;
use rendez_model::Rank;
use std::rc::Rc;

pub(super) fn publish(group: Rc<Group>, out: Out<GroupId>) -> Result<()> {
    out.check()?.set(if group.len() == 0 { GroupId::EMPTY } else { LIBRARY.groups.insert(group)? })
}

/// Makes a group in the session of another.
fn make(from: GroupId, ranks: impl IntoIterator<Item = Rank>, out: Out<GroupId>) -> Result<()> {
    publish(from.get()?.derive(ranks.into_iter().collect()), out)
}

/// Those of a group that are in another, or that are not.
fn filter_by_membership(group: GroupId, other: GroupId, inside: bool) -> Result<Vec<Rank>> {
    let (group, other) = (group.get()?, other.get()?);
    Ok(group.ranks().iter().copied().filter(|&rank| other.place(rank).is_some() == inside).collect())
}

/// Makes the group of the members at these places, or of the others.
fn select(
    handle: GroupId,
    places: impl Iterator<Item = i32>,
    includes: bool,
    out: Out<GroupId>,
) -> Result<()> {
    let group = handle.get()?;
    let (mut named, mut chosen) = (vec![false; group.len() as usize], Vec::new());
    for place in places {
        chosen.push(group.at(place)?);
        ensure!(
            !std::mem::replace(&mut named[place as usize], true),
            ERR_RANK,
            "rank {place} is named twice"
        );
    }
    let others = group.ranks().iter().zip(named).filter(|(_, named)| !named).map(|(&rank, _)| rank);
    if includes { make(handle, chosen, out) } else { make(handle, others, out) }
}

fn expand(ranges: Vec<[i32; 3]>) -> Result<impl Iterator<Item = i32>> {
    for &[first, last, stride] in &ranges {
        let leads = stride != 0 && (first == last || (first < last) == (stride > 0));
        ensure!(leads, ERR_ARG, "a stride of {stride} does not lead from {first} to {last}");
    }
    let wide = ranges.into_iter().map(|range| range.map(i64::from));
    Ok(wide.flat_map(|[first, last, stride]| {
        (0..=(last - first) / stride).map(move |at| (first + at * stride) as i32)
    }))
}

pub(crate) fn size(group: GroupId, size: Out<u32>) -> Result<()> {
    size.set(group.get()?.len())
}

pub(crate) fn rank(group: GroupId, rank: Out<Option<u32>>) -> Result<()> {
    rank.set(group.get()?.own)
}

pub(crate) fn translate_ranks(
    from: GroupId,
    count: usize,
    ranks: In<Peer>,
    to: GroupId,
    translated: Out<Option<Peer>>,
) -> Result<()> {
    let (from, to) = (from.get()?, to.get()?);
    let translate = |peer| match peer {
        Peer::Rank(rank) => Ok(to.place(from.at(rank)?).map(|rank| Peer::Rank(rank as i32))),
        Peer::Null => Ok(Some(Peer::Null)),
        Peer::Any => Err(error!(ERR_RANK, "MPI_ANY_SOURCE is in no group")),
    };
    translated.fill(count, ranks.to_vec(count)?.into_iter().map(translate).collect::<Result<Vec<_>>>()?)
}

pub(crate) fn compare(first: GroupId, second: GroupId, result: Out<Comparison>) -> Result<()> {
    result.set(first.get()?.compare(&*second.get()?))
}

pub(crate) fn union(first: GroupId, second: GroupId, out: Out<GroupId>) -> Result<()> {
    let from = if first == GroupId::EMPTY { second } else { first };
    make(from, [first.get()?.ranks(), &filter_by_membership(second, first, false)?].concat(), out)
}

pub(crate) fn intersection(first: GroupId, second: GroupId, out: Out<GroupId>) -> Result<()> {
    make(first, filter_by_membership(first, second, true)?, out)
}

pub(crate) fn difference(first: GroupId, second: GroupId, out: Out<GroupId>) -> Result<()> {
    make(first, filter_by_membership(first, second, false)?, out)
}

pub(crate) fn incl(group: GroupId, count: usize, ranks: In<i32>, out: Out<GroupId>) -> Result<()> {
    select(group, ranks.to_vec(count)?.into_iter(), true, out)
}

pub(crate) fn excl(group: GroupId, count: usize, ranks: In<i32>, out: Out<GroupId>) -> Result<()> {
    select(group, ranks.to_vec(count)?.into_iter(), false, out)
}

pub(crate) fn range_incl(
    group: GroupId,
    count: usize,
    ranges: In<[i32; 3]>,
    out: Out<GroupId>,
) -> Result<()> {
    select(group, expand(ranges.to_vec(count)?)?, true, out)
}

pub(crate) fn range_excl(
    group: GroupId,
    count: usize,
    ranges: In<[i32; 3]>,
    out: Out<GroupId>,
) -> Result<()> {
    select(group, expand(ranges.to_vec(count)?)?, false, out)
}

pub(crate) fn free(group: InOut<GroupId>) -> Result<()> {
    if group.get()? != GroupId::EMPTY {
        LIBRARY.groups.remove(group.get()?)?;
    }
    group.set(GroupId::NULL)
}

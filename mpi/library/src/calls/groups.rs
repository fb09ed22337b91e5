//! Groups.

use crate::abi::*;
use crate::error::Result;
use crate::library::LIBRARY;
use crate::objects::Group;
use rendez_model::Rank;
use std::rc::Rc;

pub(super) fn publish(group: Rc<Group>, out: Out<GroupId>) -> Result<()> {
    out.check()?.set(if group.len() == 0 { GROUP_EMPTY } else { GroupId(LIBRARY.groups.insert(group)?) })
}

fn make(ranks: impl IntoIterator<Item = Rank>, out: Out<GroupId>) -> Result<()> {
    publish(Group::new(ranks.into_iter().collect(), COMM_WORLD.get()?.world_rank()), out)
}

/// Those of a group that are in another, or that are not.
fn sift(group: GroupId, other: GroupId, inside: bool) -> Result<Vec<Rank>> {
    let (group, other) = (group.get()?, other.get()?);
    Ok(group.ranks().iter().copied().filter(|&rank| other.place(rank).is_some() == inside).collect())
}

/// Makes the group of the members at these places, or of the others.
fn select(
    group: GroupId,
    places: impl Iterator<Item = i32>,
    includes: bool,
    out: Out<GroupId>,
) -> Result<()> {
    let group = group.get()?;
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
    if includes { make(chosen, out) } else { make(others, out) }
}

fn expand(ranges: &[[i32; 3]]) -> Result<impl Iterator<Item = i32>> {
    for &[first, last, stride] in ranges {
        let leads = stride != 0 && (first == last || (first < last) == (stride > 0));
        ensure!(leads, ERR_ARG, "a stride of {stride} does not lead from {first} to {last}");
    }
    let wide = ranges.iter().map(|range| range.map(i64::from));
    Ok(wide.flat_map(|[first, last, stride]| {
        (0..=(last - first) / stride).map(move |at| (first + at * stride) as i32)
    }))
}

calls! {
    fn MPI_Group_size(group: GroupId, size: Out<i32>) {
        size.set(group.get()?.len() as i32)
    }

    fn MPI_Group_rank(group: GroupId, rank: Out<i32>) {
        rank.set(group.get()?.own.map_or(UNDEFINED, |place| place as i32))
    }

    fn MPI_Group_translate_ranks(group1: GroupId, n: i32, ranks1: In<i32>, group2: GroupId, ranks2: Out<i32>) {
        let (from, to) = (group1.get()?, group2.get()?);
        let translate = |&place: &i32| match place {
            PROC_NULL => Ok(PROC_NULL),
            _ => Ok(to.place(from.at(place)?).map_or(UNDEFINED, |place| place as i32)),
        };
        ranks2.fill(usize::MAX, &ranks1.slice(length(n)?)?.iter().map(translate).collect::<Result<Vec<_>>>()?)
    }

    fn MPI_Group_compare(group1: GroupId, group2: GroupId, result: Out<i32>) {
        result.set(group1.get()?.compare(&*group2.get()?))
    }

    fn MPI_Group_union(group1: GroupId, group2: GroupId, newgroup: Out<GroupId>) {
        make([group1.get()?.ranks(), &sift(group2, group1, false)?].concat(), newgroup)
    }

    fn MPI_Group_intersection(group1: GroupId, group2: GroupId, newgroup: Out<GroupId>) {
        make(sift(group1, group2, true)?, newgroup)
    }

    fn MPI_Group_difference(group1: GroupId, group2: GroupId, newgroup: Out<GroupId>) {
        make(sift(group1, group2, false)?, newgroup)
    }

    fn MPI_Group_incl(group: GroupId, n: i32, ranks: In<i32>, newgroup: Out<GroupId>) {
        select(group, ranks.slice(length(n)?)?.iter().copied(), true, newgroup)
    }

    fn MPI_Group_excl(group: GroupId, n: i32, ranks: In<i32>, newgroup: Out<GroupId>) {
        select(group, ranks.slice(length(n)?)?.iter().copied(), false, newgroup)
    }

    fn MPI_Group_range_incl(group: GroupId, n: i32, ranges: Out<[i32; 3]>, newgroup: Out<GroupId>) {
        select(group, expand(ranges.input().slice(length(n)?)?)?, true, newgroup)
    }

    fn MPI_Group_range_excl(group: GroupId, n: i32, ranges: Out<[i32; 3]>, newgroup: Out<GroupId>) {
        select(group, expand(ranges.input().slice(length(n)?)?)?, false, newgroup)
    }

    fn MPI_Group_free(group: Out<GroupId>) {
        if group.get()? != GROUP_EMPTY {
            LIBRARY.groups.remove(group.get()?.0)?;
        }
        group.set(GROUP_NULL)
    }
}

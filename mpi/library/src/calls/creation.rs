//! Making communicators.
//!
//! A context needs no negotiation. Each rank proposes a fresh [number](crate::objects::contexts) in every call, and a
//! new communicator takes one of its members' proposals. So calls may overlap in any way.
//!
//! MPI lets a member leave such a call as soon as it knows its new communicator. So in a search, a call in which the
//! members need nothing of each other is a collective with no blocks, which may or may not wait.

use super::integers::{INT, Numbers, block_of, broadcast};
use super::point_to_point::{Items, Receive, Send};
use super::{collectives, communicators, info, sessions};
use crate::arguments::{self, Arguments};
use crate::error::Result;
use crate::interface::*;
use crate::library::{LIBRARY, world};
use crate::objects::contexts::{self, Creation};
use crate::objects::{Communicator, Group, Hints, Topology};
use crate::plan::{Blocks, Plan, Spec};
use crate::{agent, freedoms};
use rendez_model::{CollectiveKind, Comm, Mode, Rank};
use std::cell::Cell;
use std::rc::Rc;

/// How a rank that joins no communicator sends its colour. Real colours are not negative.
const NO_COLOUR: i32 = -1;

/// Whether a call leaves out the exchange of proposals where it can. A simulation is timed as a real run would be.
fn skips_proposals() -> bool {
    agent::get().is_some_and(|agent| !agent.launch().timed)
}

/// What takes the place of the exchange of proposals.
fn empty_plan(comm: &Communicator, arguments: Arguments) -> Result<Rc<Plan>> {
    Plan::new(Spec { arguments, ..Spec::new(LIBRARY.call(), comm, CollectiveKind::Neighbours) })
}

/// What a call says of its new communicator, apart from the members.
#[derive(Default)]
pub(super) struct Settings {
    pub topology: Option<Rc<Topology>>,
    pub hints: Hints,
    pub arguments: Arguments,
}

impl Settings {
    /// Gives the program its new communicator.
    fn publish(self, child: Communicator, out: Out<CommId>) -> Result<Rc<Communicator>> {
        let child = Communicator { topology: self.topology, ..child }.publish()?;
        communicators::set_hints(&child, self.hints);
        out.set(child.handle.get()).map(|()| child)
    }
}

/// Every member's proposal, colour and key.
struct Proposals {
    members: Rc<Group>,
    numbers: Numbers,
}

impl Proposals {
    fn own(comm: &Communicator, creation: Option<Creation>, colour: i32, key: i32) -> Result<Proposals> {
        let Comm(context) = match creation {
            Some(creation) => creation.proposal(comm.world_rank()),
            None => contexts::counted_proposal(comm.world_rank())?,
        };
        let numbers: Numbers = vec![Cell::new(0); 3 * comm.members.len() as usize].into();
        let proposals = Proposals { members: comm.members.clone(), numbers };
        proposals
            .row(comm.world_rank())
            .iter()
            .zip([context as i32, colour, key])
            .for_each(|(cell, value)| cell.set(value));
        Ok(proposals)
    }

    fn gather(comm: &Communicator, colour: i32, key: i32, arguments: Arguments) -> Result<Proposals> {
        let proposals = Proposals::own(comm, comm.next_creation(), colour, key)?;
        collectives::run(&proposals.plan(comm, arguments)?).map(|()| proposals)
    }

    /// The collective that fills in the rows of the other members, in both groups of an intercommunicator.
    fn plan(&self, comm: &Communicator, arguments: Arguments) -> Result<Rc<Plan>> {
        Plan::new(Spec {
            peers: 0..comm.members.len(),
            inputs: [block_of(self.row(comm.world_rank()))?].into(),
            outputs: self.numbers.chunks(3).map(block_of).collect::<Result<Blocks>>()?,
            in_place: true,
            arguments,
            ..Spec::new(LIBRARY.call(), comm, CollectiveKind::Allgather)
        })
    }

    fn row(&self, rank: Rank) -> &[Cell<i32>] {
        &self.numbers[3 * self.members.place(rank).expect("only members are counted") as usize..][..3]
    }

    /// Those of a group who have this colour, in the order of their keys.
    fn sorted(&self, group: &Group, colour: i32) -> Vec<Rank> {
        let mut ranks: Vec<_> =
            group.ranks().iter().copied().filter(|&rank| self.row(rank)[1].get() == colour).collect();
        ranks.sort_by_key(|&rank| self.row(rank)[2].get());
        ranks
    }

    fn context(&self, colour: i32) -> Comm {
        let contexts = self.numbers.chunks(3).filter(|row| row[1].get() == colour).map(|row| row[0].get());
        Comm(contexts.min().expect("this rank has the colour") as u32)
    }
}

/// Gives the program the communicator of those with this colour, if there is one.
fn split_with(
    comm: &Communicator,
    colour: Option<i32>,
    key: i32,
    mut settings: Settings,
    out: Out<CommId>,
) -> Result<()> {
    let colour = colour.unwrap_or_else(|| {
        freedoms::note_undefined_colour();
        NO_COLOUR
    });
    let (out, proposals) = (out.check()?, Proposals::gather(comm, colour, key, settings.arguments.take())?);
    let side = |group| comm.group.derive(proposals.sorted(group, colour));
    let remote = comm.is_inter().then(|| side(&comm.peers));
    if colour == NO_COLOUR || remote.as_ref().is_some_and(|remote| remote.len() == 0) {
        return out.set(CommId::NULL);
    }
    settings.publish(comm.child(proposals.context(colour), side(&comm.group), remote), out).map(drop)
}

/// Gives the program the communicator of a part of an intracommunicator, if this rank is in that `group`. The members'
/// groups are equal or apart.
pub(super) fn create_with(
    comm: &Communicator,
    group: Rc<Group>,
    mut settings: Settings,
    out: Out<CommId>,
) -> Result<()> {
    if !skips_proposals() {
        let colour = group.own.map(|_| group.ranks()[0].0 as i32);
        return split_with(comm, colour, group.own.unwrap_or(0) as i32, settings, out);
    }
    let (out, creation) = (out.check()?, comm.next_creation());
    collectives::run(&empty_plan(comm, settings.arguments.take())?)?;
    match creation.filter(|_| group.own.is_some()) {
        Some(creation) => settings.publish(comm.child(creation.context(&group), group, None), out).map(drop),
        None => out.set(CommId::NULL),
    }
}

/// Makes a duplicate at once, and the collective that in a real run gives it its context.
fn duplicate(handle: CommId, info: InfoId, out: Out<CommId>) -> Result<Rc<Plan>> {
    let (hints, comm, out) = (info::hints(info, Hints::empty())?, handle.get()?, out.check()?);
    let creation = comm.next_creation();
    let proposals = (!skips_proposals()).then(|| Proposals::own(&comm, creation, 0, 0)).transpose()?;
    let plan = proposals.as_ref().map_or_else(|| empty_plan(&comm, None), |it| it.plan(&comm, None))?;
    let context = creation.map_or(Comm::MAX, |creation| creation.context(&comm.members));
    let child = comm.child(context, comm.group.clone(), comm.is_inter().then(|| comm.peers.clone()));
    out.set(CommId::NULL)?;
    let call = LIBRARY.call.get();
    comm.attributes.copy_to(Holder::Communicator(handle), &child.attributes)?;
    // The attributes' callbacks may have made calls of their own.
    LIBRARY.call.set(call);
    let child = Settings { topology: comm.topology.clone(), hints, arguments: None }.publish(child, out)?;
    // The plan writes to the proposals, so it keeps them.
    plan.then.set(Some(Box::new(move || {
        if let Some(proposals) = proposals.filter(|_| creation.is_none()) {
            child.context.set(proposals.context(0));
        }
    })));
    Ok(plan)
}

/// A duplicate for the library's own collectives. No member gets it before all have entered the call.
pub(super) fn private_duplicate(comm: &Communicator, arguments: Arguments) -> Result<Communicator> {
    Ok(comm.child(Proposals::gather(comm, 0, 0, arguments)?.context(0), comm.group.clone(), None))
}

pub(crate) fn dup(comm: CommId, out: Out<CommId>) -> Result<()> {
    dup_with_info(comm, InfoId::NULL, out)
}

pub(crate) fn idup(comm: CommId, out: Out<CommId>, request: Out<RequestId>) -> Result<()> {
    idup_with_info(comm, InfoId::NULL, out, request)
}

fn subgroup(comm: &Communicator, group: GroupId) -> Result<Rc<Group>> {
    let group = group.get()?;
    let inside = group.ranks().iter().all(|&rank| comm.group.place(rank).is_some());
    ensure!(inside, ERR_GROUP, "the group has a process that the communicator lacks");
    Ok(group)
}

pub(crate) fn dup_with_info(comm: CommId, info: InfoId, out: Out<CommId>) -> Result<()> {
    collectives::run(&duplicate(comm, info, out)?)
}

pub(crate) fn idup_with_info(
    comm: CommId,
    info: InfoId,
    out: Out<CommId>,
    request: Out<RequestId>,
) -> Result<()> {
    LIBRARY
        .requests
        .open(request, |request| collectives::start(request, comm.get()?, duplicate(comm, info, out)?))
}

pub(crate) fn split(comm: CommId, colour: Option<i32>, key: i32, out: Out<CommId>) -> Result<()> {
    if let Some(colour @ ..0) = colour {
        return Err(error!(ERR_ARG, "the colour {colour} is negative"));
    }
    split_with(&*comm.get()?, colour, key, Settings::default(), out)
}

pub(crate) fn split_type(
    comm: CommId,
    by: SplitType,
    key: i32,
    info: InfoId,
    out: Out<CommId>,
) -> Result<()> {
    let (hints, comm) = (info::hints(info, Hints::empty())?, comm.get()?);
    let rank = comm.world_rank();
    let by_host = || match comm.members.len() {
        1 => 0,
        _ => freedoms::host(rank).unwrap_or_else(|| with_backend!(|backend| backend.host(rank))) as i32,
    };
    let (resource, set) = (info::hint(info, "mpi_hw_resource_type")?, info::hint(info, "mpi_pset_name")?);
    // Memory is the only hardware that the library knows of.
    let colour = match (by, resource.as_deref(), set) {
        (SplitType::SharedMemory, ..)
        | (SplitType::HardwareGuided | SplitType::ResourceGuided, Some(b"mpi_shared_memory"), _) => {
            Some(by_host())
        }
        (SplitType::ResourceGuided, None, Some(set)) => {
            sessions::process_set(&set).ok().map(|ranks| ranks[0].0 as i32)
        }
        _ => None,
    };
    split_with(&comm, colour, key, Settings { hints, ..Settings::default() }, out)
}

pub(crate) fn create(comm: CommId, group: GroupId, out: Out<CommId>) -> Result<()> {
    let comm = comm.get()?;
    let group = subgroup(&comm, group)?;
    // Within an intracommunicator, the ranks may give several groups that do not overlap.
    let bound = if comm.is_inter() { &comm.group } else { &group };
    let arguments =
        arguments::common(|| [arguments::among(bound, arguments::list("the group", group.ranks()))]);
    let settings = Settings { arguments, ..Settings::default() };
    match comm.is_inter() {
        true => split_with(&comm, group.own.map(|_| 0), group.own.unwrap_or(0) as i32, settings, out),
        false => create_with(&comm, group, settings, out),
    }
}

pub(crate) fn create_group(comm: CommId, group: GroupId, tag: i32, out: Out<CommId>) -> Result<()> {
    let comm = comm.get()?;
    comm.require_intra()?;
    let (group, (_, tag)) = (subgroup(&comm, group)?, comm.destination(Peer::Null, tag)?);
    if group.own.is_none() {
        return out.set(CommId::NULL);
    }
    create_with(&comm.subgroup(group.clone(), tag), group, Settings::default(), out)
}

/// Joins an intracommunicator's group to another. At the leader, `exchange` gives the other leader the first numbers,
/// and fills the second with as many of its own.
pub(super) fn join_groups(
    comm: &Communicator,
    local_leader: i32,
    hints: Hints,
    out: Out<CommId>,
    exchange: impl FnOnce(&[i32], &Numbers) -> Result<()>,
) -> Result<()> {
    let (out, leader, world_size) = (out.check()?, comm.group.at(local_leader)?, world().world_size);
    let arguments = arguments::common(|| [arguments::value("the local leader", local_leader)]);
    let context = match skips_proposals().then(|| comm.next_creation()).flatten() {
        Some(creation) => {
            collectives::run(&empty_plan(comm, arguments)?).map(|()| creation.context(&comm.group))?
        }
        None => Proposals::gather(comm, 0, 0, arguments)?.context(0),
    };
    // Each side is described by its proposal, its size and its ranks.
    let theirs: Numbers = vec![Cell::new(0); 2 + world_size as usize].into();
    if leader == comm.world_rank() {
        let ranks = comm.group.ranks().iter().map(|rank| rank.0);
        let ours = [context.0, comm.group.len()].into_iter().chain(ranks).chain(std::iter::repeat(0));
        exchange(&ours.take(theirs.len()).map(|number| number as i32).collect::<Vec<_>>(), &theirs)?;
    }
    broadcast(comm, leader, &theirs)?;
    let ranks = theirs[2..].iter().take(theirs[1].get() as usize).map(|rank| Rank(rank.get() as u32));
    let remote = comm.group.derive(ranks.collect());
    let is_outside = |rank: &Rank| rank.0 < world_size && comm.group.place(*rank).is_none();
    ensure!(
        remote.len() > 0 && remote.ranks().iter().all(is_outside),
        ERR_COMM,
        "the two groups are not apart"
    );
    let child = comm.child(context.min(Comm(theirs[0].get() as u32)), comm.group.clone(), Some(remote));
    Settings { hints, ..Settings::default() }.publish(child, out).map(drop)
}

pub(crate) fn intercomm_create(
    local: CommId,
    local_leader: i32,
    bridge: CommId,
    remote_leader: i32,
    tag: i32,
    out: Out<CommId>,
) -> Result<()> {
    let comm = local.get()?;
    comm.require_intra()?;
    join_groups(&comm, local_leader, Hints::empty(), out, |ours, theirs| {
        let from = Items::new(Buffer::At(ours.as_ptr() as usize), 2 + comm.group.len() as usize, INT);
        let into = Items::new(Buffer::At(theirs.as_ptr() as usize), theirs.len(), INT);
        let leader = Peer::Rank(remote_leader);
        let send = Send::new(Mode::Standard, from, leader, tag, bridge)?;
        let receive = Receive::new(into, leader, TagPattern::Exactly(tag), bridge)?;
        send.exchange(&send.payload()?, &receive, &IgnoreStatus)
    })
}

pub(crate) fn intercomm_merge(comm: CommId, high: bool, out: Out<CommId>) -> Result<()> {
    let (comm, out) = (comm.get()?, out.check()?);
    comm.require_inter()?;
    let arguments = arguments::common(|| [arguments::among(&comm.group, arguments::value("`high`", high))]);
    let proposals = Proposals::gather(&comm, 0, high.into(), arguments)?;
    let group = comm.group.derive(proposals.sorted(&comm.members, 0));
    out.set(comm.child(proposals.context(0), group, None).publish()?.handle.get())
}

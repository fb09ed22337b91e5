//! Making communicators.
//!
//! A context needs no negotiation. Each rank has numbers that are its own, and proposes a fresh one in every
//! call; a new communicator takes the least of its members' proposals. So calls may overlap in any way.

use super::collectives;
use super::point_to_point::{Items, Receive, Send};
use crate::buffer::Typed;
use crate::datatype::BasicType;
use crate::error::Result;
use crate::interface::*;
use crate::library::LIBRARY;
use crate::objects::{Communicator, Group, Topology};
use crate::plan::{Blocks, Plan, Spec};
use rendez_model::{CollectiveKind, Comm, Mode, Rank};
use std::cell::Cell;
use std::rc::Rc;

/// Integers that a collective fills.
type Numbers = Rc<[Cell<i32>]>;

const INT: TypeId = BasicType::MPI_INT.id();

/// How a rank that joins no communicator sends its colour. Real colours are not negative.
const NO_COLOUR: i32 = -1;

fn block_of(numbers: &[Cell<i32>]) -> Result<Typed> {
    Typed::new(Buffer::At(numbers.as_ptr() as usize), numbers.len(), INT)
}

/// Gives every member of an intracommunicator the numbers of its `root`.
fn broadcast(comm: &Communicator, root: Rank, numbers: &Numbers) -> Result<()> {
    let mut spec = Spec { root: Some(root), ..Spec::new(LIBRARY.call(), comm, CollectiveKind::Bcast) };
    if root == comm.world_rank() { &mut spec.inputs } else { &mut spec.outputs }.push(block_of(numbers)?);
    collectives::run(&Plan::new(spec)?)
}

/// Every member's proposal, colour and key.
struct Proposals {
    members: Rc<Group>,
    numbers: Numbers,
}

impl Proposals {
    fn own(comm: &Communicator, colour: i32, key: i32) -> Result<Proposals> {
        let (earlier, ranks) = (LIBRARY.proposals.get(), CommId::WORLD.get()?.group.len());
        // The world and self have the first two contexts.
        let context = 2 + u64::from(earlier) * u64::from(ranks) + u64::from(comm.world_rank().0);
        ensure!(
            context < Comm::STORED_COLLECTIVES.0.into(),
            ERR_OTHER,
            "a rank among {ranks} can make only {earlier} communicators"
        );
        LIBRARY.proposals.set(earlier + 1);
        let numbers: Numbers = vec![Cell::new(0); 3 * comm.members.len() as usize].into();
        let proposals = Proposals { members: comm.members.clone(), numbers };
        proposals
            .row(comm.world_rank())
            .iter()
            .zip([context as i32, colour, key])
            .for_each(|(cell, value)| cell.set(value));
        Ok(proposals)
    }

    fn gather(comm: &Communicator, colour: i32, key: i32) -> Result<Proposals> {
        let proposals = Proposals::own(comm, colour, key)?;
        collectives::run(&proposals.plan(comm)?).map(|()| proposals)
    }

    /// The collective that fills in the rows of the other members, in both groups of an intercommunicator.
    fn plan(&self, comm: &Communicator) -> Result<Rc<Plan>> {
        Plan::new(Spec {
            peers: 0..comm.members.len(),
            inputs: [block_of(self.row(comm.world_rank()))?].into(),
            outputs: self.numbers.chunks(3).map(block_of).collect::<Result<Blocks>>()?,
            in_place: true,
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
pub(super) fn split_with_topology(
    comm: &Communicator,
    colour: Option<i32>,
    key: i32,
    topology: Option<Rc<Topology>>,
    out: Out<CommId>,
) -> Result<()> {
    let colour = colour.unwrap_or(NO_COLOUR);
    let (out, proposals) = (out.check()?, Proposals::gather(comm, colour, key)?);
    let side = |group| Group::new(proposals.sorted(group, colour), comm.world_rank());
    let remote = comm.is_inter().then(|| side(&comm.peers));
    if colour == NO_COLOUR || remote.as_ref().is_some_and(|remote| remote.len() == 0) {
        return out.set(CommId::NULL);
    }
    let child = comm.child(proposals.context(colour), side(&comm.group), remote);
    out.set(Communicator { topology, ..child }.publish()?.handle.get())
}

/// Makes a duplicate at once, and the collective that gives it its context.
fn duplicate(handle: CommId, out: Out<CommId>) -> Result<Rc<Plan>> {
    let (comm, out) = (handle.get()?, out.check()?);
    let proposals = Proposals::own(&comm, 0, 0)?;
    let plan = proposals.plan(&comm)?;
    let child = comm.child(Comm::MAX, comm.group.clone(), comm.is_inter().then(|| comm.peers.clone()));
    out.set(CommId::NULL)?;
    let call = LIBRARY.call.get();
    comm.attributes.copy_to(Holder::Communicator(handle), &child.attributes)?;
    // The attributes' callbacks may have made calls of their own.
    LIBRARY.call.set(call);
    let child = Communicator { topology: comm.topology.clone(), ..child }.publish()?;
    out.set(child.handle.get())?;
    plan.then.set(Some(Box::new(move || child.context.set(proposals.context(0)))));
    Ok(plan)
}

pub(crate) fn dup(comm: CommId, out: Out<CommId>) -> Result<()> {
    collectives::run(&duplicate(comm, out)?)
}

pub(crate) fn idup(comm: CommId, out: Out<CommId>, request: Out<RequestId>) -> Result<()> {
    LIBRARY.requests.open(request, |request| collectives::start(request, comm.get()?, duplicate(comm, out)?))
}

fn subgroup(comm: &Communicator, group: GroupId) -> Result<Rc<Group>> {
    let group = group.get()?;
    let inside = group.ranks().iter().all(|&rank| comm.group.place(rank).is_some());
    ensure!(inside, ERR_GROUP, "the group has a process that the communicator lacks");
    Ok(group)
}

pub(crate) fn dup_with_info(comm: CommId, info: InfoId, out: Out<CommId>) -> Result<()> {
    super::info::check_hints(info).and_then(|()| dup(comm, out))
}

pub(crate) fn idup_with_info(
    comm: CommId,
    info: InfoId,
    out: Out<CommId>,
    request: Out<RequestId>,
) -> Result<()> {
    super::info::check_hints(info).and_then(|()| idup(comm, out, request))
}

pub(crate) fn split(comm: CommId, colour: Option<i32>, key: i32, out: Out<CommId>) -> Result<()> {
    if let Some(colour @ ..0) = colour {
        return Err(error!(ERR_ARG, "the colour {colour} is negative"));
    }
    split_with_topology(&*comm.get()?, colour, key, None, out)
}

pub(crate) fn split_type(
    comm: CommId,
    by: SplitType,
    key: i32,
    info: InfoId,
    out: Out<CommId>,
) -> Result<()> {
    super::info::check_hints(info)?;
    let comm = comm.get()?;
    let colour = match by {
        SplitType::SharedMemory => Some(with_backend!(|backend| backend.host(comm.world_rank())) as i32),
        SplitType::Undefined => None,
    };
    split_with_topology(&comm, colour, key, None, out)
}

pub(crate) fn create(comm: CommId, group: GroupId, out: Out<CommId>) -> Result<()> {
    let comm = comm.get()?;
    let group = subgroup(&comm, group)?;
    // Within one group, the ranks may give several that do not overlap.
    let colour = group.own.map(|_| if comm.is_inter() { 0 } else { group.ranks()[0].0 as i32 });
    split_with_topology(&comm, colour, group.own.unwrap_or(0) as i32, None, out)
}

pub(crate) fn create_group(comm: CommId, group: GroupId, tag: i32, out: Out<CommId>) -> Result<()> {
    let comm = comm.get()?;
    comm.require_intra()?;
    let (group, (_, tag)) = (subgroup(&comm, group)?, comm.destination(Peer::Null, tag)?);
    if group.own.is_none() {
        return out.set(CommId::NULL);
    }
    split_with_topology(&comm.subgroup(group, tag), Some(0), 0, None, out)
}

pub(crate) fn intercomm_create(
    local: CommId,
    local_leader: i32,
    bridge: CommId,
    remote_leader: i32,
    tag: i32,
    out: Out<CommId>,
) -> Result<()> {
    let (comm, out, world) = (local.get()?, out.check()?, CommId::WORLD.get()?);
    comm.require_intra()?;
    let leader = comm.group.at(local_leader)?;
    let context = Proposals::gather(&comm, 0, 0)?.context(0);
    // Each side is described by its proposal, its size and its ranks.
    let theirs: Numbers = vec![Cell::new(0); 2 + world.group.len() as usize].into();
    if leader == comm.world_rank() {
        let ranks = comm.group.ranks().iter().map(|rank| rank.0);
        let ours: Vec<u32> = [context.0, comm.group.len()].into_iter().chain(ranks).collect();
        let from = Items::new(Buffer::At(ours.as_ptr() as usize), ours.len(), INT);
        let into = Items::new(Buffer::At(theirs.as_ptr() as usize), theirs.len(), INT);
        let leader = Peer::Rank(remote_leader);
        let send = Send::new(Mode::Standard, from, leader, tag, bridge)?;
        send.exchange(
            &send.payload()?,
            &Receive::new(into, leader, TagPattern::Exactly(tag), bridge)?,
            &IgnoreStatus,
        )?;
    }
    broadcast(&comm, leader, &theirs)?;
    let ranks = theirs[2..].iter().take(theirs[1].get() as usize).map(|rank| Rank(rank.get() as u32));
    let remote = Group::new(ranks.collect(), comm.world_rank());
    let is_outside = |rank: &Rank| rank.0 < world.group.len() && comm.group.place(*rank).is_none();
    ensure!(
        remote.len() > 0 && remote.ranks().iter().all(is_outside),
        ERR_COMM,
        "the two groups are not apart"
    );
    let context = context.min(Comm(theirs[0].get() as u32));
    out.set(comm.child(context, comm.group.clone(), Some(remote)).publish()?.handle.get())
}

pub(crate) fn intercomm_merge(comm: CommId, high: bool, out: Out<CommId>) -> Result<()> {
    let (comm, out) = (comm.get()?, out.check()?);
    comm.require_inter()?;
    let proposals = Proposals::gather(&comm, 0, high.into())?;
    let group = Group::new(proposals.sorted(&comm.members, 0), comm.world_rank());
    out.set(comm.child(proposals.context(0), group, None).publish()?.handle.get())
}

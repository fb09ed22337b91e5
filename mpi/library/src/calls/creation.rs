//! Making communicators.
//!
//! A context needs no negotiation. Each rank has numbers that are its own, and proposes a fresh one in every
//! call; a new communicator takes the least of its members' proposals. So calls may overlap in any way.

use super::collectives;
use super::point_to_point::{Receive, Send};
use crate::abi::*;
use crate::buffer::Typed;
use crate::datatype::Basic;
use crate::error::Result;
use crate::library::LIBRARY;
use crate::objects::{Communicator, Group, Op, Reducer, Topology};
use crate::plan::{Plan, Route, SUBGROUP_TAGS, Spec};
use rendez_model::{Comm, Mode, Rank};
use rendez_protocols::schedule::Kind;
use std::cell::Cell;
use std::rc::Rc;

/// Integers that a collective fills.
type Numbers = Rc<[Cell<i32>]>;

fn integers() -> TypeId {
    TypeId(Basic::named("MPI_INT").handle)
}

/// The collective after which every member has each number that any of them set. The others must be zero.
fn pooling(comm: &Communicator, numbers: &Numbers) -> Result<Plan> {
    let typed = Typed::new(numbers.as_ptr() as usize, numbers.len() as i32, integers())?;
    Plan::new(Spec {
        route: Route::Standard(Kind::Allreduce, 0..comm.members.len()),
        reducer: Some(Reducer::new(Op::bitwise_or(), typed.datatype.clone())?),
        inputs: [typed.clone()].into(),
        outputs: [typed].into(),
        in_place: true,
        ..Spec::new(LIBRARY.call(), comm, Kind::Allreduce)
    })
}

fn pool(comm: &Communicator, numbers: &Numbers) -> Result<()> {
    let plan = pooling(comm, numbers)?;
    with_backend!(|backend| backend.collective(None, plan))
}

/// Every member's proposal, colour and key.
struct Census {
    members: Rc<Group>,
    numbers: Numbers,
}

impl Census {
    fn own(comm: &Communicator, colour: i32, key: i32) -> Result<Census> {
        let (earlier, ranks) = (LIBRARY.proposals.get(), COMM_WORLD.get()?.group.len());
        // The world and self have the first two pairs of contexts.
        let context = 2 * (2 + u64::from(earlier) * u64::from(ranks) + u64::from(comm.world_rank().0));
        ensure!(
            context < Comm::MAX.0.into(),
            ERR_OTHER,
            "a rank among {ranks} can make only {earlier} communicators"
        );
        LIBRARY.proposals.set(earlier + 1);
        let numbers: Numbers = vec![Cell::new(0); 3 * comm.members.len() as usize].into();
        let census = Census { members: comm.members.clone(), numbers };
        census
            .row(comm.world_rank())
            .iter()
            .zip([context as i32, colour, key])
            .for_each(|(cell, value)| cell.set(value));
        Ok(census)
    }

    fn take(comm: &Communicator, colour: i32, key: i32) -> Result<Census> {
        let census = Census::own(comm, colour, key)?;
        pool(comm, &census.numbers).map(|()| census)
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
        let proposals = self.numbers.chunks(3).filter(|row| row[1].get() == colour).map(|row| row[0].get());
        Comm(proposals.min().expect("this rank has the colour") as u32)
    }
}

/// Gives the program the communicator of those with this colour, if there is one.
pub(super) fn split(
    comm: &Communicator,
    (colour, key): (i32, i32),
    topology: Option<Rc<Topology>>,
    out: Out<CommId>,
) -> Result<()> {
    let (out, census) = (out.check()?, Census::take(comm, colour, key)?);
    let side = |group| Group::new(census.sorted(group, colour), comm.world_rank());
    let remote = comm.is_inter().then(|| side(&comm.peers));
    if colour == UNDEFINED || remote.as_ref().is_some_and(|remote| remote.len() == 0) {
        return out.set(COMM_NULL);
    }
    let child = comm.child(census.context(colour), side(&comm.group), remote);
    out.set(Communicator { topology, ..child }.publish()?.handle.get())
}

/// Makes a duplicate at once, and the collective that gives it its context.
fn duplicate(handle: CommId, out: Out<CommId>) -> Result<Plan> {
    let (comm, out) = (handle.get()?, out.check()?);
    let census = Census::own(&comm, 0, 0)?;
    let mut plan = pooling(&comm, &census.numbers)?;
    let child = comm.child(Comm::MAX, comm.group.clone(), comm.is_inter().then(|| comm.peers.clone()));
    out.set(COMM_NULL)?;
    comm.attributes.copy_to(handle.0, &child.attributes)?;
    LIBRARY.call.set(&"MPI_Comm_dup");
    let child = Communicator { topology: comm.topology.clone(), ..child }.publish()?;
    out.set(child.handle.get())?;
    plan.then = Some(Box::new(move || child.context.set(census.context(0))));
    Ok(plan)
}

fn dup(comm: CommId, out: Out<CommId>) -> Result<()> {
    let plan = duplicate(comm, out)?;
    with_backend!(|backend| backend.collective(None, plan))
}

fn idup(comm: CommId, out: Out<CommId>, request: Out<RequestId>) -> Result<()> {
    LIBRARY.requests.open(request, |request| collectives::start(request, comm.get()?, duplicate(comm, out)?))
}

fn subgroup(comm: &Communicator, group: GroupId) -> Result<Rc<Group>> {
    let group = group.get()?;
    let inside = group.ranks().iter().all(|&rank| comm.group.place(rank).is_some());
    ensure!(inside, ERR_GROUP, "the group has a process that the communicator lacks");
    Ok(group)
}

calls! {
    fn MPI_Comm_dup(comm: CommId, newcomm: Out<CommId>) {
        dup(comm, newcomm)
    }

    fn MPI_Comm_dup_with_info(comm: CommId, info: InfoId, newcomm: Out<CommId>) {
        super::info::hints(info).and_then(|()| dup(comm, newcomm))
    }

    fn MPI_Comm_idup(comm: CommId, newcomm: Out<CommId>, request: Out<RequestId>) {
        idup(comm, newcomm, request)
    }

    fn MPI_Comm_idup_with_info(comm: CommId, info: InfoId, newcomm: Out<CommId>, request: Out<RequestId>) {
        super::info::hints(info).and_then(|()| idup(comm, newcomm, request))
    }

    fn MPI_Comm_split(comm: CommId, color: i32, key: i32, newcomm: Out<CommId>) {
        ensure!(color >= 0 || color == UNDEFINED, ERR_ARG, "the colour {color} is negative");
        split(&*comm.get()?, (color, key), None, newcomm)
    }

    fn MPI_Comm_split_type(comm: CommId, split_type: i32, key: i32, info: InfoId, newcomm: Out<CommId>) {
        super::info::hints(info)?;
        let comm = comm.get()?;
        let colour = match split_type {
            COMM_TYPE_SHARED => with_backend!(|backend| backend.host(comm.world_rank())) as i32,
            UNDEFINED => UNDEFINED,
            _ => return Err(error!(ERR_ARG, "{split_type} is not MPI_COMM_TYPE_SHARED or MPI_UNDEFINED")),
        };
        split(&comm, (colour, key), None, newcomm)
    }

    fn MPI_Comm_create(comm: CommId, group: GroupId, newcomm: Out<CommId>) {
        let comm = comm.get()?;
        let group = subgroup(&comm, group)?;
        // Within one group, the ranks may give several that do not overlap.
        let colour = |_| if comm.is_inter() { 0 } else { group.ranks()[0].0 as i32 };
        split(&comm, (group.own.map_or(UNDEFINED, colour), group.own.unwrap_or(0) as i32), None, newcomm)
    }

    fn MPI_Comm_create_group(comm: CommId, group: GroupId, tag: i32, newcomm: Out<CommId>) {
        let comm = comm.get()?;
        comm.require_intra()?;
        let (group, (_, tag)) = (subgroup(&comm, group)?, comm.destination(PROC_NULL, tag)?);
        if group.own.is_none() {
            return newcomm.set(COMM_NULL);
        }
        let those = comm.child(comm.context.get(), group, None);
        those.collectives.set(SUBGROUP_TAGS | tag.0);
        split(&those, (0, 0), None, newcomm)
    }

    fn MPI_Intercomm_create(
        local_comm: CommId, local_leader: i32, peer_comm: CommId, remote_leader: i32, tag: i32,
        newintercomm: Out<CommId>,
    ) {
        let (comm, out, world) = (local_comm.get()?, newintercomm.check()?, COMM_WORLD.get()?);
        comm.require_intra()?;
        let leads = comm.group.at(local_leader)? == comm.world_rank();
        let context = Census::take(&comm, 0, 0)?.context(0);
        // Each side is told by its proposal, its size and its ranks.
        let theirs: Numbers = vec![Cell::new(0); 2 + world.group.len() as usize].into();
        if leads {
            peer_comm.get()?.peers.at(remote_leader)?;
            let ranks = comm.group.ranks().iter().map(|rank| rank.0);
            let ours: Vec<u32> = [context.0, comm.group.len()].into_iter().chain(ranks).collect();
            let [from, into] = [(ours.as_ptr() as usize, ours.len()), (theirs.as_ptr() as usize, theirs.len())]
                .map(|(address, len)| (address, len as i32, integers()));
            let send = Send::new(Mode::Standard, from, remote_leader, tag, peer_comm)?;
            send.exchange(&send.payload()?, &Receive::new(into, remote_leader, tag, peer_comm)?, StatusOut::IGNORE)?;
        }
        pool(&comm, &theirs)?;
        let ranks = theirs[2..].iter().take(theirs[1].get() as usize).map(|rank| Rank(rank.get() as u32));
        let remote = Group::new(ranks.collect(), comm.world_rank());
        let stranger = |rank: &Rank| rank.0 < world.group.len() && comm.group.place(*rank).is_none();
        ensure!(remote.len() > 0 && remote.ranks().iter().all(stranger), ERR_COMM, "the two groups are not apart");
        let context = context.min(Comm(theirs[0].get() as u32));
        out.set(comm.child(context, comm.group.clone(), Some(remote)).publish()?.handle.get())
    }

    fn MPI_Intercomm_merge(intercomm: CommId, high: i32, newintracomm: Out<CommId>) {
        let (comm, out) = (intercomm.get()?, newintracomm.check()?);
        comm.require_inter()?;
        let census = Census::take(&comm, 0, (high != 0).into())?;
        let group = Group::new(census.sorted(&comm.members, 0), comm.world_rank());
        out.set(comm.child(census.context(0), group, None).publish()?.handle.get())
    }
}

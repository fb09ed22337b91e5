//! Communicators, and the checks of the ranks and tags that are given with one.

use super::contexts::{self, Creation, Creations};
use super::{Attributes, Group, Handler, Topology};
use crate::error::Result;
use crate::freedoms;
use crate::interface::{CommId, Handle, HandlerId, Peer, Status, TagPattern};
use crate::library::LIBRARY;
use rendez_model::{Collective, Comm, Envelope, Pattern, Rank, Source, Tag};
use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;

/// Series of collectives from this one on belong to the calls that make a communicator among a group alone, and those from
/// 1 up to it to persistent collectives.
const SUBGROUP_SERIES: u32 = Collective::SERIES_END / 2;

bitflags::bitflags! {
    /// What the program has asserted about its use of a communicator.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(crate) struct Hints: u8 {
        const NO_ANY_SOURCE = 1;
        const NO_ANY_TAG = 2;
        const ALLOW_OVERTAKING = 4;
    }
}

impl Hints {
    /// Each with its key in an info object.
    pub const KEYS: [(&str, Hints); 3] = [
        ("mpi_assert_no_any_source", Hints::NO_ANY_SOURCE),
        ("mpi_assert_no_any_tag", Hints::NO_ANY_TAG),
        ("mpi_assert_allow_overtaking", Hints::ALLOW_OVERTAKING),
    ];
}

pub(crate) struct Communicator {
    /// Its number in the engine.
    pub context: Cell<Comm>,
    pub group: Rc<Group>,
    /// Those whom its ranks name: the remote group of an intercommunicator, and otherwise its own.
    pub peers: Rc<Group>,
    /// Those who take part in its collectives: both groups of an intercommunicator, in one order for all.
    pub members: Rc<Group>,
    /// The [series](Collective::series) of its collectives.
    pub series: u32,
    /// How many persistent collectives have been made on it.
    pub persistent_collectives: Cell<u32>,
    /// Whether the engine has been told its peers, which only a wildcard needs.
    pub is_defined: Cell<bool>,
    pub creations: Creations,
    pub hints: Cell<Hints>,
    pub topology: Option<Rc<Topology>>,
    pub handler: RefCell<Rc<Handler>>,
    pub handle: Cell<CommId>,
    pub name: RefCell<Vec<u8>>,
    pub attributes: Attributes,
}

impl Communicator {
    pub fn new(context: Comm, group: Rc<Group>, remote: Option<Rc<Group>>, handler: Rc<Handler>) -> Self {
        let members = remote.as_ref().map_or(group.clone(), |remote| {
            let mut sides = [group.ranks(), remote.ranks()];
            sides.sort();
            Group::new(sides.concat(), group.ranks()[group.own.expect("a rank is in its own group") as usize])
        });
        Communicator {
            context: Cell::new(context),
            peers: remote.unwrap_or(group.clone()),
            group,
            members,
            series: 0,
            persistent_collectives: Cell::new(0),
            is_defined: Cell::new(context == Comm(0)),
            creations: Creations::default(),
            hints: Cell::default(),
            topology: None,
            handler: RefCell::new(handler),
            handle: Cell::new(CommId::NULL),
            name: RefCell::default(),
            attributes: Attributes::default(),
        }
    }

    /// One of this process alone, in the context of `MPI_COMM_SELF`.
    pub fn alone() -> Result<Communicator> {
        let rank = crate::library::world().world_rank;
        Ok(Communicator::new(
            contexts::SELF,
            Group::new(vec![rank], rank),
            None,
            HandlerId::ERRORS_ARE_FATAL.get()?,
        ))
    }

    /// A communicator that inherits this one's error handler.
    pub fn child(&self, context: Comm, group: Rc<Group>, remote: Option<Rc<Group>>) -> Communicator {
        Communicator::new(context, group, remote, self.handler.borrow().clone())
    }

    /// Gives it to the program.
    pub fn publish(self) -> Result<Rc<Communicator>> {
        contexts::check_unused(self.context.get())?;
        let comm = Rc::new(self);
        comm.handle.set(LIBRARY.comms.insert(comm.clone())?);
        if let Some(session) = comm.group.session() {
            session.connect(&comm);
        }
        Ok(comm)
    }

    #[inline]
    pub fn rank(&self) -> u32 {
        self.group.own.expect("a rank is in its own group")
    }

    /// This process's rank in the world.
    pub fn world_rank(&self) -> Rank {
        self.group.ranks()[self.rank() as usize]
    }

    /// A series for one more persistent collective, which may be started in any order with the others.
    pub fn next_persistent_series(&self) -> u32 {
        let earlier = self.persistent_collectives.get();
        self.persistent_collectives.set((earlier + 1) % (SUBGROUP_SERIES - 1));
        1 + earlier
    }

    /// Counts a call that makes communicators from this one. `None` in a real run.
    pub fn next_creation(&self) -> Option<Creation> {
        self.creations.next(self.context.get())
    }

    /// A stand-in for the members of `group`, whose collectives are told apart from this one's by a tag.
    pub fn subgroup(&self, group: Rc<Group>, tag: Tag) -> Communicator {
        let series = SUBGROUP_SERIES + tag.0 % SUBGROUP_SERIES;
        let creations = self.creations.of_subgroup(self.context.get(), &group, &tag.0);
        Communicator { series, creations, ..self.child(self.context.get(), group, None) }
    }

    /// A stand-in for the members of a group that have no communicator. Their collectives are told apart by a string.
    /// They use the context of `MPI_COMM_SELF`, in which no others have more than one member.
    pub fn of_group(group: Rc<Group>, tag: &[u8], handler: Rc<Handler>) -> Communicator {
        let series = SUBGROUP_SERIES + (crate::arguments::digest(tag) % u64::from(SUBGROUP_SERIES)) as u32;
        let creations = LIBRARY.creations.of_subgroup(contexts::SELF, &group, &tag);
        Communicator { series, creations, ..Communicator::new(contexts::SELF, group, None, handler) }
    }

    #[inline]
    pub fn is_inter(&self) -> bool {
        !Rc::ptr_eq(&self.group, &self.peers)
    }

    pub fn require_intra(&self) -> Result<()> {
        ensure!(!self.is_inter(), ERR_COMM, "it does not take an intercommunicator");
        Ok(())
    }

    pub fn require_inter(&self) -> Result<()> {
        ensure!(self.is_inter(), ERR_COMM, "it takes only an intercommunicator");
        Ok(())
    }

    /// The places of the peers among the members.
    #[inline]
    pub fn peer_places(&self) -> Range<u32> {
        let start = if self.members.ranks()[0] == self.peers.ranks()[0] { 0 } else { self.group.len() };
        start..start + self.peers.len()
    }

    #[inline(always)]
    pub fn destination(&self, peer: Peer, tag: i32) -> Result<(Option<Rank>, Tag)> {
        let to = match peer {
            Peer::Rank(rank) => Some(self.peers.at(rank)?),
            Peer::Null => None,
            Peer::Any => return Err(error!(ERR_RANK, "MPI_ANY_SOURCE is no destination")),
        };
        Ok((to, checked_tag(tag)?))
    }

    #[inline(always)]
    pub fn pattern(&self, peer: Peer, tag: TagPattern) -> Result<Pattern> {
        let from = match peer {
            Peer::Rank(rank) => Source::Rank(self.peers.at(rank)?),
            Peer::Null => Source::Null,
            Peer::Any => Source::Any,
        };
        let tag = if let TagPattern::Exactly(tag) = tag { Some(checked_tag(tag)?) } else { None };
        Ok(Pattern { from, comm: self.context.get(), tag })
    }

    /// The status of a message that meets `room` bytes. No message stands for one from `MPI_PROC_NULL`.
    #[inline(always)]
    pub fn status(&self, message: Option<&Envelope>, room: u64) -> Status {
        let Some(message) = message else { return Status { source: Peer::Null, ..Status::EMPTY } };
        // Others than its peers send only if the members disagreed on its group, which the checker goes on past.
        let source = self.peers.place(message.source).unwrap_or(self.peers.len());
        Status {
            source: Peer::Rank(source as i32),
            tag: TagPattern::Exactly(message.tag.0 as i32),
            bytes: message.size.min(room),
            cancelled: false,
        }
    }
}

#[inline(always)]
fn checked_tag(tag: i32) -> Result<Tag> {
    if tag as u32 > freedoms::PORTABLE_TAG_MAX {
        ensure!(tag >= 0, ERR_TAG, "the tag {tag} is negative");
        if freedoms::are_explored() {
            freedoms::check_large_tag(tag as u32);
        } else {
            let bound = freedoms::tag_bound();
            ensure!(tag as u32 <= bound, ERR_TAG, "the tag {tag} is above MPI_TAG_UB, which is {bound}");
        }
    }
    Ok(Tag(tag as u32))
}

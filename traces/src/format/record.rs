//! What a trace says happened.

use super::Trace;
use rendez_model::{
    Call, Collective, CollectiveKind, Comm, Envelope, Event, InputError, LinkActivity, LinkStep,
    MESSAGE_BYTES_MAX, Operation, Pattern, Quorum, Rank, Reduction, Reply, Request, Site, Source, Tag,
};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// One thing that happened at a rank.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Record<'a> {
    /// A call, its reply, or what the engine did in between.
    Event(Event<'a>),
    /// The engine is about to handle a packet.
    Packet(Packet),
    /// A real program called a collective. [`Event::Returned`] follows.
    #[serde(rename = "Gathering")]
    Collective(Box<RecordedCollective>, Site),
    /// A real program made a call that the model cannot express. [`Event::Returned`] follows.
    Unmodelled(Site),
    /// The rank was last seen alive now, and its log is whole up to here.
    Gone,
    /// The rank's end of a lossy link takes a step.
    Link(Box<LinkActivity>),
}

/// A record and its time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Nanoseconds from the job's start.
    pub at_ns: u64,
    /// What happened.
    pub record: Record<'static>,
}

/// A packet of the engine's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Packet {
    /// The sender.
    pub from: Rank,
    /// Its header's kind.
    pub kind: PacketKind,
    /// The payload's length.
    pub len: u64,
    /// How long ago it was sent.
    pub age_ns: u64,
}

/// The kinds of [`Packet`], under ob1's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
#[allow(missing_docs)]
pub enum PacketKind {
    Match,
    Rndv,
    Rget,
    Ack,
    Frag,
    Put,
    Fin,
    /// Credits, cancels and whatever else carries no part of a message.
    Control,
    /// A packet of a user's protocol, by its name.
    Own(PacketName),
}

/// The name of a kind of packet. A longer one is cut short.
type PacketName = arrayvec::ArrayString<24>;

impl PacketKind {
    /// The kind that the built-in protocols call so.
    pub fn named(name: &str) -> PacketKind {
        use PacketKind::*;
        let kinds = [Match, Rndv, Rget, Ack, Frag, Put, Fin];
        kinds.into_iter().find(|kind| kind.as_str() == name).unwrap_or(Control)
    }

    /// The kind that a user's protocol calls so.
    pub fn own(name: &str) -> PacketKind {
        let fits = &name[..name.floor_char_boundary(PacketName::new().capacity())];
        PacketKind::Own(PacketName::from(fits).expect("the name was cut to fit"))
    }

    /// Its name.
    pub fn as_str(&self) -> &str {
        match self {
            PacketKind::Match => "MATCH",
            PacketKind::Rndv => "RNDV",
            PacketKind::Rget => "RGET",
            PacketKind::Ack => "ACK",
            PacketKind::Frag => "FRAG",
            PacketKind::Put => "PUT",
            PacketKind::Fin => "FIN",
            PacketKind::Control => "CONTROL",
            PacketKind::Own(name) => name,
        }
    }
}

/// One rank's call of any of MPI's collectives, on any communicator.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecordedCollective {
    /// Which kind. An exclusive scan is recorded as a scan, and a reduce-scatter as an alltoall.
    pub shape: CollectiveKind,
    /// The communicator; [`Trace::members`](crate::Trace::members) says who is in it.
    pub comm: Comm,
    /// The root's place among the members, or 0.
    pub root: u32,
    /// The bytes that this rank sends to each member, or one size for them all.
    pub sizes: Vec<u64>,
    /// The request, if the call does not block.
    pub request: Option<Request>,
}

impl RecordedCollective {
    /// The bytes that its rank sends to the member at a place.
    pub(crate) fn size_for(&self, place: u32) -> u64 {
        self.sizes.get(place as usize).or(self.sizes.first()).copied().unwrap_or(0)
    }

    /// The collective that `rank` of a trace calls, but for its blocks. A recording does not have the operation.
    pub(crate) fn without_blocks(&self, trace: &Trace, rank: Rank) -> Result<Collective, InputError> {
        let (kind, members) = (self.shape, trace.group(self.comm));
        if members.place_of(rank).is_none() || self.root >= members.len() {
            let (name, how) = (trace.name(), "a collective's caller or root is not in its communicator");
            return Err(InputError::new(format!("{name} is damaged in a record of rank {rank}: {how}")));
        }
        let (root, op) = (
            kind.has_root().then_some(self.root),
            kind.reduces().then_some(Reduction::Other { commutes: true }),
        );
        Ok(Collective { root, op, ..Collective::new(kind, self.comm, members.clone()) })
    }
}

/// One step of a simulated run, with all that was open in it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// The rank that moves.
    pub rank: Rank,
    /// What it does.
    pub kind: StepKind,
    /// The answers to the choices that come up, in order.
    pub choices: SmallVec<[u32; 2]>,
}

/// The kinds of [`Step`]. Where a number follows a peer, it is a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StepKind {
    /// The call returns, and the program makes the next.
    Advance,
    /// The engine tries again what a link refused.
    Retry,
    /// The engine makes a match, or buffers a send, that it had put off.
    Deferred,
    /// The engine handles a packet, which overtakes so many others.
    Packet(Rank, u8, u32),
    /// The engine learns that a send, a get or a put is over.
    Finished(Rank, u8),
    /// The link serves a get or a put.
    Serve(Rank, u8),
    /// The link matches a packet by itself.
    Offload(Rank, u8),
    /// The rank leaves the collective under this request, which a search takes in one step.
    Collective(Request),
    /// The rank's end of its lossy link with this peer takes a step.
    Link(Rank, LinkStep),
}

impl<'a> Record<'a> {
    /// The record of an event, borrowing its lists.
    #[inline]
    pub fn of(event: &'a Event<'_>) -> Record<'a> {
        Record::Event(match event {
            Event::Called(call, site) => Event::Called(call.borrowed(), *site),
            Event::Returned(reply) => Event::Returned(reply.borrowed()),
            other => other.clone(),
        })
    }

    /// Whether it is a call that picks among senders or requests.
    #[inline]
    pub(super) fn picks_sender_or_request(&self) -> bool {
        let Record::Event(Event::Called(call, _)) = self else { return false };
        match call {
            Call::Start(Operation::Recv(recv))
            | Call::Block(Operation::Recv(recv))
            | Call::SendRecv(_, recv) => recv.pattern.from == Source::Any,
            Call::Probe(probe) => probe.pattern.from == Source::Any,
            Call::Wait { quorum, .. } => *quorum != Quorum::All,
            _ => false,
        }
    }

    /// Whether every number in it is possible in a job of so many ranks, at a rank with so many requests.
    #[inline]
    pub(super) fn is_possible(&self, ranks: u32, requests: u32) -> bool {
        let rank = |rank: Rank| rank.0 < ranks;
        let request = |request: Request| request.0 < requests;
        let size = |size: u64| size <= MESSAGE_BYTES_MAX;
        let label = |comm: Comm, tag: Tag| comm <= Comm::MAX && tag <= Tag::MAX;
        let message = |sent: &Envelope| rank(sent.source) && size(sent.size) && label(sent.comm, sent.tag);
        let pattern = |Pattern { from, comm, tag }| {
            !matches!(from, Source::Rank(from) if !rank(from)) && label(comm, tag.unwrap_or_default())
        };
        let operation = |operation: &Operation| {
            request(operation.request())
                && match *operation {
                    Operation::Send(ref send) => {
                        send.to.is_none_or(rank) && size(send.size) && label(send.comm, send.tag)
                    }
                    Operation::Recv(ref recv) => pattern(recv.pattern) && size(recv.room),
                    Operation::RecvClaimed { room, .. } => size(room),
                    Operation::Detach(_) => true,
                }
        };
        match self {
            Record::Event(Event::Called(Call::Probe(probe), _)) => {
                pattern(probe.pattern) && probe.claim.is_none_or(request)
            }
            Record::Event(Event::Called(Call::Wait { requests, .. }, _)) => requests
                .iter()
                .all(|&listed| listed == Request::NULL || listed == Request::COMPLETE || request(listed)),
            Record::Event(Event::Called(Call::Cancel(listed), _)) => request(*listed),
            Record::Event(Event::Called(Call::Choose(count), _)) => *count > 0,
            Record::Event(Event::Called(Call::Start(only) | Call::Block(only), _)) => operation(only),
            Record::Event(Event::Called(Call::Collective(call), _)) => {
                request(call.request)
                    && call.collective.members.is_within(ranks)
                    && call.collective.is_well_formed()
            }
            Record::Event(Event::Called(Call::Communicator { comm, members }, _)) => {
                *comm <= Comm::MAX && members.iter().all(|members| members.is_within(ranks))
            }
            Record::Event(Event::Called(call, _)) => call.operations().all(|each| operation(&each)),
            Record::Event(Event::Arrived(sent) | Event::Revoked(sent, _) | Event::Matched(_, sent)) => {
                message(sent)
            }
            Record::Event(Event::Returned(Reply::Found(found))) => found.iter().all(message),
            Record::Event(Event::Returned(Reply::Done(done))) => done.iter().all(|done| {
                (request(done.request) || done.request == Request::COMPLETE)
                    && done.status.message.iter().all(message)
            }),
            Record::Packet(packet) => rank(packet.from) && size(packet.len),
            Record::Link(activity) => rank(activity.peer),
            Record::Collective(call, _) => {
                call.comm <= Comm::MAX
                    && call.shape as u8 <= CollectiveKind::Scan as u8
                    && call.sizes.iter().copied().all(size)
                    && call.request.is_none_or(request)
            }
            _ => true,
        }
    }
}

//! What the protocols do in a run, as data: why a send takes its protocol, what holds packets back, and the
//! transcript of a run's steps.

use super::Note;
use crate::{Envelope, Pattern, Rank, Variable};
use serde::{Deserialize, Serialize};

/// The end of a run, step by step.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transcript {
    /// How many steps came before the first of `steps`.
    pub omitted: usize,
    /// What happens in each step. All the notes of one step are about one rank.
    pub steps: Vec<Vec<Note>>,
    /// How many of the last steps repeat for ever.
    pub repeating: usize,
    /// What the ranks hold after the last step.
    pub end: Vec<Note>,
}

/// How a message starts, and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SendProtocol {
    /// The receiver.
    pub to: Rank,
    /// The message's length.
    pub size: u64,
    /// The protocol, with its reason.
    pub taken: ProtocolTaken,
}

/// The protocol that a send took, with its reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ProtocolTaken {
    /// Eager, as the link allows for up to `size_max` bytes.
    Eager {
        /// The longest eager payload.
        size_max: u64,
        /// Whether the send waits until its receiver has handled the packet.
        is_acknowledged: bool,
    },
    /// Eager, although this is in the way. A user's transfer protocol may do that, and so may a buffered send.
    EagerDespite(EagerObstacle),
    /// Rendezvous, because this is in the way.
    Rendezvous(EagerObstacle),
    /// Rendezvous with nothing in the way, as the transfer protocol of this name decided.
    RendezvousByChoice(String),
    /// The transfer protocol of this name did not say.
    Own(String),
}

/// What keeps a message from going eagerly.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EagerObstacle {
    /// The send must not complete before its receive starts: it is synchronous, or the library does not buffer it.
    NeedsReceive,
    /// The profile leaves open whether the send is buffered.
    BufferingOpen,
    /// The link carries at most so many bytes eagerly; `None` if it sends nothing eagerly.
    TooLong(Option<u64>),
    /// Flow control, in this state, has no credit for it.
    NoCredit(LayerState),
}

/// One layer's state for one peer, in the layer's own words.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LayerState {
    /// The peer.
    pub peer: Rank,
    /// The layer, with the protocol's name if it is a user's.
    pub layer: String,
    /// The state.
    pub text: String,
}

/// Packets, gets and puts that wait to leave for one peer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HeldBack {
    /// The peer.
    pub to: Rank,
    /// How many there are.
    pub count: usize,
    /// What they wait for.
    pub by: Hindrance,
}

/// Why packets cannot leave.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hindrance {
    /// Flow control, in this state, lets none go.
    FlowControl(LayerState),
    /// The link refused one. It has so many slots for this peer; 0 if that number is not known to be the cause.
    FullLink(u32),
}

/// A packet, in the words of the layer that sends it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PacketText {
    /// Its name.
    pub name: String,
    /// Its fields.
    pub fields: String,
    /// The length of its payload.
    pub payload: u64,
    /// What flow control added to it, or 0.
    pub piggyback: u64,
    /// Its lane.
    pub lane: u8,
}

/// A get or a put of so many bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RemoteAccess {
    /// It reads the peer's memory.
    Get(u64),
    /// It writes the peer's memory.
    Put(u64),
}

/// One line of a [`Transcript`]. "The call" is the one at the note's site.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)] // The comment on each variant explains its fields.
pub enum Activity {
    /// The program makes the call.
    Calls,
    /// The program ends.
    Finishes,
    /// The call returns, with these messages.
    Returns(Vec<Envelope>),
    /// The program's variables have these values.
    Variables(Vec<Variable>),
    /// The engine gives the link a `packet` for the rank `to`, which has `accepted` it or is full.
    Sends { to: Rank, packet: PacketText, accepted: bool },
    /// The engine handles a `packet` `from` a rank.
    Handles { from: Rank, packet: PacketText },
    /// The engine starts an `access` to the memory of a `peer`.
    Accesses { peer: Rank, access: RemoteAccess },
    /// The link carries out an `access` by a `peer`.
    Serves { peer: Rank, access: RemoteAccess },
    /// The link has finished an operation for this peer.
    LinkFinishes(Rank),
    /// The link compares a packet from this rank with the receives that it was offered.
    LinkExamines(Rank),
    /// The engine offers the link what it refused before.
    Retries,
    /// The rank leaves a collective that is taken in one step.
    EndsCollective,
    /// A message arrives, and is not matched at once.
    Queues(Envelope),
    /// A message that had arrived is dropped, as its sender asked.
    Drops(Envelope),
    /// The call's receive takes a message.
    Matches(Envelope),
    /// The call's operation completes.
    Completes,
    /// The engine takes a step of the protocols, which this sentence describes.
    Step(String),
    /// The engine's queues have these names and lengths. Those that are empty are left out.
    QueueLengths(Vec<(String, usize)>),
    /// A layer is in this state.
    Layer(LayerState),
    /// These messages wait for receives, oldest first.
    Unexpected(Vec<Envelope>),
    /// These receives wait for messages, oldest first.
    Posted(Vec<Pattern>),
    /// The receives of messages from these ranks are complete, and the program has not been given them.
    Uncollected(Vec<Rank>),
    /// These `packets` have left, and the rank that they go `to` has not handled them.
    InFlight { to: Rank, packets: Vec<PacketText> },
}

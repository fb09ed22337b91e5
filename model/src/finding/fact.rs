//! What a note can say about a rank.

// The comment on each variant explains its fields.
#![allow(missing_docs)]

use super::{Activity, CollectiveForm, HeldBack, SendProtocol, Wait};
use crate::{Chosen, Envelope, LinkEvent, Pattern, Rank, Tag};
use serde::{Deserialize, Serialize};

/// A rank's part in a violation, or in the run that leads to it. "This call" is the one at the note's site.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fact {
    /// It made the call that is at fault.
    MadeCall,
    /// It called this collective.
    Called(CollectiveForm),
    /// Its program stops at this place.
    StopsHere,
    /// It started the operation that is at fault.
    StartedOperation,
    /// It started the operation whose request was then reused.
    StartedEarlierOperation,
    /// It started the send that is at fault.
    StartedSend,
    /// It started an operation and never waited for it.
    NeverWaited,
    /// It claimed a message with a matched probe, and never received it.
    NeverReceivedClaim,
    /// It sent a `message`; `which` tells it from the others in the violation.
    Sent { message: Envelope, which: WhichMessage },
    /// It sent a message that is still waiting, and whose envelope is not known.
    SentWaitingMessage,
    /// It sent this message in ready mode.
    SentReady(Envelope),
    /// It had no receive posted that accepts a ready send.
    NoReceivePosted,
    /// Earlier messages will take all of its receives that accept a ready send.
    ReceivesAllTaken,
    /// It posted the receive that is at fault.
    PostedReceive,
    /// It posted a receive with room for so many bytes.
    PostedRoom(u64),
    /// It posted an earlier receive, which is still pending.
    PostedEarlierReceive,
    /// Its receive or probe asked for such a message.
    AskedFor(Pattern),
    /// It was given a message of this sender, while another waited.
    ServedInstead(Rank),
    /// Its message waits for ever at this `receiver`.
    Starves { receiver: Rank },
    /// It handles packets of this `peer` for ever.
    HandlesTraffic { peer: Rank },
    /// It makes this call again and again, and never finishes.
    LoopsForEver,
    /// It uses the file after this call; `writes` if it changes the file.
    UsesFileAfter { writes: bool },
    /// Its receives match the sources `here` in this run, and those `elsewhere` in another.
    SourcesDiffer { here: Vec<Rank>, elsewhere: Vec<Rank> },
    /// Its receive with this `index`, from 0, matches one source `here` and another `elsewhere`, or nothing.
    ReceiveDiffers { index: usize, here: Option<Rank>, elsewhere: Option<Rank> },
    /// It is in this `wait` for ever, and the ranks that are `alike` wait in the same way at the same place.
    Waits { wait: Box<Wait>, alike: Vec<Rank> },
    /// It was stopped from outside, and might have gone on.
    CutOff(CutOff),
    /// The run took this `decision` so many `times` in a row, after so many `omitted` ones that are not listed.
    Decided { decision: Decision, times: usize, omitted: usize },
    /// It does this, or holds it, in a [`Transcript`](super::Transcript).
    Does(Box<Activity>),
    /// It does not get the result that it got in the trace whose calls it makes.
    Departs(Departure),
    /// It read a pending operation's buffer, or `writes` to it.
    AccessedBuffer { writes: bool },
    /// It freed a pending operation's buffer.
    FreedBuffer,
    /// It had left the function whose local variable is a pending operation's buffer.
    LeftFrame,
    /// It completed the operation that is at fault.
    CompletedOperation,
    /// It uses the file before this call, its first; `writes` if it changes the file.
    UsesFileBefore { writes: bool },
    /// It reads the file in this call, or `writes` it.
    AccessesFile { writes: bool },
    /// This call, or what the rank prints before it, changes with the bytes that are in a pending receive's buffer.
    DependsOnBuffer,
    /// A note that was read from a trace, which keeps only its rendered text.
    Stored(String),
}

/// The part that a message has in a violation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WhichMessage {
    /// It is the only one concerned.
    Only,
    /// This `receiver` never received it.
    Unreceived { receiver: Rank },
    /// It was overtaken.
    Earlier,
    /// It overtook another.
    Later,
    /// Its bytes should have been in the buffer.
    Expected,
    /// Its bytes were in the buffer instead.
    Delivered,
    /// It was passed over.
    Bypassed,
}

/// What a rank was doing when its job was stopped from outside.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CutOff {
    /// It was in a wait that another rank might have ended.
    Waiting(Box<Wait>),
    /// It was in a loop of tests or probes.
    Polling,
    /// It was in this call, and lacked nothing that is known.
    InCall,
    /// It had returned from this call.
    AfterCall,
    /// It had made no call.
    BeforeAnyCall,
}

/// Something that MPI, the link or the program leaves open, as one run settled it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Decision {
    /// A standard send was buffered.
    SendBuffered,
    /// A standard send was not buffered.
    SendNotBuffered,
    /// A detach returned before its buffered sends had been received.
    DetachedEarly,
    /// The rank left a collective without waiting for the other members.
    CollectiveLeftEarly,
    /// A collective waits for every member.
    CollectiveSynchronises,
    /// A wildcard receive matched this sender's message.
    WildcardMatched(Rank),
    /// A wildcard probe found this sender's message.
    ProbeFound(Rank),
    /// A probe found nothing.
    ProbeMissed,
    /// A test found nothing complete.
    TestMissed,
    /// A wait for any or some requests was given these.
    Given(Vec<GivenRequest>),
    /// A wait or a test left out these complete requests. With none, a probe overlooked a message.
    Overlooked(Vec<GivenRequest>),
    /// An operation was cancelled.
    Cancelled,
    /// A cancel had no effect.
    CancelIgnored,
    /// The link refused a packet for now.
    LinkFull,
    /// The link kept a buffer until later.
    BufferKept,
    /// Something happened at the rank's end of its lossy link with this peer.
    Link { peer: Rank, event: LinkEvent },
    /// The timer that one of the engine's layers keeps for this peer ran out.
    TimerFired { peer: Rank, layer: String },
    /// A registration of memory failed.
    RegistrationFailed,
    /// The rank went on before another that uses the same file.
    RanFirst,
    /// The rank's polls failed until it gave up.
    PollsFailed,
    /// Something that is not a schedule, such as the rate of a clock, was as this predicate says.
    Environment(String),
    /// The program made a choice of its own.
    Chose(Chosen),
    /// A send took its protocol.
    Sent(SendProtocol),
    /// Packets cannot leave.
    HeldBack(HeldBack),
    /// This thread of the rank was overtaken by another, at or after a call.
    ThreadOvertaken(u32),
    /// A wildcard receive matched this `sender`'s message, and could have matched the `rival`'s.
    WildcardPassedOver { sender: Rank, rival: Rank },
}

/// A request that a wait or a test returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GivenRequest {
    /// Its position in the call's list.
    pub index: u32,
    /// The sender of its message, if it is a receive.
    pub sender: Option<Rank>,
}

/// How a rank that makes a trace's calls departs from the recorded run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Departure {
    /// It is made to wait for the recorded result, where the program could have got another.
    HeldForResult,
    /// It takes a message with a receive that was cancelled in the recorded run.
    NotCancelled,
    /// Its cancel fails, where the recorded one succeeded.
    CancelledTooLate,
    /// It takes the message of one sender `now`, where the `recorded` run took another's.
    Sender { now: Rank, recorded: Rank },
    /// It takes a message with one tag `now`, where the `recorded` run took another.
    Tag { now: Tag, recorded: Tag },
}

//! The sentence that says what went wrong, for each [`Kind`].

use super::phrases::{self, block, blocking, collective, collective_kind, collective_on, count, message};
use crate::finding::{
    CollectiveFlaw, ConsistencyFlaw, Crash, DataFlaw, Integrity, Kind, Leak, Mismatch, Order, Race,
    ReplyFlaw, StopReason, TypeMismatch, Usage,
};
use crate::{Comm, Misuse, REQUESTS_MAX, Rank, Signature, Tag, TypeDifference};

pub(super) fn summary(kind: &Kind) -> String {
    match kind {
        Kind::Deadlock { ranks, cycle } => deadlock(ranks, *cycle),
        Kind::Livelock => "packets flow for ever and no call completes".into(),
        Kind::NeverFinishes { ranks } => never_finishes(ranks),
        Kind::Ordering(rank, order) => format!("rank {rank} {}", ordering(order)),
        Kind::Integrity(rank, fault) => integrity(*rank, fault),
        Kind::Leak(rank, leak) => format!("rank {rank} finished with {}", left_over(*leak)),
        Kind::Truncation { rank, message, room } => {
            let (size, room) = (count(message.size, "byte"), count(*room, "byte"));
            format!("rank {rank} received {size} from rank {} into room for {room}", message.source)
        }
        Kind::Mismatch(disagreement) => mismatch(disagreement),
        Kind::Usage(rank, call) => format!("rank {rank} {}", usage(*call)),
        Kind::Bypass { receiver, sender, times, allowed } => {
            let times = count(*times, "time");
            format!(
                "rank {receiver} served others {times} in a row while rank {sender} waited, and max_bypass is {allowed}"
            )
        }
        Kind::Starvation { receiver, sender } => {
            format!("rank {receiver} can pass over rank {sender} for ever")
        }
        Kind::Race(Race::Searched) => "the program can finish in more than one way".into(),
        Kind::Race(Race::Sampled) => "the program has more than one outcome".into(),
        Kind::OutputDiffers { rank, here, elsewhere } => {
            let [here, elsewhere] = [here, elsewhere]
                .map(|line| if line.is_empty() { "nothing".into() } else { format!("{line:?}") });
            format!("rank {rank} prints {here} in this run, and {elsewhere} in another")
        }
        Kind::FileRace { path, ranks: [first, second] } => {
            format!("ranks {first} and {second} use {path:?} in no order that MPI guarantees")
        }
        Kind::FileConflict { path, bytes, ranks: [first, second], flaw } => {
            let bytes = format!("bytes {} to {} of {path:?}", bytes.start, bytes.end - 1);
            match (flaw, first == second) {
                (ConsistencyFlaw::Concurrent, true) => {
                    format!("rank {first} accesses {bytes} while its earlier access to them is not complete")
                }
                (ConsistencyFlaw::Concurrent, false) => {
                    format!("ranks {first} and {second} access {bytes} in no order that MPI guarantees")
                }
                (ConsistencyFlaw::Unsynced, true) => {
                    format!(
                        "rank {first} accesses {bytes} through two handles, without an MPI_File_sync of each in between"
                    )
                }
                (ConsistencyFlaw::Unsynced, false) => format!(
                    "rank {second} accesses {bytes} after rank {first} wrote them, without MPI_File_sync, a barrier \
                     and MPI_File_sync in between"
                ),
            }
        }
        Kind::Stopped { rank, reason, .. } => format!("rank {rank}: {reason}"),
        Kind::Stored { summary, .. } => summary.clone(),
    }
}

pub(super) fn stop_reason(reason: &StopReason) -> String {
    match reason {
        StopReason::Message(message) => message.clone(),
        StopReason::MpiError { function, message } => format!("{function}: {message}"),
        StopReason::Exited(status) => format!("exits with status {status}"),
        StopReason::NotFinalized => "exits without calling MPI_Finalize".into(),
        StopReason::Crashed(Crash::Abort) => "fails an assertion or aborts".into(),
        StopReason::Crashed(Crash::SegmentationFault) => "crashes with a segmentation fault".into(),
        StopReason::Crashed(Crash::BusError) => "crashes with a bus error".into(),
        StopReason::Crashed(Crash::ArithmeticFault) => "crashes with an arithmetic fault".into(),
        StopReason::Crashed(Crash::IllegalInstruction) => "crashes with an illegal instruction".into(),
        StopReason::Crashed(Crash::Signal(signal)) => format!("is killed by signal {signal}"),
        StopReason::Unfreed(handles) => format!("never frees {}", handles.join(", ")),
        StopReason::TypesDiffer(mismatch) => {
            let TypeMismatch { expected, sent, sender, send_function, send_at } = &**mismatch;
            format!(
                "receives {expected} where rank {sender} sends {sent} ({}){}",
                phrases::call_at(send_function, send_at),
                type_difference(expected, sent)
            )
        }
        StopReason::BuffersOverlap { function } => format!("gives {function} buffers that overlap"),
        StopReason::BufferInUse { function, pending } => {
            format!("gives {function} memory that a pending {pending} is using")
        }
        StopReason::BufferChanged { pending, receives } => {
            let which = if *receives { "receive" } else { "send" };
            format!("has changed the {which} buffer of an {pending} that was still pending")
        }
        StopReason::BufferAccessed { pending, receives, writes, is_certain } => {
            let verb = match (writes, is_certain) {
                (true, _) => "writes to",
                (false, true) => "reads",
                (false, false) => "may read",
            };
            format!(
                "{verb} {}",
                lent_buffer(pending, if *receives { "receive buffer" } else { "send buffer" })
            )
        }
        StopReason::BufferGone { pending, on_stack } => {
            let verb = if *on_stack { "has returned from the function that holds" } else { "frees" };
            format!("{verb} {}", lent_buffer(pending, "buffer"))
        }
        StopReason::BufferFreed { function } => format!("gives {function} memory that has been freed"),
        StopReason::HeapBlockOverrun { function, bytes } => {
            format!("gives {function} a buffer that overruns its heap block of {bytes} bytes")
        }
        StopReason::ReceiveTypeOverlaps { function } => {
            format!("gives {function} a receive datatype whose entries overlap")
        }
    }
}

/// Where two signatures first differ, unless that is at their start.
fn type_difference(expected: &Signature, given: &Signature) -> String {
    match expected.first_difference(given) {
        Some(TypeDifference { index: index @ 1.., types: [expected, given] }) => {
            format!(": after {} comes {given} in place of {expected}", count(index, "item"))
        }
        _ => String::new(),
    }
}

/// Memory that a call of the `pending` function has lent to MPI.
fn lent_buffer(pending: &str, buffer: &str) -> String {
    match pending.starts_with("MPI_Buffer_attach") {
        true => "the attached buffer".into(),
        false => format!("the {buffer} of a pending {pending}"),
    }
}

fn deadlock(ranks: &[Rank], cycle: bool) -> String {
    match (ranks, cycle) {
        ([], _) => "every rank has finished, but the job cannot end".into(),
        ([rank], true) => format!("rank {rank} waits for itself"),
        ([rank], false) => format!("rank {rank} waits for ever"),
        ([a, b], true) => format!("ranks {a} and {b} wait for each other"),
        (_, true) => format!("{} wait for each other in a cycle", phrases::ranks(ranks)),
        (_, false) => format!("{} wait for ever", phrases::ranks(ranks)),
    }
}

fn never_finishes(ranks: &[Rank]) -> String {
    let summary = "the job can reach a state from which it never finishes";
    match ranks {
        [] => summary.into(),
        [rank] => format!("{summary}: rank {rank} loops for ever"),
        _ => format!("{summary}: {} loop for ever", phrases::ranks(ranks)),
    }
}

fn ordering(order: &Order) -> String {
    match order {
        Order::MessageOvertook(given) => {
            format!("was given {} ahead of an earlier one that also matches", message(given))
        }
        Order::ReceiveOvertook(given) => {
            format!("was given {} that an earlier receive should take", message(given))
        }
        Order::ContentsSwapped { sender } => format!("received two messages from rank {sender} out of order"),
        Order::SynchronousSendEarly { receiver } => {
            format!("completed a synchronous send before rank {receiver} started its receive")
        }
        Order::LeftCollectiveEarly(left) => {
            format!("left {} before every rank had entered", collective_on(left))
        }
    }
}

fn integrity(rank: Rank, fault: &Integrity) -> String {
    let predicate = match fault {
        Integrity::UnwantedMessage(given) => {
            format!("was given {}, which it did not ask for", message(given))
        }
        Integrity::UnsentMessage(given) => {
            format!("was given {} that was never sent, or was already taken or cancelled", message(given))
        }
        Integrity::MatchedTwice(given) => {
            format!("matched {} to a request that already had one", message(given))
        }
        Integrity::MatchedToNoReceive(given) => {
            format!("matched {} to a request that is not a pending receive", message(given))
        }
        Integrity::WrongData { message: expected, flaw } => {
            format!("received {}, but {}", message(expected), data_flaw(*flaw))
        }
        Integrity::CompletedInactive => "completed a request that was not in progress".into(),
        Integrity::CompletedUnmatched => "completed a receive that had matched no message".into(),
        Integrity::WrongEnvelope => "completed a request with the wrong source, tag or size".into(),
        Integrity::BufferWritten => "had a buffer written by an operation that receives nothing".into(),
        Integrity::UnaskedCancel => "was told of a cancel that it had not asked for".into(),
        Integrity::CancelledAndMatched => "had a receive both cancelled and matched".into(),
        Integrity::CancelledAndTaken { sender } => {
            return format!("rank {sender}'s send was cancelled, yet rank {rank} took its message");
        }
        Integrity::CancelledAbsent(absent) => format!("cancelled {} that was not waiting", message(absent)),
        Integrity::Dropped => "dropped a message whose send was not cancelled".into(),
        Integrity::DamagedResult => "got a damaged result from a collective".into(),
        Integrity::WrongResult { collective, flaw } => {
            format!("left {} {}", collective_on(collective), collective_flaw(*flaw))
        }
        Integrity::Memory(misuse) => memory(*misuse).into(),
        Integrity::Reply(flaw) => reply_flaw(*flaw),
        Integrity::UnsentPacket { sender } => {
            format!("was given a packet that rank {sender} never sent, or one packet twice")
        }
        Integrity::GarbledLog => "has a garbled log".into(),
    };
    format!("rank {rank} {predicate}")
}

fn data_flaw(flaw: DataFlaw) -> String {
    match flaw {
        DataFlaw::Unwritten => "nothing was written".into(),
        DataFlaw::Damaged { offset } => format!("byte {offset} is missing, misplaced or written twice"),
        DataFlaw::OtherMessage => "the bytes are those of another message".into(),
        DataFlaw::Length(bytes) => format!("{} came", count(bytes, "byte")),
        DataFlaw::Value { found, expected } => format!("it holds {found} instead of {expected}"),
    }
}

fn collective_flaw(flaw: CollectiveFlaw) -> String {
    match flaw {
        CollectiveFlaw::BeforeSourceEntered(source) => format!("before rank {source} had entered"),
        CollectiveFlaw::Value { found, expected } => format!("with {found} instead of {expected}"),
    }
}

fn memory(misuse: Misuse) -> &'static str {
    match misuse {
        Misuse::AfterCompletion(_) => "had a buffer used after its request had completed",
        Misuse::OutOfBounds(_) => "had a buffer used past its end",
        Misuse::StaleRegistration => "had memory accessed through a registration that is no longer valid",
        Misuse::Freed => "used an internal buffer after freeing it",
    }
}

fn reply_flaw(flaw: ReplyFlaw) -> String {
    match flaw {
        ReplyFlaw::Impossible => "got a reply that its call cannot have".into(),
        ReplyFlaw::Count { given, active } => {
            format!("was given {given} of {}", count(active as u64, "request"))
        }
        ReplyFlaw::Unlisted => "was given a request that it had not listed there".into(),
        ReplyFlaw::Incomplete => "was told that an incomplete request is complete".into(),
        ReplyFlaw::Status => "was given a status that is not that of its request".into(),
        ReplyFlaw::Unclaimed => "was told of a message that its matched probe had not taken".into(),
        ReplyFlaw::ProbeResult => "got the wrong kind of result from a probe".into(),
    }
}

fn left_over(leak: Leak) -> String {
    match leak {
        Leak::Messages(left) => format!("{} that it never received", count(left as u64, "message")),
        Leak::Requests(left) => format!("{} that it never completed", count(left as u64, "request")),
    }
}

fn mismatch(mismatch: &Mismatch) -> String {
    match mismatch {
        Mismatch::Collectives { rank, called, earlier } => format!(
            "rank {rank} called {}{} where another rank called {}{}",
            collective_on(&called.collective),
            blocking(called),
            collective(&earlier.collective),
            blocking(earlier)
        ),
        Mismatch::Blocks { collective: call, giver, given, taker, taken } => {
            let name = call.names.as_ref().map_or(collective_kind(call.kind), |names| names.function.clone());
            let difference = type_difference(&taken.types, &given.types);
            let given = if giver == taker {
                format!("it gives {} itself", block(given))
            } else {
                format!("rank {giver} gives {}", block(given))
            };
            format!("rank {taker} expects {} in {name} where {given}{difference}", block(taken))
        }
        Mismatch::Argument { function, argument, ranks: [a, b], values: [of_a, of_b] } => {
            format!("in {function}, {argument} is {of_a} at rank {a} and {of_b} at rank {b}")
        }
        Mismatch::NeverJoined { absent, collective } => {
            format!("{} never joined {}", phrases::ranks(absent), collective_on(collective))
        }
    }
}

fn usage(usage: Usage) -> String {
    match usage {
        Usage::NoSuchRank { peer, ranks } => format!("named rank {peer} in a job of {ranks}"),
        Usage::NoSuchTag(tag) => format!("named tag {tag}; the largest is {}", Tag::MAX),
        Usage::NoSuchCommunicator(comm) => format!("named communicator {comm}; the largest is {}", Comm::MAX),
        Usage::TooManyRequests => format!("has more than {REQUESTS_MAX} requests open"),
        Usage::RequestReused => "reused a request that is still active".into(),
        Usage::WaitedForInactive => "waited for a request that is not active".into(),
        Usage::RequestListedTwice => "listed a request twice in one call".into(),
        Usage::CancelledInactive => "cancelled a request that is not active".into(),
        Usage::NotAMember(comm) => {
            format!("called a collective on communicator {comm}, of which it is no member")
        }
        Usage::MalformedCollective => {
            "called a collective whose root, blocks or neighbours are out of range".into()
        }
        Usage::CancelledCollective => "cancelled a collective".into(),
        Usage::ReceivedUnclaimed => "received a message that no matched probe had claimed".into(),
        Usage::NoSpace { size, overhead, attached } => format!(
            "made a buffered send of {}, which with {overhead} of overhead may not fit in what is free of the {} attached",
            count(size, "byte"),
            count(attached, "byte")
        ),
        Usage::ReadySendEarly { receiver } => {
            format!("started a ready send before rank {receiver} posted its receive")
        }
    }
}

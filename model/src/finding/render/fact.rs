//! The words of each [`Fact`]: a predicate whose subject is the note's rank.

use super::phrases::{self, blocking, collective, collective_on, count, details, message, wanted};
use super::protocol;
use crate::finding::{
    CutOff, Decision, Departure, Fact, GivenRequest, NearMiss, Need, Outgoing, Wait, WhichMessage,
};
use crate::{Envelope, LinkEvent, Quorum, Rank};

pub(super) fn predicate(fact: &Fact) -> String {
    match fact {
        Fact::MadeCall => "made the call".into(),
        Fact::Called(form) => format!("called {}{}", collective(&form.collective), blocking(form)),
        Fact::StopsHere => "stops here".into(),
        Fact::StartedOperation => "started the operation".into(),
        Fact::StartedEarlierOperation => "started the earlier operation".into(),
        Fact::AccessedBuffer { writes: true } => "wrote to the buffer".into(),
        Fact::AccessedBuffer { writes: false } => "read the buffer".into(),
        Fact::FreedBuffer => "freed the buffer".into(),
        Fact::LeftFrame => "had left the buffer's function".into(),
        Fact::CompletedOperation => "completed the operation".into(),
        Fact::StartedSend => "started the send".into(),
        Fact::NeverWaited => "started an operation and never waited for it".into(),
        Fact::NeverReceivedClaim => "claimed a message and never received it".into(),
        Fact::Sent { message, which } => format!("sent {} ({})", which_message(*which), details(message)),
        Fact::SentWaitingMessage => format!("sent {}", which_message(WhichMessage::Bypassed)),
        Fact::SentReady(message) => format!("sent in ready mode ({})", details(message)),
        Fact::NoReceivePosted => "had no receive posted that accepts it".into(),
        Fact::ReceivesAllTaken => "owed every receive that accepts it to an earlier message".into(),
        Fact::PostedReceive => "posted the receive".into(),
        Fact::PostedRoom(bytes) => format!("posted a receive of {}", count(*bytes, "byte")),
        Fact::PostedEarlierReceive => "posted the earlier receive, which is still pending".into(),
        Fact::AskedFor(pattern) => format!("asked for {}", wanted(pattern)),
        Fact::ServedInstead(sender) => format!("was given a message from rank {sender} instead"),
        Fact::Starves { receiver } => {
            format!("has a message waiting at rank {receiver}, which keeps taking those of others")
        }
        Fact::HandlesTraffic { peer } => format!("keeps handling traffic with rank {peer}"),
        Fact::LoopsForEver => "makes this call again and again".into(),
        Fact::UsesFileAfter { writes } => {
            format!("{} the file after this call", if *writes { "writes" } else { "reads" })
        }
        Fact::UsesFileBefore { writes } => {
            format!("{} the file before this call", if *writes { "writes" } else { "reads" })
        }
        Fact::AccessesFile { writes } => format!("{} those bytes", if *writes { "writes" } else { "reads" }),
        Fact::DependsOnBuffer => {
            "has by this call sent, printed or decided something from the buffer's old bytes".into()
        }
        Fact::SourcesDiffer { here, elsewhere } => {
            format!("receives from {} in this run, and from {} in another", sources(here), sources(elsewhere))
        }
        Fact::ReceiveDiffers { index, here, elsewhere } => {
            let [here, elsewhere] = [here, elsewhere]
                .map(|source| source.map_or("nothing".into(), |rank| format!("from rank {rank}")));
            format!("received {here} in its receive number {}, and {elsewhere} in another run", index + 1)
        }
        Fact::Waits { wait, alike } => waits(wait, alike),
        Fact::CutOff(how) => cut_off(how),
        Fact::Decided { decision, times, omitted } => {
            let mut text = decided(decision);
            if *times > 1 {
                text += &format!(" ({times} times)");
            }
            if *omitted > 0 {
                text += &format!(", after {omitted} earlier choices that are not shown");
            }
            text
        }
        Fact::Does(activity) => protocol::activity(activity),
        Fact::Departs(how) => departs(*how),
        Fact::Stored(text) => text.clone(),
    }
}

fn which_message(which: WhichMessage) -> String {
    match which {
        WhichMessage::Only => "the message".into(),
        WhichMessage::Unreceived { receiver } => format!("a message to rank {receiver}"),
        WhichMessage::Earlier => "the earlier message".into(),
        WhichMessage::Later => "the later message".into(),
        WhichMessage::Expected => "the message that was due".into(),
        WhichMessage::Delivered => "the message that came instead".into(),
        WhichMessage::Bypassed => "a message that is still waiting".into(),
    }
}

fn sources(ranks: &[Rank]) -> String {
    match ranks {
        [] => "nobody".into(),
        _ => ranks.iter().map(Rank::to_string).collect::<Vec<_>>().join(", "),
    }
}

fn waits(wait: &Wait, alike: &[Rank]) -> String {
    let text = match (&wait.needs[..], &wait.function) {
        ([], None) => "makes no progress".into(),
        _ => waiting(if wait.polls { "polls" } else { "waits" }, wait),
    };
    if alike.is_empty() { text } else { format!("{text}; {} wait alike", phrases::ranks(alike)) }
}

/// "*verb* in `MPI_Waitany` for a message from rank 1 with tag 0, or for 2 other requests".
fn waiting(verb: &str, wait: &Wait) -> String {
    let mut text = verb.to_owned();
    if let Some(function) = &wait.function {
        text += &format!(" in {function}");
    }
    let mut needs: Vec<String> = wait.needs.iter().map(need).collect();
    if wait.other_requests > 0 {
        needs.push(format!("for {}", count(wait.other_requests as u64, "other request")));
    }
    if !needs.is_empty() {
        text += &format!(" {}", needs.join(if wait.quorum == Quorum::All { ", and " } else { ", or " }));
    }
    if let Some(peer) = wait.finished_peer {
        text += &format!("; rank {peer} has finished");
    }
    text
}

fn need(need: &Need) -> String {
    let bracketed = |message: &Option<Outgoing>| match *message {
        Some(Outgoing { comm, tag, size }) => {
            format!(" ({})", details(&Envelope { comm, tag, size, ..Envelope::default() }))
        }
        None => String::new(),
    };
    match need {
        Need::Receive { to, message } => {
            format!("for rank {to} to receive its message{}", bracketed(message))
        }
        Need::Acknowledgement { to, message } => {
            format!("for word that rank {to} has received its message{}", bracketed(message))
        }
        Need::Message { pattern, near_miss } => {
            let hint = match near_miss {
                None => String::new(),
                Some(NearMiss::Undelivered(sender)) => {
                    format!("; rank {sender} has sent one, which is not being delivered")
                }
                Some(NearMiss::Unmatched(other)) => format!("; {} does not match", message(other)),
            };
            format!("for {}{hint}", wanted(pattern))
        }
        Need::RestOfMessage { from } => format!("for the rest of a message from rank {from}"),
        Need::Members { absent, collective } => {
            format!("for {} to enter {}", phrases::ranks(absent), collective_on(collective))
        }
        Need::Collective { collective: kind, all_entered } => {
            format!(
                "in {}{}",
                collective_on(kind),
                if *all_entered { " that every rank has entered" } else { "" }
            )
        }
        Need::Requests { count, functions } => {
            format!(
                "for {} from {}",
                if *count == 1 { "a request" } else { "requests" },
                functions.join(" and ")
            )
        }
        Need::BufferedSends => "for its buffered sends to be received".into(),
        Need::Signal(counter) => format!("outside MPI for signal {counter}"),
    }
}

fn cut_off(how: &CutOff) -> String {
    match how {
        CutOff::Waiting(wait) => waiting("was waiting", wait),
        CutOff::Polling => "was polling".into(),
        CutOff::InCall => "was in this call".into(),
        CutOff::AfterCall => "was outside MPI, after this call".into(),
        CutOff::BeforeAnyCall => "had made no call".into(),
    }
}

fn timer_fired(layer: &str, peer: crate::Rank) -> String {
    format!("timed out in its {layer} for rank {peer}")
}

fn decided(decision: &Decision) -> String {
    match decision {
        Decision::SendBuffered => "had its send buffered".into(),
        Decision::SendNotBuffered => "made a send that was not buffered".into(),
        Decision::DetachedEarly => "detached its buffer before its messages were received".into(),
        Decision::CollectiveLeftEarly => "left a collective without waiting for the others".into(),
        Decision::CollectiveSynchronises => "entered a collective that waits for every member".into(),
        Decision::WildcardMatched(sender) => format!("matched a wildcard with rank {sender}'s message"),
        Decision::WildcardPassedOver { sender, rival } => {
            format!("matched a wildcard with rank {sender}'s message, ahead of rank {rival}'s")
        }
        Decision::ProbeFound(sender) => format!("probed and found rank {sender}'s message"),
        Decision::ProbeMissed => "probed and found nothing".into(),
        Decision::TestMissed => "tested and found nothing complete".into(),
        Decision::Given(given) => format!("was given {}", requests(given)),
        Decision::Overlooked(complete) if complete.is_empty() => {
            "overlooked a message that had arrived".into()
        }
        Decision::Overlooked(complete) => {
            format!("was not yet told of the completion of {}", requests(complete))
        }
        Decision::Cancelled => "had this operation cancelled".into(),
        Decision::CancelIgnored => "had its cancel ignored".into(),
        Decision::LinkFull => "found its link full".into(),
        Decision::BufferKept => "had a buffer kept by its link until later".into(),
        Decision::Link { peer, event } => match event {
            LinkEvent::Arrived(datagram) => format!("got {datagram} from rank {peer}"),
            LinkEvent::Overtaken(datagram) => {
                format!("got {datagram} from rank {peer}, after a later datagram")
            }
            LinkEvent::Duplicate(datagram) => format!("got {datagram} from rank {peer} again"),
            LinkEvent::Lost(datagram) => format!("did not get {datagram} from rank {peer}: the link lost it"),
            LinkEvent::Timeout => timer_fired("reliability layer", *peer),
        },
        Decision::TimerFired { peer, layer } => timer_fired(layer, *peer),
        Decision::RegistrationFailed => "failed to register memory".into(),
        Decision::RanFirst => "went on before another rank that uses the same file".into(),
        Decision::ThreadOvertaken(thread) => format!("had another thread get ahead of its thread {thread}"),
        Decision::PollsFailed => "had its polls fail until it gave up".into(),
        Decision::Environment(predicate) => predicate.clone(),
        Decision::Chose(chosen) => protocol::chosen(chosen),
        Decision::Sent(send) => protocol::send_protocol(send),
        Decision::HeldBack(held) => protocol::held_back(held),
    }
}

fn requests(requests: &[GivenRequest]) -> String {
    let request = |&GivenRequest { index, sender }: &GivenRequest| match sender {
        Some(sender) => format!("request {index} (rank {sender}'s message)"),
        None => format!("request {index}"),
    };
    requests.iter().map(request).collect::<Vec<_>>().join(" and ")
}

fn departs(how: Departure) -> String {
    match how {
        Departure::HeldForResult => {
            "waits for the result that it got in the recorded run, where the program could have got another"
                .into()
        }
        Departure::NotCancelled => "takes a message, where the recorded run's receive was cancelled".into(),
        Departure::CancelledTooLate => "cancels too late, unlike in the recorded run".into(),
        Departure::Sender { now, recorded } => {
            format!("takes rank {now}'s message, where the recorded run took rank {recorded}'s")
        }
        Departure::Tag { now, recorded } => {
            format!("takes a message with tag {now}, where the recorded run took tag {recorded}")
        }
    }
}

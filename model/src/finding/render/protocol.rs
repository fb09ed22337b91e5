//! The words for what the protocols do.

use super::phrases::{count, details, message, wanted};
use crate::finding::{
    Activity, EagerObstacle, HeldBack, Hindrance, LayerState, PacketText, ProtocolTaken, RemoteAccess,
    SendProtocol,
};
use crate::{Chosen, Envelope, Variable};

/// The most entries of a list that are spelled out.
const LISTED_MAX: usize = 6;

/// The items, with each run of equal ones told once. A long list is cut short.
fn list(items: impl IntoIterator<Item = String>, separator: &str) -> String {
    let items: Vec<String> = items.into_iter().collect();
    let runs: Vec<&[String]> = items.chunk_by(|a, b| a == b).collect();
    let (shown, rest) = runs.split_at(runs.len().min(LISTED_MAX));
    let run =
        |run: &&[String]| if let [only] = run { only.clone() } else { format!("{} ×{}", run[0], run.len()) };
    let more =
        (!rest.is_empty()).then(|| format!("and {} more", rest.iter().map(|run| run.len()).sum::<usize>()));
    shown.iter().map(run).chain(more).collect::<Vec<_>>().join(separator)
}

pub(super) fn chosen(chosen: &Chosen) -> String {
    match chosen {
        Chosen::Number { variable, value, first, last } => {
            let assigned = variable.as_ref().map_or(String::new(), |name| format!("{name} = "));
            format!("chose {assigned}{value}, from {first} to {last}")
        }
        Chosen::StartOrder { ahead_of: 0 } => "started a request of MPI_Startall in its turn".into(),
        Chosen::StartOrder { ahead_of } => format!(
            "started a request of MPI_Startall ahead of {} that could match the same way",
            count((*ahead_of).into(), "earlier one")
        ),
        Chosen::Described(predicate) => predicate.clone(),
    }
}

pub(super) fn send_protocol(SendProtocol { to, size, taken }: &SendProtocol) -> String {
    let how = match taken {
        ProtocolTaken::Eager { size_max, is_acknowledged } => {
            let wait = if *is_acknowledged {
                "; at this size the send waits until the packet is handled"
            } else {
                ""
            };
            format!("eagerly: the link allows up to {}{wait}", count(*size_max, "byte"))
        }
        ProtocolTaken::EagerDespite(obstacle) => format!("eagerly, although {}", eager_obstacle(obstacle)),
        ProtocolTaken::Rendezvous(obstacle) => format!("by rendezvous: {}", eager_obstacle(obstacle)),
        ProtocolTaken::RendezvousByChoice(name) => {
            format!("by rendezvous: the transfer protocol `{name}` chose that, though eager was allowed")
        }
        ProtocolTaken::Own(name) => format!("by the transfer protocol `{name}`"),
    };
    format!("sent {} to rank {to} {how}", count(*size, "byte"))
}

fn eager_obstacle(obstacle: &EagerObstacle) -> String {
    match obstacle {
        EagerObstacle::NeedsReceive => "this send may not complete before its receive starts".into(),
        EagerObstacle::BufferingOpen => "the profile leaves it open whether a send is buffered".into(),
        EagerObstacle::TooLong(None) => "the link sends nothing eagerly".into(),
        EagerObstacle::TooLong(Some(most)) => {
            format!("eager_limit allows at most {}", count(*most, "byte"))
        }
        EagerObstacle::NoCredit(flow) => format!("{} has too little credit ({})", flow.layer, flow.text),
    }
}

pub(super) fn held_back(HeldBack { to, count: packets, by }: &HeldBack) -> String {
    let why = match by {
        Hindrance::FlowControl(flow) => format!("{} lets none leave ({})", flow.layer, flow.text),
        Hindrance::FullLink(0) => "the link is full".into(),
        Hindrance::FullLink(slots) => {
            format!("the link is full ({} that rank {to} has not emptied)", count((*slots).into(), "slot"))
        }
    };
    format!("holds back {} for rank {to}: {why}", count(*packets as u64, "packet"))
}

/// "FRAG (recv: 0, offset: 32) with 100 bytes, on lane 1".
fn packet(PacketText { name, fields, payload, piggyback, lane }: &PacketText) -> String {
    let mut text = name.clone();
    if !fields.is_empty() {
        text += &format!(" ({fields})");
    }
    if *payload > 0 {
        text += &format!(" with {}", count(*payload, "byte"));
    }
    if *piggyback > 0 {
        text += &format!(", carrying {piggyback} for flow control");
    }
    if *lane > 0 {
        text += &format!(", on lane {lane}");
    }
    text
}

fn access(access: RemoteAccess) -> String {
    match access {
        RemoteAccess::Get(len) => format!("get of {}", count(len, "byte")),
        RemoteAccess::Put(len) => format!("put of {}", count(len, "byte")),
    }
}

pub(super) fn activity(activity: &Activity) -> String {
    match activity {
        Activity::Calls => "calls".into(),
        Activity::Finishes => "finishes".into(),
        Activity::Returns(messages) if messages.is_empty() => "returns".into(),
        Activity::Returns(messages) => format!("returns {}", list(messages.iter().map(message), " and ")),
        Activity::Variables(variables) => {
            let assignment = |Variable { name, value }: &Variable| format!("{name} = {value}");
            format!("has {}", variables.iter().map(assignment).collect::<Vec<_>>().join(", "))
        }
        Activity::Sends { to, packet: sent, accepted: true } => format!("→ rank {to}: {}", packet(sent)),
        Activity::Sends { to, packet: sent, accepted: false } => {
            format!("has the link to rank {to} refuse {}", packet(sent))
        }
        Activity::Handles { from, packet: handled } => format!("← rank {from}: {}", packet(handled)),
        Activity::Accesses { peer, access: started } => format!("→ rank {peer}: a {}", access(*started)),
        Activity::Serves { peer, access: served } => {
            format!("has its link serve rank {peer}'s {}", access(*served))
        }
        Activity::LinkFinishes(peer) => {
            format!("learns that the link has finished an operation for rank {peer}")
        }
        Activity::LinkExamines(from) => {
            format!("has its link compare a packet from rank {from} with the posted receives")
        }
        Activity::Retries => "tries its links again".into(),
        Activity::EndsCollective => "has its collective end".into(),
        Activity::Queues(arrived) => format!("queues {} as unexpected", message(arrived)),
        Activity::Drops(revoked) => format!("drops {}, which was cancelled", message(revoked)),
        Activity::Matches(matched) => format!("matches {}", message(matched)),
        Activity::Completes => "completes the operation".into(),
        Activity::Step(sentence) => format!("({sentence})"),
        Activity::QueueLengths(queues) if queues.is_empty() => "has empty queues".into(),
        Activity::QueueLengths(queues) => {
            format!("has queued: {}", list(queues.iter().map(|(name, len)| format!("{len} {name}")), ", "))
        }
        Activity::Layer(LayerState { peer, layer, text }) => {
            format!("has {layer} for rank {peer} at: {text}")
        }
        Activity::Unexpected(messages) => {
            let short = |message: &Envelope| format!("from rank {} ({})", message.source, details(message));
            let number = count(messages.len() as u64, "unexpected message");
            format!("holds {number}: {}", list(messages.iter().map(short), ", "))
        }
        Activity::Posted(patterns) => {
            let number = count(patterns.len() as u64, "receive");
            format!("has {number} posted, for {}", list(patterns.iter().map(wanted), "; "))
        }
        Activity::Uncollected(senders) => {
            let senders = senders.iter().map(|sender| format!("rank {sender}"));
            format!("has complete receives that no call has returned, from {}", list(senders, ", "))
        }
        Activity::InFlight { to, packets } => {
            format!("has in flight to rank {to}: {}", list(packets.iter().map(packet), "; "))
        }
    }
}

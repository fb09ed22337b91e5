//! Each receiver's queue of unexpected messages: how long it grew, and which senders were passed over in it.
//!
//! A message is unexpected from its send until its receive is posted. A recording has no arrivals, so this includes
//! the messages that are still on their way.

use super::intervals::Intervals;
use super::run::{CallId, Message, Run};
use rendez_model::{FastMap, Rank, Site};
use std::hash::Hash;

/// A queue is flooded from this length, or from [`FLOOD_PER_SENDER`] for each of its senders if that is more.
const FLOOD_MIN: u32 = 128;
const FLOOD_PER_SENDER: u32 = 16;
/// A sender that once had this many messages in a queue waits behind its own, and is not taken to starve.
const OWN_BACKLOG_MAX: u32 = 64;
/// A sender starves once it has been passed over this often in a row, and twice for each sender that competes.
const BYPASSES_MIN: usize = 8;

/// A queue at its longest.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Peak {
    pub messages: u32,
    /// The payload of those that went eagerly, which the receiver or the library holds.
    pub bytes: u64,
    pub at_ns: u64,
    /// A message of the send that most of those were from.
    pub typical: usize,
}

/// How a message was passed over.
#[derive(Clone, Copy, Debug)]
pub(super) struct Starvation {
    /// How many messages of other senders were taken in a row while it waited.
    pub bypasses: usize,
    /// When the first of those was.
    pub since_ns: u64,
    /// The call that took it at last.
    pub taken: CallId,
}

#[derive(Debug, Default)]
pub(super) struct Queues {
    /// By rank.
    pub peaks: Vec<Peak>,
    /// By rank, the times in which its queue was flooded, each with a typical message.
    pub floods: Vec<Intervals<usize>>,
    /// By message, the length of the queue that it joined.
    pub lengths: Vec<u32>,
    /// By message.
    pub starved: FastMap<usize, Starvation>,
}

impl Queues {
    pub fn of(run: &Run) -> Queues {
        let mut inboxes = vec![Vec::new(); run.calls.len()];
        run.messages.iter().enumerate().for_each(|(index, message)| inboxes[message.to.index()].push(index));
        let mut queues = Queues { lengths: vec![0; run.messages.len()], ..Queues::default() };
        for inbox in inboxes {
            let senders = queues.follow_length(run, &inbox);
            let taken = |&message: &usize| {
                let sent = &run.messages[message];
                Some(Taken { message, by: sent.at_receiver(sent.receipt?.chosen) })
            };
            let mut taken: Vec<Taken> = inbox.iter().filter_map(taken).collect();
            taken.sort_by_key(|taken| taken.by.index);
            // Messages compete if one line takes them, or if one wildcard could.
            queues.find_starved(run, &taken, &senders, |_, call| run.site(call));
            queues.find_starved(run, &taken, &senders, |sent, _| (sent.envelope.comm, sent.envelope.tag));
        }
        queues
    }

    /// Adds the peak and the floods of the next rank, which was sent the messages in `inbox`.
    fn follow_length(&mut self, run: &Run, inbox: &[usize]) -> FastMap<Rank, Share> {
        let mut senders: FastMap<Rank, Share> = FastMap::default();
        let mut changes = Vec::new();
        for &index in inbox {
            let message = &run.messages[index];
            senders.entry(message.envelope.source).or_default();
            let posted_ns = message.receipt.map(|it| run.call(message.at_receiver(it.posted)).from_ns);
            if posted_ns.is_none_or(|posted_ns| posted_ns > message.sent_ns) {
                changes.push(Change { at_ns: message.sent_ns, joins: true, message: index });
                changes.extend(posted_ns.map(|at_ns| Change { at_ns, joins: false, message: index }));
            }
        }
        changes.sort_by_key(|change| (change.at_ns, change.joins));
        let flood_from = FLOOD_MIN.max(FLOOD_PER_SENDER.saturating_mul(senders.len() as u32));
        let (mut now, mut peak, mut floods) = (Peak::default(), Peak::default(), Intervals::default());
        let (mut by_site, mut commonest) = (FastMap::<Site, u32>::default(), None);
        let mut flood: Option<Flood> = None;
        for Change { at_ns, joins, message: index } in changes {
            let message = &run.messages[index];
            let held = if run.needs_receive(message) { 0 } else { message.envelope.size };
            let (site, share) =
                (run.site(message.send()), senders.entry(message.envelope.source).or_default());
            if !joins {
                (now.messages, now.bytes) = (now.messages - 1, now.bytes.saturating_sub(held));
                share.now -= 1;
                *by_site.entry(site).or_default() -= 1;
                if let Some(ended) = flood.take_if(|_| now.messages < flood_from / 8) {
                    floods.push(ended.since_ns..at_ns, ended.peak.typical);
                }
                continue;
            }
            self.lengths[index] = now.messages;
            share.now += 1;
            share.peak = share.peak.max(share.now);
            *by_site.entry(site).or_default() += 1;
            if commonest.is_none_or(|other| by_site[&site] >= by_site[&other]) {
                (commonest, now.typical) = (Some(site), index);
            }
            now = Peak { messages: now.messages + 1, bytes: now.bytes.saturating_add(held), at_ns, ..now };
            if now.messages > peak.messages {
                peak = now;
            }
            if now.messages >= flood_from {
                let flood = flood.get_or_insert(Flood { since_ns: at_ns, peak: now });
                if now.messages > flood.peak.messages {
                    flood.peak = now;
                }
            }
        }
        if let Some(endless) = flood {
            floods.push(endless.since_ns..run.end_ns, endless.peak.typical);
        }
        self.peaks.push(peak);
        self.floods.push(floods);
        senders
    }

    /// Finds the messages that starved among those with the same `group`. `taken` is in the order of its calls.
    fn find_starved<G: Eq + Hash>(
        &mut self,
        run: &Run,
        taken: &[Taken],
        senders: &FastMap<Rank, Share>,
        group: impl Fn(&Message, CallId) -> G,
    ) {
        let mut groups: FastMap<G, Vec<Taken>> = FastMap::default();
        for &taken in taken {
            groups.entry(group(&run.messages[taken.message], taken.by)).or_default().push(taken);
        }
        let sender = |taken: &Taken| run.messages[taken.message].envelope.source;
        for rivals in groups.values().filter(|rivals| rivals.len() > BYPASSES_MIN) {
            // For each sender, the position after its last message so far.
            let mut served: FastMap<Rank, usize> = rivals.iter().map(|taken| (sender(taken), 0)).collect();
            let bypasses_min = BYPASSES_MIN.max(2 * served.len());
            for (position, taken) in rivals.iter().enumerate() {
                let others = &rivals[served.insert(sender(taken), position + 1).unwrap_or(0)..position];
                let sent_ns = run.messages[taken.message].sent_ns;
                let others = &others[others.partition_point(|other| run.call(other.by).from_ns < sent_ns)..];
                if others.len() >= bypasses_min && senders[&sender(taken)].peak < OWN_BACKLOG_MAX {
                    let since_ns = run.call(others[0].by).from_ns;
                    let starvation = Starvation { bypasses: others.len(), since_ns, taken: taken.by };
                    self.starved.entry(taken.message).or_insert(starvation);
                }
            }
        }
    }
}

/// A message joins a queue, or leaves it.
struct Change {
    at_ns: u64,
    joins: bool,
    message: usize,
}

/// A flood that has not ended yet.
struct Flood {
    since_ns: u64,
    peak: Peak,
}

/// How many messages one sender has in a queue.
#[derive(Default)]
struct Share {
    now: u32,
    peak: u32,
}

#[derive(Clone, Copy)]
struct Taken {
    message: usize,
    by: CallId,
}

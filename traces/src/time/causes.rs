//! Puts the costliest causes into words.

use super::blame::{Blame, Blames, Example};
use super::intervals::{Interval, Intervals};
use super::queues::Queues;
use super::report::{Cause, CauseKind, CauseNote, Moment, Place, RankTime};
use super::run::{CallId, Message, Region, Run};
use super::totals::largest_shares;
use super::waits::{Wait, WaitKind};
use crate::Trace;
use indexmap::IndexMap;
use rendez_model::finding::render::phrases;
use rendez_model::units::{format_count, format_size, format_size_rounded, format_time};
use rendez_model::{Location, Mode, Rank, Site};
use std::collections::BTreeMap;

const CAUSES_MAX: usize = 10;
/// A cause is named if it costs this share of all the ranks' time.
const SHARE_MIN: f64 = 0.01;

/// All that the words are drawn from.
pub(super) struct Evidence<'a> {
    pub trace: &'a Trace,
    pub run: &'a Run,
    pub waits: &'a [Intervals<Wait>],
    pub queues: &'a Queues,
    pub ranks: &'a [RankTime],
}

/// A cause that has no words yet.
struct Suspect {
    kind: CauseKind,
    site: Site,
    /// How many cheaper stacks of the same line are counted with that site.
    other_stacks: usize,
    blame: Blame,
}

impl Suspect {
    /// Whether this tells better than a costlier cause why ranks wait for the one that both blame.
    fn explains(&self, other: &Suspect) -> bool {
        let main = |it: &Suspect| it.blame.culprits.iter().max_by(|a, b| a.1.total_cmp(b.1)).map(|it| *it.0);
        self.kind.is_about_a_queue()
            && !other.kind.is_about_a_queue()
            && 3.0 * self.blame.cost_ns >= other.blame.cost_ns
            && main(self).is_some_and(|rank| main(other) == Some(rank))
    }
}

/// "rank 1 waits", or "ranks 1-3 wait".
fn subject(ranks: &[Rank], verb: &str) -> String {
    format!("{} {verb}{}", phrases::ranks(ranks), if ranks.len() == 1 { "s" } else { "" })
}

/// "rank 2" if it has most of the blame, or else as many as have that together.
fn culprits(blame: &Blame) -> String {
    let mut by_cost: Vec<(Rank, f64)> = blame.culprits.iter().map(|(&rank, &ns)| (rank, ns)).collect();
    by_cost.sort_by(|a, b| b.1.total_cmp(&a.1));
    let mut left_ns = 0.8 * by_cost.iter().map(|(_, ns)| ns).sum::<f64>();
    let mut ranks = Vec::new();
    for (rank, ns) in by_cost {
        ranks.push(rank);
        left_ns -= ns;
        if left_ns <= 0.0 {
            break;
        }
    }
    ranks.sort();
    phrases::ranks(&ranks)
}

fn advice(kind: CauseKind) -> &'static str {
    match kind {
        CauseKind::StarvedSender => {
            "Serve the senders in turn: use MPI_Waitsome, or start each search after the sender that was served last."
        }
        CauseKind::Flood => {
            "Send fewer, larger messages; post their receives first; or pace the senders with an occasional MPI_Ssend."
        }
        CauseKind::LateReceiver => {
            "Post the receive earlier with MPI_Irecv, or send with MPI_Isend and wait for it later."
        }
        CauseKind::NoProgress => {
            "Call MPI_Test now and then while computing, or turn on the library's asynchronous progress."
        }
        CauseKind::LateSender => {
            "Send earlier, give the sender less to do, or compute while the message is awaited."
        }
        CauseKind::Imbalance => {
            "Share the work out more evenly, or overlap it with a collective that does not block."
        }
        CauseKind::Communication => {
            "Make fewer calls or move less data. If the host has more ranks than cores, this is also time without a core."
        }
    }
}

impl Evidence<'_> {
    pub fn causes(&self, blames: Blames) -> Vec<Cause> {
        let all_ns = (self.run.end_ns - self.run.start_ns) as f64 * self.ranks.len() as f64;
        let mut costly = self.by_line(blames);
        costly.retain(|suspect| suspect.blame.cost_ns > SHARE_MIN * all_ns);
        costly.sort_by(|a, b| b.blame.cost_ns.total_cmp(&a.blame.cost_ns));
        for at in 0..costly.len() {
            if let Some(explained) = costly[..at].iter().position(|other| costly[at].explains(other)) {
                costly[explained..=at].rotate_right(1);
            }
        }
        let describe = |suspect: &Suspect| Some(self.cause(suspect, suspect.blame.worst?));
        costly.iter().filter_map(describe).take(CAUSES_MAX).collect()
    }

    /// Joins the stacks that lead to one line, but for those with a quarter of its cost. A line that is reached in
    /// hundreds of ways would otherwise seem cheap in each.
    fn by_line(&self, blames: Blames) -> Vec<Suspect> {
        let mut lines: IndexMap<(CauseKind, Location), Vec<Suspect>> = IndexMap::new();
        for ((kind, site), blame) in blames {
            let suspect = Suspect { kind, site, other_stacks: 0, blame };
            lines.entry((kind, self.trace.locate(site))).or_default().push(suspect);
        }
        let mut suspects = Vec::new();
        for mut stacks in lines.into_values() {
            stacks.sort_by(|a, b| b.blame.cost_ns.total_cmp(&a.blame.cost_ns));
            let line_ns: f64 = stacks.iter().map(|stack| stack.blame.cost_ns).sum();
            let rest = stacks.split_off(stacks.partition_point(|stack| stack.blame.cost_ns > line_ns / 4.0));
            suspects.extend(stacks);
            suspects.extend(rest.into_iter().reduce(|mut costliest, other| {
                costliest.blame.absorb(other.blame);
                Suspect { other_stacks: costliest.other_stacks + 1, ..costliest }
            }));
        }
        suspects
    }

    fn cause(&self, &Suspect { kind, site, other_stacks, ref blame }: &Suspect, worst: Example) -> Cause {
        let ranks: Vec<Rank> = blame.ranks.iter().copied().collect();
        let mut notes = Vec::new();
        let message = match (kind, worst.message, worst.wait) {
            (CauseKind::StarvedSender, Some(message), _) => {
                self.starved(&ranks, blame, worst.call, message, &mut notes)
            }
            (CauseKind::Flood, Some(message), _) => self.flood(&self.run.messages[message], &mut notes),
            (_, _, Some(wait)) => self.late(&ranks, blame, &wait, &mut notes),
            _ => format!(
                "communication: {} {} in {} with no late peer, {} a call",
                subject(&ranks, "spend"),
                format_time(blame.own_ns),
                if blame.count == 1 {
                    "1 call".into()
                } else {
                    format!("{} calls", format_count(blame.count))
                },
                format_time(blame.own_ns / blame.count),
            ),
        };
        if other_stacks > 0 {
            let text = format!(
                "This is the costliest of {} stacks that lead to the line, and the figures are of them all",
                other_stacks + 1
            );
            notes.insert(0, CauseNote { text, places: Vec::new() });
        }
        let example = self.run.call(worst.call);
        Cause {
            kind,
            message,
            cost_ns: blame.cost_ns.round() as u64,
            at: Place::of(self.trace, site),
            ranks,
            waited_for: largest_shares(blame.culprits.iter().map(|(&rank, ns)| (rank, ns.round() as u64))),
            notes,
            advice: advice(kind),
            example: Moment { rank: worst.call.rank, at_ns: example.from_ns + example.ns() / 2 },
        }
    }

    fn note(&self, text: String, call: CallId) -> CauseNote {
        CauseNote { text, places: vec![Place::of(self.trace, self.run.site(call))] }
    }

    fn starved(
        &self,
        ranks: &[Rank],
        blame: &Blame,
        waiting: CallId,
        message: usize,
        notes: &mut Vec<CauseNote>,
    ) -> String {
        let (starvation, sent) = (self.queues.starved[&message], &self.run.messages[message]);
        let (sender, bypasses) = (sent.envelope.source, format_count(starvation.bypasses as u64));
        notes.push(self.note(
            format!("Rank {sender} sends a message that is passed over {bypasses} times in a row"),
            sent.send(),
        ));
        if self.run.site(waiting) != self.run.site(sent.send()) {
            notes.push(self.note(format!("Rank {sender} waits meanwhile"), waiting));
        }
        let (who, time) = (subject(ranks, "wait"), format_time(blame.own_ns));
        format!("starved sender: {who} {time} while rank {} keeps taking the messages of others", sent.to)
    }

    fn flood(&self, sent: &Message, notes: &mut Vec<CauseNote>) -> String {
        let (to, peak, site) = (sent.to, self.queues.peaks[sent.to.index()], self.run.site(sent.send()));
        let alike = self.run.messages.iter().filter(|it| it.to == to && self.run.site(it.send()) == site);
        let mut senders: Vec<Rank> = alike.map(|message| message.envelope.source).collect();
        let count = format_count(senders.len() as u64);
        senders.sort();
        senders.dedup();
        if let Some(receipt) = sent.receipt {
            notes.push(self.note(format!("Rank {to} receives them"), sent.at_receiver(receipt.posted)));
        }
        format!(
            "flood: {} {count} messages faster than rank {to} takes them, and up to {} ({}) wait for a receive",
            subject(&senders, "send"),
            format_count(peak.messages.into()),
            format_size_rounded(peak.bytes),
        )
    }

    fn late(
        &self,
        ranks: &[Rank],
        blame: &Blame,
        wait: &Interval<Wait>,
        notes: &mut Vec<CauseNote>,
    ) -> String {
        let Wait { kind, peer, message, .. } = wait.value;
        let excess = self.excess_of_work(peer.rank, wait.ns());
        let (name, object, peers_call) = match kind {
            WaitKind::LateSender if excess.is_some() => {
                ("late sender, from an imbalance", " to send", "sends")
            }
            WaitKind::LateSender => ("late sender", " to send", "sends"),
            WaitKind::LateReceiver => ("late receiver", " to receive", "receives"),
            WaitKind::Progress => ("no progress", " to call MPI again", "calls MPI again"),
            WaitKind::Collective => ("imbalance", " to join a collective", "joins it"),
            WaitKind::Finished => ("imbalance", " to finish", "finishes"),
        };
        notes.extend(self.delay(wait));
        let peers_place = Place::of(self.trace, self.run.site(peer));
        let is_named = notes.iter().any(|note| note.places.last() == Some(&peers_place));
        if !is_named && self.run.site(peer) != self.run.site(wait.value.call) {
            notes.push(self.note(format!("Rank {} then {peers_call}", peer.rank), peer));
        }
        let why = message.filter(|_| kind == WaitKind::LateReceiver).map(|it| self.why_send_waits(it));
        notes.extend(why.into_iter().chain(excess).map(|text| CauseNote { text, places: Vec::new() }));
        let (who, time) = (subject(ranks, "wait"), format_time(blame.own_ns));
        format!("{name}: {who} {time} for {}{object}", culprits(blame))
    }

    fn why_send_waits(&self, message: usize) -> String {
        let message = &self.run.messages[message];
        let size = format_size(message.envelope.size);
        match (message.mode, self.run.eager_below) {
            (Mode::Synchronous, _) => {
                "The send is synchronous, so it waits for its receive at any size".into()
            }
            (_, limit) if self.run.needs_receive(message) => format!(
                "The message has {size}, above the eager limit of {}, so its send waits for its receive",
                format_size(limit.saturating_sub(1))
            ),
            _ => {
                format!("The message has only {size}, but the library held it until the receiver called MPI")
            }
        }
    }

    /// Says so if a rank computes much more than the mean of the others, and by `ns` at least.
    fn excess_of_work(&self, rank: Rank, ns: u64) -> Option<String> {
        let own_ns = self.ranks[rank.index()].computing_ns;
        let all_ns: u64 = self.ranks.iter().map(|time| time.computing_ns).sum();
        let mean_ns = (all_ns - own_ns).checked_div(self.ranks.len() as u64 - 1)?;
        (own_ns.saturating_sub(mean_ns) >= (mean_ns / 10).max(ns / 2)).then(|| {
            let (own, mean) = (format_time(own_ns), format_time(mean_ns));
            format!("In the whole run rank {rank} computes for {own}, and the others for {mean} on average")
        })
    }

    /// Names the code in which a wait's peer spent most time beyond what the waiting rank did, since the two last met.
    fn delay(&self, wait: &Interval<Wait>) -> Option<CauseNote> {
        let Wait { call, peer, .. } = wait.value;
        let last_met_ns = |rank: Rank, other: Rank| {
            let meets = |it: &Wait| it.kind == WaitKind::Collective || it.peer.rank == other;
            let mut earlier = self.waits[rank.index()].iter().rev().filter(|it| it.to_ns <= wait.from_ns);
            earlier.find(|it| meets(&it.value)).map_or(0, |it| it.to_ns)
        };
        let since_ns = last_met_ns(call.rank, peer.rank).max(last_met_ns(peer.rank, call.rank));
        let computing_up_to = |end: CallId| {
            let mut by_region: BTreeMap<Region, u64> = BTreeMap::new();
            let regions =
                (0..=end.index).rev().map(|index| self.run.computing_before(CallId { index, ..end }));
            for (region, times) in regions.take_while(|(_, times)| times.end > since_ns) {
                *by_region.entry(region).or_default() += times.end - times.start.max(since_ns);
            }
            by_region
        };
        let waiters = computing_up_to(call);
        let excess =
            |(region, ns): (Region, u64)| (ns.saturating_sub(*waiters.get(&region).unwrap_or(&0)), region);
        let (excess_ns, region) =
            computing_up_to(peer).into_iter().map(excess).max().filter(|it| it.0 > 0)?;
        let (position, sites) = match region.after {
            Some(after) if after == region.before && self.trace.header().origin.is_engine() => {
                ("here", vec![after])
            }
            Some(after) if after == region.before => ("between two calls from here", vec![after]),
            Some(after) => ("between these calls", vec![after, region.before]),
            None => ("before its first call", vec![region.before]),
        };
        let (late, time, waiter) = (peer.rank, format_time(excess_ns), call.rank);
        Some(CauseNote {
            text: format!(
                "Before the longest wait, rank {late} computes {time} more than rank {waiter} {position}"
            ),
            places: sites.into_iter().map(|site| Place::of(self.trace, site)).collect(),
        })
    }
}

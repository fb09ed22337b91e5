//! Finds where a run of a trace's calls first gets another result than the recorded run did.

use crate::calls::NOTHING;
use crate::{Calls, Fidelity, Recital};
use rendez_model::finding::{Departure, Fact};
use rendez_model::{
    Call, Envelope, Event, FastMap, Note, Operation, Pattern, Program, Rank, Reply, Request, Site, Source,
    Workload,
};
use std::collections::BTreeMap;

/// Follows a run whose wildcards are free. The same calls with their matches forced say what was recorded.
pub struct Rematch {
    forced: Calls,
    ranks: Vec<Follower>,
    /// The first wildcard that took another message or cancel that failed, or else a call that is waiting
    /// where the program's could have returned. From there on, the program might have made other calls.
    pub first: Option<Note>,
    /// Whether `first` is a result, which nothing later can undo.
    settled: bool,
    /// The ranks that are in such a call.
    held: BTreeMap<Rank, Site>,
}

#[derive(Default)]
struct Follower {
    /// Made at the first wildcard, wait or probe, and moved on only at each.
    recital: Option<Box<Recital>>,
    behind: u64,
    /// What each open wildcard matched before. A probe is under [`Request::NULL`].
    recorded: FastMap<Request, (Pattern, Site)>,
    /// Where each open request was cancelled.
    cancels: FastMap<Request, Site>,
}

/// The request and the pattern of a call's receive or probe.
fn sought(call: &Call<'_>) -> Option<(Request, Pattern)> {
    match (call, call.operations().next()) {
        (Call::Probe(probe), _) => Some((Request::NULL, probe.pattern)),
        (_, Some(Operation::Recv(recv))) => Some((recv.request, recv.pattern)),
        _ => None,
    }
}

impl Rematch {
    /// For a run of these calls.
    pub fn new(calls: &Calls) -> Rematch {
        let ranks = (0..calls.ranks()).map(|_| Follower::default()).collect();
        let forced = Calls { fidelity: Fidelity::Forced, ..calls.clone() };
        Rematch { forced, ranks, first: None, settled: false, held: BTreeMap::new() }
    }

    /// Takes a rank's next event.
    pub fn event(&mut self, rank: Rank, event: &Event<'_>) {
        if !self.settled && matches!(event, Event::Returned(_)) && self.held.remove(&rank).is_some() {
            self.name_held();
        }
        match event {
            _ if self.settled => {}
            Event::Called(Call::Cancel(request), site) => {
                let follower = &mut self.ranks[rank.index()];
                follower.cancels.insert(*request, *site);
                follower.behind += 1;
            }
            Event::Called(call, _) => self.called(rank, call),
            Event::Matched(request, message) => self.took(rank, *request, message),
            Event::Returned(Reply::Found(Some(message))) => self.took(rank, Request::NULL, message),
            Event::Returned(Reply::Done(done)) => {
                for done in done.iter() {
                    let cancel = self.ranks[rank.index()].cancels.remove(&done.request);
                    if let Some(site) = cancel.filter(|_| !done.status.cancelled) {
                        return self.settle(rank, site, Departure::CancelledTooLate);
                    }
                }
            }
            _ => {}
        }
    }

    fn called(&mut self, rank: Rank, call: &Call<'_>) {
        let follower = &mut self.ranks[rank.index()];
        let wild = sought(call).and_then(|(request, pattern)| {
            follower.recorded.remove(&request);
            (pattern.from == Source::Any || pattern.tag.is_none()).then_some(request)
        });
        let waits = matches!(call, Call::Wait { .. } | Call::Probe(_));
        if wild.is_none() && !waits {
            return follower.behind += 1;
        }
        let recital = follower.recital.get_or_insert_with(|| Box::new(self.forced.program(rank)));
        // The run itself has read these records, and has reported any damage in them.
        (0..std::mem::take(&mut follower.behind)).for_each(|_| _ = recital.resume(&Reply::None));
        let Ok((forced, site)) = recital.resume(&Reply::None) else { return };
        follower
            .recorded
            .extend(wild.zip(sought(&forced)).map(|(request, (_, pattern))| (request, (pattern, site))));
        if waits && recital.insists {
            self.held.insert(rank, site);
            self.name_held();
        }
    }

    fn name_held(&mut self) {
        self.first = self.held.first_key_value().map(|(&rank, &site)| Note {
            rank,
            site: Some(site),
            fact: Fact::Departs(Departure::HeldForResult),
        });
    }

    fn settle(&mut self, rank: Rank, site: Site, departure: Departure) {
        (self.first, self.settled) =
            (Some(Note { rank, site: Some(site), fact: Fact::Departs(departure) }), true);
    }

    fn took(&mut self, rank: Rank, request: Request, message: &Envelope) {
        let Some((recorded, site)) = self.ranks[rank.index()].recorded.remove(&request) else { return };
        let departure = match (recorded.from, recorded.tag) {
            _ if recorded == NOTHING => Departure::NotCancelled,
            (Source::Rank(source), _) if source != message.source => {
                Departure::Sender { now: message.source, recorded: source }
            }
            (_, Some(tag)) if tag != message.tag => Departure::Tag { now: message.tag, recorded: tag },
            _ => return,
        };
        self.settle(rank, site, departure);
    }
}

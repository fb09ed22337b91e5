//! Finds where a run of a trace's calls first gets another result than the recorded run did.

use crate::calls::MATCHES_NOTHING;
use crate::{Calls, Fidelity, TraceProgram};
use rendez_model::finding::{Departure, Fact};
use rendez_model::{
    Call, Envelope, Event, FastMap, Note, Operation, Pattern, Program, Rank, Reply, Request, Site, Source,
    Workload,
};
use std::collections::BTreeMap;

/// Observes a run whose wildcards are free. The same calls with their matches forced say what was recorded.
pub struct DepartureFinder {
    forced: Calls,
    ranks: Vec<RankState>,
    /// The first wildcard that took another message or cancel that failed, or else a call that is waiting
    /// where the program's could have returned. From there on, the program might have made other calls.
    pub first: Option<Note>,
    /// Whether `first` is a result, which nothing later can undo.
    is_final: bool,
    /// The ranks that are in such a call.
    held: BTreeMap<Rank, Site>,
}

#[derive(Default)]
struct RankState {
    /// The rank's calls with their recorded matches. It is made and advanced only at a wildcard, a wait or a probe.
    program: Option<Box<TraceProgram>>,
    /// How many calls the run has made since `program` was last advanced.
    calls_behind: u64,
    /// What each open wildcard matched before. A probe is under [`Request::NULL`].
    recorded: FastMap<Request, (Pattern, Site)>,
    /// Where each open request was cancelled.
    cancels: FastMap<Request, Site>,
}

/// The request and the pattern of a call's receive or probe.
fn pattern_of(call: &Call<'_>) -> Option<(Request, Pattern)> {
    match (call, call.operations().next()) {
        (Call::Probe(probe), _) => Some((Request::NULL, probe.pattern)),
        (_, Some(Operation::Recv(recv))) => Some((recv.request, recv.pattern)),
        _ => None,
    }
}

impl DepartureFinder {
    /// For a run of these calls.
    pub fn new(calls: &Calls) -> DepartureFinder {
        let ranks = (0..calls.ranks()).map(|_| RankState::default()).collect();
        let forced = Calls { fidelity: Fidelity::Forced, ..calls.clone() };
        DepartureFinder { forced, ranks, first: None, is_final: false, held: BTreeMap::new() }
    }

    /// Takes a rank's next event.
    pub fn event(&mut self, rank: Rank, event: &Event<'_>) {
        if !self.is_final && matches!(event, Event::Returned(_)) && self.held.remove(&rank).is_some() {
            self.report_first_held();
        }
        match event {
            _ if self.is_final => {}
            Event::Called(Call::Cancel(request), site) => {
                let state = &mut self.ranks[rank.index()];
                state.cancels.insert(*request, *site);
                state.calls_behind += 1;
            }
            Event::Called(call, _) => self.called(rank, call),
            Event::Matched(request, message) => self.took(rank, *request, message),
            Event::Returned(Reply::Found(Some(message))) => self.took(rank, Request::NULL, message),
            Event::Returned(Reply::Done(done)) => {
                for done in done.iter() {
                    let cancel = self.ranks[rank.index()].cancels.remove(&done.request);
                    if let Some(site) = cancel.filter(|_| !done.status.cancelled) {
                        return self.finish_with(rank, site, Departure::CancelledTooLate);
                    }
                }
            }
            _ => {}
        }
    }

    fn called(&mut self, rank: Rank, call: &Call<'_>) {
        let state = &mut self.ranks[rank.index()];
        let wild = pattern_of(call).and_then(|(request, pattern)| {
            state.recorded.remove(&request);
            (pattern.from == Source::Any || pattern.tag.is_none()).then_some(request)
        });
        let waits = matches!(call, Call::Wait { .. } | Call::Probe(_));
        if wild.is_none() && !waits {
            return state.calls_behind += 1;
        }
        let program = state.program.get_or_insert_with(|| Box::new(self.forced.program(rank)));
        // The run itself has read these records, and has reported any damage in them.
        (0..std::mem::take(&mut state.calls_behind)).for_each(|_| _ = program.resume(&Reply::None));
        let Ok((forced, site)) = program.resume(&Reply::None) else { return };
        state
            .recorded
            .extend(wild.zip(pattern_of(&forced)).map(|(request, (_, pattern))| (request, (pattern, site))));
        if waits && program.held_for_result {
            self.held.insert(rank, site);
            self.report_first_held();
        }
    }

    fn report_first_held(&mut self) {
        self.first = self.held.first_key_value().map(|(&rank, &site)| Note {
            rank,
            site: Some(site),
            fact: Fact::Departs(Departure::HeldForResult),
        });
    }

    fn finish_with(&mut self, rank: Rank, site: Site, departure: Departure) {
        (self.first, self.is_final) =
            (Some(Note { rank, site: Some(site), fact: Fact::Departs(departure) }), true);
    }

    fn took(&mut self, rank: Rank, request: Request, message: &Envelope) {
        let Some((recorded, site)) = self.ranks[rank.index()].recorded.remove(&request) else { return };
        let departure = match (recorded.from, recorded.tag) {
            _ if recorded == MATCHES_NOTHING => Departure::NotCancelled,
            (Source::Rank(source), _) if source != message.source => {
                Departure::Sender { now: message.source, recorded: source }
            }
            (_, Some(tag)) if tag != message.tag => Departure::Tag { now: message.tag, recorded: tag },
            _ => return,
        };
        self.finish_with(rank, site, departure);
    }
}

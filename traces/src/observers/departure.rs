//! Finds where a run of a trace's calls stops being one that their program is known to make.
//!
//! There are two ways. A call may get another result than it did in the recorded run, after which the program might have
//! made other calls. Or a call may be left waiting for its recorded result, where the program's would have taken another.

use crate::analysis::accepts;
use crate::calls::MATCHES_NOTHING;
use crate::{Analysis, Calls, Fidelity, Held, Origin, TraceProgram};
use rendez_model::finding::{Departure, Fact};
use rendez_model::{
    Call, Envelope, Event, FastMap, Note, Operation, Pattern, Program, Rank, Reply, Request, Site, Source,
    Workload,
};

/// Observes a run of a trace's calls, and makes the same calls beside it with the other [`Fidelity`]. The forced ones
/// say what each wildcard matched before, and the free ones what it asked for.
pub struct DepartureFinder {
    counterpart: Calls,
    ranks: Vec<RankState>,
    /// The first wildcard that took another message, or cancel that failed.
    pub other_result: Option<Note>,
}

#[derive(Default)]
struct RankState {
    /// The rank's calls in the counterpart. It is made and advanced only where they may differ, and at a wait.
    program: Option<Box<TraceProgram>>,
    /// How many calls the run has made since `program` was last advanced.
    calls_behind: u64,
    /// What each open wildcard matched before. Here and in `posted`, a probe is under [`Request::NULL`].
    recorded: FastMap<Request, (Pattern, Site)>,
    /// Where each open request was cancelled.
    cancels: FastMap<Request, Site>,
    /// The call that the rank is in, if that waits for its recorded result.
    held: Option<(Held, Site)>,
    /// If receives may be narrower than the program's, those that have no message yet.
    posted: FastMap<Request, Posted>,
    posted_count: u64,
    /// For each envelope without its size, the latest-posted receive that has taken such a message.
    last_takers: FastMap<Envelope, u64>,
}

/// A receive or a probe.
struct Posted {
    /// How many the rank had posted before.
    number: u64,
    /// What the program may have asked for, if that is more than this run does.
    wider: Option<Pattern>,
    site: Site,
}

/// The request and the pattern of a call's receive or probe.
fn pattern_of(call: &Call<'_>) -> Option<(Request, Pattern)> {
    match (call, call.operations().next()) {
        (Call::Probe(probe), _) => Some((Request::NULL, probe.pattern)),
        (_, Some(Operation::Recv(recv))) => Some((recv.request, recv.pattern)),
        _ => None,
    }
}

impl RankState {
    /// The pending receives that are narrower than the program's, each with the program's pattern.
    fn narrowed(&self) -> impl Iterator<Item = (Request, &Posted, Pattern)> {
        self.posted.iter().filter_map(|(&request, posted)| Some((request, posted, posted.wider?)))
    }

    /// Whether a later receive has taken a message that one of those would have had.
    fn was_overtaken(&self) -> bool {
        self.narrowed().any(|(_, posted, wider)| {
            self.last_takers.iter().any(|(message, &taker)| taker > posted.number && accepts(&wider, message))
        })
    }
}

impl DepartureFinder {
    /// For a run of these calls, which are not verbatim.
    pub fn new(calls: &Calls) -> DepartureFinder {
        let ranks = (0..calls.ranks()).map(|_| RankState::default()).collect();
        let fidelity = if calls.fidelity == Fidelity::Free { Fidelity::Forced } else { Fidelity::Free };
        DepartureFinder { counterpart: Calls { fidelity, ..calls.clone() }, ranks, other_result: None }
    }

    /// The first call that is still waiting for its recorded result, where the program's could have had another.
    pub fn first_held(&self) -> Option<Note> {
        (0..).map(Rank).zip(&self.ranks).find_map(|(rank, state)| {
            let narrowed = state.narrowed().map(|(_, posted, _)| posted).min_by_key(|posted| posted.number);
            let site = state.held.as_ref().map(|&(_, site)| site).or(narrowed.map(|posted| posted.site))?;
            Some(Note { rank, site: Some(site), fact: Fact::Departs(Departure::HeldForResult) })
        })
    }

    /// Whether a receive is pending that may be narrower than the program's.
    pub fn has_narrowed_receive(&self) -> bool {
        self.ranks.iter().any(|state| state.narrowed().next().is_some())
    }

    /// For a run that can go no further, whether a deadlock remains if each held call may have any result that the
    /// program's could. `analysis` has followed the same run.
    pub fn deadlock_is_certain(&self, analysis: &mut Analysis) -> bool {
        for (rank, state) in (0..).map(Rank).zip(&self.ranks) {
            if state.was_overtaken() {
                return false;
            }
            state.held.iter().for_each(|(held, _)| analysis.widen_call(rank, held));
            state.narrowed().for_each(|(request, _, wider)| analysis.widen_receive(rank, request, wider));
        }
        analysis.hang(true).violation.is_some()
    }

    /// Takes a rank's next event.
    pub fn event(&mut self, rank: Rank, event: &Event<'_>) {
        let state = &mut self.ranks[rank.index()];
        if let Event::Returned(_) = event {
            state.held = None;
        }
        match event {
            _ if self.other_result.is_some() => {}
            Event::Called(Call::Cancel(request), site) => {
                state.cancels.insert(*request, *site);
                state.calls_behind += 1;
            }
            Event::Called(call, site) => self.called(rank, call, *site),
            Event::Matched(request, message) => self.took(rank, *request, message),
            Event::Returned(Reply::Found(Some(message))) => self.took(rank, Request::NULL, message),
            Event::Returned(Reply::NotYet) => _ = state.posted.remove(&Request::NULL),
            Event::Returned(Reply::Done(done)) => {
                for done in done.iter() {
                    state.posted.remove(&done.request);
                    if let Some(site) = state.cancels.remove(&done.request).filter(|_| !done.status.cancelled)
                    {
                        return self.depart(rank, site, Departure::CancelledTooLate);
                    }
                }
            }
            _ => {}
        }
    }

    fn called(&mut self, rank: Rank, call: &Call<'_>, site: Site) {
        let state = &mut self.ranks[rank.index()];
        let is_forced = self.counterpart.fidelity == Fidelity::Free;
        // OTF2 keeps what a receive matched, and not what it asked for.
        let lacks_wildcards = self.counterpart.trace.header().origin == Origin::Otf2;
        let own = pattern_of(call).filter(|(_, pattern)| pattern.from != Source::Null);
        let is_wild = own.is_some_and(|(_, pattern)| pattern.from == Source::Any || pattern.tag.is_none());
        let mut other = None;
        if is_wild || (is_forced && own.is_some()) || matches!(call, Call::Wait { .. } | Call::Probe(_)) {
            let program = state.program.get_or_insert_with(|| Box::new(self.counterpart.program(rank)));
            // The run itself has read these records, and has reported any damage in them.
            (0..std::mem::take(&mut state.calls_behind)).for_each(|_| _ = program.resume(&Reply::None));
            other = program.resume(&Reply::None).ok().and_then(|(call, _)| Some(pattern_of(&call)?.1));
            state.held = program.held_for_result.take().map(|held| (held, site));
        } else {
            state.calls_behind += 1;
        }
        let Some((request, pattern)) = own else { return };
        if is_forced || lacks_wildcards {
            let asked = if lacks_wildcards {
                Some(Pattern { from: Source::Any, tag: None, ..pattern })
            } else {
                other
            };
            let wider = asked.filter(|&asked| asked != pattern);
            state.posted.insert(request, Posted { number: state.posted_count, wider, site });
            state.posted_count += 1;
        } else {
            state.recorded.remove(&request);
            state.recorded.extend(other.filter(|_| is_wild).map(|recorded| (request, (recorded, site))));
        }
    }

    fn depart(&mut self, rank: Rank, site: Site, departure: Departure) {
        self.other_result = Some(Note { rank, site: Some(site), fact: Fact::Departs(departure) });
    }

    fn took(&mut self, rank: Rank, request: Request, message: &Envelope) {
        let state = &mut self.ranks[rank.index()];
        if let Some(posted) = state.posted.remove(&request) {
            let taker = state.last_takers.entry(Envelope { size: 0, ..*message }).or_default();
            *taker = posted.number.max(*taker);
        }
        let Some((recorded, site)) = state.recorded.remove(&request) else { return };
        let departure = match (recorded.from, recorded.tag) {
            _ if recorded == MATCHES_NOTHING => Departure::NotCancelled,
            (Source::Rank(source), _) if source != message.source => {
                Departure::Sender { now: message.source, recorded: source }
            }
            (_, Some(tag)) if tag != message.tag => Departure::Tag { now: message.tag, recorded: tag },
            _ => return,
        };
        self.depart(rank, site, departure);
    }
}

//! One pass over a run's records: pairs sends with receives, and keeps what each rank is waiting for.

mod hang;
mod inbox;
mod output;
mod verdict;

pub use hang::{CutOffRanks, FinalState, Hang};
pub use inbox::MessageHistory;
pub(crate) use inbox::accepts;
pub use output::{CallKind, Timeline, Totals};

use crate::{Record, RecordedCollective, ServiceLog, Trace};
use inbox::Inbox;
use output::kind_of;
use rendez_model::monitor::{Agreement, Attendance, Unstored};
use rendez_model::{
    Call, CollectiveCall, Comm, Done, Envelope, Event, Execution, FastMap, InputError, Mode, Operation,
    Pattern, Quorum, Rank, Reply, Request, Site, Source, Violation,
};
use smallvec::SmallVec;

/// An operation that has been started and not yet returned to the program.
#[derive(Clone, Copy, Debug)]
enum OpenOperation {
    Send {
        to: Rank,
        message: Envelope,
        mode: Mode,
        id: u64,
    },
    Receive {
        pattern: Pattern,
        site: Site,
        /// When it took its message, if the trace has said so.
        matched_ns: Option<u64>,
    },
    /// Under this request, which is [`Request::NULL`] for a recorded one that blocks.
    Collective(Request),
    Local,
}

/// The call that a rank is in.
#[derive(Clone, Debug)]
struct CurrentCall {
    site: Site,
    since_ns: u64,
    kind: CallKind,
    /// Whether it returns without waiting for another rank.
    returns: bool,
    quorum: Quorum,
    /// What it waits for, besides [`RankState::listed`].
    own: Option<OpenOperation>,
}

/// One rank, as far as its records have been read.
#[derive(Clone, Debug, Default)]
struct RankState {
    current_call: Option<CurrentCall>,
    /// The requests that its last call starts or waits for.
    listed: Vec<Request>,
    open: FastMap<Request, OpenOperation>,
    inbox: Inbox,
    /// How many of its receives have no message yet.
    posted: u32,
    last_site: Option<Site>,
    last_ns: u64,
    /// Whether its last reply was that of a failed test or probe.
    polling: bool,
    finished: bool,
    /// Whether its log is known to be whole up to when it was killed.
    gone: bool,
    has_cancelled: bool,
}

/// A receiver was given the message of the sender `served`, by the call at `site`, while another was `waiting`.
#[derive(Clone, Copy, Debug)]
struct Bypass {
    waiting: MessageHistory,
    site: Option<Site>,
    served: Rank,
}

/// Gathers what the reports show. Its memory grows with what is in progress, not with the run's length.
pub struct Analysis<P = ()> {
    /// Is given each call, message and packet, for a picture.
    pub timeline: P,
    /// How each receiver served each sender.
    pub service: ServiceLog,
    trace: Trace,
    from_arrival: bool,
    rank_states: Vec<RankState>,
    agreement: Agreement,
    /// The first disagreement on a collective.
    mismatch: Option<Violation>,
    /// The last bypass of the longest run of them.
    worst_bypass: Option<Bypass>,
    ran_out: bool,
    overtaking_hint: bool,
    totals: Totals,
    span_ns: Option<[u64; 2]>,
    /// How many messages have been paired with their receives, and the sum of the times for which they waited.
    waits: u64,
    waited_ns: u128,
}

impl<P: Timeline> Analysis<P> {
    /// For a run of this trace's job, which need not be the recorded one.
    ///
    /// A message waits from its arrival if the trace has arrivals, and otherwise from its send.
    pub fn new(trace: &Trace, timeline: P) -> Analysis<P> {
        Analysis {
            timeline,
            service: ServiceLog::default(),
            trace: trace.clone(),
            from_arrival: trace.header().origin.is_engine(),
            rank_states: vec![RankState::default(); trace.header().ranks as usize],
            agreement: Agreement::default(),
            mismatch: None,
            ran_out: false,
            overtaking_hint: false,
            worst_bypass: None,
            totals: Totals::default(),
            span_ns: None,
            waits: 0,
            waited_ns: 0,
        }
    }

    /// Analyses the recorded run.
    pub fn of(trace: &Trace, timeline: P) -> Result<Analysis<P>, InputError> {
        let mut analysis = Analysis::new(trace, timeline);
        trace.each(|rank, entry| analysis.record(rank, entry.at_ns, &entry.record))?;
        analysis.close();
        Ok(analysis)
    }

    /// The figures so far.
    pub fn totals(&self) -> Totals {
        let [first_ns, last_ns] = self.span_ns.unwrap_or_default();
        let mean_wait_ns = (self.waited_ns / u128::from(self.waits.max(1))) as u64;
        Totals { elapsed_ns: last_ns - first_ns, mean_wait_ns, ..self.totals }
    }

    /// Whether waits count from a message's arrival, and not from its send.
    pub fn waits_from_arrival(&self) -> bool {
        self.from_arrival
    }

    /// Whether some rank's records end before its program did.
    pub fn is_partial(&self) -> bool {
        self.rank_states.iter().any(|state| !state.finished)
    }

    /// Whether some rank, making a trace's calls again, came to the end of them before its program's.
    pub fn ran_out(&self) -> bool {
        self.ran_out
    }

    /// Whether a rank has called a cancel.
    pub(crate) fn saw_cancel(&self, rank: Rank) -> bool {
        self.rank_states[rank.index()].has_cancelled
    }

    /// Whether any rank has allowed its messages to overtake.
    pub(crate) fn saw_overtaking_hint(&self) -> bool {
        self.overtaking_hint
    }

    /// Takes in a rank's next record.
    pub fn record(&mut self, rank: Rank, at_ns: u64, record: &Record<'_>) {
        match record {
            Record::Event(event) => return self.event(rank, at_ns, event),
            Record::Packet(packet) => {
                self.count_unexpected_bytes(rank);
                self.rank_states[rank.index()].inbox.last_packet_bytes = packet.len;
                self.totals.unexpected_bytes.get_or_insert(0);
                self.timeline.packet(rank, at_ns, packet);
            }
            Record::Collective(call, site) => self.recorded_collective(rank, at_ns, call, *site),
            Record::Unmodelled(site) => _ = self.enter(rank, at_ns, *site, CallKind::Other),
            Record::Link(activity) => return self.timeline.link(rank, activity),
            Record::Gone => self.rank_states[rank.index()].gone = true,
        }
        self.count(rank, at_ns);
    }

    /// As [`Analysis::record`], for an event.
    pub fn event(&mut self, rank: Rank, at_ns: u64, event: &Event<'_>) {
        match *event {
            Event::Called(ref call, site) => self.called(rank, at_ns, call, site),
            Event::Returned(ref reply) => self.returned(rank, at_ns, reply),
            Event::Arrived(message) => {
                self.rank_states[rank.index()].inbox.arrive(&message, at_ns);
                if self.from_arrival && message.comm < Comm::STORED_COLLECTIVES {
                    self.service.arrived(rank, message, at_ns);
                }
            }
            Event::Matched(request, message) => {
                let state = &mut self.rank_states[rank.index()];
                state.inbox.mark_matched(&message);
                if let Some(OpenOperation::Receive { matched_ns: matched_ns @ None, .. }) =
                    state.open.get_mut(&request)
                {
                    (*matched_ns, state.posted) = (Some(at_ns), state.posted.saturating_sub(1));
                }
            }
            // A send or a collective may complete before its peers come, and then waits for nobody.
            Event::Completed(request, status, _) if status.message.is_none() && !status.cancelled => {
                if let Some(open @ (OpenOperation::Send { .. } | OpenOperation::Collective(_))) =
                    self.rank_states[rank.index()].open.get_mut(&request)
                {
                    let completed = std::mem::replace(open, OpenOperation::Local);
                    self.leave_collective(rank, Some(completed));
                }
            }
            _ => {}
        }
        self.count(rank, at_ns);
    }

    /// Draws what was still in progress at the end.
    pub fn close(&mut self) {
        for (rank, state) in (0..).map(Rank).zip(&self.rank_states) {
            if let Some(current_call) = state.current_call.as_ref().filter(|_| !state.finished) {
                self.timeline.call(
                    rank,
                    current_call.site,
                    [current_call.since_ns, state.last_ns],
                    current_call.kind,
                );
                let ns = if current_call.kind == CallKind::Work {
                    0
                } else {
                    state.last_ns.saturating_sub(current_call.since_ns)
                };
                self.totals.in_calls_ns = self.totals.in_calls_ns.saturating_add(ns);
            }
            state.inbox.histories().for_each(|history| self.timeline.message(history));
        }
    }

    fn count(&mut self, rank: Rank, at_ns: u64) {
        let [first_ns, last_ns] = self.span_ns.unwrap_or([at_ns; 2]);
        self.span_ns = Some([first_ns.min(at_ns), last_ns.max(at_ns)]);
        self.totals.events += 1;
        self.rank_states[rank.index()].last_ns = at_ns;
        self.draw_queues(rank, at_ns);
    }

    fn draw_queues(&mut self, rank: Rank, at_ns: u64) {
        let state = &self.rank_states[rank.index()];
        self.timeline.queues(rank, at_ns, [state.inbox.depth(self.from_arrival), state.posted]);
    }

    /// Counts the unexpected memory between two steps, so that a message which is matched as it arrives is not counted.
    fn count_unexpected_bytes(&mut self, rank: Rank) {
        let held = self.rank_states[rank.index()].inbox.held_bytes;
        self.totals.unexpected_bytes.iter_mut().for_each(|most| *most = held.max(*most));
    }

    fn enter(&mut self, rank: Rank, since_ns: u64, site: Site, kind: CallKind) -> &mut CurrentCall {
        self.count_unexpected_bytes(rank);
        let state = &mut self.rank_states[rank.index()];
        state.listed.clear();
        state.last_site = Some(site);
        state.current_call.insert(CurrentCall {
            site,
            since_ns,
            kind,
            returns: true,
            quorum: Quorum::All,
            own: None,
        })
    }

    fn called(&mut self, rank: Rank, at_ns: u64, call: &Call<'_>, site: Site) {
        if *call == Call::Finish {
            self.ran_out |= site == Trace::END;
            let state = &mut self.rank_states[rank.index()];
            return (state.finished, state.current_call) = (site != Trace::END, None);
        }
        let current_call = self.enter(rank, at_ns, site, kind_of(call));
        match *call {
            Call::Block(_) | Call::SendRecv(..) => current_call.returns = false,
            Call::Wait { ref requests, quorum, blocking } => {
                (current_call.returns, current_call.quorum) = (!blocking, quorum);
                self.rank_states[rank.index()].listed.extend(requests.iter());
                self.totals.timing_calls +=
                    u64::from(!blocking || (quorum != Quorum::All && requests.len() > 1));
            }
            Call::Collective(ref call) => self.enter_collective(rank, CollectiveCall::clone(call), site),
            Call::Probe(probe) => {
                current_call.returns = !probe.blocking;
                current_call.own =
                    Some(OpenOperation::Receive { pattern: probe.pattern, site, matched_ns: None });
                self.totals.wildcards += u64::from(is_wild(probe.pattern));
                self.totals.timing_calls += u64::from(!probe.blocking);
            }
            Call::Cancel(_) => self.rank_states[rank.index()].has_cancelled = true,
            Call::Overtaking { allow, .. } => self.overtaking_hint |= allow,
            _ => {}
        }
        for operation in call.operations() {
            let open = self.start(rank, at_ns, operation, site);
            let state = &mut self.rank_states[rank.index()];
            state.open.insert(operation.request(), open);
            state.listed.push(operation.request());
        }
    }

    fn start(&mut self, rank: Rank, at_ns: u64, operation: Operation, site: Site) -> OpenOperation {
        match operation {
            Operation::Send(send) => {
                let Some(to) = send.to else { return OpenOperation::Local };
                let message = Envelope { source: rank, comm: send.comm, tag: send.tag, size: send.size };
                if send.comm >= Comm::STORED_COLLECTIVES {
                    self.rank_states[to.index()].inbox.send(MessageHistory::new(0, to, message, site, at_ns));
                    return OpenOperation::Send { to, message, mode: send.mode, id: 0 };
                }
                self.totals.messages += 1;
                let id = self.totals.messages;
                if !self.from_arrival {
                    self.service.arrived(to, message, at_ns);
                }
                if let Some(history) =
                    self.rank_states[to.index()].inbox.send(MessageHistory::new(id, to, message, site, at_ns))
                {
                    self.served(&history);
                }
                self.draw_queues(to, at_ns);
                OpenOperation::Send { to, message, mode: send.mode, id }
            }
            Operation::Recv(recv) if recv.pattern.from != Source::Null => {
                self.totals.wildcards += u64::from(is_wild(recv.pattern));
                self.rank_states[rank.index()].posted += 1;
                OpenOperation::Receive { pattern: recv.pattern, site, matched_ns: None }
            }
            Operation::Recv(_) | Operation::RecvClaimed { .. } | Operation::Detach(_) => OpenOperation::Local,
        }
    }

    fn recorded_collective(&mut self, rank: Rank, at_ns: u64, call: &RecordedCollective, site: Site) {
        self.enter(rank, at_ns, site, CallKind::Collective);
        // A replay reports such damage. A picture can do without the collective.
        let Ok(collective) = call.without_blocks(&self.trace, rank) else { return };
        let (request, blocking) = (call.request.unwrap_or(Request::NULL), call.request.is_none());
        let call = CollectiveCall {
            request,
            blocking,
            value: 0,
            execution: Execution::OneStep,
            collective: collective.into(),
        };
        self.enter_collective(rank, call, site);
    }

    fn enter_collective(&mut self, rank: Rank, call: CollectiveCall, site: Site) {
        let (state, open) = (&mut self.rank_states[rank.index()], OpenOperation::Collective(call.request));
        match &mut state.current_call {
            Some(current_call) if call.blocking => {
                (current_call.returns, current_call.own) = (false, Some(open))
            }
            _ => _ = state.open.insert(call.request, open),
        }
        let mismatch =
            self.agreement.record(rank, Attendance::Enter { call, site: Unstored(Some(site)) }).err();
        self.mismatch = self.mismatch.take().or(mismatch);
    }

    fn leave_collective(&mut self, rank: Rank, open: Option<OpenOperation>) {
        if let Some(OpenOperation::Collective(request)) = open {
            // Ranks' clocks differ, so one may seem to leave before another has entered.
            _ = self.agreement.record(rank, Attendance::leave(request));
        }
    }

    fn returned(&mut self, rank: Rank, at_ns: u64, reply: &Reply<'_>) {
        let state = &mut self.rank_states[rank.index()];
        state.polling = *reply == Reply::NotYet;
        let Some(current_call) = state.current_call.take() else { return };
        self.timeline.call(rank, current_call.site, [current_call.since_ns, at_ns], current_call.kind);
        if current_call.kind != CallKind::Work {
            self.totals.in_calls_ns =
                self.totals.in_calls_ns.saturating_add(at_ns.saturating_sub(current_call.since_ns));
        }
        self.leave_collective(rank, current_call.own);
        match (reply, current_call.own) {
            (Reply::Found(Some(found)), Some(OpenOperation::Receive { pattern, .. })) => {
                self.count_bypasses(rank, at_ns, &[pattern], found.source);
            }
            (Reply::Done(done), _) => {
                done.iter().for_each(|done| self.done(rank, at_ns, done, &current_call))
            }
            _ => {}
        }
    }

    fn done(&mut self, rank: Rank, at_ns: u64, done: &Done, current_call: &CurrentCall) {
        let state = &mut self.rank_states[rank.index()];
        let open = state.open.remove(&done.request);
        state.posted = state
            .posted
            .saturating_sub(matches!(open, Some(OpenOperation::Receive { matched_ns: None, .. })).into());
        self.leave_collective(rank, open);
        if let (Some(OpenOperation::Send { to, message, id, .. }), true) = (open, done.status.cancelled) {
            self.rank_states[to.index()].inbox.cancel(&message, id);
            self.service.revoked(to, message, at_ns);
        }
        let Some(message) = done.status.message else { return };
        self.totals.received += 1;
        let mut site = current_call.site;
        if let Some(OpenOperation::Receive { pattern, site: posted_at, matched_ns }) = open {
            let state = &self.rank_states[rank.index()];
            let rivals = if current_call.quorum == Quorum::Any { &state.listed[..] } else { &[] };
            let rivals = rivals.iter().filter_map(|request| match state.open.get(request)? {
                OpenOperation::Receive { pattern, .. } => Some(*pattern),
                _ => None,
            });
            site = posted_at;
            let patterns: SmallVec<[Pattern; 4]> = [pattern].into_iter().chain(rivals).collect();
            // A wildcard passes over those who wait when it matches; a wait for any request, those who do when it returns.
            let chosen_ns = matched_ns.filter(|_| patterns.len() == 1).unwrap_or(at_ns);
            self.count_bypasses(rank, chosen_ns, &patterns, message.source);
        }
        if let Some(history) = self.rank_states[rank.index()].inbox.deliver(&message, site, at_ns) {
            self.served(&history);
        }
    }

    /// A call that could have returned a message for any of these patterns returned one from `taken`.
    fn count_bypasses(&mut self, rank: Rank, at_ns: u64, patterns: &[Pattern], taken: Rank) {
        let RankState { inbox, last_site, .. } = &mut self.rank_states[rank.index()];
        inbox.count_bypasses(patterns, taken, at_ns, self.from_arrival, |waiting, in_a_row| {
            if in_a_row > self.totals.worst_bypass {
                self.totals.worst_bypass = in_a_row;
                self.worst_bypass = Some(Bypass { waiting: *waiting, site: *last_site, served: taken });
            }
            self.service.bypassed(rank, waiting.message.source, in_a_row);
        });
    }

    fn served(&mut self, history: &MessageHistory) {
        self.timeline.message(history);
        if history.message.comm >= Comm::STORED_COLLECTIVES {
            return;
        }
        let given_ns = history.given.map_or(0, |(at_ns, _)| at_ns).max(history.sent_ns);
        let wait_ns = given_ns.saturating_sub(history.waiting_since(self.from_arrival).unwrap_or(given_ns));
        self.waits += 1;
        self.waited_ns += u128::from(wait_ns);
        self.totals.longest_wait_ns = self.totals.longest_wait_ns.max(wait_ns);
        self.service.served(history.to, history.message, given_ns);
    }
}

fn is_wild(pattern: Pattern) -> bool {
    pattern.from == Source::Any || (pattern.tag.is_none() && pattern.from != Source::Null)
}

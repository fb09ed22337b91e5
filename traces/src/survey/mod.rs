//! One pass over a run's records: pairs sends with receives, and keeps what each rank is waiting for.

mod findings;
mod hang;
mod inbox;
mod verdict;

pub use findings::{CallKind, Pen, Totals};
pub use hang::{CutOffRanks, Hang, Standing};
pub use inbox::Passage;

use crate::{Gathering, Record, ServiceLog, Trace};
use findings::kind_of;
use inbox::Inbox;
use rendez_model::monitor::{Agreement, Aside, Attendance};
use rendez_model::{
    Call, CollectiveCall, Done, Envelope, Event, Execution, FastMap, InputError, Mode, Operation, Pattern,
    Quorum, Rank, Reply, Request, Site, Source, Violation,
};
use smallvec::SmallVec;

/// An operation that has been started and not yet returned to the program.
#[derive(Clone, Copy, Debug)]
enum Open {
    Send {
        to: Rank,
        message: Envelope,
        mode: Mode,
        id: u64,
    },
    Receive {
        pattern: Pattern,
        site: Site,
        matched: bool,
    },
    /// Under this request, which is [`Request::NULL`] for a recorded one that blocks.
    Collective(Request),
    Local,
}

/// The call that a rank is in.
#[derive(Clone, Debug)]
struct Inside {
    site: Site,
    since_ns: u64,
    kind: CallKind,
    /// Whether it would have returned by itself.
    returns: bool,
    quorum: Quorum,
    /// What it waits for, besides [`Member::listed`].
    own: Option<Open>,
}

#[derive(Clone, Debug, Default)]
struct Member {
    inside: Option<Inside>,
    listed: Vec<Request>,
    open: FastMap<Request, Open>,
    inbox: Inbox,
    posted: u32,
    last_site: Option<Site>,
    last_ns: u64,
    polling: bool,
    finished: bool,
    gone: bool,
    has_cancelled: bool,
}

/// A receiver was given the message of the sender `served`, by the call at `site`, while another was `waiting`.
#[derive(Clone, Copy, Debug)]
struct Bypass {
    waiting: Passage,
    site: Option<Site>,
    served: Rank,
}

/// Gathers what the reports tell. Its memory grows with what is in progress, not with the run's length.
pub struct Survey<P = ()> {
    /// What it draws on.
    pub pen: P,
    /// How each receiver served each sender.
    pub service: ServiceLog,
    trace: Trace,
    from_arrival: bool,
    members: Vec<Member>,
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

impl<P: Pen> Survey<P> {
    /// For a run of this trace's job, which need not be the recorded one.
    ///
    /// A message waits from its arrival if the trace has arrivals, and otherwise from its send.
    pub fn new(trace: &Trace, pen: P) -> Survey<P> {
        Survey {
            pen,
            service: ServiceLog::default(),
            trace: trace.clone(),
            from_arrival: trace.header().origin.is_engine(),
            members: vec![Member::default(); trace.header().ranks as usize],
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

    /// Surveys the recorded run.
    pub fn of(trace: &Trace, pen: P) -> Result<Survey<P>, InputError> {
        let mut survey = Survey::new(trace, pen);
        trace.each(|rank, entry| survey.record(rank, entry.at_ns, &entry.record))?;
        survey.close();
        Ok(survey)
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
        self.members.iter().any(|member| !member.finished)
    }

    /// Whether some rank, making a trace's calls again, came to the end of them before its program's.
    pub fn ran_out(&self) -> bool {
        self.ran_out
    }

    /// Whether a rank has called a cancel.
    pub(crate) fn saw_cancel(&self, rank: Rank) -> bool {
        self.members[rank.index()].has_cancelled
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
                self.settle(rank);
                self.members[rank.index()].inbox.last_packet_bytes = packet.len;
                self.totals.unexpected_bytes.get_or_insert(0);
                self.pen.packet(rank, at_ns, packet);
            }
            Record::Gathering(call, site) => self.gather(rank, at_ns, call, *site),
            Record::Unmodelled(site) => _ = self.enter(rank, at_ns, *site, CallKind::Other),
            Record::Gone => self.members[rank.index()].gone = true,
        }
        self.count(rank, at_ns);
    }

    /// As [`Survey::record`], for an event.
    pub fn event(&mut self, rank: Rank, at_ns: u64, event: &Event<'_>) {
        match *event {
            Event::Called(ref call, site) => self.called(rank, at_ns, call, site),
            Event::Returned(ref reply) => self.returned(rank, at_ns, reply),
            Event::Arrived(message) => {
                self.members[rank.index()].inbox.arrive(&message, at_ns);
                if self.from_arrival {
                    self.service.arrived(rank, message, at_ns);
                }
            }
            Event::Matched(request, message) => {
                let member = &mut self.members[rank.index()];
                member.inbox.take(&message);
                if let Some(Open::Receive { matched: matched @ false, .. }) = member.open.get_mut(&request) {
                    (*matched, member.posted) = (true, member.posted.saturating_sub(1));
                }
            }
            _ => {}
        }
        self.count(rank, at_ns);
    }

    /// Draws what was still in progress at the end.
    pub fn close(&mut self) {
        for (rank, member) in (0..).map(Rank).zip(&self.members) {
            if let Some(inside) = member.inside.as_ref().filter(|_| !member.finished) {
                self.pen.call(rank, inside.site, [inside.since_ns, member.last_ns], inside.kind);
                let ns = if inside.kind == CallKind::Work {
                    0
                } else {
                    member.last_ns.saturating_sub(inside.since_ns)
                };
                self.totals.in_calls_ns = self.totals.in_calls_ns.saturating_add(ns);
            }
            member.inbox.passages().for_each(|passage| self.pen.message(passage));
        }
    }

    fn count(&mut self, rank: Rank, at_ns: u64) {
        let [first_ns, last_ns] = self.span_ns.unwrap_or([at_ns; 2]);
        self.span_ns = Some([first_ns.min(at_ns), last_ns.max(at_ns)]);
        self.totals.events += 1;
        self.members[rank.index()].last_ns = at_ns;
        self.draw_queues(rank, at_ns);
    }

    fn draw_queues(&mut self, rank: Rank, at_ns: u64) {
        let member = &self.members[rank.index()];
        self.pen.queues(rank, at_ns, [member.inbox.depth(self.from_arrival), member.posted]);
    }

    /// Counts the unexpected memory between two steps, when what was matched on arrival has left.
    fn settle(&mut self, rank: Rank) {
        let held = self.members[rank.index()].inbox.held_bytes;
        self.totals.unexpected_bytes.iter_mut().for_each(|most| *most = held.max(*most));
    }

    fn enter(&mut self, rank: Rank, since_ns: u64, site: Site, kind: CallKind) -> &mut Inside {
        self.settle(rank);
        let member = &mut self.members[rank.index()];
        member.listed.clear();
        member.last_site = Some(site);
        member.inside.insert(Inside { site, since_ns, kind, returns: true, quorum: Quorum::All, own: None })
    }

    fn called(&mut self, rank: Rank, at_ns: u64, call: &Call<'_>, site: Site) {
        if *call == Call::Finish {
            self.ran_out |= site == Trace::END;
            let member = &mut self.members[rank.index()];
            return (member.finished, member.inside) = (site != Trace::END, None);
        }
        let inside = self.enter(rank, at_ns, site, kind_of(call));
        match *call {
            Call::Block(_) | Call::SendRecv(..) => inside.returns = false,
            Call::Wait { ref requests, quorum, blocking } => {
                (inside.returns, inside.quorum) = (!blocking, quorum);
                self.members[rank.index()].listed.extend(requests.iter());
                self.totals.timing_calls +=
                    u64::from(!blocking || (quorum != Quorum::All && requests.len() > 1));
            }
            Call::Collective(ref call) => self.enter_collective(rank, CollectiveCall::clone(call), site),
            Call::Probe(probe) => {
                inside.returns = !probe.blocking;
                inside.own = Some(Open::Receive { pattern: probe.pattern, site, matched: false });
                self.totals.wildcards += u64::from(is_wild(probe.pattern));
                self.totals.timing_calls += u64::from(!probe.blocking);
            }
            Call::Cancel(_) => self.members[rank.index()].has_cancelled = true,
            Call::Overtaking { allow, .. } => self.overtaking_hint |= allow,
            _ => {}
        }
        for operation in call.operations() {
            let open = self.start(rank, at_ns, operation, site);
            let member = &mut self.members[rank.index()];
            member.open.insert(operation.request(), open);
            member.listed.push(operation.request());
        }
    }

    fn start(&mut self, rank: Rank, at_ns: u64, operation: Operation, site: Site) -> Open {
        match operation {
            Operation::Send(send) => {
                let Some(to) = send.to else { return Open::Local };
                let message = Envelope { source: rank, comm: send.comm, tag: send.tag, size: send.size };
                self.totals.messages += 1;
                let id = self.totals.messages;
                if !self.from_arrival {
                    self.service.arrived(to, message, at_ns);
                }
                if let Some(passage) =
                    self.members[to.index()].inbox.send(Passage::new(id, to, message, site, at_ns))
                {
                    self.served(&passage);
                }
                self.draw_queues(to, at_ns);
                Open::Send { to, message, mode: send.mode, id }
            }
            Operation::Recv(recv) if recv.pattern.from != Source::Null => {
                self.totals.wildcards += u64::from(is_wild(recv.pattern));
                self.members[rank.index()].posted += 1;
                Open::Receive { pattern: recv.pattern, site, matched: false }
            }
            Operation::Recv(_) | Operation::RecvClaimed { .. } | Operation::Detach(_) => Open::Local,
        }
    }

    fn gather(&mut self, rank: Rank, at_ns: u64, call: &Gathering, site: Site) {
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
        let (member, open) = (&mut self.members[rank.index()], Open::Collective(call.request));
        match &mut member.inside {
            Some(inside) if call.blocking => (inside.returns, inside.own) = (false, Some(open)),
            _ => _ = member.open.insert(call.request, open),
        }
        let mismatch = self.agreement.record(rank, Attendance::Enter { call, site: Aside(Some(site)) }).err();
        self.mismatch = self.mismatch.take().or(mismatch);
    }

    fn leave_collective(&mut self, rank: Rank, open: Option<Open>) {
        if let Some(Open::Collective(request)) = open {
            // Ranks' clocks differ, so one may seem to leave before another has entered.
            _ = self.agreement.record(rank, Attendance::leave(request));
        }
    }

    fn returned(&mut self, rank: Rank, at_ns: u64, reply: &Reply<'_>) {
        let member = &mut self.members[rank.index()];
        member.polling = *reply == Reply::NotYet;
        let Some(inside) = member.inside.take() else { return };
        self.pen.call(rank, inside.site, [inside.since_ns, at_ns], inside.kind);
        if inside.kind != CallKind::Work {
            self.totals.in_calls_ns =
                self.totals.in_calls_ns.saturating_add(at_ns.saturating_sub(inside.since_ns));
        }
        self.leave_collective(rank, inside.own);
        match (reply, inside.own) {
            (Reply::Found(Some(found)), Some(Open::Receive { pattern, .. })) => {
                self.pass_over(rank, at_ns, &[pattern], found.source);
            }
            (Reply::Done(done), _) => done.iter().for_each(|done| self.done(rank, at_ns, done, &inside)),
            _ => {}
        }
    }

    fn done(&mut self, rank: Rank, at_ns: u64, done: &Done, inside: &Inside) {
        let member = &mut self.members[rank.index()];
        let open = member.open.remove(&done.request);
        member.posted =
            member.posted.saturating_sub(matches!(open, Some(Open::Receive { matched: false, .. })).into());
        self.leave_collective(rank, open);
        if let (Some(Open::Send { to, message, id, .. }), true) = (open, done.status.cancelled) {
            self.members[to.index()].inbox.cancel(&message, id);
            self.service.revoked(to, message, at_ns);
        }
        let Some(message) = done.status.message else { return };
        self.totals.received += 1;
        let mut site = inside.site;
        if let Some(Open::Receive { pattern, site: posted_at, .. }) = open {
            let member = &self.members[rank.index()];
            let rivals = if inside.quorum == Quorum::Any { &member.listed[..] } else { &[] };
            let rivals = rivals.iter().filter_map(|request| match member.open.get(request)? {
                Open::Receive { pattern, .. } => Some(*pattern),
                _ => None,
            });
            site = posted_at;
            let patterns: SmallVec<[Pattern; 4]> = [pattern].into_iter().chain(rivals).collect();
            self.pass_over(rank, at_ns, &patterns, message.source);
        }
        if let Some(passage) = self.members[rank.index()].inbox.give(&message, site, at_ns) {
            self.served(&passage);
        }
    }

    /// A call that could have returned a message for any of these patterns returned one from `taken`.
    fn pass_over(&mut self, rank: Rank, at_ns: u64, patterns: &[Pattern], taken: Rank) {
        let Member { inbox, last_site, .. } = &mut self.members[rank.index()];
        inbox.pass_over(patterns, taken, at_ns, self.from_arrival, |waiting, in_a_row| {
            if in_a_row > self.totals.worst_bypass {
                self.totals.worst_bypass = in_a_row;
                self.worst_bypass = Some(Bypass { waiting: *waiting, site: *last_site, served: taken });
            }
            self.service.bypassed(rank, waiting.message.source, in_a_row);
        });
    }

    fn served(&mut self, passage: &Passage) {
        let given_ns = passage.given.map_or(0, |(at_ns, _)| at_ns).max(passage.sent_ns);
        let wait_ns = given_ns.saturating_sub(passage.waiting_since(self.from_arrival).unwrap_or(given_ns));
        self.waits += 1;
        self.waited_ns += u128::from(wait_ns);
        self.totals.longest_wait_ns = self.totals.longest_wait_ns.max(wait_ns);
        self.service.served(passage.to, passage.message, given_ns);
        self.pen.message(passage);
    }
}

fn is_wild(pattern: Pattern) -> bool {
    pattern.from == Source::Any || (pattern.tag.is_none() && pattern.from != Source::Null)
}

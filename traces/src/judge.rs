//! Judges a run of another MPI library, by showing its calls to the monitor.
//!
//! Such a trace has calls and replies, but not the moments at which messages were matched. MPI's rules of
//! order do not need them: each receive is shown to the monitor with its eventual message, in posting
//! order, once the sender's calls have been shown as far as that message. The rules that do need timing
//! across ranks, for synchronous and ready sends, are not judged.

use crate::calls::Lookahead;
use crate::{Cursor, Record, Trace};
use rendez_model::monitor::{JobMonitor, Tracking};
use rendez_model::{
    Call, Comm, Contents, Done, Envelope, Event, FastMap, InputError, Operation, ProbeCall, Property, Rank,
    RecvCall, Reply, Request, SendCall, Site, Status, Tag, Violation,
};

/// The one request that the monitor is shown: each operation is over before the next starts.
const ONLY_REQUEST: Request = Request(0);

enum JudgeError {
    Unreadable(InputError),
    Violated(Violation),
}

impl From<InputError> for JudgeError {
    fn from(error: InputError) -> JudgeError {
        JudgeError::Unreadable(error)
    }
}

struct RankReader {
    cursor: Cursor,
    lookahead: Lookahead,
    at_ns: u64,
}

struct TraceJudge<'a> {
    job: JobMonitor,
    /// Each rank is read twice over: for its sends, as far as receivers need, and for its receives.
    senders: Vec<RankReader>,
    /// How many messages have been shown and not taken, by sender, receiver, context and tag.
    untaken: FastMap<(Rank, Rank, Comm, Tag), u64>,
    /// Whether a message that nobody sent may only be missing from the trace.
    gaps: bool,
    /// Whether a receive that ends with no message may have taken one.
    receives_freed: bool,
    /// By rank, whether it calls a cancel.
    cancels: &'a [bool],
    /// The sender of the last message that a receive or a probe was shown with.
    last_sender: Option<Rank>,
}

/// The first of MPI's rules that the recorded run breaks. `whole` says that every rank finished.
pub(crate) fn judge(trace: &Trace, whole: bool) -> Result<Option<Violation>, InputError> {
    let ranks = trace.header().ranks;
    let readers = || {
        let reader =
            |rank| RankReader { cursor: trace.cursor(Rank(rank)), lookahead: Lookahead::default(), at_ns: 0 };
        (0..ranks).map(reader).collect::<Vec<_>>()
    };
    let mut cancels = vec![false; ranks as usize];
    trace.each(|rank, entry| {
        cancels[rank.index()] |= matches!(entry.record, Record::Event(Event::Called(Call::Cancel(_), _)))
    })?;
    let gaps = trace.ending().is_none_or(|ending| !ending.unmodelled.is_empty() || ending.holes);
    let receives_freed = trace.ending().is_some_and(|ending| ending.receives_freed);
    let run = |shown_first: Option<Rank>| {
        let job = JobMonitor::new(ranks, Tracking::default());
        let (senders, untaken) = (readers(), FastMap::default());
        let mut judge =
            TraceJudge { job, senders, untaken, gaps, receives_freed, cancels: &cancels, last_sender: None };
        match judge.run(readers(), shown_first, whole && !gaps && !receives_freed) {
            Ok(()) => Ok(None),
            Err(JudgeError::Violated(violation)) => Ok(Some((violation, judge.last_sender))),
            Err(JudgeError::Unreadable(error)) => Err(error),
        }
    };
    let found = match run(None)? {
        // A message that overtook another looks like damage until the monitor knows of its send.
        Some((violation, sender @ Some(_))) if violation.property == Property::Integrity => run(sender)?,
        found => found,
    };
    Ok(found.map(|(violation, _)| violation))
}

impl TraceJudge<'_> {
    /// Every send of the rank `shown_first` is shown at the start, and any other only once a receive needs it.
    fn run(
        &mut self,
        mut receivers: Vec<RankReader>,
        shown_first: Option<Rank>,
        concludes: bool,
    ) -> Result<(), JudgeError> {
        if let Some(sender) = shown_first {
            while self.next_send(sender)? {}
        }
        // Taking turns by time keeps the messages that are shown and not taken as few as they were.
        let mut due: std::collections::BTreeSet<(u64, Rank)> =
            (0..receivers.len() as u32).map(|rank| (0, Rank(rank))).collect();
        while let Some((_, rank)) = due.pop_first() {
            let reader = &mut receivers[rank.index()];
            if self.next_receive(rank, reader)? {
                due.insert((reader.at_ns, rank));
            }
        }
        for rank in (0..receivers.len() as u32).map(Rank).filter(|_| concludes) {
            while self.next_send(rank)? {}
        }
        if concludes { self.job.conclude().map_err(JudgeError::Violated) } else { Ok(()) }
    }

    fn show(&mut self, rank: Rank, event: Event<'_>) -> Result<(), JudgeError> {
        self.job.observe(rank, &event, &mut ()).map_err(JudgeError::Violated)
    }

    fn complete(&mut self, rank: Rank, status: Status, contents: Contents) -> Result<(), JudgeError> {
        self.show(rank, Event::Completed(ONLY_REQUEST, status, contents))?;
        self.show(
            rank,
            Event::Returned(Reply::Done([Done { index: 0, request: ONLY_REQUEST, status }][..].into())),
        )
    }

    /// Shows the rank's next send, if it has one.
    fn next_send(&mut self, rank: Rank) -> Result<bool, JudgeError> {
        let RankReader { cursor, lookahead, .. } = &mut self.senders[rank.index()];
        while let Some(entry) = cursor.read()? {
            let Record::Event(Event::Called(call, site)) = entry.record else { continue };
            let Some(Operation::Send(send @ SendCall { to: Some(to), .. })) = call.operations().last() else {
                continue;
            };
            if self.cancels[rank.index()]
                && lookahead.status(cursor, send.request)?.is_some_and(|status| status.cancelled)
            {
                continue;
            }
            *self.untaken.entry((rank, to, send.comm, send.tag)).or_default() += 1;
            let send = SendCall { request: ONLY_REQUEST, mode: Default::default(), ..send };
            self.show(rank, Event::Called(Call::Block(Operation::Send(send)), site))?;
            self.complete(rank, Status::default(), Contents::Untouched)?;
            return Ok(true);
        }
        Ok(false)
    }

    /// Shows sends until a message like this one waits, and says whether the monitor should hear of its receipt.
    fn show_sends_up_to(&mut self, rank: Rank, message: &Envelope, takes: bool) -> Result<bool, JudgeError> {
        self.last_sender = Some(message.source);
        let key = (message.source, rank, message.comm, message.tag);
        while !self.untaken.contains_key(&key) && self.next_send(message.source)? {}
        match self.untaken.get_mut(&key) {
            None => return Ok(!self.gaps),
            Some(1) if takes => _ = self.untaken.remove(&key),
            Some(count) => *count -= u64::from(takes),
        }
        Ok(true)
    }

    /// Shows the rank's next record if it is a receive or a probe, and says whether there was a record.
    fn next_receive(&mut self, rank: Rank, reader: &mut RankReader) -> Result<bool, JudgeError> {
        let Some(entry) = reader.cursor.read()? else { return Ok(false) };
        reader.at_ns = entry.at_ns;
        let Record::Event(Event::Called(call, site)) = entry.record else { return Ok(true) };
        match (&call, call.operations().next()) {
            (_, Some(Operation::Recv(recv))) => {
                let status = reader.lookahead.status(&reader.cursor, recv.request)?;
                match status.filter(|status| status.message.is_some() || !self.receives_freed) {
                    Some(status) => self.receive(rank, recv, status, site)?,
                    // It may have taken a message that a later receive would otherwise have had, so nothing
                    // after it can be judged.
                    None => return Ok(false),
                }
            }
            (&Call::Probe(probe), _) => {
                let Some(Reply::Found(Some(message))) = Lookahead::reply(&reader.cursor)? else {
                    return Ok(true);
                };
                if let Some(request) = probe.claim {
                    let recv =
                        RecvCall { request, pattern: probe.pattern, room: RecvCall::ENOUGH, area: None };
                    let Some(status) = reader.lookahead.status(&reader.cursor, request)? else {
                        return Ok(false);
                    };
                    self.receive(rank, recv, status, site)?;
                } else if self.show_sends_up_to(rank, &message, false)? {
                    self.show(rank, Event::Called(Call::Probe(ProbeCall { blocking: true, ..probe }), site))?;
                    self.show(rank, Event::Returned(Reply::Found(Some(message))))?;
                }
            }
            _ => {}
        }
        Ok(true)
    }

    fn receive(&mut self, rank: Rank, recv: RecvCall, status: Status, site: Site) -> Result<(), JudgeError> {
        let Some(message) = status.message else { return Ok(()) };
        if self.show_sends_up_to(rank, &message, true)? {
            self.show(
                rank,
                Event::Called(Call::Block(Operation::Recv(RecvCall { request: ONLY_REQUEST, ..recv })), site),
            )?;
            self.show(rank, Event::Matched(ONLY_REQUEST, message))?;
            self.complete(
                rank,
                status,
                Contents::Intact { identity: None, value: status.value, len: message.size },
            )?;
        }
        Ok(())
    }
}

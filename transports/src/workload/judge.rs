//! Merges the ranks' logs and puts them to the monitor.
//!
//! No clock orders them. A rank's log is read on only once its sender's log shows the packet that it handled,
//! and a monitor hears a notice only with the next packet from its author, so it knows what the rank could.

use super::log::{Mark, Record};
use super::{RunOptions, RunReport, Verdict, Watcher};
use crate::launch::{JobEnd, LogSink};
use rendez_model::finding::{Integrity, Kind};
use rendez_model::monitor::{
    self, Agreement, Attendance, Monitor, Notice, NoticeSink, ReadySend, ServiceSink, Tracking,
};
use rendez_model::{Call, Envelope, Event, FastMap, Properties, Property, Rank, Violation};
use std::collections::VecDeque;

/// A rank waits while this much of its log cannot yet be judged.
const BACKLOG_BYTES_MAX: usize = 1 << 20;

/// What is on its way from one rank to another.
#[derive(Clone, Copy)]
enum InFlight {
    Notice(Notice),
    /// With the time at which it was sent.
    Packet(Mark, u64),
}

#[derive(Default)]
struct Backlog {
    bytes: Vec<u8>,
    /// The sender whose log it is waiting for.
    needs: Option<Rank>,
    at_ns: u64,
}

/// Everything that a monitor may speak to.
struct Surroundings<'a, W> {
    /// The rank being judged, and its time.
    rank: Rank,
    at_ns: u64,
    /// By sender and receiver.
    channels: FastMap<(Rank, Rank), VecDeque<InFlight>>,
    agreement: Agreement,
    disagreement: Option<Violation>,
    messages: u64,
    ready_sends: u64,
    any_bypass: bool,
    watcher: &'a mut W,
}

pub(super) struct Judge<'a, W> {
    asked: Properties,
    outcome: bool,
    monitors: Vec<Monitor>,
    backlogs: Vec<Backlog>,
    around: Surroundings<'a, W>,
    /// The ranks whose backlogs may now be read further.
    readable: Vec<Rank>,
    /// The times of the first call and of the last.
    span_ns: Option<(u64, u64)>,
    /// The first bypass, after which the run goes on.
    bypass: Option<Violation>,
    violation: Option<Violation>,
}

impl<'a, W: Watcher> Judge<'a, W> {
    pub fn new(ranks: u32, asked: Properties, options: RunOptions, watcher: &'a mut W) -> Self {
        let tracking =
            Tracking { max_bypass: asked.max_bypass, service: options.service, outcomes: options.outcome };
        let around = Surroundings {
            rank: Rank(0),
            at_ns: 0,
            channels: FastMap::default(),
            agreement: Agreement::default(),
            disagreement: None,
            messages: 0,
            ready_sends: 0,
            any_bypass: false,
            watcher,
        };
        Judge {
            asked,
            outcome: options.outcome,
            monitors: (0..ranks).map(|rank| Monitor::new(Rank(rank), ranks, tracking)).collect(),
            backlogs: (0..ranks).map(|_| Backlog::default()).collect(),
            around,
            readable: Vec::new(),
            span_ns: None,
            bypass: None,
            violation: None,
        }
    }

    /// Judges as much of a rank's backlog as has its causes in the others' logs.
    fn read(&mut self, rank: Rank) -> Result<(), Violation> {
        let mut bytes = std::mem::take(&mut self.backlogs[rank.index()].bytes);
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            let (record, after) =
                postcard::take_from_bytes(rest).map_err(|_| broken(rank, Integrity::GarbledLog))?;
            match record {
                Record::Event(later_ns, event) => self.observe(rank, later_ns, &event)?,
                Record::Sent(later_ns, to, mark) => self.sent(rank, later_ns, to, mark),
                Record::Handling(later_ns, from, header, len) => {
                    let Some(sent_ns) = self.deliver(from, rank, Mark::of(&header))? else {
                        self.backlogs[rank.index()].needs = Some(from);
                        break;
                    };
                    let at_ns = self.advance(rank, later_ns);
                    self.around.watcher.packet(rank, [sent_ns, at_ns], from, &header, len);
                }
            }
            rest = after;
        }
        bytes.drain(..bytes.len() - rest.len());
        self.backlogs[rank.index()].bytes = bytes;
        Ok(())
    }

    /// Moves a rank's time on.
    fn advance(&mut self, rank: Rank, later_ns: u64) -> u64 {
        let at_ns = &mut self.backlogs[rank.index()].at_ns;
        *at_ns = at_ns.saturating_add(later_ns);
        *at_ns
    }

    fn observe(&mut self, rank: Rank, later_ns: u64, event: &Event<'_>) -> Result<(), Violation> {
        let at_ns = self.advance(rank, later_ns);
        (self.around.rank, self.around.at_ns) = (rank, at_ns);
        if let Event::Called(call, _) = event {
            let (first, last) = self.span_ns.unwrap_or((at_ns, at_ns));
            self.span_ns = Some((first.min(at_ns), last.max(at_ns)));
            self.around.messages += sends(call);
        }
        self.around.watcher.event(rank, at_ns, event);
        let verdict = self.monitors[rank.index()].observe(event, &mut self.around);
        match self.around.disagreement.take().map_or(verdict, Err) {
            Err(violation) if violation.property == Property::Bypass => {
                _ = self.bypass.get_or_insert(violation)
            }
            verdict => verdict?,
        }
        Ok(())
    }

    fn sent(&mut self, from: Rank, later_ns: u64, to: Rank, mark: Mark) {
        let at_ns = self.advance(from, later_ns);
        self.around.channels.entry((from, to)).or_default().push_back(InFlight::Packet(mark, at_ns));
        if self
            .backlogs
            .get_mut(to.index())
            .is_some_and(|to| to.needs.take_if(|needs| *needs == from).is_some())
        {
            self.readable.push(to);
        }
    }

    /// Takes a packet out of its channel, with every notice that is ahead of it, and says when it was sent.
    /// `None` if it is not there.
    fn deliver(&mut self, from: Rank, to: Rank, mark: Mark) -> Result<Option<u64>, Violation> {
        let Some(channel) = self.around.channels.get_mut(&(from, to)) else { return Ok(None) };
        let found = channel.iter().enumerate().find_map(|(place, &item)| match item {
            InFlight::Packet(marked, sent_ns) if marked == mark => Some((place, sent_ns)),
            _ => None,
        });
        let Some((place, sent_ns)) = found else { return Ok(None) };
        channel.remove(place);
        // Packets on other lanes, which it has overtaken, stay where they are.
        let mut overtaken = 0;
        for _ in 0..place {
            if let InFlight::Notice(notice) = channel[overtaken] {
                channel.remove(overtaken);
                self.monitors[to.index()].take_notice(from, notice)?;
            } else {
                overtaken += 1;
            }
        }
        Ok(Some(sent_ns))
    }

    /// Judges a job in which nothing more can happen, so that every log is whole.
    fn settle(&mut self) -> Result<(), Violation> {
        if let Some((rank, from)) =
            (0..).map(Rank).zip(&self.backlogs).find_map(|(rank, log)| Some((rank, log.needs?)))
        {
            return Err(broken(rank, Integrity::UnsentPacket { sender: from }));
        }
        let mut channels: Vec<_> = self.around.channels.drain().collect();
        channels.sort_by_key(|&(ends, _)| ends);
        for ((from, to), channel) in channels {
            for item in channel {
                if let InFlight::Notice(notice) = item {
                    self.monitors[to.index()].take_notice(from, notice)?;
                }
            }
        }
        Ok(())
    }

    pub fn conclude(mut self, ending: JobEnd) -> RunReport {
        let finished = matches!(ending, JobEnd::Finished(_));
        let shared_memory = match &ending {
            JobEnd::Finished(results) => results.iter().map(|result| result.footprint).collect(),
            _ => Vec::new(),
        };
        let judgement = match ending {
            JobEnd::Finished(_) => {
                self.settle().and_then(|()| monitor::conclude(&self.monitors, &self.around.agreement))
            }
            JobEnd::Violated(violation) if violation.property == Property::Deadlock => {
                self.settle().and_then(|()| {
                    Err(monitor::explain_deadlock(&self.monitors, &self.around.agreement, |_| true))
                })
            }
            JobEnd::Violated(violation) => Err(violation),
            JobEnd::StoppedByLog | JobEnd::OutOfTime => self.violation.map_or(Ok(()), Err),
        };
        let outcome = self.outcome && finished && judgement.is_ok();
        let untested = [
            (Property::Bypass, self.asked.max_bypass.is_some() && !self.around.any_bypass),
            (Property::Starvation, self.asked.starvation_free),
            (Property::Race, self.asked.deterministic),
        ];
        RunReport {
            verdict: match judgement.err().or(self.bypass) {
                Some(violation) => Verdict::Violated(violation),
                None if finished => Verdict::Passed,
                None => Verdict::Incomplete,
            },
            messages: self.around.messages,
            elapsed_ns: self.span_ns.map_or(0, |(first, last)| last - first),
            outcome: outcome.then(|| self.monitors.iter().map(Monitor::outcome).collect()),
            vacuous: untested
                .into_iter()
                .filter_map(|(property, untested)| untested.then_some(property))
                .collect(),
            unchecked_ready_sends: self.around.ready_sends,
            shared_memory,
        }
    }
}

/// How many messages a call sends.
fn sends(call: &Call<'_>) -> u64 {
    let is_message =
        |operation: &_| matches!(operation, rendez_model::Operation::Send(send) if send.to.is_some());
    call.operations().filter(is_message).count() as u64
}

fn broken(rank: Rank, fault: Integrity) -> Violation {
    Violation::new(Kind::Integrity(rank, fault))
}

impl<W: Watcher> LogSink for Judge<'_, W> {
    fn append(&mut self, rank: Rank, log: &[u8]) -> bool {
        let backlog = &mut self.backlogs[rank.index()];
        backlog.bytes.extend_from_slice(log);
        self.readable.extend(backlog.needs.is_none().then_some(rank));
        while let Some(rank) = self.readable.pop() {
            if let Err(violation) = self.read(rank) {
                self.violation = Some(violation);
                return false;
            }
        }
        true
    }

    fn is_full(&self, rank: Rank) -> bool {
        self.backlogs[rank.index()].bytes.len() > BACKLOG_BYTES_MAX
    }
}

impl<W: Watcher> ServiceSink for Surroundings<'_, W> {
    fn bypassed(&mut self, victim: Rank, run: u32) {
        self.any_bypass = true;
        self.watcher.bypassed(self.rank, victim, run);
    }

    fn served(&mut self, message: &Envelope, _: u32) {
        self.watcher.served(self.rank, self.at_ns, message);
    }
}

impl<W: Watcher> NoticeSink for Surroundings<'_, W> {
    fn notify(&mut self, to: Rank, notice: Notice) {
        self.channels.entry((self.rank, to)).or_default().push_back(InFlight::Notice(notice));
    }

    fn attend(&mut self, attendance: Attendance) {
        if let Err(violation) = self.agreement.record(self.rank, attendance) {
            self.disagreement.get_or_insert(violation);
        }
    }

    fn ready_send(&mut self, _: ReadySend) {
        self.ready_sends += 1;
    }
}

//! Compares a replay with its trace, record by record.

use crate::{Cursor, Packet, Record, Step, StepKind, Trace};
use rendez_model::finding::render::phrases::details;
use rendez_model::{Event, InputError, Property, Rank, Reply};
use serde::Serialize;
use std::fmt;

/// The first point at which a replay differs from its trace. It displays as one line for each.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Divergence {
    /// The number of the step, from 1.
    pub step: u64,
    /// The rank at which it shows. `None` if only the verdict differs.
    pub rank: Option<Rank>,
    /// What the rank did in the trace.
    pub recorded: String,
    /// What it does now.
    pub replayed: String,
    #[serde(skip)]
    past_last_record: bool,
}

impl Divergence {
    /// The engine cannot take a recorded step, after so many that it has `taken`.
    pub fn of_refused_step(taken: u64, step: &Step) -> Divergence {
        let recorded = match step.kind {
            StepKind::Advance => "returns from its call".into(),
            StepKind::Retry => "tries a link again".into(),
            StepKind::Collective(_) => "leaves a collective".into(),
            StepKind::Deferred => "makes a match or buffers a send".into(),
            StepKind::Packet(from, ..) => format!("handles a packet from rank {from}"),
            StepKind::Finished(peer, _) => format!("learns that a transfer with rank {peer} is over"),
            StepKind::Link(peer, step) => format!("has its link with rank {peer} take the step {step:?}"),
            StepKind::Serve(from, _) | StepKind::Offload(from, _) => {
                format!("has its link serve rank {from}")
            }
        };
        let (rank, replayed) = (Some(step.rank), "cannot".into());
        Divergence { step: taken + 1, rank, recorded, replayed, past_last_record: false }
    }

    /// All of so many steps went as recorded, but the two runs violate different properties.
    pub fn of_verdict(steps: u64, recorded: Option<Property>, replayed: Option<Property>) -> Divergence {
        let [recorded, replayed] = [recorded, replayed]
            .map(|property| property.map_or("violates nothing".into(), |it| format!("violates {it}")));
        Divergence { step: steps, rank: None, recorded, replayed, past_last_record: false }
    }

    /// Whether the replay only went on after the rank's last record.
    pub fn is_past_last_record(&self) -> bool {
        self.past_last_record
    }
}

impl fmt::Display for Divergence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = self.rank.map_or("the run".into(), |rank| format!("rank {rank}"));
        write!(f, "in the trace, {subject} {}\n  in the replay, it {}", self.recorded, self.replayed)
    }
}

/// Expects each rank's records again, in order and at any times.
pub struct ExpectedRecords {
    trace: Trace,
    cursors: Vec<Cursor>,
    steps: u64,
    failure: Option<Result<Divergence, InputError>>,
}

impl ExpectedRecords {
    /// At the trace's start.
    pub fn new(trace: &Trace) -> ExpectedRecords {
        let cursors = (0..trace.header().ranks).map(|rank| trace.cursor(Rank(rank))).collect();
        ExpectedRecords { trace: trace.clone(), cursors, steps: 0, failure: None }
    }

    /// Takes the replay's next record of a rank.
    pub fn record(&mut self, rank: Rank, replayed: &Record<'_>) {
        if self.failure.is_some() {
            return;
        }
        self.failure = match self.cursors[rank.index()].read().map(|entry| entry.map(|entry| entry.record)) {
            Ok(Some(recorded)) if same(&recorded, replayed) => None,
            Ok(recorded) => Some(Ok(self.divergence(rank, recorded.as_ref(), Some(replayed)))),
            Err(error) => Some(Err(error)),
        };
    }

    /// A step of the replay is over.
    pub fn step(&mut self) {
        self.steps += 1;
    }

    /// The first difference so far.
    pub fn difference(&self) -> Result<Option<Divergence>, InputError> {
        self.failure.clone().transpose()
    }

    /// The first record that the replay left out, once it is over.
    pub fn first_left_out(mut self) -> Result<Option<Divergence>, InputError> {
        for rank in (0..self.trace.header().ranks).map(Rank) {
            if let Some(entry) = self.cursors[rank.index()].read()? {
                return Ok(Some(self.divergence(rank, Some(&entry.record), None)));
            }
        }
        Ok(None)
    }

    fn divergence(
        &self,
        rank: Rank,
        recorded: Option<&Record<'_>>,
        replayed: Option<&Record<'_>>,
    ) -> Divergence {
        let records = [recorded, replayed];
        let mut descriptions =
            records.map(|record| record.map_or("does nothing more".into(), |it| self.describe(it)));
        if descriptions[0] == descriptions[1] {
            descriptions = records.map(|record| format!("has {}", serde_json::json!(record)));
        }
        let past_last_record = recorded.is_none();
        let [recorded, replayed] = descriptions;
        Divergence { step: self.steps + 1, rank: Some(rank), recorded, replayed, past_last_record }
    }

    fn describe(&self, record: &Record<'_>) -> String {
        match record {
            Record::Packet(Packet { from, kind, len, .. }) => {
                format!("handles {} from rank {from}, with {len} bytes", kind.as_str())
            }
            Record::Event(Event::Called(_, site)) => {
                format!("calls {}", self.trace.locate(*site))
            }
            Record::Event(Event::Arrived(message)) => {
                format!("sees rank {}'s message arrive ({})", message.source, details(message))
            }
            Record::Event(Event::Matched(request, message)) => {
                format!(
                    "matches request {request} with rank {}'s message ({})",
                    message.source,
                    details(message)
                )
            }
            Record::Event(Event::Completed(request, ..)) => format!("completes request {request}"),
            Record::Event(Event::Returned(Reply::NotYet)) => "returns from its call with nothing".into(),
            Record::Event(Event::Returned(_)) => "returns from its call".into(),
            other => format!("has {}", serde_json::json!(other)),
        }
    }
}

fn same(recorded: &Record<'_>, replayed: &Record<'_>) -> bool {
    match (recorded, replayed) {
        (Record::Packet(a), Record::Packet(b)) => (a.from, a.kind, a.len) == (b.from, b.kind, b.len),
        (Record::Link(a), Record::Link(b)) => (a.peer, &a.event) == (b.peer, &b.event),
        _ => recorded == replayed,
    }
}

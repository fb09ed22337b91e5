//! Holds a replay against its trace, record by record.

use crate::{Cursor, Packet, PacketKind, Record, Trace};
use rendez_model::finding::render::phrases::details;
use rendez_model::{Event, InputError, Rank, Reply};

/// The first point at which a replay is not its trace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Divergence {
    /// How many steps went as recorded.
    pub step: u64,
    /// Where it shows.
    pub rank: Rank,
    /// What the rank did in the trace.
    pub recorded: String,
    /// What it does now.
    pub replayed: String,
}

impl Divergence {
    /// Whether it is only that the rank's records had ended.
    pub fn is_at_end(&self) -> bool {
        self.recorded == NOTHING
    }
}

const NOTHING: &str = "does nothing more";

/// Expects each rank's records again, in order and at any times.
pub struct Echo {
    trace: Trace,
    cursors: Vec<Cursor>,
    steps: u64,
    failure: Option<Result<Divergence, InputError>>,
}

impl Echo {
    /// At the trace's start.
    pub fn new(trace: &Trace) -> Echo {
        let cursors = (0..trace.header().ranks).map(|rank| trace.cursor(Rank(rank))).collect();
        Echo { trace: trace.clone(), cursors, steps: 0, failure: None }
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
    pub fn remainder(mut self) -> Result<Option<Divergence>, InputError> {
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
        let mut told = records.map(|record| record.map_or(NOTHING.into(), |it| self.tell(it)));
        if told[0] == told[1] {
            told = records.map(|record| format!("has {}", serde_json::json!(record)));
        }
        let [recorded, replayed] = told;
        Divergence { step: self.steps, rank, recorded, replayed }
    }

    fn tell(&self, record: &Record<'_>) -> String {
        match record {
            Record::Packet(Packet { from, kind, len, .. }) => {
                format!("handles {} from rank {from}, with {len} bytes", PacketKind::NAMES[*kind as usize])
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
        _ => recorded == replayed,
    }
}

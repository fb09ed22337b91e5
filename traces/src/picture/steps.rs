//! The engine's own account of each step, with the step's time in the trace.

use super::finding::Line;
use crate::{Cursor, Entry, Record, StepKind, Trace};
use rendez_model::finding::{Activity, Fact, LayerState, Transcript};
use rendez_model::{Event, FastMap, InputError, Note, Rank};
use serde::Serialize;

/// One step of one rank.
#[derive(Serialize)]
pub(super) struct StepMark {
    rank: Rank,
    pub at_ns: u64,
    pub lines: Vec<Line>,
    /// The layers whose state it changes, as it leaves them. Flow control's state is the credits.
    layers: Vec<LayerState>,
}

/// The steps of a trace, of which this is the whole transcript.
pub(super) fn steps(trace: &Trace, transcript: &Transcript) -> Result<Vec<StepMark>, InputError> {
    let (mut clocks, mut marks) = (FastMap::<Rank, Clock>::default(), Vec::new());
    for ((number, step), notes) in (0..).zip(trace.steps().into_iter().flatten()).zip(&transcript.steps) {
        let step = step?;
        let clock = clocks.entry(step.rank).or_insert_with(|| Clock {
            cursor: trace.cursor(step.rank),
            links: trace.cursor(step.rank),
            at_ns: 0,
        });
        let at_ns = if trace.header().untimed { number } else { clock.time_of(step.kind)? };
        let (lines, layers) =
            (notes.iter().map(Line::of).collect(), notes.iter().filter_map(layer).collect());
        marks.push(StepMark { rank: step.rank, at_ns, lines, layers });
    }
    Ok(marks)
}

fn layer(note: &Note) -> Option<LayerState> {
    let Fact::Does(activity) = &note.fact else { return None };
    if let Activity::Layer(state) = &**activity { Some(state.clone()) } else { None }
}

/// Finds the times of one rank's steps, which a schedule does not have, among that rank's records.
struct Clock {
    cursor: Cursor,
    /// Reads only the records of lossy links, which keep a time of their own.
    links: Cursor,
    at_ns: u64,
}

impl Clock {
    /// A step that makes a call, handles a packet or moves a lossy link has the time of that record. Any other has
    /// happened by the time of the last record before the next such step.
    fn time_of(&mut self, step: StepKind) -> Result<u64, InputError> {
        if let StepKind::Link(..) = step {
            while let Some(entry) = self.links.read()? {
                if let Record::Link(activity) = entry.record {
                    return Ok(activity.at_ns);
                }
            }
        }
        loop {
            let before = self.cursor.position();
            let Some(Entry { at_ns, record }) = self.cursor.read()? else { return Ok(self.at_ns) };
            match (step, record) {
                (StepKind::Advance, Record::Event(Event::Called(..)))
                | (StepKind::Packet(..), Record::Packet(_)) => {
                    self.at_ns = at_ns;
                    return Ok(at_ns);
                }
                (StepKind::Advance, Record::Event(Event::Returned(_))) => self.at_ns = at_ns,
                (_, Record::Event(Event::Called(..) | Event::Returned(_)) | Record::Packet(_)) => {
                    self.cursor.seek(before);
                    return Ok(self.at_ns);
                }
                _ => self.at_ns = at_ns,
            }
        }
    }
}

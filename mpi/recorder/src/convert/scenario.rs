//! What an exported scenario tells the recorder of itself. The numbers here are those of the exporter's `runtime.h`.

use super::RankConverter;
use crate::log::{self, Log, Op, Raw};
use crate::sites::LoggedFrame;
use rendez_model::{FastMap, Location, Properties, Property, Site, Violation};
use rendez_traces::Header;
use std::io;
use std::ops::Range;

/// One record of [`Op::Note`].
enum Note {
    File(String),
    Title(String),
    Properties(Properties),
    Role(Range<u32>, String),
    Statement {
        number: u64,
        line: u32,
        column: u32,
        text: String,
    },
    Violation {
        statement: u64,
        property: Property,
        message: String,
    },
    /// A message had no room for its stamp.
    Unstamped,
}

impl Note {
    /// `None` for a kind that a later release added.
    fn of(raw: &Raw) -> Option<Note> {
        let ([first, second, third], (text, _)) = ([1, 2, 3].map(|at| raw.field(at)), log::text(raw.rest(4)));
        Some(match raw.field(0) {
            0 => Note::File(text),
            1 => Note::Title(text),
            2 => Note::Properties(Properties {
                max_bypass: first.try_into().ok(),
                starvation_free: second != 0,
                deterministic: third != 0,
            }),
            3 => Note::Role(first as u32..second as u32, text),
            4 => Note::Statement { number: first, line: second as u32, column: third as u32, text },
            5 => {
                let property =
                    *[Property::Assertion, Property::Integrity, Property::Usage].get(second as usize)?;
                Note::Violation { statement: first, property, message: text }
            }
            6 => Note::Unstamped,
            _ => return None,
        })
    }
}

/// The scenario that the recorded program was exported from. For any other program it stays empty.
#[derive(Default)]
pub(super) struct Scenario {
    file: Option<String>,
    title: Option<String>,
    properties: Properties,
    roles: Vec<(Range<u32>, String)>,
    /// By their numbers in the exported program.
    statements: FastMap<u64, Location>,
    /// The sites that are statements of the scenario.
    pub locations: FastMap<Site, Location>,
    /// The earliest violation that a rank found itself, and its time.
    pub violation: Option<(u64, Violation)>,
}

impl Scenario {
    /// Reads the notes with which rank 0's log starts.
    pub fn read_description(&mut self, log: &mut Log) -> io::Result<()> {
        while let Some(raw) = log.take_if(|op| matches!(op, Op::Members | Op::Note))? {
            match Some(&raw).filter(|raw| raw.op == Op::Note).and_then(Note::of) {
                Some(Note::File(file)) => self.file = Some(file),
                Some(Note::Title(title)) => self.title = Some(title),
                Some(Note::Properties(properties)) => self.properties = properties,
                Some(Note::Role(ranks, name)) => self.roles.push((ranks, name)),
                _ => {}
            }
        }
        Ok(())
    }

    /// Adds the scenario's title, roles and properties to the recording's header.
    pub fn describe(&self, header: Header) -> Header {
        Header { title: self.title.clone(), roles: self.roles.clone(), properties: self.properties, ..header }
    }
}

impl RankConverter<'_> {
    /// The site of a call with these frames. The shim gives a statement as its number in no object.
    pub(super) fn site(&mut self, call: String, frames: Vec<LoggedFrame>) -> Site {
        let scenario = &mut self.conversion.scenario;
        let statement = match &frames[..] {
            [LoggedFrame::Native { object, return_address }] if object.is_empty() => {
                scenario.statements.get(return_address).cloned()
            }
            _ => None,
        };
        let site = self.conversion.sites.add(call, frames);
        scenario.locations.extend(statement.map(|location| (site, location)));
        site
    }

    pub(super) fn note(&mut self, raw: &Raw) {
        match Note::of(raw) {
            Some(Note::Statement { number, line, column, text }) => {
                let file = self.conversion.scenario.file.clone().unwrap_or("the scenario".into());
                self.conversion.scenario.statements.insert(number, Location { file, line, column, text });
            }
            Some(Note::Violation { statement, property, message }) => {
                let frame = LoggedFrame::Native { object: String::new(), return_address: statement };
                let site = self.site(String::new(), vec![frame]);
                let earliest = &mut self.conversion.scenario.violation;
                if earliest.as_ref().is_none_or(|&(at_ns, _)| raw.at_ns < at_ns) {
                    *earliest = Some((
                        raw.at_ns,
                        Violation::stopped(self.rank, property, Some(site), message.into()),
                    ));
                }
            }
            Some(Note::Unstamped) => {
                self.conversion.caveats.insert("some short messages had no room for a stamp, so equal ones may have changed places unseen");
            }
            _ => {}
        }
    }
}

//! Writes a workload's run as a trace that needs no other file.

use crate::{Ending, Header, Record, Step, TraceWriter};
use rendez_model::{AnyWorkload, Event, FastMap, InputError, Rank, Site, Workload};
use std::path::Path;

/// A [`TraceWriter`] that takes roles, properties and the places of calls from the workload.
pub struct Tracer {
    out: TraceWriter,
    job: AnyWorkload,
    located: FastMap<Site, ()>,
}

impl Tracer {
    /// Starts the file.
    pub fn create(path: &Path, job: &AnyWorkload, mut header: Header) -> Result<Tracer, InputError> {
        header.properties = job.properties();
        for (rank, role) in (0..job.ranks()).filter_map(|rank| Some((rank, job.role(Rank(rank))?))) {
            match header.roles.last_mut() {
                Some((ranks, last)) if ranks.end == rank && last == role => ranks.end += 1,
                _ => header.roles.push((rank..rank + 1, role.into())),
            }
        }
        Ok(Tracer { out: TraceWriter::create(path, &header)?, job: job.clone(), located: FastMap::default() })
    }

    /// Adds to a rank's history.
    pub fn record(&mut self, rank: Rank, at_ns: u64, record: &Record<'_>) {
        if let Record::Event(Event::Called(_, site)) = record {
            self.locate(*site);
        }
        self.out.record(rank, at_ns, record);
    }

    /// Adds to the schedule.
    pub fn step(&mut self, step: &Step) {
        self.out.step(step);
    }

    /// Ends the trace, and reports the first error in writing it.
    pub fn finish(mut self, mut ending: Ending) -> Result<(), InputError> {
        let notes = ending.violation.iter().flat_map(|violation| &violation.notes);
        let notes = notes.chain(&ending.story).chain(&ending.repeats);
        notes.filter_map(|note| note.site).for_each(|site| self.locate(site));
        for &site in self.located.keys() {
            ending.stacks.entry(site.0).or_insert_with(|| self.job.stack(site));
        }
        ending.stacks.retain(|_, stack| !stack.is_empty());
        self.out.finish(Some(ending)).map(drop)
    }

    fn locate(&mut self, site: Site) {
        if self.located.insert(site, ()).is_none() {
            self.out.site(site, self.job.locate(site));
        }
    }
}

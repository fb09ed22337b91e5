//! Other tools' traces.

mod otf2;
mod simgrid;

pub use simgrid::SimgridAmbiguity;

use crate::{Ending, Header, Trace, TraceWriter};
use rendez_model::{FastMap, InputError, Location, Site};
use std::path::Path;

/// A format that can be imported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Foreign {
    /// An OTF2 archive, named by its anchor file.
    Otf2,
    /// A time-independent trace of SimGrid's: an index of files, or one file of actions.
    Simgrid,
}

impl Foreign {
    /// The format of a file, if it is one of these.
    pub fn at(path: &Path) -> Option<Foreign> {
        match path.extension() {
            _ if Trace::is_at(path) => None,
            Some(extension) if extension == "otf2" => Some(Foreign::Otf2),
            _ => simgrid::is_at(path).then_some(Foreign::Simgrid),
        }
    }

    /// Converts it, into a temporary file.
    pub fn import(self, path: &Path) -> Result<Trace, InputError> {
        let ImportedTrace { out, ending, .. } = match self {
            Foreign::Otf2 => otf2::import(path)?,
            Foreign::Simgrid => simgrid::import(path)?,
        };
        Trace::of(out.finish(Some(ending))?, path.display().to_string())
    }
}

/// A trace that is being imported.
struct ImportedTrace {
    out: TraceWriter,
    ending: Ending,
    source: String,
    sites: FastMap<String, Site>,
}

impl ImportedTrace {
    fn new(header: &Header) -> Result<ImportedTrace, InputError> {
        let (ending, sites) = Default::default();
        Ok(ImportedTrace {
            out: TraceWriter::temporary(header)?,
            ending,
            source: header.source.clone(),
            sites,
        })
    }

    /// The site of all the calls that are described so.
    fn site(&mut self, text: &str) -> Site {
        if let Some(&site) = self.sites.get(text) {
            return site;
        }
        let site = Site(self.sites.len() as u32);
        self.out.site(site, Location { file: self.source.clone(), line: 0, column: 0, text: text.into() });
        self.sites.insert(text.into(), site);
        site
    }

    fn unmodelled(&mut self, call: &str) {
        *self.ending.unmodelled.entry(call.into()).or_default() += 1;
    }

    /// Says that the format has lost something on which any verdict would rest.
    fn lost(&mut self, caveat: &str) {
        self.ending.holes = true;
        self.caveat(caveat);
    }

    fn caveat(&mut self, caveat: &str) {
        if !self.ending.caveats.iter().any(|known| known == caveat) {
            self.ending.caveats.push(caveat.into());
        }
    }
}

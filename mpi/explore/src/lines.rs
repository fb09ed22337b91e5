//! The program's call sites, and their files and lines.

use crate::tables::Set;
use rendez_control::CallSite;
use rendez_debuginfo::{DebugInfo, Frame, object_and_offset};
use rendez_model::finding::render::phrases;
use rendez_model::{FastMap, Location, Site};
use std::path::{Path, PathBuf};

/// An instruction that called an MPI function, or that crashed.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Address {
    /// The MPI function; empty for a crash or an exit.
    function: String,
    /// The executable or shared library.
    object: PathBuf,
    /// The address in that object; 0 if no frame of the program's own was found.
    address: u64,
}

/// Numbers a job's call sites, and finds them in the source when asked.
#[derive(Debug, Default)]
pub(crate) struct CallSites {
    sites: Set<Address>,
    debug_info: DebugInfo,
    /// The lines of each source file that has been read. A file that cannot be read has none.
    sources: FastMap<PathBuf, Vec<String>>,
    located: FastMap<Site, Location>,
}

impl CallSites {
    pub fn put(&mut self, place: CallSite<'_>, executable: &Path) -> Site {
        let object = if place.object.is_empty() { executable } else { Path::new(place.object) };
        let site = Address { function: place.function.into(), object: object.into(), address: place.address };
        Site(self.sites.insert_full(site).0 as u32)
    }

    /// The MPI function called there; empty for a crash or an exit.
    pub fn function(&self, site: Site) -> &str {
        self.sites.get_index(site.index()).map_or("", |site| &site.function)
    }

    /// "`MPI_Send` at ring.c:12", for the middle of a sentence.
    pub fn describe(&mut self, site: Site) -> String {
        let at = self.locate(site);
        let function = self.function(site);
        phrases::call_at(if function.is_empty() { "its end" } else { function }, &at)
    }

    /// Without debug information, the file is the object and an address in it, and the line is 0.
    pub fn locate(&mut self, site: Site) -> Location {
        let Some(call) = self.sites.get_index(site.index()) else {
            return Location { file: "the program".into(), line: 0, column: 0, text: String::new() };
        };
        let find = || {
            let frames = if call.address == 0 {
                Vec::new()
            } else {
                self.debug_info.frames(&call.object, call.address)
            };
            match frames.first() {
                Some(frame) => {
                    let lines =
                        self.sources.entry(frame.file.clone()).or_insert_with(|| lines_of(&frame.file));
                    call.in_source(frame, lines)
                }
                None => call.in_object(),
            }
        };
        self.located.entry(site).or_insert_with(find).clone()
    }
}

impl Address {
    fn in_source(&self, frame: &Frame, lines: &[String]) -> Location {
        let statement = lines.get(frame.line as usize - 1);
        let indent = statement.map_or(0, |text| text.chars().take_while(|c| c.is_whitespace()).count());
        Location {
            file: frame.file.display().to_string(),
            line: frame.line,
            column: indent as u32 + 1,
            text: statement.map_or(&*self.function, |text| text.trim()).into(),
        }
    }

    fn in_object(&self) -> Location {
        let file = match self.address {
            0 => self.object.file_name().unwrap_or_default().display().to_string(),
            address => object_and_offset(&self.object, address),
        };
        let text = if self.function.is_empty() { "the end of the process" } else { &self.function };
        Location { file, line: 0, column: 0, text: text.into() }
    }
}

fn lines_of(file: &Path) -> Vec<String> {
    String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).lines().map(String::from).collect()
}

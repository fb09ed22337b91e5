//! The job's call sites, and their places in the source.

use rendez_debuginfo::{DebugInfo, Frame, object_and_offset};
use rendez_model::{FastMap, Location, Site};
use std::path::PathBuf;

/// A place in the program that called an MPI function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct CallSite {
    /// The executable or shared library.
    object: PathBuf,
    /// The address in that object to which the call returns.
    return_address: u64,
    /// The MPI function.
    call: String,
}

/// Gives one number to a call site, whichever ranks report it.
#[derive(Debug, Default)]
pub(crate) struct Sites {
    numbers: FastMap<CallSite, Site>,
    /// By number.
    all: Vec<CallSite>,
}

impl Sites {
    pub fn add(&mut self, object: String, return_address: u64, call: String) -> Site {
        let site = CallSite { object: object.into(), return_address, call };
        *self.numbers.entry(site).or_insert_with_key(|site| {
            self.all.push(site.clone());
            Site(self.all.len() as u32 - 1)
        })
    }

    /// The MPI function that is called at a site.
    pub fn call(&self, site: Site) -> &str {
        self.all.get(site.index()).map_or("an unknown call", |site| &site.call)
    }

    /// Every site with its place. It has a line if its code has debug information.
    pub fn locate(&self) -> Vec<(Site, Location)> {
        let mut debug_info = DebugInfo::default();
        (0..).map(Site).zip(self.all.iter().map(|site| site.locate(&mut debug_info))).collect()
    }
}

impl CallSite {
    fn locate(&self, debug_info: &mut DebugInfo) -> Location {
        // A return address may belong to the line after the call.
        let frames = debug_info.frames(&self.object, self.return_address.saturating_sub(1));
        let Some(Frame { function, file, line }) = frames.first() else {
            let file = object_and_offset(&self.object, self.return_address);
            return Location { file, line: 0, column: 0, text: self.call.clone() };
        };
        let text =
            function.as_ref().map_or(self.call.clone(), |function| format!("{} in {function}", self.call));
        Location { file: file.display().to_string(), line: *line, column: 1, text }
    }
}

//! The program's call sites, and their files and lines. Binutils' `addr2line` reads the debug information.

use crate::tables::Set;
use rendez_control::CallSite;
use rendez_model::{FastMap, Location, Site};
use std::path::{Path, PathBuf};
use std::process::Command;

/// The most addresses on one command line.
const BATCH_MAX: usize = 1000;

#[derive(Debug, PartialEq, Eq, Hash)]
struct Address {
    function: String,
    object: PathBuf,
    address: u64,
}

#[derive(Debug, Default)]
pub(crate) struct CallSites {
    addresses: Set<Address>,
    located: FastMap<usize, Location>,
}

impl CallSites {
    pub fn put(&mut self, place: CallSite<'_>, executable: &Path) -> Site {
        let object = if place.object.is_empty() { executable } else { Path::new(place.object) };
        let address =
            Address { function: place.function.into(), object: object.into(), address: place.address };
        Site(self.addresses.insert_full(address).0 as u32)
    }

    /// The MPI function called there; empty for a crash or an exit.
    pub fn function(&self, site: Site) -> &str {
        self.addresses.get_index(site.index()).map_or("", |address| &address.function)
    }

    /// "`MPI_Send` at ring.c:12", for the middle of a sentence.
    pub fn describe(&mut self, site: Site) -> String {
        let Location { file, line, .. } = self.locate(site);
        let function = match self.function(site) {
            "" => "its end",
            function => function,
        };
        if line == 0 { format!("{function} in {file}") } else { format!("{function} at {file}:{line}") }
    }

    /// Without debug information, the file is the object and an address in it, and the line is 0.
    pub fn locate(&mut self, site: Site) -> Location {
        let Some(wanted) = self.addresses.get_index(site.index()) else {
            return Location { file: "the program".into(), line: 0, column: 0, text: String::new() };
        };
        if !self.located.contains_key(&site.index()) {
            let others = (self.addresses.iter().enumerate())
                .filter(|(index, other)| other.object == wanted.object && !self.located.contains_key(index));
            let batch: Vec<_> = [(site.index(), wanted)].into_iter().chain(others.take(BATCH_MAX)).collect();
            let mut addr2line = Command::new("addr2line");
            addr2line
                .arg("-e")
                .arg(&wanted.object)
                .args(batch.iter().map(|(_, it)| format!("{:#x}", it.address)));
            let found = addr2line.output().map(|output| output.stdout).unwrap_or_default();
            let (found, mut sources) = (String::from_utf8_lossy(&found), FastMap::default());
            for ((index, address), line) in batch.into_iter().zip(found.lines().chain(std::iter::repeat("")))
            {
                self.located.insert(
                    index,
                    in_source(address, line, &mut sources).unwrap_or_else(|| in_object(address)),
                );
            }
        }
        self.located[&site.index()].clone()
    }
}

/// A path as the user would type it here.
fn shown(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    path.strip_prefix(here).unwrap_or(path).components().collect::<PathBuf>().display().to_string()
}

fn in_object(Address { function, object, address }: &Address) -> Location {
    let name = object.file_name().unwrap_or_default().display();
    let file = if *address == 0 { name.to_string() } else { format!("{name}+{address:#x}") };
    let text = if function.is_empty() { "the end of the process" } else { function };
    Location { file, line: 0, column: 0, text: text.into() }
}

/// Reads "`FILE:LINE (discriminator N)`". `sources` keeps the files that have been read.
fn in_source<'a>(
    address: &Address,
    found: &'a str,
    sources: &mut FastMap<&'a str, String>,
) -> Option<Location> {
    let (file, line) = found.rsplit_once(':').filter(|_| address.address != 0)?;
    let line: u32 = line.split(' ').next()?.parse().ok().filter(|&line| line > 0)?;
    let read = || String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).into_owned();
    let source = sources.entry(file).or_insert_with(read).lines().nth(line as usize - 1);
    let indent = source.map_or(0, |text| text.chars().take_while(|c| c.is_whitespace()).count());
    let text = source.map_or(&*address.function, str::trim).into();
    Some(Location { file: shown(Path::new(file)), line, column: indent as u32 + 1, text })
}

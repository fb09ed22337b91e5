//! The job's call sites, and their places in the source.

use rendez_model::{FastMap, Location, Site};
use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Stdio};

/// How many addresses go on one command line.
const ADDRESSES_MAX: usize = 1000;

#[derive(Debug, Default)]
pub(crate) struct Sites {
    numbers: FastMap<(String, u64, String), Site>,
    /// The file of code, the return address in it, and the call's name.
    all: Vec<(String, u64, String)>,
}

impl Sites {
    pub fn add(&mut self, module: String, address: u64, call: String) -> Site {
        *self.numbers.entry((module, address, call)).or_insert_with_key(|key| {
            self.all.push(key.clone());
            Site(self.all.len() as u32 - 1)
        })
    }

    pub fn call(&self, site: Site) -> &str {
        self.all.get(site.index()).map_or("an unknown call", |(_, _, call)| call)
    }

    /// A site has a line if its code has debug information and `addr2line` is installed.
    pub fn locate(&self) -> Vec<(Site, Location)> {
        let mut by_module = BTreeMap::<&str, Vec<(Site, u64)>>::new();
        (0..).zip(&self.all).for_each(|(site, (module, address, _))| {
            by_module.entry(module).or_default().push((Site(site), *address))
        });
        let mut located = Vec::new();
        for (module, sites) in by_module
            .iter()
            .flat_map(|(module, sites)| sites.chunks(ADDRESSES_MAX).map(move |sites| (module, sites)))
        {
            let answers = symbolise(module, sites.iter().map(|&(_, address)| address));
            let mut answers = answers.lines();
            for &(site, address) in sites {
                let (function, place) = (answers.next().unwrap_or("??"), answers.next().unwrap_or_default());
                located.push((site, location(module, address, self.call(site), function, place)));
            }
        }
        located
    }
}

/// Two lines for each address: its function, then `file:line`.
fn symbolise(module: &str, addresses: impl Iterator<Item = u64>) -> String {
    // A return address may belong to the line after the call.
    let within_calls = addresses.map(|address| format!("{:#x}", address.saturating_sub(1)));
    let output = Command::new("addr2line")
        .args(["-f", "-C", "-e", module])
        .args(within_calls)
        .stdin(Stdio::null())
        .output();
    output.map_or(String::new(), |output| String::from_utf8_lossy(&output.stdout).into())
}

fn location(module: &str, address: u64, call: &str, function: &str, place: &str) -> Location {
    let known = place.split(" (discriminator").next().and_then(|place| place.rsplit_once(':'));
    let known =
        known.and_then(|(file, line)| Some((Path::new(file), line.parse().ok().filter(|&line| line > 0)?)));
    let Some((file, line)) = known else {
        // Without debug information the function is only the nearest exported one, which may mislead.
        let file = format!("{}+{address:#x}", Path::new(module).file_name().unwrap_or_default().display());
        return Location { file, line: 0, column: 0, text: call.into() };
    };
    let here = std::env::current_dir().unwrap_or_default();
    let file = file.strip_prefix(here).unwrap_or(file).display().to_string();
    Location { file, line, column: 1, text: format!("{call} in {function}") }
}

//! SimGrid's time-independent traces: a line for each action, which starts with its rank.
//!
//! The format loses much: communicators, requests, matches, and some calls altogether. `actions` converts what is
//! there, and marks the trace as having holes where it sees that something is lost. `ambiguity` finds what could
//! be lost unseen.

mod actions;
mod ambiguity;

pub use ambiguity::SimgridAmbiguity;

use super::ImportedTrace;
use crate::line_feeds::LineFeeds;
use crate::{Header, Origin};
use actions::Importer;
use rendez_model::{InputError, RANKS_MAX};
use std::borrow::Cow;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

/// Room for an `alltoallv` over the most ranks.
const LINE_BYTES_MAX: u64 = 32 << 20;
/// Whole lines are read, this much at once.
const BATCH_BYTES: u64 = 32 << 10;

/// Visits each line that is neither blank nor a comment, until `visit` says to stop or finds fault with one.
fn each_line(path: &Path, mut visit: impl FnMut(&str) -> Result<bool, String>) -> Result<(), InputError> {
    let file = File::open(path)
        .map_err(|error| InputError::new(format!("cannot read {}: {error}", path.display())))?;
    let (mut input, mut lines, mut number) = (BufReader::new(LineFeeds::new(file)), Vec::new(), 1u64);
    let fault = |number: u64, how: &str| InputError::new(format!("{}:{number}: {how}", path.display()));
    loop {
        lines.clear();
        let read = input.by_ref().take(BATCH_BYTES).read_to_end(&mut lines);
        let read = read.and_then(|_| input.by_ref().take(LINE_BYTES_MAX).read_until(b'\n', &mut lines));
        read.map_err(|error| fault(number, &error.to_string()))?;
        if lines.is_empty() {
            return Ok(());
        }
        // A byte that is not UTF-8 spoils only its own word.
        let lines = str::from_utf8(&lines).map_or_else(|_| String::from_utf8_lossy(&lines), Cow::Borrowed);
        for line in lines.split_terminator('\n') {
            let text = line.strip_prefix('\u{feff}').unwrap_or(line).trim_ascii();
            if !text.is_empty()
                && !text.starts_with('#')
                && !visit(text).map_err(|how| fault(number, &how))?
            {
                return Ok(());
            }
            number += 1;
        }
    }
}

fn first_line(path: &Path) -> Option<String> {
    let mut first = None;
    path.is_file().then(|| each_line(path, |line| Ok(first.replace(line.into()).is_some())));
    first
}

fn has_actions(path: &Path) -> bool {
    let line = first_line(path).unwrap_or_default();
    line.split_once([' ', '\t'])
        .is_some_and(|(rank, rest)| rank.parse::<u32>().is_ok() && rest.trim_start().starts_with("init"))
}

/// An index names its files from wherever `smpirun` was started, and may since have been moved with them.
fn listed_file(index: &Path, name: &str) -> PathBuf {
    let (folder, name) = (index.parent().unwrap_or(Path::new("")), Path::new(name));
    let tail = name.iter().skip(name.iter().count().saturating_sub(2)).collect::<PathBuf>();
    [folder.join(name), folder.join(tail)].into_iter().find(|path| path.is_file()).unwrap_or(name.into())
}

pub(super) fn is_at(path: &Path) -> bool {
    has_actions(path) || first_line(path).is_some_and(|name| has_actions(&listed_file(path, &name)))
}

pub(super) fn import(path: &Path) -> Result<ImportedTrace, InputError> {
    let mut files = Vec::new();
    if has_actions(path) {
        files.push(path.into());
    } else {
        each_line(path, |name| {
            files.push(listed_file(path, name));
            Ok(true)
        })?;
    }
    let mut ranks = files.len();
    if let [only] = &files[..] {
        ranks = 0;
        each_line(only, |line| {
            ranks += usize::from(line.split_ascii_whitespace().nth(1) == Some("init"));
            Ok(true)
        })?;
    }
    if !(1..=RANKS_MAX as usize).contains(&ranks) {
        return Err(InputError::new(format!(
            "{} has {ranks} ranks, and must have 1 to {RANKS_MAX}",
            path.display()
        )));
    }
    let header = Header {
        carrier: "SimGrid".into(),
        ..Header::new(Origin::Simgrid, path.display().to_string(), ranks as u32)
    };
    let read = |null_receivers| {
        let mut importer = Importer::new(ImportedTrace::new(&header)?, ranks, null_receivers);
        files.iter().try_for_each(|file| each_line(file, |line| importer.line(line).map(|()| true)))?;
        Ok::<_, InputError>(importer)
    };
    // Only the count of all messages can show that a rank's receives were from `MPI_PROC_NULL`.
    let importer = read(Vec::new())?;
    match importer.null_receivers() {
        ranks if ranks.is_empty() => Ok(importer.imported),
        ranks => Ok(read(ranks)?.imported),
    }
}

//! SimGrid's time-independent traces: a line for each action, which starts with its rank.
//!
//! The format loses much: communicators, requests, matches, and some calls altogether. `actions` converts what is
//! there, and marks the trace as having holes where it sees that something is lost. `ambiguity` finds what could
//! be lost unseen.

mod actions;
mod ambiguity;
mod lines;

pub use ambiguity::SimgridAmbiguity;

use super::ImportedTrace;
use crate::{Header, Origin};
use actions::Importer;
use lines::each_line;
use rendez_model::{InputError, RANKS_MAX};
use std::path::{Path, PathBuf};

fn first_line(path: &Path) -> Option<String> {
    let mut first = None;
    path.is_file()
        .then(|| each_line(path, |line| Ok(first.replace(line.text.trim_ascii().into()).is_some())));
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
        each_line(path, |line| {
            files.push(listed_file(path, line.text.trim_ascii()));
            Ok(true)
        })?;
    }
    let mut ranks = files.len();
    if let [only] = &files[..] {
        ranks = 0;
        each_line(only, |line| {
            ranks += usize::from(line.words.get(1).is_some_and(|word| word.text == "init"));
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
        files.iter().try_for_each(|file| each_line(file, |line| importer.line(line.words).map(|()| true)))?;
        Ok::<_, InputError>(importer)
    };
    // Only the count of all messages can show that a rank's receives were from `MPI_PROC_NULL`.
    let importer = read(Vec::new())?;
    match importer.null_receivers() {
        ranks if ranks.is_empty() => Ok(importer.imported),
        ranks => Ok(read(ranks)?.imported),
    }
}

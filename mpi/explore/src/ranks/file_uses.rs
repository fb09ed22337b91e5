//! Which ranks have used which files.

use rendez_model::Rank;
use rendez_world::Access;
use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};

type ByPath<T> = BTreeMap<PathBuf, BTreeMap<Rank, Vec<(Access, T)>>>;

/// Accesses, each with a `T` that says when it was made.
#[derive(Clone)]
pub(crate) struct FileUses<T> {
    reads: ByPath<T>,
    writes: ByPath<T>,
}

impl<T> Default for FileUses<T> {
    fn default() -> Self {
        FileUses { reads: ByPath::new(), writes: ByPath::new() }
    }
}

impl<T> FileUses<T> {
    /// Adds an access, in place of an equal one that the rank has just made.
    pub fn add(&mut self, rank: Rank, access: Access, when: T) {
        let by_path = if access.writes { &mut self.writes } else { &mut self.reads };
        let own = by_path.entry(access.path.clone()).or_default().entry(rank).or_default();
        match own.iter_mut().rev().take(8).find(|(earlier, _)| *earlier == access) {
            Some((_, then)) => *then = when,
            None => own.push((access, when)),
        }
    }

    /// The accesses of other ranks that conflict with one of `rank`'s.
    pub fn conflicts<'a>(
        &'a self,
        rank: Rank,
        access: &'a Access,
    ) -> impl Iterator<Item = (Rank, &'a Access, &'a T)> {
        let tables = [&self.writes].into_iter().chain(access.writes.then_some(&self.reads));
        let related = tables.filter(|table| !table.is_empty()).flat_map(|table| {
            let below = table.range::<Path, _>((Bound::Excluded(&*access.path), Bound::Unbounded));
            let below = below.take_while(|(path, _)| path.starts_with(&access.path)).map(|(_, uses)| uses);
            access.path.ancestors().filter_map(|path| table.get(path)).chain(below)
        });
        let others = related.flatten().filter(move |(other, _)| **other != rank);
        let uses = others.flat_map(|(other, uses)| uses.iter().map(|(access, when)| (*other, access, when)));
        uses.filter(|(_, other, _)| access.conflicts_with(other))
    }
}

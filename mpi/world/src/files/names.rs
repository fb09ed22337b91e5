//! Making, linking, removing and renaming. The caller has checked that the change is legal.

use std::path::{Path, PathBuf};

use rustix::io::Result;

use super::overlay::rebase;
use super::{Node, Overlay};

/// A node that has lost its name, with the changed names below it.
pub struct Detached {
    path: PathBuf,
    node: Node,
    below: Vec<(PathBuf, Option<Node>)>,
}

impl Overlay {
    /// Makes a node that has no name yet, for `path` in `folder`. `create` makes its file in the store.
    pub fn make<T>(
        &mut self,
        folder: &Node,
        path: &Path,
        create: impl FnOnce(&Path) -> Result<T>,
    ) -> Result<(Node, T)> {
        let (node, created) = self.store.make(folder.id.device, path, create)?;
        self.places.insert(node.origin.clone(), path.into());
        self.version += 1;
        Ok((node, created))
    }

    /// Gives `node` the name `path`, which is free.
    pub fn link(&mut self, path: &Path, node: &Node) {
        let links = self.link_changes.entry(node.id).or_default();
        *links += 1;
        if *links == 1 && self.is_made(node) {
            self.places.insert(node.origin.clone(), path.into());
        }
        self.names.insert(path.into(), Some(node.clone()));
        self.version += 1;
    }

    /// Removes the name `path` of `node` from `folder`.
    pub fn unlink(&mut self, folder: &Node, path: &Path, node: &Node) {
        self.detach(folder, path, node);
        *self.link_changes.entry(node.id).or_default() -= 1;
        self.free_when_unused(node);
    }

    /// Frees the disk space of `node` once it has no name and is not open.
    pub fn free_when_unused(&mut self, node: &Node) {
        if node.kind.is_file() && self.is_made(node) {
            self.store
                .free_when_unused(node.id, |id| self.link_changes.get(&id).is_some_and(|&links| links > 0));
        }
    }

    /// The first half of a rename.
    pub fn detach(&mut self, folder: &Node, path: &Path, node: &Node) -> Detached {
        let below: Vec<_> = self.names_below(path).map(|(path, node)| (path.clone(), node.clone())).collect();
        below.iter().for_each(|(path, _)| _ = self.names.remove(path));
        if let Ok(None) = self.real(folder.origin.join(path.file_name().unwrap_or_default())) {
            self.names.remove(path);
        } else {
            self.names.insert(path.into(), None);
        }
        self.version += 1;
        Detached { path: path.into(), node: node.clone(), below }
    }

    /// The second half of a rename, to the free name `to`.
    pub fn attach(&mut self, Detached { path: from, node, below }: Detached, to: &Path) {
        let moved: Vec<_> = [(from.clone(), Some(node))].into_iter().chain(below).collect();
        // A file with several names keeps its path unless that is the one that moves.
        let is_known_as = |node: &Node, path: &Path| node.is_folder() || self.path_of(node) == path;
        let renamed = moved.iter().filter_map(|(path, node)| {
            let node = node.as_ref().filter(|node| is_known_as(node, path))?;
            Some((node.origin.clone(), rebase(path, &from, to)))
        });
        let renamed: Vec<_> = renamed.collect();
        self.places.extend(renamed);
        self.names.extend(moved.into_iter().map(|(path, node)| (rebase(&path, &from, to), node)));
    }

    /// Copies `node` into the store unless it is there, and gives its path there.
    pub fn copy_up(&mut self, node: &Node, with_contents: bool) -> Result<PathBuf> {
        if !self.is_stored(node) {
            self.store.copy(node, with_contents)?;
        }
        Ok(self.backing(node).into())
    }

    /// Notes a change to the contents or attributes of `node`, which is in the store.
    pub fn mark_changed(&mut self, node: &Node) {
        self.store.mark_changed(node.id);
        self.version += 1;
    }
}

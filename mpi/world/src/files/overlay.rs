//! The overlay's state, and looking things up in it.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::ops::Bound;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Dir, FileType, Mode, OFlags, Stat};
use rustix::io::{Errno, Result};

use super::store::Store;
use super::watch::Watch;

/// A device and inode number, as the program sees them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
}

impl FileId {
    pub fn of(stat: &Stat) -> FileId {
        FileId { device: stat.st_dev, inode: stat.st_ino }
    }
}

/// A file, folder or link, whatever its name is now.
#[derive(Clone, Debug)]
pub struct Node {
    /// Its real path: among the user's files, or in the store if the run made it.
    pub origin: PathBuf,
    pub kind: FileType,
    pub id: FileId,
}

impl Node {
    pub fn new(origin: PathBuf, stat: &Stat) -> Node {
        Node { origin, kind: FileType::from_raw_mode(stat.st_mode), id: FileId::of(stat) }
    }

    pub fn is_folder(&self) -> bool {
        self.kind == FileType::Directory
    }
}

/// What a descriptor refers to.
pub struct Opened {
    pub node: Node,
    /// Whether it refers to the store, and not to one of the user's files.
    pub in_store: bool,
    pub size: u64,
}

/// A name in a folder.
pub struct Listed {
    pub name: OsString,
    pub kind: FileType,
    pub inode: u64,
}

/// Whether `path` is the kernel's, and so has no place in the overlay.
pub fn is_kernel_path(path: &Path) -> bool {
    path.starts_with("/proc") || path.starts_with("/sys")
}

#[derive(Default)]
pub struct Overlay {
    /// What is now at each path that the run changed. None hides a real file.
    pub(super) names: BTreeMap<PathBuf, Option<Node>>,
    /// The last path of each node that was made or renamed, by its origin.
    pub(super) places: HashMap<PathBuf, PathBuf>,
    /// How many names each file has gained.
    pub(super) link_changes: HashMap<FileId, i64>,
    pub(super) store: Store,
    pub(super) watches: Vec<Watch>,
    pub(super) version: u64,
    /// That of the first process.
    pub(super) working_folder: Option<PathBuf>,
    /// The real folders and links that were looked up.
    cache: HashMap<OsString, Node>,
}

impl Overlay {
    /// The working directory of a new process.
    pub fn enter(&mut self, folder: &Path) -> Result<Node> {
        self.working_folder.get_or_insert_with(|| folder.into());
        self.real(folder.into())?.ok_or(Errno::NOENT)
    }

    pub fn version(&mut self) -> u64 {
        self.poll_watches();
        self.version
    }

    pub fn advance_version(&mut self) {
        self.version += 1;
    }

    /// Whether the run has neither changed a name nor copied a file.
    pub fn is_pristine(&self) -> bool {
        self.names.is_empty() && self.store.is_empty()
    }

    pub fn is_changed_name(&self, path: &Path) -> bool {
        self.names.contains_key(path)
    }

    pub fn root(&mut self) -> Result<Node> {
        self.real("/".into())?.ok_or(Errno::NOENT)
    }

    /// What is at `path`, whose parent is `folder`.
    pub fn child(&mut self, folder: &Node, path: &Path) -> Result<Option<Node>> {
        match self.names.get(path) {
            Some(node) => Ok(node.clone()),
            None => self.real(folder.origin.join(path.file_name().unwrap_or_default())),
        }
    }

    /// What is at `path`, which is absolute and leads through no link.
    pub fn node_at(&mut self, path: &Path) -> Result<Node> {
        let Some(parent) = path.parent() else { return self.root() };
        let folder = self.node_at(parent)?;
        self.child(&folder, path)?.ok_or(Errno::NOENT)
    }

    pub(super) fn real(&mut self, origin: PathBuf) -> Result<Option<Node>> {
        if let Some(node) = self.cache.get(origin.as_os_str()).or(self.store.node_at(&origin)) {
            return Ok(Some(node.clone()));
        }
        let node = match rustix::fs::lstat(&origin) {
            Err(Errno::NOENT) => return Ok(None),
            stat => Node::new(origin, &stat?),
        };
        if matches!(node.kind, FileType::Directory | FileType::Symlink) && !is_kernel_path(&node.origin) {
            self.cache.insert(node.origin.clone().into(), node.clone());
        }
        Ok(Some(node))
    }

    /// What a link such as `/proc/1/fd/3` refers to. A pipe, a socket or a file in memory is nothing.
    pub fn opened(&self, link: &Path) -> Option<Opened> {
        let target = std::fs::read_link(link).ok().filter(|target| target.is_absolute())?;
        let stat = rustix::fs::stat(link).ok()?;
        let size = stat.st_size as u64;
        match self.store.node_at(&target) {
            Some(node) => Some(Opened { node: node.clone(), in_store: true, size }),
            None if stat.st_nlink == 0 => None,
            None => Some(Opened { node: Node::new(target, &stat), in_store: false, size }),
        }
    }

    /// The path by which the program knows `node`. All hard links that the run made to a file give the same.
    pub fn path_of(&self, node: &Node) -> PathBuf {
        let origin = &self.store.get(node.id).map_or(node, |stored| &stored.node).origin;
        let moved = origin.ancestors().find_map(|ancestor| Some((ancestor, self.places.get(ancestor)?)));
        match moved {
            Some((ancestor, place)) => rebase(origin, ancestor, place),
            None => origin.clone(),
        }
    }

    /// The real file that has the contents and attributes of `node`.
    pub fn backing<'a>(&'a self, node: &'a Node) -> &'a Path {
        self.store.get(node.id).map_or(&node.origin, |stored| &stored.path)
    }

    pub fn is_stored(&self, node: &Node) -> bool {
        self.store.get(node.id).is_some()
    }

    pub fn is_made(&self, node: &Node) -> bool {
        self.store.get(node.id).is_some_and(|stored| stored.path == stored.node.origin)
    }

    pub fn stat(&self, node: &Node) -> Result<Stat> {
        let backing = self.backing(node);
        let mut stat =
            if node.kind.is_symlink() { rustix::fs::lstat(backing) } else { rustix::fs::stat(backing) }?;
        (stat.st_dev, stat.st_ino) = (node.id.device, node.id.inode);
        let links = self.store.get(node.id).map_or(stat.st_nlink as i64, |stored| stored.links);
        stat.st_nlink = (links + self.link_changes.get(&node.id).unwrap_or(&0)).max(0) as _;
        if node.is_folder() && self.names_below(&self.path_of(node)).next().is_some() {
            // To `find` and its like, this says that the number of subfolders is unknown.
            stat.st_nlink = 1;
        }
        Ok(stat)
    }

    /// The names in `folder`, which is at `path`, without `.` and `..`.
    pub fn list(&self, folder: &Node, path: &Path) -> Result<Vec<Listed>> {
        let mut listing = Vec::new();
        if !self.is_made(folder) {
            for entry in Dir::new(rustix::fs::open(&folder.origin, OFlags::CLOEXEC, Mode::empty())?)? {
                let entry = entry?;
                let name = OsStr::from_bytes(entry.file_name().to_bytes());
                if name != "." && name != ".." && !self.names.contains_key(&path.join(name)) {
                    listing.push(Listed { name: name.into(), kind: entry.file_type(), inode: entry.ino() });
                }
            }
        }
        for (child, node) in self.names_below(path).filter(|(child, _)| child.parent() == Some(path)) {
            if let (Some(name), Some(node)) = (child.file_name(), node) {
                listing.push(Listed { name: name.into(), kind: node.kind, inode: node.id.inode });
            }
        }
        Ok(listing)
    }

    pub(super) fn names_below(&self, path: &Path) -> impl Iterator<Item = (&PathBuf, &Option<Node>)> {
        // Paths are ordered by their components, so those below a folder follow it.
        let after = self.names.range::<Path, _>((Bound::Excluded(path), Bound::Unbounded));
        after.take_while(move |(below, _)| below.starts_with(path))
    }
}

/// `path` after its ancestor `from` has moved to `to`.
pub(super) fn rebase(path: &Path, from: &Path, to: &Path) -> PathBuf {
    to.components().chain(path.components().skip(from.components().count())).collect()
}

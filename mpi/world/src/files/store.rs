//! The scratch folder of one world, in which files are known by number.

use std::collections::{HashMap, VecDeque};
use std::ffi::OsStr;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use indexmap::IndexMap;
use rustix::fs::{
    AtFlags, CWD, FileType, Gid, Mode, OFlags, SeekFrom, Stat, Timespec, Timestamps, Uid, XattrFlags,
};
use rustix::io::{Errno, Result};

use super::{FileId, Node};
use crate::process::{Scratch, remove_folder};

#[derive(Default)]
pub struct Store {
    /// Made when first needed.
    folder: Option<PathBuf>,
    /// A file's position is its name in the folder.
    files: IndexMap<FileId, Stored>,
    /// How many files were made at each path, by the path's hash.
    generations: HashMap<u64, u64>,
    /// Files that have lost a name, but were open then.
    unlinked: VecDeque<FileId>,
}

pub struct Stored {
    pub path: PathBuf,
    /// What this is, or is a copy of.
    pub node: Node,
    /// How many names it had before the run.
    pub links: i64,
    /// Whether the run has changed it. Merely opening a file for writing copies it too.
    pub changed: bool,
}

impl Store {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn get(&self, id: FileId) -> Option<&Stored> {
        self.files.get(&id)
    }

    pub fn files(&self) -> impl Iterator<Item = &Stored> {
        self.files.values()
    }

    pub fn mark_changed(&mut self, id: FileId) {
        if let Some(stored) = self.files.get_mut(&id) {
            stored.changed = true;
        }
    }

    /// The node that the real `path` holds, if that is in the store.
    pub fn node_at(&self, path: &Path) -> Option<&Node> {
        let number: usize = path.strip_prefix(self.folder.as_ref()?).ok()?.to_str()?.parse().ok()?;
        self.files.get_index(number).map(|(_, stored)| &stored.node)
    }

    fn next_path(&mut self) -> Result<PathBuf> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let folder = match self.folder.take() {
            Some(folder) => folder,
            None => {
                let scratch = Scratch::get().map_err(|_| Errno::NOSPC)?;
                let folder = scratch.folder.join(SERIAL.fetch_add(1, Ordering::Relaxed).to_string());
                rustix::fs::mkdir(&folder, Mode::RWXU).map_err(|_| Errno::NOSPC)?;
                folder
            }
        };
        Ok(self.folder.insert(folder).join(self.files.len().to_string()))
    }

    /// Adds the file that `create` makes. Its inode number follows from `name`, so that runs agree on it.
    pub fn make<T>(
        &mut self,
        device: u64,
        name: &Path,
        create: impl FnOnce(&Path) -> Result<T>,
    ) -> Result<(Node, T)> {
        let path = self.next_path()?;
        let created = create(&path).inspect_err(|_| remove(&path))?;
        let mut hasher = DefaultHasher::new();
        name.hash(&mut hasher);
        let generation = self.generations.entry(hasher.finish()).or_default();
        *generation += 1;
        generation.hash(&mut hasher);
        let id = FileId { device, inode: hasher.finish() >> 2 | 1 << 62 };
        let node = Node { id, ..Node::new(path.clone(), &rustix::fs::lstat(&path)?) };
        self.files
            .insert(id, Stored { path, node: node.clone(), links: node.is_folder().into(), changed: true });
        Ok((node, created))
    }

    pub fn copy(&mut self, node: &Node, with_contents: bool) -> Result<()> {
        let path = self.next_path()?;
        let stat = rustix::fs::lstat(&node.origin)?;
        let copied = match node.kind {
            FileType::Directory => rustix::fs::mkdir(&path, Mode::RWXU),
            FileType::Symlink => rustix::fs::symlink(rustix::fs::readlink(&node.origin, Vec::new())?, &path),
            _ => copy_file(with_contents.then_some(&node.origin), &path),
        };
        copied.and_then(|()| copy_attributes(&node.origin, &stat, &path)).inspect_err(|_| remove(&path))?;
        self.files.insert(
            node.id,
            Stored { path, node: node.clone(), links: stat.st_nlink as i64, changed: false },
        );
        Ok(())
    }

    /// Deletes the file `id`, now or in a later call, once it has no name and is not open.
    pub fn free_when_unused(&mut self, id: FileId, has_name: impl Fn(FileId) -> bool) {
        self.unlinked.push_front(id);
        for _ in 0..self.unlinked.len().min(3) {
            let Some(id) = self.unlinked.pop_front().filter(|&id| !has_name(id)) else { continue };
            let path = &self.files[&id].path;
            match File::open(path) {
                Ok(file) if can_lease(file.as_fd(), libc::F_WRLCK) => remove(path),
                Ok(_) => self.unlinked.push_back(id),
                Err(_) => {}
            }
        }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        // A thread may still be waiting to open a named pipe for a process that has been killed.
        for pipe in self.files().filter(|stored| stored.node.kind == FileType::Fifo) {
            _ = rustix::fs::open(&pipe.path, OFlags::RDWR | OFlags::CLOEXEC, Mode::empty());
        }
        if let Some(folder) = &self.folder {
            remove_folder(folder);
        }
    }
}

/// Whether the kernel grants a lease: `F_RDLCK` only if nobody has the file open for writing, and
/// `F_WRLCK` only if nobody else has it open at all.
#[allow(unsafe_code, reason = "rustix has no leases")]
pub fn can_lease(file: BorrowedFd<'_>, kind: i32) -> bool {
    const F_SETSIG: i32 = 10;
    let file = file.as_raw_fd();
    // SAFETY: These take numbers. A broken lease raises `SIGURG`, which is ignored, in place of `SIGIO`.
    unsafe {
        libc::fcntl(file, F_SETSIG, libc::SIGURG);
        libc::fcntl(file, libc::F_SETLEASE, kind) == 0
            && libc::fcntl(file, libc::F_SETLEASE, libc::F_UNLCK) == 0
    }
}

fn remove(path: &Path) {
    _ = rustix::fs::unlink(path).or_else(|_| rustix::fs::rmdir(path));
}

/// Makes the file `to`, with the contents of `from` if there is one. Holes stay holes.
pub fn copy_file(from: Option<&Path>, to: &Path) -> Result<()> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut to = File::from(rustix::fs::open(to, flags, Mode::RUSR | Mode::WUSR)?);
    let Some(from) = from else { return Ok(()) };
    let from = File::from(rustix::fs::open(from, OFlags::CLOEXEC, Mode::empty())?);
    let mut end = 0;
    loop {
        let start = match rustix::fs::seek(&from, SeekFrom::Data(end)) {
            Err(Errno::NXIO) => return rustix::fs::ftruncate(to, rustix::fs::fstat(&from)?.st_size as u64),
            start => start?,
        };
        end = rustix::fs::seek(&from, SeekFrom::Hole(start))?;
        rustix::fs::seek(&from, SeekFrom::Start(start))?;
        rustix::fs::seek(&to, SeekFrom::Start(start))?;
        let copied = std::io::copy(&mut std::io::Read::take(&from, end - start), &mut to);
        copied.map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))?;
    }
}

/// Copies the mode and times, and the owner and extended attributes as far as the user and the disk permit.
pub fn copy_attributes(from: &Path, stat: &Stat, to: &Path) -> Result<()> {
    let (owner, group) = (Uid::from_raw(stat.st_uid), Gid::from_raw(stat.st_gid));
    _ = rustix::fs::chownat(CWD, to, Some(owner), Some(group), AtFlags::SYMLINK_NOFOLLOW);
    let mut names = vec![0; rustix::fs::llistxattr(from, &mut [0u8; 0]).unwrap_or(0)];
    _ = rustix::fs::llistxattr(from, &mut names[..]);
    for name in names.split(|&byte| byte == 0).filter(|name| !name.is_empty()).map(OsStr::from_bytes) {
        let mut value = vec![0; 1 << 16];
        if let Ok(length) = rustix::fs::lgetxattr(from, name, &mut value[..]) {
            _ = rustix::fs::lsetxattr(to, name, &value[..length], XattrFlags::empty());
        }
    }
    if FileType::from_raw_mode(stat.st_mode) != FileType::Symlink {
        rustix::fs::chmod(to, Mode::from_raw_mode(stat.st_mode))?;
    }
    let times = Timestamps {
        last_access: Timespec { tv_sec: stat.st_atime as _, tv_nsec: stat.st_atime_nsec as _ },
        last_modification: Timespec { tv_sec: stat.st_mtime as _, tv_nsec: stat.st_mtime_nsec as _ },
    };
    rustix::fs::utimensat(CWD, to, &times, AtFlags::SYMLINK_NOFOLLOW)
}

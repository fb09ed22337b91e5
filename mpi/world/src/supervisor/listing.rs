//! Reading a folder.
//!
//! Names come in the order of their hashes, which is the same on every disk, and stays valid while names come and
//! go. The offset of the process's descriptor is the hash of the last name that it got. The supervisor cannot move
//! that offset, so it replaces the descriptor.

use std::ffi::{OsStr, OsString};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{FileType, SeekFrom};
use rustix::io::Errno;

use super::call::{Call, Outcome, Reply, SUCCESS, fail};
use super::open::reopen;
use crate::Aspect;
use crate::files::{FileId, Node, is_kernel_path};

pub struct Listing {
    folder: FileId,
    /// By rising offset.
    entries: Vec<Entry>,
}

struct Entry {
    offset: u64,
    inode: u64,
    kind: FileType,
    name: OsString,
}

impl Entry {
    /// A `linux_dirent64`.
    fn encode(&self) -> Vec<u8> {
        const NAME_OFFSET: usize = 19;
        let length = (NAME_OFFSET + self.name.len() + 1).next_multiple_of(8);
        let kind = if self.kind == FileType::Unknown { 0 } else { (self.kind.as_raw_mode() >> 12) as u8 };
        let (inode, offset) = (self.inode.to_ne_bytes(), self.offset.to_ne_bytes());
        let mut bytes =
            [&inode[..], &offset, &(length as u16).to_ne_bytes(), &[kind], self.name.as_bytes()].concat();
        bytes.resize(length, 0);
        bytes
    }
}

fn offset_of(name: &OsStr) -> u64 {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    // Every file system lets a folder seek this far.
    hasher.finish() >> 34
}

impl Call<'_> {
    pub fn read_folder(&mut self, descriptor: i32, buffer: u64, size: u32) -> Outcome {
        let folder = self.opened(descriptor).map(|opened| opened.node);
        let Some(folder) = folder.filter(|it| it.is_folder() && !is_kernel_path(&it.origin)) else {
            return Ok(Reply::Resume);
        };
        let (path, info) = (self.overlay.path_of(&folder), self.request.descriptor_info(descriptor)?);
        self.log().read(&path, Aspect::Listing);
        let listing = match self.supervisor.listing.take() {
            Some(listing) if listing.folder == folder.id && info.position > 0 => listing,
            _ => self.list(&folder, &path)?,
        };
        let entries = &self.supervisor.listing.insert(listing).entries;
        let unread = &entries[entries.partition_point(|entry| entry.offset <= info.position)..];
        let (mut bytes, mut position) = (Vec::new(), info.position);
        for entry in unread {
            let encoded = entry.encode();
            if bytes.len() + encoded.len() > size as usize {
                break;
            }
            bytes.extend(encoded);
            position = entry.offset;
        }
        if bytes.is_empty() {
            return if unread.is_empty() { SUCCESS } else { fail(Errno::INVAL) };
        }
        self.request.write(buffer, &bytes[..])?;
        let moved = reopen(self.overlay.backing(&folder), info.flags)?;
        rustix::fs::seek(&moved, SeekFrom::Start(position))?;
        self.request.replace(descriptor, moved.as_fd(), info.flags)?;
        Ok(Reply::Value(bytes.len() as u64))
    }

    fn list(&mut self, folder: &Node, path: &Path) -> Outcome<Listing> {
        let parent =
            self.overlay.node_at(path.parent().unwrap_or(path)).map_or(folder.id, |parent| parent.id);
        let dots = [(".", folder.id), ("..", parent)].map(|(name, id)| Entry {
            offset: 0,
            inode: id.inode,
            kind: FileType::Directory,
            name: name.into(),
        });
        let scratch = &self.supervisor.settings.scratch.folder;
        let names = self
            .overlay
            .list(folder, path)?
            .into_iter()
            .filter(|it| folder.origin.join(&it.name) != *scratch);
        let names = names.map(|it| Entry {
            offset: offset_of(&it.name),
            inode: it.inode,
            kind: it.kind,
            name: it.name,
        });
        let mut entries: Vec<_> = dots.into_iter().chain(names).collect();
        entries.sort_unstable_by(|a, b| (a.offset, &a.name).cmp(&(b.offset, &b.name)));
        let mut last = 0;
        for entry in &mut entries {
            last = entry.offset.max(last + 1);
            entry.offset = last;
        }
        Ok(Listing { folder: folder.id, entries })
    }
}

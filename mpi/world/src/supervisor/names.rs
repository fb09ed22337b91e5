//! Calls that make, remove or rename a name.

use std::path::Path;

use rustix::fs::{Access, CWD, FileType, Mode, RenameFlags};
use rustix::io::Errno;

use super::call::{Call, Outcome, Reply, SUCCESS, fail};
use super::resolve::{PathArgument, Resolved};
use crate::Aspect;
use crate::files::{Node, is_kernel_path};

impl Call<'_> {
    pub fn check_changeable(&self, folder: &Node) -> Outcome<()> {
        if is_kernel_path(&folder.origin) {
            return fail(Errno::ACCESS);
        }
        Ok(rustix::fs::access(self.overlay.backing(folder), Access::WRITE_OK | Access::EXEC_OK)?)
    }

    /// The folder of the last name, if the process may change its names.
    pub fn changeable_folder(&mut self, resolved: &Resolved) -> Outcome<Node> {
        let (folder, parent) = resolved.folder.clone().zip(resolved.path.parent()).ok_or(Errno::INVAL)?;
        // A working directory or an open folder may have been removed.
        if self.overlay.node_at(parent)?.id != folder.id {
            return fail(Errno::NOENT);
        }
        self.check_changeable(&folder)?;
        Ok(folder)
    }

    /// Resolves a name that must be free, and gives its folder too.
    fn free_name(&mut self, argument: PathArgument, is_folder: bool) -> Outcome<(Resolved, Node)> {
        let resolved = self.resolve(argument.no_follow())?;
        self.log_lookup(&resolved);
        if resolved.node.is_some() {
            return fail(Errno::EXIST);
        }
        if resolved.wants_folder && !is_folder {
            return fail(Errno::NOENT);
        }
        let folder = self.changeable_folder(&resolved)?;
        Ok((resolved, folder))
    }

    fn make(
        &mut self,
        argument: PathArgument,
        is_folder: bool,
        create: impl FnOnce(&Path) -> rustix::io::Result<()>,
    ) -> Outcome {
        let (Resolved { path, .. }, folder) = self.free_name(argument, is_folder)?;
        let (node, ()) = self.overlay.make(&folder, &path, create)?;
        self.overlay.link(&path, &node);
        self.log().write(&path, Aspect::Name);
        SUCCESS
    }

    pub fn make_folder(&mut self, argument: PathArgument, mode: i32) -> Outcome {
        let mode = self.masked(mode)? - Mode::SUID - Mode::SGID;
        self.make(argument, true, |stored| {
            rustix::fs::mkdir(stored, mode).and_then(|()| rustix::fs::chmod(stored, mode))
        })
    }

    pub fn make_node(&mut self, argument: PathArgument, mode: i32) -> Outcome {
        let kind = match FileType::from_raw_mode(mode as u32) {
            FileType::Unknown => FileType::RegularFile,
            kind @ (FileType::RegularFile | FileType::Fifo | FileType::Socket) => kind,
            _ => return fail(Errno::PERM),
        };
        let mode = self.masked(mode)?;
        self.make(argument, false, |stored| {
            rustix::fs::mknodat(CWD, stored, kind, mode, 0).and_then(|()| rustix::fs::chmod(stored, mode))
        })
    }

    pub fn make_symlink(&mut self, target: PathArgument, argument: PathArgument) -> Outcome {
        let target = self.text(target)?;
        self.make(argument, false, |stored| rustix::fs::symlink(target, stored))
    }

    pub fn link(&mut self, old: PathArgument, new: PathArgument, flags: i32) -> Outcome {
        let follows_link = flags & libc::AT_SYMLINK_FOLLOW != 0;
        let node =
            self.find(PathArgument { follows_link, ..old.with_flags(flags) })?.ok_or(Errno::XDEV)?.node;
        let (Resolved { path, .. }, folder) = self.free_name(new, false)?;
        if node.is_folder() {
            return fail(Errno::PERM);
        }
        self.check_same_mount(&node, &folder)?;
        self.overlay.link(&path, &node);
        self.log().write(&path, Aspect::Name);
        SUCCESS
    }

    pub fn remove(&mut self, argument: PathArgument, flags: i32) -> Outcome {
        let resolved = self.resolve(argument.no_follow())?;
        let node = self.existing(&resolved)?;
        let folder = self.folder_to_leave(&resolved, &node)?;
        self.check_replaceable(&resolved.path, &node, flags & libc::AT_REMOVEDIR != 0)?;
        self.overlay.unlink(&folder, &resolved.path, &node);
        self.log().write(&resolved.path, Aspect::Name);
        SUCCESS
    }

    pub fn rename(&mut self, old: PathArgument, new: PathArgument, flags: i32) -> Outcome {
        let flags = RenameFlags::from_bits_retain(flags as u32);
        let exchanges = flags == RenameFlags::EXCHANGE;
        if !(flags.is_empty() || exchanges || flags == RenameFlags::NOREPLACE) {
            return fail(Errno::INVAL);
        }
        let (from, to) = (self.resolve(old.no_follow())?, self.resolve(new.no_follow())?);
        self.log_lookup(&to);
        let node = self.existing(&from)?;
        match &to.node {
            Some(_) if flags == RenameFlags::NOREPLACE => return fail(Errno::EXIST),
            Some(replaced) if replaced.id == node.id => return SUCCESS,
            None if exchanges => return fail(Errno::NOENT),
            _ if to.wants_folder && !node.is_folder() => return fail(Errno::NOTDIR),
            _ if to.path.starts_with(&from.path) => return fail(Errno::INVAL),
            _ if exchanges && from.path.starts_with(&to.path) => return fail(Errno::INVAL),
            _ => {}
        }
        let from_folder = self.folder_to_leave(&from, &node)?;
        let to_folder = match &to.node {
            Some(replaced) => self.folder_to_leave(&to, replaced)?,
            None => self.changeable_folder(&to)?,
        };
        self.check_same_mount(&from_folder, &to_folder)?;
        let mut exchanged = None;
        match &to.node {
            Some(other) if exchanges => exchanged = Some(self.overlay.detach(&to_folder, &to.path, other)),
            Some(replaced) => {
                self.check_replaceable(&to.path, replaced, node.is_folder())?;
                self.overlay.unlink(&to_folder, &to.path, replaced);
            }
            None => {}
        }
        let moved = self.overlay.detach(&from_folder, &from.path, &node);
        self.overlay.attach(moved, &to.path);
        if let Some(other) = exchanged {
            self.overlay.attach(other, &from.path);
        }
        self.log().write(&from.path, Aspect::Name);
        self.log().write(&to.path, Aspect::Name);
        Ok(Reply::Value(0))
    }

    /// The folder of `node`, if the process may take the node out of it.
    fn folder_to_leave(&mut self, resolved: &Resolved, node: &Node) -> Outcome<Node> {
        let folder = self.changeable_folder(resolved)?;
        let (user, stat) = (rustix::process::geteuid().as_raw(), self.overlay.stat(&folder)?);
        let is_sticky = Mode::from_raw_mode(stat.st_mode).contains(Mode::SVTX);
        if is_sticky && user != 0 && user != stat.st_uid && user != self.overlay.stat(node)?.st_uid {
            return fail(Errno::PERM);
        }
        Ok(folder)
    }

    /// Checks that `node` is an empty folder if it should be a folder, and otherwise that it is no folder.
    fn check_replaceable(&self, path: &Path, node: &Node, should_be_folder: bool) -> Outcome<()> {
        match (node.is_folder(), should_be_folder) {
            (true, false) => fail(Errno::ISDIR),
            (false, true) => fail(Errno::NOTDIR),
            (false, false) => Ok(()),
            (true, true) => {
                self.log().read(path, Aspect::Listing);
                if self.overlay.list(node, path)?.is_empty() { Ok(()) } else { fail(Errno::NOTEMPTY) }
            }
        }
    }

    fn check_same_mount(&mut self, node: &Node, folder: &Node) -> Outcome<()> {
        // On overlayfs, a file's device may differ from its folder's.
        let mut device = node.id.device;
        if !node.is_folder() && !is_kernel_path(&node.origin) {
            let path = self.overlay.path_of(node);
            device = self.overlay.node_at(path.parent().unwrap_or(&path)).map_or(device, |it| it.id.device);
        }
        if device == folder.id.device { Ok(()) } else { fail(Errno::XDEV) }
    }
}

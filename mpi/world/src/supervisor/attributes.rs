//! Calls that read or change the attributes of a file.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use rustix::fs::{Access, AtFlags, CWD, FileType, Gid, Mode, Timespec, Timestamps, Uid, XattrFlags};
use rustix::io::Errno;

use super::call::{Call, Failure, Outcome, Reply, SUCCESS, fail};
use super::resolve::{Found, PathArgument};
use crate::Aspect;
use crate::files::is_kernel_path;

/// The kernel's limit on an extended attribute, and on the list of their names.
const XATTR_BYTES_MAX: u64 = 1 << 16;

/// How a call gives the two times of a file.
#[derive(Clone, Copy)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code, reason = "only old calls have the coarser units"))]
pub enum TimeUnit {
    Seconds,
    Microseconds,
    Nanoseconds,
}

/// Who may change an attribute, besides root.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Entitled {
    Owner,
    Writers,
}

impl Call<'_> {
    pub fn stat(&mut self, argument: PathArgument, buffer: u64) -> Outcome {
        let Some(Found { node, is_direct }) = self.find(argument)? else { return Ok(Reply::Resume) };
        self.log().read(&self.overlay.path_of(&node), Aspect::Attributes);
        if is_direct && (self.overlay.is_pristine() || is_kernel_path(&node.origin)) {
            return Ok(Reply::Resume);
        }
        let stat = self.overlay.stat(&node)?;
        // The C library asks about every file that it has just opened for writing, only for the size of a block.
        if self.overlay.is_stored(&node)
            && node.kind.is_file()
            && !(argument.may_be_empty && stat.st_size == 0)
        {
            self.log().has_seen_times.store(true, Ordering::Relaxed);
        }
        self.request.write(buffer, &stat)?;
        SUCCESS
    }

    /// Calls `inspect` on the file's real path, unless the kernel can answer.
    fn inspect(&mut self, argument: PathArgument, inspect: impl FnOnce(&Self, &Path) -> Outcome) -> Outcome {
        match self.find(argument)? {
            Some(Found { node, is_direct: false }) => inspect(self, self.overlay.backing(&node)),
            _ => Ok(Reply::Resume),
        }
    }

    pub fn access(&mut self, argument: PathArgument, mode: i32) -> Outcome {
        self.inspect(argument, |_, real| {
            if argument.follows_link || !real.is_symlink() {
                rustix::fs::access(real, Access::from_bits_retain(mode as _))?;
            }
            SUCCESS
        })
    }

    pub fn statfs(&mut self, argument: PathArgument, buffer: u64) -> Outcome {
        self.inspect(argument, |call, real| {
            call.request.write(buffer, &rustix::fs::statfs(real)?)?;
            SUCCESS
        })
    }

    pub fn read_link(&mut self, argument: PathArgument, buffer: u64, size: i32) -> Outcome {
        let found = self.find(PathArgument { may_be_empty: argument.folder >= 0, ..argument.no_follow() })?;
        let node = found.ok_or(Errno::NOENT)?.node;
        if !node.kind.is_symlink() || size <= 0 {
            return fail(Errno::INVAL);
        }
        let text = self.link_text(&node)?;
        let text = text.as_os_str().as_bytes();
        let text = &text[..text.len().min(size as usize)];
        self.request.write(buffer, text)?;
        Ok(Reply::Value(text.len() as u64))
    }

    /// Reads the extended attribute whose name is at `name`, or without one lists the names.
    pub fn read_xattr(
        &mut self,
        argument: PathArgument,
        name: Option<u64>,
        buffer: u64,
        size: u64,
    ) -> Outcome {
        let Some(Found { node, is_direct }) = self.find(argument)? else { return Ok(Reply::Resume) };
        self.log().read(&self.overlay.path_of(&node), Aspect::Attributes);
        if is_direct {
            return Ok(Reply::Resume);
        }
        let (real, mut bytes) = (self.overlay.backing(&node), vec![0u8; size.min(XATTR_BYTES_MAX) as usize]);
        let length = match name {
            Some(name) => rustix::fs::lgetxattr(real, self.request.read_string(name)?, &mut bytes[..])?,
            None => rustix::fs::llistxattr(real, &mut bytes[..])?,
        };
        self.request.write(buffer, &bytes[..length.min(bytes.len())])?;
        Ok(Reply::Value(length as u64))
    }

    /// Applies `apply` to the file's copy in the store.
    fn set_attribute(
        &mut self,
        argument: PathArgument,
        entitled: Entitled,
        apply: impl FnOnce(PathBuf) -> rustix::io::Result<()>,
    ) -> Outcome {
        let Some(Found { node, .. }) = self.find(argument)? else { return Ok(Reply::Resume) };
        let user = rustix::process::geteuid().as_raw();
        if user != 0 && user != self.overlay.stat(&node)?.st_uid {
            if entitled == Entitled::Owner {
                return fail(Errno::PERM);
            }
            rustix::fs::access(self.overlay.backing(&node), Access::WRITE_OK)?;
        }
        let can_copy = matches!(node.kind, FileType::RegularFile | FileType::Directory | FileType::Symlink);
        if is_kernel_path(&node.origin) || !(can_copy || self.overlay.is_made(&node)) {
            // `touch /dev/null` succeeds, and changes nothing that matters.
            return SUCCESS;
        }
        apply(self.copy_up(&node, true)?).map_err(Failure::Errno)?;
        self.change(&node, Aspect::Attributes);
        SUCCESS
    }

    pub fn set_mode(&mut self, argument: PathArgument, mode: i32) -> Outcome {
        self.set_attribute(argument, Entitled::Owner, |stored| {
            // `chmod` would follow the link, to one of the user's files.
            if stored.is_symlink() {
                Err(Errno::OPNOTSUPP)
            } else {
                rustix::fs::chmod(stored, Mode::from_raw_mode(mode as u32))
            }
        })
    }

    pub fn set_owner(&mut self, argument: PathArgument, owner: i32, group: i32) -> Outcome {
        let owner = (owner != -1).then(|| Uid::from_raw(owner as u32));
        let group = (group != -1).then(|| Gid::from_raw(group as u32));
        self.set_attribute(argument, Entitled::Owner, |stored| {
            rustix::fs::chownat(CWD, stored, owner, group, AtFlags::SYMLINK_NOFOLLOW)
        })
    }

    pub fn set_times(&mut self, mut argument: PathArgument, address: u64, unit: TimeUnit) -> Outcome {
        argument.may_be_empty |= argument.address == 0 && argument.folder != libc::AT_FDCWD;
        let words = if address == 0 {
            vec![0, rustix::fs::UTIME_NOW as u64, 0, rustix::fs::UTIME_NOW as u64]
        } else {
            self.request.read_words(address, if let TimeUnit::Seconds = unit { 2 } else { 4 })?
        };
        let time = |index: usize| {
            let (seconds, nanoseconds) = match unit {
                TimeUnit::Seconds if address != 0 => (words[index], 0),
                TimeUnit::Microseconds if address != 0 => {
                    (words[2 * index], words[2 * index + 1].saturating_mul(1000))
                }
                _ => (words[2 * index], words[2 * index + 1]),
            };
            Timespec { tv_sec: seconds as _, tv_nsec: nanoseconds as _ }
        };
        let times = Timestamps { last_access: time(0), last_modification: time(1) };
        let entitled = if address == 0 { Entitled::Writers } else { Entitled::Owner };
        self.set_attribute(argument, entitled, |stored| {
            rustix::fs::utimensat(CWD, stored, &times, AtFlags::SYMLINK_NOFOLLOW)
        })
    }

    /// Serves `setxattr` and its variants, whose other arguments are alike.
    pub fn set_xattr(&mut self, argument: PathArgument) -> Outcome {
        if self.word(3) > XATTR_BYTES_MAX {
            return fail(Errno::TOOBIG);
        }
        let name = self.request.read_string(self.word(1))?;
        let value = self.request.read_bytes(self.word(2), self.word(3) as usize)?;
        let flags = XattrFlags::from_bits_retain(self.int(4) as u32);
        self.set_attribute(argument, Entitled::Writers, |stored| {
            rustix::fs::lsetxattr(stored, name, &value, flags)
        })
    }

    pub fn remove_xattr(&mut self, argument: PathArgument, name: u64) -> Outcome {
        let name = self.request.read_string(name)?;
        self.set_attribute(argument, Entitled::Writers, |stored| rustix::fs::lremovexattr(stored, name))
    }
}

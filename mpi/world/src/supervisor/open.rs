//! Opening and creating files.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::{Access, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::call::{Call, Outcome, Reply, SUCCESS, fail, refuse};
use super::resolve::{PathArgument, Resolved, process_of};
use crate::files::{Node, is_kernel_path};
use crate::process::Tag;
use crate::{Aspect, Escape};

const HARMLESS_DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

pub fn is_writable(flags: OFlags) -> bool {
    flags.intersects(OFlags::WRONLY | OFlags::RDWR)
}

/// The flags with which the supervisor opens a file for a process that asked for `flags`.
fn own_flags(flags: OFlags) -> OFlags {
    // The kernel hands over no `O_PATH` descriptor, so one for reading stands in.
    let nonblocking = if flags.contains(OFlags::PATH) { OFlags::NONBLOCK } else { OFlags::empty() };
    let handled = OFlags::CREATE | OFlags::EXCL | OFlags::NOFOLLOW | OFlags::PATH | OFlags::DIRECT;
    (flags - handled) | nonblocking | OFlags::CLOEXEC | OFlags::NOCTTY
}

pub fn reopen(path: &Path, flags: OFlags) -> rustix::io::Result<OwnedFd> {
    rustix::fs::open(path, own_flags(flags), Mode::empty())
}

impl Call<'_> {
    pub fn open(&mut self, argument: PathArgument, flags: i32, mode: i32) -> Outcome {
        let mut flags = OFlags::from_bits_retain(flags as u32);
        if flags.contains(OFlags::PATH) {
            flags &= OFlags::PATH | OFlags::CLOEXEC | OFlags::DIRECTORY | OFlags::NOFOLLOW;
        }
        let is_exclusive = flags.contains(OFlags::CREATE | OFlags::EXCL);
        let follows_link = !is_exclusive && !flags.contains(OFlags::NOFOLLOW);
        let resolved = self.resolve(PathArgument { follows_link, ..argument })?;
        let node = match &resolved.node {
            None if flags.contains(OFlags::CREATE) => return self.create(&resolved, flags, mode),
            Some(node)
                if flags.contains(OFlags::CREATE)
                    && !is_exclusive
                    && node.kind.is_file()
                    && self.overlay.is_made(node) =>
            {
                self.log().write(&resolved.path, Aspect::OpenOrCreate { created: false });
                node.clone()
            }
            _ => self.existing(&resolved)?,
        };
        if is_exclusive {
            return fail(Errno::EXIST);
        }
        if flags.contains(OFlags::DIRECTORY) && !node.is_folder() {
            return fail(Errno::NOTDIR);
        }
        if flags.contains(OFlags::TMPFILE) {
            return self.create_unnamed(&resolved.path, &node, flags, mode);
        }
        self.open_existing(&node, flags, resolved.is_direct && !self.overlay.is_stored(&node))
    }

    fn open_existing(&mut self, node: &Node, flags: OFlags, is_direct: bool) -> Outcome {
        let writes = is_writable(flags) || flags.contains(OFlags::TRUNC);
        let name = node.origin.display();
        match node.kind {
            _ if flags.contains(OFlags::PATH) && is_direct => return Ok(Reply::Resume),
            FileType::Symlink if flags.contains(OFlags::PATH) => return fail(Errno::OPNOTSUPP),
            FileType::Symlink => return fail(Errno::LOOP),
            FileType::Socket => return fail(Errno::NXIO),
            FileType::Directory if writes || flags.contains(OFlags::CREATE) => return fail(Errno::ISDIR),
            // Opening `/dev/stdout` afresh would truncate the output, or overwrite it.
            _ if node.id == self.supervisor.output_id => {
                self.request.answer_with(self.supervisor.settings.output.as_fd(), flags);
                return Ok(Reply::Sent);
            }
            _ if is_kernel_path(&node.origin) => {
                let is_own = || process_of(&node.origin).is_some_and(|it| Tag::of(it) == Ok(self.tree.tag));
                if writes && !is_own() {
                    rustix::fs::access(&node.origin, Access::WRITE_OK)?;
                    self.require(Escape::Devices, format!("opens {name} for writing"))?;
                }
            }
            FileType::Fifo if !self.overlay.is_made(node) => {
                self.require(Escape::Ipc, format!("opens the named pipe {name}, which it did not make"))?;
            }
            // The process has no controlling terminal.
            FileType::CharacterDevice if node.origin == Path::new("/dev/tty") => return fail(Errno::NXIO),
            FileType::CharacterDevice if HARMLESS_DEVICES.iter().any(|it| node.origin == Path::new(it)) => {}
            FileType::CharacterDevice | FileType::BlockDevice => {
                rustix::fs::access(&node.origin, if writes { Access::WRITE_OK } else { Access::READ_OK })?;
                self.require(Escape::Devices, format!("opens the device {name}"))?;
                // Some drivers serve only the process that opened them.
                if is_direct {
                    return Ok(Reply::Resume);
                }
            }
            FileType::RegularFile if writes => self.prepare_to_write(node, flags.contains(OFlags::TRUNC))?,
            _ => {}
        }
        if is_direct && !writes {
            self.watch_if_stream(node, flags);
            return Ok(Reply::Resume);
        }
        let backing = self.overlay.backing(node).to_owned();
        if node.kind == FileType::Fifo && !own_flags(flags).contains(OFlags::NONBLOCK) {
            // This waits for the other end, which the supervisor may have to open too.
            let request = self.request.clone();
            std::thread::Builder::new().spawn(move || match reopen(&backing, flags) {
                Ok(pipe) => _ = request.answer_with(pipe.as_fd(), flags),
                Err(errno) => request.answer(Err(errno)),
            })?;
            return Ok(Reply::Sent);
        }
        self.hand_over(reopen(&backing, flags)?, node, flags)
    }

    fn prepare_to_write(&mut self, node: &Node, truncates: bool) -> Outcome<()> {
        rustix::fs::access(self.overlay.backing(node), Access::WRITE_OK)?;
        self.copy_up(node, !truncates)?;
        if truncates {
            self.change(node, Aspect::ALL_CONTENTS);
        }
        Ok(())
    }

    pub fn copy_up(&mut self, node: &Node, with_contents: bool) -> Outcome<std::path::PathBuf> {
        if self.overlay.is_mapped_original(node) {
            let name = node.origin.display();
            return refuse(
                Escape::Files,
                format!("writes to {name}, which was mapped as shared and read-only"),
            );
        }
        Ok(self.overlay.copy_up(node, with_contents)?)
    }

    /// Notes that this call changes `node`, which is in the store.
    pub fn change(&mut self, node: &Node, aspect: Aspect) {
        self.overlay.mark_changed(node);
        self.log().write(&self.overlay.path_of(node), aspect);
    }

    pub fn truncate(&mut self, argument: PathArgument, length: u64) -> Outcome {
        let node = self.find(argument)?.ok_or(Errno::INVAL)?.node;
        if !node.kind.is_file() || is_kernel_path(&node.origin) || length > i64::MAX as u64 {
            return fail(if node.is_folder() { Errno::ISDIR } else { Errno::INVAL });
        }
        self.prepare_to_write(&node, length == 0)?;
        self.change(&node, Aspect::ALL_CONTENTS);
        rustix::fs::ftruncate(reopen(self.overlay.backing(&node), OFlags::WRONLY)?, length)?;
        SUCCESS
    }

    fn create(&mut self, resolved: &Resolved, flags: OFlags, mode: i32) -> Outcome {
        if resolved.wants_folder || flags.contains(OFlags::DIRECTORY) {
            self.log_lookup(resolved);
            return fail(if resolved.wants_folder { Errno::ISDIR } else { Errno::INVAL });
        }
        let folder = self.changeable_folder(resolved).inspect_err(|_| self.log_lookup(resolved))?;
        let (node, file) = self.make_file(&folder, &resolved.path, flags, mode)?;
        self.overlay.link(&resolved.path, &node);
        let is_exclusive = flags.contains(OFlags::EXCL);
        self.log().write(
            &resolved.path,
            if is_exclusive { Aspect::Name } else { Aspect::OpenOrCreate { created: true } },
        );
        if flags.contains(OFlags::TRUNC) {
            self.change(&node, Aspect::ALL_CONTENTS);
        }
        self.hand_over(file, &node, flags)
    }

    fn create_unnamed(&mut self, path: &Path, folder: &Node, flags: OFlags, mode: i32) -> Outcome {
        if !is_writable(flags) {
            return fail(Errno::INVAL);
        }
        self.check_changeable(folder)?;
        // The name is only for the log, where it must differ from those of other ranks.
        let path = path.join(format!("#{}", self.supervisor.settings.virtual_pid));
        let (node, file) = self.make_file(folder, &path, flags - OFlags::TMPFILE, mode)?;
        self.overlay.free_when_unused(&node);
        self.hand_over(file, &node, flags)
    }

    fn make_file(
        &mut self,
        folder: &Node,
        path: &Path,
        flags: OFlags,
        mode: i32,
    ) -> Outcome<(Node, OwnedFd)> {
        let mode = self.masked(mode)?;
        Ok(self.overlay.make(folder, path, |stored| {
            let file = rustix::fs::open(stored, own_flags(flags) | OFlags::CREATE | OFlags::EXCL, mode)?;
            // The checker's own umask has applied too.
            rustix::fs::fchmod(&file, mode)?;
            Ok(file)
        })?)
    }

    pub fn masked(&self, mode: i32) -> Outcome<Mode> {
        Ok(Mode::from_raw_mode(mode as u32) - self.request.umask()?)
    }

    fn hand_over(&mut self, file: OwnedFd, node: &Node, flags: OFlags) -> Outcome {
        self.watch_if_stream(node, flags);
        self.request.answer_with(file.as_fd(), flags);
        Ok(Reply::Sent)
    }

    fn watch_if_stream(&mut self, node: &Node, flags: OFlags) {
        if node.kind.is_file() && self.has_closed_stream() {
            self.watch_stream(node, flags);
        }
    }
}

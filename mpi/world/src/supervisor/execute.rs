//! The working directory and `execve`, neither of which a supervisor can carry out for a process.
//!
//! The working directory is virtual: a process never leaves the stage, and carries the number of its folder.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustix::fs::{Access, OFlags};
use rustix::io::Errno;

use super::call::{Call, Outcome, Reply, SUCCESS, fail, refuse};
use super::open::reopen;
use super::resolve::{Found, PathArgument};
use crate::process::{PROGRAM_DESCRIPTOR, set_folder_number};
use crate::seccomp::Request;
use crate::{Aspect, Escape};

/// Replaces the first slash of an absolute path to a program that exists only in the overlay, so that the kernel
/// looks for it on the stage. A script then finds this in its `$0`, so paths are resolved as if it were the root.
pub const ROOT_MARK: u8 = 0x1f;

/// A path that was marked in memory which may outlive the call: after a `vfork`, or if the call fails.
pub struct Patch {
    /// Keeps referring to the memory from before the call.
    memory: File,
    address: u64,
    marked: Vec<u8>,
    thread: i32,
}

impl Patch {
    /// Restores the path if `request` shows that the kernel is done with it, and tells whether that is so.
    pub fn undo_before(&self, request: &Request) -> bool {
        let mut present = vec![0; self.marked.len()];
        if self.memory.read_exact_at(&mut present, self.address).is_err() || present != self.marked {
            return true;
        }
        let is_done = request.thread == self.thread;
        if is_done {
            _ = self.memory.write_at(b"/", self.address);
        }
        is_done
    }
}

impl Call<'_> {
    pub fn change_folder(&mut self, argument: PathArgument) -> Outcome {
        let folder = self
            .find(argument)?
            .map(|found| found.node)
            .filter(|node| node.is_folder())
            .ok_or(Errno::NOTDIR)?;
        rustix::fs::access(self.overlay.backing(&folder), Access::EXEC_OK)?;
        let (number, _) = self.supervisor.folders.insert_full(folder.id, folder);
        set_folder_number(self.request.thread, self.tree.tag, number)?;
        SUCCESS
    }

    pub fn name_working_folder(&mut self, buffer: u64, size: u64) -> Outcome {
        let folder = self.working_folder()?;
        let path = self.overlay.path_of(&folder);
        self.log().read(&path, Aspect::Name);
        if self.overlay.node_at(&path)?.id != folder.id {
            return fail(Errno::NOENT);
        }
        let bytes = [path.as_os_str().as_bytes(), &[0]].concat();
        if bytes.len() as u64 > size {
            return fail(Errno::RANGE);
        }
        self.request.write(buffer, &bytes[..])?;
        Ok(Reply::Value(bytes.len() as u64))
    }

    pub fn execute(&mut self, argument: PathArgument) -> Outcome {
        let Some(Found { node, is_direct }) = self.find(argument)? else { return Ok(Reply::Resume) };
        self.log().read(&self.overlay.path_of(&node), Aspect::ALL_CONTENTS);
        let text = self.text(argument)?;
        if is_direct || text.is_empty() {
            return Ok(Reply::Resume);
        }
        if !node.kind.is_file() {
            return fail(Errno::ACCESS);
        }
        rustix::fs::access(self.overlay.backing(&node), Access::EXEC_OK)?;
        let (name, mut staged) = (Path::new(&text), text.as_bytes().to_vec());
        if argument.folder != libc::AT_FDCWD {
            if self.overlay.is_pristine() {
                return Ok(Reply::Resume);
            }
            return refuse(Escape::Files, format!("executes {} relative to an open folder", name.display()));
        }
        if name.is_absolute() {
            staged[0] = ROOT_MARK;
        }
        let program = reopen(self.overlay.backing(&node), OFlags::RDONLY)?;
        let prepare = || {
            self.supervisor.settings.scratch.stage.link(Path::new(OsStr::from_bytes(&staged)))?;
            self.request.replace(PROGRAM_DESCRIPTOR, program.as_fd(), OFlags::CLOEXEC)?;
            name.is_absolute().then(|| self.mark_root(argument.address, &staged)).transpose()
        };
        match prepare() {
            Ok(patch) => self.supervisor.patches.extend(patch),
            Err(error) => return refuse(Escape::Files, format!("executes {} ({error})", name.display())),
        }
        Ok(Reply::Resume)
    }

    fn mark_root(&self, address: u64, marked: &[u8]) -> std::io::Result<Patch> {
        let thread = self.request.thread;
        // Unlike `process_vm_writev`, this can change a string literal.
        let memory = File::options().read(true).write(true).open(format!("/proc/{thread}/mem"))?;
        memory.write_all_at(&[ROOT_MARK], address)?;
        Ok(Patch { memory, address, marked: marked.into(), thread })
    }
}

//! The real working directory of contained processes.
//!
//! A supervisor can neither carry out `execve` nor change its arguments, yet `./solver` may be a file that
//! exists only in the overlay. So the kernel resolves relative paths in a scratch folder, where the path is made
//! a link to a fixed descriptor, and the supervisor puts the right file at that descriptor just before the call.

use std::io;
use std::os::fd::RawFd;
use std::path::{Component, Path, PathBuf};
use std::sync::Mutex;

use super::remove_folder;
use crate::lock;

/// The descriptor at which a process finds the program that it is about to execute.
pub const PROGRAM_DESCRIPTOR: RawFd = 1019;

/// How many `..` a path may start with.
const DEPTH: usize = 16;

pub struct Stage {
    pub folder: PathBuf,
    top: PathBuf,
    linking: Mutex<()>,
}

impl Stage {
    pub(super) fn create(scratch: &Path) -> io::Result<Stage> {
        let top = scratch.join("stage");
        let folder = top.join(PathBuf::from_iter(["~"; DEPTH]));
        std::fs::create_dir_all(&folder)?;
        Ok(Stage { folder, top, linking: Mutex::new(()) })
    }

    /// Makes the relative path `program` lead to [`PROGRAM_DESCRIPTOR`].
    pub fn link(&self, program: &Path) -> io::Result<()> {
        let _linking = lock(&self.linking);
        let mut path = self.folder.clone();
        let mut components = program.components().peekable();
        while let Some(component) = components.next() {
            match component {
                Component::ParentDir if path == self.top => {
                    return Err(io::Error::other(format!("its path goes up more than {DEPTH} folders")));
                }
                Component::ParentDir => _ = path.pop(),
                Component::Normal(name) if components.peek().is_some() => {
                    path.push(name);
                    if !path.symlink_metadata().is_ok_and(|it| it.is_dir()) {
                        _ = std::fs::remove_file(&path);
                        std::fs::create_dir(&path)?;
                    }
                }
                Component::Normal(name) => path.push(name),
                _ => {}
            }
        }
        if self.folder.starts_with(&path) {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        if !path.is_symlink() {
            remove_folder(&path);
            std::os::unix::fs::symlink(format!("/proc/self/fd/{PROGRAM_DESCRIPTOR}"), &path)?;
        }
        Ok(())
    }
}

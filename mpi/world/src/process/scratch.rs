//! The checker's scratch folder, and the process that removes it, and kills what is left, when the checker ends.

#![allow(unsafe_code, reason = "the cleaner is forked, and waited for at exit")]

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use rustix::process::{Pid, WaitOptions};

use super::{Stage, tree};
use crate::lock;

/// There is one for all the worlds of this process.
pub struct Scratch {
    pub folder: PathBuf,
    pub stage: Stage,
    checker: u32,
    cleaner: Pid,
    /// A byte on this pipe, or its end, tells the cleaner to start.
    to_cleaner: PipeWriter,
    /// Prevents `SIGPIPE` if the cleaner has been killed.
    _reader: PipeReader,
}

static SCRATCH: OnceLock<Scratch> = OnceLock::new();

impl Scratch {
    pub fn get() -> io::Result<&'static Scratch> {
        static CREATING: Mutex<()> = Mutex::new(());
        let _creating = lock(&CREATING);
        if let Some(scratch) = SCRATCH.get() {
            return Ok(scratch);
        }
        let scratch = Scratch::create().map_err(|error| {
            let folder = std::env::temp_dir();
            io::Error::other(format!(
                "cannot make a scratch folder in {} (TMPDIR): {error}",
                folder.display()
            ))
        })?;
        // SAFETY: The function takes no arguments and does not unwind.
        unsafe { libc::atexit(await_cleaner) };
        Ok(SCRATCH.get_or_init(|| scratch))
    }

    fn create() -> io::Result<Scratch> {
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        let folder = tempfile::Builder::new()
            .prefix("rendez-world-")
            .tempdir_in(std::env::temp_dir().canonicalize()?)?;
        rustix::fs::chmod(folder.path(), rustix::fs::Mode::RWXU)?;
        let stage = Stage::create(folder.path())?;
        let (reader, to_cleaner) = io::pipe()?;
        let checker = std::process::id();
        // SAFETY: The child takes no lock but the allocator's, which the C library resets in a fork.
        let cleaner = match unsafe { libc::fork() } {
            -1 => return Err(io::Error::last_os_error()),
            child => Pid::from_raw(child).unwrap_or_else(|| clean_after(checker, &reader, folder.path())),
        };
        Ok(Scratch { folder: folder.keep(), stage, checker, cleaner, to_cleaner, _reader: reader })
    }
}

/// The cleaner. It has its own session and name, so that what kills the checker spares it.
fn clean_after(checker: u32, mut from_checker: &PipeReader, folder: &Path) -> ! {
    _ = rustix::process::setsid();
    _ = rustix::thread::set_name(c"world-cleaner");
    let entries = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<i32> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|&it| it != from_checker.as_raw_fd()) {
        // SAFETY: The owners of the descriptors never run in this process.
        unsafe { libc::close(descriptor) };
    }
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
        // SAFETY: Ignoring a signal runs no code.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
    _ = from_checker.read_exact(&mut [0]);
    tree::kill_tagged(|tag| tag.checker() == checker);
    remove_folder(folder);
    // SAFETY: This ends the process without running the checker's exit handlers.
    unsafe { libc::_exit(0) }
}

extern "C" fn await_cleaner() {
    if let Some(scratch) = SCRATCH.get().filter(|scratch| scratch.checker == std::process::id()) {
        _ = (&scratch.to_cleaner).write_all(&[0]);
        _ = rustix::process::waitpid(Some(scratch.cleaner), WaitOptions::empty());
    }
}

/// Unlike `remove_dir_all`, this also removes an empty folder that may not be read.
pub fn remove_folder(folder: &Path) {
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            remove_folder(&entry.path());
        } else {
            _ = std::fs::remove_file(entry.path());
        }
    }
    _ = std::fs::remove_dir(folder);
}

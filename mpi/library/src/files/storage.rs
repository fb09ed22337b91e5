//! The system's calls on a file, and MPI's classes for their errors.
//!
//! The checker takes each call for a use of the file that another rank may race with. So none is made that the program
//! has not asked for: in particular, nothing here looks up the size of a file by itself.

use crate::agent;
use crate::error::{self, Error};
use crate::interface::{AccessMode, Code};
use rendez_transports::Region;
use rustix::fs::{FallocateFlags, Mode, OFlags, SeekFrom};
use rustix::io::{Errno, Result, retry_on_intr};
use std::cell::Cell;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// What may precede a file's name to choose one of ROMIO's drivers.
const PREFIXES: [&[u8]; 7] = [b"ufs:", b"nfs:", b"xfs:", b"gpfs:", b"lustre:", b"panfs:", b"beegfs:"];

/// The path that a name from the program stands for.
pub(crate) fn path_of(name: &[u8]) -> &Path {
    let bare = PREFIXES.iter().find_map(|prefix| name.strip_prefix(*prefix));
    Path::new(OsStr::from_bytes(bare.unwrap_or(name)))
}

/// The path without symbolic links, or as it is if nothing has that name.
pub(crate) fn resolve(path: &Path) -> PathBuf {
    std::fs::canonicalize(path).unwrap_or_else(|_| path.into())
}

/// A path as a report shows it: from the working directory, if it lies there.
pub(crate) fn shown(path: &Path) -> String {
    format!("{:?}", path.strip_prefix(std::env::current_dir().unwrap_or_default()).unwrap_or(path))
}

/// MPI's error for one of the system's.
pub(crate) fn failure(path: &Path, errno: Errno) -> Error {
    let class = match errno {
        Errno::NOENT => Code::ERR_NO_SUCH_FILE,
        Errno::EXIST => Code::ERR_FILE_EXISTS,
        Errno::ACCESS | Errno::PERM => Code::ERR_ACCESS,
        Errno::ROFS => Code::ERR_READ_ONLY,
        Errno::NOSPC => Code::ERR_NO_SPACE,
        Errno::DQUOT => Code::ERR_QUOTA,
        Errno::BUSY | Errno::TXTBSY => Code::ERR_FILE_IN_USE,
        Errno::NAMETOOLONG | Errno::NOTDIR | Errno::ISDIR | Errno::LOOP => Code::ERR_BAD_FILE,
        _ => Code::ERR_IO,
    };
    let mut error = error::new(class, format!("{}: {errno}", shown(path)));
    error.is_misuse = false;
    error
}

pub(crate) struct Storage {
    /// Absolute, and without symbolic links.
    pub path: PathBuf,
    descriptor: OwnedFd,
    /// Whether this rank has changed the file since it last flushed it.
    is_changed: Cell<bool>,
}

impl Storage {
    pub fn open(path: &Path, mode: AccessMode) -> Result<Storage> {
        let flags = [
            (AccessMode::WRONLY, OFlags::WRONLY),
            (AccessMode::RDWR, OFlags::RDWR),
            (AccessMode::CREATE, OFlags::CREATE),
            (AccessMode::CREATE | AccessMode::EXCL, OFlags::EXCL),
        ];
        let flags: OFlags = flags.into_iter().filter(|row| mode.contains(row.0)).map(|row| row.1).collect();
        let descriptor =
            retry_on_intr(|| rustix::fs::open(path, flags | OFlags::CLOEXEC, Mode::from_raw_mode(0o666)))?;
        Ok(Storage { path: resolve(path), descriptor, is_changed: Cell::new(false) })
    }

    /// MPI's error for one of the system's on this file.
    pub fn failure(&self, errno: Errno) -> Error {
        failure(&self.path, errno)
    }

    pub fn size(&self) -> Result<u64> {
        rustix::fs::seek(&self.descriptor, SeekFrom::End(0))
    }

    pub fn set_size(&self, size: u64) -> Result<()> {
        self.is_changed.set(true);
        retry_on_intr(|| rustix::fs::ftruncate(&self.descriptor, size))
    }

    /// Reserves space for the first `size` bytes.
    pub fn preallocate(&self, size: u64) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        self.is_changed.set(true);
        match retry_on_intr(|| rustix::fs::fallocate(&self.descriptor, FallocateFlags::empty(), 0, size)) {
            // Such a file system has no way to reserve space.
            Err(Errno::OPNOTSUPP) => self.set_size(size.max(self.size()?)),
            outcome => outcome,
        }
    }

    /// Hands this rank's changes to the storage device. The checker's files outlast no run, so they need none.
    pub fn flush(&self) -> Result<()> {
        if self.is_changed.replace(false) && agent::get().is_none() {
            retry_on_intr(|| rustix::fs::fdatasync(&self.descriptor))?;
        }
        Ok(())
    }

    /// Makes this rank's changes visible to other hosts. A network file system does that when any copy of a descriptor
    /// is closed.
    pub fn publish_changes(&self) -> Result<()> {
        rustix::io::fcntl_dupfd_cloexec(&self.descriptor, 0).map(drop)
    }

    /// Fills `into` from the ranges, and says how many bytes came before the end of the file.
    pub fn read(&self, ranges: &[Range<u64>], into: Region) -> Result<u64> {
        self.transfer(ranges, into, |part, offset| {
            #[allow(unsafe_code, reason = "the system writes to the program's memory")]
            // SAFETY: A region is valid memory, which nothing else uses during the call.
            let room = unsafe { std::slice::from_raw_parts_mut(part.as_ptr(), part.len()) };
            rustix::io::pread(&self.descriptor, room, offset)
        })
    }

    /// Spreads `from` over the ranges, and says how many bytes that was.
    pub fn write(&self, ranges: &[Range<u64>], from: Region) -> Result<u64> {
        self.is_changed.set(true);
        self.transfer(ranges, from, |part, offset| {
            part.with_bytes(|bytes| rustix::io::pwrite(&self.descriptor, bytes, offset))
        })
    }

    /// Repeats a call that may move only some of the bytes that it is given, until it moves none.
    fn transfer(
        &self,
        ranges: &[Range<u64>],
        memory: Region,
        call: impl Fn(Region, u64) -> Result<usize>,
    ) -> Result<u64> {
        let mut moved = 0;
        for Range { mut start, end } in ranges.iter().cloned() {
            while start < end {
                match retry_on_intr(|| call(memory.part(moved, (end - start) as usize), start))? {
                    0 => return Ok(moved as u64),
                    len => (moved, start) = (moved + len, start + len as u64),
                }
            }
        }
        Ok(moved as u64)
    }

    /// Runs `access` while no other rank does so for any of the same bytes, unless both only read. The checker runs
    /// ranks that share a file one at a time, so they need no lock.
    pub fn locked<T>(
        &self,
        bytes: Range<u64>,
        writes: bool,
        access: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if bytes.is_empty() || agent::get().is_some() {
            return access();
        }
        self.set_lock(&bytes, if writes { libc::F_WRLCK } else { libc::F_RDLCK })?;
        let outcome = access();
        self.set_lock(&bytes, libc::F_UNLCK).and(outcome)
    }

    #[allow(unsafe_code, reason = "rustix locks only whole files")]
    fn set_lock(&self, bytes: &Range<u64>, kind: i32) -> Result<()> {
        let lock = libc::flock {
            l_type: kind as i16,
            l_whence: libc::SEEK_SET as i16,
            l_start: bytes.start as i64,
            l_len: (bytes.end - bytes.start) as i64,
            l_pid: 0,
        };
        retry_on_intr(|| {
            // SAFETY: The descriptor is open, and the call only reads the description.
            match unsafe { libc::fcntl(self.descriptor.as_raw_fd(), libc::F_OFD_SETLKW, &lock) } {
                0 => Ok(()),
                _ => Err(Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO)),
            }
        })
    }

    /// Adds to the number in the eight bytes at `offset`, which is 0 if they were never written, and gives what it was.
    pub fn fetch_add(&self, offset: u64, amount: u64) -> Result<u64> {
        self.locked(offset..offset + 8, amount > 0, || {
            let mut bytes = [0; 8];
            retry_on_intr(|| rustix::io::pread(&self.descriptor, &mut bytes, offset))?;
            let before = u64::from_le_bytes(bytes);
            if amount > 0 {
                retry_on_intr(|| {
                    rustix::io::pwrite(&self.descriptor, &(before + amount).to_le_bytes(), offset)
                })?;
            }
            Ok(before)
        })
    }
}

//! Anonymous files that the processes of one user can map.
//!
//! A memfd has no name, so nothing outlives the job and the size of `/dev/shm` does not matter. Peers open
//! it through `/proc`, which only the same user may. It is sealed against shrinking and pages are reserved
//! before they are touched, so no access raises SIGBUS.
#![allow(unsafe_code)]

use rustix::fs::{FallocateFlags, MemfdFlags, SealFlags, fallocate, fcntl_add_seals, memfd_create};
use rustix::io::retry_on_intr;
use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use rustix::param::page_size;
use rustix::process::{Resource, getrlimit};
use serde::{Deserialize, Serialize};
use std::ffi::CStr;
use std::fs::{File, OpenOptions, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::ptr::{self, NonNull};

/// How another process finds a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Locator {
    pub pid: u32,
    pub fd: u32,
    /// Tells the file from whatever has its descriptor's number after it is closed.
    pub inode: u64,
}

impl Locator {
    fn open(self) -> io::Result<File> {
        let path = format!("/proc/{}/fd/{}", self.pid, self.fd);
        let same = |inode| if inode == self.inode { Ok(()) } else { Err(io::ErrorKind::NotFound) };
        // The first check avoids opening some other file; the second catches a descriptor that was reused in between.
        same(std::fs::metadata(&path)?.ino())?;
        let file = OpenOptions::new().read(true).write(true).open(path)?;
        same(file.metadata()?.ino())?;
        Ok(file)
    }
}

/// The whole of a sparse file, mapped.
#[derive(Debug)]
pub struct Mapping {
    start: NonNull<u8>,
    len: usize,
    locator: Locator,
    /// Only the owner keeps a descriptor, so that many peers do not run into the limit on them.
    file: Option<File>,
}

// SAFETY: The mapping belongs to no thread, and this type only hands out addresses in it.
unsafe impl Send for Mapping {}
// SAFETY: As above.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// A new file of `len` zeros, none of them reserved yet.
    pub fn create(name: &CStr, len: usize) -> io::Result<Mapping> {
        // Growing a file past the limit would raise SIGXFSZ.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| len as u64 > limit) {
            return Err(io::Error::other(format!("`ulimit -f` is below the {len} bytes of a sparse file")));
        }
        let file = File::from(memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
        file.set_permissions(Permissions::from_mode(0o600))?;
        file.set_len(len as u64)?;
        fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::SEAL)?;
        let locator =
            Locator { pid: std::process::id(), fd: file.as_raw_fd() as u32, inode: file.metadata()?.ino() };
        let mut mapping = Mapping::map(&file, locator)?;
        mapping.file = Some(file);
        Ok(mapping)
    }

    /// Maps a file that its owner still has open.
    pub fn open(locator: Locator) -> io::Result<Mapping> {
        Mapping::map(&locator.open()?, locator)
    }

    fn map(file: &File, locator: Locator) -> io::Result<Mapping> {
        let len = file.metadata()?.len() as usize;
        let (access, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::NORESERVE);
        // SAFETY: The kernel picks the address, so nothing is replaced.
        let start = unsafe { mm::mmap(ptr::null_mut(), len, access, flags, file, 0) }?;
        let start = NonNull::new(start.cast()).expect("the kernel does not pick address 0");
        let mapping = Mapping { start, len, locator, file: None };
        // A core dump would fill in every hole.
        mapping.advise(0, len, Advice::LinuxDontDump);
        Ok(mapping)
    }

    pub fn locator(&self) -> Locator {
        self.locator
    }

    /// Where it is mapped in this process.
    pub fn address(&self) -> usize {
        self.start.as_ptr() as usize
    }

    /// How much address space it takes.
    pub fn mapped_bytes(&self) -> u64 {
        self.len.next_multiple_of(page_size()) as u64
    }

    /// The address of a range, if all of it is inside.
    pub fn range(&self, offset: usize, len: usize) -> Option<NonNull<u8>> {
        // SAFETY: The offset is inside the mapping, or at its end.
        (offset <= self.len && len <= self.len - offset).then(|| unsafe { self.start.add(offset) })
    }

    /// Gives a range memory now, so that running out is an error here and not a signal later.
    pub fn reserve(&self, offset: usize, len: usize) -> io::Result<()> {
        self.allocate(FallocateFlags::empty(), offset, len)?;
        self.populate(offset, len);
        Ok(())
    }

    /// Enters a reserved range into this process's page tables, which saves a fault for each page.
    pub fn populate(&self, offset: usize, len: usize) {
        self.advise(offset, len, Advice::LinuxPopulateWrite);
    }

    /// Gives a range's memory back. It reads as zeros afterwards.
    pub fn release(&self, offset: usize, len: usize) -> io::Result<()> {
        self.allocate(FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, offset, len)
    }

    fn allocate(&self, mode: FallocateFlags, offset: usize, len: usize) -> io::Result<()> {
        // A signal undoes a whole call, so under a profiler's timer only short calls ever finish.
        const STEP: usize = 256 << 10;
        let reopened = if self.file.is_none() { Some(self.locator.open()?) } else { None };
        let file = self.file.iter().chain(&reopened).next().expect("the file is kept or reopened");
        let mut done = 0;
        while done < len {
            let step = if mode.is_empty() { STEP.min(len - done) } else { len };
            retry_on_intr(|| fallocate(file, mode, (offset + done) as u64, step as u64))?;
            done += step;
        }
        Ok(())
    }

    /// Advice only helps, so a kernel that does not know it is no error.
    fn advise(&self, offset: usize, len: usize, advice: Advice) {
        let before = offset % page_size();
        if let Some(start) = self.range(offset - before, len + before) {
            // SAFETY: The range is ours, and none of the advice given here changes its contents.
            _ = unsafe { mm::madvise(start.as_ptr().cast(), len + before, advice) };
        }
    }

    /// Has the file's pages placed on the calling thread's memory node, whichever process touches them
    /// first. Without NUMA, or where a container forbids it, first touch decides.
    pub fn place_here(&self) {
        const MPOL_PREFERRED: libc::c_long = 1;
        let (mut node, mut nodes) = (0u32, [0u64; 16]);
        // SAFETY: The pointer is to a live value, and the others may be null.
        let found = unsafe { libc::syscall(libc::SYS_getcpu, 0usize, &raw mut node, 0usize) } == 0;
        if let Some(word) = nodes.get_mut(node as usize / 64).filter(|_| found) {
            *word = 1 << (node % 64);
            let (start, bits) = (self.start.as_ptr(), 64 * nodes.len());
            // SAFETY: The range is ours and the mask has that many bits; a policy changes no contents.
            unsafe {
                libc::syscall(libc::SYS_mbind, start, self.len, MPOL_PREFERRED, nodes.as_ptr(), bits, 0usize)
            };
        }
    }

    /// How much memory the owner's file has been given.
    pub fn reserved_bytes(&self) -> u64 {
        self.file.as_ref().and_then(|file| file.metadata().ok()).map_or(0, |data| data.blocks() * 512)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: The range is ours, and whatever points into it is dropped with its owner.
        _ = unsafe { mm::munmap(self.start.as_ptr().cast(), self.len) };
    }
}

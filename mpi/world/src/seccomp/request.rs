//! A system call that the filter has stopped: its arguments, its thread's memory, and the reply.

#![allow(unsafe_code, reason = "rustix has neither seccomp's ioctls nor access to another process's memory")]

use std::ffi::OsString;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};

/// The supervisor's end of a filter.
pub struct Listener(Arc<OwnedFd>);

impl Listener {
    /// Fails on a kernel that cannot answer a call with a descriptor, as before Linux 5.14.
    pub fn new(descriptor: OwnedFd) -> Result<Listener> {
        const SYNC_WAKE_UP: libc::c_ulong = 1;
        // SAFETY: This request takes a number. Kernels before 6.6 reject it, and switch threads more slowly.
        unsafe { libc::ioctl(descriptor.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
        let flags = libc::SECCOMP_ADDFD_FLAG_SEND as u32;
        let srcfd = descriptor.as_raw_fd() as u32;
        let mut probe = libc::seccomp_notif_addfd { id: 0, flags, srcfd, newfd: 0, newfd_flags: 0 };
        match control(&descriptor, libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut probe) {
            Err(Errno::INVAL) => Err(Errno::INVAL),
            _ => Ok(Listener(Arc::new(descriptor))),
        }
    }

    /// Waits for a call. There is none once every process under the filter has ended.
    pub fn receive(&self) -> Option<Request> {
        loop {
            let mut poll = [PollFd::new(&self.0, PollFlags::IN)];
            if rustix::event::poll(&mut poll, None).is_err() {
                continue;
            }
            if !poll[0].revents().contains(PollFlags::IN) {
                if poll[0].revents().contains(PollFlags::HUP) {
                    return None;
                }
                continue;
            }
            let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
            let mut notification = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
            // This fails if a signal has interrupted the call meanwhile.
            if control(&self.0, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notification).is_ok() {
                let libc::seccomp_notif { id, pid, data, .. } = notification;
                let (listener, thread, number) = (self.0.clone(), pid as i32, data.nr as u32);
                return Some(Request { listener, id, thread, arch: data.arch, number, arguments: data.args });
            }
        }
    }
}

fn control<T>(listener: &OwnedFd, request: libc::Ioctl, argument: &mut T) -> Result<i32> {
    assert_eq!(
        (request as usize >> 16) & 0x3fff,
        size_of::<T>(),
        "an ioctl's number has its argument's size"
    );
    // SAFETY: The kernel touches only `argument`, which has the right size and consists of integers.
    match unsafe { libc::ioctl(listener.as_raw_fd(), request, std::ptr::from_mut(argument)) } {
        -1 => Err(last_errno()),
        result => Ok(result),
    }
}

fn last_errno() -> Errno {
    Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO)
}

#[derive(Clone)]
pub struct Request {
    listener: Arc<OwnedFd>,
    id: u64,
    pub thread: i32,
    pub arch: u32,
    pub number: u32,
    pub arguments: [u64; 6],
}

/// The state of an open file.
pub struct DescriptorInfo {
    pub position: u64,
    pub flags: OFlags,
}

impl Request {
    /// Lets the kernel carry out the call.
    pub fn resume(&self) {
        self.send(0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32);
    }

    pub fn answer(&self, result: Result<u64>) {
        match result {
            Ok(value) => self.send(value as i64, 0, 0),
            Err(errno) => self.send(0, -errno.raw_os_error(), 0),
        }
    }

    fn send(&self, val: i64, error: i32, flags: u32) {
        let mut response = libc::seccomp_notif_resp { id: self.id, val, error, flags };
        // This fails only if the thread no longer waits.
        _ = control(&self.listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response);
    }

    /// Ends the call with a new descriptor for `file`, and gives its number.
    pub fn answer_with(&self, file: BorrowedFd<'_>, flags: OFlags) -> Option<RawFd> {
        let added = self.add(file, libc::SECCOMP_ADDFD_FLAG_SEND, 0, flags);
        added.inspect_err(|&errno| self.answer(Err(errno))).ok()
    }

    /// Makes the process's descriptor `number` refer to `file`.
    pub fn replace(&self, number: RawFd, file: BorrowedFd<'_>, flags: OFlags) -> Result<()> {
        self.add(file, libc::SECCOMP_ADDFD_FLAG_SETFD, number, flags).map(drop)
    }

    fn add(&self, file: BorrowedFd<'_>, how: libc::c_ulong, number: RawFd, flags: OFlags) -> Result<RawFd> {
        let mut request = libc::seccomp_notif_addfd {
            id: self.id,
            flags: how as u32,
            srcfd: file.as_raw_fd() as u32,
            newfd: number as u32,
            newfd_flags: (flags & OFlags::CLOEXEC).bits(),
        };
        control(&self.listener, libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request)
    }

    pub fn read_bytes(&self, address: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0u8; length];
        let local = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: length };
        let remote = libc::iovec { iov_base: address as _, iov_len: length };
        // SAFETY: The kernel writes at most `length` bytes, to `bytes`.
        whole(unsafe { libc::process_vm_readv(self.thread, &local, 1, &remote, 1, 0) }, length)?;
        Ok(bytes)
    }

    pub fn read_words(&self, address: u64, count: usize) -> Result<Vec<u64>> {
        let bytes = self.read_bytes(address, 8 * count)?;
        Ok(bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect())
    }

    pub fn read_string(&self, mut address: u64) -> Result<OsString> {
        // An aligned piece never reaches into the next page, which may not be mapped.
        const PIECE: u64 = 512;
        let mut string = Vec::new();
        while string.len() < libc::PATH_MAX as usize {
            let piece = self.read_bytes(address, (PIECE - address % PIECE) as usize)?;
            let end = piece.iter().position(|&byte| byte == 0);
            string.extend(&piece[..end.unwrap_or(piece.len())]);
            if end.is_some() {
                return Ok(OsString::from_vec(string));
            }
            address += piece.len() as u64;
        }
        Err(Errno::NAMETOOLONG)
    }

    /// Copies the bytes of `value` to the process.
    pub fn write<T: ?Sized>(&self, address: u64, value: &T) -> Result<()> {
        let length = size_of_val(value);
        let local = libc::iovec { iov_base: std::ptr::from_ref(value).cast_mut().cast(), iov_len: length };
        let remote = libc::iovec { iov_base: address as _, iov_len: length };
        // SAFETY: In this process the kernel only reads `value`.
        whole(unsafe { libc::process_vm_writev(self.thread, &local, 1, &remote, 1, 0) }, length)
    }

    /// The link under `/proc` to the process's descriptor `number`.
    pub fn descriptor_link(&self, number: RawFd) -> PathBuf {
        format!("/proc/{}/fd/{number}", self.thread).into()
    }

    pub fn descriptor_info(&self, number: RawFd) -> Result<DescriptorInfo> {
        let text = self.proc_text(&format!("fdinfo/{number}"))?;
        let flags = OFlags::from_bits_retain(field(&text, "flags:", 8)? as u32);
        Ok(DescriptorInfo { position: field(&text, "pos:", 10)?, flags })
    }

    /// The process that the pidfd `number` refers to.
    pub fn pidfd_target(&self, number: RawFd) -> Result<i32> {
        Ok(field(&self.proc_text(&format!("fdinfo/{number}"))?, "Pid:", 10)? as i32)
    }

    pub fn process(&self) -> Result<i32> {
        Ok(field(&self.proc_text("status")?, "Tgid:", 10)? as i32)
    }

    pub fn umask(&self) -> Result<Mode> {
        Ok(Mode::from_bits_retain(field(&self.proc_text("status")?, "Umask:", 8)? as u32))
    }

    /// The start of one of the thread's files under `/proc`.
    fn proc_text(&self, name: &str) -> Result<String> {
        let path = format!("/proc/{}/{name}", self.thread);
        let file = rustix::fs::open(path, OFlags::CLOEXEC, Mode::empty())?;
        let mut bytes = [0; 256];
        let length = rustix::io::read(file, &mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes[..length]).into_owned())
    }
}

fn whole(copied: isize, length: usize) -> Result<()> {
    match usize::try_from(copied) {
        Ok(copied) if copied == length => Ok(()),
        Ok(_) => Err(Errno::FAULT),
        Err(_) => Err(last_errno()),
    }
}

fn field(text: &str, name: &str, radix: u32) -> Result<u64> {
    let value = text.lines().find_map(|line| line.strip_prefix(name));
    value.and_then(|value| u64::from_str_radix(value.trim(), radix).ok()).ok_or(Errno::BADF)
}

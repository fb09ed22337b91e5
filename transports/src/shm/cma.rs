//! Cross-memory attach: the kernel copies straight between two processes.
#![allow(unsafe_code)]

use crate::Region;
use rustix::process::{PTracer, geteuid, getppid, set_ptracer};
use std::io;

/// Which way a single copy goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Get,
    Put,
}

/// Moves all of `local` from or to `address` in a process.
pub fn copy(direction: Direction, pid: u32, local: Region, address: u64) -> io::Result<()> {
    let call = if direction == Direction::Get { libc::process_vm_readv } else { libc::process_vm_writev };
    until_done(local.len(), |done| {
        let iov_len = local.len() - done;
        let here = libc::iovec { iov_base: local.part(done, iov_len).as_ptr().cast(), iov_len };
        let there = libc::iovec { iov_base: address.wrapping_add(done as u64) as *mut _, iov_len };
        // SAFETY: The region's maker promised it for this use, and the kernel checks the other side.
        let moved = unsafe { call(pid as libc::pid_t, &raw const here, 1, &raw const there, 1, 0) };
        usize::try_from(moved).map_err(|_| io::Error::last_os_error())
    })
}

/// Repeats a call that may stop short, as these do just below 2 GiB.
fn until_done(len: usize, mut step: impl FnMut(usize) -> io::Result<usize>) -> io::Result<()> {
    let mut done = 0;
    while done < len {
        match step(done) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(moved) => done += moved,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Reads a word of a process and writes it back, to see whether both are allowed.
pub fn probe(pid: u32, address: u64) -> io::Result<()> {
    let mut word = [0u8; 8];
    // SAFETY: The word outlives both calls, and nothing else uses it.
    let local = unsafe { Region::new(word.as_mut_ptr(), word.len()) };
    copy(Direction::Get, pid, local, address)?;
    copy(Direction::Put, pid, local, address)
}

/// Whether the kernel can copy this memory of this process. It cannot if that is a device's, for example.
pub fn can_reach(memory: Region) -> bool {
    let mut byte = 0u8;
    // SAFETY: The byte outlives the call, and nothing else uses it.
    let local = unsafe { Region::new(&raw mut byte, 1) };
    copy(Direction::Get, std::process::id(), local, memory.addresses().start).is_ok()
}

/// The address of a word that nothing but [`probe`] uses.
pub fn probe_address() -> u64 {
    static TARGET: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
    TARGET.as_ptr() as u64
}

fn ptrace_scope() -> u32 {
    let text = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope");
    text.ok().and_then(|text| text.trim().parse().ok()).unwrap_or(0)
}

/// Whether ranks on this machine can expect to use CMA, or why not.
pub fn available() -> Result<(), String> {
    verdict(probe(std::process::id(), probe_address()), ptrace_scope(), geteuid().is_root())
}

fn verdict(probed: io::Result<()>, ptrace_scope: u32, root: bool) -> Result<(), String> {
    match probed {
        Err(error) => Err(format!(
            "process_vm_readv or process_vm_writev fails even within one process ({error}): a seccomp filter \
             forbids it, as in a container without CAP_SYS_PTRACE, or the kernel lacks it"
        )),
        Ok(()) if ptrace_scope >= 3 || ptrace_scope == 2 && !root => {
            Err(format!("kernel.yama.ptrace_scope is {ptrace_scope}, and it needs 0 or 1"))
        }
        Ok(()) => Ok(()),
    }
}

/// Under Yama's scope 1 only ancestors may attach. This admits the launcher's other children too.
pub fn admit_siblings() {
    if let Some(parent) = getppid().filter(|parent| !parent.is_init() && ptrace_scope() == 1) {
        // If this fails, so do peers' probes, and messages are copied.
        _ = set_ptracer(PTracer::ProcessID(parent));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_and_interrupted_calls_are_repeated_from_where_they_stopped() {
        let mut starts = Vec::new();
        let total = 5 << 30;
        let step = |done| {
            starts.push(done);
            if starts.len() == 2 {
                Err(io::ErrorKind::Interrupted.into())
            } else {
                Ok(0x7fff_f000.min(total - done))
            }
        };
        until_done(total, step).unwrap();
        assert_eq!(starts, [0, 0x7fff_f000, 0x7fff_f000, 0xffff_e000]);
        assert!(until_done(1, |_| Ok(0)).is_err());
    }

    #[test]
    fn the_reason_names_what_forbids_it() {
        let forbidden = Err(io::Error::from_raw_os_error(rustix::io::Errno::PERM.raw_os_error()));
        assert!(verdict(forbidden, 0, true).unwrap_err().contains("seccomp"));
        assert!(verdict(Ok(()), 2, false).unwrap_err().contains("ptrace_scope is 2"));
        assert!(verdict(Ok(()), 3, true).is_err());
        assert_eq!((verdict(Ok(()), 1, false), verdict(Ok(()), 2, true)), (Ok(()), Ok(())));
    }
}

//! Waiting on file descriptors, and the background threads of links and ranks.
#![allow(unsafe_code)]

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::io::Errno;
use std::io;
use std::os::fd::OwnedFd;
use std::thread::JoinHandle;
use std::time::Duration;

/// Wakes a thread that is in [`wait`]. It stays ready until it is reset.
#[derive(Debug)]
pub(crate) struct Waker(OwnedFd);

impl Waker {
    pub(crate) fn new() -> io::Result<Waker> {
        Ok(Waker(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
    }

    pub(crate) fn wake(&self) {
        // The write fails only when the counter is full, and then the descriptor is already ready.
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }

    pub(crate) fn reset(&self) {
        // The read fails only when the counter is already zero.
        let _ = rustix::io::read(&self.0, &mut [0; 8]);
    }

    pub(crate) fn poll_fd(&self) -> PollFd<'_> {
        PollFd::new(&self.0, PollFlags::IN)
    }
}

/// Waits until a descriptor is ready, the time is up, or a signal arrives.
pub(crate) fn wait(watched: &mut [PollFd<'_>], at_most: Option<Duration>) -> io::Result<()> {
    let limit = at_most.and_then(|time| Timespec::try_from(time).ok());
    match poll(watched, limit.as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// Whether [`wait`] found a descriptor ready, closed or failed.
pub(crate) fn is_ready(watched: &PollFd<'_>) -> bool {
    !watched.revents().is_empty()
}

/// How the name of each background thread begins.
pub const THREAD_NAME_PREFIX: &str = "rendez-";

/// Starts a thread that takes no signals, so that they all still reach the application's threads.
pub(crate) fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    debug_assert!(name.starts_with(THREAD_NAME_PREFIX), "the name tells it from the program's threads");
    // SAFETY: A signal set is plain bits, and these calls only read and write the two sets.
    let before = unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut before);
        before
    };
    let thread = std::thread::Builder::new().name(name.into()).spawn(work);
    // SAFETY: `before` is the mask that the call above filled in.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut()) };
    thread
}

//! What a rank does while its program is paused: it reports, forks, and saves and restores the program.

use super::image::{self, Base};
use super::processor;
use crate::frame::{self, Header, Launch, kind, mark, want};
use crate::seat::Processors;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::os::{fd::AsFd, fd::FromRawFd, unix::ffi::OsStrExt, unix::net::UnixStream};
use std::sync::atomic::{AtomicPtr, AtomicU8, Ordering::Relaxed};
use std::time::Duration;

const STACK_BYTES: usize = 256 << 10;
const BOX_BYTES: usize = frame::BYTES_MAX + 2 * image::MEMORY_MAX;

static AGENT: AtomicPtr<Agent> = AtomicPtr::new(std::ptr::null_mut());

/// The message that the program has left in the outbox.
#[derive(Clone, Copy)]
pub(super) struct Pending {
    pub len: usize,
    pub last: bool,
    pub poll: bool,
}

/// All of the agent's memory. Only the pages that it uses ever exist, and all zeroes is a valid value.
#[repr(C, align(4096))]
pub(super) struct Agent {
    pub stack: [u8; STACK_BYTES],
    signal_stack: [u8; STACK_BYTES],
    pub launch: Launch,
    pub pending: Pending,
    /// While it is 1, the kernel turns the program's system calls into signals.
    pub trapping: AtomicU8,
    /// The worker's process; 0 until there is one.
    worker: u32,
    /// A set of [`mark`]s.
    marks: u32,
    /// A [`want`].
    wanted: u32,
    /// Whether this kernel and processor can trap system calls.
    can_trap: bool,
    /// One more than the processor that it shares with the checker, or 0; and those that it had before.
    seat: u32,
    processors: Processors,
    base: Base,
    pub inbox: [u8; BOX_BYTES],
    pub outbox: [u8; BOX_BYTES],
}

impl Agent {
    /// The agent, once there is one. The program and the agent take turns, and neither keeps it across a turn.
    pub fn get<'a>() -> Option<&'a mut Agent> {
        // SAFETY: The mapping is never removed, and MPI lets one thread in at a time.
        unsafe { AGENT.load(Relaxed).as_mut() }
    }

    pub fn install(launch: Launch) {
        let (access, flags) = (
            libc::PROT_READ | libc::PROT_WRITE,
            libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE,
        );
        // SAFETY: A new anonymous mapping overlaps nothing.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), size_of::<Agent>(), access, flags, -1, 0) };
        assert!(start != libc::MAP_FAILED, "a checked rank needs 4 GiB of address space; see `ulimit -v`");
        AGENT.store(start.cast(), Relaxed);
        let agent = Agent::get().expect("it has just been stored");
        agent.launch = launch;
        let stack = libc::stack_t {
            ss_sp: agent.signal_stack.as_mut_ptr().cast(),
            ss_flags: 0,
            ss_size: STACK_BYTES,
        };
        // SAFETY: The stack lasts for ever. A huge page would make each fork clear 2 MiB.
        unsafe {
            libc::madvise(start, size_of::<Agent>(), libc::MADV_NOHUGEPAGE);
            libc::sigaltstack(&stack, std::ptr::null_mut());
        }
    }

    fn addresses(&self) -> Range<usize> {
        let start = std::ptr::from_ref(self).addr();
        start..start + size_of::<Agent>()
    }

    /// The program is making a system call whose effect no image holds. The rest of its step is not watched.
    pub fn touch(&mut self) {
        self.trapping.store(0, Relaxed);
        self.marks |= mark::TAINTED | mark::TOUCHED;
        // Neither the program nor a thread that it starts may notice.
        self.sit(0);
    }

    /// The program has read the time in whole seconds.
    pub fn date(&mut self) {
        self.marks |= mark::DATED;
    }

    fn sit(&mut self, seat: u32) {
        if self.seat == 0 && seat != 0 {
            let Some(processors) = Processors::own() else { return };
            self.processors = processors;
        }
        if std::mem::replace(&mut self.seat, seat) != seat {
            seat.checked_sub(1).map_or(self.processors, |at| Processors::only(at as u16)).enter();
        }
    }

    pub fn is_tainted(&self) -> bool {
        self.marks & mark::TAINTED != 0
    }

    /// False in a process that the program has forked itself.
    pub fn is_worker(&self) -> bool {
        self.worker == std::process::id()
    }

    fn socket(&self) -> ManuallyDrop<UnixStream> {
        // SAFETY: The checker opened it for this process, and it is never closed.
        ManuallyDrop::new(unsafe { UnixStream::from_raw_fd(self.launch.socket) })
    }

    fn send(&mut self, header: Header) {
        header.write(&mut self.outbox);
        if self.socket().write_all(&self.outbox[..header.frame_len()]).is_err() {
            self.quit();
        }
    }

    fn receive(&mut self) -> Header {
        frame::is_ready(self.socket().as_fd(), None);
        match frame::receive(&mut *self.socket(), &mut self.inbox[..], |inbox, _| inbox) {
            Ok(header) if header.kind != kind::QUIT => header,
            _ => self.quit(),
        }
    }

    fn quit(&self) -> ! {
        // SAFETY: Neither call touches memory.
        unsafe {
            if self.launch.debugged && status_of("TracerPid") != 0 {
                libc::raise(libc::SIGTRAP);
            }
            libc::_exit(0)
        }
    }

    /// Stays in `MPI_Init` and forks one worker after another. It returns in each of them.
    fn breed(&mut self) {
        // A fork would lose the other threads.
        let forks = !self.launch.debugged && status_of("Threads") == 1;
        let path = std::env::current_exe().unwrap_or_default();
        let (begin, path) =
            (self.outbox[..Header::BYTES + self.pending.len].to_vec(), path.as_os_str().as_bytes());
        self.outbox[Header::BYTES..][..path.len()].copy_from_slice(path);
        self.send(Header { message: path.len() as u32, ..Header::bare(kind::READY, std::process::id()) });
        self.outbox[..begin.len()].copy_from_slice(&begin);
        loop {
            self.receive();
            // SAFETY: No other thread exists to leave anything half done.
            match if forks { unsafe { libc::fork() } } else { 0 } {
                0 => break,
                -1 => self.quit(),
                worker => {
                    let mut status = 0;
                    // SAFETY: `status` is a place for the result.
                    while unsafe { libc::waitpid(worker, &mut status, 0) } < 0
                        && std::io::Error::last_os_error().kind() == std::io::ErrorKind::Interrupted
                    {
                    }
                    self.send(Header::bare(kind::ENDED, status as u32));
                }
            }
        }
        self.worker = std::process::id();
        self.marks = if forks { 0 } else { mark::ORIGINAL | mark::TAINTED };
        // SAFETY: It takes plain values. A debugger may attach from anywhere in the same account.
        unsafe {
            match self.launch.debugged {
                true => libc::prctl(libc::PR_SET_PTRACER, libc::PR_SET_PTRACER_ANY),
                false => libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL),
            }
        };
        while self.launch.debugged && status_of("TracerPid") == 0 {
            std::thread::sleep(Duration::from_millis(50));
        }
        self.can_trap = !self.launch.debugged && processor::start_trapping(&self.trapping);
    }

    /// Describes the program's memory after the message in the outbox, and returns the length of that.
    fn describe(&mut self, stack: usize) -> usize {
        let Pending { len, last, poll } = self.pending;
        if last || self.wanted == want::NOTHING || (self.wanted == want::AT_POLL && !poll) {
            return 0;
        }
        let (own, tainted) = (self.addresses(), self.is_tainted());
        let out = &mut self.outbox[Header::BYTES + len..];
        if !tainted && let Some(len) = self.base.save(stack, out) {
            return len;
        }
        // A polling loop is worth the cost of reading everything: it would otherwise never end.
        let digest = if poll && self.can_trap { image::digest(stack, own, &mut self.inbox) } else { None };
        digest.map_or(0, |digest| {
            self.marks |= mark::DIGEST;
            out[..digest.len()].copy_from_slice(&digest);
            digest.len()
        })
    }
}

/// A number in `/proc/self/status`, or 0.
fn status_of(field: &str) -> u32 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let value =
        status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')?.trim().parse().ok());
    value.unwrap_or(0)
}

/// One turn of the agent. It takes the program's stack pointer, and returns the one to go on with.
pub(super) extern "C" fn serve(mut stack: usize) -> usize {
    let agent = Agent::get().expect("only a rank that has joined pauses");
    agent.trapping.store(0, Relaxed);
    if agent.worker == 0 {
        agent.breed();
        if !(agent.can_trap
            && !agent.is_tainted()
            && agent.base.take(stack, agent.addresses(), &mut agent.inbox))
        {
            agent.marks |= mark::TAINTED;
        }
        agent.wanted = want::ALWAYS;
    }
    let image = agent.describe(stack) as u32;
    agent.send(Header { kind: kind::PAUSED, detail: agent.marks, message: agent.pending.len as u32, image });
    let header = agent.receive();
    agent.wanted = header.detail % want::SEAT;
    agent.sit(header.detail / want::SEAT);
    if let (_, image @ [_, ..]) = header.split(&agent.inbox) {
        stack = agent.base.restore(image);
    }
    if !agent.is_tainted() {
        agent.base.clear_below(stack);
    }
    let traps = agent.can_trap && (agent.marks & mark::TOUCHED == 0 || processor::may_trap());
    agent.marks &= mark::TAINTED | mark::ORIGINAL;
    match traps {
        true => agent.trapping.store(1, Relaxed),
        false => agent.touch(),
    }
    stack
}

//! What a rank does while its program is paused: it reports, forks, and saves and restores the program.

use super::image::{self, Base};
use super::lock::Lock;
use super::processor;
use crate::PinnedThread;
use crate::frame::{self, Capture, Header, Launch, Resume, WorkerFlags, kind};
use rustix::mm::{Advice, MapFlags, ProtFlags};
use rustix::process::{PTracer, Pid, Signal, WaitOptions};
use std::cell::UnsafeCell;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::os::{fd::AsFd, fd::FromRawFd, unix::ffi::OsStrExt, unix::net::UnixStream};
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU32};
use std::time::Duration;

const STACK_BYTES: usize = 256 << 10;
const BUFFER_BYTES: usize = frame::BYTES_MAX + 2 * image::MEMORY_MAX;

static AGENT: AtomicPtr<Agent> = AtomicPtr::new(std::ptr::null_mut());

/// The message that the program has left in the outbox.
#[derive(Clone, Copy)]
pub(super) struct Pending {
    pub len: usize,
    pub last: bool,
    pub poll: bool,
}

/// All of the agent's memory. Only the pages that it uses ever exist.
///
/// Signal handlers and the program's threads all reach it, so it is only ever shared.
#[repr(C, align(4096))]
pub(super) struct Agent {
    /// Used by whoever holds `channel`.
    pub stack: UnsafeCell<[u8; STACK_BYTES]>,
    signal_stack: UnsafeCell<[u8; STACK_BYTES]>,
    pub launch: Launch,
    /// While it is 1, the kernel turns the program's system calls into signals.
    pub trapping: AtomicU8,
    /// The worker's process; 0 until there is one.
    worker: AtomicU32,
    /// The bits of its [`WorkerFlags`].
    flags: AtomicU32,
    /// Set while the worker shares a processor with the checker, which it does only with one thread.
    pinned: Mutex<Option<PinnedThread>>,
    pub channel: Lock<Channel>,
}

/// What an exchange with the checker uses. All zeroes is a valid value.
#[repr(C)]
pub(super) struct Channel {
    pub pending: Pending,
    capture: Capture,
    /// Whether this kernel and processor can trap system calls.
    can_trap: bool,
    base: Base,
    pub inbox: [u8; BUFFER_BYTES],
    pub outbox: [u8; BUFFER_BYTES],
}

impl Agent {
    /// The agent, once there is one.
    pub fn get() -> Option<&'static Agent> {
        // SAFETY: The Acquire pairs with the Release in `install`, and the mapping is never removed.
        unsafe { AGENT.load(Acquire).as_ref() }
    }

    pub fn install(launch: Launch) {
        let (access, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::NORESERVE);
        // SAFETY: A new anonymous mapping overlaps nothing.
        let start =
            unsafe { rustix::mm::mmap_anonymous(std::ptr::null_mut(), size_of::<Agent>(), access, flags) }
                .expect("a checked rank needs 4 GiB of address space; see `ulimit -v`");
        let agent = start.cast::<Agent>();
        // SAFETY: Nothing else knows of the mapping yet, and it lasts for ever. Its other fields are valid as zeroes.
        unsafe {
            // A huge page would make each fork clear 2 MiB.
            _ = rustix::mm::madvise(start, size_of::<Agent>(), Advice::LinuxNoHugepage);
            (&raw mut (*agent).launch).write(launch);
            (&raw mut (*agent).pinned).write(Mutex::new(None));
            let ss_sp = (&raw mut (*agent).signal_stack).cast();
            libc::sigaltstack(
                &libc::stack_t { ss_sp, ss_flags: 0, ss_size: STACK_BYTES },
                std::ptr::null_mut(),
            );
        }
        AGENT.store(agent, Release);
    }

    fn addresses(&self) -> Range<usize> {
        let start = std::ptr::from_ref(self).addr();
        start..start + size_of::<Agent>()
    }

    fn flags(&self) -> WorkerFlags {
        WorkerFlags::from_bits_retain(self.flags.load(Relaxed))
    }

    pub fn add_flags(&self, flags: WorkerFlags) {
        self.flags.fetch_or(flags.bits(), Relaxed);
    }

    /// The program is making a system call whose effect no image holds. The rest of its step is not watched.
    pub fn note_side_effect(&self) {
        self.trapping.store(0, Relaxed);
        self.add_flags(WorkerFlags::TAINTED | WorkerFlags::SIDE_EFFECT);
        // Neither the program nor a thread that it starts may notice the pinning.
        self.pin(None);
    }

    fn pin(&self, cpu: Option<u16>) {
        // A signal handler must not wait, and pinning only saves time.
        let Ok(mut pinned) = self.pinned.try_lock() else { return };
        match (&mut *pinned, cpu) {
            (Some(pinned), Some(cpu)) if pinned.cpu == cpu => {}
            (Some(pinned), Some(cpu)) => pinned.move_to(cpu),
            (pinned, cpu) => *pinned = cpu.and_then(PinnedThread::on),
        }
    }

    pub fn is_tainted(&self) -> bool {
        self.flags().contains(WorkerFlags::TAINTED)
    }

    /// False in a process that the program has forked itself.
    pub fn is_worker(&self) -> bool {
        self.worker.load(Relaxed) == std::process::id()
    }

    fn socket(&self) -> ManuallyDrop<UnixStream> {
        // SAFETY: The checker opened it for this process, and it is never closed.
        ManuallyDrop::new(unsafe { UnixStream::from_raw_fd(self.launch.socket) })
    }

    fn send(&self, channel: &mut Channel, header: Header) {
        header.write(&mut channel.outbox);
        if self.socket().write_all(&channel.outbox[..header.frame_len()]).is_err() {
            self.quit();
        }
    }

    fn receive(&self, channel: &mut Channel) -> Header {
        frame::is_ready(self.socket().as_fd(), None);
        match frame::receive(&mut *self.socket(), &mut channel.inbox[..], |inbox, _| inbox) {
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
    fn run_fork_server(&self, channel: &mut Channel) {
        // A fork would lose the other threads.
        let forks = !self.launch.debugged && status_of("Threads") == 1;
        let path = std::env::current_exe().unwrap_or_default();
        let (begin, path) =
            (channel.outbox[..Header::BYTES + channel.pending.len].to_vec(), path.as_os_str().as_bytes());
        channel.outbox[Header::BYTES..][..path.len()].copy_from_slice(path);
        self.send(
            channel,
            Header { message: path.len() as u32, ..Header::bare(kind::READY, std::process::id()) },
        );
        channel.outbox[..begin.len()].copy_from_slice(&begin);
        loop {
            self.receive(channel);
            // SAFETY: No other thread exists to leave anything half done.
            match if forks { unsafe { libc::fork() } } else { 0 } {
                0 => break,
                -1 => self.quit(),
                worker => {
                    let wait = || rustix::process::waitpid(Pid::from_raw(worker), WaitOptions::empty());
                    let ended = rustix::io::retry_on_intr(wait).ok().flatten();
                    let status = ended.map_or(0, |(_, status)| status.as_raw());
                    self.send(channel, Header::bare(kind::ENDED, status as u32));
                }
            }
        }
        self.worker.store(std::process::id(), Relaxed);
        let flags = if forks { WorkerFlags::empty() } else { WorkerFlags::ORIGINAL | WorkerFlags::TAINTED };
        self.flags.store(flags.bits(), Relaxed);
        // A debugger may attach from anywhere in the same account.
        _ = match self.launch.debugged {
            true => rustix::process::set_ptracer(PTracer::Any),
            false => rustix::process::set_parent_process_death_signal(Some(Signal::KILL)),
        };
        while self.launch.debugged && status_of("TracerPid") == 0 {
            std::thread::sleep(Duration::from_millis(50));
        }
        channel.can_trap = !self.launch.debugged && processor::start_trapping(&self.trapping);
    }

    /// Writes an image or a digest after the message in the outbox, and returns its length.
    fn capture_memory(&self, channel: &mut Channel, stack: usize) -> usize {
        let Pending { len, last, poll } = channel.pending;
        if last || channel.capture == Capture::Never || (channel.capture == Capture::AtPoll && !poll) {
            return 0;
        }
        let (own, tainted) = (self.addresses(), self.is_tainted());
        let out = &mut channel.outbox[Header::BYTES + len..];
        if !tainted && let Some(len) = channel.base.save(stack, out) {
            return len;
        }
        // A polling loop is worth the cost of reading everything: it would otherwise never end.
        let digest =
            if poll && channel.can_trap { image::digest(stack, own, &mut channel.inbox) } else { None };
        digest.map_or(0, |digest| {
            self.add_flags(WorkerFlags::DIGEST);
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
pub(super) extern "C" fn serve(mut stack: usize, channel: &mut Channel) -> usize {
    let agent = Agent::get().expect("only a rank that has joined pauses");
    agent.trapping.store(0, Relaxed);
    if agent.worker.load(Relaxed) == 0 {
        agent.run_fork_server(channel);
        let has_base = channel.can_trap
            && !agent.is_tainted()
            && channel.base.take(stack, agent.addresses(), &mut channel.inbox);
        if !has_base {
            agent.add_flags(WorkerFlags::TAINTED);
        }
        channel.capture = Capture::Always;
    }
    let (image, message) = (agent.capture_memory(channel, stack) as u32, channel.pending.len as u32);
    agent.send(channel, Header { kind: kind::PAUSED, detail: agent.flags().bits(), message, image });
    let header = agent.receive(channel);
    let Resume { capture, cpu } = Resume::from_detail(header.detail);
    channel.capture = capture;
    agent.pin(cpu);
    if let (_, image @ [_, ..]) = header.split(&channel.inbox) {
        stack = channel.base.restore(image);
    }
    if !agent.is_tainted() {
        channel.base.clear_below(stack);
    }
    let traps =
        channel.can_trap && (!agent.flags().contains(WorkerFlags::SIDE_EFFECT) || processor::may_trap());
    agent.flags.fetch_and((WorkerFlags::TAINTED | WorkerFlags::ORIGINAL).bits(), Relaxed);
    match traps {
        true => agent.trapping.store(1, Relaxed),
        false => agent.note_side_effect(),
    }
    stack
}

//! One rank's processes: the one that stays in `MPI_Init`, and the worker that it has forked.

use crate::tables::{AnswerId, BlobId, Blobs, QueryId, Tables};
use crate::{Launcher, Options, Purpose};
use rendez_checker::budget::Exhausted;
use rendez_control::frame::{self, Capture, Header, Launch, Resume, WorkerFlags, kind};
use rendez_control::rank::RESERVED_BYTES;
use rendez_control::{CallSite, Pause, Payloads, PinnedThread, Query};
use rendez_model::{InputError, Rank, units::format_size_rounded, units::format_time};
use rustix::fs::{MemfdFlags, SealFlags};
use rustix::process::{Pid, Resource, Rlimit, Signal};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::os::unix::{ffi::OsStrExt, fs::FileExt, net::UnixStream};
use std::path::PathBuf;
use std::process::{Child, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

/// How often a wait looks at its limits. Time is counted in these, so a checker that is suspended loses none.
const SLICE: Duration = Duration::from_millis(100);

/// The most that a rank can print between two calls; further writes fail.
const OUTPUT_MAX: u64 = 64 << 20;

/// Settings that make runs repeat and output prompt, unless the user has others.
const ENVIRONMENT: [(&str, &str); 7] = [
    ("LD_BIND_NOW", "1"),
    ("GLIBC_TUNABLES", "glibc.pthread.rseq=0"),
    ("PYTHONHASHSEED", "0"),
    ("PYTHONUNBUFFERED", "1"),
    ("GFORTRAN_UNBUFFERED_PRECONNECTED", "y"),
    ("OMP_NUM_THREADS", "1"),
    ("OPENBLAS_NUM_THREADS", "1"),
];

/// How the ranks of a job are started.
pub(crate) struct JobSettings {
    pub launcher: Launcher,
    pub ranks: u32,
    pub purpose: Purpose,
    pub options: Options,
}

/// Why a rank cannot be followed: a predicate with the rank as its subject.
pub(crate) type Failure = String;

/// What the checker sees of a paused rank: its query and the payloads.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Observation {
    pub query: QueryId,
    pub payloads: Blobs,
}

/// How a stretch of the rank's code ended.
pub(crate) struct StepResult {
    pub observation: Observation,
    pub slept_ns: u64,
    pub timed: bool,
    pub output: BlobId,
    pub flags: WorkerFlags,
    /// An image or a digest; empty if there is neither.
    pub image: Box<[u8]>,
}

/// The checker's end of a socket, which gives up on a rank that is silent for too long.
struct TimedReader<'a> {
    socket: &'a UnixStream,
    options: &'a Options,
    /// `None` for a rank under a debugger.
    left: Option<Duration>,
    /// Whether the rank has been asked to exit, and is given a moment for that even if the budget has run out.
    exiting: bool,
}

impl Read for TimedReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let exhausted = self.options.budget.exhausted();
            if (exhausted.is_none() || self.exiting) && frame::is_ready(self.socket.as_fd(), Some(SLICE)) {
                return self.socket.read(buffer);
            }
            let why = match exhausted {
                Some(Exhausted::Interrupt) => "was computing when the user interrupted".into(),
                Some(Exhausted::Time(_)) => "was computing when the time limit ran out".into(),
                Some(Exhausted::Memory(bytes)) => {
                    format!("was computing when the memory limit of {} MiB was reached", bytes >> 20)
                }

                None => {
                    self.left = self.left.map(|left| left.saturating_sub(SLICE));
                    if self.left != Some(Duration::ZERO) {
                        continue;
                    }
                    let time = format_time(self.options.max_compute.as_nanos() as u64);
                    format!(
                        "has made no MPI call for {time}, and may compute for ever; --max-compute allows longer"
                    )
                }
            };
            return Err(io::Error::new(ErrorKind::TimedOut, why));
        }
    }
}

pub(crate) struct Process {
    pub settings: Arc<JobSettings>,
    pub rank: Rank,
    child: Child,
    socket: UnixStream,
    /// Its standard output and error. The offset is shared with it.
    output: File,
    executable: PathBuf,
    /// What it printed before `MPI_Init`.
    pub output_before_init: Vec<u8>,
    /// The flags of the worker, while there is one.
    worker: Option<WorkerFlags>,
    /// Whether the process in `MPI_Init` is gone, or has become the worker.
    needs_respawn: bool,
    /// Whether the first worker has been asked for, and has yet to report.
    fork_requested: bool,
    /// Whether it is being dropped.
    exiting: bool,
    /// When a worker last read the time in whole seconds.
    pub read_date_at: Option<SystemTime>,
    buffer: Vec<u8>,
    pub steps: u64,
    pub workers: u64,
}

impl Process {
    /// Starts every rank at once, and waits until each is in `MPI_Init`.
    pub fn start_all(settings: &Arc<JobSettings>) -> Result<Vec<Process>, InputError> {
        if let Some(limit) =
            rustix::process::getrlimit(Resource::As).current.filter(|&it| it <= RESERVED_BYTES)
        {
            let [limit, needed] = [limit, RESERVED_BYTES].map(format_size_rounded);
            let cause =
                format!("`ulimit -v` allows {limit} of address space, and each rank reserves over {needed}");
            return Err(InputError::new(cause).with_help("raise it; --max-memory limits what is really used"));
        }
        let Rlimit { maximum, .. } = rustix::process::getrlimit(Resource::Nofile);
        // Each rank takes two descriptors. If this fails, running out of them is reported below.
        _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
        let spawned = (0..settings.ranks).map(|rank| match settings.options.budget.exhausted() {
            None => Process::spawn(settings, Rank(rank)),
            Some(_) => Err(InputError::new(format!("the budget ran out before rank {rank} had started"))),
        });
        spawned.collect::<Result<Vec<_>, _>>()?.into_iter().map(Process::await_init).collect()
    }

    fn spawn(settings: &Arc<JobSettings>, rank: Rank) -> Result<Process, InputError> {
        let mut command = (settings.launcher)()?;
        let program = command.get_program().display().to_string();
        let mut spawn = || {
            let (socket, theirs) = UnixStream::pair()?;
            let output = File::from(rustix::fs::memfd_create(
                "output",
                MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING,
            )?);
            output.set_len(OUTPUT_MAX)?;
            rustix::fs::fcntl_add_seals(&output, SealFlags::GROW | SealFlags::SHRINK)?;
            let launch = Launch {
                socket: theirs.as_raw_fd(),
                rank: rank.0,
                ranks: settings.ranks,
                timed: settings.purpose == Purpose::Simulation,
                debugged: settings.options.debug == Some(rank),
            };
            command.envs(ENVIRONMENT.into_iter().filter(|(name, _)| std::env::var_os(name).is_none()));
            command.env(frame::VARIABLE, launch.to_text()).process_group(0);
            command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?);
            #[allow(unsafe_code, reason = "the child must inherit its socket")]
            // SAFETY: The closure makes only system calls, and the socket is open until the child has started.
            unsafe {
                command.pre_exec(move || {
                    rustix::io::fcntl_setfd(
                        BorrowedFd::borrow_raw(launch.socket),
                        rustix::io::FdFlags::empty(),
                    )?;
                    Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?)
                })
            };
            io::Result::Ok((command.spawn()?, socket, output))
        };
        let (child, socket, output) = spawn()
            .map_err(|error| InputError::new(format!("cannot start {program} as rank {rank}: {error}")))?;
        let (output_before_init, worker, needs_respawn, fork_requested, read_date_at, buffer, steps, workers) =
            Default::default();
        let (settings, executable) = (settings.clone(), program.into());
        Ok(Process {
            settings,
            rank,
            child,
            socket,
            output,
            executable,
            output_before_init,
            worker,
            needs_respawn,
            fork_requested,
            exiting: false,
            read_date_at,
            buffer,
            steps,
            workers,
        })
    }

    /// Waits until it is in `MPI_Init`.
    fn await_init(mut self) -> Result<Process, InputError> {
        let ready = self.receive();
        self.output_before_init = self.take_output();
        let how = match ready {
            Ok(header) => {
                self.executable = OsStr::from_bytes(header.split(&self.buffer).0).into();
                if self.is_debugged() {
                    let (rank, process) = (self.rank, header.detail);
                    eprintln!(
                        "rank {rank} is process {process}, and waits in MPI_Init for a debugger: gdb -p {process}"
                    );
                }
                self.fork_requested = true;
                self.send(kind::FORK);
                return Ok(self);
            }
            Err(error) if error.kind() == ErrorKind::TimedOut => {
                format!("has not called MPI_Init: it {error}")
            }
            Err(_) => match self.end() {
                status if status.success() => "exited without calling MPI_Init in Rendez's library".into(),
                status => format!("failed ({status}) before it had got through MPI_Init in Rendez's library"),
            },
        };
        let printed = String::from_utf8_lossy(&self.output_before_init);
        let printed =
            if printed.is_empty() { String::new() } else { format!(". It printed:\n{}", printed.trim_end()) };
        Err(InputError::new(format!("rank {} of {} {how}{printed}", self.rank, self.executable.display())))
    }

    fn is_debugged(&self) -> bool {
        self.settings.options.debug == Some(self.rank)
    }

    /// Ends the process that was started, and any that it has left.
    fn end(&mut self) -> ExitStatus {
        self.needs_respawn = true;
        self.worker = None;
        // Until it has been waited for, its number is its own. One that has closed its socket is about to end.
        let patience = if self.is_debugged() { usize::MAX } else { 1000 };
        _ = self.socket.shutdown(std::net::Shutdown::Both);
        for _ in 0..patience {
            if let Ok(Some(status)) = self.child.try_wait() {
                return status;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        self.kill()
    }

    fn kill(&mut self) -> ExitStatus {
        if let Ok(None) = self.child.try_wait() {
            _ = rustix::process::kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        }
        self.child.wait().unwrap_or_default()
    }

    fn receive(&mut self) -> io::Result<Header> {
        let options = &self.settings.options;
        let left = (!self.is_debugged()).then_some(options.max_compute);
        frame::receive(
            &mut TimedReader { exiting: self.exiting, socket: &self.socket, options, left },
            &mut self.buffer,
            |buffer, len| {
                buffer.resize(buffer.len().max(len).max(1 << 14), 0);
                buffer
            },
        )
    }

    /// A rank that has gone is noticed by the next receive.
    fn send(&mut self, kind: u32) {
        let mut frame = [0; Header::BYTES];
        Header::bare(kind, 0).write(&mut frame);
        _ = self.socket.write_all(&frame);
    }

    fn take_output(&mut self) -> Vec<u8> {
        let mut printed = vec![0; self.output.stream_position().unwrap_or(0).min(OUTPUT_MAX) as usize];
        if !printed.is_empty() {
            _ = self.output.read_exact_at(&mut printed, 0).and(self.output.rewind());
        }
        printed
    }

    /// Tells an idle worker to end, and does not wait. So the ranks of a job can end side by side.
    pub fn request_exit(&mut self) {
        if !self.is_debugged() {
            _ = self.socket.shutdown(std::net::Shutdown::Write);
        }
    }

    /// Whether there is a worker that can take an image.
    pub fn takes_images(&self) -> bool {
        self.worker.is_some_and(|flags| !flags.contains(WorkerFlags::TAINTED))
    }

    /// Replaces the worker with one that is in `MPI_Init`.
    pub fn restart(&mut self, tables: &mut Tables) -> Result<StepResult, Failure> {
        if self.needs_respawn {
            let again = Process::spawn(&self.settings, self.rank).and_then(Process::await_init);
            let mut again = again.map_err(|error| format!("could not be started again: {error}"))?;
            (again.steps, again.workers) = (self.steps, self.workers);
            *self = again;
        } else if self.worker.take().is_some() {
            self.send(kind::QUIT);
            self.receive().map_err(|error| format!("did not end when it was told to: {error}"))?;
        }
        self.workers += 1;
        if !std::mem::take(&mut self.fork_requested) {
            self.send(kind::FORK);
        }
        self.await_step(tables)
    }

    /// Has the worker take an image, unless it is empty, and run on with an answer.
    pub fn resume(
        &mut self,
        image: &[u8],
        answer: AnswerId,
        capture: Capture,
        tables: &mut Tables,
    ) -> Result<StepResult, Failure> {
        let (answer, payloads) = tables.answer(answer);
        let payloads: Vec<&[u8]> = payloads.iter().map(|&blob| tables.blob(blob)).collect();
        let mut frame = postcard::to_extend(&(answer, Payloads(&payloads)), vec![0; Header::BYTES])
            .expect("a vector has room");
        let message = frame.len() - Header::BYTES;
        if message > frame::BYTES_MAX {
            return Err("receives over 2 GiB in one call".into());
        }
        frame.extend_from_slice(image);
        let pinned = self.takes_images().then(PinnedThread::here).flatten();
        let detail = Resume { capture, cpu: pinned.as_ref().map(|pinned| pinned.cpu) }.to_detail();
        Header { kind: kind::RESUME, detail, message: message as u32, image: image.len() as u32 }
            .write(&mut frame);
        _ = self.socket.write_all(&frame);
        self.steps += 1;
        self.await_step(tables)
    }

    fn await_step(&mut self, tables: &mut Tables) -> Result<StepResult, Failure> {
        let received = self.receive();
        let output = tables.put_blob(&self.take_output());
        let status = match received {
            Ok(header) if header.kind == kind::PAUSED => return self.read_pause(header, output, tables),
            Ok(header) => ExitStatus::from_raw(header.detail as i32),
            Err(error) if error.kind() == ErrorKind::TimedOut => {
                (self.needs_respawn, self.worker) = (true, None);
                self.kill();
                return Err(error.to_string());
            }
            Err(_) if self.worker.is_some_and(|flags| flags.contains(WorkerFlags::ORIGINAL)) => self.end(),
            Err(_) => return Err(format!("has lost the process that forks it ({})", self.end())),
        };
        self.worker = None;
        let query = status.signal().map_or(Query::Exit(status.code().unwrap_or(0)), Query::Crash);
        let site = tables.call_sites.put(CallSite::default(), &self.executable);
        let observation = Observation { query: tables.put_query(query, site), payloads: Blobs::new() };
        Ok(StepResult {
            observation,
            slept_ns: 0,
            timed: false,
            output,
            flags: WorkerFlags::TAINTED,
            image: Box::default(),
        })
    }

    fn read_pause(
        &mut self,
        header: Header,
        output: BlobId,
        tables: &mut Tables,
    ) -> Result<StepResult, Failure> {
        let ((message, image), flags) =
            (header.split(&self.buffer), WorkerFlags::from_bits_truncate(header.detail));
        self.worker = Some(flags);
        self.read_date_at =
            flags.contains(WorkerFlags::READ_DATE).then(SystemTime::now).or(self.read_date_at);
        self.needs_respawn |= flags.contains(WorkerFlags::ORIGINAL);
        let Pause { query, call_site, payloads, slept_ns, timed } =
            postcard::from_bytes::<Pause<Query, Vec<&[u8]>>>(message)
                .map_err(|_| "has written over the MPI library's memory or to its socket")?;
        let site = tables.call_sites.put(call_site, &self.executable);
        let payloads = payloads.into_iter().map(|payload| tables.put_blob(payload)).collect();
        let observation = Observation { query: tables.put_query(query, site), payloads };
        Ok(StepResult { observation, slept_ns, timed, output, flags, image: image.into() })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.exiting = true;
        if self.is_debugged() && self.steps > 0 {
            self.end();
        } else if !(self.needs_respawn || self.is_debugged())
            && (self.worker.is_some() || self.fork_requested)
        {
            // A worker that outlived its parent would be left to a process that may never wait for it.
            self.request_exit();
            while self.receive().is_ok_and(|header| header.kind != kind::ENDED) {}
        }
        self.kill();
    }
}

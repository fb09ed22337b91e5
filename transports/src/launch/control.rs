//! A rank's side of its connection to the supervisor.

use super::wire::{self, Assignment, Failure, ToRank, ToSupervisor};
use super::{JobError, system};
use crate::{Directory, wake};
use rendez_model::Rank;
use rendez_protocols::link::LinkError;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// A rank's control connection. A background thread reads it, so that the rank can look for messages
/// without a system call, and ends with the job even while it computes.
#[derive(Debug)]
pub(crate) struct Control {
    pub(crate) assignment: Assignment,
    stream: Mutex<UnixStream>,
    messages: Mutex<Receiver<ToRank>>,
    entries: Mutex<Receiver<Option<Vec<u8>>>>,
    status: Arc<Status>,
}

/// What the background thread and the rank tell each other.
#[derive(Debug, Default)]
struct Status {
    /// The supervisor has gone, or has ended the job.
    ended: AtomicBool,
    /// This side closed the connection.
    left: AtomicBool,
    /// A [`ToRank::Confirm`] has come.
    confirm: AtomicBool,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Control {
    /// Joins the job that launched this process, if one did. Only the first call in a process can.
    pub fn join() -> Result<Option<Arc<Control>>, JobError> {
        let Some(stream) = system::inherited_socket(wire::CONTROL_FD)? else { return Ok(None) };
        let control = Control::connect(stream, true)?;
        if control.rank() == Rank(0) {
            // The kernel kills the others if the launcher is killed; this one stays to say so.
            system::outlive_parent();
        }
        Ok(Some(control))
    }

    /// Waits for the rank's assignment. If the rank has a process to itself, that process ends with the job.
    pub(super) fn connect(stream: UnixStream, owns_process: bool) -> Result<Arc<Control>, JobError> {
        let failed = |error| JobError::system("cannot reach the launcher", error);
        let not_assigned = |error: std::io::Error| match error.kind() {
            std::io::ErrorKind::UnexpectedEof | std::io::ErrorKind::BrokenPipe => {
                JobError::Environment("the job is already over: a job runs only one MPI program".into())
            }
            // Only the name of a protocol can be refused by its own reader.
            _ if error.get_ref().and_then(|it| it.downcast_ref())
                == Some(&postcard::Error::SerdeDeCustom) =>
            {
                let cure = "an MPI program needs `--library`, with a library that registers it";
                JobError::Environment(format!("the profile names a protocol that this rank lacks: {cure}"))
            }
            _ => failed(error),
        };
        wire::send(&stream, &ToSupervisor::Joined(system::MemoryDomain::own())).map_err(not_assigned)?;
        let ToRank::Assignment(assignment) = wire::receive(&stream).map_err(not_assigned)? else {
            return Err(failed(std::io::Error::other("it speaks another version")));
        };
        let (message, messages) = mpsc::channel();
        let (entry, entries) = mpsc::channel();
        let status = Arc::<Status>::default();
        let reports_launcher_death = assignment.rank == Rank(0) && system::dies_with_parent();
        let listener =
            Listener { message, entry, status: status.clone(), reports_launcher_death, owns_process };
        let incoming = stream.try_clone().map_err(failed)?;
        wake::spawn("rendez-control", move || listener.listen(&incoming)).map_err(failed)?;
        if let Some(processor) = assignment.bind_to {
            system::bind_to(processor);
        }
        let (stream, messages, entries) = (stream.into(), messages.into(), entries.into());
        Ok(Arc::new(Control { assignment: *assignment, stream, messages, entries, status }))
    }

    /// Whether its machine has more ranks than processors.
    pub(crate) fn is_oversubscribed(&self) -> bool {
        self.assignment.neighbours > self.assignment.processors.unwrap_or_else(system::processors_online)
    }

    /// Whether the job is over.
    #[inline]
    pub(crate) fn ended(&self) -> bool {
        self.status.ended.load(Ordering::Relaxed)
    }

    /// Whether the supervisor has, since the last call, asked idle ranks to repeat their reports.
    pub(crate) fn confirmation_requested(&self) -> bool {
        self.status.confirm.swap(false, Ordering::Relaxed)
    }

    pub(crate) fn send(&self, report: &ToSupervisor<'_>) -> Result<(), Failure> {
        wire::send(&*lock(&self.stream), report).map_err(|error| match error.kind() {
            std::io::ErrorKind::Other => Failure::Environment(error.to_string()),
            _ => Failure::Ended,
        })
    }

    /// Waits for the next message.
    pub(crate) fn receive(&self) -> Result<ToRank, Failure> {
        lock(&self.messages).recv().map_err(|_| Failure::Ended)
    }

    /// The next message, if it comes within `timeout`.
    pub(crate) fn receive_within(&self, timeout: std::time::Duration) -> Result<Option<ToRank>, Failure> {
        let messages = lock(&self.messages);
        match messages.try_recv() {
            Err(TryRecvError::Disconnected) => Err(Failure::Ended),
            Err(TryRecvError::Empty) if timeout.is_zero() => Ok(None),
            Err(TryRecvError::Empty) => Ok(messages.recv_timeout(timeout).ok()),
            Ok(message) => Ok(Some(message)),
        }
    }

    /// Reports a failure and waits for the job to end, keeping the links open so that no peer is blamed.
    /// True if the job had already ended well, and the failure was only a peer's leaving.
    pub(crate) fn fail(&self, failure: Failure) -> bool {
        let _ = self.send(&ToSupervisor::Failed(failure));
        std::iter::from_fn(|| self.receive().ok()).any(|message| matches!(message, ToRank::Close))
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        self.status.left.store(true, Ordering::SeqCst);
        let _ = lock(&self.stream).shutdown(Shutdown::Read);
    }
}

/// The background thread's state.
struct Listener {
    message: Sender<ToRank>,
    entry: Sender<Option<Vec<u8>>>,
    status: Arc<Status>,
    /// Whether this is rank 0 and the launcher's own child, rather than a child of its shell.
    reports_launcher_death: bool,
    owns_process: bool,
}

impl Listener {
    fn listen(self, stream: &UnixStream) {
        let mut closed = false;
        while let Ok(message) = wire::receive(stream) {
            closed |= matches!(message, ToRank::Close);
            match message {
                ToRank::Entry(entry) => drop(self.entry.send(entry)),
                ToRank::Confirm => self.status.confirm.store(true, Ordering::Relaxed),
                message => drop(self.message.send(message)),
            }
        }
        self.status.ended.store(true, Ordering::Relaxed);
        if self.owns_process && !closed && !self.status.left.load(Ordering::SeqCst) {
            // A launcher that lives kills its own children before it hangs up on them.
            system::exit_now(self.reports_launcher_death.then_some("rendez: the launcher was killed\n"));
        }
    }
}

impl Directory for Control {
    fn rank(&self) -> Rank {
        self.assignment.rank
    }

    fn ranks(&self) -> u32 {
        self.assignment.hosts.len() as u32
    }

    fn spans_hosts(&self) -> bool {
        self.assignment.spans_hosts
    }

    fn secret(&self) -> [u8; 16] {
        self.assignment.secret
    }

    fn publish(&self, key: &str, value: &[u8]) -> Result<(), LinkError> {
        self.send(&ToSupervisor::Publish(key, value)).map_err(|_| job_ended())
    }

    fn lookup(&self, rank: Rank, key: &str) -> Result<Vec<u8>, LinkError> {
        let entries = lock(&self.entries);
        self.send(&ToSupervisor::Lookup(rank, key)).map_err(|_| job_ended())?;
        let missing = || LinkError { peer: Some(rank), cause: format!("rank {rank} has no {key} address") };
        entries.recv().map_err(|_| job_ended())?.ok_or_else(missing)
    }
}

fn job_ended() -> LinkError {
    LinkError { peer: None, cause: "the job has ended".into() }
}

impl From<LinkError> for Failure {
    fn from(error: LinkError) -> Failure {
        Failure::Environment(error.cause)
    }
}

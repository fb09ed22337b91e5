//! A rank's side of its connection to the supervisor.

use super::wire::{self, Failure, Order, Report, Welcome};
use super::{JobError, system};
use crate::{Directory, wake};
use rendez_model::Rank;
use rendez_protocols::link::LinkError;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// One rank of a launched job. A thread listens to the supervisor for it, so that the rank looks for orders
/// without a system call, and ends with the job even while it computes.
#[derive(Debug)]
pub(crate) struct Member {
    pub(crate) welcome: Welcome,
    stream: Mutex<UnixStream>,
    orders: Mutex<Receiver<Order>>,
    entries: Mutex<Receiver<Option<Vec<u8>>>>,
    flags: Arc<Flags>,
}

#[derive(Debug, Default)]
struct Flags {
    /// The supervisor has gone, or has ended the job.
    ended: AtomicBool,
    /// This side closed the connection.
    left: AtomicBool,
    /// An [`Order::Confirm`] has come.
    asked: AtomicBool,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Member {
    /// Joins the job that launched this process, if one did. Only the first call in a process can.
    pub fn join() -> Result<Option<Arc<Member>>, JobError> {
        let Some(stream) = system::inherited_socket(wire::CONTROL_FD)? else { return Ok(None) };
        let member = Member::connect(stream, true)?;
        if member.rank() == Rank(0) {
            // The kernel kills the others if the launcher is killed; this one stays to say so.
            system::outlive_parent();
        }
        Ok(Some(member))
    }

    /// Takes its place from the supervisor. A rank that has a process to itself ends it with the job.
    pub(super) fn connect(stream: UnixStream, owns_process: bool) -> Result<Arc<Member>, JobError> {
        let failed = |error| JobError::system("cannot reach the launcher", error);
        let unwelcome = |error: std::io::Error| match error.kind() {
            std::io::ErrorKind::UnexpectedEof | std::io::ErrorKind::BrokenPipe => {
                JobError::Environment("the job is already over: a job runs only one MPI program".into())
            }
            _ => failed(error),
        };
        wire::send(&stream, &Report::Joined(system::MemoryDomain::own())).map_err(unwelcome)?;
        let Order::Welcome(welcome) = wire::receive(&stream).map_err(unwelcome)? else {
            return Err(failed(std::io::Error::other("it speaks another version")));
        };
        let (order, orders) = mpsc::channel();
        let (entry, entries) = mpsc::channel();
        let flags = Arc::<Flags>::default();
        let announces = welcome.rank == Rank(0) && system::dies_with_parent();
        let listener = Listener { order, entry, flags: flags.clone(), announces, owns_process };
        let incoming = stream.try_clone().map_err(failed)?;
        wake::spawn("rendez-control", move || listener.listen(&incoming)).map_err(failed)?;
        if let Some(processor) = welcome.bind_to {
            system::bind_to(processor);
        }
        let (stream, orders, entries) = (stream.into(), orders.into(), entries.into());
        Ok(Arc::new(Member { welcome: *welcome, stream, orders, entries, flags }))
    }

    /// Whether its machine has more ranks than processors.
    pub(crate) fn crowded(&self) -> bool {
        self.welcome.neighbours > self.welcome.processors.unwrap_or_else(system::processors_online)
    }

    /// Whether the job is over.
    #[inline]
    pub(crate) fn ended(&self) -> bool {
        self.flags.ended.load(Ordering::Relaxed)
    }

    /// Whether the supervisor has, since the last call, asked idle ranks to repeat their reports.
    pub(crate) fn asked(&self) -> bool {
        self.flags.asked.swap(false, Ordering::Relaxed)
    }

    pub(crate) fn tell(&self, report: &Report<'_>) -> Result<(), Failure> {
        wire::send(&*lock(&self.stream), report).map_err(|error| match error.kind() {
            std::io::ErrorKind::Other => Failure::Environment(error.to_string()),
            _ => Failure::Ended,
        })
    }

    /// Waits for the next order.
    pub(crate) fn order(&self) -> Result<Order, Failure> {
        lock(&self.orders).recv().map_err(|_| Failure::Ended)
    }

    /// The next order, if it comes within `patience`.
    pub(crate) fn order_within(&self, patience: std::time::Duration) -> Result<Option<Order>, Failure> {
        let orders = lock(&self.orders);
        match orders.try_recv() {
            Err(TryRecvError::Disconnected) => Err(Failure::Ended),
            Err(TryRecvError::Empty) if patience.is_zero() => Ok(None),
            Err(TryRecvError::Empty) => Ok(orders.recv_timeout(patience).ok()),
            Ok(order) => Ok(Some(order)),
        }
    }

    /// Reports a failure and waits for the job to end, keeping the links open so that no peer is blamed.
    /// True if the job had already ended well, and the failure was only a peer's leaving.
    pub(crate) fn fail(&self, failure: Failure) -> bool {
        let _ = self.tell(&Report::Failed(failure));
        std::iter::from_fn(|| self.order().ok()).any(|order| matches!(order, Order::Close))
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.flags.left.store(true, Ordering::SeqCst);
        let _ = lock(&self.stream).shutdown(Shutdown::Read);
    }
}

struct Listener {
    order: Sender<Order>,
    entry: Sender<Option<Vec<u8>>>,
    flags: Arc<Flags>,
    /// Whether this is rank 0 and the launcher's own child, rather than a child of its shell.
    announces: bool,
    owns_process: bool,
}

impl Listener {
    fn listen(self, stream: &UnixStream) {
        let mut closed = false;
        while let Ok(order) = wire::receive(stream) {
            closed |= matches!(order, Order::Close);
            match order {
                Order::Entry(entry) => drop(self.entry.send(entry)),
                Order::Confirm => self.flags.asked.store(true, Ordering::Relaxed),
                order => drop(self.order.send(order)),
            }
        }
        self.flags.ended.store(true, Ordering::Relaxed);
        if self.owns_process && !closed && !self.flags.left.load(Ordering::SeqCst) {
            // A launcher that lives kills its own children before it hangs up on them.
            system::exit_now(self.announces.then_some("rendez: the launcher was killed\n"));
        }
    }
}

impl Directory for Member {
    fn rank(&self) -> Rank {
        self.welcome.rank
    }

    fn ranks(&self) -> u32 {
        self.welcome.hosts.len() as u32
    }

    fn spans_hosts(&self) -> bool {
        self.welcome.spans_hosts
    }

    fn secret(&self) -> [u8; 16] {
        self.welcome.secret
    }

    fn publish(&self, key: &str, value: &[u8]) -> Result<(), LinkError> {
        self.tell(&Report::Publish(key, value)).map_err(|_| job_ended())
    }

    fn lookup(&self, rank: Rank, key: &str) -> Result<Vec<u8>, LinkError> {
        let entries = lock(&self.entries);
        self.tell(&Report::Lookup(rank, key)).map_err(|_| job_ended())?;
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

//! A contained process, and the thread that starts and supervises it.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;

use crate::files::Overlay;
use crate::log::Log;
use crate::process::{Launch, Restrictions, Scratch, Tag, Tree};
use crate::supervisor::{self, Supervisor};
use crate::{Access, Escape, Refusal, lock};

/// How to start a process.
#[derive(Clone, Copy)]
pub struct Spawn<'a> {
    /// Its standard output and error. Its standard input is empty.
    pub output: BorrowedFd<'a>,
    /// Descriptors that it gets, each with the number that it has there. Calls on 1000 and 1001 are not watched.
    pub inherited: &'a [(BorrowedFd<'a>, RawFd)],
    /// The number under `/proc` that stands for `self`.
    pub virtual_pid: u32,
    /// Decides what it reads from `/dev/urandom` and `/dev/random`.
    pub seed: u64,
}

/// A process and all its descendants. Dropping it kills them.
pub struct Contained {
    tree: Arc<Tree>,
    log: Arc<Log>,
    overlay: Arc<Mutex<Overlay>>,
    /// None once the processes have been killed.
    supervisor: Option<JoinHandle<()>>,
    /// How the first process ended, once they have been killed.
    status: Option<ExitStatus>,
}

impl Contained {
    pub(crate) fn start(
        command: &Command,
        spawn: Spawn<'_>,
        allowed: Arc<[Escape]>,
        overlay: Arc<Mutex<Overlay>>,
    ) -> io::Result<Contained> {
        let scratch = Scratch::get()?;
        let folder = command.get_current_dir().unwrap_or(Path::new(".")).canonicalize()?;
        let restrictions = Escape::ALL.iter().any(|it| !allowed.contains(it)).then(|| Restrictions {
            filter: supervisor::filter(&allowed),
            stage: (!allowed.contains(&Escape::Files)).then_some(&scratch.stage),
            may_write_devices: allowed.contains(&Escape::Devices),
        });
        let descriptors =
            [(spawn.output, 1), (spawn.output, 2)].into_iter().chain(spawn.inherited.iter().copied());
        let descriptors = descriptors.map(|(ours, theirs)| (ours.as_raw_fd(), theirs));
        let launch = Launch::new(command, &folder, descriptors, restrictions)?;
        let log = Arc::<Log>::default();
        let settings = supervisor::Settings {
            allowed,
            scratch,
            folder: lock(&overlay).enter(&folder)?,
            output: spawn.output.try_clone_to_owned()?,
            virtual_pid: spawn.virtual_pid,
            seed: spawn.seed,
        };
        let mut supervisor = Supervisor::new(settings, log.clone())?;
        let (sender, started) = mpsc::sync_channel(1);
        let supervised = overlay.clone();
        let thread =
            std::thread::Builder::new().name("supervisor".into()).stack_size(256 << 10).spawn(move || {
                let tag = Tag::new();
                match launch.start(tag) {
                    Err(error) => _ = sender.send(Err(error)),
                    Ok((leader, listener)) => {
                        let tree = Arc::new(Tree { leader, tag, regrouped: listener.is_none().into() });
                        _ = sender.send(Ok(tree.clone()));
                        match listener {
                            Some(listener) => supervisor.serve(&listener, &tree, &supervised),
                            // The process would be killed if this thread ended.
                            None => _ = tree.wait(),
                        }
                    }
                }
            })?;
        let tree = started.recv().map_err(io::Error::other)??;
        Ok(Contained { tree, log, overlay, supervisor: Some(thread), status: None })
    }

    /// The real pid of the first process, which is also the number of its group and session.
    pub fn id(&self) -> u32 {
        self.tree.leader.as_raw_pid() as u32
    }

    /// How the first process ended, if it has. This also reaps the orphans of its group.
    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        if self.supervisor.is_some() { self.tree.try_wait() } else { Ok(self.status) }
    }

    /// Kills the process and all its descendants, and waits until they are gone.
    pub fn kill(&mut self) {
        if let Some(supervisor) = self.supervisor.take() {
            self.status = self.tree.kill();
            _ = supervisor.join();
        }
    }

    /// The distinct accesses of the processes since the last call. A file that they have mapped as shared counts
    /// as accessed each time.
    pub fn take_accesses(&mut self) -> Vec<Access> {
        if self.log.has_watches.load(Ordering::Acquire) {
            lock(&self.overlay).poll_watches_of(&self.log);
        }
        self.log.take()
    }

    /// Whether the processes have been told the times of a file that the run has changed, which are real.
    pub fn has_seen_times(&self) -> bool {
        self.log.has_seen_times.load(Ordering::Relaxed)
    }

    /// The first thing that was refused. The call failed with `EPERM`, so what the program did afterwards says
    /// nothing about it.
    pub fn refusal(&self) -> Option<Refusal> {
        self.log.refusal.get().cloned()
    }
}

impl Drop for Contained {
    fn drop(&mut self) {
        self.kill();
    }
}

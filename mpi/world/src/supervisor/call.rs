//! The supervisor's state, and its loop.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{OwnedFd, RawFd};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use indexmap::IndexMap;
use rustix::io::Errno;

use super::descriptors::Random;
use super::execute::Patch;
use super::listing::Listing;
use crate::files::{FileId, Node, Overlay};
use crate::log::Log;
use crate::process::{Scratch, Tree};
use crate::seccomp::{Listener, Request};
use crate::{Escape, Refusal, lock};

pub struct Settings {
    pub allowed: Arc<[Escape]>,
    pub scratch: &'static Scratch,
    /// The first working directory.
    pub folder: Node,
    pub output: OwnedFd,
    pub virtual_pid: u32,
    pub seed: u64,
}

pub struct Supervisor {
    pub(super) settings: Settings,
    pub(super) log: Arc<Log>,
    pub(super) output_id: FileId,
    /// Every working directory so far. Each process carries the position of its own.
    pub(super) folders: IndexMap<FileId, Node>,
    /// Whether any process has ever closed descriptor 0, 1 or 2.
    pub(super) has_closed_a_stream: bool,
    pub(super) random: Random,
    /// The folder that was last read.
    pub(super) listing: Option<Listing>,
    pub(super) patches: Vec<Patch>,
    /// The peer of each connected datagram socket, by the text of the socket's link under `/proc`.
    pub(super) datagram_peers: HashMap<PathBuf, SocketAddr>,
}

/// One system call, with all that is needed to answer it.
pub(super) struct Call<'a> {
    pub request: &'a Request,
    pub supervisor: &'a mut Supervisor,
    pub overlay: &'a mut Overlay,
    pub tree: &'a Tree,
}

pub(super) enum Reply {
    /// The kernel carries out the call.
    Resume,
    Value(u64),
    /// The call has been answered, or another thread will answer it.
    Sent,
}

pub(super) const SUCCESS: Outcome = Ok(Reply::Value(0));

pub(super) enum Failure {
    Errno(Errno),
    Refused(Refusal),
}

pub(super) type Outcome<T = Reply> = Result<T, Failure>;

impl From<Errno> for Failure {
    fn from(errno: Errno) -> Failure {
        match errno {
            // The checker has run out, which the program must not be blamed for.
            Errno::NOSPC | Errno::DQUOT | Errno::MFILE | Errno::NFILE => {
                let (folder, error) = (std::env::temp_dir(), io::Error::from(errno));
                let predicate = format!("uses a file that cannot be held in {} ({error})", folder.display());
                Failure::Refused(Refusal::new(Escape::Files, predicate))
            }
            errno => Failure::Errno(errno),
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        Errno::from_io_error(&error).unwrap_or(Errno::IO).into()
    }
}

pub(super) fn fail<T>(errno: Errno) -> Outcome<T> {
    Err(Failure::Errno(errno))
}

pub(super) fn refuse<T>(escape: Escape, predicate: impl Into<String>) -> Outcome<T> {
    Err(Failure::Refused(Refusal::new(escape, predicate)))
}

impl Supervisor {
    pub fn new(settings: Settings, log: Arc<Log>) -> io::Result<Supervisor> {
        Ok(Supervisor {
            log,
            output_id: FileId::of(&rustix::fs::fstat(&settings.output)?),
            folders: IndexMap::from([(settings.folder.id, settings.folder.clone())]),
            random: Random::new(settings.seed),
            has_closed_a_stream: false,
            listing: None,
            patches: Vec::new(),
            datagram_peers: HashMap::new(),
            settings,
        })
    }

    /// Answers calls until every process of `tree` has ended.
    pub fn serve(&mut self, listener: &Listener, tree: &Tree, overlay: &Mutex<Overlay>) {
        while let Some(request) = listener.receive() {
            self.patches.retain(|patch| !patch.undo_before(&request));
            let outcome =
                Call { request: &request, supervisor: self, overlay: &mut lock(overlay), tree }.dispatch();
            match outcome {
                Ok(Reply::Resume) => request.resume(),
                Ok(Reply::Value(value)) => request.answer(Ok(value)),
                Ok(Reply::Sent) => {}
                Err(Failure::Errno(errno)) => request.answer(Err(errno)),
                Err(Failure::Refused(refusal)) => {
                    _ = self.log.refusal.set(refusal);
                    request.answer(Err(Errno::PERM));
                }
            }
        }
    }
}

impl Call<'_> {
    pub fn word(&self, argument: usize) -> u64 {
        self.request.arguments[argument]
    }

    pub fn int(&self, argument: usize) -> RawFd {
        self.word(argument) as i32
    }

    pub fn log(&self) -> &Log {
        &self.supervisor.log
    }

    pub fn allows(&self, escape: Escape) -> bool {
        self.supervisor.settings.allowed.contains(&escape)
    }

    pub fn require(&self, escape: Escape, predicate: impl Into<String>) -> Outcome<()> {
        if self.allows(escape) { Ok(()) } else { refuse(escape, predicate) }
    }
}

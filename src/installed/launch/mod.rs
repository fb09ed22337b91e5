//! Runs scripts on an installed library, and launches it again whenever one has gone wrong.

mod process;
mod session;
mod wire;

pub(super) use process::Executable;
pub use process::{InstalledLibrary, LAUNCHED_RANKS_MAX};
pub(super) use session::{Session, Trouble};
pub(super) use wire::{Afterwards, CallResult, Greeting, Log};

use super::script::Script;
use crate::InputError;
use rendez_protocols::profile::Distance;
use session::Interpreter;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// A job hangs once no call has returned for so long. TCP can be silent for a second after it has lost a packet.
pub(super) const HANG_PATIENCE: Duration = Duration::from_secs(3);

/// What a script did.
pub(super) struct Run {
    /// By rank.
    pub logs: Vec<Log>,
    pub trouble: Option<Trouble>,
}

pub(super) struct Runner {
    interpreter: Interpreter,
    session: Option<Session>,
    /// By rank in the world.
    pub greetings: Vec<Greeting>,
    interrupt: Option<Arc<AtomicBool>>,
    scripts: u64,
}

impl Runner {
    /// Compiles the interpreter, and launches it.
    pub fn new(library: &InstalledLibrary, interrupt: Option<Arc<AtomicBool>>) -> Result<Runner, InputError> {
        let interpreter = Interpreter::build(library)?;
        let mut runner = Runner { interpreter, session: None, greetings: Vec::new(), interrupt, scripts: 0 };
        runner.greetings = runner.session()?.greetings();
        Ok(runner)
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupt.as_ref().is_some_and(|flag| flag.load(Relaxed))
    }

    /// The job that is running, or else a new one.
    pub fn session(&mut self) -> Result<&mut Session, InputError> {
        if self.session.is_none() {
            self.session = self.interpreter.launch(&|| self.is_interrupted())?;
        }
        let is_interrupted = self.is_interrupted();
        self.session.as_mut().filter(|_| !is_interrupted).ok_or_else(|| InputError::new("it was interrupted"))
    }

    /// Ends the job without waiting for its calls.
    pub fn abandon(&mut self) {
        self.session = None;
    }

    pub fn ranks(&self) -> u32 {
        self.greetings.len() as u32
    }

    /// The library's name and version, on one line.
    pub fn version(&self) -> String {
        let first = self.greetings[0].version.split([',', '\n']).next().unwrap_or_default();
        first.replace("Version:", "").replace(" v", " ").split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// Two ranks of the world that are so far apart, if there are any.
    pub fn pair(&self, distance: Distance) -> Option<[usize; 2]> {
        let count = self.greetings.len();
        let mut pairs = (0..count).flat_map(|first| (first + 1..count).map(move |second| [first, second]));
        pairs
            .find(|&[a, b]| {
                (self.greetings[a].host == self.greetings[b].host) == (distance != Distance::Remote)
            })
            .or((distance == Distance::Own).then_some([0, 1]))
    }

    /// The distances that the job has.
    pub fn distances(&self) -> Vec<Distance> {
        Distance::ALL.into_iter().filter(|&via| self.pair(via).is_some()).collect()
    }

    /// Runs a script on these ranks of the world, which are in ascending order. Any trouble ends the job.
    pub fn run(&mut self, script: &Script, members: &[usize], patience: Duration) -> Result<Run, InputError> {
        self.scripts += 1;
        let salt = self.scripts << 24;
        let session = self.session()?;
        session.set_members(members);
        for (rank, mut instructions) in (0..).zip(script.instructions()) {
            instructions.insert(0, session.selection(script.is_fresh, salt));
            session.start(rank, &instructions, Afterwards::Polling);
        }
        let trouble = session.wait(0..script.ranks, patience).err();
        let logs = session.logs();
        if trouble.is_some() {
            self.abandon();
            // Ctrl-C reaches the launcher too, and what that does to the ranks is no fault of the library's.
            if self.is_interrupted() {
                return Err(InputError::new("it was interrupted"));
            }
        }
        Ok(Run { logs, trouble })
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        if let Some(session) = self.session.take() {
            session.finalize();
        }
    }
}

//! The conformance kit: one call puts a link through its whole contract. `docs/links.md` is the guide.

mod c_link;
mod erased;
mod fixture;
mod lifecycle;
mod matching;
mod memory;
mod packets;
mod programs;

pub use c_link::{C_HEADER, CLibrary, CLink};

use crate::{Device, Directory};
use erased::AnyLink;
use rendez_protocols::link::LinkError;
use std::fmt;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

/// How hard to try.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// Decides the sizes, the bytes and the programs.
    pub seed: u64,
    /// How many random programs are run.
    pub programs: u32,
    /// How long a check waits while nothing arrives.
    pub patience: Duration,
    /// How long a check may take. After that it fails, and its thread is left behind.
    pub time_limit: Duration,
    /// The one check to run, by name. The default is all of them.
    pub only: Option<&'static str>,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            seed: 0,
            programs: 24,
            patience: Duration::from_secs(10),
            time_limit: Duration::from_secs(120),
            only: None,
        }
    }
}

/// How a check ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The link kept the rule.
    Passed,
    /// The rule is about something that the link does not claim.
    NotApplicable,
    /// What went wrong.
    Failed(String),
}

/// One check and its result. It prints as a line, and any failure below that.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checked {
    /// The check's name.
    pub name: &'static str,
    /// The rule that it tests.
    pub rule: &'static str,
    /// How it ended.
    pub verdict: Verdict,
}

/// The results of all the checks. It prints as a line for each check.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "a link that fails is only reported"]
pub struct CheckResults {
    /// The checks, in the order in which they ran.
    pub checks: Vec<Checked>,
}

impl CheckResults {
    /// Whether no check failed.
    pub fn passed(&self) -> bool {
        self.failures().next().is_none()
    }

    /// The checks that failed.
    pub fn failures(&self) -> impl Iterator<Item = &Checked> {
        self.checks.iter().filter(|check| matches!(check.verdict, Verdict::Failed(_)))
    }
}

impl fmt::Display for CheckResults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.checks.iter().try_for_each(|check| check.fmt(f))
    }
}

impl fmt::Display for Checked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Checked { name, rule, verdict } = self;
        match verdict {
            Verdict::Passed => writeln!(f, "ok      {name}"),
            Verdict::NotApplicable => writeln!(f, "n/a     {name}"),
            Verdict::Failed(what) => {
                writeln!(f, "FAILED  {name}: {rule}\n        {}", what.replace('\n', "\n        "))
            }
        }
    }
}

/// Why a check did not pass.
enum NotPassed {
    NotApplicable,
    Failed(String),
}

impl From<LinkError> for NotPassed {
    fn from(error: LinkError) -> NotPassed {
        NotPassed::Failed(format!("the link reported: {error}"))
    }
}

/// Fails the check, with a message as for `format!`, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err($crate::conformance::NotPassed::Failed(format!($($message)*)));
        }
    };
}
use ensure;

type Factory = dyn Fn(Arc<dyn Directory>) -> Result<AnyLink, LinkError> + Send + Sync;

/// What each check is given.
struct Kit {
    open: Box<Factory>,
    options: Options,
}

type Check = fn(&Kit) -> Result<(), NotPassed>;

fn all_checks() -> [(&'static str, &'static str, Check); 17] {
    [
        ("abilities", "they are usable, alike on all ranks, and never change", packets::abilities),
        ("sizes", "a packet of any size up to the limit arrives whole, with its header", packets::sizes),
        ("order", "packets on one route arrive once each, in the order of their sending", packets::order),
        ("back-pressure", "a refused send does nothing, and is accepted later", packets::back_pressure),
        ("flood", "nothing is lost while all ranks send to all at once", packets::flood),
        (
            "declining",
            "a packet that is not wanted stays queued, and holds up no other peer",
            packets::declining,
        ),
        ("fairness", "a peer that never stops sending does not shut out another", packets::fairness),
        ("offers", "a labelled packet takes the oldest offer that fits it", matching::offers),
        ("landing", "a payload fills the start of its offer's buffer, and nothing else", matching::landing),
        (
            "races",
            "offers and withdrawals that race with packets keep the order of matching",
            matching::races,
        ),
        ("get", "a get reads exactly the bytes that it names", memory::get),
        ("put", "a put writes exactly the bytes that it names, ahead of the next packet", memory::put),
        ("flushed", "a flushed link needs no more polls to deliver what it accepted", lifecycle::flushed),
        ("sleep", "a sleep ends when there is a packet, or room for a refused one", lifecycle::sleep),
        ("teardown", "ranks may leave in any order once the job is over", lifecycle::teardown),
        (
            "abandonment",
            "a link can be dropped in mid-transfer, and its peer gets no wrong bytes",
            lifecycle::abandonment,
        ),
        ("programs", "random MPI programs run on the engine and keep MPI's rules", programs::run),
    ]
}

/// The name and the rule of each check, in the order in which they run.
pub fn rules() -> impl Iterator<Item = (&'static str, &'static str)> + Clone {
    all_checks().into_iter().map(|(name, rule, _)| (name, rule))
}

/// Runs every check on the link that `open` makes, with the default [`Options`].
///
/// Each check is a new job whose ranks all live in this process, and `open` is called once for each rank.
/// A link that panics or hangs fails that check, and the rest still run.
pub fn check<D: Device + Send + 'static>(
    open: impl Fn(Arc<dyn Directory>) -> Result<D, LinkError> + Send + Sync + 'static,
) -> CheckResults {
    check_with(open, Options::default())
}

/// As [`check`], with options.
///
/// # Panics
/// If [`Options::only`] names no check.
pub fn check_with<D: Device + Send + 'static>(
    open: impl Fn(Arc<dyn Directory>) -> Result<D, LinkError> + Send + Sync + 'static,
    options: Options,
) -> CheckResults {
    let kit = Arc::new(Kit { open: Box::new(move |directory| open(directory).map(AnyLink::new)), options });
    let run = |(name, rule, check)| Checked { name, rule, verdict: run_isolated(name, kit.clone(), check) };
    let chosen = all_checks().into_iter().filter(|(name, ..)| options.only.is_none_or(|only| only == *name));
    let checks: Vec<_> = chosen.map(run).collect();
    assert!(!checks.is_empty(), "the checks are {:?}", all_checks().map(|(name, ..)| name));
    CheckResults { checks }
}

/// Runs a check on a thread of its own, so that neither a panic nor a hang reaches the caller.
fn run_isolated(name: &str, kit: Arc<Kit>, check: Check) -> Verdict {
    let (limit, (tell, told)) = (kit.options.time_limit, mpsc::channel());
    let thread =
        std::thread::Builder::new().name(format!("check {name}")).spawn(move || _ = tell.send(check(&kit)));
    match (told.recv_timeout(limit), thread) {
        (_, Err(error)) => Verdict::Failed(format!("cannot start a thread: {error}")),
        (Ok(Ok(())), _) => Verdict::Passed,
        (Ok(Err(NotPassed::NotApplicable)), _) => Verdict::NotApplicable,
        (Ok(Err(NotPassed::Failed(what))), _) => Verdict::Failed(what),
        (Err(RecvTimeoutError::Timeout), _) => {
            Verdict::Failed(format!("it was still running after {limit:?}"))
        }
        (Err(RecvTimeoutError::Disconnected), Ok(thread)) => {
            let panic = thread.join().err();
            let text = panic.as_ref().and_then(|panic| {
                panic
                    .downcast_ref::<&str>()
                    .copied()
                    .or_else(|| panic.downcast_ref::<String>().map(String::as_str))
            });
            Verdict::Failed(format!("it panicked: {}", text.unwrap_or("with no message")))
        }
    }
}

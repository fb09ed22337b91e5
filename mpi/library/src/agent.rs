//! The way to the agent, which a rank has only under `rendez check` and `rendez sim`.

use crate::library::LIBRARY;
use rendez_control::agent::{Agent, RankFinding, SYMBOL, StackId};
use rendez_control::{Freedom, Variant};
use rendez_model::Property;
use rendez_model::finding::{Fact, StopReason};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

#[allow(unsafe_code, reason = "it looks into another shared library")]
static AGENT: LazyLock<Option<&'static dyn Agent>> = LazyLock::new(|| {
    // SAFETY: The name ends with a zero, and the agent that exports it is of the same build.
    unsafe { libc::dlsym(libc::RTLD_DEFAULT, SYMBOL.as_ptr()).cast::<&'static dyn Agent>().as_ref().copied() }
});

/// `None` in a real run.
#[inline(always)]
pub(crate) fn get() -> Option<&'static dyn Agent> {
    *AGENT
}

// The values of `ROUTE`.
const DIRECT: u8 = 0;
const UNDECIDED: u8 = 1;
const THROUGH_CHECKS: u8 = 2;

/// The first call of a real run makes it direct, so that the later ones pay only for reading it.
static ROUTE: AtomicU8 = AtomicU8::new(UNDECIDED);

/// Whether a call must go through [`enter`] and [`leave`], and the checks of its thread.
#[inline(always)]
pub(crate) fn may_exist() -> bool {
    ROUTE.load(Relaxed) != DIRECT
}

/// Makes [`may_exist`] true for good, even in a real run.
pub(crate) fn route_calls_through_checks() {
    ROUTE.store(THROUGH_CHECKS, Relaxed);
}

/// The program has called an MPI function.
pub(crate) fn enter() {
    match get() {
        Some(agent) => agent.enter(),
        None if ROUTE.load(Relaxed) == UNDECIDED => {
            _ = ROUTE.compare_exchange(UNDECIDED, DIRECT, Relaxed, Relaxed)
        }
        None => {}
    }
}

/// That function is about to return.
pub(crate) fn leave() {
    if let Some(agent) = get() {
        agent.leave();
    }
}

/// Has the checker, if there is one, schedule the rank's threads. Unless it does so already, it starts the job again.
pub(crate) fn require_scheduling() {
    if let Some(agent) = get() {
        agent.require_scheduling();
    }
}

/// How this run settles a freedom. Ask only where the program could tell the variants apart, since the job is then
/// searched in each of them.
pub(crate) fn variant(freedom: Freedom) -> Variant {
    get().map_or(Variant::Usual, |agent| agent.variant(freedom))
}

/// Where the program called the function that it is in.
pub(crate) fn caller() -> StackId {
    get().map_or(StackId::default(), |agent| agent.stacks().of_caller(LIBRARY.call()))
}

/// Reports that the current call breaks a rule. The rank goes on.
pub(crate) fn violation(property: Property, reason: StopReason) {
    report_call(LIBRARY.call(), property, false, reason);
}

/// Reports a finding about this thread's current call, which is of this function. Any thread may do so.
pub(crate) fn report_call(function: &'static str, property: Property, is_warning: bool, reason: StopReason) {
    if let Some(agent) = get() {
        let places = vec![(agent.stacks().of_caller(function), Fact::MadeCall)];
        agent.report(&RankFinding { property, is_warning, reason, places });
    }
}

/// Tells the checker of a finding, if there is a checker.
pub(crate) fn report(finding: &RankFinding) {
    if let Some(agent) = get() {
        agent.report(finding);
    }
}

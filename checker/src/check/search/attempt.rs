//! The attempt at a modular proof, which has a thread of its own and keeps pace with the search.
//!
//! The work that the search has done entitles the proof to so many slices of its own, and the search waits for those.
//! Which of the two ends first therefore does not depend on how the threads ran.

use crate::check::modular::proof::{applies, prove};
use crate::check::modular::result::Proof;
use crate::check::reductions::plan::Plan;
use crate::check::states::system::System;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, Scope};

/// The [work](crate::check::reductions::expander::ExpansionLog::work) of the search that earns the proof one slice.
/// It takes about as long if most steps run the engine, and less if most are memoised, where the proof is likely to win.
const SEARCH_WORK_PER_SLICE: u64 = 30_000;

/// The proof starts with this much credit, for what the search has done by then.
const WORK_AT_START: u64 = 8 * SEARCH_WORK_PER_SLICE;

/// The work for which a proof that comes first need not wait. It is bounded since the traffic may be endless.
const WORK_IF_FIRST: u64 = 64 * SEARCH_WORK_PER_SLICE;

/// Symmetry and trust in the engine leave out most of a rank's own states, which the proof must visit. Work under those
/// earns it only this fraction, and work under eager delivery, which leaves out nearly all, earns it nothing.
const SHARE_WHEN_UNLIKELY: u64 = 4;

/// How many slices the proof may run ahead of the search, if it has a core to do that on.
const SLICES_AHEAD: u64 = 64;

enum Report {
    SliceDone,
    Ended(Option<Proof>),
}

/// The main thread's handle on the proof's. Dropping it ends that thread after its current slice.
pub(crate) struct ProofThread {
    /// Each lets the proof do one slice.
    permits: Sender<()>,
    reports: Receiver<Report>,
}

impl ProofThread {
    /// Starts a proof, if one could settle the job and the system has a thread for it.
    pub fn start<'s>(scope: &'s Scope<'s, '_>, system: System<'s>, runs_ahead: bool) -> Option<ProofThread> {
        let ((permits, permitted), (reporter, reports)) = (mpsc::channel(), mpsc::channel());
        let work = move || {
            permitted.recv().ok()?;
            let mut is_wanted = || reporter.send(Report::SliceDone).is_ok() && permitted.recv().is_ok();
            // A budget that runs out unwinds. So may an engine or a program in a state that no run reaches, and
            // if a run does reach it, the search will too.
            let end = catch_unwind(AssertUnwindSafe(|| prove(system, &mut is_wanted).ok()));
            reporter.send(Report::Ended(end.ok().flatten())).ok()
        };
        applies(system).then(|| thread::Builder::new().spawn_scoped(scope, work).ok())??;
        (0..if runs_ahead { SLICES_AHEAD } else { 0 }).for_each(|_| _ = permits.send(()));
        Some(ProofThread { permits, reports })
    }
}

/// How far the attempt has got.
pub(crate) enum Attempt<'a> {
    Unstarted(&'a dyn Fn() -> Option<ProofThread>),
    Running {
        thread: ProofThread,
        /// The work of the search for which the proof has not had its slices yet.
        credit: u64,
    },
    Proved(Proof),
    /// It gave up, or does not apply.
    Over,
}

impl Attempt<'_> {
    /// Starts the proof, unless that has been done. It may be given a long start.
    pub fn start(&mut self, is_first: bool, plan: &Plan) {
        if let Attempt::Unstarted(start) = self {
            let credit = if is_first { WORK_IF_FIRST } else { 0 };
            *self = start().map_or(Attempt::Over, |thread| Attempt::Running { thread, credit });
            self.credit(WORK_AT_START, plan);
        }
    }

    /// Notes work that the search has done under a plan.
    pub fn credit(&mut self, work: u64, plan: &Plan) {
        if let Attempt::Running { credit, .. } = self
            && !plan.delivers_eagerly()
        {
            let is_unlikely = plan.symmetric || plan.trusts();
            *credit += if is_unlikely { work / SHARE_WHEN_UNLIKELY } else { work };
        }
    }

    /// Waits for the proof to do a slice, if it has earned one. Returns whether it did.
    pub fn await_slice(&mut self) -> bool {
        let Attempt::Running { thread, credit: credit @ SEARCH_WORK_PER_SLICE.. } = self else {
            return false;
        };
        *credit -= SEARCH_WORK_PER_SLICE;
        // A proof that has run ahead may have ended, and then needs no permit.
        _ = thread.permits.send(());
        if let Report::Ended(end) = thread.reports.recv().expect("a proof reports its end") {
            *self = end.map_or(Attempt::Over, Attempt::Proved);
        }
        true
    }
}

//! Finds reads of pending receive buffers that page protection has missed, by their effects.
//!
//! The natural run is made with those buffers *poisoned*: their bytes are changed while their receives are pending, and
//! put back before anything is delivered. A program that reads none of them does exactly as it does without poison.

use super::driver::{Driver, Next};
use super::environments::JobSearch;
use super::limits::{Limits, Stop};
use crate::ranks::{Digester, Segment};
use crate::semantics::{Learnt, own_violation};
use rendez_control::Poison;
use rendez_control::agent::{RankFinding, StackId};
use rendez_model::finding::{Fact, StopReason};
use rendez_model::{Property, Rank, Violation};
use std::sync::atomic::Ordering::Relaxed;

/// The most call stacks whose buffers are poisoned one by one, each in a run of its own.
const SITES_TRIED_MAX: usize = 16;

/// A call with its bytes, what a rank has printed before a call, or the files that it has written by the end.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Action {
    rank: Rank,
    at: StackId,
    digest: u128,
}

/// All that the ranks do in one run, in order.
#[derive(Default)]
pub(super) struct Transcript {
    actions: Vec<Action>,
    /// Those of another run, if this one is to stop where it differs from that.
    expected: Vec<Action>,
    /// The expected action that it did not take.
    difference: Option<Action>,
}

impl Transcript {
    pub fn record(&mut self, rank: Rank, segment: &Segment) -> Result<(), Stop> {
        let calls = segment.entries.iter().map(|entry| Action { rank, at: entry.at, digest: entry.digest() });
        let printed = Action { rank, at: segment.last().at, digest: Digester::of(&segment.output) };
        self.extend(calls.chain([printed]))
    }

    fn extend(&mut self, actions: impl Iterator<Item = Action>) -> Result<(), Stop> {
        for action in actions {
            self.difference = self.expected.get(self.actions.len()).copied().filter(|&due| due != action);
            if self.difference.is_some() {
                return Err(Stop::Arrived);
            }
            self.actions.push(action);
        }
        Ok(())
    }
}

impl JobSearch<'_> {
    /// Makes the natural run, for as long as it does what is expected.
    fn transcribe(&self, learnt: &Learnt, poison: Poison, expected: &[Action]) -> Transcript {
        let limits = Limits::for_repeat(self.shared);
        let mut context = self.context(learnt.clone());
        context.poison = Some(poison);
        let Ok(mut driver) = Driver::new(&limits, Default::default(), context, false) else {
            return Transcript::default();
        };
        driver.transcript = Some(Transcript { expected: expected.into(), ..Transcript::default() });
        let mut run = driver.start();
        // A run that goes round for ever has shown all that it can after as many choices as the whole search made.
        while run.choices <= self.limits.transitions.load(Relaxed)
            && let Ok(Next::Fork(fork)) = driver.next(&mut run)
        {
            driver.keeps_history |= fork.choice.is_none();
            if driver.take(&mut run, &fork, None, Some(0)).is_err() {
                break;
            }
        }
        let mut transcript = driver.transcript.take().unwrap_or_default();
        if run.job.is_finished() && transcript.difference.is_none() {
            let written =
                |(rank, files)| Action { rank, at: StackId::default(), digest: Digester::of(&files) };
            _ = transcript.extend(driver.ranks.digests_of_files().map(written));
        }
        transcript
    }

    /// The violation of each of these call stacks whose pending buffers the program reads. Each comes with its MPI function.
    pub fn find_reads_by_poison(&self, learnt: &Learnt, receives: &[(StackId, String)]) -> Vec<Violation> {
        let clean = self.transcribe(learnt, Poison::Nothing, &[]).actions;
        let difference = |poison| self.transcribe(learnt, poison, &clean).difference;
        // A program whose threads race may differ from run to run in any case.
        if difference(Poison::All).is_none() || difference(Poison::Site(StackId::default())).is_some() {
            return Vec::new();
        }
        let violation = |(site, function): &(StackId, String)| {
            let Action { rank, at, .. } = difference(Poison::Site(*site))?;
            let pending = function.clone();
            let reason =
                StopReason::BufferAccessed { pending, receives: true, writes: false, is_certain: true };
            let mut places = vec![(*site, Fact::StartedOperation), (at, Fact::DependsOnBuffer)];
            places.retain(|&(at, _)| at != StackId::default());
            let finding = RankFinding { property: Property::Integrity, is_warning: false, reason, places };
            Some(own_violation(self.shared, rank, &finding))
        };
        receives.iter().take(SITES_TRIED_MAX).filter_map(violation).collect()
    }
}

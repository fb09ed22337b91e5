//! Notices a run that has come back to an earlier state with no stored state in between.
//!
//! As in Brent's method, the state is noted each time that the run has doubled in length, and compared with some that
//! follow. The ranks' memory is looked at only where all their calls and messages are as they were.

use crate::ranks::{Digester, Halt, Ranks};
use crate::semantics::{Context, Job};

/// The first state is noted after so many rounds of the ranks' code.
const FIRST_ROUNDS: u64 = 256;

#[derive(Clone, Default)]
pub(super) struct Repetition {
    rounds: u64,
    /// The digest of the calls at the last doubling, while it is being looked for.
    calls: Option<u128>,
    /// The memory wherever those calls have come again since, each with the number of choices before it.
    memories: Vec<(u128, u64)>,
}

impl Repetition {
    /// Counts a round. If the state is an earlier one, the result is how many of the run's `choices` came before that.
    pub fn after_round(
        &mut self,
        job: &mut Job,
        choices: u64,
        ranks: &mut Ranks,
        context: &Context,
        keeps_snapshots: bool,
    ) -> Result<Option<u64>, Halt> {
        self.rounds += 1;
        if self.rounds >= FIRST_ROUNDS && self.rounds.is_power_of_two() {
            self.calls = Some(job.digest_of_calls(context));
            return Ok(None);
        }
        let Some(calls) = self.calls else { return Ok(None) };
        let doublings = self.rounds.ilog2();
        let is_full = self.memories.len() as u32 >= doublings - 4;
        if self.rounds - (1 << doublings) > (1 << doublings) / 16 || (is_full && !keeps_snapshots) {
            if !self.memories.is_empty() && !keeps_snapshots {
                job.all_ranks()
                    .filter(|&rank| job.position(rank).is_single())
                    .for_each(|rank| ranks.end_epoch(rank));
            }
            (self.calls, self.memories) = (None, Vec::new());
        } else if job.digest_of_calls(context) == calls {
            // A longer cycle may still show in the states that are already known, which costs no snapshot.
            if !is_full {
                super::driver::identify(job, ranks)?;
            }
            let running = job.all_ranks().filter(|&rank| !job.has_ended(rank));
            // A rank with no snapshot, such as one whose code has run to its end, repeats by staying where it is.
            let states = running.map(|rank| {
                let position = job.position(rank);
                ranks.digest(rank, position).ok_or_else(|| ranks.resolve(rank, position))
            });
            let memory = Digester::of(&states.collect::<Vec<_>>());
            if let Some(&(_, choices)) = self.memories.iter().find(|(earlier, _)| *earlier == memory) {
                (self.calls, self.memories) = (None, Vec::new());
                return Ok(Some(choices));
            }
            self.memories.extend((!is_full).then_some((memory, choices)));
        }
        Ok(None)
    }
}

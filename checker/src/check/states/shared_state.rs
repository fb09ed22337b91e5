//! The job-wide component of a state: the collectives in progress, and the counters of `signal` and `await`.

use super::effect::SharedOp;
use super::interner::Interner;
use crate::check::report::Queue;
use rendez_model::monitor::Agreement;
use rendez_model::{Rank, State, Violation, Writer};
use std::collections::BTreeMap;

/// How many signals each counter holds. A counter at zero is removed, so that equal states encode alike.
type Counters = BTreeMap<u32, u32>;

/// The number of the job-wide state after a step; `None` if the step must wait for a signal.
pub(crate) type NextShared = Result<Option<u32>, Box<Violation>>;

/// The agreement of the job-wide state that a thread used last. A run of steps keeps it up to date, with no decoding.
#[derive(Default)]
pub(crate) struct DecodedAgreement {
    state: Option<u32>,
    agreement: Agreement,
}

/// The interned job-wide states, of which 0 is the initial one.
pub(crate) struct SharedStates {
    /// Each is the encoded [`Agreement`], which checks that ranks make the same collective calls, and then the
    /// counters.
    states: Interner<Counters>,
}

impl SharedStates {
    pub fn new() -> SharedStates {
        let shared = SharedStates { states: Interner::default() };
        shared.store(Counters::new(), &Agreement::default());
        shared
    }

    fn store(&self, counters: Counters, agreement: &Agreement) -> u32 {
        let mut out = Writer::default();
        agreement.encode(&mut out);
        out.put(&counters);
        self.states.intern(out.bytes(), || counters)
    }

    /// Applies what one step of a rank does.
    pub fn apply(
        &self,
        state: u32,
        rank: Rank,
        shared_ops: &[SharedOp],
        decoded: &mut DecodedAgreement,
    ) -> NextShared {
        self.decode(state, decoded);
        let mut counters = self.states.get(state).clone();
        decoded.state = None;
        for op in shared_ops {
            match *op {
                SharedOp::Attend(ref attendance) => decoded.agreement.record(rank, attendance.clone())?,
                SharedOp::Signal(counter) => *counters.entry(counter).or_default() += 1,
                SharedOp::Await(counter) => match counters.remove(&counter) {
                    None => return Ok(None),
                    Some(count) => counters.extend((count > 1).then_some((counter, count - 1))),
                },
            }
        }
        decoded.state = Some(self.store(counters, &decoded.agreement));
        Ok(decoded.state)
    }

    /// A state's agreement.
    pub fn decode<'d>(&self, state: u32, decoded: &'d mut DecodedAgreement) -> &'d mut Agreement {
        if decoded.state.replace(state) != Some(state) {
            decoded.agreement.decode(&mut self.states.read(state));
        }
        &mut decoded.agreement
    }

    /// How many signals nobody has awaited.
    pub fn queued(&self, state: u32) -> u32 {
        self.states.get(state).values().sum()
    }

    pub fn longest(&self) -> Option<Queue> {
        let (&len, counter) = self.states.iter().flatten().map(|(counter, count)| (count, counter)).max()?;
        Some(Queue { name: format!("the count of signal {counter}"), len })
    }
}

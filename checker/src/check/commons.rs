//! The job-wide part of a state: the collectives in progress, and the counters of `signal` and `await`.

use super::Queue;
use super::effect::Global;
use super::pool::Pool;
use rendez_model::monitor::Agreement;
use rendez_model::{FastMap, Rank, Reader, State, Violation, Writer};
use std::collections::BTreeMap;

struct Common {
    agreement: Agreement,
    /// None is zero.
    counters: BTreeMap<u32, u32>,
}

impl State for Common {
    fn encode(&self, out: &mut Writer) {
        out.put(&self.counters);
        self.agreement.encode(out);
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        self.counters = from.get();
        self.agreement.decode(from);
    }
}

/// The next state; `None` if the step must wait for a signal.
type Next = Result<Option<u32>, Box<Violation>>;

/// Its interned states, of which 0 is the first.
pub(super) struct Commons {
    live: Common,
    states: Pool,
    /// By state, rank and effect.
    memo: FastMap<(u32, Rank, u32), Next>,
    /// The greatest count, and its counter.
    highest: Option<(u32, u32)>,
}

impl Commons {
    pub fn new(ranks: u32) -> Commons {
        let live = Common { agreement: Agreement::new(ranks), counters: BTreeMap::new() };
        let mut states = Pool::default();
        states.store(&live);
        Commons { live, states, memo: FastMap::default(), highest: None }
    }

    /// Applies the `globals` of the effect with this number.
    pub fn apply(&mut self, state: u32, rank: Rank, effect: u32, globals: &[Global]) -> Next {
        if let Some(next) = self.memo.get(&(state, rank, effect)) {
            return next.clone();
        }
        let next = self.work_out(state, rank, globals);
        self.memo.insert((state, rank, effect), next.clone());
        next
    }

    fn work_out(&mut self, state: u32, rank: Rank, globals: &[Global]) -> Next {
        self.live.decode(&mut self.states.read(state));
        let Common { agreement, counters } = &mut self.live;
        for &global in globals {
            match global {
                Global::Attend(attendance) => agreement.record(rank, attendance)?,
                Global::Signal(counter) => {
                    let count = counters.entry(counter).or_default();
                    *count += 1;
                    self.highest = self.highest.max(Some((*count, counter)));
                }
                Global::Await(counter) => match counters.remove(&counter) {
                    None => return Ok(None),
                    Some(count) => counters.extend((count > 1).then_some((counter, count - 1))),
                },
            }
        }
        Ok(Some(self.states.store(&self.live)))
    }

    pub fn agreement(&mut self, state: u32) -> &Agreement {
        self.live.decode(&mut self.states.read(state));
        &self.live.agreement
    }

    /// How many signals nobody has awaited.
    pub fn queued(&self, state: u32) -> u32 {
        self.states.value::<BTreeMap<u32, u32>>(state).values().sum()
    }

    pub fn longest(&self) -> Option<Queue> {
        self.highest.map(|(len, counter)| Queue { name: format!("the count of signal {counter}"), len })
    }

    pub fn bytes(&self) -> usize {
        self.states.bytes() + self.memo.capacity() * 36
    }
}

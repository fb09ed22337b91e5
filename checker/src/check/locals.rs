//! The interned states of each rank, and the memoised steps between them.

use super::Queue;
use super::effect::{Effect, judge};
use super::pair::Stimulus;
use super::pool::Pool;
use super::stepper::Stepper;
use super::traffic::Traffic;
use super::trial::{BRANCHES_MAX, Branch, Parts, Pools, QUEUES, Stance, Trials};
use rendez_model::monitor::Monitor;
use rendez_model::{Program, Rank, Reader, State, Writer};

const NONE: u32 = u32::MAX;

/// What is known of a rank's state without decoding it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Facts {
    /// The head of its list of edges.
    first: u32,
    pub stance: Stance,
    /// The lengths of its queues, added up and capped.
    pub queued: u16,
}

/// One branch of a step. The branches of a step are neighbours in their state's list.
#[derive(Clone, Copy, Debug)]
pub(super) struct Edge {
    pub stimulus: u32,
    pub next: u32,
    pub effect: u32,
    link: u32,
}

/// The distinct effects of all ranks' steps.
#[derive(Debug, Default)]
pub(super) struct Effects {
    keys: Pool,
    pub all: Vec<Effect>,
}

/// One rank's part of the search. Its state 0 is its start.
pub(super) struct Local {
    pub pools: Pools,
    pub facts: Vec<Facts>,
    edges: Vec<Edge>,
    /// The monitor is deterministic, and has far fewer states than the engine: so it is run once for each
    /// distinct stimulus, monitor state and log.
    logs: Pool,
    /// By log: the monitor's next state, and the effect.
    judged: Vec<(u32, u32)>,
    monitor: Monitor,
    longest: [u32; QUEUES.len()],
    /// Whether some step has too many branches to list.
    pub overflowed: bool,
    key: Writer,
}

impl Local {
    /// `stepper` and `monitor` are at the rank's start.
    pub fn new(stepper: &mut Stepper<impl Program>, monitor: Monitor) -> Local {
        let (pools, facts, edges, logs, judged, longest, key) = Default::default();
        let mut local = Local { pools, facts, edges, logs, judged, monitor, longest, overflowed: false, key };
        local.pools.monitors.store(&local.monitor);
        let mut trials = Trials::default();
        let start = stepper.save(&mut trials, 0..0, true, false);
        local.intern(Parts::default(), &start, trials.bytes.bytes());
        local
    }

    fn list(&self, first: u32) -> impl Iterator<Item = &Edge> {
        std::iter::successors(self.edges.get(first as usize), |edge| self.edges.get(edge.link as usize))
    }

    /// The first branch of a step, if it is known.
    #[inline]
    pub fn find(&self, state: u32, stimulus: u32) -> Option<Edge> {
        self.list(self.facts[state as usize].first).find(|edge| edge.stimulus == stimulus).copied()
    }

    /// The next branch of the same step.
    #[inline]
    pub fn sibling(&self, edge: &Edge) -> Option<Edge> {
        self.edges.get(edge.link as usize).filter(|next| next.stimulus == edge.stimulus).copied()
    }

    /// Remembers the branches of a step, whose ranges are of `bytes`.
    pub fn learn(
        &mut self,
        (state, stimulus): (u32, u32),
        (branches, bytes): (&[Branch], &[u8]),
        effects: &mut Effects,
        traffic: &mut Traffic<'_>,
    ) {
        self.overflowed |= branches.len() > BRANCHES_MAX as usize;
        let parts: Parts = self.pools.states.value(state);
        let first = u32::try_from(self.edges.len() + branches.len()).expect("memory ends before edges do")
            - branches.len() as u32;
        for (link, branch) in (first + 1..).zip(branches) {
            let (monitor, effect) = self.judge(stimulus, &bytes[branch.log.clone()], effects, traffic);
            let failed = effects.all[effect as usize].failure.is_some();
            let next = if failed { state } else { self.intern(Parts { monitor, ..parts }, branch, bytes) };
            self.edges.push(Edge { stimulus, next, effect, link });
        }
        let last = self.edges.last_mut().expect("every step has a branch");
        last.link = std::mem::replace(&mut self.facts[state as usize].first, first);
    }

    fn judge(
        &mut self,
        stimulus: u32,
        log: &[u8],
        effects: &mut Effects,
        traffic: &mut Traffic<'_>,
    ) -> (u32, u32) {
        self.key.clear();
        self.key.put(&stimulus);
        self.key.append(log);
        let (number, new) = self.logs.intern(self.key.bytes());
        if new {
            let (mut log, rank) = (Reader::new(log), self.monitor.rank());
            let before = log.get();
            self.monitor.decode(&mut self.pools.monitors.read(before));
            let stimulus: Stimulus = traffic.stimuli.value(stimulus);
            let effect =
                judge(&mut self.monitor, &stimulus, log, |peer, batch| traffic.batch(rank, peer, &batch));
            let after =
                if effect.failure.is_some() { before } else { self.pools.monitors.store(&self.monitor) };
            let (id, new) = effects.keys.put(&effect);
            effects.all.extend(new.then_some(effect));
            self.judged.push((after, id));
        }
        self.judged[number as usize]
    }

    fn intern(&mut self, mut parts: Parts, branch: &Branch, bytes: &[u8]) -> u32 {
        let (machine, engine) = branch.rest.clone().expect("a step that did not fail has a state");
        if let Some(program) = branch.program.clone() {
            parts.program = self.pools.programs.intern(&bytes[program]).0;
        }
        parts.machine = self.pools.machines.intern(&bytes[machine]).0;
        self.key.clear();
        self.key.put(&parts);
        self.key.append(&bytes[engine]);
        let (state, new) = self.pools.states.intern(self.key.bytes());
        if new {
            let queued = branch.queues.iter().sum::<u32>().try_into().unwrap_or(u16::MAX);
            self.facts.push(Facts { first: NONE, stance: branch.stance, queued });
            self.longest
                .iter_mut()
                .zip(branch.queues)
                .for_each(|(longest, len)| *longest = len.max(*longest));
        }
        state
    }

    /// The rank's monitor in a state.
    pub fn monitor(&self, state: u32) -> Monitor {
        let mut monitor = self.monitor.clone();
        monitor.decode(&mut self.pools.monitors.read(self.pools.states.value::<Parts>(state).monitor));
        monitor
    }

    /// Whether the rank can come back to a state. `idle` picks out the edges from a state to itself that
    /// cannot be part of a cycle of the whole job.
    pub fn can_repeat(&self, idle: impl Fn(&Edge) -> bool) -> bool {
        let edges = |state: u32| {
            let (idle, all) = (&idle, self.list(self.facts[state as usize].first));
            all.filter(move |edge| edge.next != state || !idle(edge)).map(|edge| edge.next)
        };
        // Kahn's algorithm: whatever cannot be peeled off from the start lies on or behind a cycle.
        let (states, mut incoming) = (0..self.facts.len() as u32, vec![0u32; self.facts.len()]);
        states.clone().flat_map(edges).for_each(|next| incoming[next as usize] += 1);
        let mut free: Vec<u32> = states.filter(|&state| incoming[state as usize] == 0).collect();
        while let Some(state) = free.pop() {
            for next in edges(state) {
                incoming[next as usize] -= 1;
                free.extend((incoming[next as usize] == 0).then_some(next));
            }
        }
        incoming.iter().any(|&count| count > 0)
    }

    pub fn longest(&self, rank: Rank) -> Option<Queue> {
        let (name, len) = QUEUES.into_iter().zip(self.longest).rev().max_by_key(|(_, len)| *len)?;
        Some(Queue { name: format!("rank {rank}'s {name}"), len })
    }

    pub fn bytes(&self) -> usize {
        let Pools { programs, machines, monitors, states } = &self.pools;
        [programs, machines, monitors, states, &self.logs].map(Pool::bytes).iter().sum::<usize>()
            + size_of_val(&self.facts[..])
            + size_of_val(&self.edges[..])
            + size_of_val(&self.judged[..])
    }
}

impl Effects {
    pub fn bytes(&self) -> usize {
        2 * self.keys.bytes() + size_of_val(&self.all[..])
    }
}

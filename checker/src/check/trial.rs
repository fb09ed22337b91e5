//! Runs a stored rank on a stimulus, once for each branch. It only reads the tables, so threads can share them.

use super::pair::{Stimulus, announced};
use super::pool::Pool;
use super::stepper::Stepper;
use rendez_model::{Program, State, Writer};
use rendez_protocols::{Choice, Polls};
use std::ops::Range;

/// The most alternatives in one step.
pub(super) const BRANCHES_MAX: u32 = 1 << 16;

/// The numbers of the small parts of a rank's state. The engine's bytes follow them.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(super) struct Parts {
    pub program: u32,
    pub machine: u32,
    pub monitor: u32,
}

/// One rank's states. The parts that change seldom are interned apart from the engine.
#[derive(Debug, Default)]
pub(super) struct Pools {
    pub programs: Pool,
    pub machines: Pool,
    pub monitors: Pool,
    pub states: Pool,
}

/// Which steps a rank's state allows.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stance {
    pub ready: bool,
    pub polls: Polls,
    pub parked: bool,
    pub defers: bool,
    pub finished: bool,
}

/// The names of [`Branch::queues`].
pub(super) const QUEUES: [&str; 6] = [
    "unexpected queue",
    "queue of posted receives",
    "queue of early arrivals",
    "queue of parked sends",
    "list of transfers",
    "list of open requests",
];

/// Where one branch ended. The ranges are of [`Trials::bytes`].
#[derive(Clone, Debug)]
pub(super) struct Branch {
    /// The events, and then a [`Record`](super::effect::Record).
    pub log: Range<usize>,
    /// `None` if the step failed, or did not run the program.
    pub program: Option<Range<usize>>,
    /// The machine and the engine; `None` if the step failed.
    pub rest: Option<(Range<usize>, Range<usize>)>,
    pub stance: Stance,
    pub queues: [u32; QUEUES.len()],
}

#[derive(Debug, Default)]
pub(super) struct Trials {
    pub bytes: Writer,
    pub branches: Vec<Branch>,
}

impl Trials {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.branches.clear();
    }

    #[inline]
    fn write(&mut self, write: impl FnOnce(&mut Writer)) -> Range<usize> {
        let start = self.bytes.bytes().len();
        write(&mut self.bytes);
        start..self.bytes.bytes().len()
    }
}

impl<P: Program> Stepper<P> {
    /// Appends every branch, or one more than [`BRANCHES_MAX`]. `each` sees the rank after each.
    pub fn try_out(
        &mut self,
        pools: &Pools,
        state: u32,
        stimulus: &Stimulus,
        trials: &mut Trials,
        mut each: impl FnMut(&Self),
    ) {
        let advances = matches!(stimulus, Stimulus::Advance);
        let heard = match stimulus {
            Stimulus::Packet { from, notices, .. } => Some((*from, announced(notices))),
            _ => None,
        };
        self.outbox.script.answers.clear();
        for _ in 0..=BRANCHES_MAX {
            let parts = self.load(pools, state, advances);
            // The recorder writes straight after the branches before it.
            let start = trials.bytes.bytes().len();
            trials.bytes.put(&parts.monitor);
            std::mem::swap(&mut trials.bytes, &mut self.node.monitor.events);
            let deed = self.take(stimulus);
            std::mem::swap(&mut trials.bytes, &mut self.node.monitor.events);
            self.rebase(heard);
            let outbox = &self.outbox;
            let overlooked =
                outbox.script.asked.iter().any(|it| it.what == Some(Choice::Overlook) && it.answer > 0);
            trials.bytes.put(&false);
            trials.bytes.put(&(&deed, &outbox.violation, &outbox.orders, outbox.steps, overlooked));
            let (log, failed) =
                (start..trials.bytes.bytes().len(), deed.error.is_some() || outbox.violation.is_some());
            let branch = self.save(trials, log, advances, failed);
            trials.branches.push(branch);
            each(self);
            if !self.outbox.script.next_branch() {
                break;
            }
        }
    }

    fn load(&mut self, pools: &Pools, state: u32, program: bool) -> Parts {
        let mut from = pools.states.read(state);
        let parts: Parts = from.get();
        self.node.process.engine.decode(&mut from);
        if program {
            self.node.process.program.decode(&mut pools.programs.read(parts.program));
        }
        let mut from = pools.machines.read(parts.machine);
        self.node.machine.decode(&mut from);
        self.outbox.matcher.decode(&mut from);
        self.node.monitor.sent.clear();
        parts
    }

    /// Writes down the rank as it is now.
    pub fn save(&mut self, trials: &mut Trials, log: Range<usize>, program: bool, failed: bool) -> Branch {
        if failed {
            let stance =
                Stance { ready: false, polls: Polls::No, parked: false, defers: false, finished: false };
            return Branch { log, program: None, rest: None, stance, queues: [0; QUEUES.len()] };
        }
        let (defers, process) = (self.defers(), &self.node.process);
        let program = program.then(|| trials.write(|out| process.program.encode(out)));
        let machine = trials.write(|out| {
            self.node.machine.encode(out);
            self.outbox.matcher.encode(out);
        });
        let engine = &process.engine;
        let (ready, polls, parked, finished) =
            (engine.ready(), engine.polls(), engine.has_parked(), engine.finished());
        let all = engine.queues();
        Branch {
            log,
            program,
            rest: Some((machine, trials.write(|out| engine.encode(out)))),
            stance: Stance { ready, polls, parked, defers, finished },
            queues: [all.unexpected, all.posted, all.early, all.parked, all.transfers, all.requests]
                .map(|len| len as u32),
        }
    }
}

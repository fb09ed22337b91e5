//! The interned components of one rank's state, and the memoised steps between them.
//!
//! A rank has three components: its *core* (the engine, with the memory and the link's matcher under it), its program
//! and its monitor. They are interned apart because each has few states and their product has many. A packet's step is
//! worked out once for a core, whatever the program and the monitor are doing meanwhile.

use super::acyclic::on_or_after_cycle;
use super::channel::ADVANCE;
use super::interner::{Interner, Memo, raise_maximum};
use super::live_rank::{QUEUES, RankStatus};
use super::signature::Signature;
use super::vector::Component;
use crate::budget::Budget;
use crate::check::report::Queue;
use rendez_model::Rank;
use rendez_model::monitor::WaitState;
use smallvec::SmallVec;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The key under which a core's step is memoised: the stimulus's number, or for [`ADVANCE`] that of the program's
/// state.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StepKey(pub u32);

impl StepKey {
    #[inline]
    pub fn new(stimulus: u32, program: u32) -> StepKey {
        StepKey(if stimulus == ADVANCE { program << 1 | 1 } else { stimulus << 1 })
    }

    pub fn program(self) -> Option<u32> {
        (self.0 & 1 == 1).then_some(self.0 >> 1)
    }

    pub fn stimulus(self) -> u32 {
        if self.program().is_some() { ADVANCE } else { self.0 >> 1 }
    }
}

/// One branch of a step, as far as it concerns the rank's own core and program.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LocalEdge {
    pub core: u32,
    /// The program's next state. It means something only after [`ADVANCE`], the one step that runs the program.
    pub program: u32,
    /// The number, in `Tables::logs`, of what the monitor is to be shown.
    pub log: u32,
    /// Whether the step, if it leaves the core unchanged, is still no cycle of the whole job: it uses up traffic, or
    /// does nothing at all.
    pub idle: bool,
}

pub(crate) type LocalEdges = SmallVec<[LocalEdge; 1]>;

/// What is known of a core without decoding it.
pub(crate) struct CoreInfo {
    pub status: RankStatus,
    /// The lengths of its queues, added up.
    pub queued: u32,
    /// The steps that have been run from this core, by [`StepKey`].
    pub steps: Memo<LocalEdges>,
    pub signature: Signature,
}

/// What is known of a monitor's state without decoding it.
pub(crate) struct MonitorInfo {
    pub signature: Signature,
    /// What the rank waits for, in MPI's terms. Stubborn sets work it out when they first need it.
    pub wait_state: OnceLock<Box<WaitState>>,
}

/// One rank's interned components. In each interner, 0 is the initial state.
pub(crate) struct RankTable {
    pub cores: Interner<CoreInfo>,
    pub programs: Interner<Signature>,
    pub monitors: Interner<MonitorInfo>,
    longest: [AtomicU32; QUEUES.len()],
}

impl RankTable {
    pub fn new(shards: usize) -> RankTable {
        let (programs, longest) = Default::default();
        RankTable { cores: Interner::sharded(shards), programs, monitors: Interner::sharded(shards), longest }
    }

    pub fn bytes(&self, component: Component, id: u32) -> &[u8] {
        match component {
            Component::Core => self.cores.bytes(id),
            Component::Program => self.programs.bytes(id),
            Component::Monitor => self.monitors.bytes(id),
        }
    }

    #[inline]
    pub fn signature(&self, component: Component, id: u32) -> &Signature {
        match component {
            Component::Core => &self.cores.get(id).signature,
            Component::Program => self.programs.get(id),
            Component::Monitor => &self.monitors.get(id).signature,
        }
    }

    /// Takes note of the lengths of the [`QUEUES`] in some state.
    pub fn measure(&self, queues: [u32; QUEUES.len()]) {
        self.longest.iter().zip(queues).for_each(|(longest, len)| raise_maximum(longest, len));
    }

    pub fn longest(&self, rank: Rank) -> Option<Queue> {
        let lengths = self.longest.iter().map(|len| len.load(Relaxed));
        let (name, len) = QUEUES.into_iter().zip(lengths).rev().max_by_key(|(_, len)| *len)?;
        Some(Queue { name: format!("rank {rank}'s {name}"), len })
    }

    /// Whether the steps run so far could bring the rank back to an earlier state. For that, either its program must
    /// repeat, or its core must while the program stands still.
    pub fn can_repeat(&self, budget: &Budget) -> bool {
        let moves = |core: u32, each: &mut dyn FnMut(Option<u32>, &LocalEdge)| {
            budget.checkpoint();
            self.cores.get(core).steps.visit(&mut |key, edges| {
                let moving = edges.iter().filter(|edge| !(edge.idle && edge.core == core));
                moving.for_each(|edge| each(StepKey(key).program(), edge));
            });
        };
        let mut calls = vec![Vec::new(); self.programs.len() as usize];
        for core in 0..self.cores.len() {
            moves(core, &mut |from, edge| {
                if let Some(program) = from {
                    calls[program as usize].push(edge.program);
                }
            });
        }
        let programs = on_or_after_cycle(self.programs.len(), |from, visit| {
            calls[from as usize].iter().copied().for_each(visit)
        });
        let cores = on_or_after_cycle(self.cores.len(), |core, visit| {
            moves(core, &mut |program, edge| {
                if program.is_none() {
                    visit(edge.core);
                }
            });
        });
        programs.contains(&true) || cores.contains(&true)
    }
}

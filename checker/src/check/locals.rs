//! The interned parts of each rank's state, and the memoised steps between them.
//!
//! The parts are kept apart because each has few states and their product has many. A packet's step is worked out
//! once for a core, whatever the program and the monitor are doing meanwhile.

use super::Queue;
use super::graph::unpeeled;
use super::sketch::Sketch;
use super::stepper::{QUEUES, Stance};
use super::table::{Memo, Table};
use super::traffic::ADVANCE;
use rendez_model::Rank;
use rendez_model::monitor::Outlook;
use smallvec::SmallVec;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// One of the fields that a rank has in a global state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Part {
    /// The machine, the link's matcher and the engine.
    Core,
    Program,
    Monitor,
}

impl Part {
    pub const ALL: [Part; 3] = [Part::Core, Part::Program, Part::Monitor];

    #[inline]
    pub fn field(self, rank: Rank) -> u32 {
        1 + Part::ALL.len() as u32 * rank.0 + self as u32
    }

    /// The reverse of [`Part::field`].
    #[inline]
    pub fn at(field: u32) -> (Rank, Part) {
        let count = Part::ALL.len() as u32;
        (Rank((field - 1) / count), Part::ALL[((field - 1) % count) as usize])
    }

    /// Its number in a global state.
    #[inline]
    pub fn of(self, fields: &[u32], rank: Rank) -> u32 {
        fields[self.field(rank) as usize]
    }
}

/// What a core's step starts from, beside the core: a stimulus, or for [`ADVANCE`] the program.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cause(pub u32);

impl Cause {
    #[inline]
    pub fn new(stimulus: u32, program: u32) -> Cause {
        Cause(if stimulus == ADVANCE { program << 1 | 1 } else { stimulus << 1 })
    }

    pub fn program(self) -> Option<u32> {
        (self.0 & 1 == 1).then_some(self.0 >> 1)
    }

    pub fn stimulus(self) -> u32 {
        if self.program().is_some() { ADVANCE } else { self.0 >> 1 }
    }
}

/// One branch of a step.
#[derive(Clone, Copy, Debug)]
pub(super) struct Edge {
    pub core: u32,
    /// After [`ADVANCE`], which is the only step that runs it.
    pub program: u32,
    /// What the monitor is to be shown.
    pub log: u32,
    /// Whether it cannot be part of a cycle of the whole job, even if it changes nothing here.
    pub idle: bool,
}

pub(super) type Edges = SmallVec<[Edge; 1]>;

/// What is known of a core without decoding it.
pub(super) struct Facts {
    pub stance: Stance,
    /// The lengths of its queues, added up.
    pub queued: u32,
    /// By [`Cause`].
    pub steps: Memo<Edges>,
    pub sketch: Sketch,
}

/// What is known of a monitor's state.
pub(super) struct Monitored {
    pub sketch: Sketch,
    pub outlook: OnceLock<Box<Outlook>>,
}

/// One rank's part of the search. In each table, 0 is the start.
pub(super) struct Local {
    pub cores: Table<Facts>,
    pub programs: Table<Sketch>,
    pub monitors: Table<Monitored>,
    longest: [AtomicU32; QUEUES.len()],
}

/// Raises a maximum, without taking its cache line from other threads unless it must.
pub(super) fn raise(maximum: &AtomicU32, value: u32) {
    if value > maximum.load(Relaxed) {
        maximum.fetch_max(value, Relaxed);
    }
}

impl Local {
    pub fn new(shards: usize) -> Local {
        let (programs, longest) = Default::default();
        Local { cores: Table::sharded(shards), programs, monitors: Table::sharded(shards), longest }
    }

    pub fn bytes(&self, part: Part, id: u32) -> &[u8] {
        match part {
            Part::Core => self.cores.bytes(id),
            Part::Program => self.programs.bytes(id),
            Part::Monitor => self.monitors.bytes(id),
        }
    }

    #[inline]
    pub fn sketch(&self, part: Part, id: u32) -> &Sketch {
        match part {
            Part::Core => &self.cores.get(id).sketch,
            Part::Program => self.programs.get(id),
            Part::Monitor => &self.monitors.get(id).sketch,
        }
    }

    /// Takes note of the lengths of the [`QUEUES`] in some state.
    pub fn measure(&self, queues: [u32; QUEUES.len()]) {
        self.longest.iter().zip(queues).for_each(|(longest, len)| raise(longest, len));
    }

    pub fn longest(&self, rank: Rank) -> Option<Queue> {
        let lengths = self.longest.iter().map(|len| len.load(Relaxed));
        let (name, len) = QUEUES.into_iter().zip(lengths).rev().max_by_key(|(_, len)| *len)?;
        Some(Queue { name: format!("rank {rank}'s {name}"), len })
    }

    /// Whether the rank might come back to a state. Then either its program does, or its core does while the
    /// program stands still.
    pub fn can_repeat(&self) -> bool {
        let moves = |core: u32, each: &mut dyn FnMut(Option<u32>, &Edge)| {
            self.cores.get(core).steps.visit(&mut |cause, edges| {
                let moving = edges.iter().filter(|edge| !(edge.idle && edge.core == core));
                moving.for_each(|edge| each(Cause(cause).program(), edge));
            });
        };
        let mut calls = vec![Vec::new(); self.programs.len() as usize];
        for core in 0..self.cores.len() {
            moves(core, &mut |from, edge| {
                from.into_iter().for_each(|it| calls[it as usize].push(edge.program))
            });
        }
        let programs =
            unpeeled(self.programs.len(), |from, visit| calls[from as usize].iter().copied().for_each(visit));
        let cores = unpeeled(self.cores.len(), |core, visit| {
            moves(core, &mut |program, edge| {
                if program.is_none() {
                    visit(edge.core);
                }
            });
        });
        programs.contains(&true) || cores.contains(&true)
    }
}

//! Works out a step that is not memoised yet. It decodes the rank's stored state into a live rank, runs the real engine
//! once for each branch, and interns the results. Separately, it runs the real monitor on what the step logged.

use super::channel::{LinkOp, Stimulus, announced};
use super::effect::{Effect, StepRecord, judge};
use super::interner::{Memo, encoded, make_room};
use super::live_rank::LiveRank;
use super::rank_set::RankSet;
use super::rank_table::{CoreInfo, LocalEdge, LocalEdges, MonitorInfo, RankTable, StepKey};
use super::signature::{Signature, renamed};
use super::system::System;
use super::tables::Tables;
use super::vector::Component;
use rendez_model::monitor::Monitor;
use rendez_model::{FastMap, Rank, Reader, State, Writer};
use rendez_protocols::Choice;
use std::borrow::Cow;

/// The most branches of one step. A step with more makes the search incomplete.
pub(crate) const BRANCHES_MAX: u32 = 1 << 16;

/// The memoised result of showing a step's log to a monitor in some state.
#[derive(Clone, Copy)]
pub(crate) struct MonitorStep<'a> {
    /// The number of the monitor's next state.
    pub monitor: u32,
    /// The number of `effect` in [`Tables::effects`].
    pub number: u32,
    pub effect: &'a Effect,
}

/// One thread's means of running steps: a live copy of each rank, and the results of its monitors.
pub(crate) struct Executor<'a> {
    system: System<'a>,
    tables: &'a Tables,

    /// By rank, made when first needed.
    live: Vec<Option<Box<(LiveRank<'a>, Monitor)>>>,
    /// The monitors' results, by the numbers of the log and of the monitor's state.
    judged: FastMap<(u32, u32), MonitorStep<'a>>,
    out: Writer,
    scratch: Vec<u8>,
}

/// One live rank with its monitor, and the tables into which its states are interned.
struct RankExecutor<'r, 'a> {
    live_rank: &'r mut LiveRank<'a>,
    monitor: &'r mut Monitor,
    rank_table: &'a RankTable,
    tables: &'a Tables,

    out: &'r mut Writer,
}

/// Borrows a [`RankExecutor`] from an executor. It is a macro so that the executor's other fields stay usable.
macro_rules! rank_executor {
    ($executor:ident, $rank:expr) => {{
        let (system, rank) = ($executor.system, $rank);
        let (live_rank, monitor) = &mut **$executor.live[rank.index()]
            .get_or_insert_with(|| Box::new((system.live_rank(rank), system.monitor(rank))));
        let (tables, rank_table) = ($executor.tables, $executor.tables.rank_table(rank));
        RankExecutor { live_rank, monitor, rank_table, tables, out: &mut $executor.out }
    }};
}

/// Does something with a live rank. Also returns the senders that its engine consulted, if the tables have parts.
#[inline]
fn consulting<'a, T>(
    tables: &Tables,
    live_rank: &mut LiveRank<'a>,
    work: impl FnOnce(&mut LiveRank<'a>) -> T,
) -> (T, RankSet) {
    let consulted = |live_rank: &mut LiveRank<'a>| {
        if tables.has_parts { live_rank.node.process.engine.take_consulted() } else { 0 }
    };
    consulted(live_rank);
    (work(live_rank), consulted(live_rank))
}

impl<'a> Executor<'a> {
    pub fn new(system: System<'a>, tables: &'a Tables) -> Self {
        let (live, out) =
            (system.ranks().map(|_| None).collect(), Writer::noting_ranks(tables.symmetry.any()));

        Executor { system, tables, live, judged: FastMap::default(), out, scratch: Vec::new() }
    }

    /// Interns every rank's initial components, which get the number 0. It must come before any other use of the
    /// tables.
    pub fn store_starts(&mut self) {
        for rank in self.system.ranks() {
            let mut rank_executor = rank_executor!(self, rank);
            Component::ALL.into_iter().for_each(|component| _ = rank_executor.store(component));
        }
    }

    /// Runs each branch of a step and memoises them all. It stops at one more than [`BRANCHES_MAX`].
    #[inline(never)]
    pub fn execute(&mut self, rank: Rank, core: u32, key: StepKey) -> &'a LocalEdges {
        let (tables, mut edges) = (self.tables, LocalEdges::new());
        let stimulus: Stimulus = tables.traffic.stimuli.value(key.stimulus());
        let mut rank_executor = rank_executor!(self, rank);
        rank_executor.live_rank.outbox.script.answers.clear();
        while edges.len() <= BRANCHES_MAX as usize {
            rank_executor.load(core, key);
            rank_executor.live_rank.node.monitor.events.put(&(rank, key.stimulus()));
            let stopped = rank_executor.run(&stimulus);
            let log = tables.logs.intern(rank_executor.live_rank.node.monitor.events.bytes(), || ());
            let idle = stopped || rank_executor.is_idle(&stimulus);
            let program =
                key.program().filter(|_| !stopped).map_or(0, |_| rank_executor.store(Component::Program));
            edges.push(LocalEdge {
                core: if stopped { core } else { rank_executor.store(Component::Core) },
                program,
                log,
                idle,
            });
            if !rank_executor.live_rank.outbox.script.next_branch() {
                break;
            }
        }

        tables.rank_table(rank).cores.get(core).steps.set(key.0, edges)
    }

    /// The result of showing a log to its rank's monitor, in the state numbered `monitor`.
    #[inline(always)]
    pub fn judge(&mut self, log: u32, monitor: u32) -> MonitorStep<'a> {
        self.judged.get(&(log, monitor)).copied().unwrap_or_else(|| self.judge_anew(log, monitor))
    }

    #[inline(never)]
    fn judge_anew(&mut self, log: u32, before: u32) -> MonitorStep<'a> {
        let (tables, mut events) = (self.tables, self.tables.logs.read(log));
        let (rank, stimulus): (Rank, u32) = events.get();
        let (mut rank_executor, stimulus) =
            (rank_executor!(self, rank), tables.traffic.stimuli.value(stimulus));

        rank_executor.monitor.decode(&mut rank_executor.rank_table.monitors.read(before));
        let output = |peer, output| tables.traffic.output(rank, peer, &output);
        let consulted = |monitor: &mut Monitor| if tables.has_parts { monitor.take_consulted() } else { 0 };
        consulted(rank_executor.monitor);
        let mut effect = judge(rank_executor.monitor, &stimulus, events, output);
        effect.consulted |= consulted(rank_executor.monitor);
        let monitor = if effect.failure.is_some() { before } else { rank_executor.store(Component::Monitor) };
        let number = tables.effects.intern(encoded(&effect).bytes(), || effect);
        let judged = MonitorStep { monitor, number, effect: tables.effects.get(number) };
        make_room(&mut self.judged, self.system.budget).insert((log, before), judged);
        judged
    }

    /// Runs a step again, to find the answers to its choices that lead to one branch.
    pub fn answers(&mut self, rank: Rank, core: u32, key: StepKey, branch: u32) -> Vec<u32> {
        let stimulus: Stimulus = self.tables.traffic.stimuli.value(key.stimulus());
        let mut rank_executor = rank_executor!(self, rank);
        rank_executor.live_rank.outbox.script.answers.clear();
        for _ in 0..=branch {
            rank_executor.load(core, key);
            rank_executor.live_rank.take(&stimulus);
            rank_executor.live_rank.outbox.script.next_branch();
        }
        rank_executor.live_rank.outbox.script.asked.iter().map(|asked| asked.answer).collect()
    }

    /// Interns a component of `rank` as it would be at `names[rank]`, if every rank `r` were called `names[r]`.
    /// Unless the order of its records is unchanged, it is decoded and encoded again, which sorts them by their new
    /// names.
    pub fn rename(&mut self, rank: Rank, component: Component, id: u32, names: &[Rank]) -> u32 {
        let (from, mut rank_executor) =
            (self.tables.rank_table(rank), rank_executor!(self, names[rank.index()]));
        let bytes =
            renamed(from.bytes(component, id), from.signature(component, id), names, &mut self.scratch);
        if component == Component::Core && from.signature(component, id).stays_sorted(names) {
            let core_info = from.cores.get(id);
            return rank_executor.rank_table.cores.intern(bytes, || {
                let (status, signature) =
                    (core_info.status.renamed(names), core_info.signature.renamed(names));
                CoreInfo { status, queued: core_info.queued, steps: Memo::default(), signature }
            });
        }
        rank_executor.decode(component, bytes);
        rank_executor.store(component)
    }

    /// As [`Tables::has_parts`].
    pub fn has_parts(&self) -> bool {
        self.tables.has_parts
    }

    /// Interns a component from bytes that it can decode, whatever the order of its records.
    pub fn intern(&mut self, rank: Rank, component: Component, bytes: &[u8]) -> u32 {
        let mut rank_executor = rank_executor!(self, rank);
        rank_executor.decode(component, bytes);
        rank_executor.store(component)
    }

    /// The bytes of a stored component, with the places at which they name ranks.
    pub fn stored_form(&mut self, rank: Rank, component: Component, id: u32) -> Writer {
        let (mut rank_executor, mut out) = (rank_executor!(self, rank), Writer::noting_ranks(true));
        rank_executor.decode(component, rank_executor.rank_table.bytes(component, id));
        match component {
            Component::Core => _ = rank_executor.live_rank.encode(&mut out),
            Component::Program => rank_executor.live_rank.node.process.program.encode(&mut out),
            Component::Monitor => rank_executor.monitor.encode(&mut out),
        }
        out
    }
}

impl RankExecutor<'_, '_> {
    fn decode(&mut self, component: Component, bytes: &[u8]) {
        let from = &mut Reader::new(bytes);
        match component {
            Component::Core => self.live_rank.decode(from),
            Component::Program => self.live_rank.node.process.program.decode(from),
            Component::Monitor => self.monitor.decode(from),
        }
    }

    /// Decodes a core into the live rank, and its program too if the step will run it.
    fn load(&mut self, core: u32, key: StepKey) {
        if self.live_rank.core != Some(core) {
            self.live_rank.decode(&mut self.rank_table.cores.read(core));
        }
        self.live_rank.node.monitor.events.clear();
        self.live_rank.node.monitor.sent.clear();
        if let Some(program) = key.program() {
            self.live_rank.node.process.program.decode(&mut self.rank_table.programs.read(program));
        }
    }

    /// Takes a step, and ends the log of its events with a [`StepRecord`]. Returns true if the program or the engine
    /// stopped, and so has no next state.
    fn run(&mut self, stimulus: &Stimulus) -> bool {
        let take = |live_rank: &mut LiveRank<'_>| live_rank.take(stimulus);
        let (summary, consulted) = consulting(self.tables, self.live_rank, take);
        self.live_rank.rebase(match stimulus {
            Stimulus::Packet { from, notices, .. } => Some((*from, announced(notices))),
            _ => None,
        });
        let (log, outbox) = (&mut self.live_rank.node.monitor.events, &self.live_rank.outbox);
        let overlooked =
            outbox.script.asked.iter().any(|it| it.what == Some(Choice::Overlook) && it.answer > 0);
        log.put(&false);
        log.put(&StepRecord {
            summary: Cow::Borrowed(&summary),
            violation: Cow::Borrowed(&outbox.violation),
            link_ops: Cow::Borrowed(&outbox.link_ops),
            steps: outbox.steps,
            overlooked,
            consulted,
        });
        summary.error.is_some() || outbox.violation.is_some()
    }

    /// Works out [`LocalEdge::idle`] for the step just taken. A step that a link takes by itself uses up traffic,
    /// which only a rank's own step can make again.
    fn is_idle(&self, stimulus: &Stimulus) -> bool {
        let refused = |(_, op): &(_, LinkOp)| matches!(op, LinkOp::Send { accepted: false, .. });
        match stimulus {
            Stimulus::Serve { .. } | Stimulus::Offload { .. } => true,
            Stimulus::Retry => self.live_rank.outbox.link_ops.iter().all(refused),
            _ => false,
        }
    }

    /// Interns one component of the live rank as it is now, and returns its number.
    fn store(&mut self, component: Component) -> u32 {
        let RankExecutor { live_rank, monitor, rank_table, tables, out } = self;
        let symmetry = &tables.symmetry;
        out.clear();
        match component {
            Component::Core => {
                let engine = live_rank.encode(out);
                let core = rank_table.cores.intern(out.bytes(), || {
                    let queues = live_rank.queues();
                    rank_table.measure(queues);
                    let (status, consulted) = consulting(tables, live_rank, LiveRank::status);
                    assert!(
                        consulted == 0,
                        "a rank is divided only if its status ignores its unexpected queue"
                    );
                    let signature = Signature::of_core(out, engine, symmetry);
                    CoreInfo { status, queued: queues.iter().sum(), steps: Memo::default(), signature }
                });
                *live_rank.core.insert(core)
            }
            Component::Program => {
                live_rank.node.process.program.encode(out);
                rank_table.programs.intern(out.bytes(), || Signature::of_program(out, symmetry))
            }
            Component::Monitor => {
                monitor.encode(out);
                rank_table.monitors.intern(out.bytes(), || MonitorInfo {
                    signature: Signature::of_records(out, symmetry),
                    wait_state: Default::default(),
                })
            }
        }
    }
}

//! Works out a rank's step by running the real engine from its stored state, once for each branch, and then the
//! real monitor on what that logged.

use super::effect::{Effect, judge};
use super::locals::{Cause, Edge, Edges, Facts, Local, Monitored, Part};
use super::pair::{Order, Stimulus, announced};
use super::sketch::{Sketch, renamed};
use super::stepper::Stepper;
use super::subject::Subject;
use super::table::{Memo, Meter, encoded};
use super::tables::Tables;
use rendez_model::monitor::Monitor;
use rendez_model::{FastMap, Rank, Reader, State, Writer};
use rendez_protocols::Choice;

/// The most alternatives in one step.
pub(super) const BRANCHES_MAX: u32 = 1 << 16;

/// What a monitor made of a step's log.
#[derive(Clone, Copy)]
pub(super) struct Judged<'a> {
    pub monitor: u32,
    /// The effect's.
    pub number: u32,
    pub effect: &'a Effect,
}

/// One thread's live ranks.
pub(super) struct Runner<'a> {
    subject: Subject<'a>,
    tables: &'a Tables,
    pub meter: Meter,
    /// By rank, made when first needed.
    live: Vec<Option<Box<(Stepper<'a>, Monitor)>>>,
    /// By log and monitor.
    judged: FastMap<(u32, u32), Judged<'a>>,
    out: Writer,
    scratch: Vec<u8>,
}

/// One live rank, and where its states go.
struct Bench<'r, 'a> {
    stepper: &'r mut Stepper<'a>,
    monitor: &'r mut Monitor,
    local: &'a Local,
    tables: &'a Tables,
    meter: &'r Meter,
    out: &'r mut Writer,
}

/// Splits a runner, so that its other fields can be used beside the bench.
macro_rules! bench {
    ($runner:ident, $rank:expr) => {{
        let (subject, rank) = ($runner.subject, $rank);
        let (stepper, monitor) = &mut **$runner.live[rank.index()]
            .get_or_insert_with(|| Box::new((subject.stepper(rank), subject.monitor(rank))));
        let (tables, local) = ($runner.tables, $runner.tables.local(rank));
        Bench { stepper, monitor, local, tables, meter: &$runner.meter, out: &mut $runner.out }
    }};
}

impl<'a> Runner<'a> {
    pub fn new(subject: Subject<'a>, tables: &'a Tables) -> Self {
        let (live, out) = (subject.ranks().map(|_| None).collect(), Writer::noting_ranks(tables.alike.any()));
        let (meter, judged, scratch) = Default::default();
        Runner { subject, tables, meter, live, judged, out, scratch }
    }

    /// Stores every rank's start. It must come before any other use of the tables.
    pub fn store_starts(&mut self) {
        for rank in self.subject.ranks() {
            let mut bench = bench!(self, rank);
            Part::ALL.into_iter().for_each(|part| _ = bench.store(part));
        }
    }

    /// Runs a step and remembers its branches, or one more than [`BRANCHES_MAX`] of them.
    #[inline(never)]
    pub fn learn(&mut self, rank: Rank, core: u32, cause: Cause) -> &'a Edges {
        let (tables, mut edges) = (self.tables, Edges::new());
        let stimulus: Stimulus = tables.traffic.stimuli.value(cause.stimulus());
        let mut bench = bench!(self, rank);
        bench.stepper.outbox.script.answers.clear();
        while edges.len() <= BRANCHES_MAX as usize {
            bench.load(core, cause);
            bench.stepper.node.monitor.events.put(&(rank, cause.stimulus()));
            let stopped = bench.run(&stimulus);
            let log = tables.logs.intern(bench.stepper.node.monitor.events.bytes(), bench.meter, || ());
            let idle = stopped || bench.is_idle(&stimulus);
            let program = cause.program().filter(|_| !stopped).map_or(0, |_| bench.store(Part::Program));
            edges.push(Edge {
                core: if stopped { core } else { bench.store(Part::Core) },
                program,
                log,
                idle,
            });
            if !bench.stepper.outbox.script.next_branch() {
                break;
            }
        }
        if edges.spilled() {
            self.meter.add(size_of_val(&edges[..]));
        }
        tables.local(rank).cores.get(core).steps.set(cause.0, edges, &self.meter)
    }

    /// Shows a log to its rank's monitor.
    #[inline(always)]
    pub fn judge(&mut self, log: u32, monitor: u32) -> Judged<'a> {
        self.judged.get(&(log, monitor)).copied().unwrap_or_else(|| self.judge_anew(log, monitor))
    }

    #[inline(never)]
    fn judge_anew(&mut self, log: u32, before: u32) -> Judged<'a> {
        let (tables, mut events) = (self.tables, self.tables.logs.read(log));
        let (rank, stimulus): (Rank, u32) = events.get();
        let (mut bench, stimulus) = (bench!(self, rank), tables.traffic.stimuli.value(stimulus));
        let meter = bench.meter;
        bench.monitor.decode(&mut bench.local.monitors.read(before));
        let batch = |peer, batch| tables.traffic.batch(rank, peer, &batch, meter);
        let effect = judge(bench.monitor, &stimulus, events, batch);
        let monitor = if effect.failure.is_some() { before } else { bench.store(Part::Monitor) };
        let number = tables.effects.intern(encoded(&effect).bytes(), meter, || effect);
        let judged = Judged { monitor, number, effect: tables.effects.get(number) };
        meter.add(size_of::<((u32, u32), Judged<'_>)>());
        self.judged.insert((log, before), judged);
        judged
    }

    /// The answers to the choices on one branch of a step.
    pub fn answers(&mut self, rank: Rank, core: u32, cause: Cause, branch: u32) -> Vec<u32> {
        let stimulus: Stimulus = self.tables.traffic.stimuli.value(cause.stimulus());
        let mut bench = bench!(self, rank);
        bench.stepper.outbox.script.answers.clear();
        for _ in 0..=branch {
            bench.load(core, cause);
            bench.stepper.take(&stimulus);
            bench.stepper.outbox.script.next_branch();
        }
        bench.stepper.outbox.script.asked.iter().map(|asked| asked.answer).collect()
    }

    /// The part that `names[rank]` would have if every rank had its new name. It is decoded and written again, to
    /// put right whatever is stored in the order of ranks.
    pub fn rename(&mut self, rank: Rank, part: Part, id: u32, names: &[Rank]) -> u32 {
        let (from, mut bench) = (self.tables.local(rank), bench!(self, names[rank.index()]));
        let bytes = renamed(from.bytes(part, id), from.sketch(part, id), names, &mut self.scratch);
        if part == Part::Core && from.sketch(part, id).stays_sorted(names) {
            let facts = from.cores.get(id);
            return bench.local.cores.intern(bytes, bench.meter, || {
                let (stance, sketch) =
                    (facts.stance.renamed(names), facts.sketch.renamed(names, bench.meter));
                Facts { stance, queued: facts.queued, steps: Memo::default(), sketch }
            });
        }
        let mut bytes = Reader::new(bytes);
        match part {
            Part::Core => bench.stepper.decode(&mut bytes),
            Part::Program => bench.stepper.node.process.program.decode(&mut bytes),
            Part::Monitor => bench.monitor.decode(&mut bytes),
        }
        bench.store(part)
    }
}

impl Bench<'_, '_> {
    /// Puts the rank in a state. Its program is needed only if it is to run.
    fn load(&mut self, core: u32, cause: Cause) {
        if self.stepper.core != Some(core) {
            self.stepper.decode(&mut self.local.cores.read(core));
        }
        self.stepper.node.monitor.events.clear();
        self.stepper.node.monitor.sent.clear();
        if let Some(program) = cause.program() {
            self.stepper.node.process.program.decode(&mut self.local.programs.read(program));
        }
    }

    /// Takes a step, and ends the log of its events with a [`Record`](super::effect::Record). True if the program
    /// or the engine stopped, and so has no next state.
    fn run(&mut self, stimulus: &Stimulus) -> bool {
        let deed = self.stepper.take(stimulus);
        self.stepper.rebase(match stimulus {
            Stimulus::Packet { from, notices, .. } => Some((*from, announced(notices))),
            _ => None,
        });
        let (log, outbox) = (&mut self.stepper.node.monitor.events, &self.stepper.outbox);
        let overlooked =
            outbox.script.asked.iter().any(|it| it.what == Some(Choice::Overlook) && it.answer > 0);
        log.put(&false);
        log.put(&(&deed, &outbox.violation, &outbox.orders, outbox.steps, overlooked));
        deed.error.is_some() || outbox.violation.is_some()
    }

    /// As [`Edge::idle`], of the step just taken. What a link does by itself uses up traffic, which only a rank's own
    /// step can make again.
    fn is_idle(&self, stimulus: &Stimulus) -> bool {
        let refused = |(_, order): &(_, Order)| matches!(order, Order::Send { accepted: false, .. });
        match stimulus {
            Stimulus::Serve { .. } | Stimulus::Offload { .. } => true,
            Stimulus::Retry => self.stepper.outbox.orders.iter().all(refused),
            _ => false,
        }
    }

    /// Stores a part of the rank as it is now.
    fn store(&mut self, part: Part) -> u32 {
        let Bench { stepper, monitor, local, tables: Tables { alike, .. }, meter, out } = self;
        out.clear();
        match part {
            Part::Core => {
                let engine = stepper.encode(out);
                let core = local.cores.intern(out.bytes(), meter, || {
                    let queues = stepper.queues();
                    local.measure(queues);
                    let (stance, sketch) = (stepper.stance(), Sketch::of_core(out, engine, alike, meter));
                    Facts { stance, queued: queues.iter().sum(), steps: Memo::default(), sketch }
                });
                *stepper.core.insert(core)
            }
            Part::Program => {
                stepper.node.process.program.encode(out);
                local.programs.intern(out.bytes(), meter, || Sketch::of_program(out, alike, meter))
            }
            Part::Monitor => {
                monitor.encode(out);
                local.monitors.intern(out.bytes(), meter, || Monitored {
                    sketch: Sketch::of_records(out, alike, meter),
                    outlook: Default::default(),
                })
            }
        }
    }
}

//! Works out a rank's step by running the real engine from its stored state, once for each branch.

use super::effect::judge;
use super::locals::{Edge, Edges, Facts, Local, Monitored, Parts};
use super::pair::{Stimulus, announced};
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

/// One thread's live ranks.
pub(super) struct Runner<'a> {
    subject: Subject<'a>,
    tables: &'a Tables,
    pub meter: Meter,
    /// By rank, made when first needed.
    live: Vec<Option<Box<(Stepper<'a>, Monitor)>>>,
    /// The monitor is deterministic, and often has far fewer states than the engine. So it is run once for each
    /// distinct rank, stimulus, monitor state and log, which gives its next state and the effect.
    judged: FastMap<Box<[u8]>, (u32, u32)>,
    /// By rank, number, and new names: the same program or monitor with its ranks exchanged.
    renamed_parts: FastMap<(bool, Rank, u32, u128), u32>,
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
        let (meter, judged, renamed_parts, scratch) = Default::default();
        Runner { subject, tables, meter, live, judged, renamed_parts, out, scratch }
    }

    /// Stores every rank's start. It must come before any other use of the tables.
    pub fn store_starts(&mut self) {
        for rank in self.subject.ranks() {
            let mut bench = bench!(self, rank);
            let parts = Parts { program: bench.store_program(), monitor: bench.store_monitor() };
            bench.store(parts);
        }
    }

    /// Runs a step and remembers its branches, or one more than [`BRANCHES_MAX`] of them.
    #[inline(never)]
    pub fn learn(&mut self, rank: Rank, state: u32, number: u32) -> &'a Edges {
        let (tables, mut edges) = (self.tables, Edges::new());
        let stimulus: Stimulus = tables.traffic.stimuli.value(number);
        let (facts, advances) = (tables.local(rank).states.get(state), matches!(stimulus, Stimulus::Advance));
        let mut bench = bench!(self, rank);
        bench.stepper.outbox.script.answers.clear();
        while edges.len() <= BRANCHES_MAX as usize {
            bench.load(state, advances);
            let log = &mut bench.stepper.node.monitor.events;
            log.put(&(rank, number, facts.parts.monitor));
            let header = log.bytes().len();
            bench.run(&stimulus);
            let log = bench.stepper.node.monitor.events.bytes();
            let (monitor, effect) = self.judged.get(log).copied().unwrap_or_else(|| {
                let judged = bench.judge(facts.parts.monitor, &stimulus, header);
                let log = bench.stepper.node.monitor.events.bytes();
                bench.meter.add(log.len() + 40);
                self.judged.insert(log.into(), judged);
                judged
            });
            let next = if tables.effects.get(effect).failure.is_some() {
                state
            } else {
                let program = if advances { bench.store_program() } else { facts.parts.program };
                bench.store(Parts { program, monitor })
            };
            edges.push(Edge { next, effect });
            if !bench.stepper.outbox.script.next_branch() {
                break;
            }
        }
        self.meter
            .add(Memo::<Edges>::ENTRY_BYTES + if edges.spilled() { size_of_val(&edges[..]) } else { 0 });
        facts.steps.set(number, edges)
    }

    /// The answers to the choices on one branch of a step.
    pub fn answers(&mut self, rank: Rank, state: u32, number: u32, branch: u32) -> Vec<u32> {
        let stimulus: Stimulus = self.tables.traffic.stimuli.value(number);
        let mut bench = bench!(self, rank);
        bench.stepper.outbox.script.answers.clear();
        for _ in 0..=branch {
            bench.load(state, matches!(stimulus, Stimulus::Advance));
            bench.stepper.take(&stimulus);
            bench.stepper.outbox.script.next_branch();
        }
        bench.stepper.outbox.script.asked.iter().map(|asked| asked.answer).collect()
    }

    /// The state that `names[rank]` would be in if every rank had its new name. A part is decoded and written
    /// again, to put right whatever is stored in the order of ranks.
    pub fn rename(&mut self, rank: Rank, state: u32, names: &[Rank]) -> u32 {
        let (from, to) = (self.tables.local(rank), names[rank.index()]);
        let facts = from.states.get(state);
        let mut bench = bench!(self, to);
        let mut part = |is_program: bool, id: u32| {
            let (sketch, bytes) = match is_program {
                true => (from.programs.get(id), from.programs.bytes(id)),
                false => (&from.monitors.get(id).sketch, from.monitors.bytes(id)),
            };
            if to == rank && !sketch.is_moved_by(names) {
                return id;
            }
            let key = sketch.images(&[to], names).map(|images| (is_program, rank, id, images));
            if let Some(&known) = key.and_then(|key| self.renamed_parts.get(&key)) {
                return known;
            }
            let mut bytes = Reader::new(renamed(bytes, sketch, names, &mut self.scratch));
            let id = if is_program {
                bench.stepper.node.process.program.decode(&mut bytes);
                bench.store_program()
            } else {
                bench.monitor.decode(&mut bytes);
                bench.store_monitor()
            };
            bench.meter.add(48);
            self.renamed_parts.extend(key.map(|key| (key, id)));
            id
        };
        let parts =
            Parts { program: part(true, facts.parts.program), monitor: part(false, facts.parts.monitor) };
        let bytes = renamed(from.states.bytes(state), &facts.sketch, names, &mut self.scratch);
        let Some(len) = facts.sketch.stays_sorted(names) else {
            bench.stepper.decode(&mut Reader::new(bytes));
            return bench.store(parts);
        };
        bench.out.clear();
        bench.out.append(&bytes[..len]);
        bench.out.put(&parts);
        bench.local.states.intern(bench.out.bytes(), bench.meter, || {
            let (steps, sketch) = (Memo::default(), facts.sketch.renamed(names, bench.meter));
            Facts { parts, steps, sketch, ..*facts }
        })
    }
}

impl Bench<'_, '_> {
    /// Puts the rank in a state. Its program is needed only if it is to run.
    fn load(&mut self, state: u32, program: bool) {
        self.stepper.decode(&mut self.local.states.read(state));
        if program {
            let mut stored = self.local.programs.read(self.local.states.get(state).parts.program);
            self.stepper.node.process.program.decode(&mut stored);
        }
    }

    /// Takes a step, and ends the log of its events with a [`Record`](super::effect::Record).
    fn run(&mut self, stimulus: &Stimulus) {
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
    }

    /// Shows the log, after its header, to the monitor. Returns the monitor's next state, and the effect.
    #[inline(never)]
    fn judge(&mut self, before: u32, stimulus: &Stimulus, header: usize) -> (u32, u32) {
        let (rank, tables, meter) = (self.stepper.rank, self.tables, self.meter);
        self.monitor.decode(&mut self.local.monitors.read(before));
        let log = Reader::new(&self.stepper.node.monitor.events.bytes()[header..]);
        let effect =
            judge(self.monitor, stimulus, log, |peer, batch| tables.traffic.batch(rank, peer, &batch, meter));
        let after = if effect.failure.is_some() { before } else { self.store_monitor() };
        (after, tables.effects.intern(encoded(&effect).bytes(), meter, || effect))
    }

    fn store_program(&mut self) -> u32 {
        self.out.clear();
        self.stepper.node.process.program.encode(self.out);
        let sketch = || Sketch::of_program(self.out, &self.tables.alike, self.meter);
        self.local.programs.intern(self.out.bytes(), self.meter, sketch)
    }

    fn store_monitor(&mut self) -> u32 {
        self.out.clear();
        self.monitor.encode(self.out);
        let sketch = || Sketch::of_records(self.out, &self.tables.alike, self.meter);
        let facts = || Monitored { sketch: sketch(), outlook: Default::default() };
        self.local.monitors.intern(self.out.bytes(), self.meter, facts)
    }

    /// Stores the rank as it is now.
    fn store(&mut self, parts: Parts) -> u32 {
        let Bench { stepper, local, tables, meter, out, .. } = self;
        out.clear();
        let engine = stepper.encode(out);
        out.put(&parts);
        local.states.intern(out.bytes(), meter, || {
            let queues = stepper.queues();
            local.measure(queues);
            let (stance, queued) = (stepper.stance(), queues.iter().sum());
            let others = [local.programs.get(parts.program), &local.monitors.get(parts.monitor).sketch];
            let sketch = Sketch::of_rank(out, engine, others, &tables.alike, meter);
            Facts { parts, stance, queued, steps: Memo::default(), sketch }
        })
    }
}

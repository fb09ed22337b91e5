//! Runs scenario programs on engines, with the test picking each move.

use super::fixture::{Byte, Frame, World};
use crate::link::Arrival;
use crate::profile::Distance;
use crate::{Engine, Halt, Input, Outside, Polls, Process, Profile, Setup};
use rendez_model::monitor::Tracking;
use rendez_model::scenario::{Scenario, Vm};
use rendez_model::source::Source;
use rendez_model::{Rank, Reader, State, Workload, Writer};
use std::collections::BTreeMap;
use std::sync::Arc;

/// An ordinary library, with limits small enough to read in a log.
const PLAIN: &str = "matching=arrival buffering=eager completion=first cancel_send=attempt collectives=tree \
    progress=calls eager_limit=24 header_size=8 first_fragment=1KiB fragment_size=32 pipeline=2 rdma_pipeline=2";

/// The plain library with these keys changed.
pub fn profile(settings: &str) -> Profile {
    let mut profile = Profile::default();
    for setting in PLAIN.split_whitespace().chain(settings.split_whitespace()) {
        let (key, value) = setting.split_once('=').unwrap();
        profile.set(key, &value.replace("_or_", " or ")).unwrap();
    }
    profile.validate().unwrap();
    profile
}

/// What can happen next. [`TestJob::moves`] lists them in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Move {
    Advance(Rank),
    /// A matching link takes in a packet: sender, receiver.
    TakeIn(Rank, Rank),
    /// Sender, receiver, lane.
    Deliver(Rank, Rank, u8),
    Poll(Rank),
    Finish(Rank, usize),
    Retry(Rank),
    Apply(Rank, Input),
}

pub struct TestJob {
    pub world: World,
    pub processes: Vec<Process<Vm, Vec<Byte>>>,
    signals: BTreeMap<u32, u32>,
    /// If there are any, each step's engine is stored and restored into its rank's spare.
    spares: Vec<Engine<Vec<Byte>>>,
}

pub fn encoded(engine: &Engine<Vec<Byte>>) -> Vec<u8> {
    let mut out = Writer::default();
    engine.encode(&mut out);
    out.bytes().to_vec()
}

impl TestJob {
    /// A job of one program for each rank.
    pub fn new(settings: &str, programs: &[&str]) -> TestJob {
        TestJob::with(Setup::new(profile(settings), programs.len() as u32), programs)
    }

    pub fn with(setup: Setup, programs: &[&str]) -> TestJob {
        let process =
            |(rank, program)| format!("[[process]]\nranks = {rank}\nprogram = '''\n{program}\n'''\n");
        let text: String = programs.iter().enumerate().map(process).collect();
        let scenario =
            Scenario::parse(&Source::new("test", text).unwrap(), &[]).unwrap_or_else(|e| panic!("{e}"));
        let setup = Arc::new(setup);
        let process =
            |rank| Process { program: scenario.program(rank), engine: Engine::new(rank, setup.clone()) };
        let processes = (0..setup.ranks()).map(Rank).map(process).collect();
        let world = World::new(setup, Tracking { outcomes: true, ..Tracking::default() });
        TestJob { world, processes, signals: BTreeMap::new(), spares: Vec::new() }
    }

    /// From now on, every step runs on an engine that was restored over an older state.
    pub fn restoring(mut self) -> TestJob {
        self.spares =
            self.processes.iter().map(|p| Engine::new(p.engine.rank(), p.engine.setup().clone())).collect();
        self
    }

    pub fn signal(&mut self, counter: u32) {
        *self.signals.entry(counter).or_default() += 1;
    }

    pub fn moves(&mut self) -> Vec<Move> {
        let mut moves = Vec::new();
        for (process, host) in self.processes.iter_mut().zip(&self.world.hosts) {
            let (rank, engine) = (process.engine.rank(), &mut process.engine);
            let awaits = matches!(engine.outside(), Some(Outside::Await(n)) if self.signals.get(&n).is_none_or(|&n| n == 0));
            moves.extend((engine.ready() && !awaits).then_some(Move::Advance(rank)));
            let polls = engine.polls() != Polls::No;
            for (&(from, to, lane), _) in
                self.world.lanes.iter().filter(|(key, frames)| key.1 == rank && !frames.is_empty())
            {
                let setup = &self.world.setup;
                let matches = setup.profile().remote.offload && setup.distance(from, to) == Distance::Remote;
                moves.extend(if matches {
                    Some(Move::TakeIn(from, to))
                } else {
                    polls.then_some(Move::Deliver(from, to, lane))
                });
            }
            if polls {
                moves.extend((!host.taken_in.is_empty()).then_some(Move::Poll(rank)));
                moves.extend((0..host.later.len()).map(|index| Move::Finish(rank, index)));
                moves.extend(engine.has_parked().then_some(Move::Retry(rank)));
                let mut inputs = Vec::new();
                engine.inputs(&mut inputs, usize::MAX, Rank(0));
                moves.extend(inputs.into_iter().map(|input| Move::Apply(rank, input)));
            }
        }
        moves.sort();
        moves
    }

    fn pop(&mut self, from: Rank, to: Rank, lane: u8) -> Frame {
        self.world.lanes.get_mut(&(from, to, lane)).and_then(|frames| frames.pop_front()).unwrap()
    }

    fn take_in(&mut self, from: Rank, to: Rank) {
        let mut frame = self.pop(from, to, 0);
        let host = &mut self.world.hosts[to.index()];
        let behind =
            host.taken_in.iter().any(|(_, frame)| frame.header.label().is_some() && frame.offer.is_none());
        if let (Some(label), false) = (frame.header.label(), behind) {
            let position = host
                .offers
                .iter()
                .position(|o| o.from.is_none_or(|only| only == from) && (o.label ^ label) & !o.ignore == 0);
            frame.offer = position.map(|position| host.offers.remove(position).id);
        }
        host.taken_in.push_back((from, frame));
    }

    fn handle(&mut self, peer: Rank, arrival: Arrival) -> Result<(), Halt> {
        let (rank, world) = (self.world.rank, &mut self.world);
        let via = world.setup.distance(rank, peer);
        self.processes[rank.index()].engine.handle(via, arrival, world).map_err(Halt::Fault)
    }

    fn arrive(&mut self, from: Rank, Frame { header, payload, offer }: Frame) -> Result<(), Halt> {
        let len = payload.len() as u64;
        self.world.incoming = payload;
        self.handle(from, Arrival::Packet { from, header, len, offer })
    }

    pub fn make(&mut self, chosen: Move) -> Result<(), Halt> {
        use Move::*;
        let (Advance(rank)
        | TakeIn(_, rank)
        | Deliver(_, rank, _)
        | Poll(rank)
        | Finish(rank, _)
        | Retry(rank)
        | Apply(rank, _)) = chosen;
        (self.world.rank, self.world.incoming) = (rank, Vec::new());
        let process = &mut self.processes[rank.index()];
        if let Some(spare) = self.spares.get_mut(rank.index()) {
            let stored = encoded(&process.engine);
            spare.decode(&mut Reader::new(&stored));
            assert_eq!((encoded(spare), spare.queues()), (stored, process.engine.queues()));
            std::mem::swap(spare, &mut process.engine);
        }
        match chosen {
            Advance(_) => {
                match process.engine.outside() {
                    Some(Outside::Signal(counter)) => *self.signals.entry(counter).or_default() += 1,
                    Some(Outside::Await(counter)) => *self.signals.entry(counter).or_default() -= 1,
                    _ => {}
                }
                process.advance(&mut self.world)
            }
            TakeIn(from, to) => {
                self.take_in(from, to);
                Ok(())
            }
            Deliver(from, to, lane) => {
                let frame = self.pop(from, to, lane);
                self.arrive(from, frame)
            }
            Poll(_) => {
                let (from, frame) = self.world.host().taken_in.pop_front().unwrap();
                self.arrive(from, frame)
            }
            Finish(_, index) => {
                let (peer, token, later) = self.world.host().later.remove(index);
                self.world.say("the link finishes".into());
                self.world.finish(peer, later);
                self.handle(peer, Arrival::Finished { peer, token })
            }
            Retry(_) => process.engine.retry(&mut self.world).map_err(Halt::Fault),
            Apply(_, input) => process.engine.apply(input, &mut self.world).map_err(Halt::Fault),
        }
    }

    /// Makes the first move that is allowed, until none is. It heeds no violation.
    pub fn play(&mut self, allowed: impl Fn(&Move) -> bool) {
        while let Some(chosen) = self.moves().into_iter().find(&allowed) {
            self.make(chosen).unwrap();
        }
    }

    /// Makes moves until there are none. An error says how the job failed.
    pub fn run(&mut self, mut pick: impl FnMut(&mut TestJob, &[Move]) -> Move) -> Result<(), String> {
        for _ in 0..5000 {
            if let Some(violation) = &self.world.violation {
                return Err(violation.headline());
            }
            let moves = self.moves();
            if moves.is_empty() {
                return self.conclude();
            }
            let chosen = pick(self, &moves);
            self.make(chosen).map_err(|halt| match halt {
                Halt::Stop(stop) => stop.reason.to_string(),
                Halt::Fault(fault) => format!("{}: {fault}", fault.property),
            })?;
        }
        panic!("the job does not end");
    }

    fn conclude(&self) -> Result<(), String> {
        if !self.processes.iter().all(|process| process.engine.finished()) {
            return Err("deadlock".into());
        }
        self.world.monitors.conclude().map_err(|violation| violation.summary())?;
        assert!(self.processes.iter().all(|process| process.engine.queues() == Default::default()));
        assert!(!self.world.has_buffers(), "every buffer was given back");
        Ok(())
    }

    /// The log of a run that always takes the move with the lowest key, and then how it ended.
    pub fn story_by<K: Ord>(mut self, key: impl Fn(&Move) -> K) -> String {
        let ending = self.run(|_, moves| *moves.iter().min_by_key(|chosen| key(chosen)).unwrap());
        self.world.log.extend(ending.err());
        self.world.log.join("\n")
    }

    /// The log of a run in which programs go as far as they can before anything is delivered.
    pub fn story(self) -> String {
        self.story_by(|_| ())
    }

    /// Answers the first choices with these, and the rest with 0.
    pub fn choosing(mut self, answers: &[u32]) -> TestJob {
        let mut answers = std::collections::VecDeque::from(answers.to_vec());
        self.world.choose = Box::new(move |_, _| answers.pop_front().unwrap_or(0));
        self
    }
}

//! A simulated rank, and one method for each kind of step that it can take. The search and the simulator both use it.

use super::sink::{Machine, NodeSink};
use super::{Extent, World};
use rendez_model::monitor::{Monitor, NoticeSink};
use rendez_model::{Event, Program, Rank, Request, Stop, Violation};
use rendez_protocols::link::{Arrival, Remote};
use rendez_protocols::plugin::contain;
use rendez_protocols::profile::Distance;
use rendez_protocols::{Engine, Fault, Halt, Input, Process, Rights, Setup, Span};
use std::sync::Arc;

/// Takes a rank's events. In the simulator it is the monitor; the search only logs them, and runs the monitor later.
pub trait EventConsumer<W> {
    /// Takes an event, and tells the world of any violation.
    fn observe(&mut self, event: &Event<'_>, world: &mut W);

    /// The ordinal of the next send to `to`.
    fn next_ordinal(&self, to: Rank) -> u32;
}

impl<W: World + NoticeSink> EventConsumer<W> for Monitor {
    #[inline(always)]
    fn observe(&mut self, event: &Event<'_>, world: &mut W) {
        if let Err(violation) = Monitor::observe(self, event, world) {
            world.violated(violation);
        }
    }

    #[inline]
    fn next_ordinal(&self, to: Rank) -> u32 {
        Monitor::next_ordinal(self, to)
    }
}

/// One simulated rank.
pub struct Node<P: Program, J = Monitor> {
    /// Its program and engine. Ask the engine which steps are legal; take them through the node.
    pub process: Process<P, Extent>,
    /// Its monitor.
    pub monitor: J,
    pub(crate) machine: Machine,
}

impl<P: Program, J> Node<P, J> {
    /// A rank at its start.
    pub fn new(rank: Rank, program: P, monitor: J, setup: &Arc<Setup>) -> Self {
        let process = Process { program, engine: Engine::new(rank, Arc::clone(setup)) };
        Node { process, monitor, machine: Machine::new(rank, setup) }
    }

    /// Takes a step, and reports as a violation what a user's protocol does wrong in it.
    #[cold]
    #[inline(never)]
    fn contained<W: World, R>(
        &mut self,
        world: &mut W,
        step: impl FnOnce(&mut Self, &mut W) -> R,
    ) -> Option<R>
    where
        J: EventConsumer<W>,
    {
        self.machine.needs_containing = false;
        let result = contain(|| step(self, world));
        self.machine.needs_containing = true;
        result.map_err(|fault| self.split(world).1.report(Err(fault))).ok()
    }

    #[inline]
    fn split<'a, W>(&'a mut self, world: &'a mut W) -> (&'a mut Process<P, Extent>, NodeSink<'a, W, J>) {
        let sink = NodeSink {
            machine: &mut self.machine,
            consumer: &mut self.monitor,
            world,
            payload: Extent::default(),
        };
        (&mut self.process, sink)
    }

    /// Returns from the current call and makes the next. The error is a mistake in the program itself.
    #[inline]
    pub fn advance<W: World>(&mut self, world: &mut W) -> Result<(), Stop>
    where
        J: EventConsumer<W>,
    {
        if self.machine.needs_containing {
            return self.contained(world, |node, world| node.advance(world)).unwrap_or(Ok(()));
        }
        let (process, mut sink) = self.split(world);
        let (property, site, reason) = match process.advance(&mut sink) {
            Ok(()) => return Ok(()),
            Err(Halt::Fault(Fault { property, message })) => (property, self.machine.site, message.into()),
            Err(Halt::Stop(stop)) => match stop.kind.property() {
                Some(property) => (property, stop.site, stop.reason),
                None => return Err(stop),
            },
        };
        world.violated(Violation::stopped(self.machine.rank, property, Some(site), reason));
        Ok(())
    }

    /// Handles a packet with its payload, or a finished token.
    #[inline]
    pub fn handle<W: World>(&mut self, via: Distance, arrival: Arrival, payload: Extent, world: &mut W)
    where
        J: EventConsumer<W>,
    {
        if self.machine.needs_containing {
            return self
                .contained(world, |node, world| node.handle(via, arrival, payload, world))
                .unwrap_or(());
        }
        let (process, mut sink) = self.split(world);
        sink.payload = payload;
        if let Arrival::Finished { peer, token } = arrival {
            sink.memory(|memory| memory.repay(peer, token));
        }
        let result = process.engine.handle(via, arrival, &mut sink);
        sink.report(result);
    }

    /// Tries again the orders that a link refused.
    pub fn retry<W: World>(&mut self, world: &mut W)
    where
        J: EventConsumer<W>,
    {
        if self.machine.needs_containing {
            return self.contained(world, |node, world| node.retry(world)).unwrap_or(());
        }
        let (process, mut sink) = self.split(world);
        let result = process.engine.retry(&mut sink);
        sink.report(result);
    }

    /// Takes one of the engine's deferred steps.
    pub fn apply<W: World>(&mut self, input: Input, world: &mut W)
    where
        J: EventConsumer<W>,
    {
        if self.machine.needs_containing {
            return self.contained(world, |node, world| node.apply(input, world)).unwrap_or(());
        }
        let (process, mut sink) = self.split(world);
        let result = process.engine.apply(input, &mut sink);
        sink.report(result);
    }

    /// Ends a collective that is taken in one step, whose sources called with these values.
    pub fn end_collective<W: World>(&mut self, request: Request, sources: Vec<i64>, world: &mut W)
    where
        J: EventConsumer<W>,
    {
        let (process, mut sink) = self.split(world);
        process.engine.end_collective(request, sources, &mut sink);
    }

    /// A peer's get reads this rank's memory.
    pub fn serve_get<W: World>(&mut self, from: Remote, len: u64, world: &mut W) -> Extent
    where
        J: EventConsumer<W>,
    {
        let read = self
            .split(world)
            .1
            .memory(|memory| memory.reach(from, len, Rights::Read).and_then(|at| memory.read(at)));
        read.unwrap_or(Extent::garbage(len))
    }

    /// A peer's put writes this rank's memory.
    pub fn serve_put<W: World>(&mut self, into: Remote, bytes: Extent, world: &mut W)
    where
        J: EventConsumer<W>,
    {
        self.split(world).1.memory(|memory| {
            memory.reach(into, bytes.len, Rights::Write).and_then(|at| memory.write(at, bytes))
        });
    }

    /// The bytes of this rank's own get arrive.
    pub fn land<W: World>(&mut self, into: Span, bytes: Extent, world: &mut W)
    where
        J: EventConsumer<W>,
    {
        self.split(world).1.memory(|memory| memory.write(into, bytes));
    }
}

impl<P: Program> Node<P> {
    /// See [`rendez_model::prefetch`]. The node itself should have been fetched already. The program is left out.
    #[inline]
    pub fn prefetch(&self) {
        self.process.engine.prefetch();
        self.monitor.prefetch();
        self.machine.memory.prefetch();
    }
}

//! The operating system's scheduler, on hosts that have more processes than cores.
//!
//! Each core goes round a run queue of its own. A process keeps the core until its time slice is over, it yields, or it
//! sleeps. A core whose queue empties takes a waiting rank from the host's longest queue.
//!
//! A core's rotation is worked out only when one of its ranks *has work*: something to do that other ranks can notice.
//! Computing and fruitless polling are not such work, so they cost the simulator nothing however long they last.

use super::clock::LATEST;
use super::random::Stream;
use rendez_model::Rank;
use rendez_protocols::Setup;
use rendez_protocols::profile::DaemonCore;
use std::collections::VecDeque;
use std::ops::Range;

/// What a rank does with its core until it next has work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Demand {
    /// It runs whenever it may.
    Runs,
    /// It gives the core up now, and again so long after each time that it gets it.
    Yields { turn_ns: u64 },
    /// It leaves the run queue.
    Sleeps,
}

/// How a rank has spent the time since it last did work. For the rest of that time it was in a run queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Interval {
    pub ran_ns: u64,
    pub slept_ns: u64,
}

/// A rank or a daemon.
#[derive(Clone, Debug, Default)]
struct Process {
    core: usize,
    has_work: bool,
    /// How long it keeps the core each time, while it has no work.
    turn_ns: u64,
    asleep_since: Option<u64>,
    interval: Interval,
}

#[derive(Clone, Debug)]
struct Core {
    /// The runnable processes. The first has the core.
    queue: VecDeque<usize>,
    /// How many of them have work.
    with_work: usize,
    /// The first process runs from `start` to `until`, or to `slice_end` if it gets work. If there is none, the core
    /// is idle from `until`.
    start: u64,
    until: u64,
    slice_end: u64,
    /// The process that the core ran last, which it can run again with no switch.
    last: usize,
    /// The cores of its host.
    host: Range<usize>,
}

/// The cores of all hosts.
pub(super) struct Cores {
    /// The ranks in order, and then the daemons.
    processes: Vec<Process>,
    ranks: usize,
    cores: Vec<Core>,
    slice_ns: u64,
    switch_ns: u64,
    /// Ranks with work, each with the earliest time at which it can have its core. The caller must take these, and
    /// [claim](Cores::claim) the core for each at that time.
    pub alarms: Vec<(Rank, u64)>,
}

impl Cores {
    /// Spreads each host's ranks evenly over its cores, in a random order, from when they `start`. `None` if every
    /// process has a core to itself.
    pub fn new(setup: &Setup, start: impl Fn(Rank) -> u64, random: &mut Stream) -> Option<Cores> {
        let processors = setup.profile().processors;
        if processors.cores == 0 && processors.daemon == DaemonCore::None {
            return None;
        }
        let hosts = setup.ranks_by_host();
        if hosts.iter().all(|ranks| HostCores::of(setup, ranks.len()).has_enough_for(ranks.len())) {
            return None;
        }
        let (slice_ns, switch_ns, ranks) =
            (processors.slice_ns, processors.switch_ns, setup.ranks() as usize);
        let process = Process { turn_ns: slice_ns, ..Process::default() };
        let processes = vec![process.clone(); ranks];
        let mut all = Cores { processes, ranks, cores: Vec::new(), slice_ns, switch_ns, alarms: Vec::new() };
        for ranks in hosts {
            let mut members: Vec<usize> = ranks.iter().map(|rank| rank.index()).collect();
            for last in (1..members.len()).rev() {
                members.swap(last, random.below(last as u64 + 1) as usize);
            }
            let HostCores { count, has_daemon } = HostCores::of(setup, ranks.len());
            if has_daemon {
                members.push(all.processes.len());
                all.processes.push(process.clone());
            }
            let host = all.cores.len()..all.cores.len() + count.min(members.len());
            for (first, core) in host.clone().enumerate() {
                let queue: VecDeque<usize> = members[first..].iter().copied().step_by(host.len()).collect();
                queue.iter().for_each(|&member| all.processes[member].core = core);
                let (last, host) = (queue[0], host.clone());
                all.cores.push(Core { queue, with_work: 0, start: 0, until: 0, slice_end: 0, last, host });
                all.dispatch(core, start(ranks[0]));
            }
        }
        Some(all)
    }

    /// The rank has work at this time. If it has its core, it must do some and then [release](Cores::release) the core.
    /// Otherwise it will be among the alarms.
    pub fn claim(&mut self, rank: Rank, at: u64) -> Option<Interval> {
        if let Some(since) = self.processes[rank.index()].asleep_since.take() {
            self.processes[rank.index()].interval.slept_ns = at.saturating_sub(since);
            self.wake(rank.index(), at);
        }
        let number = self.processes[rank.index()].core;
        self.advance(number, at);
        let (process, core) = (&mut self.processes[rank.index()], &mut self.cores[number]);
        let is_first = core.queue[0] == rank.index();
        if is_first {
            core.until = core.until.max(core.slice_end);
        }
        let runs = is_first && core.start <= at;
        core.with_work = core.with_work + usize::from(!runs) - usize::from(process.has_work);
        process.has_work = !runs;
        if !runs {
            self.set_alarm(number, at);
            return None;
        }
        process.interval.ran_ns += at - core.start;
        Some(std::mem::take(&mut process.interval))
    }

    /// The rank that claimed its core at `claimed` has worked until `now`, even if its time slice ended before that.
    pub fn release(&mut self, rank: Rank, claimed: u64, now: u64, demand: Demand) {
        let process = &mut self.processes[rank.index()];
        let (number, core) = (process.core, &mut self.cores[process.core]);
        (core.start, core.until, process.turn_ns) = (now, core.until.max(now), self.slice_ns);
        match demand {
            Demand::Runs => {}
            Demand::Yields { turn_ns } => {
                (core.until, core.slice_end) = (now, now);
                process.turn_ns = turn_ns.clamp(1, self.slice_ns);
            }
            Demand::Sleeps => {
                (core.until, process.asleep_since) = (now, Some(now));
                core.queue.pop_front();
                if core.queue.is_empty() {
                    self.steal(number, claimed);
                }
                self.dispatch(number, now);
            }
        }
        self.set_alarm(number, now);
    }

    /// How long a process keeps the core that it is given, as far as is known.
    fn turn_ns(&self, process: usize) -> u64 {
        let Process { has_work, turn_ns, .. } = self.processes[process];
        if has_work { self.slice_ns } else { turn_ns }
    }

    /// Gives a core that is free at this time to the first process in its queue, if there is one.
    fn dispatch(&mut self, number: usize, at: u64) {
        let Some(&first) = self.cores[number].queue.front() else { return };
        let (turn_ns, core) = (self.turn_ns(first), &mut self.cores[number]);
        let switch_ns = if std::mem::replace(&mut core.last, first) == first { 0 } else { self.switch_ns };
        core.start = (at + switch_ns).min(LATEST);
        (core.until, core.slice_end) = (core.start + turn_ns, core.start + self.slice_ns);
    }

    /// Rotates a core's queue up to this time.
    fn advance(&mut self, number: usize, at: u64) {
        let mut turns = 0;
        while let Core { ref mut queue, start, mut until, with_work, .. } = self.cores[number]
            && let Some(&first) = queue.front().filter(|_| until <= at)
        {
            self.processes[first].interval.ran_ns += until - start;
            queue.rotate_left(1);
            turns += 1;
            if turns == queue.len() && with_work == 0 {
                until += self.skip_rounds(number, at - until);
            }
            self.dispatch(number, until);
        }
    }

    /// Takes as many whole rounds of a queue with no work as fit in so long, and returns their time.
    fn skip_rounds(&mut self, number: usize, ns: u64) -> u64 {
        let queue = &self.cores[number].queue;
        let switch_ns = if queue.len() > 1 { self.switch_ns } else { 0 };
        let round_ns: u64 = queue.iter().map(|&process| switch_ns + self.processes[process].turn_ns).sum();
        let rounds = ns / round_ns;
        for &process in queue {
            self.processes[process].interval.ran_ns += rounds * self.processes[process].turn_ns;
        }
        rounds * round_ns
    }

    /// Sets an alarm, at `now` or later, for the first rank in a core's queue that has work.
    fn set_alarm(&mut self, number: usize, now: u64) {
        let core = &self.cores[number];
        let mut start = core.start;
        for (place, &process) in core.queue.iter().enumerate().take_while(|_| core.with_work > 0) {
            if self.processes[process].has_work {
                return self.alarms.push((Rank(process as u32), start.clamp(now, LATEST)));
            }
            start = if place == 0 { core.until } else { start + self.turn_ns(process) } + self.switch_ns;
        }
    }

    /// Puts a rank that has slept at the back of its core's queue, or on an idle core if its own is busy.
    fn wake(&mut self, rank: usize, at: u64) {
        let own = self.processes[rank].core;
        let mut candidates = std::iter::once(own).chain(self.cores[own].host.clone());
        let number = candidates.find(|&core| self.cores[core].queue.is_empty()).unwrap_or(own);
        self.advance(number, at);
        self.enqueue(rank, number);
        if self.cores[number].queue.len() == 1 {
            self.dispatch(number, at.max(self.cores[number].until));
        }
    }

    /// Moves a rank that is waiting for another core to an idle one.
    fn steal(&mut self, idle: usize, at: u64) {
        let host = self.cores[idle].host.clone();
        let busiest = host.max_by_key(|&core| self.cores[core].queue.len()).expect("a host has a core");
        self.advance(busiest, at);
        let core = &mut self.cores[busiest];
        let place = core.queue.iter().rposition(|&process| process < self.ranks).filter(|&place| place > 0);
        let Some(rank) = place.and_then(|place| core.queue.remove(place)) else { return };
        core.with_work -= usize::from(self.processes[rank].has_work);
        self.enqueue(rank, idle);
        self.set_alarm(busiest, at);
    }

    fn enqueue(&mut self, rank: usize, number: usize) {
        self.processes[rank].core = number;
        self.cores[number].with_work += usize::from(self.processes[rank].has_work);
        self.cores[number].queue.push_back(rank);
    }
}

/// The cores on which one host's ranks run.
pub(super) struct HostCores {
    pub count: usize,
    /// Whether the daemon runs on them too.
    has_daemon: bool,
}

impl HostCores {
    /// Those of a host with so many ranks. A daemon never keeps a host's only core to itself.
    pub fn of(setup: &Setup, ranks: usize) -> HostCores {
        let processors = setup.profile().processors;
        let count = if processors.cores == 0 { ranks } else { processors.cores as usize };
        match processors.daemon {
            DaemonCore::Own if count > 1 => HostCores { count: count - 1, has_daemon: false },
            daemon => HostCores { count, has_daemon: daemon != DaemonCore::None },
        }
    }

    fn has_enough_for(&self, ranks: usize) -> bool {
        ranks + usize::from(self.has_daemon) <= self.count
    }
}

//! Every behaviour that the MPI standard allows a program, by brute force.
//!
//! It is written from MPI-4.1's chapter on point-to-point communication, and uses none of Rendez's code.
//! There is no network and no protocol: a started send and a posted receive simply match.

use crate::programs::{Filter, Message, Mode, Program, Statement, Transfer};
use std::collections::{BTreeMap, BTreeSet, HashSet};

/// The request of a blocking call.
const OWN: usize = usize::MAX;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Behaviours {
    /// The clean ways to finish: for each rank, the sources that its receives matched, in posting order.
    pub outcomes: BTreeSet<Vec<Vec<usize>>>,
    pub can_deadlock: bool,
    pub can_leak: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Request {
    Pending,
    /// A standard send, which the library may buffer, though nothing obliges it to.
    Bufferable,
    Complete,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Process {
    at: usize,
    /// Whether the current statement has made its first call.
    begun: bool,
    requests: BTreeMap<usize, Request>,
    /// Unmatched sends in the order started, each with its request until that is freed.
    sends: Vec<(Message, Option<usize>)>,
    /// Unmatched receives in the order posted, each with its request and its place in `sources`.
    receives: Vec<(Filter, usize, usize)>,
    sources: Vec<Option<usize>>,
    barriers: usize,
}

type World = Vec<Process>;

pub fn enumerate(program: &Program) -> Behaviours {
    let mut found = Behaviours::default();
    let mut stack = vec![vec![Process::default(); program.0.len()]];
    let mut seen = HashSet::new();
    while let Some(world) = stack.pop() {
        if !seen.insert(world.clone()) {
            continue;
        }
        let mut next = Successors { world: &world, worlds: &mut stack, live: false };
        for (rank, statements) in program.0.iter().enumerate() {
            next.matches(rank);
            if let Some(statement) = statements.get(world[rank].at) {
                next.statement(rank, statement);
            }
        }
        if world.iter().zip(&program.0).any(|(process, statements)| process.at < statements.len()) {
            found.can_deadlock |= !next.live;
        } else if world.iter().any(|process| !process.sends.is_empty()) {
            found.can_leak = true;
        } else {
            found
                .outcomes
                .insert(world.iter().map(|p| p.sources.iter().flatten().copied().collect()).collect());
        }
    }
    found
}

fn fits(filter: &Filter, from: usize, message: &Message) -> bool {
    filter.comm == message.comm
        && filter.from.is_none_or(|wanted| wanted == from)
        && filter.tag.is_none_or(|wanted| wanted == message.tag)
}

impl Process {
    fn start(&mut self, request: usize, transfer: Transfer) {
        let state = match transfer {
            Transfer::Send(message) => {
                self.sends.push((message, Some(request)));
                match message.mode {
                    Mode::Standard => Request::Bufferable,
                    Mode::Synchronous => Request::Pending,
                    Mode::Buffered => Request::Complete,
                }
            }
            Transfer::Recv(filter) => {
                self.receives.push((filter, request, self.sources.len()));
                self.sources.push(None);
                Request::Pending
            }
        };
        self.requests.insert(request, state);
    }

    fn free(&mut self, request: usize) {
        self.requests.remove(&request);
        self.sends.iter_mut().for_each(|(_, owner)| _ = owner.take_if(|owner| *owner == request));
    }

    /// Starts a blocking transfer, on which the current statement then waits.
    fn block(&mut self, transfer: Transfer) {
        self.start(OWN, transfer);
        self.begun = true;
    }

    /// Ends the current statement.
    fn proceed(&mut self, rank: usize, mark: bool) {
        self.sources.extend(mark.then_some(Some(rank)));
        (self.at, self.begun) = (self.at + 1, false);
    }

    /// Takes a send out of matching, and completes it.
    fn give(&mut self, send: usize) {
        if let (_, Some(request)) = self.sends.remove(send) {
            self.requests.insert(request, Request::Complete);
        }
    }
}

struct Successors<'a> {
    world: &'a World,
    worlds: &'a mut Vec<World>,
    /// Whether the standard obliges some step to happen.
    live: bool,
}

impl Successors<'_> {
    fn step(&mut self, obliged: bool, change: impl FnOnce(&mut World)) {
        let mut world = self.world.clone();
        change(&mut world);
        self.worlds.push(world);
        self.live |= obliged;
    }

    /// The sends, as (sender, position), that may satisfy a receive which stands behind `ahead` others.
    fn candidates(&self, rank: usize, filter: &Filter, ahead: usize) -> Vec<(usize, usize)> {
        let first_from = |(from, sender): (usize, &Process)| {
            // A receive cannot take a sender's second matching message while its first is pending.
            let send = sender.sends.iter().position(|(m, _)| m.to == rank && fits(filter, from, m))?;
            // Nor can it take a message that also matches a receive which was posted before it.
            let earlier = &self.world[rank].receives[..ahead];
            earlier
                .iter()
                .all(|(other, ..)| !fits(other, from, &sender.sends[send].0))
                .then_some((from, send))
        };
        self.world.iter().enumerate().filter_map(first_from).collect()
    }

    /// A probe sees what a receive posted now could take.
    fn visible(&self, rank: usize, filter: &Filter) -> Vec<(usize, usize)> {
        self.candidates(rank, filter, self.world[rank].receives.len())
    }

    fn matches(&mut self, rank: usize) {
        for (position, &(filter, request, place)) in self.world[rank].receives.iter().enumerate() {
            for (from, send) in self.candidates(rank, &filter, position) {
                self.step(true, |world| {
                    world[from].give(send);
                    world[rank].receives.remove(position);
                    world[rank].requests.insert(request, Request::Complete);
                    world[rank].sources[place] = Some(from);
                });
            }
        }
    }

    /// The current statement returns these requests, if they can all be complete. A null request is.
    fn finish(&mut self, rank: usize, requests: &[usize], mark: bool) {
        let states = || requests.iter().filter_map(|request| self.world[rank].requests.get(request));
        if states().all(|&state| state != Request::Pending) {
            self.step(states().all(|&state| state == Request::Complete), |world| {
                requests.iter().for_each(|&request| world[rank].free(request));
                world[rank].proceed(rank, mark);
            });
        }
    }

    fn statement(&mut self, rank: usize, statement: &Statement) {
        let process = &self.world[rank];
        let active = |request: &usize| process.requests.contains_key(request);
        match *statement {
            Statement::Barrier if !process.begun => self.step(true, |world| {
                world[rank].barriers += 1;
                world[rank].begun = true;
            }),
            Statement::Barrier if self.world.iter().any(|other| other.barriers < process.barriers) => {}
            _ if process.begun => self.finish(rank, &[OWN], false),
            Statement::Barrier => unreachable!("a barrier has begun or has not"),
            Statement::Block(transfer) => self.step(true, |world| world[rank].block(transfer)),
            Statement::Start(request, transfer) => self.step(true, |world| {
                world[rank].start(request, transfer);
                world[rank].proceed(rank, false);
            }),
            Statement::Wait(request) | Statement::Poll(request) => self.finish(rank, &[request], false),
            Statement::Test(request) => {
                self.finish(rank, &[request], true);
                if active(&request) {
                    self.finish(rank, &[], false);
                }
            }
            Statement::WaitAny(pair) | Statement::WaitSome(pair) => {
                let any = matches!(statement, Statement::WaitAny(_));
                for request in pair.into_iter().filter(active) {
                    self.finish(rank, &[request], any && request == pair[1]);
                }
                match pair.iter().filter(|request| active(request)).count() {
                    0 => self.finish(rank, &[], false),
                    2 if !any => self.finish(rank, &pair, true),
                    _ => {}
                }
            }
            Statement::Cancel(request, transfer) => self.cancel(rank, request, transfer),
            Statement::Probe(filter) => {
                for (from, send) in self.visible(rank, &filter) {
                    let found =
                        Filter { from: Some(from), tag: Some(self.world[from].sends[send].0.tag), ..filter };
                    self.step(true, |world| world[rank].block(Transfer::Recv(found)));
                }
            }
            Statement::MatchedProbe(filter) => {
                for (from, send) in self.visible(rank, &filter) {
                    self.step(true, |world| {
                        world[from].give(send);
                        world[rank].sources.push(Some(from));
                        world[rank].proceed(rank, false);
                    });
                }
            }
            Statement::Peek(filter) => {
                self.finish(rank, &[], false);
                if !self.visible(rank, &filter).is_empty() {
                    self.finish(rank, &[], true);
                }
            }
        }
    }

    /// Either the cancel succeeds or the communication does. Libraries may ignore the cancel of a send.
    fn cancel(&mut self, rank: usize, request: usize, transfer: Transfer) {
        let matched = self.world[rank].requests[&request] == Request::Complete;
        if !matched {
            self.step(true, |world| {
                let process = &mut world[rank];
                process.sends.retain(|&(_, owner)| owner != Some(request));
                process.receives.retain(|&(_, owner, _)| owner != request);
                process.free(request);
                process.sources.push(Some(rank));
                process.block(transfer);
            });
        }
        if matched || matches!(transfer, Transfer::Send(_)) {
            self.step(true, |world| {
                let process = &mut world[rank];
                process.requests.insert(OWN, process.requests[&request]);
                process.requests.remove(&request);
                for (_, owner) in process.sends.iter_mut().filter(|(_, owner)| *owner == Some(request)) {
                    *owner = Some(OWN);
                }
                process.begun = true;
            });
        }
    }
}

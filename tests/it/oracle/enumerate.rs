//! Every behaviour that the MPI standard allows a program, by brute force.
//!
//! It is written from MPI-4.1's chapters on point-to-point and collective communication, and uses none of Rendez's code.
//! There is no network and no protocol: a started send and a posted receive simply match.

use crate::programs::{Collective, Comm, Filter, Message, Mode, Program, Quorum, Statement, Transfer};
use std::collections::{BTreeMap, BTreeSet, HashSet};

/// The request of a blocking call.
const OWN: usize = usize::MAX;
/// The second request of a `sendrecv`.
const OWN_RECEIVE: usize = OWN - 1;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Behaviours {
    /// The clean ways to finish: for each rank, the sources that its receives matched, in posting order.
    pub outcomes: BTreeSet<Vec<Vec<usize>>>,
    pub can_deadlock: bool,
    pub can_leak: bool,
    /// Whether a ready send can start before its receive is posted.
    pub can_misuse: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Request {
    Pending,
    /// The library may complete it, as by buffering a standard send, though nothing obliges it to.
    Optional,
    Complete,
    /// The other members decide which of the above it is.
    Joined {
        comm: Comm,
        /// Its position among the communicator's collectives, from 1.
        number: usize,
        collective: Collective,
    },
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Process {
    at: usize,
    /// Whether the current statement has made its first call.
    begun: bool,
    requests: BTreeMap<usize, Request>,
    /// Sends that no receive has taken, in the order started.
    sends: Vec<Unmatched>,
    /// Unmatched receives in the order posted, each with its request and its place in `sources`.
    receives: Vec<(Filter, usize, usize)>,
    sources: Vec<Option<usize>>,
    /// How many collectives it has joined on each communicator.
    collectives: BTreeMap<Comm, usize>,
    misused: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Unmatched {
    message: Message,
    /// Its request, until that is freed.
    request: Option<usize>,
    /// The number under which a matched probe has set it aside.
    claim: Option<usize>,
}

type World = Vec<Process>;

/// `None` if there are more than so many states.
pub fn enumerate(program: &Program, states_max: usize) -> Option<Behaviours> {
    let mut found = Behaviours::default();
    let mut stack = vec![vec![Process::default(); program.0.len()]];
    let mut seen = HashSet::new();
    while let Some(world) = stack.pop() {
        if !seen.insert(world.clone()) {
            continue;
        }
        if seen.len() > states_max {
            return None;
        }
        if world.iter().any(|process| process.misused) {
            found.can_misuse = true;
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
    Some(found)
}

fn fits(filter: &Filter, from: usize, message: &Message) -> bool {
    filter.comm == message.comm
        && filter.from.is_none_or(|wanted| wanted == from)
        && filter.tag.is_none_or(|wanted| wanted == message.tag)
}

fn start(world: &mut World, rank: usize, request: usize, transfer: Transfer) {
    if let Transfer::Send(message @ Message { mode: Mode::Ready, to, .. }) = transfer {
        world[rank].misused |= !world[to].receives.iter().any(|(filter, ..)| fits(filter, rank, &message));
    }
    let process = &mut world[rank];
    let state = match transfer {
        Transfer::Send(message) => {
            process.sends.push(Unmatched { message, request: Some(request), claim: None });
            match message.mode {
                Mode::Standard | Mode::Ready => Request::Optional,
                Mode::Synchronous => Request::Pending,
                Mode::Buffered => Request::Complete,
            }
        }
        Transfer::Recv(filter) => {
            process.receives.push((filter, request, process.sources.len()));
            process.sources.push(None);
            Request::Pending
        }
        Transfer::Join(collective, comm) => {
            let joined = process.collectives.entry(comm).or_default();
            *joined += 1;
            Request::Joined { comm, number: *joined, collective }
        }
    };
    process.requests.insert(request, state);
}

/// The members that must have joined a collective before this rank can leave it: those whose data it needs.
fn needed(collective: Collective, members: &[usize], rank: usize) -> Vec<usize> {
    use Collective::*;
    match collective {
        Bcast { root } | Scatter { root } => vec![root],
        Reduce { root } | Gather { root } if root != rank => Vec::new(),
        Scan | Exscan => members.iter().copied().take_while(|&member| member != rank).collect(),
        Barrier
        | Reduce { .. }
        | Gather { .. }
        | Allreduce
        | Allgather
        | Alltoall
        | ReduceScatter
        | Split { .. } => members.into(),
    }
}

/// Starts a blocking transfer, on which the current statement then waits.
fn block(world: &mut World, rank: usize, transfer: Transfer) {
    start(world, rank, OWN, transfer);
    world[rank].begun = true;
}

impl Process {
    fn free(&mut self, request: usize) {
        self.requests.remove(&request);
        self.sends.iter_mut().for_each(|send| _ = send.request.take_if(|owner| *owner == request));
    }

    /// Ends the current statement.
    fn proceed(&mut self, rank: usize, marks: usize) {
        self.sources.extend(vec![Some(rank); marks]);
        (self.at, self.begun) = (self.at + 1, false);
    }

    /// Gives a send to a receive, which completes it.
    fn give(&mut self, send: usize) {
        if let Some(request) = self.sends.remove(send).request {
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
            let send = sender.sends.iter().position(|Unmatched { message, claim, .. }| {
                message.to == rank && claim.is_none() && fits(filter, from, message)
            })?;
            // Nor can it take a message that also matches a receive which was posted before it.
            let earlier = &self.world[rank].receives[..ahead];
            earlier
                .iter()
                .all(|(other, ..)| !fits(other, from, &sender.sends[send].message))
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

    /// A request's state, or `None` if it is null. A collective must end once all have joined it; a rank may
    /// leave it as soon as those that it needs have.
    fn state(&self, rank: usize, request: usize) -> Option<Request> {
        let state = *self.world[rank].requests.get(&request)?;
        let Request::Joined { comm, number, collective } = state else { return Some(state) };
        let members = comm.members(self.world.len());
        let has_joined = |&member: &usize| self.world[member].collectives.get(&comm) >= Some(&number);
        Some(if members.iter().all(has_joined) {
            Request::Complete
        } else if needed(collective, &members, rank).iter().all(has_joined) {
            Request::Optional
        } else {
            Request::Pending
        })
    }

    /// The current statement returns these requests, if they can all be complete. A null request is.
    fn finish(&mut self, rank: usize, requests: &[usize], marks: usize) {
        let states: Vec<_> = requests.iter().filter_map(|&request| self.state(rank, request)).collect();
        if !states.contains(&Request::Pending) {
            self.step(!states.contains(&Request::Optional), |world| {
                requests.iter().for_each(|&request| world[rank].free(request));
                world[rank].proceed(rank, marks);
            });
        }
    }

    fn statement(&mut self, rank: usize, statement: &Statement) {
        match *statement {
            _ if self.world[rank].begun => self.finish(rank, &[OWN, OWN_RECEIVE], 0),
            Statement::Block(transfer) => self.step(true, |world| block(world, rank, transfer)),
            Statement::Start(request, transfer) => self.step(true, |world| {
                start(world, rank, request, transfer);
                world[rank].proceed(rank, 0);
            }),
            Statement::SendRecv(message, filter) => self.step(true, |world| {
                start(world, rank, OWN_RECEIVE, Transfer::Recv(filter));
                block(world, rank, Transfer::Send(message));
            }),
            Statement::Wait(request) | Statement::Poll(request) => self.finish(rank, &[request], 0),
            Statement::Test(request) => self.several(rank, &[request], Quorum::All, false),
            Statement::Several { pair, quorum, blocking } => self.several(rank, &pair, quorum, blocking),
            Statement::Cancel(request, transfer) => self.cancel(rank, request, transfer),
            Statement::Probe { filter, .. } => {
                for (from, send) in self.visible(rank, &filter) {
                    let tag = Some(self.world[from].sends[send].message.tag);
                    let found = Filter { from: Some(from), tag, ..filter };
                    self.step(true, |world| block(world, rank, Transfer::Recv(found)));
                }
            }
            Statement::Claim { number, filter, .. } => {
                for (from, send) in self.visible(rank, &filter) {
                    self.step(true, |world| {
                        world[from].sends[send].claim = Some(number);
                        world[rank].proceed(rank, 0);
                    });
                }
            }
            Statement::Collect(number) => self.step(true, |world| {
                let claimed = |send: &Unmatched| send.message.to == rank && send.claim == Some(number);
                let held = |from: usize| Some((from, world[from].sends.iter().position(claimed)?));
                let (from, send) = (0..world.len()).find_map(held).expect("a probe has set it aside");
                world[from].give(send);
                world[rank].sources.push(Some(from));
                world[rank].proceed(rank, 0);
            }),
            // It may return while its messages are unmatched, if the library has other memory for them.
            Statement::Detach => {
                let is_attached = |send: &Unmatched| send.message.mode == Mode::Buffered;
                self.step(!self.world[rank].sends.iter().any(is_attached), |world| {
                    let attached = world[rank].sends.iter_mut().filter(|send| is_attached(send));
                    attached.for_each(|send| send.message.mode = Mode::Standard);
                    world[rank].proceed(rank, 0);
                });
            }
            Statement::Peek(filter) => {
                self.finish(rank, &[], 0);
                if !self.visible(rank, &filter).is_empty() {
                    self.finish(rank, &[], 1);
                }
            }
        }
    }

    /// A test may find nothing whenever a request is active, since nothing says how soon it completes.
    fn several(&mut self, rank: usize, requests: &[usize], quorum: Quorum, blocking: bool) {
        let listed = requests.iter().copied().enumerate();
        let active: Vec<_> = listed.filter(|&(_, request)| self.state(rank, request).is_some()).collect();
        if quorum == Quorum::All {
            self.finish(rank, requests, usize::from(!blocking));
        } else {
            for &(index, request) in &active {
                self.finish(rank, &[request], if quorum == Quorum::Any { index + 1 } else { 1 });
            }
        }
        if quorum == Quorum::Some && active.len() == 2 {
            self.finish(rank, requests, 2);
        }
        let may_return_none = if active.is_empty() { quorum != Quorum::All } else { !blocking };
        if may_return_none {
            self.finish(rank, &[], 0);
        }
    }

    /// Either the cancel succeeds or the communication does. Libraries may ignore the cancel of a send.
    fn cancel(&mut self, rank: usize, request: usize, transfer: Transfer) {
        let process = &self.world[rank];
        let claimed = process.sends.iter().any(|send| send.request == Some(request) && send.claim.is_some());
        let matched = claimed || process.requests[&request] == Request::Complete;
        if !matched {
            self.step(true, |world| {
                let process = &mut world[rank];
                process.sends.retain(|send| send.request != Some(request));
                process.receives.retain(|&(_, owner, _)| owner != request);
                process.free(request);
                process.sources.push(Some(rank));
                block(world, rank, transfer);
            });
        }
        if matched || matches!(transfer, Transfer::Send(_)) {
            self.step(true, |world| {
                let process = &mut world[rank];
                process.requests.insert(OWN, process.requests[&request]);
                process.requests.remove(&request);
                for send in process.sends.iter_mut().filter(|send| send.request == Some(request)) {
                    send.request = Some(OWN);
                }
                process.begun = true;
            });
        }
    }
}

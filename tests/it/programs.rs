//! Small random MPI programs, as data and as scenarios.
//!
//! A program is drawn as a list of messages, each of which adds a send to one rank and a receive to
//! another. In that order alone it could always finish; wildcards, late receives and lost ones then give it
//! several outcomes, deadlocks and leaks.
//!
//! An outcome lists only sources, so a program shows what a test, a probe, a `waitany` or a cancel returned
//! by *marks*: messages to itself on a communicator of their own.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestError, TestRunner};
use std::fmt::{self, Debug, Display};

/// Which calls a program may make.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// Standard and synchronous sends, receives, waits and barriers.
    Basic,
    /// Also buffered sends, probes, tests, `waitany`, `waitsome`, cancels, communicators and sends to oneself.
    Full,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    Standard,
    Synchronous,
    Buffered,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Message {
    pub to: usize,
    pub tag: u8,
    pub comm: u8,
    pub mode: Mode,
    /// An expression over the parameter `limit`, which should be the largest eager payload.
    pub size: &'static str,
    pub value: usize,
}

/// `None` is a wildcard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Filter {
    pub from: Option<usize>,
    pub tag: Option<u8>,
    pub comm: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Transfer {
    Send(Message),
    Recv(Filter),
}

/// Requests are numbered within their rank, and each number is started once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Statement {
    Block(Transfer),
    Start(usize, Transfer),
    Wait(usize),
    /// Tests until it is complete.
    Poll(usize),
    /// One mark if it is complete.
    Test(usize),
    /// One mark if the second of the two is returned.
    WaitAny([usize; 2]),
    /// One mark if both are returned.
    WaitSome([usize; 2]),
    /// Cancels and waits. If that succeeds: one mark, and the transfer again, blocking.
    Cancel(usize, Transfer),
    /// Probes, then receives from the source and with the tag that it found.
    Probe(Filter),
    /// A matched probe, then its receive.
    MatchedProbe(Filter),
    /// One mark if `iprobe` finds a message.
    Peek(Filter),
    Barrier,
}

/// Each rank's statements. It is displayed as a scenario's TOML.
#[derive(Clone, PartialEq, Eq)]
pub struct Program(pub Vec<Vec<Statement>>);

/// Runs a test on seeded random programs, and panics with the smallest that fails. The environment variable
/// `RENDEZ_PROGRAMS` replaces `count`, for a longer search.
pub fn for_programs(count: u32, dialect: Dialect, test: impl Fn(&Program) -> Result<(), TestCaseError>) {
    let cases =
        std::env::var("RENDEZ_PROGRAMS").map_or(count, |count| count.parse().expect("it is a number"));
    let config =
        Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() };
    match TestRunner::new(config).run(&programs(dialect), |program| test(&program)) {
        Ok(()) => {}
        Err(TestError::Fail(reason, program)) => panic!("{reason}\n{program}"),
        Err(TestError::Abort(reason)) => panic!("{reason}"),
    }
}

/// Programs of two to four ranks and up to five messages.
pub fn programs(dialect: Dialect) -> impl Strategy<Value = Program> {
    let habits = prop::array::uniform4(select(&[Habit::Wild, Habit::Wild, Habit::Mixed][..]));
    let plans = prop::collection::vec(plan(dialect), 1..=5);
    (select(&[2, 3, 3, 3, 4][..]), habits, plans).prop_map(move |(ranks, habits, plans)| {
        let mut scripts = vec![Script::default(); ranks];
        for (number, plan) in plans.iter().enumerate() {
            plan.add(number, &habits, dialect, &mut scripts);
        }
        Program(scripts.into_iter().map(Script::finish).collect())
    })
}

/// A rank whose receives are all wildcards can take its messages in any order, and so hangs less often.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Habit {
    Wild,
    Mixed,
}

/// How one end of a message is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Style {
    Block,
    Wait,
    Poll,
    Test,
    WaitAny,
    WaitSome,
    Cancel,
    Probe,
    MatchedProbe,
    Peek,
}

#[derive(Clone, Copy, Debug)]
struct End {
    style: Style,
    /// How many of the rank's earlier statements it moves ahead of.
    early: usize,
    /// How many later transfers start before it is completed.
    late: usize,
}

#[derive(Clone, Debug)]
struct Plan {
    message: Message,
    /// The sender, counted on from the receiver.
    distance: usize,
    any_source: bool,
    any_tag: bool,
    send: End,
    recv: End,
    lost: bool,
    barrier: bool,
}

fn end(styles: &'static [Style], early: &'static [usize]) -> impl Strategy<Value = End> {
    (select(styles), select(early), 0..4usize).prop_map(|(style, early, late)| End { style, early, late })
}

fn plan(dialect: Dialect) -> impl Strategy<Value = Plan> {
    use {Mode::*, Style::*};
    let (modes, comms, sends, recvs): (&[_], &[_], &[_], &[_]) = match dialect {
        Dialect::Basic => (&[Standard, Standard, Synchronous], &[0], &[Block, Wait], &[Block, Wait]),
        Dialect::Full => (
            &[Standard, Standard, Synchronous, Buffered],
            &[0, 0, 0, 1],
            &[Block, Block, Wait, Wait, Poll, Test, WaitAny, WaitSome, Cancel],
            &[Block, Wait, Poll, Test, WaitAny, WaitSome, Cancel, Probe, MatchedProbe, Peek],
        ),
    };
    let sizes = &["8", "8", "0", "limit", "limit + 1", "limit + 40000"][..];
    let message = (select(&[0, 0, 0, 0, 1, 2][..]), 0..2u8, select(comms), select(modes), select(sizes))
        .prop_map(|(to, tag, comm, mode, size)| Message { to, tag, comm, mode, size, value: 0 });
    let odds = |odds| prop::bool::weighted(odds);
    let ends = (end(sends, &[0, 0, 0, 0, 0, 1]), end(recvs, &[0, 0, 0, 1, 3]));
    (message, 0..12usize, odds(0.6), odds(0.4), ends, odds(0.02), odds(0.08)).prop_map(
        |(message, distance, any_source, any_tag, (send, recv), lost, barrier)| Plan {
            message,
            distance,
            any_source,
            any_tag,
            send,
            recv,
            lost,
            barrier,
        },
    )
}

impl Plan {
    fn add(&self, number: usize, habits: &[Habit], dialect: Dialect, scripts: &mut [Script]) {
        let ranks = scripts.len();
        let to = self.message.to % ranks;
        let to_self = dialect == Dialect::Full && self.distance == 11;
        let from = if to_self { to } else { (to + 1 + self.distance % (ranks - 1)) % ranks };
        let message =
            Message { to, value: if self.message.size == "0" { 0 } else { number + 1 }, ..self.message };
        let wild = habits[to] == Habit::Wild;
        let filter = Filter {
            from: (!wild && !self.any_source).then_some(from),
            tag: (!wild && !self.any_tag).then_some(message.tag),
            comm: message.comm,
        };
        scripts[from].add(Transfer::Send(message), self.send);
        if !self.lost {
            scripts[to].add(Transfer::Recv(filter), self.recv);
        }
        if self.barrier {
            scripts.iter_mut().for_each(|script| script.statements.push(Statement::Barrier));
        }
    }
}

/// One rank's statements, while they are written.
#[derive(Clone, Default)]
struct Script {
    statements: Vec<Statement>,
    requests: usize,
    pending: Vec<(usize, Transfer, End)>,
}

impl Script {
    fn add(&mut self, transfer: Transfer, end: End) {
        let place = self.statements.len().saturating_sub(end.early);
        let statement = match (end.style, transfer) {
            (Style::Block, _) => Statement::Block(transfer),
            (Style::Probe, Transfer::Recv(filter)) => Statement::Probe(filter),
            (Style::MatchedProbe, Transfer::Recv(filter)) => Statement::MatchedProbe(filter),
            (Style::Peek, Transfer::Recv(filter)) => {
                self.statements.push(Statement::Peek(filter));
                Statement::Block(transfer)
            }
            _ => {
                self.pending.push((self.requests, transfer, end));
                self.requests += 1;
                Statement::Start(self.requests - 1, transfer)
            }
        };
        self.statements
            .insert(if end.style == Style::Peek { self.statements.len() } else { place }, statement);
        while let Some(due) = self.pending.iter().position(|(_, _, end)| end.late == 0) {
            self.complete(due);
        }
        self.pending.iter_mut().for_each(|(_, _, end)| end.late -= 1);
    }

    fn complete(&mut self, position: usize) {
        let (request, transfer, end) = self.pending.remove(position);
        let pair = self.pending.first().map(|&(other, ..)| [request, other]);
        // The engine completes a buffered send within its call, so it never lets one be cancelled.
        let buffered = matches!(transfer, Transfer::Send(Message { mode: Mode::Buffered, .. }));
        let active = !self.statements.iter().any(|statement| {
            matches!(statement, Statement::WaitAny(pair) | Statement::WaitSome(pair) if pair.contains(&request))
        });
        self.statements.extend(match (end.style, pair) {
            (Style::Poll, _) => vec![Statement::Poll(request)],
            (Style::Cancel, _) if active && !buffered => vec![Statement::Cancel(request, transfer)],
            (Style::Test, _) => vec![Statement::Test(request), Statement::Wait(request)],
            (Style::WaitAny, Some(pair)) => vec![Statement::WaitAny(pair), Statement::Wait(request)],
            (Style::WaitSome, Some(pair)) => vec![Statement::WaitSome(pair), Statement::Wait(request)],
            _ => vec![Statement::Wait(request)],
        });
    }

    fn finish(mut self) -> Vec<Statement> {
        while !self.pending.is_empty() {
            self.complete(0);
        }
        self.statements
    }
}

impl Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let or_any = |number: Option<usize>| number.map_or("any".into(), |number| number.to_string());
        write!(f, "from={}, tag={}, comm={}", or_any(self.from), or_any(self.tag.map(usize::from)), self.comm)
    }
}

impl Display for Transfer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Transfer::Recv(filter) => write!(f, "recv({filter})"),
            Transfer::Send(Message { to, tag, comm, mode, size, value }) => {
                let call = ["send", "ssend", "bsend"][*mode as usize];
                write!(f, "{call}(to={to}, tag={tag}, comm={comm}, size={size}, value={value})")
            }
        }
    }
}

impl Display for Statement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MARK: &str = "sendrecv(to=rank, from=rank, comm=9)";
        match self {
            Statement::Block(transfer) => write!(f, "{transfer}"),
            Statement::Start(r, transfer) => write!(f, "r{r} = i{transfer}"),
            Statement::Wait(r) => write!(f, "wait(r{r})"),
            Statement::Poll(r) => write!(f, "loop {{ m = test(r{r}); if m.found {{ break }} }}"),
            Statement::Test(r) => write!(f, "m = test(r{r}); if m.found {{ {MARK} }}"),
            Statement::WaitAny([a, b]) => write!(f, "m = waitany(r{a}, r{b}); if m.index == 1 {{ {MARK} }}"),
            Statement::WaitSome([a, b]) => {
                write!(f, "m = waitsome(r{a}, r{b}); if m.count == 2 {{ {MARK} }}")
            }
            Statement::Cancel(r, transfer) => {
                write!(f, "cancel(r{r}); m = wait(r{r}); if m.cancelled {{ {MARK}; {transfer} }}")
            }
            Statement::Probe(filter) => {
                write!(f, "m = probe({filter}); recv(from=m.source, tag=m.tag, comm={})", filter.comm)
            }
            Statement::MatchedProbe(filter) => write!(f, "m = mprobe({filter}); mrecv(m)"),
            Statement::Peek(filter) => write!(f, "m = iprobe({filter}); if m.found {{ {MARK} }}"),
            Statement::Barrier => write!(f, "barrier()"),
        }
    }
}

impl Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "params = {{ limit = 4024 }}")?;
        for (rank, statements) in self.0.iter().enumerate() {
            writeln!(f, "[[process]]\nranks = \"{rank}\"\nprogram = \"\"\"")?;
            statements.iter().try_for_each(|statement| writeln!(f, "{statement}"))?;
            writeln!(f, "\"\"\"")?;
        }
        Ok(())
    }
}

impl Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

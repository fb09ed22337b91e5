//! Small random MPI programs, as data and as scenarios.
//!
//! A program is drawn as a list of messages, each of which adds a send to one rank and a receive to
//! another. In that order alone it could always finish; wildcards, late receives and lost ones then give it
//! several outcomes, deadlocks and leaks.
//!
//! An outcome lists only sources, so a program shows what a test, a probe, a `waitany` or a cancel returned
//! by *marks*: messages to itself on a communicator of their own.

mod draw;
mod show;

pub use draw::programs;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestError, TestRunner};

/// Which calls a program may make.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// Standard and synchronous sends, receives, waits and barriers.
    Basic,
    /// Also the other modes, probes, waits, tests and collectives; `sendrecv`, cancels, communicators and
    /// sends to oneself.
    Full,
    /// Fewer messages than [`Dialect::Full`], among collectives of every kind, communicators from a split, and
    /// detaches.
    Collectives,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Comm {
    /// A number, which stands for every rank in order.
    Plain(u8),
    /// One that the program's split made, with a bit for each member. The highest rank comes first in it.
    Split(u8),
}

impl Comm {
    pub const WORLD: Comm = Comm::Plain(0);

    /// The members in their order, in a job of so many ranks.
    pub fn members(self, ranks: usize) -> Vec<usize> {
        match self {
            Comm::Plain(_) => (0..ranks).collect(),
            Comm::Split(members) => (0..ranks).rev().filter(|rank| members >> rank & 1 == 1).collect(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    Standard,
    Synchronous,
    Buffered,
    /// Always alone on its communicator, so that there is no doubt which receive is its own.
    Ready,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Message {
    pub to: usize,
    pub tag: u8,
    pub comm: Comm,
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
    pub comm: Comm,
}

/// A root, like every other rank in a program, is a rank of the job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Collective {
    Barrier,
    Bcast {
        root: usize,
    },
    Reduce {
        root: usize,
    },
    Gather {
        root: usize,
    },
    Scatter {
        root: usize,
    },
    Allreduce,
    Allgather,
    Alltoall,
    Scan,
    Exscan,
    ReduceScatter,
    /// Makes the rank's [`Comm::Split`]. It is always blocking.
    Split {
        color: u8,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Transfer {
    Send(Message),
    Recv(Filter),
    Join(Collective, Comm),
}

/// How many of its requests a wait or a test completes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quorum {
    /// Marks: one if a test succeeds.
    All,
    /// Marks: one more than the index returned.
    Any,
    /// Marks: one for each request returned.
    Some,
}

/// Requests are numbered within their rank, and each number is started once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Statement {
    Block(Transfer),
    Start(usize, Transfer),
    SendRecv(Message, Filter),
    Wait(usize),
    /// Tests until it is complete.
    Poll(usize),
    /// One mark if it is complete.
    Test(usize),
    /// A wait or a test of two requests.
    Several {
        pair: [usize; 2],
        quorum: Quorum,
        blocking: bool,
    },
    /// Cancels and waits. If that succeeds: one mark, and the transfer again, blocking.
    Cancel(usize, Transfer),
    /// Probes, in one call or in a loop, then receives from the source and with the tag that it found.
    Probe {
        filter: Filter,
        blocking: bool,
    },
    /// A matched probe, in one call or in a loop, which sets a message aside under this number.
    Claim {
        number: usize,
        filter: Filter,
        blocking: bool,
    },
    /// Receives the message that was set aside.
    Collect(usize),
    /// One mark if `iprobe` finds a message.
    Peek(Filter),
    /// Detaches the space of buffered sends, which stays unlimited.
    Detach,
}

/// Each rank's statements. It is displayed as a scenario's TOML.
#[derive(Clone, PartialEq, Eq)]
pub struct Program(pub Vec<Vec<Statement>>);

/// Runs a test on seeded random programs, and panics with the smallest that fails. The environment variable
/// `RENDEZ_PROGRAMS` replaces `count`, for a longer search, and `RENDEZ_PROGRAMS_SEED` draws others.
pub fn for_programs(count: u32, dialect: Dialect, test: impl Fn(&Program) -> Result<(), TestCaseError>) {
    let given = |name| std::env::var(name).ok().map(|text| text.parse::<u32>().expect("it is a number"));
    let (cases, seed) =
        (given("RENDEZ_PROGRAMS").unwrap_or(count), given("RENDEZ_PROGRAMS_SEED").unwrap_or(7));
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(seed.into()),
        failure_persistence: None,
        max_global_rejects: u32::MAX,
        max_shrink_iters: 300,
        ..Config::default()
    };
    match TestRunner::new(config).run(&programs(dialect), |program| test(&program)) {
        Ok(()) => {}
        Err(TestError::Fail(reason, program)) => panic!("{reason}\n{program}"),
        Err(TestError::Abort(reason)) => panic!("{reason}"),
    }
}

//! Programs: anything that turns a reply into the next call.

use crate::{Call, Properties, Rank, Reply, Site, State};
use serde::{Deserialize, Serialize};

/// One rank's code. It is deterministic given its replies, and its [`State`] holds all that it will read.
pub trait Program: State {
    /// Takes the reply to the last call, [`Reply::None`] at the start, and runs to the next call.
    fn resume(&mut self, reply: &Reply<'_>) -> Result<(Call<'_>, Site), Stop>;
}

/// Why a program cannot go on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stop {
    /// Whose fault it is.
    pub kind: StopKind,
    /// Where it stopped.
    pub site: Site,
    /// What happened, with the values involved.
    pub message: String,
}

/// The kinds of [`Stop`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StopKind {
    /// A failed `assert`: a violation of `assertion`.
    Assertion,
    /// A call that MPI forbids: a violation of `usage`.
    Usage,
    /// The program itself is wrong, as in a division by zero: bad input.
    Error,
}

/// A place in a user's file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    /// The file, as the user named it.
    pub file: String,
    /// The line, from 1.
    pub line: u32,
    /// The column in characters, from 1.
    pub column: u32,
    /// The statement there.
    pub text: String,
}

/// A whole job: a program for each rank, and what is asked of it.
pub trait Workload: Sync {
    /// One rank's code.
    type Program: Program + Send;

    /// How many ranks there are.
    fn ranks(&self) -> u32;

    /// A rank's program, at its start.
    fn program(&self, rank: Rank) -> Self::Program;

    /// The rank's role, such as "server", if it has one.
    fn role(&self, rank: Rank) -> Option<&str>;

    /// Where a call was made.
    fn locate(&self, site: Site) -> Location;

    /// The optional properties to check.
    fn properties(&self) -> Properties;
}

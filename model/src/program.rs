//! Programs: anything that turns a reply into the next call.

use crate::finding::StopReason;
use crate::{Call, Properties, Property, Rank, Reader, Reply, Request, Site, State, Writer};
use serde::{Deserialize, Serialize};
use std::{fmt, sync::Arc};

/// One rank's code. It is deterministic given its replies, and its [`State`] holds all that it will read.
pub trait Program: State {
    /// Takes the reply to the last call, [`Reply::None`] at the start, and runs to the next call.
    fn resume(&mut self, reply: &Reply<'_>) -> Result<(Call<'_>, Site), Stop>;

    /// Is told, before the [`Program::resume`] that returns a collective's request, one value for each block with
    /// data that it [took](crate::Collective::taken). [`Execution`](crate::Execution) says when, and which values.
    #[inline]
    fn set_results(&mut self, _request: Request, _values: &[i64]) {}

    /// Is told the rank's virtual time before [`Program::resume`], in runs that have one.
    #[inline]
    fn set_clock(&mut self, _now_ns: u64) {}

    /// Its variables, for a counterexample.
    fn variables(&self) -> Vec<Variable> {
        Vec::new()
    }

    /// What it means to get this one of `count` alternatives. It is asked while the program is in a [`Call::Choose`].
    fn describe_choice(&self, index: u32, count: u32) -> Chosen {
        Chosen::Number { variable: None, value: index.into(), first: 0, last: i64::from(count) - 1 }
    }

    /// A hint that the program will soon be resumed. It may [`prefetch`](crate::prefetch) those of its variables that
    /// lie `depth + 1` pointers away. It is called for each depth in turn, from 0.
    #[inline]
    fn prefetch(&self, _depth: u32) {}
}

/// One value that a program holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Variable {
    /// As the program would write it: `left`, `served[2]` or `m.source`.
    pub name: String,
    /// The value, likewise.
    pub value: String,
}

/// What a program's own choice came to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)] // The comment on each variant explains its fields.
pub enum Chosen {
    /// A `value` from `first` to `last`, with the `variable` that takes it.
    Number { variable: Option<String>, value: i64, first: i64, last: i64 },
    /// `MPI_Startall` started a request `ahead_of` so many that compete with it, and come earlier in its list.
    StartOrder { ahead_of: u32 },
    /// The program's own words, as a predicate: "chose to send 65 bytes to rank 1".
    Described(String),
}

/// Why a program cannot go on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stop {
    /// Whose fault it is.
    pub kind: StopKind,
    /// Where it stopped.
    pub site: Site,
    /// What happened, with the values involved.
    pub reason: StopReason,
}

/// The kinds of [`Stop`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum StopKind {
    /// A failed `assert`: a violation of `assertion`.
    Assertion,
    /// A call that MPI forbids: a violation of `usage`.
    Usage,
    /// The program itself is wrong, as in a division by zero: bad input.
    Error,
    /// A violation of some other property, which only the program could see.
    Violation(Property),
    /// The program did something that cannot be followed, so there can be no verdict.
    Incomplete,
}

impl StopKind {
    /// The property that it violates, if any.
    pub fn property(self) -> Option<Property> {
        match self {
            StopKind::Assertion => Some(Property::Assertion),
            StopKind::Usage => Some(Property::Usage),
            StopKind::Violation(property) => Some(property),
            StopKind::Error | StopKind::Incomplete => None,
        }
    }
}

/// A place in a user's file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Location {
    /// The file, as the user named it.
    pub file: String,
    /// The line, from 1; or 0 if it is not known.
    pub line: u32,
    /// The column in characters, from 1.
    pub column: u32,
    /// The statement there.
    pub text: String,
}

impl Location {
    /// "app.c:12", or only the file if the line is not known.
    pub fn file_and_line(&self) -> String {
        if self.line == 0 { self.file.clone() } else { format!("{}:{}", self.file, self.line) }
    }
}

/// "app.c:12: `MPI_Send` in main".
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.file_and_line(), self.text)
    }
}

/// One call on a compiled program's stack.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// The function that makes the call, if it has a name.
    pub function: Option<String>,
    /// The source file; or, without debug information, the address, as in "libfoo.so+0x12".
    pub file: String,
    /// The line, from 1; or 0 without debug information.
    pub line: u32,
    /// The file name of the executable or library.
    pub object: String,
}

/// "solve at app.c:12", or "solve in libfoo.so+0x12" where the line is not known.
impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Frame { function, file, line, .. } = self;
        match (function, line) {
            (Some(function), 0) => write!(f, "{function} in {file}"),
            (Some(function), _) => write!(f, "{function} at {file}:{line}"),
            (None, 0) => f.write_str(file),
            (None, _) => write!(f, "{file}:{line}"),
        }
    }
}

/// What it means if a job can reach a state in which its ranks go on communicating, and from which it never finishes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Termination {
    /// It is a violation of `livelock`, as in a compiled program.
    Required,
    /// It is a warning.
    Expected,
    /// Nothing: the job was written to be endless.
    NotExpected,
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

    /// The user's frames at a call, innermost first, if the job has stacks. The first is where [`Workload::locate`]
    /// points.
    fn stack(&self, _site: Site) -> Vec<Frame> {
        Vec::new()
    }

    /// The optional properties to check.
    fn properties(&self) -> Properties;

    /// Whether the job is meant to finish. A search asks only once it has met a state from which it cannot.
    fn termination(&self) -> Termination {
        Termination::Expected
    }

    /// Disjoint sets of ranks that no program tells apart, which lets a search treat states that differ only
    /// by exchanging them as one. The ranks of a set must start alike, every program must act alike when they
    /// are exchanged in its state and its replies, and its [`State`] must write each of them as a [`Rank`].
    /// Only jobs of up to [`crate::ALIKE_RANKS_MAX`] ranks are asked.
    fn alike(&self) -> Vec<Vec<Rank>> {
        Vec::new()
    }
}

impl State for Box<dyn Program + Send + '_> {
    #[inline]
    fn encode(&self, out: &mut Writer) {
        (**self).encode(out);
    }

    #[inline]
    fn decode(&mut self, from: &mut Reader<'_>) {
        (**self).decode(from);
    }
}

impl Program for Box<dyn Program + Send + '_> {
    #[inline]
    fn resume(&mut self, reply: &Reply<'_>) -> Result<(Call<'_>, Site), Stop> {
        (**self).resume(reply)
    }

    #[inline]
    fn set_results(&mut self, request: Request, values: &[i64]) {
        (**self).set_results(request, values);
    }

    #[inline]
    fn set_clock(&mut self, now_ns: u64) {
        (**self).set_clock(now_ns);
    }

    fn variables(&self) -> Vec<Variable> {
        (**self).variables()
    }

    fn describe_choice(&self, index: u32, count: u32) -> Chosen {
        (**self).describe_choice(index, count)
    }

    #[inline]
    fn prefetch(&self, depth: u32) {
        match depth.checked_sub(1) {
            None => crate::prefetch(&**self),
            Some(depth) => (**self).prefetch(depth),
        }
    }
}

/// A workload of any type, so that the search, the simulator and the runtime are compiled once for all.
/// It costs an indirect call for each MPI call. Clones share the workload.
#[derive(Clone)]
pub struct AnyWorkload {
    workload: Arc<dyn Erased>,
    properties: Properties,
}

impl AnyWorkload {
    /// Hides a workload's type.
    pub fn new<W: Workload<Program: 'static> + Send + 'static>(workload: W) -> AnyWorkload {
        AnyWorkload { properties: workload.properties(), workload: Arc::new(workload) }
    }

    /// The same job, with other properties asked of it.
    pub fn asking(self, properties: Properties) -> AnyWorkload {
        AnyWorkload { properties, ..self }
    }
}

trait Erased: Send + Sync {
    fn any_ranks(&self) -> u32;
    fn any_program(&self, rank: Rank) -> Box<dyn Program + Send>;
    fn any_role(&self, rank: Rank) -> Option<&str>;
    fn any_locate(&self, site: Site) -> Location;
    fn any_stack(&self, site: Site) -> Vec<Frame>;
    fn any_termination(&self) -> Termination;
    fn any_alike(&self) -> Vec<Vec<Rank>>;
}

impl<W: Workload<Program: 'static> + Send> Erased for W {
    fn any_ranks(&self) -> u32 {
        self.ranks()
    }

    fn any_program(&self, rank: Rank) -> Box<dyn Program + Send> {
        Box::new(self.program(rank))
    }

    fn any_role(&self, rank: Rank) -> Option<&str> {
        self.role(rank)
    }

    fn any_locate(&self, site: Site) -> Location {
        self.locate(site)
    }

    fn any_stack(&self, site: Site) -> Vec<Frame> {
        self.stack(site)
    }

    fn any_termination(&self) -> Termination {
        self.termination()
    }

    fn any_alike(&self) -> Vec<Vec<Rank>> {
        self.alike()
    }
}

impl Workload for AnyWorkload {
    type Program = Box<dyn Program + Send>;

    fn ranks(&self) -> u32 {
        self.workload.any_ranks()
    }

    fn program(&self, rank: Rank) -> Self::Program {
        self.workload.any_program(rank)
    }

    fn role(&self, rank: Rank) -> Option<&str> {
        self.workload.any_role(rank)
    }

    fn locate(&self, site: Site) -> Location {
        self.workload.any_locate(site)
    }

    fn stack(&self, site: Site) -> Vec<Frame> {
        self.workload.any_stack(site)
    }

    fn properties(&self) -> Properties {
        self.properties
    }

    fn termination(&self) -> Termination {
        self.workload.any_termination()
    }

    fn alike(&self) -> Vec<Vec<Rank>> {
        self.workload.any_alike()
    }
}

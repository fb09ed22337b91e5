//! The compiled form of a program: three-address code over registers and arrays of integers.
//!
//! A status is split into one register or array for each field that the program reads, so that liveness
//! is known field by field. A rank pauses just after an [`Op::Call`]; the operations from there to the next
//! call can see its reply.

use super::builtins::{CallKind, Field, parameters};
use super::value::Operator;
use crate::{Site, StopKind};
use fixedbitset::FixedBitSet;

pub type Register = u16;
pub type Array = u16;
/// A position in [`Code::ops`].
pub type Label = u32;

/// The register that holds `rank`. It never changes, so it is never stored.
pub const RANK: Register = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Register(Register),
    Constant(i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell {
    Register(Register),
    Array(Array),
}

/// Somewhere that holds values.
#[derive(Clone, Copy, Debug)]
pub enum Place {
    Register(Register),
    Element(Array, Operand),
    /// All of an array of requests.
    Array(Array),
}

/// An operation. What it writes comes first.
#[derive(Clone, Debug)]
#[repr(u8)]
pub enum Op {
    Move(Register, Operand),
    Binary(Register, Operator, Operand, Operand),
    Load(Register, Array, Operand),
    /// The array, the index and the value.
    Store(Array, Operand, Operand),
    Jump(Label),
    /// Jumps if the comparison is false.
    JumpUnless(Label, Operator, Operand, Operand),
    Call(Box<CallOp>),
    /// Frees the requests that the reply completed, and sets their places in this list to null.
    Retire(Box<[Place]>),
    /// Gives back the request in this register if the matched probe found nothing.
    Unclaim(Register),
    /// Adds the reply's choice to the start of its range.
    Chosen(Register, Operand),
    Take(Box<Take>),
    /// Makes the communicator, or null, from the reply to this call of `split`.
    EndSplit(Register, Box<CallOp>),
    /// Reads a field of the communicator in the operand.
    Query(Register, Query, Operand),
    Fail(Box<Failure>),
    Finish,
}

/// A field of a communicator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Query {
    Rank,
    Size,
}

#[derive(Clone, Debug)]
pub struct CallOp {
    pub kind: CallKind,
    /// In the order of [`super::builtins::parameters`].
    pub arguments: Box<[Operand]>,
    /// What a wait, a test or a cancel names.
    pub requests: Box<[Place]>,
    /// Where the request goes, if the call leaves one open.
    pub opened: Option<Register>,
    /// Whether `comm` is a variable that holds a communicator, and not a plain number.
    pub takes_communicator: bool,
}

impl CallOp {
    /// A call that names no request or communicator, and leaves no request open.
    pub fn new(kind: CallKind, arguments: Box<[Operand]>) -> CallOp {
        CallOp { kind, arguments, requests: Box::default(), opened: None, takes_communicator: false }
    }

    /// The operand of the parameter with this name, if the call has one.
    pub fn argument(&self, name: &str) -> Option<Operand> {
        parameters(self.kind.verb)
            .iter()
            .position(|parameter| parameter.0 == name)
            .map(|at| self.arguments[at])
    }
}

/// Copies the reply into a status variable.
#[derive(Clone, Debug)]
pub struct Take {
    /// A position in [`Code::statuses`].
    pub status: usize,
    /// The element, if the variable is an array.
    pub index: Option<Operand>,
    /// The fields that this call has; the others become blank.
    pub offered: &'static [Field],
    pub claim: Operand,
}

/// A field that the program reads, and where it is kept.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    pub field: Field,
    /// `Indices` or `Statuses`, if the cell is an array with this field of each request completed. `Values`,
    /// if it is an array of what a collective gathered.
    pub list: Option<Field>,
    pub cell: Cell,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub kind: StopKind,
    pub message: String,
    /// Expressions whose values are worth showing.
    pub values: Vec<(String, Operand)>,
}

/// A cell, with its name in the program. The name of an array's element has its index between the two parts.
#[derive(Clone, Debug)]
pub struct Named {
    pub cell: Cell,
    pub before_index: String,
    pub after_index: String,
}

/// A process's program, shared by its ranks.
#[derive(Clone, Debug, Default)]
pub struct Code {
    pub ops: Vec<Op>,
    /// For each operation, its statement.
    pub sites: Vec<Site>,
    /// For each operation, the cells that may be read from there on, by [`Code::bit`].
    pub live: Vec<FixedBitSet>,
    /// For each operation, those of them that hold the name of a rank. Empty if no ranks are alike.
    pub names: Vec<FixedBitSet>,
    /// What each register holds at first.
    pub registers: Vec<i64>,
    /// What each array's elements hold at first.
    pub arrays: Vec<i64>,
    /// The parts of each status variable.
    pub statuses: Vec<Vec<Part>>,
    /// The numbers and the fields of statuses that the program names, in the order of their first assignments.
    pub variables: Vec<Named>,
    /// The variable that each [`Op::Chosen`] gives its number to, by the operation's position.
    pub chosen: Vec<(Label, String)>,
    /// How many ranks the job has.
    pub ranks: u32,
    /// Whether any program of the job calls `split`.
    pub job_splits: bool,
    /// How many elements one rank's arrays may have together.
    pub elements_max: usize,
}

impl Code {
    /// Whether this program calls `split`.
    pub fn splits(&self) -> bool {
        self.ops.iter().any(|op| matches!(op, Op::EndSplit(..)))
    }

    /// How many registers and arrays there are.
    pub fn cells(&self) -> usize {
        self.registers.len() + self.arrays.len()
    }

    /// A cell's number among all of them: the registers, then the arrays.
    pub fn bit(&self, cell: Cell) -> usize {
        match cell {
            Cell::Register(register) => register.into(),
            Cell::Array(array) => self.registers.len() + usize::from(array),
        }
    }

    /// The operations that can follow one.
    pub fn successors(&self, at: usize) -> impl Iterator<Item = usize> + use<> {
        let (next, jump) = match self.ops[at] {
            Op::Jump(label) => (false, Some(label)),
            Op::JumpUnless(label, ..) => (true, Some(label)),
            Op::Fail(_) | Op::Finish => (false, None),
            _ => (true, None),
        };
        next.then_some(at + 1).into_iter().chain(jump.map(|label| label as usize))
    }
}

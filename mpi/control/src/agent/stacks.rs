//! The program's call stacks and variables.

use serde::{Deserialize, Serialize};
use std::ops::Range;

/// A hash of a [`CallStack`], which is the same in every process. The default stands for no known place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StackId(pub u64);

/// Where a program is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CallStack {
    /// The MPI function that it is in; empty if there is none.
    pub function: String,
    /// The program's own frames, innermost first.
    pub frames: Vec<StackFrame>,
}

/// One of the program's frames.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum StackFrame {
    /// Compiled code.
    Native {
        /// The path of the executable or shared library.
        object: String,
        /// An address within the instruction, as the object's own file counts.
        address: u64,
    },
    /// A line of a script.
    Script {
        /// The function.
        function: String,
        /// The script's path.
        file: String,
        /// The line, from 1.
        line: u32,
    },
}

/// A kind of number. Signedness makes no difference, and a complex number is a pair of real ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    /// An integer, a truth value or an address, of so many bytes.
    Integer(usize),
    /// A floating-point number of so many bytes.
    Real(usize),
}

/// A buffer, or a part of one, that must lie within one variable.
#[derive(Clone, Debug)]
pub struct BufferPart {
    /// The variable is the one that holds all of these addresses.
    pub anchor: Range<usize>,
    /// The addresses from the lowest byte to the highest.
    pub span: Range<usize>,
    /// What the datatype has at the start of `anchor`, and that basic type's name. `None` for mere bytes.
    pub first: Option<(Number, &'static str)>,
}

/// Knows where the program is, and what its variables are.
pub trait Stacks: Sync {
    /// The stack from which the program called an MPI function. The checker is told its frames the first time.
    fn of_caller(&self, function: &'static str) -> StackId;

    /// Reports a buffer of an MPI function if it overruns its variable or is not of the variable's type. It does
    /// nothing where the program's debug information leaves any doubt.
    fn check_variable(&self, function: &'static str, buffer: &BufferPart);
}

//! The program's call stacks.

use serde::{Deserialize, Serialize};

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

/// Knows where the program is.
pub trait Stacks: Sync {
    /// The stack from which the program called an MPI function. The checker is told its frames the first time.
    fn of_caller(&self, function: &'static str) -> StackId;
}

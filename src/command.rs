//! The whole `rendez` command line, for a program that adds protocols of its own.

use crate::InputError;
use crate::plugin::{
    FlowControl, Reliability, Transfer, register_flow_control, register_reliability, register_transfer,
};
use std::process::ExitCode;

/// The `rendez` command, with your protocols in it. A link's key in a profile selects each by its name.
///
/// ```no_run
/// # use rendez::plugin::Flow as MyCredits;
/// fn main() -> std::process::ExitCode {
///     rendez::Command::new().flow_control::<MyCredits>("my-credits").main()
/// }
/// ```
#[derive(Debug, Default)]
#[must_use = "a command does nothing until `main` is called"]
pub struct Command {
    /// The first name that could not be registered.
    error: Option<InputError>,
    has_plug_ins: bool,
}

impl Command {
    /// The command with only the built-in protocols.
    pub fn new() -> Command {
        Command::default()
    }

    /// Adds a transfer protocol, which `--set transfer=NAME` selects.
    pub fn transfer<T: Transfer>(self, name: &'static str) -> Command {
        self.with(register_transfer::<T>(name))
    }

    /// Adds a scheme of flow control, which `--set flow_control=NAME` selects.
    pub fn flow_control<F: FlowControl>(self, name: &'static str) -> Command {
        self.with(register_flow_control::<F>(name))
    }

    /// Adds a reliability layer, which `--set reliability=NAME` selects.
    pub fn reliability<R: Reliability>(self, name: &'static str) -> Command {
        self.with(register_reliability::<R>(name))
    }

    fn with(self, registered: Result<(), InputError>) -> Command {
        Command { error: self.error.or(registered.err()), has_plug_ins: true }
    }

    /// Does what this process's arguments say. Call it first thing in `main`: the ranks of `run` are this
    /// program again.
    pub fn main(self) -> ExitCode {
        crate::cli::main(self.error, self.has_plug_ins)
    }
}

//! The MPI library that this crate carries, and commands that run or build a program with it.

mod executable;
mod install;

pub(crate) use executable::Executable;
pub use executable::{command, command_on, refuse_source};
pub use install::{cache_dir, install, prefix};

use crate::InputError;
use install::NAME;
use std::ffi::{OsStr, OsString};
use std::process::Command;

/// The command that runs a C or C++ compiler with this library and its header.
pub fn compiler(compiler: &OsStr, arguments: &[OsString]) -> Result<Command, InputError> {
    let (prefix, mut command) = (prefix()?, Command::new(compiler));
    command.arg("-I").arg(prefix.join("include")).args(arguments);
    let stops_before_linking = |argument: &OsString| {
        ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"].iter().any(|flag| argument == flag)
    };
    let has_input =
        arguments.iter().any(|argument| !argument.as_encoded_bytes().starts_with(b"-") || argument == "-");
    if has_input && !arguments.iter().any(stops_before_linking) {
        let folder = prefix.join("lib");
        command.arg("-L").arg(&folder).args(["-Xlinker", "-rpath", "-Xlinker"]).arg(&folder);
        command.args(["-Wl,--enable-new-dtags", &format!("-l:{NAME}")]);
    }
    Ok(command)
}

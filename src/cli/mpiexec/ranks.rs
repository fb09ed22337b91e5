//! The one command that every rank of a launch is started by.

use super::flags::{Application, Launch, Variable};
use rendez::model::shell;
use std::ffi::{OsStr, OsString};
use std::path::Path;

/// The loader's variables, in which Rendez's own libraries must stay ahead of the user's.
const LOADER_VARIABLES: [&str; 2] = ["LD_LIBRARY_PATH", "LD_PRELOAD"];

/// The program itself if all ranks are alike, and otherwise a script that picks by the rank. `input` is a file for
/// rank 0 to read.
pub fn command(launch: &Launch, input: Option<&Path>) -> Vec<OsString> {
    if let ([only], None) = (&launch.applications[..], input) {
        return located(only);
    }
    let mut script = String::new();
    if let Some(input) = input {
        script += &format!("[ $RENDEZ_WORLD_RANK != 0 ] || exec < {}; ", shell::join([input]));
    }
    let (mut end, last) = (0, launch.applications.len() - 1);
    for application in &launch.applications[..last] {
        end += u64::from(application.ranks);
        script += &format!("if [ $RENDEZ_WORLD_RANK -lt {end} ]; then {}; fi; ", start(application));
    }
    script += &start(&launch.applications[last]);
    ["sh", "-c", &script].map(OsString::from).into()
}

/// The shell's commands that start one application, and never return.
fn start(application: &Application) -> String {
    let export = |Variable { name, value }: &Variable| {
        let (name, value) = (shell::join([name]), shell::join([value]));
        let kept = if LOADER_VARIABLES.contains(&&*name) { format!("\"${name}:\"") } else { String::new() };
        format!("export {name}={kept}{value}; ")
    };
    let enter = |folder| format!("cd {} || exit; ", shell::join([Path::new(".").join(folder)]));
    let before: String =
        application.directory.iter().map(enter).chain(application.variables.iter().map(export)).collect();
    format!("{before}exec {}", shell::join(located(application)))
}

/// An application's command. As under other launchers, a program that is not in `PATH` may be in its own folder.
fn located(application: &Application) -> Vec<OsString> {
    let mut command = application.command.clone();
    let program: &OsStr = &command[0];
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_here = application.directory.as_deref().unwrap_or(Path::new(".")).join(program).is_file();
    let is_bare = !program.as_encoded_bytes().contains(&b'/');
    if is_bare && is_here && !std::env::split_paths(&path).any(|folder| folder.join(program).is_file()) {
        command[0] = Path::new(".").join(program).into();
    }
    command
}

//! The one command that every rank of a launch is started by.

use super::flags::{Application, Launch, Variable};
use rendez::InputError;
use rendez::model::shell;
use rendez::mpi::is_bare;
use std::ffi::{OsStr, OsString};
use std::path::Path;

/// The loader's variables, in which Rendez's own libraries must stay ahead of the user's.
const LOADER_VARIABLES: [&str; 2] = ["LD_LIBRARY_PATH", PRELOAD];
const PRELOAD: &str = "LD_PRELOAD";

/// The program itself if all ranks are alike, and otherwise a script that picks by the rank.
pub fn command(launch: &Launch) -> Result<Vec<OsString>, InputError> {
    if let [only] = &launch.applications[..] {
        return Ok(located(only));
    }
    let mut script = String::new();
    let (mut end, last) = (0, launch.applications.len() - 1);
    for (number, application) in launch.applications[..last].iter().enumerate() {
        end += u64::from(application.ranks);
        script += &format!("if [ $RENDEZ_WORLD_RANK -lt {end} ]; then {}; fi; ", start(application, number)?);
    }
    script += &start(&launch.applications[last], last)?;
    Ok(["sh", "-c", &script].map(OsString::from).into())
}

/// The shell's commands that start the application whose `MPI_APPNUM` is `number`, and never return.
fn start(application: &Application, number: usize) -> Result<String, InputError> {
    let export = |Variable { name, value }: &Variable| {
        let (name, value) = (shell::join([name]), shell::join([value]));
        let kept = if LOADER_VARIABLES.contains(&&*name) { format!("\"${name}:\"") } else { String::new() };
        format!("export {name}={kept}{value}; ")
    };
    let enter = |folder| format!("cd {} || exit; ", shell::join([Path::new(".").join(folder)]));
    let command = located(application);
    let preloaded = preloaded(application, &command[0])?;
    let exports = preloaded.iter().chain(&application.variables).map(export);
    let before: String = application.directory.iter().map(enter).chain(exports).collect();
    Ok(format!("{before}export RENDEZ_APPNUM={number}; exec {}", shell::join(command)))
}

/// What `run` would preload into a program that names its own MPI's folder, if a script did not hide that program.
fn preloaded(application: &Application, program: &OsStr) -> Result<Option<Variable>, InputError> {
    let folder = application.directory.as_deref().filter(|_| !is_bare(program));
    let file = folder.unwrap_or(Path::new("")).join(program);
    let command = rendez::mpi::command(file.as_os_str(), &application.command[1..])?;
    let preload = command.get_envs().find(|(name, _)| *name == PRELOAD);
    Ok(preload.and_then(|(name, value)| Some(Variable { name: name.into(), value: value?.into() })))
}

/// An application's command. As under other launchers, a program that is not in `PATH` may be in its own folder.
fn located(application: &Application) -> Vec<OsString> {
    let mut command = application.command.clone();
    let program: &OsStr = &command[0];
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_here = application.directory.as_deref().unwrap_or(Path::new(".")).join(program).is_file();
    if is_bare(program)
        && is_here
        && !std::env::split_paths(&path).any(|folder| folder.join(program).is_file())
    {
        command[0] = Path::new(".").join(program).into();
    }
    command
}

//! Starts a user's program on this library in place of its own MPI.

use super::front::ANY;
use super::install::{agent, prefix};
use super::linking::Linking;
use crate::InputError;
use rendez_model::shell;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, process::Command};

const PRELOAD: &str = "LD_PRELOAD";

/// A program that is ready to be started on this library, any number of times.
pub(crate) struct Executable {
    program: OsString,
    arguments: Vec<OsString>,
    variables: Vec<(&'static str, OsString)>,
    /// Whether it loads no shared library. It may still be a wrapper that starts the real program.
    pub is_static: bool,
}

impl Executable {
    /// Unpacks the library if need be, and refuses what cannot be a program that runs on it.
    pub fn prepare(program: &OsStr, arguments: &[OsString]) -> Result<Executable, InputError> {
        let linking = locate(program)?.as_deref().and_then(Linking::of);
        let folder = prefix()?.join("lib");
        let search_path = before_others("LD_LIBRARY_PATH", folder.clone().into());
        let own =
            linking.as_ref().map_or(Ok(None), |linking| linking.fronts_to_preload(&folder, &search_path));
        let own = own.map_err(|library| {
            let program = program.display();
            InputError::new(format!("{program} is linked to an MPI whose ABI Rendez lacks ({library})"))
                .with_help("rebuild it with `rendez cc`, MPICH's compilers, or those of Open MPI 4 or 5")
        })?;
        let preloaded =
            own.unwrap_or_else(|| fronts_for_later(linking.as_ref(), arguments, &folder, &search_path));
        let mut executable = Executable {
            program: program.into(),
            arguments: arguments.into(),
            variables: vec![("LD_LIBRARY_PATH", search_path)],
            is_static: linking.is_some_and(|linking| linking.is_static()),
        };
        preloaded.into_iter().for_each(|front| executable.preload(folder.join(front)));
        Ok(executable)
    }

    /// Has the agent loaded into it first, for `check` and `sim`.
    pub fn with_agent(mut self) -> Result<Executable, InputError> {
        if !cfg!(target_arch = "x86_64") {
            return Err(InputError::new(
                "compiled programs are checked and simulated only on x86-64; record this one, and check its trace",
            ));
        }
        self.preload(agent()?);
        Ok(self)
    }

    /// Has rank 0 open a file as its standard input, by way of a shell, so that each run reads it from its start.
    pub fn with_input(mut self, file: &Path) -> Result<Executable, InputError> {
        let refused =
            |cause: &str| InputError::new(format!("cannot use {} as the input: {cause}", file.display()));
        let path = file.canonicalize().map_err(|error| refused(&error.to_string()))?;
        if !path.is_file() {
            return Err(refused("it is not a regular file"));
        }
        std::fs::File::open(&path).map_err(|error| refused(&error.to_string()))?;
        let script = r#"[ "$RENDEZ_WORLD_RANK" != 0 ] || exec < "$0"; exec "$@""#;
        let program = std::mem::replace(&mut self.program, "/bin/sh".into());
        self.arguments.splice(..0, ["-c".into(), script.into(), path.into(), program]);
        Ok(self)
    }

    /// Has a library loaded into it before any other.
    fn preload(&mut self, library: PathBuf) {
        let others = self
            .variables
            .pop_if(|(name, _)| *name == PRELOAD)
            .map(|(_, value)| value)
            .or_else(|| env::var_os(PRELOAD));
        let parts: Vec<OsString> = [library.into()].into_iter().chain(others).collect();
        self.variables.push((PRELOAD, parts.join(OsStr::new(":"))));
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).envs(self.variables.iter().cloned());
        command
    }
}

/// The fronts to preload into a command that needs no MPI to start. It may be a wrapper, such as `env` or a script, with the
/// program among its arguments. Or it or that program may be an interpreter, which can load any ABI.
fn fronts_for_later(
    command: Option<&Linking>,
    arguments: &[OsString],
    folder: &Path,
    search_path: &OsStr,
) -> Vec<&'static str> {
    let named = arguments.iter().filter_map(|argument| Linking::of(&find_executable(argument)?));
    let named: Vec<Linking> = named.filter(Linking::is_program_with_own_path).collect();
    let fronts = named.iter().find_map(|program| program.fronts_to_preload(folder, search_path).ok()?);
    let has_own_path = !named.is_empty() || command.is_some_and(Linking::is_program_with_own_path);
    fronts.unwrap_or_else(|| has_own_path.then_some(ANY.name).into_iter().collect())
}

/// A list of folders that starts with this one, and goes on as a variable of the environment does.
fn before_others(variable: &str, first: OsString) -> OsString {
    let rest = env::var_os(variable).filter(|rest| !rest.is_empty());
    [first].into_iter().chain(rest).collect::<Vec<_>>().join(OsStr::new(":"))
}

/// The command that runs a program with this library in place of its own MPI.
pub fn command(program: &OsStr, arguments: &[OsString]) -> Result<Command, InputError> {
    Executable::prepare(program, arguments).map(|executable| executable.command())
}

/// The same on a build of the library that has protocols of the user's, whose functions take the place of this one's.
pub fn command_on(library: &Path, program: &OsStr, arguments: &[OsString]) -> Result<Command, InputError> {
    let refused = |cause: &str| InputError::new(format!("cannot load {}: {cause}", library.display()));
    let path = library.canonicalize().map_err(|error| refused(&error.to_string()))?;
    if path.to_string_lossy().contains([':', ' ']) {
        return Err(refused("the loader cannot take a path with `:` or a space"));
    } else if Linking::of(&path).is_none() {
        return Err(refused("it is not a shared library"));
    }
    let mut executable = Executable::prepare(program, arguments)?;
    executable.preload(path);
    Ok(executable.command())
}

/// Whether a program's name is one to look for in `PATH`.
pub fn is_bare(program: &OsStr) -> bool {
    !program.as_encoded_bytes().contains(&b'/')
}

/// The file that a command's name stands for, if there is one.
fn find_executable(program: &OsStr) -> Option<PathBuf> {
    let folders = env::var_os("PATH").filter(|_| is_bare(program)).unwrap_or_default();
    let is_executable =
        |file: &PathBuf| file.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    env::split_paths(&folders).map(|folder| folder.join(program)).find(is_executable)
}

/// The same for the command that starts a rank. Common mistakes are errors with their cure.
fn locate(program: &OsStr) -> Result<Option<PathBuf>, InputError> {
    let path = Path::new(program);
    let name = path.file_stem().unwrap_or_default();
    if ["mpirun", "mpiexec", "srun"].iter().any(|launcher| name == *launcher) {
        return Err(InputError::new(format!(
            "{} is a launcher, and Rendez starts the ranks itself",
            path.display()
        ))
        .with_help("give only the program and its arguments, or use `rendez record` for a job on that MPI"));
    }
    let found = find_executable(program);
    if found.is_none() && path.is_file() {
        refuse_source(path)?;
        if is_bare(program) {
            return Err(InputError::new(format!("{} is not in PATH", path.display()))
                .with_help(format!("write {}", shell::join([Path::new(".").join(path)]))));
        }
    }
    Ok(found)
}

/// Fails if a file's name is that of a program's source, and says how to check the program.
pub fn refuse_source(path: &Path) -> Result<(), InputError> {
    let source = shell::join([path]);
    let program = shell::join([Path::new(".").join(path.file_stem().unwrap_or_default())]);
    let compile =
        |compiler| format!("run `{compiler} -g {source} -o {program}`, then give `-n N -- {program}`");
    let help = match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
        "c" => compile("rendez cc"),
        "cc" | "cpp" | "cxx" => compile("rendez cc --compiler c++"),
        "f" | "f90" | "f95" | "f03" | "f08" => compile("mpifort"),
        "py" => format!("give `-n N -- python3 {source}`"),
        _ => return Ok(()),
    };
    Err(InputError::new(format!("{} is a program's source", path.display())).with_help(help))
}

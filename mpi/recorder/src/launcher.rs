//! The user's launch command, and how to set variables in the ranks that it starts.
//!
//! The shim is linked to an MPI library. Preloaded into the launcher, it would bring that library into the
//! launcher and into every `ssh` and proxy that the launcher starts, where the library may not even be found.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Which options a launcher has for its ranks' environment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Family {
    /// MPICH's, Intel MPI's and their relatives': `-genv NAME VALUE`.
    Hydra,
    /// `-x NAME=VALUE`.
    OpenMpi,
}

/// A command line that starts a job.
pub(crate) struct Launcher<'a> {
    words: &'a [OsString],
    /// Which word is `mpirun` or its like. A command such as `env` or `timeout` may come before it.
    position: Option<usize>,
}

impl<'a> Launcher<'a> {
    /// Finds the launcher in a command line, which must not be empty.
    pub fn of(words: &'a [OsString]) -> Launcher<'a> {
        Launcher { words, position: words.iter().position(|word| name_suffix(word).is_some()) }
    }

    /// The C compiler that is installed with the launcher.
    pub fn compiler(&self) -> OsString {
        let Some(launcher) = self.position.map(|at| &self.words[at]) else { return "mpicc".into() };
        let suffix = name_suffix(launcher).filter(|&suffix| suffix != ".hydra").unwrap_or_default();
        Path::new(launcher).with_file_name(format!("mpicc{suffix}")).into()
    }

    /// The file of `mpirun` or its like.
    pub fn file(&self) -> Option<PathBuf> {
        locate(&self.words[self.position?])
    }

    /// Whether [`Launcher::compiler`] exists, and is not in another folder than the launcher, as another MPI's may be.
    pub fn has_compiler(&self) -> bool {
        let (compiler, launcher) = (locate(&self.compiler()), self.file());
        compiler
            .is_some_and(|compiler| launcher.is_none_or(|launcher| launcher.parent() == compiler.parent()))
    }

    /// The command, changed so that its ranks have these variables. If the launcher is of no known family, as
    /// `srun` and scripts are not, the ranks must inherit them from it.
    pub fn command(&self, variables: &[(&str, &OsStr)]) -> Command {
        let known = self.position.and_then(|at| Some((at, family(&self.words[at])?)));
        self.command_for(known, variables)
    }

    fn command_for(&self, known: Option<(usize, Family)>, variables: &[(&str, &OsStr)]) -> Command {
        let mut command = Command::new(&self.words[0]);
        let Some((position, family)) = known else {
            command.args(&self.words[1..]).envs(variables.iter().copied());
            return command;
        };
        let option = |&(name, value): &(&str, &OsStr)| match family {
            Family::Hydra => vec!["-genv".into(), name.into(), value.into()],
            Family::OpenMpi => vec!["-x".into(), [OsStr::new(name), value].join(OsStr::new("="))],
        };
        let options: Vec<OsString> = variables.iter().flat_map(option).collect();
        command.args(&self.words[1..=position]).args(&options);
        for word in &self.words[position + 1..] {
            command.arg(word);
            match (family, word.to_str()) {
                // Open MPI 4 applies `-x` only to the program that it comes before, and to none in a file.
                (Family::OpenMpi, Some(":")) => _ = command.args(&options),
                (Family::OpenMpi, Some("--app" | "-app")) => _ = command.envs(variables.iter().copied()),
                _ => {}
            }
        }
        command
    }
}

/// The file that a command's name stands for.
pub(crate) fn locate(command: &OsStr) -> Option<PathBuf> {
    if command.as_encoded_bytes().contains(&b'/') {
        return Some(PathBuf::from(command)).filter(|file| file.is_file());
    }
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(command))
        .find(|file| file.is_file())
}

/// If a word names an MPI launcher, the end of its name: `.mpich` of `mpirun.mpich`.
fn name_suffix(word: &OsStr) -> Option<&str> {
    let name = Path::new(word).file_name()?.to_str()?;
    let suffix = ["mpirun", "mpiexec", "orterun"].into_iter().find_map(|start| name.strip_prefix(start))?;
    (suffix.is_empty() || suffix.starts_with(['.', '-'])).then_some(suffix)
}

/// Asks a launcher what it is.
fn family(launcher: &OsStr) -> Option<Family> {
    let version = Command::new(launcher).arg("--version").stdin(Stdio::null()).output().ok()?;
    let version = String::from_utf8_lossy(&version.stdout);
    let names = [
        ("Open MPI", Family::OpenMpi),
        ("OpenRTE", Family::OpenMpi),
        ("HYDRA", Family::Hydra),
        ("Intel(R) MPI", Family::Hydra),
    ];
    names.into_iter().find_map(|(name, family)| version.contains(name).then_some(family))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<OsString> {
        line.split(' ').map(OsString::from).collect()
    }

    #[test]
    fn the_compiler_is_the_one_that_goes_with_the_launcher() {
        for (line, compiler) in [
            ("mpirun.mpich ./app", "mpicc.mpich"),
            ("/opt/mpi/bin/mpiexec ./app", "/opt/mpi/bin/mpicc"),
            ("timeout 9 /opt/mpi/bin/mpiexec.hydra ./app", "/opt/mpi/bin/mpicc"),
            ("/bin/srun ./mpirunner", "mpicc"),
        ] {
            assert_eq!(Launcher::of(&words(line)).compiler(), compiler);
        }
    }

    #[test]
    fn a_known_launcher_passes_the_variables_on_without_having_them() {
        let changed = |line: &str, known| {
            let command = Launcher::of(&words(line)).command_for(known, &[("A", OsStr::new("1"))]);
            (rendez_model::shell::join(command.get_args()), command.get_envs().count())
        };
        assert_eq!(changed("mpiexec a : b", Some((0, Family::Hydra))), ("-genv A 1 a : b".into(), 0));
        assert_eq!(
            changed("nice mpirun a : b", Some((1, Family::OpenMpi))),
            ("mpirun -x A=1 a : -x A=1 b".into(), 0)
        );
        assert_eq!(changed("srun a", None), ("a".into(), 1));
    }
}

//! What the `mpicc`, `mpicxx` and `mpifort` of `rendez cc --install` do. They answer the queries of both MPICH's
//! and Open MPI's wrappers, by which build systems learn an MPI's flags.

use super::output;
use clap::{Args, ValueEnum};
use rendez::InputError;
use rendez::model::shell;
use rendez::mpi::{BuildFlags, FortranBindings, plain_path};
use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

#[derive(Args)]
pub struct Mpicc {
    /// The folder of `rendez cc --install`
    #[arg(long)]
    prefix: PathBuf,
    #[arg(long)]
    language: Language,
    /// MPICH's own wrapper for Fortran
    #[arg(long)]
    mpifort: Option<PathBuf>,
    #[arg(last = true)]
    arguments: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Language {
    C,
    Cxx,
    Fortran,
}

/// The options by which MPICH's wrappers take a compiler.
const COMPILER_OPTIONS: [&str; 6] = ["-cc=", "-cxx=", "-CC=", "-fc=", "-f90=", "-f77="];

/// What a build system asks in place of compiling.
#[derive(Clone, Copy)]
enum Query {
    Command,
    CompileCommand,
    Compiler,
    CompileFlags,
    LinkFlags,
    IncludeDirs,
    LibraryDirs,
    Libraries,
    Version,
}

impl Query {
    fn of(argument: &OsStr) -> Option<Query> {
        let name = argument.to_str()?.strip_prefix('-')?;
        Some(match name.strip_prefix('-').unwrap_or(name) {
            "show" | "showme" | "link-info" | "link_info" => Query::Command,
            "compile-info" | "compile_info" => Query::CompileCommand,
            "showme:command" => Query::Compiler,
            "showme:compile" | "show-compile-info" => Query::CompileFlags,
            "showme:link" | "show-link-info" => Query::LinkFlags,
            "showme:incdirs" => Query::IncludeDirs,
            "showme:libdirs" => Query::LibraryDirs,
            "showme:libs" => Query::Libraries,
            "showme:version" => Query::Version,
            _ => return None,
        })
    }

    fn answer(self, compiler: Vec<OsString>, flags: &BuildFlags, arguments: &[OsString]) -> Vec<OsString> {
        match self {
            Query::Command if arguments.is_empty() => [compiler, flags.compile(), flags.link()].concat(),
            Query::Command => [compiler, flags.around(arguments)].concat(),
            Query::CompileCommand => [compiler, flags.compile(), arguments.into()].concat(),
            Query::Compiler => compiler,
            Query::CompileFlags => flags.compile(),
            Query::LinkFlags => flags.link(),
            Query::IncludeDirs => flags.include_dirs.iter().map(OsString::from).collect(),
            Query::LibraryDirs => flags.library_dirs.iter().map(OsString::from).collect(),
            Query::Libraries => flags.libraries.iter().map(OsString::from).collect(),
            Query::Version => vec!["Rendez".into(), env!("CARGO_PKG_VERSION").into()],
        }
    }
}

pub fn main(args: &Mpicc) -> Result<u8, InputError> {
    let (mut query, mut chosen, mut arguments) = (None, None, Vec::new());
    for argument in &args.arguments {
        let compiler = COMPILER_OPTIONS.iter().find_map(|option| argument.to_str()?.strip_prefix(option));
        match (Query::of(argument), compiler) {
            (Some(asked), _) => query = Some(asked),
            (None, Some(compiler)) => chosen = Some(compiler.to_string()),
            (None, None) => arguments.push(argument.clone()),
        }
    }
    let bindings = args.mpifort.as_deref().map(FortranBindings::of).transpose()?;
    let compiler = compiler(args.language, chosen, bindings.as_ref())?;
    let flags = bindings.iter().fold(BuildFlags::new(&plain_path(&args.prefix)?), BuildFlags::with_fortran);
    // A wrapper without bindings answers too, since CMake would otherwise go on to another MPI's.
    if let Some(query) = query {
        let words: Vec<_> = query.answer(compiler, &flags, &arguments).iter().map(|it| quoted(it)).collect();
        return output::print(&(words.join(" ") + "\n")).map(|()| 0);
    }
    if args.language == Language::Fortran && bindings.is_none() {
        return Err(InputError::new("Fortran needs MPICH's modules, and `rendez cc --install` found none")
            .with_help("put MPICH's `mpifort` in PATH, as Debian's libmpich-dev does, and install again"));
    }
    let error = Command::new(&compiler[0]).args(&compiler[1..]).args(flags.around(&arguments)).exec();
    Err(InputError::new(format!("cannot start {}: {error}", compiler[0].display())))
}

/// The words that start the compiler, of which there is at least one.
fn compiler(
    language: Language,
    chosen: Option<String>,
    bindings: Option<&FortranBindings>,
) -> Result<Vec<OsString>, InputError> {
    let (variables, default) = match language {
        Language::C => (["MPICH_CC", "OMPI_CC"], "cc"),
        Language::Cxx => (["MPICH_CXX", "OMPI_CXX"], "c++"),
        Language::Fortran => (["MPICH_FC", "OMPI_FC"], bindings.map_or("gfortran", |it| &it.compiler)),
    };
    let mut named = chosen.into_iter().chain(variables.iter().filter_map(|name| std::env::var(name).ok()));
    let Some(line) = named.find(|line| !line.trim().is_empty()) else { return Ok(vec![default.into()]) };
    // A variable may name a file with spaces, or a command such as `ccache gcc`.
    let words = if PathBuf::from(&line).is_file() { Some(vec![line.clone()]) } else { shlex::split(&line) };
    let words = words.filter(|words| !words.is_empty());
    let words = words.ok_or_else(|| InputError::new(format!("`{line}` is not a compiler's command")))?;
    Ok(words.into_iter().map(OsString::from).collect())
}

/// A word as a shell reads it, and a path in a flag as CMake does too: in double quotes that follow the option.
fn quoted(word: &OsStr) -> String {
    let flag = word.to_str().and_then(|text| {
        ["-I", "-L", "-Wl,"].into_iter().find_map(|option| Some((option, text.strip_prefix(option)?)))
    });
    match flag {
        Some((option, value)) if !value.contains(['"', '$', '`', '\\']) => {
            let is_bare = value.chars().all(|c| c.is_alphanumeric() || "/._-+,=".contains(c));
            if is_bare { format!("{option}{value}") } else { format!("{option}\"{value}\"") }
        }
        _ => shell::join([word]),
    }
}

//! `rendez export` and `rendez import`.

use super::args::setting;
use super::destination::Destination;
use super::format::Format;
use super::{batch::Status, inputs, output};
use clap::Args;
use rendez::InputError;
use std::path::{Path, PathBuf};

#[derive(Args)]
pub struct Export {
    /// A scenario, or a trace
    pub file: PathBuf,
    /// The C program, as NAME.c; for a trace, JSON Lines if OUT ends in .jsonl [default: standard output]
    #[arg(short, long, value_name = "OUT")]
    pub output: Option<PathBuf>,
    /// Set one of the scenario's parameters
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
    pub set: Vec<(String, String)>,
}

#[derive(Args)]
pub struct Import {
    /// An OTF2 anchor file, a SimGrid trace's index, or the name of a recording that was killed
    pub file: PathBuf,
    /// The trace to write; as JSON Lines if OUT ends in .jsonl
    #[arg(short, long, value_name = "OUT", alias = "trace")]
    pub output: PathBuf,
}

pub fn export(args: &Export) -> Result<Status, InputError> {
    if rendez::is_trace(&args.file) {
        if !args.set.is_empty() {
            return Err(InputError::new("a trace is exported as it is, so --set does not apply"));
        }
        let missing = || InputError::new("a trace is exported to a file").with_help("add -o NAME.jsonl");
        return copy(&args.file, args.output.as_ref().ok_or_else(missing)?);
    }
    let destination =
        args.output.as_deref().map(|path| Destination::new(path, Format::CProgram)).transpose()?;
    let case =
        args.set.iter().fold(inputs::read_case(&args.file)?, |case, (key, value)| case.set(key, value));
    let program = case.to_c()?;
    destination.map_or_else(|| output::print(&program), |file| file.write(program.as_bytes()))?;
    Ok(Status::Success)
}

pub fn import(args: &Import) -> Result<Status, InputError> {
    copy(&args.file, &args.output)
}

fn copy(from: &Path, to: &Path) -> Result<Status, InputError> {
    Destination::new(to, Format::Trace)?;
    rendez::open_trace(from)?.save(to).map(|()| Status::Success)
}

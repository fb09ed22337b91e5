//! `rendez report`.

use super::{batch::Status, output};
use clap::Args;
use rendez::traces::Trace;
use rendez::{Case, InputError};
use std::path::PathBuf;

#[derive(Args)]
pub struct Report {
    /// A trace
    #[arg(value_name = "TRACE")]
    pub file: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

/// The status says only whether the trace could be explained; `replay` gives that of its verdict.
pub fn go(args: &Report) -> Result<Status, InputError> {
    let trace = Trace::open(&args.file)?;
    let report = Case::of_trace(&trace)?.explain()?;
    output::print(&match args.json {
        true => serde_json::to_string(&report).expect("a report's maps have strings for keys") + "\n",
        false => output::highlight(&report.to_string()),
    })?;
    Ok(Status::Fine)
}

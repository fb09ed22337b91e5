//! `--input`: the file that rank 0 of a compiled program reads, again in every run.

use super::output;
use clap::Args;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

#[derive(Args)]
pub struct StandardInput {
    /// The file that rank 0 reads as its standard input [default: the file that this command's input comes from]
    #[arg(long, value_name = "FILE", help_heading = super::program::HEADING)]
    pub input: Option<PathBuf>,
}

impl StandardInput {
    /// The option's file, or else the one after the shell's `<`. A file that the shell has begun to read, as in
    /// `while read`, is not meant for the program.
    pub fn file(&self) -> Option<PathBuf> {
        self.input.clone().or_else(|| {
            let is_unread = rustix::fs::tell(io::stdin()) == Ok(0) && has_bytes_waiting();
            std::fs::canonicalize("/proc/self/fd/0").ok().filter(|path| is_unread && path.is_file())
        })
    }

    /// The words that give the same input to the command that repeats a finding.
    pub fn flags(&self) -> Vec<String> {
        self.file().iter().flat_map(|file| ["--input".into(), file.display().to_string()]).collect()
    }

    /// Warns if this command was sent input that the program did not get. A pipe is left unread, since it may hold
    /// the rest of the caller's script.
    pub fn warn_if_ignored(&self) {
        if self.file().is_none() && has_bytes_waiting() {
            output::warning("the program's standard input was empty; to give it one, use `--input FILE`");
        }
    }
}

fn has_bytes_waiting() -> bool {
    !io::stdin().is_terminal() && rustix::io::ioctl_fionread(io::stdin()).is_ok_and(|bytes| bytes > 0)
}

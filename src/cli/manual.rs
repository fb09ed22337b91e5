//! `rendez man` and `rendez completions`: the help, in the forms that a system installs.

use super::destination::{self, Destination};
use super::format::Format;
use super::{args::Cli, output};
use clap::{Args, Command, CommandFactory};
use rendez::InputError;
use std::path::{Path, PathBuf};

#[derive(Args)]
pub struct Man {
    /// Where to write the pages, such as ~/.local/share/man/man1
    #[arg(value_name = "DIR")]
    pub folder: PathBuf,
}

#[derive(Args)]
pub struct Completions {
    /// The shell that will read them
    pub shell: clap_complete::Shell,
}

pub fn man(args: &Man) -> Result<(), InputError> {
    destination::make_folder(&args.folder)?;
    let mut command = Cli::command().disable_help_subcommand(true);
    command.build();
    write_pages(&command, &args.folder)
}

/// A page for a command, and one for each of its subcommands.
fn write_pages(command: &Command, folder: &Path) -> Result<(), InputError> {
    let page = clap_mangen::Man::new(command.clone()).source(concat!("rendez ", env!("CARGO_PKG_VERSION")));
    let mut roff = Vec::new();
    page.render(&mut roff).expect("writing to memory does not fail");
    Destination::new(&folder.join(page.get_filename()), Format::ManPage)?.write(&roff)?;
    command.get_subcommands().filter(|sub| !sub.is_hide_set()).try_for_each(|sub| write_pages(sub, folder))
}

pub fn completions(args: &Completions) -> Result<(), InputError> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "rendez", &mut script);
    output::print(&String::from_utf8_lossy(&script))
}

//! `rendez example`: the examples travel in the binary.

use super::destination::{self, Destination};
use super::output;
use clap::Args;
use include_dir::{Dir, File, include_dir};
use rendez::InputError;
use std::path::{Path, PathBuf};

static EXAMPLES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/examples");

/// The folder whose examples need no prefix even if another has one of the same name.
const MAIN_FOLDER: &str = "scenarios";

#[derive(Args)]
pub struct Example {
    /// An example, such as `compositor`, or a folder of them, such as `faults`
    pub name: Option<String>,
    /// Write it into this folder instead of printing it; with no name, write them all
    #[arg(short, long, value_name = "DIR")]
    pub output: Option<PathBuf>,
}

pub fn main(args: &Example) -> Result<(), InputError> {
    let chosen = args.name.as_deref().map_or_else(|| Ok(files(&EXAMPLES)), find)?;
    match (&args.output, &chosen[..]) {
        (Some(folder), [file]) => write(&[(folder.join(file.path().file_name().unwrap_or_default()), file)]),
        (Some(folder), _) => {
            write(&chosen.iter().map(|&file| (folder.join(file.path()), file)).collect::<Vec<_>>())
        }
        (None, [file]) => output::print(&String::from_utf8_lossy(file.contents())),
        (None, _) => output::print(&listing(&chosen)),
    }
}

fn files(folder: &'static Dir<'static>) -> Vec<&'static File<'static>> {
    let mut all: Vec<_> = folder.dirs().flat_map(files).collect();
    all.sort_by_key(|file| !file.path().starts_with(MAIN_FOLDER));
    all.extend(folder.files());
    all
}

/// A name is a folder, or the end of an example's path, with or without its extension.
fn find(name: &str) -> Result<Vec<&'static File<'static>>, InputError> {
    let name = name.trim_start_matches("examples/").trim_end_matches('/');
    if let Some(folder) = EXAMPLES.get_dir(name) {
        return Ok(files(folder));
    }
    let all = files(&EXAMPLES);
    let named =
        |file: &&File<'_>| file.path().ends_with(name) || file.path().with_extension("").ends_with(name);
    match all.iter().copied().filter(named).collect::<Vec<_>>()[..] {
        [] => {
            let stems = all.iter().filter_map(|file| file.path().file_stem()?.to_str());
            Err(InputError::new(format!("there is no example `{name}`; `rendez example` lists them"))
                .suggest(name, stems))
        }
        [file] => Ok(vec![file]),
        [file, ..] if file.path().starts_with(MAIN_FOLDER) => Ok(vec![file]),
        ref several => {
            let paths: Vec<_> = several.iter().map(|file| format!("`{}`", file.path().display())).collect();
            Err(InputError::new(format!("several examples are called `{name}`"))
                .with_help(format!("write {}", paths.join(" or "))))
        }
    }
}

fn listing(files: &[&File<'_>]) -> String {
    let width = files.iter().map(|file| file.path().as_os_str().len()).max().unwrap_or(0);
    let line = |file: &&File<'_>| format!("{:width$}  {}\n", file.path().display(), summary(file));
    let lines: String = files.iter().map(line).collect();
    format!("{lines}\n`rendez example NAME` prints one, and `-o DIR` writes it.\n")
}

/// A scenario's title, or else the first sentence of the comment that a file starts with.
fn summary<'a>(file: &'a File<'_>) -> &'a str {
    let text = file.contents_utf8().unwrap_or("");
    let title = text.lines().find_map(|line| line.strip_prefix("title = \"")?.strip_suffix('"'));
    let comment = || {
        text.lines()
            .map(|line| line.trim_matches(['/', '*', '!', '#', '"', ' ']))
            .find(|line| !line.is_empty())
    };
    title.or_else(|| comment()?.split(". ").next()).unwrap_or("").trim_end_matches('.')
}

/// Writes all of the files or, if one would replace something that the user has changed, none.
fn write(files: &[(PathBuf, &File<'_>)]) -> Result<(), InputError> {
    let differs = |(path, file): &&(PathBuf, &File<'_>)| {
        path.symlink_metadata().is_ok()
            && !(path.is_file() && std::fs::read(path).is_ok_and(|old| old == file.contents()))
    };
    if let Some((path, _)) = files.iter().find(differs) {
        return Err(InputError::new(format!("{} exists and differs from the example", path.display()))
            .with_help("move it away, or give another folder"));
    }
    for (path, file) in files {
        destination::make_folder(path.parent().unwrap_or(Path::new(".")))?;
        Destination::replacing_anything(path)?.write(file.contents())?;
        output::print(&format!("{}\n", path.display()))?;
    }
    Ok(())
}

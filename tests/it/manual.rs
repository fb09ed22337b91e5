//! The manual is true: its commands run, and its links lead somewhere.
//!
//! In an `sh` block, each line that starts with `rendez` must exit with 0, or as its `# exit N` says. A block
//! whose first line is a comment with only a file's name is that file. A page has one folder, with the examples. Each line
//! of an `output` block must be one that the commands of the last `sh` block have printed.

use crate::support::{Ran, Scratch};
use std::path::{Path, PathBuf};
use std::process::Command;

fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let listed =
        [root.into(), root.join("docs")].into_iter().flat_map(|folder: PathBuf| folder.read_dir().unwrap());
    let paths = listed
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|end| end == "md"));
    paths.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

fn file_name(block: &str) -> Option<&str> {
    let line = block.lines().next()?;
    line.strip_prefix("# ")
        .or(line.strip_prefix("// "))
        .filter(|name| name.contains('.') && !name.contains(' '))
}

#[test]
fn the_commands_that_the_manual_shows_work() {
    let bin = Path::new(env!("CARGO_BIN_EXE_rendez")).parent().unwrap();
    let path = format!("{}:{}", bin.display(), std::env::var("PATH").unwrap());
    let (mut commands, mut failures) = (0, Vec::new());
    for (page, text) in pages() {
        let folder = Scratch::new();
        folder.rendez("example -o examples").exits(0);
        let mut printed = String::new();
        for (language, block) in
            text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
        {
            file_name(block).into_iter().for_each(|name| _ = folder.write(name, block));
            match language {
                "sh" => printed.clear(),
                "output" => {
                    let missing =
                        block.lines().filter(|line| !printed.lines().any(|printed| printed == *line));
                    failures.extend(missing.map(|line| format!("{}: not printed: {line}", page.display())));
                }
                _ => {}
            }
            for line in block
                .replace("\\\n", "")
                .lines()
                .filter(|line| language == "sh" && line.starts_with("rendez "))
            {
                let status = line.rsplit_once("# exit ").map_or(0, |(_, rest)| rest[..1].parse().unwrap());
                let mut shell = Command::new("sh");
                shell.args(["-c", line]).env("PATH", &path).current_dir(folder.path(""));
                let ran = Ran::from(shell.output().unwrap());
                if ran.status != Some(status) {
                    failures.push(format!("{}: {line}\n{:?} {}", page.display(), ran.status, ran.stderr));
                }
                printed += &ran.stdout;
                commands += 1;
            }
        }
    }
    assert!(failures.is_empty() && commands > 20, "of {commands} commands:\n{}", failures.join("\n"));
}

/// The anchors that GitHub gives to a page's headings.
fn anchors(text: &str) -> Vec<String> {
    let prose: String = text.split("```").step_by(2).collect();
    let headings = prose.lines().filter_map(|line| line.strip_prefix('#')?.split_once(' '));
    let is_kept = |letter: &char| letter.is_alphanumeric() || "-_".contains(*letter);
    headings
        .map(|(_, words)| words.to_lowercase().replace(' ', "-").chars().filter(is_kept).collect())
        .collect()
}

#[test]
fn every_link_leads_to_a_file_and_its_heading() {
    let mut broken = Vec::new();
    for (page, text) in pages() {
        let prose: String = text.split('`').step_by(2).collect();
        let targets = prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        let leads_somewhere = |target: &str| match target.split_once('#') {
            None => page.with_file_name(target).exists(),
            Some(("", anchor)) => anchors(&text).contains(&anchor.into()),
            Some((file, anchor)) => std::fs::read_to_string(page.with_file_name(file))
                .is_ok_and(|text| anchors(&text).contains(&anchor.into())),
        };
        let lost = targets.filter(|target| !target.contains("://") && !leads_somewhere(target));
        broken.extend(lost.map(|target| format!("{}: {target}", page.display())));
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_tutorials_matrix_fits_a_screen_and_its_cure_holds_at_the_size_of_its_problem() {
    let (folder, text) = (Scratch::new(), include_str!("../../docs/tutorial.md"));
    let blocks = text.split("```toml\n").skip(1).filter_map(|rest| rest.split("```").next());
    let sizes: Vec<_> = blocks
        .map(|block| {
            folder.write(file_name(block).unwrap(), block);
            block.parse::<toml::Table>().unwrap()["params"].clone()
        })
        .collect();
    // The test of the manual's commands runs `check cured.toml`, and no command of the page changes the size.
    assert!(sizes.len() == 2 && sizes[0] == sizes[1] && !text.contains("--set requests"), "{sizes:?}");
    let table = folder.rendez("sim server.toml --matrix profile=all").exits(1).stdout;
    assert!(table.lines().count() <= 24, "{table}");
    assert!(table.contains("served others 3 times in a row while rank 2 waited"), "{table}");
}

//! Builds a copy of the sources with mutants patched in, each behind its own environment variable.
//!
//! A mutant is a TOML file in a folder of `tests/mutants/`. Each `[[edit]]` replaces the one occurrence of
//! `find` in `file`; in `replace`, the word `MUTANT` stands for a `bool` that says whether the mutant is on.
//! Other keys are for the test that owns the folder.

use serde::Deserialize;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Edit {
    file: PathBuf,
    find: String,
    replace: String,
}

/// A seeded fault.
#[derive(Deserialize)]
pub struct Mutant {
    /// Its file's stem.
    #[serde(skip)]
    pub name: String,
    edit: Vec<Edit>,
    /// The file's other keys.
    #[serde(flatten)]
    pub keys: toml::Table,
}

impl Mutant {
    /// The mutants in a folder of `tests/mutants/`, by name.
    pub fn all(folder: &str) -> Vec<Mutant> {
        let paths = files(&Path::new("tests/mutants").join(folder));
        let load = |path: PathBuf| {
            let text = fs::read_to_string(Path::new(ROOT).join(&path)).unwrap();
            let mutant = toml::from_str(&text).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
            Mutant { name: path.file_stem().unwrap().to_string_lossy().into(), ..mutant }
        };
        paths.into_iter().filter(|path| path.extension().is_some_and(|it| it == "toml")).map(load).collect()
    }

    /// The environment variable that turns it on.
    pub fn variable(&self) -> String {
        format!("RENDEZ_MUTANT_{}", self.name.to_uppercase().replace('-', "_"))
    }
}

/// The files at or under a path of the repository, sorted.
fn files(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(Path::new(ROOT).join(path)) else { return vec![path.into()] };
    let mut found: Vec<_> = entries.flat_map(|entry| files(&path.join(entry.unwrap().file_name()))).collect();
    found.sort();
    found
}

/// A copy of the workspace, to be built apart from the real one.
pub struct Sources(BTreeMap<PathBuf, Vec<u8>>);

impl Sources {
    /// The workspace with every one of these mutants patched in. Panics if a patch no longer applies.
    pub fn mutated(mutants: &[Mutant]) -> Sources {
        let read = |path: PathBuf| (path.clone(), fs::read(Path::new(ROOT).join(path)).unwrap());
        let members = manifest()["workspace"]["members"].as_array().unwrap().clone();
        let own = ["Cargo.toml", "Cargo.lock", "src", "examples", "benches", "docs", "mpi/include"];
        let paths = members.iter().map(|member| member.as_str().unwrap()).chain(own);
        let mut sources = Sources(paths.flat_map(|path| files(Path::new(path))).map(read).collect());
        for mutant in mutants {
            mutant.edit.iter().for_each(|edit| sources.patch(mutant, edit));
        }
        sources
    }

    fn patch(&mut self, mutant: &Mutant, edit: &Edit) {
        let (name, file) = (&mutant.name, edit.file.display());
        let bytes = self.0.get_mut(&edit.file).unwrap_or_else(|| panic!("{name}: there is no {file}"));
        let text = std::str::from_utf8(bytes).unwrap();
        let found = text.matches(&edit.find).count();
        assert!(found == 1, "{name} no longer applies: {file} has this {found} times:\n{}", edit.find);
        let on = format!(
            "({{ static ON: ::std::sync::OnceLock<bool> = ::std::sync::OnceLock::new(); \
             *ON.get_or_init(|| ::std::env::var_os({:?}).is_some()) }})",
            mutant.variable()
        );
        *bytes = text.replacen(&edit.find, &edit.replace.replace("MUTANT", &on), 1).into();
    }

    /// Adds or replaces a file.
    pub fn with(mut self, path: &str, text: &str) -> Sources {
        self.0.insert(path.into(), text.into());
        self
    }

    /// Adds a package in the folder `name`, builds its test of the same name, and returns the executable.
    /// `tables` are the rest of its manifest.
    ///
    /// The build selects the whole workspace, so that third-party crates get the features that they have in
    /// the real one, and are found already built in its target directory. Only what the test needs of the
    /// workspace's own packages is compiled, and the next time only what has changed.
    pub fn build(self, name: &str, tables: &str) -> PathBuf {
        let package = format!("[package]\nname = '{name}'\nedition = '2024'\n{tables}");
        let sources = self.with(&format!("{name}/Cargo.toml"), &package).with("Cargo.toml", &apart(name));
        let temporary = Path::new(env!("CARGO_TARGET_TMPDIR"));
        for (path, bytes) in sources.0 {
            let path = temporary.join(name).join(path);
            if fs::read(&path).ok().as_ref() != Some(&bytes) {
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, bytes).unwrap();
            }
        }
        let output = Command::new(env!("CARGO"))
            .args(["test", "--no-run", "--workspace", "--test", name])
            .arg("--message-format=json-render-diagnostics")
            .env("CARGO_TARGET_DIR", temporary.parent().unwrap())
            .current_dir(temporary.join(name))
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "the mutants do not build:\n{}",
            String::from_utf8_lossy(&output.stderr)
        );
        let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>();
        let built = messages.filter_map(|message| message.ok()?["executable"].as_str().map(PathBuf::from));
        built.last().expect("a test is an executable")
    }
}

fn manifest() -> toml::Table {
    include_str!("../../Cargo.toml").parse().unwrap()
}

/// The workspace's manifest with one more member. Its packages get a version of their own, which keeps
/// their artifacts apart from the real ones, and are not optimised.
fn apart(member: &str) -> String {
    let mut manifest = manifest();
    let workspace = &mut manifest["workspace"];
    workspace["members"].as_array_mut().unwrap().push(member.into());
    let version = &mut workspace["package"]["version"];
    *version = format!("{}+{member}", version.as_str().unwrap()).into();
    let unoptimised = ["rendez-model", "rendez-protocols", "rendez-checker", member]
        .map(|package| format!("[profile.dev.package.{package}]\nopt-level = 0\nincremental = false\n"));
    manifest.to_string() + &unoptimised.concat()
}

/// This builds nothing, so it is the quick check after a change to the engine or the queues.
#[test]
fn every_patch_still_applies() {
    for folder in ["protocol", "queue"] {
        Sources::mutated(&Mutant::all(folder));
    }
}

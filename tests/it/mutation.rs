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

/// Sources that are to be built apart from the real ones.
pub struct Sources(BTreeMap<PathBuf, Vec<u8>>);

impl Sources {
    /// A copy of these files and folders of the repository.
    pub fn copy(paths: &[&str]) -> Sources {
        let read = |path: PathBuf| {
            let bytes = fs::read(Path::new(ROOT).join(&path));
            (path.clone(), bytes.unwrap_or_else(|error| panic!("{}: {error}", path.display())))
        };
        Sources(paths.iter().flat_map(|path| files(Path::new(path))).map(read).collect())
    }

    /// Adds or replaces a file.
    pub fn with(mut self, path: &str, text: &str) -> Sources {
        self.0.insert(path.into(), text.into());
        self
    }

    /// Patches in every mutant. Panics if a patch no longer applies.
    pub fn mutate(mut self, mutants: &[Mutant]) -> Sources {
        for (mutant, edit) in
            mutants.iter().flat_map(|mutant| mutant.edit.iter().map(move |edit| (mutant, edit)))
        {
            let (name, file) = (&mutant.name, edit.file.display());
            let bytes = self.0.get_mut(&edit.file).unwrap_or_else(|| panic!("{name}: {file} was not copied"));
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
        self
    }

    /// Runs `cargo` with these arguments on the sources, and returns the last executable that it built.
    ///
    /// They are kept under `name` in cargo's directory for tests' temporary files, and only changed files
    /// are written, so a second build is quick.
    pub fn build(self, name: &str, arguments: &[&str]) -> PathBuf {
        let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        let tree = home.join("sources");
        for (path, bytes) in self.0 {
            let path = tree.join(path);
            if fs::read(&path).ok().as_ref() != Some(&bytes) {
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, bytes).unwrap();
            }
        }
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(arguments).arg("--message-format=json-render-diagnostics").current_dir(tree);
        // A patch need not be tidy, even where warnings are errors.
        cargo.env("RUSTFLAGS", "--cap-lints=allow").env_remove("CARGO_ENCODED_RUSTFLAGS");
        let output = cargo.env("CARGO_TARGET_DIR", home.join("target")).output().unwrap();
        assert!(
            output.status.success(),
            "the mutants do not build:\n{}",
            String::from_utf8_lossy(&output.stderr)
        );
        let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>();
        let built = messages.filter_map(|message| message.ok()?["executable"].as_str().map(PathBuf::from));
        built.last().expect("the arguments build an executable")
    }
}

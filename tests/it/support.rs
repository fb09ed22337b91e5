//! Runs the `rendez` binary.

use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use tempfile::TempDir;

/// The binary, to be run from the root of the repository.
pub fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rendez"));
    command.current_dir(env!("CARGO_MANIFEST_DIR")).env("NO_COLOR", "1");
    command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    command
}

/// Runs the binary with arguments written as for a shell.
pub fn rendez(arguments: &str) -> Ran {
    rendez_in(env!("CARGO_MANIFEST_DIR").as_ref(), arguments)
}

/// Also makes sure that every counterexample of any test replays to the same violation.
fn rendez_in(folder: &Path, arguments: &str) -> Ran {
    let arguments = shlex::split(arguments).expect("the quotes are balanced");
    let run = |arguments: &[&str]| {
        Ran::from(command().current_dir(folder).args(arguments).output().expect("the binary starts"))
    };
    let mut words: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let ran = run(&words);
    let writes = words.iter().any(|word| ["--trace", "--artifacts", "--junit", "--"].contains(word));
    if matches!(words[..], ["check" | "sim" | "run", ..]) && ran.stdout.contains("violated") && !writes {
        let kept = TempDir::new().expect("there is a temporary folder");
        words.retain(|word| !["--json", "--brief"].contains(word));
        words.extend(["--json", "--artifacts", kept.path().to_str().expect("its name is UTF-8")]);
        for found in run(&words).json_lines().iter().filter(|found| found["verdict"] == "violated") {
            let replay =
                run(&["replay", found["trace"].as_str().expect("a violation has a trace"), "--json"]);
            let told = |report: &Value| ["verdict", "property", "message"].map(|key| report[key].clone());
            assert_eq!(told(&replay.json()), told(found), "the replay of {arguments:?}");
        }
    }
    ran
}

/// A finished command.
#[derive(Debug)]
pub struct Ran {
    /// `None` if a signal ended it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Ran {
        let text = |bytes| String::from_utf8(bytes).expect("the output is UTF-8");
        Ran { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Ran {
    /// Asserts the exit status, and shows all the output if it is another.
    #[track_caller]
    pub fn exits(self, status: i32) -> Ran {
        assert_eq!(self.status, Some(status), "\n{}{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that standard error has these words.
    #[track_caller]
    pub fn says(self, words: &str) -> Ran {
        assert!(self.stderr.contains(words), "expected `{words}` in {self:?}");
        self
    }

    /// The objects that `--json` printed.
    #[track_caller]
    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).expect("each line is JSON")).collect()
    }

    /// The one object that `--json` printed.
    #[track_caller]
    pub fn json(&self) -> Value {
        let [object] =
            self.json_lines().try_into().unwrap_or_else(|_| panic!("expected one object: {self:?}"));
        object
    }
}

/// A folder for a test's own files, removed when it is dropped.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Scratch {
        Scratch(TempDir::new().expect("there is a temporary folder"))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) -> &Scratch {
        std::fs::write(self.path(name), text).expect("the folder is writable");
        self
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).expect("the file is there")
    }

    /// Runs a shell script in this folder, with the binary on its `PATH` and the repository as `$ROOT`.
    pub fn shell(&self, script: &str) -> Ran {
        let bin = Path::new(env!("CARGO_BIN_EXE_rendez")).parent().expect("a file is in a folder");
        let path = format!("{}:{}", bin.display(), std::env::var("PATH").unwrap_or_default());
        let mut shell = Command::new("sh");
        shell.args(["-c", script]).current_dir(self.0.path()).stdin(std::process::Stdio::null());
        shell.env("PATH", path).env("ROOT", env!("CARGO_MANIFEST_DIR")).env("NO_COLOR", "1");
        shell.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")).output().expect("there is a shell").into()
    }

    /// A folder that holds a C file of the repository, built by `rendez cc` as `app`.
    pub fn with_app(source: &str) -> Scratch {
        let scratch = Scratch::new();
        scratch.shell(&format!("rendez cc -g \"$ROOT/{source}\" -o app")).exits(0);
        scratch
    }

    /// As [`rendez`], from this folder.
    pub fn rendez(&self, arguments: &str) -> Ran {
        rendez_in(self.0.path(), arguments)
    }
}

/// Where a library from conda-forge is: under `target`, where `.ci/run` installs it, unless the variable says otherwise.
pub fn conda_prefix(name: &str, variable: &str) -> String {
    std::env::var(variable).unwrap_or(format!("{}/target/conda/{name}", env!("CARGO_MANIFEST_DIR")))
}

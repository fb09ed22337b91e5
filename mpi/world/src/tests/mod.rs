//! Real tools in a world. What they print is compared with what they print on a real copy of the folder.

mod accesses;
mod files;
mod processes;
mod refusals;

use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::{Contained, Escape, Spawn, World};

const VIRTUAL_PID: u32 = 4_194_304;

const USER_FILES: &str = "
    echo 100 > state; echo 99 > state.bak; printf 'a\\nb\\nc\\n' > input
    mkdir -p data/deep empty; echo one > data/one; echo two > data/deep/two
    ln -s data/one link; ln -s data folder_link; ln -s missing dangling; echo twin > twin1; ln twin1 twin2
    printf '#!/bin/sh\\necho tool \"$@\"\\n' > tool; chmod +x tool";

/// A folder of the user's files, and a world that works in it.
struct Fixture {
    folder: PathBuf,
    world: World,
    _temporary: TempDir,
}

struct Running {
    contained: Contained,
    output: File,
}

impl Fixture {
    fn new() -> Fixture {
        Fixture::allowing(&[])
    }

    fn allowing(allowed: &[Escape]) -> Fixture {
        let temporary = tempfile::tempdir().unwrap();
        let folder = temporary.path().canonicalize().unwrap().join("work");
        fs::create_dir(&folder).unwrap();
        let fixture = Fixture { folder, world: World::new(allowed).unwrap(), _temporary: temporary };
        fixture.run_for_real(USER_FILES);
        fixture
    }

    fn shell(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", script]).current_dir(&self.folder).env("LC_ALL", "C").env("PWD", &self.folder);
        command
    }

    fn run_for_real(&self, script: &str) -> String {
        let output = self.shell(&format!("exec 2>&1; {script}")).stdin(Stdio::null()).output().unwrap();
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    fn start(&self, script: &str) -> Running {
        start(&self.world, &self.shell(script), 1)
    }

    /// What `script` prints. Nothing may be refused.
    fn run(&self, script: &str) -> String {
        let mut running = self.start(script);
        running.wait();
        assert_eq!(running.contained.refusal(), None, "{}", running.printed());
        running.printed()
    }
}

fn start(world: &World, command: &Command, seed: u64) -> Running {
    let output = tempfile::tempfile().unwrap();
    let spawn = Spawn { output: output.as_fd(), inherited: &[], virtual_pid: VIRTUAL_PID, seed };
    Running { contained: world.spawn(command, spawn).unwrap(), output }
}

impl Running {
    fn wait(&mut self) -> ExitStatus {
        eventually(|| self.contained.try_wait().unwrap())
    }

    fn printed(&self) -> String {
        let mut bytes = vec![0; self.output.metadata().unwrap().len() as usize];
        self.output.read_exact_at(&mut bytes, 0).unwrap();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Waits until it has printed `end` last, and gives what came before.
    fn until(&self, end: &str) -> String {
        eventually(|| self.printed().trim_end().strip_suffix(end).map(String::from))
    }
}

fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(result) = attempt() {
            return result;
        }
        assert!(start.elapsed() < Duration::from_secs(120), "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Everything about the files below `path`. Any change to an inode shows in its `ctime`.
fn fingerprint(path: &Path) -> String {
    let it = path.symlink_metadata().unwrap();
    let mut text = format!("{path:?} {} {} {}.{}\n", it.mode(), it.len(), it.ctime(), it.ctime_nsec());
    if it.is_dir() {
        let mut children: Vec<_> = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()).collect();
        children.sort();
        text.extend(children.iter().map(|child| fingerprint(child)));
    } else if it.is_file() {
        text += &fs::read(path).unwrap_or_default().escape_ascii().to_string();
    }
    text
}

/// Checks that `script` changes nothing, and that it prints and leaves what it really would. Gives what it printed.
fn behaves_as_for_real(fixture: &Fixture, script: &str) -> String {
    const SURVEY: &str = "find . -type d -printf '%p %m\\n' -o -printf '%p %y %m %n %s %l\\n' | sort
        find . -type f -exec cksum {} + | sort";
    let script = format!("({script}\n)\necho status $?\n{SURVEY}");
    let before = fingerprint(fixture.folder.parent().unwrap());
    let contained = fixture.run(&script);
    assert_eq!(fingerprint(fixture.folder.parent().unwrap()), before);
    let real = fixture.run_for_real(&script);
    assert!(contained == real, "in the world:\n{contained}\nfor real:\n{real}");
    assert!(real.contains("status 0\n"), "{real}");
    real
}

/// Compiles `calls.c` into the user's folder, as `calls`.
fn compile_calls(fixture: &Fixture, options: &str) {
    fs::write(fixture.folder.join("calls.c"), include_str!("calls.c")).unwrap();
    assert_eq!(fixture.run_for_real(&format!("cc -w -pthread {options} calls.c -o calls")), "");
}

//! Loom catches each fault seeded in the shared-memory queues.

use crate::mutation::{Mutant, Sources};
use std::process::Command;

/// The queues use nothing else of their crate, so they are built alone.
const PACKAGE: &str = r#"
[[test]]
name = "queues"
path = "../transports/src/shm/queue/mod.rs"
[dependencies]
loom.workspace = true
"#;

#[test]
fn loom_catches_every_queue_mutant() {
    let mutants = Mutant::all("queue");
    assert!(mutants.len() >= 3);
    let models = Sources::mutated(&mutants).build("queues", PACKAGE);
    let run = |test: &str, variable: &str| {
        let output = Command::new(&models).args([test, "--nocapture"]).env(variable, "1").output().unwrap();
        (
            output.status.success(),
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned(),
        )
    };
    let (passed, said) = run("model::", "RENDEZ_NO_MUTANT");
    assert!(passed, "the patched queues fail with every mutant off:\n{said}");
    for mutant in &mutants {
        let key = |key: &str| mutant.keys[key].as_str().unwrap();
        let (passed, said) = run(key("model"), &mutant.variable());
        assert!(
            !passed && said.contains(key("shows")),
            "{} is not caught as {:?}:\n{said}",
            mutant.name,
            key("shows")
        );
    }
}

//! `check` and a seed sweep each catch every seeded fault, most of which real libraries have had, and pass the real engine.

use crate::mutation::{Mutant, Sources};
use std::{path::Path, process::Command};

const PACKAGE: &str = r#"
[[test]]
name = "judge"
path = "judge.rs"
harness = false
[dependencies]
rendez-checker.workspace = true
rendez-model.workspace = true
rendez-protocols.workspace = true
"#;

#[test]
fn check_and_a_sweep_catch_every_protocol_mutant() {
    let mutants = Mutant::all("protocol");
    assert_eq!(mutants.len(), 17);
    let sources = Sources::mutated(&mutants).with("judge/judge.rs", include_str!("../mutants/judge.rs"));
    let judge = sources.build("judge", PACKAGE);
    let scenarios = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/mutants/scenarios");
    for mutant in &mutants {
        let verdicts = |variable: &str| -> Vec<String> {
            let scenario = scenarios.join(&mutant.name).with_extension("toml");
            let output = Command::new(&judge).arg(scenario).env(variable, "1").output().unwrap();
            assert!(output.status.success(), "{}: {}", mutant.name, String::from_utf8_lossy(&output.stderr));
            String::from_utf8_lossy(&output.stdout).lines().map(String::from).collect()
        };
        assert_eq!(verdicts("RENDEZ_NO_MUTANT"), ["holds", "passed"], "the real engine on {}", mutant.name);
        let (found, shows) = (verdicts(&mutant.variable()), mutant.keys["shows"].as_array().unwrap());
        let caught = found.len() == 2 && found.iter().all(|verdict| shows.contains(&verdict.as_str().into()));
        assert!(caught, "{} must show as one of {shows:?}; check and the sweep said {found:?}", mutant.name);
    }
}

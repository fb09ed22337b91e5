//! `check` and a seed sweep each catch every fault that real libraries have had, and pass the real engine.

use crate::mutation::{Mutant, Sources};
use std::{path::Path, process::Command};

const PACKAGE: &str = r#"
[package]
name = "judge"
edition = "2024"
[[bin]]
name = "judge"
path = "tests/mutants/judge.rs"
[dependencies]
rendez-checker.workspace = true
rendez-model.workspace = true
rendez-protocols.workspace = true
[profile.dev]
debug = false
"#;

/// The workspace's own settings, around the one package that judges.
fn manifest() -> String {
    let mut real: toml::Table = include_str!("../../Cargo.toml").parse().unwrap();
    let mut manifest: toml::Table = PACKAGE.parse().unwrap();
    real["workspace"]["members"] = vec!["model", "protocols", "checker"].into();
    real["workspace"].as_table_mut().unwrap().remove("default-members");
    manifest.extend(real.remove_entry("workspace"));
    manifest.to_string()
}

#[test]
fn check_and_a_sweep_catch_every_protocol_mutant() {
    let mutants = Mutant::all("protocol");
    assert_eq!(mutants.len(), 12);
    let sources = Sources::copy(&["Cargo.lock", "model", "protocols", "checker", "tests/mutants/judge.rs"]);
    let judge =
        sources.with("Cargo.toml", &manifest()).mutate(&mutants).build("protocol-mutants", &["build"]);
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

//! How long `rendez stress` takes to catch Rendez's own library with each mutant that real links can show.
//!
//! `cargo bench --bench mutants [-- NAME…]`. A mutant's `run_with` has the options of `rendez run` that it needs.

#[allow(dead_code)] // It is shared with the tests, which use the rest.
#[path = "../tests/it/mutation.rs"]
mod mutation;

use mutation::{Mutant, Sources};
use std::process::Command;

const PACKAGE: &str = r#"
[[test]]
name = "mutated"
path = "main.rs"
harness = false
[dependencies]
rendez.path = ".."
"#;

fn main() {
    let names: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let mutants = Mutant::all("protocol");
    let sources = Sources::mutated(&mutants).with("mutated/main.rs", include_str!("../src/main.rs"));
    let (mutated, folder) = (sources.build("mutated", PACKAGE), tempfile::tempdir().unwrap());
    assert!(Command::new(mutated).args(["cc", "--install"]).arg(folder.path()).status().unwrap().success());
    println!("{:20}{:12}{:>10}{:>10}{:>8}  C file", "mutant", "found", "programs", "seconds", "calls");
    for mutant in mutants.iter().filter(|mutant| names.is_empty() || names.contains(&mutant.name)) {
        let Some(options) = mutant.keys.get("run_with").and_then(toml::Value::as_str) else { continue };
        let mut stress = Command::new(env!("CARGO_BIN_EXE_rendez"));
        stress.args(["stress", "--json", "--", "bin/mpiexec"]).current_dir(folder.path());
        let output = stress
            .env("RENDEZ_MPIEXEC", format!("run {options}"))
            .env(mutant.variable(), "1")
            .output()
            .unwrap();
        let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        let (found, failure) =
            (report["property"].as_str().or(report["verdict"].as_str()).unwrap(), &report["failure"]);
        let seconds = report["elapsed_ns"].as_f64().unwrap_or(0.0) / 1e9;
        let [programs, calls] = [&report["programs"], &failure["calls"]].map(|it| it.as_u64().unwrap_or(0));
        let tried = if failure["c_program_fails"] == true { "fails" } else { "-" };
        println!("{:20}{found:12}{programs:>10}{seconds:>10.1}{calls:>8}  {tried}", mutant.name);
    }
}

//! `check`, a seed sweep and `verify` each catch the seeded faults, most of which real libraries have had, and pass the real engine.

use crate::mutation::{Mutant, Sources};
use std::path::{Path, PathBuf};
use std::{process::Command, sync::LazyLock};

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

static JUDGE: LazyLock<PathBuf> = LazyLock::new(|| {
    let sources = Sources::mutated(&Mutant::all("protocol"));
    sources.with("judge/judge.rs", include_str!("../mutants/judge.rs")).build("judge", PACKAGE)
});

/// The lines that the judge prints for a mutant's scenario, with this variable set.
fn verdicts(mutant: &Mutant, variable: &str, arguments: &[&str]) -> Vec<String> {
    let scenarios = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/mutants/scenarios");
    let scenario = scenarios.join(&mutant.name).with_extension("toml");
    let output = Command::new(&*JUDGE).arg(scenario).args(arguments).env(variable, "1").output().unwrap();
    assert!(output.status.success(), "{}: {}", mutant.name, String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).lines().map(String::from).collect()
}

/// Asserts that each of so many judges reports the fault as a property that it should show as.
fn assert_caught(mutant: &Mutant, arguments: &[&str], judges: usize) {
    let (found, shows) =
        (verdicts(mutant, &mutant.variable(), arguments), mutant.keys["shows"].as_array().unwrap());
    let caught =
        found.len() == judges && found.iter().all(|verdict| shows.contains(&verdict.as_str().into()));
    assert!(caught, "{} must show as one of {shows:?}; {arguments:?} said {found:?}", mutant.name);
}

#[test]
fn check_and_a_sweep_catch_every_protocol_mutant() {
    let mutants = Mutant::all("protocol");
    assert_eq!(mutants.len(), 17);
    for mutant in &mutants {
        let real = verdicts(mutant, "RENDEZ_NO_MUTANT", &[]);
        assert_eq!(real, ["holds", "passed"], "the real engine on {}", mutant.name);
        assert_caught(mutant, &[], 2);
    }
}

/// `verify` is given only the profile. This build is not optimised, so it keeps to the search that finds the fault; a
/// whole verification makes that search too.
#[test]
fn verify_catches_every_mutant_outside_collectives() {
    let mutants = Mutant::all("protocol");
    let searches =
        mutants.iter().filter_map(|mutant| Some((mutant, mutant.keys.get("verified_by")?.as_str()?)));
    assert_eq!(searches.clone().count(), 14);
    searches.for_each(|(mutant, search)| assert_caught(mutant, &["verify", search], 1));
}

#[test]
fn a_direct_search_of_three_ranks_finds_what_a_pair_and_the_rest_do() {
    let shared = ["double-wildcard", "fast-box-switch", "multi-rail", "parked-ack", "queue-jump"];
    for mutant in Mutant::all("protocol").iter().filter(|mutant| shared.contains(&mutant.name.as_str())) {
        assert_caught(mutant, &["verify", "3"], 1);
    }
}

//! How well `sim` predicts `run` under a fitted profile: `cargo bench --bench prediction`.
//!
//! The scenarios play no part in the fit. A virtual machine's speed drifts, so each turn fits afresh.

use serde_json::Value;
use std::error::Error;
use std::process::{Command, Stdio};

const SCENARIOS: [&str; 3] = ["exchange", "requests", "frames"];
const TURNS: usize = 5;
const RUNS: usize = 3;

fn rendez(arguments: &[&str]) -> Result<Vec<u8>, Box<dyn Error>> {
    let output =
        Command::new(env!("CARGO_BIN_EXE_rendez")).args(arguments).stderr(Stdio::inherit()).output()?;
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(format!("rendez {arguments:?} failed").into())
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let profile = folder.path().join("fitted.toml").display().to_string();
    let mut errors = SCENARIOS.map(|_| Vec::new());
    for _ in 0..TURNS {
        rendez(&["bench", "--transport", "shm", "--samples", "3", "--save-profile", &profile])?;
        for (name, errors) in SCENARIOS.iter().zip(&mut errors) {
            let file = format!("{}/examples/prediction/{name}.toml", env!("CARGO_MANIFEST_DIR"));
            let time = |command, field| -> Result<f64, Box<dyn Error>> {
                let report: Value =
                    serde_json::from_slice(&rendez(&[command, &file, "--profile", &profile, "--json"])?)?;
                Ok(report[field].as_f64().ok_or("the report has no time")?)
            };
            let real = median((0..RUNS).map(|_| time("run", "elapsed_ns")).collect::<Result<_, _>>()?);
            errors.push(100.0 * (time("sim", "virtual_ns")? / real - 1.0));
        }
    }
    for (name, errors) in SCENARIOS.iter().zip(errors) {
        println!("{name:10} sim is off by {:+.0}%; by turn: {errors:+.0?}", median(errors.clone()));
    }
    Ok(())
}

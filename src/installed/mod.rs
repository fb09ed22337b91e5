//! Measures and tests an MPI library that is installed on the machine: `rendez probe` and `rendez stress`.
//!
//! | part | its job |
//! |---|---|
//! | `c/` | The interpreter that runs as each rank, and the text of a failure's C file |
//! | `script/` | Test programs: drawing them, cutting them down, and writing them out |
//! | `launch/` | Compiles the interpreter, starts it with the user's launcher, and runs scripts on it |
//! | `judge/` | Shows the results of a run to the monitor |
//! | `probe/` | The experiments from which a profile is written |
//! | `stress/` | Runs scripts until one fails |
//!
//! Each part imports only from those before it.

mod judge;
mod launch;
mod probe;
mod script;
mod stress;

pub use launch::{InstalledLibrary, LAUNCHED_RANKS_MAX};
pub use probe::{PROBED_MARK, ProbeOptions, ProbedProfile, Setting, Timing};
pub use script::{REPRODUCER_MARK, STRESS_SCENARIO_MARK};
pub use stress::{Fairness, StressFailure, StressFigures, StressOptions};

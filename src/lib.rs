//! A deterministic simulator and model checker for MPI point-to-point protocols.
//!
//! A [`Case`] is a scenario with a profile and settings. It can be [checked](Case::check) over every
//! interleaving, [simulated](Case::sim) from a seed, or [run](Case::run) with real processes, and each
//! gives a [`Report`].
//!
//! ```
//! use rendez::{Case, Property};
//!
//! let both_send_first = Case::from_text("example", r#"
//!     params = { size = 8 }
//!     [[process]]
//!     ranks = "0..2"
//!     program = "send(to=1 - rank, size=size); recv(from=1 - rank)"
//! "#)?.profile("openmpi-5-sm");
//!
//! both_send_first.check()?.assert_ok();
//! both_send_first.set("size", "64KiB").check()?.assert_violates(Property::Deadlock);
//! # Ok::<(), rendez::InputError>(())
//! ```
//!
//! The layers underneath are public too, for a [protocol](plugin), a [`Policy`] or a [`LinkModel`] of your own, for programs
//! that are not scenarios, and for applications on the real [`transports`].

// The command uses only the public interface, by the names that any other program would.
extern crate self as rendez;

mod case;
mod check;
mod cli;
mod command;
mod coverage;
mod explain;
mod findings;
mod footprint;
mod installed;
mod lossy;
pub mod mpi;
mod open;
mod program;
mod replay;
mod report;
mod run;
mod schedule;
mod settings;
mod settle;
mod sim;
mod simgrid_verdict;
mod suppressions;
mod trace_verdict;
mod transcript;
mod verify;
mod versions;
mod watch;
mod what_if;

pub use case::Case;
pub use command::Command;
pub use coverage::{Branching, Coverage};
pub use findings::Finding;
pub use footprint::{job_footprint, shared_memory_table};
pub use installed::{
    Fairness, InstalledLibrary, LAUNCHED_RANKS_MAX, ProbeOptions, ProbedProfile, Setting, StressFailure,
    StressFigures, StressOptions, Timing,
};
#[doc(hidden)]
pub use installed::{PROBED_MARK, REPRODUCER_MARK, STRESS_SCENARIO_MARK};
pub use open::{is_trace, open_trace};
pub use program::Program;
pub use replay::{ReplayKind, ReplayOptions};
pub use report::{Assumption, Figures, LISTED_RANKS_MAX, Printed, Report, Verdict};
pub use run::RunOptions;
pub use suppressions::Suppressions;
#[doc(hidden)]
pub use verify::SCENARIO_MARK;

pub use rendez_checker::check::Options as CheckOptions;
pub use rendez_checker::node::{Backlog, LinkModel};
pub use rendez_checker::sim::Options as SimOptions;
pub use rendez_checker::verify::Options as VerifyOptions;
pub use rendez_explore::{Escape, Options as ProgramOptions};
pub use rendez_model::{
    Frame, Property, Rank,
    finding::render::{Line, TranscriptLines},
    source::InputError,
};
pub use rendez_protocols::{Policy, Profile, Waiting, plugin};

pub use {
    rendez_checker as checker, rendez_model as model, rendez_protocols as protocols,
    rendez_recorder as recorder, rendez_traces as traces, rendez_transports as transports,
};

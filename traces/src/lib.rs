//! Rendez's traces: the file format, a trace as a workload, importers, and reports for a terminal or a browser.
//!
//! A [`TraceWriter`] writes a file and a [`Trace`] reads one. [`Calls`] makes its calls again, and an
//! [`Analysis`] gathers what the reports show.

mod analysis;
mod calls;
mod format;
pub mod import;
mod judge;
mod line_feeds;
mod observers;
pub mod picture;
mod service;
pub mod terminal;
pub mod time;

pub use analysis::{Analysis, CallKind, CutOffRanks, FinalState, Hang, MessageHistory, Timeline, Totals};
pub use calls::{Calls, Fidelity, Held, RecordedResults, TraceProgram};
pub use format::*;
pub use observers::{DepartureFinder, Divergence, ExpectedRecords, Tracer};
pub use service::{SenderService, ServiceLog};

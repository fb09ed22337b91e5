//! Rendez's traces: the file format, a trace as a workload, importers, and reports for a terminal or a browser.
//!
//! A [`TraceWriter`] writes a file and a [`Trace`] reads one. [`Calls`] makes its calls again, and a
//! [`Survey`] gathers what the reports tell.

mod calls;
mod follow;
mod format;
pub mod import;
mod judge;
mod line_feeds;
pub mod picture;
mod service;
mod survey;
pub mod terminal;

pub use calls::{Calls, Fidelity, Recital, RecordedResults};
pub use follow::{Divergence, ExpectedRecords, Rematch, Tracer};
pub use format::*;
pub use service::{ServiceLog, Tally};
pub use survey::{CallKind, CutOffRanks, Hang, Passage, Pen, Standing, Survey, Totals};

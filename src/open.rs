//! Opens anything that can be read as a trace.

use crate::InputError;
use rendez_recorder::Logs;
use rendez_traces::{Trace, import};
use std::path::Path;

/// Whether [`open_trace`] is the way to read a path.
pub fn is_trace(path: &Path) -> bool {
    Logs::of(path).exist() || Trace::is_at(path) || import::Foreign::at(path).is_some()
}

/// Opens a trace in either of Rendez's forms, an OTF2 archive or a SimGrid trace. If a recording under this
/// name is still going on, or was killed before it could write its trace, its ranks' logs are read.
pub fn open_trace(path: &Path) -> Result<Trace, InputError> {
    let logs = Logs::of(path);
    match import::Foreign::at(path) {
        _ if logs.exist() => logs.read(),
        Some(foreign) => foreign.import(path),
        None => Trace::open(path),
    }
}

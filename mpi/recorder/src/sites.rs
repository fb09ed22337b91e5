//! The job's call sites, each a whole call stack, and their places in the source.

use crate::log;
use rendez_debuginfo::{DebugInfo, drop_fortran_start, most_telling, script_frame};
use rendez_model::{FastMap, Frame, Location, Site};
use std::path::Path;

/// A trace's stacks are in one block of it, so those past about this many bytes are left out.
const STACK_BYTES_MAX: usize = 16 << 20;

/// A frame as the shim logs it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum LoggedFrame {
    /// An address in an executable or a shared library. With no object, it may be the number of an exported statement.
    Native {
        object: String,
        return_address: u64,
    },
    Script {
        function: String,
        file: String,
        line: u32,
    },
}

impl LoggedFrame {
    /// The frames in some fields of a record.
    pub fn all(mut fields: &[u64]) -> Vec<LoggedFrame> {
        let mut frames = Vec::new();
        while let Some((&number, rest)) = fields.split_first() {
            let (path, rest) = log::text(rest);
            let function;
            (function, fields) = log::text(rest);
            frames.push(match function.is_empty() {
                true => LoggedFrame::Native { object: path, return_address: number },
                false => LoggedFrame::Script { function, file: path, line: number as u32 },
            });
        }
        frames
    }

    fn in_source(&self, debug_info: &mut DebugInfo) -> Vec<Frame> {
        match self {
            // A return address may belong to the line after the call.
            LoggedFrame::Native { object, return_address } => {
                debug_info.native_frames(Path::new(object), return_address.saturating_sub(1))
            }
            LoggedFrame::Script { function, file, line } => {
                vec![script_frame(function, Path::new(file), *line)]
            }
        }
    }
}

/// A way by which the program came to call an MPI function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct CallSite {
    /// The MPI function.
    call: String,
    /// Innermost first.
    frames: Vec<LoggedFrame>,
}

/// A site in the source.
pub(crate) struct Located {
    pub site: Site,
    /// It has a line if some of its code has debug information.
    pub location: Location,
    /// Empty if the trace has no more room for stacks.
    pub stack: Vec<Frame>,
}

/// Gives one number to a call site, whichever ranks report it.
#[derive(Debug, Default)]
pub(crate) struct Sites {
    numbers: FastMap<CallSite, Site>,
    /// By number.
    all: Vec<CallSite>,
}

impl Sites {
    pub fn add(&mut self, call: String, frames: Vec<LoggedFrame>) -> Site {
        *self.numbers.entry(CallSite { call, frames }).or_insert_with_key(|site| {
            self.all.push(site.clone());
            Site(self.all.len() as u32 - 1)
        })
    }

    /// The MPI function that is called at a site.
    pub fn call(&self, site: Site) -> &str {
        self.all.get(site.index()).map_or("an unknown call", |site| &site.call)
    }

    /// Every site with its place.
    pub fn locate(&self) -> impl Iterator<Item = Located> {
        let mut debug_info = DebugInfo::default();
        let mut known: FastMap<&LoggedFrame, Vec<Frame>> = FastMap::default();
        let mut stack_bytes = 0;
        (0..).map(Site).zip(&self.all).map(move |(site, CallSite { call, frames })| {
            let mut stack = Vec::new();
            for frame in without_start_up(frames) {
                stack.extend_from_slice(
                    known.entry(frame).or_insert_with(|| frame.in_source(&mut debug_info)),
                );
            }
            drop_fortran_start(&mut stack);
            let location = location(call, &stack);
            stack_bytes += stack.iter().map(|it| 64 + it.to_string().len() + it.object.len()).sum::<usize>();
            Located { site, location, stack: if stack_bytes <= STACK_BYTES_MAX { stack } else { Vec::new() } }
        })
    }
}

/// Leaves out the frames that start a process or a thread, so that the C library's debug information is not read.
fn without_start_up(frames: &[LoggedFrame]) -> &[LoggedFrame] {
    let in_libc =
        |at: usize| matches!(&frames[at], LoggedFrame::Native { object, .. } if object.contains("/libc.so"));
    // Only `_start`, in the executable, lies outside the C library's frames.
    let mut len = frames.len() - usize::from(frames.len() > 2 && in_libc(frames.len() - 2));
    while len > 1 && in_libc(len - 1) {
        len -= 1;
    }
    &frames[..len]
}

fn location(call: &str, stack: &[Frame]) -> Location {
    let Some(Frame { function, file, line, .. }) = most_telling(stack) else {
        return Location { file: "the program".into(), line: 0, column: 0, text: call.into() };
    };
    let text = function.as_ref().map_or(call.into(), |function| format!("{call} in {function}"));
    Location { file: file.clone(), line: *line, column: u32::from(*line > 0), text }
}

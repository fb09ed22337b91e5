//! A call stack as reports show it.

use crate::{DebugInfo, FORTRAN_MAIN, object_and_offset, shortened};
use rendez_model::Frame;
use std::path::Path;

/// A source file whose path has one of these is an installed package's, and not one that the user would change.
const INSTALLED: [&str; 6] =
    ["/usr/include/", "/include/c++/", "/usr/lib/", "/lib/python3", "/mpi4py/", "<frozen "];

impl DebugInfo {
    /// As [`DebugInfo::frames`]. Without debug information there is one frame, whose file is the object and the address.
    pub fn native_frames(&mut self, object: &Path, address: u64) -> Vec<Frame> {
        let in_source = |frame: crate::Frame| Frame {
            function: frame.function,
            file: frame.file.display().to_string(),
            line: frame.line,
            object: file_name(object),
        };
        let frames: Vec<_> = self.frames(object, address).into_iter().map(in_source).collect();
        if !frames.is_empty() {
            return frames;
        }
        let (function, file) = (self.function(object, address), object_and_offset(object, address));
        vec![Frame { function, file, line: 0, object: file_name(object) }]
    }
}

/// The frame of an interpreted function.
pub fn script_frame(function: &str, file: &Path, line: u32) -> Frame {
    let (function, object) = (Some(function.into()), file_name(file));
    Frame { function, file: shortened(file).display().to_string(), line, object }
}

/// Drops the `main` that calls a Fortran program, which is the compiler's. The frames are innermost first.
pub fn drop_fortran_start(frames: &mut Vec<Frame>) {
    if let [.., program, main] = &frames[..]
        && main.function.as_deref() == Some("main")
        && (program.function.as_deref() == Some(FORTRAN_MAIN) || is_fortran(&main.file))
    {
        frames.pop();
    }
}

/// The innermost of the frames that tell the user most.
pub fn most_telling(frames: &[Frame]) -> Option<&Frame> {
    frames.iter().min_by_key(|frame| Interest::of(frame))
}

/// How much a frame tells the user, best first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Interest {
    OwnSource,
    InstalledSource,
    /// It has a function's name, or is in the executable.
    Recognisable,
    AddressInLibrary,
}

impl Interest {
    fn of(frame: &Frame) -> Interest {
        match frame.line {
            0 if frame.function.is_none() && frame.object.contains(".so") => Interest::AddressInLibrary,
            0 => Interest::Recognisable,
            _ if INSTALLED.iter().any(|part| frame.file.contains(part)) => Interest::InstalledSource,
            _ => Interest::OwnSource,
        }
    }
}

fn is_fortran(file: &str) -> bool {
    Path::new(file).extension().is_some_and(|it| it.to_string_lossy().starts_with(['f', 'F']))
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().display().to_string()
}

//! The frames of a Python script, read from CPython's own structures.
//!
//! mpi4py gives up the interpreter's lock around an MPI call, and the interpreter's interface to frames would need it,
//! allocate and change reference counts. So they are read as `faulthandler` reads them. Only their thread changes them.

use super::objects;
use rendez_control::agent::StackFrame;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;
use twox_hash::XxHash3_64;

/// Where one version of CPython keeps things, in bytes from the start of each structure.
struct Layout {
    version: &'static str,
    /// The pointers that lead from a `PyThreadState` to its innermost frame.
    innermost: &'static [usize],
    /// A frame's caller, its code object and its place in that code.
    previous: usize,
    code: usize,
    position: Position,
    /// A code object's `co_filename`, which its `co_name` follows.
    file: usize,
    /// The size of a `PyASCIIObject`, and of a `PyCompactUnicodeObject`.
    ascii_header: usize,
    unicode_header: usize,
}

enum Position {
    /// An `int` that counts in units of so many bytes.
    Index { at: usize, unit: c_int },
    /// A pointer into the instructions, which start at `start` in the code object.
    Pointer { at: usize, start: usize },
}

const V3_9: Layout = Layout {
    version: "3.9.",
    innermost: &[24],
    previous: 24,
    code: 32,
    position: Position::Index { at: 104, unit: 1 },
    file: 104,
    ascii_header: 48,
    unicode_header: 72,
};
const V3_10: Layout = Layout { version: "3.10.", position: Position::Index { at: 96, unit: 2 }, ..V3_9 };
const V3_11: Layout = Layout {
    version: "3.11.",
    innermost: &[56, 8],
    previous: 48,
    position: Position::Pointer { at: 56, start: 184 },
    file: 112,
    ..V3_9
};
const V3_12: Layout = Layout {
    version: "3.12.",
    innermost: &[56, 0],
    previous: 8,
    code: 0,
    position: Position::Pointer { at: 56, start: 192 },
    file: 112,
    ascii_header: 40,
    unicode_header: 56,
};
const V3_13: Layout = Layout {
    version: "3.13.",
    innermost: &[72],
    position: Position::Pointer { at: 56, start: 200 },
    ..V3_12
};
const V3_14: Layout =
    Layout { version: "3.14.", position: Position::Pointer { at: 56, start: 208 }, ..V3_13 };

/// The same in all of those versions.
const OBJECT_TYPE: usize = 8;
const STRING_LENGTH: usize = 16;
const STRING_STATE: usize = 32;

/// The interpreter that this process is, with two functions of it that only read.
struct Interpreter {
    layout: &'static Layout,
    thread_state: extern "C" fn() -> usize,
    line_of: extern "C" fn(usize, c_int) -> c_int,
    code_type: usize,
}

static INTERPRETER: OnceLock<Interpreter> = OnceLock::new();

pub(super) fn load() {
    if let Some(interpreter) = Interpreter::find() {
        INTERPRETER.get_or_init(|| interpreter);
    }
    // The program must not see the failure of a look-up. The second call frees the first one's message.
    // SAFETY: It takes no arguments.
    let _ = unsafe { [libc::dlerror(), libc::dlerror()] };
}

/// An address in the code of an interpreter whose frames can be read.
pub(super) fn interpreter() -> Option<usize> {
    INTERPRETER.get().map(|interpreter| interpreter.line_of as usize)
}

impl Interpreter {
    fn find() -> Option<Interpreter> {
        let symbol = |name: &CStr| {
            // SAFETY: The name ends with a zero.
            Some(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }).filter(|it| !it.is_null())
        };
        // SAFETY: These are the functions' types in every version, and the first may be called at any time.
        let (version, thread_state, line_of) = unsafe {
            use std::mem::transmute;
            (
                CStr::from_ptr(transmute::<*mut c_void, extern "C" fn() -> *const c_char>(symbol(
                    c"Py_GetVersion",
                )?)()),
                transmute::<*mut c_void, extern "C" fn() -> usize>(symbol(c"PyGILState_GetThisThreadState")?),
                transmute::<*mut c_void, extern "C" fn(usize, c_int) -> c_int>(symbol(c"PyCode_Addr2Line")?),
            )
        };
        // A build without the global lock, or one that traces references, has larger objects.
        if symbol(c"_Py_DecRefShared").or(symbol(c"PyModule_Create2TraceRefs")).is_some() {
            return None;
        }
        let layouts = [&V3_9, &V3_10, &V3_11, &V3_12, &V3_13, &V3_14];
        let layout = layouts.into_iter().find(|it| version.to_bytes().starts_with(it.version.as_bytes()))?;
        Some(Interpreter { layout, thread_state, line_of, code_type: symbol(c"PyCode_Type")?.addr() })
    }
}

/// A field of one of the interpreter's structures.
fn field<T: Copy>(structure: usize, offset: usize) -> T {
    // SAFETY: Every caller here has the structure from this thread's live frames, and the offset from the `Layout`.
    unsafe { std::ptr::with_exposed_provenance::<T>(structure + offset).read() }
}

/// One activation of a Python function.
pub(super) struct Frame {
    interpreter: &'static Interpreter,
    code: usize,
    /// How many bytes into its code it is.
    offset: c_int,
    file: Text,
}

/// This thread's frames, innermost first, if it is in the interpreter.
pub(super) fn frames(is_in_interpreter: bool) -> impl Iterator<Item = Frame> {
    INTERPRETER.get().filter(|_| is_in_interpreter).into_iter().flat_map(|interpreter| {
        let follow = |from: usize, &offset: &usize| (from != 0).then(|| field::<usize>(from, offset));
        let innermost = interpreter.layout.innermost.iter().try_fold((interpreter.thread_state)(), follow);
        let all = std::iter::successors(innermost, move |&frame| follow(frame, &interpreter.layout.previous));
        all.take_while(|&frame| frame != 0).filter_map(|frame| Frame::read(interpreter, frame))
    })
}

impl Frame {
    /// `None` for a frame of the interpreter's own.
    fn read(interpreter: &'static Interpreter, frame: usize) -> Option<Frame> {
        let layout = interpreter.layout;
        // From 3.14, the low bits of a reference are flags.
        let code = field::<usize>(frame, layout.code) & !3;
        if code == 0 || field::<usize>(code, OBJECT_TYPE) != interpreter.code_type {
            return None;
        }
        let offset = match layout.position {
            Position::Index { at, unit } => field::<c_int>(frame, at) * unit,
            Position::Pointer { at, start } => field::<usize>(frame, at).wrapping_sub(code + start) as c_int,
        };
        let file = Text::read(layout, field(code, layout.file));
        let is_internal = [&b"<frozen importlib"[..], b"<shim>"].iter().any(|it| file.bytes.starts_with(it));
        (!is_internal).then_some(Frame { interpreter, code, offset, file })
    }

    fn function(&self) -> Text {
        let layout = self.interpreter.layout;
        Text::read(layout, field(self.code, layout.file + 8))
    }

    /// The same in every process, wherever the script lies.
    pub fn hash(&self) -> u64 {
        let file_name = self.file.bytes.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        let line = (self.interpreter.line_of)(self.code, -1);
        let place = u64::from(line as u32) << 32 | u64::from(self.offset as u32);
        XxHash3_64::oneshot_with_seed(XxHash3_64::oneshot_with_seed(place, self.function().bytes), file_name)
    }

    pub fn describe(&self) -> StackFrame {
        let line = (self.interpreter.line_of)(self.code, self.offset).max(0) as u32;
        StackFrame::Script { function: self.function().decode(), file: self.file.decode(), line }
    }
}

/// The characters of a Python string.
struct Text {
    bytes: &'static [u8],
    /// How many bytes each takes.
    width: usize,
}

impl Text {
    fn read(layout: &Layout, string: usize) -> Text {
        let state = field::<u8>(string, STRING_STATE);
        let (width, is_compact, is_ascii) =
            (usize::from(state >> 2 & 7), state >> 5 & 1 == 1, state >> 6 & 1 == 1);
        if !is_compact {
            return Text { bytes: b"?", width: 1 };
        }
        let start = string + if is_ascii { layout.ascii_header } else { layout.unicode_header };
        // SAFETY: A compact string's characters follow its header, and its frame keeps it alive.
        let bytes = unsafe { objects::bytes(start..start + width * field::<usize>(string, STRING_LENGTH)) };
        Text { bytes, width }
    }

    fn decode(&self) -> String {
        let number = |bytes: &[u8]| bytes.iter().rev().fold(0, |high, &byte| high << 8 | u32::from(byte));
        let character = |bytes| char::from_u32(number(bytes)).unwrap_or(char::REPLACEMENT_CHARACTER);
        self.bytes.chunks(self.width).map(character).collect()
    }
}

//! The program's call sites, each a whole call stack, and their files and lines.

use indexmap::IndexMap;
use rendez_control::agent::{CallStack, StackFrame, StackId};
use rendez_debuginfo::{DebugInfo, drop_fortran_start, most_telling, script_frame};
use rendez_model::finding::render::phrases;
use rendez_model::{FastMap, Frame, Location, Site};
use std::path::Path;

/// Numbers a job's call sites, and finds them in the source when asked.
#[derive(Debug, Default)]
pub(crate) struct Sites {
    /// In the order of their numbers. A rank may name a stack before it defines it, or die without doing so.
    stacks: IndexMap<StackId, Option<CallStack>, foldhash::fast::RandomState>,
    debug_info: DebugInfo,
    /// The lines of each source file that has been read. A file that cannot be read has none.
    sources: FastMap<String, Vec<String>>,
    located: FastMap<Site, Location>,
}

impl Sites {
    /// Notes the frames of a stack. Each process that meets the stack sends them, and the first is kept.
    pub fn define(&mut self, id: StackId, stack: CallStack) {
        self.stacks.entry(id).or_default().get_or_insert(stack);
    }

    /// The number of a stack.
    pub fn site(&mut self, id: StackId) -> Site {
        let entry = self.stacks.entry(id);
        let site = Site(entry.index() as u32);
        entry.or_default();
        site
    }

    /// The MPI function called there; empty for a crash, an exit or an access to memory.
    pub fn function(&self, site: Site) -> &str {
        self.defined(site).map_or("", |stack| &stack.function)
    }

    /// "`MPI_Send` at ring.c:12", for the middle of a sentence.
    pub fn describe(&mut self, site: Site) -> String {
        let at = self.locate(site);
        let function = self.function(site);
        phrases::call_at(if function.is_empty() { "its end" } else { function }, &at)
    }

    /// The frame that tells the user most. Without debug information, the file is the object and an address in it,
    /// and the line is 0.
    pub fn locate(&mut self, site: Site) -> Location {
        if let Some(location) = self.located.get(&site) {
            return location.clone();
        }
        let frame = most_telling(&self.stack(site)).cloned();
        let text = match self.function(site) {
            "" => "the end of the process",
            function => function,
        };
        let mut location = Location { file: "the program".into(), line: 0, column: 0, text: text.into() };
        let Some(Frame { file, line, .. }) = frame else { return location };
        if line > 0 {
            location.column = 1;
            let lines = self.sources.entry(file.clone()).or_insert_with_key(|file| lines_of(file));
            if let Some(statement) = lines.get(line as usize - 1) {
                location.column += statement.chars().take_while(|c| c.is_whitespace()).count() as u32;
                location.text = statement.trim().into();
            }
        }
        self.located.entry(site).or_insert(Location { file, line, ..location }).clone()
    }

    /// The program's frames, innermost first, with those of inlined calls.
    pub fn stack(&mut self, site: Site) -> Vec<Frame> {
        let stack = self.stacks.get_index(site.index()).and_then(|(_, stack)| stack.as_ref());
        let mut frames = Vec::new();
        for frame in stack.iter().flat_map(|stack| &stack.frames) {
            match frame {
                StackFrame::Native { object, address } => {
                    frames.extend(self.debug_info.native_frames(Path::new(object), *address));
                }
                StackFrame::Script { function, file, line } => {
                    frames.push(script_frame(function, Path::new(file), *line));
                }
            }
        }
        drop_fortran_start(&mut frames);
        frames
    }

    fn defined(&self, site: Site) -> Option<&CallStack> {
        self.stacks.get_index(site.index())?.1.as_ref()
    }
}

fn lines_of(file: &str) -> Vec<String> {
    String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).lines().map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn script(file: &str, line: u32) -> StackFrame {
        StackFrame::Script { function: "f".into(), file: file.into(), line }
    }

    #[test]
    fn a_stack_may_be_defined_after_it_has_been_numbered_and_located() {
        let mut sites = Sites::default();
        let [first, second, again] = [7, 3, 7].map(|hash| sites.site(StackId(hash)));
        assert_eq!([first, second, again], [Site(0), Site(1), Site(0)]);
        assert_eq!(sites.locate(second).file_and_line(), "the program");

        sites.define(StackId(3), CallStack { function: "MPI_Send".into(), frames: vec![script("a.py", 4)] });
        assert_eq!(sites.site(StackId(3)), second);
        assert_eq!(sites.describe(second), "MPI_Send at a.py:4");
    }

    #[test]
    fn a_site_is_located_at_the_innermost_frame_that_tells_most() {
        let native = |object: &str| StackFrame::Native { object: object.into(), address: 0x10 };
        let frames = [
            native("/no/libsolver.so.3"),
            native("/no/app"),
            script("/usr/include/boost/mpi.hpp", 1),
            script("inner.c", 2),
            script("outer.c", 3),
        ];
        let expected =
            ["libsolver.so.3+0x10", "app+0x10", "/usr/include/boost/mpi.hpp:1", "inner.c:2", "inner.c:2"];
        let mut sites = Sites::default();
        for (len, expected) in (1..).zip(expected) {
            let id = StackId(len as u64);
            sites.define(id, CallStack { function: "MPI_Recv".into(), frames: frames[..len].into() });
            let site = sites.site(id);
            assert_eq!(sites.locate(site).file_and_line(), expected);
            assert_eq!(sites.stack(site).len(), len);
        }
    }
}

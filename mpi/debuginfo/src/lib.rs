//! Finds the function, file and line of an address in a compiled program, from its DWARF debug information.
//!
//! The information may be in the executable or shared library itself, compressed or not, in split DWARF files,
//! or in a separate debug file.

mod separate;
mod stack;
mod symbols;

pub use stack::{drop_fortran_start, most_telling, script_frame};

use addr2line::{FunctionName, Loader, gimli};
use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use symbols::Symbols;

/// What a Fortran main program is called, since its own name is not kept.
pub const FORTRAN_MAIN: &str = "the main program";

/// A place in a program's source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// The function, as its author would write its name, if that is known.
    pub function: Option<String>,
    /// The source file. It is relative if it lies under the working directory.
    pub file: PathBuf,
    /// The line, from 1.
    pub line: u32,
}

/// The debug information of a program's object files: its executable and its shared libraries. Each is opened when
/// it is first asked about.
#[derive(Default)]
pub struct DebugInfo {
    /// `None` for an object that cannot be read.
    objects: HashMap<PathBuf, Option<Loader>>,
    symbols: HashMap<PathBuf, Symbols>,
}

impl DebugInfo {
    /// The frames at an address, innermost first: the code there, and then each call that it was inlined into.
    /// There are none if the object has no debug information for the address, or if that is damaged.
    ///
    /// The address is the one that the object was linked at, without the offset at which it was loaded.
    pub fn frames(&mut self, object: &Path, address: u64) -> Vec<Frame> {
        let loader = self.objects.entry(object.into()).or_insert_with(|| open(object));
        let Some(loader) = loader else { return Vec::new() };
        let Ok(mut found) = loader.find_frames(address) else { return Vec::new() };
        let in_source = |frame: addr2line::Frame<'_, _>| {
            let location = frame.location?;
            Some(Frame {
                function: frame.function.as_ref().and_then(source_name),
                file: shortened(Path::new(location.file?)),
                line: location.line.filter(|&line| line > 0)?,
            })
        };
        std::iter::from_fn(|| found.next().ok()?).filter_map(in_source).collect()
    }

    /// The function at an address according to the object's symbol tables, which need no debug information.
    pub fn function(&mut self, object: &Path, address: u64) -> Option<String> {
        let symbols = self.symbols.entry(object.into()).or_insert_with(|| Symbols::read(object));
        // GCC names the parts and the specialised copies of a function `name.cold`, `name.isra.0` and so on.
        let name = symbols.holding(address)?.split('.').next()?;
        Some(fortran_name(name).unwrap_or_else(|| addr2line::demangle_auto(name.into(), None).into()))
    }
}

impl fmt::Debug for DebugInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.objects.keys()).finish()
    }
}

/// How to name an address that has no [`Frame`]: "app+0x11a9". The nearest exported symbol would often mislead.
pub fn object_and_offset(object: &Path, address: u64) -> String {
    format!("{}+{address:#x}", object.file_name().unwrap_or_default().display())
}

fn open(object: &Path) -> Option<Loader> {
    let file = separate::debug_file(object).unwrap_or_else(|| object.into());
    Loader::new_with_sup(&file, separate::supplementary_file(&file)).ok()
}

/// Undoes the compiler's mangling of a function's name.
fn source_name(function: &FunctionName<impl gimli::Reader>) -> Option<String> {
    use gimli::{
        DW_LANG_Fortran03, DW_LANG_Fortran08, DW_LANG_Fortran77, DW_LANG_Fortran90, DW_LANG_Fortran95,
    };
    let fortran =
        [DW_LANG_Fortran77, DW_LANG_Fortran90, DW_LANG_Fortran95, DW_LANG_Fortran03, DW_LANG_Fortran08];
    let name = function.raw_name().ok()?;
    if !function.language.is_some_and(|language| fortran.contains(&language)) {
        // The language is not passed on: after link-time optimisation a C unit may hold C++ functions.
        return Some(addr2line::demangle_auto(name, None).into());
    }
    // gfortran calls an external procedure `name_`.
    Some(fortran_name(&name).unwrap_or_else(|| name.strip_suffix('_').unwrap_or(&name).into()))
}

/// Undoes the manglings that can only be gfortran's. It calls a module's procedure `__module_MOD_name`.
fn fortran_name(mangled: &str) -> Option<String> {
    if mangled == "MAIN__" {
        return Some(FORTRAN_MAIN.into());
    }
    let (module, procedure) = mangled.strip_prefix("__")?.split_once("_MOD_")?;
    Some(format!("{module}::{procedure}"))
}

/// A path as reports show it: relative if it lies under the working directory.
pub fn shortened(path: &Path) -> PathBuf {
    let here = std::env::current_dir().unwrap_or_default();
    path.strip_prefix(here).unwrap_or(path).components().collect()
}

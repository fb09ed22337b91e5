//! Finds debug information that was moved out of an object file. The places are those that GDB searches (its
//! manual, "Debugging Information in Separate Files").

use object::{Object, ReadCache};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Where distributions install debug files.
const SYSTEM_FOLDER: &str = "/usr/lib/debug";

type ObjectFile<'a> = object::File<'a, &'a ReadCache<File>>;

/// The debug file of an object that has been stripped, found by the object's build ID or its `.gnu_debuglink`.
pub(crate) fn debug_file(object: &Path) -> Option<PathBuf> {
    inspect(object, |parsed, folder| {
        if parsed.has_debug_symbols() {
            return None;
        }
        parsed.build_id().ok().flatten().and_then(installed_under).or_else(|| {
            let (name, checksum) = parsed.gnu_debuglink().ok()??;
            let installed = Path::new(SYSTEM_FOLDER).join(folder.strip_prefix("/").ok()?);
            // A file that is left from an earlier build would give wrong lines.
            let is_current =
                |file: &PathBuf| fs::read(file).is_ok_and(|bytes| crc32fast::hash(&bytes) == checksum);
            let folders = [folder.into(), folder.join(".debug"), installed];
            folders.into_iter().map(|folder| folder.join(OsStr::from_bytes(name))).find(is_current)
        })
    })
}

/// The file into which `dwz` has moved what a debug file has in common with others.
pub(crate) fn supplementary_file(debug_file: &Path) -> Option<PathBuf> {
    inspect(debug_file, |parsed, folder| {
        let (name, build_id) = parsed.gnu_debugaltlink().ok()??;
        let named = folder.join(OsStr::from_bytes(name));
        let is_current = inspect(&named, |other, _| Some(other.build_id().ok()?? == build_id));
        if is_current == Some(true) { Some(named) } else { installed_under(build_id) }
    })
}

fn installed_under(build_id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = build_id.split_first()?;
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    let file = PathBuf::from(format!("{SYSTEM_FOLDER}/.build-id/{first:02x}/{rest}.debug"));
    file.is_file().then_some(file)
}

/// Calls `read` with an object file and the folder that it is really in. Only the parts that are used are read.
pub(crate) fn inspect<T>(path: &Path, read: impl FnOnce(&ObjectFile<'_>, &Path) -> Option<T>) -> Option<T> {
    let path = path.canonicalize().ok()?;
    let contents = ReadCache::new(File::open(&path).ok()?);
    read(&object::File::parse(&contents).ok()?, path.parent()?)
}

//! Writes the library and its header where a compiler and the loader can find them.

use crate::InputError;
use rustix::fs::StatVfsMountFlags;
use std::env;
use std::fs::{self, DirBuilder, File, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

/// The library's bytes, and a hash of them.
static LIBRARY: (&[u8], u64) = rendez_embed::shared_library!(rendez_mpi);
/// The same for the agent, which a rank has beside it under `check` and `sim`.
static AGENT: (&[u8], u64) = rendez_embed::shared_library!(rendez_agent);
const AGENT_NAME: &str = "librendez_agent.so";
const HEADER: &str = include_str!("../../mpi/include/mpi.h");

/// The library's name, which is MPICH's.
pub(super) const NAME: &str = "libmpi.so.12";
/// Debian's name for it, and the linker's.
const OTHER_NAMES: [&str; 2] = ["libmpich.so.12", "libmpi.so"];

/// Text that every release's header and library hold, and no other MPI's.
const SIGNATURE: &[u8] = b"RENDEZ_";

/// Writes `include/mpi.h` and the library in `lib` under a folder. Several processes may do so at once.
///
/// If the folder holds another MPI's header or library, nothing is written.
pub fn install(folder: &Path) -> Result<(), InputError> {
    let libraries = [NAME].into_iter().chain(OTHER_NAMES).map(|name| folder.join("lib").join(name));
    refuse_foreign(libraries.chain([folder.join("include/mpi.h")]))?;
    write_files(folder)
}

/// Whether a file is empty, or was written by some release of Rendez.
pub(super) fn is_ours(path: &Path) -> bool {
    fs::read(path).is_ok_and(|old| old.is_empty() || old.windows(SIGNATURE.len()).any(|it| it == SIGNATURE))
}

/// Fails if one of these files is there and may not be replaced.
pub(super) fn refuse_foreign(mut paths: impl Iterator<Item = PathBuf>) -> Result<(), InputError> {
    let Some(path) = paths.find(|path| path.exists() && !is_ours(path)) else { return Ok(()) };
    Err(InputError::new(format!("{} is not Rendez's, so it is not replaced", path.display()))
        .with_help("give a folder that holds no other MPI"))
}

pub(super) fn write_file(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let folder = path.parent().expect("the file is in a folder");
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().set_permissions(Permissions::from_mode(mode))?;
    // Some file systems report a full disk only now.
    file.as_file().sync_all()?;
    Ok(file.persist(path).map(drop)?)
}

fn write_files(folder: &Path) -> Result<(), InputError> {
    let link = |name: &str| -> io::Result<()> {
        let made = tempfile::Builder::new().make_in(folder.join("lib"), |path| symlink(NAME, path))?;
        Ok(made.persist(folder.join("lib").join(name))?)
    };
    write_file(&folder.join("include/mpi.h"), HEADER.as_bytes(), 0o644)
        .and_then(|()| write_file(&folder.join("lib").join(NAME), LIBRARY.0, 0o755))
        .and_then(|()| OTHER_NAMES.into_iter().try_for_each(link))
        .map_err(|error| {
            InputError::new(format!("cannot write the MPI library into {}: {error}", folder.display()))
        })
}

/// The user's private folder for what Rendez unpacks and builds.
pub fn cache_dir() -> Result<PathBuf, InputError> {
    let chosen = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = chosen.or_else(|| Some(env::home_dir()?.join(".cache"))).unwrap_or_default().join("rendez");
    let made = match cache.to_string_lossy() {
        _ if cache.is_relative() => Err("there is no home folder".into()),
        path if path.contains([':', ';']) => Err("the loader cannot search a path with `:` or `;`".into()),
        _ => DirBuilder::new().recursive(true).mode(0o700).create(&cache).map_err(|error| error.to_string()),
    };
    let made = made.and_then(|()| match rustix::fs::statvfs(&cache) {
        Ok(mount) if mount.f_flag.contains(StatVfsMountFlags::NOEXEC) => {
            Err("it is mounted noexec, so no library can be loaded from it".into())
        }
        _ => Ok(()),
    });
    let refused =
        |cause: String| InputError::new(format!("cannot use {} as a cache: {cause}", cache.display()));
    made.map_err(|cause| refused(cause).with_help("set XDG_CACHE_HOME to another folder of your own"))?;
    Ok(cache)
}

/// Where this build's library and header are, after unpacking them if they are missing or damaged.
pub fn prefix() -> Result<PathBuf, InputError> {
    let mut hasher = DefaultHasher::new();
    (LIBRARY.1, HEADER).hash(&mut hasher);
    let folder = cache_dir()?.join(format!("mpi-{:016x}", hasher.finish()));
    let is_linked =
        |name: &&str| folder.join("lib").join(name).read_link().is_ok_and(|to| to == Path::new(NAME));
    let intact = OTHER_NAMES.iter().all(is_linked)
        && holds(&folder.join("lib").join(NAME), LIBRARY.0)
        && holds(&folder.join("include/mpi.h"), HEADER.as_bytes());
    if !intact {
        write_files(&folder)?;
    }
    Ok(folder)
}

/// The agent's file, after unpacking it if it is missing or damaged.
pub(super) fn agent() -> Result<PathBuf, InputError> {
    let path = cache_dir()?.join(format!("agent-{:016x}", AGENT.1)).join(AGENT_NAME);
    if !holds(&path, AGENT.0) {
        write_file(&path, AGENT.0, 0o755)
            .map_err(|error| InputError::new(format!("cannot write {}: {error}", path.display())))?;
    }
    Ok(path)
}

/// Whether a file has exactly these contents.
fn holds(path: &Path, contents: &[u8]) -> bool {
    let Ok(mut file) = File::open(path) else { return false };
    let mut buffer = [0; 1 << 16];
    file.metadata().is_ok_and(|metadata| metadata.len() == contents.len() as u64)
        && contents.chunks(buffer.len()).all(|expected| {
            let found = &mut buffer[..expected.len()];
            file.read_exact(found).is_ok() && found == expected
        })
}

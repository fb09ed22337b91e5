//! Writes the library and its header where a compiler and the loader can find them.

use super::front::{FRONTS, LIBRARY_NAME};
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

/// Text that every release's header and library hold, and no other MPI's.
const SIGNATURE: &[u8] = b"RENDEZ_";

/// A file of an installation.
#[derive(Hash)]
enum Contents {
    Header,
    /// Its bytes, by their hash.
    Library(u64),
    Front(Vec<u8>),
    /// A symbolic link to a file beside it.
    Link(&'static str),
}

/// The files of an installation by their paths in it. A file comes after those that it needs.
fn files() -> Vec<(PathBuf, Contents)> {
    let in_lib = |name: &str| Path::new("lib").join(name);
    let mut files = vec![
        ("include/mpi.h".into(), Contents::Header),
        (in_lib(LIBRARY_NAME), Contents::Library(LIBRARY.1)),
    ];
    for front in FRONTS {
        files.push((in_lib(front.name), Contents::Front(front.bytes(LIBRARY.0))));
        files.extend(front.links.iter().map(|link| (in_lib(link), Contents::Link(front.name))));
    }
    files
}

impl Contents {
    fn write(&self, path: &Path) -> io::Result<()> {
        match self {
            Contents::Header => write_file(path, HEADER.as_bytes(), 0o644),
            Contents::Library(_) => write_file(path, LIBRARY.0, 0o755),
            Contents::Front(bytes) => write_file(path, bytes, 0o755),
            Contents::Link(target) => {
                let folder = path.parent().expect("the link is in a folder");
                Ok(tempfile::Builder::new()
                    .make_in(folder, |made| symlink(target, made))?
                    .persist(path)
                    .map(drop)?)
            }
        }
    }

    fn is_at(&self, path: &Path) -> bool {
        match self {
            Contents::Header => holds(path, HEADER.as_bytes()),
            Contents::Library(_) => holds(path, LIBRARY.0),
            Contents::Front(bytes) => holds(path, bytes),
            Contents::Link(target) => path.read_link().is_ok_and(|found| found == Path::new(target)),
        }
    }
}

/// Writes `include/mpi.h`, and the library with its name in each ABI in `lib`, under a folder. Several processes may do
/// so at once.
///
/// If the folder holds another MPI's header or library, nothing is written.
pub fn install(folder: &Path) -> Result<(), InputError> {
    let files = files();
    refuse_foreign(files.iter().map(|(path, _)| folder.join(path)))?;
    write_files(folder, &files)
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

fn write_files(folder: &Path, files: &[(PathBuf, Contents)]) -> Result<(), InputError> {
    if !cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) {
        return Err(InputError::new("the MPI library runs only on x86-64 and AArch64"));
    }
    files.iter().try_for_each(|(path, contents)| contents.write(&folder.join(path))).map_err(|error| {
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
    let (mut files, mut hasher) = (files(), DefaultHasher::new());
    (&files, HEADER).hash(&mut hasher);
    let folder = cache_dir()?.join(format!("mpi-{:016x}", hasher.finish()));
    files.retain(|(path, contents)| !contents.is_at(&folder.join(path)));
    write_files(&folder, &files)?;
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

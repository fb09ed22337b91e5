//! The MPI library that this crate carries, and commands that run or build a program with it.

use crate::InputError;
use elf::{ElfStream, abi, endian::AnyEndian};
use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder, File, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, process::Command};

static LIBRARY: (&[u8], u64) = rendez_embed::shared_library!(rendez_mpi);
const HEADER: &str = include_str!("../mpi/include/mpi.h");

const NAME: &str = "libmpi.so.12";
/// Debian's name for it, and the linker's.
const OTHER_NAMES: [&str; 2] = ["libmpich.so.12", "libmpi.so"];

/// Writes `include/mpi.h` and the library in `lib` under a folder. Several processes may do so at once.
pub fn install(folder: &Path) -> Result<(), InputError> {
    let write = |subfolder: &str, name: &str, bytes: &[u8], mode| -> io::Result<()> {
        fs::create_dir_all(folder.join(subfolder))?;
        let mut file = tempfile::NamedTempFile::new_in(folder.join(subfolder))?;
        file.write_all(bytes)?;
        file.as_file().set_permissions(Permissions::from_mode(mode))?;
        Ok(file.persist(folder.join(subfolder).join(name)).map(drop)?)
    };
    let link = |name: &str| -> io::Result<()> {
        let made = tempfile::Builder::new().make_in(folder.join("lib"), |path| symlink(NAME, path))?;
        Ok(made.persist(folder.join("lib").join(name))?)
    };
    write("include", "mpi.h", HEADER.as_bytes(), 0o644)
        .and_then(|()| write("lib", NAME, LIBRARY.0, 0o755))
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
    let refused =
        |cause: String| InputError::new(format!("cannot use {} as a cache: {cause}", cache.display()));
    made.map_err(|cause| refused(cause).with_help("set XDG_CACHE_HOME to a folder of your own"))?;
    Ok(cache)
}

/// Where this build's library and header are, after unpacking them if need be.
pub fn prefix() -> Result<PathBuf, InputError> {
    let mut hasher = DefaultHasher::new();
    (LIBRARY.1, HEADER).hash(&mut hasher);
    let folder = cache_dir()?.join(format!("mpi-{:016x}", hasher.finish()));
    let has = |name: &&str| folder.join("lib").join(name).exists();
    if !(OTHER_NAMES.iter().all(has) && folder.join("include/mpi.h").exists()) {
        install(&folder)?;
    }
    Ok(folder)
}

/// What a program asks of the loader.
#[derive(Default)]
struct Linking {
    libraries: Vec<String>,
    /// Whether it has folders of its own that are searched before `LD_LIBRARY_PATH`.
    searches_first: bool,
}

/// `None` for a script, a static program, or a file that cannot be read.
fn linking(program: &OsStr) -> Option<Linking> {
    let path =
        env::var_os("PATH").filter(|_| !program.as_encoded_bytes().contains(&b'/')).unwrap_or_default();
    let file = env::split_paths(&path).map(|folder| folder.join(program)).find(|file| file.is_file())?;
    let mut elf = ElfStream::<AnyEndian, _>::open_stream(File::open(file).ok()?).ok()?;
    let entries: Vec<_> = elf.dynamic().ok()??.iter().collect();
    let has = |tag| entries.iter().any(|entry| entry.d_tag == tag);
    let (_, strings) = elf.dynamic_symbol_table().ok()??;
    let needed = entries.iter().filter(|entry| entry.d_tag == abi::DT_NEEDED);
    let libraries =
        needed.filter_map(|entry| strings.get(entry.d_val() as usize).ok().map(String::from)).collect();
    Some(Linking { libraries, searches_first: has(abi::DT_RPATH) && !has(abi::DT_RUNPATH) })
}

/// Whether a library is an MPI without MPICH's ABI, or one of Open MPI's bindings.
fn is_another_mpi(library: &str) -> bool {
    let stem = library.split(".so").next().unwrap_or(library);
    (matches!(stem, "libmpi" | "libmpich") && !library.ends_with(".so.12"))
        || matches!(stem, "libmpi_mpifh" | "libmpi_abi" | "libmpi_ibm")
}

/// The command that runs a program with this library in place of MPICH's.
pub fn command(program: &OsStr, arguments: &[OsString]) -> Result<Command, InputError> {
    let linking = linking(program).unwrap_or_default();
    if let Some(library) = linking.libraries.iter().find(|library| is_another_mpi(library)) {
        let which = if library.ends_with(".so.40") { "Open MPI" } else { "an MPI without MPICH's ABI" };
        return Err(InputError::new(format!("{} is linked to {which} ({library})", program.display()))
            .with_help("rebuild it with `rendez cc` in place of `mpicc`, or with MPICH's compilers"));
    }
    let (folder, mut command) = (prefix()?.join("lib"), Command::new(program));
    let mut put_first = |variable: &str, first: PathBuf| {
        let rest = env::var_os(variable).filter(|rest| !rest.is_empty());
        let parts: Vec<OsString> = [first.into()].into_iter().chain(rest).collect();
        command.env(variable, parts.join(OsStr::new(":")));
    };
    if linking.searches_first {
        put_first("LD_PRELOAD", folder.join(NAME));
    }
    put_first("LD_LIBRARY_PATH", folder);
    command.args(arguments);
    Ok(command)
}

/// The command that runs a C or C++ compiler with this library and its header.
pub fn compiler(compiler: &OsStr, arguments: &[OsString]) -> Result<Command, InputError> {
    let (prefix, mut command) = (prefix()?, Command::new(compiler));
    command.arg("-I").arg(prefix.join("include")).args(arguments);
    let only = |argument: &OsString| {
        ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"].iter().any(|flag| argument == flag)
    };
    let has_input =
        arguments.iter().any(|argument| !argument.as_encoded_bytes().starts_with(b"-") || argument == "-");
    if has_input && !arguments.iter().any(only) {
        let folder = prefix.join("lib");
        command.arg("-L").arg(&folder).args(["-Xlinker", "-rpath", "-Xlinker"]).arg(&folder);
        command.args(["-Wl,--enable-new-dtags", &format!("-l:{NAME}")]);
    }
    Ok(command)
}

//! Compiles the shim into the user's cache.

use crate::toolchain::Toolchain;
use rendez_model::InputError;
use siphasher::sip::SipHasher13;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{fs, io, io::Write};

const SOURCES: [(&str, &str); 9] = [
    ("shim.c", include_str!("../shim/shim.c")),
    ("log.h", include_str!("../shim/log.h")),
    ("stacks.h", include_str!("../shim/stacks.h")),
    ("python.h", include_str!("../shim/python.h")),
    ("communicators.h", include_str!("../shim/communicators.h")),
    ("point_to_point.h", include_str!("../shim/point_to_point.h")),
    ("collectives.h", include_str!("../shim/collectives.h")),
    ("files.h", include_str!("../shim/files.h")),
    ("neighbours.h", include_str!("../shim/neighbours.h")),
];

/// The path of the shim for a toolchain's MPI. It is compiled unless the cache has it.
pub(crate) fn build(toolchain: &Toolchain, cache: &Path) -> Result<PathBuf, InputError> {
    if cache.to_string_lossy().contains([' ', ':']) {
        let message =
            format!("a library cannot be preloaded from {}, which has a space or a colon", cache.display());
        return Err(InputError::new(message).with_help("set XDG_CACHE_HOME to another folder"));
    }
    let unwritable =
        |error: io::Error| InputError::new(format!("cannot write in {}: {error}", cache.display()));
    let work = tempfile::tempdir_in(cache).map_err(unwritable)?;
    let wrappers = crate::wrappers::source();
    SOURCES
        .into_iter()
        .chain([("wrappers.h", wrappers.as_str())])
        .try_for_each(|(name, text)| fs::write(work.path().join(name), text))
        .map_err(unwritable)?;
    if let Toolchain::Plain { library, is_standard_abi } = toolchain {
        fs::write(work.path().join("mpi.h"), header(library, *is_standard_abi)?).map_err(unwritable)?;
    }
    // The header as the compiler sees it names the MPI, its version and its place.
    fs::write(work.path().join("probe.c"), "#include <mpi.h>\n").map_err(unwritable)?;
    let header = toolchain.preprocess(work.path(), "probe.c")?;
    let mut hasher = SipHasher13::new();
    (
        SOURCES,
        &wrappers,
        toolchain,
        String::from_utf8_lossy(&header).replace(&*work.path().to_string_lossy(), ""),
    )
        .hash(&mut hasher);
    let library = cache.join(format!("recorder-{:016x}.so", hasher.finish()));
    if !is_intact(&library) {
        toolchain
            .link(work.path(), &["-O2", "-shared", "-fPIC", "-pthread", "shim.c", "-o", "shim.so", "-ldl"])?;
        let built = work.path().join("shim.so");
        append_checksum(&built).and_then(|()| fs::rename(&built, &library)).map_err(unwritable)?;
    }
    Ok(library)
}

/// An `mpi.h` with what the shim uses of a library.
fn header(library: &Path, is_standard_abi: bool) -> Result<String, InputError> {
    let contents = fs::read(library)
        .map_err(|error| InputError::new(format!("cannot read {}: {error}", library.display())))?;
    // A wrapper of a function that the library lacks would make a program that looks for it think it is there.
    let has_version_4 = contents.split(|&byte| byte == 0).any(|name| name == b"PMPI_Session_init");
    let version = match (is_standard_abi, has_version_4) {
        (true, _) => "#define MPI_VERSION 5\n#define MPI_ABI_VERSION 1\n",
        (false, true) => "#define MPI_VERSION 4\n",
        (false, false) => "#define MPI_VERSION 3\n",
    };
    let prototypes = crate::wrappers::prototypes(|name| SOURCES.iter().any(|(_, text)| text.contains(name)));
    Ok([version, include_str!("../shim/abi.h"), &prototypes].concat())
}

fn checksum(bytes: &[u8]) -> [u8; 8] {
    SipHasher13::new().hash(bytes).to_le_bytes()
}

/// The loader ignores what follows a library's last section.
fn append_checksum(library: &Path) -> io::Result<()> {
    fs::OpenOptions::new().append(true).open(library)?.write_all(&checksum(&fs::read(library)?))
}

/// Whether a cached library is as it was built. A truncated one would kill every process that preloads it.
fn is_intact(library: &Path) -> bool {
    let bytes = fs::read(library).unwrap_or_default();
    bytes.split_last_chunk().is_some_and(|(contents, stored)| checksum(contents) == *stored)
}

//! A client of PMIx, which Open MPI's `mpirun` and `srun --mpi=pmix` offer.
//!
//! PMIx standardises functions and no wire protocol, so this loads the system's `libpmix`. The declarations are
//! those of `<pmix.h>` from version 2 on, and a test compares them with that header.
#![allow(unsafe_code)]

use super::{JobError, ProcessManager};
use libloading::Library;
use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::{null, null_mut};

const LIBRARY: &str = "libpmix.so.2";

const PMIX_SUCCESS: c_int = 0;
const PMIX_BOOL: u16 = 1;
const PMIX_STRING: u16 = 3;
const PMIX_UINT32: u16 = 14;
const PMIX_GLOBAL: u8 = 3;
const PMIX_RANK_WILDCARD: u32 = u32::MAX - 1;
const PMIX_JOB_SIZE: &str = "pmix.job.size";
const PMIX_NODEID: &str = "pmix.nodeid";
const PMIX_COLLECT_DATA: &str = "pmix.collect";

/// `pmix_proc_t`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Proc {
    nspace: [u8; 256],
    rank: u32,
}

/// `pmix_value_t`.
#[repr(C)]
struct Value {
    kind: u16,
    data: Data,
}

#[repr(C)]
union Data {
    flag: bool,
    string: *const c_char,
    uint32: u32,
    _largest: [usize; 3],
}

/// `pmix_info_t`.
#[repr(C)]
struct Info {
    key: [u8; 512],
    flags: u32,
    value: Value,
}

/// A value that the library has returned, of one of the types that are asked for.
enum Answer {
    Text(String),
    Number(u32),
}

/// The library's functions, without `PMIx_`.
struct Api {
    init: unsafe extern "C" fn(*mut Proc, *mut Info, usize) -> c_int,
    finalize: unsafe extern "C" fn(*const Info, usize) -> c_int,
    put: unsafe extern "C" fn(u8, *const c_char, *mut Value) -> c_int,
    commit: unsafe extern "C" fn() -> c_int,
    fence: unsafe extern "C" fn(*const Proc, usize, *const Info, usize) -> c_int,
    get: unsafe extern "C" fn(*const Proc, *const c_char, *const Info, usize, *mut *mut Value) -> c_int,
    error_string: unsafe extern "C" fn(c_int) -> *const c_char,
}

impl Api {
    fn load(file: &str) -> Result<Api, libloading::Error> {
        // SAFETY: The library's initialisers have no preconditions, and each type is that of the function's
        // declaration. The library is never unloaded, since its threads may outlive the connection.
        unsafe {
            let library = std::mem::ManuallyDrop::new(Library::new(file)?);
            Ok(Api {
                init: *library.get("PMIx_Init")?,
                finalize: *library.get("PMIx_Finalize")?,
                put: *library.get("PMIx_Put")?,
                commit: *library.get("PMIx_Commit")?,
                fence: *library.get("PMIx_Fence")?,
                get: *library.get("PMIx_Get")?,
                error_string: *library.get("PMIx_Error_string")?,
            })
        }
    }

    /// Turns the status of a call into an error that names the call.
    fn check(&self, call: &str, status: c_int) -> Result<(), JobError> {
        if status == PMIX_SUCCESS {
            return Ok(());
        }
        // SAFETY: The function returns a static string for any status.
        let cause = unsafe { CStr::from_ptr((self.error_string)(status)) }.to_string_lossy();
        Err(JobError::Environment(format!("the launcher's PMIx server failed {call}: {cause}")))
    }
}

/// The `libpmix` that this process's parent has loaded. An Open MPI outside the loader's path brings its own.
fn launchers_library() -> Option<String> {
    let maps = std::fs::read_to_string(format!("/proc/{}/maps", std::os::unix::process::parent_id())).ok()?;
    let mut files = maps.lines().filter_map(|line| line.find('/').map(|start| &line[start..]));
    let is_pmix = |file: &&str| file.rsplit('/').next().is_some_and(|name| name.starts_with(LIBRARY));
    files.find(is_pmix).map(String::from)
}

/// A connection to the launcher's PMIx server.
pub(super) struct Pmix {
    api: Api,
    own: Proc,
    size: u32,
}

impl Pmix {
    /// Connects as the process that the environment gives this `rank`.
    pub fn connect(rank: u32) -> Result<Pmix, JobError> {
        let api = Api::load(launchers_library().as_deref().unwrap_or(LIBRARY)).map_err(|error| {
            let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
            JobError::Environment(format!(
                "a PMIx launcher started this process, and its library cannot be loaded ({cause}): install \
                 {LIBRARY}, or add its folder to LD_LIBRARY_PATH"
            ))
        })?;
        let mut own = Proc { nspace: [0; 256], rank: 0 };
        // SAFETY: It writes one `pmix_proc_t`, and is given no directives.
        api.check("PMIx_Init", unsafe { (api.init)(&mut own, null_mut(), 0) })?;
        let mut pmix = Pmix { api, own, size: 0 };
        match pmix.lookup(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE)? {
            Answer::Number(size) if own.rank == rank && rank < size => pmix.size = size,
            _ => return Err(JobError::Environment(format!("the PMIx server's job has no rank {rank}"))),
        }
        Ok(pmix)
    }

    fn lookup(&self, owner: u32, key: &str) -> Result<Answer, JobError> {
        let (owner, mut value) = (Proc { rank: owner, ..self.own }, null_mut());
        let call = format!("PMIx_Get of {key}");
        // SAFETY: The process and the key live through the call, which writes one pointer.
        let status = unsafe { (self.api.get)(&owner, c_string(key).as_ptr(), null(), 0, &mut value) };
        self.api.check(&call, status)?;
        // SAFETY: After a success the caller owns the value and its string, which come from `malloc`. The kind
        // says which member of the union is set.
        let answer = unsafe {
            let answer = match value.as_ref() {
                Some(Value { kind: PMIX_UINT32, data }) => Some(Answer::Number(data.uint32)),
                Some(Value { kind: PMIX_STRING, data }) if !data.string.is_null() => {
                    let text = CStr::from_ptr(data.string).to_string_lossy().into_owned();
                    libc::free(data.string.cast_mut().cast());
                    Some(Answer::Text(text))
                }
                _ => None,
            };
            libc::free(value.cast());
            answer
        };
        answer.ok_or_else(|| JobError::Environment(format!("{call} gave a value of an unexpected type")))
    }
}

fn c_string(text: &str) -> CString {
    CString::new(text).expect("keys and values are printable")
}

impl ProcessManager for Pmix {
    fn rank(&self) -> u32 {
        self.own.rank
    }

    fn size(&self) -> u32 {
        self.size
    }

    fn put(&mut self, key: &str, value: &str) -> Result<(), JobError> {
        let (key, text) = (c_string(key), c_string(value));
        let mut value = Value { kind: PMIX_STRING, data: Data { string: text.as_ptr() } };
        // SAFETY: The key and the value live through the call, which copies them.
        self.api.check("PMIx_Put", unsafe { (self.api.put)(PMIX_GLOBAL, key.as_ptr(), &mut value) })?;
        // SAFETY: It takes no argument.
        self.api.check("PMIx_Commit", unsafe { (self.api.commit)() })
    }

    fn get(&mut self, owner: u32, key: &str) -> Result<String, JobError> {
        Ok(match self.lookup(owner, key)? {
            Answer::Text(text) => text,
            Answer::Number(number) => number.to_string(),
        })
    }

    fn barrier(&mut self) -> Result<(), JobError> {
        let value = Value { kind: PMIX_BOOL, data: Data { flag: true } };
        let mut collect = Info { key: [0; 512], flags: 0, value };
        collect.key[..PMIX_COLLECT_DATA.len()].copy_from_slice(PMIX_COLLECT_DATA.as_bytes());
        let job = Proc { rank: PMIX_RANK_WILDCARD, ..self.own };
        // SAFETY: Each array has one element, and lives through the call.
        self.api.check("PMIx_Fence", unsafe { (self.api.fence)(&job, 1, &collect, 1) })
    }

    fn machines(&mut self) -> Option<Vec<u32>> {
        (0..self.size).map(|rank| self.get(rank, PMIX_NODEID).ok()?.parse().ok()).collect()
    }

    fn finalize(&mut self) {
        // SAFETY: It is given no directives.
        unsafe { (self.api.finalize)(null(), 0) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::mem::offset_of;
    use std::process::Command;

    #[test]
    #[ignore = "system tier: needs PMIx's header, and pkg-config"]
    fn the_declarations_agree_with_the_header() {
        let numbers = [
            ("sizeof(pmix_proc_t)", size_of::<Proc>()),
            ("offsetof(pmix_proc_t, rank)", offset_of!(Proc, rank)),
            ("sizeof(pmix_value_t)", size_of::<Value>()),
            ("offsetof(pmix_value_t, data)", offset_of!(Value, data)),
            ("sizeof(pmix_info_t)", size_of::<Info>()),
            ("offsetof(pmix_info_t, flags)", offset_of!(Info, flags)),
            ("offsetof(pmix_info_t, value)", offset_of!(Info, value)),
            ("sizeof(pmix_data_type_t)", size_of::<u16>()),
            ("sizeof(pmix_scope_t)", size_of::<u8>()),
            ("PMIX_SUCCESS", PMIX_SUCCESS as usize),
            ("PMIX_BOOL", PMIX_BOOL.into()),
            ("PMIX_STRING", PMIX_STRING.into()),
            ("PMIX_UINT32", PMIX_UINT32.into()),
            ("PMIX_GLOBAL", PMIX_GLOBAL.into()),
            ("PMIX_RANK_WILDCARD", PMIX_RANK_WILDCARD as usize),
        ];
        let keys = [
            ("PMIX_JOB_SIZE", PMIX_JOB_SIZE),
            ("PMIX_NODEID", PMIX_NODEID),
            ("PMIX_COLLECT_DATA", PMIX_COLLECT_DATA),
        ];
        let facts = numbers.map(|(name, value)| format!("({name}) == {value}")).into_iter();
        let facts = facts.chain(keys.map(|(name, key)| format!("!__builtin_strcmp({name}, {key:?})")));
        let source: String = facts.map(|fact| format!("_Static_assert({fact}, {fact:?});\n")).collect();
        let compile = r#"printf %s "$0" | cc $(pkg-config --cflags pmix) -include stddef.h -include pmix.h -fsyntax-only -xc -"#;
        assert!(Command::new("sh").args(["-c", compile, &source]).status().unwrap().success());
    }
}

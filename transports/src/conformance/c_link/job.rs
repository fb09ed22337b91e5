//! What a link in C calls back: its job's directory, and the report of a failure.
#![allow(unsafe_code)]

use super::abi::{RENDEZ_FAILED, RENDEZ_NONE, rendez_job};
use crate::Directory;
use rendez_model::Rank;
use rendez_protocols::link::LinkError;
use std::ffi::{CStr, c_char, c_int};
use std::sync::{Arc, Mutex, PoisonError};

/// The directory's key for the link's addresses.
const KEY: &str = "link";
const ADDRESS_BYTES_MAX: usize = 200;

/// A `rendez_job`, followed by what its functions need. The link's own threads may call them.
#[repr(C)]
pub(super) struct Job {
    shown: rendez_job,
    directory: Arc<dyn Directory>,
    /// The latest cause that the link has given, or that one of these functions had.
    failure: Mutex<Option<LinkError>>,
}

impl Job {
    pub fn new(directory: Arc<dyn Directory>) -> Arc<Job> {
        let (rank, ranks) = (directory.rank().0, directory.ranks());
        let shown =
            rendez_job { rank, ranks, publish: Some(publish), lookup: Some(lookup), fail: Some(fail) };
        Arc::new(Job { shown, directory, failure: Mutex::default() })
    }

    pub fn as_ptr(&self) -> *const rendez_job {
        std::ptr::from_ref(self).cast()
    }

    /// Why one of the link's functions has just failed.
    pub fn failure(&self, function: &str) -> LinkError {
        let given = self.failure.lock().unwrap_or_else(PoisonError::into_inner).take();
        given.unwrap_or_else(|| LinkError {
            peer: None,
            cause: format!("`{function}` failed, and did not call `fail`"),
        })
    }

    fn fail(&self, error: LinkError) -> c_int {
        *self.failure.lock().unwrap_or_else(PoisonError::into_inner) = Some(error);
        RENDEZ_FAILED
    }

    fn refuse(&self, cause: String) -> c_int {
        self.fail(LinkError { peer: None, cause })
    }
}

unsafe extern "C" fn publish(job: *const rendez_job, address: *const u8, len: usize) -> c_int {
    // SAFETY: The link passes the job that it was given, which outlasts it.
    let job = unsafe { &*job.cast::<Job>() };
    if len > ADDRESS_BYTES_MAX {
        return job.refuse(format!("an address has at most {ADDRESS_BYTES_MAX} bytes, not {len}"));
    }
    // SAFETY: The link passes `len` bytes.
    let address = if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(address, len) } };
    job.directory.publish(KEY, address).map_or_else(|error| job.fail(error), |()| 0)
}

unsafe extern "C" fn lookup(job: *const rendez_job, rank: u32, address: *mut u8, room: usize) -> c_int {
    // SAFETY: As in `publish`.
    let job = unsafe { &*job.cast::<Job>() };
    match job.directory.lookup(Rank(rank), KEY) {
        Ok(found) if found.len() <= room => {
            // SAFETY: The link passes room for so many bytes.
            unsafe { address.copy_from_nonoverlapping(found.as_ptr(), found.len()) };
            found.len() as c_int
        }
        Ok(found) => job
            .refuse(format!("rank {rank}'s address has {} bytes, but there is room for {room}", found.len())),
        Err(error) => job.fail(error),
    }
}

unsafe extern "C" fn fail(job: *const rendez_job, peer: u32, cause: *const c_char) -> c_int {
    // SAFETY: As in `publish`; and the cause is a string, or null.
    let (job, cause) = unsafe { (&*job.cast::<Job>(), (!cause.is_null()).then(|| CStr::from_ptr(cause))) };
    let cause = cause.unwrap_or(c"no cause was given").to_string_lossy().into();
    job.fail(LinkError { peer: (peer != RENDEZ_NONE).then_some(Rank(peer)), cause })
}

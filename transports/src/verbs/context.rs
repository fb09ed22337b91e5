//! Open devices, and ownership of what the library makes.
#![allow(unsafe_code)]

use super::abi::*;
use std::ffi::{CStr, c_int};
use std::io;
use std::os::fd::BorrowedFd;
use std::ptr::NonNull;

/// An object of the library's, destroyed when it is dropped.
pub(super) struct Owned<T> {
    object: NonNull<T>,
    destroy: unsafe extern "C" fn(*mut T) -> c_int,
}

// SAFETY: libibverbs' objects may be used from any thread, and from several at once.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: As above.
unsafe impl<T> Sync for Owned<T> {}

impl<T> Owned<T> {
    /// Takes what a call has just returned, which is null if it could not `what`.
    ///
    /// # Safety
    /// `destroy` is the function for this object, and the objects that it was made from outlive it.
    pub(super) unsafe fn new(
        object: *mut T,
        destroy: unsafe extern "C" fn(*mut T) -> c_int,
        what: &'static str,
    ) -> Result<Owned<T>, Refusal> {
        let object =
            NonNull::new(object).ok_or_else(|| Refusal { what, error: io::Error::last_os_error() })?;
        Ok(Owned { object, destroy })
    }

    #[inline]
    pub(super) fn as_ptr(&self) -> *mut T {
        self.object.as_ptr()
    }

    /// A copy of its declared fields, none of which changes once it is made.
    #[inline]
    pub(super) fn fields(&self) -> T
    where
        T: Copy,
    {
        // SAFETY: The object is alive, and starts with the fields that `T` declares.
        unsafe { self.object.read() }
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: `new` was promised that this is the object's destructor. It runs once.
        unsafe { (self.destroy)(self.as_ptr()) };
    }
}

/// A call that failed.
pub(super) struct Refusal {
    what: &'static str,
    pub(super) error: io::Error,
}

impl From<Refusal> for String {
    #[cold]
    fn from(Refusal { what, error }: Refusal) -> String {
        match (error.raw_os_error(), memlock_limit()) {
            (Some(libc::ENOMEM | libc::EPERM), Some(limit)) => format!(
                "cannot {what}: {error}; the limit on locked memory is {} KiB (raise it with `ulimit -l`)",
                limit >> 10
            ),
            _ => format!("cannot {what}: {error}"),
        }
    }
}

/// The result of a call that returns an error number, or leaves it in `errno`.
#[inline]
pub(super) fn check(status: c_int, what: &'static str) -> Result<(), String> {
    match status {
        0 => Ok(()),
        ..0 => Err(Refusal { what, error: io::Error::last_os_error() }.into()),
        _ => Err(Refusal { what, error: io::Error::from_raw_os_error(status) }.into()),
    }
}

/// How many bytes this process may lock, unless it is unlimited.
pub(super) fn memlock_limit() -> Option<u64> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: It only fills in `limit`.
    unsafe { libc::getrlimit(libc::RLIMIT_MEMLOCK, &mut limit) };
    (limit.rlim_cur != libc::RLIM_INFINITY).then_some(limit.rlim_cur)
}

/// An open device.
pub(super) struct Context {
    pub(super) api: &'static Api,
    pub(super) name: String,
    pub(super) limits: ibv_device_attr,
    pub(super) raw: Owned<ibv_context>,
}

impl Context {
    /// Tries to open each device of this host.
    pub(super) fn open_all() -> Result<Vec<Result<Context, String>>, String> {
        let api = api()?;
        let mut count = 0;
        // SAFETY: It only fills in `count`.
        let list = unsafe { (api.ibv_get_device_list)(&mut count) };
        if list.is_null() {
            let error = io::Error::last_os_error();
            return Err(format!(
                "the kernel offers no RDMA devices ({error}); is the module ib_uverbs loaded?"
            ));
        }
        // SAFETY: The list has `count` devices. Those that were opened stay valid when it is freed.
        unsafe {
            let opened = (0..count as usize).map(|index| Context::open(api, *list.add(index))).collect();
            (api.ibv_free_device_list)(list);
            Ok(opened)
        }
    }

    /// # Safety
    /// `device` is in a list that has not been freed.
    unsafe fn open(api: &'static Api, device: *mut Opaque) -> Result<Context, String> {
        let mut limits = ibv_device_attr::default();
        // SAFETY: The device is valid, and so is its name; the query only fills in `limits`.
        unsafe {
            let name = CStr::from_ptr((api.ibv_get_device_name)(device)).to_string_lossy().into_owned();
            let named = |why: String| format!("{name}: {why}");
            let raw = Owned::new((api.ibv_open_device)(device), api.ibv_close_device, "open it")
                .map_err(|refusal| named(refusal.into()))?;
            check((api.ibv_query_device)(raw.as_ptr(), &mut limits), "query it").map_err(named)?;
            Ok(Context { api, name, limits, raw })
        }
    }

    pub(super) fn port(&self, number: u8) -> Result<ibv_port_attr, String> {
        let mut port = ibv_port_attr::default();
        // SAFETY: The context is open, and the call only fills in `port`.
        let status = unsafe { (self.api.ibv_query_port)(self.raw.as_ptr(), number, &mut port) };
        check(status, "query a port").map(|()| port)
    }

    /// An entry of a port's GID table, unless it is empty.
    pub(super) fn gid(&self, port: u8, index: u8) -> Option<[u8; 16]> {
        let mut gid = [0u64; 2];
        // SAFETY: The context is open, and the call only fills in `gid`.
        let status = unsafe { (self.api.ibv_query_gid)(self.raw.as_ptr(), port, index.into(), &mut gid) };
        let bytes = gid.map(u64::to_ne_bytes).as_flattened().try_into().ok();
        bytes.filter(|_| status == 0 && gid[1] != 0)
    }

    /// Can be read when there is an asynchronous event.
    pub(super) fn events(&self) -> BorrowedFd<'_> {
        // SAFETY: The descriptor is open as long as the context.
        unsafe { BorrowedFd::borrow_raw(self.raw.fields().async_fd) }
    }

    /// The next asynchronous event. It blocks unless [`Context::events`] was made non-blocking.
    pub(super) fn next_event(&self) -> Option<ibv_async_event> {
        let mut event = ibv_async_event::default();
        // SAFETY: The context is open, and only an event that was returned is acknowledged.
        unsafe {
            ((self.api.ibv_get_async_event)(self.raw.as_ptr(), &mut event) == 0).then(|| {
                (self.api.ibv_ack_async_event)(&mut event);
                event
            })
        }
    }
}

//! The part of libfabric's binary interface that is used, loaded when it is first needed.
//!
//! Each structure lists its fields under their names in `<rdma/*.h>`; a name that starts with `_` stands for
//! fields that are not used. Most of libfabric's calls are inline functions that go through an object's tables of
//! operations, so those tables are declared too. A test compares every offset, size and constant with the headers.
#![allow(unsafe_code, non_camel_case_types)]

use crate::foreign::{constants, functions, reason, structures};
use libc::iovec;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;

/// The version of the interface that is asked for, 1.9. Later libraries keep to it.
pub(super) const VERSION: u32 = 1 << 16 | 9;

pub(super) type Address = u64;
type Unused = usize;
type Any = *mut c_void;

/// An entry in a table of operations.
macro_rules! entry {
    ($($argument:ty),* => $result:ty) => { Option<unsafe extern "C" fn($($argument),*) -> $result> };
}

structures! {
    prefix fi_info {
        next: *mut fi_info, caps: u64, mode: u64, addr_format: u32, src_addrlen: usize, _dest_addrlen: usize,
        src_addr: Any, _others: [Unused; 2], tx_attr: *mut fi_tx_attr, rx_attr: *mut fi_rx_attr,
        ep_attr: *mut fi_ep_attr, domain_attr: *mut fi_domain_attr, fabric_attr: *mut fi_fabric_attr,
    }
    prefix fi_tx_attr { _modes: [u64; 3], msg_order: u64, _comp_order: u64, inject_size: usize, }
    prefix fi_rx_attr { _modes: [u64; 3], msg_order: u64, _others: [u64; 2], size: usize, iov_limit: usize, }
    prefix fi_ep_attr {
        r#type: c_uint, _protocol: [u32; 2], max_msg_size: usize, _orders: [usize; 4], mem_tag_format: u64,
    }
    prefix fi_domain_attr {
        _domain: Unused, name: *mut c_char, threading: c_uint, _control_progress: c_uint, data_progress: c_uint,
        resource_mgmt: c_uint, av_type: c_uint, mr_mode: c_int, _mr_key_size: usize, cq_data_size: usize,
    }
    prefix fi_fabric_attr { _names: [Unused; 2], prov_name: *mut c_char, }
    whole fi_av_attr { r#type: c_uint, _rx_ctx_bits: c_int, count: usize, _others: [Unused; 4], }
    whole fi_cq_attr { _size_and_flags: [u64; 2], format: c_uint, _others: [c_uint; 3], _wait_set: Unused, }
    whole fi_cq_tagged_entry { op_context: Any, flags: u64, len: usize, _buf: Unused, data: u64, tag: u64, }
    prefix fi_cq_err_entry {
        op_context: Any, flags: u64, len: usize, _buf: Unused, data: u64, tag: u64, olen: usize, err: c_int,
        _prov_errno: c_int, _others: [Unused; 4],
    }
    whole fi_context2 { internal: [Any; 8], }

    whole fid { _fclass: usize, _context: Unused, ops: *const fi_ops, }
    prefix fid_fabric { fid: fid, ops: *const fi_ops_fabric, }
    prefix fid_domain { fid: fid, ops: *const fi_ops_domain, }
    prefix fid_av { fid: fid, ops: *const fi_ops_av, }
    prefix fid_cq { fid: fid, ops: *const fi_ops_cq, }
    prefix fid_ep {
        fid: fid, ops: *const fi_ops_ep, cm: *const fi_ops_cm, msg: *const fi_ops_msg, _rma: Unused,
        tagged: *const fi_ops_tagged,
    }

    prefix fi_ops {
        _size: usize, close: entry!(*mut fid => c_int), bind: entry!(*mut fid, *mut fid, u64 => c_int),
        control: entry!(*mut fid, c_int, Any => c_int),
    }
    prefix fi_ops_fabric {
        _size: usize, domain: entry!(*mut fid_fabric, *mut fi_info, *mut *mut fid_domain, Any => c_int),
    }
    prefix fi_ops_domain {
        _size: usize,
        av_open: entry!(*mut fid_domain, *mut fi_av_attr, *mut *mut fid_av, Any => c_int),
        cq_open: entry!(*mut fid_domain, *mut fi_cq_attr, *mut *mut fid_cq, Any => c_int),
        endpoint: entry!(*mut fid_domain, *mut fi_info, *mut *mut fid_ep, Any => c_int),
    }
    prefix fi_ops_av { _size: usize, insert: entry!(*mut fid_av, *const u8, usize, *mut Address, u64, Any => c_int), }
    prefix fi_ops_cq {
        _size: usize, read: entry!(*mut fid_cq, *mut fi_cq_tagged_entry, usize => isize), _readfrom: Unused,
        readerr: entry!(*mut fid_cq, *mut fi_cq_err_entry, u64 => isize),
    }
    prefix fi_ops_ep { _size: usize, cancel: entry!(*mut fid, Any => isize), }
    prefix fi_ops_cm { _size: usize, _setname: Unused, getname: entry!(*mut fid, *mut u8, *mut usize => c_int), }
    prefix fi_ops_msg {
        _size: usize,
        recv: entry!(*mut fid_ep, *mut u8, usize, Any, Address, Any => isize),
        _other_receives: [Unused; 2],
        send: entry!(*mut fid_ep, *const u8, usize, Any, Address, Any => isize),
        _other_sends: [Unused; 2],
        inject: entry!(*mut fid_ep, *const u8, usize, Address => isize),
    }
    whole fi_ops_tagged {
        _size: usize,
        recv: entry!(*mut fid_ep, *mut u8, usize, Any, Address, u64, u64, Any => isize),
        recvv: entry!(*mut fid_ep, *const iovec, *mut Any, usize, Address, u64, u64, Any => isize),
        _others: [Unused; 5],
        senddata: entry!(*mut fid_ep, *const u8, usize, Any, u64, Address, u64, Any => isize),
        injectdata: entry!(*mut fid_ep, *const u8, usize, u64, Address, u64 => isize),
    }
}

constants! {
    u64 {
        FI_MSG = 1 << 1, FI_TAGGED = 1 << 3, FI_RECV = 1 << 10, FI_TRANSMIT = 1 << 11, FI_LOCAL_COMM = 1 << 51,
        FI_REMOTE_COMM = 1 << 52, FI_DIRECTED_RECV = 1 << 59, FI_CONTEXT = 1 << 59, FI_CONTEXT2 = 1 << 52,
        FI_ORDER_SAS = 1 << 8, FI_ADDR_UNSPEC = u64::MAX,
    }
    c_uint {
        FI_EP_RDM = 3, FI_THREAD_DOMAIN = 3, FI_PROGRESS_MANUAL = 2, FI_RM_ENABLED = 2, FI_CQ_FORMAT_TAGGED = 4,
        FI_SOCKADDR = 1, FI_SOCKADDR_IN = 2, FI_SOCKADDR_IN6 = 3,
    }
    c_int {
        FI_MR_VIRT_ADDR = 1 << 4, FI_MR_ALLOCATED = 1 << 5, FI_MR_PROV_KEY = 1 << 6, FI_MR_ENDPOINT = 1 << 9,
        FI_ENABLE = 6, FI_EAGAIN = libc::EAGAIN, FI_ENODATA = libc::ENODATA, FI_ECANCELED = libc::ECANCELED,
        FI_EAVAIL = 259, FI_ETRUNC = 265,
    }
}

functions! {
    fi_version() -> u32;
    fi_getinfo(u32, *const c_char, *const c_char, u64, *const fi_info, *mut *mut fi_info) -> c_int;
    fi_dupinfo(*const fi_info) -> *mut fi_info;
    fi_freeinfo(*mut fi_info);
    fi_fabric(*mut fi_fabric_attr, *mut *mut fid_fabric, Any) -> c_int;
    fi_strerror(c_int) -> *const c_char;
}

/// The library, which stays loaded, or what is missing.
pub(super) fn api() -> Result<&'static Api, String> {
    static API: OnceLock<Result<Api, String>> = OnceLock::new();
    API.get_or_init(|| load("libfabric.so.1")).as_ref().map_err(String::clone)
}

pub(super) fn load(file: &str) -> Result<Api, String> {
    keeping_signal_handlers(|| Api::load(file)).map_err(|error| {
        format!("cannot load libfabric ({}); install it (Debian: libfabric1)", reason(&error))
    })
}

/// libfabric may be linked to libinfinipath, which as it loads takes over the signals that end a process: it would
/// turn a crash or a Ctrl-C into exit status 1, and leave a file in the working directory.
fn keeping_signal_handlers<T>(work: impl FnOnce() -> T) -> T {
    let signals = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGABRT, libc::SIGINT, libc::SIGTERM];
    // SAFETY: An action is plain bits, and this call only fills one in.
    let before = signals.map(|signal| unsafe {
        let mut action = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action
    });
    let result = work();
    for (signal, action) in signals.into_iter().zip(before) {
        // SAFETY: This is the action that the signal had a moment ago.
        unsafe { libc::sigaction(signal, &action, std::ptr::null_mut()) };
    }
    result
}

impl Api {
    /// The text of an error number, of either sign.
    pub(super) fn error_text(&self, error: c_int) -> String {
        // SAFETY: It returns a string for any argument, which is copied at once.
        unsafe { CStr::from_ptr((self.fi_strerror)(error.abs())) }.to_string_lossy().into()
    }

    /// The library's version, such as `1.17`.
    pub(super) fn version(&self) -> String {
        // SAFETY: It has no preconditions.
        let version = unsafe { (self.fi_version)() };
        format!("{}.{}", version >> 16, version & 0xffff)
    }
}

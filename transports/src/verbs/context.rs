//! Open devices, and ownership of what the library makes.
#![allow(unsafe_code)]

use super::VerbsOptions;
use super::abi::*;
use super::budget::memlock_limit;
use super::port::{PartitionKey, Port};
use super::select::{self, DeviceInfo, Gid, PortInfo, Protocol};
use rustix::io::Errno;
use std::ffi::{CStr, c_int};
use std::io;
use std::os::fd::BorrowedFd;
use std::ptr::NonNull;
use std::sync::OnceLock;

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
    ) -> Result<Owned<T>, CallFailure> {
        let object =
            NonNull::new(object).ok_or_else(|| CallFailure { what, error: io::Error::last_os_error() })?;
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
pub(super) struct CallFailure {
    what: &'static str,
    error: io::Error,
}

impl CallFailure {
    pub(super) fn errno(&self) -> Option<Errno> {
        Errno::from_io_error(&self.error)
    }
}

impl From<CallFailure> for String {
    #[cold]
    fn from(CallFailure { what, error }: CallFailure) -> String {
        match (Errno::from_io_error(&error), memlock_limit()) {
            (Some(Errno::NOMEM | Errno::PERM), Some(limit)) => format!(
                "cannot {what}: {error}; the limit on locked memory is {} KiB (raise it with `ulimit -l`)",
                limit >> 10
            ),
            _ => format!("cannot {what}: {error}"),
        }
    }
}

/// The result of a call that returns an error number, or leaves it in `errno`.
#[inline]
pub(super) fn check(status: c_int, what: &'static str) -> Result<(), CallFailure> {
    match status {
        0 => Ok(()),
        ..0 => Err(CallFailure { what, error: io::Error::last_os_error() }),
        _ => Err(CallFailure { what, error: io::Error::from_raw_os_error(status) }),
    }
}

/// What keeps registered memory right when the process forks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ForkSafety {
    /// The kernel gives the child its own copy of pinned pages.
    Copied,
    /// On an older kernel, libibverbs keeps registered pages out of the child. Registrations are then not
    /// cached, so that the child lacks only the buffers of transfers that are under way.
    Withheld,
    /// On an older kernel, something else in the process registered memory before that could be arranged.
    Unsafe,
}

impl ForkSafety {
    /// Makes forking safe, once for the process. It must come before any memory is registered.
    fn arrange(api: &Api) -> ForkSafety {
        static ARRANGED: OnceLock<ForkSafety> = OnceLock::new();
        *ARRANGED.get_or_init(|| {
            if api.kernel_copies_on_fork() {
                return ForkSafety::Copied;
            }
            // SAFETY: The call has no preconditions.
            if unsafe { (api.ibv_fork_init)() } == 0 { ForkSafety::Withheld } else { ForkSafety::Unsafe }
        })
    }
}

/// An open device.
pub(super) struct Context {
    pub(super) api: &'static Api,
    name: String,
    protocol: Protocol,
    pub(super) fork_safety: ForkSafety,
    pub(super) limits: ibv_device_attr,
    pub(super) raw: Owned<ibv_context>,
}

impl Context {
    /// Opens the device with the best port that the options allow.
    pub(super) fn choose(options: &VerbsOptions) -> Result<(Context, Port), String> {
        options.validate()?;
        let contexts = Context::open_all()?;
        let described = contexts.iter().map(|context| context.as_ref().map_err(String::clone)?.describe());
        let port = select::choose(&described.collect::<Vec<_>>(), options)?;
        let context = contexts.into_iter().flatten().find(|context| context.name == port.device);
        Ok((context.expect("the port is on a device that was opened"), port))
    }

    /// Tries to open each device of this host.
    fn open_all() -> Result<Vec<Result<Context, String>>, String> {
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
    unsafe fn open(api: &'static Api, device: *mut ibv_device) -> Result<Context, String> {
        let (mut limits, fork_safety) = (ibv_device_attr::default(), ForkSafety::arrange(api));
        // SAFETY: The device is valid, and so is its name; the query only fills in `limits`.
        unsafe {
            let name = CStr::from_ptr((api.ibv_get_device_name)(device)).to_string_lossy().into_owned();
            let named = |failure: CallFailure| format!("{name}: {}", String::from(failure));
            let raw =
                Owned::new((api.ibv_open_device)(device), api.ibv_close_device, "open it").map_err(named)?;
            check((api.ibv_query_device)(raw.as_ptr(), &mut limits), "query it").map_err(named)?;
            let protocol = match (*device).transport_type {
                IBV_TRANSPORT_IB => Protocol::InfiniBand,
                IBV_TRANSPORT_IWARP => Protocol::IWarp,
                _ => Protocol::Other,
            };
            Ok(Context { api, name, protocol, fork_safety, limits, raw })
        }
    }

    fn describe(&self) -> Result<DeviceInfo, String> {
        let ports = (1..=self.limits.phys_port_cnt).map(|number| self.describe_port(number));
        Ok(DeviceInfo {
            name: self.name.clone(),
            protocol: self.protocol,
            has_shared_receive_queues: self.limits.max_srq > 0,
            ports: ports.collect::<Result<_, _>>().map_err(|why| format!("{}: {why}", self.name))?,
        })
    }

    fn describe_port(&self, number: u8) -> Result<PortInfo, String> {
        let mut port = ibv_port_attr::default();
        // SAFETY: The context is open, and the call only fills in `port`.
        check(unsafe { (self.api.ibv_query_port)(self.raw.as_ptr(), number, &mut port) }, "query a port")?;
        let is_ethernet = port.link_layer == IBV_LINK_LAYER_ETHERNET;
        let gid_indexes = (0..=u8::MAX).take(port.gid_tbl_len.max(1) as usize);
        Ok(PortInfo {
            is_active: port.state == IBV_PORT_ACTIVE,
            is_ethernet,
            needs_gid: port.flags & IBV_QPF_GRH_REQUIRED != 0,
            lid: port.lid,
            mtu: port.active_mtu as u8,
            message_bytes_max: port.max_msg_sz,
            gids: gid_indexes.filter_map(|index| self.gid(number, index)).collect(),
            // RoCE has only the default partition.
            partitions: match is_ethernet {
                true => vec![PartitionKey(0xffff)],
                false => (0..port.pkey_tbl_len).map(|index| self.partition_key(number, index)).collect(),
            },
        })
    }

    /// An entry of a port's GID table, unless it is empty.
    fn gid(&self, port: u8, index: u8) -> Option<Gid> {
        let mut gid = [0u64; 2];
        // SAFETY: The context is open, and the call only fills in `gid`.
        let status = unsafe { (self.api.ibv_query_gid)(self.raw.as_ptr(), port, index.into(), &mut gid) };
        let bytes = gid
            .map(u64::to_ne_bytes)
            .as_flattened()
            .try_into()
            .ok()
            .filter(|_| status == 0 && gid[1] != 0)?;
        let kind = format!("/sys/class/infiniband/{}/ports/{port}/gid_attrs/types/{index}", self.name);
        Some(Gid {
            index,
            bytes,
            is_roce_v2: std::fs::read_to_string(kind).is_ok_and(|kind| kind.contains("v2")),
        })
    }

    /// Where a port's GID is in its table now. A RoCE GID leaves while its interface is down, and may come
    /// back at another index.
    pub(super) fn current_gid_index(&self, port: &Port) -> Option<u8> {
        let is_ours = |gid: Gid| (gid.bytes, gid.is_roce_v2) == (port.address.gid, port.is_roce_v2);
        [port.gid_index]
            .into_iter()
            .chain(0..=u8::MAX)
            .find(|&index| self.gid(port.number, index).is_some_and(is_ours))
    }

    /// An entry of a port's P_Key table. One that cannot be read is empty.
    fn partition_key(&self, port: u8, index: u16) -> PartitionKey {
        let mut key = 0;
        // SAFETY: The context is open, and the call only fills in `key`.
        let status = unsafe { (self.api.ibv_query_pkey)(self.raw.as_ptr(), port, index.into(), &mut key) };
        PartitionKey(if status == 0 { u16::from_be(key) } else { 0 })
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

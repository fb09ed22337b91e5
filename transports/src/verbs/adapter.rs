//! One rank's queues on a device, and registered memory.
#![allow(unsafe_code)]

use super::VerbsOptions;
use super::abi::*;
use super::budget::{Budget, Descriptors};
use super::context::{CallFailure, Context, Owned, check};
use super::port::Port;
use crate::Region;
use rendez_protocols::Rights;
use rendez_protocols::link::Key;
use rustix::mm::{self, MapFlags, ProtFlags};
use std::os::fd::BorrowedFd;
use std::ptr;
use std::sync::Arc;

/// The most signalled work requests in flight, over all peers. The completion queue has room for them.
pub(super) const SIGNALLED_MAX: usize = 1024;
/// The most descriptors posted, or completions taken, in one call.
pub(super) const BATCH: usize = 16;

/// Each field is destroyed before those below it, from which it was made.
pub(super) struct Adapter {
    pub(super) receives: Owned<Opaque>,
    pub(super) completions: Owned<Opaque>,
    channel: Owned<ibv_comp_channel>,
    pub(super) domain: Owned<Opaque>,
    pub(super) context: Context,
    pub(super) ops: ibv_context_ops,
    pub(super) port: Port,
    pub(super) descriptors: Descriptors,
}

impl Adapter {
    /// Opens a device for a rank with so many peers.
    pub(super) fn open(options: &VerbsOptions, budget: &Budget, peers: usize) -> Result<Adapter, String> {
        let (context, port) = Context::choose(options)?;
        let (api, raw, limits) = (context.api, context.raw.as_ptr(), context.limits);
        let device_max = limits.max_srq_wr.min(limits.max_cqe - SIGNALLED_MAX as i32).max(0) as usize;
        let descriptors = budget.descriptors(options, peers, device_max);
        if !(2..=device_max).contains(&descriptors.most) {
            let (device, asked) = (&port.device, descriptors.most);
            return Err(format!("{device} takes 2 to {device_max} shared receive descriptors, not {asked}"));
        }
        let entries = (descriptors.most + SIGNALLED_MAX) as i32;
        let attr = ibv_srq_attr { max_wr: descriptors.most as u32, max_sge: 1, ..Default::default() };
        let mut shape = ibv_srq_init_attr { attr, ..Default::default() };
        // SAFETY: Each object is made from live ones and paired with its destructor. Both as locals and
        // as fields, they are dropped in the reverse of this order.
        let adapter = unsafe {
            let domain = Owned::new((api.ibv_alloc_pd)(raw), api.ibv_dealloc_pd, "make a protection domain")?;
            let channel = (api.ibv_create_comp_channel)(raw);
            let channel = Owned::new(channel, api.ibv_destroy_comp_channel, "make a completion channel")?;
            let completions = (api.ibv_create_cq)(raw, entries, ptr::null_mut(), channel.as_ptr(), 0);
            let completions = Owned::new(completions, api.ibv_destroy_cq, "make a completion queue")?;
            let receives = (api.ibv_create_srq)(domain.as_ptr(), &mut shape);
            let receives = Owned::new(receives, api.ibv_destroy_srq, "make a shared receive queue")?;
            Adapter {
                receives,
                completions,
                channel,
                domain,
                ops: context.raw.fields().ops,
                context,
                port,
                descriptors,
            }
        };
        for events in [adapter.channel(), adapter.context.events()] {
            rustix::io::ioctl_fionbio(events, true)
                .map_err(|error| format!("cannot watch for events: {error}"))?;
        }
        Ok(adapter)
    }

    /// Takes completions, and says how many.
    #[inline]
    pub(super) fn poll(&self, into: &mut [ibv_wc; BATCH]) -> Result<usize, String> {
        let poll = self.ops.poll_cq.ok_or("the device has no completion queues")?;
        // SAFETY: The queue is alive, and `into` has room for `BATCH`.
        let count = unsafe { poll(self.completions.as_ptr(), BATCH as i32, into.as_mut_ptr()) };
        usize::try_from(count).map_err(|_| format!("cannot poll the completion queue (error {count})"))
    }

    /// Forgets earlier completions, and asks that the next one make [`Adapter::channel`] readable.
    pub(super) fn arm(&self) -> Result<(), String> {
        let (api, queue) = (self.context.api, self.completions.as_ptr());
        let notify = self.ops.req_notify_cq.ok_or("the device has no completion events")?;
        // SAFETY: The channel and its one queue are alive, and each event that is taken is acknowledged.
        unsafe {
            while (api.ibv_get_cq_event)(self.channel.as_ptr(), &mut ptr::null_mut(), &mut ptr::null_mut())
                == 0
            {
                (api.ibv_ack_cq_events)(queue, 1);
            }
            Ok(check(notify(queue, 0), "ask for a completion event")?)
        }
    }

    /// Posts up to [`BATCH`] descriptors to the shared receive queue, each under its own number.
    pub(super) fn post_receives(
        &self,
        numbers: &[u16],
        buffer_of: impl Fn(u16) -> ibv_sge,
    ) -> Result<(), String> {
        let post = self.ops.post_srq_recv.ok_or("the device has no shared receive queues")?;
        let (mut parts, mut requests) = ([ibv_sge::default(); BATCH], [ibv_recv_wr::default(); BATCH]);
        let mut next = ptr::null_mut();
        for ((&number, part), request) in numbers.iter().zip(&mut parts).zip(&mut requests).rev() {
            *part = buffer_of(number);
            *request = ibv_recv_wr { wr_id: number.into(), next, sg_list: part, num_sge: 1 };
            next = request;
        }
        // SAFETY: The list is read only during the call, and the device checks each buffer against its key.
        let status = unsafe { post(self.receives.as_ptr(), next, &mut ptr::null_mut()) };
        Ok(check(status, "post receive descriptors")?)
    }

    pub(super) fn channel(&self) -> BorrowedFd<'_> {
        // SAFETY: The descriptor is open as long as the channel.
        unsafe { BorrowedFd::borrow_raw(self.channel.fields().fd) }
    }
}

/// Pinned memory that the device may use.
pub(super) struct Registration {
    raw: Owned<ibv_mr>,
    _adapter: Arc<Adapter>,
}

impl Registration {
    /// Lets peers read the memory, and write it if the region may be written.
    pub(super) fn for_peers(adapter: &Arc<Adapter>, memory: Region) -> Result<Registration, CallFailure> {
        let access = match memory.rights() {
            Rights::Read => AccessFlags::REMOTE_READ,
            Rights::Write => AccessFlags::REMOTE_READ | AccessFlags::REMOTE_WRITE | AccessFlags::LOCAL_WRITE,
        };
        Registration::new(adapter, memory, access)
    }

    fn new(adapter: &Arc<Adapter>, memory: Region, access: AccessFlags) -> Result<Registration, CallFailure> {
        let api = adapter.context.api;
        // SAFETY: The kernel checks the range. The domain outlives the registration, which holds it.
        let raw = unsafe {
            let made = (api.ibv_reg_mr)(adapter.domain.as_ptr(), memory.as_ptr(), memory.len(), access);
            Owned::new(made, api.ibv_dereg_mr, "register memory")
        }?;
        Ok(Registration { raw, _adapter: adapter.clone() })
    }

    /// Both of its keys; see [`local_key`] and [`remote_key`].
    pub(super) fn key(&self) -> Key {
        let ibv_mr { lkey, rkey, .. } = self.raw.fields();
        Key(u64::from(lkey) << 32 | u64::from(rkey))
    }
}

#[inline]
pub(super) fn local_key(key: Key) -> u32 {
    (key.0 >> 32) as u32
}

#[inline]
pub(super) fn remote_key(key: Key) -> u32 {
    key.0 as u32
}

/// Pages that the device also reads and writes, so that no reference to all of them may exist. They are
/// not from the heap, so a forked child that is denied them loses nothing of the program's.
struct Pages(Region);

impl Pages {
    fn new(len: usize) -> Result<Pages, String> {
        // SAFETY: The kernel picks the address, so nothing is replaced.
        let start = unsafe {
            mm::mmap_anonymous(ptr::null_mut(), len, ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE)
        };
        let start = start.map_err(|error| format!("cannot allocate {len} bytes of buffers: {error}"))?;
        // SAFETY: The link keeps the pages for as long as it keeps any slot, and posting a slot is what
        // hands it to the device.
        Ok(Pages(unsafe { Region::new(start.cast(), len) }))
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: `new` mapped them, and their registration has ended.
        _ = unsafe { mm::munmap(self.0.as_ptr().cast(), self.0.len()) };
    }
}

/// Registered buffers of one size. A slot is the link's to touch except while it is posted.
pub(super) struct Slots {
    _registration: Registration,
    key: Key,
    pages: Pages,
    slot_bytes: usize,
}

impl Slots {
    pub(super) fn new(adapter: &Arc<Adapter>, count: usize, slot_bytes: usize) -> Result<Slots, String> {
        let pages = Pages::new(count * slot_bytes)?;
        let registration = Registration::new(adapter, pages.0, AccessFlags::LOCAL_WRITE)?;
        Ok(Slots { key: registration.key(), _registration: registration, pages, slot_bytes })
    }

    #[inline]
    pub(super) fn slot(&self, slot: usize) -> Region {
        self.pages.0.part(slot * self.slot_bytes, self.slot_bytes)
    }

    #[inline]
    pub(super) fn key(&self) -> Key {
        self.key
    }

    /// How many bytes they pin.
    pub(super) fn bytes(&self) -> usize {
        self.pages.0.len()
    }
}

/// A region as a part of a work request. Regions that reach here are shorter than 4 GiB.
#[inline]
pub(super) fn gather(memory: Region, key: Key) -> ibv_sge {
    ibv_sge {
        addr: memory.as_ptr().expose_provenance() as u64,
        length: memory.len() as u32,
        lkey: local_key(key),
    }
}

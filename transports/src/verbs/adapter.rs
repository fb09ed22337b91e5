//! One rank's queues on a device, and registered memory.
#![allow(unsafe_code)]

use super::VerbsOptions;
use super::abi::*;
use super::context::{Context, Owned, Refusal, check};
use super::port::Port;
use crate::Region;
use rendez_protocols::link::Key;
use std::os::fd::BorrowedFd;
use std::ptr::{self, NonNull};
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
}

impl Adapter {
    pub(super) fn open(options: &VerbsOptions) -> Result<Adapter, String> {
        let (context, port) = Port::choose(options)?;
        let (api, raw, limits) = (context.api, context.raw.as_ptr(), context.limits);
        let most = limits.max_srq_wr.min(limits.max_cqe - SIGNALLED_MAX as i32).max(0);
        if !(2..=most).contains(&options.descriptor_count().into()) {
            return Err(format!(
                "{} takes 2 to {most} shared receive descriptors, not {}",
                port.device,
                options.descriptor_count()
            ));
        }
        let entries = i32::from(options.descriptor_count()) + SIGNALLED_MAX as i32;
        let attr =
            ibv_srq_attr { max_wr: options.descriptor_count().into(), max_sge: 1, ..Default::default() };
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
            Adapter { receives, completions, channel, domain, ops: context.raw.fields().ops, context, port }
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
            check(notify(queue, 0), "ask for a completion event")
        }
    }

    pub(super) fn channel(&self) -> BorrowedFd<'_> {
        // SAFETY: The descriptor is open as long as the channel.
        unsafe { BorrowedFd::borrow_raw(self.channel.fields().fd) }
    }
}

/// Pinned memory that the device may use.
pub(super) struct Registration {
    raw: Owned<ibv_mr>,
    adapter: Arc<Adapter>,
}

impl Registration {
    /// Lets peers read the memory and, unless it is read-only as a send's buffer may be, write it.
    pub(super) fn for_peers(adapter: &Arc<Adapter>, memory: Region) -> Result<Registration, String> {
        let all = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
        Registration::new(adapter, memory, all)
            .or_else(|refusal| match refusal.error.raw_os_error() {
                Some(libc::EFAULT) => Registration::new(adapter, memory, IBV_ACCESS_REMOTE_READ),
                _ => Err(refusal),
            })
            .map_err(String::from)
    }

    fn new(adapter: &Arc<Adapter>, memory: Region, access: i32) -> Result<Registration, Refusal> {
        let api = adapter.context.api;
        // SAFETY: The kernel checks the range. The domain outlives the registration, which holds it.
        let raw = unsafe {
            let made = (api.ibv_reg_mr)(adapter.domain.as_ptr(), memory.as_ptr(), memory.len(), access);
            Owned::new(made, api.ibv_dereg_mr, "register memory")
        }?;
        Ok(Registration { raw, adapter: adapter.clone() })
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

/// Memory that the device also reads and writes, so that no reference to all of it may exist.
struct Block(NonNull<[u8]>);

// SAFETY: It owns its bytes, as the box that it was made from did.
unsafe impl Send for Block {}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: It came from a box, and its registration has ended.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

/// Registered buffers of one size. A slot is the link's to touch except while it is posted.
pub(super) struct Slots {
    registration: Registration,
    key: Key,
    all: Region,
    slot_bytes: usize,
    _block: Block,
}

impl Slots {
    pub(super) fn new(adapter: &Arc<Adapter>, count: u16, slot_bytes: usize) -> Result<Slots, String> {
        let len = usize::from(count) * slot_bytes;
        let block = Block(NonNull::from(Box::leak(vec![0u8; len + 4096].into_boxed_slice())));
        let start = block.0.cast::<u8>().as_ptr();
        // SAFETY: The block outlives the region, and posting a slot is what hands it to the device.
        let all = unsafe { Region::new(start, len + 4096) }.part(start.align_offset(4096), len);
        let registration = Registration::new(adapter, all, IBV_ACCESS_LOCAL_WRITE)?;
        Ok(Slots { key: registration.key(), registration, all, slot_bytes, _block: block })
    }

    #[inline]
    pub(super) fn slot(&self, slot: u16) -> Region {
        self.all.part(usize::from(slot) * self.slot_bytes, self.slot_bytes)
    }

    #[inline]
    pub(super) fn key(&self) -> Key {
        self.key
    }

    /// Posts up to [`BATCH`] slots to the shared receive queue, each under its own number.
    pub(super) fn post_receives(&self, slots: &[u16]) -> Result<(), String> {
        let adapter = &self.registration.adapter;
        let post = adapter.ops.post_srq_recv.ok_or("the device has no shared receive queues")?;
        let (mut parts, mut requests) = ([ibv_sge::default(); BATCH], [ibv_recv_wr::default(); BATCH]);
        let mut next = ptr::null_mut();
        for ((slot, part), request) in slots.iter().zip(&mut parts).zip(&mut requests).rev() {
            *part = gather(self.slot(*slot), self.key);
            *request = ibv_recv_wr { wr_id: u64::from(*slot), next, sg_list: part, num_sge: 1 };
            next = request;
        }
        // SAFETY: The list is read only during the call, and names slots that are registered.
        check(
            unsafe { post(adapter.receives.as_ptr(), next, &mut ptr::null_mut()) },
            "post receive descriptors",
        )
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

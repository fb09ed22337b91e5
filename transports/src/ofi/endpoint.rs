//! A libfabric endpoint with its address vector and completion queue, and the operations that are under way on it.
#![allow(unsafe_code)]

use super::abi::*;
use super::provider::{Domain, Info};
use crate::Region;
use crate::runtime::{Block, Pool};
use rendez_model::Slots;
use std::cell::UnsafeCell;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::ptr::null_mut;

/// How many completions are read at once.
const BATCH: usize = 32;
/// Room for an endpoint's address. The directory's entry also says which provider it is for.
const NAME_BYTES_MAX: usize = 128;

/// Calls an entry of one of an object's tables of operations, as libfabric's inline functions do.
macro_rules! call {
    ($object:expr, $table:ident.$entry:ident($($argument:expr),*)) => {
        (*(*$object).$table).$entry.expect("a provider fills in its tables")($object.cast(), $($argument),*)
    };
}

/// Names an operation from its start until [`Endpoint::next_completion`] returns it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct OperationId(u32);

/// What libfabric is given with an operation, and hands back in its completion.
#[repr(C)]
struct Context {
    /// The provider's own space, as `FI_CONTEXT` and `FI_CONTEXT2` require.
    provider: fi_context2,
    id: u32,
    /// The length of a receive's memory.
    room: usize,
}

/// A message's tag, and the data that its receiver finds in the completion.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tagging {
    pub tag: u64,
    pub data: u32,
}

/// The tagged messages that a receive accepts.
#[derive(Clone, Copy, Debug)]
pub(super) struct Filter {
    pub from: Option<Address>,
    pub tag: u64,
    pub ignore: u64,
}

/// An operation that has ended well. Only a receive's has any meaning, and only a tagged one's has `tagging`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Received {
    /// The whole message's length, even if the buffer was shorter.
    pub len: usize,
    pub tagging: Tagging,
}

/// An operation that has not.
#[derive(Debug)]
pub(super) enum Unsuccessful {
    Cancelled,
    Failed(String),
}

/// An operation's name, or its purpose back if the provider has no room for it now.
pub(super) type Started<P> = Result<OperationId, P>;

/// An endpoint. Each operation has a purpose `P`, which owns whatever memory the provider may be using.
pub(super) struct Endpoint<P> {
    info: Info,
    pub domain: Domain,
    /// Everything that is open, in the order of its opening.
    objects: Vec<*mut fid>,
    endpoint: *mut fid_ep,
    addresses: *mut fid_av,
    queue: *mut fid_cq,
    purposes: Slots<P>,
    /// By operation. The provider keeps their addresses.
    #[allow(clippy::vec_box)]
    contexts: Vec<Box<UnsafeCell<Context>>>,
    batch: [fi_cq_tagged_entry; BATCH],
    /// The part of `batch` that has not been returned.
    unread: Range<usize>,
    /// Whether the queue may hold more than was last read from it.
    has_more: bool,
    /// The second piece of every receive that may be too short. What lands here is never read.
    overflow: Option<Block>,
}

// SAFETY: Under `FI_THREAD_DOMAIN` any thread may use a domain's objects, one at a time, and this owns them all.
unsafe impl<P: Send> Send for Endpoint<P> {}

impl<P> Endpoint<P> {
    /// Opens an endpoint for a job of so many ranks. With `overflow_bytes`, the longest that a message can be, a
    /// receive that may be too short gets a second piece, if the provider allows one.
    pub fn open(
        info: Info,
        domain: Domain,
        ranks: u32,
        overflow_bytes: Option<usize>,
    ) -> Result<Self, String> {
        let overflow = overflow_bytes.filter(|_| domain.pieces_max >= 2).map(|len| Pool::default().take(len));
        let mut it = Endpoint {
            info,
            domain,
            objects: Vec::new(),
            endpoint: null_mut(),
            addresses: null_mut(),
            queue: null_mut(),
            purposes: Slots::default(),
            contexts: Vec::new(),
            batch: [fi_cq_tagged_entry::default(); BATCH],
            unread: 0..0,
            has_more: false,
            overflow,
        };
        let (api, info) = (it.info.api, it.info.first);
        // SAFETY: Each call is given objects that earlier ones made, and attributes that outlast it.
        unsafe {
            let fabric =
                it.make("fi_fabric", |made| (api.fi_fabric)((*info).fabric_attr, made, null_mut()))?;
            let domain = it.make("fi_domain", |made| call!(fabric, ops.domain(info, made, null_mut())))?;
            let r#type = (*(*info).domain_attr).av_type;
            let mut table = fi_av_attr { r#type, count: ranks as usize, ..Default::default() };
            it.addresses =
                it.make("fi_av_open", |made| call!(domain, ops.av_open(&mut table, made, null_mut())))?;
            let mut queue = fi_cq_attr { format: FI_CQ_FORMAT_TAGGED, ..Default::default() };
            it.queue =
                it.make("fi_cq_open", |made| call!(domain, ops.cq_open(&mut queue, made, null_mut())))?;
            it.endpoint =
                it.make("fi_endpoint", |made| call!(domain, ops.endpoint(info, made, null_mut())))?;
            let endpoint = it.endpoint.cast::<fid>();
            it.check("fi_ep_bind", call!(endpoint, ops.bind(it.addresses.cast(), 0)))?;
            it.check("fi_ep_bind", call!(endpoint, ops.bind(it.queue.cast(), FI_TRANSMIT | FI_RECV)))?;
            it.check("fi_enable", call!(endpoint, ops.control(FI_ENABLE, null_mut())))?;
        }
        Ok(it)
    }

    fn make<T>(&mut self, call: &str, open: impl FnOnce(*mut *mut T) -> c_int) -> Result<*mut T, String> {
        let mut made = null_mut();
        self.check(call, open(&mut made))?;
        self.objects.push(made.cast());
        Ok(made)
    }

    fn check(&self, call: &str, status: c_int) -> Result<(), String> {
        if status >= 0 { Ok(()) } else { Err(format!("{call} failed: {}", self.info.api.error_text(status))) }
    }

    /// The bytes by which peers reach this endpoint.
    pub fn name(&self) -> Result<Vec<u8>, String> {
        let (mut name, mut len) = (vec![0; NAME_BYTES_MAX], NAME_BYTES_MAX);
        // SAFETY: The endpoint is open, and `name` has room for `len` bytes.
        self.check("fi_getname", unsafe { call!(self.endpoint, cm.getname(name.as_mut_ptr(), &mut len)) })?;
        name.truncate(len);
        Ok(name)
    }

    /// The address of the endpoint that has this name.
    pub fn insert(&mut self, name: &[u8]) -> Result<Address, String> {
        // The provider decides how much it reads, so a name that is too short must still end inside the buffer.
        let (mut padded, mut address) = (name.to_vec(), FI_ADDR_UNSPEC);
        padded.resize(name.len() + 2 * NAME_BYTES_MAX, 0);
        // SAFETY: The address vector is open, and there is room for the one address.
        let count =
            unsafe { call!(self.addresses, ops.insert(padded.as_ptr(), 1, &mut address, 0, null_mut())) };
        self.check("fi_av_insert", count)?;
        if count == 1 { Ok(address) } else { Err("fi_av_insert refused its address".into()) }
    }

    /// Starts an operation by a call that is given its context.
    #[inline]
    fn start(
        &mut self,
        name: &str,
        (purpose, room): (P, usize),
        call: impl FnOnce(*mut fid_ep, *mut c_void) -> isize,
    ) -> Result<Started<P>, String> {
        let id = self.purposes.insert(purpose);
        while self.contexts.len() <= id as usize {
            let context =
                Context { provider: fi_context2::default(), id: self.contexts.len() as u32, room: 0 };
            self.contexts.push(Box::new(UnsafeCell::new(context)));
        }
        self.contexts[id as usize].get_mut().room = room;
        let status = call(self.endpoint, self.contexts[id as usize].get().cast());
        if status == 0 {
            return Ok(Ok(OperationId(id)));
        }
        let purpose = self.purposes.remove(id).expect("it has just been inserted");
        self.is_accepted(name, status).map(|_| Err(purpose))
    }

    #[inline]
    fn is_accepted(&self, call: &str, status: isize) -> Result<bool, String> {
        if status == -FI_EAGAIN as isize {
            Ok(false)
        } else {
            self.check(call, status as c_int).map(|()| true)
        }
    }

    /// Sends at most [`Domain::inject_bytes_max`] bytes, with no completion. False if there is no room now.
    #[inline]
    pub fn inject(&mut self, to: Address, bytes: Region, tagging: Option<Tagging>) -> Result<bool, String> {
        let (start, len) = (bytes.as_ptr(), bytes.len());
        // SAFETY: The endpoint is open, and the provider reads the region only during the call.
        let status = unsafe {
            match tagging {
                Some(it) => call!(self.endpoint, tagged.injectdata(start, len, it.data.into(), to, it.tag)),
                None => call!(self.endpoint, msg.inject(start, len, to)),
            }
        };
        self.is_accepted("fi_inject", status)
    }

    /// Starts a send. The bytes are the purpose's own, or are lent to the link until it completes.
    #[inline]
    pub fn send(
        &mut self,
        to: Address,
        bytes: Region,
        tagging: Option<Tagging>,
        purpose: P,
    ) -> Result<Started<P>, String> {
        let (start, len) = (bytes.as_ptr(), bytes.len());
        // SAFETY: The endpoint is open, and the region and the context last until the completion.
        self.start("fi_send", (purpose, 0), |endpoint, context| unsafe {
            match tagging {
                Some(Tagging { tag, data }) => {
                    call!(endpoint, tagged.senddata(start, len, null_mut(), data.into(), to, tag, context))
                }
                None => call!(endpoint, msg.send(start, len, null_mut(), to, context)),
            }
        })
    }

    /// Posts a receive for a tagged message or, with no filter, for an untagged one. The memory is as for a send.
    #[inline]
    pub fn receive(
        &mut self,
        into: Region,
        filter: Option<Filter>,
        purpose: P,
    ) -> Result<Started<P>, String> {
        let (start, len) = (into.as_ptr(), into.len());
        // SAFETY: The endpoint is open, and the region and the context last until the completion.
        self.start("fi_recv", (purpose, len), |endpoint, context| unsafe {
            match filter {
                Some(Filter { from, tag, ignore }) => {
                    let from = from.unwrap_or(FI_ADDR_UNSPEC);
                    call!(endpoint, tagged.recv(start, len, null_mut(), from, tag, ignore, context))
                }
                None => call!(endpoint, msg.recv(start, len, null_mut(), FI_ADDR_UNSPEC, context)),
            }
        })
    }

    /// As [`Self::receive`], for a message that may be longer than the memory.
    #[inline]
    pub fn receive_start(&mut self, into: Region, filter: Filter, purpose: P) -> Result<Started<P>, String> {
        let Some(overflow) = &self.overflow else { return self.receive(into, Some(filter), purpose) };
        let pieces = [into, overflow.region()]
            .map(|it| libc::iovec { iov_base: it.as_ptr().cast(), iov_len: it.len() });
        let (from, mut descriptors) = (filter.from.unwrap_or(FI_ADDR_UNSPEC), [null_mut(); 2]);
        // SAFETY: As for `receive`. Without `FI_ASYNC_IOV` the provider copies the list of pieces.
        self.start("fi_trecvv", (purpose, into.len() + pieces[1].iov_len), |endpoint, context| unsafe {
            let (pieces, descriptors) = (pieces.as_ptr(), descriptors.as_mut_ptr());
            call!(endpoint, tagged.recvv(pieces, descriptors, 2, from, filter.tag, filter.ignore, context))
        })
    }

    /// Asks that a receive be cancelled. Its completion says whether it was, so the call's own result says nothing.
    pub fn cancel(&mut self, OperationId(id): OperationId) {
        // SAFETY: The endpoint is open, and the context is one of its own.
        unsafe { call!(self.endpoint, ops.cancel(self.contexts[id as usize].get().cast())) };
    }

    /// Has the next [`Self::next_completion`] read the queue, which is also what lets the provider make progress.
    pub fn look_again(&mut self) {
        self.has_more = true;
    }

    /// The next operation that has ended, until the queue has been found empty.
    #[inline]
    #[allow(clippy::type_complexity)]
    pub fn next_completion(&mut self) -> Result<Option<(P, Result<Received, Unsuccessful>)>, String> {
        while self.unread.is_empty() && self.has_more {
            // SAFETY: The queue is open, and the batch has room for so many entries of its format.
            let count = unsafe { call!(self.queue, ops.read(self.batch.as_mut_ptr(), BATCH)) };
            if count == -FI_EAVAIL as isize {
                if let Some(completion) = self.next_error()? {
                    return Ok(Some(completion));
                }
            } else {
                let count = if self.is_accepted("fi_cq_read", count)? { count as usize } else { 0 };
                (self.unread, self.has_more) = (0..count, count == BATCH);
            }
        }
        let Some(index) = self.unread.next() else { return Ok(None) };
        let fi_cq_tagged_entry { op_context, len, data, tag, .. } = self.batch[index];
        let received = Received { len, tagging: Tagging { tag, data: data as u32 } };
        Ok(Some((self.end(op_context).ok_or("a completion names no operation")?.0, Ok(received))))
    }

    /// An injected message has no context, and fails only when its receiver has gone. That is for the launcher to
    /// report, which knows whether the job was over.
    #[allow(clippy::type_complexity)]
    fn next_error(&mut self) -> Result<Option<(P, Result<Received, Unsuccessful>)>, String> {
        let mut entry = fi_cq_err_entry::default();
        // SAFETY: The queue is open, and the entry is at least as long as any version's.
        let count = unsafe { call!(self.queue, ops.readerr(&mut entry, 0)) };
        self.has_more = self.is_accepted("fi_cq_readerr", count)?;
        let Some((purpose, room)) = self.end(entry.op_context) else { return Ok(None) };
        let result = match entry.err.abs() {
            // Providers differ on whether the entry's `len` counts the bytes that did not fit.
            FI_ETRUNC if entry.olen > 0 => {
                let tagging = Tagging { tag: entry.tag, data: entry.data as u32 };
                Ok(Received { len: room + entry.olen, tagging })
            }
            FI_ECANCELED => Err(Unsuccessful::Cancelled),
            error => Err(Unsuccessful::Failed(self.info.api.error_text(error))),
        };
        Ok(Some((purpose, result)))
    }

    /// Ends the operation with this context, and returns its purpose and its room.
    #[inline]
    fn end(&mut self, context: *mut c_void) -> Option<(P, usize)> {
        // SAFETY: A completion's context is null or one that `start` gave, and those are never freed or moved.
        let &Context { id, room, .. } = unsafe { context.cast::<Context>().as_ref() }?;
        Some((self.purposes.remove(id)?, room))
    }
}

impl<P> Drop for Endpoint<P> {
    /// The endpoint is closed first, which ends its operations, and their memory is freed last.
    fn drop(&mut self) {
        for &object in self.objects.iter().rev() {
            // SAFETY: The object is open, and those that depend on it have been closed.
            unsafe { call!(object, ops.close()) };
        }
    }
}

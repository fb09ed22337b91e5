//! A reliable connection's queue pair, which a rank's own thread and its connector share.
#![allow(unsafe_code)]

use super::abi::*;
use super::adapter::{Adapter, gather, remote_key};
use super::context::{Owned, Refusal, check};
use super::port::Address;
use crate::Region;
use rendez_model::Rank;
use rendez_protocols::link::{Header, Key, Remote};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

/// The depth of a send queue.
pub(super) const DEPTH: usize = 128;
/// Set in the number of every work request on a send queue; a receive's number is its slot.
pub(super) const OUTGOING: u64 = 1 << 63;
/// The most reads that are served at once.
const READS_MAX: i32 = 16;
/// 4.096 µs × 2¹⁸, about a second, for each try. Soft-RoCE takes 7 retries to mean for ever.
const TIMEOUT: u8 = 18;
const RETRIES: u8 = 6;
/// 0.16 ms between tries while the receiver has no descriptor.
const NOT_READY_WAIT: u8 = 8;

/// What one work request does.
#[derive(Clone, Copy, Debug)]
pub(super) enum Work {
    /// Sends a header of so many words and its payload, which lie together in registered memory.
    Send {
        packet: Region,
        key: Key,
        words: u8,
    },
    Read {
        into: Region,
        key: Key,
        from: Remote,
    },
    Write {
        from: Region,
        key: Key,
        into: Remote,
    },
    /// Moves no bytes, and only brings a completion for what went before it.
    Mark,
}

/// One end of a connection, as the other end needs to know it.
#[derive(Clone, Copy, Debug)]
pub(super) struct End {
    pub(super) address: Address,
    pub(super) number: u32,
    pub(super) first_packet: u32,
    pub(super) reads: u8,
}

pub(super) struct Line {
    pair: Owned<ibv_qp>,
    adapter: Arc<Adapter>,
    pub(super) peer: Rank,
    pub(super) end: End,
    /// The longest packet that can go inside its work request.
    inline_bytes: usize,
    /// Whether the peer can receive and the backlog has been posted.
    open: AtomicBool,
    /// Work that came before that, and whether each is signalled.
    backlog: Mutex<Vec<(Work, bool)>>,
}

impl Line {
    pub(super) fn new(adapter: &Arc<Adapter>, peer: Rank) -> Result<Line, String> {
        // No query tells how much may be sent inline, so less is asked for until the device agrees.
        let create = |inline_bytes| Line::create(adapter, inline_bytes).map(|pair| (pair, inline_bytes));
        let (pair, inline_bytes) = create(256).or_else(|_| create(64)).or_else(|_| create(0))?;
        let end = End {
            address: adapter.port.address,
            number: pair.fields().qp_num,
            first_packet: getrandom::u32().map_err(|error| error.to_string())? >> 8,
            reads: adapter.context.limits.max_qp_rd_atom.clamp(1, READS_MAX) as u8,
        };
        let (open, backlog) = Default::default();
        let line = Line { pair, adapter: adapter.clone(), peer, end, inline_bytes, open, backlog };
        let access = (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE) as u32;
        let initial =
            ibv_qp_attr { qp_access_flags: access, port_num: adapter.port.number, ..Default::default() };
        line.enter(IBV_QPS_INIT, initial, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)?;
        Ok(line)
    }

    fn create(adapter: &Adapter, inline_bytes: usize) -> Result<Owned<ibv_qp>, Refusal> {
        let (api, queue) = (adapter.context.api, adapter.completions.as_ptr());
        let mut shape =
            ibv_qp_init_attr { send_cq: queue, recv_cq: queue, qp_type: IBV_QPT_RC, ..Default::default() };
        shape.srq = adapter.receives.as_ptr();
        shape.cap.max_send_wr = DEPTH as u32;
        shape.cap.max_send_sge = 2;
        shape.cap.max_inline_data = inline_bytes as u32;
        // SAFETY: The domain and the queues outlive the pair, whose line holds the adapter.
        unsafe {
            Owned::new(
                (api.ibv_create_qp)(adapter.domain.as_ptr(), &mut shape),
                api.ibv_destroy_qp,
                "make a queue pair",
            )
        }
    }

    fn enter(&self, state: u32, mut values: ibv_qp_attr, set: i32) -> Result<(), String> {
        values.qp_state = state;
        let modify = self.adapter.context.api.ibv_modify_qp;
        // SAFETY: The pair is alive, and `values` is read only during the call.
        check(unsafe { modify(self.pair.as_ptr(), &mut values, set | IBV_QP_STATE) }, "set up a queue pair")
    }

    /// Joins this end to the peer's, after which it can receive.
    pub(super) fn join(&self, other: &End, not_ready_retries: u8) -> Result<(), String> {
        let values = ibv_qp_attr {
            ah_attr: self.adapter.port.route(&other.address)?,
            path_mtu: self.end.address.mtu.min(other.address.mtu).into(),
            dest_qp_num: other.number,
            rq_psn: other.first_packet,
            max_dest_rd_atomic: self.end.reads,
            min_rnr_timer: NOT_READY_WAIT,
            sq_psn: self.end.first_packet,
            max_rd_atomic: self.adapter.context.limits.max_qp_init_rd_atom.min(other.reads.into()) as u8,
            timeout: TIMEOUT,
            retry_cnt: RETRIES,
            rnr_retry: not_ready_retries,
            ..Default::default()
        };
        let path = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN;
        self.enter(
            IBV_QPS_RTR,
            values,
            path | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        )?;
        let retries = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
        self.enter(IBV_QPS_RTS, values, retries | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC)
    }

    /// Whether an asynchronous event is about this line.
    pub(super) fn is(&self, element: usize) -> bool {
        self.pair.as_ptr().addr() == element
    }

    fn backlog(&self) -> MutexGuard<'_, Vec<(Work, bool)>> {
        self.backlog.lock().expect("neither thread panics while it holds a backlog")
    }

    /// Both ends are joined: posts what has been waiting for that.
    pub(super) fn open(&self) -> Result<(), String> {
        let mut backlog = self.backlog();
        std::mem::take(&mut *backlog)
            .into_iter()
            .try_for_each(|(work, signalled)| self.start(work, signalled))?;
        self.open.store(true, Ordering::Release);
        Ok(())
    }

    /// Acquire pairs with the store in `open`, so that later work is posted after the backlog.
    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.open.load(Ordering::Acquire)
    }

    /// Posts work, or keeps it until the line is open.
    #[inline]
    pub(super) fn submit(&self, work: Work, signalled: bool) -> Result<(), String> {
        if !self.is_open() {
            let mut backlog = self.backlog();
            if !self.is_open() {
                backlog.push((work, signalled));
                return Ok(());
            }
        }
        self.start(work, signalled)
    }

    /// Whether a packet of this size can go through [`Line::send_inline`] now.
    #[inline]
    pub(super) fn takes_inline(&self, bytes: usize) -> bool {
        bytes <= self.inline_bytes && self.is_open()
    }

    /// Sends a packet inside its work request, so that its memory need not be registered or kept.
    #[inline]
    pub(super) fn send_inline(
        &self,
        header: &Header,
        payload: Region,
        signalled: bool,
    ) -> Result<(), String> {
        let words = header.words.map(u64::to_le);
        let head = ibv_sge {
            addr: words.as_ptr().expose_provenance() as u64,
            length: 8 * u32::from(header.len),
            lkey: 0,
        };
        let mut request = sending(header.len);
        request.send_flags = IBV_SEND_INLINE;
        self.post(request, &mut [head, gather(payload, Key(0))], signalled)
    }

    #[inline]
    fn start(&self, work: Work, signalled: bool) -> Result<(), String> {
        let (request, part) = match work {
            Work::Send { packet, key, words } => (sending(words), gather(packet, key)),
            Work::Read { into, key, from } => (accessing(IBV_WR_RDMA_READ, from), gather(into, key)),
            Work::Write { from, key, into } => (accessing(IBV_WR_RDMA_WRITE, into), gather(from, key)),
            Work::Mark => {
                (accessing(IBV_WR_RDMA_WRITE, Remote { address: 0, key: Key(0) }), ibv_sge::default())
            }
        };
        self.post(request, &mut [part], signalled)
    }

    #[inline]
    fn post(&self, mut request: ibv_send_wr, parts: &mut [ibv_sge], signalled: bool) -> Result<(), String> {
        let post = self.adapter.ops.post_send.ok_or("the device cannot send")?;
        request.wr_id = OUTGOING;
        // Only the last part can be empty. Some devices take a length of 0 to mean 2 GiB.
        request.num_sge = parts.iter().filter(|part| part.length > 0).count() as i32;
        request.sg_list = parts.as_mut_ptr();
        request.send_flags |= if signalled { IBV_SEND_SIGNALED } else { 0 };
        // SAFETY: The request and inline bytes are read only during the call. Other parts are regions that
        // are the link's until their completion, and the device checks them against their keys.
        check(
            unsafe { post(self.pair.as_ptr(), &mut request, &mut std::ptr::null_mut()) },
            "post a work request",
        )
    }
}

/// The immediate data tell the receiver how long the header is.
#[inline]
fn sending(words: u8) -> ibv_send_wr {
    ibv_send_wr { opcode: IBV_WR_SEND_WITH_IMM, imm_data: u32::from(words).to_be(), ..Default::default() }
}

#[inline]
fn accessing(opcode: u32, place: Remote) -> ibv_send_wr {
    let mut request = ibv_send_wr { opcode, ..Default::default() };
    request.wr.remote_addr = place.address;
    request.wr.rkey = remote_key(place.key);
    request
}

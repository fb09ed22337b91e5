//! A reliable connection's queue pair, which a rank's own thread and its connector share.
#![allow(unsafe_code)]

use super::abi::{PairAttributes as Set, *};
use super::adapter::{Adapter, gather, remote_key};
use super::context::{CallFailure, Owned, check};
use super::port::Address;
use crate::Region;
use rendez_model::Rank;
use rendez_protocols::link::{Header, Key, Remote};
use rustix::io::Errno;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

/// The depth of a send queue.
pub(super) const DEPTH: usize = 128;
/// Set in the number of every work request on a send queue; a receive's number is its slot.
pub(super) const OUTGOING: u64 = 1 << 63;
/// The most reads that are served at once.
const READS_MAX: i32 = 16;
/// Each try waits 4.096 µs × 2²⁰, about four seconds. That can be long, since TCP reveals a dead peer at once.
const TIMEOUT: u8 = 20;
/// Soft-RoCE takes 7 to mean for ever.
const RETRIES: u8 = 6;
/// How long a port may be down, about 30 s: the device retries a packet for at least this long.
pub(super) const OUTAGE_MAX: Duration = Duration::from_nanos((4096 << TIMEOUT) * (1 + RETRIES as u64));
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
    Flush,
}

/// One end of a connection, as the other end needs to know it.
#[derive(Clone, Copy, Debug)]
pub(super) struct PairAddress {
    pub(super) address: Address,
    pub(super) number: u32,
    pub(super) first_packet: u32,
    pub(super) reads: u8,
}

/// Why a queue pair could not be joined to its peer's.
pub(super) enum JoinError {
    /// A RoCE port at either end may be down for the moment, so it is worth trying again.
    Unreachable(String),
    Fatal(String),
}

impl From<CallFailure> for JoinError {
    fn from(failure: CallFailure) -> JoinError {
        match failure.errno() {
            Some(
                Errno::TIMEDOUT | Errno::NETDOWN | Errno::NETUNREACH | Errno::HOSTUNREACH | Errno::NODATA,
            ) => JoinError::Unreachable(failure.into()),
            _ => JoinError::Fatal(failure.into()),
        }
    }
}

pub(super) struct QueuePair {
    raw: Owned<ibv_qp>,
    adapter: Arc<Adapter>,
    pub(super) peer: Rank,
    pub(super) end: PairAddress,
    /// The longest packet that can go inside its work request.
    inline_bytes: usize,
    /// Whether the peer can receive and the backlog has been posted.
    open: AtomicBool,
    /// Work that came before that, and whether each is signalled.
    backlog: Mutex<Vec<(Work, bool)>>,
}

impl QueuePair {
    pub(super) fn new(adapter: &Arc<Adapter>, peer: Rank) -> Result<QueuePair, String> {
        // No query tells how much may be sent inline, so less is asked for until the device agrees.
        let create = |inline_bytes| QueuePair::create(adapter, inline_bytes).map(|pair| (pair, inline_bytes));
        let (pair, inline_bytes) = create(256).or_else(|_| create(64)).or_else(|_| create(0))?;
        let end = PairAddress {
            address: adapter.port.address,
            number: pair.fields().qp_num,
            first_packet: getrandom::u32().map_err(|error| error.to_string())? >> 8,
            reads: adapter.context.limits.max_qp_rd_atom.clamp(1, READS_MAX) as u8,
        };
        let (open, backlog) = Default::default();
        let pair = QueuePair { raw: pair, adapter: adapter.clone(), peer, end, inline_bytes, open, backlog };
        let initial = ibv_qp_attr {
            qp_access_flags: AccessFlags::REMOTE_READ | AccessFlags::REMOTE_WRITE,
            pkey_index: adapter.port.partition_index,
            port_num: adapter.port.number,
            ..Default::default()
        };
        pair.enter(IBV_QPS_INIT, initial, Set::PKEY_INDEX | Set::PORT | Set::ACCESS_FLAGS)?;
        Ok(pair)
    }

    fn create(adapter: &Adapter, inline_bytes: usize) -> Result<Owned<ibv_qp>, CallFailure> {
        let (api, queue) = (adapter.context.api, adapter.completions.as_ptr());
        let mut shape =
            ibv_qp_init_attr { send_cq: queue, recv_cq: queue, qp_type: IBV_QPT_RC, ..Default::default() };
        shape.srq = adapter.receives.as_ptr();
        shape.cap.max_send_wr = DEPTH as u32;
        shape.cap.max_send_sge = 2;
        shape.cap.max_inline_data = inline_bytes as u32;
        // SAFETY: The domain and the queues outlive the pair, which holds the adapter.
        unsafe {
            Owned::new(
                (api.ibv_create_qp)(adapter.domain.as_ptr(), &mut shape),
                api.ibv_destroy_qp,
                "make a queue pair",
            )
        }
    }

    fn enter(&self, state: u32, mut values: ibv_qp_attr, set: Set) -> Result<(), CallFailure> {
        values.qp_state = state;
        let modify = self.adapter.context.api.ibv_modify_qp;
        // SAFETY: The pair is alive, and `values` is read only during the call.
        check(unsafe { modify(self.raw.as_ptr(), &mut values, set | Set::STATE) }, "set up a queue pair")
    }

    /// Joins this end to the peer's, after which it can receive.
    pub(super) fn join(&self, other: &PairAddress, not_ready_retries: u8) -> Result<(), JoinError> {
        let Adapter { port, context, .. } = &*self.adapter;
        let mut values = ibv_qp_attr {
            ah_attr: port.route(&other.address).map_err(JoinError::Fatal)?,
            path_mtu: self.end.address.mtu.min(other.address.mtu).into(),
            dest_qp_num: other.number,
            rq_psn: other.first_packet,
            max_dest_rd_atomic: self.end.reads,
            min_rnr_timer: NOT_READY_WAIT,
            sq_psn: self.end.first_packet,
            max_rd_atomic: context.limits.max_qp_init_rd_atom.min(other.reads.into()) as u8,
            timeout: TIMEOUT,
            retry_cnt: RETRIES,
            rnr_retry: not_ready_retries,
            ..Default::default()
        };
        if port.address.is_ethernet {
            let gone =
                || JoinError::Unreachable(format!("{} port {} has lost its GID", port.device, port.number));
            values.ah_attr.grh.sgid_index = context.current_gid_index(port).ok_or_else(gone)?;
        }
        let path = Set::AV | Set::PATH_MTU | Set::DEST_QPN;
        self.enter(IBV_QPS_RTR, values, path | Set::RQ_PSN | Set::MAX_DEST_RD_ATOMIC | Set::MIN_RNR_TIMER)?;
        let retries = Set::TIMEOUT | Set::RETRY_CNT | Set::RNR_RETRY;
        Ok(self.enter(IBV_QPS_RTS, values, retries | Set::SQ_PSN | Set::MAX_QP_RD_ATOMIC)?)
    }

    /// Whether an asynchronous event is about this queue pair.
    pub(super) fn is(&self, element: usize) -> bool {
        self.raw.as_ptr().addr() == element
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

    /// Posts work, or keeps it until the queue pair is open.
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

    /// Whether a packet of this size can go through [`QueuePair::send_inline`] now.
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
        request.send_flags = SendFlags::INLINE;
        self.post(request, &mut [head, gather(payload, Key(0))], signalled)
    }

    #[inline]
    fn start(&self, work: Work, signalled: bool) -> Result<(), String> {
        let (request, part) = match work {
            Work::Send { packet, key, words } => (sending(words), gather(packet, key)),
            Work::Read { into, key, from } => (accessing(IBV_WR_RDMA_READ, from), gather(into, key)),
            Work::Write { from, key, into } => (accessing(IBV_WR_RDMA_WRITE, into), gather(from, key)),
            Work::Flush => {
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
        request.send_flags.set(SendFlags::SIGNALED, signalled);
        // SAFETY: The request and inline bytes are read only during the call. Other parts are regions that
        // are the link's until their completion, and the device checks them against their keys.
        let status = unsafe { post(self.raw.as_ptr(), &mut request, &mut std::ptr::null_mut()) };
        Ok(check(status, "post a work request")?)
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

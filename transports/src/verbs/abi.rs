//! The part of libibverbs' binary interface that is used, loaded when it is first needed.
//!
//! Each structure lists its fields under their names in `<infiniband/verbs.h>`; a name that starts with `_`
//! stands for fields that are not used. A test compares every offset, size and constant with the header.
#![allow(unsafe_code, non_camel_case_types)]

use crate::foreign::{constants, functions, reason, structures};
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;

/// Sets of flags. The header's name for each flag is the set's prefix followed by the flag's name.
macro_rules! flags {
    ($($set:ident = $prefix:literal { $($name:ident = $value:expr,)* })*) => {
        bitflags::bitflags! {
            $(
                #[repr(transparent)]
                #[derive(Clone, Copy)]
                pub(super) struct $set: c_uint { $(const $name = $value;)* }
            )*
        }

        #[cfg(test)]
        pub(super) const FLAGS: &[(&str, usize)] = &[$($((concat!($prefix, stringify!($name)), $value),)*)*];
    };
}

/// A structure that is only ever pointed to.
pub(super) type Opaque = c_void;

/// The member `rdma` of the union `wr`, and the rest of that union.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Rdma {
    pub(super) remote_addr: u64,
    pub(super) rkey: u32,
    _rest: [u32; 5],
}

structures! {
    prefix ibv_device { _ops: [usize; 2], _node_type: c_int, transport_type: c_uint, }
    prefix ibv_context { _device: *mut Opaque, ops: ibv_context_ops, _cmd_fd: c_int, async_fd: c_int, }
    whole ibv_context_ops {
        _before: [usize; 11],
        poll_cq: Option<unsafe extern "C" fn(*mut Opaque, c_int, *mut ibv_wc) -> c_int>,
        req_notify_cq: Option<unsafe extern "C" fn(*mut Opaque, c_int) -> c_int>,
        _queues: [usize; 7],
        post_srq_recv: Option<unsafe extern "C" fn(*mut Opaque, *mut ibv_recv_wr, *mut *mut ibv_recv_wr) -> c_int>,
        _pairs: [usize; 4],
        post_send: Option<unsafe extern "C" fn(*mut ibv_qp, *mut ibv_send_wr, *mut *mut ibv_send_wr) -> c_int>,
        _after: [usize; 6],
    }
    prefix ibv_comp_channel { _context: *mut Opaque, fd: c_int, }
    prefix ibv_qp { _owners: [usize; 6], _handle: u32, qp_num: u32, }
    prefix ibv_mr { _place: [usize; 4], _handle: u32, lkey: u32, rkey: u32, }
    whole ibv_device_attr {
        _identity: [u64; 12], _vendor: [u32; 9], max_cqe: c_int,
        _memory: [c_int; 2], max_qp_rd_atom: c_int, _others: [c_int; 2], max_qp_init_rd_atom: c_int,
        _more: [c_int; 13], max_srq: c_int, max_srq_wr: c_int, _last: [u8; 7], phys_port_cnt: u8,
    }
    whole ibv_port_attr {
        state: c_uint, _max_mtu: c_uint, active_mtu: c_uint, gid_tbl_len: c_int, _capabilities: u32,
        max_msg_sz: u32, _counters: [u32; 2], pkey_tbl_len: u16, lid: u16, _physical: [u8; 10], link_layer: u8,
        flags: u8, _more: u16,
    }
    whole ibv_async_event { element: usize, event_type: c_uint, }
    whole ibv_srq_attr { max_wr: u32, max_sge: u32, _limit: u32, }
    whole ibv_srq_init_attr { _context: usize, attr: ibv_srq_attr, }
    whole ibv_qp_cap { max_send_wr: u32, _recv_wr: u32, max_send_sge: u32, _recv_sge: u32, max_inline_data: u32, }
    whole ibv_qp_init_attr {
        _context: usize, send_cq: *mut Opaque, recv_cq: *mut Opaque, srq: *mut Opaque, cap: ibv_qp_cap,
        qp_type: c_uint, _signal_all: c_int,
    }
    whole ibv_global_route { dgid: [u64; 2], _flow: u32, sgid_index: u8, hop_limit: u8, traffic_class: u8, }
    whole ibv_ah_attr { grh: ibv_global_route, dlid: u16, sl: u8, _path: [u8; 2], is_global: u8, port_num: u8, }
    whole ibv_qp_attr {
        qp_state: c_uint, _current: c_uint, path_mtu: c_uint, _migration: [u32; 2], rq_psn: u32, sq_psn: u32,
        dest_qp_num: u32, qp_access_flags: AccessFlags, _cap: ibv_qp_cap, ah_attr: ibv_ah_attr, _alternate: ibv_ah_attr,
        pkey_index: u16, _draining: [u16; 2], max_rd_atomic: u8, max_dest_rd_atomic: u8, min_rnr_timer: u8, port_num: u8,
        timeout: u8, retry_cnt: u8, rnr_retry: u8, _rate: u32,
    }
    whole ibv_sge { addr: u64, length: u32, lkey: u32, }
    whole ibv_recv_wr { wr_id: u64, next: *mut ibv_recv_wr, sg_list: *mut ibv_sge, num_sge: c_int, }
    whole ibv_send_wr {
        wr_id: u64, _next: usize, sg_list: *mut ibv_sge, num_sge: c_int, opcode: c_uint, send_flags: SendFlags,
        imm_data: u32, wr: Rdma, _others: [u64; 7],
    }
    whole ibv_wc {
        wr_id: u64, status: c_uint, _opcode: c_uint, vendor_err: u32, byte_len: u32, imm_data: u32, qp_num: u32,
        _source: [u32; 4],
    }
}

flags! {
    AccessFlags = "IBV_ACCESS_" { LOCAL_WRITE = 1, REMOTE_WRITE = 2, REMOTE_READ = 4, }
    SendFlags = "IBV_SEND_" { SIGNALED = 2, INLINE = 8, }
    PairAttributes = "IBV_QP_" {
        STATE = 1, ACCESS_FLAGS = 1 << 3, PKEY_INDEX = 1 << 4, PORT = 1 << 5, AV = 1 << 7, PATH_MTU = 1 << 8,
        TIMEOUT = 1 << 9, RETRY_CNT = 1 << 10, RNR_RETRY = 1 << 11, RQ_PSN = 1 << 12, MAX_QP_RD_ATOMIC = 1 << 13,
        MIN_RNR_TIMER = 1 << 15, SQ_PSN = 1 << 16, MAX_DEST_RD_ATOMIC = 1 << 17, DEST_QPN = 1 << 20,
    }
}

constants! {
    c_uint {
        IBV_PORT_ACTIVE = 4, IBV_QPT_RC = 2, IBV_QPS_INIT = 1, IBV_QPS_RTR = 2, IBV_QPS_RTS = 3,
        IBV_WR_RDMA_WRITE = 0, IBV_WR_SEND_WITH_IMM = 3, IBV_WR_RDMA_READ = 4,
        IBV_TRANSPORT_IB = 0, IBV_TRANSPORT_IWARP = 1, IBV_FORK_UNNEEDED = 2,
        IBV_WC_SUCCESS = 0, IBV_WC_REM_ACCESS_ERR = 10, IBV_WC_RETRY_EXC_ERR = 12, IBV_WC_RNR_RETRY_EXC_ERR = 13,
        IBV_EVENT_CQ_ERR = 0, IBV_EVENT_QP_FATAL = 1, IBV_EVENT_QP_REQ_ERR = 2, IBV_EVENT_QP_ACCESS_ERR = 3,
        IBV_EVENT_DEVICE_FATAL = 8, IBV_EVENT_SRQ_ERR = 14,
    }
    u8 { IBV_LINK_LAYER_ETHERNET = 2, IBV_QPF_GRH_REQUIRED = 1, }
}

functions! {
    ibv_fork_init() -> c_int;
    ibv_get_device_list(*mut c_int) -> *mut *mut ibv_device;
    ibv_free_device_list(*mut *mut ibv_device);
    ibv_get_device_name(*mut ibv_device) -> *const c_char;
    ibv_open_device(*mut ibv_device) -> *mut ibv_context;
    ibv_close_device(*mut ibv_context) -> c_int;
    ibv_query_device(*mut ibv_context, *mut ibv_device_attr) -> c_int;
    ibv_query_port(*mut ibv_context, u8, *mut ibv_port_attr) -> c_int;
    ibv_query_gid(*mut ibv_context, u8, c_int, *mut [u64; 2]) -> c_int;
    ibv_query_pkey(*mut ibv_context, u8, c_int, *mut u16) -> c_int;
    ibv_get_async_event(*mut ibv_context, *mut ibv_async_event) -> c_int;
    ibv_ack_async_event(*mut ibv_async_event);
    ibv_alloc_pd(*mut ibv_context) -> *mut Opaque;
    ibv_dealloc_pd(*mut Opaque) -> c_int;
    ibv_reg_mr(*mut Opaque, *mut u8, usize, AccessFlags) -> *mut ibv_mr;
    ibv_dereg_mr(*mut ibv_mr) -> c_int;
    ibv_create_comp_channel(*mut ibv_context) -> *mut ibv_comp_channel;
    ibv_destroy_comp_channel(*mut ibv_comp_channel) -> c_int;
    ibv_create_cq(*mut ibv_context, c_int, *mut Opaque, *mut ibv_comp_channel, c_int) -> *mut Opaque;
    ibv_destroy_cq(*mut Opaque) -> c_int;
    ibv_get_cq_event(*mut ibv_comp_channel, *mut *mut Opaque, *mut *mut Opaque) -> c_int;
    ibv_ack_cq_events(*mut Opaque, c_uint);
    ibv_create_srq(*mut Opaque, *mut ibv_srq_init_attr) -> *mut Opaque;
    ibv_destroy_srq(*mut Opaque) -> c_int;
    ibv_create_qp(*mut Opaque, *mut ibv_qp_init_attr) -> *mut ibv_qp;
    ibv_modify_qp(*mut ibv_qp, *mut ibv_qp_attr, PairAttributes) -> c_int;
    ibv_destroy_qp(*mut ibv_qp) -> c_int;
    ibv_wc_status_str(c_uint) -> *const c_char;
    ibv_event_type_str(c_uint) -> *const c_char;
}

/// The library, which stays loaded, or what is missing.
pub(super) fn api() -> Result<&'static Api, String> {
    static API: OnceLock<Result<Api, String>> = OnceLock::new();
    API.get_or_init(|| load("libibverbs.so.1")).as_ref().map_err(String::clone)
}

pub(super) fn load(file: &str) -> Result<Api, String> {
    Api::load(file).map_err(|error| {
        let why = reason(&error);
        format!("cannot load libibverbs ({why}); install rdma-core (Debian: libibverbs1 ibverbs-providers)")
    })
}

impl Api {
    /// Whether the kernel gives a forked child its own copy of pinned pages, as Linux does from 5.13.
    /// rdma-core before version 35 cannot tell.
    pub(super) fn kernel_copies_on_fork(&self) -> bool {
        // SAFETY: This is the function's type in the header, and it has no preconditions.
        unsafe {
            let status = self.library.get::<unsafe extern "C" fn() -> c_uint>("ibv_is_fork_initialized");
            status.is_ok_and(|status| status() == IBV_FORK_UNNEEDED)
        }
    }

    pub(super) fn status_name(&self, status: c_uint) -> String {
        // SAFETY: It returns a static string for any argument.
        unsafe { CStr::from_ptr((self.ibv_wc_status_str)(status)) }.to_string_lossy().into()
    }

    pub(super) fn event_name(&self, event: c_uint) -> String {
        // SAFETY: It returns a static string for any argument.
        unsafe { CStr::from_ptr((self.ibv_event_type_str)(event)) }.to_string_lossy().into()
    }
}

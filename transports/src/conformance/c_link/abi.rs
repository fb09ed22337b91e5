//! The declarations of `rendez_link.h`, which says what each means. A test compares the two.
#![allow(unsafe_code, non_camel_case_types)]

use crate::foreign::{constants, structures};
use std::ffi::{c_char, c_int, c_void};

type Handle = *mut c_void;
type Order = Option<unsafe extern "C" fn(Handle, *const rendez_transfer) -> c_int>;

structures! {
    whole rendez_job {
        rank: u32, ranks: u32,
        publish: Option<unsafe extern "C" fn(*const rendez_job, *const u8, usize) -> c_int>,
        lookup: Option<unsafe extern "C" fn(*const rendez_job, u32, *mut u8, usize) -> c_int>,
        fail: Option<unsafe extern "C" fn(*const rendez_job, u32, *const c_char) -> c_int>,
    }
    whole rendez_limits { send_bytes_max: u64, rdma_bytes_max: u64, in_place: u32, pins: u32, }
    whole rendez_header { words: [u64; 6], len: u32, }
    whole rendez_arrival { peer: u32, offer: u32, len: u64, token: u64, header: rendez_header, }
    whole rendez_wanted { accepts: Option<unsafe extern "C" fn(*const rendez_wanted, u32, u64) -> c_int>, }
    whole rendez_transfer {
        peer: u32, lane: u32, local: *mut u8, local_key: u64, remote: u64, remote_key: u64, len: u64, token: u64,
    }
    whole rendez_offer { id: u32, from: u32, label: u64, ignore: u64, buffer: *mut u8, room: u64, }
    whole rendez_link {
        version: u32,
        open: Option<unsafe extern "C" fn(*const rendez_job, *mut rendez_limits) -> Handle>,
        close: Option<unsafe extern "C" fn(Handle)>,
        send: Option<
            unsafe extern "C" fn(Handle, u32, u32, *const rendez_header, *const u8, usize, *const u64) -> c_int,
        >,
        poll: Option<unsafe extern "C" fn(Handle, *const rendez_wanted, *mut rendez_arrival) -> c_int>,
        read: Option<unsafe extern "C" fn(Handle, *mut u8, usize)>,
        register_memory: Option<unsafe extern "C" fn(Handle, *mut u8, usize, c_int, *mut u64) -> c_int>,
        deregister_memory: Option<unsafe extern "C" fn(Handle, u64)>,
        get: Order,
        put: Order,
        offer: Option<unsafe extern "C" fn(Handle, *const rendez_offer)>,
        withdraw: Option<unsafe extern "C" fn(Handle, u32) -> c_int>,
        sleep: Option<unsafe extern "C" fn(Handle, u64) -> c_int>,
        flushed: Option<unsafe extern "C" fn(Handle) -> c_int>,
        closing: Option<unsafe extern "C" fn(Handle)>,
    }
}

constants! {
    u32 { RENDEZ_LINK_VERSION = 1, RENDEZ_NONE = u32::MAX, }
    c_int {
        RENDEZ_DONE = 0, RENDEZ_LATER = 1, RENDEZ_REFUSED = 2, RENDEZ_FAILED = -1,
        RENDEZ_NOTHING = 0, RENDEZ_PACKET = 1, RENDEZ_FINISHED = 2,
    }
}

#[test]
fn the_declarations_are_those_of_the_header() {
    let mut facts = layouts();
    facts.extend(CONSTANTS.iter().map(|(name, value)| (format!("(size_t){name}"), *value)));
    facts.push(("RENDEZ_WORDS_MAX".into(), rendez_protocols::link::Header::WORDS_MAX));
    facts.push(("RENDEZ_LABELLED".into(), crate::conformance::fixture::LABELLED as usize));
    crate::foreign::assert_in_c(super::C_HEADER, &facts);
}

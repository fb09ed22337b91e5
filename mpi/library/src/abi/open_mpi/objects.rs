//! The variables whose addresses are Open MPI's predefined handles, and the tables between addresses and numbers.
//!
//! The tables are filled while the front is loaded, before any call can read them.

use crate::abi::front::Variables;
use crate::abi::numbering::{Kind, NO_NUMBER};
use std::sync::atomic::{AtomicI32, AtomicU8, AtomicUsize, Ordering::Relaxed};

/// Exports the variables of each kind, which have so many bytes, and each one's number.
macro_rules! objects {
    ($($kind:ident, $bytes:literal { $($name:ident = $number:literal,)* })*) => {
        variables! { $($($name: [u8; $bytes] = [0; _];)*)* }

        /// Notes where the variables are.
        pub(super) fn locate(variables: Variables) {
            $($(insert(variables.address_of(&$name), Kind::$kind, $number);)*)*
        }
    };
}

objects! {
    Comm, 512 {
        ompi_mpi_comm_null = 2, ompi_mpi_comm_world = 0, ompi_mpi_comm_self = 1,
    }
    Group, 256 {
        ompi_mpi_group_null = 0, ompi_mpi_group_empty = 1,
    }
    Datatype, 512 {
        ompi_mpi_ub = 3, ompi_mpi_lb = 4, ompi_mpi_datatype_null = 0, ompi_mpi_byte = 1,
        ompi_mpi_packed = 2, ompi_mpi_char = 34, ompi_mpi_short = 37, ompi_mpi_int = 39, ompi_mpi_long = 41,
        ompi_mpi_float = 45, ompi_mpi_double = 46, ompi_mpi_long_double = 47, ompi_mpi_unsigned_char = 35,
        ompi_mpi_signed_char = 36, ompi_mpi_unsigned_short = 38, ompi_mpi_unsigned_long = 42,
        ompi_mpi_unsigned = 40, ompi_mpi_float_int = 48, ompi_mpi_double_int = 49,
        ompi_mpi_longdbl_int = 50, ompi_mpi_long_int = 51, ompi_mpi_short_int = 53, ompi_mpi_2int = 52,
        ompi_mpi_wchar = 33, ompi_mpi_long_long_int = 43, ompi_mpi_unsigned_long_long = 44,
        ompi_mpi_2cplex = 26, ompi_mpi_2dblcplex = 27, ompi_mpi_character = 5, ompi_mpi_logical = 6,
        ompi_mpi_logical1 = 29, ompi_mpi_logical2 = 30, ompi_mpi_logical4 = 31, ompi_mpi_logical8 = 32,
        ompi_mpi_integer = 7, ompi_mpi_integer1 = 8, ompi_mpi_integer2 = 9, ompi_mpi_integer4 = 10,
        ompi_mpi_integer8 = 11, ompi_mpi_integer16 = 12, ompi_mpi_real = 13, ompi_mpi_real2 = 28,
        ompi_mpi_real4 = 14, ompi_mpi_real8 = 15, ompi_mpi_real16 = 16, ompi_mpi_dblprec = 17,
        ompi_mpi_cplex = 18, ompi_mpi_complex4 = 73, ompi_mpi_complex8 = 19, ompi_mpi_complex16 = 20,
        ompi_mpi_complex32 = 21, ompi_mpi_dblcplex = 22, ompi_mpi_2real = 23, ompi_mpi_2dblprec = 24,
        ompi_mpi_2integer = 25, ompi_mpi_int8_t = 58, ompi_mpi_uint8_t = 59, ompi_mpi_int16_t = 60,
        ompi_mpi_uint16_t = 61, ompi_mpi_int32_t = 62, ompi_mpi_uint32_t = 63, ompi_mpi_int64_t = 64,
        ompi_mpi_uint64_t = 65, ompi_mpi_aint = 66, ompi_mpi_offset = 67, ompi_mpi_c_bool = 68,
        ompi_mpi_c_float_complex = 69, ompi_mpi_c_double_complex = 70, ompi_mpi_c_long_double_complex = 71,
        ompi_mpi_cxx_bool = 54, ompi_mpi_cxx_cplex = 55, ompi_mpi_cxx_dblcplex = 56,
        ompi_mpi_cxx_ldblcplex = 57, ompi_mpi_count = 72, ompi_mpi_c_complex = 69,
        ompi_mpi_ldblcplex = 57, ompi_mpi_unavailable = 74, ompi_mpi_short_float = 75,
        ompi_mpi_c_short_float_complex = 76, ompi_mpi_cxx_sfltcplex = 77,
    }
    Op, 2048 {
        ompi_mpi_op_null = 0, ompi_mpi_op_max = 1, ompi_mpi_op_min = 2, ompi_mpi_op_sum = 3,
        ompi_mpi_op_prod = 4, ompi_mpi_op_land = 5, ompi_mpi_op_band = 6, ompi_mpi_op_lor = 7,
        ompi_mpi_op_bor = 8, ompi_mpi_op_lxor = 9, ompi_mpi_op_bxor = 10, ompi_mpi_op_maxloc = 11,
        ompi_mpi_op_minloc = 12, ompi_mpi_op_replace = 13, ompi_mpi_op_no_op = 14,
    }
    Info, 256 {
        ompi_mpi_info_null = 0, ompi_mpi_info_env = 1,
    }
    Errhandler, 1024 {
        ompi_mpi_errhandler_null = 0, ompi_mpi_errors_are_fatal = 1, ompi_mpi_errors_abort = 3,
        ompi_mpi_errors_return = 2, ompi_mpi_errors_throw_exceptions = 4,
    }
    Request, 256 {
        ompi_request_null = 0,
    }
    Message, 256 {
        ompi_message_null = 0, ompi_message_no_proc = 1,
    }
    Win, 512 {
        ompi_mpi_win_null = 0,
    }
    File, 1536 {
        ompi_mpi_file_null = 0,
    }
    Session, 512 {
        ompi_mpi_instance_null = 0,
    }
}

/// A slot of a hash table with linear probing. An empty one has the address 0.
struct Slot {
    address: AtomicUsize,
    number: AtomicI32,
    kind: AtomicU8,
}

const SLOT_BITS: u32 = 10;

static SLOTS: [Slot; 1 << SLOT_BITS] = [const {
    Slot { address: AtomicUsize::new(0), number: AtomicI32::new(0), kind: AtomicU8::new(u8::MAX) }
}; _];

/// The addresses by kind and number.
static ADDRESSES: [[AtomicUsize; 80]; Kind::Keyval as usize] =
    [const { [const { AtomicUsize::new(0) }; _] }; _];

/// Fibonacci hashing, which spreads the evenly spaced addresses of neighbouring variables.
#[inline(always)]
fn home(address: usize) -> usize {
    address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - SLOT_BITS)
}

/// The slot that has an address, or else the empty one that would take it.
fn probe(address: usize) -> &'static Slot {
    let mut slots = SLOTS[home(address)..].iter().chain(&SLOTS);
    slots.find(|slot| [address, 0].contains(&slot.address.load(Relaxed))).expect("most slots are empty")
}

fn insert(address: usize, kind: Kind, number: i32) {
    let slot = probe(address);
    slot.address.store(address, Relaxed);
    slot.number.store(number, Relaxed);
    slot.kind.store(kind as u8, Relaxed);
    // Where two variables have one number, the header's constant is the first.
    _ = ADDRESSES[kind as usize][number as usize].compare_exchange(0, address, Relaxed, Relaxed);
}

/// The number of the predefined object of a kind at an address.
#[inline(always)]
pub(super) fn number(address: usize, kind: Kind) -> i32 {
    #[cold]
    #[inline(never)]
    fn search(address: usize, kind: Kind) -> i32 {
        let slot = probe(address);
        if slot.kind.load(Relaxed) == kind as u8 { slot.number.load(Relaxed) } else { NO_NUMBER }
    }
    // The world and the null request are numbered 0, and one comparison finds them. Only datatypes and operations are many.
    if !matches!(kind, Kind::Datatype | Kind::Op) {
        return if address == self::address(0, kind) { 0 } else { search(address, kind) };
    }
    let slot = &SLOTS[home(address)];
    let is_at_home = slot.address.load(Relaxed) == address && slot.kind.load(Relaxed) == kind as u8;
    if is_at_home { slot.number.load(Relaxed) } else { search(address, kind) }
}

/// The address of the predefined object of a kind with a number, or 0.
#[inline(always)]
pub(super) fn address(number: i32, kind: Kind) -> usize {
    ADDRESSES[kind as usize].get(number as usize).map_or(0, |address| address.load(Relaxed))
}

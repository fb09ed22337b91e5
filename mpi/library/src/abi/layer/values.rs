//! Numbers, special values and enumerations.

use super::Abi;
use super::constants::*;
use crate::abi::pointer::Pointer;
use crate::abi::{Decode, Encode, VoidPointer};
use crate::error::Result;
use crate::interface::*;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

conversions! {
    u8 => u8: |raw| raw,
    i32 => i32: |raw| raw,
    i32 => i64: |raw| raw.into(),
    i64 => i64: |raw| raw,
    [i32; 3] => [i32; 3]: |raw| raw,
    i32 => bool: |raw| raw != 0,
    i32 => usize: |raw| Count(raw.into()).get()?,
    i64 => usize: |raw| Count(raw).get()?,
    i32 => Count: |raw| Count(raw.into()),
    i64 => Count: |raw| Count(raw),
    i32 => Option<i32>: |raw| (raw != UNDEFINED).then_some(raw),
    VoidPointer => Address: |raw| Address(raw.0),
    VoidPointer => Buffer: |raw| if raw.0 == IN_PLACE { rare(Buffer::InPlace) } else { Buffer::At(raw.0) },
    i32 => Peer: |raw| match raw {
        0.. => Peer::Rank(raw),
        ANY_SOURCE => rare(Peer::Any),
        PROC_NULL => rare(Peer::Null),
        _ => rare(Peer::Rank(raw)),
    },
    i32 => TagPattern: |raw| if raw == ANY_TAG { rare(TagPattern::Any) } else { TagPattern::Exactly(raw) },
    i32 => Root: |raw| match raw {
        ROOT => Root::This,
        PROC_NULL => Root::Other,
        _ => Root::Rank(raw),
    },
    i32 => BlockSize: |raw| if raw == DISTRIBUTE_DFLT_DARG { BlockSize::Default } else { BlockSize::Of(raw) },
    i32 => Code: |raw| code(raw),
    i32 => AttributeKey: |raw| {
        let find = |number: i32, language| {
            let row = PREDEFINED_KEYS.iter().find(|row| row.1 == number)?;
            Some(AttributeKey::Predefined(row.0, language))
        };
        let in_fortran = || find(raw.wrapping_sub(FORTRAN_KEY_OFFSET?), Language::Fortran);
        match find(raw, Language::C).or_else(in_fortran) {
            Some(key) => key,
            None => AttributeKey::Made(Abi::decode(raw)?),
        }
    },
    ;
    u8 => u8: |value| value,
    i32 => i32: |value| value,
    i64 => i64: |value| value,
    bool => i32: |value| value.into(),
    // MPI gives `MPI_UNDEFINED` for a figure that does not fit.
    i64 => i32: |value| value.try_into().unwrap_or(UNDEFINED),
    u32 => i32: |value| value.try_into().unwrap_or(UNDEFINED),
    usize => i32: |value| value.try_into().unwrap_or(UNDEFINED),
    usize => i64: |value| value as i64,
    u64 => i32: |value| value.try_into().unwrap_or(UNDEFINED),
    u64 => i64: |value| value.try_into().unwrap_or(UNDEFINED.into()),
    Option<u32> => i32: |value| value.map_or(UNDEFINED, Abi::encode),
    Option<usize> => i32: |value| value.map_or(UNDEFINED, Abi::encode),
    Option<u64> => i32: |value| value.map_or(UNDEFINED, Abi::encode),
    Option<u64> => i64: |value| value.map_or(UNDEFINED.into(), Abi::encode),
    Option<Peer> => i32: |value| value.map_or(UNDEFINED, Abi::encode),
    Address => VoidPointer: |address| VoidPointer(address.0),
    Peer => i32: |peer| match peer {
        Peer::Rank(rank) => rank,
        Peer::Any => ANY_SOURCE,
        Peer::Null => PROC_NULL,
    },
    TagPattern => i32: |tag| if let TagPattern::Exactly(tag) = tag { tag } else { ANY_TAG },
    Code => i32: |code| match code {
        Code::Added(index) => ERR_LASTCODE + 1 + index as i32,
        Code::Unknown(raw) => raw,
        class => {
            let number = |class| Some(ERROR_CLASSES.iter().find(|row| row.0 == class)?.1);
            number(class).or(number(Code::ERR_OTHER)).expect("every ABI has MPI_ERR_OTHER")
        },
    },
    Integer => i32: |integer| match integer {
        Integer::Number(number) => Abi::encode(number),
        Integer::Order(order) => Abi::encode(order),
        Integer::Distribution(distribution) => Abi::encode(distribution),
        Integer::BlockSize(BlockSize::Of(size)) => size,
        Integer::BlockSize(BlockSize::Default) => DISTRIBUTE_DFLT_DARG,
        Integer::Undefined => UNDEFINED,
    },
    AttributeValue => VoidPointer: |value| VoidPointer(match value {
        AttributeValue::Stored(address) => address.0,
        AttributeValue::Predefined(key, language, value) => predefined_attribute(key, language, value),
    }),
}

/// Keeps a special value on a branch of its own, so that a fast path tests the number once and builds no enum.
#[inline(always)]
fn rare<T>(value: T) -> T {
    std::hint::cold_path();
    value
}

pub(in crate::abi) fn code(raw: i32) -> Code {
    match ERROR_CLASSES.iter().find(|row| row.1 == raw) {
        Some(&(class, _)) => class,
        None if raw > ERR_LASTCODE => Code::Added((raw - ERR_LASTCODE - 1) as u32),
        None => Code::Unknown(raw),
    }
}

/// False for `MPI_UNWEIGHTED`.
pub(super) fn is_weighted<const WRITABLE: bool>(weights: &Pointer<Abi, i32, WRITABLE>) -> bool {
    weights.0.addr() != UNWEIGHTED
}

const PREDEFINED_KEYS: [(PredefinedKey, i32); 7] = [
    (PredefinedKey::TagUpperBound, TAG_UB),
    (PredefinedKey::Host, HOST),
    (PredefinedKey::Io, IO),
    (PredefinedKey::WtimeIsGlobal, WTIME_IS_GLOBAL),
    (PredefinedKey::UniverseSize, UNIVERSE_SIZE),
    (PredefinedKey::LastUsedCode, LASTUSEDCODE),
    (PredefinedKey::ApplicationNumber, APPNUM),
];

fn predefined_attribute(key: PredefinedKey, language: Language, value: PredefinedValue) -> usize {
    /// What C's addresses point to.
    static VALUES: [AtomicI32; PREDEFINED_KEYS.len()] = [const { AtomicI32::new(0) }; _];
    let number: i32 = match value {
        PredefinedValue::Number(number) => Abi::encode(number),
        PredefinedValue::Peer(peer) => Abi::encode(peer),
        PredefinedValue::LastCode(added) => ERR_LASTCODE + added as i32,
    };
    let place = &VALUES[key as usize];
    place.store(number, Relaxed);
    if language == Language::C { place.as_ptr() as usize } else { number as usize }
}

/// Converts enums both ways. The text says what a wrong number is not.
macro_rules! enumerations {
    ($($kind:ident $what:literal { $($variant:ident = $constant:ident),* })*) => {$(
        conversions! {
            i32 => $kind: |raw| match raw {
                $($constant => $kind::$variant,)*
                _ => return Err(error!(ERR_ARG, "{raw} is {}", $what)),
            },
            ;
            $kind => i32: |value| match value {
                $($kind::$variant => $constant,)*
            },
        }
    )*};
}

enumerations! {
    ThreadLevel "no thread level" {
        Single = THREAD_SINGLE, Funneled = THREAD_FUNNELED, Serialized = THREAD_SERIALIZED, Multiple = THREAD_MULTIPLE
    }
    Comparison "no result of a comparison" {
        Identical = IDENT, Congruent = CONGRUENT, Similar = SIMILAR, Unequal = UNEQUAL
    }
    TopologyKind "no kind of topology" { Cartesian = CART, Graph = GRAPH, DistributedGraph = DIST_GRAPH, None = UNDEFINED }
    SplitType "no way to split a communicator" {
        SharedMemory = COMM_TYPE_SHARED, HardwareGuided = COMM_TYPE_HW_GUIDED,
        HardwareUnguided = COMM_TYPE_HW_UNGUIDED, ResourceGuided = COMM_TYPE_RESOURCE_GUIDED, Undefined = UNDEFINED
    }
    TypeClass "no class of types" { Real = TYPECLASS_REAL, Integer = TYPECLASS_INTEGER, Complex = TYPECLASS_COMPLEX }
    Order "no order of an array" { C = ORDER_C, Fortran = ORDER_FORTRAN }
    Distribution "no distribution" { Block = DISTRIBUTE_BLOCK, Cyclic = DISTRIBUTE_CYCLIC, None = DISTRIBUTE_NONE }
    Combiner "no combiner" {
        Named = COMBINER_NAMED, Dup = COMBINER_DUP, Contiguous = COMBINER_CONTIGUOUS, Vector = COMBINER_VECTOR,
        Hvector = COMBINER_HVECTOR, Indexed = COMBINER_INDEXED, Hindexed = COMBINER_HINDEXED,
        IndexedBlock = COMBINER_INDEXED_BLOCK, HindexedBlock = COMBINER_HINDEXED_BLOCK, Struct = COMBINER_STRUCT,
        Subarray = COMBINER_SUBARRAY, Darray = COMBINER_DARRAY, F90Real = COMBINER_F90_REAL,
        F90Complex = COMBINER_F90_COMPLEX, F90Integer = COMBINER_F90_INTEGER, Resized = COMBINER_RESIZED
    }
}

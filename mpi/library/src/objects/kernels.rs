//! The loops of the predefined operations.
#![allow(unsafe_code)]

use crate::datatype::{Basic, BasicType::*, Class};
use PredefinedOp::*;
use rendez_transports::Region;
use std::ops::{Add, Mul, Sub};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PredefinedOp {
    Max,
    Min,
    Sum,
    Product,
    And,
    BitAnd,
    Or,
    BitOr,
    Xor,
    BitXor,
    MinLoc,
    MaxLoc,
    Replace,
    NoOp,
}

/// Each with its name, in the enum's order. The last two are only for one-sided calls.
pub(crate) const PREDEFINED_OPS: &[(PredefinedOp, &str)] = &[
    (Max, "MPI_MAX"),
    (Min, "MPI_MIN"),
    (Sum, "MPI_SUM"),
    (Product, "MPI_PROD"),
    (And, "MPI_LAND"),
    (BitAnd, "MPI_BAND"),
    (Or, "MPI_LOR"),
    (BitOr, "MPI_BOR"),
    (Xor, "MPI_LXOR"),
    (BitXor, "MPI_BXOR"),
    (MinLoc, "MPI_MINLOC"),
    (MaxLoc, "MPI_MAXLOC"),
    (Replace, "MPI_REPLACE"),
    (NoOp, "MPI_NO_OP"),
];

/// Fills the third region with `first op second` for each packed item. It is the second, or overlaps neither.
pub(crate) type Kernel = fn(Region, Region, Region);

#[inline(always)]
fn each<T: Copy>(first: Region, second: Region, into: Region, combine: impl Fn(T, T) -> T) {
    let count = first.len().min(second.len()).min(into.len()) / size_of::<T>();
    let [first, second, into] = [first, second, into].map(|region| region.as_ptr().cast::<T>());
    // The compiler vectorises each loop only for the overlap that it can see.
    if into == second {
        for at in 0..count {
            // SAFETY: Every item lies inside its region, and any bytes are a valid number.
            unsafe { combine_at(at, [first, into, into], &combine) };
        }
    } else {
        for at in 0..count {
            // SAFETY: As above.
            unsafe { combine_at(at, [first, second, into], &combine) };
        }
    }
}

/// # Safety
/// Each pointer has an item at that index, and the last may be written.
#[inline(always)]
unsafe fn combine_at<T>(at: usize, [first, second, into]: [*mut T; 3], combine: &impl Fn(T, T) -> T) {
    // SAFETY: The caller's promise.
    unsafe {
        into.add(at).write_unaligned(combine(first.add(at).read_unaligned(), second.add(at).read_unaligned()))
    }
}

/// As [`each`], with the processor's widest vectors. Each item's result is the same.
#[inline(always)]
fn each_widely<T: Copy>(first: Region, second: Region, into: Region, combine: impl Fn(T, T) -> T) {
    #[cfg(target_arch = "x86_64")]
    if second.len() >= 256 && std::arch::is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2<T: Copy>(first: Region, second: Region, into: Region, combine: impl Fn(T, T) -> T) {
            each(first, second, into, combine);
        }
        // SAFETY: The processor has AVX2.
        return unsafe { with_avx2(first, second, into, combine) };
    }
    each(first, second, into, combine);
}

macro_rules! kernel {
    ($kind:ty, $combine:expr) => {
        Some((|first, second, into| each_widely::<$kind>(first, second, into, $combine)) as Kernel)
    };
}

fn ordered<T: Copy + PartialOrd>(op: PredefinedOp) -> Option<Kernel> {
    match op {
        Max => kernel!(T, |a, b| if a > b { a } else { b }),
        Min => kernel!(T, |a, b| if a < b { a } else { b }),
        _ => None,
    }
}

/// Only comparison tells signed integers from unsigned ones.
macro_rules! integer {
    ($op:expr, $class:expr, $unsigned:ty, $signed:ty) => {
        match ($op, $class) {
            (BitAnd, Class::Signed | Class::Unsigned | Class::Byte) => kernel!(u8, |a, b| a & b),
            (BitOr, Class::Signed | Class::Unsigned | Class::Byte) => kernel!(u8, |a, b| a | b),
            (BitXor, Class::Signed | Class::Unsigned | Class::Byte) => kernel!(u8, |a, b| a ^ b),
            (_, Class::Byte) => None,
            (And, _) => kernel!($unsigned, |a, b| (a != 0 && b != 0).into()),
            (Or, _) => kernel!($unsigned, |a, b| (a != 0 || b != 0).into()),
            (Xor, _) => kernel!($unsigned, |a, b| ((a != 0) != (b != 0)).into()),
            (_, Class::Logical) => None,
            (Sum, _) => kernel!($unsigned, <$unsigned>::wrapping_add),
            (Product, _) => kernel!($unsigned, <$unsigned>::wrapping_mul),
            (op, Class::Signed) => ordered::<$signed>(op),
            (op, _) => ordered::<$unsigned>(op),
        }
    };
}

trait Real: Copy + PartialOrd + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {}

impl Real for f32 {}
impl Real for f64 {}

fn real<T: Real>(op: PredefinedOp) -> Option<Kernel> {
    match op {
        Sum => kernel!(T, T::add),
        Product => kernel!(T, T::mul),
        _ => ordered::<T>(op),
    }
}

fn complex<T: Real>(op: PredefinedOp) -> Option<Kernel> {
    match op {
        Sum => kernel!(T, T::add),
        Product => kernel!([T; 2], |[a, b], [c, d]| [a * c - b * d, a * d + b * c]),
        _ => None,
    }
}

#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Located<V, I>(V, I);

/// Of equal values, the one with the lower index wins.
fn located<V: Copy + PartialOrd, I: Copy + PartialOrd>(op: PredefinedOp) -> Option<Kernel> {
    match op {
        MinLoc => kernel!(Located<V, I>, |a, b| if (a.0, a.1) < (b.0, b.1) { a } else { b }),
        MaxLoc => kernel!(Located<V, I>, |a, b| if (a.0, b.1) > (b.0, a.1) { a } else { b }),
        _ => None,
    }
}

pub(super) fn find(op: PredefinedOp, basic: &Basic) -> Option<Kernel> {
    match (basic.class, basic.size()) {
        (class @ (Class::Signed | Class::Unsigned | Class::Logical | Class::Byte), size) => match size {
            1 => integer!(op, class, u8, i8),
            2 => integer!(op, class, u16, i16),
            4 => integer!(op, class, u32, i32),
            8 => integer!(op, class, u64, i64),
            _ => integer!(op, class, u128, i128),
        },
        (Class::Real, 4) => real::<f32>(op),
        (Class::Real, 8) => real::<f64>(op),
        (Class::Complex, 8) => complex::<f32>(op),
        (Class::Complex, 16) => complex::<f64>(op),
        (Class::Pair(MPI_INT | MPI_INTEGER, _), _) => located::<i32, i32>(op),
        (Class::Pair(MPI_SHORT, _), _) => located::<i16, i32>(op),
        (Class::Pair(MPI_LONG, _), _) => located::<i64, i32>(op),
        (Class::Pair(MPI_FLOAT, _), _) => located::<f32, i32>(op),
        (Class::Pair(MPI_DOUBLE, _), _) => located::<f64, i32>(op),
        (Class::Pair(MPI_REAL, _), _) => located::<f32, f32>(op),
        (Class::Pair(MPI_DOUBLE_PRECISION, _), _) => located::<f64, f64>(op),
        #[cfg(target_arch = "x86_64")]
        (Class::Extended, _) => real::<x87::LongDouble>(op),
        #[cfg(target_arch = "x86_64")]
        (Class::ExtendedComplex, _) => complex::<x87::LongDouble>(op),
        #[cfg(target_arch = "x86_64")]
        (Class::Pair(MPI_LONG_DOUBLE, _), _) => located::<x87::LongDouble, i32>(op),
        _ => None,
    }
}

/// C's `long double`, for which Rust has no type.
#[cfg(target_arch = "x86_64")]
mod x87 {
    use std::arch::asm;
    use std::cmp::Ordering;
    use std::ops::{Add, Mul, Sub};

    #[derive(Clone, Copy)]
    #[repr(C)]
    pub(super) struct LongDouble([u64; 2]);

    /// Runs instructions that take `$a` from `st(1)` and `$b` from `st(0)`, and leave the stack empty.
    macro_rules! on_stack {
        ($a:expr, $b:expr, $($instruction:literal),*; $($operands:tt)*) => {
            // SAFETY: It touches only the numbers that it is given, and the registers that it declares.
            unsafe {
                asm!(
                    "fld tbyte ptr [{a}]", "fld tbyte ptr [{b}]", $($instruction,)*
                    a = in(reg) $a, b = in(reg) $b, $($operands)*
                    out("st(0)") _, out("st(1)") _, out("st(2)") _, out("st(3)") _,
                    out("st(4)") _, out("st(5)") _, out("st(6)") _, out("st(7)") _,
                )
            }
        };
    }

    macro_rules! arithmetic {
        ($($trait:ident $method:ident $instruction:literal,)*) => {$(
            impl $trait for LongDouble {
                type Output = LongDouble;

                fn $method(mut self, other: LongDouble) -> LongDouble {
                    on_stack!(&raw mut self, &raw const other, $instruction, "fstp tbyte ptr [{a}]";);
                    self
                }
            }
        )*};
    }

    arithmetic! {
        Add add "faddp st(1), st",
        Sub sub "fsubp st(1), st",
        Mul mul "fmulp st(1), st",
    }

    impl super::Real for LongDouble {}

    impl PartialEq for LongDouble {
        fn eq(&self, other: &LongDouble) -> bool {
            self.partial_cmp(other) == Some(Ordering::Equal)
        }
    }

    impl PartialOrd for LongDouble {
        fn partial_cmp(&self, other: &LongDouble) -> Option<Ordering> {
            let (less, greater, unordered): (u8, u8, u8);
            on_stack!(self, other, "fucomip st, st(1)", "fstp st(0)", "seta {l}", "setb {g}", "setp {u}";
                l = out(reg_byte) less, g = out(reg_byte) greater, u = out(reg_byte) unordered,);
            (unordered == 0).then(|| greater.cmp(&less))
        }
    }
}

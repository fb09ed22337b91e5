//! Karp and Rabin's fingerprints (IBM J. Res. Dev. 31(2), 1987), which can be joined and repeated without the sequences.

/// The prime 2^61 - 1.
const MODULUS: u64 = (1 << 61) - 1;

/// Where the polynomials are evaluated. Any large number would do.
const BASE: u64 = 0x0F3A_9C5B_71D2_E487;

/// Stands for a sequence. Two different sequences of `n` items have one fingerprint for fewer than `n` of the 2^61
/// bases.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Fingerprint {
    /// How many items the sequence has.
    pub len: u64,
    /// The polynomial whose coefficients are the items.
    value: u64,
    /// The base, to the power of `len`.
    shift: u64,
}

/// `a * b + c`, for numbers below the modulus.
fn multiply_add(a: u64, b: u64, c: u64) -> u64 {
    let whole = u128::from(a) * u128::from(b) + u128::from(c);
    ((whole as u64 & MODULUS) + (whole >> 61) as u64) % MODULUS
}

impl Fingerprint {
    pub const EMPTY: Fingerprint = Fingerprint { len: 0, value: 0, shift: 1 };

    /// That of one item.
    pub fn of_name(name: &str) -> Fingerprint {
        // Another base than the sequences', or a name's letters would count as items.
        let value = name.bytes().fold(1, |value, byte| multiply_add(value, BASE / 3, byte.into()));
        Fingerprint { len: 1, value, shift: BASE }
    }

    /// That of this sequence followed by another.
    pub fn then(self, next: Fingerprint) -> Fingerprint {
        Fingerprint {
            len: self.len.saturating_add(next.len),
            value: multiply_add(self.value, next.shift, next.value),
            shift: multiply_add(self.shift, next.shift, 0),
        }
    }

    /// That of this sequence so many times over.
    pub fn repeated(self, times: u64) -> Fingerprint {
        (0..u64::BITS - times.leading_zeros()).rev().fold(Fingerprint::EMPTY, |half, bit| {
            if times >> bit & 1 == 1 { half.then(half).then(self) } else { half.then(half) }
        })
    }
}

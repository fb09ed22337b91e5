//! A datagram's bytes, and which datagrams may be shown to the reliability layer.
//!
//! A datagram is a tag of 8 bytes, and then the two ranks, a serial number, the layer's header and its parcel. The tag
//! is SipHash-1-3 of the rest, keyed by the job's secret, so nothing from a stranger or from another job is used.

use rendez_model::Rank;
use rendez_protocols::link::Header;
use rendez_protocols::reliability::{Datagram, Parcel, Unreliability};
use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;

/// The most bytes in a parcel. With the longest header, a datagram still fits in UDP's 65,507.
pub(super) const PARCEL_BYTES_MAX: usize = 60 << 10;
pub(super) const DATAGRAM_BYTES_MAX: usize = 64 << 10;

const TAG_BYTES: usize = 8;

/// Who sent a datagram, to whom, and how many it had sent there before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub from: Rank,
    pub to: Rank,
    pub serial: u64,
}

/// All that lies between the tag and the parcel.
#[derive(Serialize, Deserialize)]
struct Prefix {
    stamp: Stamp,
    header: Header,
    has_parcel: bool,
}

fn tag(secret: &[u8; 16], bytes: &[u8]) -> [u8; TAG_BYTES] {
    SipHasher13::new_with_key(secret).hash(bytes).to_le_bytes()
}

pub(super) fn seal(secret: &[u8; 16], stamp: Stamp, Datagram { header, parcel }: Datagram) -> Vec<u8> {
    let prefix = Prefix { stamp, header, has_parcel: parcel.is_some() };
    let mut bytes =
        postcard::to_extend(&prefix, vec![0; TAG_BYTES]).expect("a vector takes any number of bytes");
    bytes.extend_from_slice(parcel.as_ref().map_or(&[], Parcel::bytes));
    let tag = tag(secret, &bytes[TAG_BYTES..]);
    bytes[..TAG_BYTES].copy_from_slice(&tag);
    bytes
}

/// What some bytes say, if a rank of this job sealed them.
pub(super) fn open(secret: &[u8; 16], bytes: &[u8]) -> Option<(Stamp, Datagram)> {
    let (_, rest) = bytes.split_first_chunk().filter(|(given, rest)| **given == tag(secret, rest))?;
    let (Prefix { stamp, header, has_parcel }, parcel) = postcard::take_from_bytes(rest).ok()?;
    Some((stamp, Datagram { header, parcel: has_parcel.then(|| Parcel::of_bytes(parcel)) }))
}

/// Holds one peer's datagrams to what a search of the same profile allows, by discarding those that the network has
/// duplicated or delayed beyond that. Serial numbers do not wrap, so it works however long a datagram lingers.
#[derive(Debug, Default)]
pub(super) struct Admission {
    /// The highest serial numbers that have been admitted, in descending order: one more than may overtake.
    highest: Vec<u64>,
}

impl Admission {
    pub fn admits(&mut self, serial: u64, allowed: Unreliability) -> bool {
        let overtakers = self.highest.partition_point(|&other| other > serial);
        let is_duplicate = self.highest.get(overtakers) == Some(&serial);
        if overtakers > allowed.overtaking_max.into() || (is_duplicate && !allowed.duplicates) {
            return false;
        }
        self.highest.insert(overtakers, serial);
        self.highest.truncate(usize::from(allowed.overtaking_max) + 1);
        true
    }
}

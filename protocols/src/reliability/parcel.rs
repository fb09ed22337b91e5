//! What a reliability layer carries and cannot look into.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::cell::Cell;
use std::fmt;
use std::sync::Arc;

/// Some of the engine's traffic to one peer. A layer may keep it, clone it, transmit it and deliver it.
///
/// A layer cannot tell parcels apart: they all compare equal and print alike. What it does is therefore independent of
/// the data (Wolper, 1986), so a search need only know where each parcel stands among those that are undelivered.
#[derive(Clone)]
pub struct Parcel(Contents);

#[derive(Clone)]
enum Contents {
    Bytes(Arc<[u8]>),
    Numbered(Ordinal),
    /// A simulated parcel that had been delivered when its state was stored.
    Delivered,
}

/// A simulated parcel's place among those that one end of a link was given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ordinal {
    /// The sending end, 0 or 1.
    pub end: u8,
    /// How many came before it.
    pub number: u64,
}

thread_local! {
    /// By end, the number of the first parcel that is undelivered. Serde gives a value no context but this.
    static DELIVERED: Cell<[u64; 2]> = const { Cell::new([0; 2]) };
}

/// For drivers, which make parcels and open them.
#[doc(hidden)]
impl Parcel {
    pub fn of_bytes(bytes: &[u8]) -> Parcel {
        Parcel(Contents::Bytes(bytes.into()))
    }

    pub fn numbered(ordinal: Ordinal) -> Parcel {
        Parcel(Contents::Numbered(ordinal))
    }

    pub fn bytes(&self) -> &[u8] {
        if let Contents::Bytes(bytes) = &self.0 { bytes } else { &[] }
    }

    /// A simulated parcel's place, counted from the first that is undelivered. `None` if it lies before that.
    pub fn ordinal_after(&self, delivered: [u64; 2]) -> Option<Ordinal> {
        let Contents::Numbered(Ordinal { end, number }) = self.0 else { return None };
        Some(Ordinal { end, number: number.checked_sub(delivered[usize::from(end)])? })
    }

    /// Runs `store`, within which each parcel is written as its [`Parcel::ordinal_after`]. A link's stored state then
    /// repeats when its traffic does.
    pub fn stored_after(delivered: [u64; 2], store: impl FnOnce()) {
        DELIVERED.set(delivered);
        store();
        DELIVERED.take();
    }
}

impl PartialEq for Parcel {
    fn eq(&self, _: &Parcel) -> bool {
        true
    }
}

impl Eq for Parcel {}

impl fmt::Debug for Parcel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Parcel")
    }
}

impl Serialize for Parcel {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.ordinal_after(DELIVERED.get()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Parcel {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Parcel, D::Error> {
        Ok(Parcel(Option::deserialize(deserializer)?.map_or(Contents::Delivered, Contents::Numbered)))
    }
}

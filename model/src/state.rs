//! The stored form of a state: equal behaviour should give equal bytes.

use postcard::ser_flavors::Flavor;
use serde::{Serialize, de::DeserializeOwned};

/// Something that the checker can store and restore.
pub trait State {
    /// Writes, in logical order, every value that a later decision reads, and nothing else.
    fn encode(&self, out: &mut Writer);

    /// Refills `self`, which belongs to the same rank of the same job, from what `encode` wrote.
    fn decode(&mut self, from: &mut Reader<'_>);
}

/// Collects the bytes of a [`State`].
#[derive(Clone, Debug, Default)]
pub struct Writer {
    bytes: Vec<u8>,
}

struct Append<'a>(&'a mut Vec<u8>);

impl Flavor for Append<'_> {
    type Output = ();

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        // Nearly every number is a byte or two, for which a call to `memcpy` costs more than it saves.
        bytes.iter().for_each(|&byte| self.0.push(byte));
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

impl Writer {
    /// Appends a value.
    #[inline]
    pub fn put<T: Serialize + ?Sized>(&mut self, value: &T) {
        postcard::serialize_with_flavor(value, Append(&mut self.bytes)).expect("states have known lengths");
    }

    /// Appends a sequence, for [`Reader::each`].
    #[inline]
    pub fn each<T: Serialize>(&mut self, values: impl IntoIterator<Item = T>) {
        for value in values {
            self.put(&Some(value));
        }
        self.put(&false);
    }

    /// Appends what another writer wrote.
    #[inline]
    pub fn append(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// What has been written.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Starts again, keeping the allocation.
    pub fn clear(&mut self) {
        self.bytes.clear();
    }
}

/// Reads what a [`Writer`] wrote. It panics on anything else, so it is not for files or peers.
#[derive(Clone, Debug)]
pub struct Reader<'a> {
    bytes: &'a [u8],
}

impl<'a> Reader<'a> {
    /// Starts at the first byte.
    pub fn new(bytes: &'a [u8]) -> Self {
        Reader { bytes }
    }

    /// Reads what [`Writer::put`] wrote.
    #[inline]
    pub fn get<T: DeserializeOwned>(&mut self) -> T {
        let (value, rest) = postcard::take_from_bytes(self.bytes).expect("decode mirrors encode");
        self.bytes = rest;
        value
    }

    /// Reads what [`Writer::each`] wrote. The iterator must be run to its end.
    #[inline]
    pub fn each<T: DeserializeOwned>(&mut self) -> impl Iterator<Item = T> {
        std::iter::from_fn(|| self.get::<Option<T>>())
    }
}

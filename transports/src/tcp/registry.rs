//! The memory that peers may put into and get from.

use crate::Region;
use rendez_model::FastMap;
use rendez_protocols::Rights;
use rendez_protocols::link::{Key, Remote};

/// No key is given out twice, so a stale one names nothing.
#[derive(Debug, Default)]
pub(crate) struct Registry {
    regions: FastMap<Key, Region>,
    keys: u64,
}

impl Registry {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.regions.is_empty()
    }

    pub(crate) fn insert(&mut self, memory: Region) -> Key {
        self.keys += 1;
        self.regions.insert(Key(self.keys), memory);
        Key(self.keys)
    }

    pub(crate) fn remove(&mut self, key: Key) {
        self.regions.remove(&key);
    }

    pub(crate) fn has(&self, key: Key) -> bool {
        self.regions.contains_key(&key)
    }

    /// The bytes that a peer names, if they all lie in the registration that it names, and that has these rights.
    pub(crate) fn resolve(&self, place: Remote, len: usize, needs: Rights) -> Result<Region, String> {
        let region = self.regions.get(&place.key).ok_or("named memory that is not registered")?;
        if region.rights() < needs {
            return Err("wrote to memory that is registered only for reading".into());
        }
        let offset = place.address.wrapping_sub(region.as_ptr() as u64);
        match offset.checked_add(len as u64) {
            Some(end) if end <= region.len() as u64 => Ok(region.part(offset as usize, len)),
            _ => Err(format!("named {len} bytes that are not all inside a registration of {}", region.len())),
        }
    }
}

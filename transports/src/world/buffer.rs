//! The memory that long messages move through fastest.

use super::World;
use crate::Region;
use crate::runtime::Observer;
use crate::shm::SharedBuffer;
use std::collections::BTreeMap;
use std::io;
use std::ops::{Deref, DerefMut, Range};

/// Zeroed bytes from [`World::buffer`]. Any slice can be sent or received into, but a long message in one of
/// these is copied within a host with no system call, and stays registered with verbs on any system.
pub struct Buffer<'world> {
    world: &'world World,
    bytes: SharedBuffer,
}

/// The memory whose freeing the runtime is told of: the end of each live [`Buffer`], by its start.
#[derive(Debug, Default)]
pub(super) struct HeapBuffers(pub BTreeMap<u64, u64>);

impl Observer for HeapBuffers {
    fn sees_unmapping(&self, memory: Region) -> bool {
        let Range { start, end } = memory.addresses();
        self.0.range(..=start).next_back().is_some_and(|(_, &buffer_end)| end <= buffer_end)
    }

    fn lends_when_posting(&self) -> bool {
        true
    }
}

impl World {
    /// Allocates `len` bytes in the shared heap. That takes system calls, so keep buffers for reuse.
    pub fn buffer(&self, len: usize) -> io::Result<Buffer<'_>> {
        let buffer = Buffer { world: self, bytes: SharedBuffer::new(len)? };
        let Range { start, end } = buffer.addresses();
        self.inner.borrow_mut().driver.runtime.observer().0.insert(start, end);
        Ok(buffer)
    }
}

impl Buffer<'_> {
    fn addresses(&self) -> Range<u64> {
        let Range { start, end } = self.bytes.as_ptr_range();
        start.addr() as u64..end.addr() as u64
    }
}

impl Deref for Buffer<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl DerefMut for Buffer<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes
    }
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        let runtime = &mut self.world.inner.borrow_mut().driver.runtime;
        runtime.observer().0.remove(&self.addresses().start);
        runtime.unmapped(self.addresses());
    }
}

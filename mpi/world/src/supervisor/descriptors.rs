//! Calls on open files. The kernel carries nearly all of them out, and the supervisor logs them.

use std::fs::File;
use std::io::{Seek, Write};
use std::os::fd::{AsFd, RawFd};
use std::path::Path;

use rustix::fs::{MemfdFlags, OFlags, SeekFrom};
use rustix::io::Errno;

use super::call::{Call, Outcome, Reply, fail};
use super::open::{is_writable, reopen};
use crate::files::{Node, Opened, Untrapped, is_kernel_path};
use crate::{Aspect, Escape};

/// The most that one read of `/dev/urandom` gives, and all that it gives as standard input.
const RANDOM_BYTES_MAX: u64 = 16 << 20;

/// The bytes of `/dev/urandom`: SplitMix64 (Steele, Lea and Flood, 2014).
pub struct Random(u64);

impl Random {
    pub fn new(seed: u64) -> Random {
        Random(seed)
    }

    fn bytes(&mut self, count: u64) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(count as usize + 8);
        while bytes.len() < count as usize {
            self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
            let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
            let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
            bytes.extend_from_slice(&(mixed ^ mixed >> 31).to_le_bytes());
        }
        bytes.truncate(count as usize);
        bytes
    }
}

fn is_random(node: &Node) -> bool {
    node.origin == Path::new("/dev/urandom") || node.origin == Path::new("/dev/random")
}

/// Whether the second and third arguments are one buffer or a list of them.
#[derive(Clone, Copy)]
pub enum Buffers {
    One,
    Vector,
}

struct Buffer {
    address: u64,
    length: u64,
}

/// The offset of a call that uses the descriptor's own.
pub const CURRENT_OFFSET: u64 = u64::MAX;

impl Call<'_> {
    fn buffers(&self, buffers: Buffers) -> Outcome<Vec<Buffer>> {
        let words = match buffers {
            Buffers::One => vec![self.word(1), self.word(2)],
            Buffers::Vector if self.int(2) as u32 > libc::UIO_MAXIOV as u32 => return fail(Errno::INVAL),
            Buffers::Vector => self.request.read_words(self.word(1), 2 * self.int(2) as usize)?,
        };
        Ok(words.as_chunks().0.iter().map(|&[address, length]| Buffer { address, length }).collect())
    }

    fn end_of(&self, start: u64, buffers: Buffers) -> Outcome<u64> {
        Ok(self.buffers(buffers)?.iter().fold(start, |end, buffer| end.saturating_add(buffer.length)))
    }

    /// Whether `opened` is a regular file of the overlay. If it was opened before it was copied, the descriptor is
    /// moved to the copy.
    fn refresh(&mut self, descriptor: RawFd, opened: &mut Opened) -> Outcome<bool> {
        if !opened.node.kind.is_file() || is_kernel_path(&opened.node.origin) {
            return Ok(false);
        }
        if !opened.in_store && self.overlay.is_stored(&opened.node) {
            let info = self.request.descriptor_info(descriptor)?;
            let copy = reopen(self.overlay.backing(&opened.node), info.flags)?;
            rustix::fs::seek(&copy, SeekFrom::Start(info.position))?;
            self.request.replace(descriptor, copy.as_fd(), info.flags)?;
            (opened.in_store, opened.size) = (true, rustix::fs::fstat(&copy)?.st_size as u64);
        }
        Ok(true)
    }

    fn regular_file(&mut self, descriptor: RawFd) -> Outcome<Option<Opened>> {
        let Some(mut opened) = self.opened(descriptor) else { return Ok(None) };
        Ok(self.refresh(descriptor, &mut opened)?.then_some(opened))
    }

    /// The stored file that a write to `descriptor` changes.
    fn written_file(&mut self, descriptor: RawFd) -> Outcome<Option<Opened>> {
        self.check_datagram_peer(descriptor)?;
        if self.allows(Escape::Files) {
            return Ok(None);
        }
        Ok(self.opened(descriptor).filter(|opened| opened.in_store && opened.node.kind.is_file()))
    }

    pub fn read(&mut self, buffers: Buffers, offset: u64) -> Outcome {
        let descriptor = self.int(0);
        let Some(mut opened) = self.opened(descriptor) else { return Ok(Reply::Resume) };
        if is_random(&opened.node) {
            let mut total = 0;
            for Buffer { address, length } in self.buffers(buffers)? {
                let bytes = self.random_bytes(length.min(RANDOM_BYTES_MAX - total));
                self.request.write(address, &bytes[..])?;
                total += bytes.len() as u64;
            }
            return Ok(Reply::Value(total));
        }
        if self.refresh(descriptor, &mut opened)? {
            let start = if offset == CURRENT_OFFSET {
                self.request.descriptor_info(descriptor)?.position
            } else {
                offset
            };
            let end = self.end_of(start, buffers)?;
            // A read that meets the end of the file depends on every write beyond it.
            let end = if end > opened.size { u64::MAX } else { end };
            self.log().read(&self.overlay.path_of(&opened.node), Aspect::Contents(start..end));
        }
        Ok(Reply::Resume)
    }

    fn random_bytes(&mut self, count: u64) -> Vec<u8> {
        // The position in the stream is state that no copy of the process's memory has.
        self.overlay.advance_version();
        self.supervisor.random.bytes(count)
    }

    pub fn write(&mut self, buffers: Buffers, offset: u64, flags: i32) -> Outcome {
        let Some(Opened { node, size, .. }) = self.written_file(self.int(0))? else {
            return Ok(Reply::Resume);
        };
        let info = self.request.descriptor_info(self.int(0))?;
        if info.flags.contains(OFlags::APPEND) || flags & libc::RWF_APPEND != 0 {
            self.change(&node, Aspect::ALL_CONTENTS);
            return Ok(Reply::Resume);
        }
        let start = if offset == CURRENT_OFFSET { info.position } else { offset };
        let end = self.end_of(start, buffers)?;
        if start < end {
            self.change(&node, Aspect::Contents(start..end));
            if size < start {
                self.change(&node, Aspect::Hole(size..start));
            }
        }
        Ok(Reply::Resume)
    }

    /// Serves a call that may change any byte of the file.
    pub fn write_anywhere(&mut self, descriptor: RawFd) -> Outcome {
        if let Some(Opened { node, .. }) = self.written_file(descriptor)? {
            self.change(&node, Aspect::ALL_CONTENTS);
        }
        Ok(Reply::Resume)
    }

    /// Serves a call that copies between descriptors inside the kernel.
    pub fn transfer(&mut self, from: RawFd, to: RawFd) -> Outcome {
        if let Some(mut opened) = self.opened(from).filter(|_| !self.allows(Escape::Files)) {
            if is_random(&opened.node) {
                return fail(Errno::INVAL);
            }
            if self.refresh(from, &mut opened)? {
                self.log().read(&self.overlay.path_of(&opened.node), Aspect::ALL_CONTENTS);
            }
        }
        self.write_anywhere(to)
    }

    /// Serves an `lseek` that depends on the size of the file.
    pub fn seek_from_end(&mut self) -> Outcome {
        if let Some(Opened { node, .. }) = self.regular_file(self.int(0))? {
            self.log().read(&self.overlay.path_of(&node), Aspect::Attributes);
        }
        Ok(Reply::Resume)
    }

    pub fn map(&mut self) -> Outcome {
        let (length, flags, descriptor, offset) = (self.word(1), self.int(3), self.int(4), self.word(5));
        let Some(Opened { node, .. }) = self.regular_file(descriptor)? else { return Ok(Reply::Resume) };
        let range = offset..offset.saturating_add(length);
        self.log().read(&self.overlay.path_of(&node), Aspect::Contents(range.clone()));
        if flags & libc::MAP_SHARED != 0 {
            // `mprotect` can make it writable later, if the descriptor is.
            let writable = is_writable(self.request.descriptor_info(descriptor)?.flags);
            self.overlay.watch(
                &self.supervisor.log,
                &node,
                Untrapped::Mapping { tree: self.tree.tag, range, writable },
            );
        }
        Ok(Reply::Resume)
    }

    /// Serves `flock` and the locks of `fcntl`, which are taken on a copy so that no other run meets them.
    pub fn lock(&mut self) -> Outcome {
        let descriptor = self.int(0);
        let Some(mut opened) = self.regular_file(descriptor)? else { return Ok(Reply::Resume) };
        self.copy_up(&opened.node, true)?;
        self.refresh(descriptor, &mut opened)?;
        self.overlay.advance_version();
        self.log().write(&self.overlay.path_of(&opened.node), Aspect::Attributes);
        Ok(Reply::Resume)
    }

    /// Some requests change a file through a descriptor for reading, so only those that just return data pass.
    pub fn control(&mut self) -> Outcome {
        const ONLY_RETURNS_DATA: u32 = 2;
        let is_in_overlay =
            |node: Node| (node.kind.is_file() || node.is_folder()) && !is_kernel_path(&node.origin);
        if self.int(1) as u32 >> 30 != ONLY_RETURNS_DATA
            && self.opened(self.int(0)).is_some_and(|it| is_in_overlay(it.node))
        {
            return fail(Errno::NOTTY);
        }
        Ok(Reply::Resume)
    }

    pub fn close_stream(&mut self) -> Outcome {
        self.supervisor.has_closed_a_stream = true;
        Ok(Reply::Resume)
    }

    /// Whether the process's next descriptor will be 0, 1 or 2.
    pub fn has_closed_stream(&self) -> bool {
        let is_closed = |stream| !self.request.descriptor_link(stream).is_symlink();
        self.supervisor.has_closed_a_stream && (0..=2).any(is_closed)
    }

    /// Serves the copying of a descriptor to 0, 1 or 2, where reads and writes are not trapped.
    pub fn redirect(&mut self) -> Outcome {
        let descriptor = self.int(0);
        self.check_datagram_peer(descriptor)?;
        let opened = self.opened(descriptor).filter(|_| !self.allows(Escape::Files));
        let Some(mut opened) = opened else { return Ok(Reply::Resume) };
        let flags = self.request.descriptor_info(descriptor)?.flags;
        if is_random(&opened.node) {
            let mut bytes = File::from(rustix::fs::memfd_create("urandom", MemfdFlags::CLOEXEC)?);
            bytes.write_all(&self.random_bytes(RANDOM_BYTES_MAX))?;
            bytes.rewind()?;
            self.request.replace(descriptor, bytes.as_fd(), flags)?;
        } else if self.refresh(descriptor, &mut opened)? {
            self.watch_stream(&opened.node, flags);
        }
        Ok(Reply::Resume)
    }

    /// Notes that `node` has become a standard stream.
    pub fn watch_stream(&mut self, node: &Node, flags: OFlags) {
        if !flags.contains(OFlags::WRONLY) {
            self.log().read(&self.overlay.path_of(node), Aspect::ALL_CONTENTS);
        }
        if is_writable(flags) && node.kind.is_file() && self.overlay.is_stored(node) {
            self.overlay.watch(&self.supervisor.log, node, Untrapped::Stream);
        }
    }
}

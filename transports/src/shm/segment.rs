//! A rank's segment: a control block, then channels and rings packed without padding.
#![allow(unsafe_code)]

use super::mapping::{Locator, Mapping};
use super::primitives::Mapped;
use super::queue::{Channel, Doorbell, LINE, Place};
use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

/// The smallest ring, in lines.
pub const RING_LINES_MIN: u32 = 32;
const CONTROL_LINES: u32 = (size_of::<Control>() / LINE) as u32;
const CHANNEL_LINES: u32 = (size_of::<Channel<AtomicU32>>() / LINE) as u32;

/// Keeps a value off its neighbours' cache lines, which processors fetch in pairs.
#[repr(C, align(128))]
struct CachePadded<T>(T);

#[repr(C)]
struct Control {
    doorbell: CachePadded<Doorbell<AtomicU32>>,
    /// How many lines after the control block have been handed out.
    used: CachePadded<AtomicU64>,
    /// The owner's shared heap: its address there (0 while it has none), descriptor and inode.
    heap: [AtomicU64; 3],
}

/// This rank's segment or a peer's.
///
/// What it hands out is marked `'static` for the queues' sake, but lasts only as long as the segment.
/// [`super::Shm`] owns both, never lets them out, and drops no segment before itself.
pub struct Segment(Mapping);

impl Segment {
    /// A segment with room for so many lines, on this thread's memory node.
    pub fn create(lines: u32) -> io::Result<Segment> {
        let mapping = Mapping::create(c"rendez-segment", (CONTROL_LINES + lines) as usize * LINE)?;
        mapping.place_here();
        mapping.reserve(0, size_of::<Control>())?;
        Ok(Segment(mapping))
    }

    /// A peer's segment.
    pub fn open(locator: Locator) -> io::Result<Segment> {
        let mapping = Mapping::open(locator)?;
        mapping.range(0, size_of::<Control>()).ok_or(io::ErrorKind::InvalidData)?;
        Ok(Segment(mapping))
    }

    pub fn mapping(&self) -> &Mapping {
        &self.0
    }

    fn control(&self) -> &'static Control {
        let start = self.0.range(0, size_of::<Control>()).expect("a segment holds its control block");
        // SAFETY: It is mapped and aligned to a page, and consists of atomics, for which any bits are valid.
        unsafe { start.cast().as_ref() }
    }

    pub fn doorbell(&self) -> &'static Doorbell<AtomicU32> {
        &self.control().doorbell.0
    }

    /// How many lines have been handed out.
    pub fn used(&self) -> u64 {
        self.control().used.0.load(Relaxed)
    }

    /// Hands out zeroed lines with memory behind them. Any rank may call it, and none waits for another.
    fn allocate(&self, count: u32) -> io::Result<u32> {
        let start =
            self.control().used.0.fetch_add(count.into(), Relaxed).saturating_add(CONTROL_LINES.into());
        let inside = |&start: &u32| self.lines(start, count).is_some();
        let start = u32::try_from(start).ok().filter(inside).ok_or_else(|| io::Error::other("it is full"))?;
        self.0.reserve(start as usize * LINE, count as usize * LINE)?;
        Ok(start)
    }

    fn lines(&self, start: u32, count: u32) -> Option<std::ptr::NonNull<u8>> {
        self.0.range(start as usize * LINE, count as usize * LINE).filter(|_| start >= CONTROL_LINES)
    }

    /// A new channel and its id.
    pub fn new_channel(&self) -> io::Result<(u32, &'static Channel<AtomicU32>)> {
        let id = self.allocate(CHANNEL_LINES)?;
        Ok((id, self.channel(id).expect("what was allocated is inside the segment")))
    }

    /// A new ring of a power of two of lines.
    pub fn new_ring(&self, count: u32) -> io::Result<(Place, Mapped)> {
        let place = Place { start: self.allocate(count)?, count };
        Ok((place, self.ring(place).expect("what was allocated is inside the segment")))
    }

    /// The channel that a peer names, if there can be one there.
    pub fn channel(&self, id: u32) -> Option<&'static Channel<AtomicU32>> {
        // SAFETY: It is mapped and aligned to a line, and consists of atomics.
        self.lines(id, CHANNEL_LINES).map(|start| unsafe { start.cast().as_ref() })
    }

    /// The ring that a peer names, if there can be one there.
    pub fn ring(&self, place: Place) -> Option<Mapped> {
        let sized = place.count.is_power_of_two() && place.count >= RING_LINES_MIN;
        let start = self.lines(place.start, place.count).filter(|_| sized)?;
        // SAFETY: The count and the range have just been checked.
        Some(unsafe { Mapped::new(start, place.count) })
    }

    /// Tells peers where the owner's heap is.
    pub fn set_heap(&self, heap: &Mapping) {
        let [address, fd, inode] = &self.control().heap;
        if address.load(Relaxed) == 0 {
            fd.store(heap.locator().fd.into(), Relaxed);
            inode.store(heap.locator().inode, Relaxed);
            address.store(heap.address() as u64, Release);
        }
    }

    /// The address that the owner's heap has there, and its file.
    pub fn heap(&self) -> Option<(u64, Locator)> {
        let [address, fd, inode] = &self.control().heap;
        let address = Some(address.load(Acquire)).filter(|&address| address != 0)?;
        Some((
            address,
            Locator { fd: fd.load(Relaxed) as u32, inode: inode.load(Relaxed), ..self.0.locator() },
        ))
    }
}

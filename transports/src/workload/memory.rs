//! A workload's memory: each request gets a real buffer, filled before a send and verified after a receive.
#![allow(unsafe_code)]

use super::log::{Log, Mark, Record};
use super::pattern::{self, BLANK};
use crate::Region;
use crate::runtime::{Block, Buffers, Observer};
use rendez_model::{
    Area, Call, Collective, CollectiveCall, Contents, Event, FastMap, Identity, Operation, Rank, Request,
    SendCall, Status,
};
use rendez_protocols::link::Header;
use rustix::mm::{Advice, madvise};
use std::ops::Range;
use std::sync::Arc;

/// How many blank bytes follow each buffer.
const GUARD: usize = 64;
/// A multiple of the page size on any machine.
const AREA_ALIGN: usize = 64 << 10;

#[derive(Debug, Default)]
enum Use {
    #[default]
    Free,
    /// A receive gets its buffer at the match, and only as much as the message needs.
    Posted(u64, Option<Area>),
    Claimed(u64),
    Send(Loan),
    Receive(Loan),
    /// With the rank's place among the members.
    Collective(Loan, Arc<Collective>, u32),
}

#[derive(Debug)]
struct Loan {
    /// The buffer and its guard.
    region: Region,
    origin: Origin,
}

#[derive(Debug)]
enum Origin {
    Pool(Block),
    Area(Area),
}

/// Whole pages at a fixed address.
#[derive(Debug)]
struct Pages {
    region: Region,
    lent: bool,
}

pub(super) struct Memory {
    rank: Rank,
    /// By request.
    uses: Vec<Use>,
    ordinals: FastMap<Rank, u32>,
    areas: FastMap<Area, Pages>,
    /// Everything that areas have ever been in, kept so that no address is reused unseen.
    area_blocks: Vec<Block>,
    random_state: u64,
    pub log: Log,
}

impl Loan {
    /// The buffer and its guard. It is used only before the engine is given the buffer, and after.
    fn bytes(&mut self) -> (&mut [u8], &mut [u8]) {
        // SAFETY: The loan has the region to itself at those times. Its bytes are written before they are
        // read, unless the protocol is broken, and any bits make a byte.
        let bytes = unsafe { std::slice::from_raw_parts_mut(self.region.as_ptr(), self.region.len()) };
        bytes.split_at_mut(self.region.len() - GUARD)
    }
}

impl Memory {
    pub fn new(rank: Rank, seed: u64, log: Log) -> Memory {
        let random_state = pattern::mix(pattern::mix(seed) ^ u64::from(rank.0));
        let (uses, ordinals, areas, area_blocks) = Default::default();
        Memory { rank, uses, ordinals, areas, area_blocks, random_state, log }
    }

    fn use_of(&mut self, request: Request) -> &mut Use {
        if request.index() >= self.uses.len() {
            self.uses.resize_with(request.index() + 1, Use::default);
        }
        &mut self.uses[request.index()]
    }

    /// Gives a request `len` bytes: in its area, unless another request is using that.
    fn lend(&mut self, request: Request, len: u64, area: Option<Area>, buffers: &mut Buffers) -> Loan {
        let whole = len as usize + GUARD;
        let (region, origin) = match area.filter(|area| self.areas.get(area).is_none_or(|pages| !pages.lent))
        {
            Some(area) => (self.borrow_area(area, whole, buffers), Origin::Area(area)),
            None => {
                let block = buffers.pool.take(whole);
                (block.region(), Origin::Pool(block))
            }
        };
        buffers.lend(request, region.part(0, len as usize));
        let mut loan = Loan { region: region.part(0, whole), origin };
        loan.bytes().1.fill(BLANK);
        loan
    }

    fn borrow_area(&mut self, area: Area, len: usize, buffers: &mut Buffers) -> Region {
        let pages = self.areas.entry(area).or_insert(Pages { region: Region::EMPTY, lent: false });
        if pages.region.len() < len {
            let block = buffers.pool.take(len + 2 * AREA_ALIGN);
            let all = block.region();
            pages.region = all.part(all.as_ptr().align_offset(AREA_ALIGN), all.len() - AREA_ALIGN);
            self.area_blocks.push(block);
        }
        pages.lent = true;
        pages.region
    }

    fn open(&mut self, operation: &Operation, buffers: &mut Buffers) {
        let request = operation.request();
        *self.use_of(request) = match *operation {
            Operation::Send(SendCall { to: None, .. }) | Operation::Detach(_) => Use::Free,
            Operation::Send(SendCall { to: Some(to), size, value, area, .. }) => {
                let next = self.ordinals.entry(to).or_default();
                let identity =
                    Identity { source: self.rank, ordinal: std::mem::replace(next, next.wrapping_add(1)) };
                let mut loan = self.lend(request, size, area, buffers);
                pattern::fill_message(loan.bytes().0, value, identity, to);
                Use::Send(loan)
            }
            Operation::Recv(recv) => Use::Posted(recv.room, recv.area),
            Operation::RecvClaimed { room, .. } => match *self.use_of(request) {
                Use::Claimed(size) => self.receive(request, size.min(room), None, buffers),
                _ => Use::Free,
            },
        };
    }

    fn open_collective(&mut self, call: &CollectiveCall, buffers: &mut Buffers) {
        let collective = &call.collective;
        // The engine refuses the others.
        let Some(place) = collective.members.place_of(self.rank).filter(|_| collective.is_well_formed())
        else {
            return;
        };
        let mut loan = self.lend(call.request, collective.buffer_len(), None, buffers);
        let bytes = loan.bytes().0;
        bytes[collective.inputs.bytes() as usize..].fill(BLANK);
        for index in 0..collective.inputs.count() {
            pattern::fill_block(part(bytes, collective.input(index)), call.input_value(index));
        }
        *self.use_of(call.request) = Use::Collective(loan, collective.clone(), place);
    }

    fn receive(&mut self, request: Request, len: u64, area: Option<Area>, buffers: &mut Buffers) -> Use {
        let mut loan = self.lend(request, len, area, buffers);
        // What an earlier message left in the rest has another pattern, so it cannot pass for this one.
        loan.bytes().0.iter_mut().take(16).for_each(|byte| *byte = BLANK);
        Use::Receive(loan)
    }

    /// Reads a buffer for the last time, and takes it back.
    fn close(
        &mut self,
        mut loan: Loan,
        buffers: &mut Buffers,
        read: impl FnOnce(&mut [u8]) -> Contents,
    ) -> Contents {
        let (bytes, guard) = loan.bytes();
        let overrun =
            pattern::written(guard).map(|at| Contents::Damaged { offset: (bytes.len() + at) as u64 });
        let contents = overrun.unwrap_or_else(|| read(bytes));
        match loan.origin {
            Origin::Pool(block) => buffers.pool.put(block),
            Origin::Area(area) => self.areas.get_mut(&area).expect("areas are never removed").lent = false,
        }
        contents
    }
}

fn part(bytes: &mut [u8], range: Range<u64>) -> &mut [u8] {
    &mut bytes[range.start as usize..range.end as usize]
}

impl Observer for Memory {
    fn sees_unmapping(&self, _: Region) -> bool {
        true
    }

    fn event(&mut self, event: &Event<'_>, buffers: &mut Buffers) {
        self.log.event(event);
        match *event {
            Event::Called(Call::Collective(ref call), _) => self.open_collective(call, buffers),
            Event::Called(ref call, _) => {
                call.operations().for_each(|operation| self.open(&operation, buffers))
            }
            Event::Matched(request, message) => {
                *self.use_of(request) = match *self.use_of(request) {
                    Use::Posted(room, area) => self.receive(request, message.size.min(room), area, buffers),
                    _ => Use::Claimed(message.size),
                };
            }
            _ => {}
        }
    }

    fn complete(&mut self, request: Request, status: &Status, buffers: &mut Buffers) -> Contents {
        let (rank, source) = (self.rank, status.message.unwrap_or_default().source);
        match std::mem::take(self.use_of(request)) {
            Use::Receive(loan) => {
                self.close(loan, buffers, |bytes| pattern::read_message(bytes, source, rank))
            }
            Use::Collective(loan, collective, place) => self.close(loan, buffers, |bytes| {
                collective.contents(place, |range| pattern::read_block(part(bytes, range)))
            }),
            Use::Send(loan) => self.close(loan, buffers, |bytes| {
                // A program may change its buffer now, so a link that reads on must deliver damage.
                bytes.iter_mut().step_by(4096).for_each(|byte| *byte = !*byte);
                Contents::Untouched
            }),
            Use::Free | Use::Posted(..) | Use::Claimed(_) => Contents::Untouched,
        }
    }

    fn results(&mut self, request: Request) -> Vec<i64> {
        let Use::Collective(loan, collective, place) = self.use_of(request) else { return Vec::new() };
        let bytes = loan.bytes().0;
        let value = |index| pattern::read_block(part(bytes, collective.output(index))).unwrap_or(0);
        collective.written(*place).map(value).collect()
    }

    fn unmap(&mut self, area: Area) -> Range<u64> {
        let Some(&Pages { region, .. }) = self.areas.get(&area) else { return 0..0 };
        // SAFETY: These whole pages are the area's alone. They stay mapped, and their next use gets new
        // memory, which is all that a registration could tell of unmapping and mapping them again.
        _ = unsafe { madvise(region.as_ptr().cast(), region.len(), Advice::LinuxDontNeed) };
        region.addresses()
    }

    fn choose(&mut self, count: u32) -> u32 {
        self.random_state = self.random_state.wrapping_add(0x9E37_79B9_7F4A_7C15);
        (pattern::mix(self.random_state) % u64::from(count)) as u32
    }

    fn sent(&mut self, to: Rank, header: &Header) {
        self.log.packet(|later_ns| Record::Sent(later_ns, to, Mark::of(header)));
    }

    fn handling(&mut self, from: Rank, header: &Header, len: u64) {
        self.log.packet(|later_ns| Record::Handling(later_ns, from, *header, len));
    }

    fn flush(&mut self) {
        self.log.flush();
    }
}

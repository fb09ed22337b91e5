//! One rank's symbolic memory. It follows the engine's copy orders, and reports each misuse: an access out of bounds,
//! after completion or after freeing, a byte written twice, or a stale registration.

use super::extent::{Extent, Origin, Pieces};
use rendez_model::Slots;
use rendez_model::{
    Area, Collective, CollectiveCall, Contents, Execution, FastMap, Identity, MESSAGE_BYTES_MAX, Misuse,
    Operation, REQUESTS_MAX, Rank, Reader, Reduction, Request, State, Writer,
};
use rendez_protocols::link::{Key, Remote, Token};
use rendez_protocols::{Buffer, Rights, Span};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};
use std::{ops::Range, sync::Arc};

/// Addresses are cut into regions, each long enough for any buffer. Areas come first, then one region for
/// each request, then the engine's own buffers.
const REGION_BYTES: u64 = 2 * MESSAGE_BYTES_MAX;
const AREAS: u64 = 1;
const REQUESTS: u64 = AREAS + (1 << 16);
const ALLOCATED: u64 = REQUESTS + REQUESTS_MAX as u64;

/// How a buffer may be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Role {
    /// Only read.
    Send,
    /// Each byte is written once.
    Receive,
    /// The engine's own, which is written many times.
    Work,
    /// A collective's, which is written many times too. [`Extras::collectives`] has its layout.
    Collective,
}

/// One buffer and what it holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Block {
    role: Role,
    len: u64,
    area: Option<Area>,
    /// How many operations of a link are still using the block.
    lent: u32,
    /// The first byte that was written when it should not have been.
    damaged: Option<u64>,
    pieces: Pieces,
}

impl Block {
    #[inline(always)]
    fn new(role: Role, len: u64, area: Option<Area>) -> Block {
        Block { role, len, area, lent: 0, damaged: None, pieces: Pieces::default() }
    }
}

/// Memory that a link keeps using until it reports the token.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Loan {
    peer: Rank,
    token: Token,
    span: Span,
    /// Whether the link reads it, so that a write would change what is sent.
    read: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Registration {
    start: u64,
    len: u64,
    /// The link's own name for it.
    key: Key,
    rights: Rights,
    unmapped: bool,
}

/// The parts of a rank's memory that most ranks never need: the engine's own buffers, named areas, registrations and
/// loans.
#[derive(Debug, Default)]
struct Extras {
    allocated: Slots<Block>,
    names: FastMap<Buffer, u32>,
    areas: FastMap<Area, Request>,
    registrations: Slots<Registration>,
    /// Sorted by peer, and otherwise oldest first.
    loans: VecDeque<Loan>,
    collectives: BTreeMap<Request, OpenCollective>,
}

/// A member's collective, which says where its blocks lie.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct OpenCollective {
    collective: Arc<Collective>,
    place: u32,
    execution: Execution,
}

impl OpenCollective {
    /// The value that fills a block of output, if one does and each of its bytes is in its place.
    fn value_in(&self, pieces: &Pieces, range: Range<u64>) -> Option<i64> {
        match pieces.read(range.start, range.end - range.start) {
            Extent { origin: Origin::Value(value), offset, .. }
                if offset == self.collective.share.unwrap_or(0) =>
            {
                Some(value)
            }
            _ => None,
        }
    }
}

impl Extras {
    /// Forgets a collective, and says what its outputs hold.
    #[inline(never)]
    fn close(extras: &mut Option<Box<Extras>>, request: Request, pieces: &Pieces) -> Contents {
        let open = extras.as_mut().and_then(|extras| extras.collectives.remove(&request));
        let open = open.expect("a collective's buffer has a layout");
        open.collective.contents(open.place, |range| open.value_in(pieces, range))
    }
}

/// A rank's buffers, as [`Extent`]s.
#[derive(Debug, Default)]
pub(crate) struct Memory {
    /// The program's buffers, by request.
    user: Vec<Option<Block>>,
    extras: Option<Box<Extras>>,
}

fn gone(buffer: Buffer) -> Misuse {
    match buffer {
        Buffer::User(request) | Buffer::Collective(request) => Misuse::AfterCompletion(request),
        _ => Misuse::Freed,
    }
}

impl Memory {
    #[inline]
    fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    #[inline]
    pub fn prefetch(&self) {
        rendez_model::prefetch(&self.user[..]);
    }

    /// Sets up the buffer of an operation that the program starts. `identity` names a send's message.
    #[inline(always)]
    pub fn open(&mut self, operation: &Operation, identity: impl FnOnce(Rank) -> Identity) {
        let (role, len, origin, area) = match *operation {
            Operation::Send(ref send) => {
                let message = |to| Origin::Message { identity: identity(to), to, value: send.value };
                (Role::Send, send.size, send.to.map_or(Origin::Garbage, message), send.area)
            }
            Operation::Recv(ref recv) => (Role::Receive, recv.room, Origin::Garbage, recv.area),
            Operation::RecvClaimed { room, .. } => (Role::Receive, room, Origin::Garbage, None),
            Operation::Detach(_) => (Role::Send, 0, Origin::Garbage, None),
        };
        let request = operation.request();
        if request.0 >= REQUESTS_MAX {
            return;
        }
        // An address must name one message, so a second request in a busy area gets its own region.
        let area = area.filter(|&area| *self.extras().areas.entry(area).or_insert(request) == request);
        let block = self.insert(request, Block::new(role, len, area));
        if role != Role::Receive && len > 0 {
            block.pieces.write(0, Extent { origin, offset: 0, len });
        }
    }

    #[inline(always)]
    fn insert(&mut self, request: Request, block: Block) -> &mut Block {
        if self.user.len() <= request.index() {
            self.user.reserve_exact(if self.user.is_empty() { request.index() + 1 } else { 0 });
            self.user.resize(request.index() + 1, None);
        }
        self.user[request.index()].insert(block)
    }

    /// Sets up the buffer of a collective that the program at `rank` joins. One that moves no data has none.
    #[inline(never)]
    pub fn open_collective(&mut self, call: &CollectiveCall, rank: Rank) {
        let (request, collective, execution) = (call.request, &call.collective, call.execution);
        // The engine refuses a call that is not valid.
        let is_valid = request.0 < REQUESTS_MAX && collective.is_well_formed();
        let Some(place) = collective.members.place_of(rank).filter(|_| is_valid) else { return };
        if execution == Execution::OneStep || collective.buffer_len() == 0 {
            self.insert(request, Block::new(Role::Send, 0, None));
            return;
        }
        let block = self.insert(request, Block::new(Role::Collective, collective.buffer_len(), None));
        for (index, range) in collective.read(place).map(|index| (index, collective.input(index))) {
            let (origin, len) = (Origin::Value(call.input_value(index)), range.end - range.start);
            if len > 0 {
                block.pieces.write(range.start, Extent { origin, offset: 0, len });
            }
        }
        self.extras()
            .collectives
            .insert(request, OpenCollective { collective: collective.clone(), place, execution });
    }

    /// What the program is told of a collective whose schedule has ended: the values in the blocks that it took, or
    /// else those that `source_values` gives.
    pub fn results(&mut self, request: Request, source_values: impl FnOnce() -> Vec<i64>) -> Vec<i64> {
        let open = self.extras.as_ref().and_then(|extras| extras.collectives.get(&request));
        match (open, self.user.get(request.index())) {
            (Some(open), _) if open.execution == Execution::ScheduleWithSources => source_values(),
            (Some(open), Some(Some(block))) => {
                let ranges = open.collective.written(open.place).map(|index| open.collective.output(index));
                ranges.map(|range| open.value_in(&block.pieces, range).unwrap_or(0)).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Ends a request's buffer and says what the program at `reader` finds there.
    #[inline(always)]
    pub fn complete(&mut self, request: Request, reader: Rank) -> Result<Contents, Misuse> {
        let place = self.user.get_mut(request.index()).ok_or(Misuse::AfterCompletion(request))?;
        let found = place.as_ref().filter(|block| block.lent == 0).map(|block| match block.damaged {
            Some(offset) => (block.area, Contents::Damaged { offset }),
            None if block.role == Role::Send => (block.area, Contents::Untouched),
            None if block.role == Role::Collective => {
                (None, Extras::close(&mut self.extras, request, &block.pieces))
            }
            None => (block.area, block.pieces.contents(reader)),
        });
        *place = None;
        let (area, contents) = found.ok_or(Misuse::AfterCompletion(request))?;
        if let Some(area) = area {
            self.extras().areas.remove(&area);
        }
        Ok(contents)
    }

    pub fn allocate(&mut self, buffer: Buffer, len: u64) -> Result<(), Misuse> {
        let extras = self.extras();
        let slot = extras.allocated.insert(Block::new(Role::Work, len, None));
        // Making a buffer again frees the old one under whoever was using it.
        extras.names.insert(buffer, slot).map_or(Ok(()), |_| Err(Misuse::Freed))
    }

    pub fn free(&mut self, buffer: Buffer) -> Result<(), Misuse> {
        let extras = self.extras();
        let block = extras.names.remove(&buffer).and_then(|slot| extras.allocated.remove(slot));
        // Damage here is a write under a link that was reading.
        block.filter(|block| block.lent == 0 && block.damaged.is_none()).map(drop).ok_or(Misuse::Freed)
    }

    #[inline(always)]
    fn block(&mut self, span: Span) -> Result<&mut Block, Misuse> {
        let block = match span.buffer {
            Buffer::User(request) | Buffer::Collective(request) => {
                self.user.get_mut(request.index()).and_then(Option::as_mut)
            }
            own => self.extras.as_mut().and_then(|extras| extras.allocated.get_mut(*extras.names.get(&own)?)),
        };
        let block = block.ok_or(gone(span.buffer))?;
        match span.buffer {
            _ if span.offset.saturating_add(span.len) <= block.len => Ok(block),
            Buffer::User(request) | Buffer::Collective(request) | Buffer::Scratch(request) => {
                Err(Misuse::OutOfBounds(request))
            }
            Buffer::Staged { .. } | Buffer::Attached(_) => Err(Misuse::Freed),
        }
    }

    #[inline(always)]
    pub fn read(&mut self, span: Span) -> Result<Extent, Misuse> {
        Ok(self.block(span)?.pieces.read(span.offset, span.len))
    }

    /// Fills `span` from the start of `extent`.
    #[inline(always)]
    pub fn write(&mut self, span: Span, extent: Extent) -> Result<(), Misuse> {
        let block = self.block(span)?;
        let again = block.pieces.write(span.offset, extent.part(0, span.len));
        if matches!(block.role, Role::Send | Role::Receive) {
            block.damaged = block.damaged.or(again);
        } else if block.lent > 0
            && self.extras().loans.iter().any(|loan| loan.read && overlap(loan.span, span))
        {
            self.block(span)?.damaged.get_or_insert(span.offset);
        }
        Ok(())
    }

    pub fn reduce(&mut self, op: Reduction, from: Span, into: Span) -> Result<(), Misuse> {
        let (a, b) = (self.read(from)?, self.read(into)?);
        let origin = match (a.origin, b.origin) {
            (Origin::Value(x), Origin::Value(y)) if a.offset == b.offset => Origin::Value(op.apply(x, y)),
            _ => Origin::Garbage,
        };
        self.write(into, Extent { origin, ..b })
    }

    /// Notes that a link keeps using `span`. The link may touch it at any moment until [`Memory::repay`],
    /// so completing or freeing the buffer before then is a misuse, and so is writing what the link reads.
    pub fn lend(&mut self, peer: Rank, token: Token, span: Span, read: bool) -> Result<(), Misuse> {
        self.block(span)?.lent += 1;
        let loans = &mut self.extras().loans;
        loans.insert(loans.partition_point(|loan| loan.peer <= peer), Loan { peer, token, span, read });
        Ok(())
    }

    /// Ends the oldest loan under this token.
    pub fn repay(&mut self, peer: Rank, token: Token) -> Result<(), Misuse> {
        let loans = &mut self.extras().loans;
        let first = loans.partition_point(|loan| loan.peer < peer);
        let found = loans.range(first..).position(|loan| (loan.peer, loan.token) == (peer, token));
        if let Some(loan) = found.and_then(|index| loans.remove(first + index)) {
            self.block(loan.span)?.lent -= 1;
        }
        Ok(())
    }

    pub fn address(&mut self, span: Span) -> Result<u64, Misuse> {
        let region = match (self.block(span)?.area, span.buffer) {
            (Some(area), _) => AREAS + u64::from(area.0),
            (None, Buffer::User(request) | Buffer::Collective(request)) => REQUESTS + u64::from(request.0),
            (None, own) => ALLOCATED + u64::from(self.extras().names[&own]),
        };
        Ok(region * REGION_BYTES + span.offset)
    }

    pub fn unmap(&mut self, area: Area) -> Range<u64> {
        let start = (AREAS + u64::from(area.0)) * REGION_BYTES;
        let addresses = start..start + REGION_BYTES;
        for registration in self.extras().registrations.values_mut() {
            registration.unmapped |= addresses.contains(&registration.start);
        }
        addresses
    }

    /// Records that a link registered `span` under `key`, and returns the key that the engine gets.
    pub fn register(&mut self, span: Span, key: Key, rights: Rights) -> Result<Key, Misuse> {
        let registration =
            Registration { start: self.address(span)?, len: span.len, key, rights, unmapped: false };
        Ok(Key(self.extras().registrations.insert(registration).into()))
    }

    /// Ends a registration, and returns the link's key for it.
    pub fn deregister(&mut self, key: Key) -> Result<Key, Misuse> {
        let slot = u32::try_from(key.0).ok();
        let registration = slot.and_then(|slot| self.extras().registrations.remove(slot));
        registration.map(|registration| registration.key).ok_or(Misuse::StaleRegistration)
    }

    /// Returns the link's key, if the registration is alive, covers these addresses and has these rights.
    pub fn registered(
        &mut self,
        Remote { address, key }: Remote,
        len: u64,
        needs: Rights,
    ) -> Result<Key, Misuse> {
        let found = u32::try_from(key.0).ok().and_then(|slot| self.extras().registrations.get(slot));
        found
            .filter(|it| {
                !it.unmapped
                    && it.rights >= needs
                    && it.start <= address
                    && address.saturating_add(len) <= it.start + it.len
            })
            .map(|registration| registration.key)
            .ok_or(Misuse::StaleRegistration)
    }

    /// Translates the address and key of a peer's get or put into a range of a buffer.
    pub fn reach(&mut self, remote: Remote, len: u64, needs: Rights) -> Result<Span, Misuse> {
        self.registered(remote, len, needs)?;
        let (region, extras) = (remote.address / REGION_BYTES, self.extras());
        let buffer = if region >= ALLOCATED {
            let name = extras.names.iter().find(|(_, slot)| u64::from(**slot) == region - ALLOCATED);
            *name.ok_or(Misuse::Freed)?.0
        } else if region >= REQUESTS {
            Buffer::User(Request((region - REQUESTS) as u32))
        } else {
            Buffer::User(*extras.areas.get(&Area((region - AREAS) as u16)).ok_or(Misuse::StaleRegistration)?)
        };
        Ok(Span { buffer, offset: remote.address % REGION_BYTES, len })
    }

    pub fn extents_mut(&mut self) -> impl Iterator<Item = &mut Extent> {
        let allocated = self.extras.iter_mut().flat_map(|extras| extras.allocated.values_mut());
        self.user.iter_mut().flatten().chain(allocated).flat_map(|block| block.pieces.extents_mut())
    }
}

fn overlap(a: Span, b: Span) -> bool {
    // A peer's put names a collective's buffer by its request.
    let named =
        |buffer| if let Buffer::Collective(request) = buffer { Buffer::User(request) } else { buffer };
    named(a.buffer) == named(b.buffer) && a.offset < b.offset + b.len && b.offset < a.offset + a.len
}

impl State for Memory {
    fn encode(&self, out: &mut Writer) {
        out.each((0u32..).zip(&self.user).filter_map(|(request, block)| Some((request, block.as_ref()?))));
        let used = |extras: &&Extras| {
            !(extras.names.is_empty()
                && extras.registrations.is_empty()
                && extras.loans.is_empty()
                && extras.collectives.is_empty())
        };
        let extras = self.extras.as_deref().filter(used);
        out.put(&extras.is_some());
        if let Some(extras) = extras {
            let mut names: smallvec::SmallVec<[_; 8]> = extras.names.iter().collect();
            names.sort_unstable();
            out.each(names);
            extras.allocated.encode(out);
            extras.registrations.encode(out);
            out.each(&extras.loans);
            out.put(&extras.collectives);
        }
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        self.user.clear();
        if let Some(extras) = &mut self.extras {
            extras.allocated.clear();
            extras.names.clear();
            extras.areas.clear();
            extras.registrations.clear();
            extras.loans.clear();
            extras.collectives.clear();
        }
        for (request, block) in from.each::<(u32, Block)>() {
            if let Some(area) = block.area {
                self.extras().areas.insert(area, Request(request));
            }
            self.user.resize(request as usize, None);
            self.user.push(Some(block));
        }
        if from.get() {
            let extras = self.extras();
            extras.names.extend(from.each::<(Buffer, u32)>());
            extras.allocated.decode(from);
            extras.registrations.decode(from);
            extras.loans.extend(from.each::<Loan>());
            extras.collectives = from.get();
            // The search may have exchanged ranks in the stored form.
            extras.loans.make_contiguous().sort_by_key(|loan| loan.peer);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rendez_model::{Comm, Pattern, RecvCall, SendCall, Source};

    const ME: Rank = Rank(0);
    const SENT: Request = Request(0);
    const POSTED: Request = Request(1);

    fn span(request: Request, offset: u64, len: u64) -> Span {
        Span { buffer: Buffer::User(request), offset, len }
    }

    /// A send of 16 bytes to oneself from area 3, and a receive with as much room.
    fn exchange() -> Memory {
        let mut memory = Memory::default();
        let send = SendCall { to: Some(ME), size: 16, value: 5, area: Some(Area(3)), ..SendCall::default() };
        let pattern = Pattern { from: Source::Any, comm: Comm(0), tag: None };
        let recv = RecvCall { request: POSTED, pattern, room: 16, area: None };
        for operation in [Operation::Send(send), Operation::Recv(recv)] {
            memory.open(&operation, |_| Identity { source: ME, ordinal: 9 });
        }
        memory
    }

    #[test]
    fn a_receive_holds_what_was_copied_and_a_second_write_damages_it() {
        let identity = Some(Identity { source: ME, ordinal: 9 });
        let ends = [Contents::Intact { identity, value: 5, len: 16 }, Contents::Damaged { offset: 0 }];
        for (writes, expected) in (1..).zip(ends) {
            let mut memory = exchange();
            let payload = memory.read(span(SENT, 0, 16)).unwrap();
            (0..writes).for_each(|_| memory.write(span(POSTED, 0, 16), payload).unwrap());
            assert_eq!(memory.complete(POSTED, ME), Ok(expected));
        }
    }

    #[test]
    fn a_buffer_ends_at_its_length_and_at_its_completion() {
        let mut memory = exchange();
        assert_eq!(memory.read(span(SENT, 8, 9)), Err(Misuse::OutOfBounds(SENT)));
        assert_eq!(memory.complete(SENT, ME), Ok(Contents::Untouched));
        assert_eq!(memory.read(span(SENT, 0, 8)), Err(Misuse::AfterCompletion(SENT)));
    }

    #[test]
    fn a_lent_buffer_may_not_complete_until_the_link_is_done() {
        for (repaid, expected) in
            [(true, Ok(Contents::Untouched)), (false, Err(Misuse::AfterCompletion(SENT)))]
        {
            let mut memory = exchange();
            memory.lend(ME, Token(1), span(SENT, 0, 16), true).unwrap();
            memory.repay(ME, Token(if repaid { 1 } else { 2 })).unwrap();
            assert_eq!(memory.complete(SENT, ME), expected);
        }
    }

    #[test]
    fn a_registration_dies_with_its_area() {
        let mut memory = exchange();
        let key = memory.register(span(SENT, 0, 16), Key(0), Rights::Read).unwrap();
        let remote = Remote { address: memory.address(span(SENT, 4, 4)).unwrap(), key };
        assert_eq!(memory.reach(remote, 4, Rights::Read), Ok(span(SENT, 4, 4)));
        assert_eq!(memory.reach(remote, 4, Rights::Write), Err(Misuse::StaleRegistration));
        assert_eq!(memory.reach(remote, 13, Rights::Read), Err(Misuse::StaleRegistration));
        memory.unmap(Area(3));
        assert_eq!(memory.reach(remote, 4, Rights::Read), Err(Misuse::StaleRegistration));
    }

    #[test]
    fn a_staged_copy_cannot_be_read_once_freed() {
        let (mut memory, buffer) = (Memory::default(), Buffer::Staged { peer: ME, transfer: 0 });
        memory.allocate(buffer, 8).unwrap();
        assert!(memory.read(Span::start_of(buffer, 8)).is_ok());
        memory.free(buffer).unwrap();
        assert_eq!(memory.read(Span::start_of(buffer, 8)), Err(Misuse::Freed));
    }
}

//! A job of bare links on one thread, which knows what was sent and judges whatever arrives.
#![allow(unsafe_code)]

use super::erased::AnyLink;
use super::{Kit, NotPassed, ensure};
use crate::{Device, LocalDirectory, Region};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use rendez_model::{FastMap, Rank};
use rendez_protocols::link::{Abilities, Arrival, Header, Link, Offer, Route, Sent, Token};
use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

/// No packet, get or put is made longer than this.
pub(super) const BYTES_MAX: usize = 3 << 20;
/// What lies round the bytes that a link may write.
pub(super) const GUARD: u8 = 0xA5;
/// How many bytes lie on each side of an offer's buffer. It is odd, so that the buffer is not aligned.
const MARGIN: usize = 17;
/// The bit of a header's first word that marks the second as a label.
pub(super) const LABELLED: u64 = 1 << 7;

/// A wait longer than this gives up the processor, which a link's own threads may need.
const SPIN: Duration = Duration::from_micros(100);

/// The checks' seeded source of sizes and choices.
pub(super) struct Random(ChaCha8Rng);

impl Random {
    pub(super) fn new(seed: u64) -> Random {
        Random(ChaCha8Rng::seed_from_u64(seed))
    }

    pub(super) fn below(&mut self, end: usize) -> usize {
        (self.0.next_u64() % end as u64) as usize
    }

    pub(super) fn pick<T: Copy>(&mut self, among: &[T]) -> T {
        among[self.below(among.len())]
    }

    /// A size up to `most`, with each order of magnitude as likely as the next.
    pub(super) fn size(&mut self, most: usize) -> usize {
        let bits = self.below(most.max(1).ilog2() as usize + 2);
        self.below(1 << bits).min(most)
    }
}

/// Bytes that the kit lends to a link. Whoever has one keeps it until the link is done with it or dropped.
pub(super) struct Memory(Vec<u8>);

impl Memory {
    pub(super) fn new(bytes: Vec<u8>) -> Memory {
        Memory(bytes)
    }

    pub(super) fn region(&mut self) -> Region {
        // SAFETY: The vector is never resized, outlives the link's use of it, and is not looked at meanwhile.
        unsafe { Region::new(self.0.as_mut_ptr(), self.0.len()) }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Overwrites the bytes, as a program may once a link says that it is done.
    fn overwrite(&mut self) {
        self.0.fill(!GUARD);
        std::hint::black_box(&self.0);
    }
}

/// Says where two runs of bytes first differ.
pub(super) fn compare(got: &[u8], expected: &[u8], what: impl Fn() -> String) -> Result<(), NotPassed> {
    if got != expected {
        let at = got.iter().zip(expected).take_while(|(a, b)| a == b).count();
        ensure!(false, "{}: byte {at} is {:?}, not {:?}", what(), got.get(at), expected.get(at));
    }
    Ok(())
}

/// A packet on its way. Its first word holds its lane, and its number among all that the fixture has sent.
struct Expected {
    header: Header,
    /// Where its payload is in the noise.
    start: usize,
    len: usize,
}

/// A job's links, and what is expected to arrive on them.
pub(super) struct Fixture {
    /// First, so that the links are dropped before the memory that they may be using.
    pub(super) links: Vec<AnyLink>,
    pub(super) can: Abilities,
    pub(super) random: Random,
    pub(super) patience: Duration,
    /// Memory that stays until the links are gone.
    pub(super) kept: Vec<Memory>,
    /// The offer that the last packet took.
    pub(super) offer: Option<u32>,
    /// The buffers of offers, each with [`MARGIN`] on both sides.
    buffers: FastMap<u32, Memory>,
    noise: Vec<u8>,
    /// By sender, receiver and lane.
    expected: BTreeMap<(usize, usize, u8), VecDeque<Expected>>,
    /// Unfinished orders: who gave each, to whom, and the memory that it borrows.
    orders: FastMap<Token, (usize, usize, Option<Memory>)>,
    numbers: u64,
    arrivals: u64,
}

pub(super) fn route(to: usize, lane: u8) -> Route {
    Route { peer: Rank(to as u32), lane }
}

impl Fixture {
    pub(super) fn new(kit: &Kit, ranks: u32) -> Result<Fixture, NotPassed> {
        let links =
            LocalDirectory::job(ranks).into_iter().map(&*kit.open).collect::<Result<Vec<AnyLink>, _>>()?;
        let mut random = Random::new(kit.options.seed);
        // An odd period, so that a misplaced fragment does not look right.
        let mut noise = vec![0; 65_537];
        random.0.fill_bytes(&mut noise);
        let noise = noise.repeat(BYTES_MAX / noise.len() + 3);
        let (can, patience) = (links[0].abilities(), kit.options.patience);
        let (kept, offer, buffers, expected, orders, numbers, arrivals) = Default::default();
        Ok(Fixture {
            links,
            can,
            random,
            patience,
            kept,
            offer,
            buffers,
            noise,
            expected,
            orders,
            numbers,
            arrivals,
        })
    }

    /// The longest payload that the link takes, or `most` if that is less.
    pub(super) fn longest(&self, most: usize) -> usize {
        self.can.send_bytes_max.min(most as u64) as usize
    }

    pub(super) fn random_bytes(&mut self, len: usize) -> Vec<u8> {
        self.noise[self.random.below(65_537)..][..len].to_vec()
    }

    /// A token that no other order has.
    pub(super) fn token(&mut self) -> Token {
        self.numbers += 1;
        Token(self.numbers | self.random.0.next_u64() << 32)
    }

    /// Notes an order that returned [`Sent::Later`].
    pub(super) fn await_token(&mut self, token: Token, from: usize, to: usize) {
        self.orders.insert(token, (from, to, None));
    }

    pub(super) fn is_finished(&self, token: Token) -> bool {
        !self.orders.contains_key(&token)
    }

    /// Offers a packet with a random header, from memory of a random alignment, lent or not. Returns
    /// whether it was accepted.
    pub(super) fn try_send(&mut self, from: usize, to: Route, len: usize) -> Result<bool, NotPassed> {
        let mut header = Header { len: 1 + self.random.below(Header::WORDS_MAX) as u8, ..Header::default() };
        header.words[..usize::from(header.len)].fill_with(|| self.random.0.next_u64());
        header.words[0] &= !LABELLED;
        self.try_send_with(from, to, header, len)
    }

    pub(super) fn try_send_with(
        &mut self,
        from: usize,
        to: Route,
        mut header: Header,
        len: usize,
    ) -> Result<bool, NotPassed> {
        let token = self.token();
        header.words[0] =
            header.words[0] & 0xFFFF_0000_0000_00FF | u64::from(to.lane) << 8 | self.numbers << 16;
        let (skew, start) = (self.random.below(16), self.random.below(65_537));
        let mut memory = Memory::new(self.noise[start..][..skew + len].to_vec());
        let lend = (self.random.below(2) == 0).then_some(token);
        match self.links[from].send(to, &header, memory.region().part(skew, len), lend)? {
            Sent::Refused => return Ok(false),
            Sent::Done => memory.overwrite(),
            Sent::Later => _ = self.orders.insert(token, (from, to.peer.index(), Some(memory))),
        }
        ensure!(lend.is_some() || self.is_finished(token), "a send with no token returned `Later`");
        let packet = Expected { header, start: start + skew, len };
        self.expected.entry((from, to.peer.index(), to.lane)).or_default().push_back(packet);
        Ok(true)
    }

    /// Sends a packet, polling every rank while it is refused.
    pub(super) fn send(&mut self, from: usize, to: Route, len: usize) -> Result<(), NotPassed> {
        self.until("a refused send to be accepted", |fixture| fixture.try_send(from, to, len))
    }

    /// Makes an offer with a buffer of so many bytes, which is judged when a packet takes it.
    pub(super) fn offer_into(&mut self, at: usize, offer: Offer, room: usize) {
        let mut memory = Memory::new(vec![GUARD; room + 2 * MARGIN]);
        self.links[at].offer_into(offer, memory.region().part(MARGIN, room));
        self.buffers.insert(offer.id, memory);
    }

    /// Fails if anything was written to the buffer of an offer that has been withdrawn.
    pub(super) fn ensure_untouched(&mut self, id: u32) -> Result<(), NotPassed> {
        let bytes = self.buffers[&id].bytes();
        compare(bytes, &vec![GUARD; bytes.len()], || format!("the buffer of offer {id}, which was withdrawn"))
    }

    /// How many packets from one rank to another have not arrived.
    pub(super) fn in_flight(&self, from: usize, to: usize) -> usize {
        self.expected.range((from, to, 0)..=(from, to, u8::MAX)).map(|(_, queue)| queue.len()).sum()
    }

    /// Polls one rank once, and judges what it returns.
    pub(super) fn poll(
        &mut self,
        at: usize,
        wanted: impl Fn(Rank, u64) -> bool,
    ) -> Result<Option<Arrival>, NotPassed> {
        let arrival = self.links[at].poll(&wanted)?;
        if let Some(Arrival::Packet { from, len, .. }) = arrival {
            ensure!(wanted(from, len), "rank {at} was given a packet from rank {from} that it declined");
        }
        self.take(at, arrival).map(|()| arrival)
    }

    /// Judges what a rank's poll has just returned.
    pub(super) fn take(&mut self, at: usize, arrival: Option<Arrival>) -> Result<(), NotPassed> {
        match arrival {
            None => return Ok(()),
            Some(Arrival::Packet { from, header, len, offer }) => {
                self.offer = offer;
                self.judge(from.index(), at, header, len)?;
            }
            Some(Arrival::Finished { peer, token }) => {
                let order =
                    self.orders.get(&token).filter(|(from, to, _)| (*from, *to) == (at, peer.index()));
                ensure!(
                    order.is_some(),
                    "rank {at} finished {token:?}, which is no open order to rank {peer}"
                );
                self.orders
                    .remove(&token)
                    .and_then(|(.., memory)| memory)
                    .iter_mut()
                    .for_each(Memory::overwrite);
            }
        }
        self.arrivals += 1;
        Ok(())
    }

    fn judge(&mut self, from: usize, at: usize, header: Header, len: u64) -> Result<(), NotPassed> {
        let number = |header: &Header| (header.words[0] >> 16) as u32;
        let what = || format!("packet {} from rank {from} to rank {at}", number(&header));
        let due =
            self.expected.get_mut(&(from, at, (header.words[0] >> 8) as u8)).and_then(VecDeque::pop_front);
        let Some(due) = due else {
            return Err(NotPassed::Failed(format!("{} arrived, but none was on its way", what())));
        };
        ensure!(
            number(&header) == number(&due.header),
            "{} arrived when {} was next",
            what(),
            number(&due.header)
        );
        ensure!(header == due.header, "{} has the header {header:x?}, not {:x?}", what(), due.header);
        ensure!(len == due.len as u64, "{} has {len} bytes, not {}", what(), due.len);
        if let Some(memory) = self.offer.and_then(|id| self.buffers.get_mut(&id)) {
            let mut expected = vec![GUARD; memory.0.len()];
            let (room, len) = (expected.len() - 2 * MARGIN, due.len.min(expected.len() - 2 * MARGIN));
            if len > 0 {
                self.links[at].read(memory.region().part(MARGIN, len));
            }
            expected[MARGIN..][..len].copy_from_slice(&self.noise[due.start..][..len]);
            return compare(memory.bytes(), &expected, || {
                format!("{} bytes of {}, in a buffer of {room} at offset {MARGIN}", due.len, what())
            });
        }
        // The engine reads only the start of a message that is too long for its receive.
        let (skew, prefix) = (1 + self.random.below(16), self.random.below(due.len + 1));
        for len in [prefix, due.len].into_iter().filter(|len| *len > 0) {
            let mut expected = vec![GUARD; skew + len + 16];
            let mut memory = Memory::new(expected.clone());
            self.links[at].read(memory.region().part(skew, len));
            expected[skew..][..len].copy_from_slice(&self.noise[due.start..][..len]);
            compare(memory.bytes(), &expected, || {
                format!("{len} bytes of {}, read at offset {skew}", what())
            })?;
        }
        Ok(())
    }

    /// Calls `step` until it says that it is done, or nothing has arrived for too long.
    pub(super) fn repeat(
        &mut self,
        what: &str,
        mut step: impl FnMut(&mut Self) -> Result<bool, NotPassed>,
    ) -> Result<(), NotPassed> {
        let (mut arrivals, mut since) = (self.arrivals, Instant::now());
        while !step(self)? {
            if arrivals != self.arrivals {
                (arrivals, since) = (self.arrivals, Instant::now());
                continue;
            }
            let (packets, orders) =
                (self.expected.values().map(VecDeque::len).sum::<usize>(), self.orders.len());
            ensure!(
                since.elapsed() < self.patience,
                "waited {:?} for {what}; {packets} packets have not arrived and {orders} orders have not finished",
                self.patience
            );
            if since.elapsed() > SPIN {
                std::thread::sleep(SPIN);
            }
        }
        Ok(())
    }

    /// Polls every rank until `done`.
    pub(super) fn until(
        &mut self,
        what: &str,
        mut done: impl FnMut(&mut Self) -> Result<bool, NotPassed>,
    ) -> Result<(), NotPassed> {
        self.repeat(
            what,
            |fixture| if done(fixture)? { Ok(true) } else { fixture.poll_all().map(|()| false) },
        )
    }

    pub(super) fn poll_all(&mut self) -> Result<(), NotPassed> {
        (0..self.links.len()).try_for_each(|at| self.poll(at, |_, _| true).map(drop))
    }

    /// Polls until nothing is under way.
    pub(super) fn drain(&mut self) -> Result<(), NotPassed> {
        self.until("the links to drain", |fixture| {
            Ok(fixture.orders.is_empty() && fixture.expected.values().all(VecDeque::is_empty))
        })
    }

    /// Drains the links, and looks a little longer for anything that should not come.
    pub(super) fn finish(mut self) -> Result<(), NotPassed> {
        self.drain()?;
        self.until("every link to be flushed", |fixture| Ok(fixture.links.iter().all(AnyLink::flushed)))?;
        for _ in 0..3 {
            std::thread::sleep(Duration::from_millis(1));
            self.poll_all()?;
        }
        self.links.iter_mut().for_each(AnyLink::closing);
        Ok(())
    }
}

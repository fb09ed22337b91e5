//! The queues under loom, which tries their interleavings and the reorderings that their orderings allow.
//!
//! Sleeps have no time limit here, so a lost wake-up is a deadlock. Two things are assumed rather than
//! checked: that a futex compares and sleeps in one step, and that a light and a heavy fence together act
//! as two full ones.

use super::doorbell::Room;
use super::*;
use loom::cell::UnsafeCell;
use loom::sync::atomic::{AtomicU32, AtomicU64, fence};
use loom::sync::{Condvar, Mutex};
use loom::thread;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

#[derive(Default)]
pub(crate) struct Futex {
    word: AtomicU32,
    kernel: Mutex<()>,
    woken: Condvar,
}

impl Word for Futex {
    fn load(&self, order: Ordering) -> u32 {
        self.word.load(order)
    }

    fn store(&self, value: u32, order: Ordering) {
        self.word.store(value, order);
    }

    fn swap(&self, value: u32, order: Ordering) -> u32 {
        self.word.swap(value, order)
    }

    fn exchange(&self, old: u32, new: u32, order: Ordering) -> Result<u32, u32> {
        self.word.compare_exchange(old, new, order, Relaxed)
    }

    fn wait(&self, value: u32, _: Duration) {
        let kernel = self.kernel.lock().unwrap();
        if self.word.load(Relaxed) == value {
            drop(self.woken.wait(kernel));
        }
    }

    fn wake(&self) {
        let _kernel = self.kernel.lock().unwrap();
        self.woken.notify_one();
    }

    fn fence() {
        fence(SeqCst);
    }

    fn light_fence() {
        fence(SeqCst);
    }
}

/// The first word is atomic even when it holds payload, since the reader may poll it as a stamp.
struct Line {
    first: AtomicU64,
    rest: UnsafeCell<std::cell::Cell<[u8; LINE]>>,
}

#[derive(Clone, Copy)]
struct Ring(&'static [Line]);

impl Ring {
    fn new(count: u32) -> Ring {
        let line = |_| Line { first: AtomicU64::new(0), rest: UnsafeCell::new([0; LINE].into()) };
        Ring((0..count).map(line).collect::<Vec<_>>().leak())
    }

    fn line(self, position: u32) -> &'static Line {
        &self.0[position as usize % self.0.len()]
    }
}

#[allow(unsafe_code)]
impl Lines for Ring {
    fn count(self) -> u32 {
        self.0.len() as u32
    }

    fn stamp(self, position: u32, order: Ordering) -> u64 {
        self.line(position).first.load(order)
    }

    fn set_stamp(self, position: u32, stamp: u64, order: Ordering) {
        // A stamp overwrites any payload that the line held.
        self.line(position).rest.with_mut(|_| ());
        self.line(position).first.store(stamp, order);
    }

    fn word(self, position: u32, index: usize) -> u64 {
        let mut bytes = [0; 8];
        self.read(position, 8 + 8 * index, &mut bytes);
        u64::from_ne_bytes(bytes)
    }

    fn set_word(self, position: u32, index: usize, word: u64) {
        self.write(position, 8 + 8 * index, &word.to_ne_bytes());
    }

    fn read(self, position: u32, offset: usize, into: &mut [u8]) {
        let (line, at) = (self.line(position.wrapping_add((offset / LINE) as u32)), offset % LINE);
        // SAFETY: Loom runs one thread at a time, and fails the test if this access races with a write.
        let bytes = line.rest.with(|cell| unsafe { &*cell }.get());
        into.copy_from_slice(&bytes[at..at + into.len()]);
    }

    fn write(self, position: u32, offset: usize, bytes: &[u8]) {
        let (line, at) = (self.line(position.wrapping_add((offset / LINE) as u32)), offset % LINE);
        if let (0, Some(&first)) = (at, bytes.first_chunk()) {
            line.first.store(u64::from_ne_bytes(first), Relaxed);
        }
        // SAFETY: As in `read`.
        line.rest
            .with_mut(|cell| unsafe { &mut *cell }.get_mut()[at..at + bytes.len()].copy_from_slice(bytes));
    }
}

/// Ranks 0 and 1 send, through the channels with these ids, and rank 2 receives.
const IDS: [u32; 2] = [10, 11];
const RECEIVER: usize = 2;
/// Each sender has a first ring and a larger one; a place's start is an index into these.
const COUNTS: [u32; 5] = [4, 4, 8, 8, 2];
/// The last is no ring, but the base of delta records.
const BASE: usize = 4;

#[derive(Clone, Copy)]
struct World {
    bells: &'static [Doorbell<Futex>; 3],
    channels: &'static [Channel<Futex>; 2],
    rings: [Ring; 5],
}

impl World {
    fn new() -> World {
        let word = Futex::default;
        let channel = |_| Channel {
            watched: word(),
            next: word(),
            sender: word(),
            first: Default::default(),
            accepted: word(),
            room: Room { head: word(), awaited: word() },
        };
        let bells = Box::leak(Box::new(std::array::from_fn(|_| Doorbell(word()))));
        World { bells, channels: Box::leak(Box::new(IDS.map(channel))), rings: COUNTS.map(Ring::new) }
    }

    fn ring_at(self, start: usize) -> (Place, Ring) {
        (Place { start: start as u32, count: COUNTS[start] }, self.rings[start])
    }
}

impl Segments for World {
    type Word = Futex;
    type Lines = Ring;
    type Error = &'static str;

    fn channel(&mut self, id: u32) -> Result<&'static Channel<Futex>, &'static str> {
        Ok(&self.channels[IDS.iter().position(|&known| known == id).ok_or("no such channel")?])
    }

    fn ring(&mut self, _: u32, place: Place) -> Result<Ring, &'static str> {
        self.rings
            .get(place.start as usize)
            .copied()
            .filter(|ring| ring.count() == place.count)
            .ok_or("no such ring")
    }

    fn doorbell(&mut self, sender: u32) -> Result<&'static Doorbell<Futex>, &'static str> {
        Ok(&self.bells[sender as usize])
    }

    fn heavy_fence(&self) -> Result<(), &'static str> {
        fence(SeqCst);
        Ok(())
    }

    fn corrupt(&self, _: u32) -> &'static str {
        "corrupt"
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    /// A record of one line.
    Short,
    /// A record of two, whose payload looks like the stamp that its line will need on the next lap.
    Long,
    /// A jump to the larger ring.
    Grow,
}
use Action::*;

/// The payload of each record, or `None` for a jump.
fn payloads(actions: &[Action]) -> Vec<Option<Vec<u8>>> {
    let mut position = sender::START;
    let payload = |act: &Action| {
        let len = match act {
            Short => 8,
            Long => LINE,
            Grow => return None,
        };
        let forged = ring::stamp(position.wrapping_add(1 + COUNTS[0]), 1, 0);
        position = position.wrapping_add(lines_for(1, len));
        Some(forged.to_ne_bytes().repeat(len / 8))
    };
    actions.iter().map(payload).collect()
}

fn send(mut world: World, rank: usize, actions: &[Action]) {
    let channel = (IDS[rank], &world.channels[rank]);
    let mut sender =
        ChannelSender::new(rank as u32, channel, world.ring_at(rank), &world.bells[RECEIVER], true);
    let mut inbox = Inbox::new(&world.bells[rank]);
    for (payload, number) in payloads(actions).into_iter().zip(0..) {
        let Some(payload) = payload else {
            sender.jump(world.ring_at(2 + rank));
            continue;
        };
        let lines = lines_for(1, payload.len());
        while !(sender.fits(lines) || sender.fits_now(lines) || sender.fits_or_subscribe(lines)) {
            inbox.sleep(&mut world, Duration::MAX).unwrap();
            assert!(inbox.poll(&mut world, |_, _| true).unwrap().is_none());
            thread::yield_now();
        }
        sender.send(&[number], &payload);
    }
    assert!(sender.count() == COUNTS[0] || actions.contains(&Grow));
}

fn receive(mut world: World, senders: &[&[Action]]) {
    let records = |actions: &&[Action]| {
        payloads(actions).into_iter().zip(0..).filter_map(|(bytes, n)| Some((n, bytes?)))
    };
    let mut expected: Vec<_> = senders.iter().map(records).collect();
    let mut inbox = Inbox::new(&world.bells[RECEIVER]);
    let mut left: usize = expected.iter().map(|records| records.clone().count()).sum();
    while left > 0 {
        let Some(record) = inbox.poll(&mut world, |_, _| true).unwrap() else {
            inbox.sleep(&mut world, Duration::MAX).unwrap();
            thread::yield_now();
            continue;
        };
        let mut payload = vec![0; record.len];
        inbox.read(&mut payload);
        let next = expected[record.sender as usize].next();
        assert_eq!(Some((record.header[0], payload)), next, "a record is wrong or out of order");
        left -= 1;
    }
}

/// Runs every schedule with up to so many preemptions.
fn bounded(preemptions: usize) -> loom::model::Builder {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = model.preemption_bound.or(Some(preemptions));
    model.max_branches = 10_000;
    model
}

fn explore(preemptions: usize, senders: &'static [&'static [Action]]) {
    bounded(preemptions).check(move || {
        let world = World::new();
        let start = |(rank, actions): (usize, &&'static [Action])| {
            let actions = *actions;
            thread::spawn(move || send(world, rank, actions))
        };
        let threads: Vec<_> = senders.iter().enumerate().map(start).collect();
        receive(world, senders);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn a_sleeping_receiver_is_woken_for_every_record() {
    explore(4, &[&[Short, Short]]);
}

#[test]
fn a_sender_sleeps_on_a_full_ring_and_old_payload_is_never_taken_for_a_stamp() {
    explore(2, &[&[Long, Long, Short, Short]]);
}

#[test]
fn records_stay_in_order_across_a_jump() {
    explore(3, &[&[Short, Grow, Long]]);
}

#[test]
fn two_senders_share_the_bell() {
    explore(2, &[&[Short, Short], &[Short]]);
}

#[test]
fn a_base_is_rewritten_only_once_its_record_has_been_read() {
    const LEN: usize = LINE + 8;
    let payload = |number: u8| [[number; LINE].as_slice(), &[number + 100; LEN - LINE]].concat();
    bounded(2).check(move || {
        let mut world = World::new();
        let sending = thread::spawn(move || {
            let channel = (IDS[0], &world.channels[0]);
            let mut sender = ChannelSender::new(0, channel, world.ring_at(2), &world.bells[RECEIVER], true);
            let delta = Delta::new(BASE as u32).with_change(1).unwrap();
            for number in 0..2 {
                let position = sender.next_position();
                world.rings[BASE].write(0, 0, &payload(number)[..LINE]);
                sender.send_delta(&[0], &payload(number), delta);
                while number == 0 && !sender.has_been_read(position) {
                    thread::yield_now();
                }
            }
        });
        let mut inbox = Inbox::new(&world.bells[RECEIVER]);
        for number in 0..2 {
            while inbox.poll(&mut world, |_, _| true).unwrap().is_none() {
                inbox.sleep(&mut world, Duration::MAX).unwrap();
                thread::yield_now();
            }
            let mut bytes = [0; LEN];
            inbox.read(&mut bytes);
            assert_eq!(bytes[..], payload(number));
        }
        sending.join().unwrap();
    });
}

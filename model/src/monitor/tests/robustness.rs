//! The stored form, the queue, and events from a broken engine.

use super::collectives::{collective, joining};
use super::queue::{Key, Keyed, Queue};
use super::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use std::cell::Cell;
use std::hash::BuildHasher;

#[test]
fn the_stored_form_forgets_history_and_the_order_between_senders() {
    let (mut fresh, mut used) = (Play::new(3), Play::new(3));
    for play in [&mut fresh, &mut used] {
        (play.live, play.stored) =
            (JobMonitor::new(3, Tracking::default()), JobMonitor::new(3, Tracking::default()));
    }
    used.send(1, send_to(0, 0, 0)).recv(1, 0, from(1, 0), 0);
    assert_eq!(
        (used.live.monitors[1].next_ordinal(Rank(0)), used.live.monitors[0].next_announced(Rank(1))),
        (1, 1)
    );
    fresh.start(1, send_to(0, 0, 0)).start(2, send_to(0, 0, 0)).post(0, 1, 0);
    used.start(2, send_to(0, 0, 0)).start(1, send_to(0, 0, 0)).post(0, 1, 0);
    assert_eq!(form(&fresh.live), form(&used.live));
    assert_ne!(form(&fresh.pair(0, from(1, 0)).live), form(&used.live));
    assert_eq!(used.live.monitors[2].rank(), Rank(2));
}

#[test]
fn asides_do_not_tell_states_apart() {
    let hasher = foldhash::fast::FixedState::default();
    let (a, b) = (Unstored(Some(1)), Unstored(Some(2)));
    assert_eq!((a, hasher.hash_one(a)), (b, hasher.hash_one(b)));
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Numbered(usize, Envelope);

impl Keyed<2> for Numbered {
    fn keys(&self) -> [Key; 2] {
        [Key::of(&self.1), Key::of(&Envelope { tag: Key::ANY_TAG, ..self.1 })]
    }
}

/// An entry under a tag, which counts how often its key is read.
#[derive(Clone, Copy)]
struct Counting<'a>(u32, &'a Cell<u32>);

impl Keyed<1> for Counting<'_> {
    fn keys(&self) -> [Key; 1] {
        self.1.update(|reads| reads + 1);
        [Key::of(&from(0, self.0))]
    }
}

#[test]
fn a_deep_queue_is_searched_without_a_scan() {
    let (reads, mut queue) = (Cell::new(0), Queue::<Counting, 1>::default());
    let slots: Vec<u32> = (0..100).map(|tag| queue.push(Counting(tag, &reads))).collect();
    assert_eq!(reads.take(), 200, "each entry is noted as consulted once, and indexed once");
    assert_eq!((queue.first([Key::of(&from(0, 99))], |_| true), reads.get()), (Some(slots[99]), 0));
}

fn wild_event() -> impl Strategy<Value = (u32, Event<'static>)> {
    let small = || prop_oneof![20 => 0..2u32, 1 => Just(ANY)];
    (0..2u32, 0..17, small(), small(), small(), any::<[bool; 2]>()).prop_map(
        |(rank, kind, id, peer, tag, [a, b])| {
            let (request, message) = (Request(id), from(peer, tag));
            let mode = [Mode::Standard, Mode::Synchronous][usize::from(a)];
            let status = Status { message: a.then_some(message), value: 0, cancelled: b };
            let call = |call| Event::Called(call, Site(0));
            let event = match kind {
                0 | 1 => {
                    call(Call::Start(Operation::Send(SendCall { request, mode, ..send_to(peer, tag, 0) })))
                }
                2 => {
                    call(Call::Block(Operation::Recv(receive(id, pattern(if a { ANY } else { peer }, tag)))))
                }
                3 => call(Call::Probe(ProbeCall {
                    pattern: pattern(ANY, tag),
                    blocking: a,
                    claim: b.then_some(request),
                })),
                4 => call(Call::Cancel(request)),
                5 => call(Call::Overtaking { comm: Comm(0), allow: a }),
                6 => call(joining(
                    id,
                    false,
                    Collective { root: Some(peer), ..collective(CollectiveKind::Bcast, 2, 0) },
                    0,
                )),
                7 => call(Call::Start(Operation::RecvClaimed { request, room: 8 })),
                8 => call(Call::Wait {
                    requests: vec![request, Request(tag)].into(),
                    quorum: Quorum::Any,
                    blocking: a,
                }),
                9 => Event::Arrived(message),
                10 => Event::Revoked(message, id),
                11 | 12 => Event::Matched(request, message),
                13 => Event::Completed(request, status, intact(peer, tag, 0)),
                14 => Event::Completed(request, status, Contents::Untouched),
                15 => Event::Returned(Reply::Found(status.message)),
                _ => Event::Returned(Reply::Done(vec![Done { index: 0, request, status }].into())),
            };
            (rank, event)
        },
    )
}

proptest! {
    #![proptest_config(Config { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_queue_agrees_with_a_list(steps in prop::collection::vec((0..60usize, 0..3u32, 0..3u32), 0..300)) {
        let (mut queue, mut list) = (Queue::<Numbered, 2>::default(), Vec::new());
        for (number, (action, source, tag)) in steps.into_iter().enumerate() {
            let entry = Numbered(number, from(source, tag));
            // It grows and shrinks by turns, so that the index comes and goes.
            if action == 0 && tag == 0 {
                queue.clear();
                list.clear();
            } else if (action < 50) == (number % 90 < 40) {
                list.push((queue.push(entry), entry));
            } else if !list.is_empty() {
                let (slot, entry) = list.remove(action % list.len());
                prop_assert_eq!(queue.remove(slot), entry);
            }
            prop_assert_eq!(&queue.iter().map(|(slot, &entry)| (slot, entry)).collect::<Vec<_>>(), &list);
            let keys = [entry.keys()[action % 2], Key::of(&from(0, 0))];
            let expected = list.iter().find(|(_, e)| e.0 % 3 != 0 && e.keys().iter().any(|key| keys.contains(key)));
            prop_assert_eq!(queue.first(keys, |e| e.0 % 3 != 0), expected.map(|&(slot, _)| slot));
        }
    }

    #[test]
    fn no_events_cause_a_panic(events in prop::collection::vec(wild_event(), 0..300)) {
        let fresh = JobMonitor::new(2, Tracking { max_bypass: Some(1), service: true, outcomes: true });
        let mut job = fresh.clone();
        for (rank, event) in events {
            _ = job.observe(Rank(rank), &event, &mut ());
            _ = (job.conclude(), job.explain_deadlock());
        }
        prop_assert_eq!(form(&restored(&job, fresh)), form(&job));
    }
}

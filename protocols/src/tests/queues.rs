//! The indexed queues agree with plain lists at every depth.

use crate::matching::{Matcher, Message, Owner, Receive, Seeker, builtin_policy};
use crate::profile::Matching;
use crate::{Buffer, Span};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rendez_model::{Comm, Envelope, Pattern, Rank, Request, Source, Tag};

fn seeded() -> Config {
    Config {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    }
}

/// A message, a pattern, and a number that decides what is done with them.
fn operations() -> impl Strategy<Value = Vec<(Envelope, Pattern, u8)>> {
    let envelope = (0..4u32, 0..2u32, 0..5u32).prop_map(|(source, comm, tag)| Envelope {
        source: Rank(source),
        comm: Comm(comm),
        tag: Tag(tag),
        size: 0,
    });
    let pattern = (0..6u32, 0..2u32, 0..6u32).prop_map(|(from, comm, tag)| Pattern {
        from: if from < 4 { Source::Rank(Rank(from)) } else { Source::Any },
        comm: Comm(comm),
        tag: (tag < 5).then_some(Tag(tag)),
    });
    prop::collection::vec((envelope, pattern, 0..10u8), 300)
}

fn fits(pattern: &Pattern, message: &Envelope) -> bool {
    let source = matches!(pattern.from, Source::Any) || pattern.from == Source::Rank(message.source);
    source && pattern.comm == message.comm && pattern.tag.unwrap_or(message.tag) == message.tag
}

/// Queues grow in the first half of a test and shrink in the second.
fn adds(step: usize, die: u8) -> bool {
    die < if step < 150 { 7 } else { 2 }
}

/// Every match that MPI's two rules of order allow, as (receive, sender, position among its messages that fit).
/// The flag on a receive or a message is the overtaking hint.
fn allowed(receives: &[(Pattern, bool)], messages: &[(Envelope, bool)]) -> Vec<(Request, Rank, u32)> {
    let mut matches = Vec::new();
    for (at, (pattern, receive_hinted)) in receives.iter().enumerate() {
        for sender in (0..4).map(Rank) {
            let fitting: Vec<_> =
                messages.iter().filter(|(m, _)| m.source == sender && fits(pattern, m)).collect();
            for (nth, (message, hinted)) in fitting.iter().enumerate() {
                let first = fitting[..nth].iter().all(|(_, hinted)| *hinted)
                    && receives[..at].iter().all(|(earlier, hinted)| *hinted || !fits(earlier, message));
                matches.extend((first || *hinted || *receive_hinted).then_some((
                    Request(at as u32),
                    sender,
                    nth as u32,
                )));
            }
        }
    }
    matches
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_message_finds_the_oldest_receive(operations in operations()) {
        let mut matcher = Matcher::<()>::new(builtin_policy(Matching::Arrival));
        let mut plain = Vec::new();
        for (step, (message, pattern, die)) in operations.into_iter().enumerate() {
            if adds(step, die) {
                let (owner, into) = (Owner::Request(Request(step as u32)), Span::start_of(Buffer::User(Request(0)), 0));
                matcher.posted.push(Receive { owner, pattern, into, overtaking: false });
                plain.push((owner, pattern));
            } else {
                let first_fits = plain.first().is_some_and(|(_, pattern)| fits(pattern, &message));
                prop_assert_eq!(matcher.first_receive_for(&message).is_some(), first_fits);
                let expected = plain.iter().position(|(_, pattern)| fits(pattern, &message)).map(|at| plain.remove(at).0);
                prop_assert_eq!(matcher.receive_for(&message).map(|found| matcher.posted.remove(found).owner), expected);
            }
            prop_assert!(matcher.posted.iter().map(|(_, receive)| receive.owner).eq(plain.iter().map(|entry| entry.0)));
        }
    }

    #[test]
    fn deferred_matches_are_all_those_that_mpi_allows(operations in operations(), posted in 0..50usize, waiting in 0..30usize, hints: [bool; 2]) {
        let receives: Vec<_> = operations[..posted].iter().map(|&(_, pattern, die)| (pattern, hints[0] && die == 0)).collect();
        let messages: Vec<_> = operations[..waiting].iter().map(|&(message, _, die)| (message, hints[1] && die == 1)).collect();
        let mut matcher = Matcher::<()>::new(builtin_policy(Matching::Any));
        for (request, &(pattern, overtaking)) in (0..).map(Request).zip(&receives) {
            let into = Span::start_of(Buffer::User(request), 0);
            matcher.hinted |= overtaking;
            matcher.posted.push(Receive { owner: Owner::Request(request), pattern, into, overtaking });
        }
        for &(envelope, overtaking) in &messages {
            matcher.wait(Message { envelope, overtaking, rendezvous: None, carried: 0, held: None });
        }
        let mut first = |limit| {
            let mut found = Vec::new();
            matcher.legal_matches(Rank(2), |request, sender, nth| {
                found.push((request, sender, nth));
                found.len() < limit
            });
            found.sort();
            found
        };
        let expected = allowed(&receives, &messages);
        prop_assert_eq!(first(2).len(), expected.len().min(2));
        prop_assert_eq!(first(usize::MAX), expected);
    }

    #[test]
    fn a_receive_finds_the_message_that_its_policy_names(operations in operations(), lowest: bool) {
        let mut matcher = Matcher::<()>::new(builtin_policy(if lowest { Matching::LowestRank } else { Matching::Arrival }));
        let mut plain: Vec<Envelope> = Vec::new();
        for (step, (message, pattern, die)) in operations.into_iter().enumerate() {
            if adds(step, die) {
                let envelope = Envelope { size: step as u64, ..message };
                matcher.wait(Message { envelope, overtaking: false, rendezvous: None, carried: 0, held: None });
                plain.push(envelope);
                continue;
            }
            let fitting = (0..plain.len()).filter(|&at| fits(&pattern, &plain[at]));
            let expected = fitting.min_by_key(|&at| lowest.then_some(plain[at].source)).map(|at| plain.remove(at));
            let seeker = Seeker { pattern, overtaking: false, posted: None, has_waited: false };
            let found = matcher.has_message(&seeker).then(|| matcher.pick(&seeker, &mut |_| 0).unwrap());
            prop_assert_eq!(found.map(|found| matcher.take(found).envelope), expected);
        }
    }
}

#[test]
fn a_deep_queue_is_searched_without_a_scan() {
    let pattern = |tag| Pattern { from: Source::Any, comm: Comm(0), tag: Some(Tag(tag)) };
    let mut posted = Matcher::<()>::new(builtin_policy(Matching::Arrival)).posted;
    let (owner, into) = (Owner::Request(Request(0)), Span::start_of(Buffer::User(Request(0)), 0));
    let handles: Vec<_> = (0..100)
        .map(|tag| posted.push(Receive { owner, pattern: pattern(tag), into, overtaking: false }))
        .collect();
    let tried = std::cell::Cell::new(0);
    let last = |receive: &Receive| {
        tried.update(|tried| tried + 1);
        receive.pattern == pattern(99)
    };
    assert_eq!((posted.find(|| [pattern(99)], last), tried.get()), (Some(handles[99]), 1));
}

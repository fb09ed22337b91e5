//! How fairly wildcards serve senders. Every message is known to be waiting before the first wildcard, so the order is
//! the library's alone, and owes nothing to the operating system's scheduling.

use crate::installed::script::QueuedMessages;
use rendez_model::{Outcome, Rank};
use serde::Serialize;

/// How many messages each sender has waiting.
const MESSAGES: u32 = 20;

/// The result of one experiment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Fairness {
    /// How many tags the wildcards asked for in turn.
    pub tags: u32,
    /// How many senders there were.
    pub senders: u32,
    /// How many messages each had waiting.
    pub waiting: u32,
    /// The most times in a row that a sender was passed over.
    pub worst_bypass: u32,
    /// That sender.
    pub passed_over: Rank,
}

/// All senders on one tag; and, on four ranks, the last on a tag of its own, which is asked for every other time.
pub(super) fn experiments(ranks: u32) -> Vec<QueuedMessages> {
    let on_one_tag = (1..ranks).rev().map(|rank| (rank, 0)).collect();
    let one = QueuedMessages {
        senders: on_one_tag,
        each: MESSAGES,
        tags: vec![0; ((ranks - 1) * MESSAGES) as usize],
    };
    let tags = [[0, 1].repeat(MESSAGES as usize), vec![0; MESSAGES as usize]].concat();
    let two = QueuedMessages { senders: vec![(3, 1), (2, 0), (1, 0)], each: MESSAGES, tags };
    [(3, one), (4, two)]
        .into_iter()
        .filter(|&(needs, _)| ranks >= needs)
        .map(|(_, messages)| messages)
        .collect()
}

impl Fairness {
    pub(super) fn of(messages: &QueuedMessages, outcome: &Outcome) -> Fairness {
        // Rank 0's first receives are those that tell it that the messages are there.
        let served = &outcome[0][messages.senders.len()..];
        let longest_wait = |&(sender, tag): &(u32, u32)| {
            let rivals: Vec<Rank> =
                served.iter().zip(&messages.tags).filter(|(_, it)| **it == tag).map(|it| *it.0).collect();
            let waits = rivals.split(|&rank| rank == Rank(sender)).take(messages.each as usize);
            (waits.map(<[Rank]>::len).max().unwrap_or(0) as u32, Rank(sender))
        };
        let (worst_bypass, passed_over) = messages.senders.iter().map(longest_wait).max().unwrap_or_default();
        let tags = messages.tags.iter().max().map_or(0, |highest| highest + 1);
        Fairness {
            tags,
            senders: messages.senders.len() as u32,
            waiting: messages.each,
            worst_bypass,
            passed_over,
        }
    }
}

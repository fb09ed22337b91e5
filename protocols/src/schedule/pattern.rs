//! Who talks to whom, round by round, when every message is the collective's whole buffer.
//!
//! The barrier is the dissemination algorithm, the broadcast a binomial tree, and the allreduce recursive
//! doubling after folding the ranks above a power of two onto those below.

use crate::profile::Collectives;
use rendez_model::{Collective, Rank};
use smallvec::{SmallVec, smallvec};

/// What a rank does at once. Every message is the whole of the collective's buffer.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Round {
    pub send_to: SmallVec<[Rank; 2]>,
    pub receive_from: Option<Rank>,
    /// Whether what is received is combined with the buffer when the round ends, rather than replacing it.
    pub reduces: bool,
}

/// A rank's round number `index`, or `None` past its last. A round may be empty.
pub(crate) fn round(
    kind: Collective,
    style: Collectives,
    rank: Rank,
    ranks: u32,
    index: u32,
) -> Option<Round> {
    match kind {
        Collective::Barrier => barrier(rank.0, ranks, index),
        Collective::Bcast { root, .. } => bcast(style, rank.0, root.0, ranks, index),
        Collective::Allreduce { .. } => allreduce(rank.0, ranks, index),
    }
}

pub(super) fn barrier(rank: u32, ranks: u32, index: u32) -> Option<Round> {
    let stride = 1 << index;
    (stride < ranks).then(|| Round {
        send_to: smallvec![Rank((rank + stride) % ranks)],
        receive_from: Some(Rank((rank + ranks - stride) % ranks)),
        reduces: false,
    })
}

pub(super) fn bcast(style: Collectives, rank: u32, root: u32, ranks: u32, index: u32) -> Option<Round> {
    let place = (rank + ranks - root) % ranks;
    let at = |place: u32| Rank((place + root) % ranks);
    // Without a tree no rank waits for any but the root, which is the least that MPI allows.
    let flat = style == Collectives::Any;
    match index {
        0 => {
            let parent = || at(if flat { 0 } else { place & (place - 1) });
            Some(Round { receive_from: (place != 0).then(parent), ..Round::default() })
        }
        1 if flat => {
            (place == 0).then(|| Round { send_to: (1..ranks).map(at).collect(), ..Round::default() })
        }
        1 => {
            let children = (0..place.trailing_zeros()).rev().map(|bit| place + (1 << bit));
            Some(Round {
                send_to: children.filter(|&child| child < ranks).map(at).collect(),
                ..Round::default()
            })
        }
        _ => None,
    }
}

pub(super) fn allreduce(rank: u32, ranks: u32, index: u32) -> Option<Round> {
    let doublings = ranks.ilog2();
    let core = 1 << doublings;
    let twin = Some(Rank(rank ^ core)).filter(|twin| twin.0 < ranks);
    let send = Round { send_to: twin.into_iter().collect(), ..Round::default() };
    let receive = |reduces| Round { receive_from: twin, reduces, ..Round::default() };
    match (rank < core, index) {
        (false, 0) => Some(send),
        (false, 1) => Some(receive(false)),
        (false, _) => None,
        (true, 0) => Some(receive(twin.is_some())),
        (true, _) if index <= doublings => {
            let partner = Rank(rank ^ (1 << (index - 1)));
            Some(Round { send_to: smallvec![partner], receive_from: Some(partner), reduces: true })
        }
        (true, _) => (index == doublings + 1).then_some(send),
    }
}

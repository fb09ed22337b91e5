//! The order in which `MPI_Startall` starts its requests, which MPI leaves open.
//!
//! The order shows only among sends to one rank, and among receives that accept one message. Where a few of them have
//! one envelope, the checker tries every order. Where there are many, or sends differ in their tags so that only a
//! wildcard at the receiver could tell, the order is a [`Freedom`].

use super::observe;
use rendez_control::{Freedom, Variant};
use rendez_model::{Comm, Pattern, Rank, Source, Tag};

/// The most requests of which every order is tried.
const PERMUTED_MAX: usize = 4;

/// What a persistent send or receive matches. `None` is a wildcard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Matching {
    is_send: bool,
    context: Comm,
    peer: Option<Rank>,
    tag: Option<Tag>,
}

impl Matching {
    pub fn of_send(context: Comm, to: Rank, tag: Tag) -> Matching {
        Matching { is_send: true, context, peer: Some(to), tag: Some(tag) }
    }

    /// `None` for a receive from `MPI_PROC_NULL`.
    pub fn of_receive(pattern: Pattern) -> Option<Matching> {
        let peer = match pattern.from {
            Source::Null => return None,
            Source::Any => None,
            Source::Rank(rank) => Some(rank),
        };
        Some(Matching { is_send: false, context: pattern.comm, peer, tag: pattern.tag })
    }

    /// Whether one message could be taken by either of two receives.
    fn overlaps(self, other: Matching) -> bool {
        (self.is_send, self.context) == (other.is_send, other.context)
            && self.peer.zip(other.peer).is_none_or(|(a, b)| a == b)
            && self.tag.zip(other.tag).is_none_or(|(a, b)| a == b)
    }
}

/// The requests whose order can be observed, by their positions in the list.
#[derive(Debug, Default, PartialEq, Eq)]
struct Rivals {
    /// Each set competes for messages, or for receives.
    sets: Vec<Vec<usize>>,
    /// Whether two sends to one rank have different tags.
    has_mixed_tags: bool,
}

impl Rivals {
    fn among(requests: &[Option<Matching>]) -> Rivals {
        let mut sorted: Vec<(Matching, usize)> =
            requests.iter().zip(0..).filter_map(|(it, at)| Some(((*it)?, at))).collect();
        sorted.sort_unstable();
        let has_mixed_tags = sorted.windows(2).any(|pair| {
            let (a, b) = (pair[0].0, pair[1].0);
            a.is_send && a.tag != b.tag && Matching { tag: b.tag, ..a } == b
        });
        let equal: Vec<_> = sorted.chunk_by(|a, b| a.0 == b.0).collect();
        // Each run of equal envelopes is labelled with its set, and a wildcard joins the sets that it overlaps.
        let mut labels: Vec<usize> = (0..equal.len()).collect();
        for (index, wildcard) in equal.iter().map(|run| run[0].0).enumerate() {
            if wildcard.peer.is_none() || wildcard.tag.is_none() {
                let mut is_joined = vec![false; equal.len()];
                equal
                    .iter()
                    .zip(&labels)
                    .for_each(|(run, &label)| is_joined[label] |= wildcard.overlaps(run[0].0));
                let joint = labels[index];
                labels.iter_mut().filter(|label| is_joined[**label]).for_each(|label| *label = joint);
            }
        }
        let mut sets = vec![Vec::new(); equal.len()];
        equal.iter().zip(labels).for_each(|(run, label)| sets[label].extend(run.iter().map(|&(_, at)| at)));
        sets.retain(|set| set.len() > 1);
        sets.iter_mut().for_each(|set| set.sort_unstable());
        Rivals { sets, has_mixed_tags }
    }
}

/// The positions of the requests, in the order in which to start them. `choose` picks one of so many alternatives.
pub(crate) fn order(requests: &[Option<Matching>], mut choose: impl FnMut(u32) -> u32) -> Vec<usize> {
    let Rivals { sets, has_mixed_tags } = Rivals::among(requests);
    let mut order: Vec<usize> = (0..requests.len()).collect();
    for set in sets.iter().filter(|set| set.len() <= PERMUTED_MAX) {
        for (done, &position) in set[..set.len() - 1].iter().enumerate() {
            order.swap(position, set[done + choose((set.len() - done) as u32) as usize]);
        }
    }
    if has_mixed_tags || sets.iter().any(|set| set.len() > PERMUTED_MAX) {
        match observe(Freedom::StartOrder) {
            Variant::Usual => {}
            Variant::First => order.reverse(),
            Variant::Second => order.rotate_left(requests.len() / 2),
        }
    }
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    fn send(to: u32, tag: u32) -> Option<Matching> {
        Some(Matching::of_send(Comm(0), Rank(to), Tag(tag)))
    }

    fn receive(from: Option<u32>, tag: Option<u32>) -> Option<Matching> {
        Some(Matching { is_send: false, context: Comm(0), peer: from.map(Rank), tag: tag.map(Tag) })
    }

    #[test]
    fn only_requests_that_compete_are_rivals() {
        let halo = [send(1, 0), send(2, 0), receive(Some(1), Some(0)), receive(Some(1), Some(1)), None];
        assert_eq!(Rivals::among(&halo), Rivals::default());
        assert_eq!(Rivals::among(&[send(1, 0), send(1, 1)]), Rivals { sets: vec![], has_mixed_tags: true });
        let wild = [receive(Some(1), Some(0)), receive(Some(2), Some(1)), receive(None, Some(0)), send(1, 0)];
        assert_eq!(Rivals::among(&wild).sets, [[0, 2]]);
        assert_eq!(Rivals::among(&[&wild[..], &[receive(Some(2), None)]].concat()).sets, [[0, 1, 2, 4]]);
    }

    #[test]
    fn the_choices_reach_every_order_of_a_few_rivals() {
        let requests = [send(1, 0), send(2, 0), send(1, 0), send(1, 0)];
        let with = |mut answers: u32| {
            order(&requests, |count| {
                let answer = answers % count;
                answers /= count;
                answer
            })
        };
        let orders: std::collections::BTreeSet<_> = (0..6).map(with).collect();
        assert_eq!(with(0), [0, 1, 2, 3]);
        assert!(orders.len() == 6 && orders.iter().all(|order| order[1] == 1));
    }
}

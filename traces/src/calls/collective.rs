//! A real program's collectives, as rounds of sends and receives between places in the communicator.

use crate::Shape;

/// What a rank starts together, and then waits for.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Round {
    pub from: Vec<u32>,
    pub to: Vec<u32>,
}

/// The rounds of the member at `place` among `count`: binomial trees, dissemination for the barrier and a
/// chain for scans. A call that does not block gets one round, as nobody is there to start a second.
pub(super) fn rounds(shape: Shape, place: u32, root: u32, count: u32, blocking: bool) -> Vec<Round> {
    let sends = |to: Vec<u32>| Round { to, ..Round::default() };
    let receives = |from: Vec<u32>| Round { from, ..Round::default() };
    let others = || (1..count).map(|step| (place + step) % count).collect::<Vec<_>>();
    let (height, at) = ((place + count - root) % count, |height: u32| (height + root) % count);
    let parent = || Vec::from_iter((height != 0).then(|| at(height & (height - 1))));
    let children = || {
        let heights = (0..height.trailing_zeros().min(31)).rev().map(|bit| height + (1 << bit));
        heights.filter(|&child| child < count).map(at).collect()
    };
    match shape {
        Shape::Barrier if blocking => (0..count.next_power_of_two().ilog2())
            .map(|bit| Round {
                from: vec![(place + count - (1 << bit)) % count],
                to: vec![(place + (1 << bit)) % count],
            })
            .collect(),
        Shape::Bcast if blocking => vec![receives(parent()), sends(children())],
        Shape::Reduce if blocking => vec![receives(children()), sends(parent())],
        Shape::Allreduce if blocking => {
            vec![receives(children()), Round { from: parent(), to: parent() }, sends(children())]
        }
        Shape::Scan if blocking => {
            vec![receives(Vec::from_iter(place.checked_sub(1))), sends((place + 1..count).take(1).collect())]
        }
        Shape::Scan => vec![Round { from: (0..place).collect(), to: (place + 1..count).collect() }],
        Shape::Bcast | Shape::Scatter => {
            vec![if place == root { sends(others()) } else { receives(vec![root]) }]
        }
        Shape::Reduce | Shape::Gather => {
            vec![if place == root { receives(others()) } else { sends(vec![root]) }]
        }
        Shape::Barrier | Shape::Allreduce | Shape::Allgather | Shape::Alltoall => {
            vec![Round { from: others(), to: others() }]
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Shape::*;

    /// Plays the rounds, and gives for each member the set of members whose entry it has heard of.
    fn heard(shape: Shape, root: u32, count: u32, blocking: bool) -> Vec<u32> {
        let mut left: Vec<_> = (0..count).map(|place| rounds(shape, place, root, count, blocking)).collect();
        let (mut heard, mut mail) = (Vec::from_iter((0..count).map(|place| 1 << place)), Vec::new());
        for place in (0..count).cycle().take(1000) {
            let Some(round) = left[place as usize].first_mut() else { continue };
            mail.extend(round.to.drain(..).map(|to| (place, to, heard[place as usize])));
            round.from.retain(|&from| {
                let letter = mail.iter().position(|letter| (letter.0, letter.1) == (from, place));
                letter.map(|letter| heard[place as usize] |= mail.remove(letter).2).is_none()
            });
            if round.from.is_empty() {
                left[place as usize].remove(0);
            }
        }
        assert!(
            mail.is_empty() && left.iter().all(Vec::is_empty),
            "{shape:?} of {count} does not end cleanly"
        );
        heard
    }

    #[test]
    fn every_algorithm_ends_and_carries_data_where_it_must_go() {
        for (count, blocking) in (1..=9).flat_map(|count| [(count, true), (count, false)]) {
            let (root, all) = (count / 2, (1 << count) - 1);
            for shape in [Barrier, Bcast, Reduce, Allreduce, Gather, Scatter, Allgather, Alltoall, Scan] {
                for (place, heard) in (0..).zip(heard(shape, root, count, blocking)) {
                    let needed = match shape {
                        Bcast | Scatter => 1 << root,
                        Reduce | Gather if place != root => 0,
                        Scan => (1 << place) - 1,
                        _ => all,
                    };
                    assert_eq!(heard & needed, needed, "{shape:?} at {place} of {count}");
                }
            }
        }
    }
}

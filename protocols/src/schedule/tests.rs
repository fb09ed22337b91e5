//! Plays every schedule on symbols, with no buffering, and compares the outputs with MPI's definitions.

use super::*;
use CollectiveKind::*;
use rendez_model::{Blocks, Comm, Edge, Group, Neighbours, Reduction};

/// An item of data: the members, blocks and positions that went into it, in the order of the operands.
type Symbol = Vec<(u32, u32, usize)>;

const ITEM_LEN: u64 = 4096;

/// One member, whose memory is a list of items.
struct Member<'a> {
    schedule: Schedule<'a>,
    unrolled: Box<Unrolled>,
    next_round: Option<u32>,
    /// The current round's sends and receives that have not been paired.
    open: Vec<Step>,
    /// The reduction that has been announced, and whether it has been done on its message's arrival.
    announced: Option<(Slice, Slice, bool)>,
    buffer: Vec<Symbol>,
    scratch: Vec<Symbol>,
}

impl<'a> Member<'a> {
    fn new(collective: &'a Collective, place: u32, rule: Collectives) -> Self {
        let schedule = Schedule { collective, algorithm: Algorithm::choose(collective, rule), place };
        let items = |len| vec![Symbol::new(); (len / ITEM_LEN) as usize];
        let (buffer, scratch) = (items(collective.buffer_len()), items(schedule.scratch_len()));
        let unrolled = Unrolled::of(&schedule).expect("the tests have few members");
        let mut member = Member {
            schedule,
            unrolled,
            next_round: Some(0),
            open: Vec::new(),
            announced: None,
            buffer,
            scratch,
        };
        for block in collective.read(place) {
            let symbols = member.at(schedule.input(block)).iter_mut().enumerate();
            symbols.for_each(|(at, symbol)| *symbol = vec![(place, block, at)]);
        }
        member
    }

    fn at(&mut self, slice: Slice) -> &mut [Symbol] {
        let memory = if slice.in_scratch { &mut self.scratch } else { &mut self.buffer };
        &mut memory[(slice.offset / ITEM_LEN) as usize..][..(slice.len / ITEM_LEN) as usize]
    }

    fn reduce(&mut self, first: Slice, second: Slice) {
        for (first, second) in self.at(first).to_vec().into_iter().zip(self.at(second)) {
            second.splice(..0, first);
        }
    }

    /// Takes in a message, and reduces it at once if it may.
    fn deliver(&mut self, into: Slice, data: &[Symbol]) {
        self.at(into).clone_from_slice(data);
        if let Some((first, second, false)) = self.announced
            && [first, second].contains(&into)
        {
            self.reduce(first, second);
            self.announced = Some((first, second, true));
        }
    }

    /// Starts rounds until one has to be waited for.
    fn advance(&mut self) {
        while let Some(index) = self.next_round.filter(|_| self.open.is_empty()) {
            let mut round = Round::default();
            self.next_round = self.schedule.round(index, &mut round).then_some(index + 1);
            assert_eq!(self.unrolled.round(index), (&round.0[..], self.next_round.is_some()));
            for step in round.0 {
                match step {
                    Step::Copy { from, into } => {
                        let from = self.at(from).to_vec();
                        self.at(into).clone_from_slice(&from);
                    }
                    Step::Reduce { first, second } => match self.announced.take() {
                        Some(announced) => assert_eq!(announced, (first, second, true)),
                        None => self.reduce(first, second),
                    },
                    Step::WillReduce { first, second } => self.announced = Some((first, second, false)),
                    step => self.open.push(step),
                }
            }
        }
    }
}

/// Runs the members, whose calls these are, to their ends.
fn play(calls: &[Collective], rule: Collectives) -> Vec<Member<'_>> {
    let mut members: Vec<_> = (0..).zip(calls).map(|(place, call)| Member::new(call, place, rule)).collect();
    loop {
        members.iter_mut().for_each(Member::advance);
        let pair = |(sender, member): (usize, &Member)| {
            member.open.iter().enumerate().find_map(|(send, step)| {
                let &Step::Send { to, .. } = step else { return None };
                let takes =
                    |step: &Step| matches!(*step, Step::Receive { from, .. } if from as usize == sender);
                Some((sender, send, to as usize, members[to as usize].open.iter().position(takes)?))
            })
        };
        let Some((sender, send, receiver, receive)) = members.iter().enumerate().find_map(pair) else {
            break;
        };
        let ends = (members[sender].open.remove(send), members[receiver].open.remove(receive));
        let (Step::Send { from, .. }, Step::Receive { into, .. }) = ends else {
            unreachable!("they were paired")
        };
        let data = members[sender].at(from).to_vec();
        members[receiver].deliver(into, &data);
    }
    assert!(members.iter().all(|member| member.open.is_empty()), "{:?} hangs", calls[0]);
    assert!(members.iter().all(|member| member.announced.is_none()), "{:?} leaves out a reduction", calls[0]);
    members
}

/// Plays the calls, and compares each output with the model's definition.
fn check(calls: &[Collective], rule: Collectives) {
    for (place, mut member) in (0..).zip(play(calls, rule)) {
        let collective = member.schedule.collective;
        let skipped = (collective.share.unwrap_or(0) / ITEM_LEN) as usize;
        for block in collective.written(place) {
            let source_of = |edge: Edge| {
                let nth = collective.taken_from(place, edge.peer).position(|taken| taken == block).unwrap();
                (edge.peer, calls[edge.peer as usize].given_to(edge.peer, place).nth(nth).unwrap())
            };
            let sources: Vec<_> =
                collective.taken(place).filter(|edge| edge.block == block).map(source_of).collect();
            for (at, symbol) in member.at(member.schedule.output(block)).iter_mut().enumerate() {
                if collective.op.is_some_and(Reduction::commutes) {
                    symbol.sort();
                }
                let expected: Symbol =
                    sources.iter().map(|&(source, block)| (source, block, skipped + at)).collect();
                assert_eq!(*symbol, expected, "{rule:?} {collective:?} at {place}");
            }
        }
    }
}

/// A collective of the first `count` ranks, each of whose blocks has `len` bytes.
fn collective(kind: CollectiveKind, count: u32, root: u32, len: u64) -> Collective {
    let (root, op) = (kind.has_root().then_some(root), kind.reduces().then_some(Reduction::Sum));
    let collective = Collective { root, op, ..Collective::new(kind, Comm(0), Group::world(count)) };
    Collective { item_len: ITEM_LEN.min(len), in_place: false, ..collective.with_equal_blocks(len) }
}

#[test]
fn every_schedule_ends_without_buffering_and_gives_what_mpi_defines() {
    let kinds = [
        Barrier,
        Bcast,
        Gather,
        Scatter,
        Allgather,
        Alltoall,
        Reduce,
        Allreduce,
        ReduceScatter,
        Scan,
        Exscan,
    ];
    for (kind, count) in kinds.into_iter().flat_map(|kind| (1..=10).map(move |count| (kind, count))) {
        let variants = if kind.reduces() { 0..4 } else { 0..1 };
        for (items, variant) in variants.flat_map(|variant| [(1, variant), (13, variant)]) {
            let (op, in_place) = (Reduction::Other { commutes: variant & 1 == 1 }, variant & 2 == 2);
            let plain = collective(kind, count, count * 2 / 3, items * ITEM_LEN);
            let calls = vec![Collective { op: plain.op.and(Some(op)), in_place, ..plain }; count as usize];
            check(&calls, Collectives::Any);
            check(&calls, Collectives::Tree);
        }
    }
}

#[test]
fn all_members_of_an_allreduce_combine_the_operands_in_one_order() {
    for (count, items) in (1..=10).flat_map(|count| [(count, 1), (count, 13)]) {
        let calls = vec![collective(Allreduce, count, 0, items * ITEM_LEN); count as usize];
        let results = play(&calls, Collectives::Tree)
            .into_iter()
            .map(|mut member| member.at(member.schedule.output(0)).to_vec());
        let results: Vec<_> = results.collect();
        assert!(
            results.iter().all(|result| *result == results[0]),
            "{count} members would round differently"
        );
    }
}

#[test]
fn between_two_groups_data_only_crosses_over() {
    for kind in [Barrier, Bcast, Scatter, Gather, Reduce, Allgather, Alltoall, Allreduce, ReduceScatter] {
        let call = |place: u32| {
            // The groups are places 0 to 1 and 2 to 4, and the root is at place 0.
            let (peers, own_place, own_count) =
                if place < 2 { (2..5, place, 2) } else { (0..2, place - 2, 3) };
            let plain = collective(kind, 5, 0, ITEM_LEN);
            let call = Collective { peers, root: plain.root.filter(|_| place != 1), ..plain }
                .with_equal_blocks(ITEM_LEN);
            let share_len = 6 / own_count * ITEM_LEN;
            let (inputs, outputs) = (Blocks::equal(1, 6 * ITEM_LEN), Blocks::equal(1, share_len));
            match kind {
                ReduceScatter => {
                    Collective { inputs, outputs, share: Some(u64::from(own_place) * share_len), ..call }
                }
                _ => Collective { in_place: false, ..call },
            }
        };
        check(&[0, 1, 2, 3, 4].map(call), Collectives::Tree);
    }
}

#[test]
fn blocks_between_the_same_two_neighbours_match_in_order() {
    for count in 1..=3 {
        let call = |place: u32| {
            let [left, right] = [count - 1, 1].map(|steps| (place + steps) % count);
            let edges = |first, second| vec![Edge { peer: first, block: 0 }, Edge { peer: second, block: 1 }];
            let neighbours =
                Some(Box::new(Neighbours { destinations: edges(right, left), sources: edges(left, right) }));
            let blocks = Blocks::equal(2, ITEM_LEN);
            let plain = Collective::new(CollectiveKind::Neighbours, Comm(0), Group::world(count));
            Collective { neighbours, inputs: blocks.clone(), outputs: blocks, ..plain }
        };
        check(&(0..count).map(call).collect::<Vec<_>>(), Collectives::Tree);
    }
}

/// A member's rounds, with `>` for a send and `<` for a receive.
fn describe(kind: CollectiveKind, place: u32, count: u32, len: u64) -> String {
    let collective = &Collective { item_len: 1, ..collective(kind, count, 0, len) };
    let schedule =
        Schedule { collective, algorithm: Algorithm::choose(collective, Collectives::Tree), place };
    let word = |step: &Step| match *step {
        Step::Send { to, .. } => format!(">{to}"),
        Step::Receive { from, .. } => format!("<{from}"),
        Step::Copy { .. } | Step::Reduce { .. } | Step::WillReduce { .. } => String::new(),
    };
    let mut rounds = Vec::new();
    for index in 0.. {
        let mut round = Round::default();
        let goes_on = schedule.round(index, &mut round);
        rounds.extend(Some(round.0.iter().map(word).collect::<String>()).filter(|words| !words.is_empty()));
        if !goes_on {
            break;
        }
    }
    format!("{kind:?} of {len} B at {place} of {count}: {}", rounds.join(" "))
}

#[test]
fn the_algorithm_suits_the_members_and_the_size() {
    let calls = [
        (Bcast, 0, 8, 8),
        (Reduce, 0, 2, 8),
        (Reduce, 0, 3, 8),
        (Reduce, 0, 8, 8),
        (Allreduce, 1, 4, 8),
        (Allreduce, 1, 4, 4 * RING_SHARE_MIN - 1),
        (Allreduce, 1, 4, 4 * RING_SHARE_MIN),
        (Allgather, 1, 3, 8),
        (Allgather, 1, 8, 8),
        (Allgather, 1, 9, 8),
        (Alltoall, 1, 4, 8),
        (Gather, 0, 4, 8),
    ];
    insta::assert_snapshot!(
        calls.map(|(kind, place, count, len)| describe(kind, place, count, len)).join("\n")
    );
}

#[test]
fn a_reduction_between_two_needs_no_working_space() {
    let collective = &collective(Reduce, 2, 0, 8);
    assert_eq!(
        Schedule { collective, algorithm: Algorithm::choose(collective, Collectives::Tree), place: 0 }
            .scratch_len(),
        0
    );
}

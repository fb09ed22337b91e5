//! Plays every schedule on symbols, with no buffering, and compares the outputs with MPI's definitions.

use super::*;
use Kind::*;

/// A unit of data: the members, blocks and positions that went into it, in the order of the operands.
type Symbol = Vec<(u32, u32, usize)>;

const UNIT: u64 = 4096;

struct Member {
    steps: std::vec::IntoIter<Step>,
    open: Vec<Step>,
    inputs: Vec<Vec<Symbol>>,
    outputs: Vec<Vec<Symbol>>,
    scratch: Vec<Symbol>,
    in_place: bool,
}

impl Member {
    fn at(&mut self, part: Part) -> &mut [Symbol] {
        let block = match part.block {
            Block::Output(index) if !self.in_place => &mut self.outputs[index as usize],
            Block::Input(index) | Block::Output(index) => &mut self.inputs[index as usize],
            Block::Scratch => &mut self.scratch,
        };
        &mut block[(part.offset / UNIT) as usize..][..(part.len / UNIT) as usize]
    }

    fn advance(&mut self) {
        let waits = |member: &Member| member.open.last() == Some(&Step::Wait) && member.open.len() > 1;
        while let Some(step) = if waits(self) { None } else { self.steps.next() } {
            self.open.retain(|&step| step != Step::Wait);
            match step {
                Step::Copy(from, into) => {
                    let from = self.at(from).to_vec();
                    self.at(into).clone_from_slice(&from);
                }
                Step::Reduce(from, into) => {
                    for (first, second) in self.at(from).to_vec().into_iter().zip(self.at(into)) {
                        second.splice(..0, first);
                    }
                }
                step => self.open.push(step),
            }
        }
    }
}

fn play(shape: &Shape<'_>, style: Style) -> Vec<Member> {
    let units = (shape.inputs[0] / UNIT) as usize;
    let member = |place| {
        let mut schedule = Schedule::default();
        schedule.plan(&Shape { place, ..shape.clone() }, style);
        let input = |block| (0..units).map(|at| vec![(place, block, at)]).collect();
        Member {
            steps: schedule.steps.into_iter(),
            open: Vec::new(),
            inputs: (0..shape.count).map(input).collect(),
            outputs: vec![vec![Symbol::new(); units]; shape.count as usize],
            scratch: vec![Symbol::new(); (schedule.scratch / UNIT) as usize],
            in_place: shape.in_place,
        }
    };
    let mut members: Vec<_> = (0..shape.count).map(member).collect();
    loop {
        members.iter_mut().for_each(Member::advance);
        let pair = |(from, sender): (usize, &Member)| {
            sender.open.iter().enumerate().find_map(|(at, step)| {
                let &Step::Send(to, _) = step else { return None };
                let takes = |step: &Step| matches!(*step, Step::Recv(peer, _) if peer as usize == from);
                Some((from, at, to as usize, members[to as usize].open.iter().position(takes)?))
            })
        };
        let Some((from, send, to, receive)) = members.iter().enumerate().find_map(pair) else { break };
        let ends = (members[from].open.remove(send), members[to].open.remove(receive));
        let (Step::Send(_, source), Step::Recv(_, target)) = ends else { unreachable!("they were paired") };
        let data = members[from].at(source).to_vec();
        members[to].at(target).clone_from_slice(&data);
    }
    let ended =
        |member: &Member| member.steps.len() == 0 && member.open.iter().all(|&step| step == Step::Wait);
    assert!(members.iter().all(ended), "{shape:?} hangs");
    members
}

/// The members and the block of theirs that make up an output, if it is defined.
fn sources(kind: Kind, place: u32, root: u32, count: u32, output: u32) -> Option<(Range<u32>, u32)> {
    Some(match (kind, output) {
        (Bcast, 0) if place != root => (root..root + 1, 0),
        (Scatter, 0) => (root..root + 1, place),
        (Reduce | Gather, _) if place != root => return None,
        (Reduce | Allreduce, 0) => (0..count, 0),
        (Gather | Allgather, _) => (output..output + 1, 0),
        (Alltoall, _) => (output..output + 1, place),
        (ReduceScatter, 0) => (0..count, place),
        (Scan, 0) => (0..place + 1, 0),
        (Exscan, 0) if place > 0 => (0..place, 0),
        _ => return None,
    })
}

fn check(shape: &Shape<'_>, style: Style) {
    let root = shape.root.expect("the tests name a root");
    let members = play(shape, style);
    if shape.kind == Allreduce && !shape.in_place {
        let agree = members.iter().all(|member| member.outputs == members[0].outputs);
        assert!(
            agree,
            "{style:?} {shape:?}: all members must round alike, and so have one order of operands"
        );
    }
    for (place, mut member) in (0..).zip(members) {
        for output in 0..shape.count {
            let Some((from, block)) = sources(shape.kind, place, root, shape.count, output) else { continue };
            for (at, symbol) in member.at(shape.output(output)).iter_mut().enumerate() {
                if shape.commutes {
                    symbol.sort();
                }
                let expected: Symbol = from.clone().map(|source| (source, block, at)).collect();
                assert_eq!(*symbol, expected, "{style:?} {shape:?} at {place}");
            }
        }
    }
}

#[test]
fn every_schedule_ends_without_buffering_and_gives_what_mpi_defines() {
    let reductions = [Reduce, Allreduce, ReduceScatter, Scan, Exscan];
    let kinds = [Barrier, Bcast, Gather, Scatter, Allgather, Alltoall].into_iter().chain(reductions);
    for (kind, count) in kinds.flat_map(|kind| (1..=10).map(move |count| (kind, count))) {
        let variants = if reductions.contains(&kind) { 0..4 } else { 0..1 };
        for (units, variant) in variants.flat_map(|variant| [(1, variant), (13, variant)]) {
            let blocks = &vec![units * UNIT; count as usize];
            let (commutes, in_place, root) = (variant & 1 == 1, variant & 2 == 2, Some(count * 2 / 3));
            let (inputs, outputs, peers) = (blocks, blocks, 0..count);
            let shape = Shape {
                kind,
                place: 0,
                count,
                peers,
                root,
                inputs,
                outputs,
                unit: UNIT,
                commutes,
                in_place,
                share: None,
            };
            check(&shape, Style::Flat);
            check(&shape, Style::Tree);
        }
    }
}

#[test]
fn a_flat_collective_has_one_round_and_a_tree_few() {
    let count = |kind, style| rounds(kind, 5, 0, 64, 8, style).len();
    assert_eq!([Barrier, Bcast, Allreduce, Scan].map(|kind| count(kind, Style::Flat)), [1; 4]);
    assert_eq!([Barrier, Bcast, Allreduce, Scan].map(|kind| count(kind, Style::Tree)), [6, 1, 6, 6]);
}

/// A member's rounds, with `>` for a send and `<` for a receive.
fn told(kind: Kind, place: u32, count: u32, bytes: u64) -> String {
    let word = |message: &Message| format!("{}{}", if message.sends { '>' } else { '<' }, message.peer);
    let round = |round: &Vec<Message>| round.iter().map(word).collect::<String>();
    let rounds = rounds(kind, place, 0, count, bytes, Style::Tree);
    format!(
        "{kind:?} of {bytes} B at {place} of {count}: {}",
        rounds.iter().map(round).collect::<Vec<_>>().join(" ")
    )
}

#[test]
fn the_algorithm_suits_the_members_and_the_size() {
    let calls = [
        (Bcast, 0, 8, 8),
        (Reduce, 0, 2, 8),
        (Reduce, 0, 3, 8),
        (Reduce, 0, 8, 8),
        (Allreduce, 1, 4, 8),
        (Allreduce, 1, 4, 4 * tree::RING_SHARE_MIN - 1),
        (Allreduce, 1, 4, 4 * tree::RING_SHARE_MIN),
        (Allgather, 1, 3, 8),
        (Allgather, 1, 8, 8),
        (Allgather, 1, 9, 8),
        (Alltoall, 1, 4, 8),
        (Gather, 0, 4, 8),
    ];
    insta::assert_snapshot!(
        calls.map(|(kind, place, count, bytes)| told(kind, place, count, bytes)).join("\n")
    );
}

#[test]
fn a_new_plan_replaces_the_old() {
    let (mut schedule, mut fresh) = (Schedule::default(), Schedule::default());
    let one = |peer| std::iter::once((peer, Part::NOTHING));
    schedule.plan_exchange(0, one(3), one(4));
    schedule.plan_exchange(0, one(1), one(2));
    fresh.plan_exchange(0, one(1), one(2));
    assert!(schedule.steps.contains(&Step::Send(1, Part::NOTHING)));
    assert_eq!(schedule.steps, fresh.steps);
}

/// The steps of a member in a job of two groups, places 0 to 1 and 2 to 4, where every block has 8 bytes.
fn between_groups(kind: Kind, place: u32, root: Option<u32>, share: Option<u64>) -> String {
    let (peers, outputs) = (if place < 2 { 2..5 } else { 0..2 }, &[8; 3]);
    let inputs = if share.is_some() { &[24][..] } else { outputs };
    let (count, unit, commutes, in_place) = (5, 8, true, false);
    let mut schedule = Schedule::default();
    schedule.plan(
        &Shape { kind, place, count, peers, root, inputs, outputs, unit, commutes, in_place, share },
        Style::Tree,
    );
    let part = |Part { block, offset, len }| format!("{block:?}[{offset}..{}]", offset + len);
    let word = |step: &Step| match *step {
        Step::Send(to, from) => format!("{} to {to}", part(from)),
        Step::Recv(from, into) => format!("{} from {from}", part(into)),
        Step::Wait => "wait".into(),
        Step::Copy(from, into) => format!("copy {} to {}", part(from), part(into)),
        Step::Reduce(from, into) => format!("reduce {} into {}", part(from), part(into)),
    };
    format!("{kind:?} at {place}: {}", schedule.steps.iter().map(word).collect::<Vec<_>>().join(", "))
}

#[test]
fn between_two_groups_data_only_crosses_over() {
    let calls = [
        (Barrier, 0, None, None),
        (Bcast, 0, Some(0), None),
        (Bcast, 1, None, None),
        (Bcast, 3, Some(0), None),
        (Scatter, 0, Some(0), None),
        (Gather, 0, Some(0), None),
        (Reduce, 0, Some(0), None),
        (Reduce, 3, Some(0), None),
        (Alltoall, 1, None, None),
        (Allreduce, 3, None, None),
        (ReduceScatter, 3, None, Some(8)),
    ];
    insta::assert_snapshot!(
        calls.map(|(kind, place, root, share)| between_groups(kind, place, root, share)).join("\n")
    );
}

#[test]
fn a_reduction_between_two_needs_no_working_space() {
    let (inputs, outputs, root, peers) = (&[8][..], &[8][..], Some(0), 0..2);
    let (kind, place, count, unit, commutes, in_place, share) = (Reduce, 0, 2, 8, true, false, None);
    let mut schedule = Schedule::default();
    schedule.plan(
        &Shape { kind, place, count, peers, root, inputs, outputs, unit, commutes, in_place, share },
        Style::Tree,
    );
    assert_eq!((schedule.scratch, schedule.steps.len()), (0, 3));
}

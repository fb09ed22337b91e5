use super::*;
use crate::{Blocks, CollectiveKind, CollectiveNames, CommonArgument, Execution, Signature};

/// An allreduce of four bytes among three ranks.
fn allreduce(basic: &'static str, op: &str, arguments: Vec<CommonArgument>) -> Collective {
    let mut blocks = Blocks::default();
    blocks.push(1, 4, Signature::basic(basic, if basic == "MPI_BYTE" { 4 } else { 1 }));
    let names = CollectiveNames { function: "MPI_Allreduce".into(), op: Some(op.into()), arguments };
    let empty = Collective::new(CollectiveKind::Allreduce, Comm(0), Group::world(3));
    Collective { inputs: blocks.clone(), outputs: blocks, names: Some(names.into()), ..empty }
}

fn enter(agreement: &mut Agreement, rank: u32, collective: Collective) -> Result<(), Violation> {
    let (request, execution, collective) = (Request(0), Execution::OneStep, collective.into());
    let call = CollectiveCall { request, blocking: true, value: 0, execution, collective };
    agreement.record(Rank(rank), Attendance::Enter { call, site: Unstored(None) })
}

/// An argument that the ranks in it must give alike.
fn group(ranks: &[u32]) -> Vec<CommonArgument> {
    let digest = ranks.iter().fold(0, |digest, &rank| 4 * digest + u64::from(rank) + 1);
    let among = Some(ranks.iter().copied().map(Rank).collect());
    vec![CommonArgument {
        name: "the group".into(),
        shown: format!("{ranks:?}"),
        digest,
        among,
        is_warning: false,
    }]
}

#[test]
fn a_lenient_agreement_passes_what_the_default_one_fails_at_or_drops() {
    for (basic, op, is_warning) in
        [("MPI_FLOAT", "MPI_SUM", false), ("MPI_INT", "MPI_MAX", false), ("MPI_BYTE", "MPI_SUM", true)]
    {
        let (mut strict, mut lenient) = (Agreement::default(), Agreement::lenient());
        let verdicts = [&mut strict, &mut lenient].map(|agreement| {
            enter(agreement, 0, allreduce("MPI_INT", "MPI_SUM", Vec::new())).unwrap();
            enter(agreement, 1, allreduce(basic, op, Vec::new())).is_ok()
        });
        assert_eq!(verdicts, [is_warning, true]);
        assert!(strict.take_passable().is_empty());
        assert!(matches!(lenient.take_passable()[..], [(_, found)] if found == is_warning));
        let shorter = allreduce(basic, op, Vec::new()).with_equal_blocks(2);
        assert!(enter(&mut lenient, 2, shorter).is_err());
    }
}

#[test]
fn groups_must_be_equal_or_apart_in_whatever_order_their_ranks_enter() {
    let cases: [([&[u32]; 3], bool); 6] = [
        ([&[0, 1], &[0, 1], &[2]], true),
        ([&[0, 1], &[0, 1], &[0, 1]], true),
        ([&[], &[2], &[2]], true),
        ([&[0, 1], &[1, 0], &[]], false),
        ([&[0, 1], &[], &[0, 1]], false),
        ([&[0], &[1], &[1, 2]], false),
    ];
    for (groups, agree) in cases {
        for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
            let mut agreement = Agreement::default();
            let call = |rank: u32| allreduce("MPI_INT", "MPI_SUM", group(groups[rank as usize]));
            let verdict = order.into_iter().try_for_each(|rank| enter(&mut agreement, rank, call(rank)));
            assert_eq!(verdict.is_ok(), agree, "{groups:?} in the order {order:?}");
        }
    }
}

//! Collectives and communicators, with the other ranks played by hand.

use super::*;
use std::sync::Arc;

fn collective(call: Call<'_>) -> CollectiveCall {
    let Call::Collective(call) = call else { panic!("{call:?} is not a collective") };
    call.into_owned()
}

fn completed(request: u32) -> Reply<'static> {
    done(&[(0, request, 0)])
}

/// A communicator and its members.
type Definition = (u32, Vec<u32>);

/// Runs the ranks of a job in step while all make collectives over all ranks, and gives the communicators that each
/// defines.
fn defined(program: &str) -> Result<Vec<Vec<Definition>>, Stop> {
    let scenario = job(program).unwrap();
    let mut vms: Vec<Vm> = (0..4).map(|rank| scenario.program(Rank(rank))).collect();
    let mut defined = vec![Vec::new(); 4];
    loop {
        let mut values = Vec::new();
        for (vm, defined) in vms.iter_mut().zip(&mut defined) {
            loop {
                match vm.resume(&completed(0))?.0 {
                    Call::Communicator { comm, members } => {
                        defined.push((comm.0, members.unwrap().iter().map(|rank| rank.0).collect()))
                    }
                    Call::Collective(call) => break values.push(call.value),
                    _ => break,
                }
            }
        }
        if values.is_empty() {
            return Ok(defined);
        }
        vms.iter_mut().for_each(|vm| vm.set_results(Request(0), &values));
    }
}

#[test]
fn each_collective_has_its_arguments_in_order() {
    use CollectiveKind::*;
    let (max, ordered) = (Some(Reduction::Max), Some(Reduction::Other { commutes: false }));
    let cases = [
        ("reduce(2, 9, max, 16, 5)", Reduce, Some(2), max),
        ("gather(2, 9, 16, 5)", Gather, Some(2), None),
        ("scatter(2, 9, 16, 5)", Scatter, Some(2), None),
        ("allgather(9, 16, 5)", Allgather, None, None),
        ("alltoall(9, 16, 5)", Alltoall, None, None),
        ("scan(9, ordered, 16, 5)", Scan, None, ordered),
        ("exscan(9, max, 16, 5)", Exscan, None, max),
        ("reduce_scatter(9, max, 16, 5)", ReduceScatter, None, max),
    ];
    for (text, kind, root, op) in cases {
        let expected =
            Collective { root, op, ..Collective::new(kind, Comm(5), Group::world(4)) }.with_equal_blocks(16);
        for (prefix, blocking) in [("", true), ("i", false)] {
            let call = collective(Driver::new(&format!("{prefix}{text}")).skip(1));
            assert_eq!((&*call.collective, call.value, call.blocking), (&expected, 9, blocking), "{text}");
        }
    }
    assert_eq!(Driver::new("detach()").skip(1), Call::Block(Operation::Detach(Request(0))));
}

#[test]
fn gathered_values_belong_to_the_request_that_gathered_them() {
    let program = "
        a = iallgather(); b = irecv(0)
        m = wait(a); assert m.values[0] == 5 && m.values[3] == 8 && m.values[4] == 0 && m.value == 0
        a = irecv(0); m = wait(a); assert m.values[0] == 0 && m.value == 30";
    let mut vm = job(program).unwrap().program(Rank(1));
    (0..3).for_each(|_| _ = vm.resume(&Reply::None).unwrap());
    vm.set_results(Request(0), &[5, 6, 7, 8]);
    vm.resume(&completed(0)).unwrap();
    vm.resume(&Reply::None).unwrap();
    assert_eq!(vm.resume(&completed(0)).unwrap().0, Call::Finish);
}

#[test]
fn a_split_orders_by_key_then_by_rank_and_never_repeats_a_number() {
    let program = "
        c = split(color=rank % 2, key=-rank); assert c.size == 2 && c.rank == (rank < 2)
        d = split(color=rank == 3 ? undefined : 7, key=rank == 0); assert (d == null) == (rank == 3)
        split()";
    let (even, odd) = ((1_000_002, vec![2, 0]), (1_000_003, vec![3, 1]));
    let (three, all) = ((1_000_005, vec![1, 2, 0]), (1_000_008, vec![0, 1, 2, 3]));
    let of_even = vec![even, three.clone(), all.clone()];
    let expected = [of_even.clone(), vec![odd.clone(), three, all.clone()], of_even, vec![odd, all]];
    assert_eq!(defined(program).unwrap(), expected);
}

#[test]
fn ranks_and_the_number_of_communicators_are_kept_in_range() {
    let stop = |program| defined(program).unwrap_err().reason.to_string();
    assert_eq!(
        stop("c = split(rank % 2); send(2, comm=c)"),
        "`to` is 2, but the communicator's ranks are 0 to 1"
    );
    assert_eq!(defined("repeat 1000 { split() }").unwrap()[0].len(), 1000);
    assert_eq!(
        stop("repeat 1001 { split() }"),
        "this split takes the rank past its limit of 1,000 communicators"
    );
}

#[test]
fn a_scenario_without_a_split_keeps_every_number_and_every_name() {
    let mut rank = Driver::new(
        "split = 1073741823; gather = 2; values = 3; scan = 1; bcast(gather, values, comm=split)",
    );
    let call = collective(rank.skip(1));
    assert_eq!((call.collective.comm, call.collective.root, call.value), (Comm::MAX, Some(2), 3));
}

#[test]
fn a_repeated_call_shares_its_arguments_and_is_not_stored() {
    let scenario = job("loop { barrier(); allreduce(rank); bcast(root=2) }").unwrap();
    let mut vm = scenario.program(Rank(1));
    let mut step = || (collective(vm.resume(&completed(0)).unwrap().0).collective, encoded(&vm));
    let turns: [[_; 3]; 2] = std::array::from_fn(|_| std::array::from_fn(|_| step()));
    for ((first, first_state), (second, second_state)) in turns[0].iter().zip(&turns[1]) {
        assert!(Arc::ptr_eq(first, second));
        assert_eq!(first_state, second_state);
    }
}

#[test]
fn a_call_that_goes_by_the_order_of_ranks_makes_none_alike() {
    for program in ["allreduce(1)", "reduce(root=0, op=max)"] {
        assert!(!job(program).unwrap().alike().is_empty(), "{program}");
    }
    for program in ["allreduce(op=ordered)", "gather()", "iscatter()", "alltoall()", "scan()", "split()"] {
        assert!(job(program).unwrap().alike().is_empty(), "{program}");
    }
}

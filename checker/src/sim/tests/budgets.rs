//! Runs that the budget must cut short.

use super::*;
use std::time::Duration;

#[test]
fn one_step_that_sends_without_end_is_cut_short() {
    let case = Case::new(&[("0", "send(to=1, size=128GiB)"), ("1", "recv(from=0, size=128GiB)")]);
    let case = case.on("openmpi-5-sm").set("rendezvous=copy fragment_size=64 window=0");
    let time = Duration::from_millis(50);
    for runs in [1, 4] {
        let result = case.with(Options { runs, max_time: Some(time), ..Options::default() });
        assert_eq!(result.verdict, Verdict::Incomplete(Limit::Time(time)));
    }
}

#[test]
fn too_many_ranks_for_the_memory_are_never_started() {
    let result = Case::new(&[("0..1000000", "barrier()")])
        .with(Options { max_memory: Some(500 << 20), ..Options::default() });
    assert_eq!(result.verdict, Verdict::Incomplete(Limit::Ranks(500 << 20)));
    assert_eq!((result.events, result.spent.len()), (0, 0));
}

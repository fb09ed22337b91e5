//! Jobs with many ranks, messages or requests.

use super::*;

#[test]
fn a_longer_run_allocates_no_more() {
    for (profile, round) in [
        ("openmpi-5-sm", "sendrecv(to=(rank + 1) % 4, from=any)"),
        ("openmpi-5-sm", "sendrecv(to=(rank + 1) % 4, from=any, size=1MiB)"),
        (
            "openmpi-1.3-tcp",
            "r = isend(to=(rank + 1) % 4, size=1MiB); probe(from=any); recv(from=any); wait(r)",
        ),
        ("native", "compute(1us); allreduce(value=rank); barrier(); bcast(root=0)"),
        ("portable", "sendrecv(to=(rank + 1) % 4, from=any); allreduce(value=rank)"),
    ] {
        let allocations = |rounds| {
            let case = Case::new(&[("0..4", &format!("repeat {rounds} {{ {round} }}"))]).on(profile);
            // Finding the default limit means reading files, now and then.
            let options = Options { max_memory: Some(u64::MAX), ..Options::default() };
            allocation_counter::measure(|| assert_eq!(case.with(options).verdict, Verdict::Passed))
                .count_total
        };
        // A table may still reach a new size now and then.
        let (short, long) = (allocations(100), allocations(600));
        assert!(long < short + 50, "{short} and {long} allocations on {profile} for {round}");
    }
}

#[test]
fn a_job_too_large_for_one_heap_keeps_its_times() {
    let token = Case::new(&[
        ("0", "send(to=1); recv(from=2999)"),
        ("1..3000", "compute(3000 - rank); recv(from=rank - 1); send(to=(rank + 1) % 3000)"),
    ]);
    assert_eq!(token.set(FREE).set("latency=3000").passes().virtual_ns, 3000 * 3000);
}

#[test]
fn deferred_matches_keep_the_rules_among_many_posted_receives() {
    for hint in ["", "overtaking(allow=true)"] {
        let receiver = format!(
            "for k in 0..12 {{ r[k] = irecv(from=1 + k % 2, tag=k % 3) }}; {hint}
             for k in 12..24 {{ r[k] = irecv(from=any, tag=3) }}; waitall(r)"
        );
        let sender =
            "for k in 0..6 { s[k] = isend(to=0, tag=k % 3, value=k); s[6 + k] = isend(to=0, tag=3, value=k) }
            waitall(s)";
        assert_eq!(Case::new(&[("0", &receiver), ("1..3", sender)]).sweep(60).verdict, Verdict::Passed);
    }
}

#[test]
fn a_hinted_receive_among_many_may_pass_an_earlier_one() {
    let receiver = "for k in 0..20 { r[k] = irecv(from=1) }
        overtaking(allow=true); m = recv(from=1); assert m.value > 0; waitall(r)";
    let case = Case::new(&[("0", receiver), ("1", "for k in 0..21 { ssend(to=0, value=k) }")]);
    assert_eq!(broken(&case.sweep(60)), Some(Property::Assertion));
}

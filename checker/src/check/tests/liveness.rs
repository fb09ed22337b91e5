//! Runs without end.

use super::*;
use crate::check::search::{finding::Defect, liveness::livelock};
use crate::check::states::effect::Effect;
use Property::{Deadlock, Starvation};

const PING: &str = "loop { ssend(to=1); recv(from=1) }";
const PONG: &str = "loop { recv(from=0); ssend(to=0) }";

#[test]
fn only_lowest_rank_starves_a_server_on_one_tag() {
    let under = |policy| Case::example("liveness/wildcard", &[]).set(&format!("matching={policy}"));
    insta::assert_snapshot!(under("lowest-rank").told(), @r"
    starvation: rank 0 can pass over rank 2 for ever
    note: rank 2 has a message waiting at rank 0, which keeps taking those of others
    story: rank 0 matched a wildcard with rank 1's message (2 times) [recv(from=any, size=size)]
    repeats: rank 0 matched a wildcard with rank 1's message (2 times) [recv(from=any, size=size)]
    ");
    for policy in ["round-robin", "arrival", "fair"] {
        let report = under(policy).with(Options::default());
        assert_eq!((report.verdict, report.vacuous), (Verdict::Holds, vec![]), "{policy}");
    }
}

#[test]
fn round_robin_starves_a_server_across_tags() {
    let under = |policy| Case::example("liveness/two-tags", &[]).set(&format!("matching={policy}")).breaks();
    assert_eq!(["round-robin", "arrival", "fair"].map(under), [Some(Starvation), None, None]);
}

#[test]
fn probes_and_waitany_starve_and_waitsome_does_not() {
    let verdict = |name| Case::example(&format!("liveness/{name}"), &[]).settled();
    assert_eq!(["probe", "waitany", "waitsome"].map(verdict), [Some(Starvation), Some(Starvation), None]);
}

#[test]
fn a_starving_cycle_is_fair_to_a_rank_that_has_no_part_in_it() {
    let server = "loop { ssend(to=0) }";
    let programs = ["loop { recv(from=any) }", server, server, "loop { sendrecv(to=3, from=3) }"];
    let case = Case::asking("starvation_free = true", &programs).on("openmpi-1.3-sm").set("matching=any");
    assert!(case.counterexample().schedule.cycle.iter().any(|step| step.rank.0 == 3));
}

#[test]
fn a_polling_loop_ends_if_its_message_comes_and_is_a_deadlock_if_not() {
    let probing = "loop { m = iprobe(from=1); if m.found { break }; compute(1) }; recv(from=1)";
    let testing = "r = irecv(from=1); loop { m = test(r); if m.found { break } }";
    for (poller, profile) in [(probing, "portable"), (testing, "portable"), (probing, "openmpi-5-sm")] {
        assert_eq!(Case::of(&[poller, "send(to=0)"]).on(profile).breaks(), None);
        assert_eq!(Case::of(&[poller, "compute(1)"]).on(profile).breaks(), Some(Deadlock));
    }
}

#[test]
fn buffering_never_rescues_a_polling_loop() {
    let program = "r = isend(to=1 - rank); loop { m = test(r); if m.found { break } }; recv(from=1 - rank)";
    insta::assert_snapshot!(Case::of(&[program, program]).told(), @r"
    deadlock: ranks 0 and 1 wait for each other
    note: rank 0 polls for rank 1 to receive its message (tag 0, 8 bytes) [m = test(r)]
    note: rank 1 polls for rank 0 to receive its message (tag 0, 8 bytes) [m = test(r)]
    story: rank 0 made a send that was not buffered [r = isend(to=1 - rank)]
    story: rank 1 made a send that was not buffered [r = isend(to=1 - rank)]
    repeats: rank 1 tested and found nothing complete [m = test(r)]
    repeats: rank 0 tested and found nothing complete [m = test(r)]
    ");
}

#[test]
fn ranks_can_deadlock_while_others_run_on() {
    assert_eq!(Case::of(&[PING, PONG]).breaks(), None);
    insta::assert_snapshot!(Case::of(&[PING, PONG, "recv(from=3)", "recv(from=2)"]).told(), @r"
    deadlock: ranks 2 and 3 wait for each other
    note: rank 2 waits for a message from rank 3 with tag 0 [recv(from=3)]
    note: rank 3 waits for a message from rank 2 with tag 0 [recv(from=2)]
    ");
}

#[test]
fn a_rank_that_runs_for_ever_hides_no_other_ranks_failure() {
    let case = Case::of(&["loop { send(to=null) }", "repeat 3 { compute(1) }; assert 0"]).on("openmpi-5-sm");
    assert_eq!(case.breaks(), Some(Property::Assertion));
}

/// The engine has no livelock to find, so this makes one: a ping-pong whose calls are deemed never to complete.
#[test]
fn traffic_that_completes_nothing_is_a_livelock() {
    Case::of(&[PING, PONG]).on("openmpi-1.3-sm").inside(|mut search| {
        search.run().unwrap();
        let (vain, mut graph) = (Effect::default(), search.graph().unwrap());
        assert!(livelock(&graph).is_none());
        graph.edges.edge_weights_mut().for_each(|label| label.effect = &vain);
        let Defect::Livelock(flows) = livelock(&graph).unwrap().defect else { panic!("not a livelock") };
        assert_eq!(flows.len(), 2);
    });
}

#[test]
fn many_polling_loops_keep_the_reductions_and_still_show_their_deadlock() {
    let ring = |last: &str| {
        let program = format!(
            "r = irecv(from=(rank - 1) % ranks); s = isend(to=(rank + 1) % ranks, tag={last}); \
             loop {{ m = test(r); if m.found {{ break }} }}; wait(s)"
        );
        Case::of(&[program.as_str(); 24]).with(Options::default())
    };
    let (fine, hanging) = (ring("0"), ring("rank == 7"));
    assert_eq!((fine.verdict, hanging.verdict.property()), (Verdict::Holds, Some(Deadlock)));
    assert!(fine.covered.states.max(hanging.covered.states) < 200, "{:?}", fine.covered);
}

#[test]
fn a_polling_loop_hides_no_other_ranks_failure() {
    let poll = "loop { m = iprobe(from=1); if m.found { break } }";
    let case = Case::of(&[poll, "x = 0", "recv(from=any); assert 0", "send(to=2)"]);
    assert_eq!(case.breaks(), Some(Property::Assertion));
}

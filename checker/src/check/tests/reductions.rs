//! When each reduction is used, how much it saves, and that threads change nothing.
//!
//! `tests/it/reduction.rs` compares them with the full search on random programs.

use super::*;
use crate::check::{Progress, Reduction};
use rendez_model::Rank;

fn fanin(senders: &str, messages: &str) -> Case {
    Case::example("scenarios/fanin", &[("senders", senders), ("messages", messages)])
}

/// A change here means that states split or merged: find out why before accepting it.
#[test]
fn state_counts_are_pinned() {
    let counts = |case: Case| {
        let doubting = case.with(Options { trust_after: None, ..Options::default() });
        [case.unreduced(), doubting, case.trusting()].map(|report| report.covered.states)
    };
    let swap = "r = isend(to=1 - rank); recv(from=1 - rank); wait(r)";
    let cases = [
        fanin("3", "2"),
        fanin("3", "2").set("matching=fair"),
        fanin("2", "2").on("portable"),
        Case::of(&[swap; 2]),
    ];
    insta::assert_compact_debug_snapshot!(cases.map(counts), @"[[16456, 299, 119], [8468, 588, 178], [9377, 1700, 9], [90, 56, 17]]");
}

#[test]
fn symmetry_needs_a_policy_a_placement_and_a_program_that_are_blind_to_ranks() {
    let symmetric = |case: Case| case.with(Options::default()).reductions.contains(&Reduction::Symmetry);
    assert!(symmetric(fanin("2", "1")) && symmetric(fanin("2", "1").on("portable")));
    for settings in ["matching=lowest-rank", "matching=round-robin", "ranks_per_host=2", "descriptors=1"] {
        assert!(!symmetric(fanin("2", "1").set(settings)), "{settings}");
    }
    assert!(!symmetric(Case::serving("repeat 2 { recv(from=any) }; barrier()", 2, "send(to=0); barrier()")));
}

#[test]
fn a_counterexample_under_symmetry_names_real_ranks() {
    let server = "for i in 0..5 { m = recv(from=any); who[i] = m.source }; \
                  assert who[0] != who[4] || who[1] != who[3] || who[0] == who[1]; repeat 3 { recv(from=any) }";
    for case in [
        Case::serving(server, 4, "repeat 2 { send(to=0) }"),
        Case::serving(server, 4, "repeat 2 { ssend(to=0) }"),
    ] {
        let report = case.on("mpich-ucx").with(Options::default());
        assert!(report.reductions.contains(&Reduction::Symmetry));
        let Verdict::Violated(run) = report.verdict else { panic!("{report:?}") };
        let who: Vec<_> = run.story.iter().map(|note| note.fact.to_string()).collect();
        assert!(who[0] == who[4] && who[1] == who[3] && who[0] != who[1], "{who:?}");
    }
}

#[test]
fn outcomes_under_symmetry_are_every_exchange() {
    let case = Case::serving("repeat 9 { recv(from=any) }", 3, "repeat 3 { send(to=0) }");
    let report = case.with(Options { outcomes: true, trust_after: Some(0), ..Options::default() });
    assert_eq!(report.reductions, [Reduction::MpiRules, Reduction::Symmetry]);
    // 9! / 3!³
    assert_eq!(report.outcomes.unwrap().len(), 1680);
}

/// Rank 0 goes wrong unless rank 2 comes first, and rank 2 has much to do before it shows that it sends at all.
#[test]
fn a_violation_that_comes_early_hides_no_outcome() {
    let spin = "x = 1; while x { compute(1); x = m.source }";
    for (wrong, profile) in
        ["assert 0", spin].into_iter().flat_map(|it| [(it, "portable"), (it, "mpich-ucx")])
    {
        let receiver = format!("m = recv(from=any); if m.source == 1 {{ {wrong} }}; recv(from=any)");
        let late = "repeat 2 { recv(from=any) }; send(to=0)";
        let case = Case::of(&[&receiver, "send(to=0)", late, "repeat 2 { send(to=2) }"]).on(profile);
        for (reduce, trust_after) in [(false, None), (true, None), (true, Some(0))] {
            let report = case.with(Options { outcomes: true, reduce, trust_after, ..Options::default() });
            assert!(report.outcomes_whole && report.verdict.property().is_some());
            assert_eq!(report.outcomes.unwrap().len(), 1, "{wrong}, {profile}, {trust_after:?}");
        }
    }
}

#[test]
fn the_engine_is_trusted_only_on_plain_links_and_in_a_large_search() {
    let swap = || Case::of(&["r = isend(to=1 - rank); recv(from=1 - rank); wait(r)"; 2]).on("openmpi-1.3-sm");
    let trusts = |report: SearchResult| report.reductions.contains(&Reduction::MpiRules);
    assert!(trusts(swap().trusting()) && !trusts(swap().with(Options::default())));
    for settings in
        ["rails=2", "credits=100", "window=2", "descriptors=1", "link_full=1", "late_completion=true"]
    {
        assert!(!trusts(swap().set(settings).trusting()), "{settings}");
    }
}

#[test]
fn jobs_far_too_large_to_list_hold_under_portable() {
    let halo = "repeat 3 { for i in 0..2 { r[i] = irecv(from=(rank - 1 + 2 * i) % ranks) }; \
                for i in 0..2 { send(to=(rank - 1 + 2 * i) % ranks) }; waitall(r); allreduce(value=1) }";
    for case in [Case::of(&[halo; 32]), fanin("8", "3").on("portable")] {
        assert_eq!(case.trusting().verdict, Verdict::Holds);
    }
}

#[test]
fn a_deadlock_that_needs_one_send_buffered_and_another_not_is_found() {
    let case = Case::of(&[
        "m = recv(from=any); if m.source == 2 { send(to=2); recv(from=2) } else { recv(from=2); send(to=2) }; \
         recv(from=any)",
        "send(to=0); send(to=2)",
        "recv(from=1); send(to=0); send(to=0); recv(from=0)",
    ]);
    assert_eq!(case.breaks(), Some(Property::Deadlock));
}

#[test]
fn calls_that_can_tell_when_a_packet_came_are_not_reduced_away() {
    use Property::*;
    let cases: [(&[&str], &str, _); 4] = [
        (
            &[
                "r = irecv(from=1); cancel(r); m = wait(r); assert m.cancelled; recv(from=1)",
                "compute(1); send(to=0)",
            ],
            "portable",
            Assertion,
        ),
        (
            &["r = isend(to=1); cancel(r); m = wait(r); assert !m.cancelled", "recv(from=0)"],
            "portable buffering=none",
            Assertion,
        ),
        (
            &["attach(8); bsend(to=1); recv(from=2); bsend(to=1)", "repeat 2 { recv(from=0) }", "send(to=0)"],
            "portable",
            Usage,
        ),
        (
            &["send(to=1); send(to=1); send(to=1, tag=1)", "recv(from=0); recv(from=0, tag=1); recv(from=0)"],
            "openmpi-1.3-sm credits=64",
            Deadlock,
        ),
    ];
    for (programs, profile, expected) in cases {
        let (name, settings) = profile.split_once(' ').unwrap_or((profile, ""));
        let case = Case::of(programs).on(name).set(settings);
        assert!(case.unreduced().verdict.property().is_some(), "{programs:?}");
        assert!(
            [Some(expected), Some(Deadlock)].contains(&case.trusting().verdict.property()),
            "{programs:?}"
        );
    }
}

/// In each, rank 0 hears by way of rank 2 that its message has been matched, while its own transfer is not over.
#[test]
fn a_program_that_can_tell_how_far_its_transfer_has_got_is_not_hurried() {
    let relay = "recv(from=1); send(to=0)";
    let refill = "attach(8); bsend(to=1); send(to=1, size=0); recv(from=2); bsend(to=1)";
    let hasty = "r = irecv(from=0); recv(from=0); send(to=2); wait(r); recv(from=0)";
    assert_eq!(Case::of(&[refill, hasty, relay]).breaks(), Some(Property::Usage));

    let unmap = "r = isend(to=1, size=64KiB, buffer=1); recv(from=2); unmap(1); wait(r)";
    let reader = "probe(from=0); r = irecv(from=0, size=64KiB); send(to=2); wait(r)";
    assert_eq!(Case::of(&[unmap, reader, relay]).on("openmpi-5-sm").breaks(), Some(Property::Integrity));
}

/// In each, rank 0 is blocked on rank 1 while the order of other packets decides what happens later.
#[test]
fn a_blocked_rank_still_takes_rival_packets_in_every_order() {
    let cases = [
        ("matching=arrival", "recv(from=1, tag=1); m = recv(from=any); recv(from=any)", ""),
        ("matching=lowest-rank", "r = irecv(from=any); recv(from=1, tag=1); m = wait(r); recv(from=any)", ""),
        (
            "completion=oldest",
            "r[1] = irecv(from=1); r[2] = irecv(from=2); recv(from=1, tag=1); m = waitany(r)",
            "; waitall(r)",
        ),
    ];
    for (settings, receiver, end) in cases {
        for first in [1, 2] {
            let receiver = format!("{receiver}; assert m.source == {first}{end}");
            let case = Case::of(&[&receiver, "send(to=0); send(to=0, tag=1)", "send(to=0)"]);
            assert_eq!(
                case.on("openmpi-1.3-sm").set(settings).breaks(),
                Some(Property::Assertion),
                "{receiver}"
            );
        }
    }
}

#[test]
fn a_rank_is_not_held_to_a_peer_that_it_can_return_without() {
    for wrong in [
        "m = waitany(a, b); assert m.index == 0",
        "m = test(a); assert m.found",
        "m = test(a); assert !m.found",
    ] {
        let receiver = format!("a = irecv(from=1); b = irecv(from=2); {wrong}; waitall(a, b)");
        let case = Case::of(&[&receiver, "send(to=0)", "send(to=0)"]);
        assert_eq!(case.on("openmpi-1.3-sm").breaks(), Some(Property::Assertion), "{wrong}");
    }
}

/// In each, a `waitany` can return its first request only if a blocked rank handles a packet that it does not need.
#[test]
fn a_blocked_rank_still_answers_and_forwards() {
    let answers: &[&str] = &[
        "a = issend(to=1); b = irecv(from=2); m = waitany(a, b); send(to=2); waitall(a, b); assert m.index == 1",
        "r = irecv(from=0); recv(from=2); wait(r)",
        "send(to=0); recv(from=0); send(to=1)",
    ];
    // The root enters last, and its message reaches rank 3 by way of rank 2.
    let forwards: &[&str] = &[
        "recv(from=3); a = ibcast(); send(to=3); wait(a)",
        "a = ibcast(); wait(a)",
        "a = ibcast(); send(to=3); recv(from=3); wait(a)",
        "a = ibcast(); recv(from=2); b = irecv(from=0); send(to=0); \
         m = waitany(a, b); send(to=2); waitall(a, b); assert m.index == 1",
    ];
    for programs in [answers, forwards] {
        assert_eq!(
            Case::of(programs).on("openmpi-1.3-sm").breaks(),
            Some(Property::Assertion),
            "{programs:?}"
        );
    }
}

#[test]
fn reductions_keep_the_worst_bypass() {
    let servers = [
        "repeat 4 { recv(from=any) }",
        "repeat 2 { r = irecv(from=any); recv(from=any); wait(r) }",
        "repeat 4 { m = probe(from=any); recv(from=m.source) }",
        "for i in 0..4 { r[i] = irecv(from=1 + i / 2) }; repeat 4 { waitany(r) }",
    ];
    let clients = ["repeat 2 { send(to=0) }", "a = issend(to=0); ssend(to=0); wait(a)"];
    let mut worsts = std::collections::BTreeSet::new();
    for (server, client) in servers.into_iter().flat_map(|server| clients.map(|client| (server, client))) {
        for policy in ["lowest-rank", "round-robin", "arrival", "fair"] {
            let holds = |limit: &u32| {
                let case = Case::asking(&format!("max_bypass = {limit}"), &[server, client, client]);
                case.on("openmpi-1.3-sm").set(&format!("matching={policy}")).breaks().is_none()
            };
            worsts.insert((0..4).find(holds));
        }
    }
    assert!(worsts.is_superset(&[Some(1), Some(2)].into()), "{worsts:?}");
}

#[test]
fn mpi_s_rules_find_a_bypass_behind_much_else_but_rule_out_none_by_a_wildcard() {
    let all = "for i in 0..ranks { r[i] = irecv(from=i, tag=1); s[i] = isend(to=i, tag=1) }; waitall(r); waitall(s)";
    let (server, client) = (format!("{all}; repeat 4 {{ recv(from=any) }}"), format!("{all}; send(to=0)"));
    let crowd = Case::asking("max_bypass = 2", &[&server, &client, &client, &client, &client]);
    let report = crowd.with(Options { max_states: Some(50_000), ..Options::default() });
    assert_eq!(report.verdict.property(), Some(Property::Bypass));
    let pair = Case::asking("max_bypass = 1", &["repeat 2 { recv(from=any) }", "send(to=0)", "send(to=0)"]);
    let report = pair.trusting();
    assert_eq!((report.verdict, report.reductions), (Verdict::Holds, vec![Reduction::PartialOrder]));
}

#[test]
fn any_number_of_threads_gives_the_same_report() {
    let server = "for i in 0..8 { m = recv(from=any); who[i] = m.source }; \
                  assert who[0] != who[7] || who[1] != who[6] || who[2] != who[4]";
    let client = "for k in 0..2 { sent[k] = isend(to=0, size=64KiB) }; waitall(sent)";
    let picky =
        || Case::serving(server, 4, client).on("mpich-ucx").set("rendezvous=copy fragment_size=64KiB");
    let cases =
        [(picky(), true, false), (picky().set("matching=fair"), true, true), (fanin("3", "2"), false, true)];
    for (case, reduce, holds) in cases {
        let [one, two, five] = [1, 2, 5].map(|threads| {
            let report = case.with(Options { threads, reduce, ..Options::default() });
            let (bytes, elapsed) = Default::default();
            SearchResult { covered: Progress { bytes, elapsed, ..report.covered }, ..report }
        });
        assert!(one.covered.states > 1_000 && (one.verdict == Verdict::Holds) == holds, "{:?}", one.covered);
        assert_eq!((&one, &one), (&two, &five));
    }
}

#[test]
fn a_workload_that_is_less_alike_than_it_says_gets_a_real_counterexample() {
    struct Liar(Scenario);
    impl Workload for Liar {
        type Program = <Scenario as Workload>::Program;

        fn ranks(&self) -> u32 {
            self.0.ranks()
        }

        fn program(&self, rank: Rank) -> Self::Program {
            self.0.program(rank)
        }

        fn role(&self, rank: Rank) -> Option<&str> {
            self.0.role(rank)
        }

        fn locate(&self, site: rendez_model::Site) -> rendez_model::Location {
            self.0.locate(site)
        }

        fn properties(&self) -> rendez_model::Properties {
            self.0.properties()
        }

        fn alike(&self) -> Vec<Vec<Rank>> {
            vec![vec![Rank(1), Rank(2), Rank(3)]]
        }
    }
    let case =
        Case::serving("repeat 3 { recv(from=any) }; assert 0", 3, "compute(1); send(to=0, value=rank)");
    let report = check(&Liar(case.scenario.clone()), &case.setup(), &Options::default()).unwrap();
    assert_eq!(report.verdict.property(), Some(Property::Assertion));
}

//! The profiles of today's MPI libraries say `holds` of just the sends that complete on every version that they name.
//!
//! Each table is what the libraries do. `installed/libraries.rs` holds the profiles' keys to the libraries themselves.

use crate::support::Scratch;
use Outcome::{Completes, DependsOnVersion, Waits};
use Receiver::{Away, Itself, Polling, Singleton};
use rendez::{Case, Property};

/// What the receiver does until the sends have completed.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Receiver {
    /// It stays outside MPI.
    Away,
    /// It makes progress, but has posted no receive.
    Polling,
    /// It is the sender.
    Itself,
    /// It is the sender, and alone in its communicator.
    Singleton,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    Completes,
    Waits,
    DependsOnVersion,
}

#[derive(Clone, Copy, Debug)]
struct Experiment {
    receiver: Receiver,
    size: u64,
    count: u32,
    outcome: Outcome,
}

const fn sends(receiver: Receiver, count: u32, size: u64, outcome: Outcome) -> Experiment {
    Experiment { receiver, size, count, outcome }
}

// The first experiment of each table makes the first contact between the two ranks.

const OPEN_MPI_SM: &[Experiment] = &[
    sends(Away, 1, 256, Completes),
    sends(Away, 1, 257, Waits),
    sends(Polling, 1, 257, Completes),
    sends(Polling, 1, 4016, Completes),
    sends(Polling, 1, 4017, Waits),
    sends(Away, 200, 8, Waits),
    sends(Away, 13, 256, Completes),
    sends(Away, 100, 0, Completes),
    sends(Away, 40, 256, Waits),
    sends(Itself, 1, 944, Completes),
    sends(Itself, 1, 945, Waits),
    sends(Singleton, 1, 944, Completes),
];

const OPEN_MPI_TCP: &[Experiment] = &[
    sends(Away, 1, 8, Waits),
    sends(Away, 1, 65_456, Completes),
    sends(Polling, 1, 65_456, Completes),
    sends(Polling, 1, 65_457, Waits),
    sends(Away, 32, 65_456, Completes),
    sends(Away, 1000, 65_456, Waits),
    sends(Itself, 1, 944, Completes),
    sends(Itself, 1, 945, Waits),
    sends(Singleton, 1, 944, Completes),
];

const MPICH: &[Experiment] = &[
    sends(Away, 1, 8112, Completes),
    sends(Polling, 1, 8113, DependsOnVersion),
    sends(Polling, 1, 8255, DependsOnVersion),
    sends(Polling, 1, 8256, Waits),
    sends(Away, 32, 8000, Completes),
    sends(Away, 17, 8255, Waits),
    sends(Away, 65, 8, Waits),
    sends(Itself, 1, 8112, Completes),
    sends(Itself, 1, 8113, DependsOnVersion),
    sends(Itself, 1, 8191, DependsOnVersion),
    sends(Itself, 1, 8192, Waits),
    sends(Singleton, 1, 0, Waits),
];

const PROFILES: [(&str, &[Experiment]); 3] =
    [("openmpi-5-sm", OPEN_MPI_SM), ("openmpi-5-tcp", OPEN_MPI_TCP), ("mpich-ucx", MPICH)];

const CALLS: [&str; 2] = ["send", "isend"];

fn job(programs: &[&str]) -> Case {
    let process = |(rank, program)| format!("[[process]]\nranks = {rank}\nprogram = '{program}'\n");
    Case::from_text("sends.toml", &programs.iter().enumerate().map(process).collect::<String>()).unwrap()
}

impl Experiment {
    /// A scenario that deadlocks if a send waits.
    fn scenario(&self, call: &str, first_contact: bool) -> Case {
        let Experiment { receiver, size, count, .. } = *self;
        let to = u32::from(matches!(receiver, Away | Polling));
        let wait = if call == "isend" { "; wait(r)" } else { "" };
        let sends = format!("repeat {count} {{ r = {call}(to={to}, size={size}){wait} }}")
            .replace("r = send", "send");
        let receives = format!("repeat {count} {{ recv(from=0) }}");
        let contact = if first_contact { "" } else { "barrier();" };
        match receiver {
            Away => {
                job(&[&format!("{contact} {sends}; signal()"), &format!("{contact} await(); {receives}")])
            }
            Polling => {
                job(&[&format!("{sends}; send(to=1, tag=1)"), &format!("recv(from=0, tag=1); {receives}")])
            }
            Itself => job(&[&format!("{sends}; {receives}"), ""]),
            Singleton => job(&[&format!("{sends}; {receives}")]),
        }
    }
}

#[test]
fn a_profile_holds_only_where_every_version_of_its_library_completes() {
    for (profile, experiments) in PROFILES {
        for ((index, experiment), call) in
            experiments.iter().enumerate().flat_map(|it| CALLS.map(|call| (it, call)))
        {
            let report = experiment.scenario(call, index == 0).profile(profile).check().unwrap();
            let expected = (experiment.outcome != Completes).then_some(Property::Deadlock);
            assert_eq!(report.violated(), expected, "{profile}, {call}, {experiment:?}:\n{report}");
            assert!(expected.is_some() || report.verdict == rendez::Verdict::Holds, "{report}");
        }
    }
}

/// Whether Open MPI's profile lets rank 0's last call, a wildcard receive, take a message from `source`.
fn open_mpi_may_take(source: u32, receiver: &str, senders: &[&str]) -> bool {
    let receiver = format!("{receiver}; m = recv(from=any); assert m.source != {source}; recv(from=any)");
    let report = job(&[&[receiver.as_str()], senders].concat()).profile("openmpi-5-sm").check().unwrap();
    assert!(
        report.verdict == rendez::Verdict::Holds || report.violated() == Some(Property::Assertion),
        "{report}"
    );
    report.violated().is_some()
}

#[test]
fn a_message_to_the_rank_itself_may_be_waiting_as_soon_as_it_is_sent() {
    let receiver = "recv(from=1, tag=2); recv(from=any, tag=1); send(to=0)";
    // The first wildcard leaves the cursor behind rank 1.
    assert!(open_mpi_may_take(0, receiver, &["send(to=0, tag=1); send(to=0); send(to=0, tag=2)"]));
}

#[test]
fn a_probe_that_had_to_wait_leaves_the_cursor_where_it_was() {
    let both_wait = "recv(from=1, tag=2); recv(from=2, tag=2)";
    let other = "send(to=0); send(to=0, tag=2)";
    let first = format!("send(to=0, tag=1); {other}");
    let probe = format!("probe(from=any, tag=1); recv(from=1, tag=1); {both_wait}");
    assert!(!open_mpi_may_take(2, &probe, &[&first, other]));
    assert!(!open_mpi_may_take(1, &format!("probe(from=1, tag=1); {probe}"), &[&first, other]));
}

#[test]
fn a_probe_that_does_not_block_may_miss_a_message_that_arrives_during_it() {
    let receiver = "recv(from=2, tag=2); signal(); p = iprobe(from=1); m = recv(from=any); \
                    assert p.found or m.source == 2; recv(from=any)";
    let case = job(&[receiver, "await(); send(to=0)", "send(to=0); send(to=0, tag=2)"]);
    assert_eq!(case.profile("openmpi-5-sm").check().unwrap().violated(), Some(Property::Assertion));
}

#[test]
fn a_linear_barrier_may_move_the_cursor_of_its_first_member() {
    let (receiver, sender) =
        ("barrier(); recv(from=1, tag=2); recv(from=2, tag=2)", "barrier(); send(to=0); send(to=0, tag=2)");
    assert!(!open_mpi_may_take(2, receiver, &[sender, sender]));
    assert!(open_mpi_may_take(2, receiver, &[sender, sender, "barrier()"]));
}

/// Rank 2's message can take the wildcard only if rank 0's first send is buffered.
fn overtaking_if_buffered(size: u64) -> Case {
    let first = format!("send(to=1, size={size}); send(to=2)");
    job(&[&first, "m = recv(from=any); recv(from=any); assert m.source == 0", "recv(from=0); send(to=1)"])
}

#[test]
fn a_size_on_which_versions_differ_is_searched_both_buffered_and_not() {
    let check = |size| overtaking_if_buffered(size).profile("mpich-ucx").check().unwrap();
    for size in [8112, 8113, 8255] {
        assert_eq!(check(size).violated(), Some(Property::Assertion), "{size} bytes");
    }
    assert!(check(8200).profile_changes.contains(&"local.eager_limit=8255".into()));
    check(8256).assert_ok();
    let pinned = overtaking_if_buffered(8200).profile("mpich-ucx").set("eager_limit", 8112);
    pinned.check().unwrap().assert_ok();
}

#[test]
fn the_outcomes_of_every_version_are_listed_and_a_counterexample_of_the_second_replays() {
    let programs =
        ["send(to=1, size=8200); send(to=2)", "repeat 2 { recv(from=any) }", "recv(from=0); send(to=1)"];
    let text = |assertion: &str| {
        let process = |(rank, program)| format!("[[process]]\nranks = {rank}\nprogram = '{program}'\n");
        programs.iter().enumerate().map(process).collect::<String>() + assertion
    };
    let scratch = Scratch::new();
    scratch.write("a.toml", &text("")).write("b.toml", &text("[properties]\ndeterministic = true"));
    let report = scratch.rendez("check a.toml --profile mpich-ucx --outcomes --json").exits(0).json();
    assert_eq!(report["outcomes"].as_array().unwrap().len(), 2);
    scratch.rendez("check b.toml --profile mpich-ucx").exits(1);
}

#[test]
fn a_send_in_place_pays_for_registering_memory_that_is_not_cached() {
    let time = |before_each: &str, in_place_min| {
        let sender = format!("repeat 10 {{ {before_each} send(to=1, size=64KiB, buffer=1); recv(from=1) }}");
        let case =
            job(&[&sender, "repeat 10 { recv(from=0); send(to=0, size=0) }"]).profile("openmpi-1.3-openib");
        let case = case.set("jitter_percent", 0).set("rendezvous", "copy").set("in_place_min", in_place_min);
        let rendez::Figures::Sim { virtual_ns, .. } = case.sim().unwrap().figures else {
            panic!("it was simulated")
        };
        virtual_ns
    };
    // The profile charges 30 µs, and 250 ns for each of 16 pages. The first round pays in either case.
    let extra_ns = time("unmap(1);", 1) - time("", 1);
    assert!(extra_ns.abs_diff(9 * 34_000) < 2000, "{extra_ns} ns, give or take a poll in each round");
    assert!(time("unmap(1);", 0).abs_diff(time("", 0)) < 2000, "a send that is copied registers nothing");
}

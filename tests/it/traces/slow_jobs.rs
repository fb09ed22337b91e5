//! Why a job is slow. The analysis is tested on simulated and stored runs, whose times do not depend on the machine.

use super::recording::{built, shell};
use crate::support::{Scratch, rendez};
use serde_json::{Value, json};

const MS: u64 = 1_000_000;

fn ns(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is not a time"))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// In whole milliseconds, which leaves out the cost of short messages.
fn ms(value: &Value) -> u64 {
    (ns(value) + MS / 2) / MS
}

/// What holds of every run: each rank's parts add up, as do the critical path's, and no time is blamed twice.
#[track_caller]
fn assert_consistent(time: &Value) {
    let (elapsed, ranks, path) = (ns(&time["elapsed_ns"]), list(&time["ranks"]), &time["critical_path"]);
    let sum = |of: &Value, keys: &[&str]| keys.iter().map(|&key| ns(&of[key])).sum::<u64>();
    for rank in ranks {
        assert_eq!(sum(rank, &["computing_ns", "in_mpi_ns", "finished_ns"]), elapsed, "{rank}");
        let waiting = sum(rank, &["late_sender_ns", "late_receiver_ns", "no_progress_ns", "collective_ns"]);
        assert!(waiting <= ns(&rank["in_mpi_ns"]), "{rank}");
    }
    let total = |of: &Value, keys: &[&str]| list(of).iter().map(|each| sum(each, keys)).sum::<u64>();
    assert_eq!(total(&time["sites"], &["in_mpi_ns"]), total(&time["ranks"], &["in_mpi_ns"]));
    let last_finish = elapsed - ranks.iter().map(|rank| ns(&rank["finished_ns"])).min().unwrap();
    assert_eq!(sum(path, &["computing_ns", "in_mpi_ns"]), last_finish);
    assert_eq!(list(&path["by_rank_ns"]).iter().map(ns).sum::<u64>(), last_finish);
    let lost = total(&time["ranks"], &["in_mpi_ns", "finished_ns"]);
    assert!(total(&time["causes"], &["cost_ns"]) <= lost + 10, "{time:#}");
}

/// The analysis of a simulation in which each range of ranks runs its program.
#[track_caller]
fn analysed(options: &str, processes: &[(&str, &str)]) -> Value {
    let process = |(ranks, program): &(&str, &str)| {
        format!("[[process]]\nranks = \"{ranks}\"\nprogram = \"\"\"\n{program}\n\"\"\"\n")
    };
    let scratch = Scratch::new();
    scratch.write("s.toml", &processes.iter().map(process).collect::<String>());
    scratch.rendez(&format!("sim s.toml {options} --set jitter_percent=0 --trace t")).exits(0);
    let time = scratch.rendez("report t --json").exits(0).json()["time"].take();
    assert_consistent(&time);
    time
}

/// Asserts the kind of the first cause, how the statement at its line starts, and who is most to blame.
#[track_caller]
fn assert_first_cause(time: &Value, kind: &str, statement: &str, culprit: u32) {
    let cause = &time["causes"][0];
    assert_eq!(
        (&cause["kind"], &cause["waited_for"][0]["rank"]),
        (&json!(kind), &json!(culprit)),
        "{cause:#}"
    );
    assert!(cause["at"]["text"].as_str().unwrap().starts_with(statement), "{cause:#}");
}

const MPICH: &str = "--profile mpich-ucx";

#[test]
fn an_imbalance_is_put_down_to_the_work_that_differs_and_not_to_the_last_or_the_longest() {
    let program = "repeat 5 {\ncompute(1ms + 9ms * (rank / 3))\nsend(to=null)\ncompute(20ms)\nbarrier()\n}";
    let time = analysed(MPICH, &[("0..4", program)]);
    assert_first_cause(&time, "imbalance", "barrier", 3);
    assert_eq!(ms(&time["causes"][0]["cost_ns"]), 3 * 45);
    assert!(time["causes"][0]["notes"][0]["places"][0]["text"].as_str().unwrap().starts_with("compute(1ms"));
    let of_ranks = |key: &str| list(&time["ranks"]).iter().map(|rank| ms(&rank[key])).collect::<Vec<_>>();
    assert_eq!(
        (of_ranks("computing_ns"), of_ranks("collective_ns")),
        (vec![105, 105, 105, 150], vec![45, 45, 45, 0])
    );
    let region = &time["critical_path"]["regions"][1];
    assert_eq!((ms(&region["on_path_ns"]), ms(&region["mean_ns"])), (50, 16));
}

#[test]
fn an_imbalance_that_moves_from_rank_to_rank_is_on_the_critical_path() {
    let time = analysed(MPICH, &[("0..3", "for i in 0..3 {\nif i == rank { compute(10ms) }\nbarrier()\n}")]);
    assert_eq!(time["causes"][0]["kind"], "imbalance");
    assert_eq!(list(&time["critical_path"]["by_rank_ns"]).iter().map(ms).collect::<Vec<_>>(), [10, 10, 10]);
}

#[test]
fn a_late_receiver_is_named_before_the_ranks_that_idle_behind_it() {
    let sender = "repeat 4 {\nsend(to=1, size=1MiB)\ncompute(2ms)\n}\nbarrier()";
    let receiver = "repeat 4 {\ncompute(10ms)\nrecv(from=0)\n}\ncompute(3ms)\nbarrier()";
    let time = analysed(MPICH, &[("0", sender), ("1", receiver), ("2..6", "barrier()")]);
    assert_first_cause(&time, "late_receiver", "send", 1);
    assert_eq!(ms(&time["ranks"][0]["late_receiver_ns"]), 34);
    assert!(time["causes"][0]["notes"].to_string().contains("1 MiB, above the eager limit"));
}

#[test]
fn a_rank_that_reaches_a_barrier_late_because_it_waited_is_no_imbalance() {
    let sender = "repeat 3 {\nsend(to=1, size=1MiB)\ncompute(10ms)\nbarrier()\n}";
    let receiver = "repeat 3 {\ncompute(10ms)\nrecv(from=0)\nbarrier()\n}";
    let time = analysed(MPICH, &[("0", sender), ("1", receiver)]);
    assert_first_cause(&time, "late_receiver", "send", 1);
    assert_eq!((list(&time["causes"]).len(), ms(&time["causes"][0]["cost_ns"])), (1, 60));
}

#[test]
fn a_replay_says_what_buffering_would_gain() {
    let sender = "send(to=1, size=16KiB)\ncompute(10ms)";
    let time = analysed(MPICH, &[("0", sender), ("1", "compute(10ms)\nrecv(from=0)")]);
    let replays = list(&time["what_if"]).iter().map(|it| json!([it["set"], ms(&it["totals"]["elapsed_ns"])]));
    let expected = json!([[null, 20], ["eager_limit=32KiB", 10], ["buffering=all", 10]]);
    assert_eq!(replays.collect::<Value>(), expected);
}

#[test]
fn waiting_is_traced_along_a_chain_to_the_rank_that_started_it() {
    let relay = "recv(from=rank - 1, tag=1)\nif rank < 4 { send(to=rank + 1, tag=1) }";
    let first = "recv(from=0)\nsend(to=2, tag=1)";
    let time = analysed(MPICH, &[("0", "compute(10ms)\nsend(to=1)"), ("1", first), ("2..5", relay)]);
    assert_first_cause(&time, "late_sender", "recv(from=0)", 0);
    assert_eq!((list(&time["causes"]).len(), ms(&time["causes"][0]["cost_ns"])), (1, 40));
    assert_eq!(time["ranks"][4]["waited_for"][0]["rank"], 3);
    let path = list(&time["critical_path"]["segments"]).iter().map(|segment| segment["rank"].clone());
    assert_eq!(path.collect::<Value>(), json!([0, 1, 2, 3, 4]));
}

#[test]
fn receives_are_paired_in_the_order_of_their_posting_and_not_of_their_waits() {
    let sender = "send(to=1)\ncompute(10ms)\nsend(to=1)";
    let time =
        analysed(MPICH, &[("0", sender), ("1", "a = irecv(from=0)\nb = irecv(from=0)\nwait(b)\nwait(a)")]);
    assert_first_cause(&time, "late_sender", "wait(b)", 0);
}

#[test]
fn a_probe_waits_for_a_late_sender() {
    let time = analysed(MPICH, &[("0", "compute(10ms)\nsend(to=1)"), ("1", "probe(from=0)\nrecv(from=0)")]);
    assert_first_cause(&time, "late_sender", "probe", 0);
}

#[test]
fn a_receive_that_was_posted_early_and_left_alone_is_no_progress() {
    let receiver = "r = irecv(from=0)\ncompute(10ms)\nwait(r)";
    let time = analysed(MPICH, &[("0", "compute(1ms)\nsend(to=1, size=1MiB)"), ("1", receiver)]);
    assert_first_cause(&time, "no_progress", "send", 1);
    assert_eq!(ms(&time["ranks"][0]["no_progress_ns"]), 9);
}

#[test]
fn a_sender_starves_under_an_unfair_policy_and_not_under_a_fair_one() {
    let server = "repeat 60 {\ncompute(1ms)\nrecv(from=any)\n}";
    let clients = "for i in 0..20 { r[i] = issend(to=0) }\nwaitall(r)";
    let job = [("0", server), ("1..4", clients)];
    let time = analysed("--profile native --set matching=lowest-rank", &job);
    assert_first_cause(&time, "starved_sender", "recv(from=any)", 0);
    assert_eq!(time["causes"][0]["ranks"], json!([2, 3]));
    let bypass = |row: usize| ns(&time["what_if"][row]["totals"]["worst_bypass"]);
    // A replay counts from a message's arrival, which is after the first match, and the cause counts from its send.
    assert!(bypass(0) == 39 && time["what_if"][1]["set"] == "matching=fair" && bypass(1) <= 3, "{time:#}");
    let fair = analysed("--profile native --set matching=fair", &job);
    assert!(list(&fair["causes"]).iter().all(|cause| cause["kind"] != "starved_sender"), "{fair:#}");
}

#[test]
fn a_flood_is_named_at_its_send_and_not_at_the_barrier_behind_it() {
    let receiver = "repeat 600 {\nrecv(from=any)\ncompute(10us)\n}\nbarrier()";
    let senders = "repeat 300 { send(to=0, size=64) }\nbarrier()";
    let time = analysed("--profile native --set buffering=all", &[("0", receiver), ("1..3", senders)]);
    assert_first_cause(&time, "flood", "send", 0);
    let backlog = &time["backlogs"][0];
    assert!(backlog["rank"] == 0 && (590..=600).contains(&ns(&backlog["messages"])), "{backlog}");
    assert_eq!(ns(&backlog["bytes"]), 64 * ns(&backlog["messages"]));
}

#[test]
fn moving_data_is_communication_and_a_balanced_job_has_no_cause() {
    let exchange = "a = irecv(from=1 - rank)\nb = isend(to=1 - rank, size=16MiB)\nwait(a)\nwait(b)";
    assert_eq!(analysed(MPICH, &[("0..2", exchange)])["causes"][0]["kind"], "communication");
    assert_eq!(analysed(MPICH, &[("0..4", "repeat 3 {\ncompute(10ms)\nbarrier()\n}")])["causes"], json!([]));
}

#[test]
fn a_recording_starts_with_its_cause_and_tells_a_wrappers_callers_apart() {
    insta::assert_snapshot!(rendez("report traces/gallery/imbalance-openmpi.trace").exits(0).stdout);
}

#[test]
fn recordings_without_stacks_add_up_and_a_hang_has_no_analysis() {
    let time =
        |name: &str| rendez(&format!("report traces/gallery/{name}.trace --json")).json()["time"].take();
    ["compositor-mpich", "compositor-openmpi", "tour-mpich"].map(time).iter().for_each(assert_consistent);
    assert_eq!(time("ring-openmpi"), Value::Null);
}

/// The lines of each site's stack, and its calls, for the sites of one function.
fn stacks_of(scratch: &Scratch, function: &str) -> Vec<(Vec<u64>, u64)> {
    let time = scratch.rendez("report t --json").exits(0).json()["time"].take();
    assert_consistent(&time);
    let sites =
        list(&time["sites"]).iter().filter(|it| it["at"]["text"].as_str().unwrap().starts_with(function));
    let lines = |site: &Value| list(&site["at"]["stack"]).iter().map(|frame| ns(&frame["line"])).collect();
    let mut stacks: Vec<_> = sites.map(|site| (lines(site), ns(&site["calls"]))).collect();
    stacks.sort();
    stacks
}

#[test]
#[ignore = "system tier: needs Open MPI and mpi4py"]
fn a_recording_keeps_the_stacks_of_c_and_of_python() {
    let scratch = built("mpicc.openmpi", "tests/recording/slow.c");
    let record = |job: &str| shell(&scratch, &format!("\"$R\" record --trace t -- mpirun.openmpi {job}"));
    record("-n 3 ./app imbalance");
    assert_eq!(stacks_of(&scratch, "MPI_Allreduce"), [(vec![15, 22, 90], 12), (vec![15, 24, 90], 12)]);
    let script = "from mpi4py import MPI\ndef meet():\n    MPI.COMM_WORLD.Barrier()\nfor _ in range(3):\n    meet()\nmeet()\n";
    scratch.write("app.py", script);
    record("-n 2 /usr/bin/python3 app.py");
    assert_eq!(stacks_of(&scratch, "MPI_Barrier"), [(vec![3, 5], 6), (vec![3, 6], 2)]);
}

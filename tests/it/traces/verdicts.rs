//! What `check` may say of a recording: only what its program is known to do.

use super::recording::{built, shell};
use super::{called, collective, done, recorded, recv, send, wait};
use crate::support::Scratch;
use serde_json::{Value, json};

/// The violated property, the possible one after a `?`, or else the verdict.
fn result(report: &Value) -> String {
    match (report["property"].as_str(), report["possibility"]["property"].as_str()) {
        (Some(property), _) => property.into(),
        (_, Some(property)) if report["verdict"] == "incomplete" => format!("?{property}"),
        _ => report["verdict"].as_str().unwrap().into(),
    }
}

fn checked(scratch: &Scratch) -> String {
    result(&scratch.rendez("check t --json").json())
}

fn with_ending(scratch: Scratch, ending: Value) -> Scratch {
    let text = std::fs::read_to_string(scratch.path("t")).unwrap();
    let text = text.replace("{\"end\":{}}", &json!({ "end": ending }).to_string());
    scratch.write("t", &text.replace("\"rendez_trace\":1", "\"rendez_trace\":2"));
    scratch
}

fn exchange() -> Scratch {
    recorded(&[&[send("Block", 1), recv("Block", 1)], &[send("Block", 0), recv("Block", 0)]])
}

fn one_message() -> Scratch {
    recorded(&[&[send("Block", 1)], &[recv("Block", 0)]])
}

/// A receive from anybody, and its return with a message from `source`.
fn wildcard(source: u32) -> [Value; 2] {
    let (mut call, mut reply) = (recv("Block", 0), done(false));
    call["Event"]["Called"][0]["Block"]["Recv"]["pattern"]["from"] = json!("Any");
    reply["Event"]["Returned"]["Done"][0]["status"]["message"] =
        json!({ "source": source, "comm": 0, "tag": 0, "size": 4 });
    [call, reply]
}

#[test]
fn nothing_holds_over_calls_that_are_missing_or_guessed() {
    assert_eq!(checked(&one_message()), "holds");
    for (ending, of_exchange) in [
        (json!({ "unmodelled": { "MPI_Win_fence": 2 } }), "deadlock"),
        (json!({ "unsuccessful": "the recorded job was ended from outside" }), "deadlock"),
        (json!({ "unmodelled": { "MPI_Isendrecv": 1 } }), "?deadlock"),
        (json!({ "holes": true }), "?deadlock"),
        (json!({ "waits_guessed": true }), "?deadlock"),
    ] {
        let clean = with_ending(one_message(), ending.clone());
        assert_eq!(checked(&clean), "incomplete", "{ending}");
        clean.rendez("sim t --trace again");
        clean.rendez("check again").exits(3);
        assert_eq!(checked(&with_ending(exchange(), ending.clone())), of_exchange, "{ending}");
    }
}

#[test]
fn a_job_that_failed_is_violated_whatever_its_calls() {
    let violation = json!({ "property": "assertion", "summary": "the recorded job failed", "notes": [] });
    let scratch = with_ending(one_message(), json!({ "violation": violation }));
    for command in ["check", "sim", "report", "replay"] {
        assert_eq!(result(&scratch.rendez(&format!("{command} t --json")).exits(1).json()), "assertion");
    }
}

#[test]
fn a_certain_deadlock_is_found_behind_a_possible_one() {
    let asks = [send("Block", 0), recv("Block", 0)];
    let master = [&wildcard(1)[..], &[send("Block", 1)], &wildcard(2), &[send("Block", 2)]].concat();
    assert_eq!(checked(&recorded(&[&master, &asks, &asks])), "?deadlock");
    let then_exchange = |first: &[Value], peer| [first, &[send("Block", peer), recv("Block", peer)]].concat();
    let scratch = recorded(&[&master, &then_exchange(&asks, 2), &then_exchange(&asks, 1)]);
    scratch.rendez("check t --expect deadlock --trace found").exits(0);
    scratch.rendez("replay found --expect deadlock").exits(0);
}

#[test]
fn a_wildcard_that_waits_for_its_recorded_sender_is_no_deadlock() {
    // Without buffering, rank 1's message cannot come first. The program would take rank 2's.
    let first = [send("Block", 2), send("Block", 0)];
    let second = [send("Block", 0), recv("Block", 1)];
    let master = [&wildcard(1)[..], &[send("Block", 3)], &wildcard(2)].concat();
    assert_eq!(checked(&recorded(&[&master, &first, &second, &[recv("Block", 0)]])), "holds");
    let master = [&wildcard(1)[..], &[recv("Block", 2)]].concat();
    assert_eq!(checked(&recorded(&[&master, &first, &second])), "?deadlock");
}

#[test]
fn a_deadlock_that_needs_another_result_of_a_test_or_a_cancel_is_only_possible() {
    let barrier = || collective("Barrier");
    let tested = |blocking| {
        recorded(&[
            &[send("Start", 1), wait(blocking), done(false), barrier()],
            &[barrier(), recv("Block", 0)],
        ])
    };
    assert_eq!([false, true].map(|blocking| checked(&tested(blocking))), ["?deadlock", "deadlock"]);
    let told = tested(false).rendez("check t").exits(3).stdout;
    assert!(told.contains("could have got another") && told.contains("rendez check t -- PROGRAM"), "{told}");
    let cancels =
        [recv("Start", 1), called(json!({ "Cancel": 0 })), wait(true), done(true), recv("Block", 1)];
    let told = recorded(&[&cancels, &[send("Block", 0)]]).rendez("check t").exits(3).stdout;
    assert!(told.contains("cancels too late"), "{told}");
}

#[test]
fn a_deadlock_that_no_polling_rank_could_end_is_certain() {
    let first = [send("Block", 1), recv("Block", 1), send("Block", 2)];
    let polls = [recv("Start", 0), wait(false), done(false)];
    let scratch = recorded(&[&first, &[send("Block", 0), recv("Block", 0)], &polls]);
    assert_eq!(checked(&scratch), "deadlock");
}

/// Records each case of `verdicts.c` on so many ranks. `check` must give one of its results, and `replay` the last word.
fn assert_results(library: &str, cases: &[(&str, u32, &str, &str)]) {
    let scratch = built(&format!("mpicc.{library}"), "tests/recording/verdicts.c");
    let wrong = cases.iter().filter_map(|&(case, ranks, of_check, of_replay)| {
        shell(&scratch, &format!("\"$R\" record --trace t --max-time 2min -- mpirun.{library} -n {ranks} ./app {case}; test -f t"));
        let [check, replay] = ["check", "replay"].map(|command| result(&scratch.rendez(&format!("{command} t --json")).json()));
        std::fs::remove_file(scratch.path("t")).unwrap();
        let is_right = of_check.split(' ').any(|right| right == check) && replay == of_replay;
        (!is_right).then(|| format!("{case} on {library}: {check}, {replay}"))
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}

const ON_ANY_LIBRARY: [(&str, u32, &str, &str); 26] = [
    ("master", 3, "?deadlock", "passed"),
    ("master_then_exchange", 3, "deadlock", "passed"),
    ("tests_once", 2, "?deadlock holds", "passed"),
    ("polls_beside_exchange", 3, "deadlock", "passed"),
    ("waits_for_any_send", 2, "deadlock", "passed"),
    ("copies_handles", 3, "incomplete ?deadlock holds", "passed"),
    ("copies_handles_needing_buffering", 3, "incomplete ?deadlock deadlock", "passed"),
    ("gets_status", 2, "holds", "passed"),
    ("neighbours", 3, "holds", "passed"),
    ("sends_across_neighbours", 2, "deadlock", "passed"),
    ("detaches_after_receiving", 2, "holds", "passed"),
    ("detaches_before_receiving", 2, "deadlock", "passed"),
    ("sends_across_free", 2, "deadlock", "passed"),
    ("frees_receives", 2, "holds", "passed"),
    ("makes_communicators", 3, "holds", "passed"),
    ("ready_after_dup", 2, "usage", "passed"),
    ("exchanges_in_finalize", 2, "deadlock", "passed"),
    ("exchanges_in_free", 2, "deadlock", "passed"),
    ("window", 2, "incomplete", "passed"),
    ("window_then_exchange", 2, "deadlock", "passed"),
    ("aborts", 2, "assertion", "assertion"),
    ("crashes", 2, "assertion", "assertion"),
    ("exits", 2, "assertion", "assertion"),
    ("crashes_late", 2, "assertion", "assertion"),
    ("is_killed_late", 2, "incomplete", "incomplete"),
    ("nothing", 2, "holds", "passed"),
];

#[test]
#[ignore = "system tier: needs Open MPI"]
fn jobs_recorded_on_open_mpi_get_their_verdicts() {
    assert_results("openmpi", &ON_ANY_LIBRARY);
}

#[test]
#[ignore = "system tier: needs MPICH"]
fn jobs_recorded_on_mpich_get_their_verdicts() {
    let of_mpi_4 = [
        ("persistent", 3, "holds", "passed"),
        ("sends_across_persistent", 2, "deadlock", "passed"),
        ("large_counts", 2, "deadlock", "passed"),
    ];
    assert_results("mpich", &[&ON_ANY_LIBRARY[..], &of_mpi_4].concat());
}

#[test]
#[ignore = "system tier: needs MPICH"]
fn the_program_settles_what_its_recording_leaves_possible() {
    let scratch = built("mpicc.mpich", "tests/recording/verdicts.c");
    let settled = |recorded: &str, checked: &str| {
        shell(
            &scratch,
            &format!(
                "\"$R\" record --trace t --max-time 2min -- mpirun.mpich -n 3 ./app {recorded}; test -f t"
            ),
        );
        let report = scratch.rendez(&format!("check t --json -- ./app {checked}")).json();
        assert_eq!(report["ranks"], 3);
        (report["verdict"].as_str().unwrap().to_owned(), report["confirmed"].as_bool())
    };
    assert_eq!(settled("master", "master"), ("holds".into(), Some(false)));
    assert_eq!(settled("wildcard_race", "wildcard_race"), ("violated".into(), Some(true)));
    assert_eq!(settled("nothing", "nothing"), ("holds".into(), None));
    assert_eq!(settled("exits", "nothing"), ("incomplete".into(), None));
    assert!(scratch.rendez("check t -n 2 -- ./app master").exits(2).stderr.contains("has 3 ranks"));
}

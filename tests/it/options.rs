//! Every option acts or is refused, and what is printed says all that a script needs.

use crate::support::{Scratch, rendez};
use serde_json::json;

const FANIN: &str = "examples/scenarios/fanin.toml";

#[test]
fn reports_exit_status_is_that_of_its_verdict() {
    let folder = Scratch::new();
    let traces = "S=$ROOT/examples/scenarios; rendez sim $S/fanin.toml --trace fine
        rendez check $S/head-to-head.toml --trace hangs; rendez sim $S/fanin.toml --max-states 5 --trace cut";
    folder.shell(traces).exits(3);
    for (arguments, status) in [
        ("fine", 0),
        ("hangs", 1),
        ("hangs --json", 1),
        ("cut", 3),
        ("cut hangs", 1),
        ("hangs -o page.html", 0),
    ] {
        folder.rendez(&format!("report {arguments}")).exits(status);
    }
}

#[test]
fn an_exact_replay_keeps_to_its_budgets() {
    let folder = Scratch::new();
    folder.shell("rendez sim \"$ROOT/examples/scenarios/fanin.toml\" --trace t").exits(0);
    folder.rendez("replay t --max-states 100000 --max-time 1h").exits(0);
    for (budget, cause) in [
        ("--max-states 5", "after 5 events"),
        ("--max-time 0", "time limit"),
        ("--max-memory 1KiB", "memory limit"),
    ] {
        assert!(folder.rendez(&format!("replay t {budget}")).exits(3).stdout.contains(cause), "{budget}");
    }
}

#[test]
fn json_says_whether_a_list_of_outcomes_is_complete() {
    let complete =
        |options| rendez(&format!("check {FANIN} --json {options}")).json()["outcomes_complete"].take();
    assert_eq!(complete("--outcomes"), true);
    assert_eq!(complete("--outcomes --max-states 20"), false);
    assert_eq!(complete(""), json!(null));
}

#[test]
fn coverage_is_listed_in_brief_too() {
    let unreached = |options| {
        let text = rendez(&format!("check {FANIN} --coverage {options}")).exits(0).stdout;
        let lines = text.lines().skip_while(|line| !line.starts_with("  unreached"));
        lines.take_while(|line| line.starts_with("  ")).map(String::from).collect::<Vec<_>>()
    };
    assert!(!unreached("").is_empty());
    assert_eq!(unreached("--brief"), unreached(""));
}

#[test]
fn doubting_the_engine_widens_the_search_of_a_program() {
    let folder = Scratch::with_app("tests/mpi/hello.c");
    let states = |option| {
        folder.rendez(&format!("check --json {option} -n 2 -- ./app")).exits(0).json()["states"].as_u64()
    };
    assert!(states("--doubt-engine") > states(""));
}

#[test]
fn an_option_that_cannot_act_is_refused_and_a_budget_is_warned_of() {
    let folder = Scratch::with_app("tests/mpi/hello.c");
    folder.shell("cp \"$ROOT/examples/scenarios/fanin.toml\" a.toml && rendez sim a.toml --trace t").exits(0);
    for (arguments, option) in [
        ("check a.toml --max-polls 3", "--max-polls"),
        ("check t --max-compute 3", "--max-compute"),
        ("sim a.toml --allow-unfreed", "--allow-unfreed"),
        ("check a.toml --brief --outcomes", "--outcomes"),
        ("sim a.toml --brief --json", "--json"),
        ("run --brief -n 2 -- ./app", "--brief"),
        ("replay t --debug 0 --transport tcp", "--debug"),
        ("replay t --debug 0 --force-matches", "--debug"),
        ("report t --json --from 1us", "--from"),
        ("export t -o t.jsonl --set n=2", "--set"),
        ("export a.toml --set eager_limit=8", "profile key"),
        ("bench --transport tcp --rings-at-sender", "--rings-at-sender"),
    ] {
        folder.rendez(arguments).exits(2).says(option);
    }
    for arguments in
        ["sim --threads 2 -n 2 -- ./app", "sim a.toml --threads 2", "replay t --transport shm --max-states 1"]
    {
        folder.rendez(arguments).exits(0).says("has no effect");
    }
}

#[test]
fn rank_0_reads_the_redirected_input_in_every_run_and_a_pipe_is_left_unread() {
    let folder = Scratch::new();
    let program = r#"
        #include <assert.h>
        #include <mpi.h>
        #include <stdio.h>
        int main(int argc, char **argv) {
          int rank, first, last, banned = -1;
          MPI_Init(&argc, &argv);
          MPI_Comm_rank(MPI_COMM_WORLD, &rank);
          if (rank) MPI_Send(&rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
          else MPI_Recv(&first, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
          assert((scanf("%d", &banned) == 1) == (rank == 0));
          if (!rank) MPI_Recv(&last, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
          assert(rank || first != banned);
          MPI_Finalize();
        }"#;
    folder.write("app.c", program).write("two", "2\n").write("it's 7", "7\n");
    folder.shell("rendez cc -g app.c -o app").exits(0);
    for job in [r#"check -n 3 -- ./app < "it's 7""#, r#"sim -n 3 --input "it's 7" -- ./app < two"#] {
        assert_eq!(folder.shell(&format!("rendez {job}")).exits(0).stderr, "");
    }
    let report = folder.shell("rendez check -n 3 --trace t -- ./app < two").exits(1).stdout;
    let repeat = report.rsplit_once("\n  repeat ").expect("a violation can be repeated").1;
    for command in [repeat, "rendez replay t -- ./app < two"] {
        assert!(folder.shell(command).exits(1).stdout.contains("first != banned"), "{command}");
    }
    let piped = folder.shell("(rendez check -n 3 -- ./app >&2; cat) <<END\n7\nEND").exits(0);
    assert_eq!(piped.says("use `--input FILE`").stdout, "7\n");
    folder.rendez("check -n 3 --input absent -- ./app").exits(2).says("cannot use absent as the input");
    folder.rendez("check a.toml --input two").exits(2).says("only with a program");
}

#[test]
fn the_repeat_command_keeps_every_byte_of_its_arguments() {
    let folder = Scratch::with_app("examples/programs/send_first.c");
    folder.write("logged", "printf '%s\\0' \"$@\" > arguments; exec ./app");
    let odd = r#""$(printf '\033[31mred')" "$(printf 'caf\351')" 'a\nb' "$(printf 'x\ty\nz')" '' --"#;
    let repeat = |command: &str| {
        let text = folder.shell(command).exits(1).stdout;
        text.split_once("\n  repeat ").expect("a violation can be repeated").1.to_owned()
    };
    let printed = repeat(&format!("rendez check -n 2 --allow files -- sh logged {odd}"));
    let given = folder.read("arguments");
    std::fs::remove_file(folder.path("arguments")).unwrap();
    assert_eq!(repeat(&printed), printed);
    assert_eq!(folder.read("arguments"), given);

    let printed = repeat(
        r#"N=$(printf '\351\033.toml'); cp "$ROOT/examples/scenarios/head-to-head.toml" $N; rendez check $N"#,
    );
    assert_eq!(repeat(&printed), printed);
}

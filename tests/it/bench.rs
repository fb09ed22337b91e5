//! `rendez bench` and `rendez doctor`. Nothing here depends on how fast the machine is.

use crate::support::{Scratch, rendez};
use serde_json::Value;

const BRIEFLY: &str = "bench --quick --samples 1";

fn rows(column: &Value) -> Vec<(&str, u64)> {
    let figures = column["figures"].as_array().unwrap();
    assert!(figures.iter().all(|figure| figure["value"].as_f64().unwrap() > 0.0), "{column}");
    figures.iter().map(|it| (it["metric"].as_str().unwrap(), it["size"].as_u64().unwrap())).collect()
}

#[test]
fn json_has_a_line_for_each_transport_with_the_rows_that_were_asked_for() {
    let asked = "--transport shm,tcp --mechanism auto --metric match,wildcard --json";
    let columns = rendez(&format!("{BRIEFLY} {asked}")).exits(0).json_lines();
    assert_eq!(columns.iter().map(|column| &column["transport"]).collect::<Vec<_>>(), ["shm", "tcp"]);
    for column in &columns {
        assert_eq!(rows(column), [("match", 100), ("match", 1000), ("match", 10_000), ("wildcard", 10_000)]);
    }
}

#[test]
fn the_table_and_the_plot_have_each_mechanism_and_every_byte_is_checked() {
    let folder = Scratch::new();
    let asked = "--transport shm --mechanism copy,both-heap --metric latency --size 5001,300KB --touch";
    let table = folder.rendez(&format!("{BRIEFLY} {asked} --plot out.svg")).exits(0).stdout;
    let lines: Vec<Vec<_>> = table.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(lines[..2], [["shm", "shm"], ["copy", "both-heap"]]);
    let titles: Vec<_> = lines[2..].iter().map(|line| line[0]).collect();
    assert_eq!(titles, ["latency", "latency", "floor,", "time", "mapped", "touched", "allocations"]);
    let plot = std::fs::read_to_string(folder.path("out.svg")).unwrap();
    assert!(plot.starts_with("<svg") && plot.contains("shm copy") && plot.contains("shm both-heap"));
}

#[test]
fn a_single_size_is_plotted_too() {
    let folder = Scratch::new();
    folder.rendez(&format!("{BRIEFLY} --transport shm --mechanism auto --size 8 --plot out.svg")).exits(0);
    let plot = std::fs::read_to_string(folder.path("out.svg")).unwrap();
    assert!(plot.contains("<circle") && plot.contains("shm auto"), "{plot}");
}

#[test]
fn buffers_can_be_put_in_each_cache_state() {
    for state in ["invalid", "exclusive", "modified"] {
        let asked = format!("--transport shm --mechanism auto --size 0,70001 --cache {state} --json");
        let column = rendez(&format!("{BRIEFLY} {asked}")).exits(0).json();
        assert_eq!(column["cache"], state);
        assert_eq!(rows(&column), [("latency", 0), ("latency", 70_001)]);
    }
}

#[test]
fn one_command_compares_every_mechanism_in_every_cache_state() {
    let table =
        rendez(&format!("{BRIEFLY} --compare cache --size 8KiB --mechanism copy,get-heap")).exits(0).stdout;
    let lines: Vec<&str> = table.lines().map(str::trim).collect();
    assert!(lines[1].starts_with("invalid") && lines[1].ends_with("modified / exclusive"), "{table}");
    assert!(lines[2].starts_with("8 KiB, copy ") && lines[3].starts_with("8 KiB, get-heap "), "{table}");
    assert!(lines.len() == 4 && !table.contains(" -"), "{table}");
}

#[test]
fn copying_and_sending_in_place_are_timed_on_reused_and_on_fresh_buffers() {
    let asked = "--compare zero-copy --transport tcp --size 100KB --json";
    let columns = rendez(&format!("{BRIEFLY} {asked}")).exits(0).json_lines();
    let kinds: Vec<_> =
        columns.iter().map(|it| format!("{} {}", it["mechanism"].as_str().unwrap(), it["fresh"])).collect();
    assert_eq!(kinds, ["auto-copy false", "auto-copy true", "get false", "get true"]);
    assert!(columns.iter().all(|column| rows(column) == [("latency", 100_000)]));
}

#[test]
fn the_size_from_which_sending_in_place_wins_follows_the_cost_of_registering() {
    let verdicts = |settings: &str| {
        let asked =
            "bench --compare zero-copy --simulate --profile openmpi-1.3-openib --size 2KiB,32KiB,256KiB";
        let table = rendez(&format!("{asked} {settings}")).exits(0).stdout;
        table.lines().filter_map(|line| Some(line.split_once(" buffers, ")?.1.to_owned())).collect::<Vec<_>>()
    };
    let (early, never) = (
        "copying wins at 2 KiB, and in place wins from 32 KiB to 256 KiB.",
        "copying wins from 2 KiB to 256 KiB.",
    );
    assert_eq!(verdicts(""), [early, never]);
    assert_eq!(verdicts("--set registration_cache=0"), [never, never]);
    assert_eq!(verdicts("--set register_time=1 --set register_page_time=0"), [early, early]);
}

#[test]
fn many_ranks_allocate_a_channel_and_a_ring_for_each_pair_that_talks() {
    let jobs = rendez("bench --ranks 5 --json").exits(0).json_lines();
    let figures = |job: &Value, key| {
        job["shared_memory"]
            .as_array()
            .unwrap()
            .iter()
            .map(|rank: &Value| rank[key].as_u64().unwrap())
            .collect::<Vec<_>>()
    };
    let allocations: Vec<u64> = jobs.iter().map(|job| figures(job, "allocations").iter().sum()).collect();
    assert_eq!(allocations, [10, 10, 8, 8, 40, 40]);
    // With the rings of a fan-in at their senders, rank 0 maps every segment, and holds no ring.
    let (mapped, touched) = (
        [2, 3].map(|job| figures(&jobs[job], "mapped_bytes")[0]),
        [2, 3].map(|job| figures(&jobs[job], "touched_bytes")[0]),
    );
    assert!(mapped[1] == 5 * mapped[0] && touched[1] <= touched[0], "{mapped:?} {touched:?}");
    assert!(jobs.iter().all(|job| figures(job, "start_ns").iter().all(|&ns| ns > 0)));
}

#[test]
fn what_cannot_be_measured_is_refused_before_anything_runs() {
    let refusal = |asked: &str| rendez(&format!("bench --transport shm {asked}")).exits(2).stderr;
    assert!(refusal("--mechanism copy --metric rate").contains("copy moves none of these rows' messages"));
    assert!(refusal("--compare cache --size 8").contains("--compare needs sizes above 1 KiB"));
    assert!(refusal("--compare zero-copy --mechanism put").contains("picks its own mechanisms"));
    rendez("bench --compare cache --simulate").exits(2).says("the simulator has no caches");
    assert!(refusal("--set eager_limt=1").contains("eager_limit"));
    assert!(refusal("--plot /no/such/folder/out.svg").contains("its folder does not exist"));
    assert!(refusal("--size 65MiB").contains("at most 64 MiB"));
    assert!(refusal("--metric rate --size 0").contains("rate needs a size of at least 1"));
}

#[test]
fn a_fitted_profile_loads_and_replaces_no_other_file() {
    let folder = Scratch::new();
    let fit = |file| folder.rendez(&format!("{BRIEFLY} --transport shm --save-profile {file}"));
    assert!(fit("here.toml").exits(0).stdout.contains("shm, 8 of 512 KiB"));
    let resolved = |name| folder.rendez(&format!("profiles {name} --resolved")).exits(0).stdout;
    let (fitted, native) = (resolved("here.toml"), resolved("native"));
    let table =
        |text: &str, name| text.split("\n[").find(|table| table.starts_with(name)).unwrap().to_owned();
    assert!(table(&fitted, "local") != table(&native, "local"));
    assert_eq!(table(&fitted, "remote"), table(&native, "remote"));
    folder.write("mine.toml", "extends = 'native'");
    assert!(fit("mine.toml").exits(2).stderr.contains("is not a fitted profile, so it is not replaced"));
}

#[test]
fn the_doctor_says_what_works_and_follows_the_profile() {
    let found = rendez("doctor --json --profile openmpi-1.3-sm").exits(0).json();
    let mechanisms = found["mechanisms"].as_array().unwrap();
    assert!(mechanisms[0]["name"] == "shared memory" && mechanisms[0]["available"] == true);
    assert!(mechanisms.iter().all(|mechanism| mechanism["detail"] != ""));
    let bands = found["paths"][0]["bands"].as_array().unwrap();
    assert_eq!(bands.iter().map(|band| &band["from_bytes"]).collect::<Vec<_>>(), [0, 4025]);
    assert!(rendez("doctor").exits(0).stdout.contains("shared memory, ordinary buffers, under native:"));
}

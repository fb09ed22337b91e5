use super::*;
use rendez_model::source::{InputError, Source};
use std::collections::BTreeSet;

fn parse(text: &str) -> Result<Profile, InputError> {
    Profile::parse(&Source::new("p.toml", text).unwrap())
}

#[test]
fn the_portable_file_is_the_default() {
    assert_eq!(Profile::builtin("portable").unwrap(), Profile::default());
}

#[test]
fn every_builtin_is_valid_and_loads_again_from_what_it_writes() {
    for (name, _) in Profile::BUILTINS {
        let profile = Profile::builtin(name).unwrap();
        profile.validate().unwrap();
        assert_eq!(parse(&profile.to_toml()).unwrap(), profile);
    }
}

#[test]
fn every_cost_per_byte_loads_again_from_what_it_writes() {
    use value::{Bandwidth, Kind};
    for byte_ps in (0..2000).chain([99_999, 999_999, 1_000_000]) {
        assert_eq!(Bandwidth.read(&Bandwidth.write(byte_ps)), Ok(byte_ps));
    }
}

#[test]
fn the_largest_eager_payloads_are_the_libraries() {
    let payload = |name, distance| {
        let link = *Profile::builtin(name).unwrap().link(distance);
        link.eager_limit - link.header_size
    };
    let names = ["openmpi-1.3-sm", "openmpi-1.3-tcp", "openmpi-5-sm", "openmpi-5-tcp", "mpich-ucx"];
    assert_eq!(names.map(|name| payload(name, Distance::Local)), [4024, 65_464, 4016, 65_456, 8112]);
    assert_eq!(payload("openmpi-1.3-sm", Distance::Remote), 65_464);
    assert_eq!(payload("openmpi-1.3-sm", Distance::Own), 131_000);
    assert_eq!(payload("openmpi-5-sm", Distance::Own), 944);
}

#[test]
fn the_particular_beats_the_general_in_any_order() {
    let profile = parse("own.drain = 1\nlocal = { drain = 2, credits = '1 kib' }\ndrain = 3").unwrap();
    assert_eq!(Distance::ALL.map(|distance| profile.link(distance).drain), [1, 2, 3]);
    assert_eq!(Distance::ALL.map(|distance| profile.link(distance).credits), [1024, 1024, 0]);
}

#[test]
fn a_bad_file_is_refused_at_its_place() {
    let texts = [
        "eager_limt = 1",
        "[remot]\nrails = 2",
        "[local]\nmatching = 'fair'",
        "[faults]\nlink_ful = 1",
        "matching = 'round-robbin'",
        "extends = 'openmpi-1.3-shm'",
        "local = 3",
        "fragment_size = 0",
        "sequence_bits = 17",
        "latency = '3 KiB'",
        "bandwidth = '10Gb/s'",
        "window = 1",
        "rails = 3\nsequence_bits = 1",
        "extends = 'openmpi-5-sm'\nrails = 2",
        "offload = true",
        "remote.offload = true",
        "extends = 'native'\nremote = { offload = true, rails = 2 }",
        "extends = 'native'\nremote = { offload = true, promote_after = 2 }",
        "timer_every = '1ms'\ntimer_time = '1ms'",
    ];
    insta::assert_snapshot!(texts.map(|text| parse(text).unwrap_err().to_string()).join("\n\n"));
}

#[test]
fn fields_set_in_code_are_checked_too() {
    let mut profile = Profile::default();
    profile.own.pipeline = 0;
    assert_eq!(
        profile.validate().unwrap_err().message(),
        "`own.pipeline`: `0` is not between 1 and 1073741824"
    );
}

#[test]
fn values_are_written_as_people_would() {
    use value::{Bandwidth, Kind, Size};
    assert_eq!(
        [0, 1025, 3 << 10, 3 << 20, 3 << 30].map(|bytes| Size(0).write(bytes)),
        ["0", "1025", "3KiB", "3MiB", "3GiB"]
    );
    for rate in ["10GB/s", "6GB/s", "700MB/s", "1MB/s"] {
        assert_eq!(Bandwidth.write(Bandwidth.read(rate).unwrap()), rate);
    }
    assert_eq!(Bandwidth.read("6GB/s"), Ok(167), "a cost is rounded to the nearest picosecond");
}

#[test]
fn a_profile_in_a_scenario_is_named_after_what_it_extends() {
    let name = |text: &str| {
        let source = Source::new("s.toml", format!("profile = {text}")).unwrap();
        let table = source.table().unwrap();
        Profile::from_value(&source, table.get("profile").unwrap()).unwrap().name
    };
    assert_eq!(name("'native'"), "native");
    assert_eq!(name("{ extends = 'native' }"), "native");
    assert_eq!(name("{ extends = 'native', drain = 1 }"), "native (changed)");
    assert_eq!(name("{ extends = 'native', name = 'mine' }"), "mine");
}

#[test]
fn files_extend_their_neighbours_but_not_in_a_cycle() {
    let folder = tempfile::tempdir().unwrap();
    let load = |name: &str, text: &str| {
        std::fs::write(folder.path().join(name), text).unwrap();
        Profile::load(folder.path().join(name).to_str().unwrap())
    };
    load("base", "drain = 7").unwrap();
    load("native", "drain = 9").unwrap();
    assert_eq!(load("a.toml", "extends = 'base'").unwrap().local.drain, 7);
    assert_eq!(load("b.toml", "extends = 'native'").unwrap().local, Profile::load("native").unwrap().local);
    assert!(load("c.toml", "extends = 'c.toml'").unwrap_err().message().contains("in a cycle"));
    for missing in ["lost.toml", "no/such"] {
        assert!(Profile::load(missing).unwrap_err().message().starts_with("cannot read"), "{missing}");
    }
}

#[test]
fn the_heap_never_copies_what_other_memory_would_not() {
    let least = |heap_min| LinkProfile { heap_min, rdma_min: 100, ..LinkProfile::default() }.heap_bytes_min();
    assert_eq!([0, 50, 200].map(least), [100, 50, 100]);
}

#[test]
fn a_key_lists_the_names_that_it_takes() {
    assert_eq!(Profile::choices("buffering"), ["eager", "any", "none", "all"].map(String::from));
    assert!(Profile::choices("eager_limit").is_empty());
}

#[test]
fn numbers_and_flags_are_written_bare_and_the_rest_quoted() {
    let text = Profile::default().to_toml();
    for line in ["pipeline = 3", "always_poll = false", "latency = \"1us\"", "[faults]"] {
        assert!(text.lines().any(|written| written == line), "{line}");
    }
}

#[test]
fn every_key_that_is_listed_can_be_set() {
    let written = Profile::default().to_toml();
    let keys = written.lines().skip(1).filter_map(|line| Some(line.split_once(" = ")?.0));
    assert_eq!(Profile::keys().collect::<BTreeSet<_>>(), keys.collect());
    assert!(Profile::keys().all(Profile::has_key) && !Profile::has_key("local.matching"));
}

#[test]
fn values_that_only_just_go_together_are_accepted() {
    for text in [
        "rails = 2\nsequence_bits = 1",
        "window = 2",
        "timer_time = '1ms'",
        "timer_every = '2ns'\ntimer_time = '1ns'",
        "latency = '60s'",
        "drain = 1073741824",
        "matching = 'fair'\nremote.offload = true",
    ] {
        assert_eq!(parse(text).err().map(|error| error.to_string()), None, "{text}");
    }
    assert!(parse("latency = '61s'").is_err() && parse("drain = 1073741825").is_err());
}

#[test]
fn a_host_on_which_no_rank_could_run_is_refused() {
    let refusal = |text| parse(text).err().map(|error| error.message().to_owned()).unwrap_or_default();
    assert!(refusal("time_slice = 0").starts_with("`time_slice` must be longer"));
    assert!(refusal("cores_per_host = 1\ndaemon_core = 'own'").contains("leaves the ranks a core"));
    assert_eq!(refusal("cores_per_host = 1\ndaemon_core = 'shared'\ntime_slice = 1"), "");
}

#[test]
fn the_link_to_oneself_follows_the_local_one_until_they_differ() {
    let mut profile = Profile::default();
    let mut set = |key, value| {
        profile.set(key, value).unwrap();
        Distance::ALL.map(|distance| profile.link(distance).drain)
    };
    assert_eq!(set("local.drain", "1"), [1, 1, 0]);
    assert_eq!(set("own.drain", "2"), [2, 1, 0]);
    assert_eq!(set("local.drain", "3"), [2, 3, 0]);
}

#[test]
fn an_eager_limit_may_have_two_values_until_it_is_set_to_one() {
    let limits = |text| parse(text).map(|it| (it.local.eager_limit, it.local.higher_eager_limit)).unwrap();
    assert_eq!(limits("eager_limit = '2 KiB or 100'"), (100, 2048));
    assert_eq!(limits("eager_limit = '100 or 100'"), (100, 0));
    assert_eq!(limits("extends = 'mpich-ucx'\neager_limit = 100"), (100, 0));
    assert!(parse("eager_limit = '1 or 2 or 3'").is_err());
}

#[test]
fn a_queue_is_bounded_only_on_bounded_links_and_never_changes_a_links_own_descriptors() {
    let in_force = |text: &str| {
        let link = parse(&format!("extends = 'openmpi-5-sm'\n{text}")).unwrap().in_force().local;
        (link.descriptors, [0, 32, 33, 257].map(|len| link.descriptors_for(len)))
    };
    assert_eq!(in_force(""), (0, [1; 4]));
    assert_eq!(in_force("bounded_links = true"), (112, [1, 2, 3, 1]));
    assert_eq!(in_force("bounded_links = true\ndescriptors = 2"), (2, [1; 4]));
}

#[test]
fn each_profile_of_a_library_names_its_versions() {
    for (name, _) in Profile::BUILTINS {
        let is_ours = ["portable", "native"].contains(&name);
        assert_eq!(Profile::builtin(name).unwrap().library_versions.is_empty(), is_ours, "{name}");
    }
}

//! The verbs link on a real device: this host's if it has one, and otherwise Soft-RoCE in a QEMU guest.
//! A guest is slow to boot, so one test runs all the parts.
#![allow(unsafe_code)]

use super::{assert_conforms, killed, outcomes};
use crate::support::{Ran, Scratch, command, rendez};
use rendez_model::{Rank, Scenario, Tag, source::Source};
use rendez_protocols::link::{Arrival, Header, Key, Link, LinkError, Remote, Route, Sent, Token};
use rendez_protocols::profile::Rendezvous;
use rendez_protocols::{Profile, Rights};
use rendez_transports::verbs::{self, Count, Meter, Verbs, VerbsOptions};
use rendez_transports::{
    Device, Directory, Job, LocalDirectory, Region, RunOptions, Transport, Verdict, conformance,
};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const TEST: &str = "links::verbs::verbs_works_on_a_real_device";
const IN_GUEST: &str = "RENDEZ_TEST_IN_GUEST";
const PART: &str = "RENDEZ_TEST_PART";
const DESCRIPTORS: &str = "RENDEZ_VERBS_DESCRIPTORS";

fn netpipe_passes() {
    crate::mpi::netpipe_passes("verbs");
}

macro_rules! parts {
    ($($part:ident,)*) => { [$((stringify!($part), $part as fn()),)*] };
}

#[test]
#[ignore = "system tier: needs an RDMA device, or what .ci/with-soft-roce needs"]
fn verbs_works_on_a_real_device() {
    if std::env::var_os(killed::VICTIM).is_some() {
        return a_killed_peer_is_named();
    }
    if !Job::reports_here() {
        return an_applications_own_memory_stays_registered_until_it_is_unmapped();
    }
    match verbs::probe(&options()) {
        Ok(found) => println!("on {found}"),
        Err(missing) if std::env::var_os(IN_GUEST).is_some() => panic!("{missing}"),
        Err(_) => {
            // From 6.2 and 6.5, Linux pins read-only pages and mapped files by other rules.
            in_a_guest("linux-image-amd64", "memory");
            return in_a_guest("linux-image-6.12-amd64", "");
        }
    }
    let parts = parts! {
        it_conforms,
        a_small_message_is_one_work_request,
        a_stream_signals_one_send_in_sixteen,
        a_long_message_is_neither_copied_nor_registered_again,
        memory_that_is_mapped_again_is_registered_again,
        connections_are_made_on_first_use,
        a_first_send_arrives_though_its_sender_never_calls_again,
        buffers_come_back_from_peers_that_went_quiet,
        read_only_memory_can_be_sent,
        a_receiver_that_is_not_ready_is_waited_for_or_named,
        a_completion_error_names_its_cause,
        a_killed_peer_is_named,
        a_wrong_device_port_or_gid_is_named,
        an_applications_own_memory_stays_registered_until_it_is_unmapped,
        memory_that_changes_is_never_moved_through_a_stale_registration,
        cached_memory_stays_under_the_memlock_limit,
        registered_memory_is_withheld_from_children_on_an_older_kernel,
        a_peer_cannot_write_memory_that_is_only_sent,
        descriptors_grow_with_the_fan_in,
        the_service_level_and_traffic_class_can_be_set,
        a_port_that_flaps_loses_nothing,
        a_low_memlock_limit_is_named,
        netpipe_passes,
        the_compositor_runs_with_each_rendezvous_protocol,
        every_outcome_is_one_that_check_finds,
        a_wildcard_is_fair_across_shared_memory_and_verbs,
        it_is_timed,
    };
    let only = std::env::var(PART).unwrap_or_default();
    let run = |(name, part): &(&str, fn())| {
        let (start, passed) = (Instant::now(), std::panic::catch_unwind(part).is_ok());
        println!("{} {name} ({:.1?})", if passed { "ok    " } else { "FAILED" }, start.elapsed());
        passed
    };
    let results: Vec<bool> =
        parts.iter().filter(|(name, _)| only.split(',').any(|part| name.contains(part))).map(run).collect();
    assert!(!results.is_empty() && !results.contains(&false));
}

/// Boots a kernel, and runs the parts whose names contain `parts`, unless the environment names others.
fn in_a_guest(kernel: &str, parts: &str) {
    registration_program();
    let inner = super::rerun(TEST);
    let mut guest = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.ci/with-soft-roce"));
    guest.arg(inner.get_program()).args(inner.get_args()).env(IN_GUEST, "1").env("SOFT_ROCE_TIMEOUT", "900");
    guest.env("SOFT_ROCE_KERNEL", kernel).env(PART, std::env::var(PART).as_deref().unwrap_or(parts));
    // Pinning the usual 8 MiB for each of some hundred links would be most of an emulator's work.
    guest.env(DESCRIPTORS, "64");
    // On a loaded host, one emulated processor would spin while it waits for the other.
    guest.env("SOFT_ROCE_CPUS", "1");
    assert!(guest.status().expect("the script starts").success());
}

fn options() -> VerbsOptions {
    VerbsOptions::from_env().unwrap()
}

fn open(directory: Arc<dyn Directory>, options: VerbsOptions) -> Result<Verbs, LinkError> {
    // SAFETY: The runtime or the kit drives the link, or else a test whose memory is never freed.
    unsafe { Verbs::open(directory, options) }
}

fn job<const N: usize>(options: VerbsOptions) -> [Verbs; N] {
    let directories = LocalDirectory::job(N as u32);
    std::array::from_fn(|rank| open(directories[rank].clone(), options.clone()).unwrap())
}

fn to(rank: usize) -> Route {
    Route { peer: Rank(rank as u32), lane: 0 }
}

/// Memory that is never freed.
fn memory(len: usize) -> Region {
    // SAFETY: The bytes are leaked, and each part gives them to one link at a time.
    unsafe { Region::new(vec![0; len].leak().as_mut_ptr(), len) }
}

fn next(link: &mut Verbs) -> Result<Arrival, LinkError> {
    let start = Instant::now();
    loop {
        if let Some(arrival) = link.poll(|_, _| true)? {
            return Ok(arrival);
        }
        assert!(start.elapsed() < Duration::from_secs(60), "nothing arrived");
        link.sleep(Duration::from_secs(1))?;
    }
}

fn send(link: &mut Verbs, rank: usize, payload: Region) -> Result<(), LinkError> {
    let start = Instant::now();
    while link.send(to(rank), &Header::new([0]), payload, None)? == Sent::Refused {
        assert!(start.elapsed() < Duration::from_secs(60), "a send was never accepted");
        link.sleep(Duration::from_millis(10))?;
        link.poll(|_, _| false)?;
    }
    Ok(())
}

/// Runs a program for each rank on the engine, under `native`'s protocols between hosts, and returns each
/// rank's counts.
fn counts<const N: usize>(rendezvous: Rendezvous, programs: [&str; N]) -> [Meter; N] {
    let process = |(rank, program)| format!("[[process]]\nranks = \"{rank}\"\nprogram = \"{program}\"\n");
    let text: String = programs.into_iter().enumerate().map(process).collect();
    let scenario = Scenario::parse(&Source::new("counts.toml", text).unwrap(), &[]).unwrap();
    let mut profile = Profile::builtin("native").unwrap();
    profile.remote.rendezvous = rendezvous;
    profile.local = profile.remote;
    let (options, meters) =
        (options().fitted_to(&profile.local), Mutex::new([(); N].map(|()| Meter::default())));
    let metered = |directory: Arc<dyn Directory>| {
        let rank = directory.rank().index();
        open(directory, options.clone()).inspect(|link| meters.lock().unwrap()[rank] = link.meter())
    };
    let report = Job::new(profile).run_workload_on(metered, &scenario, RunOptions::default()).unwrap();
    assert_eq!(report.verdict, Verdict::Passed);
    meters.into_inner().unwrap()
}

fn it_conforms() {
    assert_conforms(
        &conformance::check_with(|directory| open(directory, options()), super::patient()),
        &["offers", "landing", "races"],
    );
}

fn a_small_message_is_one_work_request() {
    for size in [8, 1000] {
        let ping = format!("repeat 50 {{ send(to=1, size={size}); recv(from=1) }}");
        let pong = format!("repeat 50 {{ recv(from=0); send(to=0, size={size}) }}");
        let [ping, pong] = counts(Rendezvous::Get, [&ping, &pong]);
        assert_eq!([ping.get(Count::WorkRequests), pong.get(Count::WorkRequests)], [50, 50]);
        // A send that comes before its connection is open waits in a buffer.
        assert!(size > 8 || ping.get(Count::Inline) >= 49);
    }
}

fn a_stream_signals_one_send_in_sixteen() {
    for size in [8, 1000] {
        let sender = format!("repeat 10 {{ repeat 64 {{ send(to=1, size={size}) }}; recv(from=1) }}");
        let [sender, _] =
            counts(Rendezvous::Get, [&sender, "repeat 10 { repeat 64 { recv(from=0) }; send(to=0) }"]);
        assert_eq!([sender.get(Count::WorkRequests), sender.get(Count::Signalled)], [640, 40]);
    }
}

fn a_long_message_is_neither_copied_nor_registered_again() {
    for (rendezvous, reads, writes) in
        [(Rendezvous::Get, true, false), (Rendezvous::Put, false, true), (Rendezvous::Both, true, true)]
    {
        let programs = [
            "repeat 5 { send(to=1, size=1MiB, buffer=0) }",
            "repeat 5 { recv(from=0, size=1MiB, buffer=0) }",
        ];
        let [sender, receiver] = counts(rendezvous, programs);
        for meter in [&sender, &receiver] {
            assert_eq!(
                [meter.get(Count::Registrations), meter.get(Count::CopiedBytes)],
                [1, 0],
                "{rendezvous:?}"
            );
        }
        assert_eq!((receiver.get(Count::Reads) >= 5, sender.get(Count::Writes) >= 5), (reads, writes));
    }
}

/// A stale registration would still name the old pages, and the monitor would see the wrong bytes.
fn memory_that_is_mapped_again_is_registered_again() {
    let sender = "for i in 0..3 { send(to=1, size=1MiB, value=i, buffer=0); unmap(0) }";
    for rendezvous in [Rendezvous::Get, Rendezvous::Put] {
        let meters = counts(rendezvous, [sender, "repeat 3 { recv(from=0, size=1MiB, buffer=0); unmap(0) }"]);
        assert_eq!(meters.map(|meter| meter.get(Count::Registrations)), [3, 3]);
    }
}

fn connections_are_made_on_first_use() {
    let meters = counts(Rendezvous::Get, ["send(to=1); send(to=2)", "recv(from=0)", "recv(from=0)", ""]);
    assert_eq!(meters.map(|meter| meter.get(Count::Connections)), [2, 1, 1, 0]);
}

fn a_first_send_arrives_though_its_sender_never_calls_again() {
    let [mut a, mut b] = job(options());
    assert_eq!(a.send(to(1), &Header::new([0]), memory(100), None), Ok(Sent::Done));
    assert!(matches!(next(&mut b), Ok(Arrival::Packet { len: 100, .. })));
}

/// Twelve peers each hold too few buffers for a signalled send, and together more than there are.
fn buffers_come_back_from_peers_that_went_quiet() {
    let [mut a, mut others @ ..] = job::<13>(options());
    let payload = memory(1000);
    for (index, other) in others.iter_mut().enumerate() {
        (0..12)
            .try_for_each(|_| send(&mut a, index + 1, payload).and_then(|()| next(other)).map(drop))
            .unwrap();
    }
    assert!(a.meter().get(Count::WorkRequests) > 144);
}

fn read_only_memory_can_be_sent() {
    static TEXT: [u8; 20_000] = [b'x'; 20_000];
    let [mut a, mut b] = job(options());
    // SAFETY: The bytes are static, and are only read.
    let (from, into) = (unsafe { Region::new(TEXT.as_ptr(), TEXT.len()) }, memory(TEXT.len()));
    let remote =
        Remote { address: from.as_ptr() as u64, key: a.register(from.limited_to(Rights::Read)).unwrap() };
    let key = b.register(into).unwrap();
    assert_eq!(b.get(to(0), into, key, remote, Token(1)), Ok(Sent::Later));
    assert_eq!(next(&mut b), Ok(Arrival::Finished { peer: Rank(0), token: Token(1) }));
    assert!(into.with_bytes(|bytes| bytes == TEXT));
}

fn a_receiver_that_is_not_ready_is_waited_for_or_named() {
    let few = VerbsOptions { descriptors: Some(4), ..options() };
    let [mut a, mut b] = job(few.clone());
    (0..30).try_for_each(|_| send(&mut a, 1, Region::EMPTY)).unwrap();
    std::thread::sleep(Duration::from_millis(300));
    (0..30).try_for_each(|_| next(&mut b).map(drop)).unwrap();

    let [mut a, _b] = job(VerbsOptions { not_ready_retries: 1, ..few });
    let error =
        (0..30).try_for_each(|_| send(&mut a, 1, Region::EMPTY)).and_then(|()| next(&mut a)).unwrap_err();
    assert!(error.peer == Some(Rank(1)) && error.cause.contains("no receive descriptor free"), "{error}");
}

fn a_completion_error_names_its_cause() {
    let [mut a, _b] = job(options());
    let into = memory(64);
    let key = a.register(into).unwrap();
    assert_eq!(
        a.get(to(1), into, key, Remote { address: 4096, key: Key(0x7654_3210) }, Token(1)),
        Ok(Sent::Later)
    );
    let error = next(&mut a).unwrap_err();
    assert!(error.peer == Some(Rank(1)) && error.cause.contains("remote access error"), "{error}");
}

fn a_killed_peer_is_named() {
    killed::check(TEST, |directory| open(directory, options()));
}

fn a_wrong_device_port_or_gid_is_named() {
    let port = verbs::probe(&options()).unwrap().port;
    let why = |options| verbs::probe(&options).unwrap_err().cause;
    let named = VerbsOptions { device: Some(port.device.clone()), ..options() };
    assert!(
        why(VerbsOptions { device: Some("absent0".into()), ..options() })
            .contains(&format!("{} is not `absent0`", port.device))
    );
    assert!(why(VerbsOptions { port: Some(9), ..named.clone() }).contains("has no port 9"));
    assert!(why(VerbsOptions { gid_index: Some(250), ..named }).contains("has no GID at index 250"));
}

/// How much of this process's memory is registered, in KiB.
fn pinned() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmPin:")).unwrap();
    line.trim_end_matches("kB").trim().parse().unwrap()
}

/// Nothing tells Rendez of the unmapping, and a stale registration would move the old pages' bytes.
fn an_applications_own_memory_stays_registered_until_it_is_unmapped() {
    const LEN: usize = 1 << 20;
    let job = Job { command: Some(super::rerun(TEST)), ..Job::new(Profile::builtin("native").unwrap()) };
    let pins = job.on(Transport::Verbs).run(2, |world| {
        let (mut at, mut pins) = (std::ptr::null_mut(), Vec::new());
        world.barrier();
        let before = pinned();
        for round in 1..=6 {
            let flags =
                libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | if round == 1 { 0 } else { libc::MAP_FIXED };
            // SAFETY: The mapping is this test's own, and the last round's slice of it is gone.
            let bytes = unsafe {
                if round % 2 == 1 {
                    at = libc::mmap(at, LEN, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
                }
                std::slice::from_raw_parts_mut(at.cast::<u8>(), LEN)
            };
            if world.rank() == Rank(0) {
                bytes.fill(round);
                world.send(Rank(1), Tag(0), bytes).unwrap();
            } else {
                world.recv(Rank(0), Tag(0), bytes).unwrap();
                assert!(bytes.iter().all(|byte| *byte == round), "round {round}");
            }
            pins.push(pinned() - before);
        }
        pins
    });
    assert_eq!(pins.unwrap(), [[1024; 6]; 2], "one registration is kept between the messages");
}

const COMPOSITOR: &str = "run examples/scenarios/compositor.toml --transport verbs --json";

/// The binary, under a limit on locked memory.
fn with_memlock(kib: u32) -> Command {
    // Root may lock any amount, unless it gives up that right.
    let script = r#"ulimit -l "$1"; shift; [ "$(id -u)" != 0 ] || set -- setpriv --bounding-set -ipc_lock "$@"; exec "$@""#;
    let mut command = Command::new("sh");
    command
        .args(["-c", script, "sh", &kib.to_string(), env!("CARGO_BIN_EXE_rendez")])
        .env_remove(DESCRIPTORS);
    command
}

/// Builds `registration.c` once, before any guest boots.
fn registration_program() -> &'static str {
    const PROGRAM: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/registration");
    static BUILT: std::sync::Once = std::sync::Once::new();
    if std::env::var_os(IN_GUEST).is_none() {
        BUILT.call_once(|| {
            _ = rendez(&format!("cc -rdynamic tests/it/links/registration.c -o {PROGRAM}")).exits(0)
        });
    }
    PROGRAM
}

/// Runs cases of `registration.c`, and asserts that they pass with no warning.
fn assert_cases_pass(mut rendez: Command, options: &str, cases: &str) {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    rendez.current_dir(&folder).env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    rendez.args(["run", "-n", "2", "--transport", "verbs"]).args(options.split_whitespace());
    let ran = Ran::from(rendez.args(["--", registration_program()]).args(cases.split(' ')).output().unwrap())
        .exits(0);
    assert_eq!(
        (ran.stdout.lines().collect::<Vec<_>>(), ran.stderr.as_str()),
        (cases.split(' ').collect(), "")
    );
}

fn memory_that_changes_is_never_moved_through_a_stale_registration() {
    let cases = "freed truncated_file pages_removed_by_a_child file_on_disk once_read_only remapped";
    assert_cases_pass(command(), "", &format!("{cases} many_buffers forked"));
    assert_cases_pass(command(), "--set remote.rendezvous=both", cases);
}

fn cached_memory_stays_under_the_memlock_limit() {
    assert_cases_pass(with_memlock(12 << 10), "", "much_memory");
}

fn registered_memory_is_withheld_from_children_on_an_older_kernel() {
    let mut rendez = command();
    rendez.env("OLD_KERNEL", "1");
    assert_cases_pass(rendez, "", "forked");
}

fn a_peer_cannot_write_memory_that_is_only_sent() {
    let [mut a, mut b] = job(options());
    let (sent, from) = (memory(64).limited_to(Rights::Read), memory(64));
    from.fill_from(&[1; 64]);
    let remote = Remote { address: sent.as_ptr() as u64, key: a.register(sent).unwrap() };
    let key = b.register(from).unwrap();
    assert_eq!(b.put(to(0), from, key, remote, Token(1)), Ok(Sent::Later));
    assert!(next(&mut b).unwrap_err().cause.contains("remote access error"));
    assert!(sent.with_bytes(|bytes| bytes == [0; 64]));
}

/// Four peers send more than the first 64 descriptors hold to a rank that does not poll, and none is retried.
fn descriptors_grow_with_the_fan_in() {
    let options =
        VerbsOptions { descriptors: None, payload_bytes: 128 << 10, not_ready_retries: 0, ..options() };
    let [mut root, mut leaves @ ..] = job::<5>(options);
    for leaf in &mut leaves {
        send(leaf, 0, Region::EMPTY).and_then(|()| next(&mut root)).unwrap();
    }
    for leaf in &mut leaves {
        (0..28).try_for_each(|_| send(leaf, 0, Region::EMPTY)).unwrap();
    }
    std::thread::sleep(Duration::from_millis(300));
    (0..4 * 28).try_for_each(|_| next(&mut root).map(drop)).unwrap();
    assert_eq!([&root, &leaves[0]].map(|link| link.meter().get(Count::Descriptors)), [128, 64]);
}

/// What `rendez doctor` says of verbs, with these variables set.
fn diagnosis(variables: &[(&str, &str)]) -> String {
    let ran = Ran::from(command().arg("doctor").envs(variables.iter().copied()).output().unwrap()).exits(0);
    ran.stdout.lines().find_map(|line| line.strip_prefix("verbs ")).unwrap().trim().into()
}

fn the_service_level_and_traffic_class_can_be_set() {
    let said = diagnosis(&[("RENDEZ_VERBS_SERVICE_LEVEL", " 3"), ("RENDEZ_VERBS_TRAFFIC_CLASS", "0x6A")]);
    assert!(said.starts_with("yes") && said.contains("service level 3, traffic class 106"), "{said}");
    let [mut a, mut b] = job(VerbsOptions { traffic_class: 106, ..options() });
    send(&mut a, 1, Region::EMPTY).and_then(|()| next(&mut b)).unwrap();
}

/// Changes the guest's own devices. On a real host it does nothing, and says so by returning false.
fn configure_guest(command: &str) -> bool {
    let in_guest = std::env::var_os(IN_GUEST).is_some();
    if in_guest {
        let words: Vec<_> = command.split(' ').collect();
        assert!(
            Command::new(words[0])
                .args(&words[1..])
                .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")
                .status()
                .unwrap()
                .success()
        );
    } else {
        println!("not run on a real host: {command}");
    }
    in_guest
}

/// Sends a packet while the guest's port is down, brings the port up, and expects the packet.
fn assert_arrives_across_an_outage([mut a, mut b]: [Verbs; 2], down: &str, up: &str) {
    if !configure_guest(&format!("ip link set roce0 {down}")) {
        return;
    }
    // Linux may take a second to report a lost carrier.
    std::thread::sleep(Duration::from_millis(1200));
    let sent = send(&mut a, 1, memory(100));
    std::thread::sleep(Duration::from_millis(500));
    configure_guest(&format!("ip link set roce0 {up}"));
    std::thread::sleep(Duration::from_millis(1200));
    assert_eq!((sent, a.poll(|_, _| true)), (Ok(()), Ok(None)), "{down}");
    let arrival = next(&mut b);
    assert!(matches!(arrival, Ok(Arrival::Packet { len: 100, .. })), "{down}: {arrival:?}");
}

fn a_port_that_flaps_loses_nothing() {
    let [mut a, mut b] = job(options());
    send(&mut a, 1, Region::EMPTY).and_then(|()| next(&mut b)).unwrap();
    assert_arrives_across_an_outage([a, b], "carrier off", "carrier on");
    // With the interface down there is no route, so a new connection has to wait.
    assert_arrives_across_an_outage(job(options()), "down", "up");
}

fn a_low_memlock_limit_is_named() {
    let limited =
        |kib, arguments: &str| Ran::from(with_memlock(kib).args(arguments.split(' ')).output().unwrap());
    let refused = limited(64, COMPOSITOR).exits(2);
    assert!(refused.stdout.contains("the limit on locked memory is 64 KiB"), "{refused:?}");
    let long = "--profile native --set size=4MiB --set servers=1 --set frames=1 --set max_bypass=9";
    let copied = limited(8192, &format!("{COMPOSITOR} {long}")).exits(0);
    assert!(
        copied.stderr.contains("copies a long message") && copied.stderr.contains("8192 KiB"),
        "{copied:?}"
    );
}

fn the_compositor_runs_with_each_rendezvous_protocol() {
    outcomes::assert_the_compositor_runs(Transport::Verbs, "openmpi-1.3-openib");
}

fn every_outcome_is_one_that_check_finds() {
    outcomes::assert_among_those_checked(Transport::Verbs, 12);
}

fn a_wildcard_is_fair_across_shared_memory_and_verbs() {
    outcomes::assert_wildcards_are_fair(Transport::Verbs);
}

/// Prints every figure of a real device. A guest's figures mean little, so one row shows that it can be done.
fn it_is_timed() {
    let little = std::env::var_os(IN_GUEST).map(|_| "--mechanism auto --metric match --size 100 --samples 1");
    let table = rendez(&format!("bench --transport verbs {}", little.unwrap_or_default())).exits(0).stdout;
    assert!(table.contains("verbs") && table.contains("match 100,"), "{table}");
    println!("{table}");
}

#[test]
fn a_device_that_is_missing_is_reported() {
    let ran = Ran::from(
        command().args(COMPOSITOR.split(' ')).env("RENDEZ_VERBS_DEVICE", "absent0").output().unwrap(),
    );
    let cause =
        verbs::probe(&VerbsOptions { device: Some("absent0".into()), ..options() }).unwrap_err().cause;
    assert!(ran.exits(2).json()["message"].as_str().unwrap().contains(&cause), "{cause}");
}

#[test]
fn a_setting_that_is_out_of_range_is_named_with_its_range() {
    let said = diagnosis(&[("RENDEZ_VERBS_SERVICE_LEVEL", "16")]);
    assert_eq!(said, "no   RENDEZ_VERBS_SERVICE_LEVEL=16: expected a number from 0 to 15");
}

#[test]
#[ignore = "system tier: needs a C compiler and libibverbs-dev"]
fn doctor_passes_over_unfit_devices_and_limited_memberships() {
    let scratch = Scratch::new();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/links/devices.c");
    let built = Command::new("cc")
        .args(["-shared", "-fPIC", source, "-o"])
        .arg(scratch.path("libibverbs.so.1"))
        .output();
    Ran::from(built.unwrap()).exits(0);
    let folder = scratch.path("").display().to_string();
    let said = |name, value| diagnosis(&[("LD_LIBRARY_PATH", &folder), (name, value)]);
    let best = said("RENDEZ_VERBS_DEVICE", "");
    assert!(best.starts_with("yes  hca0 port 1, InfiniBand, LID 7, P_Key 0x8012, "), "{best}");
    assert!(best.ends_with("registrations are not cached, so that forking is safe"), "{best}");
    assert!(said("RENDEZ_VERBS_PKEY", "0xffff").contains("P_Key 0x7fff (a limited member)"));
    assert_eq!(
        said("RENDEZ_VERBS_PKEY", "3"),
        "no   verbs: no RDMA port can be used: efa_0 has no reliable connections; \
         cxgb4_0 is an iWARP device, and only InfiniBand and RoCE are supported; \
         irdma0 has no shared receive queues; hca0 port 1 is not in partition 0x0003"
    );
}

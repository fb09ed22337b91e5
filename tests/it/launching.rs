//! Real jobs as a whole: how they start, under which launchers, and how they end.

use crate::launchers::{OPEN_MPI_FLAGS, open_mpi_launchers};
use crate::support::{Ran, Scratch, command, rendez};
use std::os::unix::{fs::PermissionsExt, process::CommandExt};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

const RENDEZ: &str = env!("CARGO_BIN_EXE_rendez");

/// Ranks 0 to 2 keep talking, within a host and between two; rank 3 works outside MPI; rank 4 is asleep in a
/// receive.
const ENDLESS: &str = r#"
[[process]]
ranks = "0..5"
program = """
if rank < 3 { loop { sendrecv(to=(rank + 1) % 3, from=(rank + 2) % 3, size=1MiB); compute(1ms) } }
if rank == 3 { compute(1000s) }
recv(from=3)
"""
"#;

/// Waits for something that must happen soon. The limit is only there so that a failure does not hang.
#[track_caller]
fn eventually<T>(mut found: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = found() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(30), "it never happened");
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn about(pid: &str, what: &str) -> String {
    String::from_utf8_lossy(&std::fs::read(format!("/proc/{pid}/{what}")).unwrap_or_default()).into()
}

/// The process numbers of the ranks that descend from a process, in the order of their starting.
fn ranks_below(pid: &str) -> Vec<String> {
    if about(pid, "environ").contains("RENDEZ_CONTROL_FD=") {
        return vec![pid.into()];
    }
    about(pid, &format!("task/{pid}/children")).split_whitespace().flat_map(ranks_below).collect()
}

/// The endless job, once it is under way.
struct Endless {
    launcher: Child,
    /// The ranks' process numbers.
    ranks: Vec<String>,
    scratch: Scratch,
}

impl Endless {
    fn start() -> Endless {
        Endless::start_by(command())
    }

    /// `run` is `rendez`, or a launcher that starts it.
    fn start_by(mut run: Command) -> Endless {
        let scratch = Scratch::new();
        scratch.write("endless.toml", ENDLESS);
        run.args(["run", "endless.toml", "--transport=tcp", "--set=ranks_per_host=2", "--max-time=60s"]);
        run.current_dir(scratch.path("")).env("TMPDIR", scratch.path("")).process_group(0);
        let launcher =
            run.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let ranks = eventually(|| {
            let ranks = ranks_below(&launcher.id().to_string());
            let has_segment = |rank: &String| about(rank, "maps").contains("memfd:");
            (ranks.len() == 5 && ranks[..4].iter().all(has_segment)).then_some(ranks)
        });
        // A segment with no name in any file system cannot outlive the processes that have it.
        assert!(ranks.iter().all(|rank| !about(rank, "maps").contains("/dev/shm")));
        Endless { launcher, ranks, scratch }
    }

    /// Sends a signal, and returns what the job said and how long it took for nothing of it to be left.
    fn ends_by(self, signal: &str, target: Target) -> (Ran, Duration) {
        let pid = match target {
            Target::Rank(rank) => self.ranks[rank].clone(),
            Target::Launcher => self.launcher.id().to_string(),
            Target::Group => format!("-{}", self.launcher.id()),
        };
        let start = Instant::now();
        let kill = Command::new("sh").args(["-c", r#"kill -s "$0" -- "$1""#, signal, &pid]).status();
        assert!(kill.unwrap().success());
        let alive = |pid: &String| about(pid, "status").lines().any(|line| line.starts_with("VmSize"));
        eventually(|| (!self.ranks.iter().any(alive)).then_some(()));
        let ran = self.launcher.wait_with_output().unwrap().into();
        assert_eq!(std::fs::read_dir(self.scratch.path("")).unwrap().count(), 1, "only the scenario is left");
        (ran, start.elapsed())
    }
}

/// Which of the endless job's processes get a signal.
#[derive(Clone, Copy)]
enum Target {
    Rank(usize),
    Launcher,
    /// All of them, as from a terminal.
    Group,
}

/// What the endless job says when a signal ends it, which must take under two seconds. A loaded machine can
/// hold up any one try, so there are three.
#[track_caller]
fn ended_by(signal: &str, target: Target) -> Ran {
    let mut tries = (0..3).map(|_| Endless::start().ends_by(signal, target));
    tries.find(|(_, time)| *time < Duration::from_secs(2)).expect("the job ends within 2 s").0
}

#[test]
fn a_rank_that_dies_ends_the_job_and_is_named() {
    // In mid-transfer, at work outside MPI, and asleep in a receive.
    for rank in 2..5 {
        let ran = ended_by("KILL", Target::Rank(rank)).exits(2);
        assert!(ran.stderr.contains(&format!("rank {rank} was killed by signal 9 (SIGKILL)")), "{ran:?}");
    }
}

#[test]
fn an_interrupt_ends_every_rank_and_is_named() {
    for target in [Target::Launcher, Target::Group] {
        let ran = ended_by("TERM", target).exits(2);
        assert!(ran.stderr.contains("the job was interrupted by signal 15 (SIGTERM)"), "{ran:?}");
    }
}

#[test]
fn a_launcher_that_is_killed_leaves_nothing_behind() {
    assert_eq!(ended_by("KILL", Target::Launcher).stderr, "rendez: the launcher was killed\n");
}

#[test]
#[ignore = "system tier: needs root, to be another user"]
fn another_user_cannot_open_a_segment() {
    let job = Endless::start();
    let descriptors = std::fs::read_dir(format!("/proc/{}/fd", job.ranks[0])).unwrap();
    let is_segment =
        |path: &_| std::fs::read_link(path).is_ok_and(|to| to.to_string_lossy().contains("rendez-segment"));
    let segment = descriptors.map(|entry| entry.unwrap().path()).find(is_segment).unwrap();
    let read_as = |user| {
        Ran::from(
            Command::new("head")
                .arg("-c0")
                .arg(&segment)
                .uid(user)
                .gid(user)
                .env("LC_ALL", "C")
                .output()
                .unwrap(),
        )
    };
    let (owner, nobody) = (read_as(0), read_as(65534));
    job.ends_by("TERM", Target::Launcher);
    owner.exits(0);
    assert!(nobody.exits(1).stderr.contains("Permission denied"));
}

#[test]
fn five_hundred_and_twelve_ranks_pass_a_token_round() {
    let ring = r#"
        [[process]]
        ranks = "0..512"
        program = """
        if rank > 0 { m = recv(from=rank - 1); assert m.value == rank }
        send(to=(rank + 1) % ranks, value=rank + 1)
        if rank == 0 { recv(from=ranks - 1) }
        """"#;
    assert_eq!(
        Scratch::new()
            .write("ring.toml", ring)
            .rendez("run ring.toml --json --max-time 10min")
            .exits(0)
            .json()["messages"],
        512
    );
}

#[test]
fn a_deadlock_of_real_processes_names_the_lines_that_wait() {
    let report = rendez("run examples/scenarios/head-to-head.toml --set size=1MiB").exits(1).stdout;
    insta::assert_snapshot!(report.split("\n  job").next().unwrap());
}

fn under_mpiexec(processes: u32) -> Command {
    let mut mpiexec = Command::new("mpiexec.mpich");
    mpiexec.args(["-n", &processes.to_string(), RENDEZ]).current_dir(env!("CARGO_MANIFEST_DIR"));
    mpiexec
}

fn mpiexec(processes: u32, arguments: &str) -> Ran {
    let output = under_mpiexec(processes).arg("run").args(arguments.split(' ')).output();
    output.expect("mpiexec.mpich is installed").into()
}

#[test]
#[ignore = "system tier: needs mpiexec.mpich"]
fn under_mpiexec_a_death_and_an_interrupt_are_named() {
    let said = |signal, target| Endless::start_by(under_mpiexec(5)).ends_by(signal, target).0.stderr;
    let (death, interrupt) = (said("KILL", Target::Rank(3)), said("TERM", Target::Launcher));
    assert!(death.contains("rank 3 was killed by signal 9 (SIGKILL)"), "{death}");
    assert!(interrupt.contains("the job was interrupted by signal 15 (SIGTERM)"), "{interrupt}");
}

#[test]
#[ignore = "system tier: needs mpiexec.mpich"]
fn under_mpiexec_rank_0_reports_once() {
    let passed = mpiexec(4, "examples/scenarios/compositor.toml --profile native --json").exits(0).json();
    assert_eq!((&passed["verdict"], &passed["messages"]), (&"passed".into(), &12.into()));
    let stuck = mpiexec(2, "examples/scenarios/head-to-head.toml --set size=1MiB --json").exits(1);
    assert_eq!((&stuck.json()["property"], &*stuck.stderr), (&"deadlock".into(), ""));
    let mismatch = mpiexec(3, "examples/scenarios/head-to-head.toml").exits(2).stderr;
    assert_eq!(mismatch.matches("the launcher started 3 processes, but the job has 2 ranks").count(), 1);
}

/// Two network namespaces of this test's own, joined by one cable and to nothing else.
struct TwoHosts([String; 2]);

fn ip(arguments: &str) -> String {
    let output = Command::new("ip").args(arguments.split(' ')).output().expect("iproute2 is installed");
    Ran::from(output).exits(0).stdout
}

impl TwoHosts {
    fn new() -> TwoHosts {
        let hosts = TwoHosts([1, 2].map(|host| format!("rendez-{}-{host}", std::process::id())));
        let [a, b] = &hosts.0;
        hosts.0.iter().for_each(|host| _ = ip(&format!("netns add {host}")));
        ip(&format!("link add cable netns {a} type veth peer name cable netns {b}"));
        for (number, host) in (1..).zip(&hosts.0) {
            ip(&format!("-n {host} address add 192.0.2.{number}/24 dev cable"));
            ip(&format!("-n {host} link set cable up"));
            ip(&format!("-n {host} link set lo up"));
        }
        hosts
    }

    fn mib_sent(&self, host: usize, interface: &str) -> u64 {
        let counter =
            format!("netns exec {} cat /sys/class/net/{interface}/statistics/tx_bytes", self.0[host]);
        ip(&counter).trim().parse::<u64>().unwrap() >> 20
    }
}

impl Drop for TwoHosts {
    fn drop(&mut self) {
        self.0.iter().for_each(|host| _ = Command::new("ip").args(["netns", "delete", host]).status());
    }
}

/// Has a launcher, with its flags, start two processes on each of two hosts, by `./enter` in place of ssh.
#[track_caller]
fn run_on_two_hosts(launcher: &str) {
    let scenario = r#"
        [[process]]
        ranks = "0..4"
        program = """
        near = rank + 1 - 2 * (rank % 2); far = (rank + 2) % 4
        r[0] = irecv(from=any); r[1] = irecv(from=any)
        send(to=near, size=32MiB); send(to=far, size=2MiB); waitall(r)
        m = allreduce(value=rank); assert m.value == 6
        """"#;
    let (hosts, scratch) = (TwoHosts::new(), Scratch::new());
    // It is called with flags, the host, and a command for a shell. Open MPI tells hosts apart by their names.
    let [a, b] = &hosts.0;
    let enter = format!(
        r#"#!/bin/sh
        while [ "${{1#-}}" != "$1" ]; do shift; done
        case $1 in 192.0.2.1) host={a};; *) host={b};; esac; shift
        exec ip netns exec $host unshare --uts sh -c "hostname $host; $*"
        "#
    );
    scratch.write("job.toml", scenario).write("enter", &enter);
    std::fs::set_permissions(scratch.path("enter"), PermissionsExt::from_mode(0o700)).unwrap();
    let launch = format!("./enter 192.0.2.1 \"{launcher} -n 4 '{RENDEZ}' run job.toml --json\"");
    let report = scratch.shell(&launch).exits(0).json();
    assert_eq!((&report["verdict"], &report["messages"]), (&"passed".into(), &8.into()));
    for host in [0, 1] {
        assert_eq!((hosts.mib_sent(host, "cable"), hosts.mib_sent(host, "lo")), (4, 0), "{launcher}");
    }
}

#[test]
#[ignore = "system tier: needs root, iproute2, mpiexec.mpich and Open MPI 4 and 5"]
fn two_hosts_use_tcp_between_them_and_shared_memory_inside_each() {
    run_on_two_hosts(
        "mpiexec.mpich -localhost 192.0.2.1 -launcher ssh -launcher-exec ./enter -disable-hostname-propagation \
         -hosts 192.0.2.1,192.0.2.2 -ppn 2",
    );
    for mpirun in open_mpi_launchers() {
        run_on_two_hosts(&format!(
            "'{mpirun}' {OPEN_MPI_FLAGS} --mca plm_rsh_agent $PWD/enter --host 192.0.2.1:2,192.0.2.2:2"
        ));
    }
}

//! Real jobs as a whole: how they start, under which launchers, and how they end.

use crate::support::{Ran, Scratch, command, rendez};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

const RENDEZ: &str = env!("CARGO_BIN_EXE_rendez");

/// Ranks 0 and 1 keep talking, rank 2 works outside MPI, and rank 3 is asleep in a receive.
const ENDLESS: &str = r#"
[[process]]
ranks = "0..4"
program = """
if rank < 2 { loop { r = irecv(from=1 - rank); send(to=1 - rank, size=1MiB); wait(r); compute(1ms) } }
if rank == 2 { compute(1000s) }
recv(from=2)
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
    std::fs::read_to_string(format!("/proc/{pid}/{what}")).unwrap_or_default()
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
        let scratch = Scratch::new();
        scratch.write("endless.toml", ENDLESS);
        let mut run = command();
        run.args(["run", "endless.toml", "--transport=tcp", "--set=ranks_per_host=2", "--max-time=60s"]);
        run.current_dir(scratch.path("")).env("TMPDIR", scratch.path(""));
        let launcher = run.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let pid = launcher.id().to_string();
        let ranks = eventually(|| {
            let children = about(&pid, &format!("task/{pid}/children"));
            let ranks: Vec<String> = children.split_whitespace().map(Into::into).collect();
            (ranks.len() == 4 && ranks.iter().all(|rank| about(rank, "maps").contains("memfd:")))
                .then_some(ranks)
        });
        // A segment with no name in any file system cannot outlive the processes that have it.
        assert!(ranks.iter().all(|rank| !about(rank, "maps").contains("/dev/shm")));
        Endless { launcher, ranks, scratch }
    }

    /// Signals one of the job's processes, and returns what the job said once nothing of it is left.
    fn ends_by(self, signal: &str, rank: Option<usize>) -> Ran {
        let pid = rank.map_or(self.launcher.id().to_string(), |rank| self.ranks[rank].clone());
        assert!(
            Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, signal, &pid]).status().unwrap().success()
        );
        let alive = |pid: &String| about(pid, "status").lines().any(|line| line.starts_with("VmSize"));
        eventually(|| (!self.ranks.iter().any(alive)).then_some(()));
        assert_eq!(std::fs::read_dir(self.scratch.path("")).unwrap().count(), 1, "only the scenario is left");
        self.launcher.wait_with_output().unwrap().into()
    }
}

#[test]
fn a_rank_that_dies_ends_the_job_and_is_named() {
    let ran = Endless::start().ends_by("KILL", Some(1)).exits(2);
    assert!(ran.stderr.contains("rank 1 was killed by signal 9 (SIGKILL)"), "{ran:?}");
}

#[test]
fn an_interrupt_ends_every_rank_and_is_named() {
    let ran = Endless::start().ends_by("TERM", None).exits(2);
    assert!(ran.stderr.contains("the job was interrupted by signal 15 (SIGTERM)"), "{ran:?}");
}

#[test]
fn a_launcher_that_is_killed_leaves_nothing_behind() {
    assert_eq!(Endless::start().ends_by("KILL", None).stderr, "rendez: the launcher was killed\n");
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
        Scratch::new().write("ring.toml", ring).rendez("run ring.toml --json").exits(0).json()["messages"],
        512
    );
}

#[test]
fn a_deadlock_of_real_processes_names_the_lines_that_wait() {
    insta::assert_snapshot!(
        rendez("run examples/scenarios/head-to-head.toml --set size=1MiB")
            .exits(1)
            .stdout
            .split("\nrun")
            .next()
            .unwrap()
    );
}

fn mpiexec(processes: u32, arguments: &str) -> Ran {
    let mut mpiexec = Command::new("mpiexec.mpich");
    mpiexec.args(["-n", &processes.to_string(), RENDEZ, "run"]).args(arguments.split(' '));
    mpiexec.current_dir(env!("CARGO_MANIFEST_DIR")).output().expect("mpiexec.mpich is installed").into()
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

#[test]
#[ignore = "system tier: needs root, iproute2 and mpiexec.mpich"]
fn two_hosts_use_tcp_between_them_and_shared_memory_inside_each() {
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
    // Hydra calls this as it would ssh: with a flag, the host, and a command for a shell.
    let [a, b] = &hosts.0;
    let enter = format!(
        "#!/bin/sh\ncase $2 in 192.0.2.1) host={a};; *) host={b};; esac; shift 2\nexec ip netns exec $host sh -c \"$*\"\n"
    );
    scratch.write("job.toml", scenario).write("enter", &enter);
    std::fs::set_permissions(scratch.path("enter"), PermissionsExt::from_mode(0o700)).unwrap();
    let mut launch = Command::new("ip");
    launch.args(["netns", "exec", a, "mpiexec.mpich", "-localhost", "192.0.2.1", "-launcher", "ssh"]);
    launch.args([
        "-launcher-exec",
        "./enter",
        "-disable-hostname-propagation",
        "-hosts",
        "192.0.2.1,192.0.2.2",
    ]);
    launch.args(["-ppn", "2", "-n", "4", RENDEZ, "run", "job.toml", "--json"]).current_dir(scratch.path(""));
    let report = Ran::from(launch.output().unwrap()).exits(0).json();
    assert_eq!((&report["verdict"], &report["messages"]), (&"passed".into(), &8.into()));
    for host in [0, 1] {
        assert_eq!((hosts.mib_sent(host, "cable"), hosts.mib_sent(host, "lo")), (4, 0));
    }
}

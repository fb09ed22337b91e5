//! Jobs whose ranks are this test again.

use rendez_protocols::Profile;
use rendez_protocols::profile::Rendezvous;
use rendez_transports::{Job, Transport};
use std::process::Command;
use std::time::Duration;

/// Runs the current test alone, in a process that prints nothing but errors.
pub fn this_test() -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", r#"exec "$0" "$@" >/dev/null"#]).arg(std::env::current_exe().unwrap());
    command.args(["--exact", "--include-ignored", "--nocapture", std::thread::current().name().unwrap()]);
    command
}

/// Its ranks run the first job that the test starts, so all of a test's jobs must have the same body.
pub fn job(profile: &str, transport: Transport) -> Job {
    let (command, max_time) = (Some(this_test()), Some(Duration::from_secs(120)));
    // Tests run side by side, and would all be bound to the same processors.
    Job { command, max_time, bind: false, ..Job::new(Profile::builtin(profile).unwrap()).on(transport) }
}

pub fn native() -> Job {
    job("native", Transport::Shm)
}

/// `native` itself never finds CMA worth its cost.
pub fn with_cma(mut job: Job) -> Job {
    (job.profile.local.rendezvous, job.profile.local.rdma_min) = (Rendezvous::Get, 64 << 10);
    job
}

/// Shared memory, TCP, and both at once.
pub fn layouts(profile: &str) -> [Job; 3] {
    let mut mixed = job(profile, Transport::Tcp);
    mixed.profile.ranks_per_host = 2;
    [job(profile, Transport::Shm), job(profile, Transport::Tcp), mixed]
}

/// Bytes that differ with the key and along their length.
pub fn bytes(key: usize, len: usize) -> Vec<u8> {
    (0..len).map(|at| (at + at / 251 + key * 7) as u8).collect()
}

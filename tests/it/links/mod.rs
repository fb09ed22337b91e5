//! Every link passes the same conformance kit, and broken ones do not.
#![allow(unsafe_code)]

mod broken;
mod in_c;
mod kept;
mod killed;
mod ofi;
mod outcomes;
mod simulated;
mod verbs;

#[path = "../../../examples/datagram_link.rs"]
mod guide;

use rendez_protocols::link::LinkError;
use rendez_transports::Directory;
use rendez_transports::conformance::{self, CheckResults, Options, Verdict};
use rendez_transports::shm::{self, Placement, Shm};
use rendez_transports::tcp::{Tcp, TcpOptions};
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::time::Duration;

fn open_shm(directory: Arc<dyn Directory>, options: shm::Options) -> Result<Shm, LinkError> {
    // SAFETY: These tests keep their memory for as long as a link may use it, and name no other.
    unsafe { Shm::open(directory, options) }
}

fn open_tcp(directory: Arc<dyn Directory>) -> Result<Tcp, LinkError> {
    // SAFETY: As for shared memory.
    unsafe { Tcp::open(directory, TcpOptions::default()) }
}

/// Asserts that every check passed but these, which do not apply.
#[track_caller]
pub fn assert_conforms(report: &CheckResults, not_applicable: &[&str]) {
    let others = report.checks.iter().filter(|check| check.verdict != Verdict::Passed);
    assert!(
        report.passed() && others.map(|check| check.name).eq(not_applicable.iter().copied()),
        "\n{report}"
    );
}

/// The whole kit, with limits that a loaded machine or an emulated one does not reach.
pub fn patient() -> Options {
    Options { patience: Duration::from_secs(60), time_limit: Duration::from_secs(400), ..Options::default() }
}

/// This test binary, set to run one of its tests.
fn rerun(test: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([test, "--exact", "--include-ignored", "--nocapture"]);
    command
}

#[test]
fn shared_memory_conforms() {
    for rings in [Placement::Receiver, Placement::Sender] {
        let options = shm::Options { rings, ..shm::Options::default() };
        let report = conformance::check_with(move |directory| open_shm(directory, options), patient());
        assert_conforms(
            &report,
            if shm::Support::probe().cma.is_ok() {
                &["offers", "landing", "races"]
            } else {
                &["offers", "landing", "races", "get", "put"]
            },
        );
    }
}

#[test]
fn tcp_conforms() {
    assert_conforms(&conformance::check_with(open_tcp, patient()), &["offers", "landing", "races"]);
}

#[test]
fn the_link_of_the_guide_conforms() {
    assert_eq!(guide::main(), ExitCode::SUCCESS);
}

#[test]
fn a_tcp_peer_that_is_killed_in_mid_transfer_is_named() {
    let test = "links::a_tcp_peer_that_is_killed_in_mid_transfer_is_named";
    killed::check(test, open_tcp);
}

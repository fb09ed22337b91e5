//! What cannot be contained is refused by name. Every socket and process that is aimed at is the test's own.

use std::io::{ErrorKind, Read};
use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::UnixListener;

use super::*;

fn with_calls(allowed: &[Escape]) -> Fixture {
    let fixture = Fixture::allowing(allowed);
    compile_calls(&fixture, "");
    fixture
}

impl Fixture {
    fn refusal(&self, script: &str) -> String {
        let mut running = self.start(script);
        running.wait();
        let refusal =
            running.contained.refusal().unwrap_or_else(|| panic!("{script}: {}", running.printed()));
        format!("{}: {refusal}", refusal.escape())
    }
}

#[test]
fn sockets_reach_nobody_unless_allowed() {
    let fixture = with_calls(&[]);
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let (tcp_port, udp_port) = (tcp.local_addr().unwrap().port(), udp.local_addr().unwrap().port());
    let path = fixture.folder.join("socket");
    let _unix = UnixListener::bind(&path).unwrap();
    let (connect, path) = (format!("./calls tcp {tcp_port}"), path.display());
    assert_eq!(fixture.refusal(&connect), format!("network: connects a socket to 127.0.0.1:{tcp_port}"));
    assert_eq!(
        fixture.refusal(&format!("./calls udp {udp_port}")),
        format!("network: sends to 127.0.0.1:{udp_port}")
    );
    assert_eq!(
        fixture.refusal(&format!("./calls unix {path}")),
        format!("network: connects a socket to {path}")
    );
    fixture.run(&format!("./calls udp_silent {udp_port}"));
    tcp.set_nonblocking(true).unwrap();
    udp.set_nonblocking(true).unwrap();
    assert_eq!(tcp.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(udp.recv(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);

    with_calls(&[Escape::Network]).run(&connect);
    let mut received = String::new();
    eventually(|| tcp.accept().ok()).0.read_to_string(&mut received).unwrap();
    assert_eq!(received, "x");
}

#[test]
fn harmless_probes_are_not_refused() {
    let printed = with_calls(&[]).run("./calls unix $PWD/absent; ./calls pair; id -un > /dev/null");
    assert!(printed.contains("No such file or directory\n") && printed.contains("\nx\n"), "{printed}");
    assert!(printed.ends_with("No such device or address\n"), "{printed}");
}

#[test]
fn other_ways_out_are_named() {
    let fixture = with_calls(&[]);
    fixture.run_for_real("mkfifo pipe");
    let folder = fixture.folder.display();
    for (script, expected) in [
        ("./calls shmget", "ipc: uses System V shared memory".into()),
        ("./calls io_uring", "files: uses io_uring".into()),
        (
            ": <> /dev/ptmx",
            format!("devices: opens the device {}", fs::canonicalize("/dev/ptmx").unwrap().display()),
        ),
        (": <> pipe", format!("ipc: opens the named pipe {folder}/pipe, which it did not make")),
        (
            "./calls map_then_write",
            format!("files: writes to {folder}/state, which was mapped as shared and read-only"),
        ),
    ] {
        assert_eq!(fixture.refusal(script), expected);
    }
}

#[test]
fn signals_stay_inside_unless_allowed() {
    let fixture = Fixture::new();
    let mut outsider = fixture.start("exec sleep 600");
    let process = outsider.contained.id();
    assert_eq!(
        fixture.refusal(&format!("kill {process}")),
        "signals: sends signal 15 to a process that it did not start"
    );
    assert!(fixture.refusal(&format!("kill -TERM -{process}")).starts_with("signals"));
    assert_eq!(
        fixture.run("sleep 600 & kill $!; timeout 0.01 sleep 600; echo $?").lines().last(),
        Some("124")
    );
    assert_eq!(outsider.contained.try_wait().unwrap(), None);
    Fixture::allowing(&[Escape::Signals]).run(&format!("kill {process}"));
    assert!(!outsider.wait().success());
}

#[test]
fn escapes_are_read_as_they_are_printed() {
    for escape in Escape::ALL {
        assert_eq!(escape.to_string().parse(), Ok(escape));
    }
    assert_eq!(
        "net".parse::<Escape>().unwrap_err(),
        "`net` is not one of network, files, devices, ipc, signals"
    );
}

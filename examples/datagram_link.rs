//! A small link on Unix datagram sockets, put through the conformance kit. `docs/links.md` explains it.

use rendez::Rank;
use rendez::protocols::link::{Abilities, Arrival, Header, Link, LinkError, Route, Sent, Token};
use rendez::transports::{Device, Directory, Region, conformance};
use std::collections::VecDeque;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::{ffi::OsStrExt, net::UnixDatagram};
use std::process::ExitCode;
use std::sync::Arc;

const PAYLOAD_BYTES_MAX: usize = 8 << 10;
/// The most packets that are taken from the socket before the engine wants them.
const WAITING_MAX: usize = 64;

/// What a datagram holds.
#[derive(serde::Serialize, serde::Deserialize)]
struct Packet {
    from: Rank,
    header: Header,
    payload: Vec<u8>,
}

struct Datagrams {
    directory: Arc<dyn Directory>,
    socket: UnixDatagram,
    waiting: VecDeque<Packet>,
    /// The payload of the packet that the last poll returned.
    current: Vec<u8>,
    /// Where the socket is. Only this user can enter it.
    _folder: tempfile::TempDir,
}

fn failed(error: impl std::fmt::Display) -> LinkError {
    LinkError { peer: None, cause: format!("datagram link: {error}") }
}

/// `None` if the call would have had to wait.
fn unless_blocked<T>(result: io::Result<T>) -> Result<Option<T>, LinkError> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(None),
        other => other.map(Some).map_err(failed),
    }
}

impl Datagrams {
    fn open(directory: Arc<dyn Directory>) -> Result<Datagrams, LinkError> {
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new().permissions(private).tempdir().map_err(failed)?;
        let path = folder.path().join("socket");
        let socket = UnixDatagram::bind(&path).map_err(failed)?;
        socket.set_nonblocking(true).map_err(failed)?;
        directory.publish("datagram", path.as_os_str().as_bytes())?;
        Ok(Datagrams { directory, socket, waiting: VecDeque::new(), current: Vec::new(), _folder: folder })
    }
}

impl Link<Region> for Datagrams {
    fn abilities(&self) -> Abilities {
        Abilities { send_bytes_max: PAYLOAD_BYTES_MAX as u64, ..Abilities::default() }
    }

    fn send(
        &mut self,
        to: Route,
        header: &Header,
        payload: Region,
        _: Option<Token>,
    ) -> Result<Sent, LinkError> {
        let path = self.directory.lookup(to.peer, "datagram")?;
        let payload = payload.with_bytes(<[u8]>::to_vec);
        let packet = Packet { from: self.directory.rank(), header: *header, payload };
        let datagram = postcard::to_allocvec(&packet).map_err(failed)?;
        let sent = unless_blocked(self.socket.send_to(&datagram, OsStr::from_bytes(&path)))?;
        Ok(if sent.is_some() { Sent::Done } else { Sent::Refused })
    }

    fn poll(&mut self, wanted: impl Fn(Rank, u64) -> bool) -> Result<Option<Arrival>, LinkError> {
        let mut datagram = [0; PAYLOAD_BYTES_MAX + 128];
        while self.waiting.len() < WAITING_MAX
            && let Some(len) = unless_blocked(self.socket.recv(&mut datagram))?
        {
            self.waiting.push_back(postcard::from_bytes(&datagram[..len]).map_err(failed)?);
        }
        // A packet that is declined holds up its own sender's later ones, and nobody else's.
        let mut held_up = Vec::new();
        let place = self.waiting.iter().position(|packet| {
            let takes = !held_up.contains(&packet.from) && wanted(packet.from, packet.payload.len() as u64);
            held_up.push(packet.from);
            takes
        });
        Ok(place.and_then(|place| self.waiting.remove(place)).map(|Packet { from, header, payload }| {
            self.current = payload;
            Arrival::Packet { from, header, len: self.current.len() as u64, offer: None }
        }))
    }

    fn read(&mut self, into: Region) {
        into.fill_from(&self.current[..into.len()]);
    }
}

impl Device for Datagrams {}

pub(crate) fn main() -> ExitCode {
    let report = conformance::check(Datagrams::open);
    print!("{report}");
    if report.passed() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

//! Calls that give a socket an address. A socket without one, such as half of a pair, reaches nobody outside.

use std::ffi::OsStr;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use super::call::{Call, Outcome, Reply, fail, refuse};
use crate::Escape;

/// The C library asks these name services and logs on its own, and does without them if they are absent.
const OPTIONAL_SERVICES: [&str; 7] = [
    "/dev/log",
    "/run/avahi-daemon",
    "/run/nscd",
    "/run/systemd",
    "/var/lib/sss",
    "/var/run/avahi-daemon",
    "/var/run/nscd",
];

const DNS_PORT: u16 = 53;

enum Address {
    /// No address, or the kernel's own (netlink), which a process without privileges can only ask.
    Harmless,
    Path(PathBuf),
    Internet(SocketAddr),
    Other(String),
}

impl Address {
    fn parse(bytes: &[u8]) -> Option<Address> {
        let Some((family, rest)) = bytes.split_first_chunk() else { return Some(Address::Harmless) };
        let internet =
            |host: IpAddr| Some(Address::Internet((host, u16::from_be_bytes(*rest.first_chunk()?)).into()));
        match i32::from(u16::from_ne_bytes(*family)) {
            libc::AF_UNSPEC | libc::AF_NETLINK => Some(Address::Harmless),
            libc::AF_INET => internet((*rest.get(2..)?.first_chunk::<4>()?).into()),
            libc::AF_INET6 => internet((*rest.get(6..)?.first_chunk::<16>()?).into()),
            libc::AF_UNIX if rest.first().is_some_and(|&byte| byte != 0) => {
                Some(Address::Path(OsStr::from_bytes(rest.split(|&byte| byte == 0).next()?).into()))
            }
            libc::AF_UNIX => {
                Some(Address::Other(format!("@{}", rest.get(1..).unwrap_or_default().escape_ascii())))
            }
            family => Some(Address::Other(format!("an address of family {family}"))),
        }
    }
}

impl Call<'_> {
    fn address(&self, address: u64, length: u32) -> Outcome<Address> {
        let length = if address == 0 { 0 } else { size_of::<libc::sockaddr_storage>().min(length as usize) };
        Ok(Address::parse(&self.request.read_bytes(address, length)?).ok_or(Errno::INVAL)?)
    }

    /// Checks that the process may reach `address`. `verb` says how.
    fn approach(&self, address: Address, verb: &str) -> Outcome {
        let name = match address {
            Address::Harmless => return Ok(Reply::Resume),
            Address::Internet(address) => address.to_string(),
            Address::Other(name) => name,
            Address::Path(path) => {
                let is_optional = OPTIONAL_SERVICES.iter().any(|service| path.starts_with(service));
                if !self.allows(Escape::Network) && (is_optional || (path.is_absolute() && !path.exists())) {
                    return fail(Errno::NOENT);
                }
                return self.use_real_path(&path, verb, path.is_relative());
            }
        };
        self.require(Escape::Network, format!("{verb} {name}"))?;
        Ok(Reply::Resume)
    }

    /// The overlay can hold no socket, and the kernel resolves a relative path on the stage.
    fn use_real_path(&self, path: &Path, verb: &str, needs_files: bool) -> Outcome {
        let predicate = format!("{verb} {}", path.display());
        self.require(Escape::Network, &predicate)?;
        if needs_files {
            self.require(Escape::Files, predicate)?;
        }
        Ok(Reply::Resume)
    }

    pub fn connect(&mut self) -> Outcome {
        let address = self.address(self.word(1), self.int(2) as u32)?;
        let link = self.request.descriptor_link(self.int(0));
        if let Address::Internet(peer) = address
            && !self.allows(Escape::Network)
            && is_udp(&link)
        {
            // This sends nothing, and `getaddrinfo` does it to choose among addresses. Sending is refused.
            self.supervisor.datagram_peers.insert(std::fs::read_link(link)?, peer);
            return Ok(Reply::Resume);
        }
        self.approach(address, "connects a socket to")
    }

    pub fn bind(&mut self) -> Outcome {
        match self.address(self.word(1), self.int(2) as u32)? {
            Address::Path(path) => self.use_real_path(&path, "binds a socket to", true),
            address => self.approach(address, "binds a socket to"),
        }
    }

    pub fn check_datagram_peer(&self, descriptor: RawFd) -> Outcome<()> {
        let peers = &self.supervisor.datagram_peers;
        if !peers.is_empty()
            && let Ok(socket) = std::fs::read_link(self.request.descriptor_link(descriptor))
            && let Some(peer) = peers.get(&socket)
        {
            let verb =
                if peer.port() == DNS_PORT { "looks a host up at the name server" } else { "sends to" };
            return refuse(Escape::Network, format!("{verb} {peer}"));
        }
        Ok(())
    }

    pub fn send_to(&mut self, address: u64, length: u32) -> Outcome {
        self.check_datagram_peer(self.int(0))?;
        self.approach(self.address(address, length)?, "sends to")
    }

    /// Serves `sendmsg` and `sendmmsg`. Each header starts with the address and its length.
    pub fn send_messages(&mut self, count: u32) -> Outcome {
        for index in 0..u64::from(count.min(libc::UIO_MAXIOV as u32)) {
            let header = self.word(1).saturating_add(index * size_of::<libc::mmsghdr>() as u64);
            let words = self.request.read_words(header, 2)?;
            self.send_to(words[0], words[1] as u32)?;
        }
        Ok(Reply::Resume)
    }
}

fn is_udp(socket: &Path) -> bool {
    let mut protocol = [0u8; 32];
    rustix::fs::getxattr(socket, "system.sockprotoname", &mut protocol).is_ok()
        && protocol.starts_with(b"UDP")
}

//! The system calls on sockets. None blocks, and an interrupted one is made again.
#![allow(unsafe_code)]

use crate::Region;
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, sockopt};
use std::io::{self, IoSlice, IoSliceMut};
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

fn open(ip: IpAddr) -> io::Result<OwnedFd> {
    let family = if ip.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
    let socket = net::socket_with(family, SocketType::STREAM, flags, None)?;
    tune(&socket, ip)?;
    Ok(socket)
}

/// Accepted sockets inherit all of this from their listener.
pub(crate) fn tune(socket: impl AsFd, ip: IpAddr) -> io::Result<()> {
    sockopt::set_tcp_nodelay(&socket, true)?;
    if ip.is_loopback() {
        // Loopback has no congestion, and a default that paces, as BBR does, only slows it. Keeping the
        // default, where this is not allowed, is still correct.
        let _ = sockopt::set_tcp_congestion(&socket, "reno");
    } else {
        // A host that vanishes sends no reset.
        sockopt::set_socket_keepalive(&socket, true)?;
        sockopt::set_tcp_keepidle(&socket, Duration::from_secs(30))?;
        sockopt::set_tcp_keepintvl(&socket, Duration::from_secs(5))?;
        sockopt::set_tcp_keepcnt(&socket, 6)?;
    }
    Ok(())
}

/// Listens on a port that the system picks.
pub(super) fn listen(ip: IpAddr) -> io::Result<TcpListener> {
    let socket = open(ip)?;
    net::bind(&socket, &SocketAddr::new(ip, 0))?;
    net::listen(&socket, libc::SOMAXCONN)?;
    Ok(socket.into())
}

/// The next connection, if one is waiting.
pub(super) fn accept(listener: &TcpListener) -> Result<Option<TcpStream>, Errno> {
    let accepted =
        unless_blocked(|| net::accept_with(listener, SocketFlags::NONBLOCK | SocketFlags::CLOEXEC));
    Ok(accepted?.map(TcpStream::from))
}

/// Starts to connect. A failure shows in the first read.
pub(super) fn dial(address: SocketAddr) -> io::Result<TcpStream> {
    let socket = open(address.ip())?;
    match net::connect(&socket, &address) {
        Ok(()) | Err(Errno::INPROGRESS | Errno::INTR) => Ok(socket.into()),
        Err(error) => Err(error.into()),
    }
}

#[inline]
fn unless_blocked<T>(call: impl FnMut() -> Result<T, Errno>) -> Result<Option<T>, Errno> {
    match retry_on_intr(call) {
        Err(Errno::AGAIN) => Ok(None),
        other => other.map(Some),
    }
}

/// A region that was given as a source, as one part of a [`write`].
#[inline]
pub(super) fn source(region: &Region) -> IoSlice<'_> {
    // SAFETY: `Region::new` was promised that the bytes stay allocated and unwritten while the link has them.
    IoSlice::new(unsafe { std::slice::from_raw_parts(region.as_ptr(), region.len()) })
}

/// Writes as much of `parts` as there is room for, and says how much that was.
#[inline]
pub(super) fn write(socket: &TcpStream, parts: &[IoSlice<'_>]) -> io::Result<usize> {
    let written = unless_blocked(|| match parts {
        [only] => net::send(socket, only, SendFlags::NOSIGNAL),
        _ => net::sendmsg(socket, parts, &mut Default::default(), SendFlags::NOSIGNAL),
    });
    Ok(written?.unwrap_or(0))
}

/// Reads into `direct` and, once that is full, into `buffer`. `None` if nothing is waiting.
#[inline]
pub(super) fn read(socket: &TcpStream, direct: Region, buffer: &mut [u8]) -> io::Result<Option<usize>> {
    let count = unless_blocked(|| {
        if direct.is_empty() {
            return Ok(net::recv(socket, &mut *buffer, RecvFlags::empty())?.0);
        }
        // SAFETY: `Region::new` was promised that a destination is writable and that nothing else uses it.
        // Only the kernel touches the slice.
        let direct = unsafe { std::slice::from_raw_parts_mut(direct.as_ptr(), direct.len()) };
        let parts = &mut [IoSliceMut::new(direct), IoSliceMut::new(buffer)];
        Ok(net::recvmsg(socket, parts, &mut Default::default(), RecvFlags::empty())?.bytes)
    });
    match count? {
        Some(0) => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed")),
        count => Ok(count),
    }
}

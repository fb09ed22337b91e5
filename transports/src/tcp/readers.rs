//! Which connections are worth a read.

use rustix::event::{PollFd, PollFlags, Timespec, epoll};
use rustix::io::Errno;
use std::io;
use std::mem::MaybeUninit;
use std::net::TcpStream;
use std::os::fd::OwnedFd;

/// Up to this many sockets are simply read in turn, which saves a system call for each message. More go
/// into an epoll set, so that idle peers cost nothing.
const DIRECT_MAX: usize = 2;
const EVENTS_MAX: usize = 256;

/// The open connections, by their peers' places in the link's list.
pub(super) struct Readers {
    direct: Vec<usize>,
    epoll: OwnedFd,
    in_epoll: usize,
}

impl Readers {
    pub(super) fn new() -> io::Result<Readers> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        Ok(Readers { direct: Vec::new(), epoll, in_epoll: 0 })
    }

    pub(super) fn add<'a>(
        &mut self,
        place: usize,
        socket: impl Fn(usize) -> &'a TcpStream,
    ) -> io::Result<()> {
        self.direct.push(place);
        if self.direct.len() + self.in_epoll > DIRECT_MAX {
            for place in self.direct.drain(..) {
                let data = epoll::EventData::new_u64(place as u64);
                epoll::add(&self.epoll, socket(place), data, epoll::EventFlags::IN)?;
                self.in_epoll += 1;
            }
        }
        Ok(())
    }

    pub(super) fn remove(&mut self, place: usize, socket: &TcpStream) {
        self.direct.retain(|it| *it != place);
        self.in_epoll -= usize::from(epoll::delete(&self.epoll, socket).is_ok());
    }

    /// Replaces `places` with the connections that may have something to read.
    #[inline]
    pub(super) fn candidates(&self, places: &mut Vec<usize>) -> io::Result<()> {
        places.clone_from(&self.direct);
        if self.in_epoll > 0 {
            let mut events = [MaybeUninit::uninit(); EVENTS_MAX];
            match epoll::wait(&self.epoll, &mut events, Some(&Timespec::default())) {
                Ok((ready, _)) => places.extend(ready.iter().map(|event| event.data.u64() as usize)),
                Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// What to wait on until there is something to read.
    pub(super) fn watch<'a>(
        &'a self,
        socket: impl Fn(usize) -> &'a TcpStream,
    ) -> impl Iterator<Item = PollFd<'a>> {
        let direct = self.direct.iter().map(move |place| PollFd::new(socket(*place), PollFlags::IN));
        direct.chain([PollFd::new(&self.epoll, PollFlags::IN)])
    }
}

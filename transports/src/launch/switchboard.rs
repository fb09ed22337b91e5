//! Which ranks have something to tell the supervisor, at a cost that does not grow with those that have not.

use rendez_model::Rank;
use rustix::event::Timespec;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::io::Errno;
use std::io;
use std::mem::MaybeUninit;
use std::os::{fd::OwnedFd, unix::net::UnixStream};
use std::time::Duration;

const EVENTS_MAX: usize = 256;

pub(super) struct Switchboard {
    epoll: OwnedFd,
    /// Ranks that are heard only if they hang up.
    on_hold: Vec<Rank>,
}

impl Switchboard {
    /// Watches the ranks' connections, which every other call must be given too.
    pub fn new(streams: &[UnixStream]) -> io::Result<Switchboard> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        for (rank, stream) in (0..).zip(streams) {
            epoll::add(&epoll, stream, EventData::new_u64(rank), EventFlags::IN)?;
        }
        Ok(Switchboard { epoll, on_hold: Vec::new() })
    }

    /// Of the ranks that were last heard and those on hold, holds just those that are `full`.
    pub fn hold(
        &mut self,
        streams: &[UnixStream],
        heard: &[Rank],
        full: impl Fn(Rank) -> bool,
    ) -> io::Result<()> {
        let watch = |rank: Rank, events| {
            epoll::modify(&self.epoll, &streams[rank.index()], EventData::new_u64(rank.0.into()), events)
        };
        self.on_hold.extract_if(.., |rank| !full(*rank)).try_for_each(|rank| watch(rank, EventFlags::IN))?;
        for &rank in heard.iter().filter(|rank| full(**rank)) {
            watch(rank, EventFlags::empty())?;
            self.on_hold.push(rank);
        }
        Ok(())
    }

    /// Stops watching a connection that has ended.
    pub fn forget(&self, stream: &UnixStream) -> io::Result<()> {
        Ok(epoll::delete(&self.epoll, stream)?)
    }

    /// Waits until some ranks have spoken or hung up, a signal comes or the time is up.
    pub fn wait(&self, at_most: Duration) -> io::Result<Vec<Rank>> {
        let mut events = [MaybeUninit::uninit(); EVENTS_MAX];
        match epoll::wait(&self.epoll, &mut events, Timespec::try_from(at_most).ok().as_ref()) {
            Ok((ready, _)) => Ok(ready.iter().map(|event| Rank(event.data.u64() as u32)).collect()),
            Err(Errno::INTR) => Ok(Vec::new()),
            Err(error) => Err(error.into()),
        }
    }
}

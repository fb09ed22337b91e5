//! Waits for messages from the ranks with epoll, so that idle ranks cost the supervisor nothing.

use rendez_model::Rank;
use rustix::event::Timespec;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::io::Errno;
use std::io;
use std::mem::MaybeUninit;
use std::os::{fd::OwnedFd, unix::net::UnixStream};
use std::time::Duration;

const EVENTS_MAX: usize = 256;

pub(super) struct Poller {
    epoll: OwnedFd,
    /// Ranks whose connections are not read for now, and are watched only for closing.
    paused: Vec<Rank>,
}

impl Poller {
    /// Watches the ranks' connections, which every other call must be given too.
    pub fn new(streams: &[UnixStream]) -> io::Result<Poller> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        for (rank, stream) in (0..).zip(streams) {
            epoll::add(&epoll, stream, EventData::new_u64(rank), EventFlags::IN)?;
        }
        Ok(Poller { epoll, paused: Vec::new() })
    }

    /// Applies back-pressure: pauses the ranks that were just read and are `full`, and resumes those
    /// that no longer are.
    pub fn pause_full(
        &mut self,
        streams: &[UnixStream],
        just_read: &[Rank],
        full: impl Fn(Rank) -> bool,
    ) -> io::Result<()> {
        let watch = |rank: Rank, events| {
            epoll::modify(&self.epoll, &streams[rank.index()], EventData::new_u64(rank.0.into()), events)
        };
        self.paused.extract_if(.., |rank| !full(*rank)).try_for_each(|rank| watch(rank, EventFlags::IN))?;
        for &rank in just_read.iter().filter(|rank| full(**rank)) {
            watch(rank, EventFlags::empty())?;
            self.paused.push(rank);
        }
        Ok(())
    }

    /// Stops watching a connection that has ended.
    pub fn forget(&self, stream: &UnixStream) -> io::Result<()> {
        Ok(epoll::delete(&self.epoll, stream)?)
    }

    /// Waits until some ranks have sent something or closed their connections, a signal comes or the time is up.
    pub fn wait(&self, at_most: Duration) -> io::Result<Vec<Rank>> {
        let mut events = [MaybeUninit::uninit(); EVENTS_MAX];
        match epoll::wait(&self.epoll, &mut events, Timespec::try_from(at_most).ok().as_ref()) {
            Ok((ready, _)) => Ok(ready.iter().map(|event| Rank(event.data.u64() as u32)).collect()),
            Err(Errno::INTR) => Ok(Vec::new()),
            Err(error) => Err(error.into()),
        }
    }
}

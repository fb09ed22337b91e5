//! The verbs link, for InfiniBand and RoCE: a reliable connection for each pair of ranks that talk, made on
//! first use, with one shared receive queue and one completion queue.
//!
//! libibverbs is loaded when the link is opened, so a program that uses this module starts without it.

mod abi;
mod adapter;
mod budget;
mod connector;
mod context;
mod meter;
mod options;
mod port;
mod queue_pair;
mod receiver;
mod select;
mod sender;
#[cfg(test)]
mod tests;

pub use context::ForkSafety;
pub use meter::{Count, Meter};
pub use options::{Probe, VerbsOptions, probe};
pub use port::Port;

use crate::tcp::Tcp;
use crate::{Device, Directory, Region, wake};
use abi::*;
use adapter::{Adapter, BATCH, Registration};
use budget::Budget;
use connector::{Connector, Shared};
use queue_pair::{OUTGOING, Work};
use rendez_model::{FastMap, Rank};
use rendez_protocols::link::{Abilities, Arrival, Header, Key, Link, LinkError, Remote, Route, Sent, Token};
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use sender::{SendQueue, Sender};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::Duration;

/// While packets are waiting, the completion queue is polled only once in so many polls.
const POLLS_PER_QUEUE_POLL: u32 = 8;

/// One rank's end of the verbs link.
pub struct Verbs {
    directory: Arc<dyn Directory>,
    /// The queue pairs come before the memory, so that they stop first.
    queues: Vec<SendQueue>,
    shared: Arc<Shared>,
    connector: Option<JoinHandle<Tcp>>,
    /// Each peer's place in `queues`, by its rank and by its queue pair's number.
    by_rank: FastMap<Rank, usize>,
    by_number: FastMap<u32, usize>,
    sender: Sender,
    receiver: receiver::Receiver,
    registrations: FastMap<Key, Registration>,
    completions: [ibv_wc; BATCH],
    finished: VecDeque<Arrival>,
    meter: Meter,
    payload_bytes: u32,
    cache_bytes_max: u64,
    polls_since_queue_poll: u32,
    warned: bool,
    closing: bool,
}

fn unavailable(why: impl std::fmt::Display) -> LinkError {
    LinkError { peer: None, cause: format!("verbs: {why}") }
}

fn broken(peer: Rank) -> impl Fn(String) -> LinkError {
    move |why| LinkError {
        peer: Some(peer),
        cause: format!("the verbs connection to rank {peer} failed: {why}"),
    }
}

impl Verbs {
    /// Opens a device, and publishes the address at which connections are set up.
    ///
    /// # Safety
    /// The link trusts its caller, as the runtime and the conformance kit deserve: see [`Device`].
    #[allow(unsafe_code)]
    pub unsafe fn open(directory: Arc<dyn Directory>, options: VerbsOptions) -> Result<Verbs, LinkError> {
        let (budget, peers) = (Budget::of_this_host(), directory.ranks() as usize - 1);
        let adapter = Arc::new(Adapter::open(&options, &budget, peers).map_err(unavailable)?);
        if adapter.context.fork_safety == ForkSafety::Unsafe {
            eprintln!("rendez: rank {} must not fork: `ibv_fork_init` failed", directory.rank());
        }
        let meter = Meter::default();
        let sender = Sender::new(&adapter, options.slot_bytes(), meter.clone()).map_err(unavailable)?;
        let receiver =
            receiver::Receiver::new(&adapter, options.slot_bytes(), meter.clone()).map_err(unavailable)?;
        let own_bytes = sender.pinned_bytes() + adapter.descriptors.most * options.slot_bytes();
        let control = Tcp::open_as(directory.clone(), &options.control, "verbs")?;
        let shared = Arc::new(Shared::new(adapter, &control).map_err(unavailable)?);
        let not_ready_retries = options.not_ready_retries.min(7);
        let connector = Connector { shared: shared.clone(), control, not_ready_retries };
        Ok(Verbs {
            connector: Some(wake::spawn("rendez-verbs", || connector.run()).map_err(unavailable)?),
            directory,
            queues: Vec::new(),
            shared,
            by_rank: FastMap::default(),
            by_number: FastMap::default(),
            sender,
            receiver,
            registrations: FastMap::default(),
            completions: Default::default(),
            finished: VecDeque::new(),
            meter,
            payload_bytes: options.payload_bytes,
            cache_bytes_max: budget.cache_bytes(own_bytes as u64),
            polls_since_queue_poll: 0,
            warned: false,
            closing: false,
        })
    }

    /// Its counts.
    pub fn meter(&self) -> Meter {
        self.meter.clone()
    }

    #[cold]
    fn connect(&mut self, peer: Rank) -> Result<usize, LinkError> {
        if peer == self.directory.rank() || peer.0 >= self.directory.ranks() {
            return Err(LinkError {
                peer: Some(peer),
                cause: format!("rank {peer} is not a peer on this link"),
            });
        }
        let (pair, place) = (self.shared.pair(peer)?, self.queues.len());
        self.by_rank.insert(peer, place);
        self.by_number.insert(pair.end.number, place);
        self.queues.push(SendQueue::new(pair));
        self.meter.add(Count::Connections, 1);
        self.receiver.grow_for(self.queues.len()).map_err(unavailable)?;
        Ok(place)
    }

    /// Takes over a queue pair that the connector made at a peer's request.
    #[cold]
    fn adopt(&mut self, number: u32) -> Result<usize, LinkError> {
        let peer = self
            .shared
            .connections()
            .pairs
            .values()
            .find(|pair| pair.end.number == number)
            .map(|pair| pair.peer);
        self.connect(peer.ok_or_else(|| unavailable("a completion names no queue pair of this rank"))?)
    }

    /// Gives a peer an order for `len` bytes, connecting first if need be.
    #[inline]
    fn order(
        &mut self,
        peer: Rank,
        (len, len_max): (usize, u64),
        give: impl FnOnce(&mut Sender, &mut SendQueue) -> Result<Sent, String>,
    ) -> Result<Sent, LinkError> {
        if len as u64 > len_max {
            return Err(broken(peer)(format!("{len} bytes at once are more than the limit of {len_max}")));
        }
        let place = match self.by_rank.get(&peer) {
            Some(place) => *place,
            None => self.connect(peer)?,
        };
        let sent = give(&mut self.sender, &mut self.queues[place]).map_err(broken(peer))?;
        if sent == Sent::Refused && self.sender.is_out_of_buffers() {
            for queue in &mut self.queues {
                self.sender.reclaim(queue).map_err(broken(queue.pair.peer))?;
            }
        }
        Ok(sent)
    }

    fn access(&mut self, peer: Rank, len: usize, work: Work, token: Token) -> Result<Sent, LinkError> {
        let len_max = self.abilities().rdma_bytes_max;
        self.order(peer, (len, len_max), |sender, queue| sender.start(queue, work, Some(token)))
    }

    /// Takes a batch of completions, and says whether there were any.
    #[inline]
    fn take_completions(&mut self) -> Result<bool, LinkError> {
        self.polls_since_queue_poll = 0;
        let count = self.shared.adapter.poll(&mut self.completions).map_err(unavailable)?;
        for index in 0..count {
            let completion = self.completions[index];
            let place = match self.by_number.get(&completion.qp_num) {
                Some(place) => *place,
                None => self.adopt(completion.qp_num)?,
            };
            let peer = self.queues[place].pair.peer;
            if completion.status != IBV_WC_SUCCESS {
                self.unless_closing(broken(peer)(self.explain(&completion)))?;
            } else if completion.wr_id != OUTGOING {
                self.receiver.arrive(peer, place, &completion).map_err(broken(peer))?;
            } else if let Some(token) = self.sender.complete(&mut self.queues[place]) {
                self.finished.push_back(Arrival::Finished { peer, token });
            }
        }
        if count == 0 && self.shared.failed.load(Relaxed) {
            self.shared
                .connections()
                .failure
                .clone()
                .map_or(Ok(()), |failure| self.unless_closing(failure))?;
        }
        Ok(count > 0)
    }

    fn unless_closing(&self, failure: LinkError) -> Result<(), LinkError> {
        if self.closing { Ok(()) } else { Err(failure) }
    }

    #[cold]
    fn explain(&self, completion: &ibv_wc) -> String {
        let status = self.shared.adapter.context.api.status_name(completion.status);
        let likely = match completion.status {
            IBV_WC_RETRY_EXC_ERR => {
                "; the peer is gone, a port stayed down, or this port and GID do not reach the peer"
            }
            IBV_WC_RNR_RETRY_EXC_ERR => "; the peer had no receive descriptor free",
            IBV_WC_REM_ACCESS_ERR => "; the memory is not registered at the peer",
            _ => "",
        };
        format!("{status} (vendor code {:#x}){likely}", completion.vendor_err)
    }
}

impl Link<Region> for Verbs {
    fn abilities(&self) -> Abilities {
        Abilities {
            send_bytes_max: self.payload_bytes.into(),
            rdma_bytes_max: self.shared.adapter.port.message_bytes_max.min(1 << 30).into(),
            get: true,
            put: true,
            pins: self.shared.adapter.context.fork_safety == ForkSafety::Copied,
            ..Abilities::default()
        }
    }

    #[inline]
    fn send(
        &mut self,
        to: Route,
        header: &Header,
        payload: Region,
        _: Option<Token>,
    ) -> Result<Sent, LinkError> {
        let limit = (payload.len(), self.payload_bytes.into());
        self.order(to.peer, limit, |sender, queue| sender.send(queue, header, payload))
    }

    fn poll(&mut self, wanted: impl Fn(Rank, u64) -> bool) -> Result<Option<Arrival>, LinkError> {
        self.receiver.release().map_err(unavailable)?;
        let next = |link: &mut Verbs| link.finished.pop_front().or_else(|| link.receiver.next(&wanted));
        if self.polls_since_queue_poll < POLLS_PER_QUEUE_POLL
            && let Some(arrival) = next(self)
        {
            self.polls_since_queue_poll += 1;
            return Ok(Some(arrival));
        }
        self.take_completions()?;
        Ok(next(self))
    }

    #[inline]
    fn read(&mut self, into: Region) {
        self.receiver.payload().part(0, into.len()).with_bytes(|bytes| into.fill_from(bytes));
        self.meter.add(Count::CopiedBytes, into.len());
    }

    fn register(&mut self, memory: Region) -> Option<Key> {
        match Registration::for_peers(&self.shared.adapter, memory) {
            Ok(registration) => {
                let key = registration.key();
                self.registrations.insert(key, registration);
                self.meter.add(Count::Registrations, 1);
                Some(key)
            }
            // The kernel pins no page of a file that it writes back, so such a buffer is always copied.
            Err(failure) if failure.errno() == Some(Errno::FAULT) => None,
            Err(failure) => {
                if !std::mem::replace(&mut self.warned, true) {
                    let why = String::from(failure);
                    eprintln!("rendez: rank {} copies a long message: {why}", self.directory.rank());
                }
                None
            }
        }
    }

    fn deregister(&mut self, key: Key) {
        self.registrations.remove(&key);
    }

    fn get(
        &mut self,
        to: Route,
        into: Region,
        key: Key,
        from: Remote,
        token: Token,
    ) -> Result<Sent, LinkError> {
        self.access(to.peer, into.len(), Work::Read { into, key, from }, token)
    }

    fn put(
        &mut self,
        to: Route,
        from: Region,
        key: Key,
        into: Remote,
        token: Token,
    ) -> Result<Sent, LinkError> {
        self.access(to.peer, from.len(), Work::Write { from, key, into }, token)
    }
}

impl Device for Verbs {
    fn sleep(&mut self, at_most: Duration) -> Result<(), LinkError> {
        self.shared.adapter.arm().map_err(unavailable)?;
        // A completion from before the queue was armed raises no event.
        if self.take_completions()? || !self.finished.is_empty() || !self.receiver.is_empty() {
            return Ok(());
        }
        let channel = self.shared.adapter.channel();
        let mut watched = [self.shared.rank_waker.poll_fd(), PollFd::new(&channel, PollFlags::IN)];
        wake::wait(&mut watched, Some(at_most)).map_err(unavailable)?;
        if wake::is_ready(&watched[0]) {
            self.shared.rank_waker.reset();
        }
        Ok(())
    }

    fn flushed(&self) -> bool {
        self.queues.iter().all(SendQueue::is_flushed)
    }

    fn closing(&mut self) {
        self.closing = true;
    }

    fn pinned_bytes_max(&self) -> u64 {
        self.cache_bytes_max
    }
}

impl Drop for Verbs {
    fn drop(&mut self) {
        self.shared.connections().stopping = true;
        self.shared.connector_waker.wake();
        if let Some(Ok(mut control)) = self.connector.take().map(JoinHandle::join)
            && self.closing
        {
            control.closing();
        }
    }
}

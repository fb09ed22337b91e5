//! The simulated link apart from the simulator, for a driver with threads and bytes of its own.

use super::clock::Clock;
use super::link::LinkEnd;
use super::network::{Carry, Network, Wakeup};
use super::random::Randomness;
use rendez_model::{FastMap, Rank};
use rendez_protocols::link::{
    Abilities, Arrival, Header, Key, Link, LinkError, Offer, Remote, Route, Sent, Token,
};
use rendez_protocols::profile::{Distance, LinkProfile};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Memory that a peer's get or put can reach.
pub trait Addressed: Carry {
    /// The `len` bytes at `address`, if they all lie in this run.
    fn at(self, address: u64, len: u64) -> Option<Self>;
}

struct Shared<B: Carry> {
    network: Network<B>,
    /// One for all ranks. It jumps ahead whenever a poll would otherwise have to wait.
    clock: Clock,
    random: Randomness,
    registered: FastMap<(Rank, Key), B>,
    keys: u64,
}

/// One rank's end of the link that [`simulate`](super::simulate) uses, over any kind of bytes.
pub struct SimulatedLink<B: Carry> {
    rank: Rank,
    shared: Arc<Mutex<Shared<B>>>,
    /// The payload of this end's last packet.
    polled: B::Load,
}

impl<B: Addressed> SimulatedLink<B> {
    /// The ends of one link between hosts, by rank. Every cost is stretched by up to a half, and nothing is lost.
    pub fn connect(link: LinkProfile, ranks: u32, seed: u64) -> Vec<Self> {
        let (network, random) =
            (Network::new([link.without_loss(); 3], ranks, None, true), Randomness::new(seed, 50));
        let shared =
            Shared { network, clock: Clock::default(), random, registered: FastMap::default(), keys: 0 };
        let shared = Arc::new(Mutex::new(shared));
        let end = |rank| SimulatedLink {
            rank: Rank(rank),
            shared: Arc::clone(&shared),
            polled: Default::default(),
        };
        (0..ranks).map(end).collect()
    }

    fn lock(&self) -> MutexGuard<'_, Shared<B>> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts an operation, and does at once whatever that asks of the peer's link.
    fn order<T>(
        &self,
        to: Route,
        order: impl FnOnce(&mut LinkEnd<'_, B>) -> Result<T, LinkError>,
    ) -> Result<T, LinkError> {
        let mut shared = self.lock();
        let answer = order(&mut shared.end(self.rank))?;
        shared.serve(to.peer).map(|()| answer)
    }
}

impl<B: Addressed> Shared<B> {
    fn end(&mut self, rank: Rank) -> LinkEnd<'_, B> {
        self.network.wakeups.clear();
        let Shared { network, clock, random, .. } = self;
        LinkEnd { network, rank, via: Distance::Remote, clock, random }
    }

    fn serve(&mut self, peer: Rank) -> Result<(), LinkError> {
        while let Some(wakeup) = self.network.wakeups.pop() {
            let Wakeup::Filled { channel, .. } = wakeup else { continue };
            if self.network.address(channel).kind.polled() {
                continue;
            }
            let (link_work, mut read) = (self.network.link_work(channel), B::Load::default());
            if let Some((Remote { address, key }, len, written)) = link_work.access() {
                let Some(memory) = self.registered.get(&(peer, key)).and_then(|run| run.at(address, len))
                else {
                    let cause = format!("a get or a put named memory that rank {peer} has not registered");
                    return Err(LinkError { peer: Some(peer), cause });
                };
                match written {
                    Some(load) => memory.fill(load),
                    None => read = memory.load(),
                }
            }
            self.network.finish_link_work(link_work, read, &mut self.random);
        }
        Ok(())
    }
}

impl<B: Addressed> Link<B> for SimulatedLink<B> {
    fn abilities(&self) -> Abilities {
        self.lock().end(self.rank).abilities()
    }

    fn send(
        &mut self,
        to: Route,
        header: &Header,
        payload: B,
        lend: Option<Token>,
    ) -> Result<Sent, LinkError> {
        self.order(to, |end| end.send(to, header, payload, lend))
    }

    fn poll(&mut self, wanted: impl Fn(Rank, u64) -> bool) -> Result<Option<Arrival>, LinkError> {
        let mut shared = self.shared.lock().unwrap_or_else(PoisonError::into_inner);
        let heads = &shared.network.ports[self.rank.index()].heads[Distance::Remote as usize];
        let all_due = heads.iter().map(|head| head.due).max().unwrap_or(0);
        let retry_ns = shared.network.links[Distance::Remote as usize].retry_ns;
        shared.clock.now = all_due.max(shared.clock.now.saturating_add(retry_ns));
        let mut arrival = shared.end(self.rank).poll(wanted)?;
        // Another thread may send as soon as the lock is free, and its packet must not take this one's offer.
        if let Some(Arrival::Packet { from, header, offer: offer @ None, .. }) = &mut arrival
            && let Some(matcher) = &mut shared.network.ports[self.rank.index()].matcher
        {
            *offer = matcher.take_oldest_for(*from, header);
        }
        self.polled = std::mem::take(&mut shared.network.polled);
        Ok(arrival)
    }

    fn read(&mut self, into: B) {
        into.fill(&self.polled);
    }

    fn register(&mut self, memory: B) -> Option<Key> {
        let mut shared = self.lock();
        shared.keys += 1;
        let key = Key(shared.keys);
        shared.registered.insert((self.rank, key), memory);
        Some(key)
    }

    fn deregister(&mut self, key: Key) {
        self.lock().registered.remove(&(self.rank, key));
    }

    fn get(&mut self, to: Route, into: B, key: Key, from: Remote, token: Token) -> Result<Sent, LinkError> {
        self.order(to, |end| end.get(to, into, key, from, token))
    }

    fn put(&mut self, to: Route, from: B, key: Key, into: Remote, token: Token) -> Result<Sent, LinkError> {
        self.order(to, |end| end.put(to, from, key, into, token))
    }

    fn offer(&mut self, offer: Offer) {
        self.lock().end(self.rank).offer(offer);
    }

    fn withdraw(&mut self, id: u32) -> bool {
        self.lock().end(self.rank).withdraw(id)
    }
}

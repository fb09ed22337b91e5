//! The wrapper through which a user's link gets its regions, each as a [`Loan`].

use super::Region;
use super::loan::Loan;
use crate::Device;
use rendez_model::{FastMap, Rank};
use rendez_protocols::Rights;
use rendez_protocols::link::{
    Abilities, Arrival, Header, Key, Link, LinkError, Offer, Remote, Route, Sent, Token,
};
use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::time::Duration;

/// Loans that outlast their calls. Those that share a name all end with the last of them, since nothing
/// tells which one the link is done with.
struct OpenLoans<Name>(FastMap<Name, Group>);

#[derive(Default)]
struct Group {
    loans: Vec<Loan>,
    open: usize,
}

impl<Name: Hash + Eq> OpenLoans<Name> {
    fn add(&mut self, name: Name, loan: Loan) {
        let group = self.0.entry(name).or_default();
        group.loans.push(loan);
        group.open += 1;
    }

    fn end(&mut self, name: Name) {
        if let Entry::Occupied(mut group) = self.0.entry(name) {
            group.get_mut().open -= 1;
            if group.get().open == 0 {
                group.remove();
            }
        }
    }
}

/// A link that cannot reach memory for longer, or with more rights, than [`Link`] allows.
pub(crate) struct Guarded<D> {
    /// First, so that the link can use its loans until it has been dropped.
    link: D,
    orders: OpenLoans<(Rank, Token)>,
    registrations: OpenLoans<Key>,
    /// The buffers of offers, by their numbers.
    offers: FastMap<u32, Loan>,
    /// The buffer of the offer that the last packet took.
    taken: Option<Loan>,
}

type Answer = Result<Sent, LinkError>;

impl<D> Guarded<D> {
    pub(crate) fn new(link: D) -> Guarded<D> {
        let (orders, registrations) = (OpenLoans(FastMap::default()), OpenLoans(FastMap::default()));
        Guarded { link, orders, registrations, offers: FastMap::default(), taken: None }
    }

    /// Lends a region for an order, and until its token finishes if the link answers [`Sent::Later`].
    fn order(
        &mut self,
        to: Route,
        region: Region,
        token: Option<Token>,
        give: impl FnOnce(&mut D, Region) -> Answer,
    ) -> Answer {
        let (loan, region) = Loan::new(region);
        let sent = give(&mut self.link, region)?;
        if let (Sent::Later, Some(token)) = (sent, token) {
            self.orders.add((to.peer, token), loan);
        }
        Ok(sent)
    }
}

impl<D: Device> Link<Region> for Guarded<D> {
    fn abilities(&self) -> Abilities {
        self.link.abilities()
    }

    fn send(&mut self, to: Route, header: &Header, payload: Region, lend: Option<Token>) -> Answer {
        self.order(to, payload.limited_to(Rights::Read), lend, |link, payload| {
            link.send(to, header, payload, lend)
        })
    }

    fn poll(&mut self, wanted: impl Fn(Rank, u64) -> bool) -> Result<Option<Arrival>, LinkError> {
        self.taken = None;
        let arrival = self.link.poll(wanted)?;
        match arrival {
            Some(Arrival::Finished { peer, token }) => self.orders.end((peer, token)),
            Some(Arrival::Packet { offer: Some(id), .. }) => self.taken = self.offers.remove(&id),
            _ => {}
        }
        Ok(arrival)
    }

    fn read(&mut self, into: Region) {
        let (_loan, into) = Loan::new(into);
        self.link.read(into);
    }

    fn register(&mut self, memory: Region) -> Option<Key> {
        let (loan, memory) = Loan::new(memory);
        self.link.register(memory).inspect(|key| self.registrations.add(*key, loan))
    }

    fn deregister(&mut self, key: Key) {
        self.link.deregister(key);
        self.registrations.end(key);
    }

    fn get(&mut self, to: Route, into: Region, key: Key, from: Remote, token: Token) -> Answer {
        self.order(to, into, Some(token), |link, into| link.get(to, into, key, from, token))
    }

    fn put(&mut self, to: Route, from: Region, key: Key, into: Remote, token: Token) -> Answer {
        self.order(to, from.limited_to(Rights::Read), Some(token), |link, from| {
            link.put(to, from, key, into, token)
        })
    }

    fn offer(&mut self, offer: Offer) {
        self.link.offer(offer);
    }

    fn withdraw(&mut self, id: u32) -> bool {
        let is_withdrawn = self.link.withdraw(id);
        if is_withdrawn {
            self.offers.remove(&id);
        }
        is_withdrawn
    }
}

impl<D: Device> Device for Guarded<D> {
    fn offer_into(&mut self, offer: Offer, buffer: Region) {
        let (loan, buffer) = Loan::new(buffer);
        self.offers.insert(offer.id, loan);
        self.link.offer_into(offer, buffer);
    }

    fn sleep(&mut self, at_most: Duration) -> Result<(), LinkError> {
        self.link.sleep(at_most)
    }

    fn flushed(&self) -> bool {
        self.link.flushed()
    }

    fn closing(&mut self) {
        self.link.closing();
    }

    fn pinned_bytes_max(&self) -> u64 {
        self.link.pinned_bytes_max()
    }
}

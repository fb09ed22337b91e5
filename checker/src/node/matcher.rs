//! Tag matching done by the simulated link itself, as some network cards do it. The engine *offers* its posted
//! receives to the link, as [`rendez_protocols::link::Link::offer`] describes, and an arriving packet may take one.

use rendez_model::{Rank, Reader, State, Writer};
use rendez_protocols::link::{Header, Offer};
use std::collections::VecDeque;

/// One rank's offers. Every packet goes through [`Matcher::arrive`] and later [`Matcher::polled`].
#[derive(Clone, Debug, Default)]
pub struct Matcher {
    offers: VecDeque<Offer>,
    /// The offers that were taken by packets that are still waiting to be polled, oldest first.
    taken: VecDeque<u32>,
    /// How many labelled packets took no offer and are still waiting to be polled.
    unmatched: u32,
}

impl Matcher {
    /// Adds an offer.
    pub fn offer(&mut self, offer: Offer) {
        self.offers.push_back(offer);
    }

    /// Takes an offer back. False if a packet has already taken it.
    pub fn withdraw(&mut self, id: u32) -> bool {
        self.take(|offer| offer.id == id).is_some()
    }

    /// A packet reaches the rank, whether or not the rank is polling. Returns the offer that it takes.
    pub fn arrive(&mut self, from: Rank, header: &Header) -> Option<u32> {
        header.label()?;
        let taken = if self.unmatched == 0 { self.take_oldest_for(from, header) } else { None };
        self.unmatched += u32::from(taken.is_none());
        self.taken.extend(taken);
        taken
    }

    /// Takes the oldest offer that fits a packet.
    pub fn take_oldest_for(&mut self, from: Rank, header: &Header) -> Option<u32> {
        let label = header.label()?;
        self.take(|it| it.from.is_none_or(|peer| peer == from) && (it.label ^ label) & !it.ignore == 0)
    }

    /// A poll returns a packet, for which [`Matcher::arrive`] gave `offer`.
    pub fn polled(&mut self, header: &Header, offer: Option<u32>) {
        // A modular proof also tries a packet in states in which it has not arrived.
        self.unmatched =
            self.unmatched.saturating_sub(u32::from(header.label().is_some() && offer.is_none()));
        if let Some(place) = self.taken.iter().position(|&taken| Some(taken) == offer) {
            self.taken.remove(place);
        }
    }

    /// The offer that the next labelled packet to be polled has taken. One that took none comes after all that did,
    /// since none takes an offer while it waits.
    pub fn next_taken(&self) -> Option<u32> {
        self.taken.front().copied()
    }

    fn take(&mut self, wanted: impl Fn(&Offer) -> bool) -> Option<u32> {
        self.offers.remove(self.offers.iter().position(wanted)?).map(|offer| offer.id)
    }
}

impl State for Matcher {
    fn encode(&self, out: &mut Writer) {
        out.each(&self.offers);
        out.put(&(&self.taken, self.unmatched));
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        self.offers.clear();
        self.offers.extend(from.each::<Offer>());
        (self.taken, self.unmatched) = from.get();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_packet_takes_an_offer_past_an_unmatched_one() {
        let (mut matcher, header) = (Matcher::default(), Header::new([1 << 7, 42]));
        assert_eq!(matcher.arrive(Rank(1), &header), None);
        matcher.offer(Offer { id: 5, from: Some(Rank(2)), label: 42, ignore: 0 });
        matcher.offer(Offer { id: 6, from: None, label: 40, ignore: 3 });
        assert_eq!(matcher.arrive(Rank(1), &header), None);
        matcher.polled(&header, None);
        matcher.polled(&header, None);
        assert_eq!(matcher.arrive(Rank(1), &header), Some(6));
        assert_eq!((matcher.withdraw(6), matcher.withdraw(5)), (false, true));
    }
}

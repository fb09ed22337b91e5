//! Selective repeat with sequence numbers that wrap: a reliability layer. It is also the one that is built in.
//!
//! The sender keeps each parcel until it is acknowledged, and its timer sends again only those that are not. The
//! receiver acknowledges every datagram, and holds those that come early.

use rendez::plugin::{
    Invariants, Layer, LinkContext, LinkProfile, Parcel, ProtocolError, Reliability, State, Wire, require,
};
use std::collections::VecDeque;

const TIMEOUT_NS: u64 = 500_000;

/// What a datagram says.
#[derive(Clone, Copy, Debug, Wire)]
pub enum Packet {
    /// It carries the parcel with this number.
    Data(u8),
    /// The parcel with this number has arrived.
    Ack(u8),
}

/// Numbers run from 0 to `NUMBERS - 1`, and at most `WINDOW` of them are in use in each direction.
///
/// The window must be at most half of the numbers. Otherwise a receiver whose acknowledgements were lost takes an old
/// parcel for a new one with the same number.
#[derive(Debug, Default, PartialEq, State)]
pub struct SelectiveRepeat<const NUMBERS: u8, const WINDOW: u8> {
    /// The number of the first parcel in `sent`.
    oldest: u8,
    /// The sender's window. A parcel that has been acknowledged leaves a gap, until all before it have been too.
    sent: VecDeque<Option<Parcel>>,
    /// The number of the next parcel to deliver.
    expected: u8,
    /// The receiver's window, from `expected` to the last parcel that came early.
    early: VecDeque<Option<Parcel>>,
}

impl<const NUMBERS: u8, const WINDOW: u8> SelectiveRepeat<NUMBERS, WINDOW> {
    /// The number that comes so many after another.
    fn after(number: u8, count: usize) -> u8 {
        ((usize::from(number) + count) % usize::from(NUMBERS)) as u8
    }

    /// A number's place in a window that starts at `first`. It may lie beyond the window's end.
    fn place(number: u8, first: u8) -> usize {
        Self::after(number, (NUMBERS - first).into()).into()
    }

    fn on_data(&mut self, number: u8, parcel: Parcel, cx: &mut LinkContext<'_, Packet>) {
        // A parcel from before the window is acknowledged again, since the first acknowledgement may have been lost.
        cx.transmit(Packet::Ack(number), None);
        let place = Self::place(number, self.expected);
        if place >= WINDOW.into() {
            return;
        }
        self.early.resize(self.early.len().max(place + 1), None);
        self.early[place] = Some(parcel);
        while let Some(Some(parcel)) = self.early.pop_front_if(|first| first.is_some()) {
            cx.deliver(parcel);
            self.expected = Self::after(self.expected, 1);
        }
    }

    fn on_ack(&mut self, number: u8) {
        if let Some(parcel) = self.sent.get_mut(Self::place(number, self.oldest)) {
            *parcel = None;
        }
        while self.sent.pop_front_if(|first| first.is_none()).is_some() {
            self.oldest = Self::after(self.oldest, 1);
        }
    }
}

impl<const NUMBERS: u8, const WINDOW: u8> Layer for SelectiveRepeat<NUMBERS, WINDOW> {
    fn timer(&self, _: &LinkProfile) -> Option<u64> {
        (!self.sent.is_empty()).then_some(TIMEOUT_NS)
    }

    fn check(&self, _: &LinkProfile) -> Invariants {
        require(self.sent.len().max(self.early.len()) <= WINDOW.into(), "neither window is too long")?;
        require(self.sent.front() != Some(&None), "the sender's window starts at an unacknowledged parcel")?;
        require(self.early.front().is_none_or(Option::is_none), "no parcel is held once its turn has come")
    }
}

impl<const NUMBERS: u8, const WINDOW: u8> Reliability for SelectiveRepeat<NUMBERS, WINDOW> {
    type Packet = Packet;

    /// Each datagram that may overtake takes two spare numbers: a parcel can come late, and then its acknowledgement.
    const OVERTAKING_MAX: u8 = (NUMBERS / 2).saturating_sub(WINDOW);

    fn has_room(&self, _: &LinkProfile) -> bool {
        self.sent.len() < WINDOW.into()
    }

    fn send(&mut self, parcel: Parcel, cx: &mut LinkContext<'_, Packet>) {
        cx.transmit(Packet::Data(Self::after(self.oldest, self.sent.len())), Some(&parcel));
        self.sent.push_back(Some(parcel));
    }

    fn on_packet(
        &mut self,
        packet: Packet,
        parcel: Option<Parcel>,
        cx: &mut LinkContext<'_, Packet>,
    ) -> Result<(), ProtocolError> {
        match (packet, parcel) {
            (Packet::Data(number), Some(parcel)) if number < NUMBERS => self.on_data(number, parcel, cx),
            (Packet::Ack(number), None) if number < NUMBERS => self.on_ack(number),
            _ => return Err(ProtocolError),
        }
        Ok(())
    }

    fn on_timer(&mut self, cx: &mut LinkContext<'_, Packet>) {
        for (place, parcel) in self.sent.iter().enumerate().filter(|(_, parcel)| parcel.is_some()) {
            cx.transmit(Packet::Data(Self::after(self.oldest, place)), parcel.as_ref());
        }
    }
}

//! Keeping one sender's envelopes in order across lanes that can overtake each other.
//!
//! With several rails, envelopes are numbered, and number `n` takes rail `n % rails`. Two that share a
//! number after a wrap therefore share a rail and cannot be confused, however narrow the numbers are.
//!
//! With promotion, the sender ends its use of the shared queue with a PROMOTE, and the receiver leaves
//! what came by the private ring waiting until it has seen the PROMOTE.
//!
//! Both ends stay in their initial states on a link with one lane.

use super::layer::{Invariants, require};
use crate::packet::Turn;
use crate::profile::LinkProfile;
use crate::{Sink, Step};
use rendez_model::{Reader, State, Writer};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::collections::VecDeque;

/// The lane of a promoted peer's private ring.
const RING: u8 = 1;

#[inline]
fn number_after(number: u16, link: &LinkProfile) -> u16 {
    ((u32::from(number) + 1) % (1 << link.sequence_bits)) as u16
}

#[inline]
fn is_number(number: u16, link: &LinkProfile) -> bool {
    u32::from(number) >> link.sequence_bits == 0
}

/// An envelope's place among the others to its peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub(crate) lane: u8,
    pub(crate) turn: Turn,
}

/// The sender's end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sequencer {
    next_number: u16,
    /// The rail for the next packet whose order does not matter.
    next_rail: u8,
    /// How many packets went by the shared queue, the PROMOTE included.
    sent_shared: u32,
}

impl Sequencer {
    /// Whether the next envelope is the first for the private ring. If so, the caller sends a PROMOTE before it.
    #[inline(always)]
    pub fn promotes_next(&self, link: &LinkProfile) -> bool {
        link.promote_after != 0 && self.sent_shared == link.promote_after
    }

    /// The position of the next envelope, which must be sent before any other gets one.
    #[inline(always)]
    pub fn next_position(&mut self, link: &LinkProfile, overtaking: bool, sink: &mut impl Sink) -> Position {
        const ONE_LANE: Position = Position { lane: 0, turn: Turn::Now };
        match (link.rails, link.promote_after) {
            (1, 0) => ONE_LANE,
            (1, after) => {
                self.sent_shared += u32::from(self.sent_shared <= after);
                if self.sent_shared <= after {
                    ONE_LANE
                } else {
                    Position { lane: RING, turn: Turn::Promoted }
                }
            }
            _ if overtaking => Position { lane: self.next_rail(link), turn: Turn::Now },
            (rails, _) => {
                let number = self.next_number;
                self.next_number = number_after(number, link);
                if self.next_number == 0 {
                    sink.step(Step::SequenceWrapped);
                }
                Position { lane: (number % u16::from(rails)) as u8, turn: Turn::Numbered(number) }
            }
        }
    }

    /// The rail for a packet that may overtake others.
    #[inline]
    pub fn next_rail(&mut self, link: &LinkProfile) -> u8 {
        let rail = self.next_rail;
        self.next_rail = (rail + 1) % link.rails;
        rail
    }

    #[inline]
    pub fn is_initial(&self) -> bool {
        *self == Sequencer::default()
    }

    #[inline]
    pub fn check(&self, link: &LinkProfile) -> Invariants {
        require(is_number(self.next_number, link), "a sequence number fits its width")?;
        require(self.next_rail < link.rails, "the next rail exists")?;
        require(
            self.sent_shared <= link.promote_after + 1,
            "no envelope follows the PROMOTE in the shared queue",
        )
    }
}

impl State for Sequencer {
    fn encode(&self, out: &mut Writer) {
        out.put(self);
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        *self = from.get();
    }
}

/// The receiver's end. `E` is an envelope that has arrived.
pub struct Resequencer<E> {
    next_number: u16,
    promoted: bool,
    /// The envelopes that came before their turn, by rail and oldest first.
    early: Vec<VecDeque<(Turn, E)>>,
}

impl<E> Default for Resequencer<E> {
    fn default() -> Self {
        Resequencer { next_number: 0, promoted: false, early: Vec::new() }
    }
}

fn rail_of(turn: Turn, link: &LinkProfile) -> usize {
    if let Turn::Numbered(number) = turn { usize::from(number) % usize::from(link.rails) } else { 0 }
}

impl<E> Resequencer<E> {
    #[inline(always)]
    fn has_come(&self, turn: Turn) -> bool {
        match turn {
            Turn::Now => true,
            Turn::Promoted => self.promoted,
            Turn::Numbered(number) => number == self.next_number,
        }
    }

    /// Whether an envelope's turn has come. If so the turn is used up, and [`Resequencer::next_ready`] may have more.
    #[inline(always)]
    pub fn take_turn(&mut self, turn: Turn, link: &LinkProfile) -> bool {
        let has_come = self.has_come(turn);
        if let (true, Turn::Numbered(number)) = (has_come, turn) {
            self.next_number = number_after(number, link);
        }
        has_come
    }

    /// True only if no envelope is waiting for its turn.
    #[inline(always)]
    pub fn never_held_any(&self) -> bool {
        self.early.is_empty()
    }

    /// Keeps an envelope whose turn has not come.
    pub fn hold(&mut self, turn: Turn, envelope: E, link: &LinkProfile) {
        self.early.resize_with(link.rails.into(), VecDeque::new);
        self.early[rail_of(turn, link)].push_back((turn, envelope));
    }

    /// The sender's PROMOTE has arrived.
    pub fn on_promote(&mut self) {
        self.promoted = true;
    }

    /// A held envelope whose turn has now come. It can only be at the front of its rail.
    pub fn next_ready(&mut self, link: &LinkProfile) -> Option<E> {
        let rail = rail_of(Turn::Numbered(self.next_number), link);
        let &(turn, _) = self.early.get(rail)?.front()?;
        if self.take_turn(turn, link) {
            self.early[rail].pop_front().map(|(_, envelope)| envelope)
        } else {
            None
        }
    }

    /// How many envelopes it holds.
    pub fn len(&self) -> usize {
        self.early.iter().map(VecDeque::len).sum()
    }

    pub fn envelopes_mut(&mut self) -> impl Iterator<Item = &mut E> {
        self.early.iter_mut().flatten().map(|(_, envelope)| envelope)
    }

    #[inline]
    pub fn is_initial(&self) -> bool {
        self.next_number == 0 && !self.promoted && self.len() == 0
    }

    pub fn reset(&mut self) {
        (self.next_number, self.promoted) = (0, false);
        self.early.clear();
    }

    #[inline]
    pub fn check(&self, link: &LinkProfile) -> Invariants {
        require(is_number(self.next_number, link), "a sequence number fits its width")?;
        let mut fronts = self.early.iter().filter_map(VecDeque::front);
        require(fronts.all(|&(turn, _)| !self.has_come(turn)), "no envelope is held once its turn has come")
    }
}

impl<E: Serialize + DeserializeOwned> State for Resequencer<E> {
    fn encode(&self, out: &mut Writer) {
        let early = if self.len() == 0 { &[] } else { &self.early[..] };
        out.put(&(self.next_number, self.promoted, early));
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        (self.next_number, self.promoted, self.early) = from.get();
    }
}

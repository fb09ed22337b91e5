//! The reliability layers at the two ends of a link, as numbered states with memoised steps. Parcels are counted from
//! the first that is undelivered.

use super::in_flight::DatagramId;
use crate::node::delivery;
use indexmap::{IndexMap, IndexSet};
use rendez_model::{FastMap, Reader, State, Writer};
use rendez_protocols::link::Header;
use rendez_protocols::profile::LinkProfile;
use rendez_protocols::reliability::{Datagram, Endpoint, Ordinal, Output, Parcel, Stimulus};
use smallvec::SmallVec;

/// The state of both layers. The default is the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Pair {
    layers: [u32; 2],
    /// How many of the parcels that each end has taken are undelivered.
    pub undelivered: [u8; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Input {
    Send,
    Timeout,
    /// One of the other end's datagrams arrives.
    Arrival(DatagramId),
}

#[derive(Clone, Copy)]
pub(super) struct Status {
    pub has_room: bool,
    pub has_timer: bool,
}

/// What one end does, with `next` as the state that it leads to.
#[derive(Clone)]
pub(super) struct Step<Next> {
    pub next: Next,
    pub sent: SmallVec<[DatagramId; 8]>,
    /// How many of the other end's parcels it delivers.
    pub delivered: u8,
}

/// A step of one layer, with the number that a new parcel would get.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct StepKey {
    end: usize,
    layer: u32,
    input: Input,
    number: u8,
}

pub(super) struct Layers {
    link: LinkProfile,
    /// Stored states are loaded into this to take a step.
    live: Endpoint,
    /// The stored states of both ends.
    states: IndexMap<Vec<u8>, Status>,
    /// By end, the stored form of each datagram that it sends.
    datagrams: [IndexSet<Vec<u8>>; 2],
    /// By end, the different headers, and for each datagram the place of its own among them.
    headers: [IndexSet<Header>; 2],
    header_of: [Vec<DatagramId>; 2],
    steps: FastMap<StepKey, Step<u32>>,
    /// A state or a datagram, by its number, once so many more of each end's parcels have been delivered.
    shifted_states: FastMap<(u32, [u64; 2]), u32>,
    shifted_datagrams: [FastMap<(DatagramId, [u64; 2]), DatagramId>; 2],
}

/// So many deliveries of one end's parcels.
fn deliveries(of: usize, count: u8) -> [u64; 2] {
    [0, 1].map(|end| if end == of { count.into() } else { 0 })
}

fn stored_after(delivered: [u64; 2], write: impl FnOnce(&mut Writer)) -> Vec<u8> {
    let mut out = Writer::default();
    Parcel::stored_after(delivered, || write(&mut out));
    out.bytes().into()
}

impl Layers {
    pub fn new(link: &LinkProfile) -> Layers {
        let (states, datagrams, headers, header_of, steps, shifted_states, shifted_datagrams) =
            Default::default();
        let live = Endpoint::new(link, true);
        let mut layers = Layers {
            link: *link,
            live,
            states,
            datagrams,
            headers,
            header_of,
            steps,
            shifted_states,
            shifted_datagrams,
        };
        layers.store([0; 2]);
        layers
    }

    pub fn status(&self, pair: Pair, end: usize) -> Status {
        self.states[pair.layers[end] as usize]
    }

    /// A number that an end's datagrams share if they have the same header.
    pub fn header_of(&self, end: usize, datagram: DatagramId) -> DatagramId {
        self.header_of[end][usize::from(datagram)]
    }

    /// `None` if the layer breaks its contract, or has more parcels or different datagrams than can be numbered.
    pub fn step(&mut self, mut pair: Pair, end: usize, input: Input) -> Option<Step<Pair>> {
        let is_send = input == Input::Send;
        let key = StepKey {
            end,
            layer: pair.layers[end],
            input,
            number: if is_send { pair.undelivered[end] } else { 0 },
        };
        if !self.steps.contains_key(&key) {
            let step = self.run(key)?;
            self.steps.insert(key, step);
        }
        let Step { next, sent, delivered } = self.steps[&key].clone();
        pair.layers[end] = next;
        pair.undelivered[end] = pair.undelivered[end].checked_add(is_send.into())?;
        if delivered > 0 {
            pair.undelivered[1 - end] = pair.undelivered[1 - end].checked_sub(delivered)?;
            pair.layers[1 - end] = self.shifted_state(pair.layers[1 - end], deliveries(1 - end, delivered));
        }
        Some(Step { next: pair, sent, delivered })
    }

    /// The number of one of a sender's datagrams, once `count` more of the parcels of the end `of` have been delivered.
    pub fn after_delivery(
        &mut self,
        sender: usize,
        datagram: DatagramId,
        of: usize,
        count: u8,
    ) -> Option<DatagramId> {
        let key = (datagram, deliveries(of, count));
        if let Some(&known) = self.shifted_datagrams[sender].get(&key) {
            return Some(known);
        }
        let shifted = self.number(sender, &self.datagram(sender, datagram), deliveries(of, count))?;
        self.shifted_datagrams[sender].insert(key, shifted);
        Some(shifted)
    }

    fn run(&mut self, StepKey { end, layer, input, number }: StepKey) -> Option<Step<u32>> {
        let stimulus = match input {
            Input::Send => {
                Stimulus::Send(Parcel::numbered(Ordinal { end: end as u8, number: number.into() }))
            }
            Input::Timeout => Stimulus::Timeout,
            Input::Arrival(datagram) => Stimulus::Datagram(self.datagram(1 - end, datagram)),
        };
        let mut output = Output::default();
        self.load(layer);
        self.live.step(stimulus, &self.link, &mut output).ok()?;
        let mut delivered = 0u8;
        for parcel in &output.delivered {
            delivery(end, parcel, deliveries(1 - end, delivered)).ok()?;
            delivered = delivered.checked_add(1)?;
        }
        let shift = deliveries(1 - end, delivered);
        let sent = output
            .datagrams
            .iter()
            .map(|datagram| self.number(end, datagram, shift))
            .collect::<Option<_>>()?;
        Some(Step { next: self.store(shift), sent, delivered })
    }

    fn shifted_state(&mut self, layer: u32, delivered: [u64; 2]) -> u32 {
        self.shifted_states.get(&(layer, delivered)).copied().unwrap_or_else(|| {
            self.load(layer);
            let shifted = self.store(delivered);
            self.shifted_states.insert((layer, delivered), shifted);
            shifted
        })
    }

    fn load(&mut self, layer: u32) {
        let (bytes, _) = self.states.get_index(layer as usize).expect("a state's number was given out here");
        self.live.decode(&mut Reader::new(bytes));
    }

    fn store(&mut self, delivered: [u64; 2]) -> u32 {
        let status = Status {
            has_room: self.live.has_room(&self.link),
            has_timer: self.live.timer_ns(&self.link).is_some(),
        };
        self.states.insert_full(stored_after(delivered, |out| self.live.encode(out)), status).0 as u32
    }

    fn datagram(&self, end: usize, datagram: DatagramId) -> Datagram {
        Reader::new(&self.datagrams[end][usize::from(datagram)]).get()
    }

    fn number(&mut self, end: usize, datagram: &Datagram, delivered: [u64; 2]) -> Option<DatagramId> {
        let (number, is_new) =
            self.datagrams[end].insert_full(stored_after(delivered, |out| out.put(datagram)));
        if is_new {
            self.header_of[end].push(self.headers[end].insert_full(datagram.header).0.try_into().ok()?);
        }
        number.try_into().ok()
    }
}

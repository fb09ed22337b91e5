//! A link that loses, duplicates and reorders datagrams, with the reliability layer at each of its two ends. The search
//! and the simulator take the same steps on it, so either can repeat the other's runs.
//!
//! A timer may fire any number of times before its first datagram arrives, so the copies in flight have no bound. They
//! are not counted. Equal datagrams share one entry, which may arrive any number of times once it has been sent twice.
//! A datagram is *later* than another if its first copy was sent after the other's last, and an entry is gone once too
//! many later ones have arrived. That covers every number of copies with finitely many states.
//!
//! An entry is *promised* from when it is sent until it arrives or is lost. The arrival of the oldest promised entry
//! and the firing of a timer are the reliable steps: liveness assumes nothing else.

use rendez_model::{LinkEvent, LinkStep, Property, Reader, State, Writer};
use rendez_protocols::Fault;
use rendez_protocols::profile::LinkProfile;
use rendez_protocols::reliability::{Datagram, Endpoint, Ordinal, Output, Parcel, Stimulus, Unreliability};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

/// All the copies of one datagram.
#[derive(Serialize, Deserialize)]
struct InFlight {
    datagram: Datagram,
    /// The entries from this place on are later than this one.
    later_from: usize,
    /// How many arrivals of those it has seen.
    overtaken: u8,
    /// Whether it stays when it arrives.
    repeats: bool,
    #[serde(skip)]
    history: History,
}

impl InFlight {
    fn new(datagram: Datagram, later_from: usize) -> InFlight {
        InFlight { datagram, later_from, overtaken: 0, repeats: false, history: History::default() }
    }
}

/// What no step depends on, for the simulator's clock and for reports.
#[derive(Clone, Copy, Default)]
struct History {
    id: u64,
    has_arrived: bool,
}

/// A copy of a datagram that a step has sent.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Transmission {
    /// What all copies of the datagram are called: see [`LossyLink::place_of`].
    pub id: u64,
    /// Its parcel's place among that end's undelivered packets, if it has such a parcel.
    pub packet: Option<usize>,
}

/// One end, and what it has sent.
struct End {
    layer: Endpoint,
    /// How many packets the engine has sent.
    given: u64,
    /// How many of those the layer has had room for.
    taken: u64,
    /// How many of those the other end has delivered.
    delivered: u64,
    in_flight: Vec<InFlight>,
    /// The places of the promised entries, in the order in which they became so.
    promised: VecDeque<usize>,
}

/// The link between two ranks. It counts the engine's packets, which its driver keeps.
pub(crate) struct LossyLink {
    profile: LinkProfile,
    allows: Unreliability,
    ends: [End; 2],
    /// The first end whose layer broke its contract, and how.
    fault: Option<(usize, Fault)>,
    /// If there is a limit, how many more optional steps the link may take. An early timeout uses one up too, but is
    /// always allowed, so that the limit changes no reliable step.
    faults_left: Option<u8>,
    entries_made: u64,
    /// The copies that have been sent since the driver last emptied this list.
    pub transmissions: Vec<Transmission>,
}

impl LossyLink {
    pub fn new(profile: &LinkProfile) -> LossyLink {
        let end = || End {
            layer: Endpoint::new(profile, true),
            given: 0,
            taken: 0,
            delivered: 0,
            in_flight: Vec::new(),
            promised: VecDeque::new(),
        };
        LossyLink {
            profile: *profile,
            allows: Unreliability::of(profile),
            ends: [end(), end()],
            fault: None,
            faults_left: None,
            entries_made: 0,
            transmissions: Vec::new(),
        }
    }

    pub fn with_faults_max(self, faults_left: Option<u8>) -> LossyLink {
        LossyLink { faults_left, ..self }
    }

    /// How many different datagrams from an end may still arrive.
    pub fn in_flight(&self, end: usize) -> usize {
        let End { in_flight, promised, .. } = &self.ends[end];
        if self.faults_left == Some(0) { promised.len() } else { in_flight.len() }
    }

    /// How an end's layer has broken its contract, if it has.
    pub fn fault(&self, end: usize) -> Option<&Fault> {
        self.fault.as_ref().filter(|(at, _)| *at == end).map(|(_, fault)| fault)
    }

    /// How long an end's timer runs for, if it is running.
    pub fn timer_ns(&self, end: usize) -> Option<u64> {
        self.ends[end].layer.timer_ns(&self.profile)
    }

    /// The place of a datagram that is on its way to an end, unless it can no longer arrive.
    pub fn place_of(&self, end: usize, id: u64) -> Option<u16> {
        self.ends[1 - end].in_flight.iter().position(|entry| entry.history.id == id).map(|place| place as u16)
    }

    /// The datagram that [`LinkStep::Arrive`] would bring to an end.
    pub fn next_id(&self, end: usize) -> Option<u64> {
        let sender = &self.ends[1 - end];
        sender.promised.front().map(|&place| sender.in_flight[place].history.id)
    }

    /// The engine at an end sends a packet.
    pub fn send(&mut self, end: usize) {
        self.ends[end].given += 1;
        self.fill_window(end);
    }

    /// The steps that an end can take, the reliable ones first.
    ///
    /// Only the next datagram is listed as lost. Nothing shows an earlier loss, and the entry may still arrive.
    pub fn steps(&self, end: usize) -> Vec<LinkStep> {
        let sender = &self.ends[1 - end];
        let next = sender.promised.front().copied();
        let others = (0..sender.in_flight.len()).filter(|&place| Some(place) != next);
        let steps = LinkStep::RELIABLE.into_iter();
        let steps = steps.chain(next.map(|place| LinkStep::Lose(place as u16)));
        let steps = steps.chain(others.map(|place| LinkStep::ArriveOutOfTurn(place as u16)));
        steps.filter(|&step| self.allows(end, step)).collect()
    }

    /// Whether an end can take a step now.
    pub fn allows(&self, end: usize, step: LinkStep) -> bool {
        let sender = &self.ends[1 - end];
        match step {
            LinkStep::Fail => self.fault(end).is_some(),
            _ if self.fault.is_some() || (step.is_optional() && self.faults_left == Some(0)) => false,
            LinkStep::Timeout => self.timer_ns(end).is_some(),
            LinkStep::Arrive => !sender.promised.is_empty(),
            LinkStep::Lose(place) => self.allows.loses && usize::from(place) < sender.in_flight.len(),
            // A promised datagram is never lost but by a step that says so.
            LinkStep::ArriveOutOfTurn(place) => {
                let survives = |entry: &InFlight| {
                    entry.later_from > place.into() || entry.overtaken < self.allows.overtaking_max
                };
                usize::from(place) < sender.in_flight.len()
                    && sender.promised.iter().all(|&other| survives(&sender.in_flight[other]))
            }
        }
    }

    fn place_in(&self, end: usize, step: LinkStep) -> Option<usize> {
        match step {
            LinkStep::Arrive => self.ends[1 - end].promised.front().copied(),
            LinkStep::ArriveOutOfTurn(place) | LinkStep::Lose(place) => Some(place.into()),
            LinkStep::Timeout | LinkStep::Fail => None,
        }
    }

    /// The datagram that a step at an end concerns, by its [id](Transmission::id).
    pub fn id_in(&self, end: usize, step: LinkStep) -> Option<u64> {
        Some(self.ends[1 - end].in_flight[self.place_in(end, step)?].history.id)
    }

    /// What a step that is allowed would do, for a report.
    pub fn describe(&self, end: usize, step: LinkStep) -> Option<LinkEvent> {
        let Some(place) = self.place_in(end, step) else {
            return (step == LinkStep::Timeout).then_some(LinkEvent::Timeout);
        };
        let entry = &self.ends[1 - end].in_flight[place];
        let datagram = self.ends[end].layer.describe(&entry.datagram);
        Some(match step {
            LinkStep::Lose(_) => LinkEvent::Lost(datagram),
            _ if entry.history.has_arrived => LinkEvent::Duplicate(datagram),
            _ if entry.overtaken > 0 => LinkEvent::Overtaken(datagram),
            _ => LinkEvent::Arrived(datagram),
        })
    }

    /// Takes a step that is allowed. Returns how many of the other end's packets it delivers.
    pub fn take(&mut self, end: usize, step: LinkStep) -> usize {
        let (place, overtaking_max) = (self.place_in(end, step), self.allows.overtaking_max);
        let is_early = step == LinkStep::Timeout && self.ends.iter().any(|end| !end.promised.is_empty());
        self.faults_left =
            self.faults_left.map(|left| left.saturating_sub((is_early || step.is_optional()).into()));
        let (before, sender) = (self.ends[1 - end].delivered, &mut self.ends[1 - end]);
        sender.promised.retain(|&promised| Some(promised) != place);
        match (step, place) {
            (LinkStep::Timeout, _) => self.run_layer(end, Stimulus::Timeout),
            (LinkStep::Lose(_), _) | (_, None) => return 0,
            (_, Some(place)) => {
                let datagram = sender.arrive(place, overtaking_max);
                self.run_layer(end, Stimulus::Datagram(datagram));
            }
        }
        self.fill_window(end);
        (self.ends[1 - end].delivered - before) as usize
    }

    fn delivered(&self) -> [u64; 2] {
        self.ends.each_ref().map(|end| end.delivered)
    }

    /// Gives the layer the packets that wait, while it has room.
    fn fill_window(&mut self, end: usize) {
        while self.fault.is_none()
            && let End { layer, given, taken, .. } = &mut self.ends[end]
            && taken < given
            && layer.has_room(&self.profile)
        {
            let parcel = Parcel::numbered(Ordinal { end: end as u8, number: *taken });
            *taken += 1;
            self.run_layer(end, Stimulus::Send(parcel));
        }
    }

    fn run_layer(&mut self, end: usize, stimulus: Stimulus) {
        let mut output = Output::default();
        let stepped = self.ends[end].layer.step(stimulus, &self.profile, &mut output);
        let delivered =
            stepped.and_then(|()| output.delivered.iter().try_for_each(|it| self.deliver(end, it)));
        self.fault = delivered.err().map(|fault| (end, fault));
        output.datagrams.into_iter().for_each(|datagram| self.transmit(end, datagram));
    }

    fn deliver(&mut self, end: usize, parcel: &Parcel) -> Result<(), Fault> {
        delivery(end, parcel, self.delivered()).map(|()| self.ends[1 - end].delivered += 1)
    }

    fn transmit(&mut self, end: usize, datagram: Datagram) {
        let delivered = self.delivered();
        let parcel = |datagram: &Datagram| datagram.parcel.as_ref().map(|it| it.ordinal_after(delivered));
        let ordinal = parcel(&datagram);
        let End { in_flight, promised, .. } = &mut self.ends[end];
        let is_equal =
            |entry: &InFlight| entry.datagram.header == datagram.header && parcel(&entry.datagram) == ordinal;
        // Two entries can have become equal by the delivery of their parcels. At most one of them is promised anew.
        let promised_before = promised.iter().copied().find(|&place| is_equal(&in_flight[place]));
        let earlier = promised_before.or_else(|| in_flight.iter().rposition(is_equal));
        let place = earlier.unwrap_or_else(|| {
            self.entries_made += 1;
            let history = History { id: self.entries_made, has_arrived: false };
            in_flight.push(InFlight { history, ..InFlight::new(datagram, 0) });
            in_flight.len() - 1
        });
        let (later_from, entry) = (in_flight.len(), &mut in_flight[place]);
        (entry.later_from, entry.overtaken) = (later_from, 0);
        entry.repeats = self.allows.duplicates || earlier.is_some();
        if !promised.contains(&place) {
            promised.push_back(place);
        }
        let packet = ordinal.flatten().filter(|it| usize::from(it.end) == end).map(|it| it.number as usize);
        self.transmissions.push(Transmission { id: entry.history.id, packet });
    }
}

/// Holds a layer to its contract: an end delivers its peer's packets once each, in order. `delivered` counts those of
/// each end so far.
pub(crate) fn delivery(end: usize, parcel: &Parcel, delivered: [u64; 2]) -> Result<(), Fault> {
    let what = match parcel.ordinal_after(delivered) {
        Some(ordinal) if usize::from(ordinal.end) == end => "a packet that its own rank sent",
        Some(Ordinal { number: 0, .. }) => return Ok(()),
        Some(_) => "a packet ahead of an earlier one",
        None => "a packet for the second time",
    };
    Err(Fault { property: Property::Integrity, message: format!("its reliability layer delivers {what}") })
}

impl End {
    /// A copy of one of the datagrams that this end sent arrives. Those that can no longer do so are forgotten.
    fn arrive(&mut self, place: usize, overtaking_max: u8) -> Datagram {
        let datagram = self.in_flight[place].datagram.clone();
        self.in_flight[place].history.has_arrived = true;
        let mut gone = Vec::new();
        for (other, entry) in self.in_flight.iter_mut().enumerate() {
            let is_overtaken = entry.later_from <= place;
            if (other == place && !entry.repeats) || (is_overtaken && entry.overtaken == overtaking_max) {
                gone.push(other);
            } else {
                entry.overtaken += u8::from(is_overtaken);
            }
        }
        for gone in gone.into_iter().rev() {
            self.in_flight.remove(gone);
            let bounds = self.in_flight.iter_mut().map(|entry| &mut entry.later_from);
            bounds.chain(&mut self.promised).for_each(|place| *place -= usize::from(*place > gone));
        }
        datagram
    }
}

/// Packets are counted from the first that is undelivered, so that the state repeats when a looping program does.
impl State for LossyLink {
    fn encode(&self, out: &mut Writer) {
        Parcel::stored_after(self.delivered(), || {
            for End { layer, given, taken, delivered, in_flight, promised } in &self.ends {
                layer.encode(out);
                out.put(&(given - delivered, taken - delivered));
                if self.faults_left != Some(0) {
                    out.put(&(in_flight, promised));
                    continue;
                }
                // The link is now a queue, and only the promised datagrams can arrive.
                let queued =
                    |&place: &usize| InFlight::new(in_flight[place].datagram.clone(), promised.len());
                out.put(&(Vec::from_iter(promised.iter().map(queued)), Vec::from_iter(0..promised.len())));
            }
        });
        out.put(&self.faults_left);
        out.put(&self.fault.as_ref().map(|(end, fault)| (end, fault.property, &fault.message)));
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        for end in &mut self.ends {
            end.layer.decode(from);
            (end.given, end.taken, end.in_flight, end.promised) = from.get();
            end.delivered = 0;
        }
        self.faults_left = from.get();
        self.fault =
            from.get::<Option<_>>().map(|(end, property, message)| (end, Fault { property, message }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use rendez_protocols::profile::Share;

    /// One copy on a link that keeps them all apart.
    struct SingleCopy {
        id: u64,
        serial: usize,
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        /// No copy is ever removed here, so any may be lost, come late, or come again.
        #[test]
        fn shared_entries_allow_every_arrival_of_single_copies_that_keeps_the_bound(
            reorders: bool,
            moves in proptest::collection::vec((0..2usize, 0..5u8, 0..6usize), 0..300),
        ) {
            let (share, reordering) = (Share(1), Share(reorders.into()));
            let mut link = LossyLink::new(&LinkProfile { loss: share, duplication: share, reordering, ..Default::default() });
            let (mut copies, mut arrived): ([Vec<SingleCopy>; 2], [Vec<usize>; 2]) = Default::default();
            for (end, kind, age) in moves {
                let keeps_bound = |copy: &&SingleCopy| {
                    arrived[end].iter().filter(|&&serial| serial > copy.serial).count() <= reorders.into()
                };
                match (kind, copies[end].iter().rev().nth(age).filter(keeps_bound)) {
                    (0, _) => link.send(end),
                    (1, _) if link.allows(end, LinkStep::Timeout) => _ = link.take(end, LinkStep::Timeout),
                    (_, Some(copy)) => {
                        let place = link.place_of(end, copy.id).expect("the copy's entry is still there");
                        while !link.allows(end, LinkStep::ArriveOutOfTurn(place)) {
                            let loss = link.steps(end).into_iter().find(|step| matches!(step, LinkStep::Lose(_)));
                            link.take(end, loss.expect("only a promised datagram is in its way"));
                        }
                        link.take(end, LinkStep::ArriveOutOfTurn(place));
                        arrived[end].push(copy.serial);
                    }
                    _ => {}
                }
                prop_assert_eq!(link.fault(end), None);
                for Transmission { id, .. } in link.transmissions.drain(..) {
                    copies[1 - end].push(SingleCopy { id, serial: copies[1 - end].len() });
                }
            }
        }
    }
}

//! The interned states of every pair of ranks that has traffic.

use super::locals::raise;
use super::pair::{Batch, Pair, Stimulus, Wire};
use super::sketch::{Sketch, renamed};
use super::stepper::Stance;
use super::subject::Subject;
use super::symmetry::Alike;
use super::table::{Meter, Table, encoded};
use super::{Action, Queue};
use crate::node::LinkModel;
use rendez_model::{Rank, Reader, Writer};
use rendez_protocols::{Packet, Polls, Setup};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// The stimuli that do not come from a pair, under the numbers that they always have.
pub(super) const OWN: [(Action, Stimulus); 4] = [
    (Action::Advance, Stimulus::Advance),
    (Action::Retry, Stimulus::Retry),
    (Action::Deferred, Stimulus::Deferred),
    (Action::Deferred, Stimulus::Forced),
];
pub(super) const ADVANCE: u32 = 0;
pub(super) const FORCED: u32 = 3;

/// A step that a pair's state offers to one of its ends.
#[derive(Clone, Copy, Debug)]
pub(super) struct Exit {
    pub action: Action,
    pub stimulus: u32,
    /// The pair's state without what the step consumes.
    pub rest: u32,
    /// If the link has tried to match its packet: the offer that it took.
    taken: Option<Option<u32>>,
    /// Whether it starts a message that a wildcard could take.
    opens: bool,
}

impl Exit {
    /// Whether a rank can take it now.
    #[inline]
    pub fn suits(&self, stance: &Stance) -> bool {
        (stance.polls != Polls::No || !self.action.needs_polling())
            && self.taken.is_none_or(|taken| taken == stance.next_taken)
    }
}

/// All that a pair's state offers to one end.
#[derive(Debug, Default)]
pub(super) struct Exits {
    pub all: Box<[Exit]>,
    /// The [`Action::inlet`] of each.
    pub inlets: u32,
    /// Whether one of them starts such a message.
    pub opens: bool,
}

/// What is known of a pair's state.
pub(super) struct Flight {
    pub queued: u32,
    /// By end.
    exits: OnceLock<[Exits; 2]>,
    pub sketch: Sketch,
}

/// One pair. Its state 0 is empty.
pub(super) struct Channel {
    pub wire: Wire,
    pub states: Table<Flight>,
    /// From each end.
    longest: [AtomicU32; 2],
}

/// What one step has for one peer.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub(super) struct Posting {
    pub number: u32,
    pub channel: u32,
    pub peer: Rank,
}

pub(super) struct Traffic {
    setup: Arc<Setup>,
    model: Option<Arc<dyn LinkModel>>,
    alike: Alike,
    /// In the order in which they were first used.
    pub channels: Table<Channel>,
    pub stimuli: Table,
    /// Each with its channel.
    batches: Table<u32>,
}

impl Traffic {
    pub fn new(subject: Subject<'_>, alike: Alike) -> Self {
        let (channels, batches, stimuli) = (Table::default(), Table::default(), Table::default());
        for (_, stimulus) in &OWN {
            stimuli.intern(encoded(stimulus).bytes(), &Meter::default(), || ());
        }
        let (setup, model) = (Arc::clone(subject.setup), subject.options.link.clone());
        Traffic { setup, model, alike, channels, stimuli, batches }
    }

    /// Numbers what a step of `rank` has for `peer`.
    pub fn batch(&self, rank: Rank, peer: Rank, batch: &Batch, meter: &Meter) -> Posting {
        let bytes = encoded(&(rank, peer, batch));
        let number = self.batches.intern(bytes.bytes(), meter, || self.channel(rank, peer, meter));
        Posting { number, channel: *self.batches.get(number), peer }
    }

    /// The number of the channel between two ranks.
    pub fn channel(&self, a: Rank, b: Rank, meter: &Meter) -> u32 {
        self.channels.intern(encoded(&[a.min(b), a.max(b)]).bytes(), meter, || {
            let wire = Wire::new(a, b, &self.setup, self.model.clone());
            let channel = Channel { wire, states: Table::default(), longest: Default::default() };
            meter.add(32 * size_of::<Flight>());
            self.intern(&channel, &Pair::default(), meter);
            channel
        })
    }

    fn intern(&self, channel: &Channel, pair: &Pair, meter: &Meter) -> u32 {
        let mut out = Writer::noting_ranks(self.alike.any());
        out.put(pair);
        channel.states.intern(out.bytes(), meter, || {
            let lengths = pair.lengths();
            channel.longest.iter().zip(lengths).for_each(|(longest, len)| raise(longest, len));
            let sketch = Sketch::of_records(&out, &self.alike, meter);
            Flight { queued: lengths.iter().sum(), exits: OnceLock::new(), sketch }
        })
    }

    /// The state of the batch's channel after it; `None` if it cannot happen in this state.
    #[cold]
    pub fn push(&self, state: u32, posting: Posting, meter: &Meter) -> Option<u32> {
        let (rank, _, batch): (Rank, Rank, Batch) = self.batches.value(posting.number);
        let channel = self.channels.get(posting.channel);
        let mut pair: Pair = channel.states.value(state);
        pair.push(&channel.wire, rank, &batch).then(|| self.intern(channel, &pair, meter))
    }

    /// The steps that a channel offers to each end in a state.
    #[inline]
    pub fn exits<'a>(&self, channel: &'a Channel, state: u32, meter: &Meter) -> &'a [Exits; 2] {
        channel.states.get(state).exits.get_or_init(|| self.find_exits(channel, state, meter))
    }

    #[cold]
    fn find_exits(&self, channel: &Channel, state: u32, meter: &Meter) -> [Exits; 2] {
        let (pair, wire): (Pair, _) = (channel.states.value(state), &channel.wire);
        let actions = pair.actions(wire);
        meter.add(actions.len() * size_of::<Exit>());
        let exit = |&(rank, action): &(Rank, Action)| {
            let mut rest = pair.clone();
            let stimulus = rest.pop(wire, rank, action).expect("the pair offered the action");
            let (taken, opens) = match &stimulus {
                Stimulus::Packet { offer, header, .. } => (
                    wire.matches(header).then_some(*offer),
                    matches!(Packet::decode(header), Some(Packet::Head(_, head)) if !head.comm.is_collective()),
                ),
                _ => (None, false),
            };
            let stimulus = self.stimuli.intern(encoded(&stimulus).bytes(), meter, || ());
            Exit { action, stimulus, rest: self.intern(channel, &rest, meter), taken, opens }
        };
        [0, 1].map(|end| {
            let all: Box<[Exit]> =
                actions.iter().filter(|(rank, _)| wire.end(*rank) == end).map(exit).collect();
            let inlets = all.iter().fold(0, |inlets, exit| inlets | exit.action.inlet());
            Exits { inlets, opens: all.iter().any(|exit| exit.opens), all }
        })
    }

    /// The channel and the state that this traffic would have if every rank had its new name.
    pub fn rename(&self, channel: &Channel, state: u32, names: &[Rank], meter: &Meter) -> (u32, u32) {
        let [a, b] = channel.wire.ends.map(|end| names[end.index()]);
        let (sketch, mut scratch) = (&channel.states.get(state).sketch, Vec::new());
        let mut pair: Pair =
            Reader::new(renamed(channel.states.bytes(state), sketch, names, &mut scratch)).get();
        if a > b {
            pair.turn_round();
        }
        let target = self.channel(a, b, meter);
        (target, self.intern(self.channels.get(target), &pair, meter))
    }

    pub fn longest(&self) -> Option<Queue> {
        let side = |channel: &Channel, end: usize| {
            let ends = channel.wire.ends;
            (channel.longest[end].load(Relaxed), std::cmp::Reverse((ends[end], ends[1 - end])))
        };
        let (len, std::cmp::Reverse((from, to))) =
            self.channels.iter().flat_map(|channel| [side(channel, 0), side(channel, 1)]).max()?;
        Some(Queue { name: format!("the link's queue from rank {from} to rank {to}"), len })
    }
}

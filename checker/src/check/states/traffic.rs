//! The interned states of every channel, and the memoised operations on them: adding a step's output, and listing
//! what can be delivered next. A channel exists only once its two ranks have had traffic.

use super::channel::{ChannelConfig, ChannelContents, LOCAL_STEPS, PeerOutput, Stimulus};
use super::interner::{Interner, encoded, raise_maximum};
use super::live_rank::RankStatus;
use super::signature::{Signature, renamed};
use super::symmetry_classes::SymmetryClasses;
use super::system::System;
use crate::check::report::{Action, Queue};
use crate::node::LinkModel;
use rendez_model::{Comm, Rank, Reader, Writer};
use rendez_protocols::{Packet, Polls, Setup};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// A step that takes something out of a channel, at one of its ends.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Delivery {
    pub action: Action,
    pub stimulus: u32,
    /// The number of the channel's state once that is gone.
    pub rest: u32,
    /// If the link has examined the packet for a match: the offer that the packet took, if any.
    taken: Option<Option<u32>>,
    /// Whether the packet starts a message that a wildcard could take.
    starts_message: bool,
}

impl Delivery {
    /// Whether a rank with this status can take the step now.
    #[inline]
    pub fn is_enabled(&self, status: &RankStatus) -> bool {
        (status.polls != Polls::No || !self.action.needs_polling())
            && self.taken.is_none_or(|taken| taken == status.next_taken)
    }
}

/// All that one state of a channel can deliver to one end.
#[derive(Debug, Default)]
pub(crate) struct Deliveries {
    pub all: Box<[Delivery]>,
    /// The [`Action::input_queue`] of each delivery, as one mask.
    pub input_queues: u32,
    /// Whether any of them [starts a message](Delivery::starts_message).
    pub starts_message: bool,
}

/// What is known of a channel's state without decoding it.
pub(crate) struct ChannelInfo {
    pub queued: u32,
    /// By end, worked out when first needed.
    deliveries: OnceLock<[Deliveries; 2]>,
    pub signature: Signature,
}

/// The channel between two ranks, with its interned states. State 0 is empty.
pub(crate) struct Channel {
    pub config: ChannelConfig,
    pub states: Interner<ChannelInfo>,
    /// The longest queue seen from each end.
    longest: [AtomicU32; 2],
}

/// An interned [`PeerOutput`], with the channel that it goes into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub(crate) struct InternedOutput {
    pub number: u32,
    pub channel: u32,
    pub peer: Rank,
}

/// Every channel of the job, and the interned values that go into and come out of channels.
pub(crate) struct TrafficTable {
    setup: Arc<Setup>,
    model: Option<Arc<dyn LinkModel>>,
    symmetry: SymmetryClasses,
    /// Numbered in the order in which they were first used.
    pub channels: Interner<Channel>,
    pub stimuli: Interner,
    /// The interned outputs, each with the number of its channel.
    outputs: Interner<u32>,
}

impl TrafficTable {
    pub fn new(system: System<'_>, symmetry: SymmetryClasses) -> Self {
        let (channels, outputs, stimuli) = (Interner::default(), Interner::default(), Interner::default());
        for (_, stimulus) in &LOCAL_STEPS {
            stimuli.intern(encoded(stimulus).bytes(), || ());
        }
        let (setup, model) = (Arc::clone(system.setup), system.options.link.clone());
        TrafficTable { setup, model, symmetry, channels, stimuli, outputs }
    }

    /// Interns the output of a step of `rank` for `peer`.
    pub fn output(&self, rank: Rank, peer: Rank, output: &PeerOutput) -> InternedOutput {
        let bytes = encoded(&(rank, peer, output));
        let number = self.outputs.intern(bytes.bytes(), || self.channel(rank, peer));
        InternedOutput { number, channel: *self.outputs.get(number), peer }
    }

    /// An output, with the rank whose step made it.
    pub fn decode_output(&self, interned: InternedOutput) -> (Rank, PeerOutput) {
        let (rank, _, output): (Rank, Rank, PeerOutput) = self.outputs.value(interned.number);
        (rank, output)
    }

    /// The number of the channel between two ranks, which is made if it is new.
    pub fn channel(&self, a: Rank, b: Rank) -> u32 {
        self.channels.intern(encoded(&[a.min(b), a.max(b)]).bytes(), || {
            let config = ChannelConfig::new(a, b, &self.setup, self.model.clone());
            let channel = Channel { config, states: Interner::default(), longest: Default::default() };
            self.intern(&channel, &ChannelContents::default());
            channel
        })
    }

    fn intern(&self, channel: &Channel, contents: &ChannelContents) -> u32 {
        let mut out = Writer::noting_ranks(self.symmetry.any());
        out.put(contents);
        channel.states.intern(out.bytes(), || {
            let lengths = contents.lengths();
            channel.longest.iter().zip(lengths).for_each(|(longest, len)| raise_maximum(longest, len));
            let signature = Signature::of_records(&out, &self.symmetry);
            ChannelInfo { queued: lengths.iter().sum(), deliveries: OnceLock::new(), signature }
        })
    }

    /// The state of the output's channel once the output is added; `None` if that branch is impossible in this state.
    #[cold]
    pub fn push(&self, state: u32, interned: InternedOutput) -> Option<u32> {
        let (rank, output) = self.decode_output(interned);
        let channel = self.channels.get(interned.channel);
        let mut contents: ChannelContents = channel.states.value(state);
        contents.push(&channel.config, rank, &output).then(|| self.intern(channel, &contents))
    }

    /// What a channel in this state can deliver, by end.
    #[inline]
    pub fn deliveries<'a>(&self, channel: &'a Channel, state: u32) -> &'a [Deliveries; 2] {
        channel.states.get(state).deliveries.get_or_init(|| self.find_deliveries(channel, state))
    }

    #[cold]
    fn find_deliveries(&self, channel: &Channel, state: u32) -> [Deliveries; 2] {
        let (contents, config): (ChannelContents, _) = (channel.states.value(state), &channel.config);
        let actions = contents.actions(config);
        let delivery = |&(rank, action): &(Rank, Action)| {
            let mut rest = contents.clone();
            let stimulus = rest.pop(config, rank, action).expect("the pair offered the action");
            let (taken, starts_message) = match &stimulus {
                Stimulus::Packet { offer, header, .. } => (
                    config.matches(header).then_some(*offer),
                    matches!(Packet::decode(header), Some(Packet::Head(_, head)) if head.comm <= Comm::MAX),
                ),
                _ => (None, false),
            };
            let stimulus = self.stimuli.intern(encoded(&stimulus).bytes(), || ());
            Delivery { action, stimulus, rest: self.intern(channel, &rest), taken, starts_message }
        };
        [0, 1].map(|end| {
            let all: Box<[Delivery]> =
                actions.iter().filter(|(rank, _)| config.end(*rank) == end).map(delivery).collect();
            let input_queues =
                all.iter().fold(0, |input_queues, delivery| input_queues | delivery.action.input_queue());
            Deliveries {
                input_queues,
                starts_message: all.iter().any(|delivery| delivery.starts_message),
                all,
            }
        })
    }

    /// The numbers of the channel and of the state that these contents would have if every rank `r` were called
    /// `names[r]`.
    pub fn rename(&self, channel: &Channel, state: u32, names: &[Rank]) -> (u32, u32) {
        let [a, b] = channel.config.ends.map(|end| names[end.index()]);
        let (signature, mut scratch) = (&channel.states.get(state).signature, Vec::new());
        let mut contents: ChannelContents =
            Reader::new(renamed(channel.states.bytes(state), signature, names, &mut scratch)).get();
        if a > b {
            contents.swap_ends();
        }
        let target = self.channel(a, b);
        (target, self.intern(self.channels.get(target), &contents))
    }

    pub fn longest(&self) -> Option<Queue> {
        let side = |channel: &Channel, end: usize| {
            let ends = channel.config.ends;
            (channel.longest[end].load(Relaxed), std::cmp::Reverse((ends[end], ends[1 - end])))
        };
        let (len, std::cmp::Reverse((from, to))) =
            self.channels.iter().flat_map(|channel| [side(channel, 0), side(channel, 1)]).max()?;
        Some(Queue { name: format!("the link's queue from rank {from} to rank {to}"), len })
    }
}

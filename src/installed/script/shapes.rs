//! The kinds of script that are drawn, each for a part of a protocol in which libraries have had faults.

use super::draw::{Dice, Posting, Style};
use super::{
    Action, Call, Collective, CollectiveKind, Completion, Form, Mode, Recv, Reduction, Script, Send,
};
use rendez_protocols::Profile;
use rendez_protocols::profile::{Distance, LinkProfile};
use std::ops::Range;

/// The longest message that is drawn.
const SIZE_MAX: u64 = 4 << 20;
/// The most bytes, and the most messages, in a flood.
const FLOOD_BYTES_MAX: u64 = 16 << 20;
const FLOOD_MESSAGES_MAX: u64 = 20_000;

/// The sizes and counts at which a profile's protocols change what they do.
pub(in crate::installed) struct Corners {
    /// Each size limit, and the sizes one byte either side of it.
    sizes: Vec<u64>,
    /// The links between different ranks.
    links: Vec<LinkProfile>,
    tag_max: u32,
}

impl Corners {
    /// For a job whose ranks are at these distances.
    pub fn of(profile: &Profile, distances: &[Distance]) -> Corners {
        let limits = |link: &LinkProfile| {
            let eager =
                [link.eager_limit, link.higher_eager_limit].map(|it| it.saturating_sub(link.header_size));
            let first = link.first_fragment.min(eager[0]);
            let fragments = [1, 2, u64::from(link.pipeline) + 1].map(|count| count * link.fragment_size);
            let others = [first, link.acknowledge_min, link.rdma_min, link.rdma_size, link.in_place_min];
            eager.into_iter().chain(others).chain(fragments).chain(fragments.map(|bytes| first + bytes))
        };
        let limits = distances.iter().flat_map(|&via| limits(profile.link(via))).filter(|&it| it > 0);
        let mut sizes: Vec<u64> =
            limits.flat_map(|it| it - 1..=it + 1).filter(|&it| it <= SIZE_MAX).collect();
        sizes.extend([0, 1]);
        sizes.sort_unstable();
        sizes.dedup();
        let links =
            distances.iter().filter(|&&via| via != Distance::Own).map(|&via| *profile.link(via)).collect();
        Corners { sizes, links, tag_max: profile.tag_max }
    }

    fn size(&self, dice: &mut Dice) -> u64 {
        match dice.below(10) {
            0..4 => dice.pick(&self.sizes),
            4..7 => dice.below(65),
            // A limit that the profile does not know is likely to be a power of two, less a header.
            7 => ((1 << dice.below(19)) + 1u64).saturating_sub(dice.pick(&[0, 1, 2, 9, 17, 33, 65])),
            _ => {
                let bits = dice.pick(&[10, 12, 14, 16, 18, 20]);
                dice.below(1 << bits)
            }
        }
    }

    /// So many sends between any ranks.
    fn sends(&self, ranks: u32, count: u64, dice: &mut Dice) -> Vec<Action> {
        let (comms, tags) = (1 + dice.below(2), 1 + dice.below(3) as usize);
        let tags =
            &dice.pick(&[[0, 1, 2], [self.tag_max, 0, 32_767], [self.tag_max - 1, self.tag_max, 1]])[..tags];
        let modes = dice.pick(&[&[Mode::Standard], Mode::ALL]);
        let (sink, to_self) =
            (dice.percent(40).then(|| dice.below(ranks.into()) as u32), dice.pick(&[0, 0, 0, 15, 50]));
        let send = |_| {
            let to = sink.unwrap_or_else(|| dice.below(ranks.into()) as u32);
            let step = if dice.percent(to_self) { 0 } else { 1 + dice.below(u64::from(ranks) - 1) as u32 };
            let (comm, tag, mode) = (dice.below(comms) as u32, dice.pick(tags), dice.pick(modes));
            sending((to + step) % ranks, Send { to, comm, tag, size: self.size(dice), mode })
        };
        (0..count).map(send).collect()
    }

    fn script(&self, style: Style, ranks: u32, sends: &[Action], dice: &mut Dice) -> Script {
        style.script(ranks, sends, dice, |dice| Collective {
            kind: dice.pick(CollectiveKind::ALL),
            comm: dice.below(2) as u32,
            root: dice.below(ranks.into()) as u32,
            reduction: dice.pick(Reduction::ALL),
            size: self.size(dice).clamp(1, 1 << 19).next_multiple_of(8),
        })
    }

    /// A script of at most so many ranks that ends on every MPI.
    pub fn draw(&self, ranks_max: u32, dice: &mut Dice) -> Script {
        // Few ranks are quick where they outnumber the processors, and are enough for most faults.
        let ranks = dice.pick(&[2, 2, 2, 2, 3, 3, ranks_max]).min(ranks_max);
        let style = Style::draw(dice);
        match dice.below(400) {
            0 => self.sequence_wrap(dice),
            1..10 => self.reused_space(dice),
            10..26 => self.long_queues(ranks, style, dice),
            26..32 => self.flood_of_answers(dice),
            32..56 => self.flood(style, dice),
            56..116 => {
                let ranks = 2 + dice.below(u64::from(ranks_max) - 1) as u32;
                let sends = self.sends(ranks, dice.below(2) * 6, dice);
                self.script(Style { collectives: 1 + dice.below(3), ..style }, ranks, &sends, dice)
            }
            _ => {
                let count = 1 + dice.pick(&[1, 3, 7, 15, 30]);
                self.script(style, ranks, &self.sends(ranks, count, dice), dice)
            }
        }
    }

    /// A script that is small enough to search, and that may deadlock unless some of its sends are buffered.
    pub fn draw_unsafe(&self, ranks_max: u32, dice: &mut Dice) -> Script {
        let ranks = dice.pick(&[2, 3, 3, 4]).min(ranks_max);
        let style = Style {
            unsafe_blocking: dice.pick(&[50, 100]),
            posting: dice.pick(&[Posting::AfterAllSends, Posting::Near(3)]),
            any_source: dice.pick(&[30, 100]),
            idle_receives: 0,
            ..Style::draw(dice)
        };
        let mut sends = self.sends(ranks, 2 + dice.below(5), dice);
        for action in &mut sends {
            match &mut action.call {
                Call::Send(send, _) if dice.percent(50) => send.size = dice.pick(&self.sizes),
                _ => {}
            }
        }
        Script { is_fresh: true, ..self.script(style, ranks, &sends, dice) }
    }

    /// Enough messages to fill a queue or spend the credits, give or take one, with other traffic before and behind.
    fn flood(&self, style: Style, dice: &mut Dice) -> Script {
        let link = dice.pick(&self.links);
        let eager = link.eager_below().saturating_sub(1).min(SIZE_MAX);
        let size = dice.pick(&[0, 0, 8, 256, eager / 2, eager]);
        let slots = LinkProfile { descriptors: link.queue_slots, ..link }.descriptors_for(size);
        let limits =
            [link.queue_slots / slots, link.window, link.descriptors, link.promote_after].map(u64::from);
        let limits =
            limits.into_iter().chain([link.credits / (size + link.header_size).max(1), 1 << dice.below(11)]);
        let count =
            dice.pick(&limits.filter(|&it| it > 0).collect::<Vec<_>>()) + dice.pick(&[0, 1, 1, 2, 40]) - 1;
        let count = count.min(FLOOD_MESSAGES_MAX).min(FLOOD_BYTES_MAX / size.max(1));
        let mut sends = self.sends(2, dice.below(3), dice);
        let (from, is_mutual) = (dice.below(2) as u32, dice.percent(30));
        for rank in [from, 1 - from].into_iter().take(1 + usize::from(is_mutual)) {
            sends.extend((0..count).map(|_| sending(rank, Send::plain(1 - rank, 0, size))));
        }
        let behind = dice.pick(&[0, 1, 3, 6]);
        sends.extend(self.sends(2, behind, dice));
        let pause = 300 + (count * (size + 1000) / 2000) as u32;
        let regular = Style { posting: Posting::AfterAllSends, pause, completing: 0, ..Style::PLAIN };
        let irregular = Style { pause, cancelling: 0, testing: 0, completing: 1, ..style };
        let style =
            if count > 500 { Style { blocking: style.blocking / 100 * 100, ..regular } } else { irregular };
        self.script(style, 2, &sends, dice).with_waitall_beyond(500)
    }

    /// More handshakes than a queue holds, which their receiver answers while their sender is away.
    fn flood_of_answers(&self, dice: &mut Dice) -> Script {
        let link = dice.pick(&self.links);
        let size = dice.pick(&[8, link.eager_below().min(1 << 16)]);
        // A profile gives the room that a sender can rely on, and the queue may have twice that.
        let count = dice.pick(&[2 * u64::from(link.queue_slots), 1 << 8]) + 40;
        let count = count.min(FLOOD_MESSAGES_MAX).min(4 * FLOOD_BYTES_MAX / size.max(1));
        let (mut script, send) =
            (Script::new(2), Send { mode: Mode::Synchronous, ..Send::plain(1, 0, size) });
        (0..count).for_each(|_| script.push(0, Call::Send(send, Form::Started(0))));
        script.push_message(0, Send::plain(1, 1, 0));
        // The sender must stay away until the last answer, even if the library is built without optimisation.
        script.push(0, Call::Pause(1000 + (count * (size + 100_000) / 1000).min(200_000) as u32));
        (0..count).for_each(|_| script.push(1, Call::Recv(send.receive(0), Form::Started(0))));
        (0..2).for_each(|rank| script.push(rank, Call::Complete(0, Completion::Waitall)));
        script
    }

    /// Long queues of posted receives or unexpected messages, with wildcards beside named receives.
    fn long_queues(&self, ranks: u32, style: Style, dice: &mut Dice) -> Script {
        let (count, tags) = (dice.pick(&[40, 100, 300]), dice.pick(&[1, 3, 50]));
        let send = |_| {
            sending(1 + dice.below(u64::from(ranks) - 1) as u32, Send::plain(0, dice.below(tags) as u32, 8))
        };
        let sends: Vec<Action> = (0..count).map(send).collect();
        let posting = dice.pick(&[Posting::BeforeAllSends, Posting::AfterAllSends]);
        let mut script = Script::new(ranks);
        // The senders start late, so that the receives really are posted first.
        (1..ranks)
            .filter(|_| posting == Posting::BeforeAllSends)
            .for_each(|rank| script.push(rank, Call::Pause(500)));
        let style = Style { posting, any_source: 40, any_tag: style.any_tag.min(30), completing: 0, ..style };
        script.actions.extend(self.script(style, ranks, &sends, dice).actions);
        script
    }

    /// A burst of messages, during which a new communicator's sequence numbers wrap.
    fn sequence_wrap(&self, dice: &mut Dice) -> Script {
        let numbers = 1u64 << dice.pick(&self.links).sequence_bits;
        let mut script = Script { is_fresh: true, ..Script::new(2) };
        (0..numbers.saturating_sub(2 + dice.below(16)))
            .for_each(|_| script.push_message(0, Send::plain(1, 0, 0)));
        let burst: Vec<Action> = (0..32).map(|_| sending(0, Send::plain(1, 0, self.size(dice)))).collect();
        let style = Style { posting: Posting::AfterAllSends, blocking: 0, completing: 0, ..Style::PLAIN };
        script.actions.extend(self.script(style, 2, &burst, dice).actions);
        script
    }

    /// Buffered sends that are each answered, and together need far more than the attached space.
    fn reused_space(&self, dice: &mut Dice) -> Script {
        // A library may not use the space for a message that leaves at once.
        let sizes = [self.size(dice), dice.pick(&self.links).eager_below()];
        let (mut script, size) = (Script::new(2), dice.pick(&sizes).min(1 << 17));
        for _ in 0..if size < 1024 { 100 } else { 16 } {
            script.push_message(0, Send { mode: Mode::Buffered, ..Send::plain(1, 0, size) });
            script.push_message(1, Send::plain(0, 0, 0));
        }
        script
    }
}

fn sending(rank: u32, send: Send) -> Action {
    Action { rank, call: Call::Send(send, Form::Blocking) }
}

/// Messages that are all known to be waiting at rank 0 when it starts to take them with wildcards.
pub(in crate::installed) struct QueuedMessages {
    /// Each sender and its tag, in the order in which their messages arrive.
    pub senders: Vec<(u32, u32)>,
    /// How many messages each has.
    pub each: u32,
    /// The tag that each wildcard asks for.
    pub tags: Vec<u32>,
}

impl QueuedMessages {
    /// Rank 0 asks each sender in turn for its messages, and receives a last one with a tag of its own.
    pub fn script(&self, ranks: u32) -> Script {
        const OTHER_TAG: u32 = 99;
        let mut script = Script { is_fresh: true, ..Script::new(ranks) };
        for &(sender, tag) in &self.senders {
            script.push_message(0, Send::plain(sender, OTHER_TAG, 0));
            (0..self.each)
                .for_each(|_| script.push(sender, Call::Send(Send::plain(0, tag, 8), Form::Started(0))));
            script.push_message(sender, Send::plain(0, OTHER_TAG, 0));
        }
        for &tag in &self.tags {
            script.push(0, Call::Recv(Recv { tag: Some(tag), room: 8, ..Recv::default() }, Form::Blocking));
        }
        self.senders
            .iter()
            .for_each(|&(sender, _)| script.push(sender, Call::Complete(0, Completion::Waitall)));
        script
    }
}

impl Script {
    /// A message of each size by blocking calls, and then one of each by calls that do not block.
    pub fn sweep(sizes: Range<u64>) -> Script {
        let mut script = Script::new(2);
        sizes.clone().for_each(|size| script.push_message(0, Send::plain(1, 0, size)));
        for send in sizes.map(|size| Send::plain(0, 0, size)) {
            script.push(0, Call::Recv(send.receive(1), Form::Started(0)));
            script.push(1, Call::Send(send, Form::Started(0)));
        }
        (0..2).for_each(|rank| script.push(rank, Call::Complete(0, Completion::Waitall)));
        script
    }

    /// Completing requests one by one takes time in the square of their number, so a long script waits for all.
    fn with_waitall_beyond(mut self, actions_max: usize) -> Script {
        let is_long = self.actions.len() > actions_max;
        for action in &mut self.actions {
            match &mut action.call {
                Call::Complete(_, how) if is_long && *how != Completion::Cancel => *how = Completion::Waitall,
                _ => {}
            }
        }
        self
    }
}

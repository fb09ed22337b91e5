//! Links that lose, duplicate and reorder, in the simulator.
//!
//! Each end of such a link is an unpolled channel of the kind [`ChannelKind::Datagram`], so the schedulers treat its
//! steps as they do any other work of a link. A packet joins its own channel once the reliability layer delivers it.
//! A timed run also follows each copy of a datagram, whose fate is drawn as it is sent, and each timer's deadline.

use super::clock::{LATEST, NEVER, bytes_ns};
use super::network::{Address, Carry, ChannelKind, Content, Network, Wakeup};
use super::random::{Randomness, Stream};
use crate::node::{LossyLink, Transmission};
use rendez_model::{FastMap, LinkStep, Rank};
use rendez_protocols::Deadline;
use rendez_protocols::link::Route;
use rendez_protocols::profile::Share;
use std::collections::VecDeque;

/// Once in so many steps of an adversarial run a link loses a datagram, and as often it takes any step that it can.
const FAULT_ODDS: u64 = 5;

/// The links that have had traffic, by their two ranks, the lower first.
pub(super) type LossyLinks<B> = FastMap<[Rank; 2], SimulatedLossyLink<B>>;

pub(super) struct SimulatedLossyLink<B: Carry> {
    pub link: LossyLink,
    ends: [End<B>; 2],
}

struct End<B: Carry> {
    channel: u32,
    /// The packets that this end's engine has sent and that are undelivered, each with the channel that it will join.
    undelivered: VecDeque<(u32, Content<B>)>,
    /// The copies on their way to this end, with the time at which each of these places in the queue arrives.
    copies: VecDeque<DatagramCopy>,
    arrivals: VecDeque<u64>,
    /// When the wire from this end has sent all that it was given.
    wire_free_at: u64,
    deadline: Deadline,
    /// When the scheduler is next to give this end a turn.
    turn_at: u64,
    /// When each datagram on its way to this end was last sent. It is kept only for a run that ignores time.
    last_sent: FastMap<u64, u64>,
}

#[derive(Clone, Copy)]
struct DatagramCopy {
    id: u64,
    is_lost: bool,
    sent_ns: u64,
}

/// A step of a link, and when its datagram was sent if it has one.
#[derive(Clone, Copy)]
pub(super) struct TimedStep {
    pub step: LinkStep,
    pub sent_ns: u64,
}

fn happens(share: Share, random: &mut Stream) -> bool {
    share.includes(random.any())
}

impl<B: Carry> Network<B> {
    /// The key of the link that a channel is one end of, and which end that is.
    fn lossy_end(&self, channel: u32) -> ([Rank; 2], usize) {
        let Address { owner, peer, .. } = self.address(channel);
        ([owner.min(peer), owner.max(peer)], usize::from(owner > peer))
    }

    /// The link that a channel of datagrams is one end of, and which end that is.
    pub fn lossy_link(&self, channel: u32) -> (&LossyLink, usize) {
        let (ranks, end) = self.lossy_end(channel);
        (&self.lossy[&ranks].link, end)
    }

    /// Gives the sender's reliability layer a packet for `channel`.
    #[cold]
    pub fn send_lossy(&mut self, channel: u32, packet: Content<B>, now: u64, random: &mut Randomness) {
        let ((ranks, receiver), via) = (self.lossy_end(channel), self.address(channel).via);
        let ends = [0, 1].map(|end| {
            self.channel(ranks[1 - end], Route { peer: ranks[end], lane: 0 }, ChannelKind::Datagram, via)
        });
        let lossy = self.lossy.entry(ranks).or_insert_with(|| SimulatedLossyLink {
            link: LossyLink::new(&self.links[via as usize]),
            ends: ends.map(End::new),
        });
        lossy.ends[1 - receiver].undelivered.push_back((channel, packet));
        lossy.link.send(1 - receiver);
        self.follow_step(ends[1 - receiver], now, random);
    }

    /// Takes a step that the link allows.
    pub fn step_lossy(&mut self, channel: u32, step: LinkStep, now: u64, random: &mut Randomness) {
        let (ranks, end) = self.lossy_end(channel);
        let lossy = self.lossy.get_mut(&ranks).expect("a channel of datagrams has its link");
        let count = lossy.link.take(end, step);
        let delivered: Vec<_> = lossy.ends[1 - end].undelivered.drain(..count).collect();
        delivered.into_iter().for_each(|(channel, packet)| self.post(channel, now, packet));
        self.follow_step(channel, now, random);
    }

    /// Sends off what an end has just transmitted, and tells the scheduler of both ends' next work.
    fn follow_step(&mut self, channel: u32, now: u64, random: &mut Randomness) {
        let ((ranks, end), profile) =
            (self.lossy_end(channel), &self.links[self.address(channel).via as usize]);
        let SimulatedLossyLink { link, ends } =
            self.lossy.get_mut(&ranks).expect("the link has taken a step");
        if !self.timed {
            let last_sent = &mut ends[1 - end].last_sent;
            last_sent.extend(link.transmissions.drain(..).map(|sent| (sent.id, now)));
            last_sent.retain(|&id, _| link.place_of(1 - end, id).is_some());
            return self
                .wakeups
                .extend(ends.iter().map(|end| Wakeup::Filled { channel: end.channel, due: now }));
        }
        for Transmission { id, packet, .. } in link.transmissions.drain(..) {
            let len = match packet.and_then(|place| ends[end].undelivered.get(place)) {
                Some(&(_, Content::Packet { len, .. })) => len,
                _ => 0,
            };
            let left = ends[end]
                .wire_free_at
                .max(now)
                .saturating_add(random.stretch(bytes_ns(len, profile.wire_byte_ps)));
            ends[end].wire_free_at = left;
            let End { copies, arrivals, .. } = &mut ends[1 - end];
            for _ in 0..=u8::from(happens(profile.duplication, &mut random.faults)) {
                let due = left.saturating_add(random.stretch(profile.latency_ns));
                arrivals.push_back(due.clamp(arrivals.back().copied().unwrap_or(0), LATEST));
                let is_lost = happens(profile.loss, &mut random.faults);
                let overtakes = happens(profile.reordering, &mut random.faults);
                copies.insert(
                    copies.len().saturating_sub(overtakes.into()),
                    DatagramCopy { id, is_lost, sent_ns: now },
                );
            }
        }
        ends[end].deadline.update(now, link.timer_ns(end));
        self.ask_for_turns(ranks, now);
    }

    fn ask_for_turns(&mut self, ranks: [Rank; 2], now: u64) {
        let SimulatedLossyLink { link, ends } = self.lossy.get_mut(&ranks).expect("the link has had traffic");
        for (index, end) in ends.iter_mut().enumerate() {
            let times =
                [link.fault(index).map(|_| now), end.arrivals.front().copied(), end.deadline.due_ns()];
            if let Some(due) = times.into_iter().flatten().min().map(|due| due.clamp(now, LATEST))
                && due < end.turn_at
            {
                end.turn_at = due;
                self.wakeups.push(Wakeup::Filled { channel: end.channel, due });
            }
        }
    }

    /// In a timed run, the step that an end takes in its turn at this time, if it has one.
    pub fn due_step(&mut self, channel: u32, now: u64) -> Option<TimedStep> {
        let (ranks, index) = self.lossy_end(channel);
        let SimulatedLossyLink { link, ends } = self.lossy.get_mut(&ranks)?;
        let end = Some(&mut ends[index]).filter(|end| end.turn_at == now)?;
        end.turn_at = NEVER;
        let step = end.due_step(link, index, now).filter(|timed| link.allows(index, timed.step));
        if step.is_none() {
            self.ask_for_turns(ranks, now);
        }
        step
    }

    /// In a run that ignores time, draws an end's next step. It must have a reliable one. A fair link loses nothing, and
    /// fires a timer only when nothing can arrive.
    pub fn draw_step(&self, channel: u32, is_fair: bool, random: &mut Stream) -> LinkStep {
        let (link, end) = self.lossy_link(channel);
        let steps = link.steps(end);
        let drawn = match if is_fair { None } else { Some(random.below(FAULT_ODDS)) } {
            Some(0) => steps.iter().find(|step| matches!(step, LinkStep::Lose(_))),
            Some(1) => steps.get(random.below(steps.len() as u64) as usize),
            _ => None,
        };
        *drawn.unwrap_or(&steps[0])
    }

    /// In a run that ignores time, a step with the moment at which its datagram was last sent.
    pub fn untimed_step(&self, channel: u32, step: LinkStep, now: u64) -> TimedStep {
        let (ranks, end) = self.lossy_end(channel);
        let SimulatedLossyLink { link, ends } = &self.lossy[&ranks];
        let sent = link.id_in(end, step).and_then(|id| ends[end].last_sent.get(&id));
        TimedStep { step, sent_ns: sent.copied().unwrap_or(now) }
    }

    /// Whether a channel has a step that is bound to be taken.
    #[inline]
    pub fn has_work(&self, channel: u32) -> bool {
        self.head(channel).is_some()
            || self.address(channel).kind == ChannelKind::Datagram && {
                let (link, end) = self.lossy_link(channel);
                LinkStep::RELIABLE.into_iter().any(|step| link.allows(end, step))
            }
    }
}

impl<B: Carry> End<B> {
    fn new(channel: u32) -> Self {
        let (undelivered, copies, arrivals, deadline, last_sent) = Default::default();
        End { channel, undelivered, copies, arrivals, wire_free_at: 0, deadline, turn_at: NEVER, last_sent }
    }

    fn due_step(&mut self, link: &LossyLink, index: usize, now: u64) -> Option<TimedStep> {
        if link.fault(index).is_some() {
            return Some(TimedStep { step: LinkStep::Fail, sent_ns: now });
        }
        if self.arrivals.pop_front_if(|due| *due <= now).is_none() {
            return self.deadline.expires(now).then_some(TimedStep { step: LinkStep::Timeout, sent_ns: now });
        }
        let step_of = |copy: &DatagramCopy| {
            let place = link.place_of(index, copy.id)?;
            Some(match copy.is_lost {
                true => LinkStep::Lose(place),
                false if link.next_id(index) == Some(copy.id) => LinkStep::Arrive,
                false => LinkStep::ArriveOutOfTurn(place),
            })
        };
        // A copy that would overtake further than the link allows waits for those before it. One that has been
        // overtaken too often is discarded, and takes no step.
        let may_go = |copy: &DatagramCopy| step_of(copy).is_none_or(|step| link.allows(index, step));
        let copy = self.copies.remove(self.copies.iter().position(may_go).unwrap_or(0))?;
        Some(TimedStep { step: step_of(&copy)?, sent_ns: copy.sent_ns })
    }
}
